/* An image is the bytes of a module: PTX text, or a binary cubin or fatbin. */
#ifndef CG_IMAGE_H
#define CG_IMAGE_H

#include "base/error.h"

enum { CG_MAX_IMAGE = 256 << 20 };

bool cg_is_binary(const char *data, size_t size);

/* Tells whether a binary has all the bytes that its headers promise. The driver
 * is given no size, so it would read on past the end of a truncated one. */
bool cg_is_whole_binary(const char *data, size_t size);

/* Tells whether a cubin can run as it is, and is not meant for a linker. */
bool cg_is_linked_cubin(const char *data, size_t size);

#endif
