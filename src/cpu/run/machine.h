/* A running kernel: its blocks, their warps, and the frames of their calls.
 *
 * Each lane has its own place in the code. Lanes at one place run together, as
 * a path. A fault jumps back to cpu_launch, which owns all the memory. */
#ifndef CPU_MACHINE_H
#define CPU_MACHINE_H

#include <setjmp.h>

#include "base/os.h"
#include "cpu/cpu.h"
#include "cpu/program.h"

enum { CPU_WARPS = CPU_MAX_THREADS / CPU_LANES, CPU_BARRIERS = 16 };
#define CPU_ALL UINT32_MAX

/* A block's warps take turns of about CPU_TURN instructions. Polling memory
 * counts as CPU_POLL_COST of them, so that a spinning lane soon gives way. */
enum { CPU_TURN = 1 << 18, CPU_POLL_COST = CPU_TURN / 8 };

/* Unrolls a loop over all lanes whose body costs less than its counting. */
#define CPU_UNROLL _Pragma("GCC unroll 4")

/* Loops over the lanes of a mask, lowest first. */
#define CPU_EACH(lane, mask)                                                   \
  for (uint32_t lane##_left = (mask), lane; /* NOLINT: a name */               \
       lane##_left && ((lane) = (uint32_t)__builtin_ctz(lane##_left), true);   \
       lane##_left &= lane##_left - 1)

typedef struct cpu_Launch cpu_Launch;
typedef struct cpu_Block cpu_Block;

/* One call of a function, shared by the lanes that made it together. */
typedef struct cpu_Frame {
  struct cpu_Frame *caller; /* In a spare frame, this is the next spare one. */
  const cpu_Function *function;
  const cpu_Op *call;
  uint32_t lanes; /* The lanes that have not yet returned. */
  uint32_t depth, first_window;
  cpu_Lanes *registers;
  cpu_Mark (*marks)[CPU_LANES]; /* Those of the registers, once any has one. */
  uint64_t *seen; /* For each instruction, the last walk that reached it. */
  cpu_Region windows[];
} cpu_Frame;

/* The code that a lane runs or skips because of an undefined condition. */
typedef struct {
  const cpu_Op *branch, *end;
  const cpu_Frame *frame;
  cpu_Mark mark;
} cpu_Detour;

struct cpu_Warp {
  /* The running path */
  cpu_Lanes *registers;
  cpu_Frame *frame;
  const cpu_Op *op, *next;
  uint32_t path, mask; /* The path's lanes, and those that pass the guard. */
  int64_t budget;      /* The instructions left in this turn. */

  uint32_t alive, waiting;
  uint32_t tired;                  /* The lanes that have used up their turn. */
  const cpu_Op *places[CPU_LANES]; /* Each lane's next instruction. */
  cpu_Frame *frames[CPU_LANES];

  /* Lanes wait at a barrier, or gather for a warp operation such as a shuffle.
   * Each of the latter names its 'members', and offers them its sources. */
  uint32_t at_barrier[CPU_BARRIERS], gathering;
  uint32_t members[CPU_LANES];
  cpu_Lanes offers[3];

  struct cpu_Copies *copies;     /* Each lane's pending asynchronous copies. */
  struct cpu_Products *products; /* Its pending products, in checking mode. */
  uint64_t polled[8];            /* The addresses last polled; see cpu_poll. */
  uint32_t index;
  cpu_Lanes tid[3];
  cpu_Block *block;
  cpu_Launch *launch;
  uint32_t on_detour; /* The lanes whose item of 'detours' counts. */
  cpu_Detour detours[CPU_LANES];
};

typedef struct {
  uint32_t arrived, waiting; /* Masks of warps; a warp may arrive twice. */
  uint32_t count, expected;  /* Counts of threads; 0 expects all. */
  uint32_t votes, voters;
} cpu_Barrier;

struct cpu_Block {
  cpu_Block *next;
  uint64_t serial; /* The block's number in the grid, with x fastest. */
  uint32_t ctaid[3];
  uint32_t alive; /* A mask of the warps that have not ended. */
  uint32_t barriers_used;
  cpu_Barrier barriers[CPU_BARRIERS];
  cpu_Region *shared;        /* The shared variables, by window. */
  struct cpu_Clocks *clocks; /* See race.c; NULL unless checking. */
  cpu_Warp warps[];
};

typedef struct {
  const cpu_Kernel *kernel;
  uint32_t grid[3], block[3], dynamic_shared;
  bool cooperative, checking;
  double time_limit; /* in seconds; 0 for none */
} cpu_Request;

struct cpu_Launch {
  cpu_Request request;
  const cpu_Program *program;
  cpu_Heap *heap;
  cpu_Region arguments;
  cpu_Region *workspace; /* A cooperative grid keeps its barrier here. */
  uint32_t nthreads, nwarps;
  cpu_Frame **spare_frames; /* A list for each function. */
  cpu_Block *spare_blocks;
  struct cpu_Owned *owned; /* The memory that cpu_own has given out. */
  uint64_t taken;          /* The bytes in 'owned'. */
  struct cpu_Races *races; /* NULL unless the launch is in checking mode. */
  bool has_marks;          /* Some value has been undefined; see undefined.h. */
  uint64_t walks;          /* How many walks cpu_walk_detour has made. */
  /* The instructions run since a block last began or ended, and whether any
   * thread has polled, fenced or slept. They tell if blocks wait for others. */
  uint64_t spent;
  bool listened;
  bool printed;
  double started, deadline;
  unsigned interrupts;   /* os_interrupts() when the work began. */
  cpu_Report *report;    /* The words that will follow the kernel's name. */
  cpu_Report *suspicion; /* See cpu_suspect. */
  jmp_buf failure;
};

/* launch.c */

/* Runs a whole grid. report->code is 0 unless it failed. */
void cpu_launch(const cpu_Request *request, uint8_t *arguments, cpu_Heap *heap,
                unsigned interrupts, cpu_Report *report);

/* The first gives zeroed memory, which the second frees as the launch ends. */
void *cpu_own(cpu_Launch *launch, uint64_t size);
void cpu_disown(cpu_Launch *launch);

/* Faults after Ctrl-C, or past the time limit. */
void cpu_check_watchdog(cpu_Warp *w);

/* warp.c */

/* Runs until every lane has ended, waits, or has had its turn. */
void cpu_run_warp(cpu_Warp *w);

/* Takes lanes off the running path, to go on at some instruction. */
void cpu_send(cpu_Warp *w, uint32_t lanes, const cpu_Op *place);

/* Stops the lanes of 'mask' until their bits in 'waiting' are cleared. */
void cpu_wait(cpu_Warp *w);

void cpu_end_lanes(cpu_Warp *w, uint32_t lanes);

/* frame.c */

cpu_Frame *cpu_enter_frame(cpu_Warp *w, const cpu_Function *f,
                           cpu_Frame *caller, uint32_t lanes);
void cpu_leave_frame(cpu_Warp *w, cpu_Frame *frame, uint32_t lanes);

/* operand.c */

const uint64_t *cpu_read_other(const cpu_Warp *w, const cpu_Operand *o,
                               uint64_t *scratch);

/* An operand's value in every lane: its register, or else 'scratch'. */
static inline const uint64_t *cpu_read(const cpu_Warp *w, const cpu_Operand *o,
                                       uint64_t *scratch) {
  if (o->kind == CPU_REGISTER && !o->negated) return w->registers[o->index];
  return cpu_read_other(w, o, scratch);
}

/* Sets the masked lanes of a register, cut to its width. */
void cpu_write(cpu_Warp *w, const cpu_Operand *o,
               const uint64_t *restrict values);

/* The same, with one value for all the lanes. */
void cpu_write_all(cpu_Warp *w, const cpu_Operand *o, uint64_t value);

/* Sets the nth result, if any, of the instruction that a lane waits in. */
void cpu_deliver(cpu_Warp *w, uint32_t lane, uint32_t n, uint64_t value);

/* Reads an instruction's sources, of which there are at most 4. */
void cpu_gather(const cpu_Warp *w, const cpu_Op *op, cpu_Inputs *in,
                cpu_Lanes scratch[4]);

/* These apply the form's map. cpu_run_map takes a packed type half by half, and
 * cpu_run_whole does not. cpu_run_rounded also sets the rounding mode. */
cpu_Run cpu_run_map, cpu_run_whole, cpu_run_rounded;

/* fault.c */

/* Both end the launch, and add the lane's position to the report. cpu_raise
 * keeps the report's text so far, and cpu_fault writes it from a format. */
_Noreturn void cpu_raise(cpu_Warp *w, uint32_t lane, CUresult code);
CG_PRINTF(4)
_Noreturn void cpu_fault(cpu_Warp *w, uint32_t lane, CUresult code,
                         const char *format, ...);
_Noreturn void cpu_deadlock(cpu_Block *block);

/* Adds "file.ptx:12, block (0, 0, 0), thread (1, 0, 0)" and the line. */
void cpu_say_thread(const cpu_Launch *launch, const cpu_Op *op, uint64_t block,
                    uint32_t thread);

/* Adds a region's name as the user knows it, such as "argument #2". */
void cpu_say_region(const cpu_Launch *launch, const cpu_Region *region);

/* isa/ */

const uint64_t *cpu_special(const cpu_Warp *w, const cpu_Operand *o,
                            uint64_t *scratch);

/* After lanes have ended, these release the lanes that waited for them. */
void cpu_settle_barriers(cpu_Warp *w);
void cpu_settle_gatherings(cpu_Warp *w);

/* Completes all the asynchronous copies of some lanes. */
void cpu_land_copies(cpu_Warp *w, uint32_t lanes);

/* Ends the warp's asynchronous products of matrices, as a wait would. */
void cpu_end_products(cpu_Warp *w);

static inline uint32_t cpu_first(uint32_t mask) {
  return (uint32_t)__builtin_ctz(mask);
}

#endif
