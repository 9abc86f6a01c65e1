/* Loading NCCL, and wording its failures. */
#include "libs/nccl.h"

const cg_Nccl *cg_nccl(void) {
#define F(name, params) {"nccl" #name, offsetof(cg_Nccl, name)},
  static const cg_Symbol symbols[] = {CG_NCCL(F) F(GetErrorString, )
                                          F(GetLastError, ){0}};
#undef F
  static const cg_Wanted wanted = {
      .title = "NCCL",
      .variable = "CUDAGRID_NCCL",
      .advice = "install NCCL 2.13 or later (the package libnccl2 from NVIDIA, "
                "or nccl from conda-forge)",
      .files = {OS_NCCL_FILES},
      .symbols = symbols};
  static cg_Nccl table;
  return cg_system_library(&wanted, &table);
}

bool cg_nccl_check(int code, const char *action, cg_Error *err) {
  if (!code) return true;
  const cg_Nccl *nccl = cg_nccl();
  const char *detail = nccl->GetLastError(NULL);
  return cg_fail(err, "cannot %s: NCCL says '%s'%s%.1000s", action,
                 nccl->GetErrorString(code), *detail ? ": " : "", detail);
}
