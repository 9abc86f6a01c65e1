/* What the compiler must know of a Lua function. It is in C since a host may
 * well keep io, debug, load and string.dump out of its state. */
#include <string.h>

#include "bind/array/array.h"
#include "bind/base/import.h"
#include "bind/kernel/kernel.h"

enum { MOST_SOURCE = 256 << 20 };

static int inspect(lua_State *L) {
  lua_Debug info;
  const char *name;
  luaL_checktype(L, 1, LUA_TFUNCTION);
  /* Tarantool's lua_getinfo wants three values on the stack. */
  lua_settop(L, 2);
  lua_pushvalue(L, 1);
  if (!lua_getinfo(L, ">S", &info))
    cgl_raise(
        L, "this Lua cannot describe a function; give the kernel as a string");
  lua_newtable(L);
  cgl_set_string(L, "what", info.what);
  cgl_set_string(L, "source", info.source);
  cgl_set_string(L, "short_src", info.short_src);
  cgl_set_integer(L, "linedefined", info.linedefined);
  cgl_set_integer(L, "lastlinedefined", info.lastlinedefined);
  cgl_push_environment(L, 1);
  lua_setfield(L, -2, "globals");
  for (int i = 1; (name = lua_getupvalue(L, 1, i)); i++) {
    lua_pop(L, 1);
    lua_pushstring(L, name);
    lua_rawseti(L, -2, i);
  }
  return 1;
}

/* core.upvalue(f, index) */
static int upvalue(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  return lua_getupvalue(L, 1, (int)luaL_checkinteger(L, 2)) != NULL;
}

static int is_c(lua_State *L) {
  lua_pushboolean(L, lua_iscfunction(L, 1));
  return 1;
}

typedef struct {
  char *bytes; /* NULL to count them */
  size_t size;
} Dump;

static int add_to_dump(lua_State *L, const void *bytes, size_t size, void *to) {
  Dump *d = to;
  (void)L;
  if (d->bytes && size) memcpy(d->bytes + d->size, bytes, size);
  d->size += size;
  return 0;
}

static int dump(lua_State *L) {
  Dump counted = {NULL, 0};
  lua_settop(L, 1);
  cgl_dump(L, add_to_dump, &counted);
  Dump d = {lua_newuserdata(L, counted.size), 0};
  lua_pushvalue(L, 1);
  cgl_dump(L, add_to_dump, &d);
  lua_pushlstring(L, d.bytes, d.size);
  return 1;
}

static int load(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  bool has_globals = lua_istable(L, 3);
  int status = luaL_loadbuffer(L, text, size, luaL_optstring(L, 2, "=?"));
  if (status == LUA_ERRMEM) return lua_error(L);
  if (status == 0 && has_globals) {
    lua_pushvalue(L, 3);
    cgl_set_environment(L, -2);
  }
  if (status == 0) return 1;
  lua_pushnil(L);
  lua_insert(L, -2);
  return 2;
}

static int push_file(lua_State *L, cgl_State *S, const char *path) {
  uint64_t size;
  size_t length = 0;
  FILE *file = os_open_regular(path, &size, &S->err);
  if (!file) return 0;
  fclose(file);
  void **text = cgl_new_block(L, S);
  *text =
      size > MOST_SOURCE ? NULL : os_read_file(path, size, &length, &S->err);
  if (!*text) return 0;
  lua_pushlstring(L, *text, length);
  cgl_free_scratch(L);
  return 1;
}

/* core.source(chunk, ask) gives the text of a chunk by its name, and then true
 * if it is built in. 'ask' has its turn after the host, and before the disk. */
static int source(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  const char *chunk = luaL_checkstring(L, 1);
  const cgl_Source *own = chunk[0] == '=' ? cgl_find_source(chunk + 1) : NULL;
  size_t length = own ? own->size : 0;
  const char *text = own         ? (const char *)own->text
                     : S->source ? S->source(S->session.user, chunk, &length)
                                 : NULL;
  if (text) {
    lua_pushlstring(L, text, length);
    lua_pushboolean(L, own != NULL);
    return 2;
  }
  bool may_read = !(S->deny & CUDAGRID_DENY_FILES);
  if (lua_isfunction(L, 2)) {
    lua_settop(L, 2);
    lua_pushvalue(L, 1);
    lua_pushboolean(L, may_read);
    lua_call(L, 2, 1);
    if (!lua_isnil(L, -1)) return 1;
  }
  if (chunk[0] == '@') return may_read ? push_file(L, S, chunk + 1) : 0;
  lua_settop(L, 1);
  return chunk[0] != '=';
}

const luaL_Reg cgl_reflect_exports[] = {{"core.inspect", inspect},
                                        {"core.is_c", is_c},
                                        {"core.dump", dump},
                                        {"core.load", load},
                                        {"core.source", source},
                                        {"core.upvalue", upvalue},
                                        {NULL, NULL}};
