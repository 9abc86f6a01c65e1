-- A tour of the basic steps: load PTX, allocate, find a grid from a shape, launch
-- and verify. The sizes are not multiples of a block, so the edges are tested.
local cg = require "cudagrid"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local here = arg[0]:match("^(.*)/") or "."
local vector = cg.load(here .. "/../ptx/vector.ptx")
local matrix = cg.load(here .. "/../ptx/matrix.ptx")

-- The inputs are functions of the indices, so Lua can recompute any cell.

---@param i integer
---@param j? integer
---@return number
local function f(i, j)
  return (i * 37 + (j or 0) * 11) % 101 / 50 - 1
end

---@param i integer
---@param j? integer
---@return number
local function g(i, j)
  return (i * 13 + (j or 0) * 29) % 97 / 48 - 1
end

---Launches and verifies once, then times the same launch.
---@param job { name: string, launch: any, args: any[], result: any, want: function, bytes?: number, flops?: number }
local function run(job)
  local function launch()
    job.launch(unpack(job.args))
  end
  launch()
  cg.verify(job.result, job.want)
  local seconds = cg.time(launch)
  print(
    ("%-10s  verified  %8.1f us  %8.2f %s"):format(
      job.name,
      seconds * 1e6,
      (job.flops or job.bytes) / seconds / 1e9,
      job.flops and "GFLOP/s" or "GB/s"
    )
  )
  print("  " .. tostring(job.launch.plan))
end

print(cg.device())

local large = cg.device().kind == "gpu" -- A GPU needs more work to be busy.
local n = large and 4000037 or 100003
local x, y, z = cg.from_function(n, f), cg.from_function(n, g), cg.empty(n)

run {
  name = "add_vector",
  launch = vector:kernel("add_vector"):over(z),
  args = { x, y, z, n },
  result = z,
  want = function(i)
    return f(i) + g(i)
  end,
  bytes = 3 * 4 * n,
}

run {
  name = "axpy",
  launch = vector:kernel("axpy"):over(y),
  args = { 0.5, x, y, n },
  result = y,
  want = function(i)
    return 0.5 * f(i) + g(i)
  end,
  bytes = 3 * 4 * n,
}

-- This kernel's shared memory suits one size of block, so the script names it.
local sum = vector:kernel("block_sum"):over(x, { block = 256 })
local sums = cg.empty(sum.plan.grid[1])

run {
  name = "block_sum",
  launch = sum,
  args = { x, sums, n },
  result = sums,
  want = function(block)
    local total = 0
    for i = 256 * (block - 1) + 1, math.min(256 * block, n) do
      total = total + f(i)
    end
    return total
  end,
  bytes = 4 * n,
}

local rows, columns = large and 2003 or 53, 1777
local a = cg.from_function({ rows, columns }, f)
local b = cg.from_function({ rows, columns }, g)
local c, t = cg.empty(a.shape), cg.empty { columns, rows }

run {
  name = "add_matrix",
  launch = matrix:kernel("add_matrix"):over(c),
  args = { a, b, c, rows, columns },
  result = c,
  want = function(i, j)
    return f(i, j) + g(i, j)
  end,
  bytes = 3 * 4 * a.size,
}

run {
  name = "transpose",
  launch = matrix:kernel("transpose"):over(a, { block = { 16, 16 } }),
  args = { a, t, rows, columns },
  result = t,
  want = function(i, j)
    return f(j, i)
  end,
  bytes = 2 * 4 * a.size,
}

local m, k, p = large and 403 or 37, 211, 389
local left, right = cg.from_function({ m, k }, f), cg.from_function({ k, p }, g)
local product, u, v = cg.empty { m, p }, left:totable(), right:totable()

run {
  name = "matmul",
  launch = matrix:kernel("matmul"):over(product, { block = { 16, 16 } }),
  args = { left, right, product, m, k, p },
  result = product,
  want = function(i, j)
    local total = 0
    for term = 1, k do
      total = total + u[i][term] * v[term][j]
    end
    return total
  end,
  flops = 2 * m * k * p,
}

local blur = cg.kernel(function(from, to)
  local i, j = cg.index()
  to[i][j] = (from[i][j] + from[i + 1][j] + from[i][j + 1]) / 3
end)
local inner = cg.empty { rows - 1, columns - 1 }

run {
  name = "blur (Lua)",
  launch = blur:over(inner),
  args = { a, inner },
  result = inner,
  want = function(i, j)
    return (f(i, j) + f(i + 1, j) + f(i, j + 1)) / 3
  end,
  bytes = 2 * 4 * inner.size,
}
