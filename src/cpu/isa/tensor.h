/* What the instructions of tensor cores share. Each finds D = A B + C, where A
 * is m by k and B is k by n. A warp holds a matrix as a fragment: a list of
 * registers, with a few of the elements in each lane. */
#ifndef CPU_TENSOR_H
#define CPU_TENSOR_H

#include "cpu/isa/isa.h"

enum { CPU_WARP_ROWS = 16, CPU_GROUP_COLUMNS = 8, CPU_MAX_DEPTH = 32 };

/* A row of A or a column of B, unpacked once for all the sums that use it. */
typedef struct {
  double value[CPU_MAX_DEPTH];
  int16_t exponent[CPU_MAX_DEPTH];
} cpu_Factors;

/* dot.c */

void cpu_set_factor(cpu_Factors *line, unsigned k, cpu_Type t, uint64_t bits);

/* The bits of one element of D, given those of the same element of C. */
uint64_t cpu_dot(const cpu_Opcode *code, const cpu_Factors *a,
                 const cpu_Factors *b, uint64_t c);

/* mma.c */

/* Unpacks the 'count' rows of A or columns of B that a fragment holds. */
void cpu_unpack_fragment(cpu_Warp *w, const cpu_Operand *fragment, cpu_Type t,
                         unsigned count, cpu_Factors *lines);

/* Finds eight columns of D. 'c' and 'd' are those columns' part of each
 * fragment, and 'c' is NULL for zeros. */
void cpu_multiply_columns(cpu_Warp *w, const cpu_Factors *a,
                          const cpu_Factors *b, const cpu_Operand *c,
                          const cpu_Operand *d);

#endif
