/* Prints the Lua module cudagrid.abi, which is built in with the Lua half. It
 * has every dtype, limit and offset that C and Lua must agree on, so that each
 * is written down once, in a C header. It is a file and not a table of the
 * binding's because the compiler also runs without the binding, when make
 * compiles the math library. lua/cudagrid/abi.d.lua describes the fields. */
#include <stdio.h>

#include "kernel/launch.h"
#include "kernel/variant.h"
#include "ops/recipe.h"
#include "runtime/printer.h"
#include "runtime/slot.h"

#define NUMBER(name) printf("abi.%s = %d\n", #name, CG_##name)
#define OFFSET(table, type, field)                                             \
  printf("abi.%s.%s = %zu\n", #table, #field, offsetof(type, field))
#define HOLE(name, value) printf("abi.holes.%s = '\\%d'\n", #name, value)
#define OPERATOR(name) NUMBER(name);
#define DTYPE(constant, name, size, kind, fraction)                            \
  printf("abi.dtypes.%s = { size = %d, kind = '%s', fraction = %d }\n", name,  \
         size, kinds[kind], fraction);

int main(void) {
  static const char *const kinds[] = {[CG_LOGICAL] = "bool",
                                      [CG_SIGNED] = "i",
                                      [CG_UNSIGNED] = "u",
                                      [CG_FLOAT] = "f",
                                      [CG_COMPLEX] = "c"};
  puts("local abi = { dtypes = {}, holes = {}, place = {}, slot = {}, "
       "claim = {}, ring = {} }");
  CG_DTYPES(DTYPE)
  CG_OPERATORS(OPERATOR)
  CG_ROUTINES(OPERATOR)
  NUMBER(SMALL_SVD), NUMBER(SMALL_SYEVD);
  NUMBER(MAX_SIZES), NUMBER(STEP_BLOCK);
  NUMBER(MAX_RANK), NUMBER(WIDEST_ACCESS), NUMBER(CELL);
  NUMBER(MAX_PRINTED), NUMBER(LINE_RADIX);
  NUMBER(FROM_MAILBOX), NUMBER(FROM_CLAIM), NUMBER(FROM_SITE), NUMBER(FROM_NEW);
  NUMBER(FROM_NOWHERE), NUMBER(MAX_SOURCES), NUMBER(MAX_STEPS);
  NUMBER(MAX_ARGUMENTS);
  printf("abi.SMALL = %d.0\n", CG_SMALL); /* The compiler computes in floats. */

  HOLE(signed, CG_SIGNED_HOLE), HOLE(unsigned, CG_UNSIGNED_HOLE);
  HOLE(float, CG_FLOAT_HOLE), HOLE(site, CG_SITE_HOLE);
  HOLE(thread, CG_THREAD_HOLE);

  OFFSET(place, cg_Place, origin), OFFSET(place, cg_Place, slot);
  OFFSET(place, cg_Place, claim), OFFSET(place, cg_Place, serial);
  OFFSET(place, cg_Place, grid), OFFSET(place, cg_Place, extent);
  OFFSET(slot, cg_FailureSlot, message), OFFSET(slot, cg_FailureSlot, block);
  OFFSET(slot, cg_FailureSlot, serial), OFFSET(slot, cg_FailureSlot, values);
  OFFSET(slot, cg_FailureSlot, late), OFFSET(slot, cg_FailureSlot, ring);
  OFFSET(slot, cg_FailureSlot, lost);
  OFFSET(claim, cg_Claim, count), OFFSET(claim, cg_Claim, before);
  OFFSET(ring, cg_Ring, limit), OFFSET(ring, cg_Ring, mask);
  OFFSET(ring, cg_Ring, admitted), OFFSET(ring, cg_Ring, reserved);
  OFFSET(ring, cg_Ring, cells);
  puts("return abi");
}
