/* The driver copies pageable memory through a page-locked buffer on one core.
 * For a large transfer we do the same on several: while one worker's chunk is
 * on the bus, the others are copying theirs. */
#include "memory/staging.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/stream.h"

enum { CHUNK = 2 << 20 };

typedef struct cg_Staging {
  void *pinned; /* It has a chunk for each worker. */
  int workers;
  CUevent done[OS_MAX_WORKERS];
} cg_Staging;

typedef struct {
  cg_Stream *stream;
  cg_Direction direction;
  CUdeviceptr address;
  char *buffer;
  size_t bytes;
  atomic_size_t claimed;
  atomic_int code;
} Job;

static CUresult enqueue(const Job *job, size_t at, char *buffer, size_t bytes) {
  const cg_Driver *cu = job->stream->device->cu;
  CUstream stream = job->stream->handle;
  return job->direction == CG_UPLOAD
             ? cu->MemcpyHtoDAsync(job->address + at, buffer, bytes, stream)
             : cu->MemcpyDtoHAsync(buffer, job->address + at, bytes, stream);
}

static CUresult move_chunk(const Job *job, size_t at, int worker) {
  const cg_Device *device = job->stream->device;
  CUevent done = device->staging->done[worker];
  char *pinned = (char *)device->staging->pinned + (size_t)worker * CHUNK;
  size_t bytes = job->bytes - at < CHUNK ? job->bytes - at : CHUNK;
  if (job->direction == CG_UPLOAD) memcpy(pinned, job->buffer + at, bytes);
  CUresult code = enqueue(job, at, pinned, bytes);
  if (!code) code = device->cu->EventRecord(done, job->stream->handle);
  if (!code) code = device->cu->EventSynchronize(done);
  if (!code && job->direction == CG_DOWNLOAD)
    memcpy(job->buffer + at, pinned, bytes);
  return code;
}

static void work(void *argument, int worker) {
  Job *job = argument;
  cg_Device *device = job->stream->device;
  int mode;
  CUresult code = cg_push_context(device->cu, device->context, &mode);
  bool entered = !code;
  while (!code) {
    size_t at = atomic_fetch_add(&job->claimed, CHUNK);
    if (at >= job->bytes) break;
    code = move_chunk(job, at, worker);
  }
  if (entered) cg_pop_context(device->cu, mode);
  if (code) job->code = code;
}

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
  CUresult code = device->cu->MemAllocHost(&s->pinned, (size_t)workers * CHUNK);
  for (int i = 0; !code && i < workers; i++)
    code = device->cu->EventCreate(&s->done[i], CU_EVENT_NO_TIMING);
  if (code) cg_staging_close(device, true);
  return !code;
}

CUresult cg_move_bytes(cg_Stream *stream, cg_Direction direction,
                       CUdeviceptr address, char *buffer, size_t bytes) {
  Job job = {stream, direction, address, buffer, bytes, 0, CU_SUCCESS};
  if (bytes < OS_LARGE || stream->device->cu->in_system_memory ||
      !prepare(stream->device))
    return enqueue(&job, 0, buffer, bytes);
  CUresult code = cg_wait(stream); /* Or every worker would spin on it. */
  if (code) return code;
  os_parallel(work, &job, stream->device->staging->workers);
  return job.code;
}
