/* A thread of a compiled kernel that fails a check does not trap, which would
 * cost the process its GPU. It ends, and the first to do so fills a record in
 * the host's memory, so that a wait finds it at no cost.
 *
 * A stream has a record, and so has a graph. Launches that can fail, and
 * replays of them, have serial numbers, by which a wait takes only the failures
 * from before its point. */
#ifndef CG_FAILURE_H
#define CG_FAILURE_H

#include <stdatomic.h>

#include "base/shape.h"
#include "runtime/device.h"

/* lua/cudagrid/compiler/emit/failure.lua writes this. */
typedef struct {
  uint64_t module;   /* its address, to be looked up and not followed */
  int64_t origin[3]; /* of the launch's blocks */
  uint32_t message;  /* of the module's, from 1 */
  uint32_t thread[3], block[3];
  _Atomic uint32_t serial; /* stored last, after a fence; 0 until then */
  uint64_t values[1 + CG_MAX_RANK];
  _Atomic uint32_t late; /* the last launch to find the claim taken */
  CUdeviceptr ring;      /* For printed lines; see core/printer.h. */
  char gap[104]; /* Atomics of the device get a cache line to themselves. */
  _Atomic uint64_t lost; /* How many lines have ever found the ring full. */
} cg_FailureSlot;

/* In a message, these stand for the next value, and the last for the thread. */
enum {
  CG_SIGNED_HOLE = 1,
  CG_UNSIGNED_HOLE,
  CG_FLOAT_HOLE,
  CG_SITE_HOLE, /* See core/site.h. */
  CG_THREAD_HOLE
};

/* On the device, as every thread of a grid may try for it. Only kernels read
 * it: an operation learns from 'count' whether its own steps have failed, and
 * then leaves its 'out' alone; see lua/cudagrid/ops/family/copy.lua. */
typedef struct {
  uint32_t serial; /* 0, or that of the last launch to fail */
  uint64_t count;  /* of all the threads that ever have */
  uint64_t before; /* Where such an operation keeps the count that it found. */
} cg_Claim;

/* It lasts as long as its device. */
typedef struct cg_Failures {
  struct cg_Failures *next;
  cg_FailureSlot *slot;
  CUdeviceptr slot_address, claim;
  cg_Point last;    /* of all the queued work that uses them */
  uint64_t streams; /* a bit for the slot of each that may have failed */
  bool of_graph, dropped;
  /* Serial numbers */
  uint64_t first, newest; /* of the replays that may have failed */
  uint64_t doubt;         /* of the last launch that did or may have */
  uint64_t told;          /* up to which failures have been raised */
  uint64_t when;          /* of 'failure', or 0 */
  uint64_t due;           /* how far the last wait covers that */
  cg_Error failure;
  uint64_t lost; /* How many of the record's lost lines have been worded. */
} cg_Failures;

/* Those that work queued on a stream now must fill, made first if need be. */
cg_Failures *cg_failures(cg_Stream *stream, cg_Error *err);
void cg_failures_close(cg_Device *device, bool entered);

/* A module's message of that number, or NULL if there is no such module. */
const char *cg_find_message(const cg_Session *session, uint64_t module,
                            uint32_t number);

/* They are odd, so that their low halves are never 0. */
static inline uint64_t cg_next_serial(cg_Device *device) {
  return device->serial += 2;
}

/* Before a graph that has these is replayed. */
bool cg_failures_replay(cg_Failures *failures, cg_Stream *stream,
                        cg_Error *err);

/* After a wait up to a serial number has given 'code', and inside the device:
 * writes out printed lines, and puts failures of the stream, and of work that
 * it has followed, into words while their modules are still there. Gives
 * CU_CHECK_FAILED in place of success, until the words are taken. */
CUresult cg_verdict(cg_Stream *stream, uint64_t serial, CUresult code);

/* Sets 'err' to the first of the last verdict's, if any, and then 'more'. */
void cg_failure_take(cg_Device *device, const char *more, cg_Error *err);

#endif
