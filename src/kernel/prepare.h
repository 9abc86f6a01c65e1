/* Preparing a launch: finding its plan, and checking that against the kernel
 * and the device. It is done once, and the launch may then run many times. */
#ifndef CG_PREPARE_H
#define CG_PREPARE_H

#include "kernel/grid.h"
#include "kernel/kernel.h"

typedef struct {
  cg_Request request;
  cg_Device *device;       /* The rest was prepared for this device. */
  const cg_Kernel *fitted; /* 'function' and 'shared' are this kernel's. */
  CUfunction function;
  unsigned shared; /* The bytes of dynamic shared memory. */
  /* Like a transfer, it may read what is unset and has no time limit. */
  bool unwatched;
  bool cooperative; /* All of its blocks are resident at once. */
  bool clustered;   /* The driver must be told the request's cluster. */
  bool in_turn;     /* It must not start early, even if its kernel could. */
  cg_Plan plan;
} cg_Launch;

/* Plans launch->request, and refuses all that the kernel cannot run. */
bool cg_launch_prepare(cg_Launch *launch, cg_Kernel *kernel, cg_Device *device,
                       cg_Error *err);

/* Makes only the checks that depend on the code, for a launch that has a plan.
 */
bool cg_launch_fit(cg_Launch *launch, cg_Kernel *kernel, int64_t shared,
                   cg_Error *err);

/* residency.c has the next three. A cluster of zeros stands for none. */

/* Settles the cluster, from the one that was asked for and the code's own. */
bool cg_choose_cluster(const cg_Kernel *kernel, const cg_Code *code,
                       const cg_Device *device, int64_t cluster[3],
                       cg_Error *err);

/* Refuses a launch whose clusters, or whose whole grid if it is cooperative,
 * the device cannot hold at once. */
bool cg_check_residency(const cg_Launch *launch, const cg_Kernel *kernel,
                        cg_Device *device, const int64_t cluster[3],
                        cg_Error *err);

/* Describes a launch in clusters to the driver, and fills in one attribute. */
CUlaunchConfig cg_cluster_config(const cg_Launch *launch,
                                 const int64_t cluster[3],
                                 CUlaunchAttribute *attribute);

/* Tells why the block may change a kernel's result, in the terms of Lua or of
 * PTX. Gives NULL if it cannot. */
const char *cg_block_matters(const ptx_Traits *traits, bool in_lua);

/* Gives false, with the error for a kernel whose block kernel:over cannot
 * choose. */
bool cg_refuse_over(const char *name, cg_Error *err);

/* Blocks or threads that cannot tell themselves apart repeat the same work.
 * Gives the first axis that has such, or -1, and says which of the two. */
int cg_repeating_axis(const cg_Launch *launch, const ptx_Traits *traits,
                      bool *of_blocks);

#endif
