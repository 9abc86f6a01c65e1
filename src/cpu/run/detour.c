/* Finds the code that depends on a branch. One that only picks between values,
 * as in a warp's search for a maximum, may have an undefined condition. */
#include <string.h>

#include "cpu/run/undefined.h"

enum { MOST_OPEN = 64 }; /* Code that branches more is taken to have effects. */

typedef struct {
  const cpu_Op *open[MOST_OPEN + 2]; /* Reached, and not yet passed. */
  uint32_t count;
  const cpu_Op *first, *end;
  uint64_t *seen, stamp;
} Walk;

bool cpu_has_effect(const cpu_Op *op) {
  switch (op->code->role) {
  case CPU_LOADS:
  case CPU_PASSES:
  case CPU_JUMPS:
  case CPU_ENDS: return false;
  case CPU_STORES: return op->code->space != CPU_LOCAL;
  case CPU_CALLS: return op->builtin != NULL;
  case CPU_EXCHANGES: return true;
  default: /* The letters are those of addresses, barriers and matrices. */
    return op->nout == 0 || strpbrk(op->code->form->operands, "agzF") != NULL;
  }
}

static void reach(Walk *walk, const cpu_Op *op) {
  uint64_t *seen = &walk->seen[op - walk->first];
  if (*seen != walk->stamp) walk->open[walk->count++] = op;
  *seen = walk->stamp;
}

static void pass(Walk *walk, const cpu_Op *op) {
  cpu_Role role = op->code->role;
  if (role == CPU_JUMPS) reach(walk, walk->first + op->args[0].value);
  if (role == CPU_ENDS) reach(walk, walk->end);
  if (op->guard.kind || (role != CPU_JUMPS && role != CPU_ENDS))
    reach(walk, op + 1);
}

/* By rank, a meeting place comes after all that leads to it. */
static const cpu_Op *take_earliest(Walk *walk) {
  uint32_t best = walk->open[0] == walk->end;
  for (uint32_t i = best + 1; i < walk->count; i++)
    if (walk->open[i] != walk->end &&
        walk->open[i]->rank < walk->open[best]->rank)
      best = i;
  const cpu_Op *op = walk->open[best];
  walk->open[best] = walk->open[--walk->count];
  return op;
}

const cpu_Op *cpu_walk_detour(cpu_Warp *w, const cpu_Op *branch,
                              void (*visit)(const cpu_Op *, void *),
                              void *data) {
  cpu_Frame *frame = w->frame;
  const cpu_Function *f = frame->function;
  size_t count = f->ptx->length + 1;
  if (!frame->seen)
    frame->seen = cpu_own(w->launch, (count + 1) * sizeof *frame->seen);
  Walk walk = {.first = f->ops,
               .end = f->ops + count,
               .seen = frame->seen,
               .stamp = ++w->launch->walks};
  walk.seen[branch - walk.first] = walk.stamp;
  pass(&walk, branch);
  while (walk.count > 1) {
    const cpu_Op *op = take_earliest(&walk);
    if (walk.count >= MOST_OPEN || cpu_has_effect(op)) return NULL;
    if (visit) visit(op, data);
    pass(&walk, op);
    w->budget--;
  }
  return walk.count ? walk.open[0] : NULL;
}
