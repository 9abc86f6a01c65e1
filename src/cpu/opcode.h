/* How the files of isa/ describe instructions, and what the decoder makes of an
 * opcode. cpu_Form, below, explains the notation of their tables. */
#ifndef CPU_OPCODE_H
#define CPU_OPCODE_H

#include "cpu/heap.h"

enum { CPU_LANES = 32 };

/* A register of a warp. Values are zero-extended, and predicates are 0 or 1. */
typedef uint64_t cpu_Lanes[CPU_LANES];

typedef enum {
  CPU_NO_TYPE,
  CPU_PREDICATE,
  CPU_BITS,
  CPU_UNSIGNED,
  CPU_SIGNED,
  CPU_FLOAT
} cpu_Kind;

typedef struct {
  uint8_t kind;               /* a cpu_Kind */
  uint8_t bits, count;        /* 16 and 2 for f16x2; 64 and 2 for b128 */
  uint8_t exponent, fraction; /* the bits of a float's fields */
} cpu_Type;

static const cpu_Type cpu_word = {CPU_BITS, 32, 1, 0, 0};
static const cpu_Type cpu_pointer = {CPU_BITS, 64, 1, 0, 0};
static const cpu_Type cpu_predicate = {CPU_PREDICATE, 1, 1, 0, 0};

/* A type's width in bits, with both halves of a packed type. */
static inline unsigned cpu_width(cpu_Type t) {
  return (unsigned)t.bits * t.count;
}

typedef enum { CPU_NEAREST, CPU_TO_ZERO, CPU_DOWN, CPU_UP } cpu_Rounding;

/* A comparison is the set of outcomes for which it holds. */
enum { CPU_LESS = 1, CPU_EQUAL = 2, CPU_GREATER = 4, CPU_UNORDERED = 8 };

/* The words of an opcode that a single form's function tells apart. */
enum {
  CPU_FTZ = 1 << 0,
  CPU_SAT = 1 << 1,
  CPU_RELU = 1 << 2,
  CPU_FINITE = 1 << 3,
  CPU_WHOLE = 1 << 4, /* rounds to an integer */
  CPU_NAN = 1 << 5,
  CPU_XORSIGN = 1 << 6,
  CPU_ABS = 1 << 7,
  CPU_HI = 1 << 8,
  CPU_CC = 1 << 9,
  CPU_CLAMP = 1 << 10,
  CPU_SHIFTAMT = 1 << 11,
  CPU_PLUS_ONE = 1 << 12,
  CPU_SHR7 = 1 << 13,
  CPU_SHR15 = 1 << 14,
  CPU_STRONG = 1 << 15, /* The access is volatile, relaxed or the like. */
  CPU_RELEASE = 1 << 16,
  CPU_PARITY = 1 << 17,
  CPU_EXPECT = 1 << 18,
  CPU_TRANSPOSED = 1 << 19,
  CPU_SUBTRACTS = 1 << 20,
  CPU_TAKES_CARRY = 1 << 21,
  CPU_MEMBERS = 1 << 22, /* A warp operation names the lanes that take part. */
  CPU_INIT = 1 << 23,
  CPU_ARRIVE = 1 << 24,
  CPU_DROP = 1 << 25
};

/* What an atomic, a reduction or a comparison does with a further value. */
typedef enum {
  CPU_NO_OPERATION,
  CPU_AND,
  CPU_OR,
  CPU_XOR,
  CPU_ADD,
  CPU_MIN,
  CPU_MAX,
  CPU_INC,
  CPU_DEC,
  CPU_EXCH,
  CPU_CAS,
  CPU_POPC
} cpu_Operation;

/* What an instruction does with its sources; see decode/need.c. */
typedef enum {
  CPU_ACTS, /* Does anything that is not listed below. */
  CPU_LOADS,
  CPU_STORES,
  CPU_PASSES,  /* Stores a call's parameter. */
  CPU_SELECTS, /* Takes one of its first two sources. */
  CPU_DECIDES, /* Is logic that one source alone may decide. */
  CPU_CARRIES, /* Only moves or masks the bits of its sources. */
  CPU_COMPUTES,
  CPU_EXCHANGES, /* Offers its first source to the other lanes. */
  CPU_JUMPS,     /* Goes to one label. */
  CPU_CALLS,
  CPU_ENDS /* Returns or exits. */
} cpu_Role;

typedef struct cpu_Form cpu_Form;
typedef struct cpu_Op cpu_Op;
typedef struct cpu_Warp cpu_Warp;

/* What a spelling such as "cvt.rn.ftz.f32.f64" means. */
typedef struct {
  const cpu_Form *form;
  cpu_Type type[4];
  uint32_t flags;
  uint8_t rounding, compare, operation, space, role;
  uint8_t vector;   /* 1, 2, 4 or 8 */
  uint16_t m, n, k; /* The shape of a product of matrices, as in "m16n8k4". */
} cpu_Opcode;

/* How many of a matrix's elements one register holds. */
static inline unsigned cpu_packed(cpu_Type t) {
  return t.bits < 32 ? 32U / t.bits : 1;
}

/* How many registers of a lane hold a product's nth matrix, in the order D, A,
 * B, C. A warp has at most 16 of the rows. */
static inline unsigned cpu_fragment_length(const cpu_Opcode *code, int nth) {
  unsigned rows = nth == 2 ? code->k : code->m < 16 ? code->m : 16;
  unsigned columns = nth == 1 ? code->k : code->n;
  return rows * columns / CPU_LANES / cpu_packed(code->type[nth]);
}

typedef struct {
  const cpu_Opcode *code;
  const cpu_Op *op;
  uint32_t mask; /* The lanes that run the instruction. */
  int count;     /* How many sources there are. */
  const uint64_t *source[4];
} cpu_Inputs;

/* Most instructions only map sources to a result. The rest get the warp. */
typedef void cpu_Map(const cpu_Inputs *in, uint64_t *restrict out);
typedef void cpu_Run(cpu_Warp *w, const cpu_Op *op);

/* A form is one variety of an instruction. 'pattern' is a name and groups of
 * modifiers, such as "add ?ftz rn|rz f32". An opcode has one word of each
 * group, in any order but for its types, and may omit a group with a '?'. A '*'
 * in a word stands for a number.
 *
 * 'operands' has a letter for each operand, a capital for a result. Those
 * after a '?' may be left out, and so may one after '|', as in "T|P". A result
 * before a '=' is also the first source.
 *   t s r  the first, second or third type    u l p  32 bits, 64, a predicate
 *   x y    t or s, in a register that may be wider        w  twice t's width
 *   v      x, or a vector of such             m  t, or a list of its parts
 *   e      u, with a selection of its bytes   n  u or l    z  u, l or p
 *   q      a vector of u
 *   f      a fragment of a matrix             o  f, or a 64-bit descriptor
 *   a      an address, in the opcode's space  g  a global address
 *   j      a label     k  a list of them      c  all that a call takes */
struct cpu_Form {
  const char *pattern, *operands;
  cpu_Map *map;
  cpu_Run *run; /* if NULL, cpu_run_map */
};

/* Decodes an opcode, and leaves code->form NULL if no form fits. The result
 * tells whether any form has the opcode's name. */
bool cpu_read_opcode(const char *text, cpu_Opcode *code);

/* For an instruction that the CPU device does not support, gives its kind, such
 * as "tensor-core". Gives NULL for any other. */
const char *cpu_left_out(const char *text);

/* The index of a special register such as %tid.x, or 0 for any other name. */
uint32_t cpu_special_named(const char *name);

/* A function of the device's runtime, such as vprintf. */
typedef struct {
  const char *name;
  int nparams, nresults;
  uint64_t (*call)(cpu_Warp *w, uint32_t lane, const uint64_t *args);
} cpu_Builtin;

enum { CPU_BUILTIN_PARAMS = 5 };

/* Gives NULL if no builtin has the name. */
const cpu_Builtin *cpu_builtin_named(const char *name);

static inline uint64_t cpu_round_up(uint64_t n, uint64_t unit) {
  return unit > 1 ? (n + unit - 1) / unit * unit : n;
}

static inline uint64_t cpu_ones(unsigned bits) {
  return bits >= 64 ? UINT64_MAX : (1ULL << bits) - 1;
}

#endif
