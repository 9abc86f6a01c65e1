/* Philox 4x32-10 for cg.rng on the host, since not every Lua has the integers
 * for it. Kernels have their own, in kernel/library/generator.lua. */
#include "bind/base/convert.h"
#include "bind/kernel/kernel.h"

enum { ROUNDS = 10 };

/* Reads the bits of any signed or unsigned 64-bit integer. */
static uint64_t to_bits(lua_State *L, int index, const char *what) {
  cg_Value value;
  uint64_t bits;
  if (!cgl_to_element(L, index, &value) ||
      !(cg_encode(CG_I64, value, &bits) || cg_encode(CG_U64, value, &bits)))
    cgl_refuse(L, index, what, "a whole number that fits 64 bits", "");
  return bits;
}

static int philox(lua_State *L) {
  uint64_t key = to_bits(L, 1, "the seed"), id = to_bits(L, 2, "the id");
  uint64_t counter = to_bits(L, 3, "the counter");
  uint32_t a = (uint32_t)counter, b = (uint32_t)(counter >> 32);
  uint32_t c = (uint32_t)id, d = (uint32_t)(id >> 32);
  uint32_t k = (uint32_t)key, l = (uint32_t)(key >> 32);
  for (int round = 0; round < ROUNDS; round++) {
    uint64_t p = (uint64_t)a * 0xD2511F53U, q = (uint64_t)c * 0xCD9E8D57U;
    a = (uint32_t)(q >> 32) ^ b ^ k;
    b = (uint32_t)q;
    c = (uint32_t)(p >> 32) ^ d ^ l;
    d = (uint32_t)p;
    k += 0x9E3779B9U;
    l += 0xBB67AE85U;
  }
  cgl_push_list(L, (const int64_t[]){a, b, c, d}, 4);
  return 1;
}

const luaL_Reg cgl_philox_exports[] = {{"core.philox", philox}, {NULL, NULL}};
