/* The binding's checks and errors, lent to the Lua half. */
#include <stdio.h>
#include <string.h>

#include "bind/base/convert.h"
#include "bind/base/import.h"

static int raise_error(lua_State *L) {
  cgl_raise(L, "%s", luaL_checkstring(L, 1));
}

static int refuse(lua_State *L) {
  cgl_refuse(L, 1, luaL_checkstring(L, 2), luaL_checkstring(L, 3),
             luaL_optstring(L, 4, ""));
}

static int describe(lua_State *L) {
  lua_pushstring(L, cgl_describe(L, 1).text);
  return 1;
}

static int options(lua_State *L) {
  cgl_options(L, 1, luaL_checkstring(L, 2));
  return 0;
}

static int integer(lua_State *L) {
  cgl_push_integer(L, cgl_integer(L, 1, luaL_checkstring(L, 2),
                                  (int64_t)luaL_checknumber(L, 3),
                                  (int64_t)luaL_checknumber(L, 4)));
  return 1;
}

static int dtype(lua_State *L) {
  cg_Dtype named = cgl_dtype(L, 1, CG_UNTYPED);
  if (named != CG_UNTYPED) lua_pushstring(L, cg_dtypes[named].name);
  return named != CG_UNTYPED;
}

static int shape(lua_State *L) {
  cg_Shape checked = cgl_shape(L, 1);
  cgl_push_shape(L, cgl_state(L), &checked);
  return 1;
}

static int unravel(lua_State *L) {
  cg_Shape extents = cgl_shape(L, 2);
  int64_t index[CG_MAX_RANK];
  cg_unravel(&extents, cgl_integer(L, 1, "a position", 1, CG_MAX_SIZE) - 1,
             index);
  for (int i = 0; i < extents.rank; i++) cgl_push_integer(L, index[i] + 1);
  return extents.rank;
}

/* A seed of 48 bits that differs between states and runs. */
static int entropy(lua_State *L) {
  cgl_push_integer(L, (int64_t)(os_entropy() & 0xFFFFFFFFFFFF));
  return 1;
}

static int nothing_more(lua_State *L) {
  cgl_begin(L, 0);
  return 0;
}

static int permit_unchecked(lua_State *L) {
  cgl_permit(L, cgl_state(L), CUDAGRID_DENY_UNCHECKED, "'unchecked'");
  return 0;
}

/* For an __index: whether the lookup was typed at a prompt, or given with -e.
 */
static int at_prompt(lua_State *L) {
  lua_Debug frame;
  lua_pushboolean(L, !cgl_state(L)->closed && lua_getstack(L, 2, &frame) &&
                         lua_getinfo(L, "S", &frame) &&
                         (strcmp(frame.source, "=stdin") == 0 ||
                          strncmp(frame.source, "=prompt[", 8) == 0 ||
                          strcmp(frame.source, "=(command line)") == 0));
  return 1;
}

static int log_line(lua_State *L) {
  cg_log(&cgl_live_state(L)->session, "%s", luaL_checkstring(L, 1));
  return 0;
}

/* core.progress(name, percent, before): in a terminal, each report replaces the
 * one before. A file gets a line for each tenth. */
static int progress(lua_State *L) {
  const cg_Session *session = &cgl_live_state(L)->session;
  const char *name = luaL_checkstring(L, 1);
  int percent = (int)luaL_checknumber(L, 2);
  if (session->log)
    cg_log(session, "%s: %d%%", name, percent);
  else if (os_is_terminal(stderr))
    fprintf(stderr, "\r%s: %3d%%%s", name, percent, percent == 100 ? "\n" : "");
  else if (percent / 10 > (int)luaL_checknumber(L, 3) / 10)
    fprintf(stderr, "%s: %d%%\n", name, percent);
  return 0;
}

/* core.status(text) replaces the line before, and writes only to a terminal. An
 * empty text wipes the line. */
static int status(lua_State *L) {
  const char *text = luaL_checkstring(L, 1);
  if (!cgl_live_state(L)->session.log && os_is_terminal(stderr))
    fprintf(stderr, "\r%-40s\r", text);
  return 0;
}

const luaL_Reg cgl_helpers_exports[] = {
    {"core.raise", raise_error},
    {"core.refuse", refuse},
    {"core.describe", describe},
    {"core.options", options},
    {"core.nothing_more", nothing_more},
    {"core.integer", integer},
    {"core.dtype", dtype},
    {"core.to_shape", shape},
    {"core.unravel", unravel},
    {"core.entropy", entropy},
    {"core.permit_unchecked", permit_unchecked},
    {"core.at_prompt", at_prompt},
    {"core.log", log_line},
    {"core.progress", progress},
    {"core.status", status},
    {NULL, NULL}};
