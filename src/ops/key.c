/* Sorting operands into the classes that a recipe may tell apart. */
#include "ops/key.h"

#include <math.h>
#include <string.h>

static cg_Class classify(cg_Value v) {
  if (v.kind == CG_LOGICAL) return CG_BOOLEAN;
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
  if (v.kind == CG_SIGNED && (double)v.i != cg_widen(v)) return CG_I64;
  double size = v.kind == CG_FLOAT ? fabs(v.f) : 0;
  bool subnormal = size != 0 && size < FLT_MIN;
  bool long_fraction = size > 0x1p24 && size != floor(size);
  bool spoiled = subnormal || long_fraction || cg_outgrows_f32(v);
  return spoiled ? CG_F64 : CG_UNTYPED;
}

void cg_key_number(cg_Key *key, cg_Value v) {
  double x = v.kind == CG_FLOAT ? v.f : 0;
  cg_Operand o = {.word = 0};
  o.form = CG_A_NUMBER;
  o.dtype = (uint8_t)needs(v);
  o.class = (uint8_t)classify(v);
  o.beyond = (int8_t)((x >= 0x1p64) - (x < -0x1p63));
  o.exponent = (int16_t)(x != 0 && fabs(x) < 0x1p-24 ? ilogb(x) : 0);
  cg_key_add(key, o.word);
}

void cg_key_scalar(cg_Key *key, cg_Dtype dtype) {
  cg_Operand o = {.word = 0};
  o.form = CG_A_SCALAR;
  o.dtype = (uint8_t)dtype;
  cg_key_add(key, o.word);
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
  cg_Operand o = {.word = 0};
  o.form = CG_AN_ARRAY;
  o.dtype = (uint8_t)a->dtype;
  o.rank = (uint8_t)a->layout.shape.rank;
  o.offset = cg_array_address(a) % CG_ALIGNMENT;
  if (out && cg_may_overlap(a, out))
    o.overlap = cg_array_address(a) == cg_array_address(out) ? CG_SAME_START
                                                             : CG_OVERLAPS;
  cg_key_add(key, o.word);
  cg_key_layout(key, c, &a->layout);
}

void cg_key_bytes(cg_Key *key, const char *bytes, size_t length) {
  for (size_t at = 0; at < length && key->length <= CG_KEY_WORDS; at += 8) {
    uint64_t word = 0;
    memcpy(&word, bytes + at, length - at < 8 ? length - at : 8);
    cg_key_add(key, word);
  }
}
