/* A stand-in for libcuda that runs kernels and takes its time, as a GPU does,
 * so that event loops can be tested without one. It is the CPU device under
 * NVIDIA's names, but each event is reached only DELAY after it was placed.
 * With LATE_FAIL set, it refuses that many callbacks first. With LATE_PAIR set
 * it has two GPUs, whose work runs only once it is waited for, so that a copy
 * between them which lacks a wait gets the wrong elements. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "cpu/api/context.h"
#include "cpu/cpu.h"

#define DELAY 0.2

enum { MOST_EVENTS = 4096 };

typedef struct {
  CUevent event;
  double due;
  CUcontext context;
  CUstream stream;
} Place;

static cg_Driver table;
static Place placed[MOST_EVENTS];
/* This is when the event that a stream last waited for is due. */
static double awaited;

static Place *place_of(CUevent event) {
  int i = 0;
  while (placed[i].event && placed[i].event != event)
    if (++i == MOST_EVENTS) abort();
  placed[i].event = event;
  return &placed[i];
}

static CUresult record(CUevent event, CUstream stream) {
  *place_of(event) = (Place){event, os_now() + DELAY, cpu_context(), stream};
  return cpu_driver()->EventRecord(event, stream);
}

static CUresult query(CUevent event) {
  return os_now() < place_of(event)->due
             ? CU_NOT_READY
             : cpu_driver()->EventSynchronize(event);
}

static void wait_abroad(const void *data, const CUdeviceptr *places) {
  Place place = *(const Place *)data;
  (void)places;
  cpu_CtxPushCurrent(place.context);
  cpu_EventSynchronize(place.event);
  cpu_EventDestroy(place.event);
  cpu_CtxPopCurrent(&place.context);
}

static CUresult follow(CUstream stream, CUevent event, unsigned flags) {
  const Place *place = place_of(event);
  awaited = place->due;
  if (!place->context || place->context == cpu_context())
    return cpu_driver()->StreamWaitEvent(stream, event, flags);
  /* The event may be placed again before the wait runs, so that gets its own.
   */
  Place own = *place;
  cpu_CtxPushCurrent(own.context);
  if (cpu_EventCreate(&own.event, 0) || cpu_EventRecord(own.event, own.stream))
    abort();
  cpu_CtxPopCurrent(&own.context);
  return cpu_LaunchHostWork(
      &(CUhostWork){wait_abroad, &own, sizeof own, 0, {0}}, stream);
}

typedef struct {
  CUcontext context;
  CUdeviceptr address;
  size_t bytes;
} Source;

static void fetch(const void *data, const CUdeviceptr *places) {
  Source source = *(const Source *)data;
  void *from, *to;
  cpu_CtxPushCurrent(source.context);
  if (cpu_MemGetHostPointer(&from, source.address)) abort();
  cpu_CtxPopCurrent(&source.context);
  memcpy((void *)&to, places, sizeof to);
  memcpy(to, from, source.bytes);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext target, CUdeviceptr from,
                           CUcontext context, size_t bytes, CUstream stream) {
  Source source = {context, from, bytes};
  if (target != cpu_context()) return CU_INVALID_CONTEXT;
  return cpu_LaunchHostWork(
      &(CUhostWork){fetch, &source, sizeof source, 0, {to}}, stream);
}

CUresult cuDeviceCanAccessPeer(int *can) {
  return *can = 0;
}

CUresult cuCtxEnablePeerAccess(void) {
  abort();
}

CUresult cuMemPoolSetAccess(void) {
  abort();
}

static CUresult get_device(CUdevice *device, int ordinal) {
  (void)ordinal;
  return cpu_DeviceGet(device, 0);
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
  table.DeviceGet = get_device;
  table.ModuleLoadDataEx = load;
  table.EventRecord = record;
  table.EventQuery = query;
  table.StreamWaitEvent = follow;
  return flags ? CU_INVALID_VALUE : CU_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = os_variable("LATE_PAIR") ? 2 : 1;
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
