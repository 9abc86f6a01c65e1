/* LAPACK is Fortran, so every argument goes by reference, and the length of
 * each string follows at the end. */
#include "libs/jobs/lapack.h"

#include <limits.h>
#include <math.h>

typedef const int *Int;
typedef const char *Text;
typedef CUdeviceptr Array;

/* The complex forms of the last two take real scratch before 'info'. */
typedef struct {
  void (*getrf)(Int m, Int n, Array a, Int, Array pivots, Array info);
  void (*getrs)(Text, Int n, Int count, Array a, Int, Array pivots, Array b,
                Int, Array info, size_t);
  void (*potrf)(Text, Int n, Array a, Int, Array info, size_t);
  void (*geqrf)(Int m, Int n, Array a, Int, Array scales, Array work, Int,
                Array info);
  void (*orgqr)(Int m, Int n, Int k, Array a, Int, Array scales, Array work,
                Int, Array info);
  union {
    void (*syev)(Text, Text, Int n, Array a, Int, Array values, Array work, Int,
                 Array info, size_t, size_t);
    void (*heev)(Text, Text, Int n, Array a, Int, Array values, Array work, Int,
                 Array, Array info, size_t, size_t);
  };
  union {
    void (*gesvd)(Text, Text, Int m, Int n, Array a, Int, Array values, Array u,
                  Int, Array v, Int, Array work, Int, Array info, size_t,
                  size_t);
    void (*zgesvd)(Text, Text, Int m, Int n, Array a, Int, Array values,
                   Array u, Int, Array v, Int, Array work, Int, Array,
                   Array info, size_t, size_t);
  };
} Routines;

typedef struct {
  cg_Library file;
  Routines of[4]; /* See cg_letter_of. */
} Lapack;

#define AT(i, name) offsetof(Lapack, of[i].name)
#define SYMBOLS(i, letter, or, sy)                                             \
  {letter "getrf_", AT(i, getrf)}, {letter "getrs_", AT(i, getrs)},            \
      {letter "potrf_", AT(i, potrf)}, {letter "geqrf_", AT(i, geqrf)},        \
      {letter or "gqr_", AT(i, orgqr)}, {letter sy "ev_", AT(i, syev)}, {      \
    letter "gesvd_", AT(i, gesvd)                                              \
  }

const cg_Library *cg_lapack(void) {
  static const cg_Symbol symbols[] = {SYMBOLS(0, "s", "or", "sy"),
                                      SYMBOLS(1, "d", "or", "sy"),
                                      SYMBOLS(2, "c", "un", "he"),
                                      SYMBOLS(3, "z", "un", "he"),
                                      {0}};
  static const cg_Wanted wanted = {.title = "LAPACK",
                                   .variable = "CUDAGRID_LAPACK",
                                   .advice = OS_LAPACK_ADVICE,
                                   .files = {OS_LAPACK_FILES},
                                   .symbols = symbols};
  static Lapack table;
  return cg_system_library(&wanted, &table);
}

/* This is more than any routine's least, and lets each work in blocks. */
static int work_elements(const cg_Job *job) {
  int64_t count = cg_rows_of(&job->a) + 64LL * cg_columns_of(&job->a);
  return count < INT_MAX ? (int)count : INT_MAX;
}

/* The complex routines take the second half as their scratch of real numbers.
 */
size_t cg_lapack_work(const cg_Job *job) {
  if (job->routine < CG_GEQRF) return 0;
  return 2 * (size_t)work_elements(job) * cg_dtypes[job->a.dtype].size;
}

/* Replaces a square matrix of doubles, or of pairs of them, with its adjoint.
 */
static void turn(double *v, size_t n, size_t parts) {
  for (size_t i = 0; i < n; i++)
    for (size_t j = 0; j <= i; j++)
      for (size_t k = 0; k < parts; k++) {
        double *p = &v[(i * n + j) * parts + k],
               *q = &v[(j * n + i) * parts + k];
        double sign = k ? -1 : 1, x = *p, y = *q;
        *p = sign * y;
        *q = sign * x;
      }
}

/* LAPACK ends the process if it must scale a matrix that is not finite. The
 * recipe clears such a matrix first, unless its kernel has stopped at a fault.
 */
static bool is_finite(const cg_Batch *a) {
  const char *data =
      (const char *)a->address; /* NOLINT(performance-no-int-to-ptr) */
  for (int64_t i = 0; i < (int64_t)cg_rows_of(a) * cg_columns_of(a); i++) {
    cg_Value z = cg_decode(a->dtype, data + i * cg_dtypes[a->dtype].size);
    if (!isfinite(z.f) || !isfinite(z.im)) return false;
  }
  return true;
}

static void run_one(const Routines *f, const cg_Job *job) {
  Array a = job->a.address, b = job->b.address, c = job->c.address;
  Array vector = job->vector.address, info = job->info.address;
  Array work = job->work.address, reals = work + cg_lapack_work(job) / 2;
  int m = cg_rows_of(&job->a), n = cg_columns_of(&job->a);
  int count = cg_columns_of(&job->b), k = cg_columns_of(&job->vector);
  int room = work_elements(job);
  bool is_complex = cg_is_complex(job->a.dtype);
  Text of_v = job->option ? "A" : "N",
       of_u = job->option && count < m ? "S" : of_v;
  Text vectors = job->option ? "V" : "N";
  switch (job->routine) {
  case CG_GETRF: f->getrf(&m, &n, a, &m, vector, info); break;
  case CG_GETRS:
    f->getrs("N", &n, &count, a, &n, vector, b, &n, info, 1);
    break;
  case CG_POTRF: f->potrf("L", &n, a, &n, info, 1); break;
  case CG_GEQRF: f->geqrf(&m, &n, a, &m, vector, work, &room, info); break;
  case CG_ORGQR: f->orgqr(&m, &n, &k, a, &m, vector, work, &room, info); break;
  case CG_SYEVD:
    if (is_complex)
      f->heev(vectors, "L", &n, a, &n, vector, work, &room, reals, info, 1, 1);
    else
      f->syev(vectors, "L", &n, a, &n, vector, work, &room, info, 1, 1);
    break;
  default:
    if (is_complex)
      f->zgesvd(of_u, of_v, &m, &n, a, &m, vector, b, &m, c, &n, work, &room,
                reals, info, 1, 1);
    else
      f->gesvd(of_u, of_v, &m, &n, a, &m, vector, b, &m, c, &n, work, &room,
               info, 1, 1);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (job->option) turn((double *)c, (size_t)n, 1 + is_complex);
  }
}

void cg_lapack_run(const cg_Job *job) {
  const Lapack *lapack = (const Lapack *)cg_lapack();
  for (int64_t i = 0; i < cg_count_of(&job->a); i++) {
    cg_Job one = cg_job_item(job, i);
    if (job->routine < CG_SYEVD || is_finite(&one.a))
      run_one(&lapack->of[cg_letter_of(job->a.dtype)], &one);
  }
}
