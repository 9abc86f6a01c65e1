/* Each bell waits on a stream of its own. On the event's stream, it would ring
 * only after all the work that has been queued since, and hold up what follows.
 */
#include "runtime/bell.h"

#include <stdlib.h>

#include "runtime/poll.h"

static void destroy(cg_Bell *bell) {
  os_close_bell(bell->descriptor);
  free(bell);
}

/* This runs on a thread of the driver's. After a fault it may run later than
 * cg_bells_close does, so whichever of the two comes last destroys the bell. */
static void ring(CUstream stream, CUresult status, void *data) {
  cg_Bell *bell = data;
  (void)stream, (void)status;
  os_ring_bell(bell->descriptor);
  if (!atomic_exchange(&bell->awaited, false)) destroy(bell);
}

static cg_Bell *find_spare(cg_Device *device, cg_Error *err) {
  cg_Bell *bell = device->bells;
  while (bell && (bell->taken || bell->awaited)) bell = bell->next;
  if (bell) {
    os_hush_bell(bell->descriptor);
    return bell;
  }
  if (!(bell = cg_new(1, sizeof *bell, err))) return NULL;
  if (!os_open_bell(&bell->descriptor, err)) {
    free(bell);
    return NULL;
  }
  bell->next = device->bells;
  return device->bells = bell;
}

static CUresult ring_later(const cg_Driver *cu, cg_Bell *bell, CUevent event) {
  CUstream stream = bell->stream;
  CUresult code =
      stream ? CU_SUCCESS : cu->StreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  if (!code) code = cu->StreamWaitEvent(bell->stream = stream, event, 0);
  if (code) return code;
  bell->awaited = true;
  if ((code = cu->StreamAddCallback(stream, ring, bell, 0)))
    bell->awaited = false;
  return code;
}

/* A failure of the work is left for the script's next wait to report. */
static CUresult set(const cg_Device *device, cg_Bell *bell, CUevent event) {
  const cg_Driver *cu = device->cu;
  CUresult code = cu->has_callbacks ? cu->EventQuery(event)
                                    : cg_wait_for_event(device, event);
  if (code == CU_NOT_READY) return ring_later(cu, bell, event);
  if (code == CU_INTERRUPTED) return code;
  os_ring_bell(bell->descriptor);
  return CU_SUCCESS;
}

cg_Bell *cg_bell_after(cg_Device *device, CUevent event, cg_Error *err) {
  cg_Bell *bell = find_spare(device, err);
  if (!bell ||
      !cg_check(device, set(device, bell, event), "watch an event", err))
    return NULL;
  bell->taken = true;
  device->bells_taken++;
  return bell;
}

void cg_bell_release(cg_Device *device, cg_Bell *bell) {
  bell->taken = false;
  device->bells_taken--;
}

void cg_bells_close(cg_Device *device, bool entered) {
  while (device->bells) {
    cg_Bell *bell = device->bells;
    device->bells = bell->next;
    if (entered && bell->stream) {
      device->cu->StreamSynchronize(bell->stream);
      device->cu->StreamDestroy(bell->stream);
    }
    if (!atomic_exchange(&bell->awaited, false)) destroy(bell);
  }
}
