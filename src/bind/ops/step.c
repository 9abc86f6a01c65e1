/* The steps of an operation's plan: launches and matrix products, complete but
 * for the addresses and the numbers of a call. */
#include <string.h>

#include "bind/kernel/argument.h"
#include "bind/ops/operation.h"

typedef struct {
  int slot, source;
  bool is_number;
  cg_Dtype dtype; /* of a number; CG_UNTYPED if it stays plain */
  cg_Dtype fits;  /* The dtype that a number must fit, which may be narrower. */
  /* This is 1 if a number is an upper bound, -1 if a lower one, or else 0. */
  int bound;
  int64_t offset; /* of an array, in bytes */
} Patch;

/* A product has no kernel. A launch's plan keeps its kernel alive. */
struct cgl_Step {
  const cg_Generic *kernel;
  const cg_Variant *variant;
  cg_Launch launch;
  cg_Product product;
  char *values; /* after the patches */
  int npatches;
  Patch patches[];
};

/* An argument as the Lua half describes it. */
typedef struct {
  cg_Array array; /* at address 0 */
  char constant[8];
  Patch patch; /* with a source of -1 for a constant */
} Given;

static int64_t integer_field(lua_State *L, int index, const char *key) {
  lua_getfield(L, index, key);
  int64_t n = cgl_integer(L, -1, key, INT64_MIN, INT64_MAX);
  lua_pop(L, 1);
  return n;
}

static bool read_view(lua_State *L, int index, Given *given) {
  int top = lua_gettop(L);
  cg_Layout *layout = &given->array.layout;
  Patch *patch = &given->patch;
  patch->source = (int)integer_field(L, index, "source");
  lua_getfield(L, index, "dtype");
  given->array.dtype = patch->dtype = cgl_dtype(L, top + 1, CG_UNTYPED);
  patch->is_number = !cgl_option(L, index, "shape");
  if (patch->is_number) {
    lua_getfield(L, index, "fits");
    patch->fits = cgl_dtype(L, top + 2, patch->dtype);
    lua_getfield(L, index, "bound");
    patch->bound = (int)lua_tointeger(L, -1);
  } else {
    layout->shape.rank = cgl_integers(L, top + 2, "the shape", 0,
                                      layout->shape.extent, CG_MAX_RANK);
    lua_getfield(L, index, "strides");
    cgl_integers(L, top + 3, "strides", -CG_MAX_SIZE, layout->stride,
                 CG_MAX_RANK);
    patch->offset = integer_field(L, index, "offset");
    layout->offset = patch->offset / cg_dtypes[patch->dtype].size;
  }
  lua_settop(L, top);
  return !patch->is_number;
}

/* A plain number is a count. One that fits takes 32 bits, which tells the
 * compiler its range. */
static cg_Facts sign(lua_State *L, cgl_State *S, int index,
                     cg_Signature *signature, Given *given) {
  cg_Facts facts = {.all = 0};
  const cgl_Argument *scalar = cgl_to_scalar(L, S, index);
  facts.form = CG_A_SCALAR;
  if (scalar) {
    facts.dtype = (uint8_t)scalar->dtype;
    memcpy(given->constant, scalar->bytes, scalar->size);
  } else if (!lua_istable(L, index)) {
    int64_t count = cgl_integer(L, index, "a count", 0, CG_MAX_SIZE);
    facts.dtype = count <= INT32_MAX ? CG_I32 : CG_I64;
    memcpy(given->constant, &count, sizeof count);
  } else if (read_view(L, index, given)) {
    return cg_sign_array(signature, &given->array);
  } else if (given->patch.dtype == CG_UNTYPED) {
    facts.form = CG_A_NUMBER;
    facts.dtype = CG_F64;
  } else {
    facts.dtype = (uint8_t)given->patch.dtype;
  }
  return facts;
}

static cgl_Step *push_step(lua_State *L, int patches, size_t values) {
  size_t size = sizeof(cgl_Step) + patches * sizeof(Patch);
  cgl_Step *step = memset(lua_newuserdata(L, size + values), 0, size + values);
  step->values = (char *)step + size;
  return step;
}

/* core.launch_step(kernel, threads, ...) gives a step, and whether it can fail.
 */
static int launch_step(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cg_Generic *g = cgl_self(L, S, CGL_GENERIC);
  cg_Device *device = cgl_stream(L, S)->device;
  cg_Launch launch = {.request = {.has_shape = true, .shape = cgl_shape(L, 2)}};
  int count = lua_gettop(L) - 2;
  cg_Signature signature = {.count = count};
  cg_Storage nowhere = {0};
  Given given[CG_MAX_ARGUMENTS];
  const cg_Variant *v;
  if (g->closed) cgl_raise(L, "the kernel was collected");
  cgl_try(L, S, cg_generic_plan(&launch, g, device, &S->err));
  cg_sign_launch(&signature, g, device, &launch);
  for (int i = 0; i < count; i++) {
    given[i] =
        (Given){.array.storage = &nowhere, .patch = {.slot = i, .source = -1}};
    signature.facts[i] = sign(L, S, i + 3, &signature, &given[i]);
  }
  while (!(v = cg_find_variant(g, &signature, false)))
    cgl_compile(L, S, g, &signature, false);
  cg_Kernel *k = v->kernel;
  cgl_try(L, S, cg_launch_fit(&launch, k, v->shared, &S->err));
  cgl_Step *step = push_step(L, count, k->size);
  step->kernel = g;
  step->variant = v;
  step->launch = launch;
  for (int i = 0; i < count; i++) {
    void *slot = step->values + ((char *)k->slots[i] - k->values);
    if (signature.facts[i].form == CG_AN_ARRAY)
      cg_pack_array(&given[i].array, slot);
    else
      memcpy(slot, given[i].constant, sizeof given[i].constant);
    if (given[i].patch.source >= 0)
      step->patches[step->npatches++] = given[i].patch;
  }
  lua_pushboolean(L, k->module->messages_size > 0);
  return 2;
}

/* core.product_step(a, b, c, tf32) takes views of rank 3 that suit cuBLAS. */
static int product_step(lua_State *L) {
  cgl_begin(L, 4);
  cgl_Step *step = push_step(L, 3, 0);
  cg_Product *p = &step->product;
  for (; step->npatches < 3; step->npatches++) {
    Given given = {0};
    int i = step->npatches;
    read_view(L, i + 1, &given);
    const int64_t *extent = given.array.layout.shape.extent;
    const int64_t *stride = given.array.layout.stride;
    bool transposed = stride[2] != 1;
    step->patches[i] = given.patch;
    p->matrix[i] =
        (cg_Matrix){transposed, (int)stride[1 + transposed], stride[0]};
    p->dtype = given.array.dtype;
    p->batches = (int)extent[0];
    p->m = (int)extent[1]; /* the last of the three has its say */
    p->n = (int)extent[2];
    if (i == 0) p->k = (int)extent[2];
    if (i == 0) p->factors = given.array.dtype;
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

static void pack_number(lua_State *L, const cgl_Step *step, const Patch *patch,
                        const cgl_Call *c) {
  void *slot = step->variant->kernel->slots[patch->slot];
  bool plain = patch->dtype == CG_UNTYPED;
  bool integer = step->variant->integer[patch->slot];
  cg_Value v = c->numbers[patch->source];
  if (plain
          ? cg_pack_number(v, integer, slot)
          : (patch->fits == patch->dtype || cg_encode(patch->fits, v, slot)) &&
                cg_encode(patch->dtype, v, slot))
    return;
  if (patch->bound * cg_widen(v) > 0) {
    /* No element reaches this bound, so the dtype's end does as well. */
    cg_encode_end(patch->dtype, patch->bound > 0, slot);
    return;
  }
  cgl_raise(L, "bad argument #%d to '%s' (expected %s, got %s%s)",
            patch->source + 1, c->name,
            !plain    ? cg_dtype_text(patch->fits).text
            : integer ? "a whole number"
                      : "a float",
            cgl_describe(L, patch->source + 1).text,
            plain ? cg_number_advice(integer)
                  : "; a plain number takes the array's dtype, so widen that "
                    "with astype");
}

static void multiply(lua_State *L, cgl_State *S, const cgl_Step *step,
                     const cgl_Call *c) {
  CUdeviceptr address[3];
  for (int i = 0; i < 3; i++)
    address[i] =
        c->addresses[step->patches[i].source] + step->patches[i].offset;
  cgl_try(L, S, cg_multiply(c->device, &step->product, address, &S->err));
}

void cgl_run_step(lua_State *L, cgl_State *S, const cgl_Step *step,
                  const cgl_Call *c, bool watched) {
  if (!step->kernel) {
    multiply(L, S, step, c);
    return;
  }
  if (step->kernel->closed) cgl_raise(L, "the kernel was collected");
  const cg_Kernel *k = step->variant->kernel;
  memcpy(k->values, step->values, k->size);
  for (const Patch *p = step->patches; p < step->patches + step->npatches; p++)
    if (p->source == CG_FROM_SITE)
      *(uint64_t *)k->slots[p->slot] = c->site;
    else if (p->is_number)
      pack_number(L, step, p, c);
    else
      *(CUdeviceptr *)k->slots[p->slot] = c->addresses[p->source] + p->offset;
  bool checking = S->session.checking;
  double time_limit = c->device->time_limit;
  if (!watched) {
    S->session.checking = false;
    c->device->time_limit = 0;
  }
  bool ok =
      cg_launch_blocks(&step->launch, step->variant, cg_stream_on(c->device), 0,
                       cg_plan_blocks(&step->launch.plan), &S->err);
  S->session.checking = checking;
  c->device->time_limit = time_limit;
  cgl_try(L, S, ok);
}

void cgl_open_step(lua_State *L) {
  static const luaL_Reg functions[] = {{"launch_step", launch_step},
                                       {"product_step", product_step},
                                       {"cublas", open_cublas},
                                       {NULL, NULL}};
  cgl_export(L, CGL_PRIVATE, functions);
}
