/* The part of cuSOLVER that cudagrid uses, and finding it. */
#ifndef CG_CUSOLVER_H
#define CG_CUSOLVER_H

#include "driver/driver.h"
#include "driver/library.h"

typedef struct cusolverDnContext *cusolverHandle;

enum { CUSOLVER_ALLOC_FAILED = 2, CUSOLVER_LOWER = 0 };

/* A matrix is its address and the distance between its columns. Scratch is its
 * address and its count of elements, which a function "_size" gives. */
#define MATRIX CUdeviceptr, int
#define SCRATCH CUdeviceptr, int
#define VECTOR CUdeviceptr

/* These are the functions for one dtype. */
typedef struct {
  int (*getrf_size)(cusolverHandle, int m, int n, MATRIX, int *);
  int (*getrf)(cusolverHandle, int m, int n, MATRIX, CUdeviceptr scratch,
               VECTOR pivots, VECTOR info);
  int (*getrs)(cusolverHandle, int transposed, int n, int count, MATRIX,
               VECTOR pivots, MATRIX, VECTOR info);
  int (*potrf_size)(cusolverHandle, int side, int n, MATRIX, int *);
  int (*potrf)(cusolverHandle, int side, int n, MATRIX, SCRATCH, VECTOR info);
  int (*potrf_all)(cusolverHandle, int side, int n, MATRIX, VECTOR info,
                   int count);
  int (*geqrf_size)(cusolverHandle, int m, int n, MATRIX, int *);
  int (*geqrf)(cusolverHandle, int m, int n, MATRIX, VECTOR scales, SCRATCH,
               VECTOR info);
  int (*orgqr_size)(cusolverHandle, int m, int n, int k, MATRIX, VECTOR scales,
                    int *);
  int (*orgqr)(cusolverHandle, int m, int n, int k, MATRIX, VECTOR scales,
               SCRATCH, VECTOR info);
  int (*syevd_size)(cusolverHandle, int vectors, int side, int n, MATRIX,
                    VECTOR values, int *);
  int (*syevd)(cusolverHandle, int vectors, int side, int n, MATRIX,
               VECTOR values, SCRATCH, VECTOR info);
  int (*syevj_size)(cusolverHandle, int vectors, int side, int n, MATRIX,
                    VECTOR values, int *, void *settings, int count);
  int (*syevj)(cusolverHandle, int vectors, int side, int n, MATRIX,
               VECTOR values, SCRATCH, VECTOR info, void *settings, int count);
  int (*gesvd_size)(cusolverHandle, int m, int n, int *);
  int (*gesvd)(cusolverHandle, signed char of_u, signed char of_v, int m, int n,
               MATRIX, VECTOR values, MATRIX, MATRIX, SCRATCH,
               VECTOR unconverged, VECTOR info);
  int (*gesvdj_size)(cusolverHandle, int vectors, int m, int n, MATRIX,
                     VECTOR values, MATRIX, MATRIX, int *, void *settings,
                     int count);
  int (*gesvdj)(cusolverHandle, int vectors, int m, int n, MATRIX,
                VECTOR values, MATRIX, MATRIX, SCRATCH, VECTOR info,
                void *settings, int count);
} cg_Solvers;

/* gesvdp has one function for all dtypes, and takes the type of each array. */
#define TYPED int, CUdeviceptr, int64_t
#define POLAR                                                                  \
  cusolverHandle, void *settings, int vectors, int is_thin, int64_t m,         \
      int64_t n, TYPED, int, VECTOR values, TYPED, TYPED, int computed

enum { CG_POLAR_SETTINGS, CG_SYEVJ_SETTINGS, CG_GESVDJ_SETTINGS, CG_SETTINGS };

typedef struct {
  cg_Library file;
  int (*Create)(cusolverHandle *);
  int (*Destroy)(cusolverHandle);
  int (*SetStream)(cusolverHandle, CUstream);
  int (*CreateSettings[CG_SETTINGS])(void **);
  int (*DestroySettings[CG_SETTINGS])(void *);
  int (*gesvdp_size)(POLAR, size_t *on_device, size_t *on_host);
  int (*gesvdp)(POLAR, CUdeviceptr, size_t, void *, size_t, VECTOR info,
                double *perturbation);
  cg_Solvers of[4]; /* See cg_letter_of. */
} cg_Cusolver;

#undef MATRIX
#undef SCRATCH
#undef VECTOR
#undef TYPED
#undef POLAR

/* Loads the newest cuSOLVER up to a major version of CUDA; see cg_Library. */
const cg_Cusolver *cg_cusolver(int newest);

#endif
