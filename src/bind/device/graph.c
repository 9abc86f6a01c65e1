/* cg.record, and the graphs that it gives. */
#include "bind/base/collector.h"
#include "bind/device/device.h"
#include "kernel/replay.h"
#include "memory/guard.h"
#include "memory/hold.h"
#include "memory/temporary.h"
#include "runtime/stream.h"
#include "world/step.h"

typedef struct {
  cg_Graph *graph;  /* It is NULL once the graph is freed. */
  bool has_prelude; /* Its user value is a prelude; see take_prelude. */
} Graph;

static void close_graph(cgl_State *S, Graph *self) {
  if (self->graph && !S->closed) cg_graph_close(self->graph);
  self->graph = NULL;
}

/* During a recording, the Lua half may set core.prelude to a table, whose
 * method 'run' is then called before each replay. This moves that table to the
 * graph at index 1. The caller has put the string "prelude" at index 2, so
 * that nothing is allocated here and no error can leave the table behind. */
static void take_prelude(lua_State *L, const cgl_State *S, Graph *self) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->private_ref);
  lua_pushvalue(L, 2);
  lua_rawget(L, -2);
  if ((self->has_prelude = lua_istable(L, -1))) {
    lua_setuservalue(L, 1);
    lua_pushvalue(L, 2);
    lua_pushnil(L);
    lua_rawset(L, -3);
  }
  lua_pop(L, self->has_prelude ? 1 : 2);
}

/* Garbage collection is paused while recording, except on Lua 5.1, or what
 * finalizers do would be recorded. A fused function around the recording has no
 * part in it, so its tape runs first and nothing is added meanwhile. */
static int record(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  if (!lua_isfunction(L, 1) && !luaL_getmetafield(L, 1, "__call"))
    cgl_refuse(L, 1, "the argument of cg.record", "a function", "");
  lua_settop(L, 1);
  cgl_run_everything(L, S);
  Graph *self = cgl_new(L, S, CGL_GRAPH, sizeof *self);
  lua_insert(L, 1);
  lua_pushliteral(L, "prelude");
  lua_insert(L, 2);
  cg_Stream *stream = cgl_stream(L, S);
  cgl_try(L, S, self->graph = cg_record_begin(stream->device, &S->err));
  stream->refs++;
  bool paused = cgl_pause_collector(L);
  int depth = S->fusion.depth, collector = S->fusion.collector;
  S->fusion.depth = 0;
  bool ran = lua_pcall(L, 0, LUA_MULTRET, 0) == 0;
  S->fusion.depth = depth;
  S->fusion.collector = collector;
  cgl_resume_collector(L, paused);
  stream->refs--;
  S->session.current = stream;
  cg_end_reuse(self->graph);
  bool ended = cg_record_end(self->graph, ran, &S->err);
  bool has_room = lua_checkstack(L, LUA_MINSTACK);
  if (!has_room) lua_settop(L, 2);
  take_prelude(L, S, self);
  lua_remove(L, 2);
  if (ran && ended && has_room) return lua_gettop(L);
  close_graph(S, self);
  if (!has_room) cgl_raise(L, "a recorded function has too many results");
  lua_settop(L, 2);
  if (!ran) cgl_rethrow(L, "cg.record, as other code would be recorded too");
  cgl_fail(L, S);
}

static void check_guards(lua_State *L, cgl_State *S, const cg_Graph *g) {
  cg_Text first = {""}, damage;
  for (const cg_Hold *h = g->holds; h < g->holds + g->nholds; h++) {
    cg_Array whole = {.storage = h->storage, .dtype = h->dtype};
    cgl_try(L, S, cg_guard_check(&whole, &damage, &S->err));
    if (!first.text[0]) first = damage;
  }
  if (first.text[0])
    cgl_raise(L,
              "a kernel of the graph wrote outside an array: %s. Run it "
              "without cg.record to learn which",
              first.text);
}

static void catch_up(lua_State *L, cgl_State *S, const cg_Graph *g) {
  bool wanted = false;
  for (const cg_Hold *h = g->holds; h < g->holds + g->nholds; h++)
    wanted |= cgl_want(S, &(cg_Array){.storage = h->storage}, h->use.writes);
  if (wanted) cgl_run_tape(L, S);
}

static void run_prelude(lua_State *L, cgl_State *S, const cg_Graph *g) {
  cgl_try(L, S, cg_may_replay(g, S->session.current, &S->err));
  lua_getuservalue(L, 1);
  lua_getfield(L, -1, "run");
  lua_insert(L, -2);
  lua_call(L, 1, 0);
}

/* The steps before the launch may run a finalizer that frees the graph. */
static int replay(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  const Graph *self = lua_touserdata(L, 1);
  if (self->has_prelude && self->graph) run_prelude(L, S, self->graph);
  if (self->graph && cgl_has_tape(S)) catch_up(L, S, self->graph);
  const cg_Graph *g = self->graph;
  cg_Stream *stream = S->session.current;
  if (!g) cgl_raise(L, "the graph was freed");
  cgl_try(L, S,
          cgl_span(L, S, g->device, "graph", g->launches,
                   cg_replay(g, stream, &S->err)));
  if (!S->session.checking) return 0;
  cgl_try(L, S, cg_sync(stream, &S->err));
  check_guards(L, S, g);
  return 0;
}

static int text(lua_State *L) {
  const Graph *self = cgl_self(L, cgl_begin(L, 1), CGL_GRAPH);
  const cg_Graph *g = self->graph;
  if (g)
    lua_pushstring(L, cg_text("graph of %zu launch%s on %s", g->launches,
                              g->launches == 1 ? "" : "es", g->device->card->id)
                          .text);
  else
    lua_pushliteral(L, "freed graph");
  return 1;
}

static int release(lua_State *L) {
  cgl_State *S = cgl_state(L);
  close_graph(S, cgl_self(L, S, CGL_GRAPH));
  return 0;
}

/* Like a finalizer, it may still be called once the state is closed. */
static int free_graph(lua_State *L) {
  if (!cgl_state(L)->closed) cgl_begin(L, 1);
  return release(L);
}

static int is_recording(lua_State *L) {
  lua_pushboolean(L, cgl_live_state(L)->session.recording != NULL);
  return 1;
}

const luaL_Reg cgl_graph_exports[] = {{"graph:__call", replay},
                                      {"graph:__tostring", text},
                                      {"graph:__gc", release},
                                      {"graph:__close", release},
                                      {"graph:free", free_graph},
                                      {"cg.record", record},
                                      {"core.is_recording", is_recording},
                                      {NULL, NULL}};
