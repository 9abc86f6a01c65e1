/* What the files that bind kernels share. */
#ifndef CG_BIND_KERNEL_H
#define CG_BIND_KERNEL_H

#include "bind/bind.h"
#include "kernel/generic.h"
#include "runtime/failure.h"

/* launcher.c; the kernel is argument 1 */

typedef struct {
  void *kernel; /* its userdata */
  cg_Launch launch;
  const cg_Variant *fitted; /* of a Lua kernel, the one that 'launch' is for */
  bool sliced;
} cgl_Launcher;

typedef void cgl_Plan(lua_State *L, cgl_State *S, cgl_Launcher *launcher,
                      cg_Device *device);

void *cgl_new_kernel(lua_State *L, cgl_State *S, cgl_Type type, size_t size);
cgl_Launcher *cgl_new_launcher(lua_State *L, cgl_State *S, cgl_Type type,
                               const cg_Request *request, cgl_Plan *plan);

/* Pushes a recent launcher, or else a new one, and gives 1. */
int cgl_push_launcher(lua_State *L, cgl_State *S, cgl_Type type,
                      const cg_Request *request, cgl_Plan *plan);

void cgl_define_launcher(lua_State *L, cgl_Type type, const char *name,
                         lua_CFunction launch, lua_CFunction text);
int cgl_launcher_text(lua_State *L, const cgl_Launcher *launcher,
                      const char *name);
int cgl_refuse_call(lua_State *L);

/* What checking mode does after a launch. */
void cgl_check_launch(lua_State *L, cgl_State *S, const cg_Kernel *kernel);

/* module.c: runs the collector, if enough modules have been loaded. */
void cgl_collect_modules(lua_State *L, cgl_State *S);

/* request.c: from a shape or an array and then options, or options alone. */
void cgl_request_over(lua_State *L, cgl_State *S, int index, const char *keys,
                      cg_Request *request);
void cgl_request_with(lua_State *L, int index, const char *keys,
                      cg_Request *request);
void cgl_read_triple(lua_State *L, int options, const char *key,
                     int64_t out[3]);
void cgl_push_plan(lua_State *L, cgl_State *S, const cg_Request *request,
                   const cg_Plan *plan);

/* pack.c: checks arguments 2 and on into kernel->values, and orders the current
 * stream with their uses. It allocates nothing unless it raises, so no
 * finalizer runs between this and the launch. */
void cgl_pack(lua_State *L, cgl_State *S, const cg_Kernel *kernel);

/* Raises if the launch broke the fence of an array among those arguments. */
void cgl_check_fences(lua_State *L, cgl_State *S, const cg_Kernel *kernel);

/* NULL if a kernel on that device may have the array, or else advice. */
static inline const char *cgl_check_array(const cg_Array *a,
                                          const cg_Device *device) {
  if (!cg_is_live(a))
    return a->storage && a->storage->revoked
               ? "; the host has taken its memory back"
               : "; its memory was freed";
  if (a->storage->device != device)
    return "; its memory is on another device, so pass array:to(cg.device())";
  return NULL;
}

/* variant.c: the same as cgl_pack for a Lua kernel, which is compiled if need
 * be. With no launch, any variant for those arguments will do. */
cg_Variant *cgl_variant(lua_State *L, cgl_State *S, cg_Generic *generic,
                        const cg_Launch *launch);

/* Has the definition of argument 1 add a variant. It may run finalizers. */
void cgl_compile(lua_State *L, cgl_State *S, cg_Generic *generic,
                 const cg_Signature *signature, bool any_launch);

/* Pushes a field of the definition of argument 1, or of its kernel. */
void cgl_push_definition(lua_State *L, const char *key);

#endif
