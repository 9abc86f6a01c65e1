#include "driver/cublas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST = 11, NEWEST = 13 };

static void *open_library(cg_Cublas *blas, int newest) {
  static const char *const folders[] = {"", "/usr/local/cuda/lib64/"};
  const char *chosen = getenv("CUDAGRID_CUBLAS");
  void *library = NULL;
  if (chosen && *chosen) {
    if (!(library = dlopen(chosen, RTLD_NOW)))
      snprintf(blas->problem, sizeof blas->problem,
               "cannot load CUDAGRID_CUBLAS: %s", dlerror());
    return library;
  }
  for (int major = newest; major >= OLDEST; major--)
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
      char name[64];
      snprintf(name, sizeof name, "%slibcublas.so.%d", folders[i], major);
      if ((library = dlopen(name, RTLD_NOW))) return library;
    }
  snprintf(blas->problem, sizeof blas->problem,
           "no libcublas.so.%d or older is on the library path; install it, or "
           "set CUDAGRID_CUBLAS to its path",
           newest);
  return NULL;
}

static void load(cg_Cublas *blas, int newest) {
  static const struct {
    const char *name;
    size_t offset;
  } symbols[] = {{"cublasCreate_v2", offsetof(cg_Cublas, Create)},
                 {"cublasDestroy_v2", offsetof(cg_Cublas, Destroy)},
                 {"cublasSetStream_v2", offsetof(cg_Cublas, SetStream)},
                 {"cublasSetMathMode", offsetof(cg_Cublas, SetMathMode)},
                 {"cublasGemmStridedBatchedEx", offsetof(cg_Cublas, Gemm)}};
  void *library = open_library(blas, newest), *address = NULL;
  Dl_info file;
  if (!library) return;
  for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
    if (!(address = dlsym(library, symbols[i].name))) {
      snprintf(blas->problem, sizeof blas->problem,
               "the library has no %s: it is no cuBLAS", symbols[i].name);
      return;
    }
    memcpy((char *)blas + symbols[i].offset, &address, sizeof address);
  }
  snprintf(blas->path, sizeof blas->path, "%s",
           dladdr(address, &file) ? file.dli_fname : "cuBLAS");
}

const cg_Cublas *cg_cublas(int newest) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static cg_Cublas tried[NEWEST + 1 - OLDEST];
  newest = newest > NEWEST ? NEWEST : newest < OLDEST ? OLDEST : newest;
  cg_Cublas *blas = &tried[newest - OLDEST];
  pthread_mutex_lock(&lock);
  if (!blas->path[0] && !blas->problem[0]) load(blas, newest);
  pthread_mutex_unlock(&lock);
  return blas;
}
