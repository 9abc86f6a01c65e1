-- Lowers the sums and extremes along an axis of a tile. A thread folds its own cells, then
-- the lanes of a warp exchange theirs, and last the warps do, through shared memory.
local layout = require "cudagrid.compiler.tile.layout"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Tiles
local Tiles = require "cudagrid.compiler.tile.state"

local ROW = layout.ROW

---@param node cudagrid.Node
---@param step number
---@return boolean
local function is_along(node, step)
  return step > 0 and (step >= ROW) == (node.axis == 1)
end

---Folds a thread's cells by halves, which keeps both the error and the wait short.
---@param node cudagrid.Node
---@param held cudagrid.TileLayout
---@param cells cudagrid.Value[]
---@return cudagrid.Value[] cells Those of the result.
function Tiles:fold_cells(node, held, cells)
  local values, places, folded = {}, held.places, {}
  for i, place in ipairs(places) do
    values[place] = cells[i]
  end
  for _, step in ipairs(held.steps) do
    local kept = is_along(node, step) and {} or places
    for _, place in ipairs(kept ~= places and places or {}) do
      if place % (2 * step) < step then
        values[place] =
          self:compute(node, { values[place], values[place + step] })
        kept[#kept + 1] = place
      end
    end
    places = kept
  end
  for i, place in ipairs(places) do
    folded[i] = values[place]
  end
  return folded
end

---@param node cudagrid.Node
---@return cudagrid.Value[]
function Tiles:fold(node)
  local low, dtype, held =
    self.low, assert(node.type.dtype), self:layout(node.args[1].type)
  local cells = self:fold_cells(node, held, low:value(node.args[1]).cells)
  local warps, unit = 1, node.axis == 1 and ROW or 1
  local threads = layout.each(held.threads, function(step, bit)
    if not is_along(node, step) then return step end
    if bit > layout.LANE_BITS then
      warps = 2 * warps
      return warps / 2 * unit
    end
    local mask = self:node(self.b:int(2 ^ (bit - 1)), "i32")
    for i, cell in ipairs(cells) do
      local own = self:node(cell, dtype)
      local shuffle = { mode = "bfly", type = own.type, args = { own, mask } }
      cells[i] = self:compute(node, { cell, low.rules.shuffle(low, shuffle) })
    end
    return 0
  end)
  if warps == 1 then return cells end
  local rows = node.axis == 1 and warps or held.rows
  local columns = node.axis == 2 and warps or held.columns
  local type, last = types.tile(dtype, rows, columns), self.plan.first[node]
  local view = self:stage(
    node,
    node,
    last,
    type,
    layout.new(threads, rows, columns),
    cells
  )
  local all = layout.new(self:layout(node.type).threads, rows, columns)
  return self:fold_cells(node, all, self:read(view, all))
end
