/* Finds how much each load's value is needed, so that checking mode does not
 * blame a speculative load. Compilers hoist loads out of conditions, copy the
 * padding of structs, and read a word to set some of its bits. */
#include <stdlib.h>

#include "cpu/decode/decoder.h"
#include "ptx/opcode.h"

enum { PASSES = 3 }; /* Each pass carries needs round one more loop. */
enum { SPARSE = 64 };

typedef struct {
  cpu_Need need;
  const cpu_Operand *stored_at; /* Its address, if it is stored only there. */
} Register;

cpu_Role cpu_role_of(const char *text, const cpu_Opcode *code) {
  bool on_predicates = code->type[0].kind == CPU_PREDICATE;
  if (ptx_is(text, "ld ldu")) return CPU_LOADS;
  if (ptx_is(text, "st"))
    return ptx_has(text, "param") ? CPU_PASSES : CPU_STORES;
  if (ptx_is(text, "shfl vote match redux")) return CPU_EXCHANGES;
  if (ptx_is(text, "bra")) return CPU_JUMPS;
  if (ptx_is(text, "call")) return CPU_CALLS;
  if (ptx_is(text, "ret exit")) return CPU_ENDS;
  if (ptx_is(text, "selp slct")) return CPU_SELECTS;
  if ((ptx_is(text, "and or") && on_predicates) ||
      (ptx_is(text, "setp") && code->operation))
    return CPU_DECIDES;
  if (ptx_is(text, "mov and or bfi bfe prmt shl shr") ||
      (ptx_is(text, "cvt") && !ptx_has(text, "f16 bf16 f32 f64")))
    return CPU_CARRIES;
  return code->form->map ? CPU_COMPUTES : CPU_ACTS;
}

static void join(Register *r, Register other) {
  if (other.need > r->need)
    *r = other;
  else if (other.need == r->need && other.stored_at != r->stored_at)
    r->stored_at = NULL;
}

/* What an instruction needs of its nth source, given the need of its result. */
static Register wanted(const cpu_Op *op, uint32_t n, Register result) {
  Register used = {CPU_USED, NULL};
  Register maybe = {result.need ? CPU_MAYBE_USED : CPU_UNUSED, NULL};
  Register computed = result.need > CPU_MAYBE_USED ? used : maybe;
  switch (op->code->role) {
  case CPU_STORES: return n == 0 ? used : (Register){CPU_COPIED, op->args};
  case CPU_PASSES: return n == 0 ? used : (Register){CPU_COPIED, NULL};
  case CPU_SELECTS: return n < 2 ? maybe : computed;
  case CPU_DECIDES: return maybe;
  case CPU_CARRIES: return result;
  case CPU_COMPUTES: return computed;
  default: return used;
  }
}

static cpu_Need need_of_load(const cpu_Op *op, Register result) {
  const cpu_Operand *from = &op->args[op->nout], *to = result.stored_at;
  /* No compiler keeps an unused load, so this one is not speculative. */
  if (result.need == CPU_UNUSED) return CPU_USED;
  bool in_place = to && to->kind == from->kind && to->index == from->index &&
                  to->value == from->value;
  return in_place ? CPU_PATCHED : result.need;
}

static void step_back(cpu_Op *op, Register *registers) {
  Register result = {CPU_UNUSED, NULL};
  for (uint32_t k = 0; k < op->nout; k++)
    if (op->args[k].kind == CPU_REGISTER)
      join(&result, registers[op->args[k].index]);
  if (op->code->role == CPU_LOADS) op->need = need_of_load(op, result);
  if (op->guard.kind == CPU_REGISTER)
    registers[op->guard.index].need = CPU_USED;
  for (uint32_t k = op->nout; k < op->nargs; k++)
    if (op->args[k].kind == CPU_REGISTER)
      join(&registers[op->args[k].index], wanted(op, k - op->nout, result));
}

void cpu_find_needs(cpu_Decoder *d, cpu_Function *f) {
  /* To clear far more registers than are used would make loading slow. */
  if (f->nregisters > SPARSE * (f->ptx->length + SPARSE)) return;
  Register *registers = calloc(f->nregisters, sizeof *registers);
  if (!registers) cpu_out_of_memory(d);
  for (int i = 0; i < f->ptx->nresults; i++)
    if (f->formals[i].kind == CPU_REGISTER)
      registers[f->formals[i].index].need = CPU_USED;
  for (int pass = 0; pass < PASSES; pass++)
    for (uint32_t i = f->ptx->length; i-- > 0;)
      step_back(&f->ops[i], registers);
  free(registers);
}
