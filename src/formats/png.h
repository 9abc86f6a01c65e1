/* Writes a PNG file. The pixels are not compressed, so no zlib is needed. */
#ifndef CG_PNG_H
#define CG_PNG_H

#include "base/error.h"

typedef struct {
  const unsigned char *cells; /* Row by row, with a byte for each channel. */
  size_t rows, columns;
  /* 3 for RGB, 4 for RGBA, or 1 for an index into 'palette'. */
  size_t channels;
  size_t scale; /* Each cell becomes a square of this many pixels a side. */
  const unsigned char *palette; /* Red, green and blue, for 256 colours. */
} cg_Picture;

enum { CG_PALETTE_BYTES = 3 * 256 };

bool cg_png_save(const char *path, const cg_Picture *picture, cg_Error *err);

#endif
