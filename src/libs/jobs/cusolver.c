/* The names of cuSOLVER's files and functions. */
#include "libs/jobs/cusolver.h"

#define F(name, field)                                                         \
  { "cusolverDn" name, offsetof(cg_Cusolver, field) }
#define SIZED(name, field) F(name, field), F(name "_bufferSize", field##_size)
#define SETTINGS(name, i)                                                      \
  F("Create" name, CreateSettings[i]), F("Destroy" name, DestroySettings[i])
#define SOLVERS(i, letter, or, sy)                                             \
  SIZED(letter "getrf", of[i].getrf), F(letter "getrs", of[i].getrs),          \
      SIZED(letter "potrf", of[i].potrf),                                      \
      F(letter "potrfBatched", of[i].potrf_all),                               \
      SIZED(letter "geqrf", of[i].geqrf), SIZED(letter or "gqr", of[i].orgqr), \
      SIZED(letter sy "evd", of[i].syevd),                                     \
      SIZED(letter sy "evjBatched", of[i].syevj),                              \
      SIZED(letter "gesvd", of[i].gesvd),                                      \
      SIZED(letter "gesvdjBatched", of[i].gesvdj)

const cg_Cusolver *cg_cusolver(int newest) {
  static const cg_Symbol symbols[] = {
      F("Create", Create),
      F("Destroy", Destroy),
      F("SetStream", SetStream),
      SETTINGS("Params", CG_POLAR_SETTINGS),
      SETTINGS("SyevjInfo", CG_SYEVJ_SETTINGS),
      SETTINGS("GesvdjInfo", CG_GESVDJ_SETTINGS),
      SIZED("Xgesvdp", gesvdp),
      SOLVERS(0, "S", "or", "sy"),
      SOLVERS(1, "D", "or", "sy"),
      SOLVERS(2, "C", "un", "he"),
      SOLVERS(3, "Z", "un", "he"),
      {0}};
  static const cg_Wanted wanted = {
      .title = "cuSOLVER",
      .variable = "CUDAGRID_CUSOLVER",
      .advice = "install the package libcusolver of the CUDA toolkit",
      .files = {OS_CUSOLVER_FILES},
      .symbols = symbols,
      .size = sizeof(cg_Cusolver)};
  static cg_Cusolver tables[CG_CUDAS];
  return cg_library(&wanted, tables, newest);
}
