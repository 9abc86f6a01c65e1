/* Scopes. Each name has a stack of meanings, so a look-up never searches. */
#include "cpu/decode/decoder.h"

enum { MAX_DIGITS = 7 }; /* of a register's number */

static cpu_Symbol **stack_of(cpu_Decoder *d, const ptx_Variable *v) {
  cpu_Meaning *meaning = &d->meanings[v->name->id];
  return v->is_range ? &meaning->range : &meaning->plain;
}

cpu_Symbol *cpu_declare(cpu_Decoder *d, const ptx_Variable *v, size_t depth) {
  cpu_Symbol **top = stack_of(d, v), *symbol = cpu_new(d, 1, sizeof *symbol);
  d->line = v->line;
  if (*top && (*top)->depth == depth)
    cpu_reject(d, "'%.100s' is declared twice", v->name->text);
  *symbol = (cpu_Symbol){
      .hidden = *top, .previous = d->latest, .variable = v, .depth = depth};
  return *top = d->latest = symbol;
}

void cpu_drop_symbols(cpu_Decoder *d, size_t depth) {
  for (; d->latest && d->latest->depth > depth; d->latest = d->latest->previous)
    *stack_of(d, d->latest->variable) = d->latest->hidden;
}

/* All of a scope is declared on entry, since a branch may precede its label.
 * Depth 1 is the function's parameters. */
static void enter(cpu_Decoder *d, const ptx_Scope *scope) {
  const cpu_Symbol *outer = d->latest;
  d->slot_tops[scope->depth] = d->slot_top;
  d->scope = scope;
  for (const ptx_Variable *v = scope->variables; v; v = v->next)
    cpu_place(d, cpu_declare(d, v, scope->depth + 1));
  for (const cpu_Symbol *s = d->latest; s != outer; s = s->previous)
    cpu_initialise(d, s);
}

static void leave(cpu_Decoder *d) {
  cpu_drop_symbols(d, d->scope->depth);
  d->slot_top = d->slot_tops[d->scope->depth];
  d->scope = d->scope->parent;
}

void cpu_move_to(cpu_Decoder *d, const ptx_Scope *scope) {
  size_t depth = scope ? scope->depth : 0;
  if (depth > CPU_MAX_SCOPES)
    cpu_reject(d, "braces nest more than %d deep", CPU_MAX_SCOPES);
  while (d->scope && d->scope != scope && d->scope->depth >= depth) leave(d);
  if (!scope || d->scope == scope) return;
  cpu_move_to(d, scope->parent);
  enter(d, scope);
}

static const cpu_Meaning *meaning_of(cpu_Decoder *d, const char *text,
                                     size_t length) {
  static const cpu_Meaning none;
  const ptx_Name *name = ptx_find(d->program->ptx, text, length);
  return name ? &d->meanings[name->id] : &none;
}

cpu_Symbol *cpu_look_up(cpu_Decoder *d, const char *text, size_t length,
                        uint32_t *member) {
  cpu_Symbol *best = meaning_of(d, text, length)->plain;
  uint32_t number = 0, weight = 1;
  *member = 0;
  for (size_t n = 1; n < length && n <= MAX_DIGITS; n++, weight *= 10) {
    char digit = text[length - n];
    if (digit < '0' || digit > '9') break;
    number += weight * (uint32_t)(digit - '0');
    cpu_Symbol *range = meaning_of(d, text, length - n)->range;
    while (range && number >= range->variable->count) range = range->hidden;
    if (range && (!best || range->depth > best->depth))
      best = range, *member = number;
  }
  return best;
}

cpu_Function *cpu_function_named(cpu_Decoder *d, const ptx_Name *name) {
  if (!name->function && name->alias) name = name->alias;
  return name->function ? &d->program->functions[name->function->id] : NULL;
}
