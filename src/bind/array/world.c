/* The world, and the moves of dense arrays on which lua/cudagrid/world.lua
 * builds its methods. In a fused function they run at their own line, as
 * launches do, so all ranks make them in the order of the script. */
#include "world/world.h"

#include "bind/array/array.h"
#include "bind/device/device.h"
#include "runtime/stream.h"
#include "world/route.h"
#include "world/step.h"

typedef struct {
  cg_World *world;
  cg_Device *device;
} World;

/* core.join() */
static int join(lua_State *L) {
  cgl_State *S = cgl_begin(L, 0);
  if (cg_has_company())
    cgl_permit(L, S, CUDAGRID_DENY_FILES, "joining other processes");
  if (S->session.recording)
    cgl_raise(L, "the first call of cg.world cannot be inside cg.record");
  cgl_run_everything(L, S);
  World *self = cgl_new(L, S, CGL_WORLD, sizeof *self);
  cgl_try(L, S, self->device = cg_join_world(&S->session, &S->err));
  self->world = S->session.world;
  if (cgl_stream(L, S)->device != self->device)
    cgl_try(L, S, cg_use(&self->device->stream, &S->err));
  return 1;
}

/* core.meetings() counts how often this rank has met others. */
static int meetings(lua_State *L) {
  const cg_World *w = cgl_live_state(L)->session.world;
  cgl_push_integer(L, w ? w->begun : 0);
  return 1;
}

static const World *self(lua_State *L, int arguments) {
  return cgl_self(L, cgl_begin(L, arguments), CGL_WORLD);
}

static int get_rank(lua_State *L) {
  lua_pushinteger(L, self(L, 1)->world->rank);
  return 1;
}

static int get_size(lua_State *L) {
  lua_pushinteger(L, self(L, 1)->world->size);
  return 1;
}

static int get_device(lua_State *L) {
  cgl_push_device(L, cgl_state(L), self(L, 1)->device);
  return 1;
}

static int text(lua_State *L) {
  const World *w = self(L, 1);
  lua_pushfstring(L, "rank %d of %d on %s", w->world->rank, w->world->size,
                  w->device->card->id);
  return 1;
}

static int share(lua_State *L) {
  const cg_World *w = self(L, 3)->world;
  int64_t n = cgl_integer(L, 2, "the count", 0, CG_MAX_SIZE - 1);
  int rank = lua_isnoneornil(L, 3)
                 ? w->rank
                 : (int)cgl_integer(L, 3, "the rank", 0, w->size - 1);
  cgl_push_integer(L, cg_share_start(n, rank, w->size) + 1);
  cgl_push_integer(L, cg_share_start(n, rank + 1, w->size));
  return 2;
}

static int barrier(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cg_World *w = self(L, 1)->world;
  cgl_run_writes(L, S);
  cg_Stream *stream = cgl_stream(L, S);
  cgl_try(L, S,
          cg_may_wait(stream, "wait at a barrier", &S->err) &&
              cg_sync(stream, &S->err) &&
              cg_meet(w, &(cg_Intent){.verb = CG_BARRIER}, 0, &S->err));
  return 0;
}

/* The functions below take (world, verb, array, option, periodic, call). The
 * Lua half has checked the option. The last is given if the move is only a part
 * of the script's call, on which the ranks have agreed already, and names that.
 */
enum { VERB = 2, ARRAY, OPTION, PERIODIC, CALL };

static const cg_Array *check_array(lua_State *L, cgl_State *S) {
  const cg_World *w = self(L, CALL)->world;
  const cg_Device *device = cgl_stream(L, S)->device;
  const cg_Array *a = cgl_to_array(L, S, ARRAY);
  if (!a || !cg_is_live(a) || a->storage->device != device)
    cgl_bad_argument(L, lua_tostring(L, VERB), 1, ARRAY,
                     "a live array of the current device",
                     lua_istable(L, ARRAY) ? "; upload it with cg.array"
                     : lua_type(L, ARRAY) == LUA_TNUMBER
                         ? "; a reduction gives an array with {keepdims = true}"
                         : "");
  cgl_try(L, S, cg_check_reach(w, device, &S->err));
  return a;
}

static cg_Intent read_intent(lua_State *L, const cg_Array *a) {
  const cg_Device *device = a->storage->device;
  return (cg_Intent){
      .verb = luaL_checkoption(L, VERB, NULL, cg_verbs),
      .midway = !lua_isnoneornil(L, CALL),
      .call = luaL_checkoption(L, CALL, lua_tostring(L, VERB), cg_verbs),
      .on_gpu = !device->cu->in_system_memory,
      .recorded = device->session->recording != NULL,
      .periodic = lua_toboolean(L, PERIODIC),
      .dtype = a->dtype,
      .option = lua_type(L, OPTION) == LUA_TSTRING
                    ? luaL_checkoption(L, OPTION, NULL, cg_ops)
                    : (int64_t)lua_tonumber(L, OPTION),
      .shape = a->layout.shape};
}

/* core.can_move checks the array, and tells whether core.move takes it. */
static int can_move(lua_State *L) {
  lua_pushboolean(L, check_array(L, cgl_state(L))->dense);
  return 1;
}

/* core.agree only has the ranks compare their calls. */
static int agree(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cg_Intent intent = read_intent(L, check_array(L, S));
  cgl_try(L, S, cg_meet(S->session.world, &intent, 0, &S->err));
  return 0;
}

/* Pushes the new array of a call that does not work in place. Its shape may
 * take a meeting, after which the allocation can still fail on one rank alone.
 */
static const cg_Array *push_result(lua_State *L, cgl_State *S,
                                   cg_Device *device, cg_Intent *intent) {
  cg_World *w = S->session.world;
  cg_Shape shape = intent->shape;
  if (cg_rows_vary(intent)) {
    cgl_try(L, S, cg_find_result(w, intent, &shape, &S->err));
    intent->midway = true;
  } else {
    shape.extent[0] = cg_share_size(shape.extent[0], w->rank, w->size);
  }
  return cgl_push_output(L, S, device, &shape, intent->dtype);
}

/* core.move gives the result, which is the array itself for a call in place. */
static int move(lua_State *L) {
  cgl_State *S = cgl_state(L);
  const cg_Array *a = check_array(L, S), *result = a;
  cg_World *w = S->session.world;
  cg_Intent intent = read_intent(L, a);
  cg_Verb verb = intent.verb;
  bool is_new = verb == CG_REDUCE_SCATTER || verb == CG_ALL_GATHER ||
                verb == CG_ALL_TO_ALL;
  bool is_given =
      verb == CG_SEND || (verb == CG_BROADCAST && intent.option == w->rank);
  if (is_new)
    result = push_result(L, S, a->storage->device, &intent);
  else
    lua_settop(L, ARRAY);
  cgl_catch_up(L, S, a, !is_new && !is_given);
  cgl_check_live(L, a);
  cgl_try(L, S,
          cgl_span(L, S, a->storage->device, cg_verbs[intent.call], 0,
                   cg_queue_together(w, &intent, a, result, &S->err)));
  return 1;
}

const luaL_Reg cgl_world_exports[] = {
    {"core.join", join},         {"core.meetings", meetings},
    {"core.can_move", can_move}, {"core.agree", agree},
    {"core.move", move},         {"world.rank", get_rank},
    {"world.size", get_size},    {"world.device", get_device},
    {"world:__tostring", text},  {"world:share", share},
    {"world:barrier", barrier},  {NULL, NULL}};
