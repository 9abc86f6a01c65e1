-- a:sort and a:argsort, which are stable, and the sorting of rows for other operations.
local copy = require "cudagrid.ops.skeleton.copy"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local key = require "cudagrid.ops.numeric.key"
local map = require "cudagrid.ops.skeleton.map"
local merge = require "cudagrid.ops.skeleton.merge"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local sort = {}

---Sorts each row of a matrix, and sets `order` to the indices that do so. Either result
---may be left out. If they have fewer columns than the matrix, they get the first ones.
---@param recipe cudagrid.Recipe
---@param source cudagrid.View
---@param sorted? cudagrid.View
---@param order? cudagrid.View
---@param descending? boolean
function sort.rows(recipe, source, sorted, order, descending)
  local shape = assert(sorted or order).shape
  if view.size(shape) == 0 then return end
  local encode = key.encoder(source.dtype, descending)
  source, sorted = view.bits(source), sorted and view.bits(sorted)
  if formula.at_most(source.shape[2], merge.LONGEST) then
    return merge.sort(recipe, encode, source, sorted, order)
  end
  local is_cut = not view.same_shape(shape, source.shape)
  local values = not is_cut and sorted or recipe:new(source.shape, source.dtype)
  local indices = order
    and (is_cut and recipe:new(source.shape, order.dtype) or order)
  local radix = require "cudagrid.ops.skeleton.radix"
  radix.sort(recipe, encode, source, values, indices)
  if not is_cut then return end
  local function keep_first(to, all)
    copy.into(recipe, to, view.with(all, shape, all.strides))
  end
  if sorted then keep_first(sorted, values) end
  if order then keep_first(order, indices) end
end

---@param position integer
---@param source { whole: cudagrid.Array }
---@return any
local function picked(position, source)
  return source.whole[position]
end

---Gives the real part of an element, or NaN if either part is NaN.
---@param position integer
---@param source { whole: cudagrid.Array }
---@return number
local function real_key(position, source)
  local z = source.whole[position]
  return z.im ~= z.im and z.im or z.re
end

---Is like `rows`, for one complex row. It sorts by the imaginary parts and then by the
---real parts, so that equal elements become neighbours.
---@param recipe cudagrid.Recipe
---@param source cudagrid.View
---@param sorted cudagrid.View
---@param order? cudagrid.View
function sort.by_parts(recipe, source, sorted, order)
  local shape, length = source.shape, source.shape[2]
  local dense, index = copy.dense(recipe, source), dtype.index(length)
  local first, second = recipe:new(shape, index), recipe:new(shape, index)
  local keys = recipe:new(shape, dtype.part(source.dtype))
  sort.rows(recipe, copy.into(recipe, keys, view.parts(dense)[2]), nil, first)
  map(recipe, real_key, keys, { first, view.whole(dense, length) })
  sort.rows(recipe, keys, nil, second)
  order = order or recipe:new(shape, index)
  map(recipe, picked, order, { second, view.whole(first, length) })
  map(recipe, picked, sorted, { order, view.whole(dense, length) })
end

---Gives results with the first operand's shape, but for their extent along one axis.
---`compute` gets the operand and each result as a matrix, whose rows run along that axis.
---@param recipe cudagrid.Recipe
---@param axis integer
---@param extent cudagrid.Size
---@param dtypes string[] One for each result.
---@param compute fun(source: cudagrid.View, ...: cudagrid.View)
function sort.along(recipe, axis, extent, dtypes, compute)
  local a = recipe:array(1)
  recipe:refuse_complex()
  local shape, rank, outs, results = { unpack(a.shape) }, #a.shape, {}, {}
  local axes, counts = view.axes(rank, axis), { rank - 1, 1 }
  shape[axis] = extent
  for i, name in ipairs(dtypes) do
    outs[i] = view.select(recipe:give(recipe:new(shape, name)), axes)
    results[i] = axis == rank and outs[i] or recipe:new(outs[i].shape, name)
  end
  local source =
    copy.grouped(recipe, copy.in_order(recipe, view.select(a, axes)), counts)
  compute(source, unpack(view.each(results, view.group, counts)))
  for i, out in ipairs(outs) do
    if results[i] ~= out then copy.into(recipe, out, results[i]) end
  end
end

---Writes the recipe of sort or argsort, along the last axis unless another is given.
---@param recipe cudagrid.Recipe
function sort.sort(recipe, given, ...)
  local a, wants_order = recipe:array(1), recipe.name == "argsort"
  local options = option.lone(given, "axis descending", ...)
  local descending = option.typed(options, "descending", "boolean")
  local axis = recipe:axis(options.axis, a.shape, -1)
  local dtypes = { wants_order and "i64" or a.dtype }
  sort.along(recipe, axis, a.shape[axis], dtypes, function(source, out)
    if wants_order then
      sort.rows(recipe, source, nil, out, descending)
    else
      sort.rows(recipe, source, out, nil, descending)
    end
  end)
end

return sort
