/* Timing spans of work, and adding them up. */
#include "runtime/profile.h"

#include <stdio.h>
#include <string.h>

static void release_oldest(cg_Profile *p) {
  const cg_Span *span = &p->spans[p->timed++ % CG_SPANS];
  cg_event_release(span->begin);
  cg_event_release(span->end);
}

static bool time_oldest(cg_Profile *p, cg_Error *err) {
  const cg_Span *span = &p->spans[p->timed % CG_SPANS];
  double seconds;
  if (!cg_event_since(span->end, span->begin, &seconds, err)) return false;
  p->rows[span->row].seconds += seconds;
  release_oldest(p);
  return true;
}

static void add_site(cg_Row *row, uint64_t site) {
  int at = 0;
  while (at < row->nsites && row->sites[at] < site) at++;
  if (!site || (at < row->nsites && row->sites[at] == site)) return;
  memmove(&row->sites[at + 1], &row->sites[at],
          (size_t)(row->nsites++ - at) * sizeof site);
  row->sites[at] = site;
}

/* A loop comes back to the rows that it has just made, so those come first. */
static bool find_row(cg_Profile *p, const char *name, const uint64_t *sites,
                     int count, size_t *index, cg_Error *err) {
  cg_Row row = {0};
  for (int i = 0; i < count && i < CG_MAX_SITES; i++) add_site(&row, sites[i]);
  snprintf(row.name, sizeof row.name, "%s", name);
  for (*index = p->nrows; (*index)-- > 0;)
    if (memcmp(p->rows[*index].sites, row.sites, sizeof row.sites) == 0 &&
        strcmp(p->rows[*index].name, row.name) == 0)
      return true;
  cg_Row *rows = cg_grow(p->rows, p->nrows, sizeof row, err);
  if (rows) (p->rows = rows)[ *index = p->nrows++] = row;
  return rows;
}

bool cg_span_begin(cg_Profile *p, cg_Stream *stream, const char *name,
                   const uint64_t *sites, int count, cg_Error *err) {
  cg_Span *span = &p->spans[p->begun % CG_SPANS];
  return (p->begun - p->timed < CG_SPANS || time_oldest(p, err)) &&
         find_row(p, name, sites, count, &span->row, err) &&
         (span->begin = cg_event_place(stream, err));
}

void cg_span_end(cg_Profile *p, bool queued, size_t launches) {
  cg_Span *span = &p->spans[p->begun % CG_SPANS];
  cg_Error ignored; /* The device's next call fails in the same way. */
  span->end = queued ? cg_event_place(span->begin->stream, &ignored) : NULL;
  if (!span->end) {
    cg_event_release(span->begin);
    return;
  }
  p->begun++;
  p->rows[span->row].calls++;
  p->launches += (int64_t)launches;
}

void cg_note_peak(cg_Profile *p, const cg_Session *session) {
  size_t used = 0;
  for (int i = 0; i < session->ndevices; i++)
    used += session->devices[i].heap.used;
  if (used > p->peak) p->peak = used;
}

bool cg_profile_finish(cg_Profile *p, cg_Error *err) {
  while (p->timed < p->begun)
    if (!time_oldest(p, err)) return false;
  return true;
}

void cg_profile_abandon(cg_Profile *p) {
  while (p->timed < p->begun) release_oldest(p);
}
