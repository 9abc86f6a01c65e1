-- The skeleton that sets each element of an array to a function of the operands'
-- elements, in any layout. A skeleton is a kernel with the code that launches it, which
-- operations specialise with functions of their own.
local abi = require "cudagrid.abi"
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

local FEW = 12 -- With up to so many arguments, it takes twice as many of a long row.
local WARP = 32

-- In rows of this length, few warps straddle a row's end.
local LONG = 8 * WARP * SINGLES

-- From so many instructions for an element on, arithmetic limits a kernel. If it has enough
-- elements to keep the GPU busy, a thread then takes two vectors, which share constants.
local HEAVY, BUSY = 100, 2 ^ 22

-- With so many registers, the JIT starts most of a stencil's loads before it uses any.
local STENCIL = 40

-- Each copy of a function takes time to compile, so a thread takes fewer elements where
-- their instructions would pass this count.
local MOST_WORK = 2000

---Gives f of each element of each vector, from the results of kit.gather.
---@param f function
---@param WIDTH integer
---@param DEPTH integer
---@param DTYPE string
---@return any[][]
local function each_element(f, WIDTH, DEPTH, DTYPE, ...)
  local function vector(d, ...)
    local function element(k, ...)
      return kit.convert(f(kit.pick(d, k, ...)), DTYPE)
    end
    return { kit.span(1, WIDTH, element, ...) }
  end
  return { kit.span(1, DEPTH, vector, ...) }
end

---Threads count through the elements in row-major order, so no shape is too thin for
---them. A thread takes one vector, or DEPTH elements that are a block's width apart. It
---computes them all together if it can, and else in turns of TURN.
---@param together function
---@param serves function|false Tells whether `together` serves, and uses only counters.
---@param in_turn function
---@param TURN integer
---@param WIDTH integer
---@param DEPTH integer This is 1, unless WIDTH is 1.
---@param IN_ROW boolean The elements are only a warp's width apart, and so mostly in one row. That saves finding each one's indices.
---@param OUTS integer
---@param STORES boolean
---@param size integer
local function kernel(
  together,
  serves,
  in_turn,
  TURN,
  WIDTH,
  DEPTH,
  IN_ROW,
  OUTS,
  STORES,
  size,
  ...
)
  local shape, RANK = (...).shape, (...).rank
  local STEP = WIDTH > 1 and 1 or IN_ROW and WARP or BLOCK
  local count, SPAN = kit.count(size), (WIDTH * DEPTH - 1) * STEP
  local warp, lane = kit.divide(cg.thread_idx.x, WARP)
  local first = math.min(WIDTH * DEPTH * BLOCK * cg.block_idx.x, count)
    + (IN_ROW and DEPTH * WARP * warp + lane or WIDTH * cg.thread_idx.x)
  local start = { kit.unravel(first, shape, RANK) }
  local function place(d)
    if not IN_ROW then return { kit.unravel(first + d * STEP, shape, RANK) } end
    return { kit.spread(start, RANK - 1, start[RANK] + d * STEP) }
  end
  if
    first + SPAN < count and (not IN_ROW or start[RANK] + SPAN <= shape[RANK])
  then
    local places = { kit.span(0, DEPTH - 1, place) }
    if
      not serves or serves(kit.gather(places, WIDTH, select(OUTS + 1, ...)))
    then
      return kit.batch(together, WIDTH, OUTS, STORES, places, DEPTH, ...)
    end
  end
  local n, stop = first, math.min(first + SPAN + 1, count)
  while n < stop do
    local at = math.min(kit.count(n), count)
    local left = cg.idiv(kit.count(stop - at + STEP - 1), STEP)
    local function own_place(d) -- A place past the end repeats the first.
      return {
        kit.unravel((d == 0 or d < left) and at + d * STEP or at, shape, RANK),
      }
    end
    kit.batch(
      in_turn,
      1,
      OUTS,
      STORES,
      { kit.span(0, TURN - 1, own_place) },
      left,
      ...
    )
    n = n + TURN * STEP
  end
end

---Gives the axis along which an operand's elements lie closest together.
---@param v cudagrid.View
---@return integer?
local function fastest(v)
  if v.role or not v.shape or #v.shape < 2 or v.strides[#v.shape] == 0 then
    return nil
  end
  return table.remove(view.by_stride(v))
end

---Finds the operands that are transposed against the first view, the result. In all the
---views, it moves the fastest axis of those operands to last but one, or to last if it
---is short.
---@param views cudagrid.View[]
---@param outs integer How many of the views are results.
---@return table<integer, true>? crossing The positions of the views that should go through tile.lua.
local function untangle(views, outs)
  if #views[1].shape < 2 then return nil end
  local shape, crossing, across = views[1].shape, {}, nil
  for i, v in ipairs(views) do
    local axis = i > outs and fastest(v)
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

---Gives the width for a stencil whose results take vectors. It is full if most operands do
---too, and the others are then loaded an element at a time.
---@param views cudagrid.View[]
---@param outs integer How many of the views are results.
---@return integer
local function mixed_width(views, outs)
  local width, votes = view.full_width(views), 0
  if width > SINGLES or view.width { unpack(views, 1, outs) } == 1 then
    return 1
  end
  for i = outs + 1, #views do
    local v = views[i]
    local last = v.shape
        and v.source ~= abi.FROM_NOWHERE
        and v.strides[#v.shape]
      or 0
    if last ~= 0 and last ~= 1 then return 1 end
    if last == 1 then
      votes = votes + (view.is_aligned(v, width) and 1 or -1)
    end
  end
  return votes > 0 and width or 1
end

---@class cudagrid.Mapping
---@field only_checks? boolean Only run the checks in f, and leave `out` alone.
---@field others? cudagrid.View[] More results, of the shape of `out`. Then f gives a record.
---@field weight? integer About how many instructions f takes.
---@field is_heavy? boolean Arithmetic limits the kernel, whatever its weight.
---@field together? fun(width: integer, depth: integer): cudagrid.Function, cudagrid.Function? Gives the kernel's first two functions.

---@param recipe cudagrid.Recipe
---@param f cudagrid.Function
---@param out cudagrid.View
---@param operands cudagrid.View[] These are broadcast to the shape of `out`.
---@param how? cudagrid.Mapping
local function map(recipe, f, out, operands, how)
  how = how or {}
  local size, stores = view.size(out.shape), not how.only_checks
  if size == 0 then return end
  local views = view.concat({ out }, how.others or {})
  local outs, most = #views, MOST_WORK / (how.weight or 1)
  views = view.concat(views, view.each(operands, view.broadcast, out.shape))
  views = view.merge(views, view.by_stride(out))
  for i, v in ipairs(views) do
    if v.shape and view.is_constant(v, 1) then
      views[i] = i <= outs and view.with(v, { 1 }, { 1 }) or view.select(v, {})
    end
  end
  local crossing = untangle(views, outs)
  if crossing then
    local tile = require "cudagrid.ops.skeleton.tile"
    if tile(recipe, f, views, crossing, outs, stores, most) then return end
  end
  local shape, width = views[1].shape, view.width(views)
  local is_mixed = width == 1 and how.together ~= nil and #shape > 1
  if is_mixed then width = mixed_width(views, outs) end
  if #shape > 1 and not formula.divides(width, shape[#shape]) then width = 1 end
  if
    width == 4
    and (how.is_heavy or (how.weight or 0) >= HEAVY)
    and #shape == 1
    and formula.at_most(BUSY, size)
  then
    width = 2 * width
  end
  local depth = width > 1 and 1
    or SINGLES * (dtype.size[out.dtype] < 4 and 2 or 1)
  while width * depth > math.max(most, 2) do
    width, depth = math.ceil(width / 2), math.ceil(depth / 2)
  end
  local in_row = depth > 1
    and #shape > 1
    and formula.at_most(LONG, shape[#shape])
  if
    in_row
    and depth == SINGLES
    and #views <= FEW
    and 2 * depth <= most
    and formula.at_most(2 * LONG, shape[#shape])
  then
    depth = 2 * depth
  end
  local is_stencil = (in_row or is_mixed and width > 1)
    and how.weight
    and how.weight < HEAVY
    and dtype.size[out.dtype] <= 4
  local together, serves
  if how.together then
    together, serves = how.together(width, depth)
  else
    together = code.bind(each_element, f, width, depth, out.dtype)
  end
  -- Where many threads take turns, one element at a time would hold up their blocks.
  local turn = (in_row or serves) and math.min(width * depth, SINGLES) or 1
  local in_turn = code.bind(each_element, f, 1, turn, out.dtype)
  recipe:launch(
    code.bind(
      code.own(kernel, is_stencil and STENCIL or nil),
      together,
      serves,
      in_turn,
      turn,
      width,
      depth,
      in_row,
      outs,
      stores
    ),
    formula.ceil(size, width * depth * BLOCK) * BLOCK,
    size,
    unpack(views)
  )
end

return map
