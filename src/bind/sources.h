/* The Lua half by module name, its definitions by path, and "math.ptx".
 * embed.lua turns them into C when the library is built. */
#ifndef CG_SOURCES_H
#define CG_SOURCES_H

#include <stddef.h>

typedef struct {
  const char *name; /* NULL ends the list */
  const unsigned char *text;
  size_t size;
} cgl_Source;

extern const cgl_Source cgl_sources[];

/* NULL if there is none of that name. */
const cgl_Source *cgl_find_source(const char *name);

#endif
