/* Barriers in shared memory, as cuda::barrier and cuda::pipeline use them. They
 * count only arrivals, since the copies that count bytes are unsupported. */
#include <string.h>

#include "cpu/isa/isa.h"
#include "cpu/run/race.h"

enum { COUNTS = (1 << 20) - 1 };

typedef struct {
  uint32_t pending;
  uint32_t expected : 31, phase : 1;
} Barrier;

/* Counts arrivals, and gives the barrier's state from before them. */
static uint64_t arrive(Barrier *b, uint64_t count, uint32_t flags) {
  uint64_t before;
  if (flags & CPU_EXPECT) count = 1;
  if (flags & CPU_DROP) b->expected = (b->expected - count) & COUNTS;
  memcpy(&before, b, sizeof before);
  if ((b->pending -= count) == 0) b->pending = b->expected, b->phase ^= 1;
  return before;
}

/* Arrives at a barrier, sets it up or tests it, and gives the lane's result. */
static uint64_t step(Barrier *b, uint64_t source, uint32_t flags) {
  if (flags & CPU_ARRIVE) return arrive(b, source, flags);
  if (flags & CPU_INIT) {
    *b = (Barrier){.pending = source & COUNTS, .expected = source & COUNTS};
    return 0;
  }
  return b->phase != (flags & CPU_PARITY ? source & 1 : source >> 63);
}

static void mbarrier(cpu_Warp *w, const cpu_Op *op) {
  uint32_t flags = op->code->flags;
  uint32_t how = flags & CPU_INIT ? CPU_WRITES : CPU_READS;
  if (flags & CPU_ARRIVE) how |= CPU_WRITES;
  cpu_Access x = cpu_access_of(w, op->code, how | CPU_SYNCS);
  cpu_Lanes scratch[2], out;
  const uint64_t *address = cpu_addresses(w, &op->args[op->nout], scratch[0]);
  const uint64_t *source =
      op->nargs > op->nout + 1
          ? cpu_read(w, &op->args[op->nout + 1], scratch[1])
          : NULL;
  (how & CPU_WRITES ? cpu_race_release : cpu_race_acquire)(w);
  CPU_EACH(lane, w->mask) {
    uint8_t *at = cpu_touch(&x, lane, address[lane], NULL);
    Barrier b;
    memcpy(&b, at, sizeof b);
    out[lane] = step(&b, source ? source[lane] : 1, flags);
    if (how & CPU_WRITES) memcpy(at, &b, sizeof b);
  }
  if (!(how & CPU_WRITES)) cpu_poll(w, address[cpu_first(w->mask)]);
  if (op->nout) cpu_write(w, op->args, out);
}

static void copied(cpu_Warp *w, const cpu_Op *op) {
  (void)op;
  cpu_land_copies(w, w->mask);
}

static void arrive_copied(cpu_Warp *w, const cpu_Op *op) {
  copied(w, op);
  mbarrier(w, op);
}

CPU_MAP(pending_count, (a & COUNTS))

#define WHERE " ?" SEMANTICS " ?" SCOPE " ?shared b64"

const cpu_Form cpu_mbarrier_forms[] = {
    {"mbarrier init" WHERE, "au", .run = mbarrier},
    {"mbarrier inval" WHERE, "a", .run = cpu_run_nothing},
    {"mbarrier expect_tx|complete_tx" WHERE, "au", .run = cpu_run_nothing},
    {"mbarrier arrive|arrive_drop ?noComplete|expect_tx" WHERE, "Ta?u",
     .run = mbarrier},
    {"mbarrier test_wait|try_wait parity" WHERE, "Pau?u", .run = mbarrier},
    {"mbarrier test_wait|try_wait" WHERE, "Pat?u", .run = mbarrier},
    {"mbarrier pending_count b64", "Ut", .map = pending_count},
    {"cp async mbarrier arrive noinc" WHERE, "a", .run = arrive_copied},
    {"cp async mbarrier arrive" WHERE, "a", .run = copied},
    {0}};
