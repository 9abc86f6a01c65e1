-- The library's kernels with a limit on their registers, each defined at first need.
local code = require "cudagrid.ops.recipe.code"

---@type table<function, table<integer, cudagrid.Code>>
local known = {}

---@param f function
---@param registers? integer With none, it gives `f` itself.
---@return cudagrid.Function
local function limited(f, registers)
  if not registers then return f end
  known[f] = known[f] or {}
  known[f][registers] = known[f][registers]
    or code.own(f, { unchecked = "built_in", registers = registers })
  return known[f][registers]
end

return limited
