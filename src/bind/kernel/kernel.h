/* What the files that bind kernels share. Argument 1 of the running function is
 * a kernel, or a launcher of one. */
#ifndef CG_BIND_KERNEL_KERNEL_H
#define CG_BIND_KERNEL_KERNEL_H

#include "bind/base/argument.h"
#include "bind/base/class.h"
#include "bind/base/convert.h"
#include "bind/base/noting.h"
#include "kernel/variant.h"

/* launcher.c serves both kinds of kernel. These are their 'over', 'with' and
 * '__call', and the maker of their userdata. */
int cgl_over(lua_State *L);
int cgl_with(lua_State *L);
int cgl_refuse_call(lua_State *L);
void *cgl_new_kernel(lua_State *L, cgl_State *S, cgl_Type type, size_t size);

static inline cg_Kernel *cgl_live_kernel(lua_State *L,
                                         cg_Kernel *const *kernel) {
  if (!*kernel) cgl_raise(L, "the kernel was collected");
  return *kernel;
}

/* request.c reads a shape or an array and then options, or options alone. */
void cgl_request_over(lua_State *L, cgl_State *S, int index, const char *keys,
                      cg_Request *request);
void cgl_request_with(lua_State *L, int index, const char *keys,
                      cg_Request *request);
void cgl_read_triple(lua_State *L, int options, const char *key,
                     int64_t out[3]);
void cgl_push_plan(lua_State *L, cgl_State *S, const cg_Request *request,
                   const cg_Plan *plan);

/* Gives NULL if a kernel on that device may have the array, or else advice. */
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

/* Raises with that advice. The last three are as for cgl_bad_argument. */
static inline void cgl_check_usable(lua_State *L, const cg_Array *a,
                                    const cg_Device *device, const char *name,
                                    int position, int index) {
  const char *advice = cgl_check_array(a, device);
  if (advice)
    cgl_bad_argument(L, name, position, index,
                     "a live array of the current device", advice);
}

/* pack.c checks arguments 2 and on into kernel->values, and orders the current
 * stream with their uses. It allocates nothing unless it raises, so no
 * finalizer runs between this and the launch. It tells whether any argument has
 * a texture or a surface. */
bool cgl_pack(lua_State *L, cgl_State *S, const cg_Kernel *kernel);

/* Does what cgl_catch_up does, for the arrays among those arguments. */
void cgl_catch_up_arguments(lua_State *L, cgl_State *S,
                            const cg_Kernel *kernel);

/* texture.c copies their arrays to the textures and surfaces among 'count' such
 * arguments, or the surfaces 'back' to their arrays. Finalizers may run. */
void cgl_copy_textures(lua_State *L, cgl_State *S, int count, bool back);

/* Raises if the launch wrote to a guard band of one of those arguments. */
void cgl_check_guards(lua_State *L, cgl_State *S, const cg_Kernel *kernel,
                      int layout);

/* variant.c does the same as cgl_pack for a Lua kernel, which is compiled if
 * need be. With no launch, any variant for those arguments will do. Tables
 * among them are replaced on the stack by what they hold. */
const cg_Variant *cgl_variant(lua_State *L, cgl_State *S, cg_Generic *generic,
                              const cg_Launch *launch);

/* Names one of the values that a kernel is passed, from 1, for an error. The
 * layout is that of a cg_Signature. */
cg_Text cgl_argument_text(lua_State *L, int layout, int position);

/* The first adds a variant for a signature. The second pushes a field of the
 * definition that the Lua half made of the kernel. 'owner' is the stack index
 * of the kernel, or of an object that shares its user value. */
void cgl_compile(lua_State *L, cgl_State *S, cg_Generic *generic, int owner,
                 cg_Device *device, const cg_Signature *signature,
                 bool any_launch);
void cgl_push_definition(lua_State *L, int owner, const char *key);

/* Pushes an argument with room for so many bytes and arrays. */
cgl_Argument *cgl_push_argument(lua_State *L, cgl_State *S, cgl_Form form,
                                size_t size, size_t narrays);

/* Reads the option 'unchecked' of a call that makes a module. */
bool cgl_is_unchecked(lua_State *L, int options);

/* Opens the kernel cache at first need; see cg_Session.find_cache. */
cg_Cache *cgl_find_cache(cg_Session *session);

/* Adds cg.f32 and its kin, and cg.null. */
void cgl_open_scalars(lua_State *L);

extern const luaL_Reg cgl_argument_exports[], cgl_cache_exports[],
    cgl_generic_exports[], cgl_kernel_exports[], cgl_launcher_exports[],
    cgl_link_exports[], cgl_module_exports[], cgl_philox_exports[],
    cgl_reflect_exports[], cgl_texture_exports[], cgl_tune_exports[];

#endif
