-- Prints the seconds that the first call of each of four operations takes, in a
-- process where the driver's JIT compiler has already started.
local cg = require "cudagrid"

local a = cg.ones(2 ^ 20)
cg.load("ptx/vector.ptx"):kernel("add_vector")
for _, operation in ipairs { cg.neg, a.sum, a.cumsum, a.sort } do
  local start = cg.clock()
  operation(a)
  cg.sync()
  print(cg.clock() - start)
end
