/* A session's use of one card: its context, its stream and its memory. */
#ifndef CG_DEVICE_H
#define CG_DEVICE_H

#include "core/card.h"

typedef struct cg_Device cg_Device;
typedef struct cg_Module cg_Module;
typedef struct cg_Storage cg_Storage;

enum { CG_IN_FLIGHT = 8 };

typedef struct {
  cg_Device *device;
  CUstream handle;
  /* The last kernels since the last wait, to be named if one of them faults.
   * Their modules are only unloaded after a wait. */
  const char *in_flight[CG_IN_FLIGHT];
  uint64_t launched;
  struct cg_Failures *failures; /* NULL until a kernel could report one */
  void *mailbox;                /* see core/mailbox.h */
  CUdeviceptr mailbox_address;
} cg_Stream;

enum { CG_BLOCK_SIZES = 12 };

typedef struct {
  CUmemoryPool pool;   /* NULL on a device without pools */
  cg_Storage *live;    /* all that is still referred to */
  cg_Storage *garbage; /* dropped by finalizers, and not yet given back */
  cg_Storage *spare[CG_BLOCK_SIZES]; /* small blocks, kept for new arrays */
  size_t spare_bytes;
  size_t used;      /* bytes in 'live' */
  size_t threshold; /* of 'used', for the next collection */
} cg_Heap;

struct cg_Device {
  cg_Card *card;
  const cg_Driver *cu;
  int index;         /* in its session */
  CUcontext context; /* NULL until first entered */
  cg_Stream stream;
  cg_Heap heap;
  struct cg_Staging *staging;
  struct cg_Blas *blas;
  cg_Module *const *modules; /* its session's */
  double time_limit; /* for a launch, in seconds, with diagnosis; 0 for none */
};

/* False for a lost device, and in a forked child. */
bool cg_usable(const cg_Device *device, cg_Error *err);

/* Driver calls stand between these two, which leave the thread's own context as
 * it was. Nothing may raise a Lua error in between. */
bool cg_enter(cg_Device *device, cg_Error *err);
void cg_leave(cg_Device *device);

/* Words a failure as the device does, or else as "cannot <action>: ...", and
 * latches a sticky one. */
bool cg_check(cg_Device *device, CUresult code, const char *action,
              cg_Error *err);

/* The usual end of an operation: leaves, and checks the result. */
bool cg_finish(cg_Device *device, CUresult code, const char *action,
               cg_Error *err);

/* Waits for a stream: within an entered device, and from outside. */
CUresult cg_wait(cg_Stream *stream);
bool cg_sync(cg_Stream *stream, cg_Error *err);

/* Waits where no error can be raised. A fault is kept for the next call. */
void cg_settle(cg_Stream *stream);

/* Gives up the stream, the pool and the context. */
void cg_device_close(cg_Device *device);

#endif
