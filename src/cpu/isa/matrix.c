/* Moves of 8x8 matrices of 16-bit elements. They were made to feed tensor
 * cores, but Triton also uses them to change any array's layout. Lane 8m + r
 * has the address of row r of matrix m, and lane i has elements 2i and 2i + 1.
 */
#include <string.h>

#include "cpu/isa/isa.h"
#include "cpu/run/race.h"

enum { SIDE = 8 };

typedef uint16_t Matrix[SIDE * SIDE];

static unsigned place(const cpu_Op *op, unsigned n) {
  return op->code->flags & CPU_TRANSPOSED ? n % SIDE * SIDE + n / SIDE : n;
}

static void from_lanes(cpu_Warp *w, const cpu_Op *op, const cpu_Operand *o,
                       Matrix m) {
  cpu_Lanes scratch;
  const uint64_t *pairs = cpu_read(w, o, scratch);
  for (unsigned n = 0; n < SIDE * SIDE; n++)
    m[place(op, n)] = (uint16_t)(pairs[n / 2] >> n % 2 * 16);
}

static void to_lanes(cpu_Warp *w, const cpu_Op *op, const cpu_Operand *o,
                     const Matrix m) {
  cpu_Lanes pairs = {0};
  for (unsigned n = 0; n < SIDE * SIDE; n++)
    pairs[n / 2] |= (uint64_t)m[op ? place(op, n) : n] << n % 2 * 16;
  cpu_write(w, o, pairs);
}

void cpu_meet_whole_warp(cpu_Warp *w, const char *what) {
  if (w->mask != CPU_ALL)
    cpu_fault(w, cpu_first(w->mask), CU_ILLEGAL_INSTRUCTION,
              "%s with lanes 0x%08x, and not a whole warp", what, w->mask);
  cpu_race_meet(w, CPU_ALL);
}

static void transfer(cpu_Warp *w, const cpu_Op *op) {
  bool loads = op->nout > 0;
  cpu_Access x = {.warp = w,
                  .space = op->code->space,
                  .how = loads ? CPU_READS : CPU_WRITES,
                  .width = 2 * SIDE,
                  .unit = 2};
  cpu_Lanes scratch;
  Matrix m[4];
  const uint64_t *address = cpu_addresses(w, &op->args[op->nout], scratch);
  uint32_t count = op->code->vector;
  cpu_meet_whole_warp(w, "moved a matrix");
  for (uint32_t k = 0; !loads && k < count; k++)
    from_lanes(w, op, &op->args[1 + k], m[k]);
  for (uint32_t lane = 0; lane < count * SIDE; lane++) {
    void *row = &m[lane / SIDE][lane % SIDE * SIDE];
    void *memory = cpu_touch(&x, lane, address[lane], loads ? NULL : row);
    memcpy(loads ? row : memory, loads ? memory : row, x.width);
  }
  for (uint32_t k = 0; k < op->nout; k++) to_lanes(w, op, &op->args[k], m[k]);
  cpu_race_meet(w, CPU_ALL);
}

static void transpose(cpu_Warp *w, const cpu_Op *op) {
  Matrix m;
  cpu_meet_whole_warp(w, "moved a matrix");
  from_lanes(w, op, &op->args[1], m);
  to_lanes(w, NULL, op->args, m);
}

#define SHAPE " sync aligned m8n8 b16"

const cpu_Form cpu_matrix_forms[] = {
    {"ldmatrix" SHAPE " x1|x2|x4 ?trans ?shared", "Qa", .run = transfer},
    {"stmatrix" SHAPE " x1|x2|x4 ?trans ?shared", "aq", .run = transfer},
    {"movmatrix" SHAPE " trans", "Uu", .run = transpose},
    {0}};
