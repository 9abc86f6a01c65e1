/* Many elements between Lua and system memory: tables, functions and strings.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "bind/array/array.h"
#include "bind/base/collector.h"

static size_t element_size(cg_Dtype dtype) {
  return dtype == CG_UNTYPED ? sizeof(cg_Value) : cg_dtypes[dtype].size;
}

static void free_block(void **block) {
  if (!block) return;
  free(*block);
  *block = NULL;
}

void **cgl_new_block(lua_State *L, cgl_State *S) {
  return cgl_new(L, S, CGL_SCRATCH, sizeof(void *));
}

/* Large scratch is not Lua's, as LuaJIT has no userdata past 2 GiB. Errors
 * leave it to a collector that cannot see its size, hence the collection. */
void *cgl_scratch(lua_State *L, const cg_Shape *shape, cg_Dtype dtype) {
  cgl_State *S = cgl_state(L);
  size_t bytes = (size_t)cg_shape_size(shape) * element_size(dtype);
  if (bytes < OS_LARGE) return lua_newuserdata(L, bytes);
  cgl_collect(L);
  void **block = cgl_new_block(L, S);
  cgl_try(L, S, *block = os_buffer(bytes, &S->err));
  return *block;
}

void cgl_free_scratch(lua_State *L) {
  for (int i = lua_gettop(L); i > 0; i--)
    free_block(cgl_test(L, cgl_state(L), i, CGL_SCRATCH));
}

static int collect_scratch(lua_State *L) {
  free_block(lua_touserdata(L, 1));
  return 0;
}

const luaL_Reg cgl_data_exports[] = {{"scratch:__gc", collect_scratch},
                                     {NULL, NULL}};

static void check_table_size(lua_State *L, int64_t length) {
  if (length >= INT_MAX)
    cgl_raise(L, "%" PRId64 " items are too many for a table", length);
}

cg_Shape cgl_nested_shape(lua_State *L, int index, const cg_Shape *like) {
  cgl_State *S = cgl_state(L);
  cg_Shape shape = {0};
  for (lua_pushvalue(L, index); cgl_is_list(L, -1); lua_remove(L, -2)) {
    if (shape.rank == CG_MAX_RANK)
      cgl_raise(L, "tables nest deeper than the limit of %d", CG_MAX_RANK);
    shape.extent[shape.rank++] = (int64_t)lua_rawlen(L, -1);
    check_table_size(L, shape.extent[shape.rank - 1]);
    lua_rawgeti(L, -1, 1);
  }
  lua_pop(L, 1);
  cgl_try(L, S, cg_shape_check(&shape, &S->err));
  if (!like || like->rank <= shape.rank || cg_shape_size(&shape) > 0)
    return shape;
  cg_Shape leading = *like;
  leading.rank = shape.rank;
  return cg_shape_equal(&leading, &shape) ? *like : shape;
}

typedef struct {
  const cg_Shape *shape;
  cg_Dtype dtype;
  bool by_default; /* The dtype is f32 only because none was named. */
  char *out;
  int64_t index[CG_MAX_RANK];
} Gatherer;

static cg_Text place(const Gatherer *g, int rank) {
  cg_Text text = cg_text("the %s", rank ? "item at " : "value");
  for (int i = 0; i < rank; i++)
    text = cg_text("%s[%" PRId64 "]", text.text, g->index[i] + 1);
  return text;
}

void cgl_check_default(lua_State *L, int index, const char *what) {
  cg_Value value;
  if (!cgl_to_element(L, index, &value) || !cg_outgrows_f32(value)) return;
  cgl_raise(L,
            "%s is %.0Lf, which the default dtype f32 would round to %.0f; "
            "name a dtype, such as \"i64\" or \"f64\", or \"f32\" to accept "
            "that",
            what, cg_widen(value), (float)cg_widen(value));
}

/* Pops an element. */
static void store(lua_State *L, Gatherer *g) {
  cg_Value value;
  bool untyped = g->dtype == CG_UNTYPED;
  if (!cgl_to_element(L, -1, &value) ||
      (!untyped && !cg_encode(g->dtype, value, g->out)))
    cgl_refuse_element(L, -1, place(g, g->shape->rank).text, g->dtype);
  if (g->by_default && cg_outgrows_f32(value)) /* Wording costs time. */
    cgl_check_default(L, -1, place(g, g->shape->rank).text);
  if (untyped) *(cg_Value *)(void *)g->out = value;
  g->out += element_size(g->dtype);
  lua_pop(L, 1);
}

static bool is_name(lua_State *L, int index) {
  return lua_type(L, index) == LUA_TSTRING;
}

/* Pushes a key of the table on top that is no index up to 'length', or else
 * nil. It prefers a name. Only the 'n' of table.pack is harmless. */
static void push_stray_key(lua_State *L, int64_t length) {
  int row = lua_gettop(L);
  lua_pushnil(L);
  for (lua_pushnil(L); lua_next(L, row); lua_pop(L, 1)) {
    lua_Number key = lua_type(L, -2) == LUA_TNUMBER ? lua_tonumber(L, -2) : 0;
    if (key >= 1 && key <= (lua_Number)length && key == (int)key) continue;
    if (is_name(L, -2) && strcmp(lua_tostring(L, -2), "n") == 0) continue;
    if (!lua_isnil(L, row + 1) && !is_name(L, -2)) continue;
    lua_pushvalue(L, -2);
    lua_replace(L, row + 1);
  }
}

/* An item at 0, after a hole or with a name would be dropped without a word. A
 * name is reported before a wrong length, which it would explain. */
static void check_row(lua_State *L, const Gatherer *g, int axis) {
  static const char wanted[] =
      "%s must be a table of %" PRId64 " like the first, got %s";
  int64_t length = g->shape->extent[axis];
  if (!cgl_is_list(L, -1))
    cgl_raise(L, wanted, place(g, axis).text, length, cgl_describe(L, -1).text);
  size_t own = (size_t)lua_rawlen(L, -1);
  push_stray_key(L, length);
  if ((int64_t)own != length && !is_name(L, -1))
    cgl_raise(L, wanted, place(g, axis).text, length,
              cg_text("one of %zu", own).text);
  if (!lua_isnil(L, -1))
    cgl_raise(L, "%s must be a list from 1 without holes, but has the key %s%s",
              place(g, axis).text, cgl_describe(L, lua_gettop(L)).text,
              is_name(L, -1) ? "; its fields are named, so give the values in "
                               "order, without names"
                             : "");
  lua_pop(L, 1);
}

/* Pops the part of the data that lies along 'axis' and those after it. */
static void gather_nested(lua_State *L, Gatherer *g, int axis) {
  if (axis == g->shape->rank) {
    store(L, g);
    return;
  }
  check_row(L, g, axis);
  for (int i = 0; i < g->shape->extent[axis]; i++) {
    g->index[axis] = i;
    lua_rawgeti(L, -1, i + 1);
    gather_nested(L, g, axis + 1);
  }
  lua_pop(L, 1);
}

static void *gather(lua_State *L, int index, const cg_Shape *shape,
                    cg_Dtype dtype, bool by_default) {
  luaL_checkstack(L, CG_MAX_RANK + LUA_MINSTACK, NULL);
  char *data = cgl_scratch(L, shape, dtype);
  Gatherer g = {shape, dtype, by_default, data, {0}};
  if (!lua_isfunction(L, index)) {
    lua_pushvalue(L, index);
    gather_nested(L, &g, 0);
  } else if (cg_shape_size(shape) > 0) {
    do {
      lua_pushvalue(L, index);
      for (int i = 0; i < shape->rank; i++) cgl_push_integer(L, g.index[i] + 1);
      lua_call(L, shape->rank, 1);
      store(L, &g);
    } while (cg_next_index(g.index, shape, shape->rank));
  }
  return data;
}

void *cgl_gather(lua_State *L, int index, const cg_Shape *shape,
                 cg_Dtype dtype) {
  return gather(L, index, shape, dtype, false);
}

void *cgl_gather_default(lua_State *L, int index, const cg_Shape *shape) {
  return gather(L, index, shape, CG_F32, true);
}

static const char *push_part(lua_State *L, const cg_Array *a, int axis,
                             const char *data) {
  if (axis == a->layout.shape.rank) {
    cgl_push_value(L, cg_decode(a->dtype, data));
    return data + cg_dtypes[a->dtype].size;
  }
  int length = (int)a->layout.shape.extent[axis];
  lua_createtable(L, length, 0);
  for (int i = 1; i <= length; i++) {
    data = push_part(L, a, axis + 1, data);
    lua_rawseti(L, -2, i);
  }
  return data;
}

void cgl_push_nested(lua_State *L, cgl_State *S, const cg_Array *a) {
  for (int i = 0; i < a->layout.shape.rank; i++)
    check_table_size(L, a->layout.shape.extent[i]);
  void *data = cgl_scratch(L, &a->layout.shape, a->dtype);
  cgl_try(L, S, cgl_read(L, S, a, data));
  push_part(L, a, 0, data);
  cgl_free_scratch(L);
}

/* Most of the time that Lua takes to make a large string goes to page faults in
 * its new memory. So for that one allocation, we stand before its allocator. */
typedef struct {
  lua_State *L;
  lua_Alloc allocate;
  void *context;
  char *data;
  size_t size;
} String;

static void *allocate_mapped(void *context, void *old, size_t old_size,
                             size_t size) {
  const String *s = context;
  void *block = s->allocate(s->context, old, old_size, size);
  if (block && !old && size >= s->size) {
    lua_setallocf(s->L, s->allocate, s->context);
    os_prefault(block, size);
  }
  return block;
}

static int push_string(lua_State *L) {
  String *s = lua_touserdata(L, 1);
  if (s->size >= OS_LARGE) lua_setallocf(L, allocate_mapped, s);
  lua_pushlstring(L, s->data, s->size);
  return 1;
}

/* The pcall that restores the allocator also guards the buffer, which spares
 * this path the collection that large scratch costs. */
void cgl_push_bytes(lua_State *L, cgl_State *S, const cg_Array *a) {
  String s = {.L = L, .size = cg_array_bytes(a)};
  s.allocate = lua_getallocf(L, &s.context);
  lua_pushcfunction(L, push_string);
  lua_pushlightuserdata(L, &s);
  s.data = os_buffer(s.size, &S->err);
  bool read = s.data && cgl_read(L, S, a, s.data);
  bool pushed = read && lua_pcall(L, 1, 1, 0) == 0;
  lua_setallocf(L, s.allocate, s.context);
  free(s.data);
  cgl_try(L, S, read);
  if (!pushed)
    cgl_raise(L, "cannot make a string of %s: %s; read slices instead",
              cg_bytes_text(s.size).text,
              lua_isstring(L, -1) ? lua_tostring(L, -1) : "error");
}

int cgl_upload(lua_State *L, const cg_Array *a, const void *data) {
  cgl_State *S = cgl_state(L);
  cgl_write(L, S, a, data);
  cgl_free_scratch(L);
  lua_pop(L, 1);
  return 1;
}
