-- Chooses how to compute an element-wise operation whose result is a float. The work
-- stays in f32 if f32 holds every operand, and otherwise goes to f64. Where even f64
-- would round an operand or the result too soon, exact.lua takes over.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local kit = require "cudagrid.ops.skeleton.kit"
local scalar = require "cudagrid.ops.numeric.scalar"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local float = {}

-- For these operations, rounding the operands is the same as rounding the result.
local PICKS = " abs ceil clip conj floor maximum minimum neg round sign trunc "

---Whether an operation's result needs no rounding, once its operands have its dtype.
---@param name string
---@return boolean
function float.picks(name)
  return PICKS:find(" " .. name .. " ") ~= nil
end

---Turns a negative zero into 0, since arithmetic on integers never gives one.
---@param f function
---@return number
local function without_signed_zero(f, ...)
  return f(...) + 0
end

---An f32 quotient may round up to a whole number, which the sign of the remainder
---shows. But a divisor such as 0.1 was itself rounded, and there the rounded quotient
---agrees with Lua's 1 // 0.1. So the result is corrected only for divisors that are
---multiples of 1/256.
---@param a number
---@param b number
---@return number
local function floor_divide(a, b)
  local whole = cg.idiv(a, b)
  local rest = cg.fma(-whole, b, a)
  local is_over = b > 0 and rest < 0 or b < 0 and rest > 0
  return is_over and cg.trunc(256 * b) == 256 * b and whole - 1 or whole
end

---@param v? cudagrid.View
---@param least integer The least size of the dtype, in bytes.
---@return boolean
local function is_integer_of(v, least)
  local name = v and v.dtype
  return name ~= nil and dtype.kind[name] ~= "f" and dtype.size[name] >= least
end

---Gives f as computed in f64, or by exact.lua where f64 is not enough.
---@param name string The operation's name.
---@param f cudagrid.Function
---@param computed string
---@param operands cudagrid.View[]
---@param is_whole boolean
---@return cudagrid.Function
local function widened(name, f, computed, operands, is_whole)
  local a, b, c =
    is_integer_of(operands[1], 8),
    is_integer_of(operands[2], 8),
    is_integer_of(operands[3], 8)
  local exact = require "cudagrid.ops.numeric.exact"
  if is_whole and name == "pow" then
    return code.bind(exact.power, computed, a)
  end
  local refine = exact.find(name, a or b or c, computed == "f32")
  if not refine then return code.bind(kit.typed, f, "f64") end
  return code.bind(exact.apply, f, refine, computed, a, b, c)
end

---Gives the function and the operands to map, for a result of the float dtype `target`.
---@param recipe cudagrid.Recipe
---@param f cudagrid.Function
---@param target string
---@param is_whole boolean The result is an integer, on its way to a float `out`.
---@return cudagrid.Function f, cudagrid.View[] operands
function float.mapping(recipe, f, target, is_whole)
  local name, computed, operands = recipe.name, dtype.computed(target), {}
  local picks = float.picks(name)
  -- In f32, a quotient or a power of small integers may lose digits.
  local wide = target == "f64" or is_whole and scalar.look_up(name) == "partial"
  for _, v in ipairs(recipe.operands) do
    wide = wide or v.needs ~= nil or is_integer_of(v, 4)
  end
  for i, v in ipairs(recipe.operands) do
    local passed = picks and target or wide and (v.needs or "f64") or "f32"
    operands[i] = view.settle(v, passed, target)
  end
  if name == "idiv" and not wide then f = floor_divide end
  f = wide and not picks and widened(name, f, computed, operands, is_whole)
    or code.bind(kit.typed, f, computed)
  return is_whole and code.bind(without_signed_zero, f) or f, operands
end

return float
