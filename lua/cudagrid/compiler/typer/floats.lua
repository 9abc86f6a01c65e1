-- Weak integers (see types.lua) in a function from a Lua that has only floats.
-- They must have that Lua's values: rounded past 2^53, and never wrapped. Below
-- 2^53 integers give the same values and are faster, so each node has a `size`
-- that bounds its magnitude. One that may pass 2^53 is `big`, and held as an f64.
local abi = require "cudagrid.abi"
local number = require "cudagrid.compiler.number"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"

local max, min, UNKNOWN = math.max, math.min, math.huge

-- No thread lives for so many trips of a loop, and no array has so many elements.
local COUNTLESS = 2 ^ 41

-- A variable that grows by no more than this at a time stays an integer.
local SMALL_STEP = 2 ^ 10

---@param node cudagrid.Node|cudagrid.Slot
---@return number
local function size_of(node)
  if type(node.value) == "number" then return math.abs(node.value) end
  return node.size or UNKNOWN
end

-- stylua: ignore
---@type table<string, fun(a: number, b: number): number>
local SIZES = {
  ["+"] = function(a, b) return a + b end,
  ["*"] = function(a, b) return a * b end,
  ["//"] = function(a) return a end,
  ["%"] = function(_, b) return b end,
  fmod = min,
  max = max,
}
SIZES["-"], SIZES.min, SIZES.abs, SIZES.negate = SIZES["+"], max, max, max

---The type and the size of an operation's result, from the join of its operands.
---@param operator string
---@param at cudagrid.Token
---@param args cudagrid.Node[]
---@param joined cudagrid.Type
---@return cudagrid.Type, number?
function Typer.sized(operator, at, args, joined)
  local type, rule = types.computed(joined), SIZES[operator]
  if type ~= types.int or not rule then return type end
  local a, b = size_of(args[1]), args[2] and size_of(args[2]) or 0
  local size = rule(a, b)
  if operator == "//" and args[2].value then size = size / max(b, 1) end
  if max(a + b, size) < number.EXACT then return type, size end
  return (at.chunk.floats or joined == types.big) and types.big or type
end

---The type of a slot that is given a value, from the join of all that it holds.
---@param slot cudagrid.Slot
---@param joined cudagrid.Type
---@param value cudagrid.Node|cudagrid.Slot
---@param at cudagrid.Token
---@return cudagrid.Type
function Typer.resized(slot, joined, value, at)
  if not slot.type and at.chunk.floats then slot.size = COUNTLESS end
  local outgrown = slot.size and size_of(value) > slot.size + SMALL_STEP
  return outgrown and joined == types.int and types.big or joined
end

---The most that an index, an extent or a count of blocks can be.
---@return number
function Typer:most()
  return self.signature.small and abi.SMALL or COUNTLESS
end

---@param bounds cudagrid.Node[] The first, last and step of a `for`.
---@return number
function Typer.counter_size(bounds)
  local first = size_of(bounds[1])
  local reach = first + COUNTLESS * size_of(bounds[3])
  return min(max(first, size_of(bounds[2])), reach)
end

local LINEAR = { ["+"] = true, ["-"] = true, ["*"] = true, negate = true }

---Types an index, or a bound of a loop. A useful one is far below 2^53, so the
---sums and products that make it are done in integers, whatever their sizes.
---@param node cudagrid.Node
---@param at cudagrid.Token
---@param what string
---@return cudagrid.Node
function Typer:position(node, at, what)
  local done = {}
  local function in_integers(part)
    if part.type ~= types.big or not LINEAR[part.operator] then return part end
    if not done[part] then
      local args = {}
      for i, arg in ipairs(part.args) do
        args[i] = in_integers(arg)
      end
      done[part] = self:emit("operation", types.int, part.at, args)
      done[part].operator = part.operator
    end
    return done[part]
  end
  return in_integers(self:integer(node, at, what))
end
