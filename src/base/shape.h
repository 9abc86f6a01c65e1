/* Shapes, and the arithmetic of views. Axes and indices count from 0 here. */
#ifndef CG_SHAPE_H
#define CG_SHAPE_H

#include "base/error.h"

enum { CG_MAX_RANK = 8 };

/* Within this, a count is exact as a Lua number, and a count of bytes fits. */
#define CG_MAX_SIZE (INT64_C(1) << 53)

typedef struct {
  int rank;
  int64_t extent[CG_MAX_RANK];
} cg_Shape;

/* Where a shape's elements lie. The strides and the offset count elements, and
 * the offset is from the start of the memory. */
typedef struct {
  cg_Shape shape;
  int64_t stride[CG_MAX_RANK];
  int64_t offset;
} cg_Layout;

/* The first refuses a shape of more than CG_MAX_SIZE elements. */
bool cg_shape_check(const cg_Shape *shape, cg_Error *err);
int64_t cg_shape_size(const cg_Shape *shape);
bool cg_shape_equal(const cg_Shape *a, const cg_Shape *b);
cg_Text cg_shape_text(const cg_Shape *shape);

/* A dense layout is row-major and has no gaps. */
cg_Layout cg_dense(const cg_Shape *shape);
void cg_make_dense(cg_Layout *layout); /* It keeps the shape. */
bool cg_is_dense(const cg_Layout *layout);

/* Sets 'span' to the lowest offset of an element, and the one after the
 * highest. Gives false if there are no elements. */
bool cg_span(const cg_Layout *layout, int64_t span[2]);

/* These change a layout in place, and trust their arguments. cg_narrow keeps a
 * range of an axis, and cg_select keeps one index and drops the axis. */
void cg_narrow(cg_Layout *l, int axis, int64_t first, int64_t count,
               int64_t step);
void cg_select(cg_Layout *l, int axis, int64_t index);
void cg_permute(cg_Layout *l, const int *order);
void cg_transpose(cg_Layout *l);

/* Both give false and change nothing if strides cannot express the shape. */
bool cg_reshape(cg_Layout *l, const cg_Shape *shape);
bool cg_broadcast(cg_Layout *l, const cg_Shape *shape);

/* Steps 'index' through the first 'rank' axes, row-major; false at the end. */
bool cg_next_index(int64_t *index, const cg_Shape *shape, int rank);

/* Sets the index along each axis of the element at a row-major position. */
void cg_unravel(const cg_Shape *shape, int64_t position, int64_t *index);
int64_t cg_offset_of(const cg_Layout *l, const int64_t *index);

#endif
