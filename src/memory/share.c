/* Counting the users of an export, the last of whom may outlive the session. */
#include "memory/share.h"

#include <stdlib.h>

#include "memory/reclaim.h"

struct cg_Share {
  cg_Share *next;
  atomic_uint holders; /* Its users, and its session until that closes. */
  cg_Storage *storage;
  /* These free the memory once the session has closed. */
  const cg_Driver *cu;
  CUcontext context;
  CUdevice card;
  bool retained;
  cg_Memory memory;
};

/* A sweep has nothing to look for while this stays the same. */
static atomic_uint returns;

cg_Share *cg_share(cg_Storage *s, cg_Error *err) {
  cg_Heap *heap = &s->device->heap;
  if (s->memory.origin == CG_VARIABLE) {
    cg_set_error(err,
                 "a module's global cannot be exported; export its copy()");
    return NULL;
  }
  if (!s->share) {
    if (!(s->share = cg_new(1, sizeof *s->share, err))) return NULL;
    s->share->holders = 1;
    s->share->storage = s;
    s->share->next = heap->shares;
    heap->shares = s->share;
    s->refs++;
  }
  s->share->holders++;
  return s->share;
}

/* A device may serve only one thread at a time. The lock is not held for the
 * owner's callback, which may well return another share. */
static void bury(cg_Share *share) {
  static os_Lock lock = OS_LOCK;
  cg_Memory memory = share->memory;
  share->memory.release = NULL;
  if (!os_forked()) {
    os_lock(&lock);
    cg_give_up(share->cu, share->context, &share->memory);
    if (share->retained) share->cu->DevicePrimaryCtxRelease(share->card);
    os_unlock(&lock);
    if (memory.release) memory.release(memory.owner);
  }
  free(share);
}

void cg_unshare(cg_Share *share) {
  if (--share->holders == 0) bury(share);
  returns++;
}

static void sweep(cg_Device *device) {
  for (cg_Share **link = &device->heap.shares; *link;) {
    cg_Share *share = *link;
    cg_Storage *s = share->storage;
    if (share->holders > 1) {
      link = &share->next;
      continue;
    }
    *link = share->next;
    free(share);
    s->share = NULL;
    if (s->freed) cg_storage_free(s);
    cg_storage_release(s);
  }
}

void cg_shares_sweep(cg_Device *device) {
  unsigned now = returns;
  if (now == device->heap.returns) return;
  device->heap.returns = now;
  sweep(device);
}

cg_Share *cg_shares_detach(cg_Device *device) {
  const cg_Driver *cu = device->cu;
  CUcontext primary;
  sweep(device);
  cg_Share *list = device->heap.shares;
  device->heap.shares = NULL;
  for (cg_Share *share = list; share; share = share->next) {
    share->cu = cu;
    share->context = device->context;
    share->card = device->card->handle;
    share->retained = !device->host_context && !os_forked() &&
                      !cu->DevicePrimaryCtxRetain(&primary, share->card);
    share->memory = share->storage->memory;
    share->storage->stage = CG_GONE;
  }
  return list;
}

void cg_shares_abandon(cg_Share *list) {
  for (cg_Share *next; list; list = next) {
    next = list->next;
    cg_unshare(list);
  }
}
