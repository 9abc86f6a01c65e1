-- The functions that need no polynomial: the two results of frexp, ldexp, and the
-- remainder. They are exact, except that ldexp rounds a subnormal result.
local F = require "cudagrid.math.format"
local cg = require "cudagrid.math.extension"
local machine = require "cudagrid.math.machine"

local abs, fma = math.abs, cg.fma

---@type cudagrid.MathFamily
local scaling = {}

---@param x number
---@return number fraction, integer exponent
local function frexp(x)
  local m, k, normal = machine.split_any(abs(x), 0.5)
  local is_ordinary = machine.is_positive_normal(normal)
  return is_ordinary and machine.with_sign_of(m, x) or x, is_ordinary and k or 0
end

function scaling.fraction(x)
  return (frexp(x))
end

function scaling.exponent(x)
  return (select(2, frexp(x)))
end

---ldexp where 2^k is not a normal number.
---@param x number
---@param k number
---@return number
local function wide_ldexp(x, k)
  local fraction, exponent = frexp(x)
  return machine.scale_freely(fraction, exponent + k)
end

function scaling.ldexp(x, n)
  local is_normal = cg.cast(n + (F.bias - 1), "u32") < 2 * F.bias
  return is_normal and x * machine.power_of_two(n)
    or cg.rarely(wide_ldexp, x, n)
end

---Long division in binary, whose every subtraction is exact.
---@param a number
---@param b number
---@return number
local function long_remainder(a, b)
  if not (a < math.huge and b > 0) then return 0 / 0 end
  local step = b
  while 2 * step <= a do
    step = 2 * step
  end
  while a >= b do
    a, step = a >= step and a - step or a, step / 2
  end
  return a
end

---For a whole q, a - q b has no rounding error if its size is below b. So a rough
---quotient is tried first, and long division is only needed where that misses.
function scaling.fmod(x, y)
  local a, b = abs(x), abs(y)
  local rest = fma(-machine.nearest(a, machine.reciprocal(b)), b, a)
  local is_exact = abs(rest) < b -- A NaN is not.
  if a < b then
    rest = a
  elseif not is_exact then
    rest = long_remainder(a, b)
  end
  return machine.with_sign_of(rest < 0 and rest + b or rest, x)
end

return scaling
