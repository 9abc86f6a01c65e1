/* Loading zlib, and deflating with it. */
#include "libs/zlib.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"

const cg_Zlib *cg_zlib(void) {
#define F(result, name, params) {#name, offsetof(cg_Zlib, name)},
  static const cg_Symbol symbols[] = {CG_ZLIB(F){0}};
#undef F
  static const cg_Wanted wanted = {.title = "zlib",
                                   .variable = "CUDAGRID_ZLIB",
                                   .advice = OS_ZLIB_ADVICE,
                                   .files = {OS_ZLIB_FILES},
                                   .symbols = symbols};
  static cg_Zlib table;
  return cg_system_library(&wanted, &table);
}

const cg_Zlib *cg_need_zlib(cg_Error *err) {
  const cg_Zlib *z = cg_zlib();
  return cg_has_library(&z->file, "zlib", err) ? z : NULL;
}

/* Each share of the data is deflated by itself, and ends at a whole byte, so
 * that the results can be joined. A share's size is fixed, so that a file does
 * not depend on the count of cores. */
enum { SHARE = 1 << 20 };

typedef struct {
  const cg_Zlib *z;
  cg_Strategy strategy;
  const char *data;
  size_t size, shares, room;
  char *out;       /* It has 'room' bytes for each share. */
  size_t *lengths; /* A share's is 0 if it has failed. */
  atomic_size_t claimed;
} Job;

static void deflate_shares(void *argument, int worker) {
  enum { USUAL_LEVEL = -1, METHOD = 8, USUAL_MEMORY = 8, SYNC_FLUSH = 2 };
  Job *job = argument;
  (void)worker;
  for (size_t i; (i = job->claimed++) < job->shares;) {
    size_t left = job->size - i * SHARE;
    cg_ZStream s = {.next_in = job->data + i * SHARE,
                    .avail_in = (unsigned)(left < SHARE ? left : SHARE),
                    .next_out = job->out + i * job->room,
                    .avail_out = (unsigned)job->room};
    if (job->z->deflateInit2_(&s, USUAL_LEVEL, METHOD, Z_RAW, USUAL_MEMORY,
                              (int)job->strategy, "1", sizeof s) != Z_OK)
      return;
    if (job->z->deflate(&s, SYNC_FLUSH) == Z_OK && s.avail_out > 0)
      job->lengths[i] = s.total_out;
    job->z->deflateEnd(&s);
  }
}

char *cg_deflate(const cg_Zlib *z, cg_Strategy strategy, const void *data,
                 size_t size, size_t *deflated, cg_Error *err) {
  enum { FLUSH_SIZE = 16 };
  Job job = {z, strategy, data, size, .shares = (size + SHARE - 1) / SHARE};
  job.room = z->deflateBound(NULL, size < SHARE ? size : SHARE) + FLUSH_SIZE;
  bool ok = (job.out = os_buffer(job.shares * job.room, err)) &&
            (job.lengths = cg_new(job.shares, sizeof *job.lengths, err));
  int workers = os_workers();
  if (job.shares < (size_t)workers) workers = (int)job.shares;
  if (ok) os_parallel(deflate_shares, &job, workers);
  *deflated = 0;
  for (size_t i = 0; ok && i < job.shares; i++) {
    memmove(job.out + *deflated, job.out + i * job.room, job.lengths[i]);
    *deflated += job.lengths[i];
    ok = job.lengths[i] > 0 || cg_fail(err, "out of system memory");
  }
  free(job.lengths);
  if (!ok) free(job.out);
  return ok ? job.out : NULL;
}
