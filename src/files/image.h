/* Reading a PNG or JPEG file into system memory. */
#ifndef CG_FILES_IMAGE_H
#define CG_FILES_IMAGE_H

#include "formats/pixels.h"

/* The caller frees the pixels' data, but only after a success. */
bool cg_image_read(const char *path, cg_Pixels *pixels, cg_Error *err);

#endif
