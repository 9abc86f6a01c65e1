-- The functions that tell about dtypes.
local abi = require "cudagrid.abi"
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"

local cg = core.public
local facts = {}

-- This has the letters of each kind of dtype that the array API standard names.
local KINDS = {
  bool = "bool",
  ["signed integer"] = "i",
  ["unsigned integer"] = "u",
  integral = "i u",
  ["real floating"] = "f",
  ["complex floating"] = "c",
  numeric = "i u f c",
}

---@param given any A dtype, an array or a typed scalar.
---@return string
local function dtype_of(given, ...)
  core.nothing_more(...)
  return core.is_array(given) and given.dtype
    or core.scalar(given)
    or core.dtype(given)
    or core.refuse(given, "the dtype", "a name or an array")
end

---@param from any
---@return boolean
function facts.can_cast(from, ...)
  local to = dtype_of(...)
  return dtype.promote(dtype_of(from), to) == to
end

---@param x number|boolean
---@return string
local function class_of(x)
  if type(x) == "boolean" then return "boolean" end
  if x % 1 ~= 0 or x < -2 ^ 63 or x >= 2 ^ 64 then return "fraction" end
  return x >= 2 ^ 63 and "huge" or "positive"
end

---@param ... any Dtypes, arrays, typed scalars and plain numbers.
---@return string
function facts.result_type(...)
  local operands = { ... }
  for i = 1, math.max(select("#", ...), 1) do
    local x = operands[i]
    local is_plain = type(x) == "number" or type(x) == "boolean"
    operands[i] = is_plain and { class = class_of(x) }
      or getmetatable(x) == core.complex and { class = "complex" }
      or { dtype = dtype_of(x) }
  end
  return dtype.common(operands)
end

---@param given any
---@param kinds string|string[] Each is a kind or a dtype.
---@return boolean
function facts.isdtype(given, kinds, ...)
  local name, found = dtype_of(given, ...), false
  local list = type(kinds) == "table" and kinds or { kinds or false }
  for _, kind in ipairs(list) do
    if not (KINDS[kind] or abi.dtypes[kind]) then
      local wanted = 'a dtype, or "signed integer", "unsigned integer", "integral", '
        .. '"real floating", "complex floating" or "numeric"'
      core.refuse(kind, "the kind", wanted)
    end
    for letter in (KINDS[kind] or ""):gmatch "%S+" do
      found = found or letter == dtype.kind[name]
    end
    found = found or kind == name
  end
  return found
end

---@return cudagrid.FloatInfo
function facts.finfo(...)
  local name = dtype.part(dtype_of(...))
  if dtype.kind[name] ~= "f" then
    argument.refuse("finfo", "is for floats, got %s; use cg.iinfo", name)
  end
  local eps = 2 ^ -abi.dtypes[name].fraction
  local normal = 2 ^ (dtype.least_exponent[name] + abi.dtypes[name].fraction)
  local max = (2 - eps) * (2 / normal)
  local info = {
    dtype = name,
    bits = 8 * dtype.size[name],
    eps = eps,
    max = max,
    min = -max,
    smallest_normal = normal,
  }
  return setmetatable(info, core.plain)
end

---@return cudagrid.IntegerInfo
function facts.iinfo(...)
  local name = dtype_of(...)
  if not name:find "^[iu]" then
    argument.refuse("iinfo", "is for integers, got %s", name)
  end
  local min, max = dtype.limits(name)
  -- Where no Lua number holds the greatest value, a typed scalar does.
  max = type(max) == "number" and math.floor(max)
    or name == "i64" and math.maxinteger
    or cg[name](max)
  local info = {
    dtype = name,
    bits = 8 * dtype.size[name],
    min = math.floor(min --[[@as number]]),
    max = max,
  }
  return setmetatable(info, core.plain)
end

return facts
