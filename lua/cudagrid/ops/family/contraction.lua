-- The products that are compositions of cg.matmul and element-wise operations.
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local contraction = {}

local COPY = { copy = true }

---@param a cudagrid.Array
---@param axes integer[]
---@return integer[]
local function extents(a, axes)
  local shape = a.shape
  return view.each(axes, function(axis)
    return shape[axis]
  end)
end

---@param a cudagrid.Array
---@param ... integer[] Lists of axes.
---@return integer[] The axes that are in none of the lists.
local function others(a, ...)
  local is_listed, rest = {}, {}
  for _, axis in ipairs(view.concat(...)) do
    is_listed[axis] = true
  end
  for axis = 1, a.rank do
    rest[#rest + 1] = not is_listed[axis] and axis or nil
  end
  return rest
end

---Gives an array as a batch of matrices, with one axis for each of three lists of its own.
---@param a cudagrid.Array
---@param ... integer[]
---@return cudagrid.Array
local function matrices(a, ...)
  local shape = view.each({ ... }, function(axes)
    return view.size(extents(a, axes))
  end)
  return a:permute(view.concat(...)):reshape(shape, COPY)
end

---Multiplies two arrays and sums over some axes. The result has the axes of the batch,
---then the other axes of `a`, and then those of `b`.
---@param a cudagrid.Array
---@param b cudagrid.Array
---@param batch integer[][] The axes of `a` and those of `b` that are matched and stay.
---@param summed integer[][] Those that are matched and summed over.
---@return cudagrid.Array
function contraction.pair(a, b, batch, summed)
  local rows, columns =
    others(a, batch[1], summed[1]), others(b, batch[2], summed[2])
  local shape = core.to_shape(
    view.concat(extents(a, batch[1]), extents(a, rows), extents(b, columns))
  )
  if summed[1][1] then
    local product = cg.matmul(
      matrices(a, batch[1], rows, summed[1]),
      matrices(b, batch[2], summed[2], columns)
    )
    return core.as_result(product:reshape(shape))
  end
  a, b =
    a:permute(view.concat(batch[1], rows)),
    b:permute(view.concat(batch[2], columns))
  for _ = 1, #columns do
    a = a:unsqueeze(-1)
  end
  for _ = 1, #rows do
    b = b:unsqueeze(#batch[2] + 1)
  end
  return a * b
end

---Gives the axes of `a` and of `b` that a tensordot sums over.
---@param a cudagrid.Array
---@param b cudagrid.Array
---@param given any
---@return integer[], integer[]
local function axes_to_sum(a, b, given)
  if type(given) ~= "table" then
    local count = core.integer(
      given == nil and 2 or given,
      "the count of axes",
      0,
      math.min(a.rank, b.rank)
    )
    return { unpack(view.axes(a.rank), a.rank - count + 1) }, view.axes(count)
  elseif given[1] == nil or given[2] == nil or given[3] ~= nil then
    argument.refuse(
      "tensordot",
      "takes a count of axes, or a list of the axes of a and those of b"
    )
  end
  return argument.axes("tensordot", given[1], a.shape),
    (argument.axes("tensordot", given[2], b.shape))
end

contraction.tensordot = cg.fuse(function(a, b, given, ...)
  argument.array("tensordot", a, 1)
  argument.array("tensordot", b, 2)
  local of_a, of_b = axes_to_sum(a, b, option.lone(given, "axes", ...).axes)
  if not view.same_shape(extents(a, of_a), extents(b, of_b)) then
    local message =
      "cannot sum over extents of %s in shape %s and of %s in shape %s"
    argument.refuse(
      "tensordot",
      message,
      extents(a, of_a),
      a.shape,
      extents(b, of_b),
      b.shape
    )
  end
  return contraction.pair(a, b, { {}, {} }, { of_a, of_b })
end)

contraction.outer = cg.fuse(function(a, b, given, ...)
  a = argument.array("outer", a, 1):reshape({ a.size, 1 }, COPY)
  b = argument.array("outer", b, 2):reshape({ 1, b.size }, COPY)
  return cg.mul(a, b, option.read(given, "out", ...))
end)

contraction.cross = cg.fuse(function(a, b, given, ...)
  local axis, left, right =
    option.lone(given, "axis", ...).axis,
    argument.array("cross", a, 1).shape,
    argument.array("cross", b, 2).shape
  local longer = #left > #right and left or right
  -- Counted from the end, the axis is the same one in both after broadcasting.
  axis = argument.axis("cross", axis == nil and -1 or axis, longer)
    - #longer
    - 1
  if
    left[#left + 1 + axis] ~= 3
    or right[#right + 1 + axis] ~= 3
    or not view.common_shape(left, right)
  then
    local message =
      "needs shapes that broadcast, with an extent of 3 along axis %d; got %s and %s"
    argument.refuse("cross", message, axis, left, right)
  end
  local function component(i, j)
    return a:narrow(axis, i, i) * b:narrow(axis, j, j)
      - a:narrow(axis, j, j) * b:narrow(axis, i, i)
  end
  return cg.concat({ component(2, 3), component(3, 1), component(1, 2) }, axis)
end)

return contraction
