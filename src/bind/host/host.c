/* The host's calls into an open state: streams, and arrays both ways. */
#include "bind/host/host.h"

#include <inttypes.h>

#include "bind/array/array.h"
#include "memory/pool.h"
#include "runtime/stream.h"

#define DISPATCHER "cudagrid.host" /* A key of the registry. */

typedef struct {
  cgl_Task *task;
  void *job;
} Call;

static int dispatch(lua_State *L) {
  const Call *call = lua_touserdata(L, -1);
  lua_pop(L, 1);
  cgl_State *S = cgl_live_state(L);
  cgl_run_everything(L, S); /* The host may be called by a fused function. */
  return call->task(L, S, call->job);
}

void cgl_open_host(lua_State *L) {
  lua_pushvalue(L, CGL_STATE);
  lua_pushcclosure(L, dispatch, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, DISPATCHER);
}

int cgl_protect(lua_State *L, cgl_Task *task, void *job, int index) {
  if (index) lua_pushvalue(L, index);
  lua_getfield(L, LUA_REGISTRYINDEX, DISPATCHER);
  if (lua_isnil(L, -1)) {
    lua_pop(L, index ? 2 : 1);
    lua_pushliteral(L, "cudagrid is not open in this state");
    return LUA_ERRRUN;
  }
  if (index) lua_insert(L, -2);
  lua_pushlightuserdata(L, &(Call){task, job});
  return lua_pcall(L, index ? 2 : 1, LUA_MULTRET, 0);
}

static cg_Device *find_device(lua_State *L, cgl_State *S, const char *name) {
  cg_Device *device = name ? cg_find_device(&S->session, name, &S->err)
                           : cg_default_device(&S->session, &S->err);
  cgl_try(L, S, device);
  return device;
}

typedef struct {
  const char *device;
  void **stream;
} Query;

static int find_stream(lua_State *L, cgl_State *S, void *job) {
  const Query *query = job;
  cg_Device *device = find_device(L, S, query->device);
  cgl_try(L, S, cg_enter(device, &S->err));
  cg_leave(device);
  if (!device->cu->in_system_memory) *query->stream = device->stream.handle;
  return 0;
}

int cudagrid_stream(lua_State *L, const char *device, void **stream) {
  *stream = NULL;
  return cgl_protect(L, find_stream, &(Query){device, stream}, 0);
}

/* One failure must not leave the other streams running. */
static void join_devices(lua_State *L, cgl_State *S, bool wait) {
  cg_Error later;
  bool ok = true;
  for (int i = 0; i < S->session.ndevices; i++) {
    cg_Device *device = &S->session.devices[i];
    if (!device->context) continue;
    if (wait) cg_settle(device); /* The host relies on it even after Ctrl-C. */
    if (wait || device->cu->in_system_memory)
      for (cg_Stream *s = &device->stream; s; s = s->next)
        ok &= cg_sync(s, ok ? &S->err : &later);
    else
      ok &= cg_follow_all(&device->stream, ok ? &S->err : &later);
    cg_tidy(device, false);
  }
  cgl_try(L, S, ok);
}

static int join(lua_State *L, cgl_State *S, void *job) {
  (void)job;
  if (S->session.current)
    cgl_try(L, S, cg_use(&find_device(L, S, NULL)->stream, &S->err));
  join_devices(L, S, false);
  return 0;
}

static int sync_all(lua_State *L, cgl_State *S, void *job) {
  (void)job;
  join_devices(L, S, true);
  return 0;
}

int cudagrid_join(lua_State *L) {
  return cgl_protect(L, join, NULL, 0);
}

int cudagrid_sync(lua_State *L) {
  return cgl_protect(L, sync_all, NULL, 0);
}

cg_Layout cgl_layout(lua_State *L, int rank, const int64_t *shape,
                     const int64_t *strides) {
  cgl_State *S = cgl_state(L);
  cg_Shape checked = {.rank = rank};
  if (rank < 0 || rank > CG_MAX_RANK || (rank > 0 && !shape))
    cgl_raise(L, "an array has a shape of 0 to %d axes, got %s%d", CG_MAX_RANK,
              shape ? "" : "NULL for ", rank);
  for (int i = 0; i < rank; i++)
    if ((checked.extent[i] = shape[i]) < 0)
      cgl_raise(L, "extent %d of the shape is %" PRId64, i + 1, shape[i]);
  cgl_try(L, S, cg_shape_check(&checked, &S->err));
  cg_Layout layout = cg_dense(&checked);
  for (int i = 0; strides && i < rank; i++)
    if (shape[i] > 1) layout.stride[i] = strides[i];
  return layout;
}

uint64_t cgl_push_loan(lua_State *L, cgl_State *S, const char *name,
                       const cg_Loan *loan) {
  cg_Device *device = find_device(L, S, name);
  size_t bytes =
      (size_t)cg_shape_size(&loan->layout.shape) * cg_dtypes[loan->dtype].size;
  if (loan->release) cgl_collect_for_outside(L, device, bytes);
  cg_Array *a = cgl_new(L, S, CGL_ARRAY, sizeof *a);
  cgl_try(L, S, cg_borrow(device, loan, a, &S->err));
  return a->storage->loan;
}

typedef struct {
  const cudagrid_Array *array;
  uint64_t number;
} Lending;

static int lend(lua_State *L, cgl_State *S, void *job) {
  Lending *lending = job;
  const cudagrid_Array *a = lending->array;
  if (a->flags & ~(unsigned)CUDAGRID_READ_ONLY)
    cgl_raise(L, "the array has the unknown flags %#x", a->flags);
  lua_pushstring(L, a->dtype);
  cg_Loan loan = {.data = a->data,
                  .dtype = cgl_dtype(L, 1, CG_F32),
                  .layout = cgl_layout(L, a->rank, a->shape, a->strides),
                  .read_only = a->flags & CUDAGRID_READ_ONLY};
  lending->number = cgl_push_loan(L, S, a->device, &loan);
  return 1;
}

int cudagrid_lend(lua_State *L, const cudagrid_Array *array, uint64_t *loan) {
  Lending lending = {array, 0};
  int status = cgl_protect(L, lend, &lending, 0);
  if (loan) *loan = status ? 0 : lending.number;
  return status;
}

/* With no call of Lua, which might lack the memory for one. */
void cudagrid_revoke(lua_State *L, uint64_t loan) {
  int top = lua_gettop(L);
  if (!loan) return;
  lua_getfield(L, LUA_REGISTRYINDEX, DISPATCHER);
  if (lua_getupvalue(L, -1, 1)) {
    cgl_State *S = lua_touserdata(L, -1);
    cg_revoke(&S->session, loan);
  }
  lua_settop(L, top);
}

const cg_Array *cgl_expose(lua_State *L, cgl_State *S, int position,
                           void **data) {
  const cg_Array *a = cgl_to_array(L, S, 1);
  if (!a || !cg_is_live(a))
    cgl_refuse(L, 1,
               position > 0 ? cg_text("argument #%d", position).text
                            : "the value",
               "a live array", "");
  cgl_try(L, S, cg_expose(a, data, &S->err));
  return a;
}

typedef struct {
  cudagrid_Array *array;
  int position;
} Taking;

static int take(lua_State *L, cgl_State *S, void *job) {
  const Taking *taking = job;
  void *data;
  const cg_Array *a = cgl_expose(L, S, taking->position, &data);
  *taking->array =
      (cudagrid_Array){.data = data,
                       .device = a->storage->device->card->id,
                       .dtype = cg_dtypes[a->dtype].name,
                       .rank = a->layout.shape.rank,
                       .flags = cg_is_read_only(a) ? CUDAGRID_READ_ONLY : 0,
                       .shape = a->layout.shape.extent,
                       .strides = a->layout.stride};
  return 0;
}

int cudagrid_toarray(lua_State *L, int index, cudagrid_Array *array) {
  return cgl_protect(L, take, &(Taking){array, 0}, index);
}

void cudagrid_checkarray(lua_State *L, int index, cudagrid_Array *array) {
  if (cgl_protect(L, take, &(Taking){array, index}, index)) lua_error(L);
}
