/* A stand-in for a profiler's library, which prints the NVTX ranges. */
#include <stdint.h>
#include <stdio.h>

typedef void (*Function)(void);

typedef struct {
  size_t size;
  int (*get_table)(int module, Function ***table, unsigned *count);
} Callbacks;

static int push(const char *name) {
  return printf("<%s", name);
}

static int pop(void) {
  return printf(">");
}

int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t)) {
  const Callbacks *callbacks = export_table(1);
  Function **core;
  unsigned count;
  if (!callbacks->get_table(1, &core, &count) || count <= 11) return 0;
  *core[9] = (Function)push;
  *core[11] = (Function)pop;
  return 1;
}
