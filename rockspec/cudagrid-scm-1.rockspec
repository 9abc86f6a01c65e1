-- From a checkout: luarocks make rockspec/cudagrid-scm-1.rockspec
-- To build or pack it elsewhere, give the checkout's full path as the URL.
rockspec_format = "3.0"
package = "cudagrid"
version = "scm-1"
source = { url = "git+file://." }
description = {
  summary = "CUDA for Lua, over the driver alone",
  detailed = [[
Kernels in Lua, PTX or CUDA C, arrays with NumPy's operations, streams and graphs.
It needs no CUDA toolkit, and has a CPU device for machines without a GPU.]],
  license = "MIT",
  labels = { "cuda", "gpu", "math" },
}
supported_platforms = { "linux", "windows" }
dependencies = { "lua >= 5.1, < 5.6" }
build = {
  type = "make",
  variables = {
    LUA = "$(LUA)",
    LUA_INCDIR = "$(LUA_INCDIR)",
    PREFIX = "$(PREFIX)",
    BINDIR = "$(BINDIR)",
    LIBDIR = "$(LIBDIR)",
    LUADIR = "$(LUADIR)",
  },
  -- On Windows, LuaRocks would look for Makefile.win, and it writes a command's batch file itself.
  platforms = { windows = { makefile = "Makefile", variables = { BATCH = "" } } },
  copy_directories = { "docs", "examples", "ptx" },
}
