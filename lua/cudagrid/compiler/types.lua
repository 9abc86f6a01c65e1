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
---@field kind "integer"|"float"|"boolean"|"nil"|"string"|"function"|"array"|"table"
---@field name string
---@field weak? boolean
---@field bits? integer
---@field unsigned? boolean
---@field data? integer SCALAR, SHORT or LONG.
---@field fits? table<string, boolean> The 32-bit types that hold a literal.
---@field machine? "int"|"f32"|"f64"|"bool" How it is computed.
---@field dtype? string An array has this and the next two.
---@field rank? integer
---@field space? "global"|"shared"|"local"
---@field length? integer A table has this and all that follow.
---@field item? cudagrid.Slot
---@field fields? table<string, cudagrid.Slot>
---@field keys? string[]
---@field mutable? boolean
---@field frozen? string The name of the captured table that it copies.
---@field same? cudagrid.Type The type that it was merged into; see types.find.

---@type table<string, any>
local types = { MAX_ITEMS = 1024, SCALAR = 1, SHORT = 2, LONG = 3 }

---@param name string
---@param type table
local function define(name, type)
  type.name = type.name or name
  type.machine = type.machine or type.kind == "integer" and "int" or nil
  types[name] = type
end

---@param fits? table<string, boolean>
---@return table
local function weak_integer(fits)
  return {
    kind = "integer",
    name = "integer",
    weak = true,
    bits = 64,
    fits = fits,
  }
end

---@param data? integer
---@return table
local function weak_float(data)
  return {
    kind = "float",
    name = "float",
    weak = true,
    machine = "f64",
    data = data,
  }
end

define("natural", weak_integer { i32 = true, u32 = true })
define("negative", weak_integer { i32 = true })
define("large", weak_integer { u32 = true })
define("int", weak_integer())
define("big", {
  kind = "integer",
  name = "integer",
  weak = true,
  bits = 64,
  machine = "f64",
})
define("float", weak_float())
define("of_scalar", weak_float(types.SCALAR))
define("of_short", weak_float(types.SHORT))
define("of_long", weak_float(types.LONG))
define(
  "u32",
  { kind = "integer", bits = 32, data = types.LONG, unsigned = true }
)
define(
  "u64",
  { kind = "integer", bits = 64, data = types.LONG, unsigned = true }
)
define("f32", { kind = "float", machine = "f32" })
define("f64", { kind = "float", machine = "f64" })
define("bool", { kind = "boolean", name = "boolean", machine = "bool" })
define("none", { kind = "nil", name = "nil" })
define("string", { kind = "string" })
define("func", { kind = "function", name = "function" })

local FLOATS =
  { [0] = types.float, types.of_scalar, types.of_short, types.of_long }

---The types of signed integer data, as `signed[bits][data]`.
---@type table<integer, cudagrid.Type[]>
types.signed = { [32] = {}, [64] = {} }
for bits, list in pairs(types.signed) do
  for data = types.SCALAR, types.LONG do
    list[data] = {
      kind = "integer",
      name = "i" .. bits,
      machine = "int",
      bits = bits,
      data = data,
    }
  end
  types["i" .. bits] = list[types.LONG]
end

---Each dtype's bytes, and the type that its elements load as.
---@type table<string, { size: integer, type: cudagrid.Type, unsigned: boolean }>
types.dtypes = {}
for dtype, info in pairs(abi.dtypes) do
  types.dtypes[dtype] = {
    size = info.size,
    type = types[dtype]
      or info.kind == "f" and types.f32
      or types.signed[32][types.SHORT],
    unsigned = info.kind == "u",
  }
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
  return (type.name:find("^[if]%d") or type.name:find("^i"))
      and "an " .. type.name
    or "a " .. type.name
end

---@param a cudagrid.Type
---@param b cudagrid.Type
---@return cudagrid.Type
local function join_integers(a, b)
  if a == types.natural or b.fits and b.fits[a.name] then
    return a == types.natural and b or a
  end
  if b == types.natural or a.fits and a.fits[b.name] then
    return b == types.natural and a or b
  end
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
