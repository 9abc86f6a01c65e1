/* The types of array elements, called dtypes, and exact conversion of single
 * values to and from them. */
#ifndef CG_DTYPE_H
#define CG_DTYPE_H

#include <float.h>

#include "base/error.h"

typedef enum {
  CG_LOGICAL,
  CG_SIGNED,
  CG_UNSIGNED,
  CG_FLOAT,
  CG_COMPLEX /* Two floats: the real part, and then the imaginary part. */
} cg_Kind;

enum { CG_LARGEST_ELEMENT = 16 }; /* The bytes of a c128. */

/* This is the one table of dtypes, for C and for Lua. A row has the constant,
 * the name, the bytes, the kind and, for a float, the bits of its fraction. */
#define CG_DTYPES(X)                                                           \
  X(CG_BOOL, "bool", 1, CG_LOGICAL, 0)                                         \
  X(CG_I8, "i8", 1, CG_SIGNED, 0)                                              \
  X(CG_U8, "u8", 1, CG_UNSIGNED, 0)                                            \
  X(CG_I16, "i16", 2, CG_SIGNED, 0)                                            \
  X(CG_U16, "u16", 2, CG_UNSIGNED, 0)                                          \
  X(CG_I32, "i32", 4, CG_SIGNED, 0)                                            \
  X(CG_U32, "u32", 4, CG_UNSIGNED, 0)                                          \
  X(CG_I64, "i64", 8, CG_SIGNED, 0)                                            \
  X(CG_U64, "u64", 8, CG_UNSIGNED, 0)                                          \
  X(CG_F16, "f16", 2, CG_FLOAT, 10)                                            \
  X(CG_BF16, "bf16", 2, CG_FLOAT, 7)                                           \
  X(CG_F32, "f32", 4, CG_FLOAT, 23)                                            \
  X(CG_F64, "f64", 8, CG_FLOAT, 52)                                            \
  X(CG_C64, "c64", 8, CG_COMPLEX, 23)                                          \
  X(CG_C128, "c128", 16, CG_COMPLEX, 52)

/* CG_UNTYPED means that no dtype is known. It is also the count of dtypes. */
#define CG_DTYPE_CONSTANT(constant, ...) constant,
typedef enum { CG_DTYPES(CG_DTYPE_CONSTANT) CG_UNTYPED } cg_Dtype;

/* All the names in one string, each after a space. */
#define CG_DTYPE_WORD(constant, name, ...) " " name
#define CG_DTYPE_NAMES CG_DTYPES(CG_DTYPE_WORD)

typedef struct {
  const char *name;
  unsigned size;
  cg_Kind kind;
  int fraction;
} cg_DtypeInfo;

extern const cg_DtypeInfo cg_dtypes[CG_UNTYPED];

/* Both give CG_UNTYPED if there is no such dtype. */
cg_Dtype cg_dtype_named(const char *name, size_t length);
cg_Dtype cg_dtype_of(cg_Kind kind, size_t size);

static inline bool cg_is_complex(cg_Dtype dtype) {
  return dtype == CG_C64 || dtype == CG_C128;
}

/* Gives the dtype of a complex dtype's parts, and any other dtype itself. */
static inline cg_Dtype cg_part_of(cg_Dtype dtype) {
  return dtype == CG_C64 ? CG_F32 : dtype == CG_C128 ? CG_F64 : dtype;
}

/* Holds any element or Lua number without loss. */
typedef struct {
  cg_Kind kind;
  union {
    int64_t i; /* A CG_LOGICAL value is here too, as 0 or 1. */
    uint64_t u;
    double f; /* The real part of a CG_COMPLEX value is here too. */
  };
  double im; /* The imaginary part, which is 0 for every other kind. */
} cg_Value;

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any element");

/* Of a complex value, this gives the real part. */
static inline long double cg_widen(cg_Value v) {
  if (v.kind >= CG_FLOAT) return v.f;
  return v.kind == CG_UNSIGNED ? (long double)v.u : (long double)v.i;
}

/* These turn a value into an element's bytes, and back. cg_encode rounds floats
 * to nearest. It gives false and leaves 'out' alone for a fraction in an
 * integer dtype, a boolean in a numeric one, a complex value in a real one, and
 * any value out of range. */
bool cg_encode(cg_Dtype dtype, cg_Value value, void *out);
cg_Value cg_decode(cg_Dtype dtype, const void *in);

/* Writes a dtype's greatest or least element. A float's is an infinity. */
void cg_encode_end(cg_Dtype dtype, bool upper, void *out);

/* Tells whether a value is a whole number below 2^53 that f32 cannot hold, with
 * more than seven significant digits. Such a number is meant exactly, as an id
 * or a timestamp is, while 1e12 is as good a float as 0.1. */
bool cg_outgrows_f32(cg_Value value);

/* Says what cg_encode takes, as in "u8 (a whole number from 0 to 255)". */
cg_Text cg_dtype_text(cg_Dtype dtype);

/* Prints a value. A float gets the fewest digits, up to 'digits', that read
 * back as the same element of 'dtype'. */
cg_Text cg_value_text(cg_Value value, cg_Dtype dtype, int digits);

#endif
