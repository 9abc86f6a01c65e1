-- Arithmetic on the device for numbers with too many digits for one f64. Such a number
-- is a pair: `high` is the nearest f64, and `low` is what is left over.
local core = require "cudagrid.core"

local cg = core.public
local pair = {}

---The exact sum of two f64, by Knuth's two-sum.
---@param a number
---@param b number
---@return number high, number low
function pair.sum(a, b)
  local sum = a + b
  local taken = sum - a
  return sum, (a - (sum - taken)) + (b - taken)
end

---@param n integer An integer of 64 bits.
---@return number high, number low
function pair.of_integer(n)
  local last = n % 2048 -- Without its last 11 bits, n fits an f64.
  return pair.sum(cg.f64(n - last), cg.f64(last))
end

---Gives the f64 that rounds to DTYPE as the whole pair would. For a narrower float, an
---inexact value moves to the neighbour whose last bit is 1, which cannot be taken for a
---tie.
---@param DTYPE string
---@param high number
---@param low number
---@return number
function pair.settle(DTYPE, high, low)
  if DTYPE == "f64" then return high end
  local bits = cg.bitcast(high, "i64")
  local step = (low > 0) == (high > 0) and 1 or -1
  local moves = math.abs(low) > 0 and bits % 2 == 0
  return cg.bitcast(cg.i64(moves and bits + step or bits), "f64")
end

return pair
