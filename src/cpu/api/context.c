/* The table, the device's description, and its contexts. */
#include "cpu/api/context.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "cpu/cpu.h"

enum { VERSION = 13090, MAX_PUSHED = 16 }; /* as the PTX that it takes is 9.9 */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext contexts;
static _Thread_local CUcontext pushed[MAX_PUSHED];
static _Thread_local int depth;

const cg_Driver *cpu_driver(void) {
#define F(name, suffix, params) .name = cpu_##name,
  /* clang-format off */
  static const cg_Driver driver = {
    CG_DRIVER_REQUIRED(F) CG_DRIVER_POOLS(F) CG_DRIVER_GRAPHS(F)
    CG_DRIVER_MAPPING(F) CG_DRIVER_DIAGNOSIS(F)
    .has_pools = true, .has_graphs = true, .has_diagnosis = true,
    .in_system_memory = true, .version = VERSION};
  /* clang-format on */
#undef F
  return &driver;
}

CUresult cpu_Init(unsigned flags) {
  return flags ? CU_INVALID_VALUE : CU_SUCCESS;
}

CUresult cpu_DriverGetVersion(int *version) {
  *version = VERSION;
  return CU_SUCCESS;
}

CUresult cpu_DeviceGetCount(int *count) {
  *count = 1;
  return CU_SUCCESS;
}

CUresult cpu_DeviceGet(CUdevice *device, int ordinal) {
  static atomic_int opened;
  *device = opened++;
  return ordinal ? CU_INVALID_DEVICE : CU_SUCCESS;
}

CUresult cpu_DeviceGetName(char *name, int size, CUdevice device) {
  (void)device;
  snprintf(name, (size_t)size, "PTX interpreter");
  return CU_SUCCESS;
}

/* An H100's limits, so that what fits here fits there. */
CUresult cpu_DeviceGetAttribute(int *value, int attribute, CUdevice device) {
  static const int values[] = {[CU_DEVICE_MAX_THREADS] = CPU_MAX_THREADS,
                               [CU_DEVICE_MAX_BLOCK_X] = CPU_MAX_THREADS,
                               CPU_MAX_THREADS,
                               64,
                               [CU_DEVICE_MAX_GRID_X] = INT32_MAX,
                               UINT16_MAX,
                               UINT16_MAX,
                               [CU_DEVICE_MAX_SHARED] = CPU_MAX_STATIC_SHARED,
                               [CU_DEVICE_WARP_SIZE] = CPU_LANES,
                               [CU_DEVICE_MULTIPROCESSORS] = 1,
                               [CU_DEVICE_CAPABILITY_MAJOR] = 9,
                               [CU_DEVICE_MAX_SHARED_OPT_IN] = CPU_MAX_SHARED,
                               [CU_DEVICE_HAS_POOLS] = 1};
  (void)device;
  if (attribute < 1 || attribute > CU_DEVICE_HAS_POOLS) return CU_INVALID_VALUE;
  *value = values[attribute];
  return CU_SUCCESS;
}

CUresult cpu_DeviceTotalMem(size_t *bytes, CUdevice device) {
  (void)device;
  *bytes = cpu_total_memory();
  return CU_SUCCESS;
}

static CUcontext *link_to(CUdevice device) {
  CUcontext *link = &contexts;
  while (*link && (*link)->device != device) link = &(*link)->next;
  return link;
}

CUresult cpu_DevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  pthread_mutex_lock(&lock);
  CUcontext *link = link_to(device);
  if (!*link && (*link = calloc(1, sizeof **link))) (*link)->device = device;
  if ((*context = *link)) (*link)->refs++;
  pthread_mutex_unlock(&lock);
  return *context ? CU_SUCCESS : CU_OUT_OF_MEMORY;
}

CUresult cpu_DevicePrimaryCtxRelease(CUdevice device) {
  pthread_mutex_lock(&lock);
  CUcontext *link = link_to(device), context = *link;
  CUresult code = context ? CU_SUCCESS : CU_INVALID_CONTEXT;
  if (context && --context->refs == 0) {
    *link = context->next;
    cpu_heap_close(&context->heap);
    free(context);
  }
  pthread_mutex_unlock(&lock);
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
