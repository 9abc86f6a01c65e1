/* A warp's product of matrices that are in its registers.
 *
 * In a fragment, each four lanes share a line, which is a row of A, C or D, or
 * a column of B. A register thus has a piece of eight lines. The pieces go down
 * all the lines first, and then along them. */
#include "cpu/isa/tensor.h"

enum { SHARERS = 4, LINES = CPU_LANES / SHARERS };

void cpu_unpack_fragment(cpu_Warp *w, const cpu_Operand *fragment, cpu_Type t,
                         unsigned count, cpu_Factors *lines) {
  unsigned packed = cpu_packed(t), depth = w->op->code->k;
  for (unsigned k = 0; k < depth; k += SHARERS * packed)
    for (unsigned first = 0; first < count; first += LINES) {
      cpu_Lanes scratch;
      const uint64_t *words = cpu_read(w, fragment++, scratch);
      for (unsigned lane = 0; lane < CPU_LANES; lane++)
        for (unsigned i = 0; i < packed; i++)
          cpu_set_factor(&lines[first + lane / SHARERS],
                         k + lane % SHARERS * packed + i, t,
                         words[lane] >> i * t.bits & cpu_ones(t.bits));
    }
}

/* A lane has two neighbours in a row, and then the two that are eight rows
 * below. All of C is read first, since D may name its registers in any order.
 */
void cpu_multiply_columns(cpu_Warp *w, const cpu_Factors *a,
                          const cpu_Factors *b, const cpu_Operand *c,
                          const cpu_Operand *d) {
  const cpu_Opcode *code = w->op->code;
  unsigned bits = code->type[0].bits, packed = cpu_packed(code->type[0]);
  unsigned count = code->m == LINES ? 2 : 4;
  cpu_Lanes sums[4] = {0}, scratch = {0};
  for (unsigned i = 0; i < count; i++) {
    const uint64_t *old = c ? cpu_read(w, &c[i / packed], scratch) : scratch;
    unsigned shift = i % packed * bits;
    for (unsigned lane = 0; lane < CPU_LANES; lane++)
      sums[i / packed][lane] |=
          cpu_dot(code, &a[i / 2 * LINES + lane / SHARERS],
                  &b[lane % SHARERS * 2 + i % 2],
                  old[lane] >> shift & cpu_ones(bits))
          << shift;
  }
  for (unsigned i = 0; i < count / packed; i++) cpu_write(w, &d[i], sums[i]);
}

static void multiply(cpu_Warp *w, const cpu_Op *op) {
  const cpu_Opcode *code = op->code;
  const cpu_Operand *a = op->args + op->nout;
  const cpu_Operand *b = a + cpu_fragment_length(code, 1);
  cpu_Factors rows[CPU_WARP_ROWS], columns[CPU_GROUP_COLUMNS];
  cpu_meet_whole_warp(w, "multiplied matrices");
  cpu_unpack_fragment(w, a, code->type[1], code->m, rows);
  cpu_unpack_fragment(w, b, code->type[2], code->n, columns);
  cpu_multiply_columns(w, rows, columns, b + cpu_fragment_length(code, 2),
                       op->args);
}

#define MMA(rest)                                                              \
  { "mma sync aligned row col " rest, "Ffff", .run = multiply }

const cpu_Form cpu_mma_forms[] = {
    MMA("m16n8k8|m16n8k16 f32 f16 f16 f32"),
    MMA("m16n8k8|m16n8k16 f16 f16 f16 f16"),
    MMA("m16n8k8|m16n8k16 f32 bf16 bf16 f32"),
    MMA("m16n8k4|m16n8k8 f32 tf32 tf32 f32"),
    MMA("m8n8k4|m16n8k4|m16n8k8|m16n8k16 ?rn f64 f64 f64 f64"),
    MMA("m8n8k16|m16n8k16|m16n8k32 ?satfinite s32 s8|u8 s8|u8 s32"),
    {0}};
