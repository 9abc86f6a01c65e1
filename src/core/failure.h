/* A thread of a compiled kernel that fails a check does not trap, which would
 * cost the process its GPU. It ends, and the first to do so fills a record in
 * the host's memory, so that a wait finds it at no cost. */
#ifndef CG_FAILURE_H
#define CG_FAILURE_H

#include "core/device.h"
#include "core/shape.h"

/* lua/cudagrid/compiler/emit/failure.lua writes this. */
typedef struct {
  uint64_t module;   /* its address, to be looked up and not followed */
  int64_t origin[3]; /* of the launch's blocks */
  uint32_t message;  /* of the module's, from 1; 0 while there is no failure */
  uint32_t thread[3], block[3], unused;
  uint64_t values[1 + CG_MAX_RANK];
} cg_Record;

/* In a message, these stand for the next value, and the last for the thread. */
enum { CG_SIGNED_HOLE = 1, CG_UNSIGNED_HOLE, CG_FLOAT_HOLE, CG_THREAD_HOLE };

typedef struct cg_Failures {
  volatile cg_Record *record;
  CUdeviceptr record_address;
  CUdeviceptr claim; /* 0, or the serial number of the last launch to fail */
  uint32_t serial;
  cg_Point cleared; /* after which both are empty again */
  bool worded;      /* 'failure' waits to be raised */
  cg_Error failure;
} cg_Failures;

/* Those that work queued on a stream now must fill, made first if need be. */
cg_Failures *cg_failures(cg_Stream *stream, cg_Error *err);
void cg_failures_close(cg_Stream *stream, bool entered);

/* After a wait that gave 'code', and inside the device: looks at the records of
 * the stream and of any that it may have followed, and puts a failure into
 * words while its module is still there. Gives CU_CHECK_FAILED in place of
 * success, until the words are taken. */
CUresult cg_verdict(cg_Stream *stream, CUresult code);

/* Sets 'err' to those words, if any, and then 'more'. */
void cg_failure_take(cg_Device *device, const char *more, cg_Error *err);

#endif
