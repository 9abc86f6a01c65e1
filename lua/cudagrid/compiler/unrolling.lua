-- When a loop is written out. The sizes are in nodes of the typed program.
local unrolling = {
  GUESS = 4, -- trips of a loop whose bounds are not known yet
  FACTOR = 4, -- copies of a short loop's body, where its trips are not constant
}

local MOST_TRIPS = 64
local PLAIN = 1200
local WITH_TABLES = 30000 -- since only unrolling keeps those in registers
local SHORT = 120

---@param first? number
---@param last? number
---@param step? number
---@return number?
function unrolling.trips(first, last, step)
  if not (first and last and step) then return nil end
  return math.max(0, math.floor((last - first) / step) + 1)
end

---@param loop cudagrid.Node
---@param trips number
---@return boolean
function unrolling.is_whole(loop, trips)
  local budget = loop.has_lookups and WITH_TABLES or PLAIN
  return trips <= 1 or trips <= MOST_TRIPS and trips * loop.weight <= budget
end

---@param loop cudagrid.Node
---@return boolean
function unrolling.is_partial(loop)
  return loop.weight <= SHORT and not (loop.has_loops or loop.meets)
end

return unrolling
