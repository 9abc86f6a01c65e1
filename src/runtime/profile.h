/* What cg.profile gathers. Each call that queues work is a span, with an event
 * before it and one after. The spans of one name and the same sites add up to a
 * row.
 */
#ifndef CG_PROFILE_H
#define CG_PROFILE_H

#include "runtime/event.h"

enum { CG_MAX_SITES = 96 };

typedef struct {
  char name[64];
  /* The user's lines that made the calls, in order. A fused kernel has several.
   */
  int nsites;
  uint64_t sites[CG_MAX_SITES];
  int64_t calls;
  double seconds;
} cg_Row;

typedef struct {
  cg_Event *begin, *end;
  size_t row;
} cg_Span;

enum { CG_SPANS = 512 };

typedef struct {
  cg_Row *rows;
  size_t nrows;
  int64_t launches;
  size_t peak; /* The most bytes that arrays have had on all devices. */
  /* The spans that are not yet timed, as a ring. If it is full, a new span
   * waits for the oldest, so a long profile takes no more memory. */
  cg_Span spans[CG_SPANS];
  uint64_t begun, timed;
} cg_Profile;

/* These stand around the queueing of some work, even if that fails. A span that
 * cannot be ended is left out. */
bool cg_span_begin(cg_Profile *profile, cg_Stream *stream, const char *name,
                   const uint64_t *sites, int count, cg_Error *err);
void cg_span_end(cg_Profile *profile, bool queued, size_t launches);

void cg_note_peak(cg_Profile *profile, const cg_Session *session);

/* Waits for all spans, and adds them to their rows. */
bool cg_profile_finish(cg_Profile *profile, cg_Error *err);

/* Gives up the spans that are left, and waits for nothing. */
void cg_profile_abandon(cg_Profile *profile);

#endif
