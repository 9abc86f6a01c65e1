/* Filling in a step for a call, and queueing it. */
#include "ops/step.h"

#include "kernel/launch.h"
#include "libs/jobs/routine.h"

void cg_fill_layout(const cg_Blank *b, const int64_t *sizes, cg_Layout *l) {
  l->shape.rank = b->rank;
  for (int i = 0; i < b->rank; i++) {
    l->shape.extent[i] = sizes[b->extent[i]];
    l->stride[i] = sizes[b->stride[i]];
  }
}

/* A count that fits takes 32 bits, which tells the compiler its range. */
static cg_Dtype count_dtype(int64_t count) {
  return count >= INT32_MIN && count <= INT32_MAX ? CG_I32 : CG_I64;
}

static void set_grid(cg_Step *step, const int64_t *sizes) {
  step->launch.plan.grid[0] =
      (sizes[step->threads] + CG_STEP_BLOCK - 1) / CG_STEP_BLOCK;
}

/* Every source is aligned, so an array's offset can stand for its address. */
static cg_Facts sign(cg_Signature *s, const cg_Blank *b, const int64_t *sizes) {
  if (b->kind == CG_COUNT_BLANK)
    return cg_sign_scalar(count_dtype(sizes[b->size]));
  if (b->kind == CG_ADDRESS_BLANK) return cg_sign_scalar(CG_U64);
  if (b->kind == CG_NUMBER_BLANK)
    return b->dtype == CG_UNTYPED
               ? cg_sign_number((cg_Value){CG_FLOAT, .f = 0}, 0)
               : cg_sign_scalar(b->dtype);
  cg_Layout layout;
  cg_fill_layout(b, sizes, &layout);
  return cg_sign_array(s, b->dtype, &layout, (uint64_t)sizes[b->size]);
}

/* Whether a blank is a steady operand, which no step of the call writes. */
static bool is_steady(const cg_Blank *b, const cg_Call *c) {
  if (b->kind != CG_ARRAY_BLANK || b->source >= c->count) return false;
  const cg_Storage *s = c->arrays[b->source]->storage;
  const cg_Array *out = c->arrays[CG_FROM_OUT];
  for (int i = 0; c->written >> i; i++)
    if (c->written >> i & 1 && c->arrays[i]->storage == s) return false;
  return s && !(out && out->storage == s) && cg_is_steady(s);
}

/* A finalizer may have recorded a write since the variant was found. */
static bool is_stale(const cg_Step *step, const cg_Variant *v,
                     const cg_Call *c) {
  for (int i = 0; i < step->count; i++)
    if (v->signature.facts[i].steady && v->relevant[i].steady &&
        !is_steady(&step->blanks[i], c))
      return true;
  return false;
}

const cg_Variant *cg_match_step(cg_Signature *s, cg_Step *step,
                                const cg_Call *c) {
  set_grid(step, c->sizes);
  cg_sign_launch(s, step->kernel, step->launch.device, &step->launch);
  s->count = step->count;
  s->layout = 0;
  for (int i = 0; i < s->count; i++)
    s->facts[i] = sign(s, &step->blanks[i], c->sizes);
  for (int i = 0; s->overlaps && i < s->count; i++)
    s->facts[i].steady = is_steady(&step->blanks[i], c);
  return cg_find_variant(step->kernel, s, false);
}

static bool pack_number(const cg_Blank *b, bool integer, cg_Call *c, void *slot,
                        cg_Error *err) {
  bool plain = b->dtype == CG_UNTYPED;
  cg_Value v = c->numbers[b->source];
  if (plain ? cg_pack_number(v, integer, slot)
            : (b->fits == b->dtype || cg_encode(b->fits, v, slot)) &&
                  cg_encode(b->dtype, v, slot))
    return true;
  if (b->bound * cg_widen(v) > 0) {
    /* No element reaches this bound, so the dtype's end does as well. */
    cg_encode_end(b->dtype, b->bound > 0, slot);
    return true;
  }
  c->refused = b->source + 1;
  c->advice = plain ? cg_number_advice(integer)
                    : "; a plain number takes the array's dtype, so widen that "
                      "with astype";
  return cg_fail(err, "%s",
                 plain ? cg_number_wanted(integer)
                       : cg_dtype_text(b->fits).text);
}

bool cg_check_step(const cg_Step *step, const cg_Variant *v, cg_Call *c,
                   cg_Error *err) {
  uint64_t slot[2];
  for (int i = 0; i < step->count; i++) {
    const cg_Blank *b = &step->blanks[i];
    if (b->kind == CG_NUMBER_BLANK && b->source < CG_FROM_OUT &&
        (v || b->dtype != CG_UNTYPED) &&
        !pack_number(b, v && v->integer[i], c, slot, err))
      return false;
  }
  return true;
}

static CUdeviceptr address_of(const cg_Blank *b, const cg_Call *c) {
  return c->addresses[b->source] + (CUdeviceptr)c->sizes[b->size];
}

static bool pack(const cg_Blank *b, bool integer, cg_Call *c, void *slot,
                 cg_Error *err) {
  if (b->kind == CG_ARRAY_BLANK) {
    cg_Layout layout;
    cg_fill_layout(b, c->sizes, &layout);
    cg_pack_array(address_of(b, c), &layout, slot);
  } else if (b->kind == CG_COUNT_BLANK) {
    int64_t count = c->sizes[b->size];
    if (count_dtype(count) == CG_I32)
      *(int32_t *)slot = (int32_t)count;
    else
      *(int64_t *)slot = count;
  } else if (b->kind == CG_ADDRESS_BLANK) {
    *(CUdeviceptr *)slot = address_of(b, c);
  } else if (b->source == CG_FROM_SITE) {
    *(uint64_t *)slot = c->site;
  } else {
    return pack_number(b, integer, c, slot, err);
  }
  return true;
}

/* A count stands for an array that the job does not have. */
static void fill_job(cg_Job *job, const cg_Step *step, const cg_Call *c,
                     bool has_addresses) {
  *job = (cg_Job){.routine = step->routine, .option = step->option};
  for (int i = 0; i < step->count; i++) {
    const cg_Blank *b = &step->blanks[i];
    if (b->kind != CG_ARRAY_BLANK) continue;
    job->arrays[i].dtype = b->dtype;
    cg_fill_layout(b, c->sizes, &job->arrays[i].layout);
    if (has_addresses) job->arrays[i].address = address_of(b, c);
  }
}

bool cg_prepare_step(const cg_Step *step, const cg_Call *c, size_t *work,
                     cg_Error *err) {
  cg_Job job;
  fill_job(&job, step, c, false);
  return cg_prepare_job(step->launch.device, &job, work, err);
}

bool cg_run_step(cg_Step *step, const cg_Variant *v, cg_Call *c,
                 cg_Error *err) {
  if (!step->kernel) {
    cg_Job job;
    fill_job(&job, step, c, true);
    return cg_run_job(c->device, &job, err);
  }
  if (step->kernel->closed) return cg_fail(err, "the kernel was collected");
  cg_Kernel *k = v->kernel;
  cg_Launch *launch = &step->launch;
  if (launch->fitted != k && !cg_launch_fit(launch, k, v->shared, err))
    return false;
  for (int i = 0; i < step->count; i++)
    if (!pack(&step->blanks[i], v->integer[i], c, k->slots[i], err))
      return false;
  set_grid(step, c->sizes); /* A finalizer may have run this step meanwhile. */
  launch->in_turn = k->overlaps && is_stale(step, v, c);
  return cg_launch(launch, k, cg_stream_on(c->device), NULL, err);
}
