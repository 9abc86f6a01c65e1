-- Lowers the nodes of tiles. This folder is loaded only for a kernel that has some.
local Lowering = require "cudagrid.compiler.lower.state"
local errors = require "cudagrid.compiler.errors"
local layout = require "cudagrid.compiler.tile.layout"
local make_plan = require "cudagrid.compiler.tile.plan"

---@class cudagrid.Tiles
local Tiles = require "cudagrid.compiler.tile.state"
require "cudagrid.compiler.tile.array"
require "cudagrid.compiler.tile.copy"
require "cudagrid.compiler.tile.fold"
require "cudagrid.compiler.tile.pipeline"
require "cudagrid.compiler.tile.product"
require "cudagrid.compiler.tile.shared"
require "cudagrid.compiler.tile.warpgroup"

local rules = Tiles.rules

---@param cells cudagrid.Value[]
---@return cudagrid.Held
local function in_cells(cells)
  return { kind = "tile", cells = cells }
end

---@param node cudagrid.Node
---@param view cudagrid.TileView
---@return cudagrid.Held
function Tiles:in_buffer(node, view)
  local cells = self.plan.in_cells[node]
    and self:read(view, self:layout(node.type))
  return { kind = "tile", view = view, cells = cells }
end

function rules.tile_map(tiles, node)
  local low, b, held = tiles.low, tiles.b, tiles:layout(node.type)
  local top, left = tiles:origin(held)
  local cells = {}
  for i, place in ipairs(held.places) do
    local row, column = layout.split(place)
    local elements = {}
    for k, arg in ipairs(node.args) do
      local own = row % arg.type.rows * layout.ROW + column % arg.type.columns
      elements[k] = low:value(arg).cells[tiles:layout(arg.type).index[own]]
    end
    low.held[node.row] = b:offset(top, row + 1)
    low.held[node.column] = b:offset(left, column + 1)
    cells[i] = tiles:compute(node, elements)
  end
  return in_cells(cells)
end

function rules.tile_load(tiles, node)
  local b, plan, type = tiles.b, tiles.plan, node.type
  local ring, last = tiles.rings[plan.pipelines[node]], plan.buffered[node]
  if not last then
    local window = tiles:window(type, node.args[1], node.args[2], node.args[3])
    return in_cells(
      tiles:load(window, tiles:layout(type), type.dtype, b:bool(true))
    )
  end
  local base = ring and tiles:staged(ring, node, ring.stage)
    or tiles:reserve(node, plan.first[node], last, Tiles.bytes(type))
  local copy, view = tiles:prepare_copy(node, base)
  if not ring then
    b:effect("barrier")
    tiles:start_copies({ copy }, b:bool(true))()
    tiles:copy_engine("wait_all")
    tiles:publish()
  end
  return tiles:in_buffer(node, view)
end

-- The barriers put a store in order with the block's other accesses to tiles, in which
-- other threads may have the same elements.
function rules.tile_store(tiles, node)
  local tile = node.args[1]
  local window =
    tiles:window(tile.type, node.args[2], node.args[3], node.args[4])
  tiles.b:effect("barrier")
  tiles:store(window, tiles:layout(tile.type), tiles.low:value(tile).cells)
  tiles.b:effect("barrier")
end

-- This gives a tile with 0 where it would lie past the edges of an array.
function rules.tile_clip(tiles, node)
  local b, type = tiles.b, node.type
  local window = tiles:window(type, node.args[2], node.args[3], node.args[4])
  local given = tiles.low:value(node.args[1]).cells
  local function clip(_, is_inside, cells, kept)
    local value = given[cells[1]]
    kept[cells[1]] = b:select(is_inside, value, b:float(value.type, 0))
  end
  window.run = 1
  return in_cells(
    tiles:traverse(window, tiles:layout(type), b:bool(true), clip)
  )
end

function rules.tile_transpose(tiles, node)
  local type, held = node.args[1].type, tiles.low:value(node.args[1])
  local view = tiles:buffer(node.args[1])
    or tiles:stage(
      node,
      node,
      tiles.plan.buffered[node],
      type,
      tiles:layout(type),
      held.cells
    )
  return tiles:in_buffer(node, Tiles.transposed(view))
end

function rules.tile_product(tiles, node)
  return in_cells(tiles:multiply(node))
end

function rules.tile_fold(tiles, node)
  return in_cells(tiles:fold(node))
end

function rules.tile_item(tiles, node)
  return tiles.low:value(node.args[1]).cells[1]
end

-- A shared array that the whole block declares may take the memory of earlier buffers.
function rules.tile_shared(tiles, node)
  local low = tiles.low
  local array = Lowering.rules.shared(low, node)
  local bytes = table.remove(low.memory).bytes
  array.base = tiles:reserve(node, tiles.plan.first[node], math.huge, bytes)
  low.b:effect("barrier")
  return array
end

for op, rule in pairs(rules) do
  Lowering.rules[op] = function(low, node)
    return rule(low.tiles, node)
  end
end

---Readies a pass of lowering for tiles.
---@param low cudagrid.Lowering
---@return cudagrid.Tiles
function Tiles.begin(low)
  local findings, at = low.findings, low.definition.syntax.at
  findings.plan = findings.plan or make_plan(low.program, low.signature, at)
  local arena = {
    space = "shared",
    bytes = 0,
    symbol = "$tiles",
    alignment = Tiles.ALIGNMENT,
  }
  table.insert(low.memory, arena)
  return setmetatable({
    low = low,
    b = low.b,
    plan = findings.plan,
    arena = arena,
    layouts = {},
    reserved = {},
    rings = {},
    last_product = 0,
  }, Tiles)
end

---Ends a pass of lowering, or starts another with fewer stages if these do not fit.
function Tiles:finish()
  local low, total, stages = self.low, 0, 0
  if self.arena.bytes == 0 then table.remove(low.memory, 1) end
  for _, variable in ipairs(low.memory) do
    if variable.space == "shared" then
      total = total + math.ceil(variable.bytes / 16) * 16
    end
  end
  for _, ring in pairs(self.rings) do
    stages = math.max(stages, ring.stages)
  end
  local most, is_fixed = low.signature.most_shared, low.definition.stages
  if total <= most then return end
  if stages > 0 and not is_fixed then
    low.findings.most_stages = stages - 1
    error(Lowering.AGAIN)
  end
  errors.refuse(
    low.definition.syntax.at,
    "this kernel's tiles and shared arrays need %d bytes of shared memory, and the "
      .. "device allows %d; use smaller ones%s",
    total,
    most,
    stages > 0 and ", or fewer stages" or ""
  )
end

return Tiles
