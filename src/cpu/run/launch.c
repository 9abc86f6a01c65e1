/* Runs a grid, block by block. A block runs to its end before the next starts,
 * unless it seems to wait for another: then more are let in, as a GPU would
 * have had them resident. Those of a cooperative grid all start together. */
#include <fenv.h>
#include <stdio.h>
#include <string.h>

#include "cpu/run/race.h"
#include "cpu/run/undefined.h"

enum { MAX_RESIDENT = 1024, UNSET_SHARED = 0xCD, WORKSPACE_BYTES = 8 };

static _Thread_local double stop_time; /* It is 0 if there is none. */

void cpu_stop_at(double deadline) {
  stop_time = deadline;
}

static void add_shared(cpu_Launch *l, cpu_Block *b) {
  const cpu_Kernel *k = l->request.kernel;
  b->shared = cpu_own(l, k->shared_windows * sizeof *b->shared);
  for (uint32_t i = CPU_DYNAMIC_WINDOW; i < k->shared_windows; i++) {
    size_t size =
        i == CPU_DYNAMIC_WINDOW ? l->request.dynamic_shared : k->shared[i].size;
    if (i != CPU_DYNAMIC_WINDOW && !k->shared[i].name) continue;
    b->shared[i] = (cpu_Region){
        .bytes = memset(cpu_own(l, size), UNSET_SHARED, size),
        .written =
            l->races && i != CPU_RESERVED_WINDOW ? cpu_own(l, size) : NULL,
        .size = size,
        .kind = CPU_BLOCKWIDE,
        .place = k->shared[i].offset,
        .name = k->shared[i].name};
  }
}

static cpu_Block *new_block(cpu_Launch *l) {
  const uint32_t *extent = l->request.block;
  cpu_Block *b = cpu_own(l, sizeof *b + l->nwarps * sizeof(cpu_Warp));
  add_shared(l, b);
  if (l->races) cpu_race_add_block(l, b);
  for (uint32_t t = 0; t < l->nthreads; t++) {
    cpu_Warp *w = &b->warps[t / CPU_LANES];
    w->index = t / CPU_LANES;
    w->block = b;
    w->launch = l;
    w->tid[0][t % CPU_LANES] = t % extent[0];
    w->tid[1][t % CPU_LANES] = t / extent[0] % extent[1];
    w->tid[2][t % CPU_LANES] = t / extent[0] / extent[1];
  }
  return b;
}

static cpu_Block *start_block(cpu_Launch *l, uint64_t serial) {
  const uint32_t *grid = l->request.grid;
  cpu_Block *b = l->spare_blocks ? l->spare_blocks : new_block(l);
  l->spare_blocks = b->next;
  b->next = NULL;
  b->serial = serial;
  b->ctaid[0] = serial % grid[0];
  b->ctaid[1] = serial / grid[0] % grid[1];
  b->ctaid[2] = serial / grid[0] / grid[1];
  b->alive = cpu_ones(l->nwarps);
  memset(b->barriers, 0, sizeof b->barriers);
  for (uint32_t i = 0; i < l->nwarps; i++) {
    uint32_t left = l->nthreads - i * CPU_LANES;
    b->warps[i].alive = cpu_ones(left < CPU_LANES ? left : CPU_LANES);
    b->warps[i].frame = NULL;
  }
  for (uint32_t i = 0; l->races && i < l->request.kernel->shared_windows; i++) {
    if (b->shared[i].written)
      memset(b->shared[i].written, 0, b->shared[i].size);
    cpu_unmark_region(&b->shared[i]);
  }
  return b;
}

void cpu_check_watchdog(cpu_Warp *w) {
  const cpu_Launch *l = w->launch;
  double limit = l->request.time_limit;
  uint32_t lane = w->mask ? cpu_first(w->mask) : 0;
  if (os_interrupts() != l->interrupts)
    cpu_fault(w, lane, CU_INTERRUPTED, "was interrupted");
  if (limit > 0 && os_now() - l->started > limit)
    cpu_fault(w, lane, CU_LAUNCH_TIMEOUT, "ran past the time limit of %g s",
              limit);
  if (l->deadline > 0 && os_now() > l->deadline)
    cpu_fault(w, lane, CU_LAUNCH_TIMEOUT,
              "was still running after os.exit, and was stopped");
}

/* Gives each warp a turn. */
static void run_block(cpu_Block *b) {
  bool ran = false;
  CPU_EACH(i, b->alive) {
    cpu_Warp *w = &b->warps[i];
    if (w->alive == w->waiting) continue;
    cpu_run_warp(w);
    cpu_check_watchdog(w);
    ran = true;
  }
  if (!ran) cpu_deadlock(b);
}

static bool is_stalled(const cpu_Launch *l, uint32_t blocks) {
  return l->listened &&
         l->spent >= (uint64_t)blocks * l->nwarps * CPU_TURN / 4 &&
         cpu_free_memory() > l->taken;
}

static void run_grid(cpu_Launch *l) {
  const uint32_t *grid = l->request.grid;
  uint64_t total = (uint64_t)grid[0] * grid[1] * grid[2], started = 0;
  uint32_t count = 0;
  uint32_t first = l->request.cooperative ? (uint32_t)total : 1;
  uint32_t most = l->request.cooperative ? first : MAX_RESIDENT;
  cpu_Block *resident = NULL;
  while (resident || started < total) {
    uint32_t room = count == 0 ? first : is_stalled(l, count) ? count : 0;
    cpu_Block **link = &resident;
    if (room > 0) l->spent = 0, l->listened = false;
    while (*link || (room > 0 && started < total && count < most)) {
      if (!*link) *link = start_block(l, started++), count++, room--;
      cpu_Block *b = *link;
      run_block(b);
      if (l->suspicion->code) {
        if (b->alive) run_block(b); /* Earlier warps may show a race. */
        return;
      }
      if (b->alive) {
        link = &b->next;
      } else {
        *link = b->next;
        b->next = l->spare_blocks;
        l->spare_blocks = b;
        count--;
        l->spent = 0;
      }
    }
  }
}

static void try_grid(cpu_Launch *l) {
  if (setjmp(l->failure)) return;
  l->spare_frames =
      cpu_own(l, l->program->ptx->nfunctions * sizeof(cpu_Frame *));
  if (l->request.checking) cpu_race_begin(l);
  run_grid(l);
}

void cpu_launch(const cpu_Request *request, uint8_t *arguments, cpu_Heap *heap,
                unsigned interrupts, cpu_Report *report) {
  cpu_Report fault, suspicion; /* They are too large to zero at each launch. */
  uint32_t threads = request->block[0] * request->block[1] * request->block[2];
  cpu_Launch l = {
      .request = *request,
      .program = request->kernel->program,
      .heap = heap,
      .arguments = {.bytes = arguments,
                    .size = request->kernel->function->argument_bytes,
                    .kind = CPU_ARGUMENTS},
      .nthreads = threads,
      .nwarps = (threads + CPU_LANES - 1) / CPU_LANES,
      .started = os_now(),
      .deadline = stop_time,
      .interrupts = interrupts,
      .report = &fault,
      .suspicion = &suspicion};
  fenv_t saved; /* The host may flush subnormals, round otherwise or trap. */
  fault.code = suspicion.code = CU_SUCCESS;
  fault.text[0] = suspicion.text[0] = 0;
  fegetenv(&saved);
  os_use_default_floats();
  if (request->cooperative)
    l.workspace = cpu_allocate(heap, WORKSPACE_BYTES, CPU_VARIABLE);
  if (l.workspace || !request->cooperative) {
    try_grid(&l);
  } else {
    cg_set_error(&fault, "found no memory for its grid's barrier");
    fault.code = CU_OUT_OF_MEMORY;
  }
  fesetenv(&saved);
  if (suspicion.code && fault.code != CU_INTERRUPTED) fault = suspicion;
  if (fault.code)
    cg_set_error(report, "'%s' %s", request->kernel->label, fault.text);
  report->code = fault.code;
  if (l.printed) fflush(stdout);
  if (l.races) cpu_race_end(&l);
  if (l.workspace) cpu_release(heap, l.workspace);
  cpu_disown(&l);
}
