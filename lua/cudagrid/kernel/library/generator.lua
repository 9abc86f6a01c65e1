-- The steps that cg.rng shares with cg.random and cg.normal. They run only in kernels.
local compile = require "cudagrid.kernel.compile"
local core = require "cudagrid.core"

local cg = core.public
local generator = {}

-- Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) makes four random words from a key
-- of 64 bits and a counter of 128, whose upper half is `id` here. Without the casts through
-- f64, a product's low half would be computed a second time.
generator.words = compile.own [[function(key, id, counter)
  local function halves(word, factor)
    local product = cg.bitcast(cg.bitcast(cg.u64(word) * factor, "f64"), "u64")
    return cg.u32(product >> 32), cg.u32(product)
  end
  local a, b = cg.u32(counter), cg.u32(counter >> 32)
  local c, d = cg.u32(id), cg.u32(id >> 32)
  local k, l = cg.u32(key), cg.u32(key >> 32)
  for _ = 1, 10 do
    local p_high, p_low = halves(a, 0xD2511F53)
    local q_high, q_low = halves(c, 0xCD9E8D57)
    a, b, c, d = q_high ~ b ~ k, q_low, p_high ~ d ~ l, p_low
    k, l = k + 0x9E3779B9, l + 0xBB67AE85
  end
  return { a, b, c, d }
end]]

---Gives 1 / N! - z / (N + 2)! + ..., up to the term of LAST!. FACTORIAL is N!.
---@param z number
---@param N integer
---@param LAST integer
---@param FACTORIAL integer
---@return number
local function series(z, N, LAST, FACTORIAL)
  if N >= LAST then return 1 / FACTORIAL end
  local rest = series(z, N + 2, LAST, FACTORIAL * (N + 1) * (N + 2))
  return cg.fma(-z, rest, 1 / FACTORIAL)
end

---Gives the cosine and the sine of an angle from 0 to 2 pi. With that range and one
---reduction for both, they take half the instructions of math.cos and math.sin.
---@param FLOAT string
---@param angle number
---@return number cos, number sin
---@return boolean is_opposite Both must still be negated.
function generator.direction(FLOAT, angle)
  local single = FLOAT == "f32"
  -- This sum has no room for a fraction, so its last bits count the quarter turns.
  local large = 3 * 2 ^ (single and 22 or 51)
  local sum = cg.fma(angle, 2 / math.pi, large)
  local quarters, whole =
    cg.bitcast(sum, single and "u32" or "u64"), sum - large
  local lost = single and -4.371139e-8 or 6.123233995736766e-17 -- in rounding pi / 2
  local r = cg.fma(whole, -lost, cg.fma(whole, -math.pi / 2, angle))
  local z = r * r
  local cos = series(z, 0, single and 8 or 16, 1)
  local sin = cg.fma(-r * z, series(z, 3, single and 9 or 15, 6), r)
  local is_odd = quarters % 2 == 1
  return is_odd and -sin or cos, is_odd and cos or sin, quarters % 4 >= 2
end

return generator
