/* Finding and starting NVIDIA's driver. */
#ifndef CG_LIBCUDA_H
#define CG_LIBCUDA_H

#include "driver/driver.h"

typedef enum {
  CG_LIBCUDA_READY,
  CG_LIBCUDA_ABSENT, /* no driver, only the stub, or no GPU */
  CG_LIBCUDA_BROKEN  /* installed, but it does not work */
} cg_LibcudaStatus;

typedef struct {
  cg_LibcudaStatus status;
  char problem[1024]; /* unless ready */
  char path[512];     /* the file that was loaded, or "" */
  int count;          /* of GPUs */
  cg_Driver driver;
} cg_Libcuda;

/* Loads the driver on the first call from any thread. It is never unloaded. */
const cg_Libcuda *cg_libcuda(void);

/* The second is true in a child that was forked after a call of the first. No
 * driver may be called there. */
void cg_watch_forks(void);
bool cg_forked(void);

#endif
