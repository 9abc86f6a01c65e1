/* The three objects that all code above the driver works with. They point at
 * each other, so they are declared together. A session is all that one Lua
 * state has of cudagrid. It has a device for each card, and a device has
 * streams.
 *
 * The folders above this one keep their own state here too, behind pointers to
 * structs that only they can see into. */
#ifndef CG_STATE_H
#define CG_STATE_H

#include "base/os.h"
#include "runtime/card.h"
#include "runtime/message.h"

typedef struct cg_Device cg_Device;
typedef struct cg_Session cg_Session;
typedef struct cg_Stream cg_Stream;

enum { CG_IN_FLIGHT = 8, CG_MARKS = 8, CG_SLOTS = 64, CG_BLOCK_SIZES = 12 };
enum { CG_OCTAVES = 48 };
enum { CG_MAX_DEVICES = 1 + 64 };

/* A point is the end of one of a stream's epochs, which stream.h explains. No
 * two epochs on a device have the same number. */
typedef struct {
  cg_Stream *stream;
  uint64_t epoch;
} cg_Point;

/* A mark is the driver's event for a point. */
typedef struct {
  uint64_t epoch;
  uint64_t serial; /* The device's serial number when the epoch ended. */
  CUevent event;
} cg_Mark;

/* A stream lasts as long as its device, and is reused once nothing refers to
 * it. */
struct cg_Stream {
  cg_Device *device;
  cg_Stream *next;
  CUstream handle;
  int number; /* The main stream is number 0. */
  unsigned refs;
  uint64_t visited; /* The device's 'visits' when this was last current. */
  bool borrowed;    /* The handle belongs to the host. */
  bool used;        /* Work has been queued in the present epoch. */
  uint64_t epoch,
      finished;            /* The present epoch, and the last one known done. */
  cg_Mark marks[CG_MARKS]; /* The latest marks, as a ring. */
  uint64_t marked;         /* How many marks have ever been made. */
  cg_Mark unmarked; /* An epoch that ended without an event, or epoch 0. */
  /* The latest points of other streams that this one has waited for. */
  cg_Point followed[CG_MARKS];
  /* A stream that follows another shares its failures until the next wait. This
   * tells up to which serial number, for each cg_stream_slot. */
  uint64_t horizons[CG_SLOTS];
  /* Another GPU has followed it up to this serial number. It is 0 after a wait.
   */
  uint64_t exported;
  /* The last kernels since the last wait, to be named if one of them faults.
   * Their modules are only unloaded after a wait. */
  const char *in_flight[CG_IN_FLIGHT];
  uint64_t launched;
  struct cg_Failures *failures; /* NULL until a kernel could report one. */
  struct cg_Storage *workspace; /* See memory/pool.h. */
  /* Blocks that are kept for reuse: a list for each small size, and then one
   * for all larger ones. */
  struct cg_Storage *spare[CG_BLOCK_SIZES + 1];
};

/* What decides when Lua's collector runs; see bind/array/pace.c. */
typedef struct {
  size_t live; /* The least that was in use since the last full collection. */
  size_t put_off;  /* The further garbage that is allowed, to save time. */
  size_t outside;  /* The pinned and imported bytes that are allowed. */
  uint64_t made;   /* The bytes of all the arrays so far. */
  size_t recorded; /* What a recording has made since the last collection. */
  double next_step, next_full; /* The earliest times for those collections. */
} cg_Pace;

/* A device's memory, which src/memory/ manages. */
typedef struct {
  CUmemoryPool pool; /* NULL before the first allocation, or without pools. */
  bool pool_tried;   /* Making the pool has been attempted. */
  bool pool_works;   /* The pool has given memory at least once. */
  uint64_t guests;   /* A bit for each GPU that was admitted; see copy.c. */
  /* Each storage is in one of these lists, or is a stream's spare. */
  struct cg_Storage *live;    /* Something still refers to it. */
  struct cg_Storage *garbage; /* It was dropped, and goes back to the pool. */
  struct cg_Storage *retired; /* It was dropped, and goes back once idle. */
  struct cg_Storage *idle[CG_OCTAVES]; /* See memory/temporary.h. */
  struct cg_Storage
      *unused; /* These have ended, and their structs are reused. */
  int nunused;
  struct cg_Storage *shared;      /* See memory/alias.h. */
  struct cg_Storage *overwritten; /* See memory/unset.h. */
  struct cg_Share *shares;        /* See memory/share.h. */
  unsigned returns; /* How many exports had come back at the last sweep. */
  size_t spare_bytes, spare_count; /* These add up the streams' spare blocks. */
  size_t blocks; /* The bytes of the blocks that are in use. */
  size_t plain;  /* The bytes of all the blocks that are not in the pool. */
  /* The bytes in use: of the pool, and of pinned and imported memory. */
  size_t used, outside;
  size_t limit; /* The most that all blocks may take, or 0 for no limit. */
  cg_Pace pace;
} cg_Heap;

/* A device is one session's use of one card. */
struct cg_Device {
  cg_Card *card;
  const cg_Driver *cu;
  cg_Session *session;
  int index;              /* Its place among the session's devices. */
  CUcontext context;      /* NULL until the device is first entered. */
  CUcontext host_context; /* If set, it is used instead of the primary one. */
  int depth;              /* How deeply calls of cg_enter are nested. */
  int outer_mode;         /* The thread's capture mode before the outermost. */
  bool may_print;         /* It has loaded a kernel that may call printf. */
  cg_Stream stream;       /* The main stream, which begins the list of all. */
  int nstreams;           /* How many others there are. */
  uint64_t epochs;        /* The number of the latest epoch of any stream. */
  CUstream recorder;      /* It takes all streams' work during a recording. */
  uint64_t recordings;    /* How many recordings have begun. */
  struct cg_Failures *failures; /* The list of its streams' and graphs'. */
  uint64_t serial;   /* The serial number of the last launch that can fail. */
  cg_Device *blamed; /* Its last wait found a failure there, if this is set. */
  cg_Heap heap;
  uint64_t visits;             /* How often a stream has become current. */
  const struct cg_Event *gate; /* Streams then wait for this; see lap.h. */
  struct cg_Event *events, *spare_events;
  struct cg_Bell *bells;
  int bells_taken;
  void *mailbox; /* See ops/recipe.h. */
  CUdeviceptr mailbox_address;
  void *tray;         /* See memory/transfer.c. */
  cg_Point abandoned; /* Work up to here may still use the mailbox or tray. */
  struct cg_Staging *staging;
  struct cg_Printer *printer; /* NULL until a kernel prints. */
  struct cg_Blas *blas;
  struct cg_Solver *solver; /* Its storage owns it; see libs/jobs/solver.c. */
  struct cg_FftPlan *fft_plans; /* Likewise; see libs/jobs/cufft.c. */
  double time_limit; /* Seconds that the CPU device gives a launch, or 0. */
};

/* A zeroed session is ready, and touches no driver until a device is wanted. */
struct cg_Session {
  cg_Card cpu;
  cg_Device *devices; /* The CPU device, then the GPUs once they are wanted. */
  int ndevices;
  cg_Stream *current; /* NULL until first needed. */
  cg_Device *named;   /* The last device that cg.use was given. */
  struct cg_Graph *graphs, *recording;
  struct cg_World *world; /* NULL until the script asks for it. */
  struct cg_Module *modules;
  size_t module_load; /* The weight of the modules loaded since a collection. */
  cg_Messages *messages; /* The list of all the modules' messages. */
  cg_Scripts scripts;
  /* Gives the kernel cache, or NULL if it is off. The binding sets this, since
   * it owns the cache and opens it at first need. */
  struct cg_Cache *(*find_cache)(cg_Session *session);
  bool checking;
  bool has_exported;   /* Some GPU has followed a stream of another. */
  size_t memory_limit; /* The limit that each device starts with. */

  /* These serve exit.h. */
  cg_Session *next;
  _Atomic os_Thread thread;          /* The last to use the session. */
  bool (*script_runs)(void *script); /* Whether its Lua state is in a call. */
  void *script;

  /* A host may set these before any device is used. */
  bool hosted;
  cg_Device *chosen;     /* The default device. */
  size_t quota, charged; /* Bytes of arrays. A quota of 0 means no limit. */
  void (*log)(void *user, const char *line);
  void *user;
  uint64_t loans; /* How many loans there have been. */
};

static inline cg_Point cg_now(cg_Stream *stream) {
  return (cg_Point){stream, stream->epoch};
}

static inline bool cg_is_past(cg_Point point) {
  return point.epoch <= point.stream->finished;
}

/* Streams with the same slot may be blamed for each other's failures. */
static inline int cg_stream_slot(const cg_Stream *stream) {
  return stream->number % CG_SLOTS;
}

/* Gives the current stream if it is on the device, and else the main one. */
static inline cg_Stream *cg_stream_on(cg_Device *device) {
  cg_Stream *current = device->session->current;
  return current && current->device == device ? current : &device->stream;
}

/* Tells where a stream's work goes, if it is of a kind that a graph can hold.
 */
static inline CUstream cg_queue(const cg_Stream *stream) {
  const cg_Device *device = stream->device;
  return device->session->recording ? device->recorder : stream->handle;
}

#endif
