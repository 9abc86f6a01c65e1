/* One side of a comparison, whose elements are read by their row-major
 * position. A device's array is copied to system memory a page at a time, and
 * few pages are kept, so the array may be larger than system memory. Where only
 * a few elements are judged, it is copied a line at a time instead. */
#ifndef CG_SAMPLES_H
#define CG_SAMPLES_H

#include <math.h>

#include "memory/array.h"

enum { CG_PAGE = 1 << 16 }; /* The elements in a page. */

enum { CG_NEIGHBOURS = 64 }; /* The most neighbours read along one line. */

/* A line through an array: a row-major position, and the counts of positions
 * before and after it, 'step' apart. Each step changes the indices alike. */
typedef struct {
  int64_t position, step, before, after;
} cg_Line;

typedef struct {
  cg_Dtype dtype;   /* CG_UNTYPED elements are cg_Values. */
  cg_Layout layout; /* Where the elements lie in 'array', or else 'data'. */
  const cg_Array *array;
  const char *data;
  bool single;    /* One element of 'data' stands for all. */
  bool dense;     /* In 'data', an element's offset is its position. */
  bool imaginary; /* The search among neighbours reads the imaginary parts. */
  int64_t kept;   /* The most pages of 'array' that are held at once. */
  cg_Error *err;  /* Takes the reason why a page could not be read. */
  bool failed;  /* A page could not be read, so what was read means nothing. */
  char **pages; /* For each page, its elements or NULL. */
  int64_t *queue; /* The numbers of the pages that are held, as a ring. */
  int64_t loads;  /* How many pages have been copied so far. */
  bool by_lines;  /* No more pages are to be copied for now. */
  struct cg_Excerpts *excerpts; /* What was copied instead, or NULL. */
} cg_Samples;

/* Frees the pages. The samples may be read again, also in a new layout. */
void cg_samples_release(cg_Samples *s);

/* While 'by_lines' is set, these copy elements that are about to be read, in
 * one transfer. The first copies a line. The second copies the rectangle that
 * two lines span, which must run along the last two axes. */
void cg_samples_expect(cg_Samples *s, cg_Line line);
void cg_samples_expect_square(cg_Samples *s, cg_Line column, cg_Line row);

/* The slow part of cg_sample_bytes. */
const void *cg_samples_find(cg_Samples *s, int64_t position);

static inline int64_t cg_sample_size(const cg_Samples *s) {
  if (s->dtype == CG_UNTYPED) return sizeof(cg_Value);
  return cg_dtypes[s->dtype].size;
}

/* Gives an element's address, which lasts until the next element is read. */
static inline const void *cg_sample_bytes(cg_Samples *s, int64_t position) {
  uint64_t at = (uint64_t)position;
  if (s->pages && s->pages[at / CG_PAGE])
    return s->pages[at / CG_PAGE] + at % CG_PAGE * cg_sample_size(s);
  if (s->single) return s->data;
  if (s->dense) return s->data + position * cg_sample_size(s);
  return cg_samples_find(s, position);
}

static inline cg_Value cg_sample(cg_Samples *s, int64_t position) {
  const void *bytes = cg_sample_bytes(s, position);
  if (s->dtype == CG_UNTYPED) return *(const cg_Value *)bytes;
  if (s->dtype == CG_F32) return (cg_Value){CG_FLOAT, .f = *(float *)bytes};
  if (s->dtype == CG_F64) return (cg_Value){CG_FLOAT, .f = *(double *)bytes};
  return cg_decode(s->dtype, bytes);
}

/* Gives the double that is nearest to a value, or to its real part. */
static inline double cg_approximate(cg_Value v) {
  if (v.kind >= CG_FLOAT) return v.f;
  return v.kind == CG_UNSIGNED ? (double)v.u : (double)v.i;
}

static inline double cg_magnitude(cg_Value v) {
  return v.im == 0 ? fabs(cg_approximate(v)) : hypot(v.f, v.im);
}

#endif
