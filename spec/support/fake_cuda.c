/* A stand-in for libcuda, for what the CPU device cannot play: a driver that is
 * broken, old or failing, a second GPU, and the loss of one. It insists on a
 * current context, and reports on stderr what is still held at exit. With BARE
 * defined, it has only the functions that cudagrid requires.
 *
 * Its device memory is system memory, and it runs no kernel. But launching one
 * named "fault" loses the device, and one named "endless" keeps the device busy
 * until one named "ending" is launched. Meanwhile a call that would block
 * aborts, and asking whether the work is done brings a Ctrl-C after 10 ms.
 * One named "bump" adds 1 to each byte of the surface in its first argument.
 * Events lie 1, 2 and 90 ms apart, in turn. The environment sets the rest:
 *
 * FAKE_INIT       The code that cuInit gives.
 * FAKE_VERSION    The CUDA version.
 * FAKE_FAIL=n     Fails the nth call, with FAKE_CODE or else 999. Calls that
 *                 describe the device or give something back do not count.
 * FAKE_COUNT      Prints at exit the count of such calls, and of bytes copied.
 * FAKE_POOL       With 1 no pool can be made, and with 2 no pool gives memory.
 * FAKE_APART      Neither GPU can reach the other's memory.
 * FAKE_SAVE       A folder in which to save the PTX that is loaded.
 * FAKE_PTX=74     The newest version of PTX that loads.
 * FAKE_REGISTERS  The registers that each kernel uses.
 * FAKE_BLOCKS     The most blocks on a multiprocessor.
 * FAKE_SM=80      The GPUs' architecture.
 * FAKE_CLUSTER=n  Kernels are compiled for clusters of n blocks along x. With 0
 *                 they need a cluster, of any size.
 * FAKE_TRACE      Prints the name of each call that enters a context, waits or
 *                 gives something back, among others. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "driver/driver.h"

enum { MEMORY = 256 << 20, HEADER = 256, UNKNOWN = 999 };

struct CUctx_st {
  size_t used;
  atomic_bool lost, busy;
};

static struct CUctx_st contexts[2];
static _Thread_local CUcontext stack[4];
static _Thread_local int depth, mode;
/* The last block that was page-locked, and the last that kernels may reach. */
static _Thread_local void *pinned, *mapped;
static atomic_int held, calls;
static atomic_size_t copied;
static char handle, faulting, endless, ending, bumping;
static pid_t owner;

static int setting(const char *name, int fallback) {
  const char *text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : fallback;
}

static void trace(const char *name) {
  if (getenv("FAKE_TRACE")) puts(name);
}

static CUresult status(void) {
  if (getpid() != owner) abort();
  if (depth == 0) return CU_INVALID_CONTEXT;
  return stack[depth - 1]->lost ? CU_ILLEGAL_ADDRESS : CU_SUCCESS;
}

static bool fails(void) {
  return ++calls == setting("FAKE_FAIL", 0);
}

static CUresult attempt(void) {
  return fails() ? setting("FAKE_CODE", UNKNOWN) : status();
}

static void would_block(void) {
  if (depth == 0 || !stack[depth - 1]->busy) return;
  fputs("fake_cuda: a call blocks where Ctrl-C cannot end it\n", stderr);
  abort();
}

static CUresult acquire(void *out) {
  void *address = &handle;
  CUresult code = attempt();
  if (code) return code;
  memcpy(out, &address, sizeof address);
  held++;
  return CU_SUCCESS;
}

static void save(const char *ptx) {
  static atomic_int saved;
  const char *folder = getenv("FAKE_SAVE");
  char path[4096];
  if (!folder) return;
  snprintf(path, sizeof path, "%s/loaded%04d.ptx", folder, ++saved);
  FILE *file = fopen(path, "w");
  if (!file || fputs(ptx, file) < 0 || fclose(file)) abort();
}

static CUresult load(CUmodule *module, const char *image) {
  const char *version = strstr(image, ".version ");
  save(image);
  if (version && strtod(version + 9, NULL) * 10 > setting("FAKE_PTX", 99) + 0.5)
    return CU_UNSUPPORTED_PTX_VERSION;
  return acquire(module);
}

static CUresult release(void) {
  held--;
  return status();
}

static char *host(CUdeviceptr address) {
  return (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

__attribute__((destructor)) static void report(void) {
  if (getpid() != owner) return;
  if (getenv("FAKE_COUNT"))
    fprintf(stderr, "%d calls, %zu bytes\n", calls, (size_t)copied);
  if (mode != CU_CAPTURE_GLOBAL)
    fputs("fake_cuda: the mode is changed\n", stderr);
  if (depth > 0) fputs("fake_cuda: a context is still current\n", stderr);
  if (held != 0 && !contexts[0].lost && !contexts[1].lost)
    fprintf(stderr, "fake_cuda: %d resources leaked\n", held);
}

/* The signatures are the driver's, whatever a stand-in needs of them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

CUresult cuInit(unsigned flags) {
  owner = getpid();
  return setting("FAKE_INIT", 0);
}

CUresult cuDriverGetVersion(int *version) {
  *version = setting("FAKE_VERSION", 12040);
  return CU_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = 2;
  return CU_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return CU_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  snprintf(name, (size_t)size, "Fake GPU");
  return CU_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
  static const int values[128] = {
      [1] = 1024,  [2] = 1024,    [3] = 1024,  [4] = 64,  [5] = INT32_MAX,
      [6] = 65535, [7] = 65535,   [8] = 49152, [10] = 32, [16] = 4,
      [115] = 1,   [97] = 232448, [95] = 1};
  bool of_texels = attribute >= CU_DEVICE_MAX_TEXTURE &&
                   attribute <= CU_DEVICE_MAX_LINEAR_TEXTURE;
  *value = of_texels ? 1000 * attribute
           : attribute == CU_DEVICE_CAPABILITY_MAJOR
               ? setting("FAKE_SM", 90) / 10
               : values[attribute];
  return CU_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  *bytes = MEMORY;
  return CU_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  if (fails()) return UNKNOWN;
  *context = &contexts[device];
  held++;
  return CU_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  trace(__func__);
  held--;
  return CU_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  trace(__func__);
  if (depth == 4) abort();
  stack[depth++] = context;
  return CU_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  if (depth == 0) abort();
  *context = stack[--depth];
  return CU_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
  if (status()) return status();
  *available = MEMORY - stack[depth - 1]->used;
  *total = MEMORY;
  return attempt();
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  void *block;
  CUresult code = bytes ? attempt() : CU_INVALID_VALUE;
  if (code) return code;
  if (bytes > MEMORY - stack[depth - 1]->used ||
      posix_memalign(&block, HEADER, HEADER + bytes))
    return CU_OUT_OF_MEMORY;
#ifdef __SANITIZE_ADDRESS__
  __lsan_ignore_object(block); /* 'held' counts it; a lost device keeps it */
#endif
  memcpy(block, &bytes, sizeof bytes);
  stack[depth - 1]->used += bytes;
  held++;
  *address = (uintptr_t)block + HEADER;
  return CU_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  size_t bytes;
  trace(__func__);
  would_block();
  if (status()) return status();
  memcpy(&bytes, host(address - HEADER), sizeof bytes);
  stack[depth - 1]->used -= bytes;
  free(host(address - HEADER));
  return release();
}

CUresult cuMemAllocHost_v2(void **block, size_t bytes) {
  CUresult code = acquire(block);
  if (!code) pinned = *block = calloc(1, bytes);
  return code;
}

CUresult cuMemHostAlloc(void **block, size_t bytes, unsigned flags) {
  CUresult code = cuMemAllocHost_v2(block, bytes);
  if (!code && flags & CU_HOST_DEVICEMAP) mapped = *block;
  return code;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *block,
                                      unsigned flags) {
  *address = (uintptr_t)block;
  return flags || block != mapped ? CU_INVALID_VALUE : attempt();
}

CUresult cuMemFreeHost(void *block) {
  trace(__func__);
  would_block();
  free(block);
  return release();
}

static CUresult copy(void *to, const void *from, size_t bytes) {
  CUresult code = attempt();
  if (!code) memcpy(to, from, bytes);
  copied += bytes;
  return code;
}

static CUresult transfer(void *to, const void *from, size_t bytes,
                         const void *in_system_memory) {
  if (in_system_memory != pinned) would_block();
  return copy(to, from, bytes);
}

static CUresult set(CUdeviceptr to, unsigned value, size_t size, size_t count) {
  CUresult code = to % size ? CU_INVALID_VALUE : attempt();
  for (size_t i = 0; !code && i < count; i++)
    memcpy(host(to + i * size), &value, size);
  return code;
}

static char *row(const CUcopySide *side, size_t y) {
  char *start =
      side->memory == CU_MEMORY_HOST ? side->host : host(side->device);
  return start + y * side->pitch;
}

CUresult cuMemcpy2DAsync_v2(const CUcopy2D *c, CUstream s) {
  if (c->from.pitch < c->width || c->to.pitch < c->width)
    return CU_INVALID_VALUE;
  if (c->to.host != pinned && c->from.host != pinned) would_block();
  CUresult code = attempt();
  for (size_t y = 0; !code && y < c->height; y++)
    memcpy(row(&c->to, y), row(&c->from, y), c->width);
  copied += c->width * c->height;
  return code;
}

CUresult cuModuleGetFunction(CUfunction *f, CUmodule m, const char *name) {
  *f = (CUfunction)(strcmp(name, "fault") == 0     ? &faulting
                    : strcmp(name, "endless") == 0 ? &endless
                    : strcmp(name, "ending") == 0  ? &ending
                    : strcmp(name, "bump") == 0    ? &bumping
                                                   : &handle);
  return strcmp(name, "absent") == 0 ? CU_NOT_FOUND : attempt();
}

CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction f) {
  int registers = setting("FAKE_REGISTERS", 64);
  *value = attribute == CU_FUNC_MAX_THREADS ? 65536 / registers / 32 * 32
           : attribute == CU_FUNC_REGISTERS ? registers
           : attribute == CU_FUNC_CLUSTER_X ? setting("FAKE_CLUSTER", 0)
           : attribute == CU_FUNC_NEEDS_CLUSTER
               ? setting("FAKE_CLUSTER", -1) >= 0
               : 0;
  return attempt();
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction f,
                                                     int threads, size_t n) {
  int most = setting("FAKE_BLOCKS", 64);
  *blocks = 2048 / threads < most ? 2048 / threads : most;
  return attempt();
}

CUresult cuEventElapsedTime(float *ms, CUevent from, CUevent to) {
  static const float times[] = {1, 2, 90};
  static atomic_int turn;
  *ms = times[turn++ % 3];
  return attempt();
}

/* An array is a block of the device, and a surface's handle is its address. */
static size_t size_of_block(CUdeviceptr address) {
  size_t bytes;
  memcpy(&bytes, host(address - HEADER), sizeof bytes);
  return bytes;
}

static void bump(const void *argument) {
  CUdeviceptr surface;
  memcpy(&surface, argument, sizeof surface);
  for (size_t i = 0; i < size_of_block(surface); i++) host(surface)[i]++;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz,
                        unsigned bx, unsigned by, unsigned bz, unsigned shared,
                        CUstream s, void **params, void **extra) {
  if (depth == 0) abort();
  CUresult code = gx && gy && gz && bx * by * bz <= 1024 ? attempt() : 1;
  if (!code && f == (CUfunction)&faulting) stack[depth - 1]->lost = true;
  if (!code && f == (CUfunction)&bumping) bump(params ? *params : extra[1]);
  if (f == (CUfunction)&endless) stack[depth - 1]->busy = true;
  if (f == (CUfunction)&ending) stack[depth - 1]->busy = false;
  return code;
}

/* clang-format off */
#define DEFINE(name, params, result) \
  CUresult name params { trace(#name); return result; }
DEFINE(cuStreamCreate, (CUstream *s, unsigned flags), acquire(s))
DEFINE(cuStreamDestroy_v2, (CUstream s), release())
DEFINE(cuStreamSynchronize, (CUstream s), (would_block(), attempt()))
DEFINE(cuEventCreate, (CUevent *e, unsigned flags), acquire(e))
DEFINE(cuEventDestroy_v2, (CUevent e), release())
DEFINE(cuEventRecord, (CUevent e, CUstream s), attempt())
DEFINE(cuEventSynchronize, (CUevent e), (would_block(), attempt()))
DEFINE(cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t n,
       CUstream s), transfer(host(to), from, n, from))
DEFINE(cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t n, CUstream s),
       transfer(to, host(from), n, to))
DEFINE(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t n,
       CUstream s), copy(host(to), host(from), n))
DEFINE(cuMemsetD8Async, (CUdeviceptr to, unsigned char x, size_t n, CUstream s),
       set(to, x, 1, n))
DEFINE(cuMemsetD16Async, (CUdeviceptr to, unsigned short x, size_t n,
       CUstream s), set(to, x, 2, n))
DEFINE(cuMemsetD32Async, (CUdeviceptr to, unsigned x, size_t n, CUstream s),
       set(to, x, 4, n))
DEFINE(cuModuleLoadDataEx, (CUmodule *m, const void *image, unsigned n,
       int *options, void **values), load(m, image))
DEFINE(cuModuleUnload, (CUmodule m), release())
DEFINE(cuModuleGetGlobal_v2, (CUdeviceptr *address, size_t *bytes, CUmodule m,
       const char *name), CU_NOT_FOUND)
DEFINE(cuFuncSetAttribute, (CUfunction f, int attribute, int value), attempt())
#ifndef BARE
/* The signal comes one question after the time is up, so that the caller has
 * seen that time too. */
static CUresult query(void) {
  static clock_t first, previous;
  if (depth == 0 || !stack[depth - 1]->busy) return attempt();
  if (!first) first = clock();
  if (previous - first > CLOCKS_PER_SEC / 100) raise(SIGINT);
  previous = clock();
  return CU_NOT_READY;
}

DEFINE(cuMemPoolCreate, (CUmemoryPool *p, const CUpoolProps *props),
       setting("FAKE_POOL", 0) == 1 ? CU_OUT_OF_MEMORY : acquire(p))
DEFINE(cuMemPoolDestroy, (CUmemoryPool p), release())
DEFINE(cuMemPoolSetAttribute, (CUmemoryPool p, int key, void *value), attempt())
DEFINE(cuMemPoolGetAttribute, (CUmemoryPool p, int key, void *value), attempt())
DEFINE(cuMemPoolTrimTo, (CUmemoryPool p, size_t keep), attempt())
DEFINE(cuMemAllocFromPoolAsync, (CUdeviceptr *address, size_t bytes,
       CUmemoryPool p, CUstream s), setting("FAKE_POOL", 0) == 2
       ? CU_OUT_OF_MEMORY : cuMemAlloc_v2(address, bytes))
DEFINE(cuMemFreeAsync, (CUdeviceptr address, CUstream s), cuMemFree_v2(address))
DEFINE(cuDeviceCanAccessPeer, (int *can, CUdevice d, CUdevice peer),
       (*can = !getenv("FAKE_APART"), status()))
DEFINE(cuCtxEnablePeerAccess, (CUcontext peer, unsigned flags),
       peer == stack[depth - 1] ? (abort(), 0) : status())
DEFINE(cuMemPoolSetAccess, (CUmemoryPool p, const CUaccess *a, size_t n), status())
DEFINE(cuMemcpyPeerAsync, (CUdeviceptr to, CUcontext c, CUdeviceptr from,
       CUcontext d, size_t n, CUstream s), copy(host(to), host(from), n))
DEFINE(cuEventQuery, (CUevent e), query())
DEFINE(cuStreamQuery, (CUstream s), query())
DEFINE(cuStreamWaitEvent, (CUstream s, CUevent e, unsigned flags), attempt())
DEFINE(cuStreamBeginCapture_v2, (CUstream s, int how), attempt())
DEFINE(cuStreamEndCapture, (CUstream s, CUgraph *g), acquire(g))
DEFINE(cuStreamIsCapturing, (CUstream s, int *is), (*is = 0, status()))
DEFINE(cuGraphInstantiateWithFlags, (CUgraphExec *e, CUgraph g,
       unsigned long long flags), acquire(e))
DEFINE(cuGraphLaunch, (CUgraphExec e, CUstream s), attempt())
DEFINE(cuGraphDestroy, (CUgraph g), release())
DEFINE(cuGraphExecDestroy, (CUgraphExec e), release())
DEFINE(cuCtxGetDevice, (CUdevice *d), (*d = (int)(stack[depth - 1] - contexts), 0))
DEFINE(cuStreamGetCtx, (CUstream s, CUcontext *c), (*c = contexts, 0))
DEFINE(cuPointerGetAttribute, (CUdeviceptr *found, int key, CUdeviceptr p),
       (*found = p, attempt()))

static CUresult launch_clusters(const CUlaunchConfig *c) {
  for (unsigned i = 0; getenv("FAKE_TRACE") && i < c->count; i++) {
    const unsigned *value = c->attributes[i].value;
    printf("attribute %d: %u %u %u\n", c->attributes[i].id, value[0], value[1],
           value[2]);
  }
  return attempt();
}

DEFINE(cuLaunchCooperativeKernel, (CUfunction f, unsigned gx, unsigned gy,
       unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
       CUstream s, void **params), attempt())
DEFINE(cuLaunchKernelEx, (const CUlaunchConfig *c, CUfunction f, void **params,
       void **extra), launch_clusters(c))
DEFINE(cuOccupancyMaxPotentialClusterSize, (int *size, CUfunction f,
       const CUlaunchConfig *c), (*size = 16, attempt()))
DEFINE(cuOccupancyMaxActiveClusters, (int *count, CUfunction f,
       const CUlaunchConfig *c), (*count = 3, attempt()))

CUresult cuArray3DCreate_v2(CUarray *array, const CUarrayShape *s) {
  size_t bytes = s->format == 0x10 ? 2 : s->format == 0x20 ? 4
                 : 1U << (s->format & 8 ? s->format - 8 : s->format - 1);
  CUdeviceptr address = 0;
  for (int a = 0; a < 3; a++) bytes *= s->extent[a] ? s->extent[a] : 1;
  if (getenv("FAKE_TRACE"))
    printf("array %zux%zux%zu, format %d, %u channels, flags %u\n", s->extent[0],
           s->extent[1], s->extent[2], s->format, s->channels, s->flags);
  CUresult code = cuMemAlloc_v2(&address, bytes * s->channels);
  *array = (CUarray)host(address);
  return code;
}

CUresult cuMemcpy3DAsync_v2(const CUcopy3D *c, CUstream s) {
  bool back = c->from.memory == CU_MEMORY_ARRAY;
  const CUcopySide3D *plain = back ? &c->to : &c->from;
  void *array = back ? c->from.array : c->to.array, *rows = host(plain->device);
  size_t bytes = c->width * c->height * c->depth;
  if (bytes != size_of_block((uintptr_t)array) || plain->pitch != c->width ||
      plain->height != c->height)
    return CU_INVALID_VALUE;
  return copy(back ? rows : array, back ? array : rows, bytes);
}

CUresult cuTexObjectCreate(unsigned long long *t, const CUresource *r,
                           const CUsampling *s, const void *view) {
  if (getenv("FAKE_TRACE"))
    printf("resource %d, address %d, filter %d, flags %u\n", r->type,
           s->address[2], s->interpolates, s->flags);
  return acquire(t);
}

CUresult cuSurfObjectCreate(unsigned long long *s, const CUresource *r) {
  CUresult code = acquire(s);
  *s = (uintptr_t)r->array;
  return code;
}

DEFINE(cuArrayDestroy, (CUarray a), cuMemFree_v2((uintptr_t)a))
DEFINE(cuTexObjectDestroy, (unsigned long long t), release())
DEFINE(cuSurfObjectDestroy, (unsigned long long s), release())

DEFINE(cuGetErrorName, (CUresult code, const char **name),
       (*name = "CUDA_ERROR_MPS_CONNECTION_FAILED", code != 805))
DEFINE(cuGetErrorString, (CUresult code, const char **text),
       (*text = "MPS client failed to connect", code != 805))

CUresult cuThreadExchangeStreamCaptureMode(int *wanted) {
  int previous = mode;
  mode = *wanted;
  *wanted = previous;
  return CU_SUCCESS;
}
#endif
/* clang-format on */
