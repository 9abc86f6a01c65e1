/* The collector's part in finding device memory for a new array. */
#include "bind/bind.h"
#include "core/fence.h"

static void collect(lua_State *L, cg_Device *device, size_t bytes) {
  lua_gc(L, LUA_GCCOLLECT, 0);
  int kilobytes = lua_gc(L, LUA_GCCOUNT, 0); /* negative in a finalizer */
  cg_note_collection(device, bytes,
                     kilobytes > 0 ? (size_t)kilobytes << 10 : 0);
}

static _Noreturn void out_of_memory(lua_State *L, cgl_State *S,
                                    cg_Device *device, size_t bytes) {
  cg_Usage usage;
  /* A failed attempt may leave the pool holding all that it could get. */
  cgl_try(L, S, cg_trim(device, &S->err) && cg_usage(device, &usage, &S->err));
  cgl_raise(L,
            "out of memory on %s: %s wanted, with %s free of %s and %s in live "
            "arrays; free some, or work in parts",
            device->card->id, cg_bytes_text(bytes).text,
            cg_bytes_text(usage.free).text, cg_bytes_text(usage.total).text,
            cg_bytes_text(usage.used).text);
}

/* Tries as it is, then after a collection, then with an empty pool too. */
static cg_Storage *allocate(lua_State *L, cgl_State *S, cg_Device *device,
                            size_t bytes, size_t fence) {
  if (bytes > device->card->limits.memory) out_of_memory(L, S, device, bytes);
  for (int attempt = 0; attempt < 3; attempt++) {
    if (attempt > 0 || cg_wants_collection(device, bytes))
      collect(L, device, bytes);
    if (attempt == 2) cgl_try(L, S, cg_trim(device, &S->err));
    cg_Storage *storage = cg_allocate(device, bytes, fence, &S->err);
    if (storage) return storage;
    cgl_try(L, S, S->err.code == CU_OUT_OF_MEMORY);
  }
  out_of_memory(L, S, device, bytes);
}

cg_Array *cgl_push_array(lua_State *L, cgl_State *S, cg_Device *device,
                         const cg_Shape *shape, cg_Dtype dtype) {
  cg_Array *a = cgl_new(L, S, CGL_ARRAY, sizeof *a);
  *a = (cg_Array){NULL, dtype, true, true, cg_dense(shape)};
  bool checking = S->session.checking; /* which a finalizer may change */
  a->storage = allocate(L, S, device, cg_array_bytes(a),
                        checking ? cg_fence_size(device) : 0);
  if (checking) cgl_try(L, S, cg_fence_set(a, &S->err));
  return a;
}
