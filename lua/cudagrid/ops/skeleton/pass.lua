-- Launches one pass of reduce.lua, with one of the two kernels of fold.lua. In `along`,
-- neighbouring threads share a row, and in `across` they take neighbouring rows. A long
-- row is split into parts, each of which leaves a state for the next pass.
local code = require "cudagrid.ops.recipe.code"
local dtype = require "cudagrid.ops.recipe.dtype"
local fold = require "cudagrid.ops.skeleton.fold"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local view = require "cudagrid.ops.recipe.view"

local BLOCK = code.BLOCK
local at_most, ceil, divides = formula.at_most, formula.ceil, formula.divides
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local WARP = 32
local LONG = 1024 -- In longer rows than this, single loads keep up with vector loads.
local BUSY = 2 ^ 18 -- This many threads keep a large GPU busy.
local FEWEST = 2 ^ 16 -- So do this many, if each has many bytes on their way.
local HEAVY = 60 -- An element of more instructions than this is heavy; see is_heavy.
local SHARED = 4 -- A thread takes so many rows if they share what it loads.
local FEW = 4 -- Rows of up to this length are folded without a loop.

-- These limit the registers of a costly reducer. With many, ptxas starts all the loads
-- of a batch before the sums. Short rows need many threads at once instead, and so few
-- registers.
local ROOMY, TIGHT = 64, 32

local passes = { BUSY = BUSY }

---@class cudagrid.Pass
---@field recipe cudagrid.Recipe
---@field reducer cudagrid.Reducer
---@field survey? cudagrid.Survey It is nil if there is none, or if it has already run.
---@field read cudagrid.Function
---@field combine cudagrid.Function Combines the elements of one thread.
---@field outs cudagrid.View[] These have only the axes that stay.
---@field operands cudagrid.View[]
---@field lead cudagrid.View The operand whose layout the threads follow.
---@field kept integer The count of axes that stay, which come first.
---@field rows integer
---@field length integer The length of a row in this pass.
---@field count integer The length of a row in the first pass.
---@field shares? boolean Neighbouring rows are computed from the same elements.

---Gives scratch for each field of a state. Allocating takes a good part of a small
---reduction's time, so the fields share one array, in which each starts aligned.
---@param recipe cudagrid.Recipe
---@param shape integer[]
---@param names string[]
---@return cudagrid.View[]
function passes.scratch(recipe, shape, names)
  local room = ceil(view.size(shape), view.WIDEST) * view.WIDEST
  local widest, list = names[1], {}
  for _, name in ipairs(names) do
    if dtype.size[name] > dtype.size[widest] then widest = name end
  end
  local all = recipe:new({ #names, room }, widest)
  local strides = view.dense_strides(shape)
  for i, name in ipairs(names) do
    list[i] = view.as(view.with(all, shape, strides, (i - 1) * room), name)
  end
  return list
end

---Gives the function that pools the states of lanes; see fold.pool.
---@param r cudagrid.Reducer
---@return cudagrid.Code
function passes.pool(r)
  return code.bind(fold.pool, r.combine, r.dtypes[1], r.dtypes[2], r.dtypes[3])
end

---Gives the arrays in which a pass leaves its states: the results, or scratch for the
---next pass.
---@param pass cudagrid.Pass
---@param parts integer The count of parts in each row.
---@param at integer The position of the axis that counts the parts.
---@return cudagrid.View[]
local function targets(pass, parts, at)
  local axes, shape = view.axes(pass.kept), { unpack(pass.outs[1].shape) }
  table.insert(axes, at, 0)
  table.insert(shape, at, parts)
  if parts == 1 then return view.each(pass.outs, view.select, axes) end
  return passes.scratch(pass.recipe, shape, pass.reducer.dtypes)
end

---@param pass cudagrid.Pass
---@param f cudagrid.Code
---@param threads integer
---@param bound integer
---@param left cudagrid.View[] The arrays in which the pass leaves its states.
---@param views cudagrid.View[] The lead, then the operands.
local function launch(pass, f, threads, bound, left, views)
  local lead = view.as(views[1], views[1].dtype) -- A copy, since it may be an operand too.
  lead.role = nil -- Only its shape is used, so it need not be marked as a counter.
  local arrays = view.concat({ lead }, left, { unpack(views, 2) })
  pass.recipe:launch(f, threads, bound, pass.length, pass.count, unpack(arrays))
end

---Whether an operand holds just one element for each row.
---@param pass cudagrid.Pass
---@param v cudagrid.View
---@return boolean
local function is_still(pass, v)
  return v.shape and pass.length ~= 0 and view.is_constant(v, pass.kept + 1)
end

---Whether an element takes so long that loading many at once would gain nothing, and
---would only take time to compile.
---@param pass cudagrid.Pass
---@return boolean
local function is_heavy(pass)
  return (pass.reducer.weight or 0) > (pass.shares and 2 or 1) * HEAVY
end

---Counts the neighbouring elements of a row that go to one thread. For floats, the
---order of folding shows in the bits, so the count is what would suit a dense copy. A
---view that cannot load that many at once then loads them one by one.
---@param pass cudagrid.Pass
---@param moving cudagrid.View[]
---@return integer
local function width_along(pass, moving)
  local shape = pass.lead.shape
  if dtype.is_inexact(pass.reducer.dtypes[1]) and not pass.reducer.ordered then
    local width = view.full_width(moving)
    local suits = pass.rows == 1
      or formula.less(LONG, pass.length)
      or divides(width, pass.length)
    return suits and width or 1
  end
  local width = view.width(moving)
  return (#shape == pass.kept + 1 or divides(width, shape[#shape])) and width
    or 1
end

---Counts the lanes: the threads that together fold a row, or a part of a long row.
---@param pass cudagrid.Pass
---@param items integer The count of vectors in a row.
---@param depth integer The count of vectors that a thread loads at once.
---@return integer
local function lanes_for(pass, items, depth)
  if at_most(items, 32) then return at_most(items, 4) and 1 or 4 end
  local are_many = at_most(BUSY / WARP, pass.rows)
  -- Each field takes its own shuffles, so a costly reducer uses as few lanes as can
  -- fold the row in one pass.
  if pass.reducer.costly and are_many then
    local most = 4 * math.min(depth, 4)
    if at_most(items, 16 * most) then
      return at_most(items, 8 * most) and 8 or 16
    end
  end
  return at_most(items, are_many and depth * BLOCK or 128) and WARP or BLOCK
end

---Gives nothing if rows are split and have a survey, which must then run by itself
---first.
---@param pass cudagrid.Pass
---@return cudagrid.View[]? left, integer? axis The stored states, and the axis that counts the parts.
function passes.along(pass)
  local r, survey, kept, rows = pass.reducer, pass.survey, pass.kept, pass.rows
  local shape, views, moving = pass.lead.shape, { pass.lead }, { pass.lead }
  for i, v in ipairs(pass.operands) do
    local still = is_still(pass, v)
    views[1 + i] = still and view.select(v, view.axes(kept)) or v
    moving[#moving + 1] = not still and v or nil
  end
  local width = width_along(pass, moving)
  local few = pass.length ~= 0
    and at_most(pass.length, FEW)
    and formula.fix(pass.length)
  local broken = (few or #shape > kept + 1)
    and not divides(width, shape[#shape])
  local depth, items =
    width == 1 and 8 or width <= 4 and 4 or 2, ceil(pass.length, width)
  local lanes = lanes_for(pass, items, depth)
  local batches = formula.less(rows * items, 5 * depth * BUSY) and 4
    or at_most(8 * depth * BUSY, rows * items) and 8
    or formula.floor(rows * items, depth * BUSY)
  local parts = items == 0 and 1 or ceil(items, lanes * depth * batches)
  if survey and parts ~= 1 then return nil end

  local function share(start, read, combine)
    return code.bind(
      fold.share,
      start,
      read,
      combine,
      width,
      is_heavy(pass) and math.max(math.floor(4 / width), 1) or depth,
      broken,
      few
    )
  end
  local function pool(reducer)
    return code.bind(reducer.pool or passes.pool(reducer), lanes, lanes, lanes)
  end
  local work = share(r.start, pass.read, pass.combine)
  if survey then
    local first = share(survey.start, survey.read, survey.combine)
    work = code.bind(fold.share_twice, first, pool(survey), survey.finish, work)
  end
  local finish = parts == 1 and r.finish or kit.same
  local registers = lanes == BLOCK and ROOMY or r.dtypes[1] == "f32" and TIGHT
  local kernel = code.own(fold.along, r.costly and registers or nil)
  local left = targets(pass, parts, kept + 1)
  local f =
    code.bind(kernel, work, pool(r), finish, kept, lanes, parts ~= 1, #left)
  launch(pass, f, rows * lanes * parts, rows, left, views)
  return left, kept + 1
end

---@param pass cudagrid.Pass
---@return cudagrid.View[]? left, integer? axis These are as for `along`.
function passes.across(pass)
  local r, survey, kept = pass.reducer, pass.survey, pass.kept
  local views = { pass.lead, unpack(pass.operands) }
  for i, v in ipairs(views) do
    local rank = i > 1 and is_still(pass, v) and kept or v.shape and #v.shape
    if rank then views[i] = view.select(v, view.axes(rank, kept)) end
  end
  local all = view.concat(views, pass.outs)
  local full = view.full_width(all)
  for _, name in ipairs(r.dtypes) do
    full = math.min(full, view.WIDEST / dtype.size[name])
  end
  local width = math.min(full, view.width(all))
  if pass.shares then
    full, width = SHARED, SHARED
  end
  if not divides(width, pass.lead.shape[kept]) then width = 1 end
  -- Split rows as for a dense copy, so that the bits do not depend on the view's width.
  -- A part has 64 to 256 elements, and within that as many as keep the GPU busy.
  local length, has_vectors = pass.length, divides(full, pass.rows)
  local vectors = has_vectors and ceil(pass.rows, full) or pass.rows
  local is_wide = has_vectors
    and full * dtype.size[pass.lead.dtype] == view.WIDEST
    and not (pass.shares or is_heavy(pass))
  local busy = is_wide and FEWEST or BUSY
  local parts = length == 0 and 1
    or at_most(vectors * length, 64 * busy) and ceil(length, 64)
    or at_most(256 * busy, vectors * length) and ceil(length, 256)
    or ceil(busy, vectors)
  if survey and parts ~= 1 then return nil end

  -- Vectors that leave most of the GPU idle do not pay.
  if formula.less(pass.rows * parts, width * BUSY / 8) then width = 1 end
  if is_heavy(pass) then width = 1 end
  local is_narrow = width * dtype.size[pass.lead.dtype] < view.WIDEST
  local threads = ceil(pass.rows, width) * parts
  local is_deep = width == 1
    or r.costly and is_narrow
    or is_wide and formula.less(threads, BUSY)
  local depth = is_deep and not is_heavy(pass) and 8 or 4
  local function sweep(start, read, combine)
    return code.bind(fold.sweep, start, read, combine, width, depth)
  end
  local work = sweep(r.start, pass.read, pass.combine)
  if survey then
    local first = sweep(survey.start, survey.read, survey.combine)
    work = code.bind(fold.sweep_twice, first, survey.finish, work)
  end
  local finish = parts == 1 and r.finish or kit.same
  local kernel = code.own(fold.across, r.costly and ROOMY or nil)
  local left = targets(pass, parts, kept)
  local f = code.bind(kernel, work, finish, kept - 1, width, depth, #left)
  launch(pass, f, threads, threads, left, views)
  return left, kept
end

return passes
