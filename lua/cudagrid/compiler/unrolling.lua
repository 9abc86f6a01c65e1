-- Decides when a loop is unrolled, wholly or partly. The sizes are in nodes of
-- the typed program.
local set_of = require "cudagrid.compiler.set"
local types = require "cudagrid.compiler.types"

local unrolling = {
  GUESS = 4, -- trips of a loop whose bounds are not known yet
  FACTOR = 4, -- copies of a short loop's body, where its trips are not constant
}

local MOST_TRIPS = 64
local PLAIN = 1200 -- the most nodes in a wholly unrolled loop
local WITH_TABLES = 30000 -- if it indexes tables, to keep those in registers
local SHORT = 120 -- the most nodes in the body of a partly unrolled loop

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

local PLUMBING = set_of "table jump get set dimension"

---Whether a node only passes values on. A class's methods are full of these, and are
---not charged for them, so that a loop is unrolled as it would be without the class.
---@param node cudagrid.Node
---@return boolean
function unrolling.is_plumbing(node)
  return PLUMBING[node.op] or node.op == "read" and node.args[2].value ~= nil
end

local LONG = set_of "sin cos tan atan2 ^ log_base"
local LONG_IN_F64 = set_of [[exp expm1 sinh cosh tanh erf log log1p log2 log10
  asin acos atan hypot]]

---Whether a math function is so long that a loop around it should not be partly
---unrolled: its copies would take long to compile, and save next to nothing. The
---typer counts such a call as an inner loop, which has that effect.
---@param operator string
---@param type cudagrid.Type
---@return boolean?
function unrolling.is_long(operator, type)
  local in_f64 = type.machine == "f64" and type ~= types.of_short
  return LONG[operator] or in_f64 and LONG_IN_F64[operator]
end

---@param loop cudagrid.Node
---@return boolean
function unrolling.is_partial(loop)
  return loop.weight <= SHORT and not (loop.has_loops or loop.meets)
end

return unrolling
