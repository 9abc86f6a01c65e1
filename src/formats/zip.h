/* The records of a zip archive of .npy files, which is what an .npz is. Each
 * member has a local header before its bytes, and an entry in the directory at
 * the archive's end. A member's name here lacks the ".npy". */
#ifndef CG_ZIP_H
#define CG_ZIP_H

#include <stdio.h>

#include "formats/contents.h"

enum { CG_ZIP_MOST_NAME = UINT16_MAX - 4 };

/* Lists the .npy files of an archive, but does not read their headers. */
bool cg_zip_read(FILE *file, uint64_t size, cg_Contents *contents,
                 cg_Error *err);

/* Call these before and after writing a member's bytes. They set its 'start'
 * and 'stored'. The second needs its 'size' and 'crc', for its header. */
void cg_zip_begin_member(FILE *file, cg_Member *member);
bool cg_zip_end_member(FILE *file, cg_Member *member);

/* Writes the directory. */
void cg_zip_end(FILE *file, const cg_Contents *contents);

#endif
