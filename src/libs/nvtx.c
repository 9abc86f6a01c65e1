/* Introducing cudagrid to a profiler's library, as version 3 of NVTX does. */
#include "libs/nvtx.h"

#include <string.h>

#include "base/os.h"

#define LIBRARY "NVTX_INJECTION64_PATH"

enum { CALLBACKS = 1, VERSION_INFO = 3 }; /* The tables that we export. */

/* NVTX groups its functions in numbered modules, none of which has more than
 * FUNCTIONS. We call only two functions, both of the core module. */
enum { CORE = 1, MODULES = 7, FUNCTIONS = 64 };
enum { RANGE_PUSH = 9, RANGE_POP = 11 };

typedef void (*Function)(void);

static Function functions[MODULES][FUNCTIONS];

/* The profiler gets a list of the places in which to put a module's functions.
 * It may insist on modules that we never call. */
static int list_places(int module, Function ***list, unsigned *count) {
  static Function *places[MODULES][FUNCTIONS + 1];
  if (module < CORE || module >= MODULES) return 0;
  for (int i = 1; i < FUNCTIONS; i++) places[module][i] = &functions[module][i];
  if (list) *list = places[module];
  if (count) *count = FUNCTIONS;
  return 1;
}

static void ignore_version(uint32_t version) {
  (void)version;
}

static const void *export_table(uint32_t id) {
  static const struct {
    size_t size;
    int (*list_places)(int, Function ***, unsigned *);
  } callbacks = {sizeof callbacks, list_places};
  static const struct {
    size_t size;
    uint32_t version, reserved;
    void (*take_version)(uint32_t);
  } version = {sizeof version, 3, 0, ignore_version};
  if (id == CALLBACKS) return &callbacks;
  return id == VERSION_INFO ? &version : NULL;
}

static void introduce(void) {
  const char *path = os_variable(LIBRARY);
  void *library = path ? os_open_library(path) : NULL;
  void *symbol =
      library ? os_symbol(library, "InitializeInjectionNvtx2") : NULL;
  int (*start)(const void *(*)(uint32_t));
  memcpy(&start, &symbol, sizeof start);
  if (start && !start(export_table)) memset(functions, 0, sizeof functions);
}

bool cg_nvtx_is_wanted(void) {
  return os_variable(LIBRARY) != NULL;
}

void cg_nvtx_push(const char *name) {
  static os_Once once = OS_ONCE;
  os_once(&once, introduce);
  Function push = functions[CORE][RANGE_PUSH];
  if (push) ((int (*)(const char *))push)(name);
}

void cg_nvtx_pop(void) {
  Function pop = functions[CORE][RANGE_POP];
  if (pop) ((int (*)(void))pop)();
}
