/* Reading the pages or the lines of an array as a comparison needs them. */
#include "verify/samples.h"

#include <stdlib.h>

#include "memory/transfer.h"

enum { SIDE = CG_NEIGHBOURS + 1, KEPT_LINES = 16 };

/* The latest lines that were copied, as a ring, and the latest square. */
typedef struct cg_Excerpts {
  int64_t count; /* How many lines there have been. */
  cg_Line lines[KEPT_LINES];
  cg_Line column, row; /* They span the square, unless their steps are 0. */
  uint64_t of_line[KEPT_LINES][SIDE], of_square[SIDE * SIDE];
} Excerpts;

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
  free(s->excerpts);
  s->pages = NULL, s->queue = NULL, s->excerpts = NULL, s->loads = 0;
}

static int64_t offset_at(const cg_Samples *s, int64_t position) {
  int64_t index[CG_MAX_RANK];
  cg_unravel(&s->layout.shape, position, index);
  return cg_offset_of(&s->layout, index);
}

static int64_t start_of(cg_Line line) {
  return line.position - line.before * line.step;
}

static int64_t length_of(cg_Line line) {
  return line.before + 1 + line.after;
}

/* Gives a position's place along a line, or -1. */
static int64_t place_on(cg_Line line, int64_t position) {
  int64_t distance = position - start_of(line);
  int64_t place = line.step ? distance / line.step : 0;
  bool is_on = place * line.step == distance && place >= 0;
  return is_on && place < length_of(line) ? place : -1;
}

static const void *find_excerpt(const cg_Samples *s, int64_t position) {
  const Excerpts *e = s->excerpts;
  if (e && e->column.step) {
    int64_t aside =
        position % e->column.step - e->row.position % e->column.step;
    int64_t i = place_on(e->column, position - aside);
    int64_t j = place_on(e->row, e->row.position + aside);
    if (i >= 0 && j >= 0)
      return (const char *)e->of_square +
             (i * length_of(e->row) + j) * cg_sample_size(s);
  }
  for (int64_t back = 1; e && back <= e->count && back <= KEPT_LINES; back++) {
    int64_t slot = (e->count - back) % KEPT_LINES;
    int64_t place = place_on(e->lines[slot], position);
    if (place >= 0)
      return (const char *)e->of_line[slot] + place * cg_sample_size(s);
  }
  return NULL;
}

/* Tells whether a line has elements that must still be copied. It allocates the
 * excerpts at first need, and gives false if that fails. */
static bool lacks(cg_Samples *s, cg_Line line) {
  if (!s->by_lines || !s->array || s->failed) return false;
  if (!s->excerpts) s->excerpts = cg_new(1, sizeof *s->excerpts, s->err);
  s->failed = !s->excerpts;
  for (int64_t i = 0; !s->failed && i < length_of(line); i++) {
    int64_t at = start_of(line) + i * line.step;
    if (!(s->pages && s->pages[at / CG_PAGE]) && !find_excerpt(s, at))
      return true;
  }
  return false;
}

static int64_t stride_along(const cg_Samples *s, cg_Line line) {
  if (length_of(line) == 1) return 1;
  return offset_at(s, start_of(line) + line.step) -
         offset_at(s, start_of(line));
}

static void copy_out(cg_Samples *s, cg_Layout layout, void *to) {
  cg_Array view = cg_view(s->array, &layout);
  s->failed = !cg_read(&view, to, s->err);
}

void cg_samples_expect(cg_Samples *s, cg_Line line) {
  if (!lacks(s, line)) return;
  int64_t slot = s->excerpts->count++ % KEPT_LINES;
  s->excerpts->lines[slot] = line;
  copy_out(s,
           (cg_Layout){{1, {length_of(line)}},
                       {stride_along(s, line)},
                       offset_at(s, start_of(line))},
           s->excerpts->of_line[slot]);
}

/* Without a dense axis, a square would take a transfer for each of its rows. */
void cg_samples_expect_square(cg_Samples *s, cg_Line column, cg_Line row) {
  if (!lacks(s, column) && !lacks(s, row)) return;
  cg_Layout layout = {{2, {length_of(column), length_of(row)}},
                      {stride_along(s, column), stride_along(s, row)},
                      offset_at(s, start_of(column) - row.before)};
  if (layout.stride[0] != 1 && layout.stride[1] != 1) return;
  s->excerpts->column = column, s->excerpts->row = row;
  copy_out(s, layout, s->excerpts->of_square);
}

const void *cg_samples_find(cg_Samples *s, int64_t position) {
  static const cg_Value nothing;
  if (!s->array) return s->data + offset_at(s, position) * cg_sample_size(s);
  if (s->by_lines) {
    const void *bytes = find_excerpt(s, position);
    if (!bytes) cg_samples_expect(s, (cg_Line){.position = position});
    if (!s->failed) return bytes ? bytes : find_excerpt(s, position);
  } else if (!s->failed && load(s, position / CG_PAGE)) {
    return cg_sample_bytes(s, position);
  }
  s->failed = true;
  cg_samples_release(s);
  return &nothing;
}
