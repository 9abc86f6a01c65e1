/* Reading a PNG or JPEG file into system memory. */
#ifndef CG_FILES_IMAGE_H
#define CG_FILES_IMAGE_H

#include "formats/pixels.h"

/* After a failure, there is nothing to free. */
bool cg_image_read(const char *path, cg_Pixels *pixels, cg_Error *err);

#endif
