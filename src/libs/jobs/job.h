/* A job is one call of a numerical library, for a whole batch. A recipe's step
 * describes it, and routine.h gives it to the library that suits the device. */
#ifndef CG_JOB_H
#define CG_JOB_H

#include "base/dtype.h"
#include "base/shape.h"
#include "runtime/device.h"

/* The solvers have LAPACK's names, and work in place on 'a'. Each sets 'info'
 * for each matrix, which is 0 unless the work on that matrix has failed.
 *
 *   MULTIPLY   c = a b. The option allows TF32.
 *   TRANSFORM  b is the Fourier transform of a, with no scaling. The option
 *              makes it the inverse. If b is real, a is destroyed.
 *   GETRF      Factors a as L U, with the pivots in 'vector'.
 *   GETRS      Solves for b in place, with those factors.
 *   POTRF      Gives the lower Cholesky factor.
 *   GEQRF      Gives R and reflectors, whose scales are in 'vector'.
 *   ORGQR      Turns those reflectors into Q.
 *   SYEVD      Puts the eigenvalues of the lower triangle in 'vector'. The
 *              option asks for the eigenvectors too.
 *   GESVD      Puts the singular values of a, which is not wide and has double
 *              precision, in 'vector'. The option asks for U in b and V in c,
 *              which are scratch without it.
 */
#define CG_ROUTINES(X)                                                         \
  X(MULTIPLY)                                                                  \
  X(TRANSFORM) X(GETRF) X(GETRS) X(POTRF) X(GEQRF) X(ORGQR) X(SYEVD) X(GESVD)

#define CG_ROUTINE(name) CG_##name,
typedef enum { CG_ROUTINES(CG_ROUTINE) } cg_Routine;

/* One array of a job, whose first axis is the batch. It has rank 0 if the job
 * has no such array. A solver's matrices lie column by column with no gaps, so
 * their other two axes are the columns and then the rows. */
typedef struct {
  cg_Dtype dtype;
  cg_Layout layout;
  CUdeviceptr address;
} cg_Batch;

enum { CG_JOB_ARRAYS = 7 };

/* Up to so many rows, a GPU takes a whole batch at once, by Jacobi's method.
 * For GESVD, b must then be square. */
enum { CG_SMALL_SVD = 32, CG_SMALL_SYEVD = 64 };

typedef struct {
  cg_Routine routine;
  bool option;
  union {
    cg_Batch arrays[CG_JOB_ARRAYS];
    struct {
      cg_Batch a, b, c, vector, info;
      /* If given, it lists the address of each matrix of a, and then of b. A
       * GPU then works on all of them at once. */
      cg_Batch addresses;
      cg_Batch work; /* These are bytes of scratch. */
    };
  };
} cg_Job;

static inline int64_t cg_count_of(const cg_Batch *b) {
  return b->layout.shape.rank ? b->layout.shape.extent[0] : 0;
}

/* A solver's matrices have fewer than 2^31 elements. */
static inline int cg_columns_of(const cg_Batch *b) {
  return (int)b->layout.shape.extent[1];
}

static inline int cg_rows_of(const cg_Batch *b) {
  return (int)b->layout.shape.extent[2];
}

/* Gives the job for item i of the batch alone. */
static inline cg_Job cg_job_item(const cg_Job *job, int64_t i) {
  cg_Job one = *job;
  for (cg_Batch *b = one.arrays; b != &one.addresses; b++)
    if (b->layout.shape.rank)
      b->address +=
          (CUdeviceptr)(i * b->layout.stride[0]) * cg_dtypes[b->dtype].size;
  return one;
}

/* Gives a dtype's place among the letters S, D, C and Z, with which the
 * libraries name their functions for f32, f64, c64 and c128. */
static inline int cg_letter_of(cg_Dtype dtype) {
  return (int)dtype - CG_F32;
}

#endif
