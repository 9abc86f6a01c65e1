-- Checks the arguments of the operations that are compositions of others. They check
-- first, so that an error names the call that the user made.
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local formula = require "cudagrid.ops.recipe.formula"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local argument = {}

local LIVE = "a live array of the current device"

---@param value any
---@param device cudagrid.Device
---@return boolean
local function is_usable(value, device)
  return core.is_array(value) and core.is_live(value) and value.device == device
end

---@param name string The operation's name.
---@param value any
---@param position? integer The default is 1.
---@return cudagrid.Array
function argument.array(name, value, position)
  if is_usable(value, cg.device()) then return value end
  local advice = type(value) == "table" and "; upload it with cg.array" or ""
  if not (position or core.is_array(value)) then
    advice = "; write ':' before a method, not '.'" .. advice:gsub(";", ", or")
  end
  local what = ("argument #%d of '%s'"):format(position or 1, name)
  return core.refuse(value, what, LIVE, advice)
end

---Checks an array whose last two axes are those of matrices.
---@param name string The operation's name.
---@param value any
---@param is_square? boolean
---@return cudagrid.Array
function argument.matrices(name, value, is_square)
  local shape = argument.array(name, value, 1).shape
  if #shape < 2 or is_square and shape[#shape] ~= shape[#shape - 1] then
    argument.refuse(
      name,
      "takes a %smatrix or a batch of them, got shape %s",
      is_square and "square " or "",
      shape
    )
  end
  return value
end

---Whether a value is a table, other than a complex value.
---@param value any
---@return boolean
function argument.is_list(value)
  return type(value) == "table" and getmetatable(value) ~= core.complex
end

---Checks a list of one array or more, and gives a plain copy of it.
---@param list any
---@return cudagrid.Array[]
function argument.arrays(list)
  if type(list) ~= "table" or next(list) == nil then
    core.refuse(
      list,
      "the list",
      "a table of one array or more",
      type(list) == "table" and "; it is empty" or nil
    )
  end
  local device, arrays = cg.device(), {}
  for _ in next, list do -- Count every key, to refuse a hole or a named item.
    local a = rawget(list, #arrays + 1)
    if not is_usable(a, device) then
      core.refuse(a, ("item %d of the list"):format(#arrays + 1), LIVE)
    end
    arrays[#arrays + 1] = a
  end
  return arrays
end

---Checks a whole number or a list of them, and gives a list.
---@param given any
---@param what string
---@param least integer
---@return integer[]
function argument.integers(given, what, least)
  if type(given) ~= "table" then
    return { core.integer(given, what, least, 2 ^ 53) }
  end
  local list = {}
  for _ in next, given do
    local i = #list + 1
    local item = ("item %d of %s"):format(i, what)
    list[i] = core.integer(rawget(given, i), item, least, 2 ^ 53)
  end
  return list
end

---Raises an error whose message begins with an operation's name.
---@param name string
---@param format string
---@param ... any Lists are shown as shapes.
---@return any # It never returns, but may stand for a missing value.
function argument.refuse(name, format, ...)
  local words = { ... }
  for i, word in ipairs(words) do
    if type(word) == "table" then
      words[i] = display.shape(formula.values(word))
    end
  end
  return core.raise(("'%s' " .. format):format(name, unpack(words)))
end

---@param name string
function argument.refuse_complex(name)
  argument.refuse(
    name,
    "is not defined for complex numbers; use their cg.abs or their real()"
  )
end

---Checks an axis, and gives it counted from 1. A negative axis counts from the end.
---@param name string
---@param given any
---@param shape integer[]
---@param default? integer The axis to take if none is given.
---@return integer
function argument.axis(name, given, shape, default)
  local rank = #shape
  if given == nil then given = default end
  if
    type(given) ~= "number"
    or given % 1 ~= 0
    or given == 0
    or math.abs(given) > rank
  then
    argument.refuse(
      name,
      "got the axis %s, but shape %s has %s",
      core.describe(given),
      shape,
      rank == 0 and "none" or "axes 1 to " .. rank
    )
  end
  return math.floor(given < 0 and rank + 1 + given or given)
end

---Checks an axis or a list of different ones, which may be empty. Nil stands for all.
---@param name string
---@param given any
---@param shape integer[]
---@return integer[] axes, table<integer, true> set
function argument.axes(name, given, shape)
  local axes, set = {}, {}
  if given == nil then
    for axis = 1, #shape do
      axes[axis], set[axis] = axis, true
    end
    return axes, set
  end
  local list = type(given) == "table" and given or { given }
  for _ in next, list do
    local item = rawget(list, #axes + 1)
    local axis = item ~= nil and argument.axis(name, item, shape) or 0
    if axis == 0 or set[axis] then
      argument.refuse(name, "takes a list of different axes")
    end
    axes[#axes + 1], set[axis] = axis, true
  end
  return axes, set
end

return argument
