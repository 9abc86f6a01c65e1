/* Modules: code that is kept on the host, and loaded on each device that comes
 * to need it. */
#ifndef CG_MODULE_H
#define CG_MODULE_H

#include "memory/array.h"
#include "ptx/ptx.h"
#include "runtime/session.h"

typedef struct {
  char *symbol;            /* as the driver knows it */
  char *name;              /* as its author wrote it */
  const ptx_Function *ptx; /* NULL in a binary */
} cg_Entry;

struct cg_Module {
  cg_Module *next;
  cg_Session *session;
  unsigned refs; /* at 0 it waits for cg_modules_sweep */
  size_t weight; /* a guess at the bytes that it holds */
  char *name;
  ptx_Module *ptx;
  char *binary;      /* beside PTX, it is for the GPUs of that target */
  char *log;         /* of its compiler, or NULL */
  cg_Entry *aliases; /* other names for symbols */
  size_t naliases;
  cg_Storage *variables; /* those that have arrays, each with a reference */
  cg_Entry *entries;
  int nentries;
  bool listed;    /* if not, 'entries' has only those that were asked for */
  char *messages; /* for its failures, each ended by a zero; see failure.h */
  size_t messages_size;
  bool prints_lines; /* It is a Lua kernel that calls print. */
  bool calls_printf; /* As far as its bytes show. */
  CUmodule handles[CG_MAX_DEVICES];
};

typedef struct {
  const char *name; /* for messages */
  const char *data; /* PTX, a cubin or a fatbin */
  size_t size;
  const char *cubin; /* of that PTX, or NULL */
  size_t cubin_size;
} cg_Image;

/* Loads on the current device, and gives one reference. Dropped modules are
 * unloaded first, if that takes no wait or if there are too many. */
cg_Module *cg_module_load(cg_Session *session, const cg_Image *image,
                          cg_Error *err);

CUmodule cg_module_on(cg_Module *module, cg_Device *device, cg_Error *err);

/* Finds a kernel by its symbol, or by a C++ name that only one has. Here and
 * for a variable, a name that is not listed has the code CU_NOT_FOUND. */
bool cg_module_entry(cg_Module *module, cg_Device *device, const char *name,
                     cg_Entry *entry, cg_Error *err);

static inline bool cg_is_global(const ptx_Variable *v) {
  return v->space == PTX_GLOBAL || v->space == PTX_CONST;
}

/* Makes 'out' an array over a variable. CG_UNTYPED means its declared type. */
bool cg_module_global(cg_Module *module, cg_Device *device, const char *name,
                      cg_Dtype dtype, cg_Array *out, cg_Error *err);

/* Orders a launch with the arrays over its module's variables. */
bool cg_touch_variables(const cg_Module *module, cg_Stream *stream,
                        cg_Error *err);

/* A collector cannot see what modules hold either. */
bool cg_modules_want_collection(const cg_Session *session);

/* Unloads the modules that nothing refers to, except during a recording, or
 * all. Both may wait. The first tells whether it found any. */
bool cg_modules_sweep(cg_Session *session);
void cg_modules_close(cg_Session *session);

bool cg_module_alias(cg_Module *module, const char *name, const char *symbol,
                     cg_Error *err);

/* Adds a kernel to 'entries'. */
bool cg_module_add(cg_Module *module, const char *symbol,
                   const ptx_Function *ptx, cg_Error *err);

#endif
