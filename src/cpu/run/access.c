/* Finding the region of an address, and checking an access to it. */
#include "cpu/run/access.h"

#include <string.h>

#include "cpu/run/race.h"
#include "cpu/run/undefined.h"

static cpu_Region *local_region(cpu_Warp *w, uint32_t window) {
  cpu_Frame *frame = w->frame;
  if (window == CPU_PARAM_WINDOW) return &w->launch->arguments;
  while (frame->first_window > window) frame = frame->caller;
  window -= frame->first_window;
  return window < frame->function->nwindows ? &frame->windows[window] : NULL;
}

static cpu_Region *small_region(cpu_Warp *w, cpu_Space space, uint32_t window) {
  const cpu_Launch *l = w->launch;
  if (space == CPU_LOCAL) return local_region(w, window);
  if (space == CPU_CONST)
    return window > 0 && window < l->program->nconstants
               ? l->program->constants[window]
               : NULL;
  bool exists = window < l->request.kernel->shared_windows &&
                w->block->shared[window].bytes;
  return exists ? &w->block->shared[window] : NULL;
}

/* As on a GPU, only the low 32 bits count in a small space. */
static void find_region(cpu_Access *x, uint64_t address) {
  uint64_t window = address >> CPU_WINDOW_BITS;
  cpu_Space space = x->space;
  if (space == CPU_GENERIC) {
    bool small = window > 0 && window < CPU_GLOBAL &&
                 address - cpu_generic_base(window) <= UINT32_MAX;
    space = small ? (cpu_Space)window : CPU_GLOBAL;
  }
  if (space == CPU_GLOBAL) {
    x->region = cpu_region_at(x->warp->launch->heap, address);
    x->span.start = cpu_global_address(window);
  } else {
    x->region =
        small_region(x->warp, space, (uint32_t)address >> CPU_SMALL_BITS);
    x->span.start = cpu_small_address(address >> CPU_SMALL_BITS) +
                    (x->region ? x->region->place : 0);
  }
}

/* Structs have padding. So a load is excused if any of it was written, and a
 * copy from local memory if any near it was. */
static bool is_unset(const cpu_Access *x, const uint8_t *written,
                     uint64_t offset) {
  enum { NEAR = 64 };
  uint64_t first = offset, end = offset + x->width;
  if (!(x->how & CPU_READS) || x->need == CPU_PATCHED ||
      memchr(written + first, 1, end - first))
    return false;
  if (x->need != CPU_COPIED || x->region->kind != CPU_PRIVATE) return true;
  first = first > NEAR ? first - NEAR : 0;
  end = end + NEAR < x->region->size ? end + NEAR : x->region->size;
  return x->width > 1 && !memchr(written + first, 1, end - first);
}

static void watch(cpu_Access *x, uint32_t lane, uint64_t offset,
                  const void *data) {
  const cpu_Region *r = x->region;
  bool checking = x->warp->launch->races && x->need != CPU_MAYBE_USED;
  if (checking && r->kind != CPU_PRIVATE) cpu_race_check(x, lane, offset, data);
  uint8_t *written = r->written ? r->written + lane * r->stride : NULL;
  /* A load that is excused below may still give an undefined value. */
  bool partly_unset =
      written && x->how & CPU_READS && memchr(written + offset, 0, x->width);
  if (x->warp->launch->has_marks || (x->warp->launch->races && partly_unset))
    cpu_mark_access(x, lane, offset, written ? written + offset : NULL);
  if (!written) return;
  if (checking && is_unset(x, written, offset)) cpu_suspect(x, lane, offset);
  if (x->how & CPU_WRITES) memset(written + offset, 1, x->width);
}

uint8_t *cpu_touch(cpu_Access *x, uint32_t lane, uint64_t address,
                   const void *data) {
  find_region(x, address);
  const cpu_Region *r = x->region;
  uint64_t offset = address - x->span.start;
  if (!r) cpu_bad_access(x, lane, address, CPU_NOWHERE);
  bool read_only = r->kind == CPU_CONSTANTS || r->kind == CPU_ARGUMENTS;
  uint64_t limit = r->size >= x->width ? r->size - x->width + 1 : 0;
  if (!r->bytes) cpu_bad_access(x, lane, address, CPU_FREED);
  if (offset >= limit) cpu_bad_access(x, lane, address, CPU_OUTSIDE);
  if (offset & (x->width - 1)) cpu_bad_access(x, lane, address, CPU_MISALIGNED);
  if (read_only && x->how & CPU_WRITES)
    cpu_bad_access(x, lane, address, CPU_READ_ONLY);
  bool watched = r->written || (x->warp->launch->races && !read_only);
  x->span = (cpu_Span){x->span.start, watched ? 0 : limit, r->bytes, r->stride,
                       x->width - 1};
  if (watched) watch(x, lane, offset, data);
  return r->bytes + lane * r->stride + offset;
}

const uint64_t *cpu_addresses(const cpu_Warp *w, const cpu_Operand *o,
                              uint64_t *restrict scratch) {
  if (o->kind != CPU_REGISTER || !o->value) return cpu_read(w, o, scratch);
  const uint64_t *base = w->registers[o->index], offset = o->value;
  for (int i = 0; i < CPU_LANES; i++) scratch[i] = base[i] + offset;
  return scratch;
}

void cpu_poll(cpu_Warp *w, uint64_t address) {
  size_t count = sizeof w->polled / sizeof *w->polled;
  uint64_t *last = &w->polled[w->op->rank % count];
  if (*last == address) w->budget -= CPU_POLL_COST;
  w->launch->listened = true;
  *last = address;
}
