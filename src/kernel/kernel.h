/* Kernels, and launches that have been checked against them. */
#ifndef CG_KERNEL_H
#define CG_KERNEL_H

#include "kernel/grid.h"
#include "kernel/module.h"
#include "kernel/param.h"
#include "memory/order.h"

/* A kernel as compiled for one device. */
typedef struct {
  CUfunction function;
  int max_threads, best_threads, registers, static_shared;
} cg_Code;

typedef struct {
  cg_Module *module; /* holds a reference */
  cg_Entry entry;
  ptx_Traits traits; /* if entry.ptx */
  int nparams;
  cg_Param *params;
  bool confirmed; /* the list is the code's own, not only the user's word */
  char *values;   /* the arguments of the next launch, at params[i].offset */
  size_t size;    /* of 'values' */
  bool misplaced; /* The offsets may differ from those that the code has. */
  void **slots;   /* the address of each */
  cg_Code code[CG_MAX_DEVICES];
} cg_Kernel;

/* 'signature' may be NULL. */
cg_Kernel *cg_kernel_open(cg_Module *module, cg_Device *device,
                          const char *name, const char *signature,
                          cg_Error *err);

/* Makes no driver call, so a finalizer may use it. */
void cg_kernel_close(cg_Kernel *kernel);

/* The threads that '.maxntid' allows; 0 without one. */
static inline int64_t cg_kernel_maxntid(const cg_Kernel *kernel) {
  const ptx_Function *f = kernel->entry.ptx;
  return f ? (int64_t)f->maxntid[0] * f->maxntid[1] * f->maxntid[2] : 0;
}

/* What a kernel may do to an array that it gets for a parameter. */
static inline cg_Access cg_param_access(const cg_Param *p) {
  return p->is_const ? CG_READS : p->is_output ? CG_OVERWRITES : CG_UPDATES;
}

const cg_Code *cg_kernel_on(cg_Kernel *kernel, cg_Device *device,
                            cg_Error *err);

typedef struct {
  cg_Request request;
  cg_Device *device; /* that the rest was prepared for */
  CUfunction function;
  unsigned shared; /* dynamic bytes */
  cg_Plan plan;
} cg_Launch;

/* Why the block may change a kernel's result, in the terms of Lua or of PTX;
 * NULL if it cannot. */
const char *cg_block_matters(const ptx_Traits *traits, bool in_lua);

/* Blocks or threads that cannot tell themselves apart repeat the same work.
 * Gives the first axis that has such, or -1, and says which of the two. */
int cg_repeating_axis(const cg_Launch *launch, const ptx_Traits *traits,
                      bool *of_blocks);

/* Plans launch->request, and refuses all that the kernel cannot run. */
bool cg_launch_prepare(cg_Launch *launch, cg_Kernel *kernel, cg_Device *device,
                       cg_Error *err);

/* Only the checks that depend on the code, for a launch planned otherwise. */
bool cg_launch_fit(cg_Launch *launch, cg_Kernel *kernel, int64_t shared,
                   cg_Error *err);

/* Queues a prepared launch with the arguments in kernel->values. */
bool cg_launch(const cg_Launch *launch, const cg_Kernel *kernel,
               cg_Stream *stream, cg_Error *err);

#endif
