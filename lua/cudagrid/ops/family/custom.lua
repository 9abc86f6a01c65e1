-- cg.elementwise and cg.reduction, which make custom operations. They run a user's
-- functions in the same skeletons as the built-in operations.
local abi = require "cudagrid.abi"
local arithmetic = require "cudagrid.ops.family.arithmetic"
local code = require "cudagrid.ops.recipe.code"
local compile = require "cudagrid.kernel.compile"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local kit = require "cudagrid.ops.skeleton.kit"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local reduction = require "cudagrid.ops.family.reduction"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local custom = {}

local ANY_COUNT = -1
local WEIGHT = 20 -- A user's function is taken to have this many instructions.

---A user's function.
---@class cudagrid.Custom: cudagrid.Code
---@field name string
---@field definition cudagrid.Definition

---@param f any
---@param what string
---@param settings table
---@return cudagrid.Custom
local function define(f, what, settings)
  if type(f) ~= "function" and type(f) ~= "string" then
    core.refuse(f, what, "a function or its source")
  end
  local env = option.typed(settings, "env", "table")
  local own = core.is_c(f)
      and compile.define("function(...) return f(...) end", { env = { f = f } })
    or compile.define(f, { env = env })
  if
    own.needs_shape
    or own.collective
    or own.shared
    or own.thread_idx + own.block_idx > 0
  then
    core.raise(
      what .. " sees only elements, and not threads; for those, use cg.kernel"
    )
  end
  own.name = own.syntax.name or what
  local users = code.users(own) --[[@as cudagrid.Custom]]
  users.name = own.name
  return users
end

---Gives the dtype that f returns for such operands. As in arithmetic, a plain number
---takes on the dtype of what it meets.
---@param f cudagrid.Custom
---@param operands { dtype: string?, class: string? }[]
---@return string dtype, table<integer, true> integers The plain numbers that f uses as integers.
local function result_of(f, operands)
  local signature = { small = true }
  for i, v in ipairs(operands) do
    signature[i] = {
      form = v.dtype and "element" or "number",
      dtype = v.dtype or "f64",
      bits = v.class ~= "fraction" and 64 or 0,
    }
  end
  local results = compile.ask("results", f, signature)
  local type = results[1]
  if #results ~= 1 or not type.machine then
    core.raise(("'%s' must return one number or boolean"):format(f.name))
  end
  local is_f64 = not type.data and dtype.part(dtype.common(operands)) == "f64"
  local name = type.kind == "boolean" and "bool"
    or not type.weak and type.name
    or type.kind == "integer" and "i64"
    or is_f64 and "f64"
    or "f32"
  return type.kind == "complex" and dtype.complex(name) or name,
    results.integers
end

---@param v cudagrid.View
---@return boolean
local function is_whole(v)
  return v.class ~= nil
    and v.class ~= "boolean"
    and v.class ~= "fraction"
    and v.class ~= "complex"
end

---Gives the operands as f takes them. A plain number stays plain, as it does for a
---kernel. But that would make it a float, so beside an array of integers a whole number
---gets a dtype in which the integers stay exact.
---@param recipe cudagrid.Recipe
---@param f cudagrid.Custom
---@return cudagrid.View[] operands, string result The dtype that f gives for them.
local function operands_of(recipe, f)
  local plain, typed, whole = {}, {}, nil
  local common = dtype.common(recipe.operands)
  for _, v in ipairs(recipe.operands) do
    if v.dtype and not dtype.is_inexact(v.dtype) then
      whole = dtype.computed(dtype.part(common)):gsub("f32", "i64")
    end
  end
  for i, v in ipairs(recipe.operands) do
    plain[i] = v.class == "boolean" and view.as(v, "bool")
      or v.class == "complex" and view.as(v, common)
      or v
    typed[i] = whole and is_whole(v) and view.as(v, whole) or plain[i]
  end
  local result, used_whole = result_of(f, typed)
  recipe.custom = true
  for i, v in ipairs(typed) do -- The steps refuse a plain number that f cannot take.
    local may_not_fit = used_whole[i] and v.class or v.needs == "i64" and "huge"
    recipe.at_once = recipe.at_once
      or may_not_fit == "fraction"
      or may_not_fit == "huge"
  end
  if whole == "f64" then -- An f64 would round any 64-bit integer that it meets.
    local _, integers = result_of(f, plain)
    for i, v in ipairs(plain) do
      if integers[i] and is_whole(v) then typed[i] = view.as(v, "i64") end
    end
  end
  return typed, result
end

---@param f function
---@param MESSAGE string
---@param site integer
---@return integer
local function fitting(f, MESSAGE, site, ...)
  local result = f(...)
  assert(result == cg.i32(result), MESSAGE, site, result)
  return result
end

---Adds the check of the built-in operations: an i32 result fails if a plain number
---pushes it out of range.
---@param recipe cudagrid.Recipe
---@param f cudagrid.Custom
---@param operands cudagrid.View[] The caller's line is inserted as the first.
---@return cudagrid.Code
local function without_overflow(recipe, f, operands)
  local out, has_number = recipe.operands.out, false
  for _, v in ipairs(recipe.operands) do
    has_number = has_number or is_whole(v)
  end
  if not has_number or out and out.dtype ~= "i32" then return f end
  local text =
    "%s'%s' gave %s, which overflows i32; give it a wider dtype or out"
  table.insert(operands, 1, recipe:site())
  local name = f.name:gsub("%c", " ")
  return code.bind(
    fitting,
    f,
    text:format(abi.holes.site, name, abi.holes.signed)
  )
end

---Wraps an operation, so that each call first checks that no captured value has
---changed.
---@param run function
---@param first cudagrid.Definition
---@param second? cudagrid.Definition
---@return function
local function checked(run, first, second)
  if not (first.find_change or second and second.find_change) then
    return run
  end
  return function(...)
    compile.check(first)
    if second then compile.check(second) end
    return (run(...))
  end
end

---Floats of 16 bits are computed in f32, but the result gets the operands' dtype again.
---@param name string
---@param operands cudagrid.View[]
---@return string
local function narrowed(name, operands)
  local common = dtype.common(operands)
  return name == "f32" and dtype.computed(common) == name and common or name
end

---Refuses the option `dtype` if it would drop the imaginary parts of a result.
---@param recipe cudagrid.Recipe
---@param name string The dtype that a user's function gives.
---@param wanted? string
local function keep_imaginary(recipe, name, wanted)
  if wanted and dtype.drops_imaginary(name, wanted) then
    recipe:refuse(
      "gives %s, which the dtype %s cannot hold; take the .re, or cg.abs",
      name,
      wanted
    )
  end
end

---@param f function|string
---@param given? { env: table?, dtype: string? }
---@return function
function custom.elementwise(f, given, ...)
  local settings = option.read(given, "env dtype", ...)
  local wanted = core.dtype { dtype = settings.dtype }
  local own = define(f, "elementwise", settings)
  local run = operation(own.name, ANY_COUNT, function(recipe, options)
    option.read(options, "out")
    local operands, result = operands_of(recipe, own)
    keep_imaginary(recipe, result, wanted)
    local each = wanted and code.bind(kit.cast, own, wanted)
      or result == "i32" and without_overflow(recipe, own, operands)
      or own
    arithmetic.apply(
      recipe,
      each,
      operands,
      wanted or narrowed(result, recipe.operands),
      WEIGHT
    )
  end)
  return checked(run, own.definition)
end

---@param map function
---@param STATE string
---@return any
local function read(map, STATE, _, ...)
  return cg.cast(map(...), STATE)
end

---Gives the dtype of a reduction's state. Integers are combined in 64 bits, and other
---values in the dtype that `combine` returns.
---@param name string The dtype that `map` returns.
---@param combine cudagrid.Custom
---@param identity number|boolean
---@return string
local function state_of(name, combine, identity)
  if type(identity) == "boolean" then return "bool" end
  if type(identity) == "table" then
    name, identity = dtype.complex(name), 0
  end
  local is_fraction = identity % 1 ~= 0 and math.abs(identity) ~= math.huge
  local state = is_fraction and dtype.float(name)
    or name == "u32" and identity < 0 and "i64"
    or dtype.total(name)
  local operand = { dtype = state }
  return dtype.promote(state, result_of(combine, { operand, operand }))
end

---Makes a device function that gives the identity, which must fit the dtype.
---@param identity any
---@param name string
---@return cudagrid.Code
local function constant(identity, name)
  if
    name:find("^[iu]") and (identity == math.huge or identity == -math.huge)
  then
    identity = select(identity < 0 and 1 or 2, dtype.limits(name))
  end
  local fits, scalar = pcall(cg[name], identity)
  if not fits then
    core.raise(
      ("the identity %s does not fit %s"):format(core.describe(identity), name)
    )
  end
  local settings = { env = { identity = scalar } }
  return code.users(compile.define("function() return identity end", settings))
end

---@param given { map: any, combine: any, identity: any, env: table?, dtype: string? }
---@return function
function custom.reduction(given, ...)
  local settings = option.read(given, "map combine identity env dtype", ...)
  local wanted = core.dtype { dtype = settings.dtype }
  local identity, starts = settings.identity, {}
  local f = settings.map == nil and "function(x) return x end" or settings.map
  local map = define(f, "map", settings)
  local combine = define(settings.combine, "combine", settings)
  if
    type(identity) ~= "boolean"
    and getmetatable(identity) ~= core.complex
    and (type(identity) ~= "number" or identity ~= identity)
  then
    core.refuse(identity, "identity", "a number, a boolean or a complex value")
  end
  local run = operation("reduction", ANY_COUNT, function(recipe, options)
    local folding = reduction.read(recipe, options)
    local operands, mapped = operands_of(recipe, map)
    keep_imaginary(recipe, mapped, wanted)
    local name = wanted or state_of(mapped, combine, identity)
    local result, wider =
      wanted or narrowed(name, recipe.operands), recipe.operands.out
    if not wanted and name == "f32" and wider and wider.dtype == "f64" then
      name = "f64"
    end
    local state = name == "bool" and name or dtype.computed(name)
    result_of(combine, { { dtype = state }, { dtype = state } })
    starts[name] = starts[name] or constant(identity, name)
    local r = {
      dtypes = { state },
      start = starts[name],
      read = code.bind(read, map, state),
      combine = code.bind(kit.cast, combine, state),
      finish = code.bind(kit.cast, kit.same, name),
    }
    reduction.fold(recipe, folding, result, name, function()
      return r, operands
    end)
  end)
  return checked(run, map.definition, combine.definition)
end

return custom
