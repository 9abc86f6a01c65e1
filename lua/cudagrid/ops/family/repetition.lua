-- The operations that repeat or move an array's elements: tile, repeated, roll and pad.
-- They are made of views and copies, so they fuse with what comes before and after.
local abi = require "cudagrid.abi"
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local repetition = { MODES = "constant edge wrap reflect" }

---@param a cudagrid.Array
---@param axis integer
---@param extent integer
---@return cudagrid.Shape
local function shape_with(a, axis, extent)
  local shape = a.shape
  shape[axis] = extent
  return shape
end

---Each of these gives a border to go before the first element along an axis. It has at most
---`width` elements, and `pad_axis` calls again for the rest. So `a` may have borders
---already, and `n` is its extent without them.
---@type table<string, fun(a: cudagrid.Array, axis: integer, width: integer, n: integer, value: any): cudagrid.Array>
local borders = {}

function borders.constant(a, axis, width, _, value)
  return cg.full({}, value, a.dtype):broadcast_to(shape_with(a, axis, width))
end

function borders.edge(a, axis, width)
  return a:narrow(axis, 1, 1):broadcast_to(shape_with(a, axis, width))
end

function borders.wrap(a, axis, width, n)
  local periods = a.shape[axis] - a.shape[axis] % n
  return a:narrow(axis, math.max(periods - width, 0) + 1, periods)
end

function borders.reflect(a, axis, width, n)
  if n == 1 then return borders.edge(a, axis, width, n) end
  local rest = a.shape[axis] - 1
  return a:narrow(axis, 2, 1 + math.min(width, rest - rest % (n - 1)))
    :flip(axis)
end

---@param a cudagrid.Array
---@param axis integer
---@param before integer
---@param after integer
---@param mode string
---@param value? number|boolean
---@return cudagrid.Array
local function pad_axis(a, axis, before, after, mode, value)
  local n, border = a.shape[axis], borders[mode]
  while before + after > 0 do
    local parts = { a }
    if before > 0 then
      table.insert(parts, 1, border(a, axis, before, n, value))
      before = before - parts[1].shape[axis]
    end
    if after > 0 then
      parts[#parts + 1] = border(a:flip(axis), axis, after, n, value):flip(axis)
      after = after - parts[#parts].shape[axis]
    end
    a = cg.concat(parts, axis)
  end
  return a
end

---Gives the widths before and after each axis.
---@param given any
---@param shape integer[]
---@return integer[][]
local function read_widths(given, shape)
  local widths = {}
  for axis = 1, #shape do
    local pair = given
    if type(given) == "table" then pair = rawget(given, axis) end
    widths[axis] = pair ~= nil and argument.integers(pair, "a width", 0) or {}
    widths[axis][2] = widths[axis][2] or widths[axis][1]
    if #widths[axis] ~= 2 or type(given) == "table" and #given ~= #shape then
      local message =
        "takes one width, or a list with a width or {before, after} for each axis of shape %s"
      argument.refuse("pad", message, shape)
    end
  end
  return widths
end

repetition.pad = cg.fuse(function(a, given, options, ...)
  local shape, padded = argument.array("pad", a).shape, a
  local widths = read_widths(given, shape)
  options = option.lone(options, "mode value", ...)
  local mode, value =
    option.word(options, "mode", repetition.MODES), options.value
  if value ~= nil and mode ~= "constant" then
    argument.refuse("pad", 'takes a value only in the mode "constant"')
  end
  for axis, pair in ipairs(widths) do
    if shape[axis] == 0 and mode ~= "constant" and pair[1] + pair[2] > 0 then
      argument.refuse(
        "pad",
        "has no elements to repeat along axis %d of shape %s",
        axis,
        a.shape
      )
    end
    shape[axis] = shape[axis] + pair[1] + pair[2]
  end
  core.to_shape(shape)
  for axis = #shape, 1, -1 do
    padded =
      pad_axis(padded, axis, widths[axis][1], widths[axis][2], mode, value or 0)
  end
  -- A concat alone copies its parts one by one, and with this it is one kernel.
  return padded:copy()
end)

---Repeats `a` along each axis in one copy. Each axis gets a broadcast one of its count beside
---it, and the copy's two axes are then reshaped into one.
---@param a cudagrid.Array
---@param counts integer[]
---@param is_outer boolean The whole axis is repeated, as by `tile`, and not each element.
---@return cudagrid.Array? result It is nil if that takes too many axes.
local function spread(a, counts, is_outer)
  local shape, narrow, wide = a.shape, {}, {}
  local function add(from, to)
    if to == 1 then return end
    narrow[#narrow + 1], wide[#wide + 1] = from, to
  end
  for axis, n in ipairs(shape) do
    add(1, is_outer and counts[axis] or 1)
    add(n, n)
    add(1, is_outer and 1 or counts[axis])
    shape[axis] = n * (counts[axis] + 0.0)
  end
  if view.size(core.to_shape(shape)) == 0 then
    return cg.empty(shape, a.dtype)
  end
  if #wide > abi.MAX_RANK then return nil end
  return core.as_result(
    a:reshape(narrow):broadcast_to(wide):copy():reshape(shape)
  )
end

repetition.tile = cg.fuse(function(a, given, ...)
  local counts =
    argument.integers(... == nil and given or { given, ... }, "the counts", 0)
  argument.array("tile", a)
  while a.rank < #counts do
    a = a:unsqueeze(1)
  end
  while #counts < a.rank do
    table.insert(counts, 1, 1)
  end
  local tiled = spread(a, counts, true)
  if tiled then return tiled end
  for axis, n in ipairs(a.shape) do
    a = pad_axis(a, axis, 0, n * (counts[axis] - 1), "wrap")
  end
  return a
end)

---Repeats each element by its own count. The sum of the counts is waited for.
---@param a cudagrid.Array
---@param counts cudagrid.Array
---@param axis integer
---@return cudagrid.Array
local function repeat_each(a, counts, axis)
  local extent = a.shape[axis]
  if counts.rank ~= 1 or #counts ~= extent and #counts ~= 1 then
    local message =
      "takes one count, or one for each of %d elements, got shape %s"
    argument.refuse("repeated", message, extent, counts.shape)
  elseif dtype.is_inexact(counts.dtype) then
    argument.refuse(
      "repeated",
      "takes counts of an integer dtype, got %s",
      counts.dtype
    )
  end
  if a.size == 0 and #counts == 1 then
    return a:repeated(counts:astype("i64")[1], axis)
  end
  counts = counts:broadcast_to(extent)
  local least = extent > 0 and counts.dtype:find "^i" and counts:min() or 0
  if least < 0 then
    argument.refuse("repeated", "got the negative count %d", least)
  end
  local total = counts:sum { dtype = "f64" } --[[@as integer]]
  core.to_shape(shape_with(a, axis, total))
  local ends = counts:cumsum { dtype = "i64" }
  return a:take(ends:searchsorted(cg.range(1, total)), axis)
end

repetition.repeated = cg.fuse(function(a, counts, given, ...)
  local shape, axis =
    argument.array("repeated", a).shape, option.lone(given, "axis", ...).axis
  if axis == nil then
    a, shape, axis = a:reshape(a.size, { copy = true }), { a.size }, 1
  end
  axis = argument.axis("repeated", axis, shape)
  if type(counts) == "table" then counts = cg.array(counts, "i64") end
  if core.is_array(counts) then
    argument.array("repeated", counts, 2)
    return repeat_each(
      a,
      counts.rank == 0 and counts:reshape(1) or counts,
      axis
    )
  end
  local count, each = core.integer(counts, "the count", 0, 2 ^ 53), {}
  for i = 1, #shape do
    each[i] = i == axis and count or 1
  end
  return spread(a, each, false)
    or a:take(
      cg.idiv(cg.range(count, (shape[axis] + 1) * count - 1), count),
      axis
    )
end)

repetition.roll = cg.fuse(function(a, shift, given, ...)
  local shape, axis =
    argument.array("roll", a).shape, option.lone(given, "axis", ...).axis
  local rolled = axis == nil and a:reshape(a.size, { copy = true }) or a
  local shifts = argument.integers(shift, "the shift", -2 ^ 53)
  local axes = argument.axes("roll", axis, rolled.shape)
  if #shifts ~= #axes and #shifts ~= 1 then
    argument.refuse(
      "roll",
      "got %d shifts for %d axes; give the axes, as in a:roll({1, 2}, {1, 2})",
      #shifts,
      #axes
    )
  end
  for i, along in ipairs(a.size > 0 and axes or {}) do
    local n = rolled.shape[along]
    -- Before Lua 5.3, % alone would round a long shift.
    local kept = n - math.fmod(shifts[i] or shifts[1], n) % n
    if kept < n then
      rolled = cg.concat(
        { rolled:narrow(along, kept + 1, n), rolled:narrow(along, 1, kept) },
        along
      )
    end
  end
  return rolled:reshape(shape):copy()
end)

return repetition
