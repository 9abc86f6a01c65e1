/* The names of cuBLAS's files and functions. */
#include "libs/cublas.h"

static void check_lt(void *table) {
  cg_CublasLt *lt = &((cg_Cublas *)table)->lt;
  if (!(lt->DescInit && lt->LayoutInit && lt->PreferenceInit && lt->DescSet &&
        lt->LayoutSet && lt->PreferenceSet && lt->Choose && lt->Matmul))
    *lt = (cg_CublasLt){0};
}

#define SOLVERS(i, letter)                                                     \
  {"cublas" letter "getrfBatched", offsetof(cg_Cublas, Getrf[i])},             \
      {"cublas" letter "getrsBatched", offsetof(cg_Cublas, Getrs[i])}, {       \
    "cublas" letter "geam", offsetof(cg_Cublas, Geam[i])                       \
  }

const cg_Cublas *cg_cublas(int newest) {
  static const cg_Symbol symbols[] = {
      {"cublasCreate_v2", offsetof(cg_Cublas, Create)},
      {"cublasDestroy_v2", offsetof(cg_Cublas, Destroy)},
      {"cublasSetStream_v2", offsetof(cg_Cublas, SetStream)},
      {"cublasSetWorkspace_v2", offsetof(cg_Cublas, SetWorkspace)},
      {"cublasSetMathMode", offsetof(cg_Cublas, SetMathMode)},
      {"cublasGemmStridedBatchedEx", offsetof(cg_Cublas, Gemm)},
      SOLVERS(0, "S"),
      SOLVERS(1, "D"),
      SOLVERS(2, "C"),
      SOLVERS(3, "Z"),
      {NULL, 0}};
  static const cg_Symbol optional[] = {
      {"cublasGetStatusName", offsetof(cg_Cublas, GetStatusName)},
      {"cublasGetStatusString", offsetof(cg_Cublas, GetStatusString)},
      {"cublasLtMatmulDescInit_internal", offsetof(cg_Cublas, lt.DescInit)},
      {"cublasLtMatrixLayoutInit_internal", offsetof(cg_Cublas, lt.LayoutInit)},
      {"cublasLtMatmulPreferenceInit_internal",
       offsetof(cg_Cublas, lt.PreferenceInit)},
      {"cublasLtMatmulDescSetAttribute", offsetof(cg_Cublas, lt.DescSet)},
      {"cublasLtMatrixLayoutSetAttribute", offsetof(cg_Cublas, lt.LayoutSet)},
      {"cublasLtMatmulPreferenceSetAttribute",
       offsetof(cg_Cublas, lt.PreferenceSet)},
      {"cublasLtMatmulAlgoGetHeuristic", offsetof(cg_Cublas, lt.Choose)},
      {"cublasLtMatmul", offsetof(cg_Cublas, lt.Matmul)},
      {NULL, 0}};
  static const cg_Wanted wanted = {.title = "cuBLAS",
                                   .variable = "CUDAGRID_CUBLAS",
                                   .advice = "install it",
                                   .files = {OS_CUBLAS_FILES},
                                   .symbols = symbols,
                                   .optional = optional,
                                   .prepare = check_lt,
                                   .size = sizeof(cg_Cublas)};
  static cg_Cublas tables[CG_CUDAS];
  return cg_library(&wanted, tables, newest);
}
