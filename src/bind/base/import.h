/* The Lua half, which is built into the module. embed.lua writes its list of
 * sources: each module by its name, the definitions by their path, and
 * "math.ptx". */
#ifndef CG_BIND_BASE_IMPORT_H
#define CG_BIND_BASE_IMPORT_H

#include "bind/base/compat.h"

typedef struct {
  const char *name;
  const unsigned char *text;
  size_t size;
} cgl_Source;

/* The list ends with a NULL name. */
extern const cgl_Source cgl_sources[];
const cgl_Source *cgl_find_source(const char *name);

/* The binding's checks and its loader, which the Lua half borrows. */
extern const luaL_Reg cgl_helpers_exports[], cgl_import_exports[];

void cgl_run_lua_half(lua_State *L);

#endif
