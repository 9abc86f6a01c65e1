/* A device's cuBLAS handle, and row-major products through it. */
#include "libs/blas.h"

#include <stdlib.h>

#include "libs/blas_class.h"
#include "libs/failure.h"
#include "memory/pool.h"
#include "runtime/graph.h"
#include "runtime/stream.h"

struct cg_Blas {
  const cg_Cublas *library;
  cublasHandle handle;
  CUstream stream; /* The handle is set to this stream and this workspace. */
  CUdeviceptr workspace;
};

/* These are 0 and 1, each with an imaginary part for the types that read one.
 */
static _Alignas(16) const float singles[2][2] = {{0}, {1}};
static _Alignas(16) const double doubles[2][2] = {{0}, {1}};

/* Is like cg_finish_library, with cuBLAS's own words where it has them. */
static bool finish(cg_Device *device, const cg_Cublas *library, int status,
                   const char *action, cg_Error *err) {
  if (cg_finish_library(device, "cuBLAS", status, status == CUBLAS_ALLOC_FAILED,
                        action, err))
    return true;
  if (err->code || !library->GetStatusName || !library->GetStatusString)
    return false;
  return cg_fail(err, "cannot %s: %s (%s, %d)", action,
                 library->GetStatusString(status),
                 library->GetStatusName(status), status);
}

/* Destroying a handle waits for the whole context. */
static void destroy(const struct cg_Blas *blas) {
  bool excluded = cg_exclude_recordings();
  blas->library->Destroy(blas->handle);
  cg_admit_recordings(excluded);
}

static int create(struct cg_Blas *blas) {
  const cg_Cublas *library = blas->library;
  int status = library->Create(&blas->handle);
  if (status) return status;
  status = library->SetMathMode(blas->handle, CUBLAS_FULL_REDUCTIONS);
  if (status) destroy(blas);
  return status;
}

const char *cg_blas_open(cg_Device *device, cg_Error *err) {
  if (device->blas) return device->blas->library->file.path;
  if (!device->cu->runs_libraries) {
    cg_set_error(err, "%s cannot run cuBLAS", device->card->id);
    return NULL;
  }
  const cg_Cublas *library = cg_cublas(cg_newest_cuda(device->card));
  if (!library->file.path[0]) {
    cg_set_error(err, "%s", library->file.problem);
    return NULL;
  }
  struct cg_Blas *blas = cg_new(1, sizeof *blas, err);
  if (blas) blas->library = library;
  if (!blas || !cg_enter(device, err) ||
      !finish(device, library, create(blas), "start cuBLAS", err)) {
    free(blas);
    return NULL;
  }
  device->blas = blas;
  return library->file.path;
}

/* With one workspace for all streams, cuBLAS picks its algorithm by what is
 * free, so results vary in their last bits, and in a graph it allocates at each
 * replay. So each stream has its own, of the size that NVIDIA recommends. */
static size_t workspace_size(const cg_Device *device) {
  return cg_sm(device->card) >= 90 ? 32 << 20 : 4 << 20;
}

/* Setting the stream makes cuBLAS forget the workspace. */
static int aim(struct cg_Blas *blas, const cg_Stream *stream) {
  const cg_Storage *workspace = stream->workspace;
  CUstream queue = cg_queue(stream);
  if (blas->stream == queue && blas->workspace == workspace->address) return 0;
  int status = blas->library->SetStream(blas->handle, blas->stream = queue);
  if (!status)
    status = blas->library->SetWorkspace(blas->handle, workspace->address,
                                         workspace->bytes);
  blas->workspace = status ? 0 : workspace->address;
  return status;
}

/* Only the pedantic type keeps f32 factors whole whatever the environment says,
 * such as NVIDIA_TF32_OVERRIDE. For others it would forgo the tensor cores. */
static int compute_type(const cg_Product *p) {
  if (cg_part_of(p->factors) == CG_F64) return CUBLAS_IN_F64;
  if (cg_part_of(p->factors) != CG_F32) return CUBLAS_IN_F32;
  return p->tf32 ? CUBLAS_IN_TF32 : CUBLAS_IN_PEDANTIC_F32;
}

/* cuBLAS is column-major, so it is asked for the transpose, B' A'. */
static int gemm(struct cg_Blas *blas, const cg_Product *p,
                const cg_BlasCall *call) {
  const cg_Matrix *a = &p->matrix[0], *b = a + 1, *c = a + 2;
  return blas->library->Gemm(
      blas->handle, b->transposed, a->transposed, p->n, p->m, p->k, call->one,
      call->address[1], call->factors, b->pitch, b->batch_stride,
      call->address[0], call->factors, a->pitch, a->batch_stride, call->zero,
      call->address[2], call->result, c->pitch, c->batch_stride, p->batches,
      call->compute, CUBLAS_ANY_ALGORITHM);
}

static cg_Product product_of(const cg_Job *job) {
  const int64_t *extent = job->c.layout.shape.extent;
  cg_Product p = {job->a.dtype,
                  job->c.dtype,
                  job->option,
                  (int)extent[0],
                  (int)extent[1],
                  (int)extent[2],
                  (int)job->a.layout.shape.extent[2],
                  {{0}}};
  for (int i = 0; i < 3; i++) {
    const int64_t *stride = job->arrays[i].layout.stride;
    bool transposed = stride[2] != 1;
    p.matrix[i] =
        (cg_Matrix){transposed, (int)stride[1 + transposed], stride[0]};
  }
  return p;
}

bool cg_multiply(cg_Device *device, const cg_Job *job, cg_Error *err) {
  const CUdeviceptr address[] = {job->a.address, job->b.address,
                                 job->c.address};
  const cg_Product product = product_of(job), *p = &product;
  static const int types[] = {
      [CG_F16] = CUBLAS_F16, [CG_BF16] = CUBLAS_BF16, [CG_F32] = CUBLAS_F32,
      [CG_F64] = CUBLAS_F64, [CG_C64] = CUBLAS_C64,   [CG_C128] = CUBLAS_C128};
  bool wide = cg_part_of(p->dtype) == CG_F64;
  struct cg_Blas *blas = device->blas;
  cg_Stream *stream = cg_stream_on(device);
  if (!cg_workspace_use(stream, workspace_size(device), err) ||
      !cg_enter(device, err))
    return false;
  cg_BlasCall call = {.handle = blas->handle,
                      .factors = types[p->factors],
                      .result = types[p->dtype],
                      .compute = compute_type(p),
                      .zero = wide ? (const void *)&doubles[0] : &singles[0],
                      .one = wide ? (const void *)&doubles[1] : &singles[1],
                      .address = address,
                      .queue = cg_queue(stream),
                      .workspace = stream->workspace->address,
                      .workspace_bytes = stream->workspace->bytes};
  int status = aim(blas, stream);
  if (!status && !cg_multiply_by_class(&blas->library->lt, p, &call))
    status = gemm(blas, p, &call);
  return finish(device, blas->library, status, "multiply matrices", err);
}

bool cg_blas_solve(cg_Device *device, const cg_Job *job, cg_Error *err) {
  struct cg_Blas *blas = device->blas;
  cg_Stream *stream = cg_stream_on(device);
  if (!cg_workspace_use(stream, workspace_size(device), err) ||
      !cg_enter(device, err))
    return false;
  int letter = cg_letter_of(job->a.dtype), n = cg_rows_of(&job->a), refused;
  int count = (int)cg_count_of(&job->a), status = aim(blas, stream);
  CUdeviceptr as = job->addresses.address, bs = as + (size_t)count * sizeof as;
  if (!status && job->routine == CG_GETRF)
    status = blas->library->Getrf[letter](
        blas->handle, n, as, n, job->vector.address, job->info.address, count);
  else if (!status)
    status = blas->library->Getrs[letter](
        blas->handle, false, n, cg_columns_of(&job->b), as, n,
        job->vector.address, bs, n, &refused, count);
  return finish(device, blas->library, status, "factor matrices", err);
}

/* It needs no workspace, and aim() sets one again for the next product. */
int cg_blas_adjoint(cg_Device *device, cg_Dtype dtype, int n, CUdeviceptr from,
                    CUdeviceptr to) {
  struct cg_Blas *blas = device->blas;
  blas->workspace = 0;
  int status =
      blas->library->SetStream(blas->handle, cg_queue(cg_stream_on(device)));
  if (status) return status;
  return blas->library->Geam[cg_letter_of(dtype)](blas->handle, CUBLAS_ADJOINT,
                                                  false, n, n, doubles[1], from,
                                                  n, doubles[0], to, n, to, n);
}

void cg_blas_close(cg_Device *device) {
  cg_Error ignored;
  if (device->blas && cg_enter(device, &ignored)) {
    destroy(device->blas);
    for (cg_Stream *s = &device->stream; s; s = s->next)
      if (s->workspace) cg_workspace_close(s);
    cg_leave(device);
  }
  free(device->blas);
  device->blas = NULL;
}
