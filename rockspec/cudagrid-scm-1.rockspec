-- Build from a checkout: luarocks make rockspec/cudagrid-scm-1.rockspec
rockspec_format = "3.0"
package = "cudagrid"
version = "scm-1"
source = { url = "git+file://." }
description = {
  summary = "CUDA for Lua, over the driver alone",
  license = "MIT",
}
supported_platforms = { "linux" }
dependencies = { "lua >= 5.1, < 5.6" }
build = {
  type = "make",
  variables = {
    LUA = "$(LUA)",
    LUA_INCDIR = "$(LUA_INCDIR)",
    PREFIX = "$(PREFIX)",
    LIBDIR = "$(LIBDIR)",
  },
}
