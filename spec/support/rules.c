/* The driver's rules, as calls and the codes that they give. "rules cpu" and
 * "rules gpu" hold either table to the same list, and print what differs. */
#include <stdio.h>
#include <string.h>

#include "cpu/cpu.h"
#include "driver/libcuda.h"

static const char ptx[] =
    ".version 7.0\n.target sm_60\n.address_size 64\n"
    ".entry bump(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p];\n"
    "  red.global.add.u32 [a], 1; }\n"
    ".entry fixed() .reqntid 16, 4 { ret; }\n";

static const cg_Driver *cu;
static CUstream stream, other;
static CUevent event;
static CUmemoryPool pool;
static CUmodule module;
static CUfunction bump;
static CUdeviceptr counter;
static int count, broken;

static void expect(int line, const char *text, long got, long want) {
  count++;
  if (got == want) return;
  printf("line %d: %s gave %ld, not %ld\n", line, text, got, want);
  broken++;
}

#define EXPECT(want, call) expect(__LINE__, #call, (call), (want))
#define OK(call) EXPECT(CU_SUCCESS, call)

static CUresult launch(CUfunction f, unsigned gx, unsigned gy, unsigned bx,
                       unsigned by, unsigned shared, CUstream on) {
  void *params[] = {&counter};
  return cu->LaunchKernel(f, gx, gy, 1, bx, by, 1, shared, on, params, NULL);
}

static CUresult bump_on(CUstream on) {
  return launch(bump, 1, 1, 1, 1, 0, on);
}

/* Reads the counter on a stream, and clears it. */
static unsigned taken(CUstream on) {
  unsigned value = 99;
  OK(cu->MemcpyDtoHAsync(&value, counter, sizeof value, on));
  OK(cu->MemsetD32Async(counter, 0, 1, on));
  OK(cu->StreamSynchronize(on));
  return value;
}

static CUresult load(CUmodule *m, const char *text) {
  return cu->ModuleLoadDataEx(m, text, 0, NULL, NULL);
}

static void launches(void) {
  CUfunction f = NULL;
  CUmodule m;
  EXPECT(CU_INVALID_VALUE, launch(bump, 0, 1, 1, 1, 0, stream));
  EXPECT(CU_INVALID_VALUE, launch(bump, 1, 65536, 1, 1, 0, stream));
  EXPECT(CU_INVALID_VALUE, launch(bump, 1, 1, 33, 32, 0, stream));
  EXPECT(CU_INVALID_VALUE, launch(bump, 1, 1, 1, 1, 49153, stream));
  EXPECT(CU_INVALID_VALUE,
         cu->FuncSetAttribute(bump, CU_FUNC_MAX_DYNAMIC_SHARED, 1 << 20));
  OK(cu->ModuleGetFunction(&f, module, "fixed"));
  EXPECT(CU_INVALID_VALUE, launch(f, 1, 1, 4, 16, 0, stream));
  OK(launch(f, 1, 1, 16, 4, 0, stream));
  EXPECT(CU_NOT_FOUND, cu->ModuleGetFunction(&f, module, "absent"));
  EXPECT(CU_INVALID_PTX, load(&m, ".version 7.0\n.target sm_60\n.address_size "
                                  "64\n.entry k() { frob; }"));
  EXPECT(CU_UNSUPPORTED_PTX_VERSION,
         load(&m, ".version 99.0\n.target sm_60\n"));
  size_t size = 16;
  char buffer[16] = "";
  void *extra[] = {CU_LAUNCH_BUFFER, buffer, CU_LAUNCH_BUFFER_SIZE, &size,
                   NULL};
  EXPECT(CU_LAUNCH_OUT_OF_RESOURCES,
         cu->LaunchKernel(bump, 1, 1, 1, 1, 1, 1, 0, stream, NULL, extra));
  EXPECT(0, taken(stream));
}

static void memory(void) {
  CUdeviceptr p = 1;
  char bytes[8] = "";
  EXPECT(CU_INVALID_VALUE, cu->MemAlloc(&p, 0));
  EXPECT(CU_OUT_OF_MEMORY, cu->MemAlloc(&p, 1ULL << 46));
  OK(cu->MemAllocFromPoolAsync(&p, 0, pool, stream));
  EXPECT(0, p);
  EXPECT(CU_INVALID_VALUE, cu->MemcpyHtoDAsync(counter, bytes, 8, stream));
  EXPECT(CU_INVALID_VALUE, cu->MemsetD32Async(counter + 1, 0, 1, stream));
  EXPECT(CU_INVALID_VALUE, cu->MemFree(counter + 1));
}

static void events(void) {
  CUevent untimed;
  float ms;
  OK(cu->EventQuery(event));
  EXPECT(CU_INVALID_HANDLE, cu->EventElapsedTime(&ms, event, event));
  OK(cu->EventCreate(&untimed, CU_EVENT_NO_TIMING));
  OK(bump_on(stream));
  OK(cu->EventRecord(untimed, stream));
  OK(cu->StreamWaitEvent(other, untimed, 0));
  EXPECT(1, taken(other));
  EXPECT(CU_INVALID_HANDLE, cu->EventElapsedTime(&ms, untimed, untimed));
  OK(cu->EventRecord(untimed, stream));
  while (cu->EventQuery(untimed) == CU_NOT_READY) continue;
  OK(cu->EventDestroy(untimed));
}

/* What a GPU may do, and the CPU device always does. */
static void lateness(void) {
  unsigned value = 99;
  CUdeviceptr own = counter;
  char text[200] = "";
  OK(bump_on(stream));
  EXPECT(0, taken(other));
  OK(cu->MemcpyDtoHAsync(&value, counter, sizeof value, stream));
  EXPECT(99, value);
  EXPECT(1, taken(stream));
  EXPECT(1, value);
  OK(cu->MemAllocFromPoolAsync(&counter, 4, pool, stream));
  OK(bump_on(other));
  OK(cu->MemFreeAsync(counter, stream));
  EXPECT(CU_ILLEGAL_ADDRESS, cu->StreamSynchronize(other));
  OK(cu->TakeReport(other, CU_ILLEGAL_ADDRESS, text, sizeof text));
  EXPECT(true, strstr(text, "wrote freed memory: argument #1") != NULL);
  OK(cu->StreamSynchronize(other));
  counter = own;
}

static void begin(int mode) {
  OK(cu->StreamBeginCapture(stream, mode));
}

static CUresult end(void) {
  CUgraph graph = NULL;
  CUresult code = cu->StreamEndCapture(stream, &graph);
  EXPECT(code != CU_SUCCESS, graph == NULL);
  if (graph) OK(cu->GraphDestroy(graph));
  return code;
}

static void fork_to_other(void) {
  OK(cu->EventRecord(event, stream));
  OK(cu->StreamWaitEvent(other, event, 0));
  OK(bump_on(other));
}

static void graphs(void) {
  CUgraph graph;
  CUgraphExec exec;
  CUmodule m;
  int status = 0;
  begin(CU_CAPTURE_THREAD_LOCAL);
  EXPECT(CU_ILLEGAL_STATE, cu->StreamBeginCapture(stream, CU_CAPTURE_RELAXED));
  OK(load(&m, ptx));
  OK(bump_on(stream));
  fork_to_other();
  OK(cu->StreamIsCapturing(other, &status));
  EXPECT(1, status);
  OK(cu->EventRecord(event, other));
  OK(cu->StreamWaitEvent(stream, event, 0));
  OK(cu->StreamEndCapture(stream, &graph));
  OK(cu->GraphInstantiateWithFlags(&exec, graph, 0));
  OK(cu->GraphDestroy(graph));
  EXPECT(0, taken(stream));
  OK(cu->GraphLaunch(exec, stream));
  OK(cu->GraphLaunch(exec, stream));
  OK(cu->GraphExecDestroy(exec));
  EXPECT(4, taken(stream));
  OK(cu->ModuleUnload(m));
  EXPECT(CU_ILLEGAL_STATE, end());
}

#define SPOILS(mode, code, call)                                               \
  (begin(mode), EXPECT(code, call),                                            \
   EXPECT(CU_CAPTURE_INVALIDATED, bump_on(stream)),                            \
   EXPECT(CU_CAPTURE_INVALIDATED, end()))

/* Forbidden during a capture, unless that is relaxed. */
#define UNSAFE(call)                                                           \
  (SPOILS(CU_CAPTURE_THREAD_LOCAL, CU_CAPTURE_UNSUPPORTED, call),              \
   begin(CU_CAPTURE_RELAXED), OK(call), OK(end()))

static void forbidden(void) {
  CUdeviceptr p;
  void *host;
  uint64_t reserved;
  int mode = CU_CAPTURE_RELAXED;
  EXPECT(CU_CAPTURE_UNSUPPORTED, cu->StreamBeginCapture(NULL, mode));
  SPOILS(mode, CU_CAPTURE_UNSUPPORTED, cu->StreamSynchronize(stream));
  SPOILS(mode, CU_CAPTURED_EVENT,
         (cu->EventRecord(event, stream), cu->EventSynchronize(event)));
  SPOILS(mode, CU_CAPTURED_EVENT,
         (cu->EventRecord(event, stream), cu->EventQuery(event)));
  OK(cu->EventRecord(event, other));
  SPOILS(mode, CU_CAPTURE_ISOLATION, cu->StreamWaitEvent(stream, event, 0));
  UNSAFE(cu->StreamSynchronize(other));
  UNSAFE(cu->EventSynchronize(event));
  UNSAFE(cu->MemAlloc(&p, 4));
  UNSAFE(cu->MemFree(p));
  UNSAFE(cu->MemAllocHost(&host, 4));
  UNSAFE(cu->MemFreeHost(host));
  UNSAFE(cu->MemAllocFromPoolAsync(&p, 4, pool, other));
  begin(mode);
  EXPECT(CU_INVALID_VALUE, cu->MemFreeAsync(p, stream));
  OK(end());
  UNSAFE(cu->MemFreeAsync(p, other));
  UNSAFE(cu->MemPoolGetAttribute(pool, CU_POOL_RESERVED, &reserved));
  begin(CU_CAPTURE_GLOBAL);
  OK(cu->ThreadExchangeStreamCaptureMode(&mode));
  OK(cu->StreamSynchronize(other));
  OK(cu->ThreadExchangeStreamCaptureMode(&mode));
  fork_to_other();
  EXPECT(CU_CAPTURE_UNJOINED, end());
  EXPECT(0, taken(stream));
  UNSAFE(cu->ModuleUnload(module));
}

int main(int argc, char **argv) {
  bool on_cpu = argc > 1 && strcmp(argv[1], "cpu") == 0;
  CUpoolProps props = {.allocation_type = CU_ALLOCATION_PINNED,
                       .location_type = CU_LOCATION_DEVICE};
  CUdevice device;
  CUcontext context;
  if (!on_cpu && cg_libcuda()->status != CG_LIBCUDA_READY) return 2;
  cu = on_cpu ? cpu_driver() : &cg_libcuda()->driver;
  OK(cu->DeviceGet(&device, 0));
  OK(cu->DevicePrimaryCtxRetain(&context, device));
  EXPECT(CU_INVALID_CONTEXT, cu->MemAlloc(&counter, 4));
  OK(cu->CtxPushCurrent(context));
  OK(cu->StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  OK(cu->StreamCreate(&other, CU_STREAM_NON_BLOCKING));
  OK(cu->EventCreate(&event, 0));
  OK(cu->MemPoolCreate(&pool, &props));
  OK(cu->MemAlloc(&counter, 4));
  OK(load(&module, ptx));
  OK(cu->ModuleGetFunction(&bump, module, "bump"));
  taken(stream);
  launches();
  memory();
  events();
  if (on_cpu) lateness();
  graphs();
  forbidden();
  OK(cu->MemFree(counter));
  OK(cu->MemPoolDestroy(pool));
  OK(cu->EventDestroy(event));
  OK(cu->StreamDestroy(stream));
  OK(cu->StreamDestroy(other));
  OK(cu->CtxPopCurrent(&context));
  OK(cu->DevicePrimaryCtxRelease(device));
  printf("%d of %d hold\n", count - broken, count);
  return broken > 0;
}
