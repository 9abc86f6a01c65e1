/* Fills and copies. Those that the driver cannot make go to the operation that
 * the Lua half has registered as core.assign. */
#include "memory/copy.h"
#include "bind/array/array.h"
#include "bind/device/device.h"

/* Pops a value or an array, and writes it to a part of 'a'. */
static void assign_by_kernel(lua_State *L, cgl_State *S, const cg_Array *a,
                             const cg_Layout *layout) {
  cgl_push_view(L, S, a, layout);
  cg_Array *view = lua_touserdata(L, -1);
  cgl_push_private(L, S, "assign");
  lua_pushvalue(L, -2);
  lua_pushvalue(L, -4);
  int failed = lua_pcall(L, 2, 0, 0);
  cgl_drop(S, view);
  if (failed) lua_error(L);
  lua_pop(L, 2);
}

/* In a fused function, fills and copies go to the operation, to be noted. Those
 * of pinned memory do not, as the CPU or the driver makes them faster. */
static bool is_noted(lua_State *L, const cgl_State *S, const cg_Array *a) {
  cgl_check_live(L, a);
  return a->storage->promised ||
         (cgl_is_noting(L, S) && !a->storage->memory.pinned);
}

void cgl_fill(lua_State *L, cgl_State *S, const cg_Array *a,
              const cg_Layout *layout, int index) {
  cg_Array to = cg_view(a, layout);
  char element[CG_LARGEST_ELEMENT];
  cgl_encode(L, index, a->dtype, element, "the value");
  if (!is_noted(L, S, a) && cg_can_fill(&to, element)) {
    cgl_catch_up(L, S, a, true);
    cgl_repeat(L, S, &to, element);
    return;
  }
  lua_pushvalue(L, index);
  assign_by_kernel(L, S, a, layout);
}

/* Pushes a new array on a's device. Afterwards 'a' is still live. */
static cg_Array *push_beside(lua_State *L, cgl_State *S, const cg_Array *a,
                             const cg_Shape *shape, cg_Dtype dtype) {
  cgl_check_live(L, a);
  cg_Array *new = cgl_push_array(L, S, a->storage->device, shape, dtype);
  cgl_check_live(L, a);
  return new;
}

static void assign_array(lua_State *L, cgl_State *S, const cg_Array *a,
                         const cg_Layout *layout, int index) {
  const cg_Array *from = lua_touserdata(L, index);
  cg_Array to = cg_view(a, layout);
  bool reads_noted = is_noted(L, S, from), writes_noted = is_noted(L, S, a);
  bool is_near = from->storage->device == a->storage->device;
  if (cg_are_peers(a, from) && !from->dense) {
    /* Only dense arrays go from GPU to GPU. */
    const cg_Array *dense =
        push_beside(L, S, from, &from->layout.shape, from->dtype);
    int top = lua_gettop(L);
    assign_array(L, S, dense, &dense->layout, index);
    assign_array(L, S, a, layout, top);
    lua_settop(L, top - 1);
    return;
  }
  /* Promised storage must get a node, even if the source is pinned. */
  bool is_put_off =
      is_near && writes_noted && (reads_noted || a->storage->promised);
  if (!is_put_off) {
    cgl_catch_up(L, S, from, false);
    cgl_catch_up(L, S, a, true);
    cgl_check_live(L, from);
    if (cg_can_copy(&to, from)) {
      cgl_copy(L, S, &to, from);
      return;
    }
  }
  if (is_near) {
    lua_pushvalue(L, index);
  } else {
    cg_Array *near = push_beside(L, S, a, &from->layout.shape, from->dtype);
    cgl_check_live(L, from);
    cgl_copy(L, S, near, from);
  }
  assign_by_kernel(L, S, a, layout);
}

static void assign_table(lua_State *L, cgl_State *S, const cg_Array *a,
                         const cg_Layout *layout, int index) {
  cg_Shape shape = cgl_nested_shape(L, index, &layout->shape);
  void *data = cgl_gather(L, index, &shape, a->dtype);
  if (cg_shape_equal(&shape, &layout->shape)) {
    cgl_catch_up(L, S, a, true);
    cg_Array to = cg_view(a, layout); /* No finalizer runs from here on. */
    cgl_write(L, S, &to, data);
  } else {
    cgl_write(L, S, push_beside(L, S, a, &shape, a->dtype), data);
    assign_by_kernel(L, S, a, layout);
  }
  cgl_free_scratch(L);
}

void cgl_assign(lua_State *L, cgl_State *S, const cg_Array *a,
                const cg_Layout *layout, int index) {
  if (cgl_to_array(L, S, index))
    assign_array(L, S, a, layout, index);
  else if (cgl_is_list(L, index))
    assign_table(L, S, a, layout, index);
  else
    cgl_fill(L, S, a, layout, index);
}

static int fill(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_array(L, S);
  cgl_fill(L, S, a, &a->layout, 2);
  lua_settop(L, 1);
  return 1;
}

static int copy_from(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_array(L, S);
  lua_settop(L, 2);
  cgl_assign(L, S, a, &a->layout, 2);
  lua_settop(L, 1);
  return 1;
}

static int copy_to(lua_State *L, cgl_State *S, cg_Device *device) {
  const cg_Array *a = cgl_array(L, S);
  cg_Array *copy =
      (device == a->storage->device ? cgl_push_result : cgl_push_array)(
          L, S, device, &a->layout.shape, a->dtype);
  assign_array(L, S, copy, &copy->layout, 1);
  return 1;
}

static int copy(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  return copy_to(L, S, cgl_array(L, S)->storage->device);
}

static int to(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cgl_array(L, S);
  return copy_to(L, S, cgl_device(L, S, 2));
}

const luaL_Reg cgl_copy_exports[] = {{"array:fill", fill},
                                     {"array:copy_from", copy_from},
                                     {"array:copy", copy},
                                     {"array:to", to},
                                     {NULL, NULL}};
