/* Hands an image to the library for its format. */
#include "files/image.h"

#include <stdlib.h>

#include "base/os.h"
#include "formats/signature.h"
#include "libs/libjpeg.h"
#include "libs/libpng.h"

bool cg_image_read(const char *path, cg_Pixels *p, cg_Error *err) {
  uint64_t size;
  FILE *file = os_open_regular(path, &size, err);
  if (!file) return false;
  *p = (cg_Pixels){0};
  cg_Format format =
      cg_recognise(file, size, CG_PNG | CG_JPEG, "PNG or JPEG file", err);
  bool ok = format && (format == CG_PNG ? cg_png_decode
                                        : cg_jpeg_decode)(file, size, p, err);
  fclose(file);
  if (!ok) free(p->data);
  return ok || cg_blame_file(path, err);
}
