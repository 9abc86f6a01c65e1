-- The skeleton that sets each element of an array to a function of the operands'
-- elements, in any layout. A skeleton is a kernel with the code that launches it, which
-- operations specialise with functions of their own.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local SHORT = 16 -- Along a shorter axis than this, a tile would be mostly empty.
local SINGLES = 4 -- A thread takes this many elements if it cannot load a vector.

---Loads DEPTH vectors of each operand, a block's width apart, and then stores f of
---each.
---@param f function
---@param WIDTH integer
---@param DEPTH integer
---@param STORES boolean
---@param first integer
---@param out cudagrid.Array
local function batch(f, WIDTH, DEPTH, STORES, first, out, ...)
  local function place(d)
    return { kit.unravel(first + d * (WIDTH * BLOCK), out.shape, out.rank) }
  end
  local places = { kit.span(0, DEPTH - 1, place) }
  local function store(d, ...)
    local function element(k, ...)
      return kit.convert(f(kit.pick(d, k, ...)), out.dtype)
    end
    local vector = { kit.span(1, WIDTH, element, ...) }
    if not STORES then return end
    cg.store_vector(out, kit.spread(places[d], out.rank, vector))
  end
  kit.span(1, DEPTH, store, kit.gather(places, WIDTH, ...))
end

---Threads count through the elements in row-major order, so no shape is too
---thin for them.
---@param f function
---@param WIDTH integer
---@param DEPTH integer This is 1, unless WIDTH is 1.
---@param STORES boolean
---@param size integer
local function kernel(f, WIDTH, DEPTH, STORES, size, ...)
  local count, step = kit.count(size), WIDTH > 1 and 1 or BLOCK
  local start = math.min(WIDTH * DEPTH * BLOCK * cg.block_idx.x, count)
  local first = start + WIDTH * cg.thread_idx.x
  if first + (WIDTH * DEPTH - 1) * step < count then
    return batch(f, WIDTH, DEPTH, STORES, first, ...)
  end
  local n = first
  while n < count do
    batch(f, 1, 1, STORES, math.min(kit.count(n), count), ...)
    n = n + step
  end
end

---Gives the axis along which an operand's elements lie closest together.
---@param v cudagrid.View
---@return integer?
local function fastest(v)
  if not v.shape or #v.shape < 2 or v.strides[#v.shape] == 0 then return nil end
  return table.remove(view.by_stride(v))
end

---Finds the operands that are transposed against the first view, the result. In all the
---views, it moves the fastest axis of those operands to last but one, or to last if it
---is short.
---@param views cudagrid.View[]
---@return table<integer, true>? crossing The positions of the views that should go through tile.lua.
local function untangle(views)
  if #views[1].shape < 2 then return nil end
  local shape, crossing, across = views[1].shape, {}, nil
  for i, v in ipairs(views) do
    local axis = fastest(v)
    if axis and axis ~= #shape and axis == (across or axis) then
      across, crossing[i] = axis, true
    end
  end
  if not across or formula.less(shape[#shape], SHORT) then return nil end
  local long = formula.at_most(SHORT, shape[across])
  local axes = view.axes(#shape, across, long and #shape - 1 or #shape)
  for i, v in ipairs(views) do
    if v.shape and #v.shape > 0 then views[i] = view.select(v, axes) end
  end
  return long and crossing or nil
end

---@param recipe cudagrid.Recipe
---@param f cudagrid.Function
---@param out cudagrid.View
---@param operands cudagrid.View[] These are broadcast to the shape of `out`.
---@param only_checks? boolean Only run the checks in f, and leave `out` alone.
local function map(recipe, f, out, operands, only_checks)
  local size, stores = view.size(out.shape), not only_checks
  if size == 0 then return end
  local views = { out, unpack(view.each(operands, view.broadcast, out.shape)) }
  views = view.merge(views, view.by_stride(out))
  for i, v in ipairs(views) do
    if v.shape and view.is_constant(v, 1) then
      views[i] = i == 1 and view.with(v, { 1 }, { 1 }) or view.select(v, {})
    end
  end
  local crossing = untangle(views)
  if
    crossing
    and require "cudagrid.ops.skeleton.tile"(recipe, f, views, crossing, stores)
  then
    return
  end
  local shape, width = views[1].shape, view.width(views)
  if #shape > 1 and not formula.divides(width, shape[#shape]) then width = 1 end
  local depth = width > 1 and 1
    or SINGLES * (dtype.size[out.dtype] < 4 and 2 or 1)
  local blocks = formula.ceil(size, width * depth * BLOCK)
  recipe:launch(
    code.bind(kernel, f, width, depth, stores),
    blocks * BLOCK,
    size,
    unpack(views)
  )
end

return map
