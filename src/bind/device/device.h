/* Devices, streams, events and graphs as Lua objects. */
#ifndef CG_BIND_DEVICE_DEVICE_H
#define CG_BIND_DEVICE_DEVICE_H

#include "bind/base/class.h"
#include "bind/base/convert.h"
#include "bind/base/noting.h"
#include "runtime/event.h"

/* These give the object at 'index', or raise. A device may also be a name. */
cg_Device *cgl_device(lua_State *L, cgl_State *S, int index);
cg_Event *cgl_event(lua_State *L, cgl_State *S, int index);

void cgl_push_device(lua_State *L, cgl_State *S, cg_Device *device);

/* A call that queues work on a device is wrapped in this, which makes it a
 * span of a profile. 'queue' is an expression that tells whether it succeeded,
 * and neither runs Lua nor raises. The whole gives what 'queue' does. */
#define cgl_span(L, S, device, name, launches, queue)                          \
  (!(S)->observed ? (queue)                                                    \
                  : cgl_begin_span(L, S, device, name) &&                      \
                        cgl_end_span(S, launches, queue))
bool cgl_begin_span(lua_State *L, cgl_State *S, cg_Device *device,
                    const char *name);
bool cgl_end_span(cgl_State *S, size_t launches, bool queued);

/* Makes the tables that keep one userdata for each device and each stream. */
void cgl_open_handles(lua_State *L);

extern const luaL_Reg cgl_device_exports[], cgl_event_exports[],
    cgl_graph_exports[], cgl_profile_exports[], cgl_stream_exports[];

#endif
