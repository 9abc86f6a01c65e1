/* The driver's waits ignore signals, so we ask it again and again instead. */
#include "runtime/poll.h"

/* In seconds. Watching for Ctrl-C takes system calls, and a nap may overrun the
 * work, so each begins only when its cost is lost in the time already spent. */
#define WATCH_AFTER 0.001
#define NAP_AFTER 0.1

/* The CPU device runs its work inside its waits, and sees Ctrl-C by itself. */
static bool can_poll(const cg_Driver *cu) {
  return cu->has_graphs && !cu->in_system_memory;
}

CUresult cg_poll(CUresult (*ask)(void *about), void *about) {
  CUresult code = ask(about);
  if (code != CU_NOT_READY) return code;
  double start = os_now();
  while (code == CU_NOT_READY && os_now() - start < WATCH_AFTER)
    code = ask(about);
  if (code != CU_NOT_READY) return code;
  unsigned before = os_watch_interrupts();
  while ((code = ask(about)) == CU_NOT_READY && os_interrupts() == before)
    if (os_now() - start > NAP_AFTER) os_nap();
  os_unwatch_interrupts();
  return code == CU_NOT_READY ? CU_INTERRUPTED : code;
}

/* The question is about the event if there is one, and else about the stream.
 */
typedef struct {
  const cg_Driver *cu;
  CUstream stream;
  CUevent event;
} Work;

static CUresult ask_driver(void *about) {
  const Work *w = about;
  return w->event ? w->cu->EventQuery(w->event) : w->cu->StreamQuery(w->stream);
}

static CUresult poll(const cg_Driver *cu, CUstream stream, CUevent event) {
  return cg_poll(ask_driver, &(Work){cu, stream, event});
}

/* After the poll, the driver's own wait would add a sixth to a short one. But
 * only that is sure to flush what kernels print, a failed assertion included,
 * and to shrink the pool to a host's quota. */
static CUresult wait_for(const cg_Device *device, CUstream stream,
                         CUevent event) {
  const cg_Driver *cu = device->cu;
  if (can_poll(cu)) {
    CUresult code = poll(cu, stream, event);
    if (code == CU_INTERRUPTED ||
        (!code && !device->may_print && !device->session->quota))
      return code;
  }
  return event ? cu->EventSynchronize(event) : cu->StreamSynchronize(stream);
}

CUresult cg_wait_for_stream(const cg_Stream *stream) {
  return wait_for(stream->device, stream->handle, NULL);
}

CUresult cg_wait_for_event(const cg_Device *device, CUevent event) {
  return wait_for(device, NULL, event);
}

bool cg_poll_stream(const cg_Stream *stream) {
  const cg_Driver *cu = stream->device->cu;
  return !can_poll(cu) || cg_stream_status(stream) ||
         poll(cu, stream->handle, NULL) != CU_INTERRUPTED;
}

bool cg_poll_device(cg_Device *device, cg_Error *err) {
  cg_Error ignored;
  if (!device->context || !cg_enter(device, &ignored)) return true;
  const cg_Stream *s = &device->stream;
  while (s && cg_poll_stream(s)) s = s->next;
  return cg_finish(device, s ? CU_INTERRUPTED : CU_SUCCESS,
                   "wait for the device", err);
}
