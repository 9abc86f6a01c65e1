/* Allocating a stream's workspace at first need, and freeing it. */
#include "memory/workspace.h"

#include "memory/order.h"

static bool open_workspace(cg_Stream *stream, size_t bytes, cg_Error *err) {
  cg_Device *device = stream->device;
  if (stream->workspace) return true;
  cg_Storage *s = cg_storage_new(device, CG_VARIABLE, bytes, err);
  if (!s) return false;
  if (!cg_enter(device, err) ||
      !cg_finish(device, device->cu->MemAlloc(&s->address, bytes),
                 "allocate a library's workspace", err)) {
    cg_storage_release(s);
    return false;
  }
  stream->workspace = s;
  return true;
}

bool cg_workspace_use(cg_Stream *stream, size_t bytes, cg_Error *err) {
  return open_workspace(stream, bytes, err) &&
         (cg_owns(stream, stream->workspace) ||
          cg_order(stream->workspace, cg_whole_use(stream, CG_UPDATES), CG_U8,
                   err));
}

void cg_workspace_close(cg_Stream *stream) {
  stream->device->cu->MemFree(stream->workspace->address);
  cg_storage_release(stream->workspace);
  stream->workspace = NULL;
}
