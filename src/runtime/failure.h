/* Reading failure slots, and giving each failure to the wait that covers it. */
#ifndef CG_FAILURE_H
#define CG_FAILURE_H

#include "runtime/slot.h"

/* Gives the slot for work that is queued on a stream now, made at first need.
 */
cg_Failures *cg_failures(cg_Stream *stream, cg_Error *err);
void cg_failures_close(cg_Device *device, bool entered);

/* Notes that the graph which has this slot is about to run on a stream. */
void cg_note_replay(cg_Failures *failures, cg_Stream *stream);

/* Follows a wait that reached a serial number and gave 'code', in an entered
 * device. It writes out printed lines. It also puts into words the failures of
 * the stream and of the work that the stream has followed, while their messages
 * are still there. Until cg_check has taken those words, it gives
 * CU_CHECK_FAILED in place of success. */
CUresult cg_verdict(cg_Stream *stream, uint64_t serial, CUresult code);

#endif
