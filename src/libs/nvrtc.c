/* Loading NVRTC, and finding its toolkit's headers. */
#include "libs/nvrtc.h"

#include <stdio.h>

#include "base/os.h"

/* Looks for the headers where the toolkit, conda, pip and Debian put them. */
static void find_headers(cg_Nvrtc *rtc, int folder) {
  static const char *const places[] = {
      "../include", "../targets/x86_64-linux/include",
      "../targets/sbsa-linux/include", "../../cuda_runtime/include",
      "../../include"};
  char sample[sizeof rtc->headers + 16];
  for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
    snprintf(rtc->headers, sizeof rtc->headers, "%.*s%s", folder,
             rtc->file.path, places[i]);
    snprintf(sample, sizeof sample, "%s/cuda_fp16.h", rtc->headers);
    if (os_can_read(sample)) return;
  }
  rtc->headers[0] = 0;
}

/* NVRTC opens its builtins by name, and may not look in its own folder. */
static void prepare(void *table) {
  cg_Nvrtc *rtc = table;
  int folder = os_folder_length(rtc->file.path);
  char builtins[sizeof rtc->file.path + 64];
  rtc->Version(&rtc->major, &rtc->minor);
  snprintf(builtins, sizeof builtins, "%.*s" OS_NVRTC_BUILTINS, folder,
           rtc->file.path, rtc->major, rtc->minor);
  os_open_library(builtins);
  find_headers(rtc, folder);
}

const cg_Nvrtc *cg_nvrtc(int newest) {
#define F(name, params) {"nvrtc" #name, offsetof(cg_Nvrtc, name)},
  static const cg_Symbol symbols[] = {CG_NVRTC(F) F(GetErrorString, ){0}};
#undef F
  static const cg_Wanted wanted = {
      .title = "NVRTC",
      .variable = "CUDAGRID_NVRTC",
      .advice = "install the CUDA toolkit or just its NVRTC (the package "
                "cuda-nvrtc from NVIDIA or conda-forge)",
      .files = {OS_NVRTC_FILES},
      .symbols = symbols,
      .size = sizeof(cg_Nvrtc),
      .prepare = prepare};
  static cg_Nvrtc tables[CG_CUDAS];
  return cg_library(&wanted, tables, newest);
}
