/* cudagrid: CUDA for Lua. */
#ifndef CUDAGRID_H
#define CUDAGRID_H

#define CUDAGRID_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif

#include <lua.h>

/* Pushes the module's table, as `require "cudagrid"` does. It touches no
 * driver and sets no global; lua_close gives back all that the state took. */
int luaopen_cudagrid(lua_State *L);

#ifdef __cplusplus
}
#endif

#endif
