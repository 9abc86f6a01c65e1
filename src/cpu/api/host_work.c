/* Functions of the host as a stream's work, by which libraries run on the CPU
 * device. Like all work they run late, and a graph can hold them. */
#include <stdlib.h>
#include <string.h>

#include "cpu/api/context.h"

typedef struct {
  cpu_Work work;
  CUhostWork call;
  max_align_t data[];
} Work;

static void run(cpu_Work *queued, CUstream stream) {
  const Work *w = (Work *)queued;
  CUdeviceptr memory[CU_HOST_ADDRESSES] = {0};
  for (int i = 0; i < CU_HOST_ADDRESSES; i++) {
    CUdeviceptr address = w->call.addresses[i];
    cpu_Region *r = cpu_region_at(&stream->context->heap, address);
    if (!address) continue;
    if (!r || !r->bytes) {
      cpu_fail_stream(
          stream,
          &(cpu_Report){
              CU_ILLEGAL_ADDRESS,
              "memory was freed before a library that uses it had run"});
      return;
    }
    if (i >= w->call.read_only) cpu_trust(r);
    memory[i] = (uintptr_t)r->bytes + (address - cpu_global_address(r->window));
  }
  /* After Ctrl-C, the kernels that were to set the arrays may not have run. */
  if (!stream->stop) w->call.run(w->data, memory);
}

CUresult cpu_LaunchHostWork(const CUhostWork *call, CUstream stream) {
  Work *w = malloc(sizeof *w + call->size);
  if (!w) return CU_OUT_OF_MEMORY;
  w->work = (cpu_Work){NULL, sizeof *w + call->size, run};
  w->call = *call;
  memcpy(w->data, call->data, call->size);
  CUresult code = cpu_enqueue(stream, &w->work);
  free(w);
  return code;
}
