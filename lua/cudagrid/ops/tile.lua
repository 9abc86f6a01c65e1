-- A map with operands that are transposed against the result. They cross a
-- square of shared memory, so that all reads and writes run along memory.
local code = require "cudagrid.ops.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.dtype"
local kit = require "cudagrid.ops.kit"
local view = require "cudagrid.ops.view"

local cg, BLOCK = core.public, code.BLOCK
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local MOST_SHARED = 48 * 1024

---@param MASK integer Has a bit for each operand, lowest first.
---@param g fun(x: any, marked: boolean): any
---@return any ...
local function each_marked(MASK, g, x, ...)
  if x == nil then return end
  return g(x, MASK % 2 == 1), each_marked(cg.idiv(MASK, 2), g, ...)
end

---@param f function
---@param SIDE integer
---@param CROSSING integer
---@param out cudagrid.Array
local function kernel(f, SIDE, CROSSING, out, ...)
  local STEP = cg.idiv(BLOCK, SIDE)
  local DEPTH = cg.idiv(SIDE, STEP)
  local rows, columns = out.shape[out.rank - 1], out.shape[out.rank]
  local rest, across =
    kit.divide(cg.block_idx.x, cg.idiv(columns + SIDE - 1, SIDE))
  local plane, down = kit.divide(rest, cg.idiv(rows + SIDE - 1, SIDE))
  local top, left = SIDE * down, SIDE * across
  local y, x = kit.divide(cg.thread_idx.x, SIDE)

  local function enter(operand, crosses)
    local matrix =
      kit.descend(operand, kit.unravel(plane, out.shape, out.rank - 2))
    if not crosses then return matrix end
    local square = cg.shared({ SIDE, SIDE + 1 }, matrix.dtype)
    local function load(d) -- past an edge, what it reads is never used
      local j = math.min(left + y + d * STEP + 1, columns)
      return matrix[math.min(top + x + 1, rows)][j]
    end
    for d, value in ipairs { kit.span(0, DEPTH - 1, load) } do
      square[y + (d - 1) * STEP + 1][x + 1] = value
    end
    cg.barrier()
    return { square = square }
  end

  local target = enter(out, false)
  local function compute(first, COUNT, ...)
    local function column(operand)
      local function load(d)
        local i = first + d * STEP
        if type(operand) == "table" then return operand.square[x + 1][i] end
        return kit.descend(operand, top + i, left + x + 1)
      end
      return { { kit.span(0, COUNT - 1, load) } }
    end
    local function store(d, ...)
      local value = kit.convert(f(kit.pick(1, d, ...)), out.dtype)
      target[top + first + (d - 1) * STEP][left + x + 1] = value
    end
    kit.span(1, COUNT, store, kit.each(column, ...))
  end

  local function finish(...)
    if left + x >= columns then return end
    if top + SIDE <= rows then return compute(y + 1, DEPTH, ...) end
    local i = y + 1
    while top + i <= rows do
      compute(i, 1, ...)
      i = i + STEP
    end
  end
  finish(each_marked(CROSSING, enter, ...))
end

---@param plan cudagrid.Recipe
---@param f cudagrid.Function
---@param views cudagrid.View[] The result, then the operands.
---@param crossing table<integer, true> Those that run along the last axis but one.
---@return boolean done False if there are too many.
local function tile(plan, f, views, crossing)
  local mask, bytes, shape = 0, 0, views[1].shape
  for i in pairs(crossing) do
    mask, bytes = mask + 2 ^ (i - 2), bytes + dtype.size[views[i].dtype]
  end
  local rows, columns = shape[#shape - 1], shape[#shape]
  local side = math.min(rows, columns) > 32
      and bytes * 64 * 65 <= MOST_SHARED
      and 64
    or 32
  if bytes * side * (side + 1) > MOST_SHARED then return false end
  local blocks = view.size(shape, 1, #shape - 2)
    * math.ceil(rows / side)
    * math.ceil(columns / side)
  plan:launch(code.bind(kernel, f, side, mask), blocks * BLOCK, unpack(views))
  return true
end

return tile
