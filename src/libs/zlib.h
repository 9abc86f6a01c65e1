/* The part of zlib that cudagrid uses, for .npz files and for writing PNG. */
#ifndef CG_ZLIB_H
#define CG_ZLIB_H

#include "driver/library.h"

/* This is z_stream, whose layout has never changed. Where a long has 32 bits,
 * its totals wrap. */
typedef struct {
  const void *next_in;
  unsigned avail_in;
  unsigned long total_in;
  void *next_out;
  unsigned avail_out;
  unsigned long total_out;
  const char *msg;
  void *state, *zalloc, *zfree, *opaque;
  int data_type;
  unsigned long adler, reserved;
} cg_ZStream;

/* The first three are zlib's results. Z_RAW is the size of window that asks for
 * deflate with no header and no checksum. */
enum { Z_OK = 0, Z_STREAM_END = 1, Z_MEM_ERROR = -4, Z_RAW = -15 };

/* clang-format off */
#define CG_ZLIB(F)                                                             \
  F(int, inflateInit2_, (cg_ZStream *, int, const char *, int))                \
  F(int, inflate, (cg_ZStream *, int))                                         \
  F(int, inflateEnd, (cg_ZStream *))                                           \
  F(int, deflateInit2_, (cg_ZStream *, int, int, int, int, int, const char *,  \
    int))                                                                      \
  F(unsigned long, deflateBound, (cg_ZStream *, unsigned long))                \
  F(int, deflate, (cg_ZStream *, int))                                         \
  F(int, deflateEnd, (cg_ZStream *))                                           \
  F(unsigned long, crc32, (unsigned long, const void *, unsigned))             \
  F(unsigned long, crc32_combine, (unsigned long, unsigned long, long))        \
  F(unsigned long, adler32, (unsigned long, const void *, unsigned))

typedef struct {
  cg_Library file;
#define F(result, name, params) result (*name) params; /* NOLINT */
  CG_ZLIB(F)
#undef F
} cg_Zlib;
/* clang-format on */

/* The first loads zlib; see cg_Library. The second gives NULL if it cannot. */
const cg_Zlib *cg_zlib(void);
const cg_Zlib *cg_need_zlib(cg_Error *err);

/* Z_FILTERED suits bytes that are mostly small errors of a guess. */
typedef enum { Z_USUAL, Z_FILTERED } cg_Strategy;

/* Deflates 1 to 2^31 bytes, on several threads if they are many. It gives
 * '*deflated' bytes of blocks, to be freed with free, or NULL. The results of
 * any number of calls, and then CG_LAST_BLOCK, make one stream. */
char *cg_deflate(const cg_Zlib *z, cg_Strategy strategy, const void *data,
                 size_t size, size_t *deflated, cg_Error *err);
#define CG_LAST_BLOCK "\3\0"

#endif
