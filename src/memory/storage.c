/* The life of storage, from its first reference until its memory has gone. */
#include "memory/storage.h"

#include <stdlib.h>

enum { MOST_SPARE = 64 << 20 };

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
  s->memory.origin = origin;
  s->bytes = bytes;
  s->refs = 1;
  s->stage = CG_GONE;
  cg_storage_move(s, &device->heap.live);
  return s;
}

static void forget_sharing(cg_Storage *s) {
  if (!s->shared_link) return;
  *s->shared_link = s->next_shared;
  if (s->next_shared) s->next_shared->shared_link = s->shared_link;
  s->shared_link = NULL;
}

void cg_storage_end(cg_Storage *s) {
  s->stage = CG_GONE;
  s->nuses = 0;
  forget_sharing(s);
  if (s->refs > 0) {
    cg_storage_move(s, &s->device->heap.live);
  } else {
    unlink_storage(s);
    free(s);
  }
}

/* A block goes to the stream that last had it, where its next use need not wait
 * for another. */
static void discard(cg_Storage *s) {
  cg_Heap *heap = &s->device->heap;
  int kind = cg_block_kind(s->device, s->bytes, s->guard);
  bool kept =
      kind >= 0 && !s->freed && !s->shared && heap->spare_bytes < MOST_SPARE;
  heap->used -= s->bytes;
  cg_refund(s);
  if (kept) heap->spare_bytes += (size_t)CG_SMALLEST_BLOCK << kind;
  cg_storage_move(s, kept ? &cg_last_stream(s)->spare[kind] : &heap->garbage);
}

void cg_storage_dispose(cg_Storage *s) {
  s->stage = CG_LEAVING;
  if (s->memory.origin == CG_POOLED)
    discard(s);
  else
    cg_storage_move(s, &s->device->heap.retired);
}

void cg_storage_release(cg_Storage *s) {
  if (--s->refs > 0) return;
  if (s->stage == CG_HELD)
    cg_storage_dispose(s);
  else if (s->stage == CG_GONE)
    cg_storage_end(s);
}

void cg_widen_use(cg_Use *use, const cg_Use *other) {
  if (other->bytes.first < use->bytes.first)
    use->bytes.first = other->bytes.first;
  if (other->bytes.end > use->bytes.end) use->bytes.end = other->bytes.end;
  use->writes |= other->writes;
}
