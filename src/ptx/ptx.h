/* The PTX reader: text to a model of a module, and what that model shows
 * about a kernel. It checks structure only; instructions are the JIT's to
 * judge. */
#ifndef CG_PTX_H
#define CG_PTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ptx_Function ptx_Function;
typedef struct ptx_Variable ptx_Variable;

/* An identifier or opcode. Equal spellings share one ptx_Name. */
typedef struct ptx_Name {
  struct ptx_Name *chain;
  ptx_Function *function; /* what it names at module scope, if anything */
  ptx_Variable *variable;
  unsigned id; /* below ptx_Module.nnames */
  char text[];
} ptx_Name;

typedef enum {
  PTX_BITS,
  PTX_UNSIGNED,
  PTX_SIGNED,
  PTX_FLOAT,
  PTX_BFLOAT
} ptx_Kind;

typedef struct {
  ptx_Kind kind;
  unsigned size; /* in bytes; 0 for no type */
} ptx_Type;

typedef enum { PTX_OTHER_SPACE, PTX_GLOBAL, PTX_CONST, PTX_SHARED } ptx_Space;

struct ptx_Variable {
  ptx_Variable *next;
  ptx_Name *name;
  ptx_Space space;
  ptx_Type type;
  uint64_t size; /* in bytes; 0 where the text leaves it open */
  unsigned align;
  unsigned pointee_align; /* nonzero for a '.ptr' parameter */
  bool is_array, is_extern;
};

typedef enum {
  PTX_NAME,    /* 'name', plus 'value' */
  PTX_INTEGER, /* 'value' */
  PTX_ADDRESS, /* ['items'] */
  PTX_LIST,    /* {'items'}, ('items') or a|b */
  PTX_CONSTANT /* a float, or an expression that is not evaluated */
} ptx_OperandKind;

typedef struct ptx_Operand {
  struct ptx_Operand *next, *items;
  ptx_Name *name;
  uint64_t value;
  ptx_OperandKind kind;
} ptx_Operand;

typedef struct ptx_Instruction {
  struct ptx_Instruction *next;
  ptx_Name *opcode; /* with its modifiers, as in "ld.global.f32" */
  ptx_Operand *operands;
} ptx_Instruction;

struct ptx_Function {
  ptx_Function *next;
  ptx_Name *name;
  ptx_Variable *params;
  ptx_Variable *shared; /* shared variables declared in the body */
  ptx_Instruction *body;
  int nparams;
  unsigned id;                     /* below ptx_Module.nfunctions */
  unsigned reqntid[3], maxntid[3]; /* zeros when absent */
  bool is_entry;
};

typedef struct {
  char *text;  /* plain ASCII with Unix line ends, fit for the JIT */
  int version; /* 70 for 7.0 */
  int target;  /* 60 for sm_60 */
  ptx_Function *functions;
  ptx_Variable *variables;
  unsigned nfunctions, nnames;
  struct ptx_Block *blocks; /* the memory of all the above */
  ptx_Name **buckets;
  unsigned nbuckets;
} ptx_Module;

typedef struct {
  int line;
  char text[200];
} ptx_Error;

ptx_Module *ptx_read(const char *data, size_t size, ptx_Error *error);
void ptx_free(ptx_Module *module);

/* What a kernel and its callees depend on. Masks have 1 for x, 2 for y and 4
 * for z. */
typedef struct {
  unsigned ctaid, tid, ntid; /* the axes along which each is read */
  bool shared, dynamic_shared;
  bool collective; /* barriers or warp operations */
  bool atomics;
} ptx_Traits;

/* What a kernel does with one parameter. */
enum {
  PTX_AS_POINTER = 1, /* dereferences it */
  PTX_AS_BASE = 2,    /* dereferences it plus an offset */
  PTX_AS_NUMBER = 4,  /* does to it what nobody does to a pointer */
  PTX_AS_INTEGER = 8, /* gives it to an instruction of that type... */
  PTX_AS_FLOAT = 16,  /* ...or this... */
  PTX_AS_BFLOAT = 32, /* ...or this */
  PTX_AS_SIGNED = 64, /* gives it to one whose result depends on the sign */
  PTX_AS_BITS = 128   /* looks at its low bits, as an alignment test does */
};

typedef struct {
  unsigned how;   /* PTX_AS_ flags */
  unsigned align; /* what its accesses need of a pointer; 0 if unknown */
} ptx_Use;

/* Both return false when out of memory. 'uses' has a slot per parameter. */
bool ptx_traits(const ptx_Module *module, const ptx_Function *kernel,
                ptx_Traits *traits);
bool ptx_uses(const ptx_Module *module, const ptx_Function *kernel,
              ptx_Use *uses);

#endif
