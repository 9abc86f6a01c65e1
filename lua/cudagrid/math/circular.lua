-- Sine, cosine and tangent. An angle is reduced to a count of quarter turns and a
-- rest within pi / 4. The tangent needs more digits of the rest than a float has, and
-- gets them as `r - excess`. A sum of two floats would turn the angle -0 into 0.
local F = require "cudagrid.math.format"
local cg = require "cudagrid.math.extension"
local machine = require "cudagrid.math.machine"

local abs, fma, horner = math.abs, cg.fma, machine.horner

---@type cudagrid.MathFamily
local circular = {}

local WORD = 0x100000000

---@param high integer
---@param low integer
---@return integer
local function join(high, low)
  return cg.ptx("u64", "mov.b64 $0, {$2, $1};", high, low)
end

---Payne and Hanek's reduction, which multiplies by 2 / pi in integers. The angle is
---an integer n times a power of two, so the early bytes of 2 / pi only add whole turns,
---and are skipped. The next ones give the count of quarters in two bits, and then
---enough of a fraction even for the float that is closest to a multiple of pi / 2.
---@param x number
---@return integer upper, integer lower Those bits, in two integers as wide as x.
local function turns_in(x)
  local size, count = abs(x), F.single and 3 or 6
  local exponent = cg.idiv(machine.top(size), machine.exponent_bits(1)) - F.bias
  local skipped = cg.idiv(exponent - F.digits - 1, 8)
  local n = cg.cast(machine.scale(size, -8 * skipped - 2), F.word)
  local carry, product = cg.cast(0, "u64"), cg.table(count, cg.cast(0, "u32"))
  for i = count, 1, -1 do -- The list of words begins two bytes before the point.
    local word = cg.cast(cg.lookup("two_over_pi", skipped + 4 * i - 2), "u64")
    local sum = n % WORD * word + carry % WORD
    product[i] = cg.cast(sum, "u32")
    carry = cg.idiv(n, WORD) * word + cg.idiv(sum, WORD) + cg.idiv(carry, WORD)
  end
  local upper = F.single and product[1] or join(product[1], product[2])
  local lower = F.single and product[2] or join(product[3], product[4])
  if machine.top(x) >= 0 then return upper, lower end
  return cg.cast(-1 - upper, F.word), cg.cast(-1 - lower, F.word)
end

---Turns the fraction of a quarter into an angle. All this is in registers, and needs
---about as few as the polynomials that follow it.
---@param x number
---@return integer quarters, number r, number excess
local function reduce_huge(x)
  if abs(x) == math.huge then return 0, 0 / 0, 0 end
  local signed, upper, lower = F.single and "i32" or "i64", turns_in(x)
  -- Each part is rounded to nearest, which leaves the next one with a sign.
  local fine = cg.cast(lower, signed)
  upper = upper + (fine < 0 and 1 or 0)
  local coarse = cg.idiv(cg.cast(4 * upper, signed), 4)
  local whole = cg.idiv(upper - cg.cast(coarse, F.word), F.single and 1 or WORD)
  local high = machine.float(coarse)
  local lost = cg.cast(coarse - cg.cast(high, signed), "i32")
  local low = fma(machine.float(fine), 2 ^ -F.bits, machine.float(lost))

  local unit = 2 ^ (2 - F.bits)
  local first, second = unit * F.half_pi[1], unit * F.half_pi[2]
  local r = high * first
  local excess = fma(-low, first, fma(-high, second, fma(-high, first, r)))
  return cg.cast(cg.idiv(whole, 0x40000000), "i32"), r, excess
end

---Cody and Waite's reduction subtracts a multiple of pi / 2 in three parts, which
---hold enough of it for all but huge angles.
---@param x number
---@return integer quarters, number r, number excess
---@return number rest It is r - excess, found by a shorter way.
local function reduce(x)
  if abs(x) >= (F.single and 2 ^ 17 or 2 ^ 40) then
    local quarters, r, excess = reduce_huge(x)
    return quarters, r, excess, r - excess
  end
  local k, quarters = machine.nearest(x, 2 / math.pi)
  local exact, middle = fma(k, -F.quadrant[1], x), k * F.quadrant[2]
  local r = exact - middle
  local excess = fma(k, F.quadrant[3], fma(k, F.quadrant[2], r - exact))
  local rest = fma(k, -F.quadrant[3], fma(k, -F.quadrant[2], exact))
  return quarters, r, excess, rest
end

---sin(x + phase pi / 2). It computes both polynomials, since a warp mostly needs both.
---@param x number
---@param phase 0|1
---@return number
local function sine(x, phase)
  local quarters, _, _, r = reduce(x)
  local z, turned = r * r, cg.cast(quarters + phase, "i32")
  local odd = fma(fma(r, z, 0), horner(z, F.sin), r) -- The 0 keeps the sign of -0.
  local even = fma(z, horner(z, F.cos), 1)
  local value = turned % 2 == 0 and odd or even
  local sign = cg.idiv(turned, 2) * 0x80000000
  return machine.with_top(value, machine.top(value) + sign)
end

function circular.sin(x)
  return sine(x, 0)
end

function circular.cos(x)
  return sine(x, 1)
end

---With c = r cot r, the tangent is r / c, or -c / r after an odd count of quarters.
---The quotient is then corrected, for its own error and for the rounding of r.
function circular.tan(x)
  local quarters, r, excess = reduce(x)
  local rest, is_odd = r - excess, quarters % 2 ~= 0
  local z = rest * rest
  local c = fma(z, horner(z, F.x_cot), 1)
  local inverse = machine.reciprocal(is_odd and -rest or c)
  local quotient = (is_odd and c or rest) * inverse
  local over = is_odd and fma(quotient, excess, fma(-quotient, r, -c))
    or fma(quotient, c, -r) + excess
  return fma(-over, inverse, quotient)
end

return circular
