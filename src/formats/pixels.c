/* The shapes of images, and the one tag of EXIF that changes how they look. */
#include "formats/pixels.h"

#include <string.h>

#include "formats/bytes.h"

bool cg_pixels_check(const cg_Pixels *p, cg_Error *err) {
  return (uint64_t)p->rows * p->columns <= CG_MOST_PIXELS ||
         cg_fail(err, "its %zux%zu pixels are past the limit of 2^28", p->rows,
                 p->columns);
}

cg_Shape cg_pixels_shape(const cg_Pixels *p) {
  return (cg_Shape){
      p->channels == 1 ? 2 : 3,
      {(int64_t)p->rows, (int64_t)p->columns, (int64_t)p->channels}};
}

cg_Layout cg_upright(const cg_Pixels *p) {
  /* For each orientation, the stored axes that run backwards, as bits. */
  static const int flips[] = {0, 0, 2, 3, 1, 0, 1, 3, 2};
  enum { FIRST_SIDEWAYS = 5 };
  cg_Shape shape = cg_pixels_shape(p);
  cg_Layout view = cg_dense(&shape);
  for (int i = 0; i < 2; i++)
    if (flips[p->orientation] >> i & 1)
      cg_narrow(&view, i, shape.extent[i] - 1, shape.extent[i], -1);
  if (p->orientation >= FIRST_SIDEWAYS) cg_permute(&view, (int[]){1, 0, 2});
  return view;
}

/* The data is a TIFF file: its byte order, the offset of its first directory,
 * and at that offset a count of entries. Each entry has a tag, a type, a count
 * and a value. */
int cg_exif_orientation(const void *exif, size_t size) {
  enum { HEADER = 8, ENTRY = 12, ORIENTATION = 0x112, LONG = 4 };
  const char *data = exif;
  if (size < HEADER ||
      (memcmp(data, "II*\0", 4) != 0 && memcmp(data, "MM\0*", 4) != 0))
    return 0;
  uint64_t (*get)(const void *, size_t) =
      data[0] == 'I' ? cg_get_little : cg_get_big;
  uint64_t at = get(data + 4, 4) + 2;
  for (uint64_t left = at <= size ? get(data + at - 2, 2) : 0;
       left > 0 && at + ENTRY <= size; left--, at += ENTRY)
    if (get(data + at, 2) == ORIENTATION) {
      uint64_t n = get(data + at + 8, get(data + at + 2, 2) == LONG ? 4 : 2);
      return n <= 8 ? (int)n : 0;
    }
  return 0;
}
