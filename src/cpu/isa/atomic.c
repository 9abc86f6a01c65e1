/* Atomics. Lanes take their turns in order, and nothing else runs meanwhile. */
#include "cpu/isa/isa.h"
#include "cpu/isa/number.h"
#include "cpu/run/race.h"

static uint64_t on_floats(const cpu_Access *x, const cpu_Opcode *code,
                          uint64_t old, uint64_t b) {
  cpu_Type t = code->type[0];
  /* A GPU flushes subnormal f32 in atomics on global memory. */
  uint32_t flags =
      t.bits == 32 && x->region->kind != CPU_BLOCKWIDE ? CPU_FTZ : 0;
  uint64_t result = 0;
  for (unsigned at = 0; at < cpu_width(t); at += t.bits) {
    uint64_t p = old >> at & cpu_ones(t.bits), q = b >> at & cpu_ones(t.bits);
    result |= (code->operation == CPU_ADD
                   ? cpu_bits(t, flags, CPU_NEAREST,
                              cpu_value(t, flags, p) + cpu_value(t, flags, q))
                   : cpu_extreme(t, 0, code->operation == CPU_MAX, p, q))
              << at;
  }
  return result;
}

static uint64_t updated(const cpu_Access *x, const cpu_Opcode *code,
                        uint64_t old, uint64_t b) {
  if (code->type[0].kind == CPU_FLOAT) return on_floats(x, code, old, b);
  switch (code->operation) {
  case CPU_INC: return old >= b ? 0 : old + 1;
  case CPU_DEC: return old == 0 || old > b ? b : old - 1;
  case CPU_EXCH:
  case CPU_CAS: return b;
  default: return cpu_combine(code->operation, code->type[0], old, b);
  }
}

static uint32_t how_of(cpu_Operation operation) {
  bool retries =
      operation == CPU_CAS || operation == CPU_MIN || operation == CPU_MAX;
  /* What an exchange reads is often not wanted, and so may be unset. */
  return CPU_WRITES | CPU_SYNCS | (operation == CPU_EXCH ? 0 : CPU_READS) |
         (retries ? CPU_RETRIES : 0);
}

static void atomic(cpu_Warp *w, const cpu_Op *op) {
  const cpu_Opcode *code = op->code;
  cpu_Access x = cpu_access_of(w, code, how_of(code->operation));
  uint32_t size = x.unit < 8 ? x.unit : 8, count = x.width / size;
  bool swaps = code->operation == CPU_CAS, changed = false;
  cpu_Lanes scratch[17], old[8];
  const cpu_Operand *sources = &op->args[op->nout + 1];
  const uint64_t *address = cpu_addresses(w, &op->args[op->nout], scratch[16]);
  const uint64_t *expected[8], *b[8];
  for (uint32_t k = 0; k < count; k++) {
    expected[k] = cpu_read(w, &sources[k], scratch[k]);
    b[k] =
        swaps ? cpu_read(w, &sources[count + k], scratch[8 + k]) : expected[k];
  }
  if (code->flags & CPU_RELEASE) cpu_race_release(w);
  cpu_race_acquire(w);
  CPU_EACH(lane, w->mask) {
    uint8_t *at = cpu_touch(&x, lane, address[lane], NULL);
    bool applies = true;
    for (uint32_t k = 0; k < count; k++) {
      old[k][lane] = 0;
      memcpy(&old[k][lane], at + k * size, size);
      applies &= !swaps || old[k][lane] == expected[k][lane];
    }
    for (uint32_t k = 0; applies && k < count; k++) {
      uint64_t value = updated(&x, code, old[k][lane], b[k][lane]);
      changed |= memcmp(at + k * size, &value, size) != 0;
      memcpy(at + k * size, &value, size);
    }
  }
  w->launch->listened |= op->nout > 0;
  if (op->nout && !changed) cpu_poll(w, address[cpu_first(w->mask)]);
  for (uint32_t k = 0; k < op->nout; k++) cpu_write(w, &op->args[k], old[k]);
}

#define WHERE " ?" SEMANTICS " ?" SCOPE " ?global|shared ?L2 "
#define ON_BITS WHERE "and|or|xor b32|b64"
#define ON_INTEGERS WHERE "add|min|max|inc|dec u32|s32|u64|s64"
#define ON_FLOATS WHERE "add ?v2|v4 f32|f64"
#define ON_HALVES WHERE "add|min|max noftz ?v2|v4|v8 " HALVES

const cpu_Form cpu_atomic_forms[] = {
    {"atom" ON_BITS, "Tat?l", .run = atomic},
    {"atom" ON_INTEGERS, "Tat?l", .run = atomic},
    {"atom" ON_FLOATS, "Vav?l", .run = atomic},
    {"atom" ON_HALVES, "Vav?l", .run = atomic},
    {"atom" WHERE "exch b32|b64|b128", "Tat?l", .run = atomic},
    {"atom" WHERE "cas " BITS "|b128", "Tatt", .run = atomic},
    {"red" ON_BITS, "at?l", .run = atomic},
    {"red" ON_INTEGERS, "at?l", .run = atomic},
    {"red" ON_FLOATS, "av?l", .run = atomic},
    {"red" ON_HALVES, "av?l", .run = atomic},
    {0}};
