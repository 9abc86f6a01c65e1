/* Decoding JPEG with libjpeg-turbo. */
#ifndef CG_LIBJPEG_H
#define CG_LIBJPEG_H

#include <stdio.h>

#include "driver/library.h"
#include "formats/pixels.h"

/* Loads the library; see cg_Library. */
const cg_Library *cg_libjpeg(void);

/* Works as cg_png_decode does. It gives grey or RGB, even for a CMYK file. */
bool cg_jpeg_decode(FILE *file, uint64_t size, cg_Pixels *pixels,
                    cg_Error *err);

#endif
