/* The part of cuBLAS that cudagrid uses, and finding it. */
#ifndef CG_CUBLAS_H
#define CG_CUBLAS_H

#include "driver/driver.h"
#include "driver/library.h"

typedef struct cublasContext *cublasHandle;

enum { CUBLAS_ALLOC_FAILED = 3, CUBLAS_ADJOINT = 2 };
enum { CUBLAS_F32 = 0, CUBLAS_F64 = 1, CUBLAS_F16 = 2, CUBLAS_BF16 = 14 };
enum { CUBLAS_C64 = 4, CUBLAS_C128 = 5 };
enum { CUBLAS_IN_F32 = 68, CUBLAS_IN_PEDANTIC_F32 = 69 };
enum { CUBLAS_IN_F64 = 70, CUBLAS_IN_TF32 = 77 };
enum { CUBLAS_FULL_REDUCTIONS = 16, CUBLAS_ANY_ALGORITHM = -1 };

/* It is larger than any of the structs that cuBLASLt fills in for its caller.
 */
typedef struct {
  uint64_t words[64];
} cublasOpaque;

/* The functions of cuBLASLt, a library that cuBLAS loads, and whose handle a
 * cublasHandle can stand for. */
typedef struct {
  int (*DescInit)(cublasOpaque *, size_t, int compute, int scale_type);
  int (*LayoutInit)(cublasOpaque *, size_t, int type, uint64_t rows,
                    uint64_t columns, int64_t pitch);
  int (*PreferenceInit)(cublasOpaque *, size_t);
  int (*DescSet)(cublasOpaque *, int key, const void *value, size_t);
  int (*LayoutSet)(cublasOpaque *, int key, const void *value, size_t);
  int (*PreferenceSet)(cublasOpaque *, int key, const void *value, size_t);
  int (*Choose)(cublasHandle, cublasOpaque *desc, cublasOpaque *a,
                cublasOpaque *b, cublasOpaque *c, cublasOpaque *d,
                cublasOpaque *preference, int wanted, cublasOpaque *choices,
                int *found);
  /* Each matrix is its address and its layout. */
  int (*Matmul)(cublasHandle, cublasOpaque *desc, const void *alpha,
                CUdeviceptr, cublasOpaque *, CUdeviceptr, cublasOpaque *,
                const void *beta, CUdeviceptr, cublasOpaque *, CUdeviceptr,
                cublasOpaque *, const cublasOpaque *algorithm,
                CUdeviceptr workspace, size_t, CUstream);
} cg_CublasLt;

typedef struct {
  cg_Library file;
  int (*Create)(cublasHandle *);
  int (*Destroy)(cublasHandle);
  int (*SetStream)(cublasHandle, CUstream);
  int (*SetWorkspace)(cublasHandle, CUdeviceptr, size_t);
  int (*SetMathMode)(cublasHandle, int);
  /* Each matrix is its address, type, leading dimension and batch stride. */
  int (*Gemm)(cublasHandle, int transpose_a, int transpose_b, int m, int n,
              int k, const void *alpha, CUdeviceptr, int, int, long long,
              CUdeviceptr, int, int, long long, const void *beta, CUdeviceptr,
              int, int, long long, int batches, int compute, int algorithm);
  /* These have a function for each dtype; see cg_letter_of. The first two take
   * lists of the matrices' addresses. */
  int (*Getrf[4])(cublasHandle, int n, CUdeviceptr, int, CUdeviceptr pivots,
                  CUdeviceptr info, int count);
  int (*Getrs[4])(cublasHandle, int transposed, int n, int columns, CUdeviceptr,
                  int, CUdeviceptr pivots, CUdeviceptr, int, int *info,
                  int count);
  int (*Geam[4])(cublasHandle, int turn_a, int turn_b, int m, int n,
                 const void *alpha, CUdeviceptr, int, const void *beta,
                 CUdeviceptr, int, CUdeviceptr, int);
  /* Both are NULL before CUDA 11.4.2. */
  const char *(*GetStatusName)(int);
  const char *(*GetStatusString)(int);
  cg_CublasLt lt; /* It has all of its functions, or none. */
} cg_Cublas;

/* Loads the newest cuBLAS up to a major version of CUDA; see cg_Library. */
const cg_Cublas *cg_cublas(int newest);

#endif
