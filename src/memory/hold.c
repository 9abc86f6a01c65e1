/* Noting which bytes a graph reads and writes. */
#include "memory/hold.h"

#include "memory/unset.h"

static bool add_hold(cg_Graph *g, cg_Storage *s, const cg_Use *use,
                     cg_Dtype dtype, cg_Error *err) {
  cg_Hold *holds = cg_grow(g->holds, g->nholds, sizeof *holds, err);
  if (!holds) return false;
  g->holds = holds;
  holds[s->hold = g->nholds++] = (cg_Hold){
      .storage = s, .use.bytes = use->bytes, .unset = s->unset, .dtype = dtype};
  s->refs++;
  return true;
}

/* A hold counts as a read only where the graph needs what another graph has
 * yet to write. An array that this recording made is held before it is unset.
 */
bool cg_hold(cg_Graph *g, cg_Storage *s, cg_Use use, cg_Dtype dtype,
             cg_Error *err) {
  if (!cg_recordable(s->device, err)) return false;
  bool held = s->hold < g->nholds && g->holds[s->hold].storage == s;
  if (!held && !add_hold(g, s, &use, dtype, err)) return false;
  cg_Hold *h = &g->holds[s->hold];
  cg_widen_use(&h->use, &use);
  h->use.reads |= use.reads && cg_ranges_meet(h->unset, use.bytes);
  h->unset = cg_unset_after(h->unset, &use);
  if (s->recording == g->number && use.writes && s->bytes > 0) {
    s->unset = (cg_Range){0, SIZE_MAX};
    s->owned = 0;
  }
  return true;
}
