/* This looks the driver's functions up by name, and so needs no toolkit. */
#include "buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#define open_driver()                                                          \
  LoadLibraryExA("nvcuda.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32)
#define dlsym(library, name) (void *)(uintptr_t)GetProcAddress(library, name)
#else
#include <dlfcn.h>
#define open_driver() dlopen("libcuda.so.1", RTLD_NOW)
#endif

static void *driver;

static void check(const char *name, int code) {
  if (code == 0) return;
  fprintf(stderr, "%s failed with %d\n", name, code);
  exit(EXIT_FAILURE);
}

#define CALL(name, parameters, ...)                                            \
  do {                                                                         \
    int(*function) parameters; /* NOLINT(bugprone-macro-parentheses) */        \
    *(void **)&function = dlsym(driver, #name);                                \
    check(#name, function ? function(__VA_ARGS__) : -1);                       \
  } while (0)

static int finds_a_gpu(void) {
  const char *wanted = getenv("CUDAGRID_DEVICE");
  int (*init)(unsigned) = NULL;
  if (wanted && strcmp(wanted, "cpu") == 0) return 0;
  if ((driver = open_driver())) *(void **)&init = dlsym(driver, "cuInit");
  int code = init ? init(0) : -1;
  if (wanted && *wanted) check("cuInit", code);
  return code == 0;
}

Buffer buffer_open(size_t bytes) {
  enum { NON_BLOCKING = 1 };
  Buffer b = {.bytes = bytes};
  if (!finds_a_gpu()) {
    check("malloc", !(b.data = malloc(bytes)));
    return b;
  }
  CALL(cuCtxCreate_v2, (void **, unsigned, int), &b.context, 0, 0);
  CALL(cuStreamCreate, (void **, unsigned), &b.stream, NON_BLOCKING);
  CALL(cuMemAlloc_v2, (void **, size_t), &b.data, bytes);
  return b;
}

void buffer_close(Buffer *b) {
  if (!b->context) {
    free(b->data);
    return;
  }
  CALL(cuMemFree_v2, (void *), b->data);
  CALL(cuStreamDestroy_v2, (void *), b->stream);
  CALL(cuCtxDestroy_v2, (void *), b->context);
}

static void copy(const Buffer *b, void *to, const void *from) {
  if (!b->context) {
    memcpy(to, from, b->bytes);
    return;
  }
  CALL(cuMemcpyAsync, (void *, const void *, size_t, void *), to, from,
       b->bytes, b->stream);
  CALL(cuStreamSynchronize, (void *), b->stream);
}

void buffer_write(const Buffer *b, const void *from) {
  copy(b, b->data, from);
}

void buffer_read(const Buffer *b, void *to) {
  copy(b, to, b->data);
}
