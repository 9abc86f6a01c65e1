/* Video instructions: arithmetic on selected bytes and halves of words. Since
 * sm_70 the JIT builds the scalar ones from others, and not quite as the ISA
 * describes them. Where the two differ, this follows the JIT. */
#include "cpu/isa/isa.h"

typedef int64_t Step(const cpu_Opcode *code, int64_t a, int64_t b);

static Step vadd_step, vsub_step, vshl_step, vshr_step;

static unsigned field(const cpu_Inputs *in, int operand, unsigned at) {
  const cpu_Operand *o = &in->op->args[operand];
  return o->kind == CPU_REGISTER ? o->value >> at & 0xFF : 0;
}

static unsigned pick(const cpu_Inputs *in, int operand, unsigned n) {
  return field(in, operand, 4 * n) & 15;
}

static cpu_Type sized(cpu_Type t, unsigned bits) {
  t.bits = bits ? bits : 32;
  return t;
}

static int64_t part(cpu_Type t, uint64_t word, unsigned n) {
  return (int64_t)cpu_part(t, word, n);
}

/* The type of source 1 or 2. A comparison names no type for its result. */
static cpu_Type type_of(const cpu_Opcode *code, int operand) {
  return code->type[code->type[2].kind ? operand : operand - 1];
}

static int64_t selected(const cpu_Inputs *in, int operand, uint64_t word) {
  cpu_Type t =
      sized(type_of(in->code, operand), field(in, operand, CPU_PART_BITS));
  return part(t, word, pick(in, operand, 0));
}

static uint64_t merge(uint64_t into, unsigned bits, unsigned n,
                      uint64_t value) {
  unsigned at = n * bits % 32;
  return (into & ~(cpu_ones(bits) << at)) | (value & cpu_ones(bits)) << at;
}

/* Saturates as the JIT does. A shift keeps 34 bits and is clamped to a word,
 * whatever part it goes to. Otherwise a negative result saturates upwards in a
 * byte or a half, and a sum that overflows an unsigned word wraps. */
static int64_t saturated(cpu_Type t, int64_t result, bool is_shift) {
  uint64_t most = cpu_clamp(t, INT64_MAX);
  if (is_shift)
    return (int64_t)cpu_clamp(sized(t, 32),
                              (int64_t)((uint64_t)result << 30) >> 30);
  if (t.bits < 32)
    return (int64_t)((uint64_t)result > most ? most : (uint64_t)result);
  if (t.kind == CPU_UNSIGNED) return result < 0 ? 0 : result;
  return (int64_t)cpu_clamp(t, result);
}

static uint64_t scalar(const cpu_Inputs *in, Step *step, uint64_t a, uint64_t b,
                       uint64_t c) {
  const cpu_Opcode *code = in->code;
  cpu_Type word = code->type[0], t = sized(word, field(in, 0, CPU_PART_BITS));
  int64_t result = step(code, selected(in, 1, a), selected(in, 2, b));
  bool is_shift = step == vshl_step || step == vshr_step;
  if (code->flags & CPU_SAT) result = saturated(t, result, is_shift);
  /* An upper half is taken from its own place. */
  if (t.bits == 16 && pick(in, 0, 0)) result >>= 16;
  if (!code->operation)
    return merge(c, t.bits, pick(in, 0, 0), (uint64_t)result);
  if (step == vadd_step || step == vsub_step) result = (int32_t)result;
  return cpu_combine(code->operation, sized(word, 64), (uint64_t)result,
                     cpu_extend(word, c));
}

static uint64_t simd(const cpu_Inputs *in, Step *step, unsigned count,
                     uint64_t a, uint64_t b, uint64_t c) {
  const cpu_Opcode *code = in->code;
  unsigned bits = 32 / count, named = field(in, 0, CPU_PART_COUNT);
  for (unsigned k = 0; k < (named ? named : count); k++) {
    unsigned i = named ? pick(in, 0, k) % count : k;
    unsigned from_a = field(in, 1, CPU_PART_COUNT) ? pick(in, 1, i) : i;
    unsigned from_b = field(in, 2, CPU_PART_COUNT) ? pick(in, 2, i) : count + i;
    int64_t result =
        step(code, part(sized(type_of(code, 1), bits), b << 32 | a, from_a),
             part(sized(type_of(code, 2), bits), b << 32 | a, from_b));
    if (code->flags & CPU_SAT)
      result = (int64_t)cpu_clamp(sized(code->type[0], bits), result);
    c = code->operation ? c + (uint64_t)result
                        : merge(c, bits, i, (uint64_t)result);
  }
  return c;
}

static uint64_t multiply_add(const cpu_Inputs *in, uint64_t a, uint64_t b,
                             uint64_t c) {
  const cpu_Opcode *code = in->code;
  bool minus_product =
      field(in, 1, CPU_PART_MINUS) != field(in, 2, CPU_PART_MINUS);
  bool minus_c = field(in, 3, CPU_PART_MINUS);
  bool is_signed = code->type[1].kind == CPU_SIGNED ||
                   code->type[2].kind == CPU_SIGNED || minus_product || minus_c;
  int64_t product =
      (int64_t)(int32_t)selected(in, 1, a) * (int32_t)selected(in, 2, b);
  int64_t addend = (int32_t)c;
  int64_t total = (minus_product ? -product : product) +
                  (minus_c ? -addend : addend) + !!(code->flags & CPU_PLUS_ONE);
  int scale = code->flags & CPU_SHR7 ? 7 : code->flags & CPU_SHR15 ? 15 : 0;
  total = is_signed ? total >> scale : (int64_t)((uint64_t)total >> scale);
  cpu_Type t = {is_signed ? CPU_SIGNED : CPU_UNSIGNED, 32, 1, 0, 0};
  return code->flags & CPU_SAT ? cpu_clamp(t, total) : (uint64_t)total;
}

static unsigned shift_of(const cpu_Opcode *code, int64_t b) {
  return code->flags & CPU_CLAMP ? (b > 32 ? 32 : (unsigned)b) : b & 31;
}

static unsigned outcome(int64_t a, int64_t b) {
  return a < b ? CPU_LESS : a == b ? CPU_EQUAL : CPU_GREATER;
}

#define STEP(name, expression)                                                 \
  static int64_t name##_step(const cpu_Opcode *code, int64_t a, int64_t b) {   \
    return (void)code, (expression);                                           \
  }
#define SCALAR(name) CPU_MAP(name, scalar(in, name##_step, a, b, c))
#define SIMD(name)                                                             \
  CPU_MAP(name##2, simd(in, name##_step, 2, a, b, c))                          \
  CPU_MAP(name##4, simd(in, name##_step, 4, a, b, c))
#define BOTH(name) SCALAR(name) SIMD(name)

/* clang-format off */
STEP(vadd, a + b)                                      BOTH(vadd)
STEP(vsub, a - b)                                      BOTH(vsub)
STEP(vabsdiff, a < b ? b - a : a - b)                  BOTH(vabsdiff)
STEP(vmin, a < b ? a : b)                              BOTH(vmin)
STEP(vmax, a < b ? b : a)                              BOTH(vmax)
STEP(vset, !!(code->compare & outcome(a, b)))          BOTH(vset)
STEP(vavrg, (a + b + (a + b >= 0)) >> 1)               SIMD(vavrg)
STEP(vshl, (int64_t)((uint64_t)a << shift_of(code, b))) SCALAR(vshl)
STEP(vshr, a >> shift_of(code, b))                     SCALAR(vshr)
CPU_MAP(vmad, multiply_add(in, a, b, c))

#define TYPES " u32|s32 u32|s32"
#define SCALAR_FORM(name, rest) \
  {#name TYPES rest " ?add|min|max", "Eee?u", .map = (name)}
#define SIMD_FORMS(name, rest) \
  {#name "2" TYPES rest " ?add", "Eeeu", .map = name##2}, \
  {#name "4" TYPES rest " ?add", "Eeeu", .map = name##4}
#define FORMS(name, rest) SCALAR_FORM(name, rest), SIMD_FORMS(name, rest)

const cpu_Form cpu_video_forms[] = {
  FORMS(vadd, " u32|s32 ?sat"),
  FORMS(vsub, " u32|s32 ?sat"),
  FORMS(vabsdiff, " u32|s32 ?sat"),
  FORMS(vmin, " u32|s32 ?sat"),
  FORMS(vmax, " u32|s32 ?sat"),
  FORMS(vset, " eq|ne|lt|le|gt|ge"),
  SIMD_FORMS(vavrg, " u32|s32 ?sat"),
  SCALAR_FORM(vshl, " u32 ?sat clamp|wrap"),
  SCALAR_FORM(vshr, " u32 ?sat clamp|wrap"),
  {"vmad" TYPES " u32|s32 ?po ?sat ?shr7|shr15", "Ueee", .map = vmad},
  {0}};
/* clang-format on */
