/* What the files that bind kernels share. */
#ifndef CG_BIND_KERNEL_H
#define CG_BIND_KERNEL_H

#include "bind/bind.h"
#include "core/kernel.h"

/* kernel.c: an empty kernel object. */
cg_Kernel **cgl_push_kernel(lua_State *L, cgl_State *S);

/* request.c: from a shape or an array and then options, or options alone. */
void cgl_request_over(lua_State *L, cgl_State *S, int index, const char *keys,
                      cg_Request *request);
void cgl_request_with(lua_State *L, int index, cg_Request *request);
void cgl_push_plan(lua_State *L, cgl_State *S, const cg_Request *request,
                   const cg_Plan *plan);

/* pack.c: checks arguments 2 and on into kernel->values. It allocates nothing
 * unless it raises, so no finalizer runs between this and the launch. */
void cgl_pack(lua_State *L, cgl_State *S, const cg_Kernel *kernel,
              const cg_Device *device);

/* Raises if the launch broke the fence of an array among those arguments. */
void cgl_check_fences(lua_State *L, cgl_State *S, const cg_Kernel *kernel);

#endif
