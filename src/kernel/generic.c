/* Launches of generic kernels. A thread adds its launch's origin to its block's
 * index, so a grid of any size, or any part of one, can go as several boxes. */
#include "kernel/generic.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/failure.h"

static bool settle_block(const cg_Generic *g, cg_Request *r, cg_Error *err) {
  if (g->block[0] && !r->block[0]) memcpy(r->block, g->block, sizeof r->block);
  if (g->block[0] && memcmp(r->block, g->block, sizeof r->block) != 0)
    return cg_fail(err, "'%s' was defined with block %s, got %s", g->name,
                   cg_triple_text(g->block).text,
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
  unsigned indexed = 0; /* the axes that cg.index() reads */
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

bool cg_generic_plan(cg_Launch *l, const cg_Generic *g, cg_Device *device,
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
  if (g->needs_shape && !request.has_shape)
    return cg_fail(err,
                   "'%s' uses cg.index() or cg.inside(), which need a shape; "
                   "launch it with kernel:over(shape)",
                   g->name);
  if (!settle_block(g, &request, err) ||
      !cg_plan(&request, &freedom, &l->plan, err) || !check_axes(g, l, err))
    return false;
  l->device = device;
  return true;
}

static int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

/* The largest box that starts a run of blocks: part of a row, whole rows, or
 * whole planes. */
static void find_box(const int64_t grid[3], const int limit[3], int64_t first,
                     int64_t count, int64_t origin[3], int64_t box[3]) {
  bool whole = true;
  for (int a = 0; a < 3; a++) {
    origin[a] = first % grid[a];
    box[a] = whole ? least(least(count, grid[a] - origin[a]), limit[a]) : 1;
    whole = whole && box[a] == grid[a] && count >= grid[a];
    first /= grid[a];
    count /= grid[a];
  }
}

static bool fits(const int64_t grid[3], const int limit[3]) {
  return grid[0] <= limit[0] && grid[1] <= limit[1] && grid[2] <= limit[2];
}

static bool launch_box(const cg_Launch *l, const cg_Kernel *k,
                       const cg_Place *place, cg_Stream *stream,
                       cg_Error *err) {
  memcpy(k->slots[k->nparams - 1], place, k->params[k->nparams - 1].size);
  return cg_launch(l, k, stream, err);
}

bool cg_launch_blocks(const cg_Launch *l, const cg_Variant *v,
                      cg_Stream *stream, int64_t first, int64_t count,
                      cg_Error *err) {
  const cg_Kernel *k = v->kernel;
  const int *limit = stream->device->card->limits.grid;
  cg_Place place = {.module = (uintptr_t)k->module};
  memcpy(place.grid, l->plan.grid, sizeof place.grid);
  memcpy(place.extent, l->request.shape.extent, sizeof place.extent);
  if (k->module->messages_size) {
    cg_Failures *f = cg_failures(stream, err);
    if (!f) return false;
    place.slot = f->slot_address;
    place.claim = f->claim;
    place.serial = cg_next_serial(stream->device);
  }
  if (count == cg_plan_blocks(&l->plan) && fits(place.grid, limit))
    return launch_box(l, k, &place, stream, err);
  for (cg_Launch part = *l; count > 0;) {
    find_box(place.grid, limit, first, count, place.origin, part.plan.grid);
    if (!launch_box(&part, k, &place, stream, err)) return false;
    first += cg_plan_blocks(&part.plan);
    count -= cg_plan_blocks(&part.plan);
  }
  return true;
}
