/* Borrowing the host's memory, and showing the host our own. */
#include "memory/loan.h"

#include <stdlib.h>

#include "memory/alias.h"
#include "memory/order.h"
#include "memory/pool.h"
#include "memory/reclaim.h"

/* Finds the elements below and above the first, and whether two may be one. */
static bool measure(const cg_Layout *l, int64_t *below, int64_t *above,
                    bool *repeats) {
  const int64_t *extent = l->shape.extent, *stride = l->stride;
  int64_t reach[CG_MAX_RANK];
  for (int i = 0; i < l->shape.rank; i++) {
    if (stride[i] < -CG_MAX_SIZE || stride[i] > CG_MAX_SIZE ||
        __builtin_mul_overflow(llabs(stride[i]), extent[i] - 1, &reach[i]) ||
        reach[i] > CG_MAX_SIZE)
      return false;
    *(stride[i] < 0 ? below : above) += reach[i];
  }
  for (int i = 0; i < l->shape.rank; i++) {
    int64_t finer = 0;
    for (int k = 0; k < l->shape.rank; k++)
      if (k != i && llabs(stride[k]) <= llabs(stride[i])) finer += reach[k];
    *repeats |= extent[i] > 1 && llabs(stride[i]) <= finer;
  }
  return *below + *above < CG_MAX_SIZE;
}

/* A pointer that the GPU cannot follow would cost the process that GPU. */
static CUresult check_ends(const cg_Driver *cu, CUdeviceptr first,
                           size_t bytes) {
  CUdeviceptr ends[] = {first, first + bytes - 1}, found = 0;
  CUresult code = CU_SUCCESS;
  for (int i = 0; !code && cu->has_ownership && i < 2; i++) {
    code = cu->PointerGetAttribute(&found, CU_POINTER_ON_DEVICE, ends[i]);
    if (!code && found != ends[i]) code = CU_INVALID_VALUE;
  }
  return code;
}

static bool reach_memory(cg_Storage *s, char *start, cg_Error *err) {
  cg_Device *device = s->device;
  const cg_Driver *cu = device->cu;
  CUresult code = CU_SUCCESS;
  if (!cg_enter(device, err)) return false;
  if (s->bytes && cu->in_system_memory)
    code = cu->MemMapHost(&s->memory.base, start, s->bytes, s->wrapped);
  else if (s->bytes)
    code = check_ends(cu, s->memory.base = (uintptr_t)start, s->bytes);
  s->address = s->memory.base;
  if (cg_finish(device, code, "borrow memory", err)) return true;
  return code == CU_INVALID_VALUE &&
         cg_fail(err, "the %s at %p are not memory that %s can reach%s",
                 cg_bytes_text(s->bytes).text, (void *)start, device->card->id,
                 s->wrapped ? "; copy ordinary memory with write_from" : "");
}

bool cg_borrow(cg_Device *device, const cg_Loan *loan, cg_Array *out,
               cg_Error *err) {
  cg_Layout layout = loan->layout;
  int64_t size = cg_dtypes[loan->dtype].size, above = 0;
  bool repeats = false, empty = cg_shape_size(&layout.shape) == 0;
  if (empty) layout = cg_dense(&layout.shape);
  if (!empty && !measure(&layout, &layout.offset, &above, &repeats))
    return cg_fail(err, "the strides reach past the limit of 2^53 elements");
  if (!empty && (!loan->data || (uintptr_t)loan->data % (uintptr_t)size))
    return cg_fail(err, "the address %p is null, or not aligned for %s",
                   loan->data, cg_dtypes[loan->dtype].name);
  if (!empty && device->cu->in_system_memory &&
      !cg_check_buffer(device->session, loan->data, err))
    return false;
  cg_tidy(device, false);
  cg_Storage *s = cg_storage_new(
      device, CG_LENT, empty ? 0 : (size_t)((layout.offset + above + 1) * size),
      err);
  if (!s) return false;
  char *start = empty ? NULL : (char *)loan->data - layout.offset * size;
  s->wrapped = loan->wrapped;
  if (!reach_memory(s, start, err)) {
    cg_storage_release(s);
    return false;
  }
  s->stage = CG_HELD;
  s->shared = true;
  cg_note_sharing(s, (uintptr_t)start);
  s->read_only = loan->read_only || repeats;
  s->memory.release = loan->release;
  s->memory.owner = loan->owner;
  s->loan = ++device->session->loans;
  device->heap.outside += cg_outside_bytes(s);
  *out = (cg_Array){s, loan->dtype, cg_is_dense(&layout), loan->release != NULL,
                    .layout = layout};
  return true;
}

static cg_Storage *find_in(cg_Storage *s, uint64_t number) {
  while (s && s->loan != number) s = s->next;
  return s;
}

void cg_revoke(cg_Session *session, uint64_t number) {
  for (int i = 0; number && i < session->ndevices; i++) {
    cg_Device *device = &session->devices[i];
    cg_Storage *s = find_in(device->heap.retired, number);
    if (!s) s = find_in(device->heap.live, number);
    if (!s) continue;
    if (device->cu->in_system_memory || !cg_follow_uses(s, &device->stream))
      if (!cg_is_idle(s, true)) cg_settle(device);
    s->revoked = true;
    cg_storage_free(s);
    return;
  }
}

/* Gives the address of the first element of an array that has one. */
static bool locate(const cg_Array *a, void **data, cg_Error *err) {
  cg_Device *device = a->storage->device;
  CUdeviceptr address = cg_array_address(a);
  if (a->storage->memory.pinned) {
    *data = cg_pinned_address(a);
    return cg_touch_on_cpu(a, a->repeats ? CG_READS : CG_UPDATES, err);
  }
  if (!device->cu->in_system_memory) {
    *data = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    return true;
  }
  return cg_sync(&device->stream, err) && cg_enter(device, err) &&
         cg_finish(device, device->cu->MemGetHostPointer(data, address),
                   "find an array's memory", err);
}

bool cg_expose(const cg_Array *a, void **data, cg_Error *err) {
  cg_Storage *s = a->storage;
  cg_Device *device = s->device;
  cg_Use use =
      cg_whole_use(&device->stream, s->read_only ? CG_READS : CG_UPDATES);
  if (device->session->recording)
    return cg_fail(err, "the host cannot take an array inside cg.record, which "
                        "would not record its work");
  if (!cg_usable(device, err) || !cg_order(s, use, a->dtype, err)) return false;
  s->shared = true;
  *data = NULL;
  if (cg_array_bytes(a) == 0) return true;
  if (!locate(a, data, err)) return false;
  cg_note_sharing(s, (uintptr_t)*data - (cg_array_address(a) - s->address));
  return true;
}

cg_Storage *cg_exposed_at(const cg_Session *session, const void *address) {
  for (int i = 0; i < session->ndevices; i++)
    for (cg_Storage *s = session->devices[i].heap.shared; s; s = s->next_shared)
      if (s->memory.origin != CG_LENT &&
          (uintptr_t)address - s->hosts_address < s->bytes)
        return s;
  return NULL;
}

bool cg_is_in_arrays(const cg_Session *session, const void *address,
                     size_t bytes, bool wait) {
  cg_Range buffer = {(uintptr_t)address, (uintptr_t)address + bytes};
  bool found = false;
  for (int i = 0; i < session->ndevices; i++)
    for (cg_Storage *s = session->devices[i].heap.shared; s;
         s = s->next_shared) {
      cg_Range all = {s->hosts_address, s->hosts_address + s->bytes};
      if (!cg_ranges_meet(buffer, all)) continue;
      found = true;
      if (wait) cg_is_idle(s, true);
    }
  return found;
}

/* The driver knows a GPU's memory by an address for the GPU and none for the
 * CPU. It has both for pinned and managed memory, and neither for any other. */
static bool is_on_gpu(cg_Device *device, const void *address) {
  const cg_Driver *cu = device->cu;
  CUdeviceptr found, asked = (uintptr_t)address;
  cg_Error ignored;
  if (!cu->has_ownership || !device->context || !cg_enter(device, &ignored))
    return false;
  bool is_so = !cu->PointerGetAttribute(&found, CU_POINTER_ON_DEVICE, asked) &&
               cu->PointerGetAttribute(&found, CU_POINTER_ON_HOST, asked) ==
                   CU_INVALID_VALUE;
  cg_leave(device);
  return is_so;
}

bool cg_check_buffer(cg_Session *session, const void *address, cg_Error *err) {
  if (!address) return cg_fail(err, "the pointer is null");
  for (int i = 0; i < session->ndevices; i++)
    if (is_on_gpu(&session->devices[i], address))
      return cg_fail(err,
                     "the address %p is in the memory of %s, and not in system "
                     "memory; use cg.wrap there, and then copy_from",
                     address, session->devices[i].card->id);
  return true;
}
