/* What cg.tune, in the Lua half, needs of the binding. */
#include <string.h>

#include "bind/array/array.h"
#include "bind/kernel/kernel.h"

/* core.attempt(f, ...) is pcall, except that it lets the error of a Ctrl-C
 * through. It watches the signal, since each host has its own words for that
 * error. */
static int attempt(lua_State *L) {
  unsigned before = os_watch_interrupts();
  int failed = lua_pcall(L, lua_gettop(L) - 1, 1, 0);
  os_unwatch_interrupts();
  if (failed && os_interrupts() != before) return lua_error(L);
  lua_pushboolean(L, !failed);
  lua_insert(L, -2);
  return 2;
}

/* Pushes a view of all that a kernel may reach through an argument's array. */
static void push_reach(lua_State *L, cgl_State *S, const cg_Array *a,
                       bool is_pointer) {
  const cgl_Texture *texture = cgl_as_texture(a);
  if (texture) a = texture->source;
  cgl_check_live(L, a);
  size_t count = a->storage->bytes / cg_dtypes[a->dtype].size;
  cg_Layout whole = cg_dense(&(cg_Shape){1, {(int64_t)count}});
  cgl_push_view(L, S, a, is_pointer ? &whole : &a->layout);
}

/* core.open_argument(argument) gives a list of the argument's arrays. Its field
 * 'bytes' has zeros for their addresses, which differ from run to run. */
static int open_argument(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  const cgl_Argument *a = cgl_self(L, S, CGL_ARGUMENT);
  char *bytes = memcpy(lua_newuserdata(L, a->size), a->bytes, a->size);
  lua_newtable(L);
  for (size_t i = 0; i < a->narrays; i++) {
    memset(bytes + a->places[i].offset, 0, sizeof(CUdeviceptr));
    push_reach(L, S, a->arrays[i], a->places[i].is_pointer);
    lua_rawseti(L, -2, (int)i + 1);
  }
  lua_pushlstring(L, bytes, a->size);
  lua_setfield(L, -2, "bytes");
  return 1;
}

const luaL_Reg cgl_tune_exports[] = {{"core.attempt", attempt},
                                     {"core.open_argument", open_argument},
                                     {NULL, NULL}};
