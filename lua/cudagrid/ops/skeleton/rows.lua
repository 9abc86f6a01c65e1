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

local cg, BLOCK = core.public, code.BLOCK
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

-- A lane holds so many elements of a short row, of a long one, and of a longer one.
local FEW, MANY, MOST = 4, 16, 32
local SHORT = 32 * FEW

local rows = {}

---Gives how many elements of each operand a lane must hold, or nil if it cannot.
---@param length cudagrid.Size
---@return integer?
function rows.slots(length)
  return formula.at_most(length, SHORT) and FEW
    or formula.at_most(length, MANY * BLOCK) and MANY
    or formula.at_most(length, MOST * BLOCK) and MOST
    or nil
end

---A lane holds DEPTH vectors. Those past the row's end repeat its last, and so the body
---gets their positions, to leave them out of its folds.
---@param body function Gives a record for each element of each vector, with a value for each result.
---@param WIDTH integer
---@param DEPTH integer
---@param OUTS integer The count of results, which come before the operands.
---@param IN_PLACE boolean A result is also an operand.
---@param count integer
---@param given integer The count of lanes, which is a power of two.
---@param lead cudagrid.Array Only its shape is used. An array with a lower rank has one element for each row.
local function kernel(body, WIDTH, DEPTH, OUTS, IN_PLACE, count, given, lead, ...)
  local KEPT, lanes = lead.rank - 1, math.min(math.max(cg.i64(given), 1), BLOCK)
  local row, lane = kit.divide(kit.thread(), lanes)
  local length = lead.shape[lead.rank]
  local place = { kit.unravel(math.min(row, kit.count(count - 1)), lead.shape, KEPT) }
  local function enter(operand)
    return kit.descend(operand, kit.spread(place, KEPT))
  end
  local function position(d)
    return WIDTH * (lane + (d - 1) * lanes)
  end
  local function column(d)
    return { math.min(position(d), kit.count(length - WIDTH)) + 1 }
  end
  local results = body(
    lanes,
    length,
    { kit.span(1, DEPTH, position) },
    kit.gather({ kit.span(1, DEPTH, column) }, WIDTH, kit.each(enter, select(OUTS + 1, ...)))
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
      if position(d) < length then cg.store_vector(enter(out), position(d) + 1, vector) end
    end)
  end, ...)
end

---@class cudagrid.Rows
---@field shape cudagrid.Size[] The last axis runs along the rows.
---@field outs cudagrid.View[] One with a last stride of 0 has one element for each row.
---@field operands cudagrid.View[]
---@field in_place boolean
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
      or view.with(head, view.concat(head.shape, { length }), view.concat(head.strides, { step }))
    moving[#moving + 1] = step ~= 0 and views[i] or nil
  end
  local slots, lanes = assert(rows.slots(length)), 1
  local width = view.width(moving)
  if width > slots then width = slots end
  if not formula.divides(width, length) then width = 1 end
  while formula.less(lanes * slots, length) do
    lanes = 2 * lanes
  end
  local depth = math.floor(slots / width)
  views[1].role = nil
  recipe:launch(
    code.bind(kernel, job.body(width, depth), width, depth, #job.outs, job.in_place),
    count * lanes,
    count,
    lanes,
    unpack(views)
  )
end

return rows
