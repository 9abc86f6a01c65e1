-- The kernel of cg.random and cg.normal. Each thread has counters of its own for Philox,
-- so no thread depends on another.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local formula = require "cudagrid.ops.recipe.formula"
local generator = require "cudagrid.kernel.library.generator"
local kit = require "cudagrid.ops.skeleton.kit"
local quick = require "cudagrid.ops.numeric.quick"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local philox = {}

-- This is the count of random bits in a uniform number of each dtype.
local PRECISION = { bool = 1, f16 = 24, bf16 = 24, f32 = 24, f64 = 53 }

-- From LARGE counters on, each thread takes TRIPS of them, and computes the rounds' keys once.
local TRIPS, LARGE = 8, 2 ^ 21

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
---@param FLOAT string
---@param n integer The place of the first fraction.
---@param words integer[]
---@param mean number
---@param deviation number
---@return number ... The two numbers from fractions n and n + 1, and then those from later ones.
local function normals(FLOAT, n, words, mean, deviation)
  local BITS = FLOAT == "f32" and 32 or PRECISION.f64
  if n * BITS > 128 then return end
  local square = -2 * math.log(fraction(BITS, words, n) + 0.5 ^ (BITS + 1))
  local root, is_positive = quick.sqrt(square)
  local radius = FLOAT == "f64" and math.sqrt(square)
    or is_positive and root
    or 0
  local x, y, is_opposite =
    generator.direction(FLOAT, 2 * math.pi * fraction(BITS, words, n + 1))
  local scale = (is_opposite and -deviation or deviation) * radius
  return mean + scale * x,
    mean + scale * y,
    normals(FLOAT, n + 2, words, mean, deviation)
end

---Gives all the numbers that the words make, from a function that makes the nth.
---@param f function
---@param WIDTH integer
---@param words integer[]
---@return any ...
local function one_by_one(f, WIDTH, words, ...)
  return kit.span(1, WIDTH, function(n, ...)
    return f(words, n, ...)
  end, ...)
end

---@param draw function
---@param WIDTH integer
---@param out cudagrid.Array
---@param key integer|cudagrid.Array An array holds the key, and a counter to add to `start`.
---@param start integer
local function kernel(draw, WIDTH, out, key, start, ...)
  local is_held = kit.rank(key) == 1
  local seed, base =
    is_held and key[1] or key, is_held and key[2] + start or start
  local function convert(x)
    return kit.convert(x, out.dtype)
  end
  local threads = BLOCK * math.max(cg.grid_dim.x, 1)
  for at = kit.thread(), cg.idiv(#out - 1, WIDTH), threads do
    local values =
      { kit.each(convert, draw(generator.words(seed, 0, base + at), ...)) }
    local first = WIDTH * at
    if first + WIDTH <= #out then
      cg.store_vector(out, first + 1, values)
    else
      for n = 1, WIDTH - 1 do
        if first + n <= #out then out[first + n] = values[n] end
      end
    end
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
    draw = code.bind(normals, name == "f64" and name or "f32", 1)
  elseif PRECISION[name] then
    draw =
      code.bind(one_by_one, code.bind(uniform, PRECISION[name], name), width)
  else
    draw = code.bind(one_by_one, code.bind(integer, 4 / width), width)
  end
  local groups = formula.ceil(out.shape[1], width)
  local trips = formula.less(groups, LARGE) and 1 or TRIPS
  recipe:launch(
    code.bind(kernel, draw, width),
    formula.ceil(groups, trips),
    out,
    view.as(operands[1], "i64"),
    view.as(operands[2], "i64"),
    operands[3],
    operands[4]
  )
end

---@param place cudagrid.Array
---@param key integer
---@param counter integer
local function set_place(place, key, counter)
  if kit.thread() > 0 then return end
  place[1], place[2] = key, counter
end

---Writes the operands, a key and a counter, to `out`.
---@param recipe cudagrid.Recipe
function philox.store_place(recipe)
  local operands = recipe.operands
  local key, counter = view.as(operands[1], "i64"), view.as(operands[2], "i64")
  recipe:launch(set_place, 1, operands.out, key, counter)
end

return philox
