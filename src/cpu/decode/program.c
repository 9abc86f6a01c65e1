/* Loads a module: it reads the text, and decodes each function in turn. */
#include <string.h>

#include "cpu/decode/decoder.h"
#include "cpu/run/machine.h"

enum { NEWEST_PTX = 99, KNOWN_TARGET = 90 };

/* An instruction that is left out, or that a later GPU may have, gets no form.
 * The module still loads, and only the kernels that reach it are refused. */
static const cpu_Opcode *opcode(cpu_Decoder *d, const ptx_Name *name) {
  cpu_Opcode **code = &d->meanings[name->id].opcode;
  if (*code) return *code;
  *code = cpu_new(d, 1, sizeof **code);
  bool known = cpu_read_opcode(name->text, *code);
  if ((*code)->form || cpu_left_out(name->text) ||
      d->program->ptx->target > KNOWN_TARGET)
    return *code;
  cpu_reject(d,
             known ? "'%.100s' has modifiers or types that do not go together"
                   : "'%.100s' is no instruction",
             name->text);
}

static void instruction(cpu_Decoder *d, cpu_Op *op, const ptx_Instruction *in) {
  cpu_move_to(d, in->scope);
  d->op = op;
  d->line = in->line;
  op->source = in;
  op->code = opcode(d, in->opcode);
  const cpu_Form *form = op->code->form;
  if (!form) {
    if (!d->function->refused) d->function->refused = in;
    return;
  }
  op->run = form->run ? form->run : cpu_run_map;
  if (in->guard)
    op->guard =
        cpu_decode_value(d, in->guard, (cpu_Want){.type = cpu_predicate}, 0);
  cpu_decode_operands(d, in);
}

static void formals(cpu_Decoder *d, const ptx_Function *f) {
  const ptx_Variable *lists[] = {f->results, f->params};
  cpu_Operand *formal = d->function->formals =
      cpu_new(d, (size_t)f->nresults + (size_t)f->nparams, sizeof *formal);
  d->line = f->line;
  if (f->is_entry && f->results) cpu_reject(d, "a kernel gives no results");
  for (int i = 0; i < 2; i++)
    for (const ptx_Variable *v = lists[i]; v; v = v->next) {
      cpu_Symbol *symbol = cpu_declare(d, v, 1);
      bool in_register = v->space == PTX_REG && !f->is_entry && !v->is_range;
      if (v->space != PTX_PARAM && !in_register)
        cpu_reject(d, "'%.100s' must be declared '.param'", v->name->text);
      (f->is_entry ? cpu_place_argument : cpu_place)(d, symbol);
      *formal++ = cpu_whole(symbol->place, v);
    }
}

/* A body that runs off its end returns. */
static void final_return(cpu_Decoder *d, cpu_Op *op, const ptx_Function *f) {
  ptx_Instruction *in = cpu_new(d, 1, sizeof *in);
  cpu_Opcode *ret = cpu_new(d, 1, sizeof *ret);
  in->line = f->last_line;
  cpu_read_opcode("ret", ret);
  *op = (cpu_Op){.run = ret->form->run, .code = ret, .source = in};
}

static void function(cpu_Decoder *d, cpu_Function *f) {
  uint32_t shared_windows = d->shared_windows, shared_floor = d->shared_floor;
  cpu_Op *op = f->ops;
  d->function = f;
  d->slot_top = 0;
  f->nregisters = CPU_FIRST_REGISTER;
  f->nwindows = 1;
  formals(d, f->ptx);
  cpu_move_to(d, ptx_outermost(f->ptx));
  for (const ptx_Instruction *in = f->ptx->body; in; in = in->next)
    instruction(d, op++, in);
  final_return(d, op, f->ptx);
  cpu_move_to(d, NULL);
  cpu_drop_symbols(d, 0);
  cpu_order(d, f->ops, f->ptx->length + 1);
  cpu_find_needs(d, f);
  /* No kernel sees another's shared variables, so they can share windows. */
  if (f->ptx->is_entry)
    d->shared_windows = shared_windows, d->shared_floor = shared_floor;
}

static void lay_out_functions(cpu_Decoder *d) {
  cpu_Program *p = d->program;
  size_t count = 0;
  for (const ptx_Function *f = p->ptx->functions; f; f = f->next) {
    d->line = f->line;
    if ((count += f->length + 1) > CPU_MAX_INSTRUCTIONS)
      cpu_reject(d, "the module is past the limit of %d instructions",
                 CPU_MAX_INSTRUCTIONS);
  }
  p->functions = cpu_new(d, p->ptx->nfunctions, sizeof *p->functions);
  cpu_Op *ops = p->ops = cpu_new(d, count, sizeof *ops);
  for (const ptx_Function *f = p->ptx->functions; f; f = f->next) {
    p->functions[f->id] = (cpu_Function){.ptx = f, .ops = ops};
    ops += f->length + 1;
  }
}

static void module(cpu_Decoder *d) {
  const ptx_Module *ptx = d->program->ptx;
  if (ptx->version > NEWEST_PTX) {
    d->code = CU_UNSUPPORTED_PTX_VERSION;
    cpu_reject(d, "the newest version is '%d.%d'", NEWEST_PTX / 10,
               NEWEST_PTX % 10);
  }
  d->meanings = cpu_new(d, ptx->nnames, sizeof *d->meanings);
  lay_out_functions(d);
  /* A variable may be declared before it is defined; the last one counts. */
  for (const ptx_Variable *v = ptx->variables; v; v = v->next)
    if (v->name->variable == v) cpu_place(d, cpu_declare(d, v, 0));
  for (const cpu_Symbol *s = d->latest; s; s = s->previous)
    cpu_initialise(d, s);
  for (int entries = 0; entries < 2; entries++)
    for (const ptx_Function *f = ptx->functions; f; f = f->next)
      if (f->is_entry == entries) function(d, &d->program->functions[f->id]);
}

static bool try_module(cpu_Decoder *d) {
  if (setjmp(d->error.jump)) return false;
  module(d);
  return true;
}

bool cpu_program_load(cpu_Program *program, const char *text, cpu_Heap *heap,
                      cpu_Report *report) {
  cpu_Decoder d = {.program = program,
                   .heap = heap,
                   .shared_windows = CPU_FIRST_SHARED,
                   .line = 1,
                   .code = CU_INVALID_PTX};
  *program = (cpu_Program){.ptx = ptx_read(text, strlen(text), &d.error),
                           .nconstants = 1,
                           .label = "PTX"};
  if (program->ptx && try_module(&d)) return true;
  /* This is the form in which the JIT's log names a line. */
  cg_set_error(report, "PTX decoder, line %d: %s", d.error.line, d.error.text);
  report->code = d.code;
  return false;
}

void cpu_program_close(cpu_Program *program, cpu_Heap *heap) {
  for (cpu_Global *g = program->globals; g; g = g->next)
    cpu_release(heap, g->region);
  ptx_free(program->ptx);
}
