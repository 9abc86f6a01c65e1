-- Sums and products of integers whose result is a float, and so must neither wrap
-- nor start from rounded operands.
--
-- The state holds the result twice: x in 64 bits, which is exact but wraps, and y
-- in f64, which is rough but tells how often x has wrapped.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local pair = require "cudagrid.ops.numeric.pair"
local reducers = require "cudagrid.ops.numeric.reducers"

local cg, bind = core.public, code.bind
local totals = {}

local WORD = 4294967296

-- These functions run on the device, as do totals.total, join and rest.
---@type table<string, function>
local on = {}

-- Gives the integer that the two fields of a state stand for, as a pair of f64.
function on.unwrap(wrapped, rough)
  local low = wrapped % WORD
  local high = cg.f64(wrapped - low)
  local wraps = cg.round((rough - high) / 2 ^ 64)
  return pair.sum(wraps * 2 ^ 64 + high, cg.f64(low))
end

-- Rounds the integer that a state's two fields stand for to the float dtype RESULT. A
-- product is NaN only where a zero has met an overflow, and so counts as 0.
function totals.total(RESULT, wrapped, rough)
  return pair.settle(RESULT, on.unwrap(wrapped, rough == rough and rough or 0))
end

function on.whole(RESULT, state)
  return totals.total(RESULT, state.x, state.y)
end

function on.mean(RESULT, state, count)
  local near, rest = on.unwrap(state.x, state.y)
  local n = cg.f64(count)
  local quotient = near / n
  local remainder = cg.fma(-quotient, n, near) + rest
  return pair.settle(RESULT, pair.sum(quotient, remainder / n))
end

function on.element(_, a, b)
  if b == nil then return { x = cg.i64(a), y = cg.f64(a) } end
  return { x = cg.i64(a) * cg.i64(b), y = cg.f64(a) * cg.f64(b) }
end

function on.add(a, b)
  return { x = a.x + b.x, y = a.y + b.y }
end

function on.multiply(a, b)
  return { x = a.x * b.x, y = a.y * b.y }
end

-- Multiplies a 64-bit integer by a float, with a product for each half of the integer's
-- pair.
function on.mixed(_, a, b)
  if math.type(b) == "integer" then return on.mixed(_, b, a) end
  local near, rest = pair.of_integer(a)
  return { x = near * cg.f64(b), y = rest * cg.f64(b) }
end

-- Adds such a pair of products. If `near` is infinite, `rest` may be a meaningless NaN.
function totals.join(near, rest)
  return math.abs(near) < math.huge and near + rest or near
end

function on.joined(state)
  return totals.join(state.x, state.y)
end

-- Gives what is lost when a 64-bit integer is rounded to f64.
function totals.rest(n)
  return (select(2, pair.of_integer(n)))
end

---@param word "sum"|"dot"|"prod"|"mean"
---@param result string A float dtype.
---@return cudagrid.Reducer
function totals.reducer(word, result)
  return {
    dtypes = { "i64", "f64" },
    start = bind(on.element, 0, word == "prod" and 1 or 0),
    read = on.element,
    combine = word == "prod" and on.multiply or on.add,
    finish = bind(word == "mean" and on.mean or on.whole, result),
    costly = true,
  }
end

---This reducer makes the dot product of 64-bit integers with floats.
totals.mixed_dot = reducers.sums("f64", 2, on.mixed, on.joined)

return totals
