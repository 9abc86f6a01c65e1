/* A hold is a graph's reference to storage that its work uses. */
#ifndef CG_HOLD_H
#define CG_HOLD_H

#include "base/dtype.h"
#include "memory/storage.h"
#include "runtime/graph.h"

typedef struct cg_Hold {
  cg_Storage *storage;
  cg_Use use;     /* All of the graph's uses together. It has no point. */
  cg_Range unset; /* The bytes that were unset, and that the graph leaves so. */
  cg_Dtype dtype;
} cg_Hold;

static inline bool cg_is_held_by(const cg_Graph *g, const cg_Storage *s) {
  return s->hold < g->nholds && g->holds[s->hold].storage == s;
}

/* Adds a use to the graph that is being recorded. */
bool cg_hold(cg_Graph *graph, cg_Storage *storage, cg_Use use, cg_Dtype dtype,
             cg_Error *err);

#endif
