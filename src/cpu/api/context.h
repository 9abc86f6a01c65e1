/* What the functions of the CPU device's table share. Each has the name and the
 * parameters of the driver's, and fails with the driver's code. */
#ifndef CPU_CONTEXT_H
#define CPU_CONTEXT_H

#include "base/os.h"
#include "cpu/program.h"

#define F(name, suffix, params) CUresult cpu_##name params; /* NOLINT */
CG_DRIVER_REQUIRED(F)
CG_DRIVER_POOLS(F)
CG_DRIVER_GRAPHS(F)
CG_DRIVER_MAPPING(F)
CG_DRIVER_DIAGNOSIS(F)
#undef F

struct CUctx_st {
  CUcontext next;
  CUdevice device;
  unsigned refs;
  cpu_Heap heap;
  CUstream streams;
  uint64_t captures;  /* begun so far */
  cpu_Report refusal; /* of the last look-up */
};

/* The thread's current context, or NULL. */
CUcontext cpu_context(void);

/* A queued item, which begins a larger struct that can be copied as it is. */
typedef struct cpu_Work {
  struct cpu_Work *next;
  size_t size;
  void (*run)(struct cpu_Work *work, CUstream stream);
} cpu_Work;

typedef struct {
  cpu_Work *first, *last;
  size_t count;
} cpu_Queue;

struct CUstream_st {
  CUstream next;
  CUcontext context;
  cpu_Queue queue;
  uint64_t freeing; /* bytes that the queue will free */
  bool checking;
  double time_limit;

  /* The first failure since the last report, and what came of later launches */
  cpu_Report fault;
  unsigned failed, dropped;
  CUresult stop; /* Ctrl-C or the time limit, which drops them */

  bool watching; /* for Ctrl-C, since the count was 'interrupts' */
  unsigned interrupts;

  struct cpu_Capture *capture; /* that it has begun or joined */
  uint32_t member;             /* its place in that */
};

/* stream.c */

/* Checks the context, and that the stream is one of its own. */
CUresult cpu_check_stream(CUstream stream);

bool cpu_append(cpu_Queue *queue, const cpu_Work *work);
void cpu_clear(cpu_Queue *queue);

/* Queues a copy of the work, or adds that to a capture. */
CUresult cpu_enqueue(CUstream stream, const cpu_Work *work);

/* Runs a stream's work until a flag is set, or else all of it. */
void cpu_drain(CUstream stream, const bool *until);
void cpu_drain_all(CUcontext context);

/* The first keeps a failure, whose code the second gives until it is taken. */
void cpu_fail_stream(CUstream stream, const cpu_Report *report);
CUresult cpu_stream_status(CUstream stream);

/* Work that follows a failure is as wrong, so its wait takes that over. */
void cpu_inherit_failure(CUstream stream, CUstream from);

/* capture.c */

CUresult cpu_capture_work(CUstream stream, const cpu_Work *work);

enum { CPU_MAX_CAPTURING = 32 }; /* streams in one capture */

/* A point in a capture: how many items of each of its streams it follows. */
typedef struct {
  uint64_t capture; /* 0 for none */
  uint32_t items[CPU_MAX_CAPTURING];
} cpu_Point;

cpu_Point cpu_capture_point(CUstream stream);
struct cpu_Capture *cpu_capture_of(CUcontext context, const cpu_Point *point);
CUresult cpu_capture_join(CUstream stream, const cpu_Point *point);
void cpu_capture_abandon(CUstream stream);

/* Spoils a capture, and gives the code. */
CUresult cpu_spoil(struct cpu_Capture *capture, CUresult code);

/* Checks the context for a call that a capture forbids unless it is relaxed. */
CUresult cpu_check_unsafe(void);

#endif
