-- Numbers on the device that are too long for one f64. Each is a pair: `high`, the
-- nearest f64, and `low`, what is left over.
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

---@param n integer Of 64 bits.
---@return number high, number low
function pair.of_integer(n)
  local last = n % 2048 -- without these 11 bits, an f64 holds n
  return pair.sum(cg.f64(n - last), cg.f64(last))
end

---The f64 that rounds to DTYPE as the whole pair would. For a narrower float, an
---inexact value moves to its odd neighbour, which cannot be taken for a tie.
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
