/* Running Lua's collector, and holding it back. */
#include "bind/base/collector.h"

#include <limits.h>

#include "kernel/module.h"
#include "runtime/graph.h"

static bool is_running(lua_State *L) {
  return lua_gc(L, LUA_GCISRUNNING, 0) > 0;
}

bool cgl_pause_collector(lua_State *L) {
  if (!is_running(L)) return false;
  lua_gc(L, LUA_GCSTOP, 0);
  cgl_state(L)->paused++;
  return true;
}

void cgl_resume_collector(lua_State *L, bool paused) {
  if (!paused) return;
  cgl_state(L)->paused--;
  lua_gc(L, LUA_GCRESTART, 0);
}

static int collect_all(lua_State *L) {
  lua_gc(L, LUA_GCCOLLECT, 0);
  return 0;
}

/* Calls a function that collects, with its finalizers kept out of any
 * recording. Before Lua 5.4, a finalizer's error passes through. */
static int run(lua_State *L, lua_CFunction collect, void *data) {
  cg_Session *session = &cgl_state(L)->session;
  struct cg_Graph *recording = session->recording;
  cg_Stream *current = session->current;
  session->recording = NULL;
  int status = cgl_cpcall(L, collect, data);
  session->recording = recording;
  if (recording) session->current = current;
  return status;
}

/* In LuaJIT, a full collection restarts the collector. */
void cgl_force_collection(lua_State *L) {
  bool stopped = lua_gc(L, LUA_GCISRUNNING, 0) == 0;
  int status = run(L, collect_all, NULL);
  if (stopped) lua_gc(L, LUA_GCSTOP, 0);
  if (status) lua_error(L);
}

#if LUA_VERSION_NUM == 501
/* Lua 5.1 cannot say whether its collector is stopped, and any request restarts
 * it. So an empty table swells the heap until a collection is due, and Lua
 * decides. The caller has made each step a whole cycle, with no pause after it:
 * the first ends the cycle that was under way, and the second is a full one. */
static int provoke(lua_State *L) {
  enum { SLOT_BYTES = 16, MARGIN = 25, MOST_GROWTH = 300 }; /* in percent */
  int pause = *(const int *)lua_touserdata(L, 1);
  int growth = pause < 100 ? 0 : pause - 100;
  if (growth > MOST_GROWTH) growth = MOST_GROWTH;
  int64_t bytes = (int64_t)lua_gc(L, LUA_GCCOUNT, 0) << 10;
  int64_t slots = bytes * (growth + MARGIN) / 100 / SLOT_BYTES;
  lua_createtable(L, slots < INT_MAX ? (int)slots : INT_MAX, 0);
  lua_pushliteral(L, "");  /* Making a string takes a step, if one is due. */
  lua_setfield(L, -2, ""); /* A new key shrinks the table to what it holds. */
  lua_gc(L, LUA_GCSETPAUSE, pause);
  lua_pushliteral(L, "");
  return 0;
}

static void collect_if_lua_will(lua_State *L) {
  int pause = lua_gc(L, LUA_GCSETPAUSE, 0);
  int pace = lua_gc(L, LUA_GCSETSTEPMUL, 0);
  int status = run(L, provoke, &pause);
  lua_gc(L, LUA_GCSETPAUSE, pause);
  lua_gc(L, LUA_GCSETSTEPMUL, pace);
  if (status == LUA_ERRMEM)
    lua_pop(L, 1); /* The collection was not needed yet. */
  else if (status)
    lua_error(L);
}
#endif

void cgl_collect(lua_State *L) {
  if (cgl_state(L)->paused || is_running(L)) cgl_force_collection(L);
#if LUA_VERSION_NUM == 501
  if (lua_gc(L, LUA_GCISRUNNING, 0) < 0) collect_if_lua_will(L);
#endif
}

#if LUA_VERSION_NUM >= 504
/* A step for no memory at all would never start a major collection, and would
 * keep Lua from starting one. So this one is for more than the heap holds. */
static int step(lua_State *L) {
  int kilobytes = lua_gc(L, LUA_GCCOUNT, 0);
#if LUA_VERSION_NUM == 504
  lua_gc(L, LUA_GCSTEP, kilobytes < INT_MAX / 2 ? 2 * kilobytes : INT_MAX);
#else
  lua_gc(L, LUA_GCSTEP, (size_t)kilobytes << 11);
#endif
  return 0;
}

void cgl_step_collector(lua_State *L) {
  if (is_running(L) && run(L, step, NULL)) lua_error(L);
}
#else
void cgl_step_collector(lua_State *L) {
  (void)L;
}
#endif

void cgl_collect_modules(lua_State *L, cgl_State *S) {
  if (!cg_modules_want_collection(&S->session)) return;
  S->session.module_load = 0;
  cgl_collect(L);
}
