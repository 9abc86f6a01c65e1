/* FFTW has a library for each precision, whose names differ in their prefix. */
#include "libs/jobs/fftw.h"

#include "base/os.h"

typedef struct {
  ptrdiff_t n, in, out; /* The extent, and the stride on each side. */
} Axis;

/* A plan takes the transformed axes and those of the batch. */
#define AXES                                                                   \
  int, const Axis *, int, const Axis *, CUdeviceptr in, CUdeviceptr out

typedef struct {
  cg_Library file;
  void *(*plan)(AXES, int sign, unsigned flags);
  void *(*plan_from_real)(AXES, unsigned flags);
  void *(*plan_to_real)(AXES, unsigned flags);
  void (*execute)(void *plan);
  void (*destroy)(void *plan);
} Fftw;

#define SYMBOLS(prefix)                                                        \
  {prefix "_plan_guru64_dft", offsetof(Fftw, plan)},                           \
      {prefix "_plan_guru64_dft_r2c", offsetof(Fftw, plan_from_real)},         \
      {prefix "_plan_guru64_dft_c2r", offsetof(Fftw, plan_to_real)},           \
      {prefix "_execute", offsetof(Fftw, execute)},                            \
      {prefix "_destroy_plan", offsetof(Fftw, destroy)},

const cg_Library *cg_fftw(cg_Dtype dtype) {
  static const cg_Symbol singles[] = {SYMBOLS("fftwf"){0}};
  static const cg_Symbol doubles[] = {SYMBOLS("fftw"){0}};
  static const cg_Wanted wanted[] = {{.title = "FFTW for f32",
                                      .variable = "CUDAGRID_FFTWF",
                                      .advice = OS_FFTWF_ADVICE,
                                      .files = {OS_FFTWF_FILES},
                                      .symbols = singles},
                                     {.title = "FFTW for f64",
                                      .variable = "CUDAGRID_FFTW",
                                      .advice = OS_FFTW_ADVICE,
                                      .files = {OS_FFTW_FILES},
                                      .symbols = doubles}};
  static Fftw tables[2];
  bool is_double = cg_part_of(dtype) == CG_F64;
  return cg_system_library(&wanted[is_double], &tables[is_double]);
}

/* Planning by estimate takes microseconds and leaves the arrays alone, so no
 * plan is kept. Only one thread at a time may make or destroy one. */
void cg_fftw_run(const cg_Job *job) {
  enum { ESTIMATE = 64, ANY_ALIGNMENT = 2, FLAGS = ESTIMATE | ANY_ALIGNMENT };
  static os_Lock planner = OS_LOCK;
  const cg_Batch *a = &job->a, *b = &job->b;
  const Fftw *fftw = (const Fftw *)cg_fftw(a->dtype);
  const cg_Shape *shape = &(cg_is_complex(b->dtype) ? a : b)->layout.shape;
  Axis axes[CG_MAX_RANK];
  for (int i = 0; i < shape->rank; i++)
    axes[i] =
        (Axis){shape->extent[i], a->layout.stride[i], b->layout.stride[i]};
  int rank = shape->rank - 1;
  os_lock(&planner);
  void *plan = a->dtype == b->dtype
                   ? fftw->plan(rank, axes + 1, 1, axes, a->address, b->address,
                                job->option ? 1 : -1, FLAGS)
                   : (cg_is_complex(b->dtype)
                          ? fftw->plan_from_real
                          : fftw->plan_to_real)(rank, axes + 1, 1, axes,
                                                a->address, b->address, FLAGS);
  os_unlock(&planner);
  fftw->execute(plan);
  os_lock(&planner);
  fftw->destroy(plan);
  os_unlock(&planner);
}
