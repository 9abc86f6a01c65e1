-- The skeleton for work on rows that a block can hold. The threads that share a row are
-- its lanes. They load it into their registers once, and can then fold it several times
-- and go on computing with what they have found, as a softmax does.
--
-- The count of lanes is an argument, so one kernel serves a wide range of lengths.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local WARP = 32

-- A block loads, folds and stores in turn, so memory is busiest with many blocks at once.
-- With so few registers, a multiprocessor runs as many as it can.
local TIGHT = 32

-- These are the classes of rows: the longest, the elements that a lane holds, and the
-- bounds on the count of lanes. Each class has its own kernel.
-- stylua: ignore
local CLASSES = {
  { 16, 4, 1, 64 }, { 1024, 16, 2, 64 }, { 1536, 12, 128, 256 }, { 2048, 16, 128, 256 },
  { 3072, 12, 128, 256 }, { 4096, 16, 128, 256 }, { 6144, 24, 256, 256 }, { 8192, 32, 256, 256 },
}

-- Without vectors, few lanes would each read a line of their own. So the first class then
-- goes up to this length.
local SHORT = 256

local rows = {}

---Gives how many elements of each operand a lane must hold, or nil if it cannot.
---@param length cudagrid.Size
---@return integer? slots, integer? least, integer? most The last two bound the count of lanes.
function rows.slots(length)
  for _, class in ipairs(CLASSES) do
    if formula.at_most(length, class[1]) then
      return class[2], class[3], class[4]
    end
  end
end

---A lane holds DEPTH vectors. If the row is shorter than that allows, some of them repeat
---others, and the body leaves those out of its folds.
---@param body function Loads the operands, and gives a record for each element of each vector, with a value for each result.
---@param WIDTH integer
---@param DEPTH integer
---@param LEAST integer This and MOST bound the count of lanes.
---@param MOST integer
---@param IN_RUNS boolean Each warp takes one run of the row, so that a lane's elements lie at constant distances.
---@param OUTS integer The count of results, which come before the operands.
---@param IN_PLACE boolean A result is also an operand.
---@param count integer
---@param given integer The count of lanes, which is a power of two.
---@param shift integer Its logarithm.
---@param lead cudagrid.Array Only its shape is used. An array with a lower rank has one element for each row.
local function kernel(
  body,
  WIDTH,
  DEPTH,
  LEAST,
  MOST,
  IN_RUNS,
  OUTS,
  IN_PLACE,
  count,
  given,
  shift,
  lead,
  ...
)
  local KEPT, lanes =
    lead.rank - 1, math.min(math.max(cg.i64(given), LEAST), MOST)
  local row, lane =
    kit.high_bits(kit.thread(), shift), kit.low_bits(cg.thread_idx.x, lanes)
  local length = lead.shape[lead.rank]
  local place =
    { kit.unravel(math.min(row, kit.count(count - 1)), lead.shape, KEPT) }
  local function enter(operand)
    return kit.descend(operand, kit.spread(place, KEPT))
  end
  local warp, in_warp = kit.divide(lane, WARP)
  local run = DEPTH * WARP * warp
  local function column(d)
    if IN_RUNS then
      return {
        math.min(run, kit.count(length - DEPTH * WARP))
          + in_warp
          + (d - 1) * WARP
          + 1,
      }
    end
    return {
      math.min(WIDTH * (lane + (d - 1) * lanes), kit.count(length - WIDTH)) + 1,
    }
  end
  local columns = { kit.span(1, DEPTH, column) }
  local function is_own(d)
    if IN_RUNS then return columns[d][1] > run end
    return WIDTH * (lane + (d - 1) * lanes) < length
  end
  local own = { kit.span(1, DEPTH, is_own) }
  local results = body(
    LEAST,
    MOST,
    lanes,
    length,
    columns,
    own,
    kit.each(enter, select(OUTS + 1, ...))
  )
  if IN_PLACE then cg.barrier() end
  if row >= count then return end
  kit.outputs(OUTS, function(out, n)
    if out.rank == KEPT then
      local value = kit.field(n, results[1][1])
      if lane == 0 then out:set(kit.spread(place, KEPT, value)) end
      return
    end
    kit.span(1, DEPTH, function(d)
      local function element(k)
        return kit.field(n, results[d][k])
      end
      local vector = { kit.span(1, WIDTH, element) }
      if own[d] then cg.store_vector(enter(out), columns[d][1], vector) end
    end)
  end, ...)
end

---@class cudagrid.Rows
---@field shape cudagrid.Size[] The last axis runs along the rows.
---@field outs cudagrid.View[] One with a last stride of 0 has one element for each row.
---@field operands cudagrid.View[]
---@field in_place boolean
---@field is_lean boolean The body needs few registers of its own.
---@field body fun(width: integer, depth: integer): cudagrid.Function

---@param recipe cudagrid.Recipe
---@param job cudagrid.Rows
function rows.launch(recipe, job)
  local shape, last = job.shape, #job.shape
  local length, count = shape[last], view.size(shape, 1, last - 1)
  local lead = view.counter(shape, view.dense_strides(shape), "position")
  local views = view.concat({ lead }, job.outs, job.operands)
  local heads, moving = view.merge(views, view.axes(last - 1)), {}
  for i, head in ipairs(heads) do
    local step = head.shape and views[i].strides[last] or 0
    views[i] = step == 0 and head
      or view.with(
        head,
        view.concat(head.shape, { length }),
        view.concat(head.strides, { step })
      )
    moving[#moving + 1] = step ~= 0 and views[i] or nil
  end
  local width = view.width(moving)
  if not formula.divides(math.min(width, 4), length) then width = 1 end
  local is_short = width == 1 and formula.at_most(length, SHORT)
  local slots, least, most = assert(rows.slots(is_short and 1 or length))
  local lanes, shift = 1, 0
  while slots % width ~= 0 or not formula.divides(width, length) do
    width = math.floor(width / 2)
  end
  while formula.less(lanes * slots, length) do
    lanes, shift = 2 * lanes, shift + 1
  end
  local depth = math.floor(slots / width)
  local in_runs = width == 1
    and not is_short
    and formula.at_most(WARP * slots, length)
  local is_tight = job.is_lean and slots <= 16 and #moving <= 2 + #job.outs
  views[1].role = nil
  recipe:launch(
    code.bind(
      code.own(kernel, is_tight and TIGHT or nil),
      job.body(width, depth),
      width,
      depth,
      least,
      most,
      in_runs,
      #job.outs,
      job.in_place
    ),
    count * lanes,
    count,
    lanes,
    shift,
    unpack(views)
  )
end

return rows
