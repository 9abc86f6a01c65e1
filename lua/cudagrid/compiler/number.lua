-- Numbers by the rules of Lua 5.4, on every Lua. The compiler holds them all as
-- floats, so it knows an integer's value only below 2^53. A wider one is kept
-- as its digits, and arithmetic on it is left to the device.
local floor = math.floor

local number = { EXACT = 2 ^ 53 }
local WORD = 2 ^ 32

---@param n number
---@return string
function number.text(n)
  return n == 0 and "0" or ("%.0f"):format(n)
end

---@param n number
---@return number?
local function exact(n)
  if n == 0 then return 0.0 end -- an integer has no negative zero
  return math.abs(n) < number.EXACT and n + 0.0 or nil
end

---The unsigned halves of an integer in two's complement.
---@param n number
---@return number high, number low
function number.halves(n)
  local high = floor(n / WORD) + 0.0
  return high % WORD, n - high * WORD
end

---@param n number Less than 2^32.
---@return string
local function hex(n)
  return ("%04X%04X"):format(floor(n / 65536), floor(n % 65536))
end

---An integer's value if that is below 2^53, or else its hexadecimal digits.
---@param high number
---@param low number
---@return number? value, string? wide
function number.from_halves(high, low)
  local n = exact((high >= WORD / 2 and high - WORD or high) * WORD + low)
  return n, not n and "0x" .. hex(high) .. hex(low) or nil
end

---Like `from_halves`, for an integer of the running Lua.
---@param n number
---@return number? value, string? wide
function number.from_lua(n)
  local value = exact(n + 0.0)
  return value, not value and ("0x%016X"):format(n) or nil
end

---@param text string
---@return number?
local function read_float(text)
  if not text:find("^0[xX].*[pP]") and not text:find("[.eE]") then
    text = text .. "." -- so that it cannot wrap as an integer would
  end
  local point = ("%.1f"):format(0):sub(2, -2) -- the locale's
  local n = tonumber(text) or tonumber((text:gsub("%.", point)))
  return n and n + 0.0
end

---@class cudagrid.Numeral
---@field integer boolean
---@field value? number
---@field wide? string The hexadecimal digits of an integer too wide for `value`.
---@field float? number The value of a wide integer on a Lua that has no integers.

---Reads a numeral. Hexadecimal integers wrap; decimal ones overflow to floats.
---@param text string
---@param floats? boolean The text is for a Lua that has no integers.
---@return cudagrid.Numeral?
function number.read(text, floats)
  local digits = text:match("^0[xX](%x+)$")
  local base = digits and 16 or 10
  local high, low, overflowed = 0.0, 0.0, false
  for digit in (digits or text:match("^%d+$") or ""):gmatch(".") do
    low = low * base + tonumber(digit, 16)
    high = high * base + floor(low / WORD)
    overflowed = overflowed or high >= WORD / 2
    high, low = high % WORD, low % WORD
  end
  if digits or text:find("^%d+$") and not overflowed then
    if floats and high >= number.EXACT / WORD then
      local wide = "0x" .. hex(high) .. hex(low)
      return { integer = true, wide = wide, float = high * WORD + low }
    end
    local value, wide = number.from_halves(high, low)
    return { integer = true, value = value, wide = wide }
  end
  local value = not text:find("^0[bB]") and read_float(text)
  return value and { integer = false, value = value } or nil
end

---@param wanted fun(ones: integer): boolean Gives a bit of the result from the count of set bits in the operands.
---@return fun(a: number, b: number): number?
local function bitwise(wanted)
  local function word(a, b)
    local result = 0
    for place = 0, 31 do
      if wanted(a % 2 + b % 2) then result = result + 2 ^ place end
      a, b = floor(a / 2), floor(b / 2)
    end
    return result
  end
  return function(a, b)
    local a_high, a_low = number.halves(a)
    local b_high, b_low = number.halves(b)
    return (number.from_halves(word(a_high, b_high), word(a_low, b_low)))
  end
end

---@param a number
---@param b number
---@return number
local function modulo(a, b)
  local rest = math.fmod(a, b)
  return (rest > 0 and b < 0 or rest < 0 and b > 0) and rest + b or rest
end

---@param a number
---@param count number
---@return number?
local function shift(a, count)
  if math.abs(count) >= 64 then return 0 end
  if count >= 0 then return a * 2 ^ count end
  return a >= 0 and floor(a * 2 ^ count) or nil
end

---@alias cudagrid.Fold fun(a: number, b: number): number?

-- stylua: ignore
---@type table<string, cudagrid.Fold>
local FLOAT = {
  ["+"] = function(a, b) return a + b end,
  ["-"] = function(a, b) return a - b end,
  ["*"] = function(a, b) return a * b end,
  ["/"] = function(a, b) return a / b end,
  ["^"] = function(a, b) return a ^ b end,
  ["%"] = modulo,
  floored = function(a, b) return a - floor(a / b) * b end,
}

-- stylua: ignore
---@type table<string, cudagrid.Fold>
local INTEGER = {
  ["+"] = FLOAT["+"],
  ["-"] = FLOAT["-"],
  ["*"] = FLOAT["*"],
  ["%"] = modulo,
  ["//"] = function(a, b)
    local rest = math.fmod(a, b)
    return (a - rest) / b - (rest == modulo(a, b) and 0 or 1)
  end,
  ["&"] = bitwise(function(ones) return ones == 2 end),
  ["|"] = bitwise(function(ones) return ones > 0 end),
  ["~"] = bitwise(function(ones) return ones == 1 end),
  ["<<"] = shift,
  [">>"] = function(a, count) return shift(a, -count) end,
}

---The result of an operator, or nil if it must be left to the device.
---@param operator string
---@param a number
---@param b number
---@param integer boolean
---@return number?
function number.fold(operator, a, b, integer)
  local fold = (integer and INTEGER or FLOAT)[operator]
  local result = fold and fold(a * 1.0, b * 1.0)
  if integer then return result and exact(result) end
  return result
end

---@param operator string "<", "<=" or "==".
---@param a any
---@param b any
---@return boolean
function number.compare(operator, a, b)
  return operator ~= "<" and a == b or operator ~= "==" and a < b
end

local FORMATS = { f32 = { 23, 127 }, f64 = { 52, 1023 } } -- fraction bits, bias

---The nearest float's biased exponent, and its fraction as an integer.
---@param x number Not negative.
---@param type string "f32" or "f64".
---@return number exponent, number fraction
local function encode(x, type)
  local bits, bias = FORMATS[type][1], FORMATS[type][2]
  if x ~= x then return 2 * bias + 1, 2 ^ (bits - 1) end
  if x == 0 then return 0, 0 end
  local exponent = 0
  while x >= 2 and exponent <= bias do
    x, exponent = x / 2, exponent + 1
  end
  while x < 1 and exponent > 1 - bias do
    x, exponent = x * 2, exponent - 1
  end
  if exponent > bias then return 2 * bias + 1, 0 end
  local whole = floor(x * 2 ^ bits) + 0.0
  local rest = x * 2 ^ bits - whole
  if rest > 0.5 or rest == 0.5 and whole % 2 == 1 then whole = whole + 1 end
  return exponent + bias - 1 + floor(whole / 2 ^ bits), whole % 2 ^ bits
end

---Whether an f32 holds x exactly.
---@param x number
---@return boolean
function number.is_single(x)
  local exponent, fraction = encode(math.abs(x), "f32")
  local digits = exponent == 0 and 2 * fraction or 2 ^ 23 + fraction
  return exponent < 255 and digits * 2 ^ (exponent - 150) == math.abs(x)
end

---A float as PTX spells it, rounded to nearest.
---@param x number
---@param type string "f32" or "f64".
---@return string
function number.literal(x, type)
  local sign = (x < 0 or 1 / x < 0) and 2 ^ 31 or 0
  local exponent, fraction = encode(math.abs(x), type)
  if type == "f32" then
    return "0f" .. hex(sign + exponent * 2 ^ 23 + fraction)
  end
  local high, low = number.halves(fraction)
  return "0d" .. hex(sign + exponent * 2 ^ 20 + high) .. hex(low)
end

return number
