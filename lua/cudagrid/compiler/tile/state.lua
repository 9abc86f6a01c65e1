-- What the lowering of tiles keeps, and the steps that its parts share.
--
-- A tile is held as `cells`, the values that a thread has of it under the kernel's one
-- pattern of threads. A tile that feeds a product is held as a `view` of shared memory.
local errors = require "cudagrid.compiler.errors"
local layout = require "cudagrid.compiler.tile.layout"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Tiles
---@field low cudagrid.Lowering
---@field b cudagrid.Builder
---@field plan cudagrid.TilePlan
---@field layouts table<cudagrid.Type, cudagrid.TileLayout>
---@field arena { space: string, bytes: number, symbol: string, alignment: number } The shared memory of all buffers.
---@field reserved cudagrid.Reservation[] The parts of the arena that are in use.
---@field rings table<cudagrid.Pipeline, cudagrid.Ring>
---@field last_product integer The position of the latest product that was lowered.
local Tiles = {}
Tiles.__index = Tiles

---For each op of tiles, a rule that lowers such a node.
---@type table<string, fun(tiles: cudagrid.Tiles, node: cudagrid.Node): any>
Tiles.rules = {}

Tiles.SM_90A = 90.5 -- This stands for sm_90a, which has all of sm_90 and more.

local MOST_CELLS = 512 -- This is twice a thread's registers.

---@param threads number[]
---@param rows number
---@param columns number
---@return cudagrid.TileLayout
function Tiles:checked_layout(threads, rows, columns)
  local count = layout.count(threads, rows, columns)
  if count > MOST_CELLS then
    errors.refuse(
      self.b.at,
      "each thread would hold %d elements of this tile of %dx%d, and the limit is %d; "
        .. "use smaller tiles of like shapes, or a larger block",
      count,
      rows,
      columns,
      MOST_CELLS
    )
  end
  return layout.new(threads, rows, columns)
end

---@param type cudagrid.Type
---@return cudagrid.TileLayout
function Tiles:layout(type)
  self.layouts[type] = self.layouts[type]
    or self:checked_layout(self.plan.threads, type.rows, type.columns)
  return self.layouts[type]
end

---The thread's number within its block.
---@return cudagrid.Value
function Tiles:thread()
  local b, low, id = self.b, self.low, self.b:int(0)
  for axis = 3, 1, -1 do
    local before = b:mul(id, low:register("block_dim", axis))
    id = b:add(before, low:register("thread_idx", axis))
  end
  return id
end

---Combines a weight for each bit that is set in the thread's number.
---@param weights number[]
---@param by_xor? boolean The weights may share bits, and are not added but joined by xor.
---@return cudagrid.Value
function Tiles:spread(weights, by_xor)
  local b, id, total, bit = self.b, self:thread(), self.b:int(0), 1
  while weights[bit] do
    local weight, count = weights[bit], 1
    while b.power_of(weight) and weights[bit + count] == weight * 2 ^ count do
      count = count + 1 -- Bits whose weights double are taken together.
    end
    local shifted = b:shift("shr", id, b:int(bit - 1))
    local field = b:bitwise("and", shifted, b:int(2 ^ count - 1))
    local part = b:mul(field, b:int(weight))
    total = by_xor and b:bitwise("xor", total, part) or b:add(total, part)
    bit = bit + count
  end
  return total
end

---The row and the column of the thread's first cell, from 0.
---@param held cudagrid.TileLayout
---@return cudagrid.Value row, cudagrid.Value column
function Tiles:origin(held)
  local rows, columns = {}, {}
  for bit, step in ipairs(held.threads) do
    rows[bit], columns[bit] = layout.split(step)
  end
  return self:spread(rows), self:spread(columns)
end

---Whether this is the first of the threads that hold the same cells. Only that one writes.
---@param held cudagrid.TileLayout
---@return cudagrid.Value
function Tiles:is_first(held)
  local b, mask = self.b, 0
  for bit, step in ipairs(held.threads) do
    if step == 0 then mask = mask + 2 ^ (bit - 1) end
  end
  return b:equal(b:bitwise("and", self:thread(), b:int(mask)), b:int(0))
end

---A node that stands for a value, so that the rules for numbers can be applied to it.
---@param value cudagrid.Value
---@param dtype string
---@return cudagrid.Node
function Tiles:node(value, dtype)
  local type = types.dtypes[dtype].type
  local node = { op = "element", type = type, at = self.b.at, args = {} }
  self.low.held[node] = value
  return node
end

---Lowers the body of a map or a fold for these values of its elements.
---@param node cudagrid.Node
---@param values cudagrid.Value[]
---@return cudagrid.Value
function Tiles:compute(node, values)
  local low = self.low
  for i, element in ipairs(node.elements) do
    low.held[element] = values[i]
  end
  low:block(node.body)
  self.b.at = node.at
  if not self.b.region then
    errors.refuse(node.at, "this fails for an element of the tile")
  end
  return low:value(node.result)
end

---Adds instructions as text; see emit/inline.lua. Those with no result are always kept.
---@param target number The architecture that they need.
---@param text string
---@param args? cudagrid.Value[]
---@param count? integer How many results they have,
---@param type? cudagrid.Type and the type of those.
---@return cudagrid.Value[] results, cudagrid.Value statement
function Tiles:instruction(target, text, args, count, type)
  local b, parts = self.b, {}
  local statement = b:pin("ptx", nil, args)
  statement.detail, statement.parts, statement.target = text, parts, target
  statement.effect = not count
  for i = 1, count or 0 do
    ---@cast type cudagrid.Type
    parts[i] = b:pin("output", type.machine, { statement }, type.lo, type.hi)
  end
  return parts, statement
end

---A vector of operands for `instruction`, such as "{$3, $4}".
---@param sigil "$"|"#"
---@param first integer
---@param count integer
---@return string
function Tiles.vector(sigil, first, count)
  local names = {}
  for i = 1, count do
    names[i] = ("%s%d"):format(sigil, first + i - 1)
  end
  return "{" .. table.concat(names, ", ") .. "}"
end

return Tiles
