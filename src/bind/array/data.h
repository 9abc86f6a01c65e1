/* What the constructors do when no dtype is named. They make f32, but not out
 * of a number that is plainly meant to be exact. */
#ifndef CG_BIND_DATA_H
#define CG_BIND_DATA_H

#include "bind/bind.h"

/* Raises, and says to name a dtype, if the value at 'index' outgrows f32. */
void cgl_check_default(lua_State *L, int index, const char *what);

/* As cgl_gather does for f32, with that check of each element. */
void *cgl_gather_default(lua_State *L, int index, const cg_Shape *shape);

#endif
