/* What the files that bind arrays share, and what other parts need of arrays.
 */
#ifndef CG_BIND_ARRAY_ARRAY_H
#define CG_BIND_ARRAY_ARRAY_H

#include "bind/base/class.h"
#include "bind/base/convert.h"
#include "bind/base/noting.h"
#include "kernel/texture.h"

/* transfer.c has cg_read, cg_write, cg_fill and cg_copy as the binding calls
 * them. All but the first raise if they fail. */
bool cgl_read(lua_State *L, cgl_State *S, const cg_Array *a, void *data);
void cgl_write(lua_State *L, cgl_State *S, const cg_Array *a, const void *data);
void cgl_repeat(lua_State *L, cgl_State *S, const cg_Array *a,
                const void *element);
void cgl_copy(lua_State *L, cgl_State *S, const cg_Array *to,
              const cg_Array *from);

/* allocate.c makes array objects. */

/* Gives argument 1, which must be a live array. */
cg_Array *cgl_array(lua_State *L, cgl_State *S);
cg_Array *cgl_push_view(lua_State *L, cgl_State *S, const cg_Array *a,
                        const cg_Layout *layout);
cg_Array *cgl_push_array(lua_State *L, cgl_State *S, cg_Device *device,
                         const cg_Shape *shape, cg_Dtype dtype);
cg_Array *cgl_push_pinned(lua_State *L, cgl_State *S, cg_Device *device,
                          const cg_Shape *shape, cg_Dtype dtype);

/* These allocate for an array that is about to be set in full, or for scratch.
 * In a recording, either may get the block of a temporary. The second takes a
 * dense array whose storage is promised, or is NULL. */
cg_Array *cgl_push_output(lua_State *L, cgl_State *S, cg_Device *device,
                          const cg_Shape *shape, cg_Dtype dtype);
void cgl_give_memory(lua_State *L, cgl_State *S, cg_Device *device,
                     cg_Array *a);

/* Gives one reference, which the caller must have an owner ready for. */
cg_Storage *cgl_allocate_texture(lua_State *L, cgl_State *S, cg_Device *device,
                                 const cg_TextureKind *kind);

/* fresh.c pushes an array whose storage is blank, for a node to take as its
 * result at once. cgl_push_result does so only if work is being noted, and is
 * otherwise cgl_push_output. */
cg_Array *cgl_push_promise(lua_State *L, cgl_State *S, cg_Device *device,
                           const cg_Shape *shape, cg_Dtype dtype);
cg_Array *cgl_push_result(lua_State *L, cgl_State *S, cg_Device *device,
                          const cg_Shape *shape, cg_Dtype dtype);
void cgl_adopt_fresh(lua_State *L, cgl_State *S);

/* pace.c runs Lua's collector. The first two do so if it is due, before so many
 * bytes are taken from the pool, and before they are pinned or imported. The
 * third does so now, and if 'forced' even while the collector is stopped. */
void cgl_collect_for_pool(lua_State *L, cg_Device *device, size_t bytes);
void cgl_collect_for_outside(lua_State *L, cg_Device *device, size_t bytes);
void cgl_collect_fully(lua_State *L, cg_Device *device, size_t bytes,
                       size_t outside, bool forced);

/* A recording calls this instead of cgl_collect_for_pool. */
void cgl_collect_for_graph(lua_State *L, cg_Device *device, size_t bytes,
                           size_t guard);

/* Does what cgl_collect_for_pool would do before the next array of that size.
 * It comes after long work is queued, which then hides the time. */
void cgl_collect_ahead(lua_State *L, cg_Device *device, size_t bytes);

/* data.c moves many elements between Lua and scratch, which is system memory
 * that a userdata owns, so that an error leaks nothing. Elements whose dtype is
 * CG_UNTYPED are cg_Values. */

/* The first pushes scratch for a shape. The second pushes scratch with no
 * memory yet, to own a block from malloc. The third frees at once all the
 * scratch on the running function's stack. */
void *cgl_scratch(lua_State *L, const cg_Shape *shape, cg_Dtype dtype);
void **cgl_new_block(lua_State *L, cgl_State *S);
void cgl_free_scratch(lua_State *L);

/* Gives the shape of nested tables. 'like', unless it is NULL, supplies the
 * axes that an empty table cannot show. */
cg_Shape cgl_nested_shape(lua_State *L, int index, const cg_Shape *like);

/* Pushes scratch with the elements of nested tables, of a single value or of a
 * function of the indices. */
void *cgl_gather(lua_State *L, int index, const cg_Shape *shape,
                 cg_Dtype dtype);

/* With no dtype named, a constructor makes f32, but not out of a number that is
 * plainly meant to be exact. The first raises if the value at 'index' is such a
 * number, and the second is cgl_gather with that check of each element. */
void cgl_check_default(lua_State *L, int index, const char *what);
void *cgl_gather_default(lua_State *L, int index, const cg_Shape *shape);

/* Uploads the scratch on top of the stack to the array below it, pops the
 * scratch, and gives 1. */
int cgl_upload(lua_State *L, const cg_Array *a, const void *data);

void cgl_push_nested(lua_State *L, cgl_State *S, const cg_Array *a);
void cgl_push_bytes(lua_State *L, cgl_State *S, const cg_Array *a);

/* construct.c raises "shape <shape> of <dtype> takes <n> bytes, but <subject>
 * <bytes>". */
_Noreturn void cgl_refuse_size(lua_State *L, const cg_Shape *shape,
                               cg_Dtype dtype, const char *subject,
                               size_t bytes);

/* copy.c: these set the part of 'a' that 'layout' describes to the value at
 * 'index'. The second also takes an array or nested tables there. */
void cgl_fill(lua_State *L, cgl_State *S, const cg_Array *a,
              const cg_Layout *layout, int index);
void cgl_assign(lua_State *L, cgl_State *S, const cg_Array *a,
                const cg_Layout *layout, int index);

/* file.c: the array on top of the stack holds elements in the order of a file.
 * This replaces it by a dense array that is equal to a view of all of it. */
void cgl_reorder(lua_State *L, cgl_State *S, const cg_Layout *view);

extern const luaL_Reg cgl_array_exports[], cgl_compare_exports[],
    cgl_construct_exports[], cgl_copy_exports[], cgl_data_exports[],
    cgl_file_exports[], cgl_picture_exports[], cgl_sequence_exports[],
    cgl_view_exports[], cgl_axes_exports[], cgl_world_exports[];

#endif
