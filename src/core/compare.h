/* Comparing computed values with wanted ones, on the host. */
#ifndef CG_COMPARE_H
#define CG_COMPARE_H

#include "core/dtype.h"
#include "core/shape.h"

/* Elements of a dtype or, for CG_UNTYPED, cg_Values. */
typedef struct {
  const void *data;
  cg_Dtype dtype;
  cg_Layout layout;
} cg_Samples;

typedef struct {
  double rtol, atol;
  bool equal_nan;
} cg_Tolerance;

typedef struct {
  int64_t index[CG_MAX_RANK];
  cg_Value got, want;
  double error;
} cg_Mismatch;

typedef struct {
  int64_t count;
  int64_t zeros, poisoned; /* of those, where 'got' looks unwritten */
  cg_Mismatch first, worst;
  int64_t low[CG_MAX_RANK], high[CG_MAX_RANK]; /* the box around them */
} cg_Comparison;

/* The default, where the largest finite |want| is known. Exact for integers. */
cg_Tolerance cg_tolerance_for(cg_Dtype got, cg_Dtype want, double largest);

/* The same for dense samples. */
cg_Tolerance cg_default_tolerance(const cg_Samples *got,
                                  const cg_Samples *want);

/* Both have the same shape. */
cg_Comparison cg_compare(const cg_Samples *got, const cg_Samples *want,
                         const cg_Tolerance *tolerance);

#endif
