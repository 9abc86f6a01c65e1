/* Opening and closing the library in one Lua state. */
#include <stdlib.h>
#include <string.h>

#include "bind/array/array.h"
#include "bind/base/import.h"
#include "bind/close.h"
#include "bind/device/device.h"
#include "bind/host/host.h"
#include "bind/ops/ops.h"
#include "libs/nvtx.h"
#include "verify/samples.h"

#define NAME "cudagrid" /* It is also a key of the registry. */

/* The registry holds the state, so only lua_close gets here. */
static int close_state(lua_State *L) {
  cgl_State *S = lua_touserdata(L, 1);
  cg_tape_close(&S->fusion.tape);
  if (!S->closed) cg_session_close(&S->session);
  for (; S->lasting; S->lasting = S->lasting->next)
    cg_generic_close(S->lasting, true);
  free(S->cache.folder);
  S->cache.folder = NULL;
  S->closed = true;
  return 0;
}

/* NULL if that cannot be found, as from a coroutine in Lua 5.1. */
static lua_State *main_thread(lua_State *L) {
#ifdef LUA_RIDX_MAINTHREAD
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  lua_State *thread = lua_tothread(L, -1);
#else
  lua_State *thread = lua_pushthread(L) ? L : NULL;
#endif
  lua_pop(L, 1);
  return thread;
}

static bool script_runs(void *thread) {
  return !thread || lua_getstack(thread, 0, &(lua_Debug){0});
}

static cgl_State *push_state(lua_State *L) {
  const char *check = os_variable("CUDAGRID_CHECK");
  cgl_State *S = memset(lua_newuserdata(L, sizeof *S), 0, sizeof *S);
  S->session.checking = check && strcmp(check, "0") != 0;
  S->observed = cg_nvtx_is_wanted();
  S->session.script_runs = script_runs;
  S->session.find_cache = cgl_find_cache;
  S->session.script = main_thread(L);
  lua_newtable(L);
  lua_pushcfunction(L, close_state);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  return S;
}

/* The stack has only the state, and then the module on top. */
static void build(lua_State *L, cgl_State *S) {
  static const luaL_Reg *const exports[] = {
      cgl_array_exports,    cgl_compare_exports,  cgl_construct_exports,
      cgl_copy_exports,     cgl_data_exports,     cgl_file_exports,
      cgl_picture_exports,  cgl_sequence_exports, cgl_view_exports,
      cgl_axes_exports,     cgl_helpers_exports,  cgl_import_exports,
      cgl_device_exports,   cgl_event_exports,    cgl_graph_exports,
      cgl_profile_exports,  cgl_stream_exports,   cgl_argument_exports,
      cgl_cache_exports,    cgl_generic_exports,  cgl_kernel_exports,
      cgl_launcher_exports, cgl_link_exports,     cgl_module_exports,
      cgl_reflect_exports,  cgl_texture_exports,  cgl_operation_exports,
      cgl_step_exports,     cgl_fuse_exports,     cgl_tune_exports,
      cgl_philox_exports,   cgl_pointer_exports,  cgl_prompt_exports,
      cgl_world_exports};
  lua_newtable(L);
  lua_newtable(L);
  lua_pushvalue(L, CGL_PRIVATE);
  S->private_ref = luaL_ref(L, LUA_REGISTRYINDEX);
  lua_pushvalue(L, CGL_PUBLIC);
  lua_setfield(L, CGL_PRIVATE, "public");
  lua_pushstring(L, CUDAGRID_VERSION);
  lua_setfield(L, CGL_PRIVATE, "version");
  lua_newtable(L);
  S->complex = lua_topointer(L, -1);
  lua_setfield(L, CGL_PRIVATE, "complex");
  cgl_define_classes(L);
  for (size_t i = 0; i < sizeof exports / sizeof exports[0]; i++)
    cgl_export(L, exports[i]);
  cgl_open_scalars(L);
  cgl_open_handles(L);
  cgl_open_fusion(L, S);
  lua_pushinteger(L, CG_PAGE);
  lua_setfield(L, CGL_PRIVATE, "PAGE");
  lua_pushboolean(L, OS_IS_WINDOWS);
  lua_setfield(L, CGL_PRIVATE, "on_windows");
  cgl_run_lua_half(L);
  cgl_open_host(L);
  lua_settop(L, CGL_PUBLIC);
}

static bool push_if_open(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, NAME);
  return lua_istable(L, -1);
}

static void set_module(lua_State *L, int table) {
  lua_pushvalue(L, CGL_PUBLIC);
  lua_setfield(L, table, NAME);
}

int luaopen_cudagrid(lua_State *L) {
  if (push_if_open(L)) return 1;
  lua_settop(L, 0);
  build(L, push_state(L));
  set_module(L, LUA_REGISTRYINDEX);
  return 1;
}

static cudagrid_Options read_options(lua_State *L,
                                     const cudagrid_Options *given) {
  enum {
    ALL = CUDAGRID_DENY_FILES | CUDAGRID_DENY_FOREIGN_CODE |
          CUDAGRID_DENY_UNCHECKED | CUDAGRID_DENY_CACHE
  };
  enum {
    FIRST_SIZE = offsetof(cudagrid_Options, source) + sizeof given->source,
    MOST_SIZE = 4096
  };
  cudagrid_Options options = {0};
  if (!given) return options;
  if (given->size < FIRST_SIZE || given->size > MOST_SIZE)
    cgl_raise(L, "the options' size is %zu; set it to sizeof(cudagrid_Options)",
              given->size);
  memcpy(&options, given,
         given->size < sizeof options ? given->size : sizeof options);
  bool unknown = options.deny & ~(uint64_t)ALL;
  for (size_t i = sizeof options; i < given->size; i++)
    unknown |= ((const char *)given)[i] != 0;
  if (unknown)
    cgl_raise(L, "the options ask for more than cudagrid " CUDAGRID_VERSION
                 " has");
  return options;
}

static int open_for_host(lua_State *L) {
  cudagrid_Options options = read_options(L, lua_touserdata(L, 1));
  if (push_if_open(L))
    cgl_raise(L, "cudagrid is already open in this state; call cudagrid_open "
                 "once, before any script requires it");
  lua_settop(L, 0);
  cgl_State *S = push_state(L);
  S->deny = options.deny;
  S->source = options.source;
  S->session.hosted = true;
  S->session.quota = options.quota;
  S->session.log = options.log;
  S->session.user = options.user;
  cgl_try(L, S,
          cg_session_choose(&S->session, options.device, options.context,
                            options.stream, &S->err));
  build(L, S);
  if (cgl_option(L, LUA_REGISTRYINDEX, "_LOADED")) set_module(L, lua_gettop(L));
  set_module(L, LUA_REGISTRYINDEX);
  return 0;
}

int cudagrid_open(lua_State *L, const cudagrid_Options *options) {
  int status = cgl_cpcall(L, open_for_host, (void *)options);
  if (!status) push_if_open(L);
  return status;
}
