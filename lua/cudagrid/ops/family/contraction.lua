-- cg.tensordot and cg.outer, which are compositions of other products, and cg.cross.
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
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

---@param COMPUTED string
---@param DTYPE string
---@param ... number The three elements of one vector, and then those of the other.
---@return table
local function crossed(COMPUTED, DTYPE, ...)
  local function compute(a, b, c, u, v, w)
    return {
      x = kit.convert(b * w - c * v, DTYPE),
      y = kit.convert(c * u - a * w, DTYPE),
      z = kit.convert(a * v - b * u, DTYPE),
    }
  end
  return kit.typed(compute, COMPUTED, ...)
end

---@param recipe cudagrid.Recipe
---@param given any
function contraction.cross(recipe, given, ...)
  local a, b, shape = recipe:array(1), recipe:array(2), recipe:shape()
  local axis, name = option.lone(given, "axis", ...).axis, dtype.common { a, b }
  axis = recipe:axis(axis == nil and -1 or axis, shape)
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
  local axes, parts = view.axes(#shape), {}
  table.remove(axes, axis)
  for _, v in ipairs { recipe:give(recipe:new(shape, name)), a, b } do
    v = assert(view.broadcast(v, shape))
    local rest = view.select(v, axes)
    for k = 0, 2 do
      parts[#parts + 1] =
        view.with(v, rest.shape, rest.strides, k * v.strides[axis])
    end
  end
  local computed = dtype.kind[name] == "f" and reduction.float({ a, b }, name)
    or dtype.computed(name)
  local f = code.bind(crossed, computed, name)
  map(
    recipe,
    f,
    parts[1],
    { unpack(parts, 4) },
    { others = { parts[2], parts[3] } }
  )
end

return contraction
