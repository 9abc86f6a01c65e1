/* The CPU device's contexts, and each thread's stack of current ones. */
#include "cpu/api/context.h"

#include <stdlib.h>

#include "cpu/cpu.h"

enum { MAX_PUSHED = 16 };

static os_Lock lock = OS_LOCK;
static CUcontext contexts;
static _Thread_local CUcontext pushed[MAX_PUSHED];
static _Thread_local int depth;

static CUcontext *link_to(CUdevice device) {
  CUcontext *link = &contexts;
  while (*link && (*link)->device != device) link = &(*link)->next;
  return link;
}

CUresult cpu_DevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  os_lock(&lock);
  CUcontext *link = link_to(device);
  if (!*link && (*link = calloc(1, sizeof **link))) (*link)->device = device;
  if ((*context = *link)) (*link)->refs++;
  os_unlock(&lock);
  return *context ? CU_SUCCESS : CU_OUT_OF_MEMORY;
}

CUresult cpu_DevicePrimaryCtxRelease(CUdevice device) {
  os_lock(&lock);
  CUcontext *link = link_to(device), context = *link;
  CUresult code = context ? CU_SUCCESS : CU_INVALID_CONTEXT;
  if (context && --context->refs == 0) {
    *link = context->next;
    cpu_heap_close(&context->heap);
    free(context);
  }
  os_unlock(&lock);
  return code;
}

CUcontext cpu_context(void) {
  return depth > 0 ? pushed[depth - 1] : NULL;
}

CUresult cpu_CtxPushCurrent(CUcontext context) {
  if (!context) return CU_INVALID_VALUE;
  if (depth == MAX_PUSHED) return CU_OUT_OF_MEMORY;
  pushed[depth++] = context;
  return CU_SUCCESS;
}

CUresult cpu_CtxPopCurrent(CUcontext *context) {
  if (depth == 0) return CU_INVALID_CONTEXT;
  *context = pushed[--depth];
  return CU_SUCCESS;
}

void cpu_listen(CUcontext context, void (*listener)(void *), void *data) {
  context->heap.listener = listener;
  context->heap.listener_data = data;
}
