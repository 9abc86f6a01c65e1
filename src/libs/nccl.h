/* NCCL, which moves the arrays of GPUs between processes. */
#ifndef CG_NCCL_H
#define CG_NCCL_H

#include "driver/driver.h"
#include "driver/library.h"

typedef struct ncclComm *ncclComm;

typedef struct {
  char bytes[128];
} ncclId;

enum { NCCL_INVALID_USAGE = 5 };
enum { NCCL_SUM, NCCL_PROD, NCCL_MAX, NCCL_MIN };
enum { NCCL_U8 = 1, NCCL_I32 = 2, NCCL_I64 = 4, NCCL_F32 = 7, NCCL_F64 = 8 };

/* NCCL's addresses are pointers, which are passed as a CUdeviceptr is. */
/* clang-format off */
#define CG_NCCL(F)                                                             \
  F(GetUniqueId, (ncclId *))                                                   \
  F(CommInitRank, (ncclComm *, int, ncclId, int))                              \
  F(CommGetAsyncError, (ncclComm, int *))                                      \
  F(GroupStart, (void))                                                        \
  F(GroupEnd, (void))                                                          \
  F(Send, (CUdeviceptr, size_t, int, int, ncclComm, CUstream))                 \
  F(Recv, (CUdeviceptr, size_t, int, int, ncclComm, CUstream))                 \
  F(Broadcast, (CUdeviceptr, CUdeviceptr, size_t, int, int, ncclComm,          \
    CUstream))                                                                 \
  F(AllGather, (CUdeviceptr, CUdeviceptr, size_t, int, ncclComm, CUstream))    \
  F(Reduce, (CUdeviceptr, CUdeviceptr, size_t, int, int, int, ncclComm,        \
    CUstream))                                                                 \
  F(ReduceScatter, (CUdeviceptr, CUdeviceptr, size_t, int, int, ncclComm,      \
    CUstream))                                                                 \
  F(AllReduce, (CUdeviceptr, CUdeviceptr, size_t, int, int, ncclComm, CUstream))

typedef struct {
  cg_Library file;
#define F(name, params) int (*name) params; /* NOLINT */
  CG_NCCL(F)
#undef F
  const char *(*GetErrorString)(int);
  const char *(*GetLastError)(ncclComm);
} cg_Nccl;
/* clang-format on */

const cg_Nccl *cg_nccl(void);

/* Turns a code of NCCL's into the error "cannot <action>: ...". */
bool cg_nccl_check(int code, const char *action, cg_Error *err);

#endif
