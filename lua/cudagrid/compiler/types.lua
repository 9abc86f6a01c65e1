-- The types of the kernel language, and how they combine.
--
-- An element's type is strong: i32, u32, i64, u64, f32 or f64. `int` and
-- `float` are weak; they are computed in 64 bits, and yield to a strong type. A
-- literal integer has a narrower weak type, which shows what it fits in.
--
-- An i32 is computed in 64 bits too. Its width only matters where bits are
-- counted or reinterpreted, and as the dtype of a result.
--
-- Signed integers and weak floats remember the `data` that they come from: only
-- typed scalars (SCALAR), also elements of 8 or 16 bits (SHORT), or also longer
-- ones (LONG). That decides how a float is computed on its way to an f32; see
-- lower/twin.lua.
--
-- `big` is a weak integer that is held as a float; typer/floats.lua tells why.
local abi = require "cudagrid.abi"

---@class cudagrid.Type
---@field kind "integer"|"float"|"boolean"|"nil"|"string"|"function"|"array"|"table"|"tile"
---@field name string
---@field weak? boolean
---@field bits? integer
---@field unsigned? boolean
---@field data? integer SCALAR, SHORT or LONG.
---@field literal? boolean It is one of the narrow weak types of literal integers.
---@field lo? number An integer type that fits 32 bits has this least value,
---@field hi? number and this greatest one.
---@field machine? "int"|"f32"|"f64"|"bool" How it is computed.
---@field dtype? string An array has this and the next two.
---@field rank? integer
---@field space? "global"|"shared"|"local"
---@field rows? number A tile has a dtype and these two.
---@field columns? number
---@field length? integer A table has this and all that follow.
---@field item? cudagrid.Slot
---@field fields? table<string, cudagrid.Slot>
---@field keys? string[]
---@field key? string Is equal for two tables that may stand for one another.
---@field statics? table<string, cudagrid.Node> The fields that are known when compiling.
---@field meta? cudagrid.Node Its metatable; see typer/class.lua.
---@field class? cudagrid.CapturedClass The captured class that it is.
---@field members? table<string, cudagrid.Syntax> The members of that class.
---@field mutable? boolean
---@field frozen? string The name of the captured table that it copies.
---@field same? cudagrid.Type The type that it was merged into; see types.find.

---@type table<string, any>
local types = { MAX_ITEMS = 1024, SCALAR = 1, SHORT = 2, LONG = 3 }

local I32, U32 = { -2 ^ 31, 2 ^ 31 - 1 }, { 0, 2 ^ 32 - 1 }

---@param name string
---@param bits integer
---@param range? number[]
---@param data? integer An integer that comes from no data is weak.
---@return cudagrid.Type
local function integer(name, bits, range, data)
  local type = { kind = "integer", name = name, machine = "int", bits = bits }
  type.data, type.weak, type.unsigned = data, not data, name:sub(1, 1) == "u"
  if range then
    type.lo, type.hi, type.literal = range[1], range[2], type.weak
  end
  return type
end

types.natural = integer("integer", 64, { 0, 2 ^ 31 - 1 })
types.negative = integer("integer", 64, I32)
types.large = integer("integer", 64, U32)
types.int = integer("integer", 64)
types.big = integer("integer", 64)
types.big.machine = "f64"
types.u32 = integer("u32", 32, U32, types.LONG)
types.u64 = integer("u64", 64, nil, types.LONG)
types.f32 = { kind = "float", name = "f32", machine = "f32" }
types.f64 = { kind = "float", name = "f64", machine = "f64" }
types.float = { kind = "float", name = "float", machine = "f64", weak = true }
types.bool = { kind = "boolean", name = "boolean", machine = "bool" }
types.none = { kind = "nil", name = "nil" }
types.string = { kind = "string", name = "string" }
types.func = { kind = "function", name = "function" }

---The types of signed integer data, as `signed[bits][data]`.
---@type table<integer, cudagrid.Type[]>
types.signed = { [32] = {}, [64] = {} }
local FLOATS = { [0] = types.float } -- the weak floats, by their data
for data = types.SCALAR, types.LONG do
  types.signed[32][data] = integer("i32", 32, I32, data)
  types.signed[64][data] = integer("i64", 64, nil, data)
  FLOATS[data] = {
    kind = "float",
    name = "float",
    machine = "f64",
    weak = true,
    data = data,
  }
end
types.i32 = types.signed[32][types.LONG]
types.i64 = types.signed[64][types.LONG]
types.of_short, types.of_long = FLOATS[types.SHORT], FLOATS[types.LONG]

---Each dtype's bytes, and the type that its elements load as. A complex element loads
---as two of that type, and `part` is their dtype.
---@type table<string, { size: integer, type: cudagrid.Type, unsigned: boolean, part: string? }>
types.dtypes = {}
for dtype, info in pairs(abi.dtypes) do
  local part = info.kind == "c" and ("f%d"):format(4 * info.size) or nil
  types.dtypes[dtype] = {
    size = info.size,
    part = part,
    type = types[part or dtype]
      or info.kind == "f" and types.f32
      or types.signed[32][types.SHORT],
    unsigned = info.kind == "u",
  }
end

---The dtype of a number or a boolean. A weak number has that in which it is computed.
---@param type cudagrid.Type
---@return string
function types.dtype_of(type)
  if type.kind ~= "integer" then return type.machine end
  return type.weak and "i64" or type.name
end

---@param n number
---@return cudagrid.Type
function types.of_literal(n)
  if n < -2 ^ 31 or n >= 2 ^ 32 then return types.int end
  return n < 0 and types.negative or n < 2 ^ 31 and types.natural or types.large
end

local arrays = {}

---@param dtype string
---@param rank integer
---@param space string
---@return cudagrid.Type
function types.array(dtype, rank, space)
  local name = ("%s%s array of rank %d"):format(
    space == "global" and "" or space .. " ",
    dtype,
    rank
  )
  arrays[name] = arrays[name]
    or { kind = "array", name = name, dtype = dtype, rank = rank, space = space }
  return arrays[name]
end

local tiles = {}

---@param dtype string
---@param rows number
---@param columns number
---@return cudagrid.Type
function types.tile(dtype, rows, columns)
  local name = ("%s tile of %dx%d"):format(dtype, rows, columns)
  tiles[name] = tiles[name]
    or {
      kind = "tile",
      name = name,
      dtype = dtype,
      rows = rows,
      columns = columns,
    }
  return tiles[name]
end

---The table type or slot that x has been merged into, as in union-find.
---@param x any
---@return any
function types.find(x)
  while x.same do
    x = x.same
  end
  return x
end

---@param type cudagrid.Type
---@return boolean
function types.is_number(type)
  return type.kind == "integer" or type.kind == "float"
end

---@param type cudagrid.Type
---@return boolean?
function types.is_weak_float(type)
  return type.weak and type.kind == "float"
end

---Whether it is an integer that comes from an element or a typed scalar.
---@param type cudagrid.Type
---@return boolean
function types.is_integer_data(type)
  return type.kind == "integer" and not type.weak
end

---@param type cudagrid.Type
---@return string
function types.describe(type)
  if type.kind == "nil" then return "nil" end
  if type.meta and type.meta.is_complex then return "a complex value" end
  local vowel = type.name:find("^i") or type.name:find("^f%d")
  return (vowel and "an " or "a ") .. type.name
end

---@param a cudagrid.Type
---@param b cudagrid.Type
---@return cudagrid.Type
local function join_integers(a, b)
  if b.literal and a.lo and a.lo <= b.lo and b.hi <= a.hi then return a end
  if a.literal and b.lo and b.lo <= a.lo and a.hi <= b.hi then return b end
  if a.weak and b.weak then
    return (a == types.big or b == types.big) and types.big or types.int
  end
  if a == types.u64 or b == types.u64 then return types.u64 end
  local bits = a.name == "i32" and b.name == "i32" and 32 or 64
  return types.signed[bits][math.max(a.data or 0, b.data or 0)]
end

---The type that holds the numbers of both types.
---@param a cudagrid.Type
---@param b cudagrid.Type
---@return cudagrid.Type
function types.join(a, b)
  if a == b then return a end
  if a.kind == "integer" and b.kind == "integer" then
    return join_integers(a, b)
  end
  if a == types.f64 or b == types.f64 then return types.f64 end
  if a == types.f32 or b == types.f32 then return types.f32 end
  return FLOATS[math.max(a.data or 0, b.data or 0)]
end

---The type of a result computed from this type: a literal's widens to `int`.
---@param type cudagrid.Type
---@return cudagrid.Type
function types.computed(type)
  return type.weak and type.kind == "integer" and types.int or type
end

return types
