/* A script's events: placing them, and waiting for them. */
#include "runtime/event.h"

#include <stdlib.h>

#include "runtime/failure.h"
#include "runtime/poll.h"
#include "runtime/stream.h"

static CUresult add_spare(cg_Device *device) {
  cg_Event *e = calloc(1, sizeof *e);
  CUresult code = e ? device->cu->EventCreate(&e->handle, 0) : CU_OUT_OF_MEMORY;
  if (code) {
    free(e);
    return code;
  }
  e->next = device->events;
  device->events = device->spare_events = e;
  return CU_SUCCESS;
}

cg_Event *cg_event_place(cg_Stream *stream, cg_Error *err) {
  cg_Device *device = stream->device;
  bool in_graph = device->session->recording;
  if (!cg_enter(device, err)) return NULL;
  CUresult code = device->spare_events ? CU_SUCCESS : add_spare(device);
  cg_Event *e = device->spare_events;
  if (!code && !in_graph) code = cg_stream_status(stream);
  if (!code && !in_graph)
    code = device->cu->EventRecord(e->handle, stream->handle);
  if (!cg_finish(device, code, "place an event", err) || code) return NULL;
  device->spare_events = e->next_spare;
  e->stream = stream;
  e->serial = device->serial;
  e->in_graph = in_graph;
  return e;
}

static bool check_real(const cg_Event *event, cg_Error *err) {
  return !event->in_graph ||
         cg_fail(err, "the event was made inside cg.record, and only serves "
                      "stream:wait there; make one after calling the graph");
}

static bool enter(const cg_Event *event, cg_Error *err) {
  return cg_may_wait(event->stream, "wait for an event", err) &&
         check_real(event, err) && cg_enter(event->stream->device, err);
}

bool cg_event_done(const cg_Event *event, bool *done, cg_Error *err) {
  cg_Device *device = event->stream->device;
  if (!cg_has_graphs(device, err) || !enter(event, err)) return false;
  CUresult code = device->cu->EventQuery(event->handle);
  *done = code != CU_NOT_READY;
  return cg_finish(device,
                   *done ? cg_verdict(event->stream, event->serial, code)
                         : CU_SUCCESS,
                   "query an event", err);
}

bool cg_event_sync(const cg_Event *event, cg_Error *err) {
  cg_Device *device = event->stream->device;
  if (!enter(event, err)) return false;
  CUresult code = cg_verdict(event->stream, event->serial,
                             cg_wait_for_event(device, event->handle));
  if (!code && device->gate == event) device->gate = NULL;
  return cg_finish(device, code, "wait for an event", err);
}

bool cg_event_watch(cg_Event *event, cg_Error *err) {
  cg_Device *device = event->stream->device;
  if (event->bell) return true;
  if (!cg_has_graphs(device, err) || !enter(event, err)) return false;
  event->bell = cg_bell_after(device, event->handle, err);
  cg_leave(device);
  return event->bell != NULL;
}

bool cg_event_since(const cg_Event *event, const cg_Event *earlier,
                    double *seconds, cg_Error *err) {
  cg_Device *device = event->stream->device;
  float ms = 0;
  if (earlier->stream->device != device)
    return cg_fail(err, "cannot time work that begins on %s and ends on %s",
                   earlier->stream->device->card->id, device->card->id);
  if (!cg_event_sync(earlier, err) || !cg_event_sync(event, err) ||
      !cg_enter(device, err))
    return false;
  CUresult code =
      device->cu->EventElapsedTime(&ms, earlier->handle, event->handle);
  *seconds = ms * 1e-3;
  return cg_finish(device, code, "time an event", err);
}

/* A graph's work already runs in order. Across devices, the CPU waits. */
bool cg_event_precede(const cg_Event *event, cg_Stream *stream, cg_Error *err) {
  cg_Device *device = stream->device;
  if (device->session->recording)
    return event->in_graph ||
           cg_fail(err, "a graph cannot wait for an event from outside it; "
                        "wait before calling the graph");
  if (event->stream->device != device) return cg_event_sync(event, err);
  if (!check_real(event, err) || !cg_has_graphs(device, err) ||
      !cg_enter(device, err))
    return false;
  cg_note_following(stream, event->stream, event->serial);
  CUresult code = cg_stream_status(stream);
  if (!code)
    code = device->cu->StreamWaitEvent(stream->handle, event->handle, 0);
  return cg_finish(device, code, "order two streams", err);
}

void cg_event_release(cg_Event *event) {
  cg_Device *device = event->stream->device;
  if (device->gate == event) device->gate = NULL;
  if (event->bell) cg_bell_release(device, event->bell);
  event->bell = NULL;
  event->next_spare = device->spare_events;
  device->spare_events = event;
}

void cg_events_close(cg_Device *device, bool entered) {
  cg_bells_close(device, entered);
  while (device->events) {
    cg_Event *e = device->events;
    device->events = e->next;
    if (entered) device->cu->EventDestroy(e->handle);
    free(e);
  }
}
