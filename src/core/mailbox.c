#include "core/mailbox.h"

bool cg_mailbox_open(cg_Stream *stream, cg_Error *err) {
  const cg_Driver *cu = stream->device->cu;
  void *host = NULL;
  if (stream->mailbox) return true;
  if (!cg_enter(stream->device, err)) return false;
  CUresult code = cu->MemAllocHost(&host, (size_t)CG_MAILBOX_CELLS * CG_CELL);
  if (!code) {
    code = cu->MemHostGetDevicePointer(&stream->mailbox_address, host, 0);
    if (code) cu->MemFreeHost(host);
  }
  if (!code) stream->mailbox = host;
  return cg_finish(stream->device, code, "allocate for a result", err);
}

void cg_mailbox_close(cg_Stream *stream) {
  cg_Error ignored;
  if (!stream->mailbox || !cg_enter(stream->device, &ignored)) return;
  stream->device->cu->MemFreeHost(stream->mailbox);
  cg_leave(stream->device);
  stream->mailbox = NULL;
}
