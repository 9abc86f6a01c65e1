/* Writes a PNG file. It needs only zlib, which far more systems have than
 * libpng. */
#ifndef CG_PNG_H
#define CG_PNG_H

#include "base/error.h"

typedef struct {
  const unsigned char *cells; /* Row by row, with a byte for each channel. */
  size_t rows, columns;
  /* 1 for grey, 2 for grey and alpha, 3 for RGB, or 4 for RGBA. */
  size_t channels;
  size_t scale; /* Each cell becomes a square of this many pixels a side. */
  /* Red, green and blue for 256 colours, which then take the place of grey. It
   * may be NULL. */
  const unsigned char *palette;
} cg_Picture;

enum { CG_PALETTE_BYTES = 3 * 256 };

bool cg_png_save(const char *path, const cg_Picture *picture, cg_Error *err);

#endif
