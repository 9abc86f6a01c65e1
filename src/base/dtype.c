/* Encodes, decodes and prints single elements. */
#include "base/dtype.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(size_t) == 8,
               "CUDA's platforms are 64-bit and little-endian");

#define ROW(constant, ...) {__VA_ARGS__},
const cg_DtypeInfo cg_dtypes[CG_UNTYPED] = {CG_DTYPES(ROW)};

cg_Dtype cg_dtype_named(const char *name, size_t length) {
  cg_Dtype d = 0;
  while (d < CG_UNTYPED && (strlen(cg_dtypes[d].name) != length ||
                            memcmp(cg_dtypes[d].name, name, length) != 0))
    d++;
  return d;
}

cg_Dtype cg_dtype_of(cg_Kind kind, size_t size) {
  cg_Dtype d = 0;
  while (d < CG_UNTYPED &&
         (cg_dtypes[d].kind != kind || cg_dtypes[d].size != size))
    d++;
  return d;
}

/* The two 16-bit floats differ only in where the exponent ends. */
static double from_half(unsigned bits, int fraction) {
  int top = (1 << (15 - fraction)) - 1;
  int exponent = (int)(bits >> fraction) & top;
  double x = bits & ((1U << fraction) - 1);
  if (exponent == top)
    x = x == 0 ? INFINITY : NAN;
  else if (exponent == 0)
    x = ldexp(x, 1 - top / 2 - fraction);
  else
    x = ldexp(x + (1 << fraction), exponent - top / 2 - fraction);
  return bits & 0x8000 ? -x : x;
}

/* Rounds once, from the double: going through float would round twice. */
static bool to_half(double x, int fraction, uint16_t *out) {
  int top = (1 << (15 - fraction)) - 1, bias = top / 2;
  unsigned infinity = (unsigned)top << fraction, bits = infinity;
  if (isnan(x)) bits |= 1U << (fraction - 1);
  if (isfinite(x)) {
    int exponent = x == 0 || ilogb(x) < 1 - bias ? 1 - bias : ilogb(x);
    /* The leading 1, and any carry from rounding, add to the exponent. */
    bits = ((unsigned)(exponent + bias - 1) << fraction) +
           (unsigned)nearbyint(ldexp(fabs(x), fraction - exponent));
    if (bits >= infinity) return false;
  }
  *out = (uint16_t)(bits | (signbit(x) ? 0x8000 : 0));
  return true;
}

/* Gives a double that rounds to a shorter float as the integer 'v' would. Past
 * 2^53, the low bits shrink to one that only tells whether any was set. */
static double sticky(cg_Value v) {
  bool negative = v.kind == CG_SIGNED && v.i < 0;
  uint64_t size = negative ? -v.u : v.u;
  if (size >> 53) size = (size | ((size & 2047) + 2047)) & ~UINT64_C(2047);
  return negative ? -(double)size : (double)size;
}

static bool encode_float(cg_Dtype dtype, cg_Value v, void *out) {
  if (v.kind == CG_LOGICAL) return false;
  double x = v.kind == CG_FLOAT    ? v.f
             : dtype != CG_F64     ? sticky(v)
             : v.kind == CG_SIGNED ? (double)v.i
                                   : (double)v.u;
  if (dtype == CG_F64) {
    memcpy(out, &x, sizeof x);
  } else if (dtype == CG_F32) {
    float single = (float)x;
    if (isinf(single) && !isinf(x)) return false;
    memcpy(out, &single, sizeof single);
  } else {
    uint16_t half;
    if (!to_half(x, cg_dtypes[dtype].fraction, &half)) return false;
    memcpy(out, &half, sizeof half);
  }
  return true;
}

static cg_Value as_float(double x) {
  return (cg_Value){CG_FLOAT, .f = x};
}

static bool encode_complex(cg_Dtype dtype, cg_Value v, void *out) {
  char bytes[CG_LARGEST_ELEMENT];
  cg_Dtype part = cg_part_of(dtype);
  if (!encode_float(part, v.kind == CG_COMPLEX ? as_float(v.f) : v, bytes) ||
      !encode_float(part, as_float(v.im), bytes + cg_dtypes[part].size))
    return false;
  memcpy(out, bytes, cg_dtypes[dtype].size);
  return true;
}

static uint64_t largest(cg_Dtype dtype) {
  const cg_DtypeInfo *type = &cg_dtypes[dtype];
  if (dtype == CG_BOOL) return 1;
  return UINT64_MAX >> (64 - 8 * type->size + (type->kind == CG_SIGNED));
}

static int64_t smallest(cg_Dtype dtype) {
  return cg_dtypes[dtype].kind == CG_SIGNED ? -(int64_t)largest(dtype) - 1 : 0;
}

bool cg_encode(cg_Dtype dtype, cg_Value v, void *out) {
  if (cg_is_complex(dtype)) return encode_complex(dtype, v, out);
  if (v.kind == CG_COMPLEX) return false;
  if (cg_dtypes[dtype].kind == CG_FLOAT) return encode_float(dtype, v, out);
  if (v.kind == CG_LOGICAL && dtype != CG_BOOL) return false;
  if (v.kind == CG_FLOAT) {
    double x = v.f;
    if (!(x >= -0x1p63 && x < 0x1p64)) return false;
    v = x < 0 ? (cg_Value){CG_SIGNED, .i = (int64_t)x}
              : (cg_Value){CG_UNSIGNED, .u = (uint64_t)x};
    if ((x < 0 ? (double)v.i : (double)v.u) != x) return false;
  }
  bool negative = v.kind == CG_SIGNED && v.i < 0;
  if (negative ? v.i < smallest(dtype) : v.u > largest(dtype)) return false;
  switch (cg_dtypes[dtype].size) { /* constant sizes compile to one store */
  case 1: memcpy(out, &v.u, 1); break;
  case 2: memcpy(out, &v.u, 2); break;
  case 4: memcpy(out, &v.u, 4); break;
  default: memcpy(out, &v.u, 8);
  }
  return true;
}

void cg_encode_end(cg_Dtype dtype, bool upper, void *out) {
  cg_Value end = upper ? (cg_Value){CG_UNSIGNED, .u = largest(dtype)}
                       : (cg_Value){CG_SIGNED, .i = smallest(dtype)};
  if (cg_dtypes[dtype].kind == CG_FLOAT)
    end = (cg_Value){CG_FLOAT, .f = upper ? INFINITY : -INFINITY};
  cg_encode(dtype, end, out);
}

bool cg_outgrows_f32(cg_Value v) {
  double size = fabs(v.kind == CG_FLOAT ? v.f : (double)cg_widen(v));
  if (!(size > 0x1p24 && size < 0x1p53) || (float)size == size) return false;
  int64_t digits = (int64_t)size;
  if ((double)digits != size) return false;
  while (digits % 10 == 0) digits /= 10;
  return digits > 9999999;
}

#define DECODE(type, field)                                                    \
  {                                                                            \
    type x;                                                                    \
    memcpy(&x, in, sizeof x);                                                  \
    v.field = x;                                                               \
  }

cg_Value cg_decode(cg_Dtype dtype, const void *in) {
  cg_Value v = {.kind = cg_dtypes[dtype].kind};
  switch (dtype) {
  case CG_BOOL: v.i = *(const uint8_t *)in != 0; break;
  case CG_I8: v.i = (*(const uint8_t *)in ^ 128) - 128; break;
  case CG_U8: DECODE(uint8_t, u) break;
  case CG_I16: DECODE(int16_t, i) break;
  case CG_I32: DECODE(int32_t, i) break;
  case CG_U32: DECODE(uint32_t, u) break;
  case CG_F32: DECODE(float, f) break;
  case CG_C64:
    DECODE(float, f)
    in = (const float *)in + 1;
    DECODE(float, im)
    break;
  case CG_C128:
    DECODE(double, f)
    in = (const double *)in + 1;
    DECODE(double, im)
    break;
  case CG_U16:
  case CG_F16:
  case CG_BF16:
    DECODE(uint16_t, u)
    if (dtype != CG_U16)
      v.f = from_half((unsigned)v.u, cg_dtypes[dtype].fraction);
    break;
  default: DECODE(uint64_t, u)
  }
  return v;
}

cg_Text cg_dtype_text(cg_Dtype dtype) {
  const char *name = cg_dtypes[dtype].name;
  if (dtype == CG_BOOL) return cg_text("bool (true, false, 0 or 1)");
  if (dtype == CG_F64) return cg_text("f64 (a number)");
  if (cg_is_complex(dtype))
    return cg_text("%s (a number or a cg.complex%s)", name,
                   dtype == CG_C64 ? ", with parts of up to 3.4e38" : "");
  if (cg_dtypes[dtype].kind == CG_FLOAT)
    return cg_text("%s (a number of magnitude up to %s)", name,
                   dtype == CG_F16 ? "65504" : "3.4e38");
  return cg_text("%s (a whole number from %" PRId64 " to %" PRIu64 ")", name,
                 smallest(dtype), largest(dtype));
}

static bool reads_back(const char *text, cg_Dtype dtype, double x) {
  char bytes[8];
  cg_Value read = {CG_FLOAT, .f = strtod(text, NULL)};
  return cg_encode(dtype, read, bytes) && cg_decode(dtype, bytes).f == x;
}

static cg_Text float_text(double x, cg_Dtype dtype, int digits) {
  if (isnan(x)) return cg_text("nan");
  if (x == floor(x) && fabs(x) < 1e15) return cg_text("%.0f", x);
  int n = 1;
  while (n < digits && !reads_back(cg_text("%.*g", n, x).text, dtype, x)) n++;
  return cg_text("%.*g", n, x);
}

cg_Text cg_value_text(cg_Value v, cg_Dtype dtype, int digits) {
  if (v.kind == CG_LOGICAL) return cg_text("%s", v.i ? "true" : "false");
  if (v.kind == CG_SIGNED) return cg_text("%" PRId64, v.i);
  if (v.kind == CG_UNSIGNED) return cg_text("%" PRIu64, v.u);
  cg_Text real = float_text(v.f, cg_part_of(dtype), digits);
  if (v.kind == CG_FLOAT) return real;
  return cg_text("%s%c%si", real.text,
                 signbit(v.im) && !isnan(v.im) ? '-' : '+',
                 float_text(fabs(v.im), cg_part_of(dtype), digits).text);
}
