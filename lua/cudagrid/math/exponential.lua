-- The exponential, and the functions that are made from it. Cody and Waite's
-- reduction writes x as k ln 2 + r, so that e^x is 2^k e^r with r near 0.
local F = require "cudagrid.math.format"
local cg = require "cudagrid.math.extension"
local machine = require "cudagrid.math.machine"

local abs, fma, horner = math.abs, cg.fma, machine.horner

---@type cudagrid.MathFamily
local exponential = {}

---@param x number
---@return number k, integer bits The second is k as an integer; see machine.nearest.
---@return number high, number low Their sum is r, and the first is exact.
local function reduce(x)
  local k, bits = machine.nearest(x, F.log2_e[1])
  return k, bits, fma(k, -F.ln_2[1], x), k * -F.ln_2[2]
end

---Gives e^r, which is near 1, and k.
---@param x number
---@return number near_one, number k, integer bits
local function reduced_exp(x)
  local k, bits, high = reduce(x)
  local r = fma(k, -F.ln_2[2], high)
  return fma(r, fma(r, horner(r, F.expm1), 1), 1), k, bits
end

---@param x number
---@return number
local function two_to_the(x)
  return cg.ptx("f32", "ex2.approx.ftz.T $0, $1;", x)
end

---e^(times x), where that is a normal number. In f32 its error grows with x.
---@param x number
---@param times 1|2
---@return number
local function rough_exp(x, times)
  if F.single then return two_to_the(x * (times * F.log2_e[1])) end
  local near_one, _, bits = reduced_exp(times == 1 and x or 2 * x)
  return machine.scale(near_one, bits)
end

---A quarter of e^x, for any x from 0. It overflows only after sinh x and cosh x have.
---@param x number
---@return number
local function quarter_exp(x)
  local overflows = F.single and 90 or 711
  local near_one, _, bits = reduced_exp(x > overflows and overflows or x)
  return near_one * machine.power_of_two(bits - 2)
end

---The last step of e^x near the ends of the range, or past them.
---@param near_one number It means nothing if k is vast.
---@param k number
---@return number
local function extreme_exp(near_one, k)
  if abs(k) > 2 * F.bias then return machine.float(k > 0 and math.huge or 0) end
  return machine.scale_freely(near_one, k)
end

---The hardware's 2^f is most accurate from 0 to 1, so k is rounded down. Past the
---normal exponents k stops, and the hardware takes the result to 0 or infinity.
---@param x number
---@return number
local function hardware_exp(x)
  -- As in machine.nearest, the last bits of the sum hold k, here with the bias added.
  local large = 3 * 2 ^ 22 + F.bias
  local sum = cg.ptx("f32", "fma.rm.T $0, $1, $2, $3;", x, F.log2_e[1], large)
  sum = machine.at_most(machine.at_least(sum, large - 126), large + 127)
  local f = fma(x, F.log2_e[2], fma(x, F.log2_e[1], large - sum))
  local power = machine.with_top(sum, machine.exponent_bits(machine.top(sum)))
  return two_to_the(f) * power
end

function exponential.exp(x)
  if F.single then return hardware_exp(x) end
  local near_one, k, bits = reduced_exp(x)
  if abs(x) < 707 then return machine.scale(near_one, bits) end
  return cg.rarely(extreme_exp, near_one, k)
end

---The result is (2^k - 1) + 2^k (e^r - 1), whose terms nearly cancel where k is 1
---or -1. So the rounding errors of the large terms are found, and added last.
function exponential.expm1(x)
  local is_moderate = x < (F.single and 88 or 709) -- A NaN is not.
  if not is_moderate then return 4 * cg.rarely(quarter_exp, x) end
  local _, bits, high, low = reduce(machine.at_least(x, -40))
  local r, power = high + low, machine.power_of_two(bits)
  local whole = power - 1
  local sum = fma(power, high, whole)
  local lost = fma(power, high, (whole - sum) + ((power - whole) - 1))
  local rest = fma(r * r, horner(r, F.expm1), low)
  return machine.with_sign_of(sum + fma(power, rest, lost), x)
end

function exponential.cosh(x)
  local quarter = quarter_exp(abs(x))
  return fma(2, quarter, machine.reciprocal(quarter) / 8)
end

---An odd function, whose formula cancels near 0. A polynomial takes over there.
---@param x number
---@param limit number The size of x from which the formula is used.
---@param coefficients number[]
---@param formula fun(): number It gives the function of |x|.
---@return number
local function odd_function(x, limit, coefficients, formula)
  local size = machine.choose(abs(x) >= limit, formula, function()
    return machine.odd_series(x, x * x, coefficients)
  end)
  return machine.with_sign_of(size, x)
end

function exponential.sinh(x)
  return odd_function(x, 1, F.sinh, function()
    local quarter = quarter_exp(abs(x))
    return fma(2, quarter, -machine.reciprocal(quarter) / 8)
  end)
end

function exponential.tanh(x)
  return odd_function(x, 0.625, F.tanh, function()
    local bounded = F.single and abs(x) or machine.at_most(abs(x), 20)
    return fma(-2, machine.reciprocal(rough_exp(bounded, 2) + 1), 1)
  end)
end

---From 1 on, a polynomial gives the logarithm of 1 - erf x, until erf x rounds to 1.
function exponential.erf(x)
  return machine.choose(abs(x) >= 1, function()
    local past_one = machine.at_most(abs(x), F.single and 4 or 6) - 1
    return machine.with_sign_of(
      1 - rough_exp(horner(past_one, F.log_erfc), 1),
      x
    )
  end, function()
    return fma(x, horner(x * x, F.erf), x)
  end)
end

return exponential
