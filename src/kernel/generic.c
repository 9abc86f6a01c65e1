/* Preparing the launches of Lua kernels, before they have any code. */
#include "kernel/generic.h"

#include <inttypes.h>
#include <string.h>

static bool settle_block(const cg_Generic *g, cg_Request *r, cg_Error *err) {
  if (g->block[0] && !r->block[0]) memcpy(r->block, g->block, sizeof r->block);
  if (g->block[0] && memcmp(r->block, g->block, sizeof r->block) != 0)
    return cg_fail(err,
                   g->tiles ? "'%s' has its tiles laid out for block %s, got "
                              "%s; give the block to cg.kernel"
                            : "'%s' was defined with block %s, got %s",
                   g->name, cg_triple_text(g->block).text,
                   cg_triple_text(r->block).text);
  const char *reason = r->has_shape ? cg_block_matters(&g->traits, true)
                                    : "kernel:with chooses none";
  return r->block[0] || !reason ||
         cg_fail(err,
                 "'%s' needs a block, since %s; give the one it was written "
                 "for, as in {block = {16, 16}}, here or to cg.kernel",
                 g->name, reason);
}

static bool check_axes(const cg_Generic *g, const cg_Launch *l, cg_Error *err) {
  ptx_Traits t = g->traits;
  unsigned indexed = 0; /* The axes that cg.index() reads. */
  bool of_blocks;
  if (g->indexed && l->request.has_shape)
    for (int i = 0; i < l->request.shape.rank; i++)
      indexed |= 1U << l->plan.axis[i];
  t.ctaid |= indexed;
  t.tid |= indexed;
  int a = cg_repeating_axis(l, &t, &of_blocks);
  if (a < 0) return true;
  const char *unit = of_blocks ? "block" : "thread";
  char axis = "xyz"[a];
  return cg_fail(err,
                 "there are %" PRId64 " %ss along %c, but '%s' never reads "
                 "cg.%s_idx.%c, so they would all do the same work",
                 of_blocks ? l->plan.grid[a] : l->plan.block[a], unit, axis,
                 g->name, unit, axis);
}

bool cg_generic_prepare(cg_Launch *l, const cg_Generic *g, cg_Device *device,
                        cg_Error *err) {
  const ptx_Traits *t = &g->traits;
  cg_Request request = l->request;
  bool boxed = g->indexed && request.has_shape;
  /* No kernel has too many registers for a block of CG_BEST_THREADS. */
  cg_Freedom freedom = {.limits = &device->card->limits,
                        .threads = CG_BEST_THREADS,
                        .max_threads = CG_BEST_THREADS,
                        .axes = boxed ? CG_ALL_AXES : t->ctaid,
                        .flatten = !boxed && (t->ctaid | t->tid) <= CG_ONLY_X,
                        .any_size = boxed};
  l->device = NULL;
  l->fitted = NULL;
  if (g->needs_shape && !request.has_shape)
    return cg_fail(err,
                   "'%s' uses cg.index() or cg.inside(), which need a shape; "
                   "launch it with kernel:over(shape)",
                   g->name);
  if (g->tiles && !g->needs_shape && request.has_shape)
    return cg_fail(err,
                   "'%s' works on tiles, but kernel:over counts threads; give "
                   "the count of blocks, as in kernel:with{grid = {x, y}}",
                   g->name);
  if (!settle_block(g, &request, err) ||
      !cg_plan(&request, &freedom, &l->plan, err) || !check_axes(g, l, err))
    return false;
  l->device = device;
  return true;
}
