/* Points in a stream that a script can ask about, wait for and time. */
#ifndef CG_EVENT_H
#define CG_EVENT_H

#include "runtime/bell.h"

/* What an event keeps about the lap that it begins; see lap.h. */
typedef struct {
  uint64_t visits, epochs_elsewhere; /* As they were at the event. */
  bool other_streams, other_devices; /* An earlier lap has used these. */
} cg_Lap;

/* An event lasts as long as its device, and is reused once released. */
typedef struct cg_Event {
  struct cg_Event *next, *next_spare;
  cg_Stream *stream;
  CUevent handle;
  uint64_t serial; /* The device's serial number when it was placed. */
  bool in_graph;   /* It was made in a recording, and never happens. */
  cg_Lap lap;
  cg_Bell *bell; /* NULL until its descriptor is asked for. */
} cg_Event;

cg_Event *cg_event_place(cg_Stream *stream, cg_Error *err);

/* These two also report a kernel's failure from before the event. */
bool cg_event_done(const cg_Event *event, bool *done, cg_Error *err);
bool cg_event_sync(const cg_Event *event, cg_Error *err);

/* Gives the event a bell, unless it has one. */
bool cg_event_watch(cg_Event *event, cg_Error *err);

/* Waits for both events, and gives the time between them. */
bool cg_event_since(const cg_Event *event, const cg_Event *earlier,
                    double *seconds, cg_Error *err);

/* Makes a stream's later work wait for the event. */
bool cg_event_precede(const cg_Event *event, cg_Stream *stream, cg_Error *err);

/* It makes no driver call, so a finalizer may use it. */
void cg_event_release(cg_Event *event);

void cg_events_close(cg_Device *device, bool entered);

#endif
