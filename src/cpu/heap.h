/* The CPU device's memory. A region is one allocation or variable, and lies
 * alone in a wide window of a made-up address space. An address is a window's
 * number and an offset. So any address that a kernel makes up is harmless, and
 * a stray one still shows which region it strayed from. */
#ifndef CPU_HEAP_H
#define CPU_HEAP_H

#include "base/error.h"

typedef enum {
  CPU_GENERIC,
  CPU_SHARED,
  CPU_LOCAL, /* Parameters are in this space too. */
  CPU_CONST,
  CPU_GLOBAL
} cpu_Space;

/* A global window has 128 GiB, and its region starts 32 GiB in. Windows 1 to 3
 * are the generic addresses of the small spaces: shared, local and constant.
 * Those have 32 bits, in windows of 1 MiB whose regions start 256 KiB in. */
enum { CPU_WINDOW_BITS = 37, CPU_SMALL_BITS = 20, CPU_SMALL_WINDOWS = 4096 };
/* The last window of the local space holds the kernel's arguments. */
enum { CPU_PARAM_WINDOW = CPU_SMALL_WINDOWS - 1 };
#define CPU_MAX_REGION (1ULL << (CPU_WINDOW_BITS - 1))
#define CPU_MAX_SMALL (1U << (CPU_SMALL_BITS - 1))

static inline uint64_t cpu_global_address(uint64_t window) {
  return (4 * window + 1) << (CPU_WINDOW_BITS - 2);
}

static inline uint64_t cpu_small_address(uint64_t window) {
  return (4 * window + 1) << (CPU_SMALL_BITS - 2);
}

/* What must be added to an address in a space to make it generic. */
static inline uint64_t cpu_generic_base(cpu_Space space) {
  return space == CPU_GLOBAL ? 0 : (uint64_t)space << CPU_WINDOW_BITS;
}

typedef enum {
  CPU_ALLOCATION, /* From MemAlloc. */
  CPU_PINNED,     /* From MemAllocHost; the CPU uses it in place. */
  CPU_MAPPED,     /* System memory that was allocated elsewhere. */
  CPU_MALLOCED,   /* From a kernel's malloc. */
  CPU_VARIABLE,
  CPU_CONSTANTS,
  CPU_BLOCKWIDE, /* In shared memory. */
  CPU_PRIVATE,   /* In local memory. */
  CPU_ARGUMENTS  /* The kernel's arguments. */
} cpu_RegionKind;

/* Tells where an undefined value comes from, or is 0; see run/undefined.h. */
typedef uint32_t cpu_Mark;

typedef struct cpu_Region {
  uint8_t *bytes;   /* NULL once freed */
  uint8_t *written; /* A flag for each byte; NULL unless that is tracked. */
  cpu_Mark *marks;  /* One for each shared or local byte, once any is marked. */
  uint64_t size;
  size_t stride; /* From one lane's copy to the next; 0 if they share one. */
  cpu_RegionKind kind;
  uint32_t window;
  uint32_t place; /* A shared variable starts this much later in its window. */
  bool in_pool, eager;
  const char *name;          /* The variable's name, or NULL. */
  struct cpu_Shadow *shadow; /* Past accesses, for the race check. */
  struct cpu_Region *next;   /* The next in the heap's queue of freed ones. */
} cpu_Region;

typedef struct {
  cpu_Region **windows;
  uint32_t count, capacity;
  cpu_Region *oldest, *newest; /* Freed regions, kept to catch late uses. */
  uint32_t nfreed;
  uint32_t eager;           /* How many regions allow no work to stay queued. */
  uint64_t pooled;          /* The bytes that came from the pool. */
  uint64_t malloced;        /* The bytes that came from kernels' malloc. */
  void (*listener)(void *); /* See cpu_listen. */
  void *listener_data;
} cpu_Heap;

/* Take and give back zeroed system memory, from a budget for all devices. */
void *cpu_take(uint64_t size);
void cpu_give(void *memory, uint64_t size);
uint64_t cpu_total_memory(void);
uint64_t cpu_free_memory(void);

/* Both give NULL when out of memory. */
cpu_Region *cpu_allocate(cpu_Heap *heap, uint64_t size, cpu_RegionKind kind);
cpu_Region *cpu_map(cpu_Heap *heap, void *bytes, uint64_t size,
                    cpu_RegionKind kind);
void cpu_release(cpu_Heap *heap, cpu_Region *region);
void cpu_heap_close(cpu_Heap *heap);

/* Takes every byte of a region to be unwritten. False when out of memory. */
bool cpu_forget(cpu_Region *region);

/* Takes every byte to be written. */
void cpu_trust(cpu_Region *region);

/* The region, freed or not, whose window holds a global address; or NULL. */
static inline cpu_Region *cpu_region_at(const cpu_Heap *heap,
                                        uint64_t address) {
  uint64_t window = address >> CPU_WINDOW_BITS;
  return window < heap->count ? heap->windows[window] : NULL;
}

/* The live region of that kind that starts at an address; or NULL. */
cpu_Region *cpu_region_from(const cpu_Heap *heap, uint64_t address,
                            cpu_RegionKind kind);

/* The live CPU_PINNED region whose bytes start at 'memory'; or NULL. */
cpu_Region *cpu_pinned(const cpu_Heap *heap, const void *memory);

#endif
