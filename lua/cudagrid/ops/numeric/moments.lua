-- The reducers of means, norms and deviations. A sum on the way may overflow or
-- underflow where the result does not, so each also works on scaled elements. The
-- scales are powers of two, which change no digit.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local reducers = require "cudagrid.ops.numeric.reducers"

local cg, bind = core.public, code.bind

---Each function gives a reducer. It takes the operand, and the dtype to compute in.
local moments = {}

local ROOM = 2 ^ 48 -- No sum has this many elements.
local LARGEST =
  { f32 = 2 ^ 127 * (2 - 2 ^ -23), f64 = 2 ^ 1023 * (2 - 2 ^ -52) }

-- Times this, the least subnormal has a normal square. Divided by it, the largest
-- float has a square that can be summed ROOM times.
local SHIFT = { f32 = 2 ^ 90, f64 = 2 ^ 700 }

-- These functions run on the device.
---@type table<string, function>
local on = {}

function on.add_with_most(a, b)
  return { x = a.x + b.x, y = a.y + b.y, z = math.max(a.z, b.z) }
end

function on.is_finite(x)
  return math.abs(x) < math.huge
end

-- Keeps a mean finite, since only rounding can make it larger than the elements.
function on.within_range(FLOAT, x)
  return math.max(math.min(x, LARGEST[FLOAT]), -LARGEST[FLOAT])
end

function on.average(FLOAT, sum, count)
  return sum / cg.cast(count, FLOAT)
end

function on.square(FLOAT, _, element)
  local x = cg.cast(element, FLOAT)
  return x * x
end

function on.root(sum)
  return math.sqrt(sum)
end

-- A mean keeps the plain sum, and a scaled sum in case the plain one overflows.

function on.terms(_, x)
  return { x = x, y = x / ROOM }
end

function on.mean(FLOAT, sums, count)
  local plain = on.is_finite(sums.x)
  local mean = on.average(FLOAT, plain and sums.x or sums.y, count)
  if plain or not on.is_finite(mean) then return mean end
  return on.within_range(FLOAT, mean * ROOM)
end

-- A norm sums squares at three scales, and uses the largest sum that is finite.

function on.squares(FLOAT, _, x)
  local up, down = x * SHIFT[FLOAT], x * (1 / SHIFT[FLOAT])
  return { x = up * up, y = x * x, z = down * down }
end

function on.norm(FLOAT, sums)
  local small, plain = on.is_finite(sums.x), on.is_finite(sums.y)
  local one, shift = cg.cast(1, FLOAT), cg.cast(SHIFT[FLOAT], FLOAT)
  local back = small and cg.cast(1 / SHIFT[FLOAT], FLOAT)
    or plain and one
    or shift
  return math.sqrt(small and sums.x or plain and sums.y or sums.z) * back
end

-- A deviation surveys the row first. That finds the mean as an offset from the
-- first element, which is exactly 0 if all are equal, and for floats also a scale
-- that brings the largest element near 1.

function on.offsets(_, x, first)
  return { x = x - first, y = x / ROOM - first / ROOM, z = math.abs(x) }
end

-- Gives a power of two near 1 / size, within the range of normal floats.
function on.scale(FLOAT, size)
  local single = FLOAT == "f32"
  local WORD, UNIT = single and "u32" or "u64", single and 2 ^ 23 or 2 ^ 52
  local unit, BIAS = cg.cast(UNIT, WORD), single and 127 or 1023
  local exponent = cg.idiv(cg.bitcast(size, WORD), unit)
  local opposite = 2 * BIAS - math.min(exponent, 2 * BIAS - 1)
  return cg.bitcast(cg.cast(opposite * unit, WORD), FLOAT)
end

function on.offset_and_scale(FLOAT, sums, count)
  local scale = on.scale(FLOAT, sums.z)
  local sum = on.is_finite(sums.x) and sums.x * scale or sums.y * scale * ROOM
  return { x = on.average(FLOAT, sum, count), y = scale }
end

function on.deviations(_, offset, scale, x, first)
  local deviation = x * scale - (first * scale + offset)
  return { x = deviation, y = deviation * deviation, z = scale }
end

-- The deviations were taken from the rounded mean. Their sum shows by how much it
-- was rounded, which matters if the elements differ only in their last digits.
function on.deviation(IS_ROOT, DDOF, FLOAT, sums, count)
  local excess, back = sums.x * sums.x * (1 / cg.cast(count, FLOAT)), 1 / sums.z
  local variance =
    on.average(FLOAT, math.max(sums.y - excess, 0), math.max(count - DDOF, 0))
  if not IS_ROOT then return variance * back * back end
  local deviation = math.sqrt(variance) * back
  return DDOF > 0 and deviation or math.min(deviation, LARGEST[FLOAT])
end

-- Gives x - first for integers, which are subtracted exactly and only then rounded.
function on.gap(BYTES, _, x, first)
  if BYTES < 4 then return cg.f64(cg.i32(cg.i32(x) - cg.i32(first))) end
  if BYTES < 8 then return cg.f64(x) - cg.f64(first) end
  local size = cg.f64(cg.u64(math.max(x, first) - math.min(x, first)))
  return x < first and -size or size
end

function on.squared_gap(BYTES, position, offset, x, first)
  local deviation = on.gap(BYTES, position, x, first) - offset
  return deviation * deviation
end

function on.spread(IS_ROOT, DDOF, sum, count)
  local variance = on.average("f64", sum, math.max(count - DDOF, 0))
  return IS_ROOT and math.sqrt(variance) or variance
end

-- Where a survey would take a second pass over memory, the gaps from the first element are
-- summed in f64 instead. The first is at most sqrt(count) deviations from the mean, so the
-- subtraction below cancels at most log2(count) of the 53 bits.

function on.wide_gaps(_, x, first)
  local gap = cg.f64(x) - cg.f64(first)
  return { x = gap, y = gap * gap }
end

function on.wide_spread(IS_ROOT, DDOF, sums, count)
  local excess = sums.x * on.average("f64", sums.x, count)
  return on.spread(IS_ROOT, DDOF, math.max(sums.y - excess, 0), count)
end

---@param float string
---@param read? cudagrid.Function
---@param finish cudagrid.Function
---@return cudagrid.Reducer
local function plain(float, read, finish)
  local r = reducers.sum(float)
  r.read, r.finish = read or r.read, finish
  return r
end

---@param read function
---@param FLOAT string
---@param position integer
---@return any
local function read_floats(read, FLOAT, position, a, b, c, d)
  local function cast(x)
    return x and cg.cast(x, FLOAT)
  end
  return read(position, cast(a), cast(b), cast(c), cast(d))
end

---Gives a reducer of several sums, whose `read` gets its operands as `float`.
---@param float string
---@param fields integer
---@param read cudagrid.Function
---@param finish cudagrid.Function
---@return cudagrid.Reducer
local function scaled(float, fields, read, finish)
  read = bind(read_floats, read, float)
  return reducers.sums(float, fields, read, bind(finish, float))
end

---Whether the elements reach the ends of the range that they are computed in.
---@param a cudagrid.View
---@param float string
---@return boolean
local function fills_range(a, float)
  return a.dtype == float or a.dtype == "bf16" and float == "f32"
end

-- An f64 holds every integer up to and including 2^53. This is the next f64 after that.
local PAST_EXACT = 2 ^ 53 + 2

---@param a { dtype: string }
---@param float string
---@param result string
---@param length cudagrid.Size
---@return cudagrid.Reducer
function moments.mean(a, float, result, length)
  if fills_range(a, float) then
    return scaled(float, 2, on.terms, on.mean)
  elseif
    dtype.kind[a.dtype] ~= "f"
    and not dtype.sums_below({ a }, length, PAST_EXACT)
  then
    return require("cudagrid.ops.numeric.totals").reducer("mean", result)
  end
  return plain(float, nil, bind(on.average, float))
end

---@param a { dtype: string }
---@param float string
---@return cudagrid.Reducer
function moments.norm(a, float)
  if fills_range(a, float) then
    return scaled(float, 3, bind(on.squares, float), on.norm)
  end
  return plain(float, bind(on.square, float), on.root)
end

---Gives the reducer of a variance or of its root. It takes the first element of each row
---as a second operand.
---@param a cudagrid.View
---@param float string
---@param is_root boolean
---@param ddof integer
---@param is_once boolean The elements are floats of up to 32 bits, and are read only once.
---@return cudagrid.Reducer
function moments.spread(a, float, is_root, ddof, is_once)
  if is_once then
    return reducers.sums(
      "f64",
      2,
      on.wide_gaps,
      bind(on.wide_spread, is_root, ddof)
    )
  end
  local bytes = dtype.size[a.dtype]
  local r, survey
  if dtype.kind[a.dtype] == "f" then
    r = scaled(float, 3, on.deviations, bind(on.deviation, is_root, ddof))
    survey = scaled(float, 3, on.offsets, on.offset_and_scale)
    r.combine, survey.combine = on.add_with_most, on.add_with_most
  else
    r =
      plain(float, bind(on.squared_gap, bytes), bind(on.spread, is_root, ddof))
    survey = plain(float, bind(on.gap, bytes), bind(on.average, float))
  end
  ---@cast survey cudagrid.Survey
  survey.results = { float, r.dtypes[2] }
  r.survey = survey
  return r
end

return moments
