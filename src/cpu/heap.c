/* Allocates the CPU device's regions from a budget of system memory, and gives
 * each a window of addresses. heap.h explains both words. */
#include "cpu/heap.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/os.h"

/* Windows start past all real addresses, so that a real pointer which a kernel
 * gets by mistake is in no region. */
enum { FIRST_WINDOW = 1 << (47 - CPU_WINDOW_BITS) };

/* A freed window is reused only after QUARANTINE later frees, so that a late
 * use of its region is caught. */
enum { MAPPED = 4 << 20, QUARANTINE = 1 << 14, MAX_WINDOWS = 1 << 26 };

static uint64_t total;
static atomic_uint_fast64_t taken;

/* The budget is half of the memory, since scripts also hold copies of what they
 * upload and read. */
static void measure(void) {
  uint64_t limit = os_container_limit();
  total = os_total_memory();
  if (limit > 0 && limit < total) total = limit;
  total = total / 2 < CPU_MAX_REGION ? total / 2 : CPU_MAX_REGION;
}

uint64_t cpu_total_memory(void) {
  static os_Once once = OS_ONCE;
  os_once(&once, measure);
  return total;
}

uint64_t cpu_free_memory(void) {
  uint64_t used = taken;
  return used < cpu_total_memory() ? cpu_total_memory() - used : 0;
}

/* Large blocks are mapped, so that only the pages in use cost anything. */
static void *zeroed(uint64_t size) {
  return size < MAPPED ? calloc(size ? size : 1, 1) : os_map(size);
}

static void discard(void *memory, uint64_t size) {
  if (size < MAPPED)
    free(memory);
  else if (memory)
    os_unmap(memory, size);
}

void *cpu_take(uint64_t size) {
  void *memory = size <= cpu_free_memory() ? zeroed(size) : NULL;
  if (memory) taken += size;
  return memory;
}

void cpu_give(void *memory, uint64_t size) {
  if (memory) taken -= size;
  discard(memory, size);
}

static cpu_Region *new_window(cpu_Heap *heap) {
  if (heap->count == heap->capacity) {
    uint32_t capacity = heap->capacity ? 2 * heap->capacity : FIRST_WINDOW + 64;
    if (capacity > MAX_WINDOWS) return NULL;
    cpu_Region **larger =
        realloc(heap->windows, capacity * sizeof(cpu_Region *));
    if (!larger) return NULL;
    heap->windows = larger;
    heap->capacity = capacity;
    while (heap->count < FIRST_WINDOW) larger[heap->count++] = NULL;
  }
  cpu_Region *r = calloc(1, sizeof *r);
  if (!r) return NULL;
  r->window = heap->count++;
  return heap->windows[r->window] = r;
}

static cpu_Region *old_window(cpu_Heap *heap) {
  cpu_Region *r = heap->oldest;
  heap->oldest = r->next;
  heap->nfreed--;
  return r;
}

cpu_Region *cpu_map(cpu_Heap *heap, void *bytes, uint64_t size,
                    cpu_RegionKind kind) {
  cpu_Region *r =
      heap->nfreed > QUARANTINE ? old_window(heap) : new_window(heap);
  if (r)
    *r = (cpu_Region){
        .bytes = bytes, .size = size, .kind = kind, .window = r->window};
  return r;
}

cpu_Region *cpu_allocate(cpu_Heap *heap, uint64_t size, cpu_RegionKind kind) {
  void *bytes = cpu_take(size);
  cpu_Region *r = bytes ? cpu_map(heap, bytes, size, kind) : NULL;
  if (!r) cpu_give(bytes, size);
  return r;
}

void cpu_release(cpu_Heap *heap, cpu_Region *r) {
  if (r->in_pool) heap->pooled -= r->size;
  heap->eager -= r->eager;
  if (r->kind != CPU_MAPPED) cpu_give(r->bytes, r->size);
  discard(r->written, r->size);
  *r = (cpu_Region){.size = r->size, .kind = r->kind, .window = r->window};
  *(heap->nfreed++ ? &heap->newest->next : &heap->oldest) = r;
  heap->newest = r;
}

void cpu_heap_close(cpu_Heap *heap) {
  for (uint32_t i = FIRST_WINDOW; i < heap->count; i++)
    if (heap->windows[i]->bytes) cpu_release(heap, heap->windows[i]);
  for (uint32_t i = FIRST_WINDOW; i < heap->count; i++) free(heap->windows[i]);
  free(heap->windows);
  *heap = (cpu_Heap){0};
}

void cpu_trust(cpu_Region *r) {
  discard(r->written, r->size);
  r->written = NULL;
}

bool cpu_forget(cpu_Region *r) {
  cpu_trust(r);
  r->written = zeroed(r->size);
  return r->written != NULL;
}

cpu_Region *cpu_region_from(const cpu_Heap *heap, uint64_t address,
                            cpu_RegionKind kind) {
  cpu_Region *r = cpu_region_at(heap, address);
  bool found = r && r->bytes && r->kind == kind &&
               address == cpu_global_address(r->window);
  return found ? r : NULL;
}

cpu_Region *cpu_pinned(const cpu_Heap *heap, const void *memory) {
  for (uint32_t i = FIRST_WINDOW; memory && i < heap->count; i++)
    if (heap->windows[i]->kind == CPU_PINNED &&
        heap->windows[i]->bytes == memory)
      return heap->windows[i];
  return NULL;
}
