/* The fills and copies that take no kernel. */
#include "memory/copy.h"

#include <stdlib.h>
#include <string.h>

#include "memory/order.h"
#include "memory/transfer.h"

enum { LONG_COPY = 2 << 20 }; /* Beside so many bytes, an event is free. */

static bool is_filled_in_place(const cg_Array *a) {
  return a->storage->memory.pinned && !a->storage->device->session->recording;
}

/* Whether an element is one word of 4 bytes, several times over. */
static bool is_one_word(const void *element, size_t size) {
  return memcmp(element, (const char *)element + 4, size - 4) == 0;
}

/* Doubling has half the speed of a kernel, but needs none compiled. */
bool cg_can_fill(const cg_Array *a, const void *element) {
  if (!cg_is_intact(a) || a->storage->memory.pinned)
    return cg_is_intact(a) && is_filled_in_place(a);
  return a->dense &&
         (cg_dtypes[a->dtype].size < 8 || cg_array_bytes(a) < OS_LARGE ||
          a->storage->device->cu->in_system_memory ||
          is_one_word(element, cg_dtypes[a->dtype].size));
}

/* The driver sets at most 4 bytes at a time, so a wider element is set once,
 * and then doubled. */
static CUresult fill_wide(const cg_Driver *cu, CUstream stream,
                          CUdeviceptr address, const uint32_t *words,
                          size_t size, size_t bytes) {
  CUresult code = CU_SUCCESS;
  if (is_one_word(words, size))
    return cu->MemsetD32Async(address, words[0], bytes / 4, stream);
  for (size_t at = 0; !code && at < size; at += 4)
    code = cu->MemsetD32Async(address + at, words[at / 4], 1, stream);
  for (size_t done = size; !code && done < bytes; done *= 2)
    code =
        cu->MemcpyDtoDAsync(address + done, address,
                            done < bytes - done ? done : bytes - done, stream);
  return code;
}

static CUresult fill_dense(const cg_Array *a, const void *element,
                           CUstream stream) {
  const cg_Driver *cu = a->storage->device->cu;
  CUdeviceptr address = cg_array_address(a);
  size_t size = cg_dtypes[a->dtype].size, count = cg_array_bytes(a) / size;
  uint32_t words[CG_LARGEST_ELEMENT / 4] = {0};
  memcpy(words, element, size);
  if (count == 0) return CU_SUCCESS;
  switch (size) {
  case 1: return cu->MemsetD8Async(address, (uint8_t)words[0], count, stream);
  case 2: return cu->MemsetD16Async(address, (uint16_t)words[0], count, stream);
  case 4: return cu->MemsetD32Async(address, words[0], count, stream);
  default: return fill_wide(cu, stream, address, words, size, count * size);
  }
}

bool cg_fill(const cg_Array *a, const void *element, cg_Error *err) {
  if (!cg_check_intact(a, err)) return false;
  if (is_filled_in_place(a)) return cg_fill_in_place(a, element, err);
  cg_Device *device = a->storage->device;
  cg_Stream *stream = cg_stream_on(device);
  if (!cg_touch(a, stream, CG_OVERWRITES, err) || !cg_enter(device, err))
    return false;
  CUresult code = fill_dense(a, element, cg_queue(stream));
  cg_end_overwrites(device, !code);
  return cg_finish(device, code, "fill an array", err);
}

bool cg_can_copy(const cg_Array *to, const cg_Array *from) {
  if (to->dtype != from->dtype ||
      !cg_shape_equal(&to->layout.shape, &from->layout.shape))
    return false;
  if (cg_are_peers(to, from)) return to->dense && from->dense;
  return to->storage->device != from->storage->device ||
         (to->dense && from->dense && !cg_may_overlap(to, from));
}

static CUresult copy_dense(const cg_Array *to, const cg_Array *from,
                           CUstream stream) {
  const cg_Driver *cu = to->storage->device->cu;
  CUdeviceptr p = cg_array_address(to), q = cg_array_address(from);
  size_t bytes = cg_array_bytes(to);
  bool to_pinned = to->storage->memory.pinned;
  bool from_pinned = from->storage->memory.pinned;
  if (bytes == 0) return CU_SUCCESS;
  if (to_pinned == from_pinned) return cu->MemcpyDtoDAsync(p, q, bytes, stream);
  return to_pinned
             ? cu->MemcpyDtoHAsync(cg_pinned_address(to), q, bytes, stream)
             : cu->MemcpyHtoDAsync(p, cg_pinned_address(from), bytes, stream);
}

static bool copy_by_way_of_cpu(const cg_Array *to, const cg_Array *from,
                               cg_Error *err) {
  void *buffer = os_buffer(cg_array_bytes(to), err);
  bool ok = buffer && cg_read(from, buffer, err) && cg_write(to, buffer, err);
  free(buffer);
  return ok;
}

/* Lets 'guest' reach the memory of 'owner', and its pool, which has a switch of
 * its own. Where the hardware cannot, the driver's copy takes a slower way by
 * itself. */
static void admit(cg_Device *owner, cg_Device *guest) {
  const cg_Driver *cu = owner->cu;
  uint64_t bit = UINT64_C(1) << (guest->index - 1);
  cg_Error ignored;
  int can = 0;
  if (owner->heap.guests & bit || !cg_enter(guest, &ignored)) return;
  owner->heap.guests |= bit;
  cu->DeviceCanAccessPeer(&can, guest->card->handle, owner->card->handle);
  if (can) cu->CtxEnablePeerAccess(owner->context, 0);
  CUaccess access = {CU_LOCATION_DEVICE, guest->card->handle, CU_READ_WRITE};
  if (can && owner->heap.pool)
    cu->MemPoolSetAccess(owner->heap.pool, &access, 1);
  cg_leave(guest);
}

/* The copy runs on the target's stream, and the source's stream waits for it.
 * So the source's storage only has to know of its own device's streams. */
static bool copy_to_peer(const cg_Array *to, const cg_Array *from,
                         cg_Error *err) {
  const char *action = "copy between GPUs";
  cg_Device *target = to->storage->device, *source = from->storage->device;
  cg_Stream *ours = cg_stream_on(target), *theirs = cg_stream_on(source);
  size_t bytes = cg_array_bytes(to);
  if (!cg_may_wait(ours, action, err) || !cg_may_wait(theirs, action, err) ||
      !cg_touch(to, ours, CG_OVERWRITES, err) ||
      !cg_touch(from, theirs, CG_READS, err))
    return false;
  if (bytes == 0) return true;
  if (!cg_follow(ours, cg_now(theirs), err) || !cg_enter(target, err))
    return false;
  admit(source, target);
  admit(target, source);
  CUresult code = target->cu->MemcpyPeerAsync(
      cg_array_address(to), target->context, cg_array_address(from),
      source->context, bytes, ours->handle);
  cg_end_overwrites(target, !code);
  /* The source's epoch has ended before the copy, so the source is touched
   * again. Other streams then wait for an epoch that follows the copy. */
  return cg_finish(target, code, action, err) &&
         cg_follow(theirs, cg_now(ours), err) &&
         cg_touch(from, theirs, CG_READS, err);
}

bool cg_copy(const cg_Array *to, const cg_Array *from, cg_Error *err) {
  cg_Device *device = to->storage->device;
  cg_Stream *stream = cg_stream_on(device);
  if (cg_are_peers(to, from)) return copy_to_peer(to, from, err);
  if (device != from->storage->device) return copy_by_way_of_cpu(to, from, err);
  if (!cg_touch(to, stream, CG_OVERWRITES, err) ||
      !cg_touch(from, stream, CG_READS, err) || !cg_enter(device, err) ||
      !cg_finish(device, copy_dense(to, from, cg_queue(stream)),
                 "copy an array", err))
    return false;
  cg_end_overwrites(device, true);
  /* The CPU can then have its memory back while later kernels run. */
  if (to->storage->memory.pinned || from->storage->memory.pinned)
    (cg_array_bytes(to) < LONG_COPY ? cg_end_epoch_lazily
                                    : cg_end_epoch)(stream);
  return true;
}
