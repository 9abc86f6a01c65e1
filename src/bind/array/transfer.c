/* The transfers of memory/, each as a span of a profile. */
#include "memory/transfer.h"
#include "bind/array/array.h"
#include "bind/device/device.h"
#include "memory/copy.h"

/* A finalizer may have freed the array, which the transfer itself refuses. */
#define TRANSFER(a, name, queue)                                               \
  (cg_is_live(a) ? cgl_span(L, S, (a)->storage->device, name, 0, queue)        \
                 : (queue))

bool cgl_read(lua_State *L, cgl_State *S, const cg_Array *a, void *data) {
  return TRANSFER(a, "download", cg_read(a, data, &S->err));
}

void cgl_write(lua_State *L, cgl_State *S, const cg_Array *a,
               const void *data) {
  cgl_try(L, S, TRANSFER(a, "upload", cg_write(a, data, &S->err)));
}

void cgl_repeat(lua_State *L, cgl_State *S, const cg_Array *a,
                const void *element) {
  cgl_try(L, S, TRANSFER(a, "fill", cg_fill(a, element, &S->err)));
}

void cgl_copy(lua_State *L, cgl_State *S, const cg_Array *to,
              const cg_Array *from) {
  cgl_try(L, S, TRANSFER(to, "copy", cg_copy(to, from, &S->err)));
}
