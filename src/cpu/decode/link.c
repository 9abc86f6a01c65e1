/* Makes a kernel of an entry, by finding all the functions that it may call and
 * the shared memory that they use. */
#include <stdio.h>
#include <stdlib.h>

#include "cpu/program.h"

typedef struct {
  const cpu_Program *program;
  const cpu_Function **queue;
  bool *queued;
  unsigned count;
  bool through_pointers;
  const cpu_Piece *shared[CPU_SMALL_WINDOWS];
} Search;

static void reach(Search *s, const cpu_Function *f) {
  if (s->queued[f->ptx->id]) return;
  s->queued[f->ptx->id] = true;
  s->queue[s->count++] = f;
}

static void follow(Search *s, const cpu_Function *f) {
  for (const cpu_Use *use = f->uses; use; use = use->next)
    if (use->callee)
      reach(s, use->callee);
    else
      s->shared[use->shared->window] = use->shared;
  if (!f->calls_pointers || s->through_pointers) return;
  s->through_pointers = true;
  for (unsigned i = 0; i < s->program->ptx->nfunctions; i++) {
    const cpu_Function *other = &s->program->functions[i];
    if (other->is_pointed_to && !other->ptx->is_entry) reach(s, other);
  }
}

static void refuse(const cpu_Program *program, const ptx_Instruction *in,
                   cpu_Report *report) {
  const char *kind = cpu_left_out(in->opcode->text);
  report->code = CU_NOT_SUPPORTED;
  cg_append(report,
            "the CPU device does not run the %s instruction '%.100s', at ",
            kind ? kind : "post-sm_90", in->opcode->text);
  cpu_say_where(report, program, in);
  cg_append(report, "; this kernel needs a GPU");
  cpu_say_line(report, program, in->line);
}

static cpu_Kernel *gather(Search *s, const cpu_Function *f,
                          cpu_Report *report) {
  size_t bytes = 0;
  size_t limit =
      s->program->ptx->one_target ? CPU_MAX_SHARED : CPU_MAX_STATIC_SHARED;
  uint32_t windows = CPU_DYNAMIC_WINDOW + 1;
  reach(s, f);
  for (unsigned i = 0; i < s->count; i++) {
    if (s->queue[i]->refused) {
      refuse(s->program, s->queue[i]->refused, report);
      return NULL;
    }
    follow(s, s->queue[i]);
  }
  for (uint32_t i = 0; i < CPU_SMALL_WINDOWS; i++)
    if (s->shared[i]) {
      bytes += i < CPU_FIRST_SHARED ? 0 : s->shared[i]->size;
      windows = i + 1;
    }
  if (bytes > limit) {
    report->code = CU_INVALID_PTX;
    cg_append(report,
              "it has %zu bytes of static shared memory, past the limit of %zu",
              bytes, limit);
    return NULL;
  }
  cpu_Kernel *k =
      ptx_allocate(s->program->ptx, sizeof *k + windows * sizeof(cpu_Piece));
  if (!k) return NULL;
  *k = (cpu_Kernel){.program = s->program,
                    .function = f,
                    .shared = (cpu_Piece *)(k + 1),
                    .shared_windows = windows,
                    .static_shared = bytes};
  if (bytes < CPU_MAX_STATIC_SHARED)
    k->max_dynamic_shared = CPU_MAX_STATIC_SHARED - bytes;
  for (uint32_t i = 0; i < windows; i++)
    if (s->shared[i]) k->shared[i] = *s->shared[i];
  snprintf(k->label, sizeof k->label, "%s", f->ptx->name->text);
  return k;
}

cpu_Kernel *cpu_kernel_link(const cpu_Program *program, const cpu_Function *f,
                            cpu_Report *report) {
  *report = (cpu_Report){.code = CU_OUT_OF_MEMORY};
  if (f->ptx->has_clusters) {
    report->code = CU_NOT_SUPPORTED;
    cg_append(report,
              "the CPU device does not run clusters of blocks, at %s:%d; "
              "this kernel needs a GPU",
              program->label, f->ptx->line);
    return NULL;
  }
  unsigned count = program->ptx->nfunctions;
  Search s = {.program = program,
              .queue = calloc(count, sizeof(cpu_Function *)),
              .queued = calloc(count, sizeof(bool))};
  cpu_Kernel *k = s.queue && s.queued ? gather(&s, f, report) : NULL;
  free(s.queue);
  free(s.queued);
  return k;
}
