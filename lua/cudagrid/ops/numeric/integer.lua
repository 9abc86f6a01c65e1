-- Chooses how to compute an element-wise operation whose result is an integer, and adds
-- its checks. A result of arrays alone wraps, but with a plain number it must fit its
-- dtype.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local kit = require "cudagrid.ops.skeleton.kit"
local scalar = require "cudagrid.ops.numeric.scalar"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local integer = {}

-- In the message of an assert, these stand for the values that follow it.
local SIGNED, UNSIGNED, SITE =
  abi.holes.signed, abi.holes.unsigned, abi.holes.site

---Raises a number to a whole power, by repeated squaring.
---@param DTYPE string
---@param base number
---@param exponent integer
---@return number
local function raise(DTYPE, base, exponent)
  local power, factor, rest = cg.cast(1, DTYPE), cg.cast(base, DTYPE), exponent
  while rest > 0 do
    if rest % 2 == 1 then power = cg.cast(power * factor, DTYPE) end
    factor, rest = cg.cast(factor * factor, DTYPE), cg.idiv(rest, 2)
  end
  return power
end

-- Each of these tells whether a wrapped result is also the exact one.

---@param result integer
---@param a integer
---@param b integer
---@return boolean
local function sum_fits(result, a, b)
  return (result < a) == (b < 0)
end

---@param result integer
---@param a integer
---@param b integer
---@return boolean
local function difference_fits(result, a, b)
  return (result > a) == (b < 0)
end

---@param result integer
---@param a integer
---@param b integer
---@return boolean
local function quotient_fits(result, a, b)
  return a >= 0 or b >= 0 or result >= 0
end

---@param back function Shifts to the right.
---@param result integer
---@param a integer
---@param b integer
---@return boolean
local function shift_fits(back, result, a, b)
  return back(result, b) == a and (result ~= 0 or a == 0)
end

---This test is for operands of up to 32 bits, whose exact result has at most 64.
---@param f function
---@param result integer
---@return boolean
local function fits_by_widening(f, result, ...)
  return result == kit.typed(f, "i64", ...)
end

---Wrapping moves a result by a multiple of 2^BITS, which even a float can see.
---@param estimate function Computes the result in f32.
---@param BITS integer
---@param result integer
---@return boolean
local function fits_by_estimate(estimate, BITS, result, ...)
  return math.abs(cg.f32(result) - estimate(...)) < cg.f32(2 ^ (BITS - 2))
end

---@param name string The operation's name.
---@param f cudagrid.Function
---@param target string
---@param operands cudagrid.View[]
---@return cudagrid.Function? fits It is nil if the result always fits.
local function test_for(name, f, target, operands)
  local bits = 8 * dtype.size[target]
  if name == "pow" then
    return code.bind(fits_by_estimate, code.bind(raise, "f32"), bits)
  elseif name == "bitwise_left_shift" then
    return code.bind(
      shift_fits,
      (select(2, scalar.look_up "bitwise_right_shift"))
    )
  elseif name == "idiv" then
    local may_flip = dtype.kind[target] == "i"
      and operands[2].class ~= "positive"
    return may_flip and quotient_fits or nil
  elseif name == "add" or name == "sub" then
    if bits >= 32 then return name == "add" and sum_fits or difference_fits end
  elseif name ~= "mul" and name ~= "fma" then
    return nil
  end
  if bits <= 32 then return code.bind(fits_by_widening, f) end
  return code.bind(fits_by_estimate, code.bind(kit.typed, f, "f32"), bits)
end

---Computes f, and fails if the result has wrapped. The message shows the plain number
---and not the element, since keeping the elements would take so many registers that
---fewer threads could run.
---@param f function
---@param fits function
---@param DTYPE string
---@param MESSAGE string
---@param NUMBER integer The plain number's position among the operands.
---@param site integer
---@return integer
local function checked(f, fits, DTYPE, MESSAGE, NUMBER, site, ...)
  local function check(...)
    local result = cg.cast(f(...), DTYPE)
    assert(fits(result, ...), MESSAGE, site, (select(NUMBER, ...)))
    return result
  end
  return kit.typed(check, DTYPE, ...)
end

local OVERFLOW = "%s'%s' with the number %s overflows %s; widen the array with "
  .. "astype, or write the number as cg.%s(n) to wrap"

---Gives the function and the operands to map, for a result of an integer dtype or bool.
---@param recipe cudagrid.Recipe
---@param f cudagrid.Function
---@param target string
---@return cudagrid.Function f
---@return cudagrid.View[] operands If f can fail, the first is the caller's line, from recipe:site().
function integer.mapping(recipe, f, target)
  local name, computed = recipe.name, dtype.computed(target)
  local operands, number = {}, nil
  for i, v in ipairs(recipe.operands) do
    operands[i] = view.settle(v, target)
    number = number or v.class and i
  end
  if name == "pow" then f = code.bind(raise, computed) end
  local fits = number
    and target ~= "bool"
    and test_for(name, f, target, recipe.operands)
  if not fits then
    f = code.bind(kit.typed, f, computed)
    return code.bind(kit.cast, f, target), operands
  end
  local hole = dtype.kind[target] == "u" and UNSIGNED or SIGNED
  local text = OVERFLOW:format(SITE, name, hole, target, target)
  table.insert(operands, 1, recipe:site())
  return code.bind(checked, f, fits, target, text, number), operands
end

---@param f function
---@param MAY_BE_ZERO boolean
---@param MESSAGE string
---@param site integer
---@return any
local function guarded(f, MAY_BE_ZERO, MESSAGE, site, ...)
  local last = select(-1, ...)
  local b = type(last) == "boolean" and cg.i32(last) or last
  if MAY_BE_ZERO then
    assert(b >= 0, MESSAGE, site, b)
  else
    assert(b ~= 0, MESSAGE, site)
  end
  return f(...)
end

local NEGATIVE_POWER =
  "'%s' got the negative power %s for integers; convert them to floats"

---Adds the check of an integer divisor, exponent or count of a shift, which is the last operand.
---@param recipe cudagrid.Recipe
---@param f cudagrid.Function
---@param operands cudagrid.View[] The caller's line is inserted as the first.
---@return cudagrid.Function
function integer.guard(recipe, f, operands)
  local divides = recipe.name == "idiv" or recipe.name == "mod"
  local text = divides and "'%s' met an integer division by zero"
    or recipe.name == "pow" and NEGATIVE_POWER
    or "'%s' got the negative count %s"
  table.insert(operands, 1, recipe:site())
  return code.bind(
    guarded,
    f,
    not divides,
    SITE .. text:format(recipe.name, SIGNED)
  )
end

return integer
