/* Streams. Work runs only once something waits for it, which is the latest that
 * a GPU might run it. So a missing wait shows here every time. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/api/context.h"

enum { MAX_QUEUED = 1024 }; /* A real driver also blocks on a full queue. */

CUresult cpu_check_stream(CUstream stream) {
  if (!cpu_context()) return CU_INVALID_CONTEXT;
  return stream && stream->context == cpu_context() ? CU_SUCCESS
                                                    : CU_INVALID_HANDLE;
}

bool cpu_append(cpu_Queue *queue, const cpu_Work *work) {
  cpu_Work *copy = malloc(work->size);
  if (!copy) return false;
  memcpy(copy, work, work->size);
  copy->next = NULL;
  *(queue->first ? &queue->last->next : &queue->first) = copy;
  queue->last = copy;
  queue->count++;
  return true;
}

static cpu_Work *take(cpu_Queue *queue) {
  cpu_Work *work = queue->first;
  if (work) queue->first = work->next, queue->count--;
  return work;
}

void cpu_clear(cpu_Queue *queue) {
  while (queue->first) free(take(queue));
}

CUresult cpu_enqueue(CUstream stream, const cpu_Work *work) {
  CUresult code = cpu_check_stream(stream);
  if (code) return code;
  if (stream->capture) return cpu_capture_work(stream, work);
  if (stream->queue.count >= MAX_QUEUED) cpu_drain(stream, NULL);
  if (!cpu_append(&stream->queue, work)) return CU_OUT_OF_MEMORY;
  if (stream->context->heap.eager) cpu_drain(stream, NULL);
  return CU_SUCCESS;
}

void cpu_drain(CUstream stream, const bool *until) {
  while (stream->queue.first && !(until && *until)) {
    cpu_Work *work = take(&stream->queue);
    work->run(work, stream);
    free(work);
  }
  if (stream->watching) os_unwatch_interrupts();
  stream->watching = false;
}

void cpu_drain_all(CUcontext context) {
  for (CUstream s = context->streams; s; s = s->next) cpu_drain(s, NULL);
}

void cpu_fail_stream(CUstream stream, const cpu_Report *report) {
  if (report->code == CU_INTERRUPTED || report->code == CU_LAUNCH_TIMEOUT)
    stream->stop = report->code;
  if (stream->fault.code)
    stream->failed++;
  else
    stream->fault = *report;
}

void cpu_inherit_failure(CUstream stream, CUstream from) {
  if (stream == from || !from->fault.code) return;
  cpu_fail_stream(stream, &from->fault);
  if (from->stop) stream->stop = from->stop;
  stream->failed += from->failed;
  stream->dropped += from->dropped;
  from->failed = from->dropped = 0;
  from->fault.code = from->stop = CU_SUCCESS;
}

CUresult cpu_StreamCreate(CUstream *stream, unsigned flags) {
  CUcontext context = cpu_context();
  if (!context) return CU_INVALID_CONTEXT;
  if (flags & ~CU_STREAM_NON_BLOCKING) return CU_INVALID_VALUE;
  if (!(*stream = calloc(1, sizeof **stream))) return CU_OUT_OF_MEMORY;
  (*stream)->context = context;
  (*stream)->next = context->streams;
  context->streams = *stream;
  return CU_SUCCESS;
}

CUresult cpu_StreamDestroy(CUstream stream) {
  CUresult code = cpu_check_stream(stream);
  if (code) return code;
  cpu_capture_abandon(stream);
  cpu_drain(stream, NULL);
  CUstream *link = &stream->context->streams;
  while (*link != stream) link = &(*link)->next;
  *link = stream->next;
  free(stream);
  return CU_SUCCESS;
}

CUresult cpu_stream_status(CUstream stream) {
  return stream->stop ? stream->stop : stream->fault.code;
}

CUresult cpu_StreamSynchronize(CUstream stream) {
  CUresult code = cpu_check_stream(stream);
  if (!code && stream->capture)
    code = cpu_spoil(stream->capture, CU_CAPTURE_UNSUPPORTED);
  if (!code) code = cpu_check_unsafe();
  if (code) return code;
  cpu_drain(stream, NULL);
  return cpu_stream_status(stream);
}

/* Nothing runs unless it is waited for, so asking counts as waiting. */
CUresult cpu_StreamQuery(CUstream stream) {
  return cpu_StreamSynchronize(stream);
}

CUresult cpu_StreamSetChecks(CUstream stream, bool checking,
                             double time_limit) {
  CUresult code = cpu_check_stream(stream);
  if (code) return code;
  stream->checking = checking;
  stream->time_limit = time_limit;
  return CU_SUCCESS;
}

CUresult cpu_TakeReport(CUstream stream, CUresult code, char *text,
                        size_t size) {
  cpu_Report *report = &stream->context->refusal;
  if (code != report->code) {
    if (code != cpu_stream_status(stream)) return CU_NOT_FOUND;
    report = &stream->fault;
    if (stream->failed)
      cg_append(report, "\n  later launches that failed too: %u",
                stream->failed);
    if (stream->dropped)
      cg_append(report, "\n  later launches that were dropped: %u",
                stream->dropped);
    stream->failed = stream->dropped = 0;
    stream->stop = CU_SUCCESS;
  }
  snprintf(text, size, "%s", report->text);
  report->code = CU_SUCCESS;
  return CU_SUCCESS;
}
