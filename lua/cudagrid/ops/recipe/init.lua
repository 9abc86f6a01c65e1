-- A recipe is what an operation does for one kind of call: for arrays of certain
-- dtypes and layouts, and certain options. A recipe writer fills one in through
-- these methods, and src/ops/recipe.h runs it.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local compile = require "cudagrid.kernel.compile"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local dtype = require "cudagrid.ops.recipe.dtype"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

---@class cudagrid.Operands
---@field [integer] cudagrid.View
---@field out? cudagrid.View
---@field device cudagrid.Device The device that the operation runs on.

---@class cudagrid.Recipe
---@field name string
---@field operands cudagrid.Operands
---@field parsed table Keeps the compiler's parsed files alive, so that each is parsed only once.
---@field arrays cudagrid.View[] The new arrays that each call makes.
---@field steps table The launches and cuBLAS products, in order. The launches' kernels are keys too.
---@field results integer[] The sources of the arrays that the operation returns.
---@field values string[] The dtypes of the Lua values that it returns after those arrays.
---@field fallible? boolean A step can fail on the device.
---@field claims? boolean A step uses the counts that `claim` gives.
---@field cites? boolean A step takes the caller's line, from `site`.
---@field unwatched? boolean The steps, like transfers, may read unset elements and have no time limit.
local Recipe = {}
Recipe.__index = Recipe

---@param name string
---@param operands cudagrid.Operands
---@return cudagrid.Recipe
function Recipe.begin(name, operands)
  return setmetatable({
    name = name,
    operands = operands,
    parsed = compile.run("parsed"),
    arrays = {},
    steps = {},
    results = {},
    values = {},
  }, Recipe)
end

function Recipe:clear()
  self.arrays, self.steps, self.results, self.values = {}, {}, {}, {}
end

---Raises an error whose message begins with the operation's name.
---@param format string
---@param ... any Lists are shown as shapes.
function Recipe:refuse(format, ...)
  local words = { ... }
  for i, word in ipairs(words) do
    if type(word) == "table" then words[i] = display.shape(word) end
  end
  core.raise(("'%s' " .. format):format(self.name, unpack(words)))
end

---Does what core.refuse does, for an operand that is only known by its view.
---@param position integer
---@param wanted string
---@param got string
---@param advice? string Ends the message, and begins with "; ".
function Recipe:refuse_argument(position, wanted, got, advice)
  local message = "argument #%d of '%s' must be %s, got %s%s"
  core.raise(message:format(position, self.name, wanted, got, advice or ""))
end

---@param source integer
---@param shape integer[]
---@param name string
---@param offset? integer
---@return cudagrid.View
local function dense(source, shape, name, offset)
  local strides = core.dense_strides(shape)
  return {
    source = source,
    dtype = name,
    shape = shape,
    strides = strides,
    offset = offset or 0,
  }
end

---Adds a new array, with unset elements. It is scratch, unless it is passed to `give`.
---@param shape integer[]
---@param name string
---@return cudagrid.View
function Recipe:new(shape, name)
  local array = dense(abi.FROM_NEW + #self.arrays, core.to_shape(shape), name)
  table.insert(self.arrays, array)
  return array
end

---Makes an array the operation's next result.
---@param array cudagrid.View
---@return cudagrid.View
function Recipe:give(array)
  table.insert(self.results, array.source)
  return array
end

---Adds an element that the operation waits for, and returns as a Lua value after its
---arrays.
---@param name string
---@return cudagrid.View
function Recipe:value(name)
  table.insert(self.values, name)
  return dense(abi.FROM_MAILBOX, {}, name, abi.CELL * (#self.values - 1))
end

---Gives the device's count of failed threads, and a cell in which to keep an earlier
---count. The cell is not a new array, since a host's graph capture would forbid
---allocating one.
---@return cudagrid.View count, cudagrid.View before
function Recipe:claim()
  self.claims = true
  return dense(abi.FROM_CLAIM, {}, "u64", abi.claim.count),
    dense(abi.FROM_CLAIM, {}, "u64", abi.claim.before)
end

---Gives the site: a number that stands for the caller's line in a failure's message.
---@return cudagrid.View
function Recipe:site()
  self.cites = true
  return { source = abi.FROM_SITE, dtype = "u64" }
end

---@param f cudagrid.Function
---@param threads number This is rounded up to whole blocks, so a kernel must test its own bounds.
---@param ... any Views, typed scalars and counts.
function Recipe:launch(f, threads, ...)
  if threads == 0 then return end
  local kernel = code.kernel(f)
  local step, fallible =
    core.launch_step(kernel, self.operands.device, math.ceil(threads), ...)
  table.insert(self.steps, step)
  self.steps[kernel] = true -- This keeps the kernel alive as long as the step.
  self.fallible = self.fallible or fallible
end

---Gives the shape that the operands broadcast to.
---@return integer[]
function Recipe:shape()
  local shape
  for _, v in ipairs(self.operands) do
    local common = v.shape and view.common_shape(shape or {}, v.shape)
    if v.shape and not common then
      self:refuse("cannot broadcast shapes %s and %s together", shape, v.shape)
    end
    shape = common or shape
  end
  if not shape then self:refuse("needs an array among its operands") end
  return core.to_shape(shape)
end

---Gives an operand, which must be an array.
---@param position integer
---@return cudagrid.View
function Recipe:array(position)
  local v = self.operands[position]
  if not v.shape then
    local is_method = position == 1 and core.array.members[self.name]
    local advice = is_method and "; write ':' before a method, not '.'" or nil
    self:refuse_argument(position, "an array", "a number", advice)
  end
  return v
end

---Checks an axis, and gives it counted from 1. A negative axis counts from the end.
---@param given any
---@param shape integer[]
---@return integer
function Recipe:axis(given, shape)
  local rank = #shape
  if
    type(given) ~= "number"
    or given % 1 ~= 0
    or given == 0
    or math.abs(given) > rank
  then
    self:refuse(
      "got the axis %s, but shape %s has %s",
      core.describe(given),
      shape,
      rank == 0 and "none" or "axes 1 to " .. rank
    )
  end
  return math.floor(given < 0 and rank + 1 + given or given)
end

---Reads an optional axis of the first operand, given by itself or among the options.
---@param given any
---@param keys string
---@return integer?
function Recipe:lone_axis(given, keys, ...)
  local axis = option.lone(given, keys, ...).axis
  return axis ~= nil and self:axis(axis, self:array(1).shape) or nil
end

---Adds the result: `out`, which must be able to hold it, or without `out` a new array.
---@param shape integer[]
---@param name string
---@return cudagrid.View
function Recipe:result(shape, name)
  local out = self.operands.out
  if not out then return self:give(self:new(shape, name)) end
  if display.shape(out.shape) ~= display.shape(shape) then
    self:refuse("gives shape %s, but 'out' has shape %s", shape, out.shape)
  elseif dtype.promote(name, out.dtype) ~= out.dtype then
    self:refuse(
      "gives %s, which 'out' of %s cannot hold; convert with astype",
      name,
      out.dtype
    )
  end
  return self:give(out)
end

return Recipe
