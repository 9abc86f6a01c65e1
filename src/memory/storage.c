/* The life of storage, from its first reference until its memory has gone. */
#include "memory/storage.h"

#include <stdlib.h>

/* Each spare block also keeps its storage, which takes system memory. */
enum { MOST_SPARE = 1 << 16 };

/* A fused function makes and ends a storage for each operation, for which
 * malloc would take a fifth of its time. */
enum { MOST_UNUSED = 512 };

static cg_Storage *take_struct(cg_Heap *heap) {
  cg_Storage *s = heap->unused;
  if (!s) return malloc(sizeof *s);
  heap->unused = s->next;
  heap->nunused--;
  return s;
}

static void return_struct(cg_Storage *s) {
  cg_Heap *heap = &s->device->heap;
  if (heap->nunused == MOST_UNUSED) {
    free(s);
    return;
  }
  s->next = heap->unused;
  heap->unused = s;
  heap->nunused++;
}

void cg_free_unused(cg_Heap *heap) {
  while (heap->unused) free(take_struct(heap));
}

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
  cg_Storage *s = take_struct(&device->heap);
  if (!s) {
    cg_set_error(err, "out of system memory");
    return NULL;
  }
  cg_zero(s, offsetof(cg_Storage, uses));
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
    return_struct(s);
  }
}

/* Storage that was freed stays with those who still refer to it, so its block
 * passes to a copy. Gives NULL for lack of memory. */
static cg_Storage *hand_over(cg_Storage *s) {
  cg_Storage *heir = take_struct(&s->device->heap);
  if (!heir) return NULL;
  *heir = *s;
  heir->next = NULL;
  heir->link = NULL;
  heir->refs = 0;
  heir->freed = false;
  cg_storage_end(s);
  return heir;
}

/* A block goes to the stream that last had it, where its next use need not wait
 * for another. Under a limit all plain blocks are kept, since giving one back
 * would wait for the device. */
static void discard(cg_Storage *s) {
  cg_Heap *heap = &s->device->heap;
  int kind = cg_block_kind(s->device, s->bytes, s->guard);
  bool kept = !s->shared && cg_reuses_blocks(s->device, s->guard) &&
              (heap->limit ? s->memory.plain > 0
                           : !s->freed && heap->spare_count < MOST_SPARE);
  size_t size = cg_block_size(s);
  heap->used -= s->bytes;
  heap->blocks -= size;
  cg_refund(s);
  cg_Storage *block = !kept ? NULL : s->freed ? hand_over(s) : s;
  if (!block) {
    cg_storage_move(s, &heap->garbage);
    return;
  }
  block->dead = false;
  block->noted = (cg_Noted){0};
  heap->spare_bytes += size;
  heap->spare_count++;
  cg_storage_move(
      block, &cg_last_stream(block)->spare[kind < 0 ? CG_BLOCK_SIZES : kind]);
}

void cg_storage_dispose(cg_Storage *s) {
  s->stage = CG_LEAVING;
  if (s->memory.origin == CG_POOLED)
    discard(s);
  else
    cg_storage_move(s, &s->device->heap.retired);
}

/* The storage keeps its users and its place in a list. 'block' is spoiled. */
static void take_over(cg_Storage *s, cg_Storage *block) {
  block->next = s->next;
  block->link = s->link;
  block->refs = s->refs;
  block->dead = s->dead;
  block->noted = s->noted;
  *s = *block;
}

void cg_storage_fulfil(cg_Storage *s, cg_Storage *block) {
  unlink_storage(block);
  take_over(s, block);
  return_struct(block);
}

void cg_storage_swap(cg_Storage *a, cg_Storage *b) {
  cg_Storage old_a = *a, old_b = *b;
  take_over(a, &old_b);
  take_over(b, &old_a);
}

void cg_storage_resize(cg_Storage *s, size_t bytes) {
  s->memory.room = cg_block_size(s);
  s->device->heap.used += bytes - s->bytes;
  cg_refund(s);
  s->bytes = bytes;
  s->device->session->charged += cg_charge(bytes + 2 * s->guard);
}

void cg_storage_withdraw(cg_Storage *s) {
  s->freed = true;
  if (s->stage != CG_HELD || s->share) return;
  cg_Storage *heir = hand_over(s);
  cg_storage_dispose(heir ? heir : s);
}

void cg_storage_release(cg_Storage *s) {
  if (--s->refs == 1 && s->temporary) /* Only its graph still has it. */
    cg_storage_move(s, &s->device->heap.idle[cg_octave(cg_capacity(s))]);
  if (s->refs > 0) return;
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
