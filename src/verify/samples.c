/* Reading the pages or the lines of an array as a comparison needs them. */
#include "verify/samples.h"

#include <stdlib.h>
#include <string.h>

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
  s->pages = NULL, s->queue = NULL, s->loads = s->nlines = 0;
}

static int64_t offset_at(const cg_Samples *s, int64_t position) {
  int64_t index[CG_MAX_RANK];
  cg_unravel(&s->layout.shape, position, index);
  return cg_offset_of(&s->layout, index);
}

static cg_KeptLine *latest_line(cg_Samples *s, int64_t back) {
  return &s->lines[(s->nlines - 1 - back) % CG_KEPT_LINES];
}

static const void *find_in_lines(cg_Samples *s, int64_t position) {
  for (int64_t back = 0; back < s->nlines && back < CG_KEPT_LINES; back++) {
    const cg_KeptLine *kept = latest_line(s, back);
    const cg_Line *line = &kept->line;
    int64_t distance = position - line->position;
    int64_t steps = line->step ? distance / line->step : 0;
    if (steps * line->step == distance && steps >= -line->before &&
        steps <= line->after)
      return (const char *)kept->bytes +
             (line->before + steps) * cg_sample_size(s);
  }
  return NULL;
}

void cg_samples_expect(cg_Samples *s, cg_Line line) {
  if (!s->by_lines || !s->array || s->failed) return;
  for (int64_t back = 0; back < s->nlines && back < CG_KEPT_LINES; back++)
    if (memcmp(&latest_line(s, back)->line, &line, sizeof line) == 0) return;
  int64_t count = line.before + 1 + line.after;
  int64_t first = line.position - line.before * line.step;
  int64_t offset = offset_at(s, first);
  int64_t stride = count > 1 ? offset_at(s, first + line.step) - offset : 1;
  cg_Array view =
      cg_view(s->array, &(cg_Layout){{1, {count}}, {stride}, offset});
  cg_KeptLine *kept = &s->lines[s->nlines++ % CG_KEPT_LINES];
  kept->line = line;
  s->failed = !cg_read(&view, kept->bytes, s->err);
}

const void *cg_samples_find(cg_Samples *s, int64_t position) {
  static const cg_Value nothing;
  if (!s->array) return s->data + offset_at(s, position) * cg_sample_size(s);
  if (s->by_lines) {
    if (!find_in_lines(s, position))
      cg_samples_expect(s, (cg_Line){.position = position});
    if (!s->failed) return find_in_lines(s, position);
  } else if (!s->failed && load(s, position / CG_PAGE)) {
    return cg_sample_bytes(s, position);
  }
  s->failed = true;
  cg_samples_release(s);
  return &nothing;
}
