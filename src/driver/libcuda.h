/* Finding and starting NVIDIA's driver. */
#ifndef CG_LIBCUDA_H
#define CG_LIBCUDA_H

#include "driver/driver.h"

typedef enum {
  CG_LIBCUDA_READY,
  CG_LIBCUDA_ABSENT, /* There is no driver, only the stub, or no GPU. */
  CG_LIBCUDA_BROKEN  /* A driver is installed, but does not work. */
} cg_LibcudaStatus;

typedef struct {
  cg_LibcudaStatus status;
  const char *problem; /* Why the driver is not ready. */
  char path[512];      /* The file that was loaded, or "". */
  int count;           /* How many GPUs there are. */
  cg_Driver driver;
} cg_Libcuda;

/* Loads the driver on the first call from any thread. It is never unloaded. */
const cg_Libcuda *cg_libcuda(void);

#endif
