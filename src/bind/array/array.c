/* The array object: its fields, its elements and its lifetime. */
#include "bind/array/array.h"

#include "bind/device/device.h"

static cg_Array *self(lua_State *L) {
  return cgl_array(L, cgl_begin(L, 1));
}

/* Gives argument 1, ready for its elements to be read. */
static const cg_Array *readable(lua_State *L, cgl_State *S) {
  const cg_Array *a = cgl_array(L, S);
  cgl_catch_up(L, S, a, false);
  return a;
}

static int get_shape(lua_State *L) {
  cgl_push_shape(L, cgl_state(L), &self(L)->layout.shape);
  return 1;
}

static int get_strides(lua_State *L) {
  const cg_Layout *layout = &self(L)->layout;
  cgl_push_list(L, layout->stride, layout->shape.rank);
  cgl_set_plain(L);
  return 1;
}

static int get_dtype(lua_State *L) {
  lua_pushstring(L, cg_dtypes[self(L)->dtype].name);
  return 1;
}

static int get_size(lua_State *L) {
  cgl_push_integer(L, cg_shape_size(&self(L)->layout.shape));
  return 1;
}

static int get_itemsize(lua_State *L) {
  lua_pushinteger(L, cg_dtypes[self(L)->dtype].size);
  return 1;
}

static int get_rank(lua_State *L) {
  lua_pushinteger(L, self(L)->layout.shape.rank);
  return 1;
}

static int get_device(lua_State *L) {
  cgl_push_device(L, cgl_state(L), self(L)->storage->device);
  return 1;
}

static int get_pinned(lua_State *L) {
  lua_pushboolean(L, self(L)->storage->memory.pinned != NULL);
  return 1;
}

static int get_read_only(lua_State *L) {
  lua_pushboolean(L, cg_is_read_only(self(L)));
  return 1;
}

static int64_t count_rows(lua_State *L, const cg_Array *a) {
  if (a->layout.shape.rank == 0)
    cgl_raise(L, "an array of rank 0 has no rows; read it with get()");
  return a->layout.shape.extent[0];
}

static int length(lua_State *L) {
  cgl_push_integer(L, count_rows(L, cgl_array(L, cgl_begin(L, 2))));
  return 1;
}

/* The part of an array that the 'count' indices from argument 2 on select. */
static cg_Array part(lua_State *L, const cg_Array *a, int count) {
  static const char *const names[CG_MAX_RANK] = {
      "index 1", "index 2", "index 3", "index 4",
      "index 5", "index 6", "index 7", "index 8"};
  cg_Layout layout = a->layout;
  for (int i = 0; i < count; i++) {
    const char *what = count > 1 ? names[i] : "the index";
    cg_select(&layout, 0,
              cgl_integer(L, 2 + i, what, 1, layout.shape.extent[0]) - 1);
  }
  return cg_view(a, &layout);
}

static cg_Array element(lua_State *L, const cg_Array *a, int count) {
  if (count != a->layout.shape.rank)
    cgl_raise(L, "an array of shape %s takes %d indices, got %d",
              cg_shape_text(&a->layout.shape).text, a->layout.shape.rank,
              count);
  return part(L, a, count);
}

static cg_Value read_element(lua_State *L, cgl_State *S, const cg_Array *one) {
  char bytes[CG_LARGEST_ELEMENT];
  cgl_try(L, S, cgl_read(L, S, one, bytes));
  return cg_decode(one->dtype, bytes);
}

static int get(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cg_Array one = element(L, readable(L, S), lua_gettop(L) - 1);
  cgl_push_value(L, read_element(L, S, &one));
  return 1;
}

static int set(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  const cg_Array *a = cgl_array(L, S);
  if (lua_gettop(L) < 2) cgl_raise(L, "set takes the indices, then a value");
  cg_Array one = element(L, a, lua_gettop(L) - 2);
  cgl_fill(L, S, a, &one.layout, lua_gettop(L));
  return 0;
}

static cg_Array row(lua_State *L, const cg_Array *a) {
  count_rows(L, a);
  return part(L, a, 1);
}

/* The Lua half handles an index that is a mask, or an array or a list of
 * indices. This calls its function of that name with all the arguments. */
static bool index_in_lua(lua_State *L, cgl_State *S, const char *name) {
  if (!lua_istable(L, 2) && !cgl_to_array(L, S, 2)) return false;
  cgl_push_private(L, S, name);
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, 1);
  return true;
}

static int index_array(lua_State *L) {
  if (lua_type(L, 2) == LUA_TSTRING) return cgl_index(L);
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_array(L, S);
  if (index_in_lua(L, S, "pick")) return 1;
  if (a->layout.shape.rank == 1) cgl_catch_up(L, S, a, false);
  cg_Array r = row(L, a);
  if (r.layout.shape.rank > 0)
    cgl_push_view(L, S, a, &r.layout);
  else
    cgl_push_value(L, read_element(L, S, &r));
  return 1;
}

static int assign_row(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  const cg_Array *a = cgl_array(L, S);
  if (lua_type(L, 2) == LUA_TSTRING)
    cgl_raise(L, "cannot assign to a field of cudagrid.array");
  if (index_in_lua(L, S, "place")) return 0;
  cg_Array r = row(L, a);
  cgl_assign(L, S, a, &r.layout, 3);
  return 0;
}

static int totable(lua_State *L) {
  cgl_push_nested(L, cgl_state(L), readable(L, cgl_begin(L, 1)));
  return 1;
}

static int bytes(lua_State *L) {
  cgl_push_bytes(L, cgl_state(L), readable(L, cgl_begin(L, 1)));
  return 1;
}

static int release(lua_State *L, bool free_now) {
  cgl_State *S = cgl_state(L);
  cg_Array *a = cgl_self(L, S, CGL_ARRAY);
  if (a->storage && !S->closed && free_now && (a->owner || a->is_result) &&
      !a->storage->dead)
    cg_free_when_unused(a->storage);
  cgl_drop(S, a);
  return 0;
}

static int close_array(lua_State *L) {
  return release(L, true);
}

/* Like a finalizer, it may still be called once the state is closed. */
static int free_array(lua_State *L) {
  if (!cgl_state(L)->closed) cgl_begin(L, 1);
  return close_array(L);
}

static int collect(lua_State *L) {
  return release(L, false);
}

static int refuse_order(lua_State *L) {
  cgl_raise(L, "arrays have no order; compare their elements with cg.less(a, "
               "b) and its kin");
}

/* (array, digits, indices...): a text needs no Lua number to fit the element.
 */
static int element_text(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  int digits = (int)lua_tointeger(L, 2);
  lua_remove(L, 2);
  cg_Array one = element(L, readable(L, S), lua_gettop(L) - 1);
  lua_pushstring(
      L, cg_value_text(read_element(L, S, &one), one.dtype, digits).text);
  return 1;
}

static int is_array(lua_State *L) {
  lua_pushboolean(L, cgl_to_array(L, cgl_state(L), 1) != NULL);
  return 1;
}

static int is_live(lua_State *L) {
  lua_pushboolean(L, cg_is_live(cgl_self(L, cgl_begin(L, 1), CGL_ARRAY)));
  return 1;
}

static int as_result(lua_State *L) {
  self(L)->is_result = true;
  return 1;
}

const luaL_Reg cgl_array_exports[] = {{"array:__index", index_array},
                                      {"array:__newindex", assign_row},
                                      {"array:__len", length},
                                      {"array:__lt", refuse_order},
                                      {"array:__le", refuse_order},
                                      {"array:__gc", collect},
                                      {"array:__close", close_array},
                                      {"array:get", get},
                                      {"array:set", set},
                                      {"array:totable", totable},
                                      {"array:bytes", bytes},
                                      {"array:free", free_array},
                                      {"array.shape", get_shape},
                                      {"array.strides", get_strides},
                                      {"array.dtype", get_dtype},
                                      {"array.size", get_size},
                                      {"array.rank", get_rank},
                                      {"array.device", get_device},
                                      {"array.itemsize", get_itemsize},
                                      {"array.pinned", get_pinned},
                                      {"array.read_only", get_read_only},
                                      {"core.element_text", element_text},
                                      {"core.is_array", is_array},
                                      {"core.is_live", is_live},
                                      {"core.as_result", as_result},
                                      {NULL, NULL}};
