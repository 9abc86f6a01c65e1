-- The kernel of random numbers. Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011)
-- makes four random words from a key and a counter, so no thread depends on another.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local philox = {}

-- This is the count of random bits in a uniform number of each dtype.
local PRECISION = { bool = 1, f16 = 24, bf16 = 24, f32 = 24, f64 = 53 }

local words_for = code.own [[function(key, counter)
  local a, b, c, d = cg.u32(counter), cg.u32(counter >> 32), cg.u32(0), cg.u32(0)
  local k, l = cg.u32(key), cg.u32(key >> 32)
  for _ = 1, 10 do
    local p, q = cg.u64(a) * 0xD2511F53, cg.u64(c) * 0xCD9E8D57
    a, b, c, d = cg.u32(q >> 32) ~ b ~ k, cg.u32(q), cg.u32(p >> 32) ~ d ~ l, cg.u32(p)
    k, l = k + 0x9E3779B9, l + 0xBB67AE85
  end
  return { a, b, c, d }
end]]

-- Makes the nth fraction of BITS bits from the words. It is at least 0, and below 1.
local fraction = code.own [[function(BITS, words, n)
  if BITS <= 32 then return cg.f32(words[n] >> 32 - BITS) * 0.5 ^ BITS end
  local bits = cg.u64(words[2 * n - 1]) << 32 | words[2 * n]
  return cg.f64(bits >> 64 - BITS) * 0.5 ^ BITS
end]]

-- Makes the nth integer, from DIGITS words. It scales the range by a fraction that has
-- 32 bits or more to spare, which makes any bias too small to find.
local integer = code.own [[function(DIGITS, words, n, low, high)
  local span, carry = cg.u64(high) - cg.u64(low), cg.u64(0)
  for i = DIGITS * n, DIGITS * (n - 1) + 1, -1 do
    local word = cg.u64(words[i])
    local below = word * (span & 0xFFFFFFFF) + word + (carry & 0xFFFFFFFF)
    carry = word * (span >> 32) + (carry >> 32) + (below >> 32)
  end
  return cg.u64(low) + carry
end]]

-- Rounds an f32 down until its last SPARE bits are 0.
local round_down = code.own [[function(SPARE, x)
  local bits, mask = cg.bitcast(x, "u32"), (1 << SPARE) - 1
  return cg.bitcast(cg.u32((x < 0 and bits + mask or bits) & ~mask), "f32")
end]]

---A number that rounds up to `high` becomes `low`, which rounding would make too rare.
---@param BITS integer
---@param DTYPE string
---@param words integer[]
---@param n integer
---@param low number
---@param high number
---@return number|boolean
local function uniform(BITS, DTYPE, words, n, low, high)
  local u = fraction(BITS, words, n)
  if DTYPE == "bool" then return u > 0 end
  local x = cg.fma(high / 2 - low / 2, 2 * u, low) -- Halves cannot overflow.
  if DTYPE == "f16" or DTYPE == "bf16" then
    x = cg.cast(round_down(DTYPE == "f16" and 13 or 16, x), DTYPE)
  end
  return x >= low and x < high and x or low
end

---Uses the method of Box and Muller, in which two fractions make two normal numbers.
---@param BITS integer
---@param words integer[]
---@param n integer
---@param mean number
---@param deviation number
---@return number
local function normal(BITS, words, n, mean, deviation)
  local first = n - (n - 1) % 2
  local radius =
    math.sqrt(-2 * math.log(fraction(BITS, words, first) + 0.5 ^ (BITS + 1)))
  local angle = 2 * math.pi * fraction(BITS, words, first + 1)
  return mean
    + deviation * radius * (n == first and math.cos(angle) or math.sin(angle))
end

---@param draw function
---@param WIDTH integer
---@param out cudagrid.Array
---@param key integer
---@param start integer
local function kernel(draw, WIDTH, out, key, start, ...)
  local first = WIDTH * kit.thread()
  if first >= #out then return end
  local words = words_for(key, start + kit.thread())
  local function element(n, ...)
    return kit.convert(draw(words, n, ...), out.dtype)
  end
  local values = { kit.span(1, WIDTH, element, ...) }
  if first + WIDTH <= #out then
    return cg.store_vector(out, first + 1, values)
  end
  for n = 1, WIDTH - 1 do
    if first + n <= #out then out[first + n] = values[n] end
  end
end

---Fills `out`, which is dense. The operands are the key, the first counter, and two
---typed parameters.
---@param recipe cudagrid.Recipe
---@param width integer The count of elements that each counter gives.
function philox.draw(recipe, width)
  local operands = recipe.operands
  local out = assert(view.group(assert(operands.out), { #operands.out.shape }))
  local name = out.dtype
  local draw
  if recipe.name == "normal" then
    draw = code.bind(normal, name == "f64" and PRECISION.f64 or 32)
  elseif PRECISION[name] then
    draw = code.bind(uniform, PRECISION[name], name)
  else
    draw = code.bind(integer, 4 / width)
  end
  recipe:launch(
    code.bind(kernel, draw, width),
    formula.ceil(out.shape[1], width),
    out,
    view.as(operands[1], "i64"),
    view.as(operands[2], "i64"),
    operands[3],
    operands[4]
  )
end

return philox
