/* Barriers of a block. A warp arrives once all of its living lanes have, and
 * counts as 32 threads; a barrier with no count expects the living warps. */
#include <inttypes.h>

#include "cpu/isa/isa.h"
#include "cpu/run/race.h"
#include "ptx/opcode.h"

static uint64_t outcome(const cpu_Barrier *b, cpu_Operation operation) {
  if (operation == CPU_AND) return b->votes == b->voters;
  return operation == CPU_OR ? b->votes > 0 : b->votes;
}

static void let_go(cpu_Warp *w, uint32_t id) {
  w->waiting &= ~w->at_barrier[id];
  w->at_barrier[id] = 0;
}

static void try_to_complete(cpu_Block *block, uint32_t id) {
  cpu_Barrier *b = &block->barriers[id];
  if (b->expected ? b->count < b->expected : block->alive & ~b->arrived) return;
  CPU_EACH(i, b->waiting) {
    cpu_Warp *w = &block->warps[i];
    if (b->voters)
      CPU_EACH(lane, w->at_barrier[id])
        cpu_deliver(w, lane, 0,
                    outcome(b, w->places[lane][-1].code->operation));
    cpu_race_pass(w, id);
    let_go(w, id);
  }
  *b = (cpu_Barrier){0};
}

/* All forms but a plain 'barrier' need a whole warp at one instruction. */
static void check_aligned(cpu_Warp *w) {
  const cpu_Op *op = w->places[cpu_first(w->alive)] - 1;
  const char *text = op->source->opcode->text;
  CPU_EACH(lane, w->alive) {
    if (w->places[lane] - 1 == op ||
        (ptx_is(text, "barrier") && !ptx_has(text, "aligned")))
      continue;
    w->op = w->places[lane] - 1;
    cpu_fault(w, lane, CU_LAUNCH_FAILED,
              "has a barrier that may never complete on a GPU: part of a warp "
              "waits at line %d, and the rest",
              op->source->line);
  }
}

static void settle(cpu_Warp *w, uint32_t id) {
  cpu_Barrier *b = &w->block->barriers[id];
  uint32_t bit = 1U << w->index;
  if (w->alive && w->at_barrier[id] == w->alive && !(b->waiting & bit)) {
    if (w->launch->races) check_aligned(w);
    b->count += CPU_LANES;
    b->arrived |= bit;
    cpu_race_arrive(w, id);
    if (w->places[cpu_first(w->alive)][-1].code->flags & CPU_ARRIVE)
      let_go(w, id);
    else
      b->waiting |= bit;
  }
  if (b->arrived) try_to_complete(w->block, id);
}

void cpu_settle_barriers(cpu_Warp *w) {
  /* What an ended warp wrote is seen beyond the barrier that it skipped. */
  if (!w->alive) cpu_race_arrive(w, 0);
  CPU_EACH(id, w->block->barriers_used) settle(w, id);
}

/* barrier [, count] [, predicate] */
static void meet(cpu_Warp *w, const cpu_Op *op) {
  cpu_Lanes scratch[4];
  cpu_Inputs in;
  cpu_gather(w, op, &in, scratch);
  uint32_t first = cpu_first(w->mask), counted = in.count - op->nout > 1;
  uint64_t id = in.source[0][first],
           expected = counted ? in.source[1][first] : 0;
  if (id >= CPU_BARRIERS || expected % CPU_LANES)
    cpu_fault(w, first, CU_ILLEGAL_INSTRUCTION,
              "asked for barrier %" PRIu64 " with %" PRIu64
              " threads; there are %d, for multiples of %d",
              id, expected, CPU_BARRIERS, CPU_LANES);
  cpu_Barrier *b = &w->block->barriers[id];
  b->expected = expected;
  if (op->nout)
    CPU_EACH(lane, w->mask)
      b->voters++, b->votes += in.source[in.count - 1][lane] != 0;
  w->block->barriers_used |= 1U << id;
  w->at_barrier[id] |= w->mask;
  cpu_wait(w);
  settle(w, id);
}

#define BARRIER "bar|barrier ?cta ?aligned "

const cpu_Form cpu_barrier_forms[] = {
    {BARRIER "sync", "u?u", .run = meet},
    {BARRIER "arrive", "uu", .run = meet},
    {BARRIER "red popc u32", "Uuz?p", .run = meet},
    {BARRIER "red and|or pred", "Puz?p", .run = meet},
    {0}};
