/* Finds what a kernel does with its parameters.
 *
 * PTX declares a pointer and a 64-bit count alike, so only their use tells
 * them apart. One pass in text order follows each parameter through copies and
 * added offsets. It loses track at memory and calls; a parameter then shows
 * nothing, and the launcher accepts more for it. */
#include <stdlib.h>

#include "ptx/opcode.h"

enum { ALL_ZEROS = 63 };

/* What a register is known to hold. */
typedef struct {
  ptx_Use *param; /* this parameter, perhaps plus an offset */
  ptx_Use *other; /* or this one, after a 'selp' */
  unsigned size;  /* of that parameter */
  bool exact;     /* no offset */
  bool number;    /* certainly no pointer */
  unsigned zeros; /* low bits that are 0: of the number, or of the offset */
} Value;

typedef struct {
  Value *registers; /* By ptx_Name.id. */
  Value *params;    /* What 'ld.param' of each name gives, by the same id. */
} Scan;

static unsigned min(unsigned a, unsigned b) {
  return a < b ? a : b;
}

static unsigned low_zeros(uint64_t n) {
  return n ? (unsigned)__builtin_ctzll(n) : ALL_ZEROS;
}

static Value number(unsigned zeros) {
  return (Value){.number = true, .zeros = min(zeros, ALL_ZEROS)};
}

static Value value_of(const Scan *s, const ptx_Operand *op) {
  if (op && op->kind == PTX_INTEGER) return number(low_zeros(op->value));
  if (op && op->kind == PTX_NAME) return s->registers[op->name->id];
  return (Value){0};
}

static unsigned zeros_of(Value v) {
  return v.number && !v.param ? v.zeros : 0;
}

static Value sum(Value a, Value b) {
  if (a.number && b.number) return number(min(zeros_of(a), zeros_of(b)));
  Value base = a.number ? b : a, offset = a.number ? a : b;
  if (!base.param || !offset.number) return (Value){0};
  base.exact = false;
  base.zeros = min(base.zeros, zeros_of(offset));
  return base;
}

static void note(Value v, unsigned how) {
  if (v.param) v.param->how |= how;
  if (v.other) v.other->how |= how;
}

static void note_type(Value v, ptx_Type type, bool sign_matters) {
  static const unsigned as[] = {[PTX_UNSIGNED] = PTX_AS_INTEGER,
                                [PTX_SIGNED] = PTX_AS_INTEGER,
                                [PTX_FLOAT] = PTX_AS_FLOAT,
                                [PTX_BFLOAT] = PTX_AS_BFLOAT};
  if (!v.exact || v.size != type.size) return;
  note(v, as[type.kind]);
  /* Compilers sign-extend narrow unsigned values to test their top bit. */
  if (sign_matters && type.kind == PTX_SIGNED && type.size >= 4)
    note(v, PTX_AS_SIGNED);
}

static void note_pointer(Value v) {
  note(v, v.exact ? PTX_AS_POINTER : PTX_AS_BASE);
}

static void note_access(const Scan *s, const ptx_Operand *address,
                        uint64_t width, unsigned direction) {
  if (!address || address->kind != PTX_ADDRESS || !address->items) return;
  Value v = value_of(s, address->items);
  if (!v.param || v.number) return;
  note_pointer(v);
  note(v, direction);
  /* An aligned offset leaves the alignment to the parameter. */
  unsigned zeros = low_zeros(width);
  if (zeros > 4 || zeros > min(v.zeros, low_zeros(address->items->value)))
    return;
  if (v.param->align < 1U << zeros) v.param->align = 1U << zeros;
  if (v.other && v.other->align < 1U << zeros) v.other->align = 1U << zeros;
}

static void note_accesses(const Scan *s, const char *opcode,
                          const ptx_Operand *first) {
  const ptx_Operand *second = first->next;
  if (ptx_is(opcode, "cp") && ptx_has(opcode, "ca cg")) {
    if (second && second->next)
      note_access(s, second, second->next->value, PTX_AS_SOURCE);
  } else if (ptx_is(opcode, "ld ldu st atom red") &&
             !ptx_has(opcode, "param shared local const")) {
    unsigned lanes = ptx_has(opcode, "v4") ? 4 : ptx_has(opcode, "v2") ? 2 : 1;
    note_access(s, first->kind == PTX_ADDRESS ? first : second,
                ptx_source_type(opcode).size * lanes,
                ptx_is(opcode, "st") ? PTX_AS_TARGET : PTX_AS_SOURCE);
  }
}

/* Compilers test the top bit of unsigned values too by comparing with 0. */
static bool tests_top_bit(const ptx_Operand *op) {
  return op && op->kind == PTX_INTEGER && op->value + 1 <= 1;
}

static bool is_zero(const ptx_Operand *op) {
  return op && op->kind == PTX_INTEGER && op->value == 0;
}

/* Pointers are compared too, but unsigned, and only with other pointers. */
static void note_comparison(Value a, Value b, ptx_Type type) {
  if (b.number || type.kind == PTX_SIGNED) note(a, PTX_AS_NUMBER);
  if (a.number || type.kind == PTX_SIGNED) note(b, PTX_AS_NUMBER);
}

static Value load(const Scan *s, const char *opcode, const ptx_Operand *from) {
  ptx_Type type = ptx_source_type(opcode);
  const ptx_Operand *place = from ? from->items : NULL;
  if (ptx_has(opcode, "param") && place && place->kind == PTX_NAME &&
      place->value == 0) {
    Value v = s->params[place->name->id];
    note_type(v, type, true);
    if (v.param && v.size == type.size) return v;
    note(v, PTX_AS_BITS);
  }
  return type.size < 8 ? number(0) : (Value){0};
}

/* Notes what an instruction shows about its sources, and gives its result. */
static Value evaluate(const Scan *s, const char *opcode,
                      const ptx_Operand *first) {
  const ptx_Operand *second = first ? first->next : NULL;
  ptx_Type type = ptx_source_type(opcode);
  Value a = value_of(s, first), b = value_of(s, second);
  Value c = value_of(s, second ? second->next : NULL);
  bool orders = ptx_is(opcode, "setp set") && !ptx_has(opcode, "eq ne");
  bool sign_matters = (orders && !tests_top_bit(second)) ||
                      ptx_is(opcode, "div rem min max cvt") ||
                      ptx_has(opcode, "wide");
  note_type(a, type, sign_matters);
  note_type(b, type, sign_matters);
  note_type(c, type, false);
  if (orders) note_comparison(a, b, type);

  if (ptx_is(opcode, "ld")) return load(s, opcode, first);
  if (ptx_is(opcode, "mov selp") && type.size == 8 &&
      (is_zero(first) || is_zero(second)))
    return a.param ? a : b.param ? b : (Value){0}; /* 0 may be a null pointer */
  if (ptx_is(opcode, "mov") && (a.param || a.number)) return a;
  if (ptx_is(opcode, "selp") && a.exact && b.exact && !b.other) {
    a.other = b.param;
    return a;
  }
  if (ptx_is(opcode, "cvta") && ptx_has(opcode, "global")) {
    note_pointer(a);
    return a;
  }
  if (type.kind >= PTX_FLOAT) return number(0);
  if (ptx_is(opcode, "add") || (ptx_is(opcode, "sub") && b.number))
    return sum(a, b);
  if (ptx_is(opcode, "div") && type.kind == PTX_UNSIGNED) {
    note(a, PTX_AS_BITS); /* as in rounding an address */
    note(b, PTX_AS_NUMBER);
    return a.number ? number(0) : (Value){0};
  }
  if (ptx_is(opcode, "mul mad div shl")) {
    note(a, PTX_AS_NUMBER);
    note(b, PTX_AS_NUMBER);
    if (ptx_is(opcode, "div") || ptx_has(opcode, "hi")) return number(0);
    if (ptx_is(opcode, "shl")) {
      bool known = second && second->kind == PTX_INTEGER;
      return number(zeros_of(a) + (known ? second->value & 63 : 0));
    }
    Value product = number(zeros_of(a) + zeros_of(b));
    return ptx_is(opcode, "mad") ? sum(product, c) : product;
  }
  if (ptx_is(opcode, "cvt and or shr rem")) {
    note(a, PTX_AS_BITS);
    note(b, PTX_AS_BITS);
  }
  if (ptx_is(opcode, "cvt") && ptx_has(opcode, "f32 f64"))
    note(a, PTX_AS_NUMBER);
  if (ptx_is(opcode, "cvt") && type.size < 8) return number(zeros_of(a));
  return type.size < 8 || (a.number && b.number) ? number(0) : (Value){0};
}

static void step(Scan *s, const ptx_Instruction *in) {
  const ptx_Operand *target = in->operands;
  if (!target) return;
  note_accesses(s, in->opcode->text, target);
  Value result = evaluate(s, in->opcode->text, target->next);
  if (target->kind == PTX_NAME) s->registers[target->name->id] = result;
  if (target->kind != PTX_LIST) return;
  note(result, PTX_AS_BITS);
  for (const ptx_Operand *op = target->items; op; op = op->next)
    if (op->kind == PTX_NAME) s->registers[op->name->id] = (Value){0};
}

bool ptx_uses(const ptx_Module *module, const ptx_Function *kernel,
              ptx_Use *uses) {
  Value *values = calloc(2 * (size_t)module->nnames, sizeof *values);
  if (!values) return false;
  Scan s = {values, values + module->nnames};
  ptx_Use *use = uses;
  for (const ptx_Variable *p = kernel->params; p; p = p->next, use++) {
    *use = (ptx_Use){p->pointee_align ? PTX_AS_POINTER : 0, p->pointee_align};
    if (!p->is_array)
      s.params[p->name->id] =
          (Value){use, NULL, p->type.size, true, p->type.size < 8, ALL_ZEROS};
  }
  for (const ptx_Instruction *in = kernel->body; in; in = in->next)
    step(&s, in);
  /* A kernel that tests a pointer's alignment has a path for each case. */
  for (use = uses; use < uses + kernel->nparams; use++)
    if (use->how & PTX_AS_BITS) use->align = 0;
  free(values);
  return true;
}
