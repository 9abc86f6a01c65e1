-- a:heatmap draws an array as text. The device shrinks it to cells first.
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"
local option = require "cudagrid.base.option"
local scale = require "cudagrid.picture.scale"

local cg = core.public

local RAMP = ".:-=+*#%@"
local UPPER_HALF, RESET = "\226\150\128", "\27[0m"
local LANES, SHARE = 256, 64 -- A cell gets a thread per SHARE elements, up to LANES.

local sum_cells = cg.kernel(function(a, parts)
  local row, column, lane = cg.index()
  local function span(cell, axis)
    local extent, cells = a.shape[axis], parts.shape[axis]
    local before = cg.idiv((cell - 1) * extent, cells)
    return before, math.max(cg.idiv(cell * extent, cells) - before, 1)
  end
  local top, height = span(row, 1)
  local left, width = span(column, 2)
  local sum, count = cg.f64(0), height * width
  for n = lane - 1, count - 1, parts.shape[3] do
    local y = cg.idiv(n, width)
    sum = sum + cg.f64(a[top + y + 1][left + n - y * width + 1]) / count
  end
  parts[row][column][lane] = sum
end)

---@param a cudagrid.Array A matrix.
---@param rows integer
---@param columns integer
---@return cudagrid.Array
local function means(a, rows, columns)
  local lanes = math.min(LANES, math.ceil(a.size / (rows * columns * SHARE)))
  local parts = cg.empty({ rows, columns, lanes }, "f64")
  sum_cells:over(parts)(a, parts)
  return parts:sum(3)
end

---How many cells fit. They keep the matrix's proportions, unless it is thin.
---@param shape integer[]
---@param width integer
---@param height integer
---@param per_line 1|2 Rows of cells in a line of text, which is two columns tall.
---@return integer rows, integer columns
local function fit(shape, width, height, per_line)
  local zoom = math.min(2, 2 * height / shape[1], width / shape[2])
  if zoom > 1 then zoom = math.floor(zoom) end
  local function cells(extent, factor, most)
    local fewest = math.min(extent, most, 8)
    return math.max(fewest, math.floor(extent * factor + 0.5))
  end
  return cells(shape[1], zoom * per_line / 2, height * per_line),
    cells(shape[2], zoom, width)
end

---@param level integer
---@return string
local function as_text(level)
  if level == scale.NAN then return "?" end
  local n = 1 + math.floor(level / scale.TOP * (#RAMP - 1) + 0.5)
  return RAMP:sub(n, n)
end

---@param upper integer
---@param lower? integer
---@return string
local function as_color(upper, lower)
  local front = ("\27[38;2;%d;%d;%dm"):format(scale.color(upper))
  local back = lower and ("\27[48;2;%d;%d;%dm"):format(scale.color(lower))
  return front .. (back or "") .. UPPER_HALF
end

---@param color boolean
---@param upper integer[]
---@param lower? integer[]
---@return string
local function line(color, upper, lower)
  local cells = {}
  for i, level in ipairs(upper) do
    cells[i] = color and as_color(level, lower and lower[i]) or as_text(level)
  end
  return table.concat(cells) .. (color and RESET or "")
end

---@param color boolean
---@param min number
---@param max number
---@param has_nan boolean
---@return string
local function legend(color, min, max, has_nan)
  local steps, nan = {}, { scale.NAN }
  for i = 1, #RAMP do
    steps[i] = math.floor(scale.TOP * (i - 1) / (#RAMP - 1))
  end
  return ("%g %s %g"):format(min + 0.0, line(color, steps, steps), max + 0.0)
    .. (has_nan and ", " .. line(color, nan, nan) .. " NaN" or "")
end

---@param a cudagrid.Array A matrix.
---@param options cudagrid.HeatmapOptions
---@return string
local function draw(a, options)
  local function size(key, default)
    return options[key] == nil and default
      or core.integer(options[key], key, 1, 1000)
  end
  local color = option.typed(options, "color", "boolean")
  if color == nil then color = core.shows_color() end
  local per_line = color and 2 or 1
  local width, height = size("width", 72), size("height", 24)
  local min, max = scale.ends(a, options)
  local cells = means(a, fit(a.shape, width, height, per_line))
  local levels = scale.levels(cells, min, max, scale.TOP, scale.NAN)
  local rows, lines = levels:totable(), {}
  for i = 1, #rows, per_line do
    lines[#lines + 1] = line(color, rows[i], rows[i + 1])
  end
  lines[#lines + 1] = legend(color, min, max, levels:max() == scale.NAN)
  return table.concat(lines, "\n")
end

---@param a cudagrid.Array
---@param options? cudagrid.HeatmapOptions
---@return string
return function(a, options, ...)
  core.is_live(a) -- raises for anything but an array
  if a.dtype:find "^c" then argument.refuse_complex "heatmap" end
  options = option.read(options, "min max width height color", ...)
  if a.size == 0 or a.rank < 1 or a.rank > 2 then
    core.refuse(
      a,
      "a heatmap's data",
      "a vector or a matrix that is not empty",
      a.rank > 2 and "; pick a plane, such as a[1]" or nil
    )
  end
  return scale.beside(a, function()
    return draw(a.rank == 1 and a:reshape { 1, -1 } or a, options)
  end)
end
