/* Timing a function that may put work on any stream or device. Each of its runs
 * is a lap between two events on one stream. The event that ends a lap follows
 * the lap's work everywhere, and comes before the work of the next. A function
 * that keeps to one stream pays for none of that. */
#ifndef CG_LAP_H
#define CG_LAP_H

#include "runtime/event.h"

/* Places the event that ends the lap which 'start' began, and begins the next.
 * With NULL it begins the first, on the current stream. */
cg_Event *cg_lap(cg_Stream *current, const cg_Event *start, cg_Error *err);

/* Comes before a stream becomes current. It counts the stream as part of any
 * lap that is under way, and holds the stream's work back until that lap has
 * begun. */
bool cg_visit(cg_Stream *stream, cg_Error *err);

#endif
