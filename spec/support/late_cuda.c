/* A stand-in for libcuda that runs kernels and takes its time, as a GPU does,
 * so that event loops can be tested without one. It is the CPU device under
 * NVIDIA's names, but each event is reached only DELAY after it was placed.
 * With LATE_FAIL set, it refuses that many callbacks first. */
#include <pthread.h>
#include <stdlib.h>

#include "base/os.h"
#include "cpu/cpu.h"

#define DELAY 0.2

enum { MOST_EVENTS = 4096 };

static cg_Driver table;
static struct {
  CUevent event;
  double due;
} placed[MOST_EVENTS];
static double
    awaited; /* When the event that a stream last waited for is due. */

static double *due_of(CUevent event) {
  int i = 0;
  while (placed[i].event && placed[i].event != event)
    if (++i == MOST_EVENTS) abort();
  placed[i].event = event;
  return &placed[i].due;
}

static CUresult record(CUevent event, CUstream stream) {
  *due_of(event) = os_now() + DELAY;
  return cpu_driver()->EventRecord(event, stream);
}

static CUresult query(CUevent event) {
  return os_now() < *due_of(event) ? CU_NOT_READY
                                   : cpu_driver()->EventSynchronize(event);
}

static CUresult follow(CUstream stream, CUevent event, unsigned flags) {
  awaited = *due_of(event);
  return cpu_driver()->StreamWaitEvent(stream, event, flags);
}

/* A real driver frees the modules of a lost context. Keeping them here tells a
 * search for leaks that they are not cudagrid's to free. */
static CUresult load(CUmodule *module, const void *image, unsigned count,
                     int *options, void **values) {
  static volatile CUmodule loaded[64];
  static unsigned loads;
  CUresult code =
      cpu_driver()->ModuleLoadDataEx(module, image, count, options, values);
  if (!code) loaded[loads++ % 64] = *module;
  (void)loaded;
  return code;
}

typedef struct {
  void (*call)(CUstream, CUresult, void *);
  void *data;
  double due;
} Callback;

static void *call_back(void *argument) {
  Callback c = *(Callback *)argument;
  free(argument);
  while (os_now() < c.due) os_nap();
  c.call(NULL, CU_SUCCESS, c.data);
  return NULL;
}

CUresult cuStreamAddCallback(CUstream stream,
                             void (*call)(CUstream, CUresult, void *),
                             void *data, unsigned flags) {
  static long calls;
  const char *failures = os_variable("LATE_FAIL");
  pthread_t thread;
  if (!stream || flags || (failures && calls++ < strtol(failures, NULL, 10)))
    return CU_INVALID_VALUE;
  Callback *c = malloc(sizeof *c);
  if (!c) abort();
  *c = (Callback){call, data, awaited};
  if (pthread_create(&thread, NULL, call_back, c)) abort();
  pthread_detach(thread);
  return CU_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = cpu_driver()->version;
  return CU_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  table = *cpu_driver();
  table.ModuleLoadDataEx = load;
  table.EventRecord = record;
  table.EventQuery = query;
  table.StreamWaitEvent = follow;
  return flags ? CU_INVALID_VALUE : CU_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = 1;
  return CU_SUCCESS;
}

/* No function has more than eleven arguments, and each of those is passed as a
 * word is. So one wrapper can forward them all. */
typedef uintptr_t W;
typedef CUresult Any(W, W, W, W, W, W, W, W, W, W, W);

#define F(name, suffix, params)                                                \
  Any forward_##name __asm__("cu" #name suffix);                               \
  CUresult forward_##name(W a, W b, W c, W d, W e, W f, W g, W h, W i, W j,    \
                          W k) {                                               \
    Any *own = (Any *)(void (*)(void))table.name;                              \
    return own(a, b, c, d, e, f, g, h, i, j, k);                               \
  }
CG_DRIVER_REQUIRED(F)
CG_DRIVER_GRAPHS(F)
