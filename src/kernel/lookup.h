/* Finding a module's kernels and variables by name. A name that the module is
 * known to lack sets err->code to CU_NOT_FOUND. */
#ifndef CG_LOOKUP_H
#define CG_LOOKUP_H

#include "kernel/module.h"
#include "memory/array.h"

/* Finds a kernel by its symbol, or by a C++ name that only one kernel has. */
bool cg_module_entry(cg_Module *module, cg_Device *device, const char *name,
                     cg_Entry *entry, cg_Error *err);

static inline bool cg_is_global(const ptx_Variable *v) {
  return v->space == PTX_GLOBAL || v->space == PTX_CONST;
}

/* Makes 'out' an array over a variable. CG_UNTYPED means its declared type. */
bool cg_module_global(cg_Module *module, cg_Device *device, const char *name,
                      cg_Dtype dtype, cg_Array *out, cg_Error *err);

/* Orders a launch with the work on the arrays over its module's variables. */
bool cg_touch_variables(const cg_Module *module, cg_Stream *stream,
                        cg_Error *err);

#endif
