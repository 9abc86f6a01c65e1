/* The inner loop, and the choice of which lanes run next. */
#include "cpu/run/undefined.h"

void cpu_send(cpu_Warp *w, uint32_t lanes, const cpu_Op *place) {
  CPU_EACH(lane, lanes) w->places[lane] = place;
  w->path &= ~lanes;
}

void cpu_wait(cpu_Warp *w) {
  w->waiting |= w->mask;
  cpu_send(w, w->mask, w->next);
}

void cpu_end_lanes(cpu_Warp *w, uint32_t lanes) {
  cpu_land_copies(w, lanes);
  if (lanes == w->alive) cpu_end_products(w);
  for (cpu_Frame *frame = w->frame, *caller; frame; frame = caller) {
    caller = frame->caller;
    cpu_leave_frame(w, frame, lanes);
  }
  w->path &= ~lanes;
  w->alive &= ~lanes;
  w->on_detour &= ~lanes;
  if (!w->alive) w->block->alive &= ~(1U << w->index);
  cpu_settle_gatherings(w);
  cpu_settle_barriers(w);
}

/* Callees go before their callers, and then low ranks before high ones. */
static uint64_t turn_of(const cpu_Warp *w, uint32_t lane) {
  return (uint64_t)(CPU_MAX_CALLS - w->frames[lane]->depth) << 32 |
         w->places[lane]->rank;
}

static bool choose_path(cpu_Warp *w) {
  uint32_t ready = w->alive & ~w->waiting & ~w->tired;
  if (!ready) return false;
  uint32_t best = cpu_first(ready), path = 0;
  CPU_EACH(lane, ready) {
    if (w->places[lane] == w->places[best] &&
        w->frames[lane] == w->frames[best])
      path |= 1U << lane;
    else if (turn_of(w, lane) < turn_of(w, best))
      best = lane, path = 1U << lane;
  }
  w->path = path;
  w->next = w->places[best];
  w->frame = w->frames[best];
  w->registers = w->frame->registers;
  return true;
}

static uint32_t passing(const cpu_Warp *w, const cpu_Operand *guard) {
  cpu_Lanes scratch;
  bool plain = guard->kind == CPU_REGISTER;
  const uint64_t *p =
      plain ? w->registers[guard->index] : cpu_read(w, guard, scratch);
  uint32_t mask = 0;
  for (int i = CPU_LANES - 4; i >= 0; i -= 4)
    mask = 16 * mask +
           (uint32_t)(p[i] + 2 * p[i + 1] + 4 * p[i + 2] + 8 * p[i + 3]);
  return w->path & (plain && guard->negated ? ~mask : mask);
}

/* Runs a path until it loses a lane, or reaches a place where others may join
 * it. It is inlined twice, so that only checking mode looks for marks. */
__attribute__((always_inline)) static inline void run_path(cpu_Warp *w,
                                                           bool checking) {
  uint32_t path = w->path;
  bool alone = path == (w->alive & ~w->waiting & ~w->tired);
  do {
    const cpu_Op *op = w->op = w->next++;
    w->budget--;
    w->mask = op->guard.kind ? passing(w, &op->guard) : path;
    if (checking && w->launch->has_marks)
      cpu_run_marked(w, op);
    else if (w->mask)
      op->run(w, op);
  } while (w->path == path && (alone || !w->next->joins));
  cpu_send(w, w->path, w->next);
}

void cpu_run_warp(cpu_Warp *w) {
  if (!w->frame) { /* Made late, so warps that never wait reuse one frame. */
    const cpu_Function *f = w->launch->request.kernel->function;
    w->frame = cpu_enter_frame(w, f, NULL, w->alive);
  }
  for (w->tired = 0; choose_path(w);) {
    uint32_t tired = w->tired;
    w->budget = CPU_TURN;
    do w->launch->races ? run_path(w, true) : run_path(w, false);
    while (w->tired == tired && choose_path(w));
    w->launch->spent += (uint64_t)(CPU_TURN - w->budget);
  }
}
