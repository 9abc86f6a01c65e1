/* Queueing a launch that has been prepared. */
#include "kernel/kernel.h"
#include "runtime/graph.h"

static CUresult enqueue(const cg_Launch *l, const cg_Kernel *k,
                        cg_Stream *stream) {
  const int64_t *grid = l->plan.grid, *block = l->plan.block;
  /* The driver takes one buffer faster than a list of addresses. It would also
   * read an address for each parameter that the code has, and so overrun a list
   * that is too short. So parameters that only the user has declared always go
   * as a buffer. */
  bool by_address = k->confirmed && (k->misplaced || k->size == 0);
  size_t size = k->size;
  void *buffer[] = {CU_LAUNCH_BUFFER, k->values, CU_LAUNCH_BUFFER_SIZE, &size,
                    NULL};
  CUresult code = stream->device->cu->LaunchKernel(
      l->function, (unsigned)grid[0], (unsigned)grid[1], (unsigned)grid[2],
      (unsigned)block[0], (unsigned)block[1], (unsigned)block[2], l->shared,
      cg_queue(stream), by_address ? k->slots : NULL,
      by_address ? NULL : buffer);
  if (!code) cg_note_launch(stream, k->entry.name);
  return code;
}

/* The driver wants the function's context to be current. No capture forbids a
 * launch, so this hot path saves cg_enter's changes of the capture mode. */
static CUresult enqueue_in_context(const cg_Launch *l, const cg_Kernel *k,
                                   cg_Stream *stream) {
  const cg_Device *device = stream->device;
  const cg_Driver *cu = device->cu;
  CUcontext popped;
  CUresult code = cu->CtxPushCurrent(device->context);
  if (code) return code;
  if (cu->has_diagnosis)
    cu->StreamSetChecks(cg_queue(stream), device->session->checking,
                        device->time_limit);
  code = enqueue(l, k, stream);
  cu->CtxPopCurrent(&popped);
  return code;
}

bool cg_launch(const cg_Launch *l, const cg_Kernel *k, cg_Stream *stream,
               cg_Error *err) {
  cg_Device *device = stream->device;
  if (!cg_usable(device, err)) return false;
  if (cg_plan_is_empty(&l->plan)) {
    cg_end_overwrites(device, false);
    return true;
  }
  cg_Graph *recording = device->session->recording;
  if (recording
          ? !cg_hold_launch(recording, k->module, err)
          : k->module->variables && !cg_touch_variables(k->module, stream, err))
    return false;
  cg_before_kernel(stream);
  CUresult code = enqueue_in_context(l, k, stream);
  cg_end_overwrites(device, !code);
  return !code || cg_check(device, code,
                           cg_text("launch '%s'", k->entry.name).text, err);
}
