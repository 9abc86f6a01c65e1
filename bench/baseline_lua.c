/* The C baseline and a clock, as a Lua module: in one process the two sides can
 * take turns, and so meet the same machine. */
#include <lauxlib.h>
#include <time.h>

#include "baseline.h"

static double seconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static int now(lua_State *L) {
  lua_pushnumber(L, seconds());
  return 1;
}

/* The seconds it takes to queue so many launches. */
static int launches(lua_State *L) {
  static Job job;
  long count = (long)luaL_checkinteger(L, 1);
  if (job.cu)
    check(job.cu->CtxPushCurrent(job.context));
  else
    set_up(&job);
  double start = seconds();
  launch(&job, count);
  lua_pushnumber(L, seconds() - start);
  check(job.cu->StreamSynchronize(job.stream));
  check(job.cu->CtxPopCurrent(&job.context));
  return 1;
}

int luaopen_baseline(lua_State *L) {
  lua_newtable(L);
  lua_pushcfunction(L, now);
  lua_setfield(L, -2, "now");
  lua_pushcfunction(L, launches);
  lua_setfield(L, -2, "launches");
  return 1;
}
