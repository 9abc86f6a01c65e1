-- cg.random, cg.normal and cg.seed. This module reads their options, and keeps the Lua
-- state's place in its random sequence. philox.lua has the kernel.
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"

local cg = core.public
local random = {}

---@param recipe cudagrid.Recipe
local function write(recipe, ...)
  require("cudagrid.ops.family.philox").draw(recipe, ...)
end

local draws = {
  random = operation("random", 4, write),
  normal = operation("normal", 4, write),
}

local store_place = operation("seed", 2, function(recipe)
  require("cudagrid.ops.family.philox").store_place(recipe)
end)

---A place in a random sequence. The counter is that of the next unused group of bits.
---@class cudagrid.RandomPlace
---@field seed integer|cudagrid.Array In a recording, it may be an array with the seed and a counter to add to `counter`.
---@field counter integer

---@type cudagrid.RandomPlace
local sequence = { seed = core.entropy(), counter = 0 }

---@param seed any
---@return cudagrid.RandomPlace
local function begin(seed)
  return { seed = core.integer(seed, "the seed", -2 ^ 53, 2 ^ 53), counter = 0 }
end

---What a recording has done to the sequence, which `run` does again for each replay.
---@class cudagrid.Prelude
---@field run fun(prelude: cudagrid.Prelude)
---@field continued? cudagrid.RandomPlace The place after the calls that come before any cg.seed.
---@field seeded? cudagrid.RandomPlace The place after the last cg.seed and the calls that follow it.

---@param prelude cudagrid.Prelude
local function before_replay(prelude)
  local continued, seeded = prelude.continued, prelude.seeded
  if continued then
    local counter = sequence.counter
    sequence.counter = counter + continued.counter
    store_place(sequence.seed, counter, { out = continued.seed })
  end
  if seeded then sequence = { seed = seeded.seed, counter = seeded.counter } end
end

---@return cudagrid.Prelude
local function current_prelude()
  core.prelude = core.prelude or { run = before_replay }
  return core.prelude
end

---Gives the place from which a call without a seed draws. A recorded call cannot know
---that yet, so its kernel reads it from an array.
---@return cudagrid.RandomPlace
local function current_place()
  if not core.is_recording() then return sequence end
  local prelude = current_prelude()
  if prelude.seeded then return prelude.seeded end
  prelude.continued = prelude.continued
    or { seed = cg.empty(2, "i64"), counter = 0 }
  return prelude.continued
end

---@param seed integer
function random.seed(seed, ...)
  core.nothing_more(...)
  local place = begin(seed)
  if core.is_recording() then
    current_prelude().seeded = place
  else
    sequence = place
  end
end

---@param given any A dtype, or options.
---@param keys string
---@return table options, string dtype
local function read_options(given, keys, ...)
  local options = option.lone(given, keys, ...)
  return options, core.dtype { dtype = options.dtype } or "f32"
end

---Reads a numeric option as a typed scalar of the dtype `name`.
---@param options table
---@param key string
---@param name string
---@param default number|string
---@return userdata
local function parameter(options, key, name, default)
  local value = options[key]
  if value == nil then return cg[name](default) end
  local ok, scalar = pcall(cg[name], value)
  if not (ok and type(value) == "number" and math.abs(value) < math.huge) then
    core.refuse(value, key, "a finite number that fits " .. name)
  end
  return scalar
end

---Where no dtype is named, the numbers must cover more than one gap between
---neighbouring f32, or nearly all would be equal.
---@param options table
---@param offset number
---@param spread number
---@param sides integer 2 if the numbers spread to both sides of the offset.
local function check_spread(options, offset, spread, sides)
  local exponent = math.log(math.abs(offset + 0.0)) / math.log(2)
  local gap = 2 ^ (math.floor(math.max(exponent, -126)) - 23)
  if not options.dtype and spread <= gap / sides then
    local message = "the default dtype f32 cannot tell a spread of %s apart at %s; "
      .. 'name a dtype, such as "f64", or "f32" to accept equal numbers'
    core.raise(message:format(core.describe(spread), core.describe(offset)))
  end
end

---@param kind string
---@param shape any
---@param options table
---@param name string
---@param first userdata
---@param second userdata
---@return cudagrid.Array
local function draw(kind, shape, options, name, first, second)
  local place = options.seed ~= nil and begin(options.seed) or current_place()
  local width = (name:find("^[iu]") and 2 or 4)
    / (dtype.size[name] == 8 and 2 or 1)
  local array = cg.empty(shape, name)
  draws[kind](place.seed, place.counter, first, second, width, { out = array })
  place.counter = place.counter + math.ceil(array.size / width)
  return array
end

---@param shape any
---@param given any
---@return cudagrid.Array
function random.random(shape, given, ...)
  local options, name = read_options(given, "dtype seed min max", ...)
  local kind = dtype.kind[name]
  if kind == "c" then
    core.refuse(
      name,
      "the dtype of cg.random",
      "real",
      "; pass two arrays to cg.complex"
    )
  end
  if kind == "bool" and (options.min ~= nil or options.max ~= nil) then
    core.raise("random booleans have no min or max")
  end
  local largest = name:find("^[iu]") and select(2, dtype.limits(name)) or 1
  local low, high =
    parameter(options, "min", name, 0), parameter(options, "max", name, largest)
  local min = options.min or 0
  local max = options.max or type(largest) == "number" and largest or math.huge
  if min > max then option.refuse_range(min, max) end
  if min < max then check_spread(options, min, (max + 0.0) - min, 1) end
  return draw("random", shape, options, name, low, high)
end

---@param shape any
---@param given any
---@return cudagrid.Array
function random.normal(shape, given, ...)
  local options, name = read_options(given, "dtype seed mean std", ...)
  if dtype.kind[name] ~= "f" then
    core.refuse(name, "the dtype of cg.normal", "a float")
  end
  local computed = dtype.computed(name)
  local mean, std =
    parameter(options, "mean", computed, 0),
    parameter(options, "std", computed, 1)
  option.finite(options, "std", 0)
  if options.std ~= 0 then
    check_spread(options, options.mean or 0, options.std or 1, 2)
  end
  return draw("normal", shape, options, name, mean, std)
end

return random
