/* Unsigned integers of 1 to 8 bytes, little-endian or big-endian as files hold
 * them, and the greatest ratio by which deflate can compress. */
#ifndef CG_BYTES_H
#define CG_BYTES_H

#include <stddef.h>
#include <stdint.h>

/* Deflated data grows by at most this factor when it is inflated, since deflate
 * needs two bits for its longest run, of 258 bytes. */
enum { CG_MOST_RATIO = 1032 };

static inline uint64_t cg_get_little(const void *data, size_t size) {
  uint64_t n = 0;
  while (size > 0) n = n << 8 | ((const uint8_t *)data)[--size];
  return n;
}

static inline uint64_t cg_get_big(const void *data, size_t size) {
  uint64_t n = 0;
  for (size_t i = 0; i < size; i++) n = n << 8 | ((const uint8_t *)data)[i];
  return n;
}

static inline void cg_put_little(char *out, uint64_t n, size_t size) {
  for (; size > 0; size--, n >>= 8) *out++ = (char)n;
}

#endif
