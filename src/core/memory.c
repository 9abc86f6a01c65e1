#include "core/memory.h"

#include <stdlib.h>

enum { SMALLEST_BLOCK = 512, MOST_SPARE = 64 << 20 };

/* The driver's pool takes a fifth of a small operation's time, so small arrays
 * get blocks whose sizes double, and which are used again without it. Gives the
 * number of such a size, or -1. A device with diagnosis needs the true bounds.
 */
static int block_kind(const cg_Device *device, size_t bytes, size_t fence) {
  if (bytes == 0 || fence || device->cu->has_diagnosis) return -1;
  for (int kind = 0; kind < CG_BLOCK_SIZES; kind++)
    if (bytes <= (size_t)SMALLEST_BLOCK << kind) return kind;
  return -1;
}

static void link_into(cg_Storage **list, cg_Storage *s) {
  s->next = *list;
  s->link = list;
  if (s->next) s->next->link = &s->next;
  *list = s;
}

static void unlink_storage(cg_Storage *s) {
  *s->link = s->next;
  if (s->next) s->next->link = s->link;
}

static bool holds_memory(const cg_Storage *s) {
  return s->address && !s->freed && !s->lender;
}

/* A failure here is either sticky, and met again by the next call, or means
 * that the driver has shut down. */
static void give_back(const cg_Storage *s) {
  cg_Device *device = s->device;
  if (device->heap.pool) {
    device->cu->MemFreeAsync(s->address - s->fence, device->stream.handle);
    return;
  }
  CUresult code = cg_wait(&device->stream);
  if (!code || code == CU_CHECK_FAILED)
    device->cu->MemFree(s->address - s->fence);
}

static void destroy_all(cg_Storage **list, bool entered) {
  while (*list) {
    cg_Storage *s = *list;
    *list = s->next;
    if (entered && holds_memory(s)) give_back(s);
    free(s);
  }
}

static void destroy_spare(cg_Heap *heap, bool entered) {
  for (int kind = 0; kind < CG_BLOCK_SIZES; kind++)
    destroy_all(&heap->spare[kind], entered);
  heap->spare_bytes = 0;
}

/* Enters a device at a point where its garbage can safely go. */
static bool enter_and_sweep(cg_Device *device, cg_Error *err) {
  if (!cg_enter(device, err)) return false;
  destroy_all(&device->heap.garbage, true);
  return true;
}

static cg_Storage *adopt(cg_Storage *s, cg_Device *device, CUdeviceptr address,
                         size_t bytes) {
  s->device = device;
  s->address = address;
  s->bytes = bytes;
  s->refs = 1;
  link_into(&device->heap.live, s);
  if (holds_memory(s)) device->heap.used += bytes;
  return s;
}

static bool reserve(cg_Device *device, size_t bytes, CUdeviceptr *base,
                    cg_Error *err) {
  CUresult code = CU_SUCCESS;
  if (!enter_and_sweep(device, err)) return false;
  if (bytes > 0 && device->heap.pool)
    code = device->cu->MemAllocFromPoolAsync(base, bytes, device->heap.pool,
                                             device->stream.handle);
  else if (bytes > 0)
    code = device->cu->MemAlloc(base, bytes);
  return cg_finish(device, code, "allocate", err);
}

cg_Storage *cg_allocate(cg_Device *device, size_t bytes, size_t fence,
                        cg_Error *err) {
  CUdeviceptr base = 0;
  int kind = block_kind(device, bytes, fence);
  size_t size = kind < 0 ? bytes + 2 * fence : (size_t)SMALLEST_BLOCK << kind;
  cg_Storage *s = kind < 0 ? NULL : device->heap.spare[kind];
  if (s) {
    if (!cg_usable(device, err)) return NULL;
    device->heap.spare[kind] = s->next;
    device->heap.spare_bytes -= size;
    return adopt(s, device, s->address, bytes);
  }
  s = cg_new(1, sizeof *s, err);
  if (!s || !reserve(device, size, &base, err)) {
    free(s);
    return NULL;
  }
  s->fence = fence;
  return adopt(s, device, base + fence, bytes);
}

cg_Storage *cg_borrow(cg_Device *device, CUdeviceptr address, size_t bytes,
                      unsigned *lender, cg_Error *err) {
  cg_Storage *s = cg_new(1, sizeof *s, err);
  if (!s) return NULL;
  s->lender = lender;
  ++*lender;
  return adopt(s, device, address, bytes);
}

static void discard(cg_Storage *s) {
  cg_Heap *heap = &s->device->heap;
  int kind = block_kind(s->device, s->bytes, s->fence);
  bool kept = kind >= 0 && heap->spare_bytes < MOST_SPARE;
  heap->used -= s->bytes;
  if (kept) heap->spare_bytes += (size_t)SMALLEST_BLOCK << kind;
  link_into(kept ? &heap->spare[kind] : &heap->garbage, s);
}

void cg_storage_release(cg_Storage *s) {
  if (--s->refs > 0) return;
  unlink_storage(s);
  if (s->lender) --*s->lender;
  if (holds_memory(s))
    discard(s);
  else
    free(s);
}

void cg_storage_free(cg_Storage *s) {
  cg_Error ignored;
  if (holds_memory(s)) {
    s->device->heap.used -= s->bytes;
    if (cg_enter(s->device, &ignored)) {
      give_back(s);
      cg_leave(s->device);
    }
  }
  s->freed = true;
}

bool cg_wants_collection(const cg_Device *device, size_t bytes) {
  size_t used = device->heap.used + bytes;
  return used > device->heap.threshold &&
         used > device->card->limits.memory / 32;
}

/* A collection costs in proportion to the host heap, so the bytes allowed
 * before the next one grow with that, at the pace at which the device fills
 * memory, and with what survived. They stay under
 * half of what the device has left. */
void cg_note_collection(cg_Device *device, size_t bytes, size_t host_heap) {
  size_t total = device->card->limits.memory;
  size_t used = device->heap.used + bytes;
  size_t pace = device->cu->in_host_memory ? 256 : 2048;
  size_t slack = used + total / 32 + pace * host_heap;
  size_t room = used < total ? (total - used) / 2 : 0;
  device->heap.threshold = used + (slack < room ? slack : room);
}

bool cg_usage(cg_Device *device, cg_Usage *usage, cg_Error *err) {
  uint64_t reserved = 0;
  if (!enter_and_sweep(device, err)) return false;
  CUresult code = device->cu->MemGetInfo(&usage->free, &usage->total);
  if (!code && device->heap.pool)
    code = device->cu->MemPoolGetAttribute(device->heap.pool, CU_POOL_RESERVED,
                                           &reserved);
  usage->used = device->heap.used;
  usage->cached = reserved > usage->used ? reserved - usage->used : 0;
  return cg_finish(device, code, "query memory", err);
}

bool cg_trim(cg_Device *device, cg_Error *err) {
  if (!enter_and_sweep(device, err)) return false;
  destroy_spare(&device->heap, true);
  CUresult code = cg_wait(&device->stream);
  if (!code && device->heap.pool)
    code = device->cu->MemPoolTrimTo(device->heap.pool, 0);
  device->heap.threshold = 0;
  return cg_finish(device, code, "trim memory", err);
}

void cg_heap_close(cg_Device *device) {
  cg_Error ignored;
  bool entered = device->context && cg_enter(device, &ignored);
  destroy_all(&device->heap.garbage, entered);
  destroy_spare(&device->heap, entered);
  destroy_all(&device->heap.live, entered);
  if (entered) {
    cg_wait(&device->stream); /* a pool outlives frees that are pending */
    cg_leave(device);
  }
}
