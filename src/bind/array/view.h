/* What the methods that give views share. Axes count from 0 here. */
#ifndef CG_BIND_ARRAY_VIEW_H
#define CG_BIND_ARRAY_VIEW_H

#include "bind/array/array.h"

/* Reads an axis, which a script counts from 1, or from the end if negative. */
int cgl_axis(lua_State *L, int index, int rank);

/* These read an axis or a list of different ones. The first gives their count.
 * The second gives a bit for each, and takes nil for all the axes. */
int cgl_axes(lua_State *L, int index, int rank, int *axes);
unsigned cgl_axis_set(lua_State *L, int index, int rank);

/* Makes 'index' the top of the stack. If it has a table with that one key, as
 * in {axis = 2}, the key's value takes its place. */
void cgl_unwrap_option(lua_State *L, int index, const char *key);

/* Turns the arguments from 2 to 'last' into one list, unless they are one. */
void cgl_pack_list(lua_State *L, int last);

/* Inserts a new axis before 'axis', or raises if there is no room for it. */
void cgl_add_axis(lua_State *L, cg_Layout *l, int axis, int64_t extent,
                  int64_t stride);

#endif
