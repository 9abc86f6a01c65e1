-- The types of Lua's operators, and their values where those are constant.
local errors = require "cudagrid.compiler.errors"
local number = require "cudagrid.compiler.number"
local types = require "cudagrid.compiler.types"
local unrolling = require "cudagrid.compiler.unrolling"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local constant, refuse = Typer.constant, errors.refuse

local BITWISE = { ["&"] = true, ["|"] = true, ["~"] = true }
local CHOOSES = { min = true, max = true } -- Lua returns an operand unconverted.
local SHIFTS = { ["<<"] = true, [">>"] = true }

---Applies an operator or a function to numbers, in their common type.
---@param operator string
---@param at cudagrid.Token
---@param args cudagrid.Node[]
---@param float? boolean The result is a float, whatever the operands.
---@return cudagrid.Node
function Typer:apply(operator, at, args, float)
  local joined = (float or self.products[at]) and types.float or args[1].type
  for _, arg in ipairs(args) do
    joined = types.join(joined, arg.type)
  end
  local type, size = Typer.sized(operator, at, args, joined)
  if
    operator == "%"
    and at.chunk.floats
    and type.weak
    and type.machine == "f64"
  then
    operator = "floored" -- such a Lua has a formula of its own
  end
  local a, b, integer =
    args[1].value, args[2] and args[2].value, type.kind == "integer"
  local folded = a and b and number.fold(operator, a, b, integer)
  local unspelled = args[1].unspelled or b and args[2].unspelled
  local overflows = a and b and not folded and operator:find("^[-+*]$")
  if overflows and unspelled and not at.chunk.floats then
    -- Where Lua has only floats, such a number was never meant to wrap.
    type, folded = types.float, number.fold(operator, a, b, false)
  end
  if folded then
    local node = constant(type, folded, at)
    node.unspelled = unspelled
    return node
  end
  local operands = {}
  for i, arg in ipairs(args) do
    operands[i] = self:convert(arg, type)
    if operands[i] ~= arg and CHOOSES[operator] then operands[i].kept = true end
  end
  local node = self:emit("operation", type, at, operands)
  node.operator, node.size = operator, size
  if integer then self:trace(node, args) end
  if unrolling.is_long(operator, type) then self.loops = self.loops + 1 end
  return node
end

---@param operator string
---@param at cudagrid.Token
---@param a cudagrid.Node
---@param b cudagrid.Node
---@return cudagrid.Node
function Typer:arithmetic(operator, at, a, b)
  local what = ("an operand of '%s'"):format(operator)
  if BITWISE[operator] or SHIFTS[operator] then
    a, b = self:integer(a, at, what), self:integer(b, at, what)
  else
    a, b = Typer.number(a, at, what), Typer.number(b, at, what)
  end
  if SHIFTS[operator] and not (a.value and b.value) then
    local node = self:emit("operation", types.computed(a.type), at, { a, b })
    node.operator = operator -- the count has no say in the type
    return node
  elseif operator == "^" and b.value == 2 then
    return self:apply("*", at, { a, a }, true)
  end
  return self:apply(operator, at, { a, b }, operator == "/" or operator == "^")
end

---Whether a term is written as an f32 product, and so is added with one rounding.
---@param syntax cudagrid.Syntax
---@param node cudagrid.Node
---@return boolean?
local function joins_fma(syntax, node)
  while syntax.op == "paren" do
    syntax = syntax.value
  end
  return (node.at == syntax.at or node.is_term)
    and (node.is_term and node.origin or node).operator == "*"
    and (node.type == types.f32 or node.type == types.of_short)
end

---@param syntax cudagrid.Syntax
---@param a cudagrid.Node
---@param b cudagrid.Node
---@return cudagrid.Node
function Typer:sum(syntax, a, b)
  local node = self:arithmetic(syntax.operator, syntax.at, a, b)
  if node.type ~= types.f32 and node.type ~= types.of_short then return node end
  local left = joins_fma(syntax.left, a)
  if left or joins_fma(syntax.right, b) then
    local product, term = left and a or b, node.args[left and 2 or 1]
    product = product.origin or product
    node.negated = syntax.operator == "-" and (left and 3 or 1) or nil
    node.fma_args = { product.args[1], product.args[2], term }
  end
  return node
end

---@param operator string
---@param at cudagrid.Token
---@param a cudagrid.Node
---@return cudagrid.Node
function Typer:unary(operator, at, a)
  if operator == "not" then
    a = Typer.truth(a)
    if a.op == "constant" then return constant(types.bool, not a.value, at) end
    return self:emit("not", types.bool, at, { a })
  elseif operator == "#" then
    return self:length(a, at)
  elseif a.type.kind == "tile" then
    return self:each(at, { a }, function(given)
      return self:unary(operator, at, given[1])
    end)
  elseif operator == "~" then
    a = self:integer(a, at, "the operand of '~'")
    if a.value then
      return self:apply("~", at, { a, constant(types.int, -1, at) })
    end
    return self:apply("complement", at, { a })
  end
  Typer.number(a, at, "the operand of '-'")
  if a.value then return constant(a.type, -a.value, at) end
  return self:apply("negate", at, { a })
end

---@param operator "<"|"<="|"=="
---@param at cudagrid.Token
---@param a cudagrid.Node
---@param b cudagrid.Node
---@return cudagrid.Node
function Typer:compare(operator, at, a, b)
  local x, y = a.type, b.type
  local static = x == types.none
    or y == types.none
    or x == types.string and y == x
  if operator == "==" and static then
    return constant(types.bool, x == y and a.value == b.value, at)
  elseif operator ~= "==" or x ~= types.bool or y ~= types.bool then
    local what = ("an operand of '%s'"):format(at.text)
    x, y = Typer.number(a, at, what).type, Typer.number(b, at, what).type
  end
  if a.value ~= nil and b.value ~= nil then
    return constant(types.bool, number.compare(operator, a.value, b.value), at)
  end
  self:meet("==", a, b)
  -- A weak number is rounded to meet an f32; the rest are compared exactly.
  local exact = types.is_integer_data(x) or types.is_integer_data(y)
  if not exact and (x == types.f32 or y == types.f32) then
    local type = types.join(x, y)
    a, b = self:convert(a, type), self:convert(b, type)
  end
  local node = self:emit("compare", types.bool, at, { a, b })
  node.operator = operator
  return node
end

---@param syntax cudagrid.Syntax
---@param a cudagrid.Node
---@param b cudagrid.Node
---@return cudagrid.Node
function Typer:binary(syntax, a, b)
  local operator, at = syntax.operator, syntax.at
  local has_tile = a.type.kind == "tile" or b.type.kind == "tile"
  local asks_nil = operator:find("^[=~]=$")
    and (a.type == types.none or b.type == types.none)
  if has_tile and not asks_nil then return self:tile_operator(syntax, a, b) end
  if operator == "+" or operator == "-" then return self:sum(syntax, a, b) end
  if operator == "~=" then
    return self:unary("not", at, self:compare("==", at, a, b))
  elseif operator == ">" or operator == ">=" then
    return self:compare(operator == ">" and "<" or "<=", at, b, a)
  elseif operator == "<" or operator == "<=" or operator == "==" then
    return self:compare(operator, at, a, b)
  elseif operator ~= ".." then
    return self:arithmetic(operator, at, a, b)
  elseif a.type ~= types.string or b.type ~= types.string then
    refuse(
      at,
      "a kernel can join only constant strings; give print its values one by one"
    )
  end
  return constant(types.string, a.value .. b.value, at)
end
