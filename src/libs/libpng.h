/* Decoding PNG with libpng 1.6. */
#ifndef CG_LIBPNG_H
#define CG_LIBPNG_H

#include <stdio.h>

#include "driver/library.h"
#include "formats/pixels.h"

/* Loads the library; see cg_Library. */
const cg_Library *cg_libpng(void);

/* Reads a file of 'size' bytes from its start. The pixels must start zeroed,
 * and their data must be freed even after a failure. */
bool cg_png_decode(FILE *file, uint64_t size, cg_Pixels *pixels, cg_Error *err);

#endif
