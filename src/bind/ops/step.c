/* Making the steps of a recipe, from the views that the Lua half gives. */
#include <string.h>

#include "bind/base/argument.h"
#include "bind/device/device.h"
#include "bind/ops/ops.h"

/* What stands for an argument until a call patches it. */
typedef struct {
  cg_Array array; /* Its storage is at address 0. */
  int64_t number;
  cg_Patch patch; /* Its source is -1 for a constant. */
} StandIn;

static int64_t integer_field(lua_State *L, int index, const char *key) {
  lua_getfield(L, index, key);
  int64_t n = cgl_integer(L, -1, key, INT64_MIN, INT64_MAX);
  lua_pop(L, 1);
  return n;
}

static bool read_view(lua_State *L, int index, StandIn *in) {
  int top = lua_gettop(L);
  cg_Layout *layout = &in->array.layout;
  cg_Patch *patch = &in->patch;
  patch->source = (int)integer_field(L, index, "source");
  lua_getfield(L, index, "dtype");
  in->array.dtype = patch->dtype = cgl_dtype(L, top + 1, CG_UNTYPED);
  patch->is_number = !cgl_option(L, index, "shape");
  if (patch->is_number) {
    lua_getfield(L, index, "fits");
    patch->fits = cgl_dtype(L, top + 2, patch->dtype);
    lua_getfield(L, index, "bound");
    patch->bound = (int)lua_tointeger(L, -1);
  } else {
    lua_getfield(L, index, "strides");
    *layout = cgl_read_layout(L, top + 2, top + 3);
    patch->offset = integer_field(L, index, "offset");
    layout->offset = patch->offset / cg_dtypes[patch->dtype].size;
  }
  lua_settop(L, top);
  return !patch->is_number;
}

static cg_Step *push_step(lua_State *L, int patches, size_t values) {
  size_t size = sizeof(cg_Step) + patches * sizeof(cg_Patch);
  cg_Step *step = memset(lua_newuserdata(L, size + values), 0, size + values);
  step->values = (char *)step + size;
  return step;
}

/* A plain number is a count. One that fits takes 32 bits, which tells the
 * compiler its range. */
static cg_Given read_argument(lua_State *L, cgl_State *S, int index,
                              StandIn *in) {
  const cgl_Argument *scalar = cgl_to_scalar(L, S, index);
  const char *bytes = (const char *)&in->number;
  if (scalar)
    return (cg_Given){CG_A_SCALAR, scalar->dtype, .bytes = scalar->bytes};
  if (!lua_istable(L, index)) {
    in->number = cgl_integer(L, index, "a count", 0, CG_MAX_SIZE);
    return (cg_Given){CG_A_SCALAR, in->number <= INT32_MAX ? CG_I32 : CG_I64,
                      .bytes = bytes};
  }
  if (read_view(L, index, in))
    return (cg_Given){CG_AN_ARRAY, .array = &in->array};
  if (in->patch.dtype == CG_UNTYPED)
    return (cg_Given){CG_A_NUMBER, .value.kind = CG_FLOAT};
  return (cg_Given){CG_A_SCALAR, in->patch.dtype, .bytes = bytes};
}

/* core.launch_step(kernel, device, threads, ...) gives a step, and whether the
 * step can fail. */
static int launch_step(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cg_Generic *g = cgl_self(L, S, CGL_GENERIC);
  cg_Device *device = cgl_device(L, S, 2);
  cg_Launch launch = {.request = {.has_shape = true, .shape = cgl_shape(L, 3)}};
  int count = lua_gettop(L) - 3;
  cg_Storage nowhere = {0};
  StandIn in[CG_MAX_ARGUMENTS];
  cg_Given given[CG_MAX_ARGUMENTS];
  const cg_Variant *v = NULL;
  cgl_try(L, S, cg_generic_prepare(&launch, g, device, &S->err));
  for (int i = 0; i < count; i++) {
    in[i] = (StandIn){.array.storage = &nowhere,
                      .patch = {.slot = i, .source = -1}};
    given[i] = read_argument(L, S, i + 4, &in[i]);
  }
  while (!v) v = cgl_match(L, S, g, device, &launch, given, count);
  cg_Kernel *k = v->kernel;
  cgl_try(L, S, cg_launch_fit(&launch, k, v->shared, &S->err));
  cg_Step *step = push_step(L, count, k->size);
  step->kernel = g;
  step->variant = v;
  step->launch = launch;
  cg_pack(v, given);
  memcpy(step->values, k->values, k->size);
  for (int i = 0; i < count; i++)
    if (in[i].patch.source >= 0) step->patches[step->npatches++] = in[i].patch;
  lua_pushboolean(L, k->module->messages.size > 0);
  return 2;
}

/* core.product_step(a, b, c, tf32) takes views of rank 3 that suit cuBLAS. */
static int product_step(lua_State *L) {
  cgl_begin(L, 4);
  cg_Step *step = push_step(L, 3, 0);
  cg_Product *p = &step->product;
  for (; step->npatches < 3; step->npatches++) {
    StandIn in = {0};
    int i = step->npatches;
    read_view(L, i + 1, &in);
    const int64_t *extent = in.array.layout.shape.extent;
    const int64_t *stride = in.array.layout.stride;
    bool transposed = stride[2] != 1;
    step->patches[i] = in.patch;
    p->matrix[i] =
        (cg_Matrix){transposed, (int)stride[1 + transposed], stride[0]};
    p->dtype = in.array.dtype;
    p->batches = (int)extent[0];
    p->m = (int)extent[1]; /* These two end up as the result's. */
    p->n = (int)extent[2];
    if (i == 0) p->k = (int)extent[2];
    if (i == 0) p->factors = in.array.dtype;
  }
  p->tf32 = lua_toboolean(L, 4);
  return 1;
}

/* core.cublas() gives its path, or nil and why the current device has none. */
static int open_cublas(lua_State *L) {
  cgl_State *S = cgl_begin(L, 0);
  const char *path = cg_blas_open(cgl_stream(L, S)->device, &S->err);
  cgl_try(L, S, path || !S->err.code);
  lua_pushstring(L, path);
  lua_pushstring(L, path ? NULL : S->err.text);
  return 2;
}

const luaL_Reg cgl_step_exports[] = {{"core.launch_step", launch_step},
                                     {"core.product_step", product_step},
                                     {"core.cublas", open_cublas},
                                     {NULL, NULL}};
