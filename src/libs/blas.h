/* Matrix products by cuBLAS, on the current stream. */
#ifndef CG_BLAS_H
#define CG_BLAS_H

#include "base/dtype.h"
#include "runtime/device.h"

/* Row-major unless transposed. The strides are in elements. */
typedef struct {
  bool transposed;
  int pitch;
  int64_t batch_stride;
} cg_Matrix;

/* C (m x n) = A (m x k) B (k x n), in a float dtype. C is not transposed. */
typedef struct {
  cg_Dtype factors, dtype; /* C may be f32 where A and B have 16 bits. */
  bool tf32;
  int batches, m, n, k;
  cg_Matrix matrix[3];
} cg_Product;

/* The library's path, or NULL. err->code is 0 if there is none to be had. */
const char *cg_blas_open(cg_Device *device, cg_Error *err);

/* On a device where that has succeeded. */
bool cg_multiply(cg_Device *device, const cg_Product *product,
                 const CUdeviceptr address[3], cg_Error *err);

void cg_blas_close(cg_Device *device);

#endif
