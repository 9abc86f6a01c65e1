/* A plan owns tables on the device, which its kernels read. So each plan is
 * opaque storage: a graph holds it, and it outlasts the work that uses it. */
#include "libs/jobs/cufft.h"

#include <stdlib.h>
#include <string.h>

#include "libs/failure.h"
#include "memory/order.h"
#include "memory/pool.h"
#include "runtime/graph.h"

typedef struct {
  cg_Library file;
  int (*Create)(int *plan);
  int (*Destroy)(int plan);
  int (*SetAutoAllocation)(int plan, int allocates);
  /* Each side is its extents, its stride, and the distance within the batch. */
  int (*MakePlanMany64)(int plan, int rank, int64_t *lengths, int64_t *,
                        int64_t, int64_t, int64_t *, int64_t, int64_t, int type,
                        int64_t count, size_t *work);
  int (*SetStream)(int plan, CUstream);
  int (*SetWorkArea)(int plan, CUdeviceptr);
  int (*XtExec)(int plan, CUdeviceptr in, CUdeviceptr out, int sign);
} Cufft;

const cg_Library *cg_cufft(int newest) {
#define F(name)                                                                \
  { "cufft" #name, offsetof(Cufft, name) }
  static const cg_Symbol symbols[] = {
      F(Create),         F(Destroy),   F(SetAutoAllocation),
      F(MakePlanMany64), F(SetStream), F(SetWorkArea),
      F(XtExec),         {0}};
#undef F
  static const cg_Wanted wanted = {
      .title = "cuFFT",
      .variable = "CUDAGRID_CUFFT",
      .advice = "install the package libcufft of the CUDA toolkit",
      .files = {OS_CUFFT_FILES},
      .symbols = symbols,
      .size = sizeof(Cufft)};
  static Cufft tables[CG_CUDAS];
  return cg_library(&wanted, tables, newest);
}

/* The cache keeps up to MOST_PLANS, whose tables may take up to MOST_BYTES. But
 * it always keeps as many as one operation can need. */
enum { MOST_PLANS = 64, MOST_BYTES = 256 << 20, FEWEST_PLANS = 4 };

enum { MOST_AXES = 3, ALLOC_FAILED = 2 };

typedef struct {
  int64_t extents[MOST_AXES], stride, distance;
} Side;

/* It has no padding, so that it can be compared as bytes. */
typedef struct {
  int type, rank;
  int64_t count;
  Side in, out;
} Key;

typedef struct cg_FftPlan {
  struct cg_FftPlan *next; /* The cache has the latest first. */
  Key key;
  const Cufft *library;
  cg_Storage *storage;
  cg_Device *device;
  int handle;
  bool has_handle;
  size_t work;
} Plan;

/* The transformed axes lie one within another, so the last one that is longer
 * than 1 has the stride. */
static Side side_of(const cg_Layout *l) {
  Side side = {.stride = 1};
  int64_t size = 1;
  for (int i = 1; i < l->shape.rank; i++) {
    size *= side.extents[i - 1] = l->shape.extent[i];
    if (l->shape.extent[i] > 1) side.stride = l->stride[i];
  }
  side.distance = l->shape.extent[0] > 1 ? l->stride[0] : size * side.stride;
  return side;
}

static Key key_of(const cg_Job *job) {
  enum { C2C = 0x29, R2C = 0x2A, C2R = 0x2C, DOUBLE = 0x40 };
  cg_Dtype from = job->a.dtype, to = job->b.dtype;
  int type = from == to ? C2C : cg_is_complex(to) ? R2C : C2R;
  return (Key){type | (cg_part_of(from) == CG_F64 ? DOUBLE : 0),
               job->a.layout.shape.rank - 1, cg_count_of(&job->a),
               side_of(&job->a.layout), side_of(&job->b.layout)};
}

/* Moves the plan with a key to the front, and gives it or NULL. */
static Plan *find(cg_Device *device, const Key *key) {
  Plan **link = &device->fft_plans;
  while (*link && memcmp(&(*link)->key, key, sizeof *key) != 0)
    link = &(*link)->next;
  Plan *plan = *link;
  if (!plan) return NULL;
  *link = plan->next;
  plan->next = device->fft_plans;
  return device->fft_plans = plan;
}

static void forget_from(Plan **link) {
  for (Plan *plan; (plan = *link); cg_storage_release(plan->storage))
    *link = plan->next;
}

void cg_fft_forget(cg_Device *device) {
  forget_from(&device->fft_plans);
}

/* Makes room for one more plan, with tables of so many bytes. */
static void make_room(cg_Device *device, size_t bytes) {
  Plan **link = &device->fft_plans;
  for (int kept = 2; *link && kept <= MOST_PLANS; kept++, link = &(*link)->next)
    if ((bytes += (*link)->storage->bytes) > MOST_BYTES && kept > FEWEST_PLANS)
      break;
  forget_from(link);
}

static void destroy(void *owner) {
  Plan *plan = owner;
  const cg_Device *device = plan->device;
  int mode;
  if (plan->has_handle &&
      !cg_push_context(device->cu, device->context, &mode)) {
    bool excluded = cg_exclude_recordings();
    plan->library->Destroy(plan->handle);
    cg_admit_recordings(excluded);
    cg_pop_context(device->cu, mode);
  }
  free(plan);
}

/* For a length with a prime factor past 127, cuFFT convolves with a chirp, as
 * Bluestein did. Its tables then have about 4 elements for each point. It does
 * not tell their size, and other tables are small. */
static size_t table_bytes(const int64_t *lengths, int rank, cg_Dtype dtype) {
  size_t points = 0;
  for (int i = 0; i < rank; i++) {
    int64_t rest = lengths[i];
    for (int factor = 2; factor <= 127; factor++)
      while (rest % factor == 0) rest /= factor;
    if (rest > 1) points += (size_t)lengths[i];
  }
  return 4 * points * 2 * cg_dtypes[cg_part_of(dtype)].size;
}

static int make(Plan *plan, int64_t *lengths, bool is_dense) {
  const Cufft *f = plan->library;
  Key k = plan->key;
  int status = f->Create(&plan->handle);
  plan->has_handle = !status;
  if (!status) status = f->SetAutoAllocation(plan->handle, false);
  if (status) return status;
  return f->MakePlanMany64(
      plan->handle, k.rank, lengths, is_dense ? NULL : k.in.extents,
      k.in.stride, k.in.distance, is_dense ? NULL : k.out.extents, k.out.stride,
      k.out.distance, k.type, k.count, &plan->work);
}

static bool finish(cg_Device *device, int status, const char *action,
                   cg_Error *err) {
  return cg_finish_library(device, "cuFFT", status, status == ALLOC_FAILED,
                           action, err);
}

/* Making the tables of a chirp waits for the whole context. */
static Plan *add_plan(cg_Device *device, const cg_Job *job, Key key,
                      cg_Error *err) {
  const cg_Library *file = cg_cufft(cg_newest_cuda(device->card));
  int64_t *lengths =
      cg_is_complex(job->b.dtype) ? key.in.extents : key.out.extents;
  size_t bytes = table_bytes(lengths, key.rank, job->a.dtype);
  if (!cg_has_library(file, "cuFFT", err)) return NULL;
  if (bytes &&
      !cg_may_wait(
          cg_stream_on(device),
          "make the first transform of a length with a prime factor past 127",
          err))
    return NULL;
  make_room(device, bytes);
  cg_Storage *s = cg_reserve_opaque(device, bytes, err);
  Plan *plan = s ? cg_new(1, sizeof *plan, err) : NULL;
  bool ok = plan && cg_enter(device, err);
  if (plan) {
    *plan = (Plan){device->fft_plans, key, (const Cufft *)file, s,
                   .device = device};
    s->memory.owner = plan;
    s->memory.release = destroy;
  }
  if (ok) {
    bool excluded = bytes && cg_exclude_recordings();
    int status =
        make(plan, lengths,
             cg_is_dense(&job->a.layout) && cg_is_dense(&job->b.layout));
    cg_admit_recordings(excluded);
    ok = finish(device, status, "plan a Fourier transform", err);
  }
  if (ok) return device->fft_plans = plan;
  if (s) cg_storage_release(s);
  return NULL;
}

bool cg_fft_prepare(cg_Device *device, const cg_Job *job, size_t *work,
                    cg_Error *err) {
  Key key = key_of(job);
  const Plan *plan = find(device, &key);
  if (!plan) plan = add_plan(device, job, key, err);
  if (plan && work) *work = plan->work;
  return plan;
}

/* All streams share a plan, since each call brings its own scratch. */
bool cg_fft_run(cg_Device *device, const cg_Job *job, cg_Error *err) {
  Key key = key_of(job);
  const Plan *plan = find(device, &key);
  cg_Stream *stream = cg_stream_on(device);
  if (!plan || plan->work > (size_t)cg_count_of(&job->work))
    return cg_fail(err, "a finalizer has dropped the transform's plan");
  if (!cg_order(plan->storage, cg_whole_use(stream, CG_READS), CG_U8, err) ||
      !cg_enter(device, err))
    return false;
  const Cufft *f = plan->library;
  int status = f->SetStream(plan->handle, cg_queue(stream));
  if (!status && plan->work)
    status = f->SetWorkArea(plan->handle, job->work.address);
  if (!status)
    status = f->XtExec(plan->handle, job->a.address, job->b.address,
                       job->option ? 1 : -1);
  return finish(device, status, "make a Fourier transform", err);
}
