/* Copies and fills, all treated as 2D copies. Like all work they run late, so
 * system memory is read and written only when the stream is waited for. */
#include <string.h>

#include "cpu/api/context.h"

typedef struct {
  cpu_Work work;
  CUcopy2D rows;
  unsigned fill, fill_size; /* It is a fill if the size is not 0. */
} Copy;

typedef struct {
  uint8_t *bytes, *written;
} Side;

/* Finds one side of a copy. On the device, its rows must be in one region. */
static bool locate(CUcontext context, const CUcopy2D *rows,
                   const CUcopySide *side, Side *out) {
  uint64_t start = side->y * side->pitch + side->x, span;
  if (side->memory == CU_MEMORY_HOST) {
    *out = (Side){side->host ? (uint8_t *)side->host + start : NULL, NULL};
    return side->host;
  }
  const cpu_Region *r = cpu_region_at(&context->heap, side->device);
  if (!r || !r->bytes) return false;
  start += side->device - cpu_global_address(r->window);
  if (__builtin_mul_overflow(rows->height - 1, side->pitch, &span) ||
      span > r->size || rows->width > r->size - span ||
      start > r->size - span - rows->width)
    return false;
  *out = (Side){r->bytes + start, r->written ? r->written + start : NULL};
  return true;
}

static bool locate_both(CUcontext context, const Copy *c, Side *from,
                        Side *to) {
  return locate(context, &c->rows, &c->rows.to, to) &&
         (c->fill_size || locate(context, &c->rows, &c->rows.from, from));
}

static void fill(uint8_t *to, size_t size, const Copy *c) {
  enum { PIECE = 32 << 10 }; /* to stay in the cache */
  memcpy(to, &c->fill, c->fill_size);
  for (size_t done = c->fill_size, n; done < size; done += n) {
    n = done < PIECE ? done : PIECE;
    memcpy(to + done, to, n < size - done ? n : size - done);
  }
}

static void run(cpu_Work *work, CUstream stream) {
  const Copy *c = (Copy *)work;
  size_t width = c->rows.width;
  Side from = {0}, to;
  if (!locate_both(stream->context, c, &from, &to)) {
    cpu_fail_stream(
        stream,
        &(cpu_Report){CU_ILLEGAL_ADDRESS,
                      "memory was freed before a copy that uses it had run"});
    return;
  }
  for (size_t y = 0; y < c->rows.height; y++) {
    size_t p = y * c->rows.to.pitch, q = y * c->rows.from.pitch;
    if (from.bytes)
      memmove(to.bytes + p, from.bytes + q, width);
    else
      fill(to.bytes + p, width, c);
    if (to.written && from.written)
      memmove(to.written + p, from.written + q, width);
    else if (to.written)
      memset(to.written + p, 1, width);
  }
}

static CUresult enqueue(Copy c, CUstream stream) {
  CUresult code = cpu_check_stream(stream);
  Side from, to;
  if (code || c.rows.width == 0 || c.rows.height == 0) return code;
  if (!locate_both(stream->context, &c, &from, &to)) return CU_INVALID_VALUE;
  c.work = (cpu_Work){NULL, sizeof c, run};
  return cpu_enqueue(stream, &c.work);
}

static CUcopySide in_system_memory(const void *memory) {
  return (CUcopySide){.memory = CU_MEMORY_HOST, .host = (void *)memory};
}

static CUcopySide on_device(CUdeviceptr address) {
  return (CUcopySide){.memory = CU_MEMORY_DEVICE, .device = address};
}

static CUresult copy(CUcopySide to, CUcopySide from, size_t bytes,
                     CUstream stream) {
  return enqueue((Copy){.rows = {from, to, bytes, 1}}, stream);
}

static CUresult set(CUdeviceptr to, unsigned value, unsigned size, size_t count,
                    CUstream stream) {
  if (to % size || count > SIZE_MAX / size) return CU_INVALID_VALUE;
  CUcopy2D row = {.to = on_device(to), .width = count * size, .height = 1};
  return enqueue((Copy){.rows = row, .fill = value, .fill_size = size}, stream);
}

CUresult cpu_MemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes,
                             CUstream stream) {
  return copy(on_device(to), in_system_memory(from), bytes, stream);
}

CUresult cpu_MemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes,
                             CUstream stream) {
  return copy(in_system_memory(to), on_device(from), bytes, stream);
}

CUresult cpu_MemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                             CUstream stream) {
  return copy(on_device(to), on_device(from), bytes, stream);
}

CUresult cpu_Memcpy2DAsync(const CUcopy2D *rows, CUstream stream) {
  if (rows->height > 1 &&
      (rows->from.pitch < rows->width || rows->to.pitch < rows->width))
    return CU_INVALID_VALUE;
  return enqueue((Copy){.rows = *rows}, stream);
}

CUresult cpu_MemsetD8Async(CUdeviceptr to, unsigned char value, size_t count,
                           CUstream stream) {
  return set(to, value, 1, count, stream);
}

CUresult cpu_MemsetD16Async(CUdeviceptr to, unsigned short value, size_t count,
                            CUstream stream) {
  return set(to, value, 2, count, stream);
}

CUresult cpu_MemsetD32Async(CUdeviceptr to, unsigned value, size_t count,
                            CUstream stream) {
  return set(to, value, 4, count, stream);
}
