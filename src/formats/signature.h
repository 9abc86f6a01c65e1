/* Tells the format of a file by its first bytes, whatever its name says. */
#ifndef CG_SIGNATURE_H
#define CG_SIGNATURE_H

#include <stdio.h>

#include "base/error.h"

/* These are bits, so that a set of formats is their sum. */
typedef enum {
  CG_NO_FORMAT = 0,
  CG_NPY = 1,
  CG_NPZ = 2,
  CG_SAFETENSORS = 4,
  CG_PNG = 8,
  CG_JPEG = 16
} cg_Format;

/* Gives the file's format if that is among those 'wanted'. Otherwise the error
 * says what the file is and what to do, or else that it is no 'noun'. */
cg_Format cg_recognise(FILE *file, uint64_t size, unsigned wanted,
                       const char *noun, cg_Error *err);

/* Puts "cannot load <path>: " before an error about a file, and gives false. An
 * error of the device is left as it is. */
bool cg_blame_file(const char *path, cg_Error *err);

#endif
