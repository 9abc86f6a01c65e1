/* A little host memory that kernels can write, so that a small result needs no
 * transfer. Whoever queues such a write waits, and reads it at once. */
#ifndef CG_MAILBOX_H
#define CG_MAILBOX_H

#include "runtime/device.h"

enum { CG_MAILBOX_CELLS = 8, CG_CELL = 8 /* bytes */ };

/* Sets the device's 'mailbox' and 'mailbox_address', unless they are set. */
bool cg_mailbox_open(cg_Device *device, cg_Error *err);
void cg_mailbox_close(cg_Device *device);

#endif
