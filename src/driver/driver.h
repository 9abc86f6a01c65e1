/* The part of the CUDA driver API that cudagrid uses, as a table of functions.
 * All other code reaches a device through that table alone, so no CUDA toolkit
 * is needed to build it. NVIDIA's library and the CPU device each fill one. */
#ifndef CG_DRIVER_H
#define CG_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUmemPoolHandle_st *CUmemoryPool;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUlinkState_st *CUlinkState;
typedef struct CUarray_st *CUarray;

enum {
  CU_SUCCESS = 0,
  CU_INVALID_VALUE = 1,
  CU_OUT_OF_MEMORY = 2,
  CU_STUB_LIBRARY = 34,
  CU_NO_DEVICE = 100,
  CU_INVALID_DEVICE = 101,
  CU_INVALID_CONTEXT = 201,
  CU_NO_BINARY_FOR_GPU = 209,
  CU_INVALID_PTX = 218,
  CU_UNSUPPORTED_PTX_VERSION = 222,
  CU_INVALID_HANDLE = 400,
  CU_ILLEGAL_STATE = 401,
  CU_NOT_FOUND = 500,
  CU_NOT_READY = 600,
  CU_ILLEGAL_ADDRESS = 700,
  CU_LAUNCH_OUT_OF_RESOURCES = 701,
  CU_LAUNCH_TIMEOUT = 702,
  CU_ASSERT = 710,
  CU_STACK_ERROR = 714,
  CU_ILLEGAL_INSTRUCTION = 715,
  CU_MISALIGNED_ADDRESS = 716,
  CU_INVALID_PC = 718,
  CU_LAUNCH_FAILED = 719,
  CU_COOPERATIVE_TOO_LARGE = 720,
  CU_NOT_SUPPORTED = 801,
  CU_SYSTEM_DRIVER_MISMATCH = 803,
  CU_COMPAT_NOT_SUPPORTED = 804,
  CU_CAPTURE_UNSUPPORTED = 900,
  CU_CAPTURE_INVALIDATED = 901,
  CU_CAPTURE_MERGE = 902,
  CU_CAPTURE_UNMATCHED = 903,
  CU_CAPTURE_UNJOINED = 904,
  CU_CAPTURE_ISOLATION = 905,
  CU_CAPTURE_IMPLICIT = 906,
  CU_CAPTURED_EVENT = 907,
  CU_CAPTURE_WRONG_THREAD = 908,
  /* The remaining codes are cudagrid's own. */
  CU_INTERRUPTED = 1000,   /* Ctrl-C ended a wait or a kernel. */
  CU_CHECK_FAILED = 1001,  /* A kernel failed a check and stopped itself. */
  CU_HOST_CAPTURING = 1002 /* The host is capturing the stream. */
};

enum {
  CU_DEVICE_MAX_THREADS = 1,
  CU_DEVICE_MAX_BLOCK_X = 2, /* The next two are for y and z. */
  CU_DEVICE_MAX_GRID_X = 5,  /* The next two are for y and z. */
  CU_DEVICE_MAX_SHARED = 8,
  CU_DEVICE_WARP_SIZE = 10,
  CU_DEVICE_MULTIPROCESSORS = 16,
  CU_DEVICE_WATCHDOG = 17,
  CU_DEVICE_MAX_TEXTURE = 21, /* The next five are for two and three axes. */
  CU_DEVICE_MAX_SURFACE = 55, /* So are the five after this. */
  CU_DEVICE_MAX_LINEAR_TEXTURE = 69,
  CU_DEVICE_CAPABILITY_MAJOR = 75, /* The next is for the minor. */
  CU_DEVICE_COOPERATES = 95,
  CU_DEVICE_MAX_SHARED_OPT_IN = 97,
  CU_DEVICE_HAS_POOLS = 115
};

enum {
  CU_FUNC_MAX_THREADS = 0,
  CU_FUNC_STATIC_SHARED = 1,
  CU_FUNC_REGISTERS = 4,
  CU_FUNC_MAX_DYNAMIC_SHARED = 8,
  CU_FUNC_NEEDS_CLUSTER = 10,
  CU_FUNC_CLUSTER_X = 11, /* The next two are for y and z. */
  CU_FUNC_LARGE_CLUSTERS = 14
};

enum { CU_JIT_ERROR_LOG = 5, CU_JIT_ERROR_LOG_SIZE = 6 };
enum { CU_INPUT_CUBIN, CU_INPUT_PTX, CU_INPUT_FATBIN };
enum { CU_POOL_RELEASE_THRESHOLD = 4, CU_POOL_RESERVED = 5 };
enum { CU_STREAM_NON_BLOCKING = 1, CU_EVENT_NO_TIMING = 2 };
enum { CU_CAPTURE_GLOBAL, CU_CAPTURE_THREAD_LOCAL, CU_CAPTURE_RELAXED };
enum { CU_MEMORY_HOST = 1, CU_MEMORY_DEVICE = 2, CU_MEMORY_ARRAY = 3 };
enum { CU_ALLOCATION_PINNED = 1, CU_LOCATION_DEVICE = 1 };
enum { CU_POINTER_ON_DEVICE = 3, CU_POINTER_ON_HOST = 4 };
enum { CU_HOST_DEVICEMAP = 2 };
enum { CU_LIMIT_PRINTF_FIFO = 1 };

/* Handles up to this one stand for a default stream of the current context. */
enum { CU_STREAM_PER_THREAD = 2 };

/* Keys in the 'extra' list of cuLaunchKernel. */
#define CU_LAUNCH_BUFFER ((void *)1)
#define CU_LAUNCH_BUFFER_SIZE ((void *)2)

/* This has the layout of NVIDIA's CUmemPoolProps. */
typedef struct {
  int allocation_type, handle_types, location_type, location_id;
  void *security;
  unsigned char reserved[64];
} CUpoolProps;

/* This has the layout of NVIDIA's CUmemAccessDesc. */
typedef struct {
  int location_type, location_id, flags;
} CUaccess;

enum { CU_READ_WRITE = 3 };

/* CUcopy2D, with these two sides, has the layout of NVIDIA's CUDA_MEMCPY2D. */
typedef struct {
  size_t x, y;
  int memory;
  void *host;
  CUdeviceptr device;
  void *array;
  size_t pitch;
} CUcopySide;

typedef struct {
  CUcopySide from, to;
  size_t width, height;
} CUcopy2D;

/* CUcopy3D, with these two sides, has the layout of NVIDIA's CUDA_MEMCPY3D. */
typedef struct {
  size_t x, y, z, level;
  int memory;
  void *host;
  CUdeviceptr device;
  CUarray array;
  void *reserved;
  size_t pitch, height;
} CUcopySide3D;

typedef struct {
  CUcopySide3D from, to;
  size_t width, height, depth;
} CUcopy3D;

enum { CU_ARRAY_SURFACE = 2 };
enum { CU_RESOURCE_ARRAY = 0, CU_RESOURCE_LINEAR = 2 };
enum {
  CU_ADDRESS_WRAP,
  CU_ADDRESS_CLAMP,
  CU_ADDRESS_MIRROR,
  CU_ADDRESS_BORDER
};
enum { CU_TEXTURE_AS_INTEGER = 1, CU_TEXTURE_NORMALIZED = 2 };

/* This has the layout of NVIDIA's CUDA_ARRAY3D_DESCRIPTOR. */
typedef struct {
  size_t extent[3]; /* It is 0 along an axis that the array lacks. */
  int format;
  unsigned channels, flags;
} CUarrayShape;

/* This has the layout of NVIDIA's CUDA_RESOURCE_DESC. */
typedef struct {
  int type;
  union {
    int reserved[32];
    CUarray array;
    struct {
      CUdeviceptr address;
      int format;
      unsigned channels;
      size_t bytes;
    } linear;
  };
  unsigned flags;
} CUresource;

/* This has the layout of NVIDIA's CUDA_TEXTURE_DESC. */
typedef struct {
  int address[3], interpolates;
  unsigned flags;
  int unused[21];
} CUsampling;

enum {
  CU_LAUNCH_COOPERATIVE = 2,
  CU_LAUNCH_CLUSTER = 4,
  CU_LAUNCH_PROGRAMMATIC = 6 /* NVIDIA's PROGRAMMATIC_STREAM_SERIALIZATION */
};

/* These two have the layouts of NVIDIA's structs of the same names. */
typedef struct {
  int id;
  _Alignas(8) unsigned value[16];
} CUlaunchAttribute;

typedef struct {
  unsigned grid[3], block[3], shared;
  CUstream stream;
  CUlaunchAttribute *attributes;
  unsigned count;
} CUlaunchConfig;

enum { CU_HOST_ADDRESSES = 8 };

/* A function for the CPU device to call in a stream's order. It gets a copy of
 * 'data', and the place in system memory of each address that is not 0. It may
 * write all but the first 'read_only' of those blocks. */
typedef struct {
  void (*run)(const void *data, const CUdeviceptr *places);
  const void *data;
  size_t size;
  int read_only;
  CUdeviceptr addresses[CU_HOST_ADDRESSES];
} CUhostWork;

/* Each function is F(name, suffix of its symbol, parameters). A suffix selects
 * an ABI, so it is spelled out: the plain name is the oldest ABI, and the
 * newest may take other arguments. Only libcuda.c calls the first group. */
/* clang-format off */
#define CG_DRIVER_STARTUP(F)                                                   \
  F(Init, "", (unsigned))                                                      \
  F(DriverGetVersion, "", (int *))                                             \
  F(DeviceGetCount, "", (int *))

#define CG_DRIVER_REQUIRED(F)                                                  \
  F(DeviceGet, "", (CUdevice *, int))                                          \
  F(DeviceGetName, "", (char *, int, CUdevice))                                \
  F(DeviceGetAttribute, "", (int *, int, CUdevice))                            \
  F(DeviceTotalMem, "_v2", (size_t *, CUdevice))                               \
  F(DevicePrimaryCtxRetain, "", (CUcontext *, CUdevice))                       \
  F(DevicePrimaryCtxRelease, "_v2", (CUdevice))                                \
  F(CtxPushCurrent, "_v2", (CUcontext))                                        \
  F(CtxPopCurrent, "_v2", (CUcontext *))                                       \
  F(StreamCreate, "", (CUstream *, unsigned))                                  \
  F(StreamDestroy, "_v2", (CUstream))                                          \
  F(StreamSynchronize, "", (CUstream))                                         \
  F(EventCreate, "", (CUevent *, unsigned))                                    \
  F(EventDestroy, "_v2", (CUevent))                                            \
  F(EventRecord, "", (CUevent, CUstream))                                      \
  F(EventSynchronize, "", (CUevent))                                           \
  F(EventElapsedTime, "", (float *, CUevent, CUevent))                         \
  F(MemGetInfo, "_v2", (size_t *, size_t *))                                   \
  F(MemAlloc, "_v2", (CUdeviceptr *, size_t))                                  \
  F(MemFree, "_v2", (CUdeviceptr))                                             \
  F(MemAllocHost, "_v2", (void **, size_t))                                    \
  F(MemHostAlloc, "", (void **, size_t, unsigned))                             \
  F(MemFreeHost, "", (void *))                                                 \
  F(MemHostGetDevicePointer, "_v2", (CUdeviceptr *, void *, unsigned))         \
  F(MemcpyHtoDAsync, "_v2", (CUdeviceptr, const void *, size_t, CUstream))     \
  F(MemcpyDtoHAsync, "_v2", (void *, CUdeviceptr, size_t, CUstream))           \
  F(MemcpyDtoDAsync, "_v2", (CUdeviceptr, CUdeviceptr, size_t, CUstream))      \
  F(Memcpy2DAsync, "_v2", (const CUcopy2D *, CUstream))                        \
  F(MemsetD8Async, "", (CUdeviceptr, unsigned char, size_t, CUstream))         \
  F(MemsetD16Async, "", (CUdeviceptr, unsigned short, size_t, CUstream))       \
  F(MemsetD32Async, "", (CUdeviceptr, unsigned, size_t, CUstream))             \
  F(ModuleLoadDataEx, "", (CUmodule *, const void *, unsigned, int *, void **))\
  F(ModuleUnload, "", (CUmodule))                                              \
  F(ModuleGetFunction, "", (CUfunction *, CUmodule, const char *))             \
  F(ModuleGetGlobal, "_v2", (CUdeviceptr *, size_t *, CUmodule, const char *)) \
  F(FuncGetAttribute, "", (int *, int, CUfunction))                            \
  F(FuncSetAttribute, "", (CUfunction, int, int))                              \
  F(OccupancyMaxActiveBlocksPerMultiprocessor, "",                             \
    (int *, CUfunction, int, size_t))                                          \
  F(LaunchKernel, "", (CUfunction, unsigned, unsigned, unsigned, unsigned,     \
    unsigned, unsigned, unsigned, CUstream, void **, void **))

/* The other groups are optional. A driver has all of a group or none of it. */
#define CG_DRIVER_POOLS(F)                                                     \
  F(MemPoolCreate, "", (CUmemoryPool *, const CUpoolProps *))                  \
  F(MemPoolDestroy, "", (CUmemoryPool))                                        \
  F(MemPoolSetAttribute, "", (CUmemoryPool, int, void *))                      \
  F(MemPoolGetAttribute, "", (CUmemoryPool, int, void *))                      \
  F(MemPoolTrimTo, "", (CUmemoryPool, size_t))                                 \
  F(MemAllocFromPoolAsync, "", (CUdeviceptr *, size_t, CUmemoryPool, CUstream))\
  F(MemFreeAsync, "", (CUdeviceptr, CUstream))

#define CG_DRIVER_REFLECTION(F)                                                \
  F(ModuleGetFunctionCount, "", (unsigned *, CUmodule))                        \
  F(ModuleEnumerateFunctions, "", (CUfunction *, unsigned, CUmodule))          \
  F(FuncGetName, "", (const char **, CUfunction))                              \
  F(FuncGetParamInfo, "", (CUfunction, size_t, size_t *, size_t *))

/* Besides graphs, these are needed to use more than one stream. */
#define CG_DRIVER_GRAPHS(F)                                                    \
  F(EventQuery, "", (CUevent))                                                 \
  F(StreamQuery, "", (CUstream))                                               \
  F(StreamWaitEvent, "", (CUstream, CUevent, unsigned))                        \
  F(StreamBeginCapture, "_v2", (CUstream, int))                                \
  F(StreamEndCapture, "", (CUstream, CUgraph *))                               \
  F(StreamIsCapturing, "", (CUstream, int *))                                  \
  F(ThreadExchangeStreamCaptureMode, "", (int *))                              \
  F(GraphInstantiateWithFlags, "",                                             \
    (CUgraphExec *, CUgraph, unsigned long long))                              \
  F(GraphLaunch, "", (CUgraphExec, CUstream))                                  \
  F(GraphDestroy, "", (CUgraph))                                               \
  F(GraphExecDestroy, "", (CUgraphExec))

/* This has a thread of the driver call a function, in a stream's order. Unlike
 * its successor cuLaunchHostFunc, it does so after a fault too. */
#define CG_DRIVER_CALLBACKS(F)                                                 \
  F(StreamAddCallback, "",                                                     \
    (CUstream, void (*)(CUstream, CUresult, void *), void *, unsigned))

/* These copy from one GPU to another. */
#define CG_DRIVER_PEERS(F)                                                     \
  F(DeviceCanAccessPeer, "", (int *, CUdevice, CUdevice))                      \
  F(CtxEnablePeerAccess, "", (CUcontext, unsigned))                            \
  F(MemPoolSetAccess, "", (CUmemoryPool, const CUaccess *, size_t))            \
  F(MemcpyPeerAsync, "",                                                       \
    (CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream))

/* This launches a grid whose blocks are all resident at once. */
#define CG_DRIVER_COOPERATION(F)                                               \
  F(LaunchCooperativeKernel, "", (CUfunction, unsigned, unsigned, unsigned,    \
    unsigned, unsigned, unsigned, unsigned, CUstream, void **))

#define CG_DRIVER_CLUSTERS(F)                                                  \
  F(LaunchKernelEx, "", (const CUlaunchConfig *, CUfunction, void **, void **))\
  F(OccupancyMaxPotentialClusterSize, "",                                      \
    (int *, CUfunction, const CUlaunchConfig *))                               \
  F(OccupancyMaxActiveClusters, "", (int *, CUfunction, const CUlaunchConfig *))

#define CG_DRIVER_TEXTURES(F)                                                  \
  F(Array3DCreate, "_v2", (CUarray *, const CUarrayShape *))                   \
  F(ArrayDestroy, "", (CUarray))                                               \
  F(Memcpy3DAsync, "_v2", (const CUcopy3D *, CUstream))                        \
  F(TexObjectCreate, "", (unsigned long long *, const CUresource *,            \
    const CUsampling *, const void *))                                         \
  F(TexObjectDestroy, "", (unsigned long long))                                \
  F(SurfObjectCreate, "", (unsigned long long *, const CUresource *))          \
  F(SurfObjectDestroy, "", (unsigned long long))

#define CG_DRIVER_LINKER(F)                                                    \
  F(LinkCreate, "_v2", (unsigned, int *, void **, CUlinkState *))              \
  F(LinkAddData, "_v2", (CUlinkState, int, void *, size_t, const char *,       \
    unsigned, int *, void **))                                                 \
  F(LinkComplete, "", (CUlinkState, void **, size_t *))                        \
  F(LinkDestroy, "", (CUlinkState))

/* These get and set the size of the buffer behind a kernel's printf. */
#define CG_DRIVER_LIMITS(F)                                                    \
  F(CtxGetLimit, "", (size_t *, int))                                          \
  F(CtxSetLimit, "", (int, size_t))

/* These explain the result codes that cg_result does not list. */
#define CG_DRIVER_WORDS(F)                                                     \
  F(GetErrorName, "", (CUresult, const char **))                               \
  F(GetErrorString, "", (CUresult, const char **))

/* These check the streams and pointers that a host hands over. */
#define CG_DRIVER_OWNERSHIP(F)                                                 \
  F(CtxGetDevice, "", (CUdevice *))                                            \
  F(StreamGetCtx, "", (CUstream, CUcontext *))                                 \
  F(PointerGetAttribute, "", (void *, int, CUdeviceptr))

/* The CPU device has addresses of its own, although its memory is system
 * memory. These give such an address to a block, take it back, and find the
 * block behind one. The last queues a function that works on such blocks. While
 * a block is mapped with the flag, all work runs as soon as it is queued. */
#define CG_DRIVER_MAPPING(F)                                                   \
  F(MemMapHost, "", (CUdeviceptr *, void *, size_t, bool))                     \
  F(MemUnmapHost, "", (CUdeviceptr))                                           \
  F(MemGetHostPointer, "", (void **, CUdeviceptr))                             \
  F(LaunchHostWork, "", (const CUhostWork *, CUstream))

/* NVIDIA's driver lacks these. A device that has them checks every access
 * itself and outlives a fault: its waits fail only until TakeReport has fetched
 * the message for their code. TakeReport also says why a kernel's look-up was
 * refused. Labels are the names that messages use. ModuleSetLabel also takes
 * the text whose lines they quote, and both strings must outlive the module.
 * StreamSetChecks sets checking mode and a time limit (in seconds, or 0) for
 * later launches. In that mode, it is a fault to read what has not been written
 * since MemUnsetAsync. */
#define CG_DRIVER_DIAGNOSIS(F)                                                 \
  F(TakeReport, "", (CUstream, CUresult, char *, size_t))                      \
  F(ModuleSetLabel, "", (CUmodule, const char *, const char *))                \
  F(FuncSetLabel, "", (CUfunction, const char *))                              \
  F(StreamSetChecks, "", (CUstream, bool, double))                             \
  F(MemUnsetAsync, "", (CUdeviceptr, CUstream))

typedef struct {
#define F(name, suffix, params) CUresult (*name) params; /* NOLINT */
  CG_DRIVER_STARTUP(F)
  CG_DRIVER_REQUIRED(F)
  CG_DRIVER_POOLS(F)
  CG_DRIVER_REFLECTION(F)
  CG_DRIVER_GRAPHS(F)
  CG_DRIVER_CALLBACKS(F)
  CG_DRIVER_PEERS(F)
  CG_DRIVER_COOPERATION(F)
  CG_DRIVER_CLUSTERS(F)
  CG_DRIVER_TEXTURES(F)
  CG_DRIVER_LINKER(F)
  CG_DRIVER_LIMITS(F)
  CG_DRIVER_WORDS(F)
  CG_DRIVER_OWNERSHIP(F)
  CG_DRIVER_MAPPING(F)
  CG_DRIVER_DIAGNOSIS(F)
#undef F
  bool has_pools, has_reflection, has_graphs, has_ownership, has_limits;
  bool has_cooperation, has_clusters, has_textures, has_linker;
  bool has_callbacks, has_peers, has_diagnosis;
  bool in_system_memory; /* The device's memory is system memory. */
  /* The device runs cubins, and cuBLAS, which finds the driver for itself. */
  bool runs_libraries;
  int version; /* This is 11040 for CUDA 11.4. */
} cg_Driver;
/* clang-format on */

/* What a result code means. */
typedef struct {
  CUresult code;
  bool sticky; /* After this error, the process cannot use the device again. */
  const char *name, *meaning;
} cg_Result;

/* Explains a code. Common codes have words of our own, as the toolkit's stub of
 * the driver has none. For any other code, the result is valid until the
 * thread's next call. */
const cg_Result *cg_result(CUresult code);

/* Names the driver that cg_result asks about those other codes. */
void cg_result_source(const cg_Driver *driver);

#endif
