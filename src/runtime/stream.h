/* Streams, and the order between them.
 *
 * An event for each launch would cost a third of its time. So a stream's work
 * falls into epochs, and gets an event only where one ends: when the script
 * turns to another stream, or when something comes to wait for it. */
#ifndef CG_STREAM_H
#define CG_STREAM_H

#include "base/error.h"
#include "driver/driver.h"

typedef struct cg_Device cg_Device;
typedef struct cg_Storage cg_Storage;
typedef struct cg_Stream cg_Stream;

enum { CG_IN_FLIGHT = 8, CG_MARKS = 8, CG_SLOTS = 64, CG_BLOCK_SIZES = 12 };

/* The end of an epoch. No two on a device have the same number. */
typedef struct {
  cg_Stream *stream;
  uint64_t epoch;
} cg_Point;

typedef struct {
  uint64_t epoch;
  uint64_t serial; /* the device's, at that time */
  CUevent event;
} cg_Mark;

/* It lasts as long as its device. One that nothing refers to is used again. */
struct cg_Stream {
  cg_Device *device;
  cg_Stream *next;
  CUstream handle;
  int number; /* 0 for the main one */
  unsigned refs;
  uint64_t visited; /* The device's 'visits' when it was last current. */
  bool borrowed;    /* from the host */
  bool used;        /* in this epoch */
  uint64_t epoch, finished; /* the present one, and the last known to be done */
  cg_Mark marks[CG_MARKS];  /* the latest, in a ring */
  uint64_t marked;
  cg_Mark unmarked; /* an epoch that has ended, and has no event yet; or 0 */
  cg_Point followed[CG_MARKS]; /* the latest of other streams, by number */
  /* Up to which serial number it shares the failures of each other stream, by
   * cg_stream_slot, having followed that since its last wait. */
  uint64_t horizons[CG_SLOTS];
  /* The last kernels since the last wait, to be named if one of them faults.
   * Their modules are only unloaded after a wait. */
  const char *in_flight[CG_IN_FLIGHT];
  uint64_t launched;
  struct cg_Failures *failures;      /* NULL until a kernel could report one */
  cg_Storage *workspace;             /* cuBLAS's; NULL until it multiplies. */
  cg_Storage *spare[CG_BLOCK_SIZES]; /* small blocks, kept for new arrays */
};

static inline cg_Point cg_now(cg_Stream *stream) {
  return (cg_Point){stream, stream->epoch};
}

static inline bool cg_is_past(cg_Point point) {
  return point.epoch <= point.stream->finished;
}

/* Streams that share one may be blamed for each other's failures. */
static inline int cg_stream_slot(const cg_Stream *stream) {
  return stream->number % CG_SLOTS;
}

static inline void cg_note_launch(cg_Stream *stream, const char *name) {
  stream->in_flight[stream->launched++ % CG_IN_FLIGHT] = name;
}

/* Notes that a stream waits for another's work up to a serial number. */
void cg_note_following(cg_Stream *stream, const cg_Stream *other,
                       uint64_t serial);

/* An idle stream that nothing refers to, or else a new one. */
cg_Stream *cg_stream_open(cg_Device *device, cg_Error *err);

/* Within an entered device */

/* CU_HOST_CAPTURING, if all but queueing work would spoil the host's graph. */
CUresult cg_stream_status(const cg_Stream *stream);

/* Ctrl-C does not end this wait for a GPU. */
CUresult cg_wait(cg_Stream *stream);

typedef enum {
  CG_ASK,          /* May give CU_NOT_READY. */
  CG_WAIT,         /* Ends only with the work. */
  CG_INTERRUPTIBLY /* Gives up at Ctrl-C. */
} cg_Patience;

/* Whether a point has come. A failure stays to be found again, until cg_check
 * has worded it. */
CUresult cg_reach(cg_Point point, cg_Patience patience);

void cg_streams_close(cg_Device *device, bool entered);

/* From outside */

/* Refuses an action while the host is capturing the stream. */
bool cg_not_captured(cg_Stream *stream, const char *action, cg_Error *err);

/* Refuses an action that waits, where the work before it is only recorded. */
bool cg_may_wait(cg_Stream *stream, const char *action, cg_Error *err);

/* These wait for a stream and for a point, and give up at Ctrl-C. */
bool cg_sync(cg_Stream *stream, cg_Error *err);
bool cg_await(cg_Point point, cg_Error *err);

/* These stand around work that uses the device's mailbox or tray, which all its
 * streams share. The second waits like cg_sync. If that is interrupted, the
 * work may run at any later time, so the first waits for it. It must come
 * before the new work's cg_touch. */
bool cg_before_exchange(cg_Device *device, cg_Error *err);
bool cg_after_exchange(cg_Stream *stream, cg_Error *err);

/* Waits for all streams, even past Ctrl-C, and keeps a fault for the next call.
 * False if the host's capture is in the way. */
bool cg_settle(cg_Device *device);

/* Whether that would find nothing to wait for. In doubt, it is false. */
bool cg_is_settled(cg_Device *device);

/* Makes a stream's later work wait for a point on the same device. */
bool cg_follow(cg_Stream *stream, cg_Point point, cg_Error *err);

/* Makes it wait for all that the device's other streams have so far. */
bool cg_follow_all(cg_Stream *stream, cg_Error *err);

/* So that what comes to wait for the work so far need not wait for more. */
void cg_end_epoch(cg_Stream *stream);

/* The same, but its event is put off until the second is called, which is
 * before any kernel. Between short copies, events would take too long. */
void cg_end_epoch_lazily(cg_Stream *stream);
void cg_mark_late(cg_Stream *stream);

static inline void cg_before_kernel(cg_Stream *stream) {
  if (stream->unmarked.epoch) cg_mark_late(stream);
}

#endif
