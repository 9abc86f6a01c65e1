-- The functions that must be exact where a float holds their true result. Before its
-- last rounding, each is within half a unit in the last place of that result, and so
-- rounds to it. They compute with pairs of floats, `high` and
-- `low`, whose sum has twice the digits.
local F = require "cudagrid.math.format"
local cg = require "cudagrid.math.extension"
local machine = require "cudagrid.math.machine"

local abs, fma, horner = math.abs, cg.fma, machine.horner

---@type cudagrid.MathFamily
local power = {}

---a * b + c and its rounding error, where c is 0 or at least twice the product.
---@param a number
---@param b number
---@param c number
---@return number high, number low
local function exact_fma(a, b, c)
  local high = fma(a, b, c)
  return high, fma(a, b, c - high)
end

---log2 x, for a finite x above 0. With s = (m - 1) / (m + 1), the logarithm of m is
---an odd series in s, and only the first two terms need pairs.
---@param x number
---@return number high, number low
local function log2_pair(x)
  local m, exponent = machine.split_any(x, math.sqrt(0.5))
  local k = machine.float(exponent)
  local f, inverse = m - 1, machine.reciprocal(m + 1)
  local s = f * inverse
  local s_low = fma(-s, f, fma(-2, s, f)) * inverse
  local z = s * s
  local z_low = fma(s, s, -z)
  local first, tail = 2 * F.log2_e[1], horner(z, F.log2_pair)

  local inner, inner_low = exact_fma(z, tail, F.log2_cubic[1])
  inner_low = inner_low + fma(z_low, tail, F.log2_cubic[2])
  local outer, outer_low = exact_fma(z, inner, first)
  outer_low = outer_low + fma(z, inner_low, fma(z_low, inner, 2 * F.log2_e[2]))
  -- This product may pass half of k, and so it is rounded before the sum.
  local product = s * outer
  local high = k + product
  local low = ((k - high) + product) + fma(s, outer, -product)
  -- The error of s is multiplied by the series' derivative, which is first / (1 - z).
  local slope = fma(z, fma(z, first, first), first)
  return high, fma(s_low, slope, fma(s, outer_low, low))
end

---2^(high + low), for a sum from -1/2 to 1/2.
---@param high number
---@param low number
---@return number
local function exp2_pair(high, low)
  local g = high + low
  local sum, lost = exact_fma(high, F.ln_2[1], 1)
  local slope = fma(g, horner(g, F.exp2), F.ln_2[2])
  return sum + fma(g, slope, fma(low, F.ln_2[1], lost))
end

---@param x number
---@return boolean
local function is_positive_and_finite(x)
  return x > 0 and x < math.huge
end

function power.pow(x, y)
  local size = abs(x)
  local log, log_low = log2_pair(size)
  local product = y * log
  local k, bits = machine.nearest(product, 1)
  local near_one =
    exp2_pair(product - k, fma(y, log_low, fma(y, log, -product)))
  if is_positive_and_finite(x) and abs(product) < F.bias - 2 then
    return machine.scale(near_one, bits)
  end

  -- The rest is Annex F of the C standard, and results near the ends of the range.
  local result = machine.scale_freely(near_one, k)
  if not (is_positive_and_finite(size) and abs(product) < 2 * F.bias) then
    if y == 0 or x == 1 then return 1 end
    if x ~= x or y ~= y then return x + y end
    local overflows = (size > 1) == (y > 0)
    result = size == 1 and size or overflows and machine.float(math.huge) or 0
  end
  if cg.trunc(y) ~= y then
    return is_positive_and_finite(-x) and 0 / 0 or result
  end
  local is_odd = 2 * cg.trunc(y / 2) ~= y
  return is_odd and machine.with_sign_of(result, x) or result
end

---math.log(x, base), for a base that is not known to be 2 or 10.
function power.log_base(x, base)
  if
    x == 1
    or base == 1
    or not (is_positive_and_finite(x) and is_positive_and_finite(base))
  then
    return math.log(x) / math.log(base)
  end
  local above, above_low = log2_pair(x)
  local below, below_low = log2_pair(base)
  local ratio = above / below
  return ratio
    + (fma(-ratio, below, above) + fma(-ratio, below_low, above_low)) / below
end

---The root of a sum of squares, with one step of Newton's method that takes in the
---rounding errors of the squares. That step needs only a rough reciprocal.
---@param x number
---@param y number
---@return number root, number sum
local function root_of_squares(x, y)
  local xx, yy = x * x, y * y
  local sum, lost = xx + yy, fma(x, x, -xx) + fma(y, y, -yy)
  local root, half_inverse
  if F.single then
    local inverse = cg.ptx("f32", "rsqrt.approx.ftz.T $0, $1;", sum)
    root, half_inverse = sum * inverse, inverse / 2
  else
    root = math.sqrt(sum)
    -- Subtracting a float's bits from a constant gives its reciprocal within 6%.
    half_inverse =
      machine.with_top(machine.float(0), 0x7FCE6000 - machine.top(root))
  end
  return fma(fma(-root, root, sum) + lost, half_inverse, root), sum
end

---hypot where the squares would overflow, or lose digits by underflow.
---@param x number
---@param y number
---@return number
local function wide_hypot(x, y)
  if abs(x) == math.huge or abs(y) == math.huge then return math.huge end
  local size, far = abs(x) + abs(y), 2 ^ (F.bias - F.digits - 3)
  if size == 0 then return 0 end
  local up, down = machine.float(far), machine.float(1 / far)
  local factor, undo = size < 1 and up or down, size < 1 and down or up
  return undo * root_of_squares(x * factor, y * factor)
end

function power.hypot(x, y)
  local root, sum = root_of_squares(x, y)
  if machine.is_between(sum, F.digits + 3 - F.bias, F.bias - 1) then
    return root
  end
  return cg.rarely(wide_hypot, x, y)
end

return power
