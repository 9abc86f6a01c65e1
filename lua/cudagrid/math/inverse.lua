-- The inverse circular functions. Each brings its operand near 0, takes an odd
-- polynomial of it there, and adds or subtracts that from a multiple of pi / 2.
local F = require "cudagrid.math.format"
local cg = require "cudagrid.math.extension"
local machine = require "cudagrid.math.machine"

local abs, float, fma = math.abs, machine.float, cg.fma
local odd_series = machine.odd_series

---@type cudagrid.MathFamily
local inverse = {}

---quarters * pi / 2 + angle.
---@param quarters number
---@param angle number
---@return number
local function turned(quarters, angle)
  return fma(quarters, F.half_pi[2], fma(quarters, F.half_pi[1], angle))
end

---A square root for 0 <= x <= 1, and NaN below. In f32 it takes one Newton step
---from the hardware's, which is quicker than the correctly rounded one.
---@param x number
---@return number
local function root(x)
  if not F.single then return math.sqrt(x) end
  local inverse_root = cg.ptx("f32", "rsqrt.approx.ftz.T $0, $1;", x + 2 ^ -100)
  local rough = x * inverse_root
  return fma(fma(-rough, rough, x), inverse_root / 2, rough)
end

---Gives asin x, or for a large x half of acos |x|, which is asin sqrt((1 - |x|) / 2).
---Large means above 9/16. That half is then below 1/2, where rounding it loses half as
---much as just above 1/2.
---@param x number
---@return number angle, boolean is_large
local function arc(x)
  local is_large, z = abs(x) > 0.5625, x * x
  if is_large then
    z = fma(-0.5, abs(x), 0.5)
    x = root(z)
  end
  return odd_series(x, z, F.asin), is_large
end

function inverse.asin(x)
  local angle, is_large = arc(x)
  local large = fma(-2, angle, F.half_pi[1]) + F.half_pi[2]
  return machine.with_sign_of(is_large and large or angle, x)
end

function inverse.acos(x)
  local angle, is_large = arc(x)
  if not is_large then return turned(float(1), -angle) end
  return x > 0 and 2 * angle
    or fma(-2, angle, 2 * F.half_pi[1]) + 2 * F.half_pi[2]
end

function inverse.atan(x)
  local is_steep = abs(x) > 1
  local t = is_steep and machine.reciprocal(abs(x)) or abs(x)
  local angle = odd_series(t, t * t, F.atan)
  return machine.with_sign_of(is_steep and turned(float(1), -angle) or angle, x)
end

function inverse.atan2(y, x)
  local across, up = abs(x), abs(y)
  local is_steep, is_left = up > across, machine.top(x) < 0
  local t = (is_steep and across or up) / (is_steep and up or across)
  if up == across then t = float(up == 0 and 0 or 1) end -- Two zeros or infinities.
  local angle = odd_series(t, t * t, F.atan)
  local quarters = is_steep and float(1) or is_left and float(2) or float(0)
  return machine.with_sign_of(
    turned(quarters, is_steep == is_left and angle or -angle),
    y
  )
end

return inverse
