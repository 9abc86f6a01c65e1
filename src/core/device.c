#include "core/device.h"

#include "core/failure.h"
#include "driver/libcuda.h"

static void name_in_flight(const cg_Stream *stream, cg_Error *err) {
  uint64_t count = stream->launched;
  uint64_t first = count > CG_IN_FLIGHT ? count - CG_IN_FLIGHT : 0;
  if (count == 0) return;
  cg_append(err, "; kernels in flight: ");
  if (first) cg_append(err, "%llu earlier, ", (unsigned long long)first);
  for (uint64_t i = first; i < count; i++)
    cg_append(err, "%s%.200s", i > first ? ", " : "",
              stream->in_flight[i % CG_IN_FLIGHT]);
}

static bool take_report(cg_Device *device, CUresult code, cg_Error *err) {
  const cg_Driver *cu = device->cu;
  return cu->has_diagnosis && device->stream.handle &&
         cu->TakeReport(device->stream.handle, code, err->text,
                        sizeof err->text) == CU_SUCCESS;
}

bool cg_check(cg_Device *device, CUresult code, const char *action,
              cg_Error *err) {
  if (code == CU_SUCCESS) return true;
  const cg_Result *result = cg_result(code);
  if (code == CU_CHECK_FAILED) {
    cg_failure_take(&device->stream, "", err);
    err->code = code;
  } else if (take_report(device, code, err)) {
    /* A thread that stopped is the likely cause of what the device found. */
    cg_Error found = *err;
    cg_failure_take(&device->stream, found.text, err);
    err->code = code;
  } else if (result->sticky) {
    cg_set_error(err, "%s was lost to %s (CUDA_ERROR_%s, %d)", device->card->id,
                 result->meaning, result->name, code);
    name_in_flight(&device->stream, err);
    cg_append(err,
              ". The process must restart to use it again; rerun with "
              "CUDAGRID_DEVICE=cpu to learn what the kernel did wrong, or with "
              "CUDAGRID_CHECK=1 to stop at the launch that faults");
    err->code = code;
    cg_card_lose(device->card, err);
    *err = device->card->fault;
  } else {
    cg_set_error(err, "cannot %s: %s (CUDA_ERROR_%s, %d)", action,
                 result->meaning, result->name, code);
    err->code = code;
  }
  return false;
}

bool cg_finish(cg_Device *device, CUresult code, const char *action,
               cg_Error *err) {
  cg_leave(device);
  return cg_check(device, code, action, err);
}

/* A pool of our own, as the default one is the host's to configure. */
static CUresult create_pool(cg_Device *device) {
  CUpoolProps props = {.allocation_type = CU_ALLOCATION_PINNED,
                       .location_type = CU_LOCATION_DEVICE,
                       .location_id = device->card->handle};
  uint64_t keep_everything = UINT64_MAX;
  CUresult code = device->cu->MemPoolCreate(&device->heap.pool, &props);
  if (code) return code;
  return device->cu->MemPoolSetAttribute(
      device->heap.pool, CU_POOL_RELEASE_THRESHOLD, &keep_everything);
}

static bool open_device(cg_Device *device, cg_Error *err) {
  const cg_Driver *cu = device->cu;
  CUcontext context = NULL;
  cg_watch_forks();
  CUresult code = cu->DevicePrimaryCtxRetain(&context, device->card->handle);
  if (!code) device->context = context;
  if (!code) code = cu->CtxPushCurrent(context);
  if (!code) {
    code = cu->StreamCreate(&device->stream.handle, CU_STREAM_NON_BLOCKING);
    if (!code && device->card->has_pools) code = create_pool(device);
    cg_leave(device);
  }
  if (code) cg_device_close(device);
  return cg_check(device, code, "open the device", err);
}

bool cg_usable(const cg_Device *device, cg_Error *err) {
  if (cg_forked())
    return cg_fail(err, "this process was forked after CUDA had started, and "
                        "cannot use it; fork before the first use of a device");
  if (!device->card->lost) return true;
  *err = device->card->fault;
  return false;
}

bool cg_enter(cg_Device *device, cg_Error *err) {
  if (!cg_usable(device, err)) return false;
  if (!device->context && !open_device(device, err)) return false;
  CUresult code = device->cu->CtxPushCurrent(device->context);
  return !code || cg_check(device, code, "enter the device's context", err);
}

void cg_leave(cg_Device *device) {
  CUcontext popped;
  device->cu->CtxPopCurrent(&popped);
}

CUresult cg_wait(cg_Stream *stream) {
  CUresult code = stream->device->cu->StreamSynchronize(stream->handle);
  if (!code) stream->launched = 0;
  bool failed = stream->failures && cg_failure_collect(stream);
  return failed && !code ? CU_CHECK_FAILED : code;
}

bool cg_sync(cg_Stream *stream, cg_Error *err) {
  return cg_enter(stream->device, err) &&
         cg_finish(stream->device, cg_wait(stream), "wait for the device", err);
}

void cg_settle(cg_Stream *stream) {
  cg_Device *device = stream->device;
  cg_Error ignored;
  if (!cg_enter(device, &ignored)) return;
  CUresult code = cg_wait(stream);
  bool kept = device->cu->has_diagnosis || code == CU_CHECK_FAILED;
  cg_finish(device, kept ? CU_SUCCESS : code, "", &ignored);
}

void cg_device_close(cg_Device *device) {
  const cg_Driver *cu = device->cu;
  if (!device->context || cg_forked()) return;
  if (cu->CtxPushCurrent(device->context) == CU_SUCCESS) {
    if (device->heap.pool) cu->MemPoolDestroy(device->heap.pool);
    if (device->stream.handle) cu->StreamDestroy(device->stream.handle);
    cg_leave(device);
  }
  cu->DevicePrimaryCtxRelease(device->card->handle);
  device->context = NULL;
  device->stream.handle = NULL;
  device->heap.pool = NULL;
}
