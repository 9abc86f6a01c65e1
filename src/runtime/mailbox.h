/* The mailbox is a little page-locked memory that kernels write small results
 * to, so that those need no transfer. Whoever queues such a write waits for it,
 * and reads the result at once. */
#ifndef CG_MAILBOX_H
#define CG_MAILBOX_H

#include "runtime/device.h"

enum { CG_MAILBOX_CELLS = 8, CG_CELL = 8 /* bytes */ };

/* Sets the device's 'mailbox' and 'mailbox_address', unless they are set. */
bool cg_mailbox_open(cg_Device *device, cg_Error *err);
void cg_mailbox_close(cg_Device *device);

#endif
