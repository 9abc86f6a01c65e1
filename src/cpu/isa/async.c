/* Asynchronous copies to shared memory. The source is read at once, and the
 * target written only when the thread waits, so that a missing wait shows. */
#include <string.h>

#include "cpu/isa/isa.h"
#include "cpu/run/access.h"

/* A lane with MOST_PENDING copies completes its oldest one early. */
enum { WIDEST = 16, MOST_PENDING = 1024 };

typedef struct cpu_Copy {
  struct cpu_Copy *next;
  const cpu_Op *op;
  uint64_t target, group;
  uint8_t data[WIDEST];
} cpu_Copy;

typedef struct cpu_Copies {
  cpu_Copy *first, *last, *spare;
  uint64_t groups; /* How many groups have been committed. */
  uint32_t count;
} cpu_Copies;

static cpu_Copies *copies_of(cpu_Warp *w, uint32_t lane) {
  if (!w->copies) w->copies = cpu_own(w->launch, CPU_LANES * sizeof *w->copies);
  return &w->copies[lane];
}

/* Completes a lane's oldest copy. A fault is blamed on it, not on the wait. */
static void land_first(cpu_Warp *w, uint32_t lane) {
  cpu_Copies *queue = &w->copies[lane];
  cpu_Copy *c = queue->first;
  const cpu_Op *running = w->op;
  uint32_t size = (uint32_t)c->op->args[2].value;
  cpu_Access x = {.warp = w,
                  .space = CPU_SHARED,
                  .how = CPU_WRITES,
                  .width = size,
                  .unit = size};
  w->op = c->op;
  memcpy(cpu_touch(&x, lane, c->target, c->data), c->data, size);
  w->op = running;
  queue->first = c->next;
  queue->count--;
  c->next = queue->spare;
  queue->spare = c;
}

static void land(cpu_Warp *w, uint32_t lanes, uint64_t spared, bool all) {
  CPU_EACH(lane, w->copies ? lanes : 0) {
    const cpu_Copies *queue = &w->copies[lane];
    while (queue->first &&
           (all || queue->groups - queue->first->group > spared))
      land_first(w, lane);
  }
}

void cpu_land_copies(cpu_Warp *w, uint32_t lanes) {
  land(w, lanes, 0, true);
}

static cpu_Copy *add_copy(cpu_Warp *w, uint32_t lane) {
  cpu_Copies *queue = copies_of(w, lane);
  if (queue->count == MOST_PENDING) land_first(w, lane);
  cpu_Copy *c = queue->spare ? queue->spare : cpu_own(w->launch, sizeof *c);
  queue->spare = c->next;
  *c = (cpu_Copy){.op = w->op, .group = queue->groups};
  *(queue->count++ ? &queue->last->next : &queue->first) = c;
  return queue->last = c;
}

/* Past the source's size, or wholly if a predicate says to ignore the source,
 * the target gets zeros. */
static void copy(cpu_Warp *w, const cpu_Op *op) {
  cpu_Lanes scratch[3];
  const uint64_t *to = cpu_addresses(w, &op->args[0], scratch[0]);
  const uint64_t *from = cpu_addresses(w, &op->args[1], scratch[1]);
  const cpu_Operand *limit =
      &op->args[op->nargs > 3 && op->args[3].bits < 64 ? 3 : 2];
  const uint64_t *wanted = cpu_read(w, limit, scratch[2]),
                 size = op->args[2].value;
  if (size != 4 && size != 8 && size != WIDEST)
    cpu_fault(w, cpu_first(w->mask), CU_ILLEGAL_INSTRUCTION,
              "can copy only 4, 8 or 16 bytes");
  CPU_EACH(lane, w->mask) {
    uint64_t count = limit->bits == 1 ? !wanted[lane] * size : wanted[lane];
    uint32_t step = count == size ? size : 1;
    cpu_Access source = {.warp = w,
                         .space = CPU_GLOBAL,
                         .how = CPU_READS,
                         .width = step,
                         .unit = step};
    /* A partial copy is read byte by byte, yet must be aligned as a whole. */
    if (count > 0 && count < size && from[lane] % size)
      cpu_fault(w, lane, CU_MISALIGNED_ADDRESS,
                "copied from a misaligned address, which is no multiple of %u",
                (unsigned)size);
    cpu_Copy *c = add_copy(w, lane);
    c->target = to[lane];
    for (uint64_t i = 0; i < count && i < size; i += step)
      memcpy(c->data + i, cpu_touch(&source, lane, from[lane] + i, NULL), step);
  }
}

static void commit(cpu_Warp *w, const cpu_Op *op) {
  (void)op;
  CPU_EACH(lane, w->mask) copies_of(w, lane)->groups++;
}

static void wait_for(cpu_Warp *w, const cpu_Op *op) {
  land(w, w->mask, op->nargs ? op->args[0].value : 0, op->nargs == 0);
}

const cpu_Form cpu_async_forms[] = {
    {"cp async ca|cg shared global" HINTS, "agu?zl", .run = copy},
    {"cp async commit_group", "", .run = commit},
    {"cp async wait_group", "u", .run = wait_for},
    {"cp async wait_all", "", .run = wait_for},
    {0}};
