/* Points in a stream, for timing. */
#ifndef CG_EVENT_H
#define CG_EVENT_H

#include "core/device.h"

typedef struct {
  cg_Device *device;
  CUevent handle;
} cg_Event;

/* Records a zeroed event. It must be closed even if this fails. */
bool cg_event_record(cg_Event *event, cg_Stream *stream, cg_Error *err);

/* Waits for 'event', which is on the same device as 'earlier'. */
bool cg_event_since(const cg_Event *event, const cg_Event *earlier,
                    double *seconds, cg_Error *err);

/* Never waits. */
void cg_event_close(cg_Event *event);

#endif
