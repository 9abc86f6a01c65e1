/* An array is a typed view of some storage, and holds a reference to it. */
#ifndef CG_ARRAY_H
#define CG_ARRAY_H

#include "core/dtype.h"
#include "core/memory.h"
#include "core/shape.h"

typedef struct {
  cg_Storage *storage; /* NULL once released */
  cg_Dtype dtype;
  bool dense;
  bool owner; /* it is the array that was allocated, not a view of it */
  cg_Layout layout;
} cg_Array;

static inline bool cg_is_live(const cg_Array *a) {
  return a->storage && !a->storage->freed;
}

static inline size_t cg_array_bytes(const cg_Array *a) {
  return (size_t)cg_shape_size(&a->layout.shape) * cg_dtypes[a->dtype].size;
}

/* Of the first element. */
static inline CUdeviceptr cg_array_address(const cg_Array *a) {
  return a->storage->address +
         (CUdeviceptr)a->layout.offset * cg_dtypes[a->dtype].size;
}

/* Another view of the same storage. It takes no reference. */
static inline cg_Array cg_view(const cg_Array *a, const cg_Layout *layout) {
  return (cg_Array){a->storage, a->dtype, cg_is_dense(layout), false, *layout};
}

/* Transfers work on any view. A finalizer may free an array at any Lua
 * allocation, so each checks for itself that its arrays are live. */

/* Fills 'host' in row-major order, and waits. */
bool cg_read(const cg_Array *a, void *host, cg_Error *err);

/* Writes dense host data of a shape that broadcasts to the array's. */
bool cg_write(const cg_Array *a, const void *host, const cg_Shape *shape,
              cg_Error *err);

bool cg_fill(const cg_Array *a, const void *element, cg_Error *err);

/* Broadcasts. The arrays may overlap, and be on different devices. */
bool cg_copy(const cg_Array *to, const cg_Array *from, cg_Error *err);

#endif
