/* An open file of arrays, and the reading of its members' bytes. An .npy file
 * counts as an archive with one member, which has no name. */
#ifndef CG_ARCHIVE_H
#define CG_ARCHIVE_H

#include "formats/contents.h"
#include "formats/signature.h"
#include "libs/zlib.h"

typedef struct {
  const char *path;
  FILE *file;
  cg_Format format;
  const cg_Zlib *zlib; /* Only an .npz has it. */
  cg_Contents contents;
} cg_Archive;

/* Opens a file and lists its members. It must be an .npz or a .safetensors file
 * if 'several' is true, and an .npy otherwise. The archive must start zeroed,
 * and be closed even after a failure. */
bool cg_archive_open(cg_Archive *archive, const char *path, bool several,
                     cg_Error *err);
void cg_archive_close(cg_Archive *archive);

/* Completes the members' headers, and refuses a member that cannot be an array.
 * The caller may first take those that it does not want off the list. */
bool cg_archive_describe(cg_Archive *archive, cg_Error *err);

/* Puts the names of a member and its file before an error, and gives false. */
bool cg_blame_member(const cg_Archive *archive, const cg_Member *member,
                     cg_Error *err);

/* Reads a run of a member's bytes, inflated. Each thread may have a reader. */
typedef struct {
  const cg_Archive *archive;
  cg_Member *member;
  uint64_t at;  /* The place in the member, which must be 0 at first if it is
                   deflated. */
  uint32_t crc; /* It covers what has been read. */
  cg_ZStream stream;
  char *input;                /* Deflated bytes wait here. */
  uint64_t fetched, inflated; /* The bytes that zlib was given, and gave. */
} cg_Reader;

/* Reads exactly 'bytes', up to 2^31. The member must have that many left. */
bool cg_reader_read(cg_Reader *reader, char *data, size_t bytes, cg_Error *err);

/* Cancels what the reader has read out of the member's 'crc', which starts as
 * the archive declares it. Runs may be counted in any order. Once all have
 * been, a 'crc' other than 0 means that the member is damaged. */
void cg_reader_count(const cg_Reader *reader);
void cg_reader_close(cg_Reader *reader);

#endif
