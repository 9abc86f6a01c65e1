/* Memory that lasts as long as a launch, even one that a fault ends. */
#include <stdalign.h>

#include "cpu/run/machine.h"

typedef struct cpu_Owned {
  struct cpu_Owned *next;
  uint64_t size;
  alignas(16) uint8_t bytes[];
} cpu_Owned;

void *cpu_own(cpu_Launch *l, uint64_t size) {
  cpu_Owned *owned = cpu_take(sizeof *owned + size);
  if (!owned) {
    l->report->code = CU_LAUNCH_OUT_OF_RESOURCES;
    cg_append(l->report, "needs more memory than is free, for its %s",
              l->request.checking ? "race check" : "registers and stacks");
    longjmp(l->failure, 1);
  }
  *owned = (cpu_Owned){l->owned, sizeof *owned + size};
  l->owned = owned;
  l->taken += size;
  return owned->bytes;
}

void cpu_disown(cpu_Launch *l) {
  while (l->owned) {
    cpu_Owned *owned = l->owned;
    l->owned = owned->next;
    cpu_give(owned, owned->size);
  }
}
