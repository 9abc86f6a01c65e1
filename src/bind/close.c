/* Closing a session. Every folder has something to give back, and each may need
 * those below it, so the order is written down here, above them all. */
#include "bind/close.h"

#include <stdlib.h>

#include "kernel/replay.h"
#include "libs/blas.h"
#include "memory/pool.h"
#include "memory/share.h"
#include "memory/staging.h"
#include "runtime/event.h"
#include "runtime/exit.h"
#include "runtime/failure.h"
#include "runtime/printer.h"
#include "runtime/stream.h"
#include "world/world.h"

/* The waits also flush what kernels have printed. The first cannot be
 * interrupted, and leaves the failures for those after it. */
static void drain(cg_Device *device) {
  cg_Error err;
  if (!device->context || !cg_usable(device, &err)) return;
  cg_settle(device);
  for (cg_Stream *s = &device->stream; s; s = s->next) {
    if (!cg_sync(s, &err)) cg_log(device->session, "%s", err.text);
    if (device->card->lost) break;
  }
}

static void close_device(cg_Device *device) {
  const cg_Driver *cu = device->cu;
  int mode;
  cg_Share *shares = cg_shares_detach(device);
  cg_blas_close(device);
  cg_heap_close(device);
  /* Unlike cg_enter, this works on a lost device too. If it fails, the steps
   * that take 'entered' skip the driver, and free only their own memory. */
  bool entered = device->context && !os_forked() &&
                 !cg_push_context(cu, device->context, &mode);
  if (entered && device->mailbox) cu->MemFreeHost(device->mailbox);
  if (entered && device->tray) cu->MemFreeHost(device->tray);
  if (entered) cg_pool_close(device);
  cg_staging_close(device, entered);
  cg_printer_close(device, entered);
  cg_events_close(device, entered);
  cg_failures_close(device, entered);
  cg_streams_close(device, entered);
  if (entered) cg_pop_context(cu, mode);
  cg_release_context(device);
  cg_shares_abandon(shares);
}

void cg_session_close(cg_Session *session) {
  cg_exit_forget(session);
  while (session->graphs) cg_graph_close(session->graphs);
  for (int i = 0; i < session->ndevices; i++) drain(&session->devices[i]);
  cg_leave_world(session);
  cg_modules_close(session);
  for (int i = 0; i < session->ndevices; i++)
    close_device(&session->devices[i]);
  free(session->devices);
  free(session->scripts.names);
  *session = (cg_Session){0};
}
