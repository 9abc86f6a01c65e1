/* Operations, as the Lua half defines them and as scripts call them. */
#ifndef CG_BIND_OPS_OPS_H
#define CG_BIND_OPS_OPS_H

#include "bind/kernel/kernel.h"
#include "ops/recipe.h"

/* Replaces the Lua half's table, on top of the stack, by a userdata. */
cg_Recipe *cgl_read_recipe(lua_State *L, const cg_Key *key);

/* Runs the recipe on top of the stack, pushes the results and gives their
 * count. 'out' is the stack index of that option, or 0. */
int cgl_run_recipe(lua_State *L, cgl_State *S, const cg_Recipe *recipe,
                   cg_Call *call, int out);

/* Reads a view or a count, whose sizes the Lua half has made positions. */
cg_Blank cgl_read_blank(lua_State *L, int index);

/* Gives the variant that a step needs for these sizes, and compiles it if there
 * is none. 'index' is the step's place on the stack. */
const cg_Variant *cgl_compile_step(lua_State *L, cgl_State *S, int index,
                                   const int64_t *sizes);

extern const luaL_Reg cgl_operation_exports[], cgl_step_exports[];

#endif
