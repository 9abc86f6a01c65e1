/* Reading the pages of an array as a comparison needs them. */
#include "verify/samples.h"

#include <stdlib.h>

#include "memory/transfer.h"

/* A run of positions is not a view, but it is a few of them: whole rows, and a
 * part of a row at each end. */
static bool read_run(const cg_Samples *s, const cg_Layout *layout,
                     int64_t first, int64_t count, char *out) {
  int64_t size = cg_shape_size(&layout->shape);
  if (count == size) {
    cg_Array view = cg_view(s->array, layout);
    return cg_read(&view, out, s->err);
  }
  int64_t row = size / layout->shape.extent[0];
  while (count > 0) {
    int64_t within = first % row, rows = within == 0 ? count / row : 0;
    int64_t n = rows ? rows * row : count < row - within ? count : row - within;
    cg_Layout part = *layout;
    if (rows)
      cg_narrow(&part, 0, first / row, rows, 1);
    else
      cg_select(&part, 0, first / row);
    if (!read_run(s, &part, within, n, out)) return false;
    first += n, count -= n, out += n * cg_sample_size(s);
  }
  return true;
}

/* The page that was loaded longest ago makes room. */
static bool load(cg_Samples *s, int64_t page) {
  int64_t size = cg_shape_size(&s->layout.shape), first = page * CG_PAGE;
  int64_t count = size - first < CG_PAGE ? size - first : CG_PAGE;
  if (!s->pages) {
    s->pages = calloc((size_t)(size / CG_PAGE + 1), sizeof *s->pages);
    s->queue = calloc((size_t)s->kept, sizeof *s->queue);
    if (!s->pages || !s->queue) return cg_fail(s->err, "out of system memory");
  }
  int64_t *slot = &s->queue[s->loads % s->kept];
  if (s->loads++ >= s->kept) {
    free(s->pages[*slot]);
    s->pages[*slot] = NULL;
  }
  *slot = page;
  s->pages[page] = os_buffer((size_t)(count * cg_sample_size(s)), s->err);
  return s->pages[page] &&
         read_run(s, &s->layout, first, count, s->pages[page]);
}

void cg_samples_release(cg_Samples *s) {
  for (int64_t i = 0; i < s->loads && i < s->kept; i++)
    free(s->pages[s->queue[i]]);
  free(s->pages);
  free(s->queue);
  s->pages = NULL, s->queue = NULL, s->loads = 0;
}

const void *cg_samples_find(cg_Samples *s, int64_t position) {
  static const cg_Value nothing;
  if (!s->array) {
    int64_t index[CG_MAX_RANK];
    cg_unravel(&s->layout.shape, position, index);
    return s->data + cg_offset_of(&s->layout, index) * cg_sample_size(s);
  }
  if (!s->failed && load(s, position / CG_PAGE))
    return cg_sample_bytes(s, position);
  s->failed = true;
  cg_samples_release(s);
  return &nothing;
}
