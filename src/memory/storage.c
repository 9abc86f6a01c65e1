/* The life of storage, from its first reference until its memory has gone. */
#include "memory/storage.h"

#include <stdlib.h>

#include "driver/libcuda.h"
#include "memory/alias.h"
#include "memory/order.h"
#include "memory/pool.h"
#include "memory/share.h"
#include "runtime/wait.h"

static void unlink_storage(cg_Storage *s) {
  if (s->link) *s->link = s->next;
  if (s->next) s->next->link = s->link;
}

void cg_storage_move(cg_Storage *s, cg_Storage **list) {
  unlink_storage(s);
  s->next = *list;
  s->link = list;
  if (s->next) s->next->link = &s->next;
  *list = s;
}

cg_Storage *cg_storage_new(cg_Device *device, cg_Origin origin, size_t bytes,
                           cg_Error *err) {
  cg_Storage *s = cg_new(1, sizeof *s, err);
  if (!s) return NULL;
  s->device = device;
  s->title.origin = origin;
  s->bytes = bytes;
  s->refs = 1;
  s->stage = CG_GONE;
  cg_storage_move(s, &device->heap.live);
  return s;
}

void cg_storage_end(cg_Storage *s) {
  s->stage = CG_GONE;
  s->nuses = 0;
  cg_forget_sharing(s);
  if (s->refs > 0) {
    cg_storage_move(s, &s->device->heap.live);
  } else {
    unlink_storage(s);
    free(s);
  }
}

static void dispose(cg_Storage *s) {
  s->stage = CG_LEAVING;
  if (s->title.origin == CG_POOLED)
    cg_discard(s);
  else
    cg_storage_move(s, &s->device->heap.retired);
}

void cg_storage_release(cg_Storage *s) {
  if (--s->refs > 0) return;
  if (s->stage == CG_HELD)
    dispose(s);
  else if (s->stage == CG_GONE)
    cg_storage_end(s);
}

void cg_give_up(const cg_Driver *cu, CUcontext context, const cg_Title *title) {
  int mode;
  if (cg_forked()) return;
  if (title->base && cg_push_context(cu, context, &mode) == CU_SUCCESS) {
    if (title->origin == CG_PINNED) {
      cu->MemFreeHost(title->pinned);
    } else if (title->origin == CG_POOLED) {
      cu->StreamSynchronize(NULL); /* the one that an export's user may be on */
      cu->MemFree(title->base);
    } else if (cu->in_host_memory) {
      cu->MemUnmapHost(title->base);
    }
    cg_pop_context(cu, mode);
  }
  if (title->release) title->release(title->owner);
}

static void let_go(cg_Storage *s) {
  cg_Device *device = s->device;
  cg_Title title = s->title;
  if (title.origin == CG_PINNED) cg_refund(s);
  device->heap.outside -= cg_outside_bytes(s);
  cg_storage_end(s);
  cg_give_up(device->cu, device->context, &title);
}

/* Giving back pinned memory waits for the whole device, inside the driver. If
 * Ctrl-C ends our own wait before that, the memory goes at a later call. */
static bool is_interrupted(const cg_Storage *s) {
  cg_Error ignored;
  return s->title.origin == CG_PINNED && !cg_poll_device(s->device, &ignored);
}

void cg_storage_free(cg_Storage *s) {
  cg_Origin origin = s->title.origin;
  s->freed = true;
  if (s->stage != CG_HELD || s->share) return;
  dispose(s);
  if (origin == CG_POOLED)
    cg_sweep(s->device);
  else if (!is_interrupted(s) &&
           cg_is_idle(s, origin == CG_PINNED || s->device->cu->in_host_memory))
    let_go(s);
}

void cg_tidy(cg_Device *device, bool pinned_too) {
  if (device->heap.shares) cg_shares_sweep(device);
  for (cg_Storage *s = device->heap.retired, *next; s; s = next) {
    next = s->next;
    if ((!pinned_too && s->title.origin == CG_PINNED) || !cg_is_idle(s, false))
      continue;
    if (is_interrupted(s)) return;
    let_go(s);
  }
}
