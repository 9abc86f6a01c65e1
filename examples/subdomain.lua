-- Uses views to work on a rectangle of a matrix, and to reorder an array's axes.
local cg = require "cudagrid"

local n = tonumber(arg[1] or 128)
assert(n and n >= 1, "usage: subdomain.lua [side]")
local top, bottom = math.ceil(n / 8), math.ceil(n / 2)
local left, right = math.ceil(n / 4), math.ceil(n * 7 / 8)

-- The kernel need not know the rectangle, as a view has its own shape and strides.
local heat = cg.kernel(function(part, amount)
  local i, j = cg.index()
  part[i][j] = part[i][j] + amount
end)

---@param rows integer[]
---@param columns integer[]
---@return cudagrid.Array
local function heated(rows, columns)
  local field = cg.ones({ n, n }, "f64")
  local part = field:slice(rows, columns)
  heat:over(part)(part, 0.1)
  return field
end

---@param i integer
---@param j integer
---@return number
local function wanted(i, j)
  return i >= top and i <= bottom and j >= left and j <= right and 1.1 or 1
end

cg.verify(heated({ top, bottom }, { left, right }), wanted)
local summary = "rows %d to %d, columns %d to %d: verified"
print(summary:format(top, bottom, left, right))

-- CUDA's x comes first, but a shape has its rows first. Here is that mistake.
local ok, report = cg.compare(heated({ left, right }, { top, bottom }), wanted)
assert(ok or report.transposed)
print("with the two swapped: " .. tostring(report))

---@param x integer
---@param y integer
---@param t integer
---@return number
local function sample(x, y, t)
  return x + y / 1024 + 1024 * t
end

-- `permute` only relabels the axes, and `copy` then moves the data.
local stored = cg.from_function({ n, 20, 3 }, sample, "f64")
local frames = stored:permute(3, 2, 1):copy()
cg.verify(frames, function(t, y, x)
  return sample(x, y, t)
end)
local from, to = tostring(stored.shape), tostring(frames.shape)
print(("x, y, t of %s as t, y, x of %s: verified"):format(from, to))
