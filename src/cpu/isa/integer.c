/* Integer arithmetic. Results are cut to their width as they are written. */
#include "cpu/isa/isa.h"

__extension__ typedef unsigned __int128 Wide;

static uint64_t product(cpu_Type t, uint64_t a, uint64_t b) {
  return cpu_extend(t, a) * cpu_extend(t, b);
}

static uint64_t high_product(cpu_Type t, uint64_t a, uint64_t b) {
  if (t.bits < 64) return product(t, a, b) >> t.bits & cpu_ones(t.bits);
  uint64_t high = (uint64_t)((Wide)a * b >> 64);
  if (t.kind == CPU_SIGNED) high -= (a >> 63 ? b : 0) + (b >> 63 ? a : 0);
  return high;
}

static uint64_t product24(const cpu_Opcode *code, uint64_t a, uint64_t b) {
  cpu_Type t = {code->type[0].kind, 24, 1, 0, 0};
  uint64_t whole = product(t, a & 0xFFFFFF, b & 0xFFFFFF);
  return (uint32_t)(code->flags & CPU_HI ? whole >> 16 : whole);
}

static uint64_t sum(const cpu_Opcode *code, uint64_t a, uint64_t b) {
  cpu_Type t = code->type[0];
  if (!(code->flags & CPU_SAT)) return a + b;
  return cpu_clamp(t, cpu_signed(t, a) + cpu_signed(t, b));
}

/* PTX leaves division by zero open; this is what an H100 gives. */
static uint64_t divide(cpu_Type t, uint64_t a, uint64_t b, bool remainder) {
  int64_t x = cpu_signed(t, a), y = cpu_signed(t, b);
  if (b == 0) return UINT64_MAX;
  if (t.kind == CPU_UNSIGNED) return remainder ? a % b : a / b;
  if (y == -1) return remainder ? 0 : 0 - a;
  return (uint64_t)(remainder ? x % y : x / y);
}

static uint64_t extreme(const cpu_Opcode *code, cpu_Operation how, uint64_t a,
                        uint64_t b) {
  uint64_t result = cpu_combine(how, code->type[0], a, b);
  return code->flags & CPU_RELU && cpu_signed(code->type[0], result) < 0
             ? 0
             : result;
}

static uint64_t part(cpu_Type t, unsigned bits, uint64_t a, unsigned n) {
  t.bits = bits;
  return cpu_part(t, a, n);
}

static uint64_t dot(const cpu_Opcode *code, unsigned count, uint64_t a,
                    uint64_t b) {
  uint64_t total = 0;
  if (code->flags & CPU_HI) b >>= 16;
  for (unsigned i = 0; i < count; i++)
    total +=
        part(code->type[0], 32 / count, a, i) * part(code->type[1], 8, b, i);
  return total;
}

CPU_MAP(add, a + b)
CPU_MAP(sub, a - b)
CPU_MAP(add_sat, sum(code, a, b))
CPU_MAP(sub_sat, cpu_clamp(t, cpu_signed(t, a) - cpu_signed(t, b)))
CPU_MAP(mul_lo, (a * b))
CPU_MAP(mad_lo, (a * b) + c)
CPU_MAP(mul, product(t, a, b))
CPU_MAP(mad, product(t, a, b) + c)
CPU_MAP(mul_hi, high_product(t, a, b))
CPU_MAP(mad_hi, sum(code, high_product(t, a, b), c))
CPU_MAP(mad24, sum(code, product24(code, a, b), c))
CPU_MAP(sad, c + (cpu_below(t, a, b) ? b - a : a - b))
CPU_MAP(quotient, divide(t, a, b, false))
CPU_MAP(modulus, divide(t, a, b, true))
CPU_MAP(absolute, cpu_signed(t, a) < 0 ? 0 - a : a)
CPU_MAP(negate, 0 - a)
CPU_MAP(minimum, extreme(code, CPU_MIN, a, b))
CPU_MAP(maximum, extreme(code, CPU_MAX, a, b))
CPU_MAP(dp4a, c + dot(code, 4, a, b))
CPU_MAP(dp2a, c + dot(code, 2, a, b))

/* Sums with a carry. A difference adds the complement, so that its flag is set
 * where there is no borrow, as on a GPU. */
static void carrying(cpu_Warp *w, const cpu_Op *op) {
  bool subtracts = op->code->flags & CPU_SUBTRACTS;
  bool takes_carry = op->code->flags & CPU_TAKES_CARRY;
  cpu_Type t = op->code->type[0];
  uint64_t *carry = w->registers[CPU_CARRY], keep = cpu_ones(t.bits);
  cpu_Lanes scratch[4], out;
  cpu_Inputs in;
  cpu_gather(w, op, &in, scratch);
  CPU_EACH(lane, w->mask) {
    uint64_t a = in.source[0][lane], b = in.source[1][lane];
    if (in.count == 3) {
      a = op->code->flags & CPU_HI ? high_product(t, a, b) : a * b;
      b = in.source[2][lane];
    }
    Wide total = (Wide)(a & keep) + ((subtracts ? ~b : b) & keep) +
                 (takes_carry ? carry[lane] : subtracts);
    if (op->code->flags & CPU_CC) carry[lane] = (uint64_t)(total >> t.bits);
    out[lane] = (uint64_t)total;
  }
  cpu_write(w, op->args, out);
}

#define NARROW "u16|u32|s16|s32"
#define WORDS "u32|s32|u64|s64"

const cpu_Form cpu_integer_forms[] = {
    {"add " INTEGERS "|u16x2|s16x2", "Ttt", .map = add},
    {"sub " INTEGERS, "Ttt", .map = sub},
    {"add sat s32", "Ttt", .map = add_sat},
    {"sub sat s32", "Ttt", .map = sub_sat},
    {"mul lo " INTEGERS, "Ttt", .map = mul_lo},
    {"mad lo " INTEGERS, "Tttt", .map = mad_lo},
    {"mul wide " NARROW, "Wtt", .map = mul},
    {"mad wide " NARROW, "Wttw", .map = mad},
    {"mul hi " INTEGERS, "Ttt", .map = mul_hi},
    {"mad hi " INTEGERS, "Tttt", .map = mad_hi},
    {"mad hi sat s32", "Tttt", .map = mad_hi},
    {"mul24 lo|hi u32|s32", "Ttt", .map = mad24},
    {"mad24 lo|hi u32|s32", "Tttt", .map = mad24},
    {"mad24 hi sat s32", "Tttt", .map = mad24},
    {"sad " INTEGERS, "Tttt", .map = sad},
    {"div " INTEGERS, "Ttt", .map = quotient},
    {"rem " INTEGERS, "Ttt", .map = modulus},
    {"abs " SIGNED, "Tt", .map = absolute},
    {"neg " SIGNED, "Tt", .map = negate},
    {"min ?relu " INTEGERS "|u16x2|s16x2", "Ttt", .map = minimum},
    {"max ?relu " INTEGERS "|u16x2|s16x2", "Ttt", .map = maximum},
    {"dp4a u32|s32 u32|s32", "Uuuu", .map = dp4a},
    {"dp2a lo|hi u32|s32 u32|s32", "Uuuu", .map = dp2a},
    {"add|sub cc " WORDS, "Ttt", .run = carrying},
    {"addc|subc ?cc " WORDS, "Ttt", .run = carrying},
    {"mad lo|hi cc " WORDS, "Tttt", .run = carrying},
    {"madc lo|hi ?cc " WORDS, "Tttt", .run = carrying},
    {0}};
