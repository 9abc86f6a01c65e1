/* Allocating a device's mailbox at first need, and freeing it. */
#include "runtime/mailbox.h"

bool cg_mailbox_open(cg_Device *device, cg_Error *err) {
  if (device->mailbox) return true;
  if (!cg_enter(device, err)) return false;
  CUresult code = cg_map_pinned(device->cu, (size_t)CG_MAILBOX_CELLS * CG_CELL,
                                &device->mailbox, &device->mailbox_address);
  return cg_finish(device, code, "allocate for a result", err);
}

void cg_mailbox_close(cg_Device *device) {
  cg_Error ignored;
  if (!device->mailbox || !cg_enter(device, &ignored)) return;
  device->cu->MemFreeHost(device->mailbox);
  cg_leave(device);
  device->mailbox = NULL;
}
