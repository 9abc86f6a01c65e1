/* Finds races with vector clocks.
 *
 * Each access is stamped with the launch's time, which ticks at every
 * synchronisation. Lanes know up to what time they have seen each other lane of
 * their warp, and warps each other warp of their block, so barriers are judged
 * exactly. Fences are judged coarsely, in the kernel's favour: an access is
 * taken to be seen by any block that, after a fence in the access's own block,
 * has made an atomic or volatile read. */
#include "cpu/run/race.h"

#include <string.h>

enum {
  PAGE_BITS = 10,
  PAGE = 1 << PAGE_BITS,
  WIDEST_CELL = 3,
  FENCE_RING = 1 << 16
};

typedef struct {
  __extension__ uint64_t time : 42, op : 22; /* time 0 is no access */
  __extension__ uint64_t block : 50, thread : 10, how : 4;
} Stamp;

_Static_assert(CPU_MAX_INSTRUCTIONS <= 1 << 22, "a stamp holds an instruction");

/* The history of a few bytes: the last plain write, and two of the many reads
 * and atomics. Two are enough to leave one that is not the next thread's
 * own. */
typedef struct {
  Stamp write, others[2];
} Cell;

/* Cells are as wide as the narrowest access that a page has had. */
typedef struct {
  Cell *cells;
  unsigned shift;
} Page;

typedef struct cpu_Shadow {
  struct cpu_Shadow *next;
  cpu_Region *region;
  Page pages[];
} cpu_Shadow;

typedef uint64_t Clock[CPU_LANES]; /* accesses before these times are seen */

typedef struct cpu_Clocks {
  uint64_t acquired;
  Clock barriers[CPU_BARRIERS];
  struct {
    Clock warps, lanes[CPU_LANES];
    uint64_t whole; /* When all the warp's lanes last met. */
  } of[];
} cpu_Clocks;

typedef struct cpu_Races {
  uint64_t now, last_release;
  uint64_t *released; /* Each block's last fence; far ones share a slot. */
  cpu_Shadow *shadows;
} cpu_Races;

void cpu_race_begin(cpu_Launch *l) {
  l->races = cpu_own(l, sizeof *l->races);
  l->races->now = 1;
}

void cpu_race_add_block(cpu_Launch *l, cpu_Block *b) {
  b->clocks = cpu_own(l, sizeof *b->clocks + l->nwarps * sizeof *b->clocks->of);
}

void cpu_race_end(cpu_Launch *l) {
  for (cpu_Shadow *s = l->races->shadows; s; s = s->next)
    s->region->shadow = NULL;
}

uint64_t cpu_race_time(const cpu_Warp *w) {
  return w->launch->races->now;
}

static void join(uint64_t *into, const uint64_t *other) {
  for (int i = 0; i < CPU_LANES; i++)
    if (into[i] < other[i]) into[i] = other[i];
}

void cpu_race_meet(cpu_Warp *w, uint32_t lanes) {
  if (!w->launch->races) return;
  uint64_t now = ++w->launch->races->now;
  Clock *clocks = w->block->clocks->of[w->index].lanes, joined = {0};
  if (lanes == w->alive) {
    w->block->clocks->of[w->index].whole = now;
    return;
  }
  CPU_EACH(lane, lanes) join(joined, clocks[lane]);
  CPU_EACH(lane, lanes) joined[lane] = now;
  CPU_EACH(lane, lanes) memcpy(clocks[lane], joined, sizeof joined);
}

void cpu_race_arrive(cpu_Warp *w, uint32_t barrier) {
  if (!w->launch->races) return;
  cpu_Clocks *c = w->block->clocks;
  join(c->barriers[barrier], c->of[w->index].warps);
  c->barriers[barrier][w->index] = ++w->launch->races->now;
}

void cpu_race_pass(cpu_Warp *w, uint32_t barrier) {
  if (!w->launch->races) return;
  cpu_Clocks *c = w->block->clocks;
  join(c->of[w->index].warps, c->barriers[barrier]);
}

void cpu_race_release(cpu_Warp *w) {
  cpu_Races *r = w->launch->races;
  if (!r) return;
  if (!r->released)
    r->released = cpu_own(w->launch, FENCE_RING * sizeof(uint64_t));
  r->released[w->block->serial % FENCE_RING] = r->last_release = ++r->now;
}

void cpu_race_acquire(cpu_Warp *w) {
  if (w->launch->races)
    w->block->clocks->acquired = w->launch->races->last_release;
}

static bool is_seen(const cpu_Access *x, Stamp old, Stamp stamp) {
  const cpu_Clocks *c = x->warp->block->clocks;
  uint32_t warp = stamp.thread / CPU_LANES;
  if (old.time == 0) return true;
  if (old.block == stamp.block) {
    if (old.thread == stamp.thread ||
        old.time < c->of[warp].warps[old.thread / CPU_LANES])
      return true;
    if (old.thread / CPU_LANES == warp &&
        (old.time < c->of[warp].whole ||
         old.time < c->of[warp].lanes[stamp.thread % CPU_LANES]
                                     [old.thread % CPU_LANES]))
      return true;
  } else if (x->region->kind == CPU_BLOCKWIDE) {
    return true; /* Each block has its own shared memory. */
  }
  return old.time < c->acquired &&
         old.time < x->warp->launch->races->released[old.block % FENCE_RING];
}

/* Loops around atomicCAS, and tests before atomicMax, read a stale value
 * safely. */
static bool may_overlap(unsigned a, unsigned b) {
  return !((a | b) & CPU_WRITES) || (a & b & CPU_SYNCS) ||
         (a & CPU_RETRIES && !(b & CPU_WRITES)) ||
         (b & CPU_RETRIES && !(a & CPU_WRITES));
}

static const char *verb(unsigned how) {
  if (how & CPU_WRITES) return how & CPU_READS ? "updated" : "written";
  return "read";
}

static _Noreturn void report(const cpu_Access *x, uint32_t lane,
                             uint64_t offset, Stamp old) {
  cpu_Launch *l = x->warp->launch;
  l->suspicion->code = CU_SUCCESS;
  cg_append(l->report, "has a race on ");
  cpu_say_region(l, x->region);
  cpu_say_element(x, offset);
  cg_append(l->report, ": it was %s\n  at ", verb(old.how));
  cpu_say_thread(l, l->program->ops + old.op, old.block, old.thread);
  if (x->since)
    cg_append(l->report, "\n  before the wait for the product that reads it");
  else
    cg_append(l->report, "\n  and, with no %s between, %s",
              old.block == x->warp->block->serial ? "barrier" : "new launch",
              verb(x->how));
  cpu_raise(x->warp, lane, CU_LAUNCH_FAILED);
}

static inline void check(const cpu_Access *x, uint32_t lane, uint64_t offset,
                         Stamp old, Stamp stamp) {
  if (!may_overlap(old.how, stamp.how) && !is_seen(x, old, stamp))
    report(x, lane, offset, old);
}

/* Where a stamp goes. others[0] stays until it is safely in the past. */
static Stamp *slot_for(const cpu_Access *x, Cell *cell, Stamp stamp) {
  Stamp first = cell->others[0];
  if (stamp.how == CPU_WRITES) return &cell->write;
  bool stays =
      !is_seen(x, first, stamp) ||
      (first.time && first.thread == stamp.thread && first.how != stamp.how);
  return &cell->others[stays];
}

static Page *page_of(const cpu_Access *x, uint64_t offset) {
  cpu_Launch *l = x->warp->launch;
  cpu_Region *r = x->region;
  if (!r->shadow) {
    r->shadow =
        cpu_own(l, sizeof(cpu_Shadow) + (r->size / PAGE + 1) * sizeof(Page));
    *r->shadow = (cpu_Shadow){l->races->shadows, r};
    l->races->shadows = r->shadow;
  }
  Page *page = &r->shadow->pages[offset >> PAGE_BITS];
  unsigned shift = cpu_first(x->width | 1U << WIDEST_CELL);
  if (page->cells && page->shift <= shift) return page;
  size_t count = (r->size < PAGE ? (r->size + 7) / 8 * 8 : PAGE) >> shift;
  Page finer = {cpu_own(l, count * sizeof(Cell)), shift};
  for (size_t i = 0; page->cells && i < count; i++)
    finer.cells[i] = page->cells[i >> (page->shift - shift)];
  *page = finer;
  return page;
}

void cpu_race_check(cpu_Access *x, uint32_t lane, uint64_t offset,
                    const void *data) {
  const cpu_Warp *w = x->warp;
  Stamp stamp = {w->launch->races->now,
                 (uint64_t)(w->op - w->launch->program->ops), w->block->serial,
                 w->index * CPU_LANES + lane, x->how};
  const Page *page = page_of(x, offset);
  size_t size = (size_t)1 << page->shift;
  Cell *cell = &page->cells[offset % PAGE >> page->shift];
  for (size_t at = 0; at < x->width; at += size, cell++) {
    /* Threads that store one value agree, whichever is last. */
    bool agrees = data && !memcmp((const char *)data + at,
                                  x->region->bytes + offset + at, size);
    if (x->since && cell->write.time >= x->since)
      report(x, lane, offset, cell->write);
    if (!agrees) check(x, lane, offset, cell->write, stamp);
    check(x, lane, offset, cell->others[0], stamp);
    check(x, lane, offset, cell->others[1], stamp);
    *slot_for(x, cell, stamp) = stamp;
  }
}
