-- A picture's scale turns values into one-byte levels, and levels into colours.
local core = require "cudagrid.core"
local option = require "cudagrid.base.option"

local cg = core.public
local TOP, NAN = 254, 255 -- the level of the greatest value, and that of NaN
local scale = { TOP = TOP, NAN = NAN }

---@alias cudagrid.Stops integer[][] Colours as red, green and blue, evenly spaced.

-- In `default` and `heat`, each colour is lighter than the last, so the order shows without the hues.
---@type table<string, cudagrid.Stops>
scale.COLORMAPS = {
  default = {
    { 20, 10, 60 },
    { 50, 80, 150 },
    { 30, 150, 150 },
    { 120, 205, 90 },
    { 255, 240, 80 },
  },
  heat = { { 0, 0, 0 }, { 170, 20, 20 }, { 255, 170, 0 }, { 255, 255, 255 } },
  diverging = { { 30, 70, 170 }, { 245, 245, 245 }, { 160, 50, 10 } },
}

---@param level integer
---@param stops? cudagrid.Stops
---@return integer red, integer green, integer blue
function scale.color(level, stops)
  if level == NAN then return 255, 0, 90 end
  stops = stops or scale.COLORMAPS.default
  local place = level / TOP * (#stops - 1)
  local stop = math.min(math.floor(place), #stops - 2)
  local from, to = stops[stop + 1], stops[stop + 2]
  local function mix(i)
    return math.floor(from[i] + (place - stop) * (to[i] - from[i]) + 0.5)
  end
  return mix(1), mix(2), mix(3)
end

local greatest_finite = cg.reduction {
  map = function(x, sign)
    local value = sign * cg.f64(x)
    return math.abs(value) < math.huge and value or -math.huge
  end,
  combine = function(a, b)
    return math.max(a, b)
  end,
  identity = -math.huge,
}

---The scale's ends: from the options, else `low` and `high`, else the array.
---@param a cudagrid.Array
---@param options cudagrid.ScaleOptions
---@param low? number
---@param high? number
---@return number min, number max
function scale.ends(a, options, low, high)
  local min, max = option.finite(options, "min"), option.finite(options, "max")
  if min and max and min > max then option.refuse_range(min, max) end
  low = min or low or -greatest_finite(a, cg.f64(-1))
  high = max or high or greatest_finite(a, cg.f64(1))
  if low < high then return low, high end
  -- Either no element lies beyond a given end, or they are all the same.
  local given = min or max
  if given then return given, max or given end
  if low > high or low == 0 then return 0, 1 end
  return math.min(low, 0), math.max(low, 0)
end

local level_of = cg.elementwise(function(x, min, max, top, nan)
  local value = cg.f64(x)
  if value ~= value then return nan end
  if value <= min then return 0 end
  if value >= max then return top end
  local half = max - min < math.huge and 1 or 0.5
  local part = (half * value - half * min) / (half * max - half * min)
  return cg.round(top * part)
end, { dtype = "u8" })

---Levels from 0 to `top`, as u8.
---@param a cudagrid.Array
---@param min number
---@param max number
---@param top integer
---@param nan integer The level of NaN.
---@return cudagrid.Array
function scale.levels(a, min, max, top, nan)
  return level_of(a, cg.f64(min), cg.f64(max), cg.f64(top), cg.f64(nan))
end

---Calls f with the array's device current, since operations need that.
---@generic T
---@param a cudagrid.Array
---@param f fun(): T
---@return T
function scale.beside(a, f)
  if a.device == cg.device() then return f() end
  local previous = cg.use(a.device)
  local ok, result = pcall(f)
  cg.use(previous)
  if not ok then error(result, 0) end
  return result
end

return scale
