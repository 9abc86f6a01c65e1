/* cg.fuse and cg.keep: the life of a fused function's call and of its results.
 */
#include <string.h>

#include "bind/array/array.h"
#include "bind/ops/ops.h"

static cg_Node *maker_of(lua_State *L, cgl_State *S, int index) {
  const cg_Array *a = cgl_to_array(L, S, index);
  return a && a->storage ? a->storage->noted.maker : NULL;
}

static void mark_returned(lua_State *L, cgl_State *S, int index) {
  cg_Node *maker = maker_of(L, S, index);
  if (maker) maker->returned = S->fusion.calls;
}

/* 'queue' lists the tables to search, and has each as a key too. */
static void visit(lua_State *L, cgl_State *S, int index, int queue,
                  int *count) {
  mark_returned(L, S, index);
  if (!lua_istable(L, index)) return;
  lua_pushvalue(L, index);
  lua_rawget(L, queue);
  if (lua_isnil(L, -1)) {
    lua_pushvalue(L, index);
    lua_pushboolean(L, true);
    lua_rawset(L, queue);
    lua_pushvalue(L, index);
    lua_rawseti(L, queue, ++*count);
  }
  lua_pop(L, 1);
}

/* Marks the arrays within its argument, as keys or values at any depth. */
static int search_table(lua_State *L) {
  enum { GIVEN = 1, QUEUE, TABLE, KEY, VALUE };
  cgl_State *S = cgl_state(L);
  int count = 0;
  lua_newtable(L);
  visit(L, S, GIVEN, QUEUE, &count);
  for (int i = 1; i <= count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, QUEUE, i);
    for (lua_pushnil(L); lua_next(L, TABLE); lua_pop(L, 1)) {
      visit(L, S, KEY, QUEUE, &count);
      visit(L, S, VALUE, QUEUE, &count);
    }
  }
  return 0;
}

enum { FUNCTION = 2, SEARCH }; /* These are a fused function's upvalues. */

/* The results are all that is on the stack. After an error that is on top. */
static int mark_results(lua_State *L, cgl_State *S) {
  for (int i = 1; i <= lua_gettop(L); i++) {
    mark_returned(L, S, i);
    if (!lua_istable(L, i)) continue;
    lua_pushvalue(L, lua_upvalueindex(SEARCH));
    lua_pushvalue(L, i);
    int failed = lua_pcall(L, 1, 0, 0);
    if (failed) return failed;
  }
  return 0;
}

/* Runs all that is left. Gives Lua's status, and leaves an error on top. */
static int finish(lua_State *L, cgl_State *S, uint64_t start) {
  cg_Tape *tape = &S->fusion.tape;
  cgl_adopt_fresh(L, S);
  cg_want_all(tape, start);
  int failed = tape->ndue ? S->fusion.run(L, S) : 0;
  cg_cut_tape(tape, start);
  cgl_trim_anchors(L, S);
  return failed;
}

/* A call inside another only releases its results, and the outermost runs the
 * tape. If the function has raised, its error is the one that the caller gets.
 */
static int call(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cgl_Fusion *f = &S->fusion;
  uint64_t start = f->tape.number;
  bool is_apart = f->running || (f->depth && cgl_is_in_finalizer(L, S));
  lua_pushvalue(L, lua_upvalueindex(FUNCTION));
  lua_insert(L, 1);
  if (!is_apart && f->depth++ == 0) f->collector = cgl_collector_state(L);
  int failed = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
  if (!is_apart) {
    f->depth--;
    f->calls++;
    bool has_room = lua_checkstack(L, LUA_MINSTACK);
    if (!has_room) lua_settop(L, 0);
    if (!failed) failed = mark_results(L, S);
    cg_release_results(&f->tape, start, f->calls);
    if (f->depth == 0 && finish(L, S, start)) {
      if (!failed) return lua_error(L);
      lua_pop(L, 1);
    }
    if (!has_room) cgl_raise(L, "a fused function has too many results");
  }
  if (failed) cgl_rethrow(L, "a fused function, as other code would join it");
  return lua_gettop(L);
}

static int fuse(lua_State *L) {
  cgl_begin(L, 1);
  if (!lua_isfunction(L, 1) && !luaL_getmetafield(L, 1, "__call"))
    cgl_refuse(L, 1, "the argument of cg.fuse", "a function", "");
  lua_settop(L, 1);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_pushvalue(L, 1);
  lua_pushcclosure(L, search_table, 1);
  lua_pushcclosure(L, call, SEARCH);
  return 1;
}

static int keep(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  const cg_Array *a = cgl_to_array(L, S, 1);
  if (!a) cgl_refuse(L, 1, "the argument of cg.keep", "an array", "");
  cgl_check_live(L, a);
  cg_Node *maker = maker_of(L, S, 1);
  if (maker) maker->kept = true;
  lua_settop(L, 1);
  return 1;
}

static int is_fusing(lua_State *L) {
  lua_pushboolean(L, cgl_live_state(L)->fusion.depth > 0);
  return 1;
}

void cgl_open_fusion(lua_State *L, cgl_State *S) {
  const char *setting = os_variable("CUDAGRID_FUSE");
  S->fusion.off = setting && strcmp(setting, "0") == 0;
  lua_newtable(L);
  S->fusion.anchors_ref = luaL_ref(L, LUA_REGISTRYINDEX);
  cgl_open_runner(L, S);
}

const luaL_Reg cgl_fuse_exports[] = {{"cg.fuse", fuse},
                                     {"cg.keep", keep},
                                     {"core.is_fusing", is_fusing},
                                     {NULL, NULL}};
