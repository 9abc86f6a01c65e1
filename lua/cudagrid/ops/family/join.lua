-- The operations that join arrays, and those that cut one into views.
local Recipe = require "cudagrid.ops.recipe.init"
local argument = require "cudagrid.ops.recipe.argument"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local join = {}

local MOST_EMPTY = 2 ^ 16 -- An empty axis may be split into at most this many parts.

---@param a cudagrid.Array
---@param rows integer
---@return cudagrid.Array
function join.resized(a, rows, ...)
  local shape, kept = argument.array("resized", a).shape, #a
  core.nothing_more(...)
  shape[1] = core.integer(rows, "the count of rows", 0, 2 ^ 53)
  kept = math.min(kept, shape[1])
  local result = core.output(shape, a.dtype)
  result:slice({ 1, kept }):copy_from(a:slice { 1, kept })
  result:slice({ kept + 1, shape[1] }):fill(0)
  return result
end

---Checks the parts of a `concat` and its options.
---@param recipe cudagrid.Recipe
---@param parts { shape: cudagrid.Size[] }[]
---@param given any
---@return cudagrid.Size[] shape, integer axis
local function join_shapes(recipe, parts, given)
  local first, options = parts[1].shape, option.lone(given, "axis")
  local axis = recipe:axis(options.axis, first, 1)
  local shape, length = { unpack(first) }, 0
  for _, part in ipairs(parts) do
    local own = part.shape
    shape[axis] = own[axis] or 0
    if not view.same_shape(own, shape) then
      recipe:refuse(
        "cannot join shapes %s and %s along axis %d",
        first,
        own,
        axis
      )
    end
    length = length + own[axis]
  end
  shape[axis] = length
  return shape, axis
end

---@param recipe cudagrid.Recipe
---@param given any
local function write_join(recipe, given)
  local parts, first = { unpack(recipe.operands) }, 0
  local fuses = true -- A large transposed part needs tiles, which a fused concat lacks.
  local shape, axis = join_shapes(recipe, parts, given)
  local out = recipe:give(recipe:new(shape, dtype.common(parts)))
  for _, part in ipairs(parts) do
    local skipped = first * out.strides[axis]
    copy.into(recipe, view.with(out, part.shape, out.strides, skipped), part)
    first = first + part.shape[axis]
    fuses = fuses and (view.is_in_order(part) or view.is_small(part.shape))
  end
  recipe.unwatched = true
  if not fuses then return end
  recipe:fuses(
    out,
    { kind = "concat", operands = parts, axis = axis, moves = true }
  )
end

-- A short list is joined by an operation, which can fuse. There is one for each length.
local joins = {}
for count = 1, 8 do
  joins[count] = operation("concat", count, write_join)
end

---@param list cudagrid.Array[]
---@param given? integer|{ axis: integer? }
---@return cudagrid.Array
function join.concat(list, given, ...)
  local arrays = argument.arrays(list) ---@type any[]
  local count, length = #arrays, 0
  core.nothing_more(...)
  if joins[count] then
    arrays[count + 1] = given
    return (joins[count](unpack(arrays, 1, count + 1)))
  end
  local recipe = Recipe.begin("concat", { device = cg.device(), inputs = {} })
  local shape, axis = join_shapes(recipe, arrays, given)
  local result = core.output(
    shape,
    dtype.common(view.each(arrays, function(a)
      return { dtype = a.dtype }
    end))
  )
  for _, a in ipairs(arrays) do
    local first = length + 1
    length = length + a.shape[axis]
    result:narrow(axis, first, length):copy_from(a)
  end
  return result
end

-- A concat alone copies its parts one by one, which is slow if they interleave.
local interleave = cg.fuse(function(arrays)
  return join.concat(arrays, -1):copy()
end)

---@param list cudagrid.Array[]
---@param given? integer|{ axis: integer? }
---@return cudagrid.Array
function join.stack(list, given, ...)
  local arrays, axis =
    argument.arrays(list), option.lone(given, "axis", ...).axis
  local shape = arrays[1].shape
  if axis == nil then axis = 1 end
  for i, a in ipairs(arrays) do
    if a.shape ~= shape then
      argument.refuse(
        "stack",
        "needs equal shapes, got %s and %s",
        shape,
        a.shape
      )
    end
    arrays[i] = a:unsqueeze(axis)
  end
  local is_last = #shape > 0 and (axis == -1 or axis == #shape + 1)
  return is_last and joins[#arrays] and interleave(arrays)
    or join.concat(arrays, axis)
end

---@param name string
---@param a cudagrid.Array
---@param given any
---@return integer axis, integer extent
local function axis_to_cut(name, a, given, ...)
  core.is_live(a) -- This raises for anything but an array.
  local shape, axis = a.shape, option.lone(given, "axis", ...).axis
  axis = argument.axis(name, axis, shape, 1)
  return axis, shape[axis]
end

---@param a cudagrid.Array
---@param parts integer|integer[] The count of equal parts, or the size of each.
---@return cudagrid.Array[]
function join.split(a, parts, ...)
  local axis, extent = axis_to_cut("split", a, ...)
  local sizes, views, last = {}, {}, 0
  if type(parts) == "table" then
    sizes = argument.integers(parts, "the sizes", 0)
  else
    local count =
      core.integer(parts, "the count of parts", 1, math.max(extent, MOST_EMPTY))
    if extent % count ~= 0 then
      local message =
        "cannot cut an extent of %d into %d equal parts; give a list of their sizes"
      argument.refuse("split", message, extent, count)
    end
    for i = 1, count do
      sizes[i] = extent / count
    end
  end
  for _, size in ipairs(sizes) do
    last = last + (size + 0.0)
  end
  if last ~= extent then
    local message =
      "got sizes that add up to %.0f, but axis %d has an extent of %d"
    argument.refuse("split", message, last, axis, extent)
  end
  for i = #sizes, 1, -1 do
    views[i], last = a:narrow(axis, last - sizes[i] + 1, last), last - sizes[i]
  end
  return views
end

---@param a cudagrid.Array
---@return cudagrid.Array[]
function join.unstack(a, ...)
  local axis, extent = axis_to_cut("unstack", a, ...)
  local moved, views = a:moveaxis(axis, 1), {}
  for i = 1, extent do
    views[i] = moved:slice(i)
  end
  return views
end

return join
