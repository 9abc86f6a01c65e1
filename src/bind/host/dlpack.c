/* Tensors from and for other libraries. */
#include "bind/host/dlpack.h"

#include <stdlib.h>

#include "bind/host/host.h"
#include "memory/share.h"

static uint8_t code_of(cg_Dtype dtype) {
  static const uint8_t codes[] = {[CG_LOGICAL] = DL_BOOL,
                                  [CG_SIGNED] = DL_INT,
                                  [CG_UNSIGNED] = DL_UINT,
                                  [CG_FLOAT] = DL_FLOAT,
                                  [CG_COMPLEX] = DL_COMPLEX};
  return dtype == CG_BF16 ? DL_BFLOAT : codes[cg_dtypes[dtype].kind];
}

static cg_Dtype dtype_of(lua_State *L, const DLTensor *t) {
  for (cg_Dtype dtype = 0; dtype < CG_UNTYPED; dtype++)
    if (t->code == code_of(dtype) && t->bits == 8 * cg_dtypes[dtype].size &&
        t->lanes == 1)
      return dtype;
  cgl_raise(L,
            "the tensor's type (code %d, %d bits, %d lanes) is none "
            "of" CG_DTYPE_NAMES,
            t->code, t->bits, t->lanes);
}

/* Every GPU reaches managed memory, and its tensors all say device 0. */
static cg_Text device_of_managed(cg_Session *session) {
  const cg_Device *device = session->current ? session->current->device : NULL;
  cg_Error ignored;
  if (!device || device->cu->in_system_memory)
    device = cg_default_device(session, &ignored);
  return cg_text(
      "%s", !device || device->cu->in_system_memory ? "gpu" : device->card->id);
}

static cg_Text device_of(lua_State *L, cgl_State *S, const DLTensor *t) {
  if (t->device_type == DL_CUDA_MANAGED) return device_of_managed(&S->session);
  if (t->device_type == DL_CPU || t->device_type == DL_CUDA_HOST)
    return cg_text("cpu");
  if (t->device_type != DL_CUDA)
    cgl_raise(L,
              "the tensor is on a device of type %d, which is neither CUDA's "
              "nor the CPU",
              t->device_type);
  return cg_text("gpu:%d", t->device_id);
}

typedef struct {
  uint32_t major;
  const DLTensor *tensor;
  cg_Loan loan;
  uint64_t number;
} Import;

static int push_import(lua_State *L, cgl_State *S, void *job) {
  Import *import = job;
  const DLTensor *t = import->tensor;
  if (import->major != DL_MAJOR)
    cgl_raise(L, "the tensor is of DLPack %u, and only %d is known",
              import->major, DL_MAJOR);
  import->loan.data = t->data ? (char *)t->data + t->byte_offset : NULL;
  import->loan.dtype = dtype_of(L, t);
  import->loan.layout = cgl_layout(L, t->rank, t->shape, t->strides);
  import->number = cgl_push_loan(L, S, device_of(L, S, t).text, &import->loan);
  return 1;
}

static int take_over(lua_State *L, Import *import, uint64_t *loan) {
  int status = cgl_protect(L, push_import, import, 0);
  if (!import->number) import->loan.release(import->loan.owner);
  if (loan) *loan = status ? 0 : import->number;
  return status;
}

static void release_versioned(void *owner) {
  DLManagedTensorVersioned *t = owner;
  if (t->deleter) t->deleter(t);
}

static void release_legacy(void *owner) {
  DLManagedTensor *t = owner;
  if (t->deleter) t->deleter(t);
}

int cudagrid_from_dlpack(lua_State *L, DLManagedTensorVersioned *t,
                         uint64_t *loan) {
  Import import = {
      t->major, &t->tensor, {.release = release_versioned, .owner = t}, 0};
  import.loan.read_only = t->major == DL_MAJOR && t->flags & DL_READ_ONLY;
  return take_over(L, &import, loan);
}

int cudagrid_from_dlpack_legacy(lua_State *L, DLManagedTensor *t,
                                uint64_t *loan) {
  Import import = {
      DL_MAJOR, &t->tensor, {.release = release_legacy, .owner = t}, 0};
  return take_over(L, &import, loan);
}

/* Its user gets one of the two tensors. */
typedef struct {
  DLManagedTensorVersioned versioned;
  DLManagedTensor legacy;
  cg_Layout layout;
  cg_Share *share;
} Export;

static void end_export(Export *e) {
  cg_unshare(e->share);
  free(e);
}

static void delete_versioned(DLManagedTensorVersioned *t) {
  end_export(t->manager);
}

static void delete_legacy(DLManagedTensor *t) {
  end_export(t->manager);
}

static void describe(Export *e, const cg_Array *a, void *data) {
  const cg_Device *device = a->storage->device;
  int type = device->cu->in_system_memory ? DL_CPU
             : a->storage->memory.pinned  ? DL_CUDA_HOST
                                          : DL_CUDA;
  DLTensor tensor = {.data = data,
                     .device_type = type,
                     .device_id = type == DL_CUDA ? device->index - 1 : 0,
                     .rank = a->layout.shape.rank,
                     .code = code_of(a->dtype),
                     .bits = (uint8_t)(8 * cg_dtypes[a->dtype].size),
                     .lanes = 1,
                     .shape = e->layout.shape.extent,
                     .strides = e->layout.stride};
  e->layout = a->layout;
  e->legacy = (DLManagedTensor){tensor, e, delete_legacy};
  e->versioned = (DLManagedTensorVersioned){
      DL_MAJOR, 0, e, delete_versioned, cg_is_read_only(a) ? DL_READ_ONLY : 0,
      tensor};
}

typedef struct {
  bool legacy;
  Export *made;
} Request;

static int make_export(lua_State *L, cgl_State *S, void *job) {
  Request *request = job;
  void *data;
  const cg_Array *a = cgl_expose(L, S, 0, &data);
  if (request->legacy && cg_is_read_only(a))
    cgl_raise(L, "a legacy tensor cannot say that this array is read-only");
  if (a->storage->wrapped)
    cgl_raise(L, "an array from cg.wrap cannot be exported, since its memory "
                 "may end with this state; export its copy()");
  Export *e = cg_new(1, sizeof *e, &S->err);
  if (!e || !(e->share = cg_share(a->storage, &S->err))) {
    free(e);
    cgl_fail(L, S);
  }
  describe(request->made = e, a, data);
  return 0;
}

static int give(lua_State *L, int index, Request *request) {
  int status = cgl_protect(L, make_export, request, index);
  if (status && request->made) end_export(request->made); /* A hook raised. */
  return status;
}

int cudagrid_to_dlpack(lua_State *L, int index, DLManagedTensorVersioned **t) {
  Request request = {false, NULL};
  int status = give(L, index, &request);
  *t = status ? NULL : &request.made->versioned;
  return status;
}

int cudagrid_to_dlpack_legacy(lua_State *L, int index, DLManagedTensor **t) {
  Request request = {true, NULL};
  int status = give(L, index, &request);
  *t = status ? NULL : &request.made->legacy;
  return status;
}
