/* Noting which bytes a graph reads and writes. */
#include "memory/hold.h"

#include "memory/temporary.h"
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

/* Whether nothing that a new array has held so far can matter after a use. */
static bool begins_life(const cg_Graph *g, const cg_Storage *s,
                        const cg_Use *use) {
  return cg_is_made_by(g, s) && use->replaces && !use->may_skip &&
         use->bytes.first == 0 && use->bytes.end == SIZE_MAX;
}

/* A hold counts as a read only where the graph needs what another graph has
 * yet to write. An array that this recording made is held before it is unset.
 */
bool cg_hold(cg_Graph *g, cg_Storage *s, cg_Use use, cg_Dtype dtype,
             cg_Error *err) {
  if (!cg_recordable(s->device, err)) return false;
  if (!cg_is_held_by(g, s)) {
    bool temporary = begins_life(g, s, &use);
    bool reused = temporary && !s->addressed && cg_reuse(g, s, s->guard);
    if (!reused && !add_hold(g, s, &use, dtype, err)) return false;
    s->temporary = temporary;
  }
  cg_Hold *h = &g->holds[s->hold];
  if (use.writes) h->dtype = dtype;
  cg_widen_use(&h->use, &use);
  h->use.reads |= use.reads && cg_ranges_meet(h->unset, use.bytes);
  h->unset = cg_unset_after(h->unset, &use);
  if (s->recording == g->number && use.writes && s->bytes > 0) {
    s->unset = (cg_Range){0, SIZE_MAX};
    s->owned = 0;
  }
  return true;
}
