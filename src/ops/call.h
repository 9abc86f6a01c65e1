/* One call of an operation. Its recipe never holds an address or the value of a
 * number, but names their source, which is an index into the lists here. */
#ifndef CG_CALL_H
#define CG_CALL_H

#include "kernel/variant.h"
#include "ops/formula.h"

/* The operands are sources 0 and on. Then come the option 'out', the device's
 * mailbox, the claim of the stream's failure slot, the caller's line, a source
 * for arrays of which only the layout is used, and the new arrays that the
 * recipe makes. A fused piece has more operands than an operation may. */
enum {
  CG_FROM_OUT = 64,
  CG_FROM_MAILBOX,
  CG_FROM_CLAIM,
  CG_FROM_SITE,
  CG_FROM_NOWHERE,
  CG_FROM_NEW
};
enum { CG_MAX_OPERANDS = 16, CG_MAX_SOURCES = 192, CG_MAX_STEPS = 128 };

/* A source's address is a multiple of this. What is left over is an offset,
 * which the recipe knows, so that it can choose wide accesses. */
enum { CG_ALIGNMENT = 16 };

typedef struct {
  const char *name;
  cg_Device *device;
  int count;                              /* How many operands there are. */
  const cg_Array *arrays[CG_MAX_SOURCES]; /* NULL for other sources. */
  CUdeviceptr addresses[CG_MAX_SOURCES];
  cg_Value numbers[CG_FROM_OUT];
  uint64_t written; /* A bit for each operand that is written, and not read. */
  uint64_t site;    /* The caller's line, if the recipe cites it. */
  /* The position of a number that a step has refused, or 0. The error's text
   * then tells what was expected, and 'advice' what to do. */
  int refused;
  const char *advice;
  const cg_Variant *variants[CG_MAX_STEPS]; /* One for each step's kernel. */
  int inputs;                               /* How many sizes are inputs. */
  int64_t sizes[CG_MAX_SIZES];              /* See formula.h. */
} cg_Call;

#endif
