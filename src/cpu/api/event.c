/* Events. Placing one in a stream adds a mark to the stream's queue. */
#include <stdlib.h>

#include "cpu/api/context.h"

/* One placing of an event. Waits keep it even if the event is placed again. */
typedef struct {
  unsigned refs;
  bool done, polled;
  bool failed; /* Some work before the mark has failed. */
  double time;
  CUstream stream; /* It may be destroyed once the mark is done. */
} Mark;

struct CUevent_st {
  Mark *mark;      /* NULL until the event is placed outside a capture. */
  cpu_Point point; /* Where it was placed in a capture, if it was. */
  unsigned flags;
};

typedef struct {
  cpu_Work work;
  Mark *mark;
} Marking;

static void drop(Mark *mark) {
  if (mark && --mark->refs == 0) free(mark);
}

static void reach(cpu_Work *work, CUstream stream) {
  Mark *mark = ((Marking *)work)->mark;
  mark->failed = cpu_stream_status(stream) != CU_SUCCESS;
  mark->done = true;
  mark->time = os_now();
  drop(mark);
}

/* Runs the work before a mark. Gives the mark's stream if that work failed and
 * the stream still exists, and otherwise NULL. */
static CUstream run_to(CUcontext context, Mark *mark) {
  CUstream s = context->streams;
  if (!mark->done) cpu_drain(mark->stream, &mark->done);
  while (s && s != mark->stream) s = s->next;
  return mark->failed ? s : NULL;
}

static void await(cpu_Work *work, CUstream stream) {
  Mark *mark = ((Marking *)work)->mark;
  CUstream awaited = run_to(stream->context, mark);
  if (awaited) cpu_inherit_failure(stream, awaited);
  drop(mark);
}

static CUresult enqueue(CUstream stream, Mark *mark,
                        void (*run)(cpu_Work *, CUstream)) {
  Marking marking = {{NULL, sizeof marking, run}, mark};
  mark->refs++;
  CUresult code = cpu_enqueue(stream, &marking.work);
  if (code) mark->refs--;
  return code;
}

CUresult cpu_EventCreate(CUevent *event, unsigned flags) {
  if (!cpu_context()) return CU_INVALID_CONTEXT;
  if (!(*event = calloc(1, sizeof **event))) return CU_OUT_OF_MEMORY;
  (*event)->flags = flags;
  return CU_SUCCESS;
}

CUresult cpu_EventDestroy(CUevent event) {
  if (!event) return CU_INVALID_HANDLE;
  drop(event->mark);
  free(event);
  return CU_SUCCESS;
}

CUresult cpu_EventRecord(CUevent event, CUstream stream) {
  CUresult code = cpu_check_stream(stream);
  if (code) return code;
  drop(event->mark);
  event->mark = NULL;
  event->point = cpu_capture_point(stream);
  if (stream->capture) return CU_SUCCESS;
  if (!(event->mark = malloc(sizeof(Mark)))) return CU_OUT_OF_MEMORY;
  *event->mark = (Mark){.refs = 1, .stream = stream};
  code = enqueue(stream, event->mark, reach);
  if (code) event->mark->done = true;
  return code;
}

CUresult cpu_StreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  CUresult code = flags ? CU_NOT_SUPPORTED : cpu_check_stream(stream);
  if (code) return code;
  if (event->point.capture) return cpu_capture_join(stream, &event->point);
  if (!event->mark) return CU_SUCCESS;
  if (stream->capture) return cpu_spoil(stream->capture, CU_CAPTURE_ISOLATION);
  return enqueue(stream, event->mark, await);
}

CUresult cpu_EventSynchronize(CUevent event) {
  CUcontext context = cpu_context();
  if (!context) return CU_INVALID_CONTEXT;
  if (event->point.capture) {
    struct cpu_Capture *capture = cpu_capture_of(context, &event->point);
    return capture ? cpu_spoil(capture, CU_CAPTURED_EVENT) : CU_INVALID_VALUE;
  }
  CUresult code = cpu_check_unsafe();
  Mark *mark = event->mark;
  if (code || !mark) return code;
  CUstream stream = run_to(context, mark);
  return stream ? cpu_stream_status(stream) : CU_SUCCESS;
}

/* Nothing runs unless it is waited for, so asking again counts as waiting. */
CUresult cpu_EventQuery(CUevent event) {
  Mark *mark = event->mark;
  if (!mark || mark->done || mark->polled) return cpu_EventSynchronize(event);
  mark->polled = true;
  return CU_NOT_READY;
}

CUresult cpu_EventElapsedTime(float *ms, CUevent from, CUevent to) {
  if (!from->mark || !to->mark ||
      (from->flags | to->flags) & CU_EVENT_NO_TIMING)
    return CU_INVALID_HANDLE;
  if (!from->mark->done || !to->mark->done) return CU_NOT_READY;
  *ms = (float)(1e3 * (to->mark->time - from->mark->time));
  return CU_SUCCESS;
}
