-- What the element-wise operations do to one element, in groups that share a
-- rule for dtypes. They run on the device, where Lua 5.4's operators all exist.
local code = require "cudagrid.ops.recipe.code"

local scalar = {}

---Each operation is a function, or an expression of its operands a, b and c.
---@type table<string, table<string, function|string>>
local groups = {}

-- The result has the operands' common dtype.
groups.common = {
  add = "a + b",
  mul = "a * b",
  abs = "math.abs(a)",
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

-- The result is a float, and is f32 if no operand is a float.
groups.float = {
  div = "a / b",
  log2 = "math.log(a, 2)",
  atan2 = "math.atan(a, b)",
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

-- The operands keep their exact values, and the result is bool.
groups.test = {
  less = "a < b",
  less_equal = "a <= b",
  greater = "a > b",
  greater_equal = "a >= b",
  equal = "a == b",
  not_equal = "a ~= b",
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
