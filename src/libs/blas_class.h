/* A way to multiply small matrices that costs no more for a new shape. */
#ifndef CG_BLAS_CLASS_H
#define CG_BLAS_CLASS_H

#include "libs/blas.h"
#include "libs/cublas.h"

/* All that cuBLAS needs for a product, apart from its shape. */
typedef struct {
  cublasHandle handle;
  int factors, result, compute; /* These are cuBLAS's numbers for the types. */
  const void *zero, *one;
  const CUdeviceptr *address;
  CUstream queue;
  CUdeviceptr workspace;
  size_t workspace_bytes;
} cg_BlasCall;

/* Tries to queue a product on an entered device. Gives false, having queued
 * nothing, if the product is large or complex, or cuBLAS refuses it in this
 * form. */
bool cg_multiply_by_class(const cg_CublasLt *lt, const cg_Product *product,
                          const cg_BlasCall *call);

#endif
