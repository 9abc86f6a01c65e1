-- This is `make bench`. docs/performance.md explains its options and methods.
-- Each of the modules below measures and prints its rows as it is loaded.
package.path = "bench/?.lua;" .. package.path
io.stdout:setvbuf("line")
local measure = require "measure"

-- Another process looks for the GPU. If this one held the GPU during the first
-- row, the processes that the row times would start faster than they do alone.
local INFO =
  [[-e 'cg = require "cudagrid"; print(cg.info(), cg.device().kind)']]
local info, kind = measure.output(measure.lua .. INFO):match("(.*)\t(%a+)\n")
print(info)
if kind == "gpu" then
  local ORDER =
    [[launches compiled sums checked functions blocks transfers files streams
    hosts workloads cpu scripts operations tiles families order normal_compare
    solvers fusion gpt2 world]]
  for name in ORDER:gmatch("%S+") do
    require(name)
  end
else
  print("There is no GPU in use, so only the CPU device has rows.")
  require "cpu"
end
measure.finish()
