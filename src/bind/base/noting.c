/* Telling a fused function's own work from a finalizer's. */
#include "bind/base/noting.h"

int cgl_collector_state(lua_State *L) {
  return lua_gc(L, LUA_GCISRUNNING, 0);
}

/* Inside a finalizer, Lua from 5.4.4 on answers -1. Earlier versions say that
 * the collector is stopped, and Lua 5.1 always answers -1. */
bool cgl_is_in_finalizer(lua_State *L, const cgl_State *S) {
  int state = cgl_collector_state(L);
#if defined LUA_VERSION_RELEASE_NUM && LUA_VERSION_RELEASE_NUM >= 50404
  if (state == 0) return false;
#endif
  return state < S->fusion.collector;
}

void cgl_run_everything(lua_State *L, cgl_State *S) {
  cg_Tape *tape = &S->fusion.tape;
  if (!cgl_has_tape(S)) return;
  cg_sweep_tape(tape, tape->settled);
  cg_want_all(tape, tape->settled);
  cgl_run_tape(L, S);
  tape->settled = tape->number;
}
