/* Float arithmetic. Most is done in doubles: with twice the digits and two
 * more, rounding again to the narrow type gives what rounding once would.
 * Approximate instructions give the nearest value, which is within their
 * bounds. */
#include <math.h>

#include "cpu/isa/isa.h"
#include "cpu/isa/number.h"

#define SOURCE(x) cpu_value(t, code->flags, x)
#define A SOURCE(a)
#define B SOURCE(b)
#define FLOAT_MAP(name, expression)                                            \
  CPU_MAP(name, cpu_bits(t, code->flags, code->rounding, expression))

static double mul_add(const cpu_Opcode *code, double a, double b, double c) {
  /* Rounding twice in one direction does no harm. */
  return code->rounding ? a * b + c : cpu_narrow_fma(a, b, c);
}

/* div.approx multiplies by the reciprocal, and flushes a subnormal one. */
static double rough_quotient(double a, double b) {
  return fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
}

/* The approximate f64 rcp and rsqrt take and give only the upper 32 bits. */
static uint64_t rough_double(uint64_t a, bool root) {
  const cpu_Type t = {CPU_FLOAT, 64, 1, 11, 52};
  double x = cpu_value(t, CPU_FTZ, a >> 32 << 32);
  uint64_t result = cpu_double_bits(1 / (root ? sqrt(x) : x));
  x = cpu_value(t, CPU_FTZ, (result + (1ULL << 31)) >> 32 << 32);
  return isnan(x) ? 0x7FFFFFFF00000000 : cpu_double_bits(x);
}

static uint64_t extreme(const cpu_Inputs *in, bool is_max, uint64_t a,
                        uint64_t b, uint64_t c) {
  const cpu_Opcode *code = in->code;
  a = cpu_extreme(code->type[0], code->flags, is_max, a, b);
  return in->count < 3 ? a
                       : cpu_extreme(code->type[0], code->flags, is_max, a, c);
}

static bool is_subnormal(cpu_Type t, uint64_t a) {
  return (a & ~cpu_sign(t)) - 1 < cpu_ones(t.fraction);
}

CPU_MAP(add_f32, cpu_single_bits(cpu_single(a) + cpu_single(b)))
CPU_MAP(sub_f32, cpu_single_bits(cpu_single(a) - cpu_single(b)))
CPU_MAP(mul_f32, cpu_single_bits(cpu_single(a) * cpu_single(b)))
CPU_MAP(div_f32, cpu_single_bits(cpu_single(a) / cpu_single(b)))
CPU_MAP(fma_f32,
        cpu_single_bits(fmaf(cpu_single(a), cpu_single(b), cpu_single(c))))
CPU_MAP(add_f64, cpu_double_bits(cpu_double(a) + cpu_double(b)))
CPU_MAP(sub_f64, cpu_double_bits(cpu_double(a) - cpu_double(b)))
CPU_MAP(mul_f64, cpu_double_bits(cpu_double(a) * cpu_double(b)))
CPU_MAP(fma_f64,
        cpu_double_bits(fma(cpu_double(a), cpu_double(b), cpu_double(c))))

FLOAT_MAP(add, A + B)
FLOAT_MAP(sub, A - B)
FLOAT_MAP(mul, (A * B))
FLOAT_MAP(mad, mul_add(code, A, B, SOURCE(c)))
FLOAT_MAP(divide, A / B)
FLOAT_MAP(divide_roughly, rough_quotient(A, B))
FLOAT_MAP(rcp, 1 / A)
FLOAT_MAP(root, sqrt(A))
FLOAT_MAP(rsqrt, 1 / sqrt(A))
FLOAT_MAP(sine, sin(cpu_value(t, CPU_FTZ, a)))
FLOAT_MAP(cosine, cos(A))
FLOAT_MAP(lg2, log2(A))
FLOAT_MAP(ex2, exp2(A))
FLOAT_MAP(hyperbolic, tanh(A))
FLOAT_MAP(absolute, isnan(A) ? A + A : fabs(A)) /* a NaN is only quietened */
FLOAT_MAP(negate, isnan(A) ? A + A : -A)

CPU_MAP(rcp_f64, rough_double(a, false))
CPU_MAP(rsqrt_f64, rough_double(a, true))
CPU_MAP(minimum, extreme(in, false, a, b, c))
CPU_MAP(maximum, extreme(in, true, a, b, c))
CPU_MAP(with_sign, (a & cpu_sign(t)) | (b & ~cpu_sign(t)))
CPU_MAP(test_finite, isfinite(A) != 0)
CPU_MAP(test_infinite, isinf(A) != 0)
CPU_MAP(test_number, !isnan(A))
CPU_MAP(test_nan, isnan(A) != 0)
CPU_MAP(test_normal, isfinite(A) && !is_subnormal(t, a))
CPU_MAP(test_subnormal, is_subnormal(t, a))

#define SINGLE " ?" ROUNDING " ?ftz ?sat f32|f32x2"
#define HALF " ?rn ?ftz ?sat " HALVES
#define EXTREME " ?ftz ?NaN ?xorsign ?abs f32|" HALVES

const cpu_Form cpu_float_forms[] = {
    {"add ?" ROUNDING " f32", "Ttt", add_f32, cpu_run_rounded},
    {"sub ?" ROUNDING " f32", "Ttt", sub_f32, cpu_run_rounded},
    {"mul ?" ROUNDING " f32", "Ttt", mul_f32, cpu_run_rounded},
    {"div " ROUNDING " f32", "Ttt", div_f32, cpu_run_rounded},
    {"fma|mad " ROUNDING " f32", "Tttt", fma_f32, cpu_run_rounded},
    {"add ?" ROUNDING " f64", "Ttt", add_f64, cpu_run_rounded},
    {"sub ?" ROUNDING " f64", "Ttt", sub_f64, cpu_run_rounded},
    {"mul ?" ROUNDING " f64", "Ttt", mul_f64, cpu_run_rounded},
    {"fma|mad " ROUNDING " f64", "Tttt", fma_f64, cpu_run_rounded},

    {"add" SINGLE, "Ttt", add, cpu_run_rounded},
    {"sub" SINGLE, "Ttt", sub, cpu_run_rounded},
    {"mul" SINGLE, "Ttt", mul, cpu_run_rounded},
    {"fma|mad" SINGLE, "Tttt", mad, cpu_run_rounded},
    {"add" HALF, "Ttt", .map = add},
    {"sub" HALF, "Ttt", .map = sub},
    {"mul" HALF, "Ttt", .map = mul},
    {"fma" HALF " ?relu", "Tttt", .map = mad},
    {"fma " ROUNDING " bf16|bf16x2", "Tttt", mad, cpu_run_rounded},
    {"div " ROUNDING "|full ?ftz f32|f64", "Ttt", divide, cpu_run_rounded},
    {"div approx ?ftz f32", "Ttt", .map = divide_roughly},
    {"rcp approx ftz f64", "Tt", .map = rcp_f64},
    {"rsqrt approx ftz f64", "Tt", .map = rsqrt_f64},
    {"rcp " ROUNDING "|approx ?ftz f32|f64", "Tt", rcp, cpu_run_rounded},
    {"sqrt " ROUNDING "|approx ?ftz f32|f64", "Tt", root, cpu_run_rounded},
    {"rsqrt approx ?ftz f32|f64", "Tt", .map = rsqrt},
    {"sin approx ?ftz f32", "Tt", .map = sine},
    {"cos approx ?ftz f32", "Tt", .map = cosine},
    {"lg2 approx ?ftz f32", "Tt", .map = lg2},
    {"ex2 approx ?ftz f32|" HALVES, "Tt", .map = ex2},
    {"tanh approx f32|" HALVES, "Tt", .map = hyperbolic},
    {"abs ?ftz f32|f64|" HALVES, "Tt", .map = absolute},
    {"neg ?ftz f32|f64|" HALVES, "Tt", .map = negate},
    {"min" EXTREME "|f64", "Ttt?t", .map = minimum},
    {"max" EXTREME "|f64", "Ttt?t", .map = maximum},
    {"copysign f32|f64", "Ttt", .map = with_sign},
    {"testp finite f32|f64", "Pt", .map = test_finite},
    {"testp infinite f32|f64", "Pt", .map = test_infinite},
    {"testp number f32|f64", "Pt", .map = test_number},
    {"testp notanumber f32|f64", "Pt", .map = test_nan},
    {"testp normal f32|f64", "Pt", .map = test_normal},
    {"testp subnormal f32|f64", "Pt", .map = test_subnormal},
    {0}};
