/* The marks of undefined values: how they are made, kept and reported. */
#include <string.h>

#include "cpu/run/undefined.h"

cpu_Mark cpu_new_mark(cpu_Launch *l, const cpu_Op *op, uint32_t flags) {
  l->has_marks = true;
  return (uint32_t)(op - l->program->ops) << CPU_OP_SHIFT | flags;
}

void cpu_use_value(cpu_Warp *w, uint32_t lane, cpu_Mark mark) {
  cpu_Launch *l = w->launch;
  /* After an unset read, the other warps get their turn to show a race. */
  if (!mark || l->suspicion->code) return;
  const ptx_Instruction *origin = l->program->ops[mark >> CPU_OP_SHIFT].source;
  cg_append(l->report, "used an undefined value: it was ");
  if (mark & CPU_SHUFFLED)
    cg_append(l->report, "shuffled from lane %u, which took no part,",
              mark & CPU_LANE_BITS);
  else
    cg_append(l->report, "read from memory that nothing wrote");
  cg_append(l->report, "\n  at ");
  cpu_say_where(l->report, l->program, origin);
  cpu_say_line(l->report, l->program, origin->line);
  cg_append(l->report, "\n  and used");
  cpu_raise(w, lane, CU_LAUNCH_FAILED);
}

void cpu_set_mark(cpu_Launch *l, cpu_Frame *frame, const cpu_Operand *o,
                  uint32_t lane, cpu_Mark mark) {
  if (o->kind != CPU_REGISTER || !(mark || frame->marks)) return;
  if (!frame->marks)
    frame->marks =
        cpu_own(l, frame->function->nregisters * sizeof *frame->marks);
  frame->marks[o->index][lane] = mark;
}

static size_t marks_in(const cpu_Region *r) {
  return r->stride ? CPU_LANES * r->stride : r->size;
}

static cpu_Mark read_marks(const cpu_Region *r, uint32_t lane, uint64_t offset,
                           size_t size) {
  cpu_Mark mark = 0;
  for (size_t i = 0; r->marks && !mark && i < size; i++)
    mark = r->marks[lane * r->stride + offset + i];
  return mark;
}

static void write_marks(cpu_Launch *l, cpu_Region *r, uint32_t lane,
                        uint64_t offset, size_t size, cpu_Mark mark) {
  if (mark && !r->marks) r->marks = cpu_own(l, marks_in(r) * sizeof *r->marks);
  for (size_t i = 0; r->marks && i < size; i++)
    r->marks[lane * r->stride + offset + i] = mark;
}

void cpu_unmark_region(cpu_Region *r) {
  if (r->marks) memset(r->marks, 0, marks_in(r) * sizeof *r->marks);
}

void cpu_unmark_frame(cpu_Frame *frame) {
  const cpu_Function *f = frame->function;
  if (frame->marks)
    memset(frame->marks, 0, f->nregisters * sizeof *frame->marks);
  for (uint32_t i = 0; i < f->nwindows; i++)
    cpu_unmark_region(&frame->windows[i]);
}

static void mark_load(const cpu_Access *x, uint32_t lane, uint64_t offset,
                      const uint8_t *written) {
  cpu_Warp *w = x->warp;
  size_t size = x->width / w->op->nout;
  for (uint32_t k = 0; k < w->op->nout; k++) {
    cpu_Mark mark = read_marks(x->region, lane, offset + k * size, size);
    if (written && x->need != CPU_PATCHED &&
        !memchr(written + k * size, 1, size))
      mark = cpu_new_mark(w->launch, w->op, CPU_UNSET | CPU_AS_LOADED);
    cpu_set_mark(w->launch, w->frame, &w->op->args[k], lane, mark);
  }
}

static void mark_store(const cpu_Access *x, uint32_t lane, uint64_t offset) {
  cpu_Warp *w = x->warp;
  cpu_Region *r = x->region;
  size_t size = x->unit < 8 ? x->unit : 8;
  for (uint32_t k = 0; k < x->width / size; k++) {
    cpu_Mark mark = cpu_mark_of(w->frame, &w->op->args[1 + k], lane);
    if (r->kind == CPU_BLOCKWIDE || r->kind == CPU_PRIVATE)
      write_marks(w->launch, r, lane, offset + k * size, size, mark);
    else if (!(mark & CPU_AS_LOADED))
      cpu_use_value(w, lane, mark);
  }
}

void cpu_mark_access(const cpu_Access *x, uint32_t lane, uint64_t offset,
                     const uint8_t *written) {
  cpu_Warp *w = x->warp;
  cpu_Role role = w->op->code->role;
  if (role == CPU_LOADS)
    mark_load(x, lane, offset, written);
  else if (role == CPU_STORES || role == CPU_PASSES)
    mark_store(x, lane, offset);
  else if (x->how & CPU_READS)
    cpu_use_value(w, lane, read_marks(x->region, lane, offset, x->width));
  else
    write_marks(w->launch, x->region, lane, offset, x->width, 0);
}

void cpu_mark_passed(cpu_Warp *w, uint32_t lane, const cpu_Operand *from,
                     cpu_Frame *frame, const cpu_Operand *to) {
  const cpu_Region *slots = w->frame->windows;
  cpu_Mark mark = from->kind == CPU_SLOT
                      ? read_marks(slots, lane, from->value, from->index)
                      : cpu_mark_of(w->frame, from, lane);
  if (!frame) {
    cpu_use_value(w, lane, mark);
  } else if (to->kind != CPU_SLOT) {
    cpu_set_mark(w->launch, frame, to, lane, mark);
  } else {
    for (uint32_t i = 0; i < to->index; i++) {
      if (from->kind == CPU_SLOT)
        mark =
            i < from->index ? read_marks(slots, lane, from->value + i, 1) : 0;
      write_marks(w->launch, frame->windows, lane, to->value + i, 1, mark);
    }
  }
}
