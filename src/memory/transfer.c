/* Transfers of any view to and from system memory, with no kernel. The device
 * is always walked upwards through memory in runs that are as long as the view
 * allows; the CPU makes up for flipped and permuted axes. */
#include "memory/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "memory/order.h"
#include "runtime/poll.h"

/* Flips and reorders the axes of both layouts alike, until the strides of the
 * first are positive and descending. */
static void align_to_memory(cg_Layout *device, cg_Layout *buffer) {
  int order[CG_MAX_RANK];
  for (int i = 0; i < device->shape.rank; i++) {
    int64_t n = device->shape.extent[i];
    if (device->stride[i] < 0) {
      cg_narrow(device, i, n - 1, n, -1);
      cg_narrow(buffer, i, n - 1, n, -1);
    }
    int k = i;
    for (; k > 0 && device->stride[order[k - 1]] < device->stride[i]; k--)
      order[k] = order[k - 1];
    order[k] = i;
  }
  cg_permute(device, order);
  cg_permute(buffer, order);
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
static int best_height(const cg_Layout *device, const cg_Layout *buffer,
                       int64_t run, int64_t size) {
  int best = -1;
  if (run * size >= OS_LARGE) return best;
  for (int i = 0; i < device->shape.rank; i++)
    if (device->stride[i] >= run && device->stride[i] * size <= INT32_MAX &&
        buffer->stride[i] * run * size <= INT32_MAX &&
        (best < 0 || device->shape.extent[i] > device->shape.extent[best]))
      best = i;
  return best;
}

/* Moves the elements of an aligned layout to or from a packed buffer. */
static CUresult move_runs(const cg_Array *a, const cg_Layout *layout,
                          char *packed, cg_Direction direction) {
  cg_Stream *stream = cg_stream_on(a->storage->device);
  int64_t size = cg_dtypes[a->dtype].size, index[CG_MAX_RANK] = {0};
  Runs r = find_runs(layout);
  cg_Layout buffer = cg_dense(&r.rows.shape); /* It counts runs. */
  CUcopy2D copy = {.width = (size_t)(r.run * size), .height = 1};
  CUcopySide *near = direction == CG_UPLOAD ? &copy.from : &copy.to;
  CUcopySide *far = direction == CG_UPLOAD ? &copy.to : &copy.from;
  near->memory = CU_MEMORY_HOST;
  far->memory = CU_MEMORY_DEVICE;
  int axis = best_height(&r.rows, &buffer, r.run, size);
  if (axis >= 0) {
    copy.height = (size_t)buffer.shape.extent[axis];
    near->pitch = (size_t)buffer.stride[axis] * copy.width;
    far->pitch = (size_t)(r.rows.stride[axis] * size);
    cg_select(&buffer, axis, 0);
    cg_select(&r.rows, axis, 0);
  }
  CUresult code;
  do {
    near->host = packed + (size_t)cg_offset_of(&buffer, index) * copy.width;
    far->device = a->storage->address + cg_offset_of(&r.rows, index) * size;
    code = axis >= 0 ? stream->device->cu->Memcpy2DAsync(&copy, stream->handle)
                     : cg_move_bytes(stream, direction, far->device, near->host,
                                     copy.width);
  } while (!code && cg_next_index(index, &buffer.shape, buffer.shape.rank));
  return code;
}

static inline void copy_row(char *to, int64_t to_step, const char *from,
                            int64_t from_step, int64_t count, int64_t size) {
  for (int64_t i = 0; i < count; i++)
    memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

/* Copies between two layouts of one shape in system memory, of rank 1 or more.
 */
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
    case 8: copy_row(p, p_step, q, q_step, n, 8); break;
    default: copy_row(p, p_step, q, q_step, n, CG_LARGEST_ELEMENT);
    }
  } while (cg_next_index(index, shape, last));
}

static cg_Access access_of(cg_Direction direction) {
  return direction == CG_UPLOAD ? CG_OVERWRITES : CG_READS;
}

static const char *action_of(cg_Direction direction) {
  return direction == CG_UPLOAD ? "upload" : "download";
}

/* A transfer with ordinary memory may block in the driver until all earlier
 * work is done. A transfer of up to TRAY bytes goes through the device's
 * page-locked 'tray' instead, so that it is queued behind that work, and its
 * wait can be interrupted. */
enum { TRAY = 256 << 10 };

/* An upload whose wait is interrupted still arrives, whole. */
static bool move_by_tray(const cg_Array *a, const cg_Layout *layout,
                         char *packed, cg_Direction direction, cg_Error *err) {
  cg_Device *device = a->storage->device;
  cg_Stream *stream = cg_stream_on(device);
  size_t bytes = cg_array_bytes(a);
  if (!cg_before_exchange(device, err) ||
      !cg_touch(a, stream, access_of(direction), err) || !cg_enter(device, err))
    return false;
  void *tray = device->tray;
  CUresult code = tray ? CU_SUCCESS : device->cu->MemAllocHost(&tray, TRAY);
  if (!code) device->tray = tray;
  if (!code && direction == CG_UPLOAD) memcpy(tray, packed, bytes);
  if (!code) code = move_runs(a, layout, tray, direction);
  cg_end_overwrites(device, !code);
  /* Even after a failure, some runs may be on their way. */
  bool ok = cg_after_exchange(stream, err);
  if (!cg_finish(device, code, action_of(direction), err) || !ok) return false;
  if (direction == CG_DOWNLOAD) memcpy(packed, tray, bytes);
  return true;
}

/* Ctrl-C can only end the wait for earlier work. Once the copy is queued, it is
 * waited for even after a failure, as the buffer is about to go. */
static bool move_directly(const cg_Array *a, const cg_Layout *layout,
                          char *packed, cg_Direction direction, cg_Error *err) {
  cg_Device *device = a->storage->device;
  cg_Stream *stream = cg_stream_on(device);
  CUresult code = CU_SUCCESS;
  if (!cg_touch(a, stream, access_of(direction), err) || !cg_enter(device, err))
    return false;
  if (!cg_poll_stream(stream))
    return cg_finish(device, CU_INTERRUPTED, action_of(direction), err);
  if (cg_array_bytes(a) > 0) code = move_runs(a, layout, packed, direction);
  cg_end_overwrites(device, !code);
  CUresult waited = cg_wait(stream);
  return cg_finish(device, code ? code : waited, action_of(direction), err);
}

static bool move_packed(const cg_Array *a, const cg_Layout *layout,
                        char *packed, cg_Direction direction, cg_Error *err) {
  size_t bytes = cg_array_bytes(a);
  bool by_tray =
      bytes > 0 && bytes <= TRAY && !a->storage->device->cu->in_system_memory;
  return (by_tray ? move_by_tray : move_directly)(a, layout, packed, direction,
                                                  err);
}

static bool move_in_place(const cg_Array *a, char *buffer,
                          const cg_Layout *buffer_layout,
                          cg_Direction direction, cg_Error *err) {
  char *pinned = a->storage->memory.pinned;
  int64_t size = cg_dtypes[a->dtype].size;
  size_t bytes = cg_array_bytes(a);
  bool upload = direction == CG_UPLOAD;
  if (!cg_touch_on_cpu(a, access_of(direction), err)) return false;
  cg_end_overwrites(a->storage->device, true);
  if (bytes == 0) return true;
  if (a->dense)
    memmove(upload ? cg_pinned_address(a) : buffer,
            upload ? buffer : cg_pinned_address(a), bytes);
  else if (upload)
    rearrange(pinned, &a->layout, buffer, buffer_layout, size);
  else
    rearrange(buffer, buffer_layout, pinned, &a->layout, size);
  return true;
}

static bool transfer(const cg_Array *a, char *buffer, cg_Layout buffer_layout,
                     cg_Direction direction, cg_Error *err) {
  cg_Layout layout = a->layout;
  if (!cg_check_intact(a, err) ||
      !cg_may_wait(cg_stream_on(a->storage->device),
                   direction == CG_UPLOAD ? "upload" : "read an array back",
                   err))
    return false;
  if (a->storage->memory.pinned)
    return move_in_place(a, buffer, &buffer_layout, direction, err);
  align_to_memory(&layout, &buffer_layout);
  if (cg_is_dense(&buffer_layout))
    return move_packed(a, &layout, buffer, direction, err);
  int64_t size = cg_dtypes[a->dtype].size;
  cg_Layout dense = cg_dense(&layout.shape);
  char *packed = os_buffer(cg_array_bytes(a), err);
  if (!packed) return false;
  if (direction == CG_UPLOAD)
    rearrange(packed, &dense, buffer, &buffer_layout, size);
  bool ok = move_packed(a, &layout, packed, direction, err);
  if (ok && direction == CG_DOWNLOAD)
    rearrange(buffer, &buffer_layout, packed, &dense, size);
  free(packed);
  return ok;
}

bool cg_read(const cg_Array *a, void *buffer, cg_Error *err) {
  return transfer(a, buffer, cg_dense(&a->layout.shape), CG_DOWNLOAD, err);
}

bool cg_write(const cg_Array *a, const void *buffer, cg_Error *err) {
  return transfer(a, (char *)buffer, cg_dense(&a->layout.shape), CG_UPLOAD,
                  err);
}

bool cg_write_by(cg_Feeder *feeder, void *job, size_t bytes,
                 const cg_Array *const *arrays, size_t count, cg_Error *err) {
  cg_Device *device = arrays[0]->storage->device;
  cg_Stream *stream = cg_stream_on(device);
  bool ok = cg_may_wait(stream, "upload", err);
  for (size_t i = 0; ok && i < count; i++)
    ok = cg_touch(arrays[i], stream, CG_OVERWRITES, err);
  if (!ok || !cg_enter(device, err)) return false;
  CUresult code = cg_poll_stream(stream) ? cg_feed(stream, feeder, job, bytes)
                                         : CU_INTERRUPTED;
  cg_end_overwrites(device, !code);
  return cg_finish(device, code, "upload", err);
}

bool cg_fill_in_place(const cg_Array *a, const void *element, cg_Error *err) {
  cg_Array row = *a;
  if (a->dense)
    row.layout = (cg_Layout){
        {1, {cg_shape_size(&a->layout.shape)}}, {1}, a->layout.offset};
  row.dense = false;
  return transfer(&row, (char *)element, (cg_Layout){.shape = row.layout.shape},
                  CG_UPLOAD, err);
}
