-- Screens two large arrays on the device, so that a comparison need not download them.
-- One pass clears the stretches whose elements are all plainly close enough, and
-- tally.lua goes through the rest. src/verify/compare.c judges what is still in doubt.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local kit = require "cudagrid.ops.skeleton.kit"
local operation = require "cudagrid.ops.recipe.operation"
local pair = require "cudagrid.verify.pair"
local reduce = require "cudagrid.ops.skeleton.reduce"
local view = require "cudagrid.ops.recipe.view"

local cg, bind, PAGE, STRETCH = core.public, code.bind, core.PAGE, pair.STRETCH
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local MARGIN = 1 - 1e-6 -- Tolerances shrink by this, to allow for the device's rounding.

---What the device has found, for src/bind/array/compare.c. Positions count from 0.
---@class cudagrid.Screening
---@field largest number The largest finite |want|.
---@field count? integer The elements that are plainly wrong. The next six describe those.
---@field zeros? integer
---@field poisoned? integer
---@field first? integer
---@field worst? integer
---@field low? integer[]
---@field high? integer[]
---@field doubts? string The positions of the elements that are in doubt, as i64.
---@field pages? string If those are too many, this has a byte for each page instead, which is 0 if all its elements pass.

-- These functions run on the device.
---@type table<string, function>
local on = {}

-- This ignores equal_nan and leaves NaNs to tally.lua, so that it runs at the speed of memory.
function on.read(FLOAT, INDEX, _, got, want, _, rtol, atol, position, flags)
  local is_close = pair.is_close(FLOAT, got, want, false, rtol, atol)
  if not is_close then
    flags.whole[cg.idiv(cg.cast(position, INDEX), STRETCH) + 1] = true
  end
  return { x = pair.size(FLOAT, want), y = is_close }
end

function on.start(FLOAT)
  return { x = cg.cast(0, FLOAT), y = true }
end

function on.combine(a, b)
  return { x = math.max(a.x, b.x), y = a.y and b.y }
end

function on.mark(FLOAT, size, pages, got, want, ...)
  local position = kit.thread()
  if position >= size then return end
  local g = got:get(kit.unravel(position, got.shape, got.rank))
  local w = want:get(kit.unravel(position, got.shape, got.rank))
  if not pair.is_close(FLOAT, g, w, ...) then
    pages[cg.idiv(position, PAGE) + 1] = true
  end
end

-- This operation gives the largest finite |want|, and whether all elements are close. It
-- sets a flag in `out` for each stretch in which some are not.
local survey = operation("compare", 5, function(recipe)
  local float, operands = pair.operands(recipe)
  local shape, flags = operands[1].shape, assert(recipe.operands.out)
  local outs = view.each(
    { recipe:value(float), recipe:value("bool") },
    view.broadcast,
    shape
  )
  table.insert(
    operands,
    view.counter(shape, view.dense_strides(shape), "position")
  )
  table.insert(operands, view.whole(flags, flags.shape[1]))
  reduce(recipe, {
    dtypes = { float, "bool" },
    start = bind(on.start, float),
    read = bind(on.read, float, pair.index_dtype(shape)),
    combine = on.combine,
  }, outs, operands, view.axes(#shape))
end)

-- This operation sets a flag in `out` for each page that it cannot clear.
local mark = operation("compare", 5, function(recipe)
  local float, operands = pair.operands(recipe)
  local size, axes = view.size(operands[1].shape), view.axes(#operands[1].shape)
  recipe:launch(
    bind(on.mark, float),
    size,
    size,
    recipe.operands.out,
    unpack(view.merge(operands, axes))
  )
end)

---Lists an array's axes, with the largest stride first, and any of extent 1 before those.
---@param a cudagrid.Array
---@return integer[]
local function memory_order(a)
  local order = {}
  for axis, extent in ipairs(a.shape) do
    if extent == 1 then order[#order + 1] = axis end
  end
  return view.concat(order, view.by_stride(a --[[@as cudagrid.View]]))
end

---Gives views of both arrays with their axes in the order of `got` in memory. A `want`
---that lies the other way would be read several times slower than it can be copied.
---The second result is always a new view or a copy, so the caller may free it.
---@param got cudagrid.Array
---@param want cudagrid.Array
---@param order integer[]
---@return cudagrid.Array got, cudagrid.Array want
local function arrange(got, want, order)
  got = got:permute(unpack(order))
  if want.rank == 0 then return got, want:permute() end
  want = want:permute(unpack(order))
  local crosses = not view.is_in_order(want --[[@as cudagrid.View]])
  return got, crosses and pair.can_copy(want) and want:copy() or want
end

---@param rtol number
---@param atol number
---@return number rtol, number atol
local function narrow(rtol, atol)
  return MARGIN * math.min(rtol, 1), MARGIN * math.min(atol, 1e38)
end

---Takes two arrays of the current device, of one shape unless `want` has rank 0.
---@param got cudagrid.Array
---@param want cudagrid.Array
---@param rtol? number
---@param atol? number
---@param equal_nan boolean
---@return cudagrid.Screening
local function screen(got, want, rtol, atol, equal_nan)
  local function tolerances(largest)
    return core.tolerance(got.dtype, want.dtype, rtol, atol, largest)
  end
  local order = memory_order(got)
  local a, b = arrange(got, want, order)
  local flags = cg.zeros(math.ceil(got.size / STRETCH), "bool")
  -- Large wanted values may turn rtol off, so this pass assumes the largest.
  local near_rtol, near_atol = narrow(tolerances(1e308))
  local largest, all_close =
    survey(a, b, equal_nan, near_rtol, near_atol, { out = flags })
  local screening = { largest = largest }
  if not all_close then
    local least_rtol, least_atol, far_rtol, far_atol = tolerances(largest)
    near_rtol, near_atol = narrow(least_rtol, least_atol)
    local near = { a, b, equal_nan, near_rtol, near_atol }
    local far = { far_rtol / MARGIN, far_atol / MARGIN + 2 ^ -1070 }
    if
      not require "cudagrid.verify.tally"(screening, order, near, far, flags)
    then
      local pages = cg.zeros(math.ceil(got.size / PAGE), "bool")
      mark(got, want, equal_nan, near_rtol, near_atol, { out = pages })
      screening.pages = pages:bytes()
      pages:free()
    end
  end
  b:free()
  flags:free()
  return screening
end

return screen
