-- Decides whether a number that could be either is an integer or a float. The typer
-- first takes it for an integer, and sees how it is used. For that, each node lists
-- as its `sources` the undecided numbers that it was computed from.
--
-- Two kinds of number are undecided. One is a plain argument, a Lua number with
-- no dtype, which is listed by its position. The other arises only on a Lua
-- with no integers: a product of data and a captured whole number, which is
-- `unspelled`, as it may have been meant as a float. It is listed by the token
-- of its operator.
local set_of = require "cudagrid.compiler.set"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"

-- These can give a small result that depends on every digit of a long operand.
local DIVIDES, CANCELS = set_of "// % fmod", set_of "+ - min max"

---Keeps a node's sources as integers, except for arguments that were given as floats.
---@param node cudagrid.Node
---@return boolean any Whether it kept one.
function Typer:keep_whole(node)
  local any = false
  for source in pairs(node.sources or {}) do
    local facts = self.signature[source]
    if facts then self.sizes[source] = true end
    if not facts or (facts.bits or 0) > 0 then
      self.integers[source], any = true, true
    end
  end
  return any
end

---@param node cudagrid.Node
---@return boolean
local function is_long(node)
  return node.type.bits == 64 and types.is_integer_data(node.type)
end

---A float would round 64-bit data. So where an operation has such data and needs
---all its digits, this keeps the arguments on its other side as integers.
---@param operator string Any comparison is given as "==".
---@param a cudagrid.Node
---@param b? cudagrid.Node
---@return boolean kept
function Typer:meet(operator, a, b)
  if not (b and (is_long(a) or is_long(b))) then return false end
  if DIVIDES[operator] then
    local kept = self:keep_whole(a)
    return self:keep_whole(b) or kept
  end
  local data, other = a.type.weak and b or a, a.type.weak and a or b
  if not other.type.weak or data.type.data == types.SHORT then return false end
  -- A comparison is exact anyway, and a difference with a u64 may be negative.
  local stays = operator == "==" and other.op == "argument"
    or CANCELS[operator] and not data.type.unsigned
  return stays and self:keep_whole(other) or false
end

---Notes where an operation's integer result has come from.
---@param node cudagrid.Node
---@param args cudagrid.Node[]
function Typer:trace(node, args)
  local kept = self:meet(node.operator, args[1], args[2])
  for _, arg in ipairs(args) do
    node.sources = Typer.union(node.sources, arg.sources)
    node.unspelled = node.unspelled or arg.unspelled
  end
  if DIVIDES[node.operator] and node.type.data then
    for source in pairs(node.sources or {}) do
      if type(source) == "table" then self.integers[source] = true end
    end
  elseif
    node.operator == "*"
    and node.unspelled
    and node.type.data
    and not node.at.chunk.built_in
  then
    node.sources = Typer.union(node.sources, { [node.at] = true })
  end
  node.unspelled = node.unspelled or kept and not math.type
end

---Notes that a number is about to be rounded to a float, as it would be in Lua.
---@param node cudagrid.Node
function Typer:to_be_rounded(node)
  for source in pairs(node.sources or {}) do
    self.rounded[source] = true
  end
  if node.op == "get" and node.slot.temporary then node.slot.rounded = true end
  for _, arg in ipairs(node.op == "operation" and node.args or {}) do
    arg.kept = nil
  end
end

---The products that only ever become floats.
---@return table<cudagrid.Token, true>
function Typer:float_products()
  local products = {}
  for source in pairs(self.rounded) do
    local is_product = type(source) == "table"
    if is_product and not self.integers[source] then products[source] = true end
  end
  return products
end
