/* The driver copies pageable memory through a page-locked buffer on one core.
 * For a large transfer we do the same on several: while one worker's chunk is
 * on the bus, the others are copying theirs. */
#include "memory/staging.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/stream.h"

typedef struct cg_Staging {
  void *pinned; /* It has a chunk for each worker. */
  int workers;
  CUevent done[OS_MAX_WORKERS];
} cg_Staging;

void cg_staging_close(cg_Device *device, bool entered) {
  cg_Staging *s = device->staging;
  if (!s) return;
  for (int i = 0; entered && i < s->workers; i++)
    if (s->done[i]) device->cu->EventDestroy(s->done[i]);
  if (entered && s->pinned) device->cu->MemFreeHost(s->pinned);
  free(s);
  device->staging = NULL;
}

static bool prepare(cg_Device *device) {
  if (device->staging) return true;
  int workers = os_workers();
  cg_Staging *s = workers > 1 ? calloc(1, sizeof *s) : NULL;
  if (!s) return false;
  device->staging = s;
  s->workers = workers;
  CUresult code =
      device->cu->MemAllocHost(&s->pinned, (size_t)workers * CG_CHUNK);
  for (int i = 0; !code && i < workers; i++)
    code = device->cu->EventCreate(&s->done[i], CU_EVENT_NO_TIMING);
  if (code) cg_staging_close(device, true);
  return !code;
}

static bool is_staged(cg_Device *device, size_t bytes) {
  return bytes >= OS_LARGE && !device->cu->in_system_memory && prepare(device);
}

static CUresult enqueue(const cg_Stream *stream, cg_Direction direction,
                        CUdeviceptr address, char *buffer, size_t bytes) {
  const cg_Driver *cu = stream->device->cu;
  return direction == CG_UPLOAD
             ? cu->MemcpyHtoDAsync(address, buffer, bytes, stream->handle)
             : cu->MemcpyDtoHAsync(buffer, address, bytes, stream->handle);
}

static void move_chunk(cg_Lane *lane, cg_Direction direction,
                       CUdeviceptr address, size_t bytes) {
  const cg_Driver *cu = lane->stream->device->cu;
  CUresult code = enqueue(lane->stream, direction, address, lane->chunk, bytes);
  if (!code && lane->done)
    code = cu->EventRecord(lane->done, lane->stream->handle);
  if (!code)
    code =
        lane->done ? cu->EventSynchronize(lane->done) : cg_wait(lane->stream);
  lane->code = code;
}

void cg_send_chunk(cg_Lane *lane, CUdeviceptr address, size_t bytes) {
  move_chunk(lane, CG_UPLOAD, address, bytes);
}

typedef struct {
  cg_Stream *stream;
  cg_Feeder *feeder;
  void *job;
  atomic_int code;
} Crew;

static void work(void *argument, int worker) {
  Crew *crew = argument;
  cg_Device *device = crew->stream->device;
  int mode;
  cg_Lane lane = {(char *)device->staging->pinned + (size_t)worker * CG_CHUNK,
                  cg_push_context(device->cu, device->context, &mode),
                  crew->stream, device->staging->done[worker]};
  if (!lane.code) {
    crew->feeder(crew->job, &lane);
    cg_pop_context(device->cu, mode);
  }
  if (lane.code) crew->code = lane.code;
}

CUresult cg_feed(cg_Stream *stream, cg_Feeder *feeder, void *job,
                 size_t bytes) {
  CUresult code = cg_wait(stream); /* Or every worker would spin on it. */
  if (code) return code;
  if (is_staged(stream->device, bytes)) {
    Crew crew = {stream, feeder, job, CU_SUCCESS};
    os_parallel(work, &crew, stream->device->staging->workers);
    return crew.code;
  }
  cg_Lane lane = {malloc(CG_CHUNK), .stream = stream};
  if (!lane.chunk) return CU_OUT_OF_MEMORY;
  feeder(job, &lane);
  free(lane.chunk);
  return lane.code;
}

typedef struct {
  cg_Direction direction;
  CUdeviceptr address;
  char *buffer;
  size_t bytes;
  atomic_size_t claimed;
} Copy;

static void copy_chunks(void *job, cg_Lane *lane) {
  Copy *c = job;
  while (!lane->code) {
    size_t at = atomic_fetch_add(&c->claimed, CG_CHUNK);
    if (at >= c->bytes) break;
    size_t bytes = c->bytes - at < CG_CHUNK ? c->bytes - at : CG_CHUNK;
    if (c->direction == CG_UPLOAD) memcpy(lane->chunk, c->buffer + at, bytes);
    move_chunk(lane, c->direction, c->address + at, bytes);
    if (!lane->code && c->direction == CG_DOWNLOAD)
      memcpy(c->buffer + at, lane->chunk, bytes);
  }
}

CUresult cg_move_bytes(cg_Stream *stream, cg_Direction direction,
                       CUdeviceptr address, char *buffer, size_t bytes) {
  Copy copy = {direction, address, buffer, bytes, 0};
  return is_staged(stream->device, bytes)
             ? cg_feed(stream, copy_chunks, &copy, bytes)
             : enqueue(stream, direction, address, buffer, bytes);
}
