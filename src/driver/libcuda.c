/* Fills a cg_Driver from NVIDIA's library, or says why that cannot be done. */
#include "driver/libcuda.h"

#include <stdio.h>
#include <string.h>

#include "base/os.h"
#include "driver/library.h"

enum { OLDEST_VERSION = 11040 }; /* R470 */

/* BIND loads a group of functions, and names the first that is missing. */
#define SYMBOL(name, suffix, params)                                           \
  {"cu" #name suffix, offsetof(cg_Driver, name)},
#define BIND(library, group)                                                   \
  cg_bind(library, &cuda.driver, (cg_Symbol[]){group(SYMBOL){0}})

static cg_Error problem;
static cg_Libcuda cuda = {.problem = problem.text};

#define give_up(why, ...)                                                      \
  (cuda.status = (why), cg_set_error(&problem, __VA_ARGS__))

static void *open_library(void) {
  const char *chosen = os_variable("CUDAGRID_DRIVER");
  void *library;
  if (chosen) {
    if (!(library = os_open_library(chosen)))
      give_up(CG_LIBCUDA_BROKEN, "cannot load CUDAGRID_DRIVER: %s",
              os_library_error());
    return library;
  }
  const char *why;
  if ((library = os_open_driver(&why))) return library;
  if (!why)
    give_up(CG_LIBCUDA_ABSENT,
            "no NVIDIA driver: " OS_DRIVER_FILE " is not " OS_DRIVER_PLACE
            "; install "
            "the driver (R470 or later), or set CUDAGRID_DRIVER to its path");
  else
    give_up(CG_LIBCUDA_BROKEN, "cannot load the NVIDIA driver: %s", why);
  return NULL;
}

static void explain(CUresult code) {
  const cg_Result *result = cg_result(code);
  if (code == CU_STUB_LIBRARY)
    give_up(CG_LIBCUDA_ABSENT,
            "%s is the CUDA toolkit's stub, not a driver; take its folder "
            "off " OS_LIBRARY_PATH
            ", or set CUDAGRID_DRIVER to the real " OS_DRIVER_FILE,
            cuda.path);
  else if (code == CU_NO_DEVICE)
    give_up(CG_LIBCUDA_ABSENT,
            "the NVIDIA driver %s sees no GPU; check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES",
            cuda.path);
  else if (code == CU_SYSTEM_DRIVER_MISMATCH || code == CU_COMPAT_NOT_SUPPORTED)
    give_up(CG_LIBCUDA_BROKEN,
            "version mismatch between %s and the NVIDIA kernel module "
            "(CUDA_ERROR_%s, %d); reboot after a driver upgrade, or remove the "
            "stray library",
            cuda.path, result->name, code);
  else
    give_up(CG_LIBCUDA_BROKEN,
            "the NVIDIA driver %s does not start: %s (CUDA_ERROR_%s, %d)",
            cuda.path, result->meaning, result->name, code);
}

static void load(void) {
  cg_Driver *cu = &cuda.driver;
  void *library = open_library();
  if (!library) return;
  const char *missing = BIND(library, CG_DRIVER_STARTUP);
  if (!missing) missing = BIND(library, CG_DRIVER_REQUIRED);
  cu->has_pools = !BIND(library, CG_DRIVER_POOLS);
  cu->has_reflection = !BIND(library, CG_DRIVER_REFLECTION);
  cu->has_graphs = !BIND(library, CG_DRIVER_GRAPHS);
  cu->has_callbacks = !BIND(library, CG_DRIVER_CALLBACKS);
  cu->has_peers = cu->has_graphs && !BIND(library, CG_DRIVER_PEERS);
  cu->has_cooperation = !BIND(library, CG_DRIVER_COOPERATION);
  cu->has_clusters = !BIND(library, CG_DRIVER_CLUSTERS);
  cu->has_textures = !BIND(library, CG_DRIVER_TEXTURES);
  cu->has_linker = !BIND(library, CG_DRIVER_LINKER);
  cu->has_ownership = !BIND(library, CG_DRIVER_OWNERSHIP);
  cu->has_limits = !BIND(library, CG_DRIVER_LIMITS);
  if (!BIND(library, CG_DRIVER_WORDS)) cg_result_source(cu);
  if (!cu->Init || !cu->DriverGetVersion) {
    give_up(CG_LIBCUDA_BROKEN, "the library has no %s: it is no NVIDIA driver",
            missing);
    return;
  }
  snprintf(cuda.path, sizeof cuda.path, "%s",
           os_library_path(library, "cuInit"));
  CUresult code = cu->DriverGetVersion(&cu->version);
  if (!code && (cu->version < OLDEST_VERSION || missing)) {
    give_up(CG_LIBCUDA_BROKEN,
            "the NVIDIA driver %s is too old: it offers CUDA %d.%d%s%s, and "
            "cudagrid needs 11.4 (R470) or later",
            cuda.path, cu->version / 1000, cu->version % 1000 / 10,
            missing ? " without " : "", missing ? missing : "");
    return;
  }
  int count = 0;
  if (!code) code = cu->Init(0);
  if (!code) code = cu->DeviceGetCount(&count);
  if (code || count == 0) {
    explain(code ? code : CU_NO_DEVICE);
    return;
  }
  cuda.count = count;
  cu->runs_libraries = true;
  os_watch_forks();
}

const cg_Libcuda *cg_libcuda(void) {
  static os_Once once = OS_ONCE;
  os_once(&once, load);
  return &cuda;
}
