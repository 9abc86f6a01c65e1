/* A stand-in for NCCL that moves nothing. Rank 0 prints each call with its
 * count and type, and a group in brackets. With FAKE_NCCL=init no communicator
 * can be made, and with FAKE_NCCL=link the network has failed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libs/nccl.h"

static int own_rank;

static bool fails(const char *what) {
  const char *setting = getenv("FAKE_NCCL");
  return setting && strcmp(setting, what) == 0;
}

static int show(const char *text) {
  if (own_rank == 0) fputs(text, stdout);
  return 0;
}

int ncclGetUniqueId(ncclId *id) {
  memset(id, 'i', sizeof *id);
  return 0;
}

int ncclCommInitRank(ncclComm *comm, int size, ncclId id, int rank) {
  if (rank >= size || id.bytes[sizeof id - 1] != 'i') abort();
  own_rank = rank;
  *comm = (ncclComm)&own_rank;
  return fails("init") ? NCCL_INVALID_USAGE : 0;
}

int ncclCommGetAsyncError(ncclComm comm, int *code) {
  *code = comm && fails("link") ? 6 : 0;
  return 0;
}

const char *ncclGetErrorString(int code) {
  return code == 6 ? "code 6" : "another code";
}

const char *ncclGetLastError(void) {
  return "a stand-in has failed";
}

int ncclGroupStart(void) {
  return show("(");
}

int ncclGroupEnd(void) {
  return show(")");
}

/* The arguments after the type are left out. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define DEFINE(name, ...)                                                      \
  int nccl##name(__VA_ARGS__, size_t count, int type) {                        \
    char line[80];                                                             \
    snprintf(line, sizeof line, #name " %zu %d\n", count, type);               \
    return show(line);                                                         \
  }

/* clang-format off */
DEFINE(Send, void *from)
DEFINE(Recv, void *to)
DEFINE(Broadcast, void *from, void *to)
DEFINE(AllGather, void *from, void *to)
DEFINE(Reduce, void *from, void *to)
DEFINE(ReduceScatter, void *from, void *to)
DEFINE(AllReduce, void *from, void *to)
/* clang-format on */
