/* A program: a PTX module, decoded once into instructions that warps run. */
#ifndef CPU_PROGRAM_H
#define CPU_PROGRAM_H

#include "cpu/opcode.h"
#include "driver/driver.h"
#include "ptx/report.h"

/* The CPU device's limits, which docs/cpu.md states too. */
enum {
  CPU_MAX_INSTRUCTIONS = 1 << 22, /* in a module */
  CPU_MAX_REGISTERS = 1 << 20,    /* that a function declares */
  CPU_MAX_SCOPES = 256,           /* nested in one another */
  CPU_MAX_CONST = 64 << 10,
  CPU_MAX_STATIC_SHARED = 48 << 10,
  CPU_MAX_SHARED = 227 << 10,
  CPU_MAX_THREADS = 1024,
  CPU_MAX_ARGUMENTS = 32764,
  CPU_MAX_CALLS = 1024, /* nested in one another */
  CPU_ALLOCA_BYTES = 16 << 10,
  CPU_MALLOC_BYTES = 8 << 20
};

/* Every function has these registers before its own. The sink is PTX's "_". */
enum { CPU_SINK, CPU_CARRY, CPU_ALLOCA_TOP, CPU_FIRST_REGISTER };

typedef enum {
  CPU_ABSENT,
  CPU_REGISTER, /* Register 'index', to which an address adds 'value'. */
  CPU_CONSTANT, /* 'value'; for a label, the index of its instruction. */
  CPU_SPECIAL,  /* Special register 'index'. */
  CPU_IN_FRAME, /* Local address 'value', from the frame's first window. */
  CPU_SLOT,     /* A call's parameter: 'index' bytes at offset 'value'. */
  CPU_VECTOR    /* A call's parameter: 'value' registers, from 'index' on. */
} cpu_OperandKind;

typedef struct {
  uint64_t value;
  uint32_t index;
  uint8_t kind, bits;
  uint8_t scale; /* This many times register 'index' is added to 'value'. */
  bool negated;
} cpu_Operand;

/* The 'value' of a video operand has a nibble for each part that it selects,
 * and then, from these bits, their count, their width and a minus sign. */
enum { CPU_PART_COUNT = 16, CPU_PART_BITS = 24, CPU_PART_MINUS = 32 };

/* How much a loaded value is needed, from least to most; see decode/need.c. */
typedef enum {
  CPU_UNUSED,
  CPU_MAYBE_USED, /* It is used only under some condition. */
  CPU_PATCHED,    /* It is stored again where it was loaded. */
  CPU_COPIED,
  CPU_USED
} cpu_Need;

/* One decoded instruction. */
struct cpu_Op {
  cpu_Run *run;
  const cpu_Opcode *code;
  cpu_Operand *args; /* The operands, with vectors spread into elements. */
  const ptx_Instruction *source;
  union {
    cpu_Operand *targets;       /* The labels of an indirect branch. */
    const cpu_Builtin *builtin; /* The builtin that a call goes to, or NULL. */
  };
  cpu_Operand guard;
  uint32_t nargs, nout; /* The first 'nout' of the operands are results. */
  uint32_t rank;        /* Diverged lanes run in this order; see order.c. */
  uint8_t need;         /* The cpu_Need of a load's value. */
  bool joins;           /* Diverged lanes may meet here. */
};

/* The descriptor of a matrix keeps only 18 bits of a shared address. So shared
 * variables begin at different places in their windows, as if they shared one.
 */
enum { CPU_SHARED_PLACES = 1 << 18 };

/* A shared or local variable, which has a window to itself; see heap.h. The
 * offset is its place in that window if it is shared, and else in its frame. */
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
  cpu_Piece *locals;    /* From window 1; window 0 has calls' parameters. */
  uint32_t nwindows, slot_bytes, local_bytes;
  uint32_t alloca_window;
  uint32_t argument_bytes; /* The size of a kernel's arguments. */
  struct cpu_Use *uses;
  const ptx_Instruction *refused; /* Its first unsupported instruction. */
  CUfunction kernel;              /* An entry's kernel, once looked up. */
  bool calls_pointers, is_pointed_to;
} cpu_Function;

/* Where a kernel's parameter lies among its arguments. */
static inline size_t cpu_argument_offset(const cpu_Function *f, int i) {
  return f->formals[i].value - cpu_small_address(CPU_PARAM_WINDOW);
}

/* Something that a function uses: either a callee or a shared variable. */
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
  ptx_Module *ptx; /* It owns all the memory below, except the regions. */
  cpu_Function *functions;
  cpu_Op *ops;
  struct cpu_Global *globals;
  cpu_Region **constants; /* The '.const' variables, by window. */
  uint32_t nconstants;
  const char *label;
  const char *original; /* The text to quote, if that is not its own. */
} cpu_Program;

typedef struct cpu_Global {
  struct cpu_Global *next;
  const ptx_Variable *variable;
  cpu_Region *region;
} cpu_Global;

/* A function's address is in no region, and so can only be called. */
enum { CPU_FIRST_CODE = 1 << 28, CPU_CODE_STEP = 16 };

/* A kernel: an entry, with the shared memory of all that it may call. */
typedef struct CUfunc_st {
  const cpu_Program *program;
  const cpu_Function *function;
  cpu_Piece *shared;
  uint32_t shared_windows, static_shared, max_dynamic_shared;
  char label[256];
} cpu_Kernel;

/* Why a load or a launch failed. Its code is a CUresult. */
typedef cg_Error cpu_Report;

/* These append "file.ptx:12 (file.cu:3)", and the text of a line of PTX. */
static inline void cpu_say_where(cpu_Report *report, const cpu_Program *program,
                                 const ptx_Instruction *in) {
  ptx_say_where(report, program->ptx, program->label, in);
}

static inline void cpu_say_line(cpu_Report *report, const cpu_Program *program,
                                int line) {
  ptx_say_line(
      report, program->original ? program->original : program->ptx->text, line);
}

/* A program must be closed even if it fails to load. */
bool cpu_program_load(cpu_Program *program, const char *text, cpu_Heap *heap,
                      cpu_Report *report);
void cpu_program_close(cpu_Program *program, cpu_Heap *heap);

/* Refuses a kernel that may reach an instruction that cannot be run. */
cpu_Kernel *cpu_kernel_link(const cpu_Program *program, const cpu_Function *f,
                            cpu_Report *report);

#endif
