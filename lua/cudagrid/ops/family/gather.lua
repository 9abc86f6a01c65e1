-- a:take, a:take_along and a[indices], which read elements at indices.
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local index = require "cudagrid.ops.skeleton.index"
local map = require "cudagrid.ops.skeleton.map"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local gather = {}

---@param check function
---@param site integer
---@param position integer
---@param extent integer
---@param address integer Where the element would be for the index 1.
---@param source { whole: cudagrid.Array }
---@param ... integer The layout of the indexed axes.
---@return integer
local function taken(check, site, position, extent, address, source, ...)
  local distance = index.distance(check(site, position, extent), ...)
  return source.whole[1 + address + distance]
end

---Sets `out` to the elements of `a` that a picking names.
---@param recipe cudagrid.Recipe
---@param out cudagrid.View
---@param a cudagrid.View
---@param p cudagrid.Picking
local function read(recipe, out, a, p)
  map(recipe, code.bind(taken, p.check), view.bits(out), {
    recipe:site(),
    p.indices,
    view.count(p.extent),
    view.counter(p.shape, p.strides, "address"),
    view.whole(view.bits(a), p.reach),
    unpack(view.each(p.layout, view.count)),
  })
end

---Gives the same bytes as u64, if whole rows can be moved that way.
---@param v cudagrid.View
---@return cudagrid.View?
local function as_words(v)
  local count, rank = math.floor(8 / dtype.size[v.dtype]), #v.shape
  if
    count == 0
    or v.strides[rank] ~= 1
    or not (formula.divides(count, v.shape[rank]) and view.is_aligned(v, count))
  then
    return nil
  end
  local words = view.as(view.with(v, { unpack(v.shape) }, {}), "u64")
  for axis, stride in ipairs(v.strides) do
    local size = axis == rank and 1 or formula.floor(formula.abs(stride), count)
    words.strides[axis] = formula.less(stride, 0) and -1 * size or size
  end
  words.shape[rank] = formula.floor(v.shape[rank], count)
  return words
end

local take = operation("take", 2, function(recipe, given, ...)
  local a, options = recipe:array(1), option.lone(given, "axis leading", ...)
  local p = index.picking(recipe, a, options)
  local out = recipe:give(recipe:new(p.shape, a.dtype))
  local words = p.axis
    and p.axis < #a.shape
    and view.size(p.shape) ~= 0
    and as_words(a)
  if words then
    read(
      recipe,
      assert(as_words(out)),
      words,
      index.picking(recipe, words, options)
    )
  else
    read(recipe, out, a, p)
  end
  if not p.fuses then return end
  recipe:fuses(out, {
    kind = "take",
    f = p.check,
    operands = { a, recipe.operands[2] },
    axis = p.axis,
    moves = true,
  })
end)

gather.take_along = operation("take_along", 2, function(recipe, given, ...)
  local a, indices = recipe:array(1), index.operand(recipe, 2)
  local axis = recipe:axis(option.lone(given, "axis", ...).axis, a.shape, -1)
  local axes = view.axes(#a.shape)
  axes[axis] = 0
  local rest = view.select(a, axes)
  local shape = #indices.shape == #axes
    and view.common_shape(rest.shape, indices.shape)
  if not shape then
    local message = "needs indices of shape %s apart from axis %d, got shape %s"
    return recipe:refuse(message, a.shape, axis, indices.shape)
  end
  local p = index.along(recipe.name, a, indices.dtype, axis, axis)
  p.shape, p.indices, p.strides =
    shape, indices, assert(view.broadcast(rest, shape)).strides
  local out = recipe:give(recipe:new(shape, a.dtype))
  read(recipe, out, a, p)
  recipe:fuses(out, {
    kind = "take",
    f = p.check,
    operands = { a, indices },
    axis = axis,
    is_aligned = true,
    moves = true,
  })
end)

local take_at = cg.fuse(function(a, list)
  local positions, moved = index.positions("take", a, list)
  return take(moved, positions, { leading = #list })
end)

---@param a cudagrid.Array
---@param indices any
---@param given any An axis, options, or the indices of the second axis.
---@return cudagrid.Array
function gather.take(a, indices, given, ...)
  if core.is_array(given) then return take_at(a, { indices, given, ... }) end
  local axis = given
  if type(given) ~= "number" or ... ~= nil then
    axis = option.lone(given, "axis", ...).axis
  end
  if not index.is_list(indices) then
    return take(a, index.array(indices), axis)
  end
  if axis ~= nil then argument.refuse("take", index.NO_AXIS) end
  return take_at(a, indices)
end

---Gives a[key], for a key that is a mask, or an array or a list of indices.
---@param a cudagrid.Array
---@param key cudagrid.Array|table
---@return cudagrid.Array
function gather.pick(a, key)
  if index.is_list(key) then return take_at(a, key) end
  if core.is_array(key) and key.dtype == "bool" then
    return require("cudagrid.ops.family.selection").masked(a, key)
  end
  return take(a, index.array(key), 1)
end

return gather
