-- cg.vec, a vector of 2 to 4 numbers. The same code runs on the host and in kernels.
local core = require "cudagrid.core"

local Vec = { __name = "cg.vec" }
Vec.__index = Vec

local function vec(...)
  if select("#", ...) < 2 then core.raise("cg.vec takes 2 to 4 numbers") end
  return setmetatable({ ... }, Vec)
end

function Vec.__add(a, b)
  return vec(a[1] + b[1], a[2] + b[2])
end

return { vec = vec }
