/* A module is code that is kept in system memory, and loaded on each device
 * that comes to need it. */
#ifndef CG_MODULE_H
#define CG_MODULE_H

#include "memory/storage.h"
#include "ptx/ptx.h"

typedef struct {
  char *symbol;            /* The kernel's name as the driver knows it. */
  char *name;              /* Its name as its author wrote it. */
  const ptx_Function *ptx; /* NULL in a cubin or fatbin. */
} cg_Entry;

typedef struct cg_Module {
  struct cg_Module *next;
  cg_Session *session;
  unsigned refs; /* At 0, the module waits for cg_modules_sweep. */
  size_t weight; /* A guess at the bytes that it holds. */
  char *name;
  ptx_Module *ptx;
  char *binary; /* If there is PTX too, this serves GPUs of its target. */
  size_t binary_size;
  const ptx_Name **missing; /* See ptx/missing.h. */
  char *log;                /* What its compiler said, or NULL. */
  cg_Entry *aliases;        /* Other names for symbols. */
  size_t naliases;
  cg_Storage *variables; /* Those that have arrays, each with a reference. */
  cg_Entry *entries;
  int nentries;
  bool listed; /* If not, 'entries' has only the kernels that were asked for. */
  cg_Messages messages; /* Empty, unless it is a Lua kernel that can fail. */
  bool from_lua;        /* A Lua kernel, with a cg_Place as last parameter. */
  bool prints_lines;    /* It is a Lua kernel that calls print. */
  bool calls_printf;    /* Its bytes name vprintf. */
  bool is_checked;      /* Its kernels get checks; see checked.h. */
  bool is_whole;        /* They get them together, as the module is loaded. */
  bool may_cooperate;   /* Its bytes name the registers of a grid's barrier. */
  struct cg_Checked *checked;
  uint64_t digest[3]; /* Zeros until cg_module_digest is called. */
  CUmodule handles[CG_MAX_DEVICES];
} cg_Module;

typedef struct {
  const char *name; /* Errors show it. */
  const char *data; /* PTX, a cubin or a fatbin. */
  size_t size;
  const char *cubin; /* That PTX as compiled, or NULL. */
  size_t cubin_size;
  const char *messages; /* The text of a Lua kernel's cg_Messages. */
  size_t messages_size;
  bool unchecked;
} cg_Image;

/* Loads an image on a device, and gives one reference. Dropped modules are
 * unloaded first, if that takes no wait or if there are too many. */
cg_Module *cg_module_load(cg_Device *device, const cg_Image *image,
                          cg_Error *err);

/* Gives the driver's handle, after loading the module on the device if need be.
 */
CUmodule cg_module_on(cg_Module *module, cg_Device *device, cg_Error *err);

/* Hands a module to the driver of an entered device, as it is. */
CUresult cg_load_plain(const cg_Module *module, const cg_Device *device,
                       CUmodule *handle, char *log, size_t room);

/* Gives the size and two hashes of a module's code, for keys of the cache. */
const uint64_t *cg_module_digest(cg_Module *module);

/* Gives the newest version of PTX that a driver takes, such as 74 for 11040. */
int cg_newest_ptx(int cuda);

/* These add to 'entries' and to 'aliases'. */
bool cg_module_add(cg_Module *module, const char *symbol,
                   const ptx_Function *ptx, cg_Error *err);
bool cg_module_alias(cg_Module *module, const char *name, const char *symbol,
                     cg_Error *err);

/* Whether Lua's collector should run, since it cannot see what modules hold. */
bool cg_modules_want_collection(const cg_Session *session);

/* The first unloads the modules that nothing refers to, except during a
 * recording, and tells whether it found any. The second unloads all. Both may
 * wait. */
bool cg_modules_sweep(cg_Session *session);
void cg_modules_close(cg_Session *session);

#endif
