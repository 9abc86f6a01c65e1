-- One pass of reduce.lua: how its rows are dealt out among threads, for one of the
-- two kernels of fold.lua.
local code = require "cudagrid.ops.recipe.code"
local dtype = require "cudagrid.ops.recipe.dtype"
local fold = require "cudagrid.ops.skeleton.fold"
local kit = require "cudagrid.ops.skeleton.kit"
local view = require "cudagrid.ops.recipe.view"

local BLOCK = code.BLOCK
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local WARP = 32
local LONG = 1024 -- elements in a row, past which single loads keep up with vectors
local BUSY = 2 ^ 18 -- threads that keep a large GPU busy
local FEW = 4 -- elements in a row, up to which a kernel needs no loop

-- Registers for a costly reducer. With many, ptxas asks for all of a batch before it
-- starts on the sums. Short rows need many threads at once instead, and so few.
local ROOMY, TIGHT = 64, 32

local passes = { BUSY = BUSY }

---@class cudagrid.Pass
---@field recipe cudagrid.Recipe
---@field reducer cudagrid.Reducer
---@field survey? cudagrid.Survey Unless it has been made.
---@field read cudagrid.Function
---@field combine cudagrid.Function For one thread's elements.
---@field outs cudagrid.View[] With only the axes that stay.
---@field operands cudagrid.View[]
---@field lead cudagrid.View
---@field kept integer
---@field rows integer
---@field length integer
---@field count integer

---Scratch for each field of a state. Allocating takes a good part of a small
---reduction's time, so they share one array, in which each starts aligned.
---@param recipe cudagrid.Recipe
---@param shape integer[]
---@param names string[]
---@return cudagrid.View[]
function passes.scratch(recipe, shape, names)
  local room = math.ceil(view.size(shape) / view.WIDEST) * view.WIDEST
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

---Where a pass leaves its states: the results, or else scratch for the next.
---@param pass cudagrid.Pass
---@param parts integer Of each row.
---@param at integer The place of their axis.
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
---@param left cudagrid.View[]
---@param views cudagrid.View[] The lead, then the operands.
local function launch(pass, f, threads, bound, left, views)
  local x, y, z = unpack(left)
  pass.recipe:launch(
    f,
    threads,
    bound,
    pass.length,
    pass.count,
    x,
    y or 0,
    z or 0,
    unpack(views)
  )
end

---Whether an operand holds just one element for each row.
---@param pass cudagrid.Pass
---@param v cudagrid.View
---@return boolean
local function is_still(pass, v)
  return v.shape and pass.length > 0 and view.is_constant(v, pass.kept + 1)
end

---How many neighbours in a row go to one thread. Where the order of folding shows
---in the bits, that is as many as suit a dense copy; a view that cannot load them
---at once then loads them one by one.
---@param pass cudagrid.Pass
---@param moving cudagrid.View[]
---@return integer
local function width_along(pass, moving)
  local shape = pass.lead.shape
  if dtype.kind[pass.reducer.dtypes[1]] == "f" and not pass.reducer.ordered then
    local width = view.full_width(moving)
    return (pass.rows == 1 or pass.length % width == 0 or pass.length > LONG)
        and width
      or 1
  end
  local width = view.width(moving)
  return (#shape == pass.kept + 1 or shape[#shape] % width == 0) and width or 1
end

---The threads that fold a row together, or a part of a long one.
---@param pass cudagrid.Pass
---@param items integer The row's vectors.
---@param depth integer Those that a thread loads at once.
---@return integer
local function lanes_for(pass, items, depth)
  if items <= 32 then return items <= 4 and 1 or 4 end
  local are_many = pass.rows * WARP >= BUSY
  -- Each field takes its own shuffles, so a costly reducer uses as few lanes as can
  -- fold the row in one pass.
  if pass.reducer.costly and are_many then
    local most = 4 * math.min(depth, 4)
    if items <= 16 * most then return items <= 8 * most and 8 or 16 end
  end
  return (items <= 128 or items <= depth * BLOCK and are_many) and WARP or BLOCK
end

---Gives nothing if the survey must be made apart, because rows are split.
---@param pass cudagrid.Pass
---@return cudagrid.View[]? left, integer? axis Of the parts.
function passes.along(pass)
  local r, survey, kept, rows = pass.reducer, pass.survey, pass.kept, pass.rows
  local shape, views, moving = pass.lead.shape, { pass.lead }, { pass.lead }
  for i, v in ipairs(pass.operands) do
    local still = is_still(pass, v)
    views[1 + i] = still and view.select(v, view.axes(kept)) or v
    moving[#moving + 1] = not still and v or nil
  end
  local width = width_along(pass, moving)
  local few = pass.length > 0 and pass.length <= FEW and pass.length
  local broken = (few or #shape > kept + 1) and shape[#shape] % width ~= 0
  local depth, items =
    width == 1 and 8 or width <= 4 and 4 or 2, math.ceil(pass.length / width)
  local lanes = lanes_for(pass, items, depth)
  local each = depth
    * math.max(4, math.min(math.floor(rows * items / (depth * BUSY)), 8))
  local parts = math.max(1, math.ceil(items / (lanes * each)))
  if survey and parts > 1 then return nil end

  local function share(start, read, combine)
    return code.bind(
      fold.share,
      start,
      read,
      combine,
      width,
      depth,
      broken,
      few
    )
  end
  local function pool(reducer)
    local x, y, z = unpack(reducer.dtypes)
    return code.bind(fold.pool, reducer.combine, lanes, x, y, z)
  end
  local work = share(r.start, pass.read, pass.combine)
  if survey then
    local first = share(survey.start, survey.read, survey.combine)
    work = code.bind(fold.share_twice, first, pool(survey), survey.finish, work)
  end
  local finish = parts == 1 and r.finish or kit.same
  local registers = lanes == BLOCK and ROOMY or r.dtypes[1] == "f32" and TIGHT
  local kernel = code.own(fold.along, r.costly and registers or nil)
  local f = code.bind(kernel, work, pool(r), finish, kept, lanes, parts > 1)
  local left = targets(pass, parts, kept + 1)
  launch(pass, f, rows * lanes * parts, rows, left, views)
  return left, kept + 1
end

---@param pass cudagrid.Pass
---@return cudagrid.View[]? left, integer? axis As for `along`.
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
  if pass.lead.shape[kept] % width ~= 0 then width = 1 end
  -- The parts are those of a dense copy, whatever this view's width is.
  local vectors = pass.rows % full == 0 and pass.rows / full or pass.rows
  local each = math.max(64, math.min(vectors * pass.length / BUSY, 256))
  local parts = math.max(1, math.ceil(pass.length / each))
  if survey and parts > 1 then return nil end

  -- Vectors that leave most of the GPU idle do not pay.
  if pass.rows / width * parts < BUSY / 8 then width = 1 end
  local is_narrow = width * dtype.size[pass.lead.dtype] < view.WIDEST
  local depth = (width == 1 or r.costly and is_narrow) and 8 or 4
  local threads = pass.rows / width * parts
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
  local f = code.bind(kernel, work, finish, kept - 1, width, depth)
  local left = targets(pass, parts, kept)
  launch(pass, f, threads, threads, left, views)
  return left, kept
end

return passes
