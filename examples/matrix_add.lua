-- Covers a matrix with a grid of blocks, and shows why their counts round up.
local cg = require "cudagrid"

local usage = "usage: matrix_add.lua [rows] [columns], each at least 16"
local rows, columns = tonumber(arg[1] or 1000), tonumber(arg[2] or 777)
assert(rows and columns and rows >= 16 and columns >= 16, usage)
local BLOCK = { 16, 16 }

local add = cg.kernel(function(a, b, c)
  local i = cg.block_idx.y * cg.block_dim.y + cg.thread_idx.y + 1
  local j = cg.block_idx.x * cg.block_dim.x + cg.thread_idx.x + 1
  if i <= #c and j <= c.shape[2] then c[i][j] = a[i][j] + b[i][j] end
end)

---Adds two matrices of that shape, and compares the result with Lua's sums.
---@param shape integer[]
---@param launch cudagrid.Launcher
---@return boolean ok, cudagrid.Report report, cudagrid.Array sum
local function try(shape, launch)
  local a = cg.from_function(shape, function(i, j)
    return 3 * i + j
  end)
  local b, c = cg.full(shape, 0.5), cg.zeros(shape)
  print(launch.plan)
  launch(a, b, c)
  local ok, report = cg.compare(c, function(i, j)
    return 3 * i + j + 0.5
  end)
  return ok, report, c
end

-- `over` divides the shape by the block, with columns along x, and rounds up.
for _, shape in ipairs { { 1024, 1024 }, { rows, columns } } do
  assert(try(shape, add:over(shape, { block = BLOCK })))
  print("  verified")
end

-- A grid made by hand, rounded down, misses the last rows and columns.
local x, y = math.floor(columns / BLOCK[1]), math.floor(rows / BLOCK[2])
local short = add:with { grid = { x, y }, block = BLOCK }
local ok, report, c = try({ rows, columns }, short)
assert(report.count == rows * columns - x * BLOCK[1] * y * BLOCK[2])
print(ok and "  verified, as the block divides the shape" or report)
print("where nothing was written:")
print(cg.equal(c, 0):heatmap { height = 12, max = 0.05 })
