/* Describing values, and raising errors at the user's line. */
#include "bind/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bind/base/argument.h"
#include "memory/unset.h"

#define OWN_CHUNKS "=cudagrid."

static cg_Text describe_argument(const cgl_Argument *a) {
  if (a->form == CGL_STRUCT) return cg_text("a struct of %zu bytes", a->size);
  if (a->form == CGL_SCALAR)
    return cg_text(
        "cg.%s(%s)", cg_dtypes[a->dtype].name,
        cg_value_text(cg_decode(a->dtype, a->bytes), a->dtype, 17).text);
  if (a->form == CGL_TEXTURE) {
    const cgl_Texture *t = (const cgl_Texture *)a->arrays[0];
    return cg_text("a %s of %s, shape %s", cg_texture_noun(&t->kind),
                   cg_dtypes[t->kind.dtype].name,
                   cg_shape_text(&t->kind.texels).text);
  }
  if (a->narrays == 0) return cg_text("cg.null");
  return cg_text("a pointer to %s", cg_dtypes[a->arrays[0]->dtype].name);
}

static cg_Text describe_userdata(lua_State *L, int index) {
  cgl_State *S = cgl_state(L);
  const cg_Array *a = cgl_to_array(L, S, index);
  const cgl_Argument *argument = cgl_test(L, S, index, CGL_ARGUMENT);
  if (argument) return describe_argument(argument);
  const cg_Storage *s = a && !S->closed ? a->storage : NULL;
  if (a && !(s && cg_is_live(a)))
    return cg_text("a %s array", s && s->revoked ? "revoked"
                                 : !S->closed && cg_release_of(a).scripts
                                     ? "released"
                                     : "freed");
  if (a)
    return cg_text("an array of %s, shape %s", cg_dtypes[a->dtype].name,
                   cg_shape_text(&a->layout.shape).text);
  if (!luaL_getmetafield(L, index, "__name")) return cg_text("a userdata");
  cg_Text text =
      cg_text("a %s", lua_isstring(L, -1) ? lua_tostring(L, -1) : "userdata");
  lua_pop(L, 1);
  return text;
}

bool cgl_is_library(lua_State *L, int index) {
  const void *given = lua_topointer(L, index);
  cgl_push_private(L, cgl_state(L), "public");
  bool same = lua_topointer(L, -1) == given;
  lua_pop(L, 1);
  return same;
}

cg_Text cgl_describe(lua_State *L, int index) {
  cg_Value value;
  size_t length;
  if (cgl_to_plain(L, index, &value)) return cg_value_text(value, CG_F64, 17);
  if (lua_isnoneornil(L, index)) return cg_text("nil");
  if (lua_isuserdata(L, index)) return describe_userdata(L, index);
  if (lua_istable(L, index) && cgl_is_library(L, index))
    return cg_text("cg itself (write '.' after it, not ':')");
  if (!lua_isstring(L, index)) return cg_text("a %s", luaL_typename(L, index));
  const char *text = lua_tolstring(L, index, &length);
  bool quotable = length <= 60;
  for (size_t i = 0; quotable && i < length; i++)
    quotable = text[i] >= ' ' && text[i] <= '~';
  return quotable ? cg_text("'%s'", text)
                  : cg_text("a string of %zu bytes", length);
}

static bool is_users(const lua_Debug *frame) {
  return frame->currentline >= 0 &&
         strncmp(frame->source, OWN_CHUNKS, strlen(OWN_CHUNKS)) != 0;
}

bool cgl_find_site(lua_State *L, cgl_State *S, uint64_t *site) {
  lua_Debug frame;
  *site = 0;
  for (int level = 1; lua_getstack(L, level, &frame); level++) {
    if (!lua_getinfo(L, "Sl", &frame) || !is_users(&frame)) continue;
    *site = cg_site(&S->session.scripts, frame.short_src, frame.currentline,
                    &S->err);
    return *site != 0;
  }
  return true;
}

static void push_position(lua_State *L) {
  lua_Debug frame;
  int level = 1;
  while (lua_getstack(L, level, &frame) && lua_getinfo(L, "Sl", &frame) &&
         !is_users(&frame))
    level++;
  luaL_where(L, level);
}

/* The call ends here, so it will not write the arrays that it has announced.
 * While the library opens there is no state yet. */
static void cancel_overwrites(cgl_State *S) {
  for (int i = 0; S && i < S->session.ndevices; i++)
    cg_end_overwrites(&S->session.devices[i], false);
}

void cgl_throw(lua_State *L) {
  cancel_overwrites(cgl_state(L));
  push_position(L);
  lua_insert(L, -2);
  lua_concat(L, 2);
  lua_error(L);
  abort(); /* not reached */
}

void cgl_rethrow(lua_State *L, const char *place) {
  if (lua_type(L, -1) == LUA_TSTRING &&
      strstr(lua_tostring(L, -1), "attempt to yield across"))
    cgl_raise(L, "cannot yield inside %s", place);
  lua_error(L);
  abort(); /* not reached */
}

void cgl_misnamed(lua_State *L, int typed) {
  int names = lua_gettop(L) - 1;
  cgl_push_private(L, cgl_state(L), "hint");
  lua_pushvalue(L, typed);
  lua_pushvalue(L, names);
  lua_call(L, 2, 1);
  lua_concat(L, 2);
  cgl_throw(L);
}

void cgl_raise(lua_State *L, const char *format, ...) {
  cg_Error message;
  va_list args;
  va_start(args, format);
  vsnprintf(message.text, sizeof message.text, format, args);
  va_end(args);
  lua_pushstring(L, message.text);
  cgl_throw(L);
}

/* On Ctrl-C, lua.c sets a hook that raises "interrupted!" at the next step. If
 * a kernel was stopped, its error is that one, and says more. */
void cgl_fail(lua_State *L, cgl_State *S) {
  enum { STOPPING = LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT };
  if (S->err.code == CU_INTERRUPTED && lua_gethookcount(L) == 1 &&
      (lua_gethookmask(L) & STOPPING) == STOPPING)
    lua_sethook(L, NULL, 0, 0);
  cgl_raise(L, "%s", S->err.text);
}

cgl_State *cgl_begin(lua_State *L, int max) {
  cgl_State *S = cgl_live_state(L);
  for (int i = max, top = lua_gettop(L); i < top; i++)
    if (!lua_isnil(L, i + 1))
      cgl_raise(L, "too many arguments: %s is not expected",
                cgl_describe(L, i + 1).text);
  return S;
}

void cgl_permit(lua_State *L, const cgl_State *S, uint64_t flags,
                const char *what) {
  uint64_t denied = S->deny & flags;
  if (denied)
    cgl_raise(L, "%s is not allowed, as the host has denied %s", what,
              denied & CUDAGRID_DENY_FOREIGN_CODE
                  ? "foreign code; write the kernel in Lua"
              : denied & CUDAGRID_DENY_FILES
                  ? "access to files"
                  : "unchecked kernels and raw pointers");
}

void cgl_refuse(lua_State *L, int index, const char *what, const char *wanted,
                const char *advice) {
  cgl_State *S = cgl_state(L);
  const cg_Array *a = S && !S->closed ? cgl_to_array(L, S, index) : NULL;
  cg_Error fate;
  if (a && cg_release_of(a).scripts && !cg_refuse_array(a, "; it", &fate))
    advice = fate.text;
  cgl_raise(L, "%s must be %s, got %s%s", what, wanted,
            cgl_describe(L, index).text, advice);
}

void cgl_bad_argument(lua_State *L, const char *name, int position, int index,
                      const char *wanted, const char *advice) {
  cg_Text which = position == CGL_OUT ? cg_text("option 'out'")
                                      : cg_text("argument #%d", position);
  cgl_refuse(L, index, cg_text("%s of '%.150s'", which.text, name).text, wanted,
             advice);
}
