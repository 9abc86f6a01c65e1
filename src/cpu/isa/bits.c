/* Logic, shifts and bit fields. */
#include "cpu/isa/isa.h"

static uint64_t min(uint64_t a, uint64_t b) {
  return a < b ? a : b;
}

static uint64_t length_of(uint64_t a) {
  return a ? 64 - (unsigned)__builtin_clzll(a) : 0;
}

static uint64_t shift_right(cpu_Type t, uint64_t a, uint64_t n) {
  if (t.kind == CPU_SIGNED) return (uint64_t)(cpu_signed(t, a) >> min(n, 63));
  return n < 64 ? a >> n : 0;
}

static unsigned amount(const cpu_Opcode *code, uint64_t n) {
  return code->flags & CPU_CLAMP ? min(n, 32) : n & 31;
}

static uint64_t look_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
  uint64_t result = 0;
  for (int row = 0; row < 8; row++)
    if (table >> row & 1)
      result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

static uint64_t find_top(const cpu_Opcode *code, uint64_t a) {
  cpu_Type t = code->type[0];
  if (t.kind == CPU_SIGNED && cpu_signed(t, a) < 0) a = ~cpu_extend(t, a);
  if (a == 0) return UINT32_MAX;
  return code->flags & CPU_SHIFTAMT ? t.bits - length_of(a) : length_of(a) - 1;
}

static uint64_t find_nth(uint64_t mask, uint64_t base, int32_t offset) {
  int64_t left = offset < 0 ? -(int64_t)offset : offset;
  if (offset == 0) return base < 32 && mask >> base & 1 ? base : UINT32_MAX;
  for (uint64_t at = base; at < 32; at += offset < 0 ? UINT64_MAX : 1)
    if (mask >> at & 1 && --left == 0) return at;
  return UINT32_MAX;
}

static uint64_t reverse(uint64_t a) {
  a = (a & 0x5555555555555555) << 1 | (a >> 1 & 0x5555555555555555);
  a = (a & 0x3333333333333333) << 2 | (a >> 2 & 0x3333333333333333);
  a = (a & 0x0F0F0F0F0F0F0F0F) << 4 | (a >> 4 & 0x0F0F0F0F0F0F0F0F);
  return __builtin_bswap64(a);
}

/* A field's place or length. The ISA says that only a byte of it counts, but
 * the JIT's 64-bit forms look at all of it. */
static uint64_t bound(cpu_Type t, uint64_t n) {
  return t.bits == 64 ? n : n & 0xFF;
}

static uint64_t extract(cpu_Type t, uint64_t a, uint64_t at, uint64_t length) {
  if (length == 0) return 0;
  uint64_t field = shift_right(t, a, at);
  t.bits = min(length, 64);
  return cpu_extend(t, field & cpu_ones(t.bits));
}

static uint64_t insert(uint64_t field, uint64_t into, uint64_t at,
                       uint64_t length) {
  if (at >= 64) return into;
  uint64_t mask = cpu_ones(length) << at;
  return (into & ~mask) | (field << at & mask);
}

/* Each nibble picks a byte of b:a, or with its top bit that byte's sign. */
static uint64_t permute(uint64_t a, uint64_t b, uint64_t picks) {
  uint64_t result = 0;
  for (int i = 0; i < 4; i++, picks >>= 4) {
    uint64_t byte = (b << 32 | a) >> 8 * (picks & 7) & 0xFF;
    result |= (picks & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
  }
  return result;
}

/* 'rows' has the four selectors of a prmt mode, 16 bits each. */
static uint64_t permute_by(uint64_t rows, uint64_t a, uint64_t b, uint64_t c) {
  return permute(a, b, rows >> 16 * (c & 3));
}

CPU_MAP(both, (a & b))
CPU_MAP(either, a | b)
CPU_MAP(differ, a ^ b)
CPU_MAP(invert, ~a)
CPU_MAP(cnot, a == 0)
CPU_MAP(lop3, look_up(a, b, c, d))
CPU_MAP(shl, b < 64 ? a << b : 0)
CPU_MAP(shr, shift_right(t, a, b))
CPU_MAP(shf_l, (b << 32 | a) << amount(code, c) >> 32)
CPU_MAP(shf_r, (b << 32 | a) >> amount(code, c))
CPU_MAP(popc, (unsigned)__builtin_popcountll(a))
CPU_MAP(clz, t.bits - length_of(a))
CPU_MAP(bfind, find_top(code, a))
CPU_MAP(fns, find_nth(a, b, (int32_t)c))
CPU_MAP(brev, reverse(a) >> (64 - t.bits))
CPU_MAP(bfe, extract(t, a, bound(t, b), bound(t, c)))
CPU_MAP(bfi, insert(a, b, bound(t, c), bound(t, d)))
CPU_MAP(szext, extract(t, a, 0, amount(code, b)))
CPU_MAP(bmsk, cpu_ones(amount(code, b)) << amount(code, a))
CPU_MAP(prmt, permute(a, b, c))
CPU_MAP(prmt_f4e, permute_by(0x6543543243213210, a, b, c))
CPU_MAP(prmt_b4e, permute_by(0x0123701267015670, a, b, c))
CPU_MAP(prmt_rc8, permute_by(0x3333222211110000, a, b, c))
CPU_MAP(prmt_ecl, permute_by(0x3333322232113210, a, b, c))
CPU_MAP(prmt_ecr, permute_by(0x3210221011100000, a, b, c))
CPU_MAP(prmt_rc16, permute_by(0x3232101032321010, a, b, c))

/* Also tells whether the result is nonzero, joined with a last predicate. */
static void lop3_test(cpu_Warp *w, const cpu_Op *op) {
  cpu_Lanes scratch[4], last, out, test;
  cpu_Op first = *op;
  cpu_Inputs in;
  first.nargs--;
  cpu_gather(w, &first, &in, scratch);
  lop3(&in, out);
  const uint64_t *q = cpu_read(w, &op->args[first.nargs], last);
  CPU_EACH(lane, w->mask)
    test[lane] = cpu_combine(op->code->operation, op->code->type[0],
                             (uint32_t)out[lane] != 0, q[lane]);
  cpu_write(w, op->args, out);
  if (op->nout == 2) cpu_write(w, op->args + 1, test);
}

const cpu_Form cpu_bit_forms[] = {
    {"and pred|" BITS, "Ttt", .map = both},
    {"or pred|" BITS, "Ttt", .map = either},
    {"xor pred|" BITS, "Ttt", .map = differ},
    {"not pred|" BITS, "Tt", .map = invert},
    {"cnot " BITS, "Tt", .map = cnot},
    {"lop3 b32", "Ttttt", .map = lop3},
    {"lop3 and|or b32", "T|Pttttp", .run = lop3_test},
    {"shl " BITS, "Ttu", .map = shl},
    {"shr " BITS "|" INTEGERS, "Ttu", .map = shr},
    {"shf l clamp|wrap b32", "Tttu", .map = shf_l},
    {"shf r clamp|wrap b32", "Tttu", .map = shf_r},
    {"popc b32|b64", "Ut", .map = popc},
    {"clz b32|b64", "Ut", .map = clz},
    {"bfind ?shiftamt u32|u64|s32|s64", "Ut", .map = bfind},
    {"fns b32", "Tttt", .map = fns},
    {"brev b32|b64", "Tt", .map = brev},
    {"bfe u32|u64|s32|s64", "Ttuu", .map = bfe},
    {"bfi b32|b64", "Tttuu", .map = bfi},
    {"szext clamp|wrap u32|s32", "Ttu", .map = szext},
    {"bmsk clamp|wrap b32", "Ttt", .map = bmsk},
    {"prmt b32", "Tttt", .map = prmt},
    {"prmt b32 f4e", "Tttt", .map = prmt_f4e},
    {"prmt b32 b4e", "Tttt", .map = prmt_b4e},
    {"prmt b32 rc8", "Tttt", .map = prmt_rc8},
    {"prmt b32 ecl", "Tttt", .map = prmt_ecl},
    {"prmt b32 ecr", "Tttt", .map = prmt_ecr},
    {"prmt b32 rc16", "Tttt", .map = prmt_rc16},
    {0}};
