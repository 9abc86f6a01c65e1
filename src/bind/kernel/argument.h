/* Kernel arguments that say what they are: typed scalars, pointers, structs. */
#ifndef CG_BIND_ARGUMENT_H
#define CG_BIND_ARGUMENT_H

#include "bind/bind.h"

typedef enum { CGL_SCALAR, CGL_POINTER, CGL_STRUCT } cgl_Form;

/* It never changes, since an array's address does not. Its user value keeps the
 * arrays alive, and each launch checks that nobody has freed them. */
typedef struct {
  cgl_Form form;
  cg_Dtype dtype; /* of a scalar */
  size_t size, align;
  char *bytes; /* after 'arrays' */
  size_t narrays;
  const cg_Array *arrays[];
} cgl_Argument;

/* The typed scalar at 'index', or NULL. */
static inline const cgl_Argument *cgl_to_scalar(lua_State *L, cgl_State *S,
                                                int index) {
  const cgl_Argument *a = cgl_test(L, S, index, CGL_ARGUMENT);
  return a && a->form == CGL_SCALAR ? a : NULL;
}

cg_Text cgl_argument_text(const cgl_Argument *argument);

#endif
