-- What the element-wise operations do to one element, in groups that share a
-- rule for dtypes. They run on the device, where Lua 5.4's operators all exist.
local code = require "cudagrid.ops.recipe.code"

local cg = require("cudagrid.core").public
local scalar = {}

---Each operation is a function, or an expression of its operands a, b and c.
---@type table<string, table<string, function|string>>
local groups = {}

-- The result has the operands' common dtype.
groups.common = {
  add = "a + b",
  mul = "a * b",
  abs = "math.abs(a)",
  conj = "a",
  minimum = "(a < b or a ~= a) and a or b",
  maximum = "(a > b or a ~= a) and a or b",
  floor = "a // 1",
  ceil = "-(-a // 1)",
  round = "math.type(a) == 'float' and cg.round(a) or a",
  trunc = "math.type(a) == 'float' and cg.trunc(a) or a",
  fma = "math.type(a) == 'float' and cg.fma(a, b, c) or a * b + c",
}

---In this group, the result has the operands' common dtype.
---@param x number
---@param low number
---@param high number
---@return number
function groups.common.clip(x, low, high)
  local raised = (x >= low or x ~= x) and x or low
  return (raised <= high or raised ~= raised) and raised or high
end

-- The result has the common dtype, which must not be bool.
groups.signed =
  { sub = "a - b", neg = "-a", sign = "a > 0 and 1 or a < 0 and -1 or a + 0" }

-- The result has the common dtype, with bool counted as i8. For integers, some second
-- operands are errors. integer.lua has the power of integers.
groups.partial =
  { idiv = "a // b", mod = "a % b", pow = "b == 2 and a * a or a ^ b" }

-- The result has the common dtype, which must not be a float.
groups.bitwise = { band = "a & b", bor = "a | b", bxor = "a ~ b", bnot = "~a" }

-- The result has the common dtype, with bool counted as i8, and must not be a float. Lua
-- shifts in zeros, so a negative number is inverted on its way to the right.
groups.shift = {
  bitwise_left_shift = "a << math.min(b, 64)",
  bitwise_right_shift = "a < 0 and ~(~a >> math.min(b, 64)) or a >> math.min(b, 64)",
}

-- The result is a float, and is f32 if no operand is a float.
groups.float = {
  div = "a / b",
  log2 = "math.log(a, 2)",
  atan2 = "math.atan(a, b)",
  angle = "cg.angle(a)",
  hypot = "cg.hypot(a, b)",
}
for name in
  ("sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh"):gmatch("%S+")
do
  groups.float[name] = ("math.%s(a)"):format(name)
end
for name in ("rsqrt expm1 log1p erf"):gmatch("%S+") do
  groups.float[name] = ("cg.%s(a)"):format(name)
end

local LOG_2 = 0.69314718055994531

-- From here on x^2 + 1 is x^2 in any float, and before it x^2 does not overflow.
local LARGE = 2 ^ 28

---@param x number
---@return boolean
local function has_sign(x)
  return cg.bitcast(cg.f32(x), "i32") < 0
end

---@param a number
---@param b number
---@return number
local function copysign(a, b)
  return has_sign(b) and -math.abs(a) or math.abs(a)
end
groups.float.copysign = copysign

---It is log1p(x + excess), where excess is sqrt(1 + x^2) - 1. A step of Newton's method
---restores the digits that this subtraction loses, at less cost than a division.
---@param a number
---@return number
function groups.float.asinh(a)
  local x = math.abs(a)
  local reciprocal = cg.rsqrt(1 + x * x)
  local rough = (1 + x * x) * reciprocal - 1
  local excess = rough + cg.fma(-rough, rough + 2, x * x) * (reciprocal / 2)
  local y = cg.log1p(x + (x > LARGE and -1 or excess))
  return copysign(x > LARGE and y + LOG_2 or y, a)
end

---@param a number
---@return number
function groups.float.acosh(a)
  local x = a - 1
  local root = math.sqrt(x < 0 and x or x * x + 2 * x) -- It is NaN below 1.
  local y = cg.log1p(x > LARGE and x or x + root)
  return x > LARGE and y + LOG_2 or y
end

---@param a number
---@return number
function groups.float.atanh(a)
  local x = math.abs(a)
  -- For a huge x the quotient is -2, which gives NaN as it should.
  return copysign(cg.log1p(2 * (x / (1 - x))) / 2, a)
end

---@param a number
---@param b number
---@return number
function groups.float.logaddexp(a, b)
  local gap = a == b and 0 or math.abs(a - b) -- Equal infinities have no gap.
  return (a > b and a or b) + cg.log1p(math.exp(-gap))
end

---Gives the float after a in the direction of b, by adding to the bits of its size.
---Floats of 16 bits are computed in f32, where their neighbours lie many bit patterns apart.
---@param FLOAT string The dtype that they are computed in.
---@param STEP integer The distance of neighbours, in bit patterns of that dtype.
---@param SHIFT integer Scaling by 2^-SHIFT makes their subnormals those of that dtype, so that STEP holds for them too.
---@param a number
---@param b number
---@return number
function scalar.next_after(FLOAT, STEP, SHIFT, a, b)
  local x, y, WORD =
    cg.cast(a, FLOAT), cg.cast(b, FLOAT), FLOAT == "f64" and "i64" or "i32"
  if x ~= x or y ~= y then return x + y end
  if x == y then return y end
  local size = math.abs(x)
  if SHIFT > 0 then size = math.min(size, 2 ^ (128 - SHIFT)) * 2 ^ -SHIFT end
  local grows = x == 0 or (x < y) == (x > 0)
  local bits = cg.bitcast(size, WORD) + (grows and STEP or -STEP)
  return copysign(
    cg.bitcast(cg.cast(bits, WORD), FLOAT) * 2 ^ SHIFT,
    x == 0 and y or x
  )
end

-- The operands keep their exact values, and the result is bool.
groups.test = {
  less = "a < b",
  less_equal = "a <= b",
  greater = "a > b",
  greater_equal = "a >= b",
  equal = "a == b",
  not_equal = "a ~= b",
  signbit = has_sign,
  isnan = "a ~= a",
  isinf = "a == math.huge or a == -math.huge",
  isfinite = "a > -math.huge and a < math.huge",
  logical_and = "a ~= 0 and b ~= 0",
  logical_or = "a ~= 0 or b ~= 0",
  logical_xor = "(a ~= 0) ~= (b ~= 0)",
  logical_not = "a == 0",
}

---Gives the name of an operation's group, and the operation's function.
---@param name string
---@return string rule, cudagrid.Function f
function scalar.look_up(name)
  for rule, group in pairs(groups) do
    local f = group[name]
    if type(f) == "string" then
      f = "function(a, b, c) return " .. f .. " end"
    end
    if f then return rule, code.own(f) end
  end
  error("there is no element-wise operation named " .. name)
end

return scalar
