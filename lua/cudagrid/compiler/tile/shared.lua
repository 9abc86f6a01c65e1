-- Tiles in shared memory. All buffers are parts of one arena, in which a buffer's bytes
-- go to another once its last reader is past. So every write is preceded by a barrier.
--
-- A buffer holds its tile in panels of at most 128 bytes across, which is one bank for
-- each word. Within a row of a panel, the chunks of 16 bytes are permuted by an xor with
-- bits of the row's number, so that threads which read down a column use different banks.
-- NVIDIA calls that a swizzle.
local layout = require "cudagrid.compiler.tile.layout"
local number = require "cudagrid.compiler.number"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Tiles
local Tiles = require "cudagrid.compiler.tile.state"

---@class cudagrid.TileView A tile in a buffer.
---@field base cudagrid.Value The buffer's address.
---@field dtype string
---@field rows number The buffer has so many rows and columns.
---@field columns number
---@field turned? boolean The tile is the transpose of what the buffer holds.

---@class cudagrid.Reservation
---@field key any
---@field first integer This and `last` are the positions in the program between which it is in use.
---@field last number
---@field start number This and `stop` are offsets in the arena.
---@field stop number

local ROW, PANEL, CHUNK = layout.ROW, 128, 16
Tiles.ALIGNMENT = 1024 -- wgmma takes its swizzle from the address, and that repeats after so many bytes.

-- For each style of product, what a row's bits are xored into the address as. Each suits
-- the rows that neighbouring lanes read. That of wgmma is fixed by the hardware.
local SWIZZLES = {
  mma = { [1] = 64, [2] = 32, [4] = 80 },
  plain = { [1] = 16, [2] = 32, [4] = 64 },
  rows = { [1] = 16, [2] = 32, [4] = 64, [8] = 16, [16] = 32, [32] = 64 },
}

---@param a number
---@param b number
---@return number
local function xor(a, b)
  return number.fold("~", a, b, true) --[[@as number]]
end

---The room that a tile takes in the arena.
---@param type cudagrid.Type
---@return number
function Tiles.bytes(type)
  local bytes = type.rows * type.columns * types.dtypes[type.dtype].size
  return math.ceil(bytes / Tiles.ALIGNMENT) * Tiles.ALIGNMENT
end

---Finds room in the arena for a stretch of the program, and gives its address.
---@param key any Tells the buffer from others that start at the same position.
---@param first integer
---@param last number
---@param bytes number
---@return cudagrid.Value
function Tiles:reserve(key, first, last, bytes)
  local kept, start = {}, 0
  for _, other in ipairs(self.reserved) do
    -- One that starts later is left from an earlier trip of an unrolled loop.
    if other.first <= first and first <= other.last and other.key ~= key then
      kept[#kept + 1] = other
    end
  end
  table.sort(kept, function(a, b)
    return a.start < b.start
  end)
  for _, other in ipairs(kept) do
    if start + bytes > other.start then start = other.stop end
  end
  local arena, b = self.arena, self.b
  local stop = start + math.ceil(bytes / Tiles.ALIGNMENT) * Tiles.ALIGNMENT
  kept[#kept + 1] =
    { key = key, first = first, last = last, start = start, stop = stop }
  self.reserved, arena.bytes = kept, math.max(arena.bytes, start + bytes)
  return b:offset(b:pure("symbol", "int", {}, 0, 2 ^ 30, arena.symbol), start)
end

---@param type cudagrid.Type
---@param base cudagrid.Value
---@param turned? boolean
---@return cudagrid.TileView
function Tiles.view(type, base, turned)
  local rows, columns = type.rows, type.columns
  if turned then
    rows, columns = columns, rows
  end
  return {
    base = base,
    dtype = type.dtype,
    rows = rows,
    columns = columns,
    turned = turned,
  }
end

---@param view cudagrid.TileView
---@return cudagrid.TileView
function Tiles.transposed(view)
  local other = {}
  for key, value in pairs(view) do
    other[key] = value
  end
  other.turned = not view.turned
  return other
end

---Gives the offset of a place as it would be without the swizzle, and a panel's width.
---@param view cudagrid.TileView
---@param place number
---@return number offset, number width, number row
function Tiles.straight(view, place)
  local row, column = layout.split(view.turned and layout.turn(place) or place)
  local size = types.dtypes[view.dtype].size
  local width, across = math.min(view.columns * size, PANEL), column * size
  local panel = math.floor(across / width)
  return (panel * view.rows + row) * width + across % width, width, row
end

---@param view cudagrid.TileView
---@param place number
---@return number
function Tiles:offset(view, place)
  local offset, width, row = Tiles.straight(view, place)
  local swizzle = SWIZZLES[self.plan.style]
  if not swizzle then
    return xor(offset, math.floor(offset / PANEL) * CHUNK % width)
  end
  for step, bits in pairs(swizzle) do
    local applies = step * width >= PANEL and row % (2 * step) >= step
    if applies then offset = xor(offset, bits) end
  end
  return offset
end

---Gives a function for the address of each of a thread's cells.
---@param view cudagrid.TileView
---@param threads number[]
---@return fun(place: number): cudagrid.Held
function Tiles:addresses(view, threads)
  local b = self.b
  local weights = layout.each(threads, function(step)
    return self:offset(view, step)
  end)
  local own = self:spread(weights, true)
  return function(place)
    -- Only the bits of the swizzle can meet the thread's own. The rest is an immediate.
    local offset = self:offset(view, place)
    local chunk = offset % PANEL - offset % CHUNK
    local base, start =
      b.split(b:add(view.base, b:bitwise("xor", own, b:int(chunk))))
    local immediate = b:int(start + offset - chunk)
    return { space = "shared", dtype = "u8", base = base, offset = immediate }
  end
end

---The direction in which a view's elements are neighbours, and how many of a thread's
---cells one access can move.
---@param view cudagrid.TileView
---@param held cudagrid.TileLayout
---@return number step, number count
local function vectors(view, held)
  local step = view.turned and ROW or 1
  return step, layout.run(held, step, CHUNK / types.dtypes[view.dtype].size)
end

---Gives a function for the value at each of a thread's places, which reads it at first need.
---@param view cudagrid.TileView
---@param held cudagrid.TileLayout
---@return fun(place: number): cudagrid.Value
function Tiles:reader(view, held)
  local address, known = self:addresses(view, held.threads), {}
  local step, count = vectors(view, held)
  return function(place)
    if not known[place] then
      local first = place - math.floor(place / step) % count * step
      local items = self.low:load_piece(address(first), view.dtype, count)
      for i, item in ipairs(items) do
        known[first + (i - 1) * step] = item
      end
    end
    return known[place]
  end
end

---@param view cudagrid.TileView
---@param held cudagrid.TileLayout
---@return cudagrid.Value[]
function Tiles:read(view, held)
  local value, cells = self:reader(view, held), {}
  for i, place in ipairs(held.places) do
    cells[i] = value(place)
  end
  return cells
end

---Nodes for `count` cells, from a place on in one direction.
---@param held cudagrid.TileLayout
---@param cells cudagrid.Value[]
---@param dtype string
---@param first number
---@param step number
---@param count number
---@return cudagrid.Node[]
function Tiles:nodes(held, cells, dtype, first, step, count)
  local nodes = {}
  for i = 0, count - 1 do
    nodes[#nodes + 1] = self:node(cells[held.index[first + i * step]], dtype)
  end
  return nodes
end

---@param view cudagrid.TileView
---@param held cudagrid.TileLayout
---@param cells cudagrid.Value[]
function Tiles:write(view, held, cells)
  local address, guard = self:addresses(view, held.threads), self:is_first(held)
  local step, count = vectors(view, held)
  for _, place in ipairs(held.places) do
    if math.floor(place / step) % count == 0 then
      local nodes = self:nodes(held, cells, view.dtype, place, step, count)
      self.low:store_piece(address(place), view.dtype, nodes, guard)
    end
  end
end

---Waits until the whole block's writes to buffers can be read, by the tensor cores too.
function Tiles:publish()
  if self.plan.style == "wgmma" then
    self:instruction(Tiles.SM_90A, "fence.proxy.async.shared::cta;")
  end
  self.b:effect("barrier")
end

---The buffer that a tile is in, if any. A variable's tile may still name one, but nothing
---has kept that buffer for it.
---@param node cudagrid.Node
---@return cudagrid.TileView?
function Tiles:buffer(node)
  return self.plan.buffered[node] and self.low:value(node).view
end

---Puts cells in a buffer of their own, which lasts until the position `last`.
---@param node cudagrid.Node
---@param key any
---@param last number
---@param type cudagrid.Type
---@param held cudagrid.TileLayout
---@param cells cudagrid.Value[]
---@return cudagrid.TileView
function Tiles:stage(node, key, last, type, held, cells)
  local base = self:reserve(key, self.plan.first[node], last, Tiles.bytes(type))
  local view = Tiles.view(type, base)
  self.b:effect("barrier")
  self:write(view, held, cells)
  self:publish()
  return view
end
