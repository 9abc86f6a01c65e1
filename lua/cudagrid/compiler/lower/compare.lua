-- Lowers comparisons, which go by the exact values of their operands.
local number = require "cudagrid.compiler.number"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"

local MAY_BE_ABS = { abs = true, select = true, phi = true }
local FLOAT = { ["<"] = "lt", ["<="] = "le", ["=="] = "eq" }

---@param b cudagrid.Builder
---@param operator string
---@param x cudagrid.Value
---@param y cudagrid.Value
---@param unsigned? boolean
---@return cudagrid.Value
local function of_integers(b, operator, x, y, unsigned)
  local less = unsigned and b.below or b.less
  if operator == "==" then return b:equal(x, y) end
  return operator == "<" and less(b, x, y) or b:invert(less(b, y, x))
end

---Corrects a result where `beyond` holds: one operand is then outside the range
---of the other's type.
---@param b cudagrid.Builder
---@param operator string
---@param result cudagrid.Value
---@param beyond cudagrid.Value
---@param holds boolean Whether the left operand is then the smaller.
---@return cudagrid.Value
local function unless(b, operator, result, beyond, holds)
  return b:select(beyond, b:bool(holds and operator ~= "=="), result)
end

---@param operator string
---@param x cudagrid.Value
---@param y cudagrid.Value
---@return cudagrid.Value
function Lowering:compare_floats(operator, x, y)
  if x.type == "f64" and x.value and y.value then
    return self.b:bool(number.compare(operator, x.value, y.value))
  end
  local test = self.b:test(FLOAT[operator], x, y)
  -- ptxas 13.0 takes 0 <= abs(y) for true in f32, even of a NaN.
  if
    x.type == "f32"
    and x.value
    and x.value < 2 ^ -126
    and MAY_BE_ABS[y.op]
  then
    return self.b:connect("and", test, self.b:test("eq", y, y))
  end
  return test
end

---Compares an integer with a float. Rounding the integer keeps their order,
---except that it may make a tie, which is then settled in integers.
---@param node cudagrid.Node
---@param side integer Which operand is the integer: 1 or 2.
---@return cudagrid.Value
function Lowering:compare_mixed(node, side)
  local b, operator, type = self.b, node.operator, node.args[side].type
  local single, unsigned =
    node.args[3 - side].type == types.f32, type == types.u64
  local common = single and types.f32 or types.f64
  local floats =
    { self:as(node.args[1], common), self:as(node.args[2], common) }
  local rounded = self:compare_floats(operator, floats[1], floats[2])
  local float, exact = floats[3 - side], single and 2 ^ 24 or number.EXACT
  if node.args[side].op == "rounded" then return rounded end
  local integer = self:value(node.args[side])
  local small = integer.lo > (unsigned and -1 or -exact) and integer.hi < exact
  if small or float.value and math.abs(float.value) < exact then
    return rounded
  end
  type = unsigned and type or b.is_i32(integer) and types.i32 or types.int
  local integers = { integer, integer }
  integers[3 - side] = self:to_integer(float, type)
  local tie = of_integers(b, operator, integers[1], integers[2], unsigned)
  local beyond = 2 ^ (unsigned and 64 or type.bits - 1)
  local top = b:test("le", b:float(float.type, beyond), float)
  tie = unless(b, operator, tie, top, side == 1)
  return b:select(b:test("eq", floats[1], floats[2]), tie, rounded)
end

---Whether an operand compares as a float. A long literal does on a Lua that has
---no integers, but beside integer data it keeps all the digits of its spelling.
---@param node cudagrid.Node
---@param side integer
---@return boolean
local function is_float(node, side)
  local own, other = node.args[side], node.args[3 - side]
  local spelled = own.float
    and types.is_integer_data(other.type)
    and (node.operator == "==" or not own.digits:find("^0x[89A-F]"))
  return own.type.kind == "float" or own.type == types.big and not spelled
end

function Lowering.rules.compare(low, node)
  local b, operator = low.b, node.operator
  local left, right = node.args[1].type, node.args[2].type
  if is_float(node, 1) ~= is_float(node, 2) then
    return low:compare_mixed(node, is_float(node, 1) and 2 or 1)
  elseif is_float(node, 1) then
    local type = left == types.f32 and left or types.f64
    local x, y = low:as(node.args[1], type), low:as(node.args[2], type)
    return low:compare_floats(operator, x, y)
  end
  local x, y = low:value(node.args[1]), low:value(node.args[2])
  if left.kind == "boolean" then return b:select(x, y, b:invert(y)) end
  local unsigned = left == types.u64 or right == types.u64
  local result = of_integers(b, operator, x, y, unsigned)
  local side = left == types.u64 and 2 or 1 -- of the operand beside a u64
  local other = node.args[side]
  -- Equality with a constant goes by bits, so 0xFFFFFFFFFFFFFFFF (-1) names a u64.
  local as_bits = operator == "==" and (other.value or other.op == "wide")
  if not unsigned or other.type.unsigned or as_bits then return result end
  local negative = b:less(side == 1 and x or y, b:int(0))
  return unless(b, operator, result, negative, side == 1)
end

Lowering.rules["not"] = function(low, node)
  return low.b:invert(low:value(node.args[1]))
end
