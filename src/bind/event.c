/* Events, for cg.time. */
#include "core/event.h"

#include "bind/bind.h"

static int record(lua_State *L) {
  cgl_State *S = cgl_begin(L, 0);
  cg_Event *event = cgl_new(L, S, CGL_EVENT, sizeof *event);
  cgl_try(L, S, cg_event_record(event, cgl_stream(L, S), &S->err));
  return 1;
}

static int since(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Event *event = cgl_self(L, S, CGL_EVENT);
  const cg_Event *earlier = cgl_test(L, S, 2, CGL_EVENT);
  double seconds;
  if (!earlier)
    cgl_raise(L, "an event is wanted, got %s", cgl_describe(L, 2).text);
  cgl_try(L, S, cg_event_since(event, earlier, &seconds, &S->err));
  lua_pushnumber(L, seconds);
  return 1;
}

static int collect(lua_State *L) {
  cgl_State *S = cgl_state(L);
  if (!S->closed) cg_event_close(cgl_self(L, S, CGL_EVENT));
  return 0;
}

void cgl_open_event(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", collect}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"since", since}, {NULL, NULL}};
  cgl_define(L, CGL_EVENT, &(cgl_Class){"event", metamethods, methods, NULL});
  cgl_export(L, CGL_PRIVATE, (luaL_Reg[]){{"record", record}, {NULL, NULL}});
}
