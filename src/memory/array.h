/* An array is a typed view of some storage, and holds a reference to it. */
#ifndef CG_ARRAY_H
#define CG_ARRAY_H

#include "base/dtype.h"
#include "base/shape.h"
#include "memory/storage.h"

typedef struct cg_Array {
  cg_Storage *storage; /* NULL once the array has let go of it. */
  cg_Dtype dtype;
  bool dense;
  bool owner; /* It is the array that was allocated, and not a view of it. */
  /* It comes from broadcast_to or windows, so several of its elements may be
   * one place in memory. */
  bool repeats;
  /* It is a view that stands for a new array, which the script never sees, so
   * freeing it frees the storage. */
  bool is_result;
  cg_Layout layout;
  cg_Release release;
} cg_Array;

/* Whether work may use an array. A script may only if it is live too, since a
 * fused function's tape can outlast the script's use of it. */
static inline bool cg_is_intact(const cg_Array *a) {
  return a->storage && !a->storage->freed;
}

static inline bool cg_is_live(const cg_Array *a) {
  return cg_is_intact(a) && !a->storage->dead;
}

static inline cg_Release cg_release_of(const cg_Array *a) {
  return a->storage ? a->storage->noted.release : a->release;
}

/* Fails with what became of an array that is not live, which is the 'subject'
 * of the message. */
bool cg_refuse_array(const cg_Array *a, const char *subject, cg_Error *err);

static inline bool cg_check_intact(const cg_Array *a, cg_Error *err) {
  return cg_is_intact(a) || cg_refuse_array(a, "the array", err);
}

static inline bool cg_is_read_only(const cg_Array *a) {
  return a->repeats || a->storage->read_only;
}

/* Ends the sentence "the array is", for one that is read-only. */
static inline const char *cg_why_read_only(const cg_Array *a) {
  return a->repeats ? "read-only, as it is a view from broadcast_to or "
                      "windows; work on its copy()"
                    : "read-only, as the host lent it; work on its copy()";
}

static inline size_t cg_array_bytes(const cg_Array *a) {
  return (size_t)cg_shape_size(&a->layout.shape) * cg_dtypes[a->dtype].size;
}

/* Gives the address of the first element. */
static inline CUdeviceptr cg_array_address(const cg_Array *a) {
  return a->storage->address +
         (CUdeviceptr)a->layout.offset * cg_dtypes[a->dtype].size;
}

static inline char *cg_pinned_address(const cg_Array *a) {
  return (char *)a->storage->memory.pinned +
         a->layout.offset * cg_dtypes[a->dtype].size;
}

/* Gives another view of the same storage, and takes no reference. */
static inline cg_Array cg_view(const cg_Array *a, const cg_Layout *layout) {
  return (cg_Array){.storage = a->storage,
                    .dtype = a->dtype,
                    .dense = cg_is_dense(layout),
                    .repeats = a->repeats,
                    .layout = *layout};
}

/* Whether the ranges of memory that hold two arrays meet. The host may lend the
 * same memory twice, so it goes by addresses. The CPU device gives each loan
 * addresses of its own, so for aliases those are the host's. */
static inline bool cg_may_overlap(const cg_Array *a, const cg_Array *b) {
  int64_t p[2], q[2];
  const cg_Storage *s = a->storage, *t = b->storage;
  if (s != t && (s->promised || t->promised)) return false;
  int64_t gap =
      (int64_t)(s->aliased && t->aliased ? t->hosts_address - s->hosts_address
                                         : t->address - s->address);
  int64_t m = cg_dtypes[a->dtype].size, n = cg_dtypes[b->dtype].size;
  return cg_span(&a->layout, p) && cg_span(&b->layout, q) &&
         p[0] * m < q[1] * n + gap && q[0] * n + gap < p[1] * m;
}

#endif
