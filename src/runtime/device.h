/* A session's use of one card: its context, its streams and its memory. */
#ifndef CG_DEVICE_H
#define CG_DEVICE_H

#include "runtime/card.h"
#include "runtime/stream.h"

typedef struct cg_Module cg_Module;
typedef struct cg_Session cg_Session;

typedef struct {
  CUmemoryPool pool;   /* NULL on a device without pools */
  bool pool_works;     /* It has given memory at least once. */
  cg_Storage *live;    /* all that is still referred to */
  cg_Storage *garbage; /* the pool's, dropped and not yet given back */
  cg_Storage *retired; /* the same of other memory, which must first be idle */
  cg_Storage *shared;  /* what the host knows; see core/alias.h */
  cg_Storage *overwritten; /* about to be written; see core/unset.h */
  struct cg_Share *shares;
  unsigned returns; /* of shares, as last seen */
  size_t spare_bytes;
  size_t used;                       /* the pool's bytes */
  size_t threshold;                  /* of those, which asks for a collection */
  size_t outside, outside_threshold; /* the same of pinned and imported ones */
} cg_Heap;

struct cg_Device {
  cg_Card *card;
  const cg_Driver *cu;
  cg_Session *session;
  int index;              /* in its session */
  CUcontext context;      /* NULL until first entered */
  CUcontext host_context; /* to be that, in place of the primary one */
  int depth, outer_mode;  /* of cg_enter, and the capture mode before it */
  bool may_print;         /* It has loaded a kernel that may call printf. */
  cg_Stream stream;       /* the main one, and the first of a list */
  int nstreams;           /* the others */
  uint64_t epochs;
  CUstream recorder;   /* takes the work of all its streams in a recording */
  uint64_t recordings; /* How many have begun. */
  struct cg_Failures *failures; /* of its streams and graphs */
  uint64_t serial;              /* of the last launch that can fail */
  cg_Heap heap;
  uint64_t visits;             /* How often a stream has become current. */
  const struct cg_Event *gate; /* Streams wait for it then; see core/lap.h. */
  struct cg_Event *events, *spare_events;
  void *mailbox; /* see core/mailbox.h */
  CUdeviceptr mailbox_address;
  void *tray;         /* Page-locked; small transfers go through it. */
  cg_Point abandoned; /* Work up to here may still use the mailbox or tray. */
  struct cg_Staging *staging;
  struct cg_Blas *blas;
  double time_limit; /* for a launch, in seconds, with diagnosis; 0 for none */
};

/* False for a lost device, and in a forked child. */
bool cg_usable(const cg_Device *device, cg_Error *err);

/* Driver calls stand between these two, which leave the thread's own context as
 * it was. They may nest. Nothing may raise a Lua error in between. */
bool cg_enter(cg_Device *device, cg_Error *err);
void cg_leave(cg_Device *device);

/* The same for any thread, and with no device. The calls in between cannot
 * spoil a graph that the host is capturing. */
CUresult cg_push_context(const cg_Driver *cu, CUcontext context, int *mode);
void cg_pop_context(const cg_Driver *cu, int mode);

/* Words a failure as the device does, or else as "cannot <action>: ...", and
 * latches a sticky one. */
bool cg_check(cg_Device *device, CUresult code, const char *action,
              cg_Error *err);

/* The usual end of an operation: leaves, and checks the result. */
bool cg_finish(cg_Device *device, CUresult code, const char *action,
               cg_Error *err);

/* Refuses a driver that lacks the functions for streams and graphs. */
bool cg_has_graphs(const cg_Device *device, cg_Error *err);

/* Within an entered device: page-locked host memory that kernels can reach. */
CUresult cg_map_host(const cg_Driver *cu, size_t bytes, void **memory,
                     CUdeviceptr *address);

/* Gives up the pool, the failure records, the streams and the context. */
void cg_device_close(cg_Device *device);

#endif
