-- Lets one recipe serve many shapes. A recipe writer runs for a single call, but the
-- extents and strides that it sees are formulas, which note what is done with them. C
-- repeats that arithmetic for each later call; see src/ops/formula.h.
--
-- Formulas have the operators +, - and *. To divide or compare, a writer uses the
-- functions here, which take plain integers too. The outcome of a comparison is noted,
-- and a call for which it differs gets another recipe. So a writer should only ask what
-- it needs to know.
--
-- A result of -1, 0 or 1 is noted in the same way, and comes back as a plain number. So
-- `==` and `~=` are right when the other side is one of those three, and only then.
local abi = require "cudagrid.abi"
local core = require "cudagrid.core"

---An integer, or a formula that stands for one.
---@alias cudagrid.Size integer

---@class cudagrid.Formula
---@field sheet cudagrid.Sheet
---@field position integer Its place in the list of a call's sizes, from 0.
---@field value number Its value in the present call.
local Formula = {}

---A sheet holds all the formulas of one recipe.
---@class cudagrid.Sheet
---@field terms number[][] Each has an operator, its value clamped to -2 through 2, and a constant or two positions.
---@field values table<integer, number> The value at each position.
---@field count integer How many positions there are.
---@field inputs table<number, cudagrid.Formula> The inputs, by their values.
---@field known table<string|number, cudagrid.Formula> Each term and constant is noted once.
local Sheet = {}
Sheet.__index = Sheet

local formula = { TOO_MANY = "a recipe has too many sizes" }

local LIMIT = 2 ^ 53 -- No formula is larger.

---@param value number
---@return cudagrid.Formula
function Sheet:add(value)
  local position = self.count
  if position == abi.MAX_SIZES then error(formula.TOO_MANY, 0) end
  self.values[position], self.count = value, position + 1
  return setmetatable(
    { sheet = self, position = position, value = value },
    Formula
  )
end

---@param key string|number
---@param operator integer
---@param value number
---@param a number
---@param b? integer
---@return cudagrid.Formula
function Sheet:note(key, operator, value, a, b)
  if not self.known[key] then
    table.insert(
      self.terms,
      { operator, math.max(-2, math.min(value, 2)), a, b }
    )
    self.known[key] = self:add(value)
  end
  return self.known[key]
end

---@param size any
---@return integer
function Sheet:position(size)
  if type(size) == "table" then return size.position end
  return self:note(size, abi.CONSTANT, size + 0.0, size).position
end

---Gives the size that stands for an operand's extent or stride.
---@param n integer
---@return cudagrid.Size
function Sheet:input(n)
  return self.inputs[n] --[[@as any]] or n
end

---@param inputs integer[]
---@return cudagrid.Sheet
function formula.sheet(inputs)
  local sheet = { terms = {}, values = {}, count = 0, inputs = {}, known = {} }
  setmetatable(sheet, Sheet)
  for _, n in ipairs(inputs) do
    sheet.inputs[n] = sheet:add(n + 0.0)
  end
  return sheet
end

---@param size any
---@return number
local function value_of(size)
  return type(size) == "table" and size.value or size
end

---Gives the present values of some sizes. Nothing is noted, so they are only for an
---error's message, or for a key whose matches are then compared.
---@param sizes cudagrid.Size[]
---@return integer[]
function formula.values(sizes)
  local values = {}
  for i, size in ipairs(sizes) do
    values[i] = value_of(size)
  end
  return values
end

---Notes a term whose present value is known, unless both its operands are plain.
---@param operator integer
---@param a any
---@param b any
---@param value number
---@return cudagrid.Size
local function term(operator, a, b, value)
  local sheet = type(a) == "table" and a.sheet or type(b) == "table" and b.sheet
  if not sheet then return value end
  if math.abs(value) > LIMIT then
    core.raise("an operation would pass the limit of 2^53 elements")
  end
  local i, j = sheet:position(a), sheet:position(b)
  local noted =
    sheet:note(operator .. " " .. i .. " " .. j, operator, value, i, j)
  return math.abs(value) > 1 and noted or math.floor(value)
end

function Formula.__add(a, b)
  if a == 0 or b == 0 then return a == 0 and b or a end
  return term(abi.PLUS, a, b, value_of(a) + value_of(b))
end

function Formula.__mul(a, b)
  if a == 0 or b == 0 then return 0 end
  if a == 1 or b == 1 then return a == 1 and b or a end
  if type(a) == "number" or type(b) == "table" and b.position < a.position then
    a, b = b, a -- Equal products are then one term.
  end
  return term(abi.TIMES, a, b, value_of(a) * value_of(b))
end

function Formula.__sub(a, b)
  return a + -1 * b
end

---@param size cudagrid.Size
---@return cudagrid.Size
function formula.abs(size)
  return value_of(size) < 0 and -1 * size or size
end

---Gives n / divisor, rounded down. Neither may be negative.
---@param n cudagrid.Size
---@param divisor cudagrid.Size
---@return cudagrid.Size
function formula.floor(n, divisor)
  return term(
    abi.FLOOR,
    n,
    divisor,
    math.floor(value_of(n) / value_of(divisor))
  )
end

---Gives n / divisor, rounded up. Neither may be negative.
---@param n cudagrid.Size
---@param divisor cudagrid.Size
---@return cudagrid.Size
function formula.ceil(n, divisor)
  if divisor == 1 then return n end
  return term(abi.CEIL, n, divisor, math.ceil(value_of(n) / value_of(divisor)))
end

---Whether a comparison with this size need not be noted. A formula keeps its sign, is
---never -1, 0 or 1, and never passes the limit, so the outcome could not change.
---@param size any
---@return boolean
local function is_outside(size)
  return type(size) == "number" and (math.abs(size) <= 1 or size > LIMIT)
end

---@param operator integer
---@param a cudagrid.Size
---@param b cudagrid.Size
---@param outcome boolean
---@return boolean outcome
local function compare(operator, a, b, outcome)
  if a ~= b and not is_outside(a) and not is_outside(b) then
    term(operator, a, b, outcome and 1 or 0)
  end
  return outcome
end

---@param a cudagrid.Size
---@param b cudagrid.Size
---@return boolean
function formula.less(a, b)
  return compare(abi.LESS, a, b, value_of(a) < value_of(b))
end

---@param a cudagrid.Size
---@param b cudagrid.Size
---@return boolean
function formula.at_most(a, b)
  return not formula.less(b, a)
end

---@param a cudagrid.Size
---@param b cudagrid.Size
---@return boolean
function formula.equal(a, b)
  return compare(abi.EQUAL, a, b, value_of(a) == value_of(b))
end

---@param divisor integer It is plain and positive.
---@param n cudagrid.Size
---@return boolean
function formula.divides(divisor, n)
  return compare(abi.DIVIDES, divisor, n, value_of(n) % divisor == 0)
end

---Gives a size as a plain number, as a kernel's constant must be. The recipe then
---serves only that value.
---@param size cudagrid.Size
---@return integer
function formula.fix(size)
  local value = math.floor(value_of(size))
  formula.equal(size, value)
  return value
end

return formula
