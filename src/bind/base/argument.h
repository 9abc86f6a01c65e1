/* Kernel arguments that say what they are: typed scalars, pointers, structs. */
#ifndef CG_BIND_ARGUMENT_H
#define CG_BIND_ARGUMENT_H

#include "bind/base/state.h"

typedef enum { CGL_SCALAR, CGL_POINTER, CGL_STRUCT } cgl_Form;

/* An argument never changes, since an array's address does not. Its user value
 * keeps the arrays alive, and each launch checks that nobody has freed them. */
typedef struct {
  cgl_Form form;
  cg_Dtype dtype; /* A scalar's. */
  size_t size, align;
  char *bytes; /* They lie after 'arrays'. */
  size_t narrays;
  const cg_Array *arrays[];
} cgl_Argument;

/* Gives the typed scalar at 'index', or NULL. */
static inline const cgl_Argument *cgl_to_scalar(lua_State *L, cgl_State *S,
                                                int index) {
  const cgl_Argument *a = cgl_test(L, S, index, CGL_ARGUMENT);
  return a && a->form == CGL_SCALAR ? a : NULL;
}

#endif
