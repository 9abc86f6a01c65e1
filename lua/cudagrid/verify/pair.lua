-- What the kernels of a comparison share: their operands, and the test of whether a pair
-- of elements is plainly close enough.
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public

local EXACT = 2 ^ 53 -- From here on, an f64 may round an integer.

-- The kernels go through `got` in the order of its memory, in stretches of so many elements.
local pair = { STRETCH = 2048 }

---Tells whether an element is an integer that an f64 may not hold. This and the next two
---run on the device.
---@param x number|boolean
---@return boolean
function pair.may_round(x)
  return type(x) == "number"
    and math.type(x) == "integer"
    and math.abs(cg.f64(x)) >= EXACT
end

---Gives |x|, or 0 if that is not finite.
---@param FLOAT string
---@param x number|boolean
---@return number
function pair.size(FLOAT, x)
  local size = math.abs(cg.cast(x, FLOAT))
  return size < math.huge and size or 0
end

---Tells whether two elements plainly pass. The error must be strictly below its limit,
---since a subnormal limit may have been rounded up.
---@param FLOAT string
---@param got number|boolean
---@param want number|boolean
---@param equal_nan boolean
---@param rtol number
---@param atol number
---@return boolean
function pair.is_close(FLOAT, got, want, equal_nan, rtol, atol)
  local g, w = cg.cast(got, FLOAT), cg.cast(want, FLOAT)
  local a, b =
    type(got) == "boolean" and g or got, type(want) == "boolean" and w or want
  local whole_a, whole_b = math.type(a) == "integer", math.type(b) == "integer"
  local same = (whole_a and a or g) == (whole_b and b or w)
  local is_near = math.abs(g - w) < cg.fma(rtol, pair.size(FLOAT, want), atol)
  return same
    or equal_nan and g ~= g and w ~= w
    or is_near and not (pair.may_round(got) or pair.may_round(want))
end

---Tells whether the device has plenty of room for a copy of an array.
---@param a cudagrid.Array
---@return boolean
function pair.can_copy(a)
  local memory = a.device:memory()
  return 2 * a.size * a.itemsize < memory.free + memory.cached
end

---Gives the dtype of positions in an array. In 32 bits they take half the instructions.
---@param shape cudagrid.Size[]
---@return string
function pair.index_dtype(shape)
  return formula.less(view.size(shape), 2 ^ 31) and "u32" or "u64"
end

---Reads the first operands of a recipe, which are got, want, equal_nan and two tolerances.
---@param recipe cudagrid.Recipe
---@return string float The dtype that the device computes in.
---@return cudagrid.View[] operands
function pair.operands(recipe)
  local got, want = recipe.operands[1], recipe.operands[2]
  local float = dtype.kind[got.dtype] == "f"
      and dtype.kind[want.dtype] == "f"
      and dtype.computed(dtype.promote(got.dtype, want.dtype))
    or "f64"
  recipe.unwatched = true
  return float,
    {
      got,
      view.broadcast(want, got.shape),
      view.as(recipe.operands[3], "bool"),
      view.as(recipe.operands[4], float),
      view.as(recipe.operands[5], float),
    }
end

return pair
