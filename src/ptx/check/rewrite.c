/* Rewrites a kernel and what it needs, or a whole module. */
#include <stdlib.h>

#include "ptx/check/rewriter.h"
#include "ptx/opcode.h"
#include "ptx/subset.h"

typedef struct {
  ptx_Rewriter rewriter;
  ptx_Subset kept;
  ptx_Subset plain; /* The code that must keep its parameters. */
} Job;

/* Compilers keep strings and the math library's tables under such names.
 * Nothing writes to them, so each kernel may have its own copy. */
static bool is_compilers(const char *name) {
  static const char *const starts[] = {"$str", "_$_str", "__cudart_",
                                       "__unnamed_"};
  for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
    if (strncmp(name, starts[i], strlen(starts[i])) == 0) return true;
  return false;
}

/* A search for the names whose addresses the code of a function takes. */
typedef struct {
  ptx_Visit *visit;
  void *context;
  /* By ptx_Name.id, the last function whose own name of that spelling hides the
   * module's. */
  const ptx_Function **hider;
} Search;

static void visit_operands(const Search *s, const ptx_Function *f,
                           const ptx_Operand *op, const ptx_Operand *callee) {
  for (; op; op = op->next) {
    const ptx_Name *name = op->name;
    visit_operands(s, f, op->items, NULL);
    if (name && name->item && s->hider[name->id] != f &&
        (op != callee || name->alias))
      s->visit(s->context, name);
  }
}

static void visit_addresses(const Search *s, const ptx_Function *f) {
  const ptx_Variable *lists[] = {
      f->params, f->results, f->scopes ? ptx_outermost(f)->variables : NULL};
  for (int i = 0; i < 3; i++)
    for (const ptx_Variable *v = lists[i]; v; v = v->next)
      if (!v->is_range) s->hider[v->name->id] = f;
  for (const ptx_Instruction *in = f->body; in; in = in->next)
    visit_operands(s, f, in->operands, ptx_callee(in));
}

static void note_state(void *has_state, const ptx_Name *name) {
  const ptx_Variable *v = name->variable;
  *(bool *)has_state |=
      !v || (v->space <= PTX_CONST && !is_compilers(name->text));
}

bool ptx_has_state(const ptx_Module *module) {
  bool has_state = false;
  Search s = {note_state, &has_state,
              calloc(module->nnames, sizeof(ptx_Function *))};
  has_state = !s.hider; /* Without memory, true is the safe answer. */
  for (const ptx_Function *f = module->functions; f && !has_state; f = f->next)
    visit_addresses(&s, f);
  free(s.hider);
  return has_state;
}

static void keep_plain(void *plain, const ptx_Name *name) {
  if (!name->variable) ptx_reach(plain, name);
}

/* Gives how many bounds fit beside a kernel's parameters, or -1. */
static int64_t room_of(const ptx_Rewriter *r, const ptx_Function *f) {
  uint64_t limit =
      ptx_param_limit(r->request->version, r->flow->module->target);
  uint64_t size = 0;
  for (const ptx_Variable *v = f->params; v && size <= limit; v = v->next) {
    uint64_t align = v->align ? v->align : 1;
    size = (size + align - 1) / align * align + (align > 16 ? align : 0);
    size += v->size > limit ? limit : v->size;
  }
  size = (size + 7) / 8 * 8 + sizeof(ptx_Context);
  return size > limit ? -1 : (int64_t)(limit - size) / 16;
}

/* A function whose address is taken cannot get more parameters. Nor can one
 * that is recursive, since larger frames might overflow a stack that was
 * enough. */
static void find_plain(Job *job) {
  const ptx_Rewriter *r = &job->rewriter;
  const ptx_Module *m = r->flow->module;
  Search s = {keep_plain, &job->plain,
              ptx_take(r->flow, m->nnames, sizeof(ptx_Function *))};
  for (const ptx_Item *item = m->items; item; item = item->next) {
    if (!item->name || !ptx_belongs(&job->kept, item)) continue;
    const ptx_Function *f = item->function;
    if (f)
      visit_addresses(&s, f);
    else
      ptx_mentions(m, item, keep_plain, &job->plain);
    const ptx_Graph *g = f && f->scopes ? r->flow->graph_of[f->id] : NULL;
    if (g && (g->is_recursive || (f->is_entry && room_of(r, f) < 0)))
      ptx_reach(&job->plain, f->name);
  }
}

static void limit_slots(ptx_Graph *g, int64_t room) {
  if (room < 0) room = 0;
  for (ptx_Base *b = g->bases; b; b = b->next)
    if (b->slot > room) b->slot = 0, g->nslots = (unsigned)room;
}

static void plan_all(Job *job) {
  ptx_Rewriter *r = &job->rewriter;
  r->plans = ptx_take(r->flow, r->flow->module->nfunctions, sizeof *r->plans);
  for (ptx_Graph *g = r->flow->graphs; g; g = g->next) {
    const ptx_Function *f = g->function;
    r->plans[f->id] = (ptx_Plan){g, .is_plain = job->plain.has[f->name->id]};
    r->lingers |= ptx_counts_threads(g);
    if (f->is_entry) limit_slots(g, room_of(r, f));
  }
  for (const ptx_Graph *g = r->flow->graphs; g; g = g->next)
    ptx_plan(r, &r->plans[g->function->id]);
  for (const ptx_Graph *g = r->flow->graphs; g; g = g->next)
    ptx_find_gaps(r, &r->plans[g->function->id]);
}

static void list_kernel(ptx_Rewriter *r, const ptx_Plan *plan) {
  const ptx_Graph *g = plan->graph;
  ptx_Checked kernel = {g->function->id, !plan->is_plain,
                        (uint32_t)(r->bounds.size / sizeof(ptx_Bound)),
                        g->nslots, plan->gaps};
  ptx_add_bytes(&r->kernels, &kernel, sizeof kernel);
  for (const ptx_Base *b = g->bases; b && b->slot; b = b->next)
    ptx_add_bytes(
        &r->bounds,
        &(ptx_Bound){b->param, b->offset, b->slack, b->align ? b->align : 1},
        sizeof(ptx_Bound));
}

static void write_item(ptx_Rewriter *r, const ptx_Item *item) {
  const ptx_Function *f = item->function ? item->name->function : NULL;
  ptx_Plan *plan = f && r->plans[f->id].graph ? &r->plans[f->id] : NULL;
  if (plan && f == item->function && f->is_entry) list_kernel(r, plan);
  if (plan && plan->is_checked && !plan->is_plain)
    ptx_write_function(r, plan, item);
  else
    ptx_write_item(item, &r->text);
}

static void write_all(Job *job) {
  ptx_Rewriter *r = &job->rewriter;
  const ptx_Module *m = r->flow->module;
  const char *reporter = r->request->reporter;
  for (const ptx_Item *item = m->items; item; item = item->next) {
    if (!ptx_belongs(&job->kept, item)) continue;
    ptx_print(&r->text, "\n" PTX_LINE "%d*/ ", item->line);
    if (item == m->items) {
      ptx_Item target = *item;
      target.start = m->after_version;
      ptx_print(&r->text, ".version %d.%d", r->request->version / 10,
                r->request->version % 10);
      ptx_write_item(&target, &r->text);
    } else {
      ptx_print(&r->text, "%s ", item->function ? reporter : "");
      if (item->function) reporter = "";
      write_item(r, item);
    }
  }
  ptx_print(&r->text, "\n");
}

static void rewrite(ptx_Flow *flow, void *context) {
  Job *job = context;
  const ptx_Function *kernel = job->rewriter.request->kernel;
  const ptx_Name **missing = job->rewriter.request->missing;
  job->rewriter.flow = flow;
  for (const ptx_Item *item = flow->module->items; item; item = item->next)
    if (item->name && (kernel ? item->function == kernel
                              : !missing || !missing[item->name->id]))
      ptx_reach(&job->kept, item->name);
  find_plain(job);
  plan_all(job);
  write_all(job);
}

static ptx_Rewritten *pack(const ptx_Rewriter *r) {
  const ptx_Text *parts[] = {&r->kernels, &r->bounds, &r->notes, &r->text};
  ptx_Rewritten head = {0, (uint32_t)(r->kernels.size / sizeof(ptx_Checked)),
                        (uint32_t)(r->bounds.size / sizeof(ptx_Bound)),
                        (uint32_t)(r->notes.size / sizeof(ptx_Note))};
  ptx_Text all = {0};
  ptx_add_bytes(&all, &head, sizeof head);
  for (int i = 0; i < 4; i++) {
    ptx_add_bytes(&all, parts[i]->bytes, parts[i]->size);
    all.failed |= parts[i]->failed;
  }
  if (all.failed || all.size >= UINT32_MAX) {
    free(all.bytes);
    return NULL;
  }
  ((ptx_Rewritten *)all.bytes)->size = (uint32_t)all.size + 1;
  return (ptx_Rewritten *)all.bytes;
}

ptx_Rewritten *ptx_rewrite(const ptx_Module *module,
                           const ptx_Request *request) {
  Job job = {.rewriter.request = request};
  ptx_Rewriter *r = &job.rewriter;
  bool ok = ptx_subset_open(&job.kept, module) &&
            ptx_subset_open(&job.plain, module) &&
            ptx_follow(module, request->kernel, rewrite, &job);
  ptx_Rewritten *result = ok ? pack(r) : NULL;
  char *texts[] = {r->kernels.bytes, r->bounds.bytes, r->notes.bytes,
                   r->text.bytes,    r->body.bytes,   r->cold.bytes};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) free(texts[i]);
  ptx_subset_close(&job.kept);
  ptx_subset_close(&job.plain);
  return result;
}
