/* Operations, as the Lua half defines them and as scripts call them. */
#ifndef CG_BIND_OPS_OPS_H
#define CG_BIND_OPS_OPS_H

#include "bind/kernel/kernel.h"
#include "fuse/piece.h"

/* recipe.c keeps recipes in a list, and alive in the table at 'anchors'. The
 * first pushes one of them. The second reads a writer's table from the top of
 * the stack, adds it to the list as a new recipe, and leaves that in the
 * table's place. */
void cgl_push_listed(lua_State *L, int anchors, cg_Recipe *recipe);
cg_Recipe *cgl_learn_recipe(lua_State *L, int anchors, cg_Recipe **list,
                            const cg_Key *key, cg_Call *call);

/* What a recipe writer calls each cg_Overlap. */
extern const char *const cgl_overlap_names[];

/* These set fields for a recipe writer, in the table on top of the stack. */
void cgl_set_layout(lua_State *L, const cg_Layout *layout, int64_t offset);
void cgl_set_call(lua_State *L, const cg_Call *call);

/* Compiles and plans what the recipe on top of the stack lacks for a call. */
void cgl_find_variants(lua_State *L, cgl_State *S, const cg_Recipe *recipe,
                       cg_Call *call);

/* Raises the error of a call, which may have refused one of its numbers. */
_Noreturn void cgl_refuse_call_of(lua_State *L, cgl_State *S,
                                  const cg_Call *call);

/* Runs the recipe on top of the stack, pushes the results and gives their
 * count. 'out' is the stack index of that option, or 0. */
int cgl_run_recipe(lua_State *L, cgl_State *S, const cg_Recipe *recipe,
                   cg_Call *call, int out);

/* note.c puts a call on the tape instead, if it may. The recipe must then be
 * anchored. A call that it may not note lets the tape catch up, and then runs.
 */
bool cgl_may_note(lua_State *L, const cgl_State *S, const cg_Recipe *recipe,
                  const cg_Call *call);
int cgl_note(lua_State *L, cgl_State *S, const cg_Recipe *recipe, cg_Call *call,
             int out);
void cgl_catch_up_call(lua_State *L, cgl_State *S, const cg_Call *call,
                       int out);

/* The first anchors the recipe on top of the stack, and the second pushes an
 * anchored one. The third may let go of them all, if the tape is empty. */
void cgl_anchor(lua_State *L, cgl_State *S, cg_Recipe *recipe);
void cgl_push_recipe(lua_State *L, const cgl_State *S, const cg_Recipe *recipe);
void cgl_trim_anchors(lua_State *L, cgl_State *S);

/* piece.c pushes the recipe that the Lua half writes for a piece. It also
 * queues the recipe on top of the stack with a span for each kernel. */
void cgl_write_piece(lua_State *L, cgl_State *S, const cg_Piece *piece);
void cgl_queue_observed(lua_State *L, cgl_State *S, const cg_Recipe *recipe,
                        cg_Piece *piece);

/* These run while the library opens. The first calls the second. */
void cgl_open_fusion(lua_State *L, cgl_State *S);
void cgl_open_runner(lua_State *L, cgl_State *S);

/* Reads a view or a count, whose sizes the Lua half has made positions. */
cg_Blank cgl_read_blank(lua_State *L, int index);

/* Gives the variant that a step needs for a call, and compiles it if there is
 * none. 'index' is the step's place on the stack. */
const cg_Variant *cgl_compile_step(lua_State *L, cgl_State *S, int index,
                                   const cg_Call *call);

/* Is cg_prepare_step, but raises its error. */
void cgl_prepare_step(lua_State *L, cgl_State *S, const cg_Step *step,
                      const cg_Call *call, size_t *work);

extern const luaL_Reg cgl_fuse_exports[], cgl_operation_exports[],
    cgl_step_exports[];

#endif
