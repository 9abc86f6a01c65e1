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

/* Changes a barrier by a lane's source, and gives the lane's result. */
typedef uint64_t Step(Barrier *b, uint64_t source, const cpu_Op *op);

static uint64_t state_of(const Barrier *b) {
  uint64_t state;
  memcpy(&state, b, sizeof state);
  return state;
}

static void on_barriers(cpu_Warp *w, const cpu_Op *op, uint32_t how,
                        Step *step) {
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
    out[lane] = step(&b, source ? source[lane] : 1, op);
    if (how & CPU_WRITES) memcpy(at, &b, sizeof b);
  }
  if (!(how & CPU_WRITES)) cpu_poll(w, address[cpu_first(w->mask)]);
  if (op->nout) cpu_write(w, op->args, out);
}

static uint64_t init_step(Barrier *b, uint64_t count, const cpu_Op *op) {
  (void)op;
  *b = (Barrier){.pending = count & COUNTS, .expected = count & COUNTS};
  return 0;
}

static uint64_t arrive_step(Barrier *b, uint64_t count, const cpu_Op *op) {
  uint64_t before = state_of(b);
  if (op->code->flags & CPU_EXPECT) count = 1;
  if ((b->pending -= count) == 0) b->pending = b->expected, b->phase ^= 1;
  return before;
}

static uint64_t drop_step(Barrier *b, uint64_t count, const cpu_Op *op) {
  b->expected =
      (b->expected - (op->code->flags & CPU_EXPECT ? 1 : count)) & COUNTS;
  return arrive_step(b, count, op);
}

static uint64_t test_step(Barrier *b, uint64_t state, const cpu_Op *op) {
  return b->phase != (op->code->flags & CPU_PARITY ? state & 1 : state >> 63);
}

static void init(cpu_Warp *w, const cpu_Op *op) {
  on_barriers(w, op, CPU_WRITES, init_step);
}

static void arrive(cpu_Warp *w, const cpu_Op *op) {
  on_barriers(w, op, CPU_READS | CPU_WRITES, arrive_step);
}

static void drop(cpu_Warp *w, const cpu_Op *op) {
  on_barriers(w, op, CPU_READS | CPU_WRITES, drop_step);
}

static void test(cpu_Warp *w, const cpu_Op *op) {
  on_barriers(w, op, CPU_READS, test_step);
}

static void copied(cpu_Warp *w, const cpu_Op *op) {
  (void)op;
  cpu_land_copies(w, w->mask);
}

static void arrive_copied(cpu_Warp *w, const cpu_Op *op) {
  copied(w, op);
  arrive(w, op);
}

CPU_MAP(pending_count, (a & COUNTS))

#define WHERE " ?" SEMANTICS " ?" SCOPE " ?shared b64"

const cpu_Form cpu_mbarrier_forms[] = {
    {"mbarrier init" WHERE, "au", .run = init},
    {"mbarrier inval" WHERE, "a", .run = cpu_run_nothing},
    {"mbarrier expect_tx|complete_tx" WHERE, "au", .run = cpu_run_nothing},
    {"mbarrier arrive ?noComplete|expect_tx" WHERE, "Ta?u", .run = arrive},
    {"mbarrier arrive_drop ?noComplete|expect_tx" WHERE, "Ta?u", .run = drop},
    {"mbarrier test_wait|try_wait parity" WHERE, "Pau?u", .run = test},
    {"mbarrier test_wait|try_wait" WHERE, "Pat?u", .run = test},
    {"mbarrier pending_count b64", "Ut", .map = pending_count},
    {"cp async mbarrier arrive noinc" WHERE, "a", .run = arrive_copied},
    {"cp async mbarrier arrive" WHERE, "a", .run = copied},
    {0}};
