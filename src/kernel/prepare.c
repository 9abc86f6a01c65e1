/* Checking a launch, once, when it is prepared. The driver answers every bad
 * one with "invalid value", and runs a senseless one. */
#include "kernel/prepare.h"

#include <inttypes.h>

const char *cg_block_matters(const ptx_Traits *t, bool in_lua) {
  if (t->shared)
    return in_lua ? "it uses cg.shared or a block operation"
                  : "it uses shared memory";
  if (t->collective) return "it has a barrier or a warp operation";
  if (t->tid == t->ctaid && t->ntid == t->ctaid) return NULL;
  return in_lua ? "on some axis it reads only part of thread_idx, block_idx "
                  "and block_dim"
                : "it does not read %tid, %ctaid and %ntid on each axis that "
                  "it uses";
}

bool cg_refuse_over(const char *name, cg_Error *err) {
  return cg_fail(err,
                 "'%s' uses the indices of its thread and block for more than "
                 "a global index; "
                 "use kernel:with{grid = , block = }, or give kernel:over the "
                 "block that it was written for",
                 name);
}

int cg_repeating_axis(const cg_Launch *l, const ptx_Traits *t,
                      bool *of_blocks) {
  bool shaped = l->request.has_shape;
  if (cg_plan_is_empty(&l->plan)) return -1;
  /* Workers that draw their tasks from a counter need no index. */
  if (!shaped && !t->ctaid && t->atomics) return -1;
  for (int a = 0; a < 3; a++) {
    *of_blocks = l->plan.grid[a] > 1 && !(t->ctaid >> a & 1);
    if (*of_blocks || (shaped && l->plan.block[a] > 1 && !(t->tid >> a & 1)))
      return a;
  }
  return -1;
}

/* Settles the block where the request leaves it out and there is no choice. */
static bool default_block(const cg_Kernel *k, cg_Request *request,
                          cg_Error *err) {
  const ptx_Function *f = k->entry.ptx;
  const char *reason = f ? cg_block_matters(&k->traits, false)
                         : "a cubin or fatbin does not show how it is used";
  if (!request->has_shape) reason = NULL;
  if (!reason && request->has_shape && !k->goes_by_index && !f->reqntid[0])
    return cg_refuse_over(k->entry.name, err);
  bool fixed = f && f->reqntid[0];
  for (int a = 0; fixed && a < 3; a++) request->block[a] = f->reqntid[a];
  if (!reason && (fixed || request->has_shape)) return true;
  cg_set_error(err, "'%s' needs a block%s%s; ", k->entry.name,
               reason ? ", since " : "", reason ? reason : "");
  if (fixed)
    cg_append(err, "give {block = {%u, %u, %u}}, its .reqntid", f->reqntid[0],
              f->reqntid[1], f->reqntid[2]);
  else
    cg_append(err, "give the one it was written for, as in {block = {16, 16}}");
  return false;
}

static bool check_threads(const cg_Kernel *k, const cg_Code *code,
                          const int64_t block[3], cg_Error *err) {
  const ptx_Function *f = k->entry.ptx;
  int64_t threads = block[0] * block[1] * block[2];
  for (int a = 0; f && f->reqntid[0] && a < 3; a++)
    if (block[a] != f->reqntid[a])
      return cg_fail(err, "'%s' requires block %ux%ux%u (.reqntid), got %s",
                     k->entry.name, f->reqntid[0], f->reqntid[1], f->reqntid[2],
                     cg_triple_text(block).text);
  if (threads <= code->max_threads) return true;
  return cg_fail(
      err, "block %s has %" PRId64 " threads, but '%s' allows %d (%s)",
      cg_triple_text(block).text, threads, k->entry.name, code->max_threads,
      cg_kernel_maxntid(k) == code->max_threads
          ? ".maxntid"
          : cg_text("it has %d registers a thread", code->registers).text);
}

static bool check_axes(const cg_Kernel *k, const cg_Launch *l,
                       const int64_t cluster[3], cg_Error *err) {
  ptx_Traits t = k->traits;
  bool of_blocks;
  /* Along x, %laneid can tell threads apart as well. */
  if (t.collective || !(t.ctaid & CG_ONLY_X)) t.tid |= CG_ONLY_X;
  /* The blocks of one cluster have their rank in it. */
  for (int a = 0; a < 3; a++)
    if (cluster[a] == l->plan.grid[a]) t.ctaid |= (cluster[a] > 1) << a;
  int a = cg_repeating_axis(l, &t, &of_blocks);
  if (a < 0) return true;
  const int64_t *extent = of_blocks ? l->plan.grid : l->plan.block;
  char axis = "xyz"[a];
  return cg_fail(err,
                 "%s %s has %" PRId64 " %s along %c, but '%s' never reads "
                 "%s.%c, so they would all do the same work",
                 of_blocks ? "grid" : "block", cg_triple_text(extent).text,
                 extent[a], of_blocks ? "blocks" : "threads", axis,
                 k->entry.name, of_blocks ? "%ctaid" : "%tid", axis);
}

/* The limit is only ever raised, as other launchers share the function. */
static bool opt_in(cg_Device *device, CUfunction f, int bytes, cg_Error *err) {
  int limit = 0;
  if (!cg_enter(device, err)) return false;
  CUresult code =
      device->cu->FuncGetAttribute(&limit, CU_FUNC_MAX_DYNAMIC_SHARED, f);
  if (!code && limit < bytes)
    code = device->cu->FuncSetAttribute(f, CU_FUNC_MAX_DYNAMIC_SHARED, bytes);
  return cg_finish(device, code, "opt in to more shared memory", err);
}

static bool check_shared(const cg_Kernel *k, const cg_Code *code,
                         const cg_Request *request, cg_Device *device,
                         cg_Error *err) {
  const cg_Limits *limits = &device->card->limits;
  int64_t total = code->static_shared + request->shared;
  if (k->traits.dynamic_shared && !request->has_shared)
    return cg_fail(err,
                   "'%s' uses dynamic shared memory; give {shared = bytes}",
                   k->entry.name);
  if (total > limits->shared_opt_in)
    return cg_fail(err,
                   "'%s' would have %" PRId64 " bytes of shared memory (%d "
                   "static and %" PRId64 " dynamic); %s allows %d",
                   k->entry.name, total, code->static_shared, request->shared,
                   device->card->id, limits->shared_opt_in);
  return total <= limits->shared ||
         opt_in(device, code->function, (int)request->shared, err);
}

/* A grid's barrier reads the indices of every axis, which hides those that the
 * kernel's own code goes by. */
static bool check_shape(const cg_Kernel *k, const cg_Request *request,
                        cg_Error *err) {
  if (!k->traits.cooperative || request->shape.rank < 2 || request->has_axes)
    return true;
  return cg_fail(err,
                 "'%s' waits for its grid, so its code does not show how to "
                 "lay shape %s on one; give the count of elements, or 'axes'",
                 k->entry.name, cg_shape_text(&request->shape).text);
}

bool cg_launch_prepare(cg_Launch *l, cg_Kernel *k, cg_Device *device,
                       cg_Error *err) {
  const cg_Code *code = cg_kernel_on(k, device, err);
  const ptx_Traits *t = &k->traits;
  bool readable = k->entry.ptx != NULL;
  l->device = NULL;
  if (!code) return false;
  cg_Freedom freedom = {.limits = &device->card->limits,
                        .threads = code->best_threads,
                        .max_threads = code->max_threads,
                        .axes = readable ? t->ctaid : CG_ALL_AXES,
                        .flatten =
                            readable && (t->ctaid | t->tid) <= CG_ONLY_X};
  cg_Request request = l->request;
  if (!request.block[0] && !default_block(k, &request, err)) return false;
  if (!check_shape(k, &request, err) ||
      !cg_choose_cluster(k, code, device, request.cluster, err) ||
      !cg_plan(&request, &freedom, &l->plan, err) ||
      !check_threads(k, code, l->plan.block, err) ||
      (readable && !check_axes(k, l, request.cluster, err)) ||
      !check_shared(k, code, &l->request, device, err))
    return false;
  l->function = code->function;
  l->shared = (unsigned)request.shared;
  l->cooperative =
      request.has_cooperative ? request.cooperative : t->cooperative;
  l->clustered = request.cluster[0] && !code->cluster[0];
  if (!cg_check_residency(l, k, device, request.cluster, err)) return false;
  l->device = device;
  return true;
}

bool cg_launch_fit(cg_Launch *l, cg_Kernel *k, int64_t shared, cg_Error *err) {
  const cg_Code *code = cg_kernel_on(k, l->device, err);
  cg_Request request = {.has_shared = true, .shared = shared};
  if (!code || !check_threads(k, code, l->plan.block, err) ||
      !check_shared(k, code, &request, l->device, err))
    return false;
  l->shared = (unsigned)shared;
  l->fitted = k;
  l->function = code->function;
  return true;
}
