/* What only a host application can do to cudagrid: open more states, starve
 * them of memory, fork, change threads, take signals, and have a context and a
 * rounding mode of its own. */
#include <fenv.h>
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#ifndef _WIN32
#include <poll.h>
#include <sys/wait.h>
#endif

#include "base/os.h"

typedef struct {
  lua_Alloc allocate;
  void *context;
  lua_Integer left; /* allocations before they all fail; negative for never */
} Budget;

static void *allocate(void *context, void *old, size_t old_size, size_t size) {
  Budget *b = context;
  if (size > 0 && (!old || size > old_size) && b->left >= 0) {
    if (b->left == 0) return NULL;
    b->left--;
  }
  return b->allocate(b->context, old, old_size, size);
}

/* run(code [, allocations]) runs code in a new state, calls the function that
 * it returns on that budget and then on none, and closes the state. It returns
 * whether the first call succeeded. */
static int run(lua_State *L) {
  const char *code = luaL_checkstring(L, 1);
  lua_Integer allocations = luaL_optinteger(L, 2, -1);
  lua_State *other = luaL_newstate();
  Budget budget = {.left = allocations};
  budget.allocate = lua_getallocf(other, &budget.context);
  luaL_openlibs(other);
  int failed = luaL_dostring(other, code), starved = 0;
  if (!failed) {
    lua_pushvalue(other, -1);
    lua_setallocf(other, allocate, &budget);
    starved = lua_pcall(other, 0, 0, 0);
    lua_setallocf(other, budget.allocate, budget.context);
    lua_settop(other, 1);
    failed = lua_pcall(other, 0, 0, 0);
  }
  if (failed)
    lua_pushstring(L, lua_tostring(other, -1));
  else
    lua_pushboolean(L, !starved);
  lua_close(other);
  return failed ? lua_error(L) : 1;
}

#ifndef _WIN32
/* Returns nothing in the child, and its status in the parent once it ends. */
static int fork_and_wait(lua_State *L) {
  int status = -1;
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) return 0;
  waitpid(child, &status, 0);
  lua_pushinteger(L, status);
  return 1;
}
#endif

/* current_context(driver [, create]) gives the thread's context, or nil. */
static int current_context(lua_State *L) {
  void *driver = os_open_library(luaL_checkstring(L, 1)), *context = NULL;
  int (*create)(void **, unsigned, int), (*get)(void **);
  *(void **)&create = os_symbol(driver, "cuCtxCreate_v2");
  *(void **)&get = os_symbol(driver, "cuCtxGetCurrent");
  if ((lua_toboolean(L, 2) && create(&context, 0, 0)) || get(&context))
    return luaL_error(L, "the driver failed");
  if (context)
    lua_pushlightuserdata(L, context);
  else
    lua_pushnil(L);
  return 1;
}

/* interrupt_soon([waiting]) sends Ctrl-C once the process has computed for a
 * tenth of a second more. A process that is waiting may sleep, so with true the
 * time is the wall's. */
#ifdef _WIN32
static void *interrupt_later(void *is_waiting) {
  clockid_t id = is_waiting ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID;
  struct timespec start, now;
  clock_gettime(id, &start);
  do {
    usleep(5000);
    clock_gettime(id, &now);
  } while ((now.tv_sec - start.tv_sec) * 1000 +
               (now.tv_nsec - start.tv_nsec) / 1000000 <
           100);
  raise(SIGINT);
  return NULL;
}

static int interrupt_soon(lua_State *L) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, interrupt_later,
                     lua_toboolean(L, 1) ? L : NULL))
    return luaL_error(L, "no thread");
  pthread_detach(thread);
  return 0;
}
#else
static int interrupt_soon(lua_State *L) {
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGINT};
  struct itimerspec when = {.it_value.tv_nsec = 100000000};
  timer_t timer;
  clockid_t id =
      lua_toboolean(L, 1) ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID;
  if (timer_create(id, &event, &timer) || timer_settime(timer, 0, &when, NULL))
    return luaL_error(L, "no timer");
  return 0;
}
#endif

/* round_upward(on) gives the previous setting. */
static int round_upward(lua_State *L) {
  int mode = lua_toboolean(L, 1) ? FE_UPWARD : FE_TONEAREST;
  lua_pushboolean(L, fegetround() == FE_UPWARD);
  fesetround(mode);
  return 1;
}

/* readable(descriptor, seconds) waits so long at most. With -1 it only sleeps.
 */
static int readable(lua_State *L) {
  struct pollfd wanted = {(int)luaL_checkinteger(L, 1), POLLIN, 0};
  lua_pushboolean(L,
                  poll(&wanted, 1, (int)(1000 * luaL_checknumber(L, 2))) > 0);
  return 1;
}

static void *call(void *L) {
  return lua_pcall(L, 0, 0, 0) ? L : NULL;
}

/* on_thread(f) hands the state to a new thread, which calls f. */
static int on_thread(lua_State *L) {
  pthread_t thread;
  void *failed;
  if (pthread_create(&thread, NULL, call, L)) abort();
  pthread_join(thread, &failed);
  return failed ? lua_error(L) : 0;
}

int luaopen_host(lua_State *L) {
  static const luaL_Reg functions[] = {{"interrupt_soon", interrupt_soon},
                                       {"round_upward", round_upward},
                                       {"run", run},
                                       {"readable", readable},
#ifndef _WIN32
                                       {"fork", fork_and_wait},
#endif
                                       {"current_context", current_context},
                                       {"on_thread", on_thread},
                                       {NULL, NULL}};
  lua_newtable(L);
  for (const luaL_Reg *f = functions; f->name; f++) {
    lua_pushcfunction(L, f->func);
    lua_setfield(L, -2, f->name);
  }
  return 1;
}
