/* The names of cuBLAS's files and functions. */
#include "libs/cublas.h"

const cg_Cublas *cg_cublas(int newest) {
  static const cg_Symbol symbols[] = {
      {"cublasCreate_v2", offsetof(cg_Cublas, Create)},
      {"cublasDestroy_v2", offsetof(cg_Cublas, Destroy)},
      {"cublasSetStream_v2", offsetof(cg_Cublas, SetStream)},
      {"cublasSetWorkspace_v2", offsetof(cg_Cublas, SetWorkspace)},
      {"cublasSetMathMode", offsetof(cg_Cublas, SetMathMode)},
      {"cublasGemmStridedBatchedEx", offsetof(cg_Cublas, Gemm)},
      {NULL, 0}};
  static const cg_Symbol optional[] = {
      {"cublasGetStatusName", offsetof(cg_Cublas, GetStatusName)},
      {"cublasGetStatusString", offsetof(cg_Cublas, GetStatusString)},
      {NULL, 0}};
  static const cg_Wanted wanted = {
      .title = "cuBLAS",
      .variable = "CUDAGRID_CUBLAS",
      .advice = "install it",
      .files = {"libcublas.so.11", "libcublas.so.12", "libcublas.so.13"},
      .symbols = symbols,
      .optional = optional,
      .size = sizeof(cg_Cublas)};
  static cg_Cublas tables[CG_CUDAS];
  return cg_library(&wanted, tables, newest);
}
