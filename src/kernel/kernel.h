/* A kernel of a module, with its parameters and the room for their arguments.
 */
#ifndef CG_KERNEL_H
#define CG_KERNEL_H

#include "kernel/checked.h"
#include "kernel/param.h"
#include "memory/order.h"

/* The bytes that a pointer may reach. */
typedef struct {
  CUdeviceptr first, end;
} cg_Reach;

/* A kernel as compiled for one device. */
typedef struct {
  CUfunction function;
  int max_threads, best_threads, registers, static_shared;
  const cg_Checked *checked; /* NULL unless its module is checked. */
  const ptx_Checked *checks; /* NULL unless it has any. */

  bool needs_cluster;
  int cluster[3]; /* The cluster that it was compiled for, or zeros. */
} cg_Code;

typedef struct {
  cg_Module *module; /* The kernel holds a reference to it. */
  cg_Entry entry;
  ptx_Traits traits; /* Only set for PTX that is not from Lua. */
  int nparams;
  cg_Param *params;
  bool confirmed; /* 'params' is the code's own list, not only the user's word.
                   */
  bool misplaced; /* Their offsets may differ from those that the code has. */
  char *values;   /* The arguments of the next launch, at params[i].offset. */
  size_t size;    /* The bytes of 'values'. */
  void **slots;   /* The address of each argument in 'values'. */
  /* For each eight bytes of 'values', the reach of the array whose address is
   * there; or zeros. It is NULL unless the module is checked. */
  cg_Reach *reaches;
  bool goes_by_index; /* See ptx_uses. */
  bool overlaps;      /* It may start early; see cg_Signature.overlaps. */
  cg_Code code[CG_MAX_DEVICES];
} cg_Kernel;

/* 'signature' is the user's list of the parameters, and may be NULL. */
cg_Kernel *cg_kernel_open(cg_Module *module, cg_Device *device,
                          const char *name, const char *signature,
                          cg_Error *err);

/* It makes no driver call, so a finalizer may use it. */
void cg_kernel_close(cg_Kernel *kernel);

/* Gives the kernel's code for a device, after loading it there if need be. */
const cg_Code *cg_kernel_on(cg_Kernel *kernel, cg_Device *device,
                            cg_Error *err);

/* Gives where a checked kernel's hidden parameter lies in 'values'. */
static inline size_t cg_hidden_offset(const cg_Kernel *kernel) {
  return (kernel->size + 7) / 8 * 8;
}

/* Gives the threads that '.maxntid' allows, or 0 if the kernel has none. */
static inline int64_t cg_kernel_maxntid(const cg_Kernel *kernel) {
  const ptx_Function *f = kernel->entry.ptx;
  return f ? (int64_t)f->maxntid[0] * f->maxntid[1] * f->maxntid[2] : 0;
}

/* Tells what a kernel may do to an array that it gets for a parameter. */
static inline cg_Access cg_param_access(const cg_Param *p) {
  return p->is_const ? CG_READS : p->is_output ? CG_STORES : CG_UPDATES;
}

#endif
