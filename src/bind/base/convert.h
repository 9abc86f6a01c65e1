/* Reading small values from Lua and pushing them back. The readers raise on a
 * value that does not fit, which 'what' then names. */
#ifndef CG_BIND_BASE_CONVERT_H
#define CG_BIND_BASE_CONVERT_H

#include "bind/base/error.h"

/* These two take a typed scalar and a complex value too. The first gives
 * false instead of raising. */
bool cgl_to_element(lua_State *L, int index, cg_Value *value);
void cgl_encode(lua_State *L, int index, cg_Dtype dtype, void *out,
                const char *what);

/* Refuses a value that is no element of a dtype, which may be CG_UNTYPED. */
_Noreturn void cgl_refuse_element(lua_State *L, int index, const char *what,
                                  cg_Dtype dtype);

/* Whether a value is a table, other than a complex value. */
bool cgl_is_list(lua_State *L, int index);

int64_t cgl_integer(lua_State *L, int index, const char *what, int64_t min,
                    int64_t max);
bool cgl_boolean(lua_State *L, int index, const char *what);
const char *cgl_name(lua_State *L, int index, const char *what);
cg_Dtype cgl_dtype(lua_State *L, int index, cg_Dtype fallback);
cg_Shape cgl_shape(lua_State *L, int index);

/* Reads a number, or a list of at most 'room' numbers, and gives the count. */
int cgl_integers(lua_State *L, int index, const char *what, int64_t min,
                 int64_t *out, int room);

/* Takes nil, for which it gives false, or a table that has no other keys than
 * the words of a string such as "block axes". */
bool cgl_options(lua_State *L, int index, const char *keys);

/* Pushes an option's value and gives true, unless the value is nil. */
bool cgl_option(lua_State *L, int index, const char *key);

/* Pushes an option as cgl_option does. Gives its value, which must be true or
 * false, or 'fallback' if it is nil. */
bool cgl_flag(lua_State *L, int index, const char *key, bool fallback);

void cgl_push_integer(lua_State *L, int64_t n);
void cgl_push_value(lua_State *L, cg_Value value);
void cgl_push_list(lua_State *L, const int64_t *list, int count);
void cgl_push_shape(lua_State *L, cgl_State *S, const cg_Shape *shape);

/* These work on the table on top of the stack. The first gives it a metatable
 * that prints its contents, and the others set a field. */
void cgl_set_plain(lua_State *L);
void cgl_set_integer(lua_State *L, const char *key, int64_t n);
void cgl_set_string(lua_State *L, const char *key, const char *text);
void cgl_set_boolean(lua_State *L, const char *key, bool value);

#endif
