/* Workers take runs of the members in turn, and read each straight into their
 * staging buffers. So one set of threads serves all the arrays of a file, and
 * the CPU copies each byte only once. */
#include "files/load.h"

#include "memory/transfer.h"

_Static_assert((int)CG_NPY_MOST_READ <= (int)CG_CHUNK, "a header fits a chunk");

typedef struct {
  cg_Archive *archive;
  const cg_Array *const *arrays;
  os_Lock lock; /* It guards the rest. */
  /* The next run starts in this member, 'at' bytes into its elements. */
  size_t member;
  uint64_t at;
  bool failed;
  cg_Error err;
} Job;

/* A run is a range of a member's elements, in bytes from the first of them. */
typedef struct {
  size_t member;
  uint64_t first, end;
} Run;

/* Claims the next chunk of a stored member, or all of a deflated one, which can
 * only be read from its start. Gives false once there is nothing left to do. */
static bool take_run(Job *job, Run *run) {
  const cg_Contents *c = &job->archive->contents;
  os_lock(&job->lock);
  bool found = !job->failed && job->member < c->nmembers;
  if (found) {
    const cg_Member *m = &c->members[job->member];
    uint64_t bytes = cg_npy_bytes(&m->header);
    bool is_last = m->deflated || bytes - job->at <= CG_CHUNK;
    *run = (Run){job->member, job->at, is_last ? bytes : job->at + CG_CHUNK};
    job->member += is_last;
    job->at = is_last ? 0 : run->end;
  }
  os_unlock(&job->lock);
  return found;
}

/* Kernels rely on a bool being 0 or 1. */
static void normalise(char *data, size_t bytes, const cg_NpyHeader *h) {
  size_t size = cg_dtypes[cg_part_of(h->dtype)].size;
  for (size_t i = 0; h->dtype == CG_BOOL && i < bytes; i++)
    data[i] = (char)(data[i] != 0);
  for (char *p = data; h->swapped && p < data + bytes; p += size)
    for (size_t i = 0; i < size / 2; i++) {
      char c = p[i];
      p[i] = p[size - 1 - i];
      p[size - 1 - i] = c;
    }
}

/* Gives false if reading fails. A failure of the device is in chute->code. */
static bool pass_run(const Job *job, const Run *run, cg_Chute *chute,
                     cg_Error *err) {
  cg_Member *m = &job->archive->contents.members[run->member];
  CUdeviceptr address = cg_array_address(job->arrays[run->member]);
  cg_Reader r = {job->archive, m,
                 .at = run->first ? m->header.length + run->first : 0};
  /* A member's first run also reads the header, which the checksum covers. */
  size_t skipped = r.at ? 0 : m->header.length;
  bool ok = cg_reader_read(&r, cg_chute_room(chute, skipped), skipped, err);
  for (uint64_t at = run->first; ok && !chute->code && at < run->end;
       at += CG_CHUNK) {
    size_t bytes = run->end - at < CG_CHUNK ? run->end - at : CG_CHUNK;
    char *data = cg_chute_room(chute, bytes);
    ok = cg_reader_read(&r, data, bytes, err);
    if (!ok) break;
    normalise(data, bytes, &m->header);
    cg_chute_send(chute, address + at, bytes);
  }
  cg_reader_count(&r);
  cg_reader_close(&r);
  return ok || cg_blame_member(job->archive, m, err);
}

static void feed(void *argument, cg_Chute *chute) {
  Job *job = argument;
  cg_Error err;
  for (Run run; !chute->code && take_run(job, &run);)
    if (!pass_run(job, &run, chute, &err)) {
      os_lock(&job->lock);
      if (!job->failed) job->err = err;
      job->failed = true;
      os_unlock(&job->lock);
    }
}

uint64_t cg_load_size(const cg_Archive *archive) {
  const cg_Contents *c = &archive->contents;
  uint64_t sum = 0;
  for (size_t i = 0; i < c->nmembers; i++)
    if (__builtin_add_overflow(sum, cg_npy_bytes(&c->members[i].header), &sum))
      return UINT64_MAX;
  return sum;
}

bool cg_load(cg_Archive *archive, const cg_Array *const *arrays,
             cg_Error *err) {
  const cg_Contents *c = &archive->contents;
  Job job = {archive, arrays, .lock = OS_LOCK};
  if (c->nmembers == 0) return true;
  if (!cg_write_by(feed, &job, cg_load_size(archive), arrays, c->nmembers, err))
    return false;
  if (job.failed) *err = job.err;
  for (size_t i = 0; !job.failed && i < c->nmembers; i++)
    if (c->members[i].crc != 0) {
      cg_set_error(err, "it is damaged: its checksum is wrong");
      return cg_blame_member(archive, &c->members[i], err);
    }
  return !job.failed;
}
