-- Products of floats that cannot overflow or underflow on the way. Factors are grouped in
-- a tree, and the product of a group may be out of range although the whole is not, as in
-- 0 * (1e30 * 1e30). So each is kept as a pair {x, y}, which stands for x * 2^y. A factor
-- enters with an x whose size is from 1 up to 4, unless it is 0, infinite or NaN. Only
-- some of the steps bring x back to that range, since it takes 64 factors to overflow.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local dtype = require "cudagrid.ops.recipe.dtype"

local power_of_two = code.own [[function(FLOAT, FRACTION, BIAS, n)
  return cg.bitcast(cg.cast(n + BIAS, FLOAT == "f32" and "u32" or "u64") << FRACTION, FLOAT)
end]]

local enter = code.own [[function(FLOAT, FRACTION, BIAS, power, value)
  local is_tiny = math.abs(value) < 2.0 ^ (1 - BIAS)
  local normal = is_tiny and value * 2.0 ^ 64 or value
  local bits = cg.bitcast(normal, FLOAT == "f32" and "u32" or "u64")
  local field = cg.i32(bits >> FRACTION & 2 * BIAS + 1)
  -- No normal number is the reciprocal of the greatest power of two.
  local n = math.min(field, 2 * BIAS - 1) - BIAS
  return { x = normal * power(-n), y = cg.cast(cg.i32(is_tiny and n - 64 or n), FLOAT) }
end]]

local multiply = code.own [[function(FLOAT, a, b)
  if a == nil then return { x = cg.cast(1, FLOAT), y = cg.cast(0, FLOAT) } end
  return { x = a.x * b.x, y = a.y + b.y }
end]]

local join = code.own [[function(multiply, enter, ...)
  local product = multiply(...)
  if ... == nil then return product end
  local scaled = enter(product.x)
  return { x = scaled.x, y = product.y + scaled.y }
end]]

-- The first product is exact, so a subnormal result is rounded only once.
local leave = code.own [[function(BIAS, power, pair)
  local n = math.max(2 - 2 * BIAS, math.min(cg.i32(pair.y), 2 * BIAS))
  return pair.x * power(n // 2) * power(n - n // 2)
end]]

---@param name "f32"|"f64"
---@return cudagrid.Running
local function scaled(name)
  local fraction = abi.dtypes[name].fraction
  local bias = 1 - fraction - dtype.least_exponent[name]
  local power = code.bind(power_of_two, name, fraction, bias)
  local quick = code.bind(multiply, name)
  local pair_of = code.bind(enter, name, fraction, bias, power)
  return {
    dtype = name,
    enter = pair_of,
    quick = quick,
    join = code.bind(join, quick, pair_of),
    leave = code.bind(leave, bias, power),
  }
end

return scaled
