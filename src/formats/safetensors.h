/* The header of a .safetensors file: its length in 8 bytes, and a JSON object
 * that gives each array's dtype, shape and place among the bytes after it. */
#ifndef CG_SAFETENSORS_H
#define CG_SAFETENSORS_H

#include <stdio.h>

#include "formats/contents.h"

/* A file is refused unless its arrays exactly fill what follows the header. */
bool cg_safetensors_read(FILE *file, uint64_t size, cg_Contents *contents,
                         cg_Error *err);

/* Starts a new file, for the members' elements to follow in their order. */
bool cg_safetensors_write(FILE *file, const cg_Contents *contents,
                          cg_Error *err);

#endif
