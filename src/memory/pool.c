/* Allocating from the pool and giving back to it, and pacing collections. */
#include "memory/pool.h"

#include "libs/blas.h"
#include "memory/order.h"
#include "runtime/graph.h"
#include "runtime/wait.h"

enum { SMALLEST_BLOCK = 512, MOST_SPARE = 64 << 20, LEAST_OUTSIDE = 256 << 20 };

/* The driver's pool takes a fifth of a small operation's time, so small arrays
 * get blocks whose sizes double, and which are used again without it. Gives the
 * number of such a size, or -1. A device with diagnosis needs the true bounds,
 * and a quota the true sizes. */
static int block_kind(const cg_Device *device, size_t bytes, size_t fence) {
  if (bytes == 0 || fence || device->cu->has_diagnosis ||
      device->session->quota)
    return -1;
  for (int kind = 0; kind < CG_BLOCK_SIZES; kind++)
    if (bytes <= (size_t)SMALLEST_BLOCK << kind) return kind;
  return -1;
}

/* The driver, too, hands out nothing smaller. */
static size_t charge(size_t bytes) {
  return (bytes + SMALLEST_BLOCK - 1) / SMALLEST_BLOCK * SMALLEST_BLOCK;
}

bool cg_within_quota(const cg_Session *session, size_t bytes) {
  return !session->quota || charge(bytes) <= session->quota - session->charged;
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
  s->unset = (cg_Range){0, 0};
  s->device->session->charged += charge(s->bytes + 2 * s->fence);
  *total += s->bytes;
  return s;
}

void cg_refund(const cg_Storage *s) {
  s->device->session->charged -= charge(s->bytes + 2 * s->fence);
}

static cg_Stream *last_stream(const cg_Storage *s) {
  return s->nuses && !s->shared ? s->uses[s->nuses - 1].point.stream
                                : &s->device->stream;
}

/* A block goes to the stream that last had it, where its next use need not wait
 * for another. */
void cg_discard(cg_Storage *s) {
  cg_Heap *heap = &s->device->heap;
  int kind = block_kind(s->device, s->bytes, s->fence);
  bool kept =
      kind >= 0 && !s->freed && !s->shared && heap->spare_bytes < MOST_SPARE;
  heap->used -= s->bytes;
  cg_refund(s);
  if (kept) heap->spare_bytes += (size_t)SMALLEST_BLOCK << kind;
  cg_storage_move(s, kept ? &last_stream(s)->spare[kind] : &heap->garbage);
}

/* False if it must be tried again. A failure of the free itself is either
 * sticky, and met again by the next call, or means that the driver has shut
 * down. */
static bool give_back(const cg_Storage *s) {
  cg_Device *device = s->device;
  cg_Stream *stream = last_stream(s);
  if (cg_stream_status(stream) || !cg_follow_uses(s, stream)) return false;
  if (device->heap.pool) {
    device->cu->MemFreeAsync(s->title.base, stream->handle);
    return true;
  }
  CUresult code = cg_wait(stream);
  if (code && code != CU_CHECK_FAILED) return false;
  device->cu->MemFree(s->title.base);
  return true;
}

/* Enters a device at a point where its garbage can safely go. Without a pool,
 * the driver waits for the whole device to free it. */
static bool enter_and_sweep(cg_Device *device, cg_Error *err) {
  if (device->heap.garbage && !device->heap.pool &&
      !cg_poll_device(device, err))
    return false;
  if (!cg_enter(device, err)) return false;
  for (cg_Storage *s = device->heap.garbage, *next; s; s = next) {
    next = s->next;
    if (give_back(s)) cg_storage_end(s);
  }
  return true;
}

void cg_sweep(cg_Device *device) {
  cg_Error ignored;
  if (enter_and_sweep(device, &ignored)) cg_leave(device);
}

static void discard_spare(cg_Device *device) {
  for (cg_Stream *stream = &device->stream; stream; stream = stream->next)
    for (int kind = 0; kind < CG_BLOCK_SIZES; kind++)
      while (stream->spare[kind])
        cg_storage_move(stream->spare[kind], &device->heap.garbage);
  device->heap.spare_bytes = 0;
}

/* A pool reserves about twice the card's memory in address space, which a limit
 * on the process may forbid. Plain allocation still works then. */
static void give_up_pool(cg_Device *device, CUresult code) {
  const cg_Result *result = cg_result(code);
  if (device->heap.pool) device->cu->MemPoolDestroy(device->heap.pool);
  device->heap.pool = NULL;
  cg_log(device->session,
         "allocating on %s will be slower, as it cannot have a memory pool: %s "
         "(CUDA_ERROR_%s, %d)",
         device->card->id, result->meaning, result->name, code);
}

/* A pool of our own, as the default one is the host's to configure. */
void cg_pool_open(cg_Device *device) {
  CUpoolProps props = {.allocation_type = CU_ALLOCATION_PINNED,
                       .location_type = CU_LOCATION_DEVICE,
                       .location_id = device->card->handle};
  uint64_t keep = device->session->quota ? device->session->quota : UINT64_MAX;
  CUmemoryPool pool = NULL;
  CUresult code = device->cu->MemPoolCreate(&pool, &props);
  if (!code) {
    device->heap.pool = pool;
    code =
        device->cu->MemPoolSetAttribute(pool, CU_POOL_RELEASE_THRESHOLD, &keep);
  }
  if (code) give_up_pool(device, code);
}

/* A pool may only reserve its address space at the first allocation. If that
 * fails where a plain one succeeds, the pool is at fault. */
static CUresult take_memory(cg_Stream *stream, size_t bytes,
                            CUdeviceptr *base) {
  cg_Device *device = stream->device;
  const cg_Driver *cu = device->cu;
  cg_Heap *heap = &device->heap;
  if (!heap->pool) return cu->MemAlloc(base, bytes);
  CUresult code =
      cu->MemAllocFromPoolAsync(base, bytes, heap->pool, stream->handle);
  heap->pool_works |= !code;
  if (heap->pool_works || cu->MemAlloc(base, bytes)) return code;
  give_up_pool(device, code);
  return CU_SUCCESS;
}

static bool reserve(cg_Stream *stream, size_t bytes, CUdeviceptr *base,
                    cg_Error *err) {
  cg_Device *device = stream->device;
  cg_tidy(device, false);
  if (!check_quota(device->session, bytes, err) ||
      !enter_and_sweep(device, err))
    return false;
  CUresult code = cg_stream_status(stream);
  if (!code && bytes > 0) code = take_memory(stream, bytes, base);
  return cg_finish(device, code, "allocate", err);
}

cg_Storage *cg_allocate(cg_Device *device, size_t bytes, size_t fence,
                        cg_Error *err) {
  cg_Stream *stream = cg_stream_on(device);
  int kind = block_kind(device, bytes, fence);
  size_t size = kind < 0 ? bytes + 2 * fence : (size_t)SMALLEST_BLOCK << kind;
  cg_Storage *s = kind < 0 ? NULL : stream->spare[kind];
  if (s) {
    if (!cg_usable(device, err) || !cg_not_captured(stream, "allocate", err))
      return NULL;
    device->heap.spare_bytes -= size;
    cg_storage_move(s, &device->heap.live);
    s->bytes = bytes;
    s->refs = 1;
    /* With more uses than one, those of other streams still count. */
    if (s->nuses == 1) cg_note_birth(s, stream);
    return hold(s, &device->heap.used);
  }
  if (!(s = cg_storage_new(device, CG_POOLED, bytes, err))) return NULL;
  if (!reserve(stream, size, &s->title.base, err)) {
    cg_storage_release(s);
    return NULL;
  }
  s->fence = fence;
  s->address = s->title.base + fence;
  cg_note_birth(s, stream);
  return size ? hold(s, &device->heap.used) : s;
}

static bool lock_pages(cg_Device *device, size_t bytes, cg_Title *title,
                       cg_Error *err) {
  cg_tidy(device, true);
  if (!check_quota(device->session, bytes, err) || !cg_enter(device, err))
    return false;
  CUresult code = cg_map_host(device->cu, bytes, &title->pinned, &title->base);
  return cg_finish(device, code, "allocate pinned memory", err);
}

cg_Storage *cg_pin(cg_Device *device, size_t bytes, cg_Error *err) {
  cg_Storage *s = cg_storage_new(device, CG_PINNED, bytes, err);
  if (!s) return NULL;
  if (bytes == 0) s->title.pinned = s; /* it only has to tell the kind */
  if (bytes ? !lock_pages(device, bytes, &s->title, err)
            : !cg_usable(device, err)) {
    cg_storage_release(s);
    return NULL;
  }
  s->address = s->title.base;
  return bytes ? hold(s, &device->heap.outside) : s;
}

bool cg_wants_collection(const cg_Device *device, size_t bytes,
                         size_t outside) {
  const cg_Heap *heap = &device->heap;
  size_t used = heap->used + bytes;
  if (outside)
    return heap->outside + outside > heap->outside_threshold + LEAST_OUTSIDE;
  return used > heap->threshold && used > device->card->limits.memory / 32;
}

/* A collection costs in proportion to the host heap, so the bytes allowed
 * before the next one grow with that, at the pace at which the device fills
 * memory, and with what survived. They stay under half of what the device has
 * left. */
void cg_note_collection(cg_Device *device, size_t bytes, size_t outside,
                        size_t host_heap) {
  size_t total = device->card->limits.memory;
  size_t used = device->heap.used + bytes;
  size_t pace = device->cu->in_host_memory ? 256 : 2048;
  size_t slack = used + total / 32 + pace * host_heap;
  size_t room = used < total ? (total - used) / 2 : 0;
  device->heap.threshold = used + (slack < room ? slack : room);
  outside += device->heap.outside;
  for (const cg_Storage *s = device->heap.retired; s; s = s->next)
    outside -= cg_outside_bytes(s);
  device->heap.outside_threshold = 2 * outside;
}

bool cg_usage(cg_Device *device, cg_Usage *usage, cg_Error *err) {
  const cg_Session *session = device->session;
  uint64_t reserved = 0;
  cg_tidy(device, false);
  if (!enter_and_sweep(device, err)) return false;
  CUresult code = device->cu->MemGetInfo(&usage->free, &usage->total);
  if (!code && device->heap.pool)
    code = device->cu->MemPoolGetAttribute(device->heap.pool, CU_POOL_RESERVED,
                                           &reserved);
  usage->used = device->heap.used;
  usage->cached = reserved > usage->used ? reserved - usage->used : 0;
  if (!code && session->quota) {
    size_t left = session->quota - session->charged;
    if (left < usage->free) usage->free = left;
    if (session->quota < usage->total) usage->total = session->quota;
  }
  return cg_finish(device, code, "query memory", err);
}

bool cg_trim(cg_Device *device, cg_Error *err) {
  if (!cg_poll_device(device, err)) return false;
  cg_settle(device);
  cg_tidy(device, true);
  discard_spare(device);
  if (!enter_and_sweep(device, err)) return false;
  cg_settle(device); /* for those frees */
  cg_blas_trim(device);
  CUresult code = cg_wait(cg_stream_on(device));
  if (!code && device->heap.pool)
    code = device->cu->MemPoolTrimTo(device->heap.pool, 0);
  device->heap.threshold = 0;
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
  cg_settle(device); /* a pool outlives frees that are pending */
  while (heap->garbage) cg_storage_end(heap->garbage);
}
