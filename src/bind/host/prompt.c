/* What cg.repl cannot do in Lua: read a terminal, and survive Ctrl-C. The rest
 * is in lua/cudagrid/host/repl.lua. */
#include <stdlib.h>

#include "bind/array/array.h"
#include "bind/host/host.h"
#include "libs/libedit.h"

/* Lua cannot stop a C function, another coroutine or a loop that LuaJIT has
 * compiled. The process ends after this many Ctrl-Cs in a row have had no
 * effect. */
enum { MOST_IGNORED = 3 };

/* A process has one terminal and one Ctrl-C, and so one prompt at a time. */
static atomic_bool is_open;
static lua_State *_Atomic running; /* The thread that runs an entry, or NULL. */
/* The Ctrl-Cs during this entry or line, and those that no hook has answered.
 */
static atomic_int presses, ignored;

/* An entry may catch the first error and go on. From the second Ctrl-C the hook
 * therefore stays, and raises until nothing of the entry is left. */
static void stop(lua_State *L, lua_Debug *frame) {
  (void)frame;
  ignored = 0;
  if (presses < 2 || !running) lua_sethook(L, NULL, 0, 0);
  if (!running) return; /* A coroutine has inherited the hook. */
  lua_pushliteral(L, "interrupted");
  lua_error(L);
}

/* Setting a hook is all that Lua allows a signal's handler to do. The hook is
 * like that of lua.c, which cgl_fail knows. */
static bool on_interrupt(void) {
  lua_State *L = running;
  presses++;
  if (!L) return true;
  if (lua_gethook(L) != stop) ignored = 0;
  lua_sethook(L, stop, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
  return ++ignored < MOST_IGNORED;
}

/* core.with_prompt(f) calls f, and tells it whether a person is typing. */
static int with_prompt(lua_State *L) {
  cgl_permit(L, cgl_begin(L, 1), CUDAGRID_DENY_FILES, "cg.repl");
  lua_pushboolean(L, os_is_terminal(stdin));
  if (atomic_exchange(&is_open, true))
    cgl_raise(L, "a prompt is already open in this process");
  os_catch_interrupts(on_interrupt);
  int failed = lua_pcall(L, 1, 0, 0);
  os_release_interrupts();
  is_open = false;
  return failed ? lua_error(L) : 0;
}

/* core.run_entry(f) is pcall, for a function that Ctrl-C may stop. */
static int run_entry(lua_State *L) {
  lua_Hook hook = lua_gethook(L);
  int mask = lua_gethookmask(L), count = lua_gethookcount(L);
  lua_settop(L, 1);
  presses = ignored = 0;
  running = L;
  int failed = lua_pcall(L, 0, 0, 0);
  running = NULL;
  if (presses) lua_sethook(L, hook, mask, count);
  lua_pushboolean(L, !failed);
  lua_insert(L, 1);
  return lua_gettop(L);
}

/* core.complain(text) writes a line to stderr, after all that was printed. */
static int complain(lua_State *L) {
  const char *text = luaL_checkstring(L, 1);
  fflush(stdout);
  fprintf(stderr, "%s\n", text);
  return 0;
}

typedef struct {
  const char *text;
  size_t length;
} Typed;

static int call_completer(lua_State *L) {
  const Typed *typed = lua_touserdata(L, 2);
  lua_pop(L, 1);
  lua_pushlstring(L, typed->text, typed->length);
  lua_call(L, 1, 2);
  return 2;
}

/* The slots of read_line's stack. The last completion lies above them, which
 * keeps its texts alive while libedit uses them. */
enum { PROMPT = 1, HISTORY, COMPLETER, CALLER, LINE };

/* No error may unwind through libedit, which has the terminal in raw mode. */
static cg_Completion complete(void *user, const char *text, size_t length) {
  lua_State *L = user;
  lua_settop(L, LINE);
  lua_pushvalue(L, CALLER);
  lua_pushvalue(L, COMPLETER);
  lua_pushlightuserdata(L, &(Typed){text, length});
  if (lua_pcall(L, 2, 2, 0)) return (cg_Completion){"", ""};
  return (cg_Completion){lua_tostring(L, -2), lua_tostring(L, -1)};
}

/* core.read_line(prompt, history, completer) edits the line if it is given a
 * completer. It gives nil at the end of the input, and false after Ctrl-C. */
static int read_line(lua_State *L) {
  cg_Editing editing = {luaL_checkstring(L, PROMPT), lua_tostring(L, HISTORY),
                        complete, L};
  bool edits = lua_isfunction(L, COMPLETER), interrupted = false;
  lua_settop(L, COMPLETER);
  lua_pushcfunction(L, call_completer);
  void **line = cgl_new_block(L, cgl_live_state(L));
  if (!edits) fputs(editing.prompt, stdout);
  fflush(stdout);
  presses = 0;
  *line = edits ? cg_edit_line(&editing) : os_read_line(&interrupted);
  if (*line)
    lua_pushstring(L, *line);
  else if (interrupted || presses)
    lua_pushboolean(L, false);
  else
    lua_pushnil(L);
  cgl_free_scratch(L);
  return 1;
}

/* core.editor() tells whether lines can be edited. If not, it may add why. */
static int editor(lua_State *L) {
  bool has_screen = os_is_terminal(stdin) && os_is_terminal(stdout);
  const cg_Library *libedit = has_screen ? cg_libedit() : NULL;
  lua_pushboolean(L, libedit && libedit->path[0]);
  lua_pushstring(L, libedit && !libedit->path[0] ? libedit->problem : NULL);
  return 2;
}

static int variable(lua_State *L) {
  lua_pushstring(L, os_variable(luaL_checkstring(L, 1)));
  return 1;
}

const luaL_Reg cgl_prompt_exports[] = {{"core.with_prompt", with_prompt},
                                       {"core.run_entry", run_entry},
                                       {"core.complain", complain},
                                       {"core.read_line", read_line},
                                       {"core.editor", editor},
                                       {"core.variable", variable},
                                       {NULL, NULL}};
