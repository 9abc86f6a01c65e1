#include "core/event.h"

#include "core/failure.h"

bool cg_event_record(cg_Event *event, cg_Stream *stream, cg_Error *err) {
  cg_Device *device = event->device = stream->device;
  if (!cg_enter(device, err)) return false;
  CUresult code = device->cu->EventCreate(&event->handle, 0);
  if (!code) code = device->cu->EventRecord(event->handle, stream->handle);
  return cg_finish(device, code, "record an event", err);
}

bool cg_event_since(const cg_Event *event, const cg_Event *earlier,
                    double *seconds, cg_Error *err) {
  cg_Device *device = event->device;
  float ms = 0;
  if (earlier->device != device)
    return cg_fail(err, "cannot time work that begins on %s and ends on %s",
                   earlier->device->card->id, device->card->id);
  if (!cg_enter(device, err)) return false;
  CUresult code = device->cu->EventSynchronize(event->handle);
  if (cg_failure_pending(&device->stream)) code = cg_wait(&device->stream);
  if (!code)
    code = device->cu->EventElapsedTime(&ms, earlier->handle, event->handle);
  *seconds = ms * 1e-3;
  return cg_finish(device, code, "time an event", err);
}

void cg_event_close(cg_Event *event) {
  cg_Error ignored;
  if (event->handle && cg_enter(event->device, &ignored)) {
    event->device->cu->EventDestroy(event->handle);
    cg_leave(event->device);
  }
  event->handle = NULL;
}
