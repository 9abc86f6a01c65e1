-- What the operations that read and write at indices share: the forms that indices take,
-- their checks, and the way from an index to an element.
local abi = require "cudagrid.abi"
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local operation = require "cudagrid.ops.recipe.operation"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local index = {
  NO_AXIS = "takes no axis with a list of index arrays, as they are for the first axes",
}

---A picking tells which elements of an array some indices name. An index is a row-major
---position within the indexed axes, and the indices' own axes take the place of those.
---@class cudagrid.Picking
---@field check cudagrid.Function Takes a site, an index and the extent, and gives the index counted from 0.
---@field extent cudagrid.Size The greatest index.
---@field layout cudagrid.Size[] The last arguments of `index.distance`.
---@field reach cudagrid.Size No distance is larger.
---@field shape cudagrid.Size[] That of the elements that are named.
---@field indices cudagrid.View They broadcast to that shape.
---@field strides cudagrid.Size[] The array's strides along that shape, which are 0 along the indices.
---@field axis? integer The indexed axis, if there is only one.
---@field fuses? boolean Fusion can express the picking.

---@param MESSAGE string
---@param site integer
---@param position integer
---@param extent integer
---@return integer
local function checked(MESSAGE, site, position, extent)
  assert(position >= 1 and position <= extent, MESSAGE, site, position, extent)
  return cg.i64(position) - 1
end

---Gives how far the element at a position lies from the first. The other arguments are
---the stride and the extent of each axis from the last on, without the first's extent.
---@param position integer It counts from 0.
---@param stride integer
---@param extent? integer
---@return integer
function index.distance(position, stride, extent, ...)
  if extent == nil then return position * stride end
  local outer, inner = kit.divide(position, extent)
  return inner * stride + index.distance(outer, ...)
end

---@param name string The operation's name.
---@param indices string Their dtype.
---@param axis? integer
---@return cudagrid.Function
local function check_for(name, indices, axis)
  local message = "%sindex %s is out of range for '%s', which %s from 1 to %s%s"
  message = message:format(
    abi.holes.site,
    abi.holes[dtype.kind[indices] == "u" and "unsigned" or "signed"],
    name,
    name:find "^take" and "picks" or "counts",
    abi.holes.signed,
    axis and (" along axis %d"):format(axis)
      or name == "bincount" and "; add 1 to values that start at 0, or give a greater length"
      or ""
  )
  return code.bind(checked, message)
end

---Gives an operand, which must be an array of indices.
---@param recipe cudagrid.Recipe
---@param position integer
---@return cudagrid.View
function index.operand(recipe, position)
  local indices = recipe:array(position)
  if not indices.dtype:find "^[iu]" then
    local advice = indices.dtype == "bool"
        and "; write a[mask], or take a mask's nonzero()"
      or "; convert them with astype"
    recipe:refuse_argument(
      position,
      "indices of an integer dtype",
      indices.dtype,
      advice
    )
  end
  return indices
end

---Begins a picking of the axes from `first` to `last`, with the fields up to `reach`.
---@param name string The operation's name.
---@param a cudagrid.View
---@param indices string Their dtype.
---@param first integer
---@param last integer
---@param is_flat? boolean The user has named no axis.
---@return cudagrid.Picking
function index.along(name, a, indices, first, last, is_flat)
  local axes = view.by_stride(a, { unpack(view.axes(last), first) }, true)
  local merged, layout, reach = view.merge({ a }, axes)[1], {}, 1
  for k = #merged.shape, 1, -1 do
    layout[#layout + 1] = merged.strides[k]
    layout[#layout + 1] = k > 1 and merged.shape[k] or nil
    reach = reach + merged.shape[k] * formula.abs(merged.strides[k])
  end
  local axis = first == last and not is_flat and first or nil
  return { ---@diagnostic disable-line: missing-fields
    check = check_for(name, indices, axis),
    extent = view.size(a.shape, first, last),
    layout = layout[1] and layout or { 0 },
    reach = reach,
    axis = axis,
  }
end

---Gives the picking of the second operand. Its indices are for the option `axis`, for
---the first `leading` axes, or else for all the axes, as in NumPy.
---@param recipe cudagrid.Recipe
---@param a cudagrid.View
---@param options { axis: any, leading: integer? }
---@return cudagrid.Picking
function index.picking(recipe, a, options)
  local indices, rank = index.operand(recipe, 2), #a.shape
  local axis = options.axis ~= nil and recipe:axis(options.axis, a.shape)
  local first, last = axis or 1, axis or options.leading or rank
  local p = index.along(
    recipe.name,
    a,
    indices.dtype,
    first,
    last,
    not (axis or options.leading)
  )
  p.shape = view.concat(
    { unpack(a.shape, 1, first - 1) },
    indices.shape,
    { unpack(a.shape, last + 1) }
  )
  recipe:check_rank(p.shape)
  local of_source, of_indices = view.taking(rank, first, #indices.shape, last)
  p.indices, p.strides =
    view.select(indices, of_indices), view.select(a, of_source).strides
  p.fuses = p.axis ~= nil or last == rank and #p.layout == 1
  return p
end

---Whether indices are a list with an array for each of some axes.
---@param indices any
---@return boolean
function index.is_list(indices)
  for _, item in next, type(indices) == "table" and indices or {} do
    if core.is_array(item) then return true end
    if #indices > abi.MAX_RANK then break end
  end
  return false
end

---Turns a number or nested lists into an array of indices. A number needs no upload.
---@param indices any
---@return any
function index.array(indices)
  if type(indices) == "number" then
    return (
      cg.full({}, core.integer(indices, "an index", -2 ^ 53, 2 ^ 53), "i64")
    )
  end
  local name = core.scalar(indices)
  if name then return (cg.full({}, indices, name)) end
  return type(indices) == "table" and core.constant(indices, "i64") or indices
end

---@param check function
---@param site integer
---@param outer integer
---@param inner integer
---@param extent integer
---@return integer
local function nested(check, site, outer, inner, extent)
  return (outer - 1) * extent + check(site, inner, extent) + 1
end

-- It takes positions within some axes, and the indices and the extent of one more axis.
local nest = operation("take", 3, function(recipe, name, axis)
  recipe.name = name
  local f =
    code.bind(nested, check_for(name, index.operand(recipe, 2).dtype, axis))
  local outer, inner, extent = unpack(recipe.operands)
  local operands = {
    recipe:site(),
    view.settle(outer, "i64"),
    inner,
    view.settle(extent, "i64"),
  }
  local out = recipe:give(recipe:new(recipe:shape(), "i64"))
  map(recipe, f, out, operands)
  recipe:fuses(out, { kind = "map", f = f, operands = operands, weight = 4 })
end)

---Turns a list with the indices of each leading axis into positions within those axes.
---@param name string The operation's name.
---@param a cudagrid.Array
---@param list table
---@return cudagrid.Array positions
---@return cudagrid.Array moved It is `a` with those axes in the order that the positions count them.
function index.positions(name, a, list)
  local shape, strides = argument.array(name, a).shape, a.strides
  if #list > #shape then
    argument.refuse(
      name,
      "got indices for %d axes, but the shape is %s",
      #list,
      shape
    )
  end
  local axes, positions = view.axes(#list), 1 ---@type integer[], any
  -- In the order of memory, the axes of a transposed view merge into one.
  table.sort(axes, function(i, j)
    return strides[i] > strides[j] or strides[i] == strides[j] and i < j
  end)
  for _, axis in ipairs(axes) do
    positions =
      nest(positions, index.array(list[axis]), shape[axis], name, axis)
  end
  return positions, a:moveaxis(axes, view.axes(#list))
end

return index
