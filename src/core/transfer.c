/* Transfers of any view, with no kernel. The device is always walked upwards
 * through memory in runs that are as long as the view allows; the host makes
 * up for flipped and permuted axes. */
#include <stdlib.h>
#include <string.h>

#include "core/array.h"
#include "core/host.h"
#include "core/staging.h"

static bool check_live(const cg_Array *a, cg_Error *err) {
  return cg_is_live(a) || cg_fail(err, "the array was freed");
}

/* Flips and reorders the axes of both layouts alike, until the strides of the
 * first are positive and descending. */
static void align_to_memory(cg_Layout *device, cg_Layout *host) {
  int order[CG_MAX_RANK];
  for (int i = 0; i < device->shape.rank; i++) {
    int64_t n = device->shape.extent[i];
    if (device->stride[i] < 0) {
      cg_narrow(device, i, n - 1, n, -1);
      cg_narrow(host, i, n - 1, n, -1);
    }
    int k = i;
    for (; k > 0 && device->stride[order[k - 1]] < device->stride[i]; k--)
      order[k] = order[k - 1];
    order[k] = i;
  }
  cg_permute(device, order);
  cg_permute(host, order);
}

/* The same elements as contiguous runs, placed along the fewest axes. */
typedef struct {
  cg_Layout rows;
  int64_t run;
} Runs;

static Runs find_runs(const cg_Layout *l) {
  Runs r = {.rows.offset = l->offset, .run = 1};
  int n = 0;
  for (int i = 0; i < l->shape.rank; i++) {
    int64_t extent = l->shape.extent[i];
    if (extent == 1) continue;
    if (n > 0 && r.rows.stride[n - 1] == l->stride[i] * extent)
      extent *= r.rows.shape.extent[--n];
    r.rows.shape.extent[n] = extent;
    r.rows.stride[n++] = l->stride[i];
  }
  if (n > 0 && r.rows.stride[n - 1] == 1) r.run = r.rows.shape.extent[--n];
  r.rows.shape.rank = n;
  return r;
}

/* The longest axis that the driver takes as the height of a 2-D copy. */
static int best_height(const cg_Layout *device, const cg_Layout *host,
                       int64_t run, int64_t size) {
  int best = -1;
  if (run * size >= CG_LARGE) return best;
  for (int i = 0; i < device->shape.rank; i++)
    if (device->stride[i] * size <= INT32_MAX &&
        host->stride[i] * run * size <= INT32_MAX &&
        (best < 0 || device->shape.extent[i] > device->shape.extent[best]))
      best = i;
  return best;
}

/* Moves the elements of an aligned layout to or from packed host memory. */
static CUresult move_runs(const cg_Array *a, const cg_Layout *layout,
                          char *packed, cg_Direction direction) {
  cg_Stream *stream = &a->storage->device->stream;
  int64_t size = cg_dtypes[a->dtype].size, index[CG_MAX_RANK] = {0};
  Runs r = find_runs(layout);
  cg_Layout host = cg_dense(&r.rows.shape); /* in runs */
  CUcopy2D copy = {.width = (size_t)(r.run * size), .height = 1};
  CUcopySide *near = direction == CG_UPLOAD ? &copy.from : &copy.to;
  CUcopySide *far = direction == CG_UPLOAD ? &copy.to : &copy.from;
  near->memory = CU_MEMORY_HOST;
  far->memory = CU_MEMORY_DEVICE;
  int axis = best_height(&r.rows, &host, r.run, size);
  if (axis >= 0) {
    copy.height = (size_t)host.shape.extent[axis];
    near->pitch = (size_t)host.stride[axis] * copy.width;
    far->pitch = (size_t)(r.rows.stride[axis] * size);
    cg_select(&host, axis, 0);
    cg_select(&r.rows, axis, 0);
  }
  CUresult code;
  do {
    near->host = packed + (size_t)cg_offset_of(&host, index) * copy.width;
    far->device = a->storage->address + cg_offset_of(&r.rows, index) * size;
    code = axis >= 0 ? stream->device->cu->Memcpy2DAsync(&copy, stream->handle)
                     : cg_move_bytes(stream, direction, far->device, near->host,
                                     copy.width);
  } while (!code && cg_next_index(index, &host.shape, host.shape.rank));
  return code;
}

static inline void copy_row(char *to, int64_t to_step, const char *from,
                            int64_t from_step, int64_t count, int64_t size) {
  for (int64_t i = 0; i < count; i++)
    memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

/* Copies between two host layouts of one shape, of rank 1 or more. */
static void rearrange(char *to, const cg_Layout *to_layout, const char *from,
                      const cg_Layout *from_layout, int64_t size) {
  const cg_Shape *shape = &to_layout->shape;
  int last = shape->rank - 1;
  int64_t index[CG_MAX_RANK] = {0}, n = shape->extent[last];
  int64_t p_step = to_layout->stride[last], q_step = from_layout->stride[last];
  do {
    char *p = to + cg_offset_of(to_layout, index) * size;
    const char *q = from + cg_offset_of(from_layout, index) * size;
    switch (size) { /* constant sizes compile to one move */
    case 1: copy_row(p, p_step, q, q_step, n, 1); break;
    case 2: copy_row(p, p_step, q, q_step, n, 2); break;
    case 4: copy_row(p, p_step, q, q_step, n, 4); break;
    default: copy_row(p, p_step, q, q_step, n, 8);
    }
  } while (cg_next_index(index, shape, last));
}

static bool move_packed(const cg_Array *a, const cg_Layout *layout,
                        char *packed, cg_Direction direction, cg_Error *err) {
  cg_Device *device = a->storage->device;
  CUresult code = CU_SUCCESS;
  if (!cg_enter(device, err)) return false;
  if (cg_array_bytes(a) > 0) code = move_runs(a, layout, packed, direction);
  /* Wait even after a failure: the host memory is about to go. */
  CUresult waited = cg_wait(&device->stream);
  return cg_finish(device, code ? code : waited,
                   direction == CG_UPLOAD ? "upload" : "download", err);
}

static bool transfer(const cg_Array *a, char *host, cg_Layout host_layout,
                     cg_Direction direction, cg_Error *err) {
  cg_Layout layout = a->layout;
  align_to_memory(&layout, &host_layout);
  if (cg_is_dense(&host_layout))
    return move_packed(a, &layout, host, direction, err);
  int64_t size = cg_dtypes[a->dtype].size;
  cg_Layout dense = cg_dense(&layout.shape);
  char *packed = cg_host_buffer(cg_array_bytes(a), err);
  if (!packed) return false;
  if (direction == CG_UPLOAD)
    rearrange(packed, &dense, host, &host_layout, size);
  bool ok = move_packed(a, &layout, packed, direction, err);
  if (ok && direction == CG_DOWNLOAD)
    rearrange(host, &host_layout, packed, &dense, size);
  free(packed);
  return ok;
}

bool cg_read(const cg_Array *a, void *host, cg_Error *err) {
  return check_live(a, err) &&
         transfer(a, host, cg_dense(&a->layout.shape), CG_DOWNLOAD, err);
}

bool cg_write(const cg_Array *a, const void *host, cg_Error *err) {
  return check_live(a, err) &&
         transfer(a, (char *)host, cg_dense(&a->layout.shape), CG_UPLOAD, err);
}

/* Doubling has half the speed of a kernel, but needs none compiled. */
bool cg_can_fill(const cg_Array *a, const void *element) {
  return cg_is_live(a) && a->dense &&
         (cg_dtypes[a->dtype].size < 8 || cg_array_bytes(a) < CG_LARGE ||
          a->storage->device->cu->in_host_memory ||
          memcmp(element, (const char *)element + 4, 4) == 0);
}

/* The driver sets at most 4 bytes at a time, so 8 are set once and doubled. */
static CUresult fill_wide(const cg_Device *device, CUdeviceptr address,
                          uint64_t bits, size_t bytes) {
  const cg_Driver *cu = device->cu;
  CUstream stream = device->stream.handle;
  unsigned low = (unsigned)bits, high = (unsigned)(bits >> 32);
  if (low == high) return cu->MemsetD32Async(address, low, bytes / 4, stream);
  CUresult code = cu->MemsetD32Async(address, low, 1, stream);
  if (!code) code = cu->MemsetD32Async(address + 4, high, 1, stream);
  for (size_t done = 8; !code && done < bytes; done *= 2)
    code =
        cu->MemcpyDtoDAsync(address + done, address,
                            done < bytes - done ? done : bytes - done, stream);
  return code;
}

static CUresult fill_dense(const cg_Array *a, const void *element) {
  const cg_Device *device = a->storage->device;
  const cg_Driver *cu = device->cu;
  CUstream stream = device->stream.handle;
  CUdeviceptr address = cg_array_address(a);
  size_t size = cg_dtypes[a->dtype].size, count = cg_array_bytes(a) / size;
  uint64_t bits = 0;
  memcpy(&bits, element, size);
  if (count == 0) return CU_SUCCESS;
  switch (size) {
  case 1: return cu->MemsetD8Async(address, (uint8_t)bits, count, stream);
  case 2: return cu->MemsetD16Async(address, (uint16_t)bits, count, stream);
  case 4: return cu->MemsetD32Async(address, (uint32_t)bits, count, stream);
  default: return fill_wide(device, address, bits, count * size);
  }
}

bool cg_fill(const cg_Array *a, const void *element, cg_Error *err) {
  if (!check_live(a, err)) return false;
  cg_Device *device = a->storage->device;
  return cg_enter(device, err) &&
         cg_finish(device, fill_dense(a, element), "fill an array", err);
}

bool cg_can_copy(const cg_Array *to, const cg_Array *from) {
  if (to->dtype != from->dtype ||
      !cg_shape_equal(&to->layout.shape, &from->layout.shape))
    return false;
  return to->storage->device != from->storage->device ||
         (to->dense && from->dense && !cg_may_overlap(to, from));
}

bool cg_copy(const cg_Array *to, const cg_Array *from, cg_Error *err) {
  cg_Device *device = to->storage->device;
  size_t bytes = cg_array_bytes(to);
  if (device == from->storage->device) {
    if (!cg_enter(device, err)) return false;
    CUresult code = bytes ? device->cu->MemcpyDtoDAsync(
                                cg_array_address(to), cg_array_address(from),
                                bytes, device->stream.handle)
                          : CU_SUCCESS;
    return cg_finish(device, code, "copy an array", err);
  }
  void *host = cg_host_buffer(bytes, err);
  bool ok = host && cg_read(from, host, err) && cg_write(to, host, err);
  free(host);
  return ok;
}
