/* Patching a step for a call, and queueing it. */
#include "ops/step.h"

#include <string.h>

#include "kernel/launch.h"

static bool patch_number(const cg_Step *step, const cg_Patch *patch, cg_Call *c,
                         cg_Error *err) {
  void *slot = step->variant->kernel->slots[patch->slot];
  bool plain = patch->dtype == CG_UNTYPED;
  bool integer = step->variant->integer[patch->slot];
  cg_Value v = c->numbers[patch->source];
  if (plain
          ? cg_pack_number(v, integer, slot)
          : (patch->fits == patch->dtype || cg_encode(patch->fits, v, slot)) &&
                cg_encode(patch->dtype, v, slot))
    return true;
  if (patch->bound * cg_widen(v) > 0) {
    /* No element reaches this bound, so the dtype's end does as well. */
    cg_encode_end(patch->dtype, patch->bound > 0, slot);
    return true;
  }
  c->refused = patch->source + 1;
  c->advice = plain ? cg_number_advice(integer)
                    : "; a plain number takes the array's dtype, so widen that "
                      "with astype";
  return cg_fail(err, "%s",
                 plain ? cg_number_wanted(integer)
                       : cg_dtype_text(patch->fits).text);
}

static bool multiply(const cg_Step *step, const cg_Call *c, cg_Error *err) {
  CUdeviceptr address[3];
  for (int i = 0; i < 3; i++)
    address[i] =
        c->addresses[step->patches[i].source] + step->patches[i].offset;
  return cg_multiply(c->device, &step->product, address, err);
}

bool cg_run_step(const cg_Step *step, cg_Call *c, cg_Error *err) {
  if (!step->kernel) return multiply(step, c, err);
  if (step->kernel->closed) return cg_fail(err, "the kernel was collected");
  const cg_Kernel *k = step->variant->kernel;
  memcpy(k->values, step->values, k->size);
  for (const cg_Patch *p = step->patches; p < step->patches + step->npatches;
       p++)
    if (p->source == CG_FROM_SITE)
      *(uint64_t *)k->slots[p->slot] = c->site;
    else if (!p->is_number)
      *(CUdeviceptr *)k->slots[p->slot] = c->addresses[p->source] + p->offset;
    else if (!patch_number(step, p, c, err))
      return false;
  return cg_launch(&step->launch, k, cg_stream_on(c->device), NULL, err);
}
