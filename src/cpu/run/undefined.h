/* Following undefined values, in checking mode, to see whether they are used.
 *
 * Correct kernels make such values and drop them: a warp's sum shuffles from
 * lanes that are not there, and compilers hoist loads of unset memory. So each
 * gets a mark, which spreads with it through registers, calls, and shared and
 * local memory. It is a fault only once it decides what the kernel does. A
 * launch pays for none of this until its first mark. */
#ifndef CPU_UNDEFINED_H
#define CPU_UNDEFINED_H

#include "cpu/run/access.h"

/* A mark is 0 for a defined value. Any other has one of the first two flags, a
 * lane below them, and above them the instruction that made the value. */
enum {
  CPU_LANE_BITS = CPU_LANES - 1,
  CPU_SHUFFLED = 1 << 5,
  CPU_UNSET = 1 << 6,
  /* The value may be a struct's padding, which copies take along. */
  CPU_AS_LOADED = 1 << 7,
  CPU_OP_SHIFT = 8
};

static inline cpu_Mark cpu_mark_of(const cpu_Frame *frame, const cpu_Operand *o,
                                   uint32_t lane) {
  bool in_register = o->kind == CPU_REGISTER || o->scale;
  return in_register && frame->marks ? frame->marks[o->index][lane] : 0;
}

/* mark.c */

cpu_Mark cpu_new_mark(cpu_Launch *launch, const cpu_Op *op, uint32_t flags);
void cpu_set_mark(cpu_Launch *launch, cpu_Frame *frame, const cpu_Operand *o,
                  uint32_t lane, cpu_Mark mark);

/* Ends the launch with a report, unless the mark is 0. */
void cpu_use_value(cpu_Warp *w, uint32_t lane, cpu_Mark mark);

/* Moves marks for an access. 'written' has its bytes' flags, or is NULL. */
void cpu_mark_access(const cpu_Access *x, uint32_t lane, uint64_t offset,
                     const uint8_t *written);

/* Moves the mark of an argument or a result from the running frame to another.
 * For a builtin 'frame' is NULL, and the value counts as used. */
void cpu_mark_passed(cpu_Warp *w, uint32_t lane, const cpu_Operand *from,
                     cpu_Frame *frame, const cpu_Operand *to);

/* These clear the marks of a frame or a region that is used again. */
void cpu_unmark_frame(cpu_Frame *frame);
void cpu_unmark_region(cpu_Region *region);

/* undefined.c */

/* Runs the warp's instruction, and moves the marks as it moves the values. */
void cpu_run_marked(cpu_Warp *w, const cpu_Op *op);

/* Moves marks between lanes, just before a warp operation gives its results. */
void cpu_mark_exchange(cpu_Warp *w, const cpu_Inputs *in);

/* detour.c */

/* Whether other threads or the script could tell that an instruction ran. */
bool cpu_has_effect(const cpu_Op *op);

/* Follows both ways from a branch of the running function until they meet, and
 * calls 'visit' for the instructions between. Gives the place where they do,
 * which is one past the last if both return. Gives NULL if either has an
 * effect. */
const cpu_Op *cpu_walk_detour(cpu_Warp *w, const cpu_Op *branch,
                              void (*visit)(const cpu_Op *, void *),
                              void *data);

#endif
