/* A module, decoded once into what a warp can run. */
#ifndef CPU_PROGRAM_H
#define CPU_PROGRAM_H

#include "cpu/opcode.h"
#include "driver/driver.h"
#include "ptx/ptx.h"

/* docs/cpu.md states these. */
enum {
  CPU_MAX_INSTRUCTIONS = 1 << 22, /* in a module */
  CPU_MAX_REGISTERS = 1 << 20,    /* that a function declares */
  CPU_MAX_SCOPES = 256,           /* within one another */
  CPU_MAX_CONST = 64 << 10,
  CPU_MAX_STATIC_SHARED = 48 << 10,
  CPU_MAX_SHARED = 227 << 10,
  CPU_MAX_THREADS = 1024,
  CPU_MAX_ARGUMENTS = 32764,
  CPU_MAX_CALLS = 1024, /* within one another */
  CPU_ALLOCA_BYTES = 16 << 10,
  CPU_MALLOC_BYTES = 8 << 20
};

/* The registers that every function has, before its own. */
enum { CPU_SINK, CPU_CARRY, CPU_ALLOCA_TOP, CPU_FIRST_REGISTER };

typedef enum {
  CPU_ABSENT,
  CPU_REGISTER, /* 'index'; in an address, plus 'value' */
  CPU_CONSTANT, /* 'value'; a label is its instruction's place */
  CPU_SPECIAL,  /* 'index' */
  CPU_IN_FRAME, /* the address 'value' if this frame's windows began at 0 */
  CPU_SLOT      /* for a call: 'index' bytes at 'value' among the parameters */
} cpu_OperandKind;

typedef struct {
  uint64_t value;
  uint32_t index;
  uint8_t kind, bits;
  uint8_t scale; /* of register 'index', to add to a constant or an address */
  bool negated;
} cpu_Operand;

/* The 'value' of a video operand has a nibble for each part that it selects,
 * and then, from these bits, their count, their width and a minus sign. */
enum { CPU_PART_COUNT = 16, CPU_PART_BITS = 24, CPU_PART_MINUS = 32 };

/* What becomes of a value, from the least to the most. */
typedef enum {
  CPU_UNUSED,
  CPU_MAYBE_USED, /* only if a condition turns out so */
  CPU_PATCHED,    /* stored again where it was loaded */
  CPU_COPIED,
  CPU_USED
} cpu_Need;

struct cpu_Op {
  cpu_Run *run;
  const cpu_Opcode *code;
  cpu_Operand *args; /* as written, with lists spread out */
  const ptx_Instruction *source;
  union {
    cpu_Operand *targets;       /* of an indirect branch */
    const cpu_Builtin *builtin; /* that a call goes to, if any */
  };
  cpu_Operand guard;
  uint32_t nargs, nout; /* of them, those that are written come first */
  uint32_t rank;        /* parted lanes run in this order */
  uint8_t need;         /* of what a load gives */
  bool joins;           /* lanes may meet here */
};

/* A piece of a small space, which has a window to itself. */
typedef struct cpu_Piece {
  struct cpu_Piece *next;
  const char *name;
  uint32_t window, offset, size;
} cpu_Piece;

typedef struct cpu_Function {
  const ptx_Function *ptx;
  cpu_Op *ops;
  uint32_t nregisters;
  cpu_Operand *formals; /* the results, then the parameters */
  cpu_Piece *locals;    /* after window 0, which has its calls' parameters */
  uint32_t nwindows, slot_bytes, local_bytes;
  uint32_t alloca_window;
  uint32_t argument_bytes; /* of a kernel */
  struct cpu_Use *uses;
  const ptx_Instruction *refused; /* the first that cannot be run */
  bool calls_pointers, is_pointed_to;
} cpu_Function;

/* Where a kernel's parameter lies among its arguments. */
static inline size_t cpu_argument_offset(const cpu_Function *f, int i) {
  return f->formals[i].value - cpu_small_address(CPU_PARAM_WINDOW);
}

/* One of: a callee, or a shared variable. */
typedef struct cpu_Use {
  struct cpu_Use *next;
  const cpu_Function *callee;
  const cpu_Piece *shared;
} cpu_Use;

/* All '.extern .shared' arrays are one, sized by the launch. The next window
 * has the shared memory that a driver sets aside, and cooperative groups use.
 */
enum { CPU_DYNAMIC_WINDOW = 1, CPU_RESERVED_WINDOW, CPU_FIRST_SHARED };

typedef struct {
  ptx_Module *ptx; /* owns all that follows but the regions */
  cpu_Function *functions;
  cpu_Op *ops;
  struct cpu_Global *globals;
  cpu_Region **constants; /* by window */
  uint32_t nconstants;
  char label[256];
} cpu_Program;

typedef struct cpu_Global {
  struct cpu_Global *next;
  const ptx_Variable *variable;
  cpu_Region *region;
} cpu_Global;

/* A function's address is in no region, and so can only be called. */
enum { CPU_FIRST_CODE = 1 << 28, CPU_CODE_STEP = 16 };

/* An entry, with what it needs for all that it may call. */
typedef struct CUfunc_st {
  const cpu_Program *program;
  const cpu_Function *function;
  cpu_Piece *shared;
  uint32_t shared_windows, static_shared, max_dynamic_shared;
  char label[256];
} cpu_Kernel;

typedef struct {
  CUresult code;
  int line; /* of a module that does not load */
  char text[1536];
} cpu_Report;

__attribute__((format(printf, 2, 3))) void cpu_say(cpu_Report *report,
                                                   const char *format, ...);

/* Adds "file.ptx:12 (file.cu:3)", and the text of that line. */
void cpu_say_where(cpu_Report *report, const cpu_Program *program,
                   const ptx_Instruction *in);
void cpu_say_line(cpu_Report *report, const cpu_Program *program, int line);

/* A program must be closed even if it fails to load. */
bool cpu_program_load(cpu_Program *program, const char *text, cpu_Heap *heap,
                      cpu_Report *report);
void cpu_program_close(cpu_Program *program, cpu_Heap *heap);

/* Refuses a kernel that may reach an instruction that cannot be run. */
cpu_Kernel *cpu_kernel_link(const cpu_Program *program, const cpu_Function *f,
                            cpu_Report *report);

#endif
