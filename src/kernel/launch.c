/* Handing a launch to the driver, in boxes if its grid needs that. */
#include "kernel/launch.h"

#include <string.h>

#include "kernel/lookup.h"
#include "kernel/replay.h"
#include "runtime/failure.h"

/* This serves a launch in clusters, and one that may start early. */
static CUresult enqueue_extended(const cg_Launch *l, cg_Stream *stream,
                                 void **slots, void **buffer) {
  CUlaunchAttribute list[2] = {[1] = {CU_LAUNCH_COOPERATIVE, {1}}};
  CUlaunchConfig config = cg_cluster_config(l, l->request.cluster, list);
  if (!l->clustered) list[0] = (CUlaunchAttribute){CU_LAUNCH_PROGRAMMATIC, {1}};
  config.stream = cg_queue(stream);
  config.count += l->cooperative;
  return stream->device->cu->LaunchKernelEx(&config, l->function, slots,
                                            buffer);
}

static CUresult enqueue(const cg_Launch *l, const cg_Kernel *k,
                        cg_Stream *stream) {
  const ptx_Checked *checks = k->code[stream->device->index].checks;
  const int64_t *grid = l->plan.grid, *block = l->plan.block;
  /* The driver takes one buffer faster than a list of addresses. It would also
   * read an address for each parameter that the code has, and so overrun a list
   * that is too short. So parameters that only the user has declared always go
   * as a buffer. */
  bool by_address =
      k->confirmed && (k->misplaced || k->size == 0 || l->cooperative);
  size_t size = k->size;
  if (checks)
    size = cg_hidden_offset(k) + sizeof(ptx_Context) +
           checks->nbounds * sizeof(cg_Reach);
  void *buffer[] = {CU_LAUNCH_BUFFER, k->values, CU_LAUNCH_BUFFER_SIZE, &size,
                    NULL};
  void **slots = by_address ? k->slots : NULL;
  void **extra = by_address ? NULL : buffer;
  if (l->clustered || (k->overlaps && !l->in_turn))
    return enqueue_extended(l, stream, slots, extra);
  if (l->cooperative)
    return stream->device->cu->LaunchCooperativeKernel(
        l->function, (unsigned)grid[0], (unsigned)grid[1], (unsigned)grid[2],
        (unsigned)block[0], (unsigned)block[1], (unsigned)block[2], l->shared,
        cg_queue(stream), slots);
  return stream->device->cu->LaunchKernel(
      l->function, (unsigned)grid[0], (unsigned)grid[1], (unsigned)grid[2],
      (unsigned)block[0], (unsigned)block[1], (unsigned)block[2], l->shared,
      cg_queue(stream), slots, extra);
}

/* The driver wants the function's context to be current. No capture forbids a
 * launch, so this hot path saves cg_enter's changes of the capture mode. */
static CUresult enqueue_in_context(const cg_Launch *l, const cg_Kernel *k,
                                   cg_Stream *stream) {
  const cg_Device *device = stream->device;
  const cg_Driver *cu = device->cu;
  CUcontext popped;
  CUresult code = cu->CtxPushCurrent(device->context);
  if (code) return code;
  if (cu->has_diagnosis)
    cu->StreamSetChecks(cg_queue(stream),
                        device->session->checking && !l->unwatched,
                        l->unwatched ? 0 : device->time_limit);
  code = enqueue(l, k, stream);
  if (!code) cg_note_launch(stream, k->entry.name);
  cu->CtxPopCurrent(&popped);
  return code;
}

static bool launch_grid(const cg_Launch *l, const cg_Kernel *k,
                        cg_Stream *stream, cg_Error *err) {
  cg_Device *device = stream->device;
  if (!cg_usable(device, err)) return false;
  if (cg_plan_is_empty(&l->plan)) {
    cg_end_overwrites(device, false);
    return true;
  }
  cg_Graph *recording = device->session->recording;
  if (recording
          ? !cg_hold_launch(recording, k->module, err)
          : k->module->variables && !cg_touch_variables(k->module, stream, err))
    return false;
  cg_before_kernel(stream);
  CUresult code = enqueue_in_context(l, k, stream);
  cg_end_overwrites(device, !code);
  return !code || cg_check(device, code,
                           cg_text("launch '%s'", k->entry.name).text, err);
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

static int64_t count_blocks(const cg_Plan *plan) {
  return plan->grid[0] * plan->grid[1] * plan->grid[2];
}

static bool launch_box(const cg_Launch *l, const cg_Kernel *k,
                       const cg_Place *place, cg_Stream *stream,
                       cg_Error *err) {
  memcpy(k->slots[k->nparams - 1], place, k->params[k->nparams - 1].size);
  return launch_grid(l, k, stream, err);
}

/* An address that came as a number has no known bounds, unless it is null. */
static cg_Reach bounds_of(const cg_Kernel *k, const ptx_Bound *b) {
  size_t at = k->params[b->param].offset + b->offset;
  cg_Reach r = k->reaches[at / 8];
  CUdeviceptr address = 0;
  if (at + sizeof address <= k->size)
    memcpy(&address, k->values + at, sizeof address);
  if (address && !r.end) r = (cg_Reach){PTX_LOWEST, PTX_HIGHEST};
  if (address & (b->align - 1)) r.first += PTX_MISALIGNED;
  r.end -= b->slack;
  return r;
}

static bool fill_hidden(const cg_Kernel *k, const cg_Code *code,
                        cg_Stream *stream, cg_Error *err) {
  const cg_Failures *f = cg_failures(stream, err);
  if (!f) return false;
  ptx_Context *context = k->slots[k->nparams];
  cg_Reach *bounds = (cg_Reach *)(context + 1);
  const ptx_Bound *wanted =
      ptx_bounds(code->checked->rewritten) + code->checks->first_bound;
  uint64_t launch = (uint64_t)code->checks->function << 32 |
                    (uint32_t)cg_next_serial(stream->device);
  *context = (ptx_Context){f->slot_address, f->claim, launch,
                           (uintptr_t)&code->checked->messages};
  for (uint32_t i = 0; i < code->checks->nbounds; i++)
    bounds[i] = bounds_of(k, &wanted[i]);
  return true;
}

bool cg_launch(const cg_Launch *l, const cg_Kernel *k, cg_Stream *stream,
               const cg_Blocks *blocks, cg_Error *err) {
  const cg_Code *code = &k->code[stream->device->index];
  if (code->checks && !fill_hidden(k, code, stream, err)) return false;
  if (!k->module->from_lua) return launch_grid(l, k, stream, err);
  const int *limit = stream->device->card->limits.grid;
  cg_Place place = {.messages = (uintptr_t)&k->module->messages};
  memcpy(place.grid, l->plan.grid, sizeof place.grid);
  memcpy(place.extent, l->request.shape.extent, sizeof place.extent);
  if (k->module->messages.size) {
    cg_Failures *f = cg_failures(stream, err);
    if (!f) return false;
    place.slot = f->slot_address;
    place.claim = f->claim;
    place.serial = cg_next_serial(stream->device);
  }
  cg_Blocks left = blocks ? *blocks : (cg_Blocks){0, count_blocks(&l->plan)};
  if (left.count == count_blocks(&l->plan) && fits(place.grid, limit))
    return launch_box(l, k, &place, stream, err);
  for (cg_Launch part = *l; left.count > 0;) {
    find_box(place.grid, limit, left.first, left.count, place.origin,
             part.plan.grid);
    if (!launch_box(&part, k, &place, stream, err)) return false;
    left.first += count_blocks(&part.plan);
    left.count -= count_blocks(&part.plan);
  }
  return true;
}
