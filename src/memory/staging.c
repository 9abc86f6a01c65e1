/* The driver copies pageable memory through a page-locked buffer on one core.
 * For a large transfer we do the same on several. In an upload, each worker
 * fills one of its two chunks while the other is on the bus. In a download, it
 * waits for its bytes while the other workers are copying theirs. */
#include "memory/staging.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/stream.h"

typedef struct cg_Staging {
  void *pinned; /* It has two chunks for each worker. */
  int workers;
  CUevent done[2 * OS_MAX_WORKERS];
} cg_Staging;

void cg_staging_close(cg_Device *device, bool entered) {
  cg_Staging *s = device->staging;
  if (!s) return;
  for (int i = 0; entered && i < 2 * s->workers; i++)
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
      device->cu->MemAllocHost(&s->pinned, 2 * (size_t)workers * CG_CHUNK);
  for (int i = 0; !code && i < 2 * workers; i++)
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

static char *next_byte(const cg_Chute *c) {
  return c->chunks + (size_t)c->turn * CG_CHUNK + c->used;
}

/* Marks the end of the current chunk's copies, and waits for the copies of
 * chunk 'which'. A chute without events waits for its whole stream. */
static void await_chunk(cg_Chute *c, int which) {
  const cg_Driver *cu = c->stream->device->cu;
  if (!c->code && c->done)
    c->code = cu->EventRecord(c->done[c->turn], c->stream->handle);
  if (!c->code)
    c->code =
        c->done ? cu->EventSynchronize(c->done[which]) : cg_wait(c->stream);
}

char *cg_chute_room(cg_Chute *c, size_t bytes) {
  if (bytes > CG_CHUNK - c->used) {
    await_chunk(c, !c->turn);
    c->turn = !c->turn;
    c->used = 0;
  }
  return next_byte(c);
}

void cg_chute_send(cg_Chute *c, CUdeviceptr address, size_t bytes) {
  enum { ALIGNMENT = 256 };
  if (!c->code)
    c->code = enqueue(c->stream, CG_UPLOAD, address, next_byte(c), bytes);
  c->used += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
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
  size_t first = 2 * (size_t)worker;
  cg_Chute chute = {cg_push_context(device->cu, device->context, &mode),
                    crew->stream,
                    (char *)device->staging->pinned + first * CG_CHUNK,
                    .done = &device->staging->done[first]};
  if (!chute.code) {
    crew->feeder(crew->job, &chute);
    cg_pop_context(device->cu, mode);
  }
  if (chute.code) crew->code = chute.code;
}

CUresult cg_feed(cg_Stream *stream, cg_Feeder *feeder, void *job,
                 size_t bytes) {
  CUresult code = cg_wait(stream); /* Or every worker would spin on it. */
  if (code) return code;
  Crew crew = {stream, feeder, job, CU_SUCCESS};
  cg_Chute plain = {.stream = stream};
  if (is_staged(stream->device, bytes))
    os_parallel(work, &crew, stream->device->staging->workers);
  else if ((plain.chunks = malloc(2 * (size_t)CG_CHUNK)))
    feeder(job, &plain);
  else
    return CU_OUT_OF_MEMORY;
  /* Even after a failure, chunks may be on their way. */
  code = cg_wait(stream);
  free(plain.chunks);
  return plain.code ? plain.code : crew.code ? crew.code : code;
}

typedef struct {
  cg_Direction direction;
  CUdeviceptr address;
  char *buffer;
  size_t bytes;
  atomic_size_t claimed;
} Copy;

static void fetch(cg_Chute *c, CUdeviceptr address, char *buffer,
                  size_t bytes) {
  c->code = enqueue(c->stream, CG_DOWNLOAD, address, next_byte(c), bytes);
  await_chunk(c, c->turn);
  if (!c->code) memcpy(buffer, next_byte(c), bytes);
}

/* A download takes both chunks at once. */
static void copy_chunks(void *job, cg_Chute *chute) {
  Copy *c = job;
  size_t step = c->direction == CG_UPLOAD ? CG_CHUNK : 2 * CG_CHUNK;
  while (!chute->code) {
    size_t at = atomic_fetch_add(&c->claimed, step);
    if (at >= c->bytes) break;
    size_t bytes = c->bytes - at < step ? c->bytes - at : step;
    if (c->direction == CG_DOWNLOAD) {
      fetch(chute, c->address + at, c->buffer + at, bytes);
    } else {
      memcpy(cg_chute_room(chute, bytes), c->buffer + at, bytes);
      cg_chute_send(chute, c->address + at, bytes);
    }
  }
}

CUresult cg_move_bytes(cg_Stream *stream, cg_Direction direction,
                       CUdeviceptr address, char *buffer, size_t bytes) {
  Copy copy = {direction, address, buffer, bytes, 0};
  return is_staged(stream->device, bytes)
             ? cg_feed(stream, copy_chunks, &copy, bytes)
             : enqueue(stream, direction, address, buffer, bytes);
}
