/* Arithmetic on shapes and layouts, which touches no element. */
#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool cg_shape_check(const cg_Shape *shape, cg_Error *err) {
  int64_t size = 1;
  /* Zeros are skipped, as the strides of an empty array must fit as well. */
  for (int i = 0; i < shape->rank; i++)
    if (shape->extent[i] &&
        (__builtin_mul_overflow(size, shape->extent[i], &size) ||
         size > CG_MAX_SIZE))
      return cg_fail(err, "shape %s is past the limit of 2^53 elements",
                     cg_shape_text(shape).text);
  return true;
}

int64_t cg_shape_size(const cg_Shape *shape) {
  int64_t size = 1;
  for (int i = 0; i < shape->rank; i++) size *= shape->extent[i];
  return size;
}

bool cg_shape_equal(const cg_Shape *a, const cg_Shape *b) {
  return a->rank == b->rank &&
         memcmp(a->extent, b->extent, a->rank * sizeof *a->extent) == 0;
}

cg_Text cg_shape_text(const cg_Shape *shape) {
  cg_Text result = {"scalar"};
  size_t used = 0;
  for (int i = 0; i < shape->rank; i++)
    used += (size_t)snprintf(result.text + used, sizeof result.text - used,
                             "%s%" PRId64, i ? "x" : "", shape->extent[i]);
  return result;
}

void cg_make_dense(cg_Layout *l) {
  int64_t stride = 1;
  for (int i = l->shape.rank; i-- > 0;) {
    l->stride[i] = stride;
    if (l->shape.extent[i]) stride *= l->shape.extent[i];
  }
  l->offset = 0;
}

cg_Layout cg_dense(const cg_Shape *shape) {
  cg_Layout l = {.shape = *shape};
  cg_make_dense(&l);
  return l;
}

bool cg_is_dense(const cg_Layout *l) {
  int64_t size = 1;
  bool dense = true;
  for (int i = l->shape.rank; i-- > 0;) {
    dense &= l->shape.extent[i] == 1 || l->stride[i] == size;
    size *= l->shape.extent[i];
  }
  return dense || size == 0;
}

bool cg_span(const cg_Layout *l, int64_t span[2]) {
  span[0] = l->offset;
  span[1] = l->offset + 1;
  for (int i = 0; i < l->shape.rank; i++) {
    if (l->shape.extent[i] == 0) return false;
    span[l->stride[i] > 0] += (l->shape.extent[i] - 1) * l->stride[i];
  }
  return true;
}

void cg_narrow(cg_Layout *l, int axis, int64_t first, int64_t count,
               int64_t step) {
  if (count > 0) l->offset += first * l->stride[axis];
  if (count > 1) l->stride[axis] *= step;
  l->shape.extent[axis] = count;
}

void cg_select(cg_Layout *l, int axis, int64_t index) {
  l->offset += index * l->stride[axis];
  l->shape.rank--;
  for (int i = axis; i < l->shape.rank; i++) {
    l->shape.extent[i] = l->shape.extent[i + 1];
    l->stride[i] = l->stride[i + 1];
  }
}

void cg_permute(cg_Layout *l, const int *order) {
  cg_Layout old = *l;
  for (int i = 0; i < old.shape.rank; i++) {
    l->shape.extent[i] = old.shape.extent[order[i]];
    l->stride[i] = old.stride[order[i]];
  }
}

void cg_transpose(cg_Layout *l) {
  int order[CG_MAX_RANK] = {0};
  for (int i = 0; i < l->shape.rank; i++) order[i] = l->shape.rank - 1 - i;
  cg_permute(l, order);
}

/* From the innermost axis out, each new axis takes its elements from a run of
 * evenly spaced ones. A run may grow by an old axis that continues it. */
bool cg_reshape(cg_Layout *l, const cg_Shape *shape) {
  cg_Layout result = cg_dense(shape);
  int64_t run = 1, stride = 1;
  int old = l->shape.rank;
  for (int i = cg_shape_size(shape) ? shape->rank : 0; i-- > 0;) {
    while (run % shape->extent[i] != 0) {
      int64_t extent = l->shape.extent[--old];
      if (extent == 1) continue;
      if (run == 1) stride = l->stride[old];
      if (l->stride[old] != stride * run) return false;
      run *= extent;
    }
    result.stride[i] = stride;
    stride *= shape->extent[i];
    run /= shape->extent[i];
  }
  result.offset = l->offset;
  *l = result;
  return true;
}

bool cg_broadcast(cg_Layout *l, const cg_Shape *shape) {
  cg_Layout result = {.shape = *shape, .offset = l->offset};
  for (int from = l->shape.rank, to = shape->rank; to--, from-- > 0;) {
    if (l->shape.extent[from] == 1) continue;
    if (to < 0 || l->shape.extent[from] != shape->extent[to]) return false;
    result.stride[to] = l->stride[from];
  }
  *l = result;
  return true;
}

bool cg_next_index(int64_t *index, const cg_Shape *shape, int rank) {
  while (rank-- > 0) {
    if (++index[rank] < shape->extent[rank]) return true;
    index[rank] = 0;
  }
  return false;
}

int64_t cg_offset_of(const cg_Layout *l, const int64_t *index) {
  int64_t offset = l->offset;
  for (int i = 0; i < l->shape.rank; i++) offset += index[i] * l->stride[i];
  return offset;
}

void cg_unravel(const cg_Shape *shape, int64_t position, int64_t *index) {
  for (int axis = shape->rank; axis-- > 0; position /= shape->extent[axis])
    index[axis] = position % shape->extent[axis];
}
