/* Streams, and the order between them.
 *
 * An event for each launch would cost a third of its time. So a stream's work
 * falls into epochs, and gets an event only where one ends: when the script
 * turns to another stream, or when something comes to wait for it. */
#ifndef CG_STREAM_H
#define CG_STREAM_H

#include "runtime/device.h"

/* Gives an idle stream that nothing refers to, or else a new one. */
cg_Stream *cg_stream_open(cg_Device *device, cg_Error *err);
void cg_streams_close(cg_Device *device, bool entered);

static inline void cg_note_launch(cg_Stream *stream, const char *name) {
  stream->in_flight[stream->launched++ % CG_IN_FLIGHT] = name;
}

/* Notes that a stream waits for another's work up to a serial number. */
void cg_note_following(cg_Stream *stream, const cg_Stream *other,
                       uint64_t serial);

typedef enum {
  CG_ASK,          /* It does not wait, and may give CU_NOT_READY. */
  CG_WAIT,         /* It waits until the work is done. */
  CG_INTERRUPTIBLY /* It waits, but gives up at Ctrl-C. */
} cg_Patience;

/* These two need an entered device, and wait for a stream and for a point. The
 * first does not give up at Ctrl-C. A failure that they find is found again
 * until cg_check has reported it. */
CUresult cg_wait(cg_Stream *stream);
CUresult cg_reach(cg_Point point, cg_Patience patience);

/* The rest enter the device themselves. */

/* Refuses an action while the host is capturing the stream. */
bool cg_not_captured(cg_Stream *stream, const char *action, cg_Error *err);

/* Refuses an action that waits, where the work before it is only recorded. */
bool cg_may_wait(cg_Stream *stream, const char *action, cg_Error *err);

/* These wait for a stream and for a point, and give up at Ctrl-C. */
bool cg_sync(cg_Stream *stream, cg_Error *err);
bool cg_await(cg_Point point, cg_Error *err);

/* These stand around work that uses the device's mailbox or tray, which all its
 * streams share. The second waits like cg_sync. If Ctrl-C ends that wait, the
 * work may run at any later time, so the first waits for such work. It must
 * come before the new work's cg_touch. */
bool cg_before_exchange(cg_Device *device, cg_Error *err);
bool cg_after_exchange(cg_Stream *stream, cg_Error *err);

/* Waits for all streams, even past Ctrl-C, and keeps a fault for the next call.
 * Gives false if the host is capturing one of them. */
bool cg_settle(cg_Device *device);

/* Whether cg_settle would find nothing to wait for. In doubt, it gives false.
 */
bool cg_is_settled(cg_Device *device);

/* Makes a stream's later work wait for a point, on the same device or from one
 * GPU to another. */
bool cg_follow(cg_Stream *stream, cg_Point point, cg_Error *err);

/* Makes a stream wait for all that the device's other streams have queued. */
bool cg_follow_all(cg_Stream *stream, cg_Error *err);

/* Ends the epoch, so that a wait for the work so far need not wait for more. */
void cg_end_epoch(cg_Stream *stream);

/* Ends the epoch too, but puts its event off until the next kernel, before
 * which cg_before_kernel is called. Events between short copies would take too
 * long. */
void cg_end_epoch_lazily(cg_Stream *stream);
void cg_mark_late(cg_Stream *stream);

static inline void cg_before_kernel(cg_Stream *stream) {
  if (stream->unmarked.epoch) cg_mark_late(stream);
}

#endif
