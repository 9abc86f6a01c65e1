/* What the files of instructions share. Each has a table of cpu_Form, ended by
 * {0}. An opcode takes the first form that fits, so a fast case stands before
 * the general one. */
#ifndef CPU_ISA_H
#define CPU_ISA_H

#include "cpu/run/machine.h"

extern const cpu_Form cpu_integer_forms[], cpu_bit_forms[], cpu_video_forms[],
    cpu_float_forms[], cpu_compare_forms[], cpu_convert_forms[],
    cpu_move_forms[], cpu_memory_forms[], cpu_atomic_forms[], cpu_flow_forms[],
    cpu_call_forms[], cpu_barrier_forms[], cpu_mbarrier_forms[],
    cpu_warp_forms[], cpu_matrix_forms[], cpu_async_forms[], cpu_mma_forms[],
    cpu_wgmma_forms[];

/* Groups of modifiers, for the patterns of forms. */
#define BITS "b16|b32|b64"
#define UNSIGNED "u16|u32|u64"
#define SIGNED "s16|s32|s64"
#define INTEGERS UNSIGNED "|" SIGNED
#define HALVES "f16|f16x2|bf16|bf16x2"
#define ROUNDING "rn|rz|rm|rp"
#define SCOPE "cta|cluster|gpu|sys"
#define HINTS " ?L1 ?L2 ?L2 ?L2"
#define SEMANTICS "relaxed|acquire|release|acq_rel"

/* Defines a cpu_Map from an expression of the sources a, b, c and d, and of
 * 'in', 'code' and the first type 't'. With every lane on, the loop is one that
 * compilers turn into vector code. */
#define CPU_MAP(name, expression)                                              \
  static void name(const cpu_Inputs *in, uint64_t *restrict out) {             \
    const cpu_Opcode copy = *in->code, *code = &copy;                          \
    const cpu_Type t = code->type[0];                                          \
    const uint64_t *as = in->source[0], *bs = in->source[1],                   \
                   *cs = in->source[2], *ds = in->source[3];                   \
    if (in->mask == CPU_ALL)                                                   \
      for (int lane = 0; lane < CPU_LANES; lane++) CPU_MAP_LANE(expression)    \
    else                                                                       \
      CPU_EACH(lane, in->mask) CPU_MAP_LANE(expression)                        \
  }

#define CPU_MAP_LANE(expression)                                               \
  {                                                                            \
    uint64_t a = as[lane], b = bs[lane], c = cs[lane], d = ds[lane];           \
    (void)a, (void)b, (void)c, (void)d, (void)t;                               \
    out[lane] = (expression);                                                  \
  }

/* The sign bit of a signed integer type, and 0 for any other type. */
static inline uint64_t cpu_sign_bit(cpu_Type t) {
  return (uint64_t)(t.kind == CPU_SIGNED) << ((t.bits - 1) & 63);
}

/* A value of a type as 64 bits: with its sign extended, if it has one. */
static inline uint64_t cpu_extend(cpu_Type t, uint64_t a) {
  uint64_t sign = cpu_sign_bit(t);
  return (a ^ sign) - sign;
}

static inline int64_t cpu_signed(cpu_Type t, uint64_t a) {
  return (int64_t)cpu_extend(t, a);
}

/* The nth value of a type in a wider word, with its sign extended. */
static inline uint64_t cpu_part(cpu_Type t, uint64_t word, unsigned n) {
  return cpu_extend(t, word >> n * t.bits % 64 & cpu_ones(t.bits));
}

/* Whether a < b. It uses the borrow, as SSE2 cannot compare 64-bit integers. */
static inline uint64_t cpu_below(cpu_Type t, uint64_t a, uint64_t b) {
  a ^= cpu_sign_bit(t), b ^= cpu_sign_bit(t);
  return ((~a & b) | (~(a ^ b) & (a - b))) >> 63;
}

/* The nearest value of an integer type of under 64 bits. */
static inline uint64_t cpu_clamp(cpu_Type t, int64_t a) {
  int64_t most = (int64_t)cpu_ones(t.bits - (t.kind == CPU_SIGNED));
  int64_t least = t.kind == CPU_SIGNED ? -most - 1 : 0;
  return (uint64_t)(a < least ? least : a > most ? most : a);
}

/* Applies and, or, xor, add, min or max. Any other operation gives 'a'. */
static inline uint64_t cpu_combine(cpu_Operation how, cpu_Type t, uint64_t a,
                                   uint64_t b) {
  switch (how) {
  case CPU_AND: return a & b;
  case CPU_OR: return a | b;
  case CPU_XOR: return a ^ b;
  case CPU_ADD: return a + b;
  case CPU_MIN: return cpu_below(t, b, a) ? b : a;
  case CPU_MAX: return cpu_below(t, a, b) ? b : a;
  default: return a;
  }
}

/* Orders the lanes of an instruction that needs them all. If some are missing,
 * the fault says that the kernel did 'what' without them. */
void cpu_meet_whole_warp(cpu_Warp *w, const char *what);

/* Runs an instruction that is only a hint. */
cpu_Run cpu_run_nothing;

#endif
