/* How each instruction spreads the marks of undefined values. */
#include "cpu/run/undefined.h"

#include "ptx/opcode.h"

static void mark_results(cpu_Launch *l, cpu_Frame *frame, const cpu_Op *op,
                         uint32_t lane, cpu_Mark mark) {
  for (uint32_t k = 0; k < op->nout; k++)
    cpu_set_mark(l, frame, &op->args[k], lane, mark);
}

static cpu_Mark mark_among(const cpu_Frame *frame, const cpu_Op *op,
                           uint32_t first, uint32_t lane) {
  cpu_Mark mark = 0;
  for (uint32_t k = op->nout + first; !mark && k < op->nargs; k++)
    mark = cpu_mark_of(frame, &op->args[k], lane);
  return mark;
}

/* Warp operations */

/* A shuffle is run again on the lanes' numbers, to see whom each one asks. */
void cpu_mark_exchange(cpu_Warp *w, const cpu_Inputs *in) {
  cpu_Launch *l = w->launch;
  bool shuffles = ptx_is(in->op->source->opcode->text, "shfl");
  cpu_Inputs asking = *in;
  cpu_Lanes numbers, asked;
  cpu_Mark offered[CPU_LANES], any = 0;
  CPU_EACH(lane, CPU_ALL) numbers[lane] = lane;
  asking.source[0] = numbers;
  asking.mask = CPU_ALL;
  if (shuffles) in->code->form->map(&asking, asked);
  CPU_EACH(lane, in->mask) {
    const cpu_Op *op = w->places[lane] - 1;
    offered[lane] = cpu_mark_of(w->frames[lane], &op->args[op->nout], lane);
    if (!any) any = offered[lane] & ~CPU_AS_LOADED;
  }
  CPU_EACH(lane, in->mask) {
    const cpu_Op *op = w->places[lane] - 1;
    cpu_Frame *frame = w->frames[lane];
    cpu_Mark choice = mark_among(frame, op, 1, lane) & ~CPU_AS_LOADED,
             mark = any;
    if (shuffles) {
      uint32_t from = (uint32_t)asked[lane];
      mark = in->mask >> from & 1 ? offered[from]
                                  : cpu_new_mark(l, op, CPU_SHUFFLED | from);
    }
    mark_results(l, frame, op, lane, shuffles || choice ? choice : mark);
    if (!choice) cpu_set_mark(l, frame, op->args, lane, mark);
  }
}

/* Other instructions */

static bool is_defined_as(const cpu_Warp *w, const cpu_Op *op, uint32_t n,
                          uint32_t lane, uint64_t value) {
  cpu_Lanes scratch;
  const cpu_Operand *o = &op->args[op->nout + n];
  return !cpu_mark_of(w->frame, o, lane) &&
         cpu_read(w, o, scratch)[lane] == value;
}

/* The first of the sources that can still change the result. A product of
 * floats is left out, since an undefined one may be a NaN. */
static uint32_t first_relevant(const cpu_Warp *w, const cpu_Op *op,
                               uint32_t lane) {
  const char *text = op->source->opcode->text;
  const cpu_Opcode *code = op->code;
  uint64_t decisive =
      code->operation == CPU_OR ? cpu_ones(op->args[0].bits) : 0;
  if (ptx_is(text, "setp") && code->operation && code->operation != CPU_XOR)
    return is_defined_as(w, op, 2, lane, decisive) ? 3 : 0;
  if (!ptx_is(text, "and or mul mad") || code->type[0].kind == CPU_FLOAT)
    return 0;
  bool decided = is_defined_as(w, op, 0, lane, decisive) ||
                 is_defined_as(w, op, 1, lane, decisive);
  return decided ? 2 : 0;
}

/* A selection is run on the numbers of its sources, to see which it takes. */
static cpu_Mark selected(const cpu_Warp *w, const cpu_Op *op, uint32_t lane) {
  cpu_Lanes scratch[4], out;
  cpu_Inputs in;
  cpu_Mark choice = cpu_mark_of(w->frame, &op->args[3], lane);
  cpu_gather(w, op, &in, scratch);
  for (int k = 0; k < 2; k++)
    scratch[k][lane] = (uint64_t)k, in.source[k] = scratch[k];
  in.mask = 1U << lane;
  op->code->form->map(&in, out);
  return choice ? choice
                : cpu_mark_of(w->frame, &op->args[1 + out[lane]], lane);
}

static cpu_Mark computed(const cpu_Warp *w, const cpu_Op *op, uint32_t lane) {
  cpu_Role role = op->code->role;
  if (!mark_among(w->frame, op, 0, lane)) return 0;
  cpu_Mark mark =
      role == CPU_SELECTS
          ? selected(w, op, lane)
          : mark_among(w->frame, op, first_relevant(w, op, lane), lane);
  return role == CPU_CARRIES ? mark : mark & ~CPU_AS_LOADED;
}

/* Functions such as sin look up any argument safely in tables of their own. */
static bool reads_a_table(const cpu_Warp *w, const cpu_Op *op, uint32_t lane) {
  cpu_Lanes scratch;
  cpu_Space space = op->code->space;
  const cpu_Region *r = cpu_region_at(
      w->launch->heap, cpu_addresses(w, &op->args[op->nout], scratch)[lane]);
  return space == CPU_CONST || space == CPU_LOCAL ||
         (r && r->kind == CPU_VARIABLE);
}

/* Gives a mark that the results must get once the instruction has run. */
static cpu_Mark follow_sources(cpu_Warp *w, const cpu_Op *op, uint32_t lane) {
  cpu_Role role = op->code->role;
  cpu_Mark mark = 0;
  if (role == CPU_EXCHANGES) return 0;
  if (role == CPU_CALLS) {
    cpu_use_value(w, lane, cpu_mark_of(w->frame, &op->args[op->nargs], lane));
  } else if (role == CPU_LOADS || role == CPU_STORES || role == CPU_PASSES) {
    cpu_Mark address = cpu_mark_of(w->frame, &op->args[op->nout], lane);
    if (address && role == CPU_LOADS && reads_a_table(w, op, lane))
      return address & ~CPU_AS_LOADED;
    cpu_use_value(w, lane, address);
  } else if (cpu_has_effect(op)) {
    cpu_use_value(w, lane, mark_among(w->frame, op, 0, lane));
  } else {
    mark = computed(w, op, lane);
  }
  if (role != CPU_CALLS || op->builtin)
    mark_results(w->launch, w->frame, op, lane, mark);
  return 0;
}

/* Undefined conditions */

typedef struct {
  cpu_Warp *warp;
  uint32_t lane;
} Thread;

static void spoil_results(const cpu_Op *op, void *data) {
  const Thread *t = data;
  mark_results(t->warp->launch, t->warp->frame, op, t->lane,
               t->warp->detours[t->lane].mark);
}

/* Whichever way the lane went, all that either way assigns is undefined. */
static void end_detour(cpu_Warp *w, const cpu_Op *op, uint32_t lane) {
  const cpu_Detour *d = &w->detours[lane];
  bool returns = op->code->role == CPU_ENDS && w->mask >> lane & 1;
  if (w->frame != d->frame || !(op == d->end || returns)) return;
  cpu_walk_detour(w, d->branch, spoil_results, &(Thread){w, lane});
  w->on_detour &= ~(1U << lane);
}

static void follow_guard(cpu_Warp *w, const cpu_Op *op, uint32_t lane,
                         cpu_Mark mark) {
  cpu_Role role = op->code->role;
  if (cpu_has_effect(op)) cpu_use_value(w, lane, mark);
  if (role != CPU_JUMPS && role != CPU_ENDS && role != CPU_CALLS) return;
  if (w->on_detour >> lane & 1) return; /* The outer branch covers this one. */
  const cpu_Op *end = cpu_walk_detour(w, op, NULL, NULL);
  if (!end) {
    cpu_use_value(w, lane, mark);
    return;
  }
  w->detours[lane] = (cpu_Detour){op, end, w->frame, mark};
  w->on_detour |= 1U << lane;
}

void cpu_run_marked(cpu_Warp *w, const cpu_Op *op) {
  cpu_Frame *frame = w->frame;
  cpu_Mark late[CPU_LANES];
  uint32_t spoilt = 0;
  CPU_EACH(lane, w->on_detour & w->path) end_detour(w, op, lane);
  /* A function that was called on a detour may have effects after all. */
  if (w->on_detour & w->mask && cpu_has_effect(op)) {
    uint32_t lane = cpu_first(w->on_detour & w->mask);
    cpu_use_value(w, lane, w->detours[lane].mark);
  }
  CPU_EACH(lane, frame->marks ? w->path : 0) {
    cpu_Mark guard = cpu_mark_of(frame, &op->guard, lane) & ~CPU_AS_LOADED;
    if (guard) follow_guard(w, op, lane, guard);
    late[lane] = w->mask >> lane & 1 ? follow_sources(w, op, lane) : 0;
    if (guard) late[lane] = guard;
    if (late[lane]) spoilt |= 1U << lane;
  }
  if (w->mask) op->run(w, op);
  CPU_EACH(lane, spoilt) mark_results(w->launch, frame, op, lane, late[lane]);
}
