/* The C baseline and a clock, as a Lua module. In one process, cudagrid and C
 * can take turns, and so are timed under the same conditions. */
#include <lauxlib.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "baseline.h"
#include "libs/nccl.h"

static double seconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static Job job;

static double enter(void) {
  if (job.cu)
    check(job.cu->CtxPushCurrent(job.context));
  else
    set_up(&job);
  return seconds();
}

/* Waits for the work, and pushes the seconds from 'start' until the work was
 * queued or, with 'to_the_end', until it was finished. */
static int leave(lua_State *L, double start, bool to_the_end) {
  double queued = seconds();
  check(job.cu->StreamSynchronize(job.stream));
  lua_pushnumber(L, (to_the_end ? seconds() : queued) - start);
  check(job.cu->CtxPopCurrent(&job.context));
  return 1;
}

/* launches(count) gives the seconds that it takes to queue that many. */
static int launches(lua_State *L) {
  long count = (long)luaL_checkinteger(L, 1);
  double start = enter();
  launch(&job, count);
  return leave(L, start, false);
}

/* replays(kernels, times) gives the seconds until a graph of that many kernels
 * has run that many times. */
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

/* copies(bytes, times, upload) gives the seconds until that many copies to or
 * from page-locked memory have finished. */
static int copies(lua_State *L) {
  static void *pinned;
  static CUdeviceptr device;
  static size_t room;
  size_t bytes = (size_t)luaL_checknumber(L, 1);
  bool upload = lua_toboolean(L, 3);
  enter();
  if (bytes != room) {
    if (pinned) check(job.cu->MemFreeHost(pinned) | job.cu->MemFree(device));
    check(job.cu->MemAllocHost(&pinned, room = bytes));
    check(job.cu->MemAlloc(&device, bytes));
  }
  double start = seconds();
  for (lua_Integer i = luaL_checkinteger(L, 2); i > 0; i--)
    check(upload ? job.cu->MemcpyHtoDAsync(device, pinned, bytes, job.stream)
                 : job.cu->MemcpyDtoHAsync(pinned, device, bytes, job.stream));
  return leave(L, start, true);
}

/* downloads(bytes, times) gives the seconds that it takes to copy to ordinary
 * memory that many times, and to wait for each copy. */
static int downloads(lua_State *L) {
  static void *buffer;
  static CUdeviceptr device;
  static size_t room;
  size_t bytes = (size_t)luaL_checknumber(L, 1);
  enter();
  if (bytes != room) {
    if (device) check(job.cu->MemFree(device));
    free(buffer);
    if (!(buffer = malloc(room = bytes))) check(CU_OUT_OF_MEMORY);
    check(job.cu->MemAlloc(&device, bytes));
  }
  double start = seconds();
  for (lua_Integer i = luaL_checkinteger(L, 2); i > 0; i--) {
    check(job.cu->MemcpyDtoHAsync(buffer, device, bytes, job.stream));
    check(job.cu->StreamSynchronize(job.stream));
  }
  return leave(L, start, true);
}

typedef struct {
  const volatile unsigned *flag;
  double seen;
} Watch;

static void *watch(void *argument) {
  Watch *w = argument;
  while (w->flag && !*w->flag) continue;
  w->seen = seconds();
  return NULL;
}

/* lateness(descriptor, flag, spins) waits until a descriptor is readable. It
 * gives the seconds since another thread saw the flag set. */
static int lateness(lua_State *L) {
  struct pollfd wanted = {(int)luaL_checkinteger(L, 1), POLLIN, 0};
  Watch w = {lua_touserdata(L, 2), 0};
  pthread_t watcher;
  if (pthread_create(&watcher, NULL, watch, &w)) abort();
  while (poll(&wanted, 1, lua_toboolean(L, 3) ? 0 : -1) != 1) continue;
  double woken = seconds();
  pthread_join(watcher, NULL);
  lua_pushnumber(L, woken - w.seen);
  return 1;
}

static ncclComm comm;

static void check_nccl(int code) {
  cg_Error err;
  if (cg_nccl_check(code, "run the baseline", &err)) return;
  fprintf(stderr, "%s\n", err.text);
  exit(1);
}

/* unique_id() gives the bytes that link(id, rank, size) takes on each rank. */
static int unique_id(lua_State *L) {
  ncclId id;
  check_nccl(cg_nccl()->GetUniqueId(&id));
  lua_pushlstring(L, id.bytes, sizeof id);
  return 1;
}

static int link_ranks(lua_State *L) {
  ncclId id = *(const ncclId *)luaL_checkstring(L, 1);
  int rank = (int)luaL_checkinteger(L, 2), size = (int)luaL_checkinteger(L, 3);
  double start = enter();
  check_nccl(cg_nccl()->CommInitRank(&comm, size, id, rank));
  return leave(L, start, true);
}

/* all_reduces(address, count, times, to_the_end) gives the seconds until that
 * many sums of f32 have been queued, or have finished. */
static int all_reduces(lua_State *L) {
  const cg_Nccl *nccl = cg_nccl();
  CUdeviceptr a = (uintptr_t)lua_touserdata(L, 1);
  size_t count = (size_t)luaL_checkinteger(L, 2);
  double start = enter();
  for (lua_Integer i = luaL_checkinteger(L, 3); i > 0; i--)
    check_nccl(
        nccl->AllReduce(a, a, count, NCCL_F32, NCCL_SUM, comm, job.stream));
  return leave(L, start, lua_toboolean(L, 4));
}

int luaopen_baseline(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"launches", launches}, {"replays", replays},
      {"copies", copies},     {"downloads", downloads},
      {"lateness", lateness}, {"unique_id", unique_id},
      {"link", link_ranks},   {"all_reduces", all_reduces}};
  lua_newtable(L);
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    lua_pushcfunction(L, functions[i].func);
    lua_setfield(L, -2, functions[i].name);
  }
  return 1;
}
