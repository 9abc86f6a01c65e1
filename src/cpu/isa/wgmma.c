/* A product by a warpgroup, which is four warps, of matrices in shared memory.
 *
 * Each warp finds its own sixteen rows, and does so at once. A GPU may go on
 * reading the matrices until the warp waits. So checking mode visits them again
 * at the wait, and takes any write since the product began for a race. */
#include <string.h>

#include "cpu/isa/tensor.h"
#include "cpu/run/race.h"

enum { GROUP_WARPS = 4, MOST_PENDING = 64 };

/* A matrix is read in units of 16 bytes, and is made of blocks of 8 rows. */
enum { UNIT = 16, BLOCK = 8 };

/* Some rows of A or columns of B, as a descriptor lays them out. */
typedef struct {
  uint64_t descriptor;
  cpu_Type type;
  unsigned first, count;
  bool transposed; /* A unit has a part of several lines, and not of one. */
} Lines;

typedef struct {
  const cpu_Op *op;
  Lines a, b;     /* 'a' has a count of 0 if A is in registers. */
  uint64_t began; /* By cpu_race_time. */
  uint64_t group;
} Product;

/* The products that a warp has not yet waited for, in a ring. */
typedef struct cpu_Products {
  Product items[MOST_PENDING];
  uint64_t started, ended, groups;
} cpu_Products;

static uint32_t field(const Lines *m, unsigned shift) {
  return (uint32_t)(m->descriptor >> shift & 0x3FFF) * UNIT;
}

/* The address of the unit that begins with element k of a line. A descriptor
 * has the start at bit 0, two distances between blocks at bits 16 and 32, the
 * row at which swizzling begins at bit 49, and the width of a block at bit 62.
 * Swizzling permutes the units within a row. */
static uint32_t unit_address(const Lines *m, unsigned line, unsigned k) {
  unsigned mode = (unsigned)(m->descriptor >> 62);
  uint32_t width = mode ? 256U >> mode : UNIT, size = m->type.bits / 8;
  uint32_t leading = field(m, 16), stride = field(m, 32);
  uint32_t row = m->transposed ? k : line;
  uint32_t byte = (m->transposed ? line : k) * size;
  bool swapped = m->transposed && !mode;
  uint32_t address = field(m, 0) + row % BLOCK * width + byte % width +
                     row / BLOCK * (swapped ? leading : stride) +
                     byte / width * (swapped ? stride : leading);
  uint32_t phase = (address >> 7) - (uint32_t)(m->descriptor >> 49);
  return (address ^ (phase * UNIT & (width - 1))) % CPU_SHARED_PLACES;
}

/* A descriptor keeps only the low bits of an address. This gives the others, by
 * finding the variable whose place holds the matrix's start. */
static uint64_t window_of(cpu_Warp *w, const Lines *m) {
  const cpu_Region *shared = w->block->shared;
  uint32_t found = 0;
  for (uint32_t i = 0; i < w->launch->request.kernel->shared_windows; i++) {
    if (i == CPU_RESERVED_WINDOW ||
        field(m, 0) - shared[i].place >= shared[i].size)
      continue;
    if (found)
      cpu_fault(w, 0, CU_NOT_SUPPORTED,
                "has a descriptor that the CPU device cannot follow, as its "
                "module's shared variables take more than 256 KiB in all");
    found = i;
  }
  return cpu_small_address(found ? found : CPU_DYNAMIC_WINDOW);
}

/* Reads some lines into 'out', or only checks the reads if 'out' is NULL. */
static void read_lines(cpu_Warp *w, const Lines *m, uint64_t since,
                       cpu_Factors *out) {
  if (m->count == 0) return;
  unsigned size = m->type.bits / 8, length = UNIT / size;
  unsigned across = m->transposed, along = !across;
  uint64_t window = window_of(w, m);
  cpu_Access x = {.warp = w,
                  .space = CPU_SHARED,
                  .how = CPU_READS,
                  .width = UNIT,
                  .unit = size,
                  .since = since};
  cpu_Span span = x.span;
  for (unsigned line = 0; line < m->count; line += across ? length : 1)
    for (unsigned k = 0; k < w->op->code->k; k += along ? length : 1) {
      const uint8_t *unit = cpu_touch_in(
          &span, &x, 0, window + unit_address(m, m->first + line, k), NULL);
      for (unsigned i = 0; out && i < length; i++, unit += size) {
        uint64_t bits = 0;
        for (unsigned n = 0; n < size; n++) bits |= (uint64_t)unit[n] << 8 * n;
        cpu_set_factor(&out[line + across * i], k + along * i, m->type, bits);
      }
    }
}

/* A race is blamed on the product, and not on the wait. */
static void end_oldest(cpu_Warp *w) {
  const Product *p = &w->products->items[w->products->ended++ % MOST_PENDING];
  const cpu_Op *running = w->op;
  w->op = p->op;
  read_lines(w, &p->a, p->began, NULL);
  read_lines(w, &p->b, p->began, NULL);
  w->op = running;
}

void cpu_end_products(cpu_Warp *w) {
  while (w->products && w->products->ended < w->products->started)
    end_oldest(w);
}

static void remember(cpu_Warp *w, Product p) {
  if (!w->products) w->products = cpu_own(w->launch, sizeof *w->products);
  cpu_Products *ring = w->products;
  if (ring->started - ring->ended == MOST_PENDING) end_oldest(w);
  p.began = cpu_race_time(w);
  p.group = ring->groups;
  ring->items[ring->started++ % MOST_PENDING] = p;
}

static void meet(cpu_Warp *w, const cpu_Op *op) {
  (void)op;
  cpu_meet_whole_warp(w, "ran a warpgroup's instruction");
  if ((w->index | (GROUP_WARPS - 1)) >= w->launch->nthreads / CPU_LANES)
    cpu_fault(w, 0, CU_ILLEGAL_INSTRUCTION,
              "ran a warpgroup's instruction in a block of %u threads, whose "
              "last warpgroup has fewer than 128",
              w->launch->nthreads);
}

/* Reads an operand that must be the same in all lanes. */
static uint64_t common(cpu_Warp *w, const cpu_Operand *o) {
  cpu_Lanes scratch;
  const uint64_t *values = cpu_read(w, o, scratch);
  for (uint32_t lane = 1; lane < CPU_LANES; lane++)
    if (values[lane] != values[0])
      cpu_fault(w, lane, CU_ILLEGAL_INSTRUCTION,
                "gave a warpgroup's product a descriptor or a flag that "
                "differs between lanes");
  return values[0];
}

static void negate(cpu_Factors *lines, unsigned count, unsigned depth) {
  for (unsigned i = 0; i < count; i++)
    for (unsigned k = 0; k < depth; k++) lines[i].value[k] *= -1;
}

/* The sources are C, A and B; whether to add C; the signs of A and B; and for
 * each matrix of 16-bit elements in shared memory, whether it is transposed. */
static void multiply(cpu_Warp *w, const cpu_Op *op) {
  const cpu_Opcode *code = op->code;
  const cpu_Operand *c = op->args + op->nout, *a = c + op->nout;
  bool described = a->bits == 64, transposes = code->type[1].bits == 16;
  const cpu_Operand *b = a + (described ? 1 : cpu_fragment_length(code, 1));
  const cpu_Operand *flags = b + 4, *end = op->args + op->nargs;
  cpu_Factors rows[CPU_WARP_ROWS], columns[CPU_GROUP_COLUMNS];
  meet(w, op);
  if (transposes && end - flags != 1 + described)
    cpu_fault(w, 0, CU_ILLEGAL_INSTRUCTION,
              "needs a flag of transposition for each descriptor");
  Product p = {op, .b = {common(w, b), code->type[2], 0, code->n,
                         transposes && common(w, end - 1)}};
  if (described) {
    p.a = (Lines){common(w, a), code->type[1],
                  w->index % GROUP_WARPS * CPU_WARP_ROWS, CPU_WARP_ROWS,
                  transposes && common(w, flags)};
    read_lines(w, &p.a, 0, rows);
  } else {
    cpu_unpack_fragment(w, a, code->type[1], CPU_WARP_ROWS, rows);
  }
  if (common(w, b + 2) != common(w, b + 3))
    negate(rows, CPU_WARP_ROWS, code->k);
  bool adds = common(w, b + 1);
  Lines part = p.b;
  part.count = CPU_GROUP_COLUMNS;
  for (; part.first < code->n; part.first += part.count) {
    uint32_t i = part.first * op->nout / code->n;
    read_lines(w, &part, 0, columns);
    cpu_multiply_columns(w, rows, columns, adds ? c + i : NULL, op->args + i);
  }
  if (w->launch->races) remember(w, p);
}

static void commit(cpu_Warp *w, const cpu_Op *op) {
  meet(w, op);
  if (w->products) w->products->groups++;
}

static void wait_for(cpu_Warp *w, const cpu_Op *op) {
  const cpu_Products *ring = w->products;
  meet(w, op);
  while (ring && ring->ended < ring->started &&
         ring->groups - ring->items[ring->ended % MOST_PENDING].group >
             op->args[0].value)
    end_oldest(w);
  cpu_race_meet(w, CPU_ALL);
}

#define WGMMA "wgmma sync aligned "

const cpu_Form cpu_wgmma_forms[] = {
    {WGMMA "mma_async m64n*k16 f32|f16 f16 f16", "F=olpuuu?u", .run = multiply},
    {WGMMA "mma_async m64n*k16 f32 bf16 bf16", "F=olpuuu?u", .run = multiply},
    {WGMMA "mma_async m64n*k8 f32 tf32 tf32", "F=olpuu", .run = multiply},
    {WGMMA "fence", "", .run = meet},
    {WGMMA "commit_group", "", .run = commit},
    {WGMMA "wait_group", "u", .run = wait_for},
    {0}};
