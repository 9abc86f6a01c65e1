/* A generic is a kernel that is written in Lua. It has no code of its own, but
 * is compiled to a variant for each kind of arguments that it meets. */
#ifndef CG_GENERIC_H
#define CG_GENERIC_H

#include "kernel/prepare.h"

typedef struct cg_Generic {
  char name[64];
  ptx_Traits traits; /* What its source reads and uses. */
  bool indexed;      /* Each thread finds its element, and spare threads end. */
  bool
      needs_shape; /* It asks for that element, by cg.index() or cg.inside(). */
  bool tiles;      /* It has tiles, so it is written for whole blocks. */
  bool has_copies; /* It has captured values, which each launch checks. */
  int64_t block[3]; /* Zeros, unless its block is fixed. */
  struct cg_Variant *variants;
  bool closed;
  bool lasting; /* It is closed with its Lua state, and not before. */
  struct cg_Generic *next; /* The next of the lasting ones. */
} cg_Generic;

/* Works like cg_launch_prepare, but leaves the code's checks to cg_launch_fit.
 */
bool cg_generic_prepare(cg_Launch *launch, const cg_Generic *generic,
                        cg_Device *device, cg_Error *err);

#endif
