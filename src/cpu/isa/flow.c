/* Branches, and the ends of threads. */
#include <inttypes.h>

#include "cpu/isa/isa.h"

/* Every loop has a branch back, so a turn can end there. */
static void jump(cpu_Warp *w, uint32_t lanes, const cpu_Operand *label) {
  const cpu_Op *place = w->frame->function->ops + label->value;
  bool gives_way = w->budget <= 0 && place <= w->op;
  if (gives_way) w->tired |= lanes;
  if (lanes == w->path && !gives_way)
    w->next = place;
  else
    cpu_send(w, lanes, place);
}

static void bra(cpu_Warp *w, const cpu_Op *op) {
  jump(w, w->mask, op->args);
}

static void brx(cpu_Warp *w, const cpu_Op *op) {
  cpu_Lanes scratch;
  const uint64_t *index = cpu_read(w, op->args, scratch);
  CPU_EACH(lane, w->mask) {
    if (index[lane] >= op->args[1].value)
      cpu_fault(w, lane, CU_INVALID_PC,
                "branched to target %" PRIu64 " of a list of %" PRIu64,
                index[lane], op->args[1].value);
    jump(w, 1U << lane, &op->targets[index[lane]]);
  }
}

static void end(cpu_Warp *w, const cpu_Op *op) {
  (void)op;
  cpu_end_lanes(w, w->mask);
}

static void trap(cpu_Warp *w, const cpu_Op *op) {
  (void)op;
  cpu_fault(w, cpu_first(w->mask), CU_LAUNCH_FAILED, "reached a trap");
}

static void doze(cpu_Warp *w, const cpu_Op *op) {
  (void)op;
  w->budget -= CPU_POLL_COST;
  w->launch->listened = true;
}

static void call_listener(cpu_Warp *w, const cpu_Op *op) {
  const cpu_Heap *heap = w->launch->heap;
  (void)op;
  if (!heap->listener) return;
  heap->listener(heap->listener_data);
  w->launch->printed = true;
  cpu_check_watchdog(w); /* The listener may have been slow. */
}

const cpu_Form cpu_flow_forms[] = {
    {"bra ?uni", "j", .run = bra},
    {"brx idx ?uni", "uk", .run = brx},
    {"exit", "", .run = end},
    {"trap|brkpt", "", .run = trap},
    {"nanosleep u32", "t", .run = doze},
    {"pmevent ?mask", "u", .run = call_listener},
    {"setmaxnreg inc|dec sync aligned u32", "t", .run = cpu_run_nothing},
    {"griddepcontrol launch_dependents|wait", "", .run = cpu_run_nothing},
    {0}};
