/* Conversions between types. */
#include <math.h>

#include "cpu/isa/isa.h"
#include "cpu/isa/number.h"

/* Only an f32 is flushed here, and not on its way to an f16. */
static uint32_t flags_for(const cpu_Opcode *code, cpu_Type t) {
  return t.bits == 32 && code->type[0].exponent != 5 ? code->flags
                                                     : code->flags & ~CPU_FTZ;
}

static double whole(cpu_Rounding rounding, double x) {
  if (isnan(x)) return x + x; /* quietened */
  switch (rounding) {
  case CPU_TO_ZERO: return trunc(x);
  case CPU_DOWN: return floor(x);
  case CPU_UP: return ceil(x);
  default: return rint(x);
  }
}

static double source(const cpu_Opcode *code, uint64_t a) {
  cpu_Type from = code->type[1];
  double x = cpu_value(from, flags_for(code, from), a & cpu_ones(from.bits));
  return code->flags & CPU_WHOLE ? whole(code->rounding, x) : x;
}

static uint64_t result(const cpu_Opcode *code, double x) {
  cpu_Type t = code->type[0];
  return cpu_bits(t, flags_for(code, t), code->rounding, x);
}

static uint64_t integer(cpu_Type t, uint64_t a) {
  return cpu_part(t, a, 0);
}

static uint64_t saturated(cpu_Type t, cpu_Type from, uint64_t a) {
  bool huge = from.kind == CPU_UNSIGNED && a >> 63;
  if (t.bits < 64) return cpu_clamp(t, huge ? INT64_MAX : (int64_t)a);
  if (t.kind == from.kind || !(a >> 63)) return a;
  return huge ? INT64_MAX : 0;
}

static uint64_t from_float(const cpu_Opcode *code, double x) {
  cpu_Type t = code->type[0];
  if (isnan(x))
    return t.bits == 64 || code->type[1].bits == 64 ? integer(t, cpu_sign(t))
                                                    : 0;
  if (t.bits == 64 && t.kind == CPU_UNSIGNED)
    return x >= 0x1p64 ? UINT64_MAX : x > 0 ? (uint64_t)x : 0;
  int64_t n = x >= 0x1p63 ? INT64_MAX : x > -0x1p63 ? (int64_t)x : INT64_MIN;
  return t.bits < 64 ? cpu_clamp(t, n) : (uint64_t)n;
}

/* On the way to a narrower float, what a double would lose sticks to its last
 * digit, so that only the final rounding counts. */
static double to_float(const cpu_Opcode *code, uint64_t a) {
  bool is_signed = code->type[1].kind == CPU_SIGNED;
  bool large = (is_signed && a >> 63 ? 0 - a : a) >> 53;
  if (large && code->type[0].bits < 64 && a & 0x7FF)
    a = (a & ~0x7FFULL) | 0x800;
  return is_signed ? (double)(int64_t)a : (double)a;
}

/* A NaN keeps what it can of its payload only to or from a double, and unless
 * it has passed through a flush. */
static uint64_t converted(const cpu_Opcode *code, uint64_t a) {
  cpu_Type t = code->type[0], from = code->type[1];
  double x = source(code, a);
  if (!isnan(x) || code->flags & CPU_SAT) return result(code, x);
  if (t.bits == 64 && code->flags & CPU_FTZ) x = cpu_single(0x7FFFFFFF);
  if (t.bits == 64 || from.bits < 64) return result(code, x);
  return (a >> 63 ? cpu_sign(t) : 0) |
         cpu_ones(t.exponent + 1) << (t.fraction - 1) |
         (a & cpu_ones(from.fraction)) >> (from.fraction - t.fraction);
}

/* A GPU does this rounding on the bits, with no special case for NaN. */
static uint64_t away_to_tf32(const cpu_Opcode *code, uint64_t a) {
  enum { UNIT = 1 << 13 };
  a = (a + (isfinite(cpu_single(a)) ? UNIT / 2 : 0)) / UNIT * UNIT;
  return code->flags & CPU_FINITE && !isfinite(cpu_single(a)) ? a - UNIT : a;
}

/* Converts and packs two sources, the upper first, or the halves of one. */
static uint64_t pair(const cpu_Inputs *in, uint64_t a, uint64_t b) {
  const cpu_Opcode *code = in->code;
  if (in->count == 1) b = a, a >>= code->type[1].bits;
  return result(code, source(code, a)) << code->type[0].bits |
         result(code, source(code, b));
}

static uint64_t packed(cpu_Type t, uint64_t a, uint64_t b, uint64_t c) {
  uint64_t keep = cpu_ones(t.bits), base = keep + 1;
  return (c * base + (cpu_clamp(t, (int32_t)a) & keep)) * base +
         (cpu_clamp(t, (int32_t)b) & keep);
}

CPU_MAP(resize, integer(t, integer(code->type[1], a)))
CPU_MAP(saturate, saturated(t, code->type[1], integer(code->type[1], a)))
CPU_MAP(float_to_integer, from_float(code, source(code, a)))
CPU_MAP(integer_to_float,
        result(code, to_float(code, integer(code->type[1], a))))
CPU_MAP(float_to_float, converted(code, a))
CPU_MAP(same_f32, (uint32_t)a)
CPU_MAP(to_tf32, away_to_tf32(code, a))
CPU_MAP(widen_bf16, a << 16)
CPU_MAP(two_floats, pair(in, a, b))
CPU_MAP(pack, packed(t, a, b, c))

#define ANY_INTEGER " u8|s8|" INTEGERS
#define ANY_FLOAT " f16|bf16|f32|f64"
#define TO_WHOLE "rni|rzi|rmi|rpi"
#define LIMITS " ?relu ?satfinite"

const cpu_Form cpu_convert_forms[] = {
    {"cvt" ANY_INTEGER ANY_INTEGER, "Xy", .map = resize},
    {"cvt sat" ANY_INTEGER ANY_INTEGER, "Xy", .map = saturate},
    {"cvt " TO_WHOLE " ?ftz ?sat" ANY_INTEGER ANY_FLOAT, "Xy",
     .map = float_to_integer},
    {"cvt " ROUNDING " ?ftz ?sat" ANY_FLOAT ANY_INTEGER, "Xy", integer_to_float,
     cpu_run_rounded},
    {"cvt f32 f32", "Xy", .map = same_f32},
    {"cvt f32 bf16", "Xy", .map = widen_bf16},
    {"cvt ?" ROUNDING "|" TO_WHOLE " ?ftz ?sat" LIMITS ANY_FLOAT ANY_FLOAT,
     "Xy", .map = float_to_float},
    {"cvt rna ?satfinite tf32 f32", "Ts", .map = to_tf32},
    {"cvt rn|rz" LIMITS " tf32 f32", "Ts", .map = float_to_float},
    {"cvt rn|rz" LIMITS " f16x2|bf16x2|e4m3x2|e5m2x2 f32", "Tss", two_floats,
     cpu_run_whole},
    {"cvt rn" LIMITS " e4m3x2|e5m2x2 f16x2", "Ts", two_floats, cpu_run_whole},
    {"cvt rn ?relu f16x2 e4m3x2|e5m2x2", "Ts", two_floats, cpu_run_whole},
    {"cvt pack sat u16|s16 s32", "Uss", .map = pack},
    {"cvt pack sat u2|s2|u4|s4|u8|s8 s32 b32", "Ussr", .map = pack},
    {0}};
