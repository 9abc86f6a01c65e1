-- Fills the long results of cg.range and cg.linspace. The first value and the step each
-- come as the sum of two floats, which is more precise than any dtype.
local core = require "cudagrid.core"
local kit = require "cudagrid.ops.skeleton.kit"
local pair = require "cudagrid.ops.numeric.pair"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local sequence = {}

---@param out cudagrid.Array
---@param first number
---@param first_rest number
---@param step number
---@param step_rest number
local function kernel(out, first, first_rest, step, step_rest)
  local i = kit.thread()
  if i >= #out then return end
  if math.type(cg.cast(0, out.dtype)) == "integer" then
    out[i + 1] = cg.i64(first)
      + cg.i64(first_rest)
      + i * (cg.i64(step) + cg.i64(step_rest))
    return
  end
  local product = i * step
  local sum, lost = pair.sum(first, product)
  lost = lost + cg.fma(i, step, -product)
  local x = sum + (lost + first_rest + i * step_rest)
  -- Where the sequence crosses zero, only the step's rounding error would be left.
  out[i + 1] = math.abs(x) > math.abs(first) * 2 ^ -62 and x or 0
end

---@param recipe cudagrid.Recipe
function sequence.fill(recipe)
  local out = assert(recipe.operands.out)
  local floats = view.each(recipe.operands, view.as, "f64")
  recipe:launch(kernel, out.shape[1], out, unpack(floats))
end

return sequence
