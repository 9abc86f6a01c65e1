-- Lowers conversions: between types, and to and from what memory holds for a dtype.
local abi = require "cudagrid.abi"
local number = require "cudagrid.compiler.number"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"
local rules = Lowering.rules

---Whether an f64 holds every value that an integer can have.
---@param v cudagrid.Value
---@param unsigned boolean
---@return boolean
local function fits_f64(v, unsigned)
  return v.lo >= (unsigned and 0 or -number.EXACT) and v.hi <= number.EXACT
end

---@param v cudagrid.Value
---@param machine string
---@param unsigned? boolean
---@return cudagrid.Value
function Lowering:to_float(v, machine, unsigned)
  local b = self.b
  if v.type == machine then return v end
  if v.single then return v.single end -- the binding has converted it
  if v.value and v.type ~= "f32" and not (unsigned and v.value < 0) then
    return b:float(machine, v.value)
  end
  return b:pure("convert", machine, { v }, nil, nil, unsigned and "u" or "s")
end

---Truncates a float to an integer, which saturates at the ends of its type.
---@param v cudagrid.Value
---@param type cudagrid.Type
---@return cudagrid.Value
function Lowering:to_integer(v, type)
  local form = (type.unsigned and "u" or "s") .. type.bits
  local whole = v.type == "f64"
    and v.value
    and v.value % 1 == 0
    and form == "s64"
  if whole and math.abs(v.value) < number.EXACT then
    return self.b:int(v.value)
  end
  return self.b:pure("truncate", "int", { v }, type.lo, type.hi, form)
end

---@param v cudagrid.Value
---@param at cudagrid.Token
---@param what string
---@return cudagrid.Value
function Lowering:whole(v, at, what)
  local b, integer = self.b, self:to_integer(v, types.int)
  if integer.value then return integer end
  local same = b:test("eq", self:to_float(integer, v.type), v)
  local ok = b:connect("and", same, b:test("lt", v, b:float(v.type, 2 ^ 63)))
  local text = "%s must be a whole number that fits 64 bits, got %s"
  self:check(ok, at, text:format(what, abi.holes.float), { v })
  return integer
end

---A node's lowered value, converted to a type that is at least as wide as its own.
---@param node cudagrid.Node
---@param type? cudagrid.Type
---@return any
function Lowering:as(node, type)
  local floats = type and (type.machine == "f32" or type.machine == "f64")
  if not (type and floats and node.type.machine) then
    return self:value(node)
  elseif type == types.of_short then
    return self:twin(node)
  elseif type == types.f32 and node.type == types.of_short then
    return self:twin(node).single
  elseif node.op == "rounded" then
    local float = self:value(node.args[1]) -- adding zero leaves no negative one
    return self:to_float(
      self:float_operation("add", float, self.b:float(float.type, 0)),
      type.machine
    )
  elseif node.type == types.big then
    local float = node.float and self.b:float("f64", node.float)
      or self.held[node]
    return self:to_float(float, type.machine)
  end
  return self:to_float(self:value(node), type.machine, node.type == types.u64)
end

---Like `as`, for a place where Lua would have kept an integer as it is. If a
---float holds the integer here, the thread fails unless all its digits survive.
---@param node cudagrid.Node
---@param type? cudagrid.Type
---@param holder string What the message calls that place.
---@return any
function Lowering:exactly(node, type, holder)
  local held, b = self:as(node, type), self.b
  if
    not (
      type
      and types.is_weak_float(type)
      and types.is_integer_data(node.type)
    )
  then
    return held
  end
  local v, float = self:value(node), held.double or held
  local unsigned = node.type == types.u64
  if not fits_f64(v, unsigned) then
    local back = self:to_integer(float, unsigned and types.u64 or types.int)
    local fits =
      b:test("lt", float, b:float("f64", unsigned and 2 ^ 64 or 2 ^ 63))
    local text = "%s may also be a float, and no float is exactly %s; keep to "
      .. "integers, as with math.maxinteger, or round it with cg.f64"
    text = text:format(holder, abi.holes[unsigned and "unsigned" or "signed"])
    self:check(b:connect("and", b:equal(back, v), fits), b.at, text, { v })
  end
  return held
end

---@param v cudagrid.Value
---@param machine string
---@return cudagrid.Value
function Lowering:bitcast(v, machine)
  if v.type == machine then return v end
  local word = v.type == "f32" and types.u32 or types.int
  return self.b:pure("bitcast", machine, { v }, word.lo, word.hi)
end

---A float's bits as a bf16. An f64 is first rounded to odd in 32 bits, so that
---the result is as if it were rounded only once.
---@param v cudagrid.Value
---@return cudagrid.Value
function Lowering:to_bfloat(v)
  local b, single = self.b, v
  if v.type == "f32" and self.signature.sm >= 80 then
    return b:pure("to_bfloats", "int", { b:float("f32", 0), v }, 0, 0xFFFF)
  end
  local zero, one, sixteen = b:int(0), b:int(1), b:int(16)
  if v.type == "f64" then
    single = b:pure("convert", "f32", { v }, nil, nil, "z")
  end
  local bits = self:bitcast(single, "int")
  if v.type == "f64" then
    local exact = b:test("eq", self:to_float(single, "f64"), v)
    bits = b:bitwise("or", bits, b:select(exact, zero, one))
  end
  local odd = b:bitwise("and", b:shift("shr", bits, sixteen), one)
  local rounded = b:wrap(b:add(b:offset(bits, 0x7FFF), odd), 32, true)
  return b:select(
    b:test("eq", v, v),
    b:shift("shr", rounded, sixteen),
    b:int(0x7FFF)
  )
end

---An integer as an f64 that rounds to 16 bits as the integer itself would. Past
---2^53, its low bits shrink to one that only tells whether any of them was set.
---@param v cudagrid.Value
---@param unsigned boolean
---@return cudagrid.Value
function Lowering:to_sticky_float(v, unsigned)
  local b, low_bits = self.b, self.b:int(2047)
  if fits_f64(v, unsigned) then return self:to_float(v, "f64", unsigned) end
  local carried =
    b:bitwise("or", v, b:add(b:bitwise("and", v, low_bits), low_bits))
  local short = b:bitwise("and", carried, b:int(-2048))
  local fits = b:below(unsigned and v or b:offset(v, 2 ^ 51), b:int(2 ^ 52))
  return self:to_float(b:select(fits, v, short), "f64", unsigned)
end

---What memory holds for a value: a float of 32 or 64 bits, or else an integer
---of which only the low bits count.
---@param node cudagrid.Node
---@param dtype string
---@return cudagrid.Value
function Lowering:encode(node, dtype)
  local b = self.b
  if dtype == "bool" then
    return b:select(self:value(node), b:int(1), b:int(0))
  end
  if dtype ~= "f16" and dtype ~= "bf16" then
    return self:as(node, types.dtypes[dtype].type)
  end
  local single = node.type == types.f32 or node.type == types.of_short
  local v = node.type.machine == "int"
      and node.op ~= "rounded"
      and self:to_sticky_float(self:value(node), node.type == types.u64)
    or self:as(node, single and types.f32 or types.f64)
  if dtype == "bf16" then return self:to_bfloat(v) end
  return b:pure("to_half", "int", { v }, 0, 0xFFFF)
end

---@param raw cudagrid.Value
---@param dtype string
---@return cudagrid.Value
function Lowering:decode(raw, dtype)
  local b, info = self.b, types.dtypes[dtype]
  if dtype == "bool" then
    return b:invert(b:equal(b:wrap(raw, 8, true), b:int(0)))
  elseif dtype == "f16" then
    return b:pure("from_half", "f32", { raw })
  elseif dtype == "bf16" then
    return self:bitcast(b:shift("shl", raw, b:int(16)), "f32")
  elseif info.type.kind == "float" then
    return self:bitcast(raw, info.type.machine)
  end
  return b:wrap(raw, 8 * info.size, info.unsigned)
end

function rules.convert(low, node)
  if node.kept then
    return low:exactly(node.args[1], node.type, "this value")
  end
  return low:as(node.args[1], node.type)
end

function rules.whole(low, node)
  return low:whole(low:value(node.args[1]), node.at, node.what)
end

function rules.rounded() end

function rules.cast(low, node)
  local from, type, dtype, b = node.args[1], node.type, node.dtype, low.b
  if from.type == types.bool then
    if dtype == "bool" then return low:value(from) end
    local bit = low:encode(from, "bool")
    return type.kind == "float" and low:to_float(bit, type.machine) or bit
  elseif
    dtype == "bf16"
    and from.type == types.f32
    and low.signature.sm >= 80
  then
    return b:pure("to_bfloats", "f32", { low:value(from), b:float("f32", 0) })
  elseif type.kind == "float" then
    return low:decode(low:encode(from, dtype), dtype)
  elseif type.kind == "integer" then
    local v = low:value(from)
    return low:decode(v.type == "int" and v or low:to_integer(v, type), dtype)
  end
  local v = low:as(from, from.type == types.big and types.f64 or nil)
  local is_zero = v.type == "int" and b:equal(v, b:int(0))
    or b:test("eq", v, b:float(v.type, 0))
  return b:invert(is_zero)
end

function rules.bitcast(low, node)
  return low:decode(low:bitcast(low:value(node.args[1]), "int"), node.type.name)
end

---@param digits string
---@return cudagrid.Value
function Lowering:wide(digits)
  local negative = digits:find("^0x[89A-F]")
  local lo, hi = negative and -2 ^ 63 or 2 ^ 52, negative and -2 ^ 52 or 2 ^ 63
  return self.b:pure("wide", "int", {}, lo, hi, digits)
end

function rules.wide(low, node)
  return low:wide(node.digits)
end

function rules.scalar(low, node)
  local value, digits = number.from_halves(node.high, node.low)
  return low:decode(
    value and low.b:int(value) or low:wide(digits or ""),
    node.dtype
  )
end
