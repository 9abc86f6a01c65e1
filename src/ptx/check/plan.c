/* Decides what a function needs: which accesses share a test, which loops must
 * look out for a failure, and what cannot be checked. */
#include "ptx/check/rewriter.h"
#include "ptx/opcode.h"

unsigned ptx_add_note(ptx_Rewriter *r, ptx_Note note) {
  ptx_add_bytes(&r->notes, &note, sizeof note);
  return (unsigned)(r->notes.size / sizeof note);
}

ptx_Plan *ptx_plan_of(const ptx_Rewriter *r, const ptx_Step *step) {
  const ptx_Graph *callee = ptx_called(r->flow, step);
  return callee ? &r->plans[callee->function->id] : NULL;
}

static ptx_Note note_at(const ptx_Graph *g, const ptx_Step *step,
                        ptx_NoteKind kind) {
  return (ptx_Note){.kind = kind,
                    .function = g->function->id,
                    .index = (uint32_t)(step - g->steps)};
}

/* The widest access of a test must settle the alignment of all. */
static bool may_join(const ptx_Test *t, const ptx_Access *a, int64_t offset) {
  unsigned narrower = a->width < t->align ? a->width : t->align;
  return t->access.space == a->space && (offset - t->anchor) % narrower == 0 &&
         t->access.address->fact.base == a->address->fact.base;
}

static void join(ptx_Rewriter *r, ptx_Test *t, const ptx_Access *a,
                 int64_t offset, ptx_Note note) {
  const ptx_Base *base = a->address->fact.base;
  ptx_Member *m = *t->last = ptx_take(r->flow, 1, sizeof *m);
  t->last = &m->next;
  if (a->need & PTX_WRITES) note.kind = PTX_STORE_NOTE;
  if (a->need & PTX_WRITES && base && base->variable &&
      base->variable->space == PTX_CONST)
    note.kind = PTX_CONSTANT_NOTE, t->is_doomed = true;
  note.width = (uint8_t)a->width;
  note.unit = (uint8_t)a->unit;
  note.offset = (int32_t)offset;
  m->note = note;
  if (offset < t->low) t->low = offset;
  if (offset + a->width > t->high) t->high = offset + a->width;
  if (a->width > t->align) t->align = a->width, t->anchor = offset;
}

/* An access that is sure to happen joins an earlier test if it can. */
static ptx_Test *test_for(ptx_Rewriter *r, ptx_Plan *plan, const ptx_Step *step,
                          const ptx_Access *a, ptx_Test **open,
                          unsigned segment) {
  bool is_sure =
      !step->guard && !a->length && !a->lanes && !a->axes && !r->lingers;
  ptx_Test *t = is_sure && *open && (*open)->segment == segment ? *open : NULL;
  int64_t offset = a->displacement;
  if (t) offset += a->address->offset - t->access.address->offset;
  if (!t || a->address->kind == PTX_PLACE || !may_join(t, a, offset)) {
    t = ptx_take(r->flow, 1, sizeof *t);
    offset = a->displacement;
    *t = (ptx_Test){
        step, *a, offset, offset, .last = &t->members, .segment = segment};
    if (is_sure) *open = t;
  }
  join(r, t, a, offset, note_at(plan->graph, step, PTX_LOAD_NOTE));
  return t;
}

static bool ends_segment(const ptx_Step *step) {
  return step->op->jumps || step->callee || step->op->verb == PTX_TRAP ||
         step->op->is_barrier;
}

static void plan_tests(ptx_Rewriter *r, ptx_Plan *plan) {
  const ptx_Graph *g = plan->graph;
  ptx_Test **open = ptx_take(r->flow, g->nvalues, sizeof(ptx_Test *));
  ptx_Extra *extra = plan->extras;
  unsigned segment = 0;
  for (const ptx_Step *step = g->steps; step->in; step++, extra++) {
    ptx_Access accesses[2];
    int count = ptx_accesses(step, accesses);
    segment += step->is_target || ends_segment(step);
    for (int i = 0; i < count; i++) {
      const ptx_Access *a = &accesses[i];
      if (ptx_is_safe(a)) continue;
      if (ptx_is_traced(a))
        extra->tests[i] =
            test_for(r, plan, step, a, &open[a->address->root->id], segment);
      else
        extra->is_untraced = true;
    }
  }
}

/* The launch can test a pointer's alignment once for all, if no offset from it
 * is less aligned than the narrowest access. */
static void fit_base(ptx_Base *base, const ptx_Test *t, bool is_kernel) {
  unsigned align = ptx_known_alignment(t);
  if (t->align < align) align = t->align;
  if (!is_kernel || base->need & PTX_HANDS_ON || t->access.axes) align = 1;
  if (!base->align || align < base->align) base->align = align;
  if (!base->slack) base->slack = t->members->note.width;
}

static void number_test(ptx_Rewriter *r, ptx_Test *t, bool is_kernel) {
  ptx_Base *base = t->access.address->fact.base;
  if (base) fit_base(base, t, is_kernel);
  for (ptx_Member *m = t->members; m; m = m->next) {
    m->note.has_next = m->next != NULL;
    unsigned number = ptx_add_note(r, m->note);
    if (!t->site) t->site = number;
  }
}

static bool may_wait(const ptx_Rewriter *r, const ptx_Step *step) {
  const ptx_Plan *callee = ptx_plan_of(r, step);
  return callee ? callee->may_wait || !callee->extras : step->op->may_wait;
}

/* A loop that compares a counter ends without help from other threads. */
static bool is_counted(const ptx_Step *branch) {
  const ptx_Value *guard = branch->guard;
  if (!guard || guard->kind != PTX_RESULT ||
      guard->step->op->verb != PTX_SETP || guard->step->args[2])
    return false;
  const ptx_Value *v = guard->step->args[0];
  return v && v->reg && v->root == v->reg->entry && v->offset != 0;
}

/* Finds the loops that must look out for a failure, and those with no other
 * branch, whose tests may be hoisted. It is enough to look at the jumps back,
 * since each step of any cycle lies between such a jump and its target. */
static void plan_loops(ptx_Rewriter *r, ptx_Plan *plan) {
  const ptx_Step *steps = plan->graph->steps, *waits = NULL, *straight = NULL;
  for (const ptx_Step *step = steps; step->in; step++) {
    ptx_Extra *extra = &plan->extras[step - steps];
    const ptx_Step *target =
        step->label ? steps + step->label->position : steps;
    if (may_wait(r, step)) waits = step;
    if (step->is_target) straight = step;
    if (step == waits || step->callee || step->op->verb == PTX_TRAP ||
        (straight && step != straight && step->declares == straight->in->scope))
      straight = NULL;
    if (!step->op->jumps) continue;
    bool goes_back =
        step->label ? target <= step : ptx_is(step->op->text, "brx");
    extra->polls = goes_back && ((waits && waits >= target) || r->lingers) &&
                   !is_counted(step);
    plan->polls |= extra->polls;
    if (goes_back && target == straight && step->label &&
        step->in->scope == target->in->scope)
      plan->extras[target - steps].loop_end = step;
    /* The test of a loop may also jump out of it, just before the jump back. */
    if (goes_back || !step->label || !step[1].in || step[1].in->guard ||
        !step[1].label)
      straight = NULL;
  }
  plan->may_wait = waits != NULL;
}

static bool is_group_product(const ptx_Step *step) {
  return ptx_is(step->op->text, "wgmma") &&
         ptx_has(step->op->text, "mma_async");
}

/* bar.sync and bar.arrive name a barrier, and bar.red has two more operands. */
bool ptx_counts_threads(const ptx_Graph *g) {
  for (const ptx_Step *step = g->steps; step->in; step++) {
    const char *text = step->op->text;
    int count = 0;
    if (is_group_product(step)) return true;
    if (!step->op->is_barrier) continue;
    for (const ptx_Operand *op = step->in->operands; op; op = op->next) count++;
    if (count > (ptx_has(text, "red") ? 3 : 1)) return true;
  }
  return false;
}

void ptx_plan(ptx_Rewriter *r, ptx_Plan *plan) {
  const ptx_Graph *g = plan->graph;
  plan->extras = ptx_take(r->flow, g->function->length + 1, sizeof(ptx_Extra));
  plan->may_wait = true; /* So it seems to a recursive call. */
  plan_tests(r, plan);
  plan_loops(r, plan);
  bool needs = g->function->is_entry || g->nslots > 0;
  ptx_Extra *extra = plan->extras;
  for (const ptx_Step *step = g->steps; step->in; step++, extra++) {
    const ptx_Plan *callee = ptx_plan_of(r, step);
    for (int i = 0; i < 2; i++)
      if (extra->tests[i] && !extra->tests[i]->site)
        number_test(r, extra->tests[i], g->function->is_entry);
    if (step->op->verb == PTX_TRAP)
      extra->site = ptx_add_note(r, note_at(g, step, PTX_TRAP_NOTE));
    if (ptx_is_assertion(step))
      extra->site = ptx_add_note(r, note_at(g, step, PTX_ASSERTION_NOTE));
    needs |= extra->site || extra->polls || extra->tests[0] ||
             extra->tests[1] ||
             (callee && (callee->is_checked || !callee->extras));
    if (callee) extra->site = ptx_add_note(r, note_at(g, step, PTX_CALL_NOTE));
  }
  plan->is_checked = needs;
}

static void add_gap(ptx_Gaps *gaps, int line, ptx_Reason reason) {
  for (unsigned i = 0; i < gaps->count; i++)
    if (gaps->list[i].line == line) return;
  if (gaps->count == PTX_MOST_GAPS) {
    gaps->has_more = true;
    return;
  }
  gaps->list[gaps->count].line = line;
  gaps->list[gaps->count++].reason = reason;
}

static void gaps_of_call(ptx_Rewriter *r, ptx_Gaps *gaps,
                         const ptx_Step *step) {
  const ptx_Plan *callee = ptx_plan_of(r, step);
  int line = step->in->line;
  if (callee ? callee->is_plain && callee->is_checked : !ptx_is_builtin(step)) {
    add_gap(gaps, line, PTX_UNCHECKED_CALLEE);
    return;
  }
  if (!callee) return;
  for (const ptx_Base *b = callee->graph->bases; b && b->slot; b = b->next) {
    const ptx_Value *v = ptx_actual(step, b->param, b->offset);
    bool is_known = v && (v->fact.sort == PTX_POINTER || ptx_is_null(v->fact));
    if (!is_known && b->need & (PTX_READS | PTX_WRITES))
      add_gap(gaps, line, PTX_UNTRACED_ARGUMENT);
  }
  for (unsigned i = 0; i < callee->gaps.count; i++)
    add_gap(gaps, callee->gaps.list[i].line, callee->gaps.list[i].reason);
  gaps->has_more |= callee->gaps.has_more;
}

void ptx_find_gaps(ptx_Rewriter *r, ptx_Plan *plan) {
  const ptx_Graph *g = plan->graph;
  const ptx_Extra *extra = plan->extras;
  for (const ptx_Base *b = g->bases; b; b = b->next)
    if (b->need && !b->variable && !b->slot)
      add_gap(&plan->gaps, g->function->line, PTX_NO_ROOM);
  for (const ptx_Step *step = g->steps; step->in; step++, extra++) {
    ptx_Access a[2];
    if (step->callee) gaps_of_call(r, &plan->gaps, step);
    if (is_group_product(step)) /* Its descriptors are not followed. */
      add_gap(&plan->gaps, step->in->line, PTX_UNKNOWN_ACCESS);
    if (extra->is_untraced && ptx_accesses(step, a))
      add_gap(&plan->gaps, step->in->line,
              a->width ? PTX_UNTRACED : PTX_UNKNOWN_ACCESS);
  }
}
