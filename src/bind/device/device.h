/* Devices, streams, events and graphs as Lua objects. */
#ifndef CG_BIND_DEVICE_DEVICE_H
#define CG_BIND_DEVICE_DEVICE_H

#include "bind/base/class.h"
#include "bind/base/convert.h"
#include "runtime/event.h"

/* These give the object at 'index', or raise. A device may also be a name. */
cg_Device *cgl_device(lua_State *L, cgl_State *S, int index);
const cg_Event *cgl_event(lua_State *L, cgl_State *S, int index);

void cgl_push_device(lua_State *L, cgl_State *S, cg_Device *device);

/* Makes the tables that keep one userdata for each device and each stream. */
void cgl_open_handles(lua_State *L);

extern const luaL_Reg cgl_device_exports[], cgl_event_exports[],
    cgl_graph_exports[], cgl_stream_exports[];

#endif
