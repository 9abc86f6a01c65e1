/* Running Lua's collector for the sake of device memory, which it cannot see.
 *
 * It runs whenever there may be a few hundred MiB of garbage, which is cheap
 * while Lua's heap is small. For a large heap it is put off, so as to take
 * about a fifth of the time at most. It is never put off once the garbage fills
 * half of the memory that live arrays do not need. */
#include "bind/array/array.h"
#include "bind/base/collector.h"
#include "memory/pool.h"
#include "memory/temporary.h"

/* With the pool's own rounding, SLACK stays within 512 MiB. */
enum { SLACK = 448 << 20, LEAST_OUTSIDE = 256 << 20 };

/* A collection is never put off for the first SMALL_HEAP bytes of Lua's heap.
 * Each further byte is taken to cost at most PER_BYTE seconds. */
enum { SMALL_HEAP = 1 << 20 };
static const double PER_BYTE = 2e-9;

/* After a collection, there is none for so many times its cost. */
static const double REST = 4;

/* The fastest cards make new arrays at about so many bytes a second. */
static const double FILL_RATE = 2e12;

/* A recording collects once it has made arrays of so many times the size of
 * Lua's heap, where each counts for at least LEAST_RECORDED bytes. */
enum { RECORDED_PER_HEAP = 4, LEAST_RECORDED = 64 << 10 };

static size_t least(size_t a, size_t b) {
  return a < b ? a : b;
}

/* Gives the most garbage that is ever allowed. */
static size_t room(const cg_Device *device) {
  size_t total = device->card->limits.memory, live = device->heap.pace.live;
  if (device->heap.limit) total = least(device->heap.limit, total);
  return live < total ? (total - live) / 2 : 0;
}

/* Gives the garbage that is allowed while collections are cheap. It grows with
 * the live arrays, or large results would take a collection each. */
static size_t slack(const cg_Device *device) {
  size_t wanted = SLACK + least(device->heap.pace.live / 2, SLACK);
  return least(least(wanted, device->card->limits.memory / 16), room(device));
}

/* The device works through its queue during a collection, and the CPU may be
 * far ahead of it. So the time that this work must take counts too. */
static double now(const cg_Device *device) {
  return os_now() + (double)device->heap.pace.made / FILL_RATE;
}

/* A fused function's tape holds on to its operands, and so to arrays that the
 * script has dropped. If those are much of the memory in use, it runs. */
static void relieve_tape(lua_State *L, const cg_Device *device) {
  cgl_State *S = cgl_state(L);
  size_t held = cg_sweep_tape(&S->fusion.tape, 0);
  if (held > device->heap.blocks / 4) cgl_run_everything(L, S);
}

/* Runs a collection, and gives the earliest time for the next of its kind. Its
 * time alone would mislead, if it had much to free or was interrupted. The size
 * of the heap alone would too, if that is mostly strings. */
static double run(lua_State *L, cg_Device *device,
                  void (*collect)(lua_State *)) {
  double start = os_now();
  cgl_adopt_fresh(L, cgl_state(L));
  collect(L);
  double seconds = os_now() - start;
  double by_size = PER_BYTE * (1024.0 * lua_gc(L, LUA_GCCOUNT, 0) - SMALL_HEAP);
  relieve_tape(L, device);
  cg_tidy(device, false);
  return now(device) + REST * (seconds < by_size ? seconds : by_size);
}

void cgl_collect_fully(lua_State *L, cg_Device *device, size_t bytes,
                       size_t outside, bool forced) {
  cg_Heap *heap = &device->heap;
  heap->pace.next_full =
      run(L, device, forced ? cgl_force_collection : cgl_collect);
  heap->pace.live = heap->blocks + bytes;
  heap->pace.put_off = heap->pace.recorded = 0;
  outside += heap->outside;
  for (const cg_Storage *s = heap->retired; s; s = s->next)
    outside -= cg_outside_bytes(s);
  heap->pace.outside = 2 * outside;
}

void cgl_collect_for_outside(lua_State *L, cg_Device *device, size_t bytes) {
  const cg_Heap *heap = &device->heap;
  if (bytes && heap->outside + bytes > heap->pace.outside + LEAST_OUTSIDE)
    cgl_collect_fully(L, device, 0, bytes, false);
}

/* Once there may be too much garbage, this tries a step of the collector, since
 * a young collection costs little in any heap. If that leaves more than half of
 * the slack in use, a full collection follows. Each kind waits for its own
 * time, 'next_step' or 'next_full', unless memory is running out. */
void cgl_collect_ahead(lua_State *L, cg_Device *device, size_t bytes) {
  cg_Pace *pace = &device->heap.pace;
  size_t used = device->heap.blocks + bytes;
  if (used < pace->live) { /* The script or Lua itself has freed some. */
    pace->live = used;
    pace->put_off = 0;
  }
  bool is_urgent = used > pace->live + room(device);
  if (!is_urgent && used <= pace->live + slack(device) + pace->put_off) return;
  if (is_urgent || now(device) >= pace->next_step)
    pace->next_step = run(L, device, cgl_step_collector);
  if (device->heap.blocks + bytes <= pace->live + slack(device) / 2)
    pace->put_off = 0;
  else if (is_urgent || now(device) >= pace->next_full)
    cgl_collect_fully(L, device, bytes, 0, false);
  else
    pace->put_off += slack(device);
}

void cgl_collect_for_pool(lua_State *L, cg_Device *device, size_t bytes) {
  device->heap.pace.made += bytes;
  cgl_collect_ahead(L, device, bytes);
}

/* A graph keeps every block that its recording takes, so this collects much
 * sooner, but only if no temporary's block is at hand. It goes by bytes and not
 * by time, so that a script's graph has the same size on every run. The cost
 * for each array does not depend on the size of the heap, which may grow with
 * the recording. */
void cgl_collect_for_graph(lua_State *L, cg_Device *device, size_t bytes,
                           size_t guard) {
  cg_Pace *pace = &device->heap.pace;
  if (!cg_can_reuse(device, bytes, guard)) {
    size_t heap = (size_t)lua_gc(L, LUA_GCCOUNT, 0) << 10;
    if (pace->recorded >= RECORDED_PER_HEAP * heap ||
        pace->recorded + bytes > room(device) / 4)
      cgl_collect_fully(L, device, bytes, 0, false);
    else
      cgl_collect_for_pool(L, device, bytes);
  }
  pace->recorded += bytes > LEAST_RECORDED ? bytes : LEAST_RECORDED;
}
