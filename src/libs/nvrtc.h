/* The part of NVRTC, NVIDIA's CUDA C compiler, that cudagrid uses. */
#ifndef CG_NVRTC_H
#define CG_NVRTC_H

#include "driver/library.h"

typedef struct nvrtcProgram_st *nvrtcProgram;

/* clang-format off */
#define CG_NVRTC(F)                                                            \
  F(Version, (int *, int *))                                                   \
  F(GetNumSupportedArchs, (int *))                                             \
  F(GetSupportedArchs, (int *))                                                \
  F(CreateProgram, (nvrtcProgram *, const char *, const char *, int,           \
    const char *const *, const char *const *))                                 \
  F(DestroyProgram, (nvrtcProgram *))                                          \
  F(AddNameExpression, (nvrtcProgram, const char *))                           \
  F(CompileProgram, (nvrtcProgram, int, const char *const *))                  \
  F(GetLoweredName, (nvrtcProgram, const char *, const char **))               \
  F(GetProgramLogSize, (nvrtcProgram, size_t *))                               \
  F(GetProgramLog, (nvrtcProgram, char *))                                     \
  F(GetPTXSize, (nvrtcProgram, size_t *))                                      \
  F(GetPTX, (nvrtcProgram, char *))                                            \
  F(GetCUBINSize, (nvrtcProgram, size_t *))                                    \
  F(GetCUBIN, (nvrtcProgram, char *))

typedef struct {
  cg_Library file;
#define F(name, params) int (*name) params; /* NOLINT */
  CG_NVRTC(F)
#undef F
  const char *(*GetErrorString)(int);
  int major, minor;
  char headers[640]; /* The folder of the toolkit's headers, or "". */
} cg_Nvrtc;
/* clang-format on */

/* Loads the newest NVRTC up to a major version of CUDA; see cg_Library. */
const cg_Nvrtc *cg_nvrtc(int newest);

#endif
