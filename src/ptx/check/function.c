/* Writes a checked function, which is its own text with code put in between. */
#include "base/os.h"
#include "ptx/check/rewriter.h"
#include "ptx/opcode.h"
#include "ptx/subset.h"

/* How often a loop looks whether another thread has failed, and then ends.
 * Where threads linger, one that ends may leave others at a barrier, so it is
 * rare. */
enum { TRIPS_BETWEEN_POLLS = 1 << 8, TRIPS_IF_LINGERING = 1 << 20 };

static void copy_to(ptx_Writer *w, const char *place) {
  ptx_copy(w->out, w->done, place);
  w->done = place;
}

static void skip_to(ptx_Writer *w, const char *place) {
  ptx_keep_lines(w->done, place, w->out);
  w->done = place;
}

static void poll(ptx_Writer *w) {
  int trips = w->rewriter->lingers ? TRIPS_IF_LINGERING : TRIPS_BETWEEN_POLLS;
  ptx_emit_context(w);
  ptx_emit(w,
           "add.u32 %%$spins, %%$spins, 1; and.b32 %%$t, %%$spins, %d; "
           "setp.eq.u32 %%$p, %%$t, 0; "
           "@%%$p ld.volatile.global.u32 %%$t, [%%$claim]; "
           "cvt.u32.u64 %%$u, %%$launch; "
           "setp.eq.and.u32 %%$p, %%$t, %%$u, %%$p; @%%$p exit; ",
           trips - 1);
}

/* The arguments of __assertfail are a text, a file, a line and a function. */
static void fail_assertion(ptx_Writer *w, const ptx_Step *step, unsigned site) {
  static const char *const moves[] = {"cvt.u64.u32 %$from", "cvt.u64.u32 %$to",
                                      NULL, "mov.u32 %$what"};
  unsigned spare = ptx_spare_bounds(w, PTX_MOST_PENDING);
  for (unsigned i = 0; i < 4; i++) {
    const ptx_Value *v = ptx_actual(step, i, 0);
    if (moves[i]) {
      ptx_put_bounds(w, "", spare, v);
      ptx_emit(w, "%s, %%$name%u; ", moves[i], spare);
      continue;
    }
    if (v && v->source) v = v->source;
    bool fits = v && (v->reg ? v->reg->size == 4 &&
                                   v->reg->depth <= step->in->scope->depth
                             : v->kind == PTX_LITERAL);
    ptx_emit(w, "mov.b32 %%$t, %s; cvt.u64.u32 %%$address, %%$t; ",
             fits ? ptx_spell(w, v) : "0");
  }
  ptx_emit_failure(w, ptx_guard(w, step), site);
}

static void call_checked(ptx_Writer *w, const ptx_Step *step,
                         const ptx_Graph *callee, unsigned site) {
  const ptx_Operand *list = step->callee->next;
  const char *place = step->in->end - 1;
  ptx_emit_context(w);
  ptx_emit(w, "shl.b64 %%$more, %%$calls, %d; or.b64 %%$more, %%$more, %u; ",
           PTX_CALL_BITS, site >> PTX_CALL_BITS ? 0 : site);
  for (const ptx_Base *b = callee->bases; b && b->slot; b = b->next)
    ptx_put_bounds(w, "", ptx_spare_bounds(w, PTX_MOST_PENDING + b->slot),
                   ptx_actual(step, b->param, b->offset));
  while (list && place > step->in->unguarded && *place != ')') place--;
  copy_to(w, place);
  ptx_emit(w, "%s%%$slot, %%$claim, %%$launch, %%$messages, %%$more",
           !list         ? ", ("
           : list->items ? ", "
                         : "");
  for (unsigned slot = 1; slot <= callee->nslots; slot++) {
    unsigned n = ptx_spare_bounds(w, PTX_MOST_PENDING + slot);
    ptx_emit(w, ", %%$first%u, %%$last%u, %%$name%u", n, n, n);
  }
  if (!list) ptx_emit(w, ")");
}

static bool is_read(const ptx_Step *step, const ptx_Register *reg) {
  for (int i = 0; i < PTX_ARGS && step->args[i]; i++)
    if (step->args[i]->reg == reg || step->args[i]->kind == PTX_UNKNOWN)
      return true;
  return false;
}

/* A load depends on its own test, and a write on all that are pending. */
static void predicate(ptx_Writer *w, const ptx_Step *step,
                      const ptx_Test *test) {
  const ptx_Operand *guard = step->in->guard;
  bool loads = step->op->verb == PTX_LD;
  if (loads ? !test || !test->pending : w->npending == 0) return;
  const char *passed =
      loads ? ptx_format(w, "%%$ok%d", test->pending - 1) : w->all;
  if (guard)
    ptx_emit(w, "%s.pred %%$p, %s; and.pred %%$p, %%$p, %s; ",
             guard->mark ? "not" : "mov", guard->name->text, passed);
  /* Otherwise its registers would seem to be in use from the very start. */
  for (const ptx_Value *v = step->results; v && !guard; v = v->sibling)
    if (v->reg->name && v->reg->size >= 2 && v->reg->size <= 8 &&
        !is_read(step, v->reg))
      ptx_emit(w, "mov.b%u %s, 0; ", 8 * v->reg->size, v->reg->name);
  ptx_emit(w, "@%s ", guard ? "%$p" : passed);
  skip_to(w, step->in->unguarded);
}

static bool needs_settled(const ptx_Step *step, const ptx_Extra *extra) {
  ptx_Access accesses[2];
  ptx_Verb verb = step->op->verb;
  if (step->op->jumps || step->callee || verb == PTX_TRAP || extra->is_untraced)
    return true;
  if (verb == PTX_OTHER)
    return step->op->is_barrier || ptx_accesses(step, accesses);
  return verb == PTX_ST && step->op->space == PTX_PARAM;
}

static void write_step(ptx_Writer *w, const ptx_Step *step) {
  const ptx_Extra *extra = &w->plan->extras[step - w->graph->steps];
  const ptx_Plan *callee = ptx_plan_of(w->rewriter, step);
  ptx_Verb verb = step->op->verb;
  copy_to(w, step->in->start);
  for (int i = 0; i < 2; i++) {
    ptx_Test *t = extra->tests[i];
    if (t && t->step == step && !t->is_hoisted) ptx_begin_test(w, t);
  }
  /* ptxas would move loads down past a branch of their own, so the jump back
   * of a loop depends on the tests, and they are settled after it. */
  bool loops = step->label && w->graph->steps + step->label->position <= step;
  if (!loops && needs_settled(step, extra)) ptx_settle(w);
  if (extra->polls) poll(w);
  if (verb == PTX_TRAP) {
    ptx_emit(w, "mov.u64 %%$address, 0; mov.u64 %%$from, 0; mov.u64 %%$to, 0; "
                "mov.u32 %%$what, 0; ");
    ptx_emit_failure(w, ptx_guard(w, step), extra->site);
  }
  if (ptx_is_assertion(step)) fail_assertion(w, step, extra->site);
  for (const ptx_Value *v = step->results; v; v = v->sibling)
    ptx_keep_shadow(w, v);
  if (callee && callee->is_checked && !callee->is_plain)
    call_checked(w, step, callee->graph, extra->site);
  if (loops || (verb >= PTX_LD && verb <= PTX_ATOM))
    predicate(w, step, extra->tests[0]);
  if (loops && w->npending) { /* It is no longer '.uni'. */
    ptx_emit(w, "bra %s;", step->label->name->text);
    skip_to(w, step->in->end);
  }
  copy_to(w, step->in->end);
  ptx_end_step(w);
  if (loops || step[1].is_target || !step[1].in) ptx_settle(w);
}

/* Each copy of a loop stands in braces, where it has labels of its own. */
static void write_copy(ptx_Writer *w, const ptx_Step *first,
                       const ptx_Step *last) {
  const char *after = last->label->after;
  bool rolled = os_find_bytes(after, (size_t)(first->in->start - after),
                              "\"nounroll\"", 10);
  ptx_emit(w, PTX_LINE "%d*/ { %s: %s", first->in->line,
           last->label->name->text, rolled ? ".pragma \"nounroll\"; " : "");
  w->done = first->in->start;
  for (const ptx_Step *step = first; step <= last; step++) write_step(w, step);
  ptx_emit(w, " } ");
}

static bool write_twice(ptx_Writer *w, const ptx_Step *first,
                        const ptx_Step *last) {
  const char *slow = ptx_format(w, "$$slow%u", ++w->labels);
  copy_to(w, first->in->start);
  if (!ptx_hoist(w, first, last, slow)) return false;
  write_copy(w, first, last);
  ptx_emit(w, "bra %s_end; %s: ", slow, slow);
  for (ptx_Extra *e = &w->plan->extras[first - w->graph->steps];
       e < &w->plan->extras[last - w->graph->steps]; e++)
    for (int i = 0; i < 2; i++)
      if (e->tests[i]) e->tests[i]->is_hoisted = false;
  write_copy(w, first, last);
  ptx_emit(w, "%s_end: ", slow);
  return true;
}

static void write_body(ptx_Writer *w) {
  const ptx_Step *steps = w->graph->steps;
  for (const ptx_Value *v = w->graph->values; v; v = v->next)
    if (v->kind == PTX_FORMAL) ptx_keep_shadow(w, v);
  for (const ptx_Step *step = steps; step->in; step++) {
    const ptx_Step *last = w->plan->extras[step - steps].loop_end;
    if (last && write_twice(w, step, last))
      step = last;
    else
      write_step(w, step);
  }
}

static void write_hidden(ptx_Text *out, const ptx_Function *f,
                         const ptx_Graph *g) {
  ptx_print(out, "%s", !f->has_parentheses ? "(" : f->params ? ", " : "");
  if (f->is_entry)
    ptx_print(out, ".param .align 8 .b8 $$checks[%zu]",
              sizeof(ptx_Context) + 16 * (size_t)g->nslots);
  else
    ptx_print(out,
              ".reg .b64 %%$slot, .reg .b64 %%$claim, .reg .b64 %%$launch, "
              ".reg .b64 %%$messages, .reg .b64 %%$calls");
  for (unsigned n = 1; !f->is_entry && n <= g->nslots; n++)
    ptx_print(out, ", .reg .b64 %%$a%u, .reg .b64 %%$b%u, .reg .b32 %%$c%u", n,
              n, n);
  ptx_print(out, "%s", f->has_parentheses ? "" : ")");
}

static void write_start(ptx_Writer *w) {
  bool is_kernel = w->graph->function->is_entry;
  ptx_emit(w,
           " .reg .pred %%$p, %%$all, %%$ok<%d>; "
           ".reg .b32 %%$s, %%$t, %%$u, %%$spins, %%$site, %%$what, "
           "%%$offset<%d>, %%$name<%u>; "
           ".reg .b64 %%$x, %%$more, %%$address, %%$from, %%$to, "
           "%%$at<%d>, %%$first<%u>, %%$last<%u>;  ",
           PTX_MOST_PENDING, PTX_MOST_PENDING, w->nbounds, PTX_MOST_PENDING,
           w->nbounds, w->nbounds);
  if (is_kernel)
    ptx_emit(w,
             ".reg .b64 %%$slot, %%$claim, %%$launch, %%$messages, %%$calls; ");
  if (w->plan->polls) ptx_emit(w, "mov.u32 %%$spins, 0; ");
  for (ptx_Base *b = w->graph->bases; b && b->slot; b = b->next) {
    unsigned n = b->slot;
    size_t at = sizeof(ptx_Context) + 16 * (size_t)(n - 1);
    if (is_kernel)
      ptx_emit(w,
               "ld.param.u64 %%$first%u, [$$checks+%zu]; ld.param.u64 "
               "%%$last%u, [$$checks+%zu]; ",
               n, at, n, at + 8);
    else
      ptx_emit(w,
               "mov.u64 %%$first%u, %%$a%u; sub.u64 %%$last%u, %%$b%u, %u; "
               "mov.u32 %%$name%u, %%$c%u; ",
               n, n, n, n, b->slack, n, n);
  }
}

static void append(ptx_Text *to, ptx_Text *part) {
  ptx_add_bytes(to, part->bytes, part->size);
  to->failed |= part->failed;
  part->size = 0;
}

void ptx_write_function(ptx_Rewriter *r, ptx_Plan *plan, const ptx_Item *item) {
  const ptx_Function *f = item->function;
  ptx_Writer w = {r, plan, plan->graph, &r->text, item->start, .nbounds = 0};
  const unsigned *registers = r->request->registers;
  copy_to(&w, f->params_end);
  write_hidden(w.out, f, plan->graph);
  if (f->scopes) {
    copy_to(&w, f->brace);
    if (registers && registers[f->id])
      ptx_emit(&w, ".maxnreg %u ", registers[f->id]);
    copy_to(&w, f->brace + 1);
    /* The body comes first, as it shows how many registers must be declared. */
    ptx_spare_bounds(&w, 0);
    w.out = &r->body;
    write_body(&w);
    copy_to(&w, item->end - 1);
    w.out = &r->text;
    write_start(&w);
    append(w.out, &r->body);
    ptx_emit(&w, "ret; ");
    append(w.out, &r->cold);
  }
  copy_to(&w, item->end);
}
