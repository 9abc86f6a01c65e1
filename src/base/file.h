/* Reading files, and replacing them atomically. */
#ifndef CG_FILE_H
#define CG_FILE_H

#include <stdio.h>

#include "base/error.h"

/* Gives up to one byte more than 'limit', to be freed with free. */
char *cg_read_file(const char *path, size_t limit, size_t *size, cg_Error *err);

/* Refuses a pipe or a terminal, which has no size and could wait for ever. */
FILE *cg_open_regular(const char *path, uint64_t *size, cg_Error *err);

/* Calls 'write' on a new file, which takes the place of 'path' only once it is
 * whole and on the disk. Where that fails by itself, it says why in 'err'. */
typedef bool cg_Writer(FILE *file, const void *data, cg_Error *err);
bool cg_replace_file(const char *path, cg_Writer *write, const void *data,
                     cg_Error *err);

#endif
