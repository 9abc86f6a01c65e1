-- cg.tensordot and cg.outer, which are compositions of other products, and cg.cross.
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local option = require "cudagrid.base.option"
local reduction = require "cudagrid.ops.family.reduction"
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

---A thread takes one pair of vectors, which lie along the last axis.
---@param COMPUTED string
---@param count integer
---@param out cudagrid.Array
---@param a cudagrid.Array
---@param b cudagrid.Array
local function cross_kernel(COMPUTED, count, out, a, b)
  if kit.thread() >= count then return end
  local function vector(array)
    return kit.descend(
      array,
      kit.unravel(kit.thread(), out.shape, out.rank - 1)
    )
  end
  local function compute(x, y, z, u, v, w)
    return { y * w - z * v, z * u - x * w, x * v - y * u }
  end
  local p, q, result = vector(a), vector(b), vector(out)
  for k, x in
    ipairs(kit.typed(compute, COMPUTED, p[1], p[2], p[3], q[1], q[2], q[3]))
  do
    result[k] = kit.convert(x, out.dtype)
  end
end

---@param recipe cudagrid.Recipe
---@param given any
function contraction.cross(recipe, given, ...)
  local a, b, shape = recipe:array(1), recipe:array(2), recipe:shape()
  local axis, name = option.lone(given, "axis", ...).axis, dtype.common { a, b }
  axis = recipe:axis(axis, shape, -1)
  for _, v in ipairs { a, b } do
    if not formula.equal(v.shape[axis - #shape + #v.shape] or 1, 3) then
      recipe:refuse(
        "needs an extent of 3 along axis %d, got shapes %s and %s",
        axis,
        a.shape,
        b.shape
      )
    end
  end
  if name == "bool" then
    recipe:refuse "is not defined for bool; convert with astype"
  end
  local axes, out = view.axes(#shape), recipe:give(recipe:new(shape, name))
  table.remove(axes, axis)
  local views = view.each({ out, a, b }, view.broadcast, shape)
  for i, v in ipairs(view.merge(views, view.by_stride(out, axes))) do
    views[i] = view.with(
      v,
      view.concat(v.shape, { 3 }),
      view.concat(v.strides, { views[i].strides[axis] })
    )
  end
  local computed = dtype.is_inexact(name) and reduction.computed({ a, b }, name)
    or dtype.computed(name)
  local count = view.size(views[1].shape, 1, #views[1].shape - 1)
  recipe:launch(code.bind(cross_kernel, computed), count, count, unpack(views))
end

return contraction
