/* Matrix products and batches of LU factors by cuBLAS, on the current stream.
 */
#ifndef CG_BLAS_H
#define CG_BLAS_H

#include "libs/jobs/job.h"

/* A batch of matrices, row-major unless transposed. 'pitch' is the elements
 * from one stored row to the next, and 'batch_stride' from matrix to matrix. */
typedef struct {
  bool transposed;
  int pitch;
  int64_t batch_stride;
} cg_Matrix;

/* C (m x n) = A (m x k) B (k x n), in a float dtype. C is not transposed. */
typedef struct {
  /* 'factors' is the dtype of A and B. C may be f32 where they have 16 bits. */
  cg_Dtype factors, dtype;
  bool tf32;
  int batches, m, n, k;
  cg_Matrix matrix[3];
} cg_Product;

/* Starts cuBLAS on a device, and gives the library's path. After a failure,
 * err->code is 0 unless the driver failed. */
const char *cg_blas_open(cg_Device *device, cg_Error *err);

/* These queue jobs, after cg_blas_open. A product's matrices have their rows
 * first, and one stride of 1. The second takes GETRF or GETRS with addresses.
 */
bool cg_multiply(cg_Device *device, const cg_Job *job, cg_Error *err);
bool cg_blas_solve(cg_Device *device, const cg_Job *job, cg_Error *err);

/* Queues the adjoint of an n x n matrix of f64 or c128, on an entered device.
 * Gives cuBLAS's status. */
int cg_blas_adjoint(cg_Device *device, cg_Dtype dtype, int n, CUdeviceptr from,
                    CUdeviceptr to);

void cg_blas_close(cg_Device *device);

#endif
