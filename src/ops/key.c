/* Sorting operands into the classes that a recipe may tell apart. */
#include "ops/key.h"

#include <math.h>
#include <string.h>

static cg_Class classify(cg_Value v) {
  if (v.kind == CG_LOGICAL) return CG_BOOLEAN;
  if (v.kind == CG_COMPLEX) return CG_IMAGINARY;
  if (v.kind != CG_FLOAT)
    return v.i < 0 ? CG_NEGATIVE : v.i ? CG_POSITIVE : CG_ZERO;
  if (!(v.f >= -0x1p63 && v.f < 0x1p64) || v.f != floor(v.f))
    return CG_FRACTION;
  if (v.f >= 0x1p63) return CG_HUGE;
  return v.f < 0 ? CG_NEGATIVE : v.f > 0 ? CG_POSITIVE : CG_ZERO;
}

/* Gives the dtype in which a number must be passed because f32 would spoil it,
 * or CG_UNTYPED. */
static cg_Dtype needs(cg_Value v) {
  if (v.kind == CG_COMPLEX) /* Its larger part decides. */
    v = (cg_Value){CG_FLOAT, .f = fmax(fabs(v.f), fabs(v.im))};
  double whole = v.kind == CG_FLOAT ? fabs(v.f) : fabs((double)v.i);
  if (whole >= FLT_MIN && whole <= 0x1p24) return CG_UNTYPED;
  if (v.kind == CG_SIGNED && (double)v.i != cg_widen(v)) return CG_I64;
  double size = v.kind == CG_FLOAT ? fabs(v.f) : 0;
  bool subnormal = size != 0 && size < FLT_MIN;
  bool long_fraction = size > 0x1p24 && size != floor(size);
  bool spoiled = subnormal || long_fraction || cg_outgrows_f32(v);
  return spoiled ? CG_F64 : CG_UNTYPED;
}

static void add_operand(cg_Key *key, cg_Operand o) {
  uint64_t word;
  memcpy(&word, &o, sizeof word);
  cg_key_add(key, word);
}

void cg_key_number(cg_Key *key, cg_Value v) {
  double x = v.kind == CG_FLOAT ? v.f : 0;
  int exponent = x != 0 && fabs(x) < 0x1p-24 ? ilogb(x) : 0;
  add_operand(key, (cg_Operand){CG_A_NUMBER, needs(v), .class = classify(v),
                                .beyond = (x >= 0x1p64) - (x < -0x1p63),
                                .exponent = exponent});
}

void cg_key_scalar(cg_Key *key, cg_Dtype dtype) {
  add_operand(key, (cg_Operand){.form = CG_A_SCALAR, .dtype = dtype});
}

uint32_t cg_name_size(cg_Call *c, int64_t n) {
  int i = 0;
  if (n >= -1 && n <= 1) return (uint32_t)n;
  while (i < c->inputs && c->sizes[i] != n) i++;
  if (i == c->inputs) c->sizes[c->inputs++] = n;
  return (uint32_t)(n > 0 ? 2 + i : -2 - i);
}

void cg_key_layout(cg_Key *key, cg_Call *c, const cg_Layout *l) {
  for (int i = 0; i < l->shape.rank; i++) {
    uint64_t extent = cg_name_size(c, l->shape.extent[i]);
    cg_key_add(key, extent << 32 | cg_name_size(c, l->stride[i]));
  }
}

void cg_key_array(cg_Key *key, cg_Call *c, const cg_Array *a) {
  const cg_Array *out = c->arrays[CG_FROM_OUT];
  cg_Overlap overlap = !out || !cg_may_overlap(a, out) ? CG_APART
                       : cg_array_address(a) == cg_array_address(out)
                           ? CG_SAME_START
                           : CG_OVERLAPS;
  add_operand(key,
              (cg_Operand){CG_AN_ARRAY, a->dtype, .rank = a->layout.shape.rank,
                           .overlap = overlap,
                           .offset = cg_array_address(a) % CG_ALIGNMENT});
  cg_key_layout(key, c, &a->layout);
}

void cg_key_bytes(cg_Key *key, const char *bytes, size_t length) {
  for (size_t at = 0; at < length && key->length <= CG_KEY_WORDS; at += 8) {
    uint64_t word = 0;
    memcpy(&word, bytes + at, length - at < 8 ? length - at : 8);
    cg_key_add(key, word);
  }
}
