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

static Job job;

static double enter(void) {
  if (job.cu)
    check(job.cu->CtxPushCurrent(job.context));
  else
    set_up(&job);
  return seconds();
}

/* Gives the seconds since the start, up to now or else to the work's end. */
static int leave(lua_State *L, double start, bool to_the_end) {
  double queued = seconds();
  check(job.cu->StreamSynchronize(job.stream));
  lua_pushnumber(L, (to_the_end ? seconds() : queued) - start);
  check(job.cu->CtxPopCurrent(&job.context));
  return 1;
}

/* The seconds it takes to queue so many launches. */
static int launches(lua_State *L) {
  long count = (long)luaL_checkinteger(L, 1);
  double start = enter();
  launch(&job, count);
  return leave(L, start, false);
}

/* replays(kernels, times): the seconds until a graph has run so often. */
static int replays(lua_State *L) {
  static CUgraphExec exec;
  static long recorded;
  long kernels = (long)luaL_checkinteger(L, 1);
  CUgraph graph;
  enter();
  if (kernels != recorded) {
    if (exec) check(job.cu->GraphExecDestroy(exec));
    check(job.cu->StreamBeginCapture(job.stream, CU_CAPTURE_RELAXED));
    launch(&job, recorded = kernels);
    check(job.cu->StreamEndCapture(job.stream, &graph));
    check(job.cu->GraphInstantiateWithFlags(&exec, graph, 0));
    check(job.cu->GraphDestroy(graph));
  }
  double start = seconds();
  for (lua_Integer i = luaL_checkinteger(L, 2); i > 0; i--)
    check(job.cu->GraphLaunch(exec, job.stream));
  return leave(L, start, true);
}

/* copies(bytes, times, upload): the same for copies of pinned memory. */
static int copies(lua_State *L) {
  static void *host;
  static CUdeviceptr device;
  static size_t room;
  size_t bytes = (size_t)luaL_checknumber(L, 1);
  bool upload = lua_toboolean(L, 3);
  enter();
  if (bytes != room) {
    if (host) check(job.cu->MemFreeHost(host) | job.cu->MemFree(device));
    check(job.cu->MemAllocHost(&host, room = bytes));
    check(job.cu->MemAlloc(&device, bytes));
  }
  double start = seconds();
  for (lua_Integer i = luaL_checkinteger(L, 2); i > 0; i--)
    check(upload ? job.cu->MemcpyHtoDAsync(device, host, bytes, job.stream)
                 : job.cu->MemcpyDtoHAsync(host, device, bytes, job.stream));
  return leave(L, start, true);
}

int luaopen_baseline(lua_State *L) {
  static const luaL_Reg functions[] = {{"now", now},
                                       {"launches", launches},
                                       {"replays", replays},
                                       {"copies", copies}};
  lua_newtable(L);
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    lua_pushcfunction(L, functions[i].func);
    lua_setfield(L, -2, functions[i].name);
  }
  return 1;
}
