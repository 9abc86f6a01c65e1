/* Operations, as the Lua half defines them and as scripts call them. */
#ifndef CG_BIND_OPS_OPS_H
#define CG_BIND_OPS_OPS_H

#include "bind/kernel/kernel.h"
#include "ops/recipe.h"

/* Replaces the Lua half's table, on top of the stack, by a userdata. */
const cg_Recipe *cgl_read_recipe(lua_State *L, const cg_Key *key);

/* Pushes the results, and gives their count. 'out' is the stack index of that
 * option, or 0. */
int cgl_run_recipe(lua_State *L, cgl_State *S, const cg_Recipe *recipe,
                   cg_Call *call, int out);

/* Reads two lists from the stack. Strides at index 0 are left as zeros. */
cg_Layout cgl_read_layout(lua_State *L, int shape, int strides);

extern const luaL_Reg cgl_layout_exports[], cgl_operation_exports[],
    cgl_step_exports[];

#endif
