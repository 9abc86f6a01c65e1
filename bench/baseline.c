#include "baseline.h"

#include <stdio.h>
#include <stdlib.h>

void check(CUresult code) {
  if (code == CU_SUCCESS) return;
  fprintf(stderr, "baseline: CUDA_ERROR_%s\n", cg_result(code)->name);
  exit(EXIT_FAILURE);
}

static CUmodule load(const cg_Driver *cu, const char *path) {
  static char text[1 << 16];
  CUmodule module;
  FILE *file = fopen(path, "r");
  if (!file || !fread(text, 1, sizeof text - 1, file) || fclose(file))
    check(CU_NOT_FOUND);
  check(cu->ModuleLoadDataEx(&module, text, 0, NULL, NULL));
  return module;
}

void set_up(Job *job) {
  const cg_Driver *cu = job->cu = &cg_libcuda()->driver;
  if (cg_libcuda()->status != CG_LIBCUDA_READY) check(CU_NO_DEVICE);
  check(cu->DevicePrimaryCtxRetain(&job->context, 0));
  check(cu->CtxPushCurrent(job->context));
  check(cu->StreamCreate(&job->stream, CU_STREAM_NON_BLOCKING));
  check(cu->ModuleGetFunction(&job->add, load(cu, "ptx/vector.ptx"),
                              "add_vector"));
  check(cu->MemAlloc(&job->a, N * sizeof(float)));
  check(cu->MemAlloc(&job->b, N * sizeof(float)));
  check(cu->MemAlloc(&job->c, N * sizeof(float)));
  job->n = N;
}

void launch(Job *job, long times) {
  void *params[] = {&job->a, &job->b, &job->c, &job->n};
  while (times-- > 0)
    check(job->cu->LaunchKernel(job->add, (N + THREADS - 1) / THREADS, 1, 1,
                                THREADS, 1, 1, 0, job->stream, params, NULL));
}
