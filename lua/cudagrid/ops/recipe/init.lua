-- A plan is what an operation does for one kind of call: for arrays of certain
-- dtypes and layouts, and certain options. See src/bind/ops/operation.h.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local compile = require "cudagrid.kernel.compile"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local dtype = require "cudagrid.ops.recipe.dtype"
local view = require "cudagrid.ops.recipe.view"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

---@class cudagrid.Operands
---@field [integer] cudagrid.View
---@field out? cudagrid.View

---@class cudagrid.Recipe
---@field name string
---@field operands cudagrid.Operands
---@field parsed table Held, so that no file is parsed again for each function.
---@field arrays cudagrid.View[]
---@field steps table A list, which also has the kernels as keys.
---@field results integer[]
---@field values string[]
---@field fallible? boolean A step can fail on the device.
---@field claims? boolean
---@field cites? boolean A step takes the caller's line.
---@field unwatched? boolean Like a transfer, it may read what is unset, and has no time limit.
local Plan = {}
Plan.__index = Plan

-- In the message of a kernel's assert, these stand for the values after it, as in
-- src/runtime/failure.h. A site comes first.
Plan.SIGNED, Plan.UNSIGNED, Plan.SITE =
  abi.holes.signed, abi.holes.unsigned, abi.holes.site

---@param name string
---@param operands cudagrid.Operands
---@return cudagrid.Recipe
function Plan.begin(name, operands)
  return setmetatable({
    name = name,
    operands = operands,
    parsed = compile.run("parsed"),
    arrays = {},
    steps = {},
    results = {},
    values = {},
  }, Plan)
end

function Plan:clear()
  self.arrays, self.steps, self.results, self.values = {}, {}, {}, {}
end

---@param format string
---@param ... any Lists are shown as shapes.
function Plan:refuse(format, ...)
  local words = { ... }
  for i, word in ipairs(words) do
    if type(word) == "table" then words[i] = display.shape(word) end
  end
  core.raise(("'%s' " .. format):format(self.name, unpack(words)))
end

---@param source integer
---@param shape integer[]
---@param name string
---@param offset? integer
---@return cudagrid.View
local function dense(source, shape, name, offset)
  local strides = view.dense_strides(shape)
  return {
    source = source,
    dtype = name,
    shape = shape,
    strides = strides,
    offset = offset or 0,
  }
end

---An unset array, which is scratch unless the plan gives it.
---@param shape integer[]
---@param name string
---@return cudagrid.View
function Plan:new(shape, name)
  table.insert(
    self.arrays,
    dense(abi.FROM_NEW + #self.arrays, core.to_shape(shape), name)
  )
  return self.arrays[#self.arrays]
end

---@param array cudagrid.View
---@return cudagrid.View
function Plan:give(array)
  table.insert(self.results, array.source)
  return array
end

---An element that the operation waits for, and gives to Lua after its arrays.
---@param name string
---@return cudagrid.View
function Plan:value(name)
  table.insert(self.values, name)
  return dense(abi.FROM_MAILBOX, {}, name, abi.CELL * (#self.values - 1))
end

---A count on the device that grows when a launch fails, and a place to keep its
---earlier value. That is no new array, which a host's capture would forbid.
---@return cudagrid.View count, cudagrid.View before
function Plan:claim()
  self.claims = true
  return dense(abi.FROM_CLAIM, {}, "u64", abi.claim.count),
    dense(abi.FROM_CLAIM, {}, "u64", abi.claim.before)
end

---The caller's line, as a number for a failure on the device to show.
---@return cudagrid.View
function Plan:site()
  self.cites = true
  return { source = abi.FROM_SITE, dtype = "u64" }
end

---@param f cudagrid.Function
---@param threads number At least; kernels guard their own bounds.
---@param ... any Views, typed scalars and counts.
function Plan:launch(f, threads, ...)
  if threads == 0 then return end
  local kernel = code.kernel(f)
  local step, fallible = core.launch_step(kernel, self.operands.device, math.ceil(threads), ...)
  table.insert(self.steps, step)
  self.steps[kernel] = true -- which so lives as long as the step
  self.fallible = self.fallible or fallible
end

---The shape that the operands broadcast to.
---@return integer[]
function Plan:shape()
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

---@param position integer
---@return cudagrid.View
function Plan:array(position)
  local v = self.operands[position]
  if not v.shape then
    self:refuse(
      "takes an array as argument #%s, got a number%s",
      position,
      position == 1
          and core.array.members[self.name]
          and "; write ':' before a method, not '.'"
        or ""
    )
  end
  return v
end

---Only a table's own fields tell calls apart, so only those may count.
---@param given any
---@param keys string
---@param ... any Must be nothing.
---@return table
function Plan.options(given, keys, ...)
  local options = {}
  core.options(given, keys)
  core.nothing_more(...)
  for key, value in next, given or {} do
    options[key] = value
  end
  return options
end

---A negative axis counts from the end.
---@param given any
---@param shape integer[]
---@return integer
function Plan:axis(given, shape)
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

---An axis of the first operand, given by itself or among options; or nil.
---@param given any
---@param keys string
---@return integer?
function Plan:lone_axis(given, keys, ...)
  local axis = Plan.options(
    type(given) == "table" and given or { axis = given },
    keys,
    ...
  ).axis
  return axis ~= nil and self:axis(axis, self:array(1).shape) or nil
end

---The array to give: `out`, if it can hold such a result, or else a new one.
---@param shape integer[]
---@param name string
---@return cudagrid.View
function Plan:result(shape, name)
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

return Plan
