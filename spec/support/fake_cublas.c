/* A stand-in for cuBLAS, to go with the stand-in driver. It multiplies nothing,
 * but prints the compute type and the workspace of each product. Workspaces are
 * numbered from 1 as they appear, and 0 is none. FAKE_STATUS is the status that
 * a product gives. */
#include <stdio.h>
#include <stdlib.h>

#include "libs/cublas.h"

enum { MOST_WORKSPACES = 16 };

static CUdeviceptr seen[MOST_WORKSPACES];
static int workspace;

/* The signatures are the library's, whatever a stand-in needs of them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

int cublasCreate_v2(cublasHandle *handle) {
  *handle = NULL;
  return 0;
}

int cublasDestroy_v2(cublasHandle handle) {
  return 0;
}

int cublasSetMathMode(cublasHandle handle, int mode) {
  return mode != CUBLAS_FULL_REDUCTIONS;
}

int cublasSetStream_v2(cublasHandle handle, CUstream stream) {
  return workspace = 0;
}

int cublasSetWorkspace_v2(cublasHandle handle, CUdeviceptr at, size_t bytes) {
  int i = 0;
  while (i < MOST_WORKSPACES - 1 && seen[i] && seen[i] != at) i++;
  seen[i] = at;
  workspace = i + 1;
  return 0;
}

int cublasGemmStridedBatchedEx(cublasHandle handle, int transpose_a,
                               int transpose_b, int m, int n, int k,
                               const void *alpha, CUdeviceptr a, int a_type,
                               int a_pitch, long long a_stride, CUdeviceptr b,
                               int b_type, int b_pitch, long long b_stride,
                               const void *beta, CUdeviceptr c, int c_type,
                               int c_pitch, long long c_stride, int batches,
                               int compute, int algorithm) {
  const char *status = getenv("FAKE_STATUS");
  if (status) return (int)strtol(status, NULL, 10);
  printf("%d in %d\n", compute, workspace);
  return 0;
}

const char *cublasGetStatusName(int status) {
  return "CUBLAS_STATUS_NOT_SUPPORTED";
}

const char *cublasGetStatusString(int status) {
  return "the requested functionality is not supported";
}

/* cudagrid wants these to be there, though no test calls them. */
#define UNUSED(name)                                                           \
  int name(void) {                                                             \
    return 1;                                                                  \
  }
#define SOLVERS(letter)                                                        \
  UNUSED(cublas##letter##getrfBatched)                                         \
  UNUSED(cublas##letter##getrsBatched) UNUSED(cublas##letter##geam)

SOLVERS(S) SOLVERS(D) SOLVERS(C) SOLVERS(Z)
