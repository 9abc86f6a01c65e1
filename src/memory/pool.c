/* Allocating from the pool, within the quota and the limit. */
#include "memory/pool.h"

#include "memory/order.h"
#include "memory/reclaim.h"
#include "memory/share.h"
#include "runtime/graph.h"
#include "runtime/poll.h"

/* Spare blocks that add up to less than this are kept even when a new array
 * needs another size. */
enum { LITTLE_SPARE = 32 << 20 };

enum { PAGE = 2 << 20 }; /* The driver gives a large block whole pages. */

bool cg_within_quota(const cg_Session *session, size_t bytes) {
  return !session->quota ||
         cg_charge(bytes) <= session->quota - session->charged;
}

static bool check_quota(const cg_Session *session, size_t bytes,
                        cg_Error *err) {
  if (cg_within_quota(session, bytes)) return true;
  cg_set_error(err, "the quota is used up");
  err->code = CU_OUT_OF_MEMORY;
  return false;
}

static cg_Storage *hold(cg_Storage *s, size_t *total) {
  const cg_Graph *recording = s->device->session->recording;
  s->stage = CG_HELD;
  s->recording = recording ? recording->number : 0;
  s->addressed = false;
  s->unset = (cg_Range){0, 0};
  s->device->session->charged += cg_charge(s->bytes + 2 * s->guard);
  *total += s->bytes;
  return s;
}

static cg_Storage *hold_block(cg_Storage *s) {
  s->device->heap.blocks += cg_block_size(s);
  return hold(s, &s->device->heap.used);
}

static void discard_spare(cg_Device *device) {
  for (cg_Stream *stream = &device->stream; stream; stream = stream->next)
    for (int kind = 0; kind <= CG_BLOCK_SIZES; kind++)
      while (stream->spare[kind])
        cg_storage_move(stream->spare[kind], &device->heap.garbage);
  device->heap.spare_bytes = device->heap.spare_count = 0;
}

void cg_tidy(cg_Device *device, bool pinned_too) {
  if (device->heap.shares) cg_shares_sweep(device);
  if (device->heap.retired) cg_return_retired(device, pinned_too);
}

void cg_pool_close(cg_Device *device) {
  if (device->heap.pool) device->cu->MemPoolDestroy(device->heap.pool);
  device->heap.pool = NULL;
}

/* A pool reserves about twice the card's memory in address space, which a limit
 * on the process may forbid. Plain allocation still works then. */
static void give_up_pool(cg_Device *device, CUresult code) {
  const cg_Result *result = cg_result(code);
  cg_pool_close(device);
  cg_log(device->session,
         "allocating on %s will be slower, as it cannot have a memory pool: %s "
         "(CUDA_ERROR_%s, %d)",
         device->card->id, result->meaning, result->name, code);
}

/* A pool of our own, as the default one is the host's to configure. */
static void open_pool(cg_Device *device) {
  CUpoolProps props = {.allocation_type = CU_ALLOCATION_PINNED,
                       .location_type = CU_LOCATION_DEVICE,
                       .location_id = device->card->handle};
  uint64_t keep = device->session->quota ? device->session->quota : UINT64_MAX;
  CUmemoryPool pool = NULL;
  device->heap.pool_tried = true;
  CUresult code = device->cu->MemPoolCreate(&pool, &props);
  if (!code) {
    device->heap.pool = pool;
    device->heap.guests = 0; /* They must be admitted to the pool too. */
    code =
        device->cu->MemPoolSetAttribute(pool, CU_POOL_RELEASE_THRESHOLD, &keep);
  }
  if (code) give_up_pool(device, code);
}

/* Gives the bytes of the pool, and of the plain blocks that stand in for it
 * under a limit, whether arrays have them or not. */
static CUresult count_held(const cg_Device *device, size_t *held) {
  uint64_t reserved = 0;
  CUresult code = device->heap.pool
                      ? device->cu->MemPoolGetAttribute(
                            device->heap.pool, CU_POOL_RESERVED, &reserved)
                      : CU_SUCCESS;
  *held = reserved + (device->heap.limit ? device->heap.plain : 0);
  return code;
}

static CUresult check_limit(const cg_Device *device, size_t bytes) {
  size_t held, limit = device->heap.limit;
  CUresult code = limit ? count_held(device, &held) : CU_SUCCESS;
  return !code && limit && held + bytes > limit ? CU_OUT_OF_MEMORY : code;
}

static CUresult take_plain(cg_Device *device, size_t bytes, cg_Memory *memory) {
  CUresult code = check_limit(device, bytes);
  if (!code) code = device->cu->MemAlloc(&memory->base, bytes);
  if (!code) device->heap.plain += memory->plain = bytes;
  return code;
}

/* A pool grows by 32 MiB at a time, and cannot give back the gaps between its
 * blocks. Those would waste much of a limit, so under one no block is from the
 * pool.
 *
 * A pool may only reserve its address space at the first allocation. If that
 * fails where a plain one succeeds, the pool is at fault. */
static CUresult take_memory(cg_Stream *stream, size_t bytes,
                            cg_Memory *memory) {
  cg_Device *device = stream->device;
  cg_Heap *heap = &device->heap;
  if (heap->limit) return take_plain(device, bytes, memory);
  if (!heap->pool_tried && device->card->has_pools) open_pool(device);
  if (!heap->pool) return take_plain(device, bytes, memory);
  CUresult code = device->cu->MemAllocFromPoolAsync(&memory->base, bytes,
                                                    heap->pool, stream->handle);
  heap->pool_works |= !code;
  if (heap->pool_works || take_plain(device, bytes, memory)) return code;
  give_up_pool(device, code);
  return CU_SUCCESS;
}

static bool reserve(cg_Stream *stream, size_t bytes, cg_Memory *memory,
                    cg_Error *err) {
  cg_Device *device = stream->device;
  cg_tidy(device, false);
  if (!check_quota(device->session, bytes, err) ||
      !cg_enter_and_sweep(device, err))
    return false;
  CUresult code = cg_stream_status(stream);
  if (!code && bytes > 0) code = take_memory(stream, bytes, memory);
  return cg_finish(device, code, "allocate", err);
}

/* While the limit is far off, a block of up to twice the size will do. */
static cg_Storage *find_under_limit(const cg_Stream *stream, size_t size) {
  const cg_Heap *heap = &stream->device->heap;
  size_t most = heap->used + size < heap->limit / 8 ? 2 * size : size;
  cg_Storage *s = stream->spare[CG_BLOCK_SIZES];
  while (s && (s->memory.plain < size || s->memory.plain > most)) s = s->next;
  return s;
}

/* A loop asks again for the sizes that it has dropped, and need not go through
 * the pool for them. */
static cg_Storage *find_same_size(const cg_Stream *stream, size_t bytes) {
  cg_Storage *s = stream->spare[CG_BLOCK_SIZES];
  while (s && s->bytes != bytes) s = s->next;
  return s;
}

cg_Storage *cg_allocate(cg_Device *device, size_t bytes, size_t guard,
                        cg_Error *err) {
  cg_Stream *stream = cg_stream_on(device);
  int kind = cg_block_kind(device, bytes, guard);
  size_t size = bytes + 2 * guard;
  cg_Storage *s = NULL;
  if (kind >= 0) {
    size = (size_t)CG_SMALLEST_BLOCK << kind;
    s = stream->spare[kind];
  } else if (bytes && cg_reuses_blocks(device, guard)) {
    size_t limit = device->heap.limit;
    if (limit) size = (size + PAGE - 1) / PAGE * PAGE;
    s = limit ? find_under_limit(stream, size) : find_same_size(stream, bytes);
  }
  if (s) {
    if (!cg_usable(device, err) || !cg_not_captured(stream, "allocate", err))
      return NULL;
    device->heap.spare_bytes -= cg_block_size(s);
    device->heap.spare_count--;
    cg_storage_move(s, &device->heap.live);
    s->bytes = bytes;
    s->refs = 1;
    /* With more uses than one, those of other streams still count. */
    if (s->nuses == 1) cg_note_birth(s, stream);
    return hold_block(s);
  }
  /* No spare block fits, so the script has probably moved on to other sizes.
   * The pool can reuse the spares' memory for those. */
  if (!device->heap.limit && device->heap.spare_bytes >= LITTLE_SPARE)
    discard_spare(device);
  if (!(s = cg_storage_new(device, CG_POOLED, bytes, err))) return NULL;
  if (!reserve(stream, size, &s->memory, err)) {
    cg_storage_release(s);
    return NULL;
  }
  s->guard = guard;
  s->address = s->memory.base + guard;
  cg_note_birth(s, stream);
  return size ? hold_block(s) : s;
}

static bool lock_pages(cg_Device *device, size_t bytes, cg_Memory *memory,
                       cg_Error *err) {
  cg_tidy(device, true);
  if (!check_quota(device->session, bytes, err) || !cg_enter(device, err))
    return false;
  CUresult code =
      cg_map_pinned(device->cu, bytes, &memory->pinned, &memory->base);
  return cg_finish(device, code, "allocate pinned memory", err);
}

cg_Storage *cg_pin(cg_Device *device, size_t bytes, cg_Error *err) {
  cg_Storage *s = cg_storage_new(device, CG_PINNED, bytes, err);
  if (!s) return NULL;
  if (bytes == 0) s->memory.pinned = s; /* Any address shows the kind. */
  if (bytes ? !lock_pages(device, bytes, &s->memory, err)
            : !cg_usable(device, err)) {
    cg_storage_release(s);
    return NULL;
  }
  s->address = s->memory.base;
  return bytes ? hold(s, &device->heap.outside) : s;
}

cg_Storage *cg_reserve_opaque(cg_Device *device, size_t bytes, cg_Error *err) {
  cg_tidy(device, !device->session->recording);
  if (!check_quota(device->session, bytes, err) ||
      !cg_enter_and_sweep(device, err) ||
      !cg_finish(device, check_limit(device, bytes), "allocate", err))
    return NULL;
  cg_Storage *s = cg_storage_new(device, CG_OPAQUE, bytes, err);
  if (!s) return NULL;
  device->heap.plain += s->memory.plain = bytes;
  device->heap.used += bytes;
  hold(s, &device->heap.outside);
  s->recording = 0; /* It is filled before each use, so it is never unset. */
  return s;
}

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

static void confine(cg_Usage *usage, size_t most, size_t taken) {
  size_t left = taken < most ? most - taken : 0;
  if (left < usage->free) usage->free = left;
  if (most < usage->total) usage->total = most;
}

bool cg_usage(cg_Device *device, cg_Usage *usage, cg_Error *err) {
  const cg_Session *session = device->session;
  size_t held = 0;
  cg_tidy(device, false);
  if (!cg_enter_and_sweep(device, err)) return false;
  CUresult code = device->cu->MemGetInfo(&usage->free, &usage->total);
  if (!code) code = count_held(device, &held);
  usage->used = device->heap.used;
  usage->cached = held > usage->used ? held - usage->used : 0;
  if (!code && session->quota) confine(usage, session->quota, session->charged);
  if (!code && device->heap.limit)
    confine(usage, device->heap.limit, usage->used);
  return cg_finish(device, code, "query memory", err);
}

bool cg_trim(cg_Device *device, cg_Error *err) {
  if (!cg_poll_device(device, err)) return false;
  cg_settle(device);
  cg_tidy(device, true);
  discard_spare(device);
  if (!cg_enter_and_sweep(device, err)) return false;
  cg_settle(device); /* It waits for those frees. */
  /* The main stream's stays, as a graph of the host's may have captured it. */
  for (cg_Stream *s = device->stream.next; s; s = s->next)
    if (s->workspace && s->workspace->refs == 1) cg_workspace_close(s);
  CUresult code = cg_wait(cg_stream_on(device));
  if (!code && device->heap.pool)
    code = device->cu->MemPoolTrimTo(device->heap.pool, 0);
  return cg_finish(device, code, "trim memory", err);
}

void cg_heap_close(cg_Device *device) {
  cg_Heap *heap = &device->heap;
  while (heap->live) {
    heap->live->refs = 1;
    cg_storage_release(heap->live);
  }
  discard_spare(device);
  for (cg_Storage *s = heap->garbage; s; s = s->next) s->refs = 0;
  for (cg_Storage *s = heap->retired; s; s = s->next)
    s->refs = s->nuses = s->shared = 0;
  cg_tidy(device, true);
  if (device->context) cg_sweep(device);
  cg_settle(device); /* The pool must outlast pending frees. */
  while (heap->garbage) cg_storage_end(heap->garbage);
  cg_free_unused(heap);
}
