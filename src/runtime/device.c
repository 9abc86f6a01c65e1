/* Opening and entering a device, and wording its failures. */
#include "runtime/device.h"

#include <stdarg.h>
#include <stdio.h>

#include "runtime/slot.h"

static void name_in_flight(const cg_Stream *stream, cg_Error *err) {
  uint64_t count = stream->launched;
  uint64_t first = count > CG_IN_FLIGHT ? count - CG_IN_FLIGHT : 0;
  if (count == 0) return;
  cg_append(err, "; kernels in flight%s: ",
            stream->number ? cg_text(" on stream %d", stream->number).text
                           : "");
  if (first) cg_append(err, "%llu earlier, ", (unsigned long long)first);
  for (uint64_t i = first; i < count; i++)
    cg_append(err, "%s%.200s", i > first ? ", " : "",
              stream->in_flight[i % CG_IN_FLIGHT]);
}

static bool take_report(cg_Device *device, CUresult code, cg_Error *err) {
  const cg_Driver *cu = device->cu;
  if (!cu->has_diagnosis || !device->stream.handle) return false;
  /* Several streams may have failed alike, and the current one comes first. */
  if (!cu->TakeReport(cg_stream_on(device)->handle, code, err->text,
                      sizeof err->text))
    return true;
  for (const cg_Stream *s = &device->stream; s; s = s->next)
    if (!cu->TakeReport(s->handle, code, err->text, sizeof err->text))
      return true;
  return false;
}

/* Sets 'err' to the earliest failure that the last wait covered, if there is
 * one, and then 'more'. All such failures then count as raised. */
static void take_failure(cg_Device *device, const char *more, cg_Error *err) {
  const cg_Failures *first = NULL;
  for (const cg_Failures *f = device->failures; f; f = f->next)
    if (f->covered && (!first || f->failed_at < first->failed_at)) first = f;
  cg_set_error(err, "%s%s%s", first ? first->failure.text : "",
               first && *more ? "\nand the device found that " : "", more);
  for (cg_Failures *f = device->failures; f; f = f->next) {
    if (!f->covered) continue;
    if (f->covered > f->raised) f->raised = f->covered;
    f->failed_at = f->covered = 0;
  }
}

bool cg_check(cg_Device *device, CUresult code, const char *action,
              cg_Error *err) {
  if (code == CU_SUCCESS) return true;
  const cg_Result *result = cg_result(code);
  if (code == CU_CHECK_FAILED) {
    take_failure(device->blamed ? device->blamed : device, "", err);
    err->code = code;
  } else if (code == CU_HOST_CAPTURING) {
    cg_set_error(err,
                 "cannot %s while the host is capturing its stream in a graph; "
                 "only launches, fills and copies of existing arrays can",
                 action);
    err->code = code;
  } else if (take_report(device, code, err)) {
    /* A thread that stopped is the likely cause of what the device found. */
    cg_Error found = *err;
    take_failure(device, found.text, err);
    err->code = code;
  } else if (code == CU_INTERRUPTED) {
    cg_set_error(err, "interrupted while waiting for %s; its work goes on",
                 device->card->id);
    err->code = code;
  } else if (result->sticky) {
    cg_set_error(err, "%s was lost to %s (CUDA_ERROR_%s, %d)", device->card->id,
                 result->meaning, result->name, code);
    for (const cg_Stream *s = &device->stream; s; s = s->next)
      name_in_flight(s, err);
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

/* For a host that names no stream, ours keeps in order with the default one. */
static CUresult create_stream(cg_Device *device) {
  CUstream handle = NULL;
  if (device->stream.borrowed) return CU_SUCCESS;
  CUresult code = device->cu->StreamCreate(
      &handle, device->session->hosted ? 0 : CU_STREAM_NON_BLOCKING);
  if (!code) device->stream.handle = handle;
  return code;
}

static bool open_device(cg_Device *device, cg_Error *err) {
  const cg_Driver *cu = device->cu;
  CUcontext context = device->host_context;
  int mode;
  os_watch_forks();
  CUresult code =
      context ? CU_SUCCESS
              : cu->DevicePrimaryCtxRetain(&context, device->card->handle);
  if (!code) device->context = context;
  if (!code) code = cg_push_context(cu, context, &mode);
  if (!code) {
    code = create_stream(device);
    cg_pop_context(cu, mode);
  }
  if (code) cg_release_context(device);
  return cg_check(device, code, "open the device", err);
}

bool cg_usable(const cg_Device *device, cg_Error *err) {
  if (os_forked())
    return cg_fail(err, "this process was forked after CUDA had started, and "
                        "cannot use it; fork before the first use of a device");
  if (!device->card->lost) return true;
  *err = device->card->fault;
  return false;
}

bool cg_has_graphs(const cg_Device *device, cg_Error *err) {
  return device->cu->has_graphs ||
         cg_fail(err,
                 "the driver of %s lacks the functions for streams and graphs",
                 device->card->id);
}

CUresult cg_push_context(const cg_Driver *cu, CUcontext context, int *mode) {
  CUresult code = cu->CtxPushCurrent(context);
  *mode = CU_CAPTURE_RELAXED;
  if (!code && cu->has_graphs) cu->ThreadExchangeStreamCaptureMode(mode);
  return code;
}

void cg_pop_context(const cg_Driver *cu, int mode) {
  CUcontext popped;
  if (cu->has_graphs) cu->ThreadExchangeStreamCaptureMode(&mode);
  cu->CtxPopCurrent(&popped);
}

bool cg_enter(cg_Device *device, cg_Error *err) {
  if (!cg_usable(device, err)) return false;
  if (!device->context && !open_device(device, err)) return false;
  CUresult code = device->depth ? CU_SUCCESS
                                : cg_push_context(device->cu, device->context,
                                                  &device->outer_mode);
  if (code) return cg_check(device, code, "enter the device's context", err);
  device->depth++;
  return true;
}

void cg_leave(cg_Device *device) {
  if (--device->depth == 0) cg_pop_context(device->cu, device->outer_mode);
}

CUresult cg_map_pinned(const cg_Driver *cu, size_t bytes, void **memory,
                       CUdeviceptr *address) {
  void *block = NULL;
  CUresult code = cu->MemHostAlloc(&block, bytes, CU_HOST_DEVICEMAP);
  if (code) return code;
  if ((code = cu->MemHostGetDevicePointer(address, block, 0)))
    cu->MemFreeHost(block);
  else
    *memory = block;
  return code;
}

void cg_release_context(cg_Device *device) {
  if (device->context && !device->host_context && !os_forked())
    device->cu->DevicePrimaryCtxRelease(device->card->handle);
  device->context = NULL;
}

CUresult cg_stream_status(const cg_Stream *stream) {
  const cg_Driver *cu = stream->device->cu;
  int capturing = 0;
  if (stream->borrowed && cu->has_graphs &&
      cu->StreamIsCapturing(stream->handle, &capturing) == CU_CAPTURE_IMPLICIT)
    capturing = 1;
  return capturing ? CU_HOST_CAPTURING : CU_SUCCESS;
}

void cg_log(const cg_Session *session, const char *format, ...) {
  cg_Error line;
  va_list args;
  va_start(args, format);
  vsnprintf(line.text, sizeof line.text, format, args);
  va_end(args);
  if (session->log)
    session->log(session->user, line.text);
  else
    fprintf(stderr, "cudagrid: %s\n", line.text);
}
