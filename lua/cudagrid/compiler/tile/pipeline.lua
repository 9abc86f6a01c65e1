-- Overlaps a loop's loads with its products. Each tile that such a loop loads gets a ring
-- of buffers, its *stages*. A trip starts the copies for a later trip, and then multiplies
-- what an earlier one asked for. plan.lua finds these loops, and puts in the nodes that
-- are lowered here.

---@class cudagrid.Tiles
local Tiles = require "cudagrid.compiler.tile.state"

---@class cudagrid.Ring The state of one pipelined loop.
---@field stages integer
---@field ahead integer How many trips ahead the copies are.
---@field running cudagrid.Node[] The products that run on into the next trip.
---@field sums table<cudagrid.Node, cudagrid.Value[]> The registers that each of those adds to in place.
---@field bases table<cudagrid.Node, cudagrid.Value> The first buffer of each load.
---@field stage? cudagrid.Value The stage of the present trip.
---@field variable integer It carries the stage from trip to trip.
---@field finish? fun() What remains to be done of copies that pass through registers.

local MOST_LATE = 32 -- A copy may keep so many registers during a trip's products.

---The address of a load's buffer in one stage.
---@param ring cudagrid.Ring
---@param load cudagrid.Node
---@param stage cudagrid.Value
---@return cudagrid.Value
function Tiles:staged(ring, load, stage)
  local offset = self.b:mul(stage, self.b:int(Tiles.bytes(load.type)))
  return self.b:add(ring.bases[load], offset)
end

---Gives the stage that comes so many after this one.
---@param ring cudagrid.Ring
---@param stage cudagrid.Value
---@param count integer
---@return cudagrid.Value
function Tiles:later(ring, stage, count)
  local b, wraps_at = self.b, ring.stages - count
  local step =
    b:select(b:less(stage, b:int(wraps_at)), b:int(count), b:int(-wraps_at))
  return b:assume(b:add(stage, step), 0, ring.stages - 1)
end

---Whether a loop has a trip with this value of its counter.
---@param loop cudagrid.Node
---@param counter cudagrid.Value
---@return cudagrid.Value
function Tiles:has_trip(loop, counter)
  local low, b = self.low, self.b
  local up = b:less(b:int(0), low:value(loop.args[3]))
  return low:in_order({ up = up }, counter, low:value(loop.args[2]))
end

---Starts the copies for the trip that comes `distance` after the one with this counter.
---If there is no such trip, the present one's indices are used, since others might fail
---a check, and nothing is read.
---@param pipeline cudagrid.Pipeline
---@param counter cudagrid.Value
---@param distance integer
---@param stage cudagrid.Value
---@param can_wait? boolean Copies through registers may be finished at the end of the trip.
function Tiles:fetch(pipeline, counter, distance, stage, can_wait)
  local low, b, ring, loop =
    self.low, self.b, self.rings[pipeline], pipeline.loop
  local held, at = low.held, b.at
  local step = b:mul(low:value(loop.args[3]), b:int(distance))
  local exists = self:has_trip(loop, b:add(counter, step))
  local taken = b:select(exists, step, b:int(0))
  if taken.op == "select" then taken.multiple = step.multiple end
  low.held = setmetatable(
    { [loop.counter] = b:add(counter, taken) },
    { __index = held }
  )
  low:block(pipeline.indices)
  if b.region then
    local copies = {}
    for i, load in ipairs(pipeline.loads) do
      b.at = load.at
      copies[i] = self:prepare_copy(load, self:staged(ring, load, stage))
    end
    local finish, registers = self:start_copies(copies, exists)
    ring.finish = can_wait and registers <= MOST_LATE and finish or finish()
  end
  low.held, b.at = held, at
end

local rules = Tiles.rules

-- This comes before the loop, and fills the ring for the first trips.
function rules.tile_prime(tiles, node)
  local low, b, plan, pipeline = tiles.low, tiles.b, tiles.plan, node.pipeline
  local loop, stages = pipeline.loop, low.definition.stages
  stages = stages
    or math.min(pipeline.running[1] and 4 or 3, low.findings.most_stages or 4)
  if stages == 1 then return end
  local running = stages > 2 and pipeline.running or {}
  local ring = {
    stages = stages,
    ahead = stages - (running[1] and 2 or 1),
    running = running,
    sums = {},
    bases = {},
    variable = low:declare(pipeline.slot, b:int(0)),
  }
  tiles.rings[pipeline] = ring
  for _, load in ipairs(pipeline.loads) do
    local bytes = stages * Tiles.bytes(load.type)
    ring.bases[load] =
      tiles:reserve(load, plan.first[loop], plan.last[loop], bytes)
  end
  -- ptxas would have each product wait if its sums were moved as a variable's values are.
  for _, product in ipairs(running) do
    ring.sums[product] = tiles:moved(low.rules.get(low, product.args[3]).cells)
  end
  b:effect("barrier")
  local first = low:value(loop.args[1])
  b:branch(tiles:has_trip(loop, first), function()
    for stage = 0, ring.ahead - 1 do
      tiles:fetch(pipeline, first, stage, b:int(stage))
    end
  end, function() end)
end

-- This begins a trip. Past its barrier, the trip's tiles have arrived, and the stage that
-- is filled next has no reader left.
function rules.tile_advance(tiles, node)
  local pipeline, ring, b = node.pipeline, tiles.rings[node.pipeline], tiles.b
  if not ring then return end
  ring.stage = b:assume(b:read(ring.variable), 0, ring.stages - 1)
  tiles:copy_engine(("wait_group %d"):format(ring.ahead - 1))
  tiles:publish()
  local counter = tiles.low:value(pipeline.loop.counter)
  local stage = tiles:later(ring, ring.stage, ring.ahead)
  tiles:fetch(pipeline, counter, ring.ahead, stage, true)
end

-- This ends a trip.
function rules.tile_land(tiles, node)
  local ring = tiles.rings[node.pipeline]
  if not ring then return end
  if ring.finish then ring.finish() end
  if ring.running[1] then tiles:await_products(#ring.running) end
  tiles.b:assign(ring.variable, tiles:later(ring, ring.stage, 1))
end

-- This comes after the loop. The last trips have asked for zeros, which must land before
-- the ring's memory has another use.
function rules.tile_drain(tiles, node)
  local ring = tiles.rings[node.pipeline]
  if not ring then return end
  if ring.running[1] then tiles:await_products(0) end
  for _, product in ipairs(ring.running) do
    local held = { kind = "tile", cells = tiles:moved(ring.sums[product]) }
    tiles.b:assign(tiles.low.variables[product.args[3].slot], held)
  end
  tiles:copy_engine("wait_all")
  tiles.b:take(ring.variable)
end
