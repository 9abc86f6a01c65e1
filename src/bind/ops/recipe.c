/* Reading the plan of an operation, and carrying it out. */
#include <string.h>

#include "bind/ops/operation.h"
#include "memory/guard.h"
#include "runtime/mailbox.h"

typedef struct {
  cg_Shape shape;
  cg_Dtype dtype;
  bool scratch;
} Wanted;

/* Its lists follow it in its userdata, whose user value keeps the steps. */
struct cgl_Recipe {
  int length, narrays, nsteps, nresults, nvalues;
  bool watched, claims, cites;
  int results[CG_MAX_RANK];          /* sources */
  cg_Dtype values[CG_MAILBOX_CELLS]; /* to be read from the mailbox */
  Wanted *arrays;
  const cgl_Step **steps;
  uint64_t key[];
};

/* Pushes a list of the plan's, and gives its length. */
static int push_list(lua_State *L, int plan, const char *name, int most) {
  lua_getfield(L, plan, name);
  size_t length = lua_rawlen(L, -1);
  if (length > (size_t)most) cgl_raise(L, "a plan has too many %s", name);
  return (int)length;
}

static Wanted read_array(lua_State *L) {
  int array = lua_gettop(L);
  lua_getfield(L, array, "shape");
  lua_getfield(L, array, "dtype");
  return (Wanted){cgl_shape(L, array + 1), cgl_dtype(L, array + 2, CG_F32),
                  true};
}

const cgl_Recipe *cgl_read_plan(lua_State *L, const uint64_t *key, int length) {
  int table = lua_gettop(L), arrays = table + 1, steps = table + 2;
  int results = table + 3, values = table + 4;
  cgl_Recipe head = {.length = length};
  head.narrays = push_list(L, table, "arrays", CGL_MAX_SOURCES - CG_FROM_NEW);
  head.nsteps = push_list(L, table, "steps", INT16_MAX);
  head.nresults = push_list(L, table, "results", CG_MAX_RANK);
  head.nvalues = push_list(L, table, "values", CG_MAILBOX_CELLS);
  head.watched = !cgl_option(L, table, "unwatched");
  head.claims = cgl_option(L, table, "claims");
  head.cites = cgl_option(L, table, "cites");
  cgl_Recipe *p = lua_newuserdata(L, sizeof *p + length * sizeof *key +
                                         head.narrays * sizeof(Wanted) +
                                         head.nsteps * sizeof(void *));
  int top = lua_gettop(L);
  *p = head;
  memcpy(p->key, key, length * sizeof *key);
  p->arrays = (Wanted *)(p->key + length);
  p->steps = (const cgl_Step **)(p->arrays + p->narrays);
  for (int i = 0; i < p->narrays; i++, lua_settop(L, top)) {
    lua_rawgeti(L, arrays, i + 1);
    p->arrays[i] = read_array(L);
  }
  for (int i = 0; i < p->nsteps; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, steps, i + 1);
    p->steps[i] = lua_touserdata(L, -1);
  }
  for (int i = 0; i < p->nresults; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, results, i + 1);
    int source = p->results[i] = (int)lua_tointeger(L, -1);
    if (source >= CG_FROM_NEW) p->arrays[source - CG_FROM_NEW].scratch = false;
  }
  for (int i = 0; i < p->nvalues; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, values, i + 1);
    p->values[i] = cgl_dtype(L, top + 1, CG_F32);
  }
  lua_pushvalue(L, steps);
  lua_setuservalue(L, top);
  lua_replace(L, table);
  lua_settop(L, table);
  return p;
}

bool cgl_plan_serves(const cgl_Recipe *p, const uint64_t *key, int length) {
  return p->length == length && memcmp(p->key, key, length * sizeof *key) == 0;
}

/* The next source that may be an array. */
static int after(const cgl_Call *c, int source) {
  if (source == CG_FROM_OUT) return CG_FROM_NEW;
  return source + 1 == c->count ? CG_FROM_OUT : source + 1;
}

/* After all that may run a finalizer. */
static void find_addresses(lua_State *L, cgl_State *S, const cgl_Recipe *p,
                           cgl_Call *c) {
  cg_Stream *stream = cg_stream_on(c->device);
  if (p->nvalues)
    cgl_try(L, S,
            cg_may_wait(stream, "give Lua a value", &S->err) &&
                cg_mailbox_open(c->device, &S->err) &&
                cg_before_exchange(c->device, &S->err));
  for (int i = after(c, -1); i < CG_FROM_NEW + p->narrays; i = after(c, i)) {
    if (!c->arrays[i]) continue;
    cgl_check_live(L, c->arrays[i]);
    cgl_try(L, S,
            cg_touch(c->arrays[i], stream,
                     i >= CG_FROM_OUT ? CG_OVERWRITES : CG_READS, &S->err));
    c->addresses[i] = cg_array_address(c->arrays[i]) & ~(CGL_ALIGNMENT - 1ULL);
  }
  c->addresses[CG_FROM_MAILBOX] = c->device->mailbox_address;
  if (!p->claims) return;
  const cg_Failures *failures = cg_failures(stream, &S->err);
  cgl_try(L, S, failures);
  c->addresses[CG_FROM_CLAIM] = failures->claim;
}

static void check_fences(lua_State *L, cgl_State *S, const cgl_Recipe *p,
                         const cgl_Call *c) {
  for (int i = after(c, -1); i < CG_FROM_NEW + p->narrays; i = after(c, i)) {
    cg_Text damage;
    if (!c->arrays[i]) continue;
    cgl_try(L, S, cg_fence_check(c->arrays[i], &damage, &S->err));
    if (damage.text[0])
      cgl_raise(L, "'%s' found a stray write %s", c->name, damage.text);
  }
}

/* Gives 0 if no line of the user's is on the stack. */
static uint64_t find_site(lua_State *L, cgl_State *S) {
  lua_Debug frame;
  for (int level = 1; lua_getstack(L, level, &frame); level++) {
    if (!lua_getinfo(L, "Sl", &frame) || !cgl_is_users(&frame)) continue;
    uint64_t site = cg_site(&S->session.scripts, frame.short_src,
                            frame.currentline, &S->err);
    cgl_try(L, S, site);
    return site;
  }
  return 0;
}

int cgl_run_plan(lua_State *L, cgl_State *S, const cgl_Recipe *p, cgl_Call *c) {
  int first = lua_gettop(L) + 1;
  luaL_checkstack(L, p->narrays + LUA_MINSTACK, NULL);
  for (int i = 0; i < p->narrays; i++)
    c->arrays[CG_FROM_NEW + i] = cgl_push_array(
        L, S, c->device, &p->arrays[i].shape, p->arrays[i].dtype);
  if (p->cites) c->site = find_site(L, S);
  find_addresses(L, S, p, c);
  for (int i = 0; i < p->nsteps; i++)
    cgl_run_step(L, S, p->steps[i], c, p->watched);
  bool checking = S->session.checking && !S->session.recording;
  if (p->nvalues || checking)
    cgl_try(L, S, cg_after_exchange(cg_stream_on(c->device), &S->err));
  if (checking) check_fences(L, S, p, c);
  for (int i = 0; i < p->narrays; i++)
    if (p->arrays[i].scratch) cgl_drop(S, lua_touserdata(L, first + i));
  for (int i = 0; i < p->nresults; i++)
    lua_pushvalue(L, p->results[i] == CG_FROM_OUT
                         ? c->out
                         : first + p->results[i] - CG_FROM_NEW);
  for (size_t i = 0; i < (size_t)p->nvalues; i++)
    cgl_push_value(
        L, cg_decode(p->values[i], (char *)c->device->mailbox + i * CG_CELL));
  return p->nresults + p->nvalues;
}
