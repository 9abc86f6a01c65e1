-- The skeleton that folds the columns of a matrix of modest size in one launch, as a
-- vector times a matrix does. A block takes a narrow strip of neighbouring columns, all
-- the way down. Each thread loads a few vectors from across the strip, and the threads
-- that lie below each other are the lanes of their columns.
--
-- pass.lua reads wider strips, which suits memory better, but needs a second pass. The
-- order of folding here depends only on the shape.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local fold = require "cudagrid.ops.skeleton.fold"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local lanewise = require "cudagrid.kernel.library.lanewise"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local at_most, divides = formula.at_most, formula.divides
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local WARP = 32
local WARPS = math.floor(BLOCK / WARP)
local WIDTH = 4 -- A thread usually takes so many columns.
local DEPTHS = { 4, 6, 8, 12, 16, 24, 32, 48 } -- A thread holds so many vectors.
local SHORTEST, LONGEST, MOST_ELEMENTS = 16, 4096, 2 ^ 23
local MOST_LANES = 128

-- A multiprocessor takes as long for a part of a cache line as for all of it, so wide strips
-- are better while they leave enough blocks. Each step here halves the lanes. It is taken if
-- there are at least `columns` columns, and if a thread then holds at most `depth` vectors,
-- or `if_light` of them for a job that `is_light`.
local WIDENINGS = {
  { columns = 512, depth = 16, if_light = 48 },
  { columns = 2048, depth = 24 },
  { columns = 16384, depth = 16 },
  { columns = 32768, depth = 16 },
}

local columns = { WIDTH = WIDTH }

---Whether this skeleton is the best for a fold.
---@param shape cudagrid.Size[] That of the results. The last axis runs across the columns.
---@param length cudagrid.Size
---@return boolean
function columns.suit(shape, length)
  return #shape + 2 <= abi.MAX_RANK
    and at_most(SHORTEST, length)
    and at_most(length, LONGEST)
    and divides(WIDTH, shape[#shape])
    and at_most(view.size(shape) * length, MOST_ELEMENTS)
end

---Gives how many vectors a thread holds, and how many lanes share a column.
---@param count cudagrid.Size How many columns there are.
---@param length cudagrid.Size
---@param is_light? boolean
---@return integer depth, integer lanes
local function layout(count, length, is_light)
  local lanes, class = MOST_LANES, 1
  for _, step in ipairs(WIDENINGS) do
    local half, most = math.floor(lanes / 2), DEPTHS[1] -- Short columns need few lanes.
    if at_most(step.columns, count) then
      most = is_light and step.if_light or step.depth
    end
    if not at_most(length, most * half) then break end
    lanes = half
  end
  while not at_most(length, DEPTHS[class] * lanes) do
    class = class + 1
  end
  return DEPTHS[class], lanes
end

---Gives about how many elements of an operand a thread holds.
---@param count cudagrid.Size
---@param length cudagrid.Size
---@return integer
function columns.slots(count, length)
  return WIDTH * layout(count, length)
end

---Is like fold.pool, for a list of states that share one barrier.
---@param combine function
---@param X string
---@param Y string|false
---@param Z string|false
---@param SIDE integer How many threads lie side by side.
---@param states any[]
---@return any[]
local function pool(combine, X, Y, Z, SIDE, states)
  local function meet(own, HALF)
    local function step(k)
      return combine(
        own[k],
        fold.fields(cg.shuffle_xor, own[k], HALF, HALF, HALF)
      )
    end
    return { kit.span(1, #own, step) }
  end
  local of_warp = lanewise.butterfly(meet, SIDE, states)
  local warp, lane = kit.divide(cg.thread_idx.x, WARP)
  local shape = { WARPS, SIDE, #states }
  local xs = cg.shared(shape, X)
  local ys, zs = Y and cg.shared(shape, Y), Z and cg.shared(shape, Z)
  local function give(k)
    fold.fields(function(value, totals)
      totals[warp + 1][lane + 1][k] = value
      return value
    end, of_warp[k], xs, ys, zs)
  end
  local function from_warp(w, k)
    return fold.fields(function(_, totals)
      return totals[w][lane % SIDE + 1][k]
    end, states[k], xs, ys, zs)
  end
  local function total(k)
    return fold.tree(combine, 1, WARPS, from_warp, k)
  end
  if lane < SIDE then kit.span(1, #states, give) end
  cg.barrier()
  return { kit.span(1, #states, total) }
end

---@param r cudagrid.Reducer
---@return cudagrid.Code
function columns.pool(r)
  return code.bind(pool, r.combine, r.dtypes[1], r.dtypes[2], r.dtypes[3])
end

---Gives DEPTH vectors of COLUMNS elements of an operand, and loads each element once. The
---operand's rank tells how it varies: 1 only down the columns, 2 both ways, and 3 only
---across them.
---@param COLUMNS integer
---@param places integer[][]
---@param x any
---@return any
local function load(COLUMNS, places, x)
  local RANK = kit.rank(x)
  if RANK % 2 == 0 then return kit.gather(places, COLUMNS, x) end
  local held = RANK == 1 and kit.gather(places, 1, x)
    or kit.gather({ { 1, 1, places[1][2] } }, COLUMNS, x)
  local function vector(d)
    if RANK == 3 then return held[1] end
    return { kit.span(1, COLUMNS, function()
      return held[d][1]
    end) }
  end
  return { kit.span(1, #places, vector) }
end

---If the columns are shorter than the lanes can hold, some vectors repeat others, and the
---body leaves those out of its folds.
---@param body function Folds the operands. In the first lane, it then stores a record for each column.
---@param COLUMNS integer How many of them a thread takes.
---@param DEPTH integer
---@param LANES integer
---@param FULL boolean The lanes hold exactly the columns' length.
---@param OUTS integer The count of results, which come before the operands.
---@param count integer The count of vectors of columns.
---@param lead cudagrid.Array Only its shape is used. The last two axes run down and across.
local function kernel(body, COLUMNS, DEPTH, LANES, FULL, OUTS, count, lead, ...)
  local SIDE, OUTER = cg.idiv(BLOCK, LANES), lead.rank - 2
  local lane, side = kit.divide(cg.thread_idx.x, SIDE)
  local wanted, length = SIDE * cg.block_idx.x + side, lead.shape[OUTER + 1]
  local outer, vector = kit.divide(
    math.min(wanted, kit.count(count - 1)),
    cg.idiv(lead.shape[lead.rank], COLUMNS)
  )
  local place, column =
    { kit.unravel(outer, lead.shape, OUTER) }, COLUMNS * vector + 1
  local function is_own(d)
    return FULL or lane + (d - 1) * LANES < length
  end
  local function locate(d)
    local position = lane + (d - 1) * LANES
    if FULL then return { position + 1, column } end
    return { math.min(position, kit.count(length - 1)) + 1, column }
  end
  local places = { kit.span(1, DEPTH, locate) }
  local function enter(operand)
    return kit.descend(operand, kit.spread(place, OUTER))
  end
  local function hold(operand)
    return load(COLUMNS, places, (enter(operand)))
  end
  local own, is_first =
    { kit.span(1, DEPTH, is_own) }, lane == 0 and wanted < count
  local function run(N, store, ...) -- Each result in turn adds its part to `store`.
    if N > OUTS then
      return body(
        SIDE,
        length,
        places,
        own,
        is_first,
        store,
        kit.each(hold, ...)
      )
    end
    local out = enter((...))
    return run(N + 1, function(records)
      local function element(k)
        return kit.field(N, records[k])
      end
      store(records)
      cg.store_vector(out, column, { kit.span(1, COLUMNS, element) })
    end, select(2, ...))
  end
  run(1, kit.same, ...)
end

---@class cudagrid.Columns
---@field shape cudagrid.Size[] The last axis runs down the columns, and the one before it across.
---@field outs cudagrid.View[] These have one element for each column.
---@field operands cudagrid.View[]
---@field is_light boolean The body does little more with each element than fold it once.
---@field body fun(width: integer, depth: integer): cudagrid.Function

---@param recipe cudagrid.Recipe
---@param job cudagrid.Columns
function columns.launch(recipe, job)
  local shape, last = job.shape, #job.shape
  local length, across, count =
    shape[last], shape[last - 1], view.size(shape, 1, last - 1)
  local lead = view.counter(shape, view.dense_strides(shape), "position")
  local views, moving = view.concat({ lead }, job.outs, job.operands), {}
  for i, head in ipairs(view.merge(views, view.axes(last - 2))) do
    local v = views[i]
    if v.shape then
      local goes_down, goes_across =
        v.strides[last] ~= 0, v.strides[last - 1] ~= 0
      local is_out = i > 1 and i <= 1 + #job.outs
      local tail = view.select(
        v,
        is_out and { last - 1 }
          or goes_down and { last, goes_across and last - 1 or nil }
          or goes_across and { 0, 0, last - 1 }
          or {}
      )
      views[i] = view.with(
        v,
        view.concat(head.shape, tail.shape),
        view.concat(head.strides, tail.strides)
      )
      moving[#moving + 1] = i > 1 and goes_down and goes_across and v or nil
    end
  end
  views[1].role = nil
  local depth, lanes = layout(count, length, job.is_light and #moving == 1)
  local width =
    math.min(view.full_width(moving), depth <= 16 and 2 * WIDTH or WIDTH)
  while not divides(width, across) do
    width = math.floor(width / 2)
  end
  local is_full = formula.equal(length, depth * lanes)
  local vectors = formula.ceil(count, width)
  recipe:launch(
    code.bind(
      kernel,
      job.body(width, depth),
      width,
      depth,
      lanes,
      is_full,
      #job.outs
    ),
    vectors * lanes,
    vectors,
    unpack(views)
  )
end

---The body for a reducer by itself.
---@param start function
---@param read function
---@param combine function
---@param pooled function
---@param DTYPE string
---@param COLUMNS integer
---@param SIDE integer
---@param places integer[][]
---@param own boolean[]
---@param is_first boolean
---@param store function
local function folded(
  start,
  read,
  combine,
  pooled,
  DTYPE,
  COLUMNS,
  SIDE,
  _,
  places,
  own,
  is_first,
  store,
  ...
)
  local function leaf(d, k, ...)
    return fold.masked(
      start,
      own[d],
      (read(places[d][1] - 1, kit.pick(d, k, ...)))
    )
  end
  local function share(k, ...)
    return combine(start(), (fold.tree(combine, 1, #places, leaf, k, ...)))
  end
  local states = pooled(SIDE, { kit.span(1, COLUMNS, share, ...) })
  local function result(k)
    return kit.convert(states[k], DTYPE)
  end
  if is_first then store { kit.span(1, COLUMNS, result) } end
end

---@param recipe cudagrid.Recipe
---@param r cudagrid.Reducer Its state is its result.
---@param out cudagrid.View This and the operands are as for `launch`.
---@param operands cudagrid.View[]
function columns.fold(recipe, r, out, operands)
  local function body(width)
    return code.bind(
      folded,
      r.start,
      r.read,
      r.combine,
      columns.pool(r),
      out.dtype,
      width
    )
  end
  columns.launch(recipe, {
    shape = operands[1].shape,
    outs = { out },
    operands = operands,
    is_light = true,
    body = body,
  })
end

return columns
