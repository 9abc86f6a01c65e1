/* Lua's collector, which must be told when device memory is wanted. */
#ifndef CG_BIND_BASE_COLLECTOR_H
#define CG_BIND_BASE_COLLECTOR_H

#include "bind/base/state.h"

/* These make a full collection, whose finalizers stay out of any recording. The
 * first does nothing while the script or the host has stopped the collector. */
void cgl_collect(lua_State *L);
void cgl_force_collection(lua_State *L);

/* Makes a young collection if the collector is generational, and otherwise
 * advances its cycle. It does nothing before Lua 5.4, or while it is stopped.
 */
void cgl_step_collector(lua_State *L);

/* Collects if enough modules have been loaded since the last time. */
void cgl_collect_modules(lua_State *L, cgl_State *S);

/* Between these, only the functions above collect. The second takes the result
 * of the first. Lua 5.1 does not pause, since it cannot tell whether to resume.
 */
bool cgl_pause_collector(lua_State *L);
void cgl_resume_collector(lua_State *L, bool paused);

#endif
