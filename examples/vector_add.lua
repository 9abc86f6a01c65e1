-- Adds vectors, to show a thread's global index and the bounds test that it needs.
local cg = require "cudagrid"

local n = tonumber(arg[1] or 100003)
assert(n and n >= 1, "usage: vector_add.lua [length]")
local BLOCK = 256

-- This kernel is written as in CUDA C, except that arrays count from 1.
local add = cg.kernel(function(a, b, c)
  local i = cg.block_idx.x * cg.block_dim.x + cg.thread_idx.x + 1
  if i <= #c then c[i] = a[i] + b[i] end
end)

local a, b = cg.range(1, n, 1, "f32"), cg.full(n, 0.5)
local c, d = cg.empty(n), cg.empty(n)
local launch = add:over(c, { block = BLOCK })
print(launch.plan)

-- Launches run in order, so the second needs no wait to read the first's result.
launch(a, b, c)
launch(a, c, d)
cg.verify(d, function(i)
  return 2 * i + 0.5
end)
print("d = a + (a + b): verified")

-- Blocks come whole, so unless the length is a multiple of the block, the last
-- block has threads with no element. In C they would overrun the arrays.
local careless = cg.kernel(function(x, y, z)
  local i = cg.block_idx.x * cg.block_dim.x + cg.thread_idx.x + 1
  z[i] = x[i] + y[i]
end)
careless:over(c, { block = BLOCK })(a, b, c)
local ok, why = pcall(cg.sync)
assert(ok == (n % BLOCK == 0))
print("without the bounds test: " .. (why or "no thread is spare"))

-- cg.index() is the global index and the bounds test in one.
local short = cg.kernel(function(x, y, z)
  local i = cg.index()
  z[i] = x[i] + y[i]
end)
short:over(c)(a, a, c)
cg.verify(c, function(i)
  return 2 * i
end)
print("c = a + a, with cg.index(): verified")
