/* Decodes an instruction's operands by the letters of its cpu_Form. */
#include <string.h>

#include "cpu/decode/decoder.h"

/* The widest product has 128 sums, which are both results and sources. */
enum { MAX_COLUMNS = 256, MAX_ARGS = MAX_COLUMNS + 16 };

typedef struct {
  cpu_Operand items[MAX_ARGS];
  uint32_t count;
  int matrices; /* How many of a product's matrices have been decoded. */
} Args;

void cpu_note_use(cpu_Decoder *d, cpu_Use use) {
  use.next = d->function->uses;
  d->function->uses = cpu_new(d, 1, sizeof use);
  *d->function->uses = use;
}

static uint32_t length(const ptx_Operand *list) {
  uint32_t count = 0;
  for (; list; list = list->next) count++;
  return count;
}

static cpu_Symbol *named(cpu_Decoder *d, const ptx_Operand *from,
                         ptx_Space space) {
  uint32_t member;
  if (from->kind != PTX_NAME) return NULL;
  const char *text = from->name->text;
  cpu_Symbol *s = cpu_look_up(d, text, strlen(text), &member);
  return s && s->variable->space == space ? s : NULL;
}

static cpu_Symbol *label(cpu_Decoder *d, const ptx_Operand *from) {
  cpu_Symbol *s = named(d, from, PTX_LABEL);
  if (!s)
    cpu_reject(d, "'%.100s' is no label", from->name ? from->name->text : "?");
  return s;
}

/* All the branches through one list share its decoding. */
static void branch_table(cpu_Decoder *d, const ptx_Operand *from, Args *args) {
  cpu_Symbol *s = label(d, from);
  const ptx_Operand *target = s->variable->targets;
  if (!target) cpu_reject(d, "a label of '.branchtargets' is wanted");
  if (!s->targets) {
    s->targets = cpu_new(d, length(target), sizeof *s->targets);
    for (; target; target = target->next)
      s->targets[s->ntargets++] = label(d, target)->place;
  }
  d->op->targets = s->targets;
  args->items[args->count++] =
      (cpu_Operand){.kind = CPU_CONSTANT, .value = s->ntargets};
}

/* A b128 goes as its two halves, and a vector register as its elements. */
static void elements(cpu_Decoder *d, const ptx_Operand *from, cpu_Want want,
                     uint32_t count, Args *args) {
  uint32_t halves = want.type.bits == 64 && want.type.count == 2 ? 2 : 1;
  bool listed = from->kind == PTX_LIST && from->mark == '{';
  if (halves > 1) want.type.count = 1;
  if ((count * halves > 8 && !d->op->code->k) ||
      (listed ? length(from->items) != count : count > 1 && !from->name))
    cpu_reject(d, "a list of %u in braces is wanted", count);
  if (listed) from = from->items;
  for (uint32_t i = 0; i < count * halves; i++) {
    args->items[args->count++] =
        cpu_decode_value(d, from, want, listed ? i % halves : i);
    if (listed && i % halves == halves - 1) from = from->next;
  }
}

static void parts(cpu_Decoder *d, const ptx_Operand *from, cpu_Want want,
                  Args *args) {
  uint32_t count = d->op->code->vector;
  const cpu_Symbol *reg = named(d, from, PTX_REG);
  bool is_vector = reg && reg->variable->lanes > 1;
  if (count == 1 && (is_vector || from->kind == PTX_LIST)) {
    count = is_vector ? reg->variable->lanes : length(from->items);
    unsigned bits = count ? cpu_width(want.type) / count : 0;
    if (count > 4 || count == 3 || bits < 8 || bits > 64)
      cpu_reject(d, "the list does not divide the type");
    if (count > 1) want.type = (cpu_Type){CPU_BITS, bits, 1, 0, 0};
  }
  elements(d, from, want, count, args);
}

static void matrix(cpu_Decoder *d, const ptx_Operand *from, bool written,
                   bool may_be_described, Args *args) {
  const cpu_Opcode *code = d->op->code;
  int nth = args->matrices++;
  cpu_Want want = {code->type[nth], .written = written};
  if (code->n == 0 || code->n % 8 || code->n > MAX_COLUMNS)
    cpu_reject(d, "a product has a multiple of 8 columns, up to %d",
               MAX_COLUMNS);
  if (want.type.bits < 32) want.type = cpu_word;
  if (may_be_described && from->kind != PTX_LIST)
    elements(d, from, (cpu_Want){.type = cpu_pointer}, 1, args);
  else
    elements(d, from, want, cpu_fragment_length(code, nth), args);
}

/* The type of an operand whose form does not fix one. */
static cpu_Type any_type(cpu_Decoder *d, const ptx_Operand *from) {
  const cpu_Symbol *reg = named(d, from, PTX_REG);
  if (reg && reg->variable->is_predicate) return cpu_predicate;
  return from->kind == PTX_INTEGER || from->kind == PTX_SINGLE ? cpu_word
                                                               : cpu_pointer;
}

static void operand(cpu_Decoder *d, const ptx_Operand *from, char letter,
                    Args *args) {
  const cpu_Opcode *code = d->op->code;
  cpu_Want want = {code->type[0], .written = letter < 'a'};
  cpu_Operand *next = &args->items[args->count];
  uint32_t count = 1;
  switch (letter | 32) {
  case 's': want.type = code->type[1]; break;
  case 'r': want.type = code->type[2]; break;
  case 'u': want.type = cpu_word; break;
  case 'l': want.type = cpu_pointer; break;
  case 'p': want.type = cpu_predicate; break;
  case 'w': want.type.bits *= 2; break;
  case 'n': want.type = cpu_pointer, want.any_width = true; break;
  case 'z': want.type = any_type(d, from), want.any_width = true; break;
  case 'x': want.may_be_wider = true; break;
  case 'y': want.type = code->type[1], want.may_be_wider = true; break;
  case 'v': count = code->vector, want.may_be_wider = true; break;
  case 'q': count = code->vector, want.type = cpu_word; break;
  case 'm': parts(d, from, want, args); return;
  case 'f':
  case 'o': matrix(d, from, want.written, letter == 'o', args); return;
  case 'k': branch_table(d, from, args); return;
  case 'j': *next = label(d, from)->place, count = 0; break;
  case 'e':
    *next = cpu_decode_selection(d, from, want.written), count = 0;
    break;
  case 'a': *next = cpu_decode_address(d, from, code->space), count = 0; break;
  case 'g': *next = cpu_decode_address(d, from, CPU_GLOBAL), count = 0; break;
  default: break;
  }
  if (count > 0)
    elements(d, from, want, count, args);
  else
    args->count++;
}

static void by_letters(cpu_Decoder *d, const ptx_Operand *from,
                       const char *letters) {
  Args args;
  bool optional = false;
  args.count = args.matrices = 0;
  for (const char *c = letters; *c; c++) {
    if (*c == '?') {
      optional = true;
      continue;
    }
    if (*c == '=') {
      memcpy(args.items + args.count, args.items,
             args.count * sizeof *args.items);
      args.count *= 2;
      continue;
    }
    if (!from && optional) break;
    if (!from) cpu_reject(d, "too few operands");
    bool pair = c[1] == '|' && from->mark == '|';
    operand(d, pair ? from->items : from, *c, &args);
    if (pair) operand(d, from->items->next, c[2], &args);
    if (*c < 'a') d->op->nout = args.count;
    if (c[1] == '|') c += 2;
    from = from->next;
  }
  if (from) cpu_reject(d, "too many operands");
  d->op->nargs = args.count;
  d->op->args = memcpy(cpu_new(d, args.count, sizeof(cpu_Operand)), args.items,
                       args.count * sizeof(cpu_Operand));
}

/* Calls */

static void actuals(cpu_Decoder *d, const ptx_Operand *from, bool written) {
  for (; from; from = from->next) {
    const cpu_Symbol *s = named(d, from, PTX_PARAM);
    cpu_Want want = {from->kind == PTX_INTEGER ? cpu_pointer
                                               : any_type(d, from),
                     .written = written, .any_width = true};
    if (s && s->place.kind != CPU_SLOT)
      cpu_reject(d, "a kernel's own parameter cannot be passed to a call");
    const cpu_Symbol *reg = named(d, from, PTX_REG);
    if (reg && reg->variable->type.size == 1) want.type.bits = 8;
    cpu_Operand o = s ? s->place : cpu_decode_value(d, from, want, 0);
    d->op->args[d->op->nargs++] = reg ? cpu_whole(o, reg->variable) : o;
  }
}

static void check_counts(cpu_Decoder *d, const char *name, int nresults,
                         int nparams) {
  const cpu_Op *op = d->op;
  if ((int)op->nout != nresults || (int)(op->nargs - op->nout) != nparams)
    cpu_reject(d, "'%.100s' takes %d parameters and gives %d results", name,
               nparams, nresults);
}

static cpu_Operand callee(cpu_Decoder *d, const ptx_Operand *from) {
  if (from->kind != PTX_NAME) cpu_reject(d, "a function is wanted");
  const char *name = from->name->text;
  const cpu_Function *f = cpu_function_named(d, from->name);
  if (named(d, from, PTX_REG)) {
    d->function->calls_pointers = true;
    return cpu_decode_value(d, from, (cpu_Want){cpu_pointer, .any_width = true},
                            0);
  }
  if (f && !f->ptx->is_entry) {
    check_counts(d, name, f->ptx->nresults, f->ptx->nparams);
    cpu_note_use(d, (cpu_Use){.callee = f});
    return (cpu_Operand){.kind = CPU_CONSTANT, .value = cpu_code_address(d, f)};
  }
  if (!(d->op->builtin = cpu_builtin_named(name)))
    cpu_reject(d, "function '%.100s' is not defined", name);
  check_counts(d, name, d->op->builtin->nresults, d->op->builtin->nparams);
  for (uint32_t k = 0; k < d->op->nargs; k++)
    if (d->op->args[k].kind == CPU_VECTOR)
      cpu_reject(d, "'%.100s' takes and gives no vector", name);
  return (cpu_Operand){0};
}

/* ['(' results ')' ','] callee [',' '(' arguments ')'] [',' prototype]
 * becomes the results, the arguments, and past 'nargs' the callee. */
static void call(cpu_Decoder *d, const ptx_Operand *from) {
  const ptx_Operand *results = NULL, *arguments = NULL;
  if (from && from->kind == PTX_LIST) results = from->items, from = from->next;
  if (!from) cpu_reject(d, "too few operands");
  if (from->next && from->next->kind == PTX_LIST) arguments = from->next->items;
  cpu_Op *op = d->op;
  op->nout = length(results);
  op->args = cpu_new(d, op->nout + length(arguments) + 1, sizeof *op->args);
  actuals(d, results, true);
  actuals(d, arguments, false);
  op->args[op->nargs] = callee(d, from);
}

void cpu_decode_operands(cpu_Decoder *d, const ptx_Instruction *in) {
  const char *letters = d->op->code->form->operands;
  cpu_Function *f = d->function;
  if (!f->alloca_window && strncmp(in->opcode->text, "alloca", 6) == 0)
    f->alloca_window = cpu_place_local(d, "alloca", CPU_ALLOCA_BYTES);
  if (*letters == 'c')
    call(d, in->operands);
  else
    by_letters(d, in->operands, letters);
}
