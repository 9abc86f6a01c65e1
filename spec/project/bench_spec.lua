-- `make bench` only loads most of its modules on a GPU, so the stand-in driver plays one.
local lu = require "luaunit"
local shell = require "support.shell"

local T = {}

function T.test_every_benchmark_loads()
  shell.needs_unix "sh for the benchmarks to start programs with"
  local code = [[arg = { %q }
    package.loaded.baseline = {}
    dofile "bench/run.lua"]]
  local output = shell.child(
    code:format(shell.build),
    shell.fake { B = "no such row", CUDAGRID_DEVICE = "gpu" }
  )
  lu.assertNotStrContains(output, "There is no GPU")
  lu.assertStrContains(output, "No row matches B=no such row")
end

return T
