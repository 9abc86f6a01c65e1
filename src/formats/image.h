/* The bytes of a module, as they come from a file or a string. */
#ifndef CG_IMAGE_H
#define CG_IMAGE_H

#include "base/error.h"

enum { CG_MAX_IMAGE = 256 << 20 };

bool cg_is_binary(const char *data, size_t size);

/* The driver is given no size, so it would read on past a truncated binary. */
bool cg_is_whole_binary(const char *data, size_t size);

#endif
