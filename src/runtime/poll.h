/* Waits that Ctrl-C can end, with CU_INTERRUPTED. A GPU's work goes on, so
 * whoever gives up must leave all that it uses in place. */
#ifndef CG_POLL_H
#define CG_POLL_H

#include "runtime/device.h"

/* Asks again and again, until the answer is not CU_NOT_READY. */
CUresult cg_poll(CUresult (*ask)(void *about), void *about);

/* Within an entered device, these stand in for the driver's own waits. */
CUresult cg_wait_for_stream(const cg_Stream *stream);
CUresult cg_wait_for_event(const cg_Device *device, CUevent event);

/* These come before a driver call that would block until a stream, or the whole
 * device, is idle. They are false only after Ctrl-C, and leave any failure of
 * the work to a later wait. The first needs an entered device. */
bool cg_poll_stream(const cg_Stream *stream);
bool cg_poll_device(cg_Device *device, cg_Error *err);

#endif
