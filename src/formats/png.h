/* Writing a PNG file. Its data is stored as it is, so no zlib is needed. */
#ifndef CG_PNG_H
#define CG_PNG_H

#include "base/error.h"

typedef struct {
  const unsigned char *cells; /* row by row, with a byte for each channel */
  size_t rows, columns;
  size_t channels; /* 3 or 4; or 1, which is an index into the palette */
  size_t scale;    /* pixels along the side of a cell */
  const unsigned char *palette; /* red, green and blue, 256 times */
} cg_Picture;

enum { CG_PALETTE_BYTES = 3 * 256 };

bool cg_png_save(const char *path, const cg_Picture *picture, cg_Error *err);

#endif
