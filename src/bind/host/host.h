/* What the functions of cudagrid.h share. This folder also has the calls by
 * which a script meets its host: raw pointers, and the prompt. */
#ifndef CG_BIND_HOST_H
#define CG_BIND_HOST_H

#include "bind/base/error.h"
#include "memory/loan.h"

/* A task runs like any function of the binding, and gives its count of results.
 */
typedef int cgl_Task(lua_State *L, cgl_State *S, void *job);

/* Calls a task in protected mode. Unless 'index' is 0, its argument 1 is the
 * value there. */
int cgl_protect(lua_State *L, cgl_Task *task, void *job, int index);

/* Tasks use the next three. */

/* Checks the shape, and takes NULL strides for dense ones. */
cg_Layout cgl_layout(lua_State *L, int rank, const int64_t *shape,
                     const int64_t *strides);

/* Pushes the array, and gives the loan's number. Nothing raises after the loan
 * is made. */
uint64_t cgl_push_loan(lua_State *L, cgl_State *S, const char *device,
                       const cg_Loan *loan);

/* Calls cg_expose on argument 1. 'position' is for messages. */
const cg_Array *cgl_expose(lua_State *L, cgl_State *S, int position,
                           void **data);

void cgl_open_host(lua_State *L);

extern const luaL_Reg cgl_pointer_exports[], cgl_prompt_exports[];

#endif
