-- The form of map.lua for operands that are transposed against the result. Each block
-- passes a square tile of them through shared memory, so that neighbouring threads
-- always read and write neighbouring addresses.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local MOST_SHARED = 48 * 1024 -- A block may have this many bytes of shared memory.
-- If one element of each transposed operand takes at most this many bytes in all, results
-- are computed before they cross the tile, which then only has to hold those.
local MOST_EARLY = 8
local SECTOR = 32 -- The GPU moves memory in sectors of this many bytes.

---@param MASK integer Has a bit for each argument, lowest first.
---@param g fun(x: any, marked: boolean): any
---@return any ...
local function each_marked(MASK, g, x, ...)
  if x == nil then return end
  return g(x, MASK % 2 == 1), each_marked(cg.idiv(MASK, 2), g, ...)
end

---Writing part of a sector is slow. So if the rows of `out` do not start on a sector,
---each row of a tile slides left, by less than SKEW elements, until it starts on one.
---@param f function
---@param SIDE integer
---@param SKEW integer
---@param CROSSING integer Has a bit for each argument after `phase`, which is set if it is transposed.
---@param EARLY boolean All the arrays are transposed. Their results then go through one tile, in place of a tile for each.
---@param OUTS integer The count of results, which come before the operands. The first is `out`.
---@param STORES boolean
---@param phase integer The elements between a sector's start and the first element of `out`.
local function kernel(f, SIDE, SKEW, CROSSING, EARLY, OUTS, STORES, phase, ...)
  local out, STEP = ..., cg.idiv(BLOCK, SIDE)
  local rows, columns = out.shape[out.rank - 1], out.shape[out.rank]
  local rest, across =
    kit.divide(cg.block_idx.x, cg.idiv(columns + SKEW + SIDE - 1, SIDE))
  local plane, down = kit.divide(rest, cg.idiv(rows + SIDE - 1, SIDE))
  local top, left = SIDE * down, SIDE * across - SKEW
  local y, x = kit.divide(cg.thread_idx.x, SIDE)

  local function in_plane(operand)
    return kit.descend(operand, kit.unravel(plane, out.shape, out.rank - 2))
  end

  -- Fills a tile with g of some transposed matrices' elements.
  local function stage(g, DTYPE, ...)
    local square = cg.shared({ SIDE + SKEW, SIDE + 1 }, DTYPE)
    local COUNT = cg.idiv(SIDE + SKEW, STEP)
    local function elements(matrix)
      local function load(d) -- What this reads for a place past an edge is never used.
        local j = math.max(math.min(left + y + d * STEP + 1, columns), 1)
        return kit.descend(matrix, math.min(top + x + 1, rows), j)
      end
      if kit.rank(matrix) == 0 then return matrix end
      return { { kit.span(0, COUNT - 1, load) } }
    end
    kit.span(1, COUNT, function(d, ...)
      square[y + (d - 1) * STEP + 1][x + 1] =
        kit.convert(g(kit.pick(1, d, ...)), DTYPE)
    end, kit.each(elements, ...))
    cg.barrier()
    return { square = square }
  end

  local function enter(operand, crosses)
    local matrix = in_plane(operand)
    if not crosses then return matrix end
    return stage(kit.same, matrix.dtype, matrix)
  end

  local target = enter(out, false)
  local function column_in(i)
    if SKEW == 0 then return x + 1 end
    return x + 1 + SKEW - (phase + (i - 1) * target.strides[1]) % SKEW
  end

  local function compute(first, COUNT, ...)
    local function elements(operand)
      local function load(d)
        local i = first + d * STEP
        if type(operand) == "table" and operand.square ~= nil then
          return operand.square[column_in(i)][i]
        end
        return kit.descend(operand, top + i, left + column_in(i))
      end
      return { { kit.span(0, COUNT - 1, load) } }
    end
    local function element(d, ...)
      if EARLY then return kit.pick(1, d, ...) end
      return kit.convert(f(kit.pick(1, d, ...)), out.dtype)
    end
    local results = {
      kit.span(1, COUNT, element, kit.each(elements, select(OUTS + 1, ...))),
    }
    local function store(matrix, n)
      kit.span(1, COUNT, function(d)
        local i = first + (d - 1) * STEP
        matrix[top + i][left + column_in(i)] = kit.field(n, results[d])
      end)
    end
    if STORES then kit.outputs(OUTS, store, ...) end
  end

  local function finish(...)
    if top + SIDE <= rows and left + x >= 0 and left + x + SKEW < columns then
      return compute(y + 1, cg.idiv(SIDE, STEP), ...)
    end
    local i = y + 1
    while i <= SIDE and top + i <= rows do
      local j = left + column_in(i)
      if j >= 1 and j <= columns then compute(i, 1, ...) end
      i = i + STEP
    end
  end
  if EARLY then
    finish(target, stage(f, out.dtype, kit.each(in_plane, select(2, ...))))
  else
    finish(each_marked(CROSSING, enter, ...))
  end
end

---@param recipe cudagrid.Recipe
---@param f cudagrid.Function
---@param views cudagrid.View[] The results, then the operands.
---@param crossing table<integer, true> The positions of the views whose fastest axis is the last but one.
---@param outs integer
---@param stores boolean
---@param most number How many elements a thread may take, if that is more than 4.
---@return boolean done It is false if the tiles do not fit in shared memory.
local function tile(recipe, f, views, crossing, outs, stores, most)
  local out, mask, bytes = views[1], 0, 0
  for i in pairs(crossing) do
    mask, bytes = mask + 2 ^ (i - 1), bytes + dtype.size[views[i].dtype]
  end
  local rank, size = #out.shape, dtype.size[out.dtype]
  local is_early = outs == 1 and stores and bytes > size and bytes <= MOST_EARLY
  -- A thread that failed would leave a hole in the tile, for the others to read.
  if recipe.cites or recipe.custom or recipe.has_checks then
    is_early = false
  end
  for i = 2, #views do
    is_early = is_early
      and (crossing[i] or #(views[i].shape or {}) == 0 and not views[i].whole)
  end
  if is_early then bytes = size end
  local rows, columns, sector =
    out.shape[rank - 1], out.shape[rank], SECTOR / size
  -- Any phase is right, and one that varies from call to call is not worth finding.
  local phase = type(out.offset) == "number" and out.offset / size % sector or 0
  local is_off = phase > 0 or not formula.divides(sector, out.strides[rank - 1])
  local skew = is_off and size >= 4 and formula.at_most(256, columns) and 8 or 0
  local function fits(side)
    return bytes * (side + skew) * (side + 1) <= MOST_SHARED
  end
  local side = formula.less(32, rows)
      and formula.less(32, columns)
      and fits(64)
      and most >= 64 * 64 / BLOCK
      and 64
    or 32
  if not fits(side) then return false end
  local tiles = formula.ceil(rows, side) * formula.ceil(columns + skew, side)
  local threads = view.size(out.shape, 1, rank - 2) * tiles * BLOCK
  recipe:launch(
    code.bind(kernel, f, side, skew, mask, is_early, outs, stores),
    threads,
    phase,
    unpack(views)
  )
  return true
end

return tile
