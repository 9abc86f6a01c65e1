-- Lowers Lua's operators and math functions to the operations of ir/.
local number = require "cudagrid.compiler.number"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"
local rules = Lowering.rules

---@alias cudagrid.Operation fun(low: cudagrid.Lowering, node: cudagrid.Node, x: cudagrid.Value, y: cudagrid.Value, z: cudagrid.Value?): cudagrid.Value

---@type table<string, cudagrid.Operation>, table<string, cudagrid.Operation>
local integer, float = {}, {}

for operator, name in pairs { ["+"] = "add", ["-"] = "sub", ["*"] = "mul" } do
  integer[operator] = function(low, _, x, y)
    return low.b[name](low.b, x, y)
  end
  float[operator] = function(low, _, x, y)
    return low:float_operation(name, x, y)
  end
end

for operator, name in pairs { ["&"] = "and", ["|"] = "or", ["~"] = "xor" } do
  integer[operator] = function(low, _, x, y)
    return low.b:bitwise(name, x, y)
  end
end

function integer.complement(low, _, x)
  return low.b:bitwise("xor", x, low.b:int(-1))
end

function integer.negate(low, _, x)
  return low.b:sub(low.b:int(0), x)
end

function integer.abs(low, node, x)
  if node.type.unsigned then return x end
  local b = low.b
  local negated = b:sub(b:int(0), x)
  local size = b.is_i32(x) and b:select(b:less(x, b:int(0)), negated, x)
    or b:extreme("max", x, negated)
  return b.is_bounded(x) and b:assume(size, 0, size.hi) or size
end

for _, name in ipairs { "min", "max" } do
  integer[name] = function(low, node, x, y)
    if node.type ~= types.u64 then return low.b:extreme(name, x, y) end
    return low.b:select(
      name == "min" and low.b:below(y, x) or low.b:below(x, y),
      y,
      x
    )
  end
  float[name] = function(low, _, x, y) -- As in Lua, a NaN in x wins.
    local b = low.b
    local less = low:compare_floats(
      "<",
      name == "min" and y or x,
      name == "min" and x or y
    )
    return b:select(less, y, x)
  end
end

for operator, name in pairs { minimum = "min", maximum = "max" } do
  float[operator] = function(low, node, x, y)
    local b = low.b
    if x.type == "f64" or low.signature.sm < 80 then
      return b:select(b:test("eq", y, y), float[name](low, node, x, y), y)
    end
    return b:instruction(80, name .. ".NaN.f32 #1, $1, $2;", "f32", { x, y })
  end
end

-- Shifts are logical, and a negative count goes the other way.
for operator, ops in pairs {
  ["<<"] = { "shl", "shr" },
  [">>"] = { "shr", "shl" },
} do
  integer[operator] = function(low, node, x, count)
    local b, zero = low.b, low.b:int(0)
    -- PTX clamps a count, but ptxas 13.0 forgets to where it folds a shift by 64.
    local function shift(op, n)
      local shifted = b:shift(op, x, b:bitwise("and", n, b:int(63)))
      return b:select(b:below(n, b:int(64)), shifted, zero)
    end
    local backwards = node.args[2].type.unsigned and b:bool(false)
      or b:less(count, zero)
    if backwards.value == false then return shift(ops[1], count) end
    return b:select(
      backwards,
      shift(ops[2], b:sub(zero, count)),
      shift(ops[1], count)
    )
  end
end

---Truncating division. Most operands of 64 bits would fit in 32, where it is
---several times faster.
---@param op "div"|"rem"
---@param x cudagrid.Value
---@param y cudagrid.Value
---@param unsigned? boolean
---@return cudagrid.Value
function Lowering:divide(op, x, y, unsigned)
  local b = self.b
  local function wide()
    return b:divide(op, x, y, unsigned)
  end
  if y.value or b.is_u32(x) and b.is_u32(y) or b.is_i32(x) and b.is_i32(y) then
    return wide()
  end
  local high = b:shift("shr", b:bitwise("or", x, y), b:int(32))
  local result = b:choose(b:equal(high, b:int(0)), function()
    return b:divide(op, b:wrap(x, 32, true), b:wrap(y, 32, true))
  end, wide)
  return x.lo >= 0
      and y.lo >= 0
      and b:assume(result, 0, op == "div" and x.hi or y.hi)
    or result
end

---@param op "div"|"rem"
---@param x cudagrid.Value
---@param y cudagrid.Value
---@param unsigned? boolean
---@return cudagrid.Value
function Lowering:floor_divide(op, x, y, unsigned)
  local b, zero = self.b, self.b:int(0)
  local folded = not unsigned
    and x.value
    and y.value
    and number.fold(op == "div" and "//" or "%", x.value, y.value, true)
  if folded then return b:int(folded) end
  if unsigned or x.lo >= 0 and y.lo >= 0 then
    return self:divide(op, x, y, unsigned)
  end
  local shifted = y.value and b:by_power(op, x, y.value, "sar")
  if shifted then return shifted end
  local quotient = op == "div" and self:divide("div", x, y)
  local rest = quotient and b:sub(x, b:mul(quotient, y))
    or self:divide("rem", x, y)
  local most = math.max(-y.lo, y.hi) - 1
  rest = b:assume(rest, -most, most)
  local over = b:select(b:less(y, zero), b:less(zero, rest), b:less(rest, zero))
  if quotient then return b:select(over, b:offset(quotient, -1), quotient) end
  return b:assume(
    b:select(over, b:add(rest, y), rest),
    math.min(y.lo + 1, 0),
    math.max(y.hi - 1, 0)
  )
end

for operator, op in pairs { ["//"] = "div", ["%"] = "rem", fmod = "rem" } do
  integer[operator] = function(low, node, x, y)
    local b, zero = low.b, low.b:int(0)
    low:check(b:invert(b:equal(y, zero)), node.at, "integer division by zero")
    if y == zero then return zero end
    local divide = operator == "fmod" and low.divide or low.floor_divide
    return divide(low, op, x, y, node.type == types.u64)
  end
end

local SYMBOLS = { add = "+", sub = "-", mul = "*", div = "/" }

---@param op string
---@param x cudagrid.Value
---@param y? cudagrid.Value
---@param z? cudagrid.Value
---@return cudagrid.Value
function Lowering:float_operation(op, x, y, z)
  local known = x.type == "f64" and SYMBOLS[op] and x.value and y and y.value
  local folded = known and number.fold(SYMBOLS[op], x.value, known, false)
  return folded and self.b:float("f64", folded)
    or self.b:pure(op, x.type, { x, y, z })
end

---A call into the math library. It is pinned where it stands, since a pure
---value might be computed on paths that do not need it.
---@param name string
---@param x cudagrid.Value
---@param y? cudagrid.Value
---@return cudagrid.Value
function Lowering:call(name, x, y)
  local call = self.b:pin("call", x.type, { x, y })
  call.name = name .. "_" .. x.type
  return call
end

-- The second result of frexp is the library's only integer.
function rules.exponent(low, node)
  local x = node.args[1]
  local call = low:call("exponent", low:as(x, types[x.type.machine]))
  call.type, call.lo, call.hi = "int", -node.size, node.size
  return call
end

-- The library takes an exponent of 32 bits, so a larger one is clamped, and still gives
-- 0 or infinity. One that is held as a float, as from math.floor, may even be infinite.
function float.ldexp(low, node, x)
  local b, given = low.b, node.exponent
  if given.op == "rounded" or given.type == types.big then
    local whole = given.op == "rounded" and low:value(given.args[1])
      or low:as(given, types.f64)
    return low:call("ldexp", x, low:to_integer(whole, types.i32))
  end
  local n, most = low:value(given), b:int(2 ^ 31 - 1)
  if given.type == types.u64 then n = b:select(b:below(n, most), n, most) end
  n = b:extreme("min", b:extreme("max", n, b:int(-2 ^ 31)), most)
  return low:call("ldexp", x, n)
end

float["/"] = function(low, _, x, y)
  if y.value and y.value < 2 ^ 64 and low.b.power_of(y.value) then
    return low:float_operation("mul", x, low.b:float(x.type, 1 / y.value))
  end
  return x.value == 1 and low:float_operation("rcp", y)
    or low:float_operation("div", x, y)
end

float["//"] = function(low, node, x, y)
  if node.type == types.big then
    local zero = low:compare_floats("==", y, low.b:float(y.type, 0))
    low:check(low.b:invert(zero), node.at, "integer division by zero")
  end
  return low:float_operation("floor", float["/"](low, node, x, y))
end

-- This is `%` before Lua 5.3.
function float.floored(low, node, x, y)
  local times = low:float_operation("floor", float["/"](low, node, x, y))
  return low:float_operation("sub", x, low:float_operation("mul", times, y))
end

float["%"] = function(low, _, x, y)
  local b, zero, rest = low.b, low.b:float(x.type, 0), low:call("fmod", x, y)
  local over = b:select(
    b:test("lt", y, zero),
    b:test("lt", zero, rest),
    b:test("lt", rest, zero)
  )
  return b:select(over, low:float_operation("add", rest, y), rest)
end

float["^"] = function(low, _, x, y)
  if x.type == "f64" and x.value and y.value then
    return low.b:float("f64", x.value ^ y.value)
  end
  return low:call("pow", x, y)
end

function float.negate(low, _, x)
  return x.value and low.b:float(x.type, -x.value)
    or low:float_operation("neg", x)
end

function float.fractional(low, _, x, whole)
  local b = low.b -- The fractional part of an infinity is 0.
  return b:select(
    b:test("eq", x, whole),
    b:float(x.type, 0),
    low:float_operation("sub", x, whole)
  )
end

local PLAIN = [[abs sqrt rsqrt floor ceil round trunc fma rough_reciprocal
  rough_rsqrt rough_exp2]]
for name in PLAIN:gmatch("%S+") do
  float[name] = function(low, _, x, y, z)
    return low:float_operation(name, x, y, z)
  end
end

---An operation's result, computed in f32 or in f64.
---@param node cudagrid.Node
---@param type cudagrid.Type
---@return cudagrid.Value
function Lowering:compute(node, type)
  local fma_args, operands = type == types.f32 and node.fma_args, {}
  for i, arg in ipairs(fma_args or node.args) do
    operands[i] = self:as(arg, type)
    if fma_args and i == node.negated then
      operands[i] = self:float_operation("neg", operands[i])
    end
  end
  local x, y, z = operands[1], operands[2], operands[3]
  local operation = float[fma_args and "fma" or node.operator]
  return operation and operation(self, node, x, y, z)
    or self:call(node.operator, x, y)
end

---Gives a sum or a difference with a u64 the digits that rounding the u64 lost. A
---plain argument cannot stay an integer there, since the result may be negative.
---@param node cudagrid.Node
---@param result cudagrid.Value
---@return cudagrid.Value
function Lowering:restore_digits(node, result)
  local b, is_sum = self.b, node.operator == "+"
  for side, arg in ipairs((is_sum or node.operator == "-") and node.args or {}) do
    if arg.op == "convert" and arg.args[1].type == types.u64 then
      local rounded = self:to_integer(self:value(arg), types.u64)
      local lost = b:wrap(b:sub(self:value(arg.args[1]), rounded), 32)
      local op = (is_sum or side == 1) and "add" or "sub"
      result = self:float_operation(op, result, self:to_float(lost, "f64"))
    end
  end
  return result
end

function rules.operation(low, node)
  local args, type = node.args, node.type
  if type == types.of_short then return low:compute_twin(node) end
  if type == types.of_long then
    return low:restore_digits(node, low:compute(node, type))
  elseif type.machine ~= "int" then
    return low:compute(node, type)
  end
  local x = low:value(args[1])
  local result =
    integer[node.operator](low, node, x, args[2] and low:value(args[2]))
  return type == types.u32 and low.b:wrap(result, 32, true) or result
end

function rules.popcount(low, node)
  local bits = node.args[1].type.bits --[[@as integer]]
  local x = low.b:wrap(low:value(node.args[1]), bits, true)
  return low.b:pure(node.op, "int", { x }, 0, bits, tostring(bits))
end
rules.leading_zeros = rules.popcount
