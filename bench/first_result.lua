-- The shortest whole job. launches.lua times it from the start of its process.
local cg = require "cudagrid"

local add = cg.load("ptx/vector.ptx"):kernel("add_vector")
local a, b = cg.range(1, 1000, 1, "f32"), cg.range(2, 2000, 2, "f32")
local c = cg.empty(1000)
add:over(c)(a, b, c, 1000)
cg.verify(c, function(i)
  return 3 * i
end)
print("verified")
io.stdout:flush()
