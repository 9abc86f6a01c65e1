/* The driver's memory functions. A pool caches nothing, but frees in order. */
#include "cpu/api/context.h"

typedef struct {
  cpu_Work work;
  CUdeviceptr address;
} OnAllocation;

static cpu_Region *allocation(CUcontext context, CUdeviceptr address) {
  return cpu_region_from(&context->heap, address, CPU_ALLOCATION);
}

CUresult cpu_MemGetInfo(size_t *available, size_t *total) {
  *available = cpu_free_memory();
  *total = cpu_total_memory();
  return cpu_context() ? CU_SUCCESS : CU_INVALID_CONTEXT;
}

CUresult cpu_MemAlloc(CUdeviceptr *address, size_t bytes) {
  CUresult code = bytes ? cpu_check_unsafe() : CU_INVALID_VALUE;
  if (code) return code;
  cpu_Region *r = cpu_allocate(&cpu_context()->heap, bytes, CPU_ALLOCATION);
  if (r) *address = cpu_global_address(r->window);
  return r ? CU_SUCCESS : CU_OUT_OF_MEMORY;
}

CUresult cpu_MemFree(CUdeviceptr address) {
  CUresult code = cpu_check_unsafe();
  if (code || !address) return code;
  cpu_drain_all(cpu_context());
  cpu_Region *r = allocation(cpu_context(), address);
  if (r) cpu_release(&cpu_context()->heap, r);
  return r ? CU_SUCCESS : CU_INVALID_VALUE;
}

CUresult cpu_MemAllocHost(void **memory, size_t bytes) {
  CUresult code = cpu_check_unsafe();
  if (code) return code;
  cpu_Region *r = cpu_allocate(&cpu_context()->heap, bytes, CPU_PINNED);
  if (r) *memory = r->bytes;
  return r ? CU_SUCCESS : CU_OUT_OF_MEMORY;
}

CUresult cpu_MemHostAlloc(void **memory, size_t bytes, unsigned flags) {
  return flags & ~CU_HOST_DEVICEMAP ? CU_NOT_SUPPORTED
                                    : cpu_MemAllocHost(memory, bytes);
}

CUresult cpu_MemHostGetDevicePointer(CUdeviceptr *address, void *memory,
                                     unsigned flags) {
  if (!cpu_context()) return CU_INVALID_CONTEXT;
  const cpu_Region *r = cpu_pinned(&cpu_context()->heap, memory);
  if (!r || flags) return CU_INVALID_VALUE;
  *address = cpu_global_address(r->window);
  return CU_SUCCESS;
}

CUresult cpu_MemFreeHost(void *memory) {
  CUresult code = cpu_check_unsafe();
  if (code || !memory) return code;
  cpu_drain_all(cpu_context());
  cpu_Region *r = cpu_pinned(&cpu_context()->heap, memory);
  if (r) cpu_release(&cpu_context()->heap, r);
  return r ? CU_SUCCESS : CU_INVALID_VALUE;
}

CUresult cpu_MemMapHost(CUdeviceptr *address, void *memory, size_t bytes,
                        bool eager) {
  if (!cpu_context()) return CU_INVALID_CONTEXT;
  if (!memory || bytes > CPU_MAX_REGION) return CU_INVALID_VALUE;
  cpu_Region *r = cpu_map(&cpu_context()->heap, memory, bytes, CPU_MAPPED);
  if (!r) return CU_OUT_OF_MEMORY;
  *address = cpu_global_address(r->window);
  cpu_context()->heap.eager += r->eager = eager;
  return CU_SUCCESS;
}

/* Work that is still queued finds the memory freed. */
CUresult cpu_MemUnmapHost(CUdeviceptr address) {
  if (!cpu_context()) return CU_INVALID_CONTEXT;
  cpu_Region *r = cpu_region_from(&cpu_context()->heap, address, CPU_MAPPED);
  if (r) cpu_release(&cpu_context()->heap, r);
  return r ? CU_SUCCESS : CU_INVALID_VALUE;
}

CUresult cpu_MemGetHostPointer(void **memory, CUdeviceptr address) {
  if (!cpu_context()) return CU_INVALID_CONTEXT;
  cpu_Region *r = cpu_region_at(&cpu_context()->heap, address);
  if (!r || !r->bytes) return CU_INVALID_VALUE;
  cpu_trust(r); /* Writes through the pointer cannot be tracked. */
  *memory = r->bytes + (address - cpu_global_address(r->window));
  return CU_SUCCESS;
}

CUresult cpu_MemPoolCreate(CUmemoryPool *pool, const CUpoolProps *props) {
  (void)props;
  *pool = (CUmemoryPool)cpu_context();
  return cpu_check_unsafe();
}

CUresult cpu_MemPoolDestroy(CUmemoryPool pool) {
  return pool ? CU_SUCCESS : CU_INVALID_VALUE;
}

CUresult cpu_MemPoolSetAttribute(CUmemoryPool pool, int attribute,
                                 void *value) {
  bool valid = pool && value && attribute == CU_POOL_RELEASE_THRESHOLD;
  return valid ? cpu_check_unsafe() : CU_INVALID_VALUE;
}

CUresult cpu_MemPoolGetAttribute(CUmemoryPool pool, int attribute,
                                 void *value) {
  if (!pool || attribute != CU_POOL_RESERVED) return CU_INVALID_VALUE;
  *(uint64_t *)value = ((CUcontext)pool)->heap.pooled;
  return cpu_check_unsafe();
}

CUresult cpu_MemPoolTrimTo(CUmemoryPool pool, size_t keep) {
  (void)keep;
  return pool ? cpu_check_unsafe() : CU_INVALID_VALUE;
}

/* A graph that allocates for itself is not supported. */
CUresult cpu_MemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes,
                                   CUmemoryPool pool, CUstream stream) {
  CUresult code = pool ? cpu_check_stream(stream) : CU_INVALID_VALUE;
  *address = 0;
  if (code || bytes == 0) return code;
  if (stream->capture) return cpu_spoil(stream->capture, CU_NOT_SUPPORTED);
  /* A GPU would reuse what the queue has yet to free. */
  if (stream->freeing > cpu_total_memory() / 32) cpu_drain(stream, NULL);
  if ((code = cpu_MemAlloc(address, bytes))) return code;
  allocation(cpu_context(), *address)->in_pool = true;
  cpu_context()->heap.pooled += bytes;
  return CU_SUCCESS;
}

static void release(cpu_Work *work, CUstream stream) {
  cpu_Region *r = allocation(stream->context, ((OnAllocation *)work)->address);
  if (r) cpu_release(&stream->context->heap, r);
  stream->freeing = 0;
}

CUresult cpu_MemFreeAsync(CUdeviceptr address, CUstream stream) {
  CUresult code = cpu_check_stream(stream);
  if (code || !address) return code;
  cpu_Region *r = allocation(stream->context, address);
  if (!r || stream->capture) return CU_INVALID_VALUE;
  if ((code = cpu_check_unsafe())) return code;
  OnAllocation freeing = {{NULL, sizeof freeing, release}, address};
  stream->freeing += r->size;
  if (stream->queue.first) return cpu_enqueue(stream, &freeing.work);
  release(&freeing.work, stream);
  return CU_SUCCESS;
}

static void forget(cpu_Work *work, CUstream stream) {
  cpu_Region *r = allocation(stream->context, ((OnAllocation *)work)->address);
  if (r && !cpu_forget(r))
    cpu_fail_stream(stream,
                    &(cpu_Report){CU_OUT_OF_MEMORY,
                                  "no memory to track an array's unset bytes"});
}

CUresult cpu_MemUnsetAsync(CUdeviceptr address, CUstream stream) {
  OnAllocation forgetting = {{NULL, sizeof forgetting, forget}, address};
  return cpu_enqueue(stream, &forgetting.work);
}
