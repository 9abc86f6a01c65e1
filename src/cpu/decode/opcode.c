/* Matches an opcode against the forms of isa/, and reads its modifiers. */
#include "ptx/opcode.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/isa/isa.h"

enum { MAX_GROUPS = 32 };
#define DIGITS "0123456789"

static const cpu_Form *const families[] = {
    cpu_move_forms,     cpu_memory_forms,  cpu_integer_forms, cpu_bit_forms,
    cpu_float_forms,    cpu_compare_forms, cpu_convert_forms, cpu_flow_forms,
    cpu_call_forms,     cpu_atomic_forms,  cpu_barrier_forms, cpu_warp_forms,
    cpu_mbarrier_forms, cpu_matrix_forms,  cpu_async_forms,   cpu_video_forms,
    cpu_mma_forms,      cpu_wgmma_forms};

/* clang-format off */
static const struct {
  const char *name;
  cpu_Type type;
} types[] = {
  {"pred", {CPU_PREDICATE, 1, 1, 0, 0}},
  {"b8", {CPU_BITS, 8, 1, 0, 0}},         {"b16", {CPU_BITS, 16, 1, 0, 0}},
  {"b32", {CPU_BITS, 32, 1, 0, 0}},       {"b64", {CPU_BITS, 64, 1, 0, 0}},
  {"b128", {CPU_BITS, 64, 2, 0, 0}},
  {"u2", {CPU_UNSIGNED, 2, 1, 0, 0}},     {"s2", {CPU_SIGNED, 2, 1, 0, 0}},
  {"u4", {CPU_UNSIGNED, 4, 1, 0, 0}},     {"s4", {CPU_SIGNED, 4, 1, 0, 0}},
  {"u8", {CPU_UNSIGNED, 8, 1, 0, 0}},     {"s8", {CPU_SIGNED, 8, 1, 0, 0}},
  {"u16", {CPU_UNSIGNED, 16, 1, 0, 0}},   {"s16", {CPU_SIGNED, 16, 1, 0, 0}},
  {"u32", {CPU_UNSIGNED, 32, 1, 0, 0}},   {"s32", {CPU_SIGNED, 32, 1, 0, 0}},
  {"u64", {CPU_UNSIGNED, 64, 1, 0, 0}},   {"s64", {CPU_SIGNED, 64, 1, 0, 0}},
  {"u16x2", {CPU_UNSIGNED, 16, 2, 0, 0}}, {"s16x2", {CPU_SIGNED, 16, 2, 0, 0}},
  {"f16", {CPU_FLOAT, 16, 1, 5, 10}},     {"f16x2", {CPU_FLOAT, 16, 2, 5, 10}},
  {"bf16", {CPU_FLOAT, 16, 1, 8, 7}},     {"bf16x2", {CPU_FLOAT, 16, 2, 8, 7}},
  {"f32", {CPU_FLOAT, 32, 1, 8, 23}},     {"f32x2", {CPU_FLOAT, 32, 2, 8, 23}},
  {"f64", {CPU_FLOAT, 64, 1, 11, 52}},    {"tf32", {CPU_FLOAT, 32, 1, 8, 10}},
  {"e4m3x2", {CPU_FLOAT, 8, 2, 4, 3}},    {"e5m2x2", {CPU_FLOAT, 8, 2, 5, 2}},
};

enum { LT = CPU_LESS, EQ = CPU_EQUAL, GT = CPU_GREATER, UN = CPU_UNORDERED };

/* The words that matter, be they modifiers or an instruction's name. Any other
 * word only picks a form, or is a hint that changes no result. */
static const struct {
  const char *name;
  cpu_Opcode adds;
} modifiers[] = {
  {"ftz", {.flags = CPU_FTZ}},           {"sat", {.flags = CPU_SAT}},
  {"relu", {.flags = CPU_RELU}},         {"satfinite", {.flags = CPU_FINITE}},
  {"NaN", {.flags = CPU_NAN}},           {"xorsign", {.flags = CPU_XORSIGN}},
  {"abs", {.flags = CPU_ABS}},           {"cc", {.flags = CPU_CC}},
  {"clamp", {.flags = CPU_CLAMP}},       {"shiftamt", {.flags = CPU_SHIFTAMT}},
  {"po", {.flags = CPU_PLUS_ONE}},       {"parity", {.flags = CPU_PARITY}},
  {"shr7", {.flags = CPU_SHR7}},         {"shr15", {.flags = CPU_SHR15}},
  {"volatile", {.flags = CPU_STRONG}},   {"relaxed", {.flags = CPU_STRONG}},
  {"acquire", {.flags = CPU_STRONG}},    {"cv", {.flags = CPU_STRONG}},
  {"release", {.flags = CPU_STRONG | CPU_RELEASE}},
  {"acq_rel", {.flags = CPU_STRONG | CPU_RELEASE}},
  {"expect_tx", {.flags = CPU_EXPECT}},  {"trans", {.flags = CPU_TRANSPOSED}},
  {"addc", {.flags = CPU_TAKES_CARRY}},  {"madc", {.flags = CPU_TAKES_CARRY}},
  {"sub", {.flags = CPU_SUBTRACTS}},     {"sync", {.flags = CPU_MEMBERS}},
  {"subc", {.flags = CPU_SUBTRACTS | CPU_TAKES_CARRY}},
  {"init", {.flags = CPU_INIT}},         {"arrive", {.flags = CPU_ARRIVE}},
  {"arrive_drop", {.flags = CPU_ARRIVE | CPU_DROP}},

  {"rz", {.rounding = CPU_TO_ZERO}},
  {"rm", {.rounding = CPU_DOWN}},        {"rp", {.rounding = CPU_UP}},
  {"rni", {.flags = CPU_WHOLE}},
  {"rzi", {.flags = CPU_WHOLE, .rounding = CPU_TO_ZERO}},
  {"rmi", {.flags = CPU_WHOLE, .rounding = CPU_DOWN}},
  {"rpi", {.flags = CPU_WHOLE, .rounding = CPU_UP}},

  {"eq", {.compare = EQ}},               {"equ", {.compare = EQ | UN}},
  {"ne", {.compare = LT | GT}},          {"neu", {.compare = LT | GT | UN}},
  {"lt", {.compare = LT}},               {"ltu", {.compare = LT | UN}},
  {"le", {.compare = LT | EQ}},          {"leu", {.compare = LT | EQ | UN}},
  {"gt", {.compare = GT}},               {"gtu", {.compare = GT | UN}},
  {"ge", {.compare = GT | EQ}},          {"geu", {.compare = GT | EQ | UN}},
  {"num", {.compare = LT | EQ | GT}},    {"nan", {.compare = UN}},
  {"lo", {.compare = LT}},               {"ls", {.compare = LT | EQ}},
  {"hs", {.compare = GT | EQ}},
  {"hi", {.compare = GT, .flags = CPU_HI}},

  {"and", {.operation = CPU_AND}},       {"or", {.operation = CPU_OR}},
  {"xor", {.operation = CPU_XOR}},       {"add", {.operation = CPU_ADD}},
  {"min", {.operation = CPU_MIN}},       {"max", {.operation = CPU_MAX}},
  {"inc", {.operation = CPU_INC}},       {"dec", {.operation = CPU_DEC}},
  {"exch", {.operation = CPU_EXCH}},     {"cas", {.operation = CPU_CAS}},
  {"popc", {.operation = CPU_POPC}},

  {"global", {.space = CPU_GLOBAL}},     {"shared", {.space = CPU_SHARED}},
  {"local", {.space = CPU_LOCAL}},       {"param", {.space = CPU_LOCAL}},
  {"const", {.space = CPU_CONST}},
  {"v2", {.vector = 2}}, {"v4", {.vector = 4}}, {"v8", {.vector = 8}},
  {"x2", {.vector = 2}}, {"x4", {.vector = 4}},
};

static const struct {
  const char *kind, *names, *words;
} left_out[] = {
  {"tensor-core", "mma wmma wgmma tcgen05", "oob"},
  {"texture", "tex tld4 txq istypep suld sust sured suq", ""},
  {"bulk-copy", "tensormap", "bulk tensormap"},
  {"multi-GPU", "multimem", ""},
  {"cluster", "mapa getctarank clusterlaunchcontrol", ""},
};
/* clang-format on */

const char *cpu_left_out(const char *text) {
  for (size_t i = 0; i < sizeof left_out / sizeof *left_out; i++)
    if (ptx_is(text, left_out[i].names) || ptx_has(text, left_out[i].words))
      return left_out[i].kind;
  bool remote = (ptx_is(text, "barrier") && ptx_has(text, "cluster")) ||
                (ptx_is(text, "st red") && ptx_has(text, "async"));
  return remote ? "cluster" : NULL;
}

static bool same(const char *name, const char *word, size_t length) {
  return strncmp(name, word, length) == 0 && !name[length];
}

static cpu_Type type_named(const char *word) {
  size_t length = strcspn(word, ".:");
  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    if (same(types[i].name, word, length)) return types[i].type;
  return (cpu_Type){0};
}

/* Reads a word such as "m16n8k4". The shape of ldmatrix has no k. */
static void add_shape(cpu_Opcode *code, const char *word) {
  char *end;
  code->m = (uint16_t)strtoul(word + 1, &end, 10);
  code->n = (uint16_t)strtoul(end + 1, &end, 10);
  if (*end == 'k') code->k = (uint16_t)strtoul(end + 1, NULL, 10);
}

static void add_word(cpu_Opcode *code, const char *word, int *ntypes) {
  size_t length = strcspn(word, ".:");
  if (type_named(word).kind) code->type[(*ntypes)++] = type_named(word);
  if (word[0] == 'm' && strspn(word + 1, DIGITS)) add_shape(code, word);
  for (size_t i = 0; i < sizeof modifiers / sizeof *modifiers; i++) {
    const cpu_Opcode *adds = &modifiers[i].adds;
    if (!same(modifiers[i].name, word, length)) continue;
    code->flags |= adds->flags;
    code->rounding |= adds->rounding;
    code->compare |= adds->compare;
    code->operation |= adds->operation;
    /* A copy names two spaces, and the first is its target's. */
    if (!code->space) code->space = adds->space;
    if (adds->vector) code->vector = adds->vector;
  }
}

/* A word counts up to its "::", as the rest only refines a space or a hint. */
static bool in_group(const char *group, const char *word) {
  const char *word_end = word + strcspn(word, ".:");
  for (group += *group == '?';; group++) {
    const char *end = group + strcspn(group, "| "), *c = word;
    for (; group < end && c < word_end; group++) {
      size_t n = *group == '*' ? strspn(c, DIGITS) : *group == *c;
      if (n == 0 || n > 3) break;
      c += n;
    }
    if (group == end && c == word_end) return true;
    if (*(group = end) != '|') return false;
  }
}

/* Each word takes the first unused group that has it. Types keep their order,
 * so a type looks only at the groups after the previous type's. */
static bool fits(const char *pattern, const char *text) {
  const char *groups[MAX_GROUPS];
  int count = 0, last_type = 0;
  while ((pattern = strchr(pattern, ' '))) groups[count++] = ++pattern;
  while ((text = strchr(text, '.'))) {
    bool is_type = type_named(++text).kind;
    int i = is_type ? last_type : 0;
    while (i < count && !(groups[i] && in_group(groups[i], text))) i++;
    if (i == count) return false;
    groups[i] = NULL;
    if (is_type) last_type = i;
  }
  while (count--)
    if (groups[count] && *groups[count] != '?') return false;
  return true;
}

static cpu_Role role_of(const char *text, const cpu_Opcode *code) {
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

bool cpu_read_opcode(const char *text, cpu_Opcode *code) {
  bool known = false;
  *code = (cpu_Opcode){.vector = 1};
  for (size_t i = 0; i < sizeof families / sizeof(cpu_Form *); i++)
    for (const cpu_Form *form = families[i]; form->pattern; form++) {
      if (!in_group(form->pattern, text)) continue;
      known = true;
      if (!fits(form->pattern, text)) continue;
      code->form = form;
      int ntypes = 0;
      add_word(code, text, &ntypes);
      for (const char *word = text; (word = strchr(word, '.'));)
        add_word(code, ++word, &ntypes);
      code->role = role_of(text, code);
      return true;
    }
  return known;
}
