/* A bell is a descriptor that becomes readable when an event has been reached,
 * so that a host's event loop can wait for a GPU without polling it. */
#ifndef CG_BELL_H
#define CG_BELL_H

#include "runtime/device.h"

/* A bell lasts as long as its device, and is reused. Closing it sooner would
 * upset event loops, which may have its number in their tables for a while. */
typedef struct cg_Bell {
  struct cg_Bell *next;
  os_Bell descriptor;
  CUstream stream;     /* It has no other work than to wait and to ring. */
  bool taken;          /* An event has it. */
  atomic_bool awaited; /* The driver has yet to ring it. */
} cg_Bell;

/* Takes a bell that rings once the event has been reached, or has failed to be.
 * The device must be entered. If it cannot call back, this waits instead. */
cg_Bell *cg_bell_after(cg_Device *device, CUevent event, cg_Error *err);

/* It makes no driver call, so a finalizer may use it. */
void cg_bell_release(cg_Device *device, cg_Bell *bell);

void cg_bells_close(cg_Device *device, bool entered);

#endif
