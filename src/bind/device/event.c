/* Events, and what cg.await needs of a coroutine. */
#include <string.h>

#include "bind/base/collector.h"
#include "bind/device/device.h"
#include "runtime/lap.h"

static int place(lua_State *L) {
  cgl_State *S = cgl_begin(L, 0);
  cgl_run_writes(L, S);
  cg_Event **event = cgl_new(L, S, CGL_EVENT, sizeof(cg_Event *));
  cgl_try(L, S, *event = cg_event_place(cgl_stream(L, S), &S->err));
  return 1;
}

cg_Event *cgl_event(lua_State *L, cgl_State *S, int index) {
  cg_Event *const *event = cgl_test(L, S, index, CGL_EVENT);
  if (!event) cgl_refuse(L, index, "the argument", "an event", "");
  if (!*event) cgl_raise(L, "the event has been freed");
  return *event;
}

/* core.lap(start): see cg_lap. */
static int lap(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  lua_settop(L, 1);
  cgl_run_writes(L, S);
  cg_Event **event = cgl_new(L, S, CGL_EVENT, sizeof(cg_Event *));
  const cg_Event *start = lua_isnil(L, 1) ? NULL : cgl_event(L, S, 1);
  cgl_try(L, S, *event = cg_lap(cgl_stream(L, S), start, &S->err));
  return 1;
}

static cg_Event *self(lua_State *L, int arguments) {
  cgl_State *S = cgl_begin(L, arguments);
  cgl_self(L, S, CGL_EVENT);
  return cgl_event(L, S, 1);
}

static int done(lua_State *L) {
  cgl_State *S = cgl_state(L);
  bool is_done = false;
  cgl_try(L, S, cg_event_done(self(L, 1), &is_done, &S->err));
  lua_pushboolean(L, is_done);
  return 1;
}

static int sync_event(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cgl_try(L, S, cg_event_sync(self(L, 1), &S->err));
  return 0;
}

/* A process may open only so many descriptors, which Lua's collector does not
 * know. So this collects whenever the number that events hold has doubled. */
static int pollfd(lua_State *L) {
  enum { LEAST_ALLOWANCE = 64 };
  cgl_State *S = cgl_state(L);
  const cg_Device *device = self(L, 1)->stream->device;
  if (device->bells_taken >= 2 * S->bells_kept + LEAST_ALLOWANCE) {
    cgl_collect(L);
    S->bells_kept = device->bells_taken;
  } else if (device->bells_taken < S->bells_kept) {
    S->bells_kept = device->bells_taken;
  }
  cg_Event *event = self(L, 1); /* A finalizer may have freed it. */
  cgl_try(L, S, cg_event_watch(event, &S->err));
  cgl_push_integer(L, event->bell->descriptor);
  return 1;
}

static int since(lua_State *L) {
  cgl_State *S = cgl_state(L);
  const cg_Event *event = self(L, 2);
  double seconds = 0;
  cgl_try(L, S, cg_event_since(event, cgl_event(L, S, 2), &seconds, &S->err));
  lua_pushnumber(L, seconds);
  return 1;
}

static int text(lua_State *L) {
  cg_Event *const *event = cgl_self(L, cgl_begin(L, 1), CGL_EVENT);
  if (*event)
    lua_pushfstring(L, "event on %s", (*event)->stream->device->card->id);
  else
    lua_pushliteral(L, "freed event");
  return 1;
}

static int collect(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cg_Event **event = cgl_self(L, S, CGL_EVENT);
  if (*event && !S->closed) cg_event_release(*event);
  *event = NULL;
  return 0;
}

/* Like a finalizer, it may still be called once the state is closed. */
static int free_event(lua_State *L) {
  if (!cgl_state(L)->closed) cgl_begin(L, 1);
  return collect(L);
}

/* core.can_await(event, strictly). Strictly, no C function may be in the way.
 */
static int can_await(lua_State *L) {
  lua_Debug frame;
  cgl_event(L, cgl_live_state(L), 1);
  bool can = cgl_may_yield(L);
  for (int level = 1;
       can && lua_toboolean(L, 2) && lua_getstack(L, level, &frame); level++)
    can = lua_getinfo(L, "S", &frame) && strcmp(frame.what, "C") != 0;
  lua_pushboolean(L, can);
  return 1;
}

/* A host may run coroutines without opening their library. */
static int yield(lua_State *L) {
  return lua_yield(L, lua_gettop(L));
}

const luaL_Reg cgl_event_exports[] = {{"event:__tostring", text},
                                      {"event:__gc", collect},
                                      {"event:__close", collect},
                                      {"event:free", free_event},
                                      {"event:done", done},
                                      {"event:pollfd", pollfd},
                                      {"event:sync", sync_event},
                                      {"event:since", since},
                                      {"cg.event", place},
                                      {"core.can_await", can_await},
                                      {"core.yield", yield},
                                      {"core.lap", lap},
                                      {NULL, NULL}};
