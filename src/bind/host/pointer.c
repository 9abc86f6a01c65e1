/* Raw pointers, which a script gives as light userdata or as LuaJIT's cdata. */
#include "bind/array/array.h"
#include "bind/host/host.h"
#include "memory/share.h"

#ifndef LUA_TCDATA
#define LUA_TCDATA 10 /* LuaJIT's headers do not name this type. */
#endif

typedef struct {
  void *address;
  size_t room; /* The bytes that lie there, or SIZE_MAX if that is not known. */
  bool read_only;
  cg_Dtype dtype; /* That of its elements if they have one, and else f32. */
} Buffer;

/* Lua's C interface cannot see into cdata, so the Lua half copies the address
 * into a cell that is known to hold one. */
static bool read_cdata(lua_State *L, cgl_State *S, int index, Buffer *b) {
  int top = lua_gettop(L);
  cgl_push_private(L, S, "open_cdata");
  lua_pushvalue(L, index);
  lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
  lua_call(L, 2, 4);
  bool has_address = lua_type(L, top + 1) == LUA_TCDATA;
  if (has_address) {
    b->address = *(void *const *)lua_topointer(L, top + 1);
    b->read_only = lua_toboolean(L, top + 2);
    if (lua_isnumber(L, top + 3)) b->room = (size_t)lua_tonumber(L, top + 3);
    b->dtype = cgl_dtype(L, top + 4, CG_F32);
  }
  lua_settop(L, top);
  return has_address;
}

static Buffer read_pointer(lua_State *L, cgl_State *S, int index,
                           const char *what, const char *wanted) {
  Buffer b = {.room = SIZE_MAX, .dtype = CG_F32};
  cgl_permit(L, S, CUDAGRID_DENY_UNCHECKED, "a raw pointer");
  if (lua_islightuserdata(L, index))
    b.address = lua_touserdata(L, index);
  else if (lua_type(L, index) != LUA_TCDATA || !read_cdata(L, S, index, &b))
    cgl_refuse(L, index, what, wanted, "");
  const cg_Storage *own = cg_exposed_at(&S->session, b.address);
  size_t room =
      own ? own->hosts_address + own->bytes - (uintptr_t)b.address : SIZE_MAX;
  if (room < b.room) b.room = room;
  return b;
}

#define POINTER                                                                \
  "light userdata, or cdata that is a pointer, an array or a struct"

/* Checks a buffer, and its size in argument 3, against the array in argument 1.
 * Room to spare is harmless, but data to spare would be dropped. It then lets
 * earlier work catch up, on the array and on any that lie in the buffer. */
static const cg_Array *fit(lua_State *L, cgl_State *S, const Buffer *b,
                           bool writes) {
  bool is_stated = !lua_isnoneornil(L, 3);
  size_t bytes = is_stated ? (size_t)cgl_integer(L, 3, "the count of bytes", 0,
                                                 CG_MAX_SIZE)
                           : b->room;
  if (bytes == SIZE_MAX)
    cgl_raise(L, "a pointer does not tell how many bytes it has; give their "
                 "count after it");
  if (bytes > b->room)
    cgl_raise(L, "the count of bytes is %zu, but the buffer has only %zu",
              bytes, b->room);
  const cg_Array *a = cgl_array(L, S);
  size_t wanted = cg_array_bytes(a);
  if (bytes < wanted || (writes && bytes > wanted))
    cgl_refuse_size(L, &a->layout.shape, a->dtype,
                    is_stated ? "the count is" : "the buffer has", bytes);
  if (wanted && !lua_isstring(L, 2))
    cgl_try(L, S, cg_check_buffer(&S->session, b->address, &S->err));
  if (cg_is_in_arrays(&S->session, b->address, wanted, false)) {
    cgl_run_everything(L, S);
    cg_is_in_arrays(&S->session, b->address, wanted, true);
  }
  cgl_catch_up(L, S, cgl_array(L, S), writes);
  return a;
}

static int read_into(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  cgl_array(L, S);
  Buffer b = read_pointer(L, S, 2, "the buffer", POINTER);
  if (b.read_only) cgl_raise(L, "the buffer is const, and cannot be written");
  cgl_try(L, S, cgl_read(L, S, fit(L, S, &b, false), b.address));
  return 0;
}

static int write_from(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  Buffer b = {0};
  cgl_array(L, S);
  if (lua_type(L, 2) == LUA_TSTRING)
    b.address = (void *)lua_tolstring(L, 2, &b.room);
  else
    b = read_pointer(L, S, 2, "the data", "a string, " POINTER);
  cgl_write(L, S, fit(L, S, &b, true), b.address);
  lua_settop(L, 1);
  return 1;
}

static int address(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  void *data;
  cgl_array(L, S);
  cgl_permit(L, S, CUDAGRID_DENY_UNCHECKED, "a raw pointer");
  cgl_run_everything(L, S);
  cgl_try(L, S, cg_expose(cgl_array(L, S), &data, &S->err));
  lua_pushlightuserdata(L, data);
  return 1;
}

/* An anchor keeps what a wrapped array depends on from being collected. It is a
 * Lua thread in the registry, with these values on its stack. The loan ends in
 * code that has no lua_State and must not raise. A thread brings a stack of its
 * own, on which it can remove itself from the registry without allocating. */
enum { POINTER_SLOT = 1, OWNER_SLOT, SHARE_SLOT };

static cg_Share **share_of(lua_State *anchor) {
  return lua_touserdata(anchor, SHARE_SLOT);
}

static void lift_anchor(void *anchor) {
  if (*share_of(anchor)) cg_unshare(*share_of(anchor));
  lua_pushthread(anchor);
  lua_pushnil(anchor);
  lua_rawset(anchor, LUA_REGISTRYINDEX);
}

/* Takes the pointer and its owner from the top of the stack. */
static lua_State *cast_anchor(lua_State *L) {
  *(cg_Share **)lua_newuserdata(L, sizeof(cg_Share *)) = NULL;
  lua_State *anchor = lua_newthread(L);
  lua_insert(L, -1 - SHARE_SLOT);
  lua_xmove(L, anchor, SHARE_SLOT);
  lua_pushboolean(L, true);
  lua_rawset(L, LUA_REGISTRYINDEX);
  return anchor;
}

/* If the memory is that of one of the script's arrays, this keeps it allocated
 * until the loan ends, even if that array is freed. */
static bool hold_own_memory(cgl_State *S, const cg_Loan *loan) {
  cg_Storage *own = cg_exposed_at(&S->session, loan->data);
  if (!own || own->memory.origin == CG_VARIABLE) return true;
  if (own->stage != CG_HELD)
    return cg_fail(&S->err,
                   "the array at that address has been freed or collected");
  return (*share_of(loan->owner) = cg_share(own, &S->err)) != NULL;
}

static int wrap(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  lua_settop(L, 3);
  Buffer b = read_pointer(L, S, 1, "the memory", POINTER);
  cg_Shape shape = cgl_shape(L, 2);
  bool has_options = lua_istable(L, 3) && cgl_options(L, 3, "dtype owner");
  if (has_options) lua_getfield(L, 3, "dtype");
  cg_Loan loan = {.data = b.address,
                  .dtype = cgl_dtype(L, lua_gettop(L), b.dtype),
                  .layout = cg_dense(&shape),
                  .read_only = b.read_only,
                  .wrapped = true,
                  .release = lift_anchor};
  size_t bytes = (size_t)cg_shape_size(&shape) * cg_dtypes[loan.dtype].size;
  if (bytes > b.room)
    cgl_refuse_size(L, &shape, loan.dtype, "the buffer has", b.room);
  cgl_run_everything(L, S);
  cg_Device *device = cgl_stream(L, S)->device;
  cg_Array *a = cgl_new(L, S, CGL_ARRAY, sizeof *a);
  lua_pushvalue(L, 1);
  if (!has_options || !cgl_option(L, 3, "owner")) lua_pushnil(L);
  loan.owner = cast_anchor(L);
  if (!hold_own_memory(S, &loan) || !cg_borrow(device, &loan, a, &S->err)) {
    lift_anchor(loan.owner);
    cgl_fail(L, S);
  }
  cgl_collect_for_outside(L, device, bytes);
  return 1;
}

const luaL_Reg cgl_pointer_exports[] = {{"array:read_into", read_into},
                                        {"array:write_from", write_from},
                                        {"array:address", address},
                                        {"cg.wrap", wrap},
                                        {NULL, NULL}};
