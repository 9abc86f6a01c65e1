/* a:save and cg.load_array. */
#include "memory/npy.h"
#include "bind/array/array.h"

static int save(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_array(L, S);
  cgl_permit(L, S, CUDAGRID_DENY_FILES, "save");
  cgl_catch_up(L, S, a, false);
  cgl_try(L, S, cg_npy_save(cgl_name(L, 2, "the path"), a, &S->err));
  return 0;
}

/* Replaces the array on top of the stack by a dense copy of its transpose. */
static void reorder(lua_State *L, cgl_State *S, cg_Array *raw) {
  cg_transpose(&raw->layout);
  raw->dense = cg_is_dense(&raw->layout);
  if (raw->dense) {
    raw->layout = cg_dense(&raw->layout.shape);
    return;
  }
  int from = lua_gettop(L);
  const cg_Array *a = cgl_push_array(L, S, raw->storage->device,
                                     &raw->layout.shape, raw->dtype);
  cgl_assign(L, S, a, &a->layout, from);
  cgl_drop(S, raw);
}

static int load(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  cg_NpyHeader header;
  cgl_permit(L, S, CUDAGRID_DENY_FILES, "cg.load_array");
  const char *path = cgl_name(L, 1, "the path");
  cgl_try(L, S, cg_npy_describe(path, &header, &S->err));
  cg_Array *a = cgl_push_array(L, S, cgl_stream(L, S)->device, &header.shape,
                               header.dtype);
  cgl_try(L, S, cg_npy_load(path, &header, a, &S->err));
  if (header.fortran) reorder(L, S, a);
  return 1;
}

const luaL_Reg cgl_npy_exports[] = {
    {"array:save", save}, {"cg.load_array", load}, {NULL, NULL}};
