/* Stream capture, and the calls that it forbids. A graph is the work of all the
 * streams that joined the capture, in the order in which it was queued. */
#include <stdlib.h>

#include "cpu/api/context.h"

/* A graph never changes once it is captured, so a CUgraphExec is only another
 * reference to it. */
struct CUgraph_st {
  cpu_Queue queue;
  unsigned refs;
};

typedef struct cpu_Capture {
  CUstream members[CPU_MAX_CAPTURING];  /* The origin first; NULL if gone. */
  cpu_Point reached[CPU_MAX_CAPTURING]; /* How far each member has got. */
  uint32_t count;
  os_Thread thread;
  int mode;
  bool spoiled;
  CUgraph graph;
} cpu_Capture;

static _Thread_local int thread_mode = CU_CAPTURE_GLOBAL;

CUresult cpu_spoil(cpu_Capture *capture, CUresult code) {
  capture->spoiled = true;
  return code;
}

CUresult cpu_check_unsafe(void) {
  CUresult code = cpu_context() ? CU_SUCCESS : CU_INVALID_CONTEXT;
  if (code || thread_mode == CU_CAPTURE_RELAXED) return code;
  for (CUstream s = cpu_context()->streams; s; s = s->next) {
    cpu_Capture *c = s->capture;
    if (!c || c->mode == CU_CAPTURE_RELAXED) continue;
    if (os_is_this_thread(c->thread) ||
        (c->mode == CU_CAPTURE_GLOBAL && thread_mode == CU_CAPTURE_GLOBAL))
      code = cpu_spoil(c, CU_CAPTURE_UNSUPPORTED);
  }
  return code;
}

CUresult cpu_ThreadExchangeStreamCaptureMode(int *mode) {
  int previous = thread_mode;
  thread_mode = *mode;
  *mode = previous;
  return CU_SUCCESS;
}

CUresult cpu_capture_work(CUstream stream, const cpu_Work *work) {
  cpu_Capture *c = stream->capture;
  if (c->spoiled) return CU_CAPTURE_INVALIDATED;
  if (!cpu_append(&c->graph->queue, work))
    return cpu_spoil(c, CU_OUT_OF_MEMORY);
  c->reached[stream->member].items[stream->member]++;
  return CU_SUCCESS;
}

cpu_Point cpu_capture_point(CUstream stream) {
  return stream->capture ? stream->capture->reached[stream->member]
                         : (cpu_Point){0};
}

cpu_Capture *cpu_capture_of(CUcontext context, const cpu_Point *point) {
  for (CUstream s = context->streams; s; s = s->next)
    if (s->capture && s->capture->reached[0].capture == point->capture)
      return s->capture;
  return NULL;
}

static void add_member(cpu_Capture *c, CUstream stream, uint64_t serial) {
  stream->capture = c;
  stream->member = c->count++;
  c->members[stream->member] = stream;
  c->reached[stream->member].capture = serial;
}

CUresult cpu_capture_join(CUstream stream, const cpu_Point *point) {
  cpu_Capture *c = cpu_capture_of(stream->context, point);
  if (!c) return CU_INVALID_VALUE;
  if (stream->capture && stream->capture != c)
    return cpu_spoil(c, cpu_spoil(stream->capture, CU_CAPTURE_MERGE));
  if (!stream->capture && c->count == CPU_MAX_CAPTURING)
    return cpu_spoil(c, CU_NOT_SUPPORTED);
  if (!stream->capture) add_member(c, stream, point->capture);
  uint32_t *items = c->reached[stream->member].items;
  for (uint32_t i = 0; i < c->count; i++)
    if (items[i] < point->items[i]) items[i] = point->items[i];
  return CU_SUCCESS;
}

CUresult cpu_StreamBeginCapture(CUstream stream, int mode) {
  CUresult code = stream ? cpu_check_stream(stream) : CU_CAPTURE_UNSUPPORTED;
  if (code) return code;
  if (stream->capture) return CU_ILLEGAL_STATE;
  cpu_Capture *c = calloc(1, sizeof *c);
  if (!c || !(c->graph = calloc(1, sizeof *c->graph))) {
    free(c);
    return CU_OUT_OF_MEMORY;
  }
  c->graph->refs = 1;
  c->thread = os_thread();
  c->mode = mode;
  add_member(c, stream, ++stream->context->captures);
  return CU_SUCCESS;
}

static void end(cpu_Capture *c) {
  for (uint32_t i = 0; i < c->count; i++)
    if (c->members[i]) c->members[i]->capture = NULL;
  if (c->graph) cpu_GraphDestroy(c->graph);
  free(c);
}

void cpu_capture_abandon(CUstream stream) {
  if (stream->capture && stream->member == 0)
    end(stream->capture);
  else if (stream->capture)
    stream->capture->members[stream->member] = NULL;
}

CUresult cpu_StreamEndCapture(CUstream stream, CUgraph *graph) {
  CUresult code = cpu_check_stream(stream);
  *graph = NULL;
  if (code) return code;
  cpu_Capture *c = stream->capture;
  if (!c) return CU_ILLEGAL_STATE;
  if (stream->member != 0) return cpu_spoil(c, CU_CAPTURE_UNMATCHED);
  if (c->mode != CU_CAPTURE_RELAXED && !os_is_this_thread(c->thread))
    code = CU_CAPTURE_WRONG_THREAD;
  if (!code && c->spoiled) code = CU_CAPTURE_INVALIDATED;
  for (uint32_t i = 1; !code && i < c->count; i++)
    if (c->reached[0].items[i] < c->reached[i].items[i])
      code = CU_CAPTURE_UNJOINED;
  if (!code) *graph = c->graph, c->graph = NULL;
  end(c);
  return code;
}

CUresult cpu_StreamIsCapturing(CUstream stream, int *status) {
  CUresult code = cpu_check_stream(stream);
  if (!code) *status = stream->capture ? 1 + stream->capture->spoiled : 0;
  return code;
}

CUresult cpu_GraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph,
                                       unsigned long long flags) {
  (void)flags; /* They concern allocations, which no graph here has. */
  graph->refs++;
  *exec = (CUgraphExec)graph;
  return CU_SUCCESS;
}

CUresult cpu_GraphLaunch(CUgraphExec exec, CUstream stream) {
  CUresult code = cpu_check_stream(stream);
  if (!code && stream->capture) return CU_CAPTURE_UNSUPPORTED;
  const cpu_Work *work = ((CUgraph)exec)->queue.first;
  for (; !code && work; work = work->next) code = cpu_enqueue(stream, work);
  return code;
}

CUresult cpu_GraphDestroy(CUgraph graph) {
  if (--graph->refs > 0) return CU_SUCCESS;
  cpu_clear(&graph->queue);
  free(graph);
  return CU_SUCCESS;
}

CUresult cpu_GraphExecDestroy(CUgraphExec exec) {
  return cpu_GraphDestroy((CUgraph)exec);
}
