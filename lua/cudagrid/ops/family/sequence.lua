-- Fills the long results of cg.range and cg.linspace. The first value and the step each
-- come as the sum of two floats, which is more precise than any dtype.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local map = require "cudagrid.ops.skeleton.map"
local pair = require "cudagrid.ops.numeric.pair"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local sequence = {}

---@param IS_WHOLE boolean
---@param i integer The position, from 0.
---@param size integer
---@param first number
---@param first_rest number
---@param step number
---@param step_rest number
---@param last number It is given, so that the sequence ends on it exactly.
---@return number
local function element(
  IS_WHOLE,
  i,
  size,
  first,
  first_rest,
  step,
  step_rest,
  last
)
  if IS_WHOLE then
    return cg.i64(first)
      + cg.i64(first_rest)
      + i * (cg.i64(step) + cg.i64(step_rest))
  end
  local product = i * step
  local sum, lost = pair.sum(first, product)
  lost = lost + cg.fma(i, step, -product)
  local x = sum + (lost + first_rest + i * step_rest)
  -- Where the sequence crosses zero, only the step's rounding error would be left.
  local inner = math.abs(x) > math.abs(first) * 2 ^ -62 and x or 0
  return i == size - 1 and last or inner
end

---@param recipe cudagrid.Recipe
function sequence.fill(recipe)
  local out = recipe:give(assert(recipe.operands.out))
  local is_whole, size = not dtype.is_inexact(out.dtype), out.shape[1]
  local f = code.bind(element, is_whole)
  local position = view.counter(out.shape, { 1 }, "position")
  local floats = view.each(recipe.operands, view.as, "f64")
  map(recipe, f, out, view.concat({ position, view.count(size) }, floats))
  recipe:fuses(
    out,
    { kind = "range", f = f, operands = floats, weight = is_whole and 4 or 24 }
  )
end

return sequence
