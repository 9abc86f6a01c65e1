/* A decoded image, and the orientation that its EXIF data gives it. */
#ifndef CG_PIXELS_H
#define CG_PIXELS_H

#include "base/dtype.h"
#include "base/shape.h"

enum { CG_MOST_PIXELS = 1 << 28 };

typedef struct {
  unsigned char *data; /* Row by row, to be freed with free. */
  size_t rows, columns, channels;
  cg_Dtype dtype;
  int orientation; /* EXIF's number from 1 to 8, or 0 if there is none. */
} cg_Pixels;

/* Refuses rows and columns that make more than CG_MOST_PIXELS. */
bool cg_pixels_check(const cg_Pixels *pixels, cg_Error *err);

/* Gives HxW for one channel, and else HxWxC. */
cg_Shape cg_pixels_shape(const cg_Pixels *pixels);

/* Gives the view of dense pixels that shows them upright. */
cg_Layout cg_upright(const cg_Pixels *pixels);

/* Gives the orientation in EXIF data, or 0 if it has none or is damaged. */
int cg_exif_orientation(const void *exif, size_t size);

#endif
