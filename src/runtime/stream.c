/* Making streams, ending their epochs, and waiting for points in them. */
#include "runtime/stream.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/failure.h"
#include "runtime/poll.h"

static void begin_epoch(cg_Stream *stream) {
  stream->epoch = ++stream->device->epochs;
  stream->used = false;
  stream->unmarked.epoch = 0;
}

static bool is_free(cg_Stream *s) {
  return s->refs == 0 && s != s->device->session->current &&
         s->device->cu->StreamQuery(s->handle) == CU_SUCCESS &&
         cg_wait(s) == CU_SUCCESS;
}

static CUresult create(cg_Device *device, cg_Stream **out) {
  cg_Stream *s = calloc(1, sizeof *s);
  CUresult code =
      s ? device->cu->StreamCreate(&s->handle, CU_STREAM_NON_BLOCKING)
        : CU_OUT_OF_MEMORY;
  if (code) {
    free(s);
    return code;
  }
  s->device = device;
  s->number = ++device->nstreams;
  s->next = device->stream.next;
  begin_epoch(*out = device->stream.next = s);
  return CU_SUCCESS;
}

cg_Stream *cg_stream_open(cg_Device *device, cg_Error *err) {
  if (!cg_has_graphs(device, err) || !cg_enter(device, err)) return NULL;
  cg_Stream *s = device->stream.next;
  while (s && !is_free(s)) s = s->next;
  CUresult code = s ? CU_SUCCESS : create(device, &s);
  return cg_finish(device, code, "make a stream", err) ? s : NULL;
}

/* After a wait for the whole stream has given 'code'. */
static CUresult conclude(cg_Stream *stream, CUresult code) {
  if (!code) stream->launched = 0;
  code = cg_verdict(stream, stream->device->serial, code);
  if (code) return code;
  stream->finished = stream->epoch;
  stream->exported = 0;
  memset(stream->horizons, 0, sizeof stream->horizons);
  begin_epoch(stream);
  return CU_SUCCESS;
}

CUresult cg_wait(cg_Stream *stream) {
  CUresult code = cg_stream_status(stream);
  if (code) return code;
  return conclude(stream,
                  stream->device->cu->StreamSynchronize(stream->handle));
}

static CUresult wait_interruptibly(cg_Stream *stream) {
  CUresult code = cg_stream_status(stream);
  return code ? code : conclude(stream, cg_wait_for_stream(stream));
}

static cg_Mark present(const cg_Stream *stream) {
  return (cg_Mark){stream->epoch, stream->device->serial, NULL};
}

static CUresult add_mark(cg_Stream *stream, cg_Mark end) {
  const cg_Driver *cu = stream->device->cu;
  cg_Mark *mark = &stream->marks[stream->marked % CG_MARKS];
  CUresult code = cg_stream_status(stream);
  if (!code && !mark->event) {
    CUevent event = NULL;
    if (!(code = cu->EventCreate(&event, CU_EVENT_NO_TIMING)))
      mark->event = event;
  }
  if (!code) code = cu->EventRecord(mark->event, stream->handle);
  if (code) return code;
  *mark = (cg_Mark){end.epoch, end.serial, mark->event};
  stream->marked++;
  return CU_SUCCESS;
}

static CUresult end_epoch(cg_Stream *stream) {
  CUresult code = add_mark(stream, present(stream));
  if (!code) begin_epoch(stream);
  return code;
}

/* The first mark at a point or after it. */
static CUresult find_mark(cg_Point point, const cg_Mark **mark) {
  cg_Stream *s = point.stream;
  for (uint64_t i = s->marked; i < s->marked + CG_MARKS; i++)
    if ((*mark = &s->marks[i % CG_MARKS])->epoch >= point.epoch)
      return CU_SUCCESS;
  *mark = &s->marks[s->marked % CG_MARKS];
  return end_epoch(s);
}

CUresult cg_reach(cg_Point point, cg_Patience patience) {
  cg_Stream *stream = point.stream;
  const cg_Driver *cu = stream->device->cu;
  const cg_Mark *mark;
  if (cg_is_past(point)) return CU_SUCCESS;
  CUresult code = find_mark(point, &mark);
  if (code) return code;
  if (patience == CG_INTERRUPTIBLY)
    code = cg_wait_for_event(stream->device, mark->event);
  else if (patience == CG_WAIT || !cu->has_graphs)
    code = cu->EventSynchronize(mark->event);
  else
    code = cu->EventQuery(mark->event);
  if (code != CU_NOT_READY) code = cg_verdict(stream, mark->serial, code);
  if (!code) stream->finished = mark->epoch;
  return code;
}

void cg_streams_close(cg_Device *device, bool entered) {
  const cg_Driver *cu = device->cu;
  if (entered && device->recorder) cu->StreamDestroy(device->recorder);
  device->recorder = NULL;
  for (cg_Stream *s = &device->stream; entered && s; s = s->next) {
    for (int i = 0; i < CG_MARKS; i++)
      if (s->marks[i].event) cu->EventDestroy(s->marks[i].event);
    if (s->handle && !s->borrowed) cu->StreamDestroy(s->handle);
  }
  for (cg_Stream *s; (s = device->stream.next); free(s))
    device->stream.next = s->next;
}

bool cg_not_captured(cg_Stream *stream, const char *action, cg_Error *err) {
  return !stream->borrowed ||
         (cg_enter(stream->device, err) &&
          cg_finish(stream->device, cg_stream_status(stream), action, err));
}

bool cg_may_wait(cg_Stream *stream, const char *action, cg_Error *err) {
  if (stream->device->session->recording)
    return cg_fail(err,
                   "cannot %s inside cg.record, whose work only runs when the "
                   "graph is called; do that before or after",
                   action);
  return cg_not_captured(stream, action, err);
}

bool cg_sync(cg_Stream *stream, cg_Error *err) {
  const char *action = "wait for the device";
  return cg_may_wait(stream, action, err) && cg_enter(stream->device, err) &&
         cg_finish(stream->device, wait_interruptibly(stream), action, err);
}

bool cg_await(cg_Point point, cg_Error *err) {
  cg_Device *device = point.stream->device;
  return cg_is_past(point) ||
         (cg_enter(device, err) &&
          cg_finish(device, cg_reach(point, CG_INTERRUPTIBLY),
                    "wait for the device", err));
}

bool cg_before_exchange(cg_Device *device, cg_Error *err) {
  return !device->abandoned.stream || cg_await(device->abandoned, err);
}

bool cg_after_exchange(cg_Stream *stream, cg_Error *err) {
  if (cg_sync(stream, err)) return true;
  if (err->code != CU_INTERRUPTED) return false;
  stream->device->abandoned = cg_now(stream);
  cg_end_epoch(stream);
  return false;
}

bool cg_settle(cg_Device *device) {
  cg_Error ignored;
  if (!device->context || !cg_enter(device, &ignored)) return true;
  bool free_to_wait = true;
  for (cg_Stream *s = &device->stream; s; s = s->next) {
    CUresult code = cg_wait(s);
    if (!device->cu->has_diagnosis && code != CU_CHECK_FAILED)
      cg_check(device, code, "",
               &ignored); /* A fault marks the card as lost. */
    free_to_wait &= code != CU_HOST_CAPTURING;
  }
  cg_leave(device);
  return free_to_wait;
}

/* Whether we have queued work that no wait has covered. */
static bool has_work(const cg_Stream *s) {
  const cg_Mark *last = &s->marks[(s->marked + CG_MARKS - 1) % CG_MARKS];
  return s->used || s->launched || s->unmarked.epoch ||
         last->epoch > s->finished;
}

/* Only the driver knows what the host has queued. */
static bool has_hosts_work(const cg_Stream *s) {
  const cg_Driver *cu = s->device->cu;
  cg_Error ignored;
  if (!s->borrowed || !cu->has_graphs || !cg_enter(s->device, &ignored))
    return false;
  bool busy = cg_stream_status(s) || cu->StreamQuery(s->handle) == CU_NOT_READY;
  cg_leave(s->device);
  return busy;
}

bool cg_is_settled(cg_Device *device) {
  for (const cg_Stream *s = &device->stream; s; s = s->next)
    if (has_work(s) || has_hosts_work(s)) return false;
  return true;
}

void cg_note_following(cg_Stream *stream, const cg_Stream *other,
                       uint64_t serial) {
  for (int i = 0; i < CG_SLOTS && i <= stream->device->nstreams; i++) {
    bool all = i == cg_stream_slot(other) || other->horizons[i] > serial;
    uint64_t horizon = all ? serial : other->horizons[i];
    if (horizon > stream->horizons[i]) stream->horizons[i] = horizon;
  }
}

bool cg_follow(cg_Stream *stream, cg_Point point, cg_Error *err) {
  const char *action = "order two streams";
  cg_Device *device = stream->device, *source = point.stream->device;
  cg_Point *last = &stream->followed[point.stream->number % CG_MARKS];
  const cg_Mark *mark;
  if (point.stream == stream || cg_is_past(point) ||
      (last->stream == point.stream && last->epoch >= point.epoch))
    return true;
  if (!cg_enter(device, err)) return false;
  bool marked = cg_check(device, cg_stream_status(stream), action, err) &&
                cg_enter(source, err) &&
                cg_finish(source, find_mark(point, &mark), action, err);
  CUresult code =
      marked ? device->cu->StreamWaitEvent(stream->handle, mark->event, 0)
             : CU_SUCCESS;
  if (!cg_finish(device, code, action, err) || !marked) return false;
  *last = (cg_Point){point.stream, mark->epoch};
  if (source == device) {
    cg_note_following(stream, point.stream, mark->serial);
  } else {
    point.stream->exported = mark->serial;
    device->session->has_exported = true;
  }
  return true;
}

bool cg_follow_all(cg_Stream *stream, cg_Error *err) {
  for (cg_Stream *s = &stream->device->stream; s; s = s->next)
    if (!cg_follow(stream, cg_now(s), err)) return false;
  return true;
}

/* After a failure here, the first that waits for the epoch will mark it. */
void cg_end_epoch(cg_Stream *stream) {
  cg_Error ignored;
  if (!(stream->used || stream->unmarked.epoch) ||
      !cg_enter(stream->device, &ignored))
    return;
  end_epoch(stream);
  cg_leave(stream->device);
}

void cg_end_epoch_lazily(cg_Stream *stream) {
  cg_Mark ended = present(stream);
  begin_epoch(stream);
  stream->unmarked = ended;
}

void cg_mark_late(cg_Stream *stream) {
  cg_Error ignored;
  if (!cg_enter(stream->device, &ignored)) return;
  add_mark(stream, stream->unmarked);
  stream->unmarked.epoch = 0;
  cg_leave(stream->device);
}
