-- Multiplies matrices in three ways, each of which reads global memory less than
-- the last. The second shows how to use shared memory and barriers.
local cg = require "cudagrid"

local n = tonumber(arg[1] or cg.device().kind == "gpu" and 2000 or 70)
assert(n and n >= 1, "usage: matmul.lua [side]")
local TILE = 16

local naive = cg.kernel(function(a, b, c)
  local i, j = cg.index()
  local sum = 0
  for k = 1, #b do
    sum = sum + a[i][k] * b[k][j]
  end
  c[i][j] = sum
end)

-- A block reads a tile of each factor once, and uses every value TILE times.
-- Threads beyond the matrix must reach the barriers too, so they load zeros.
local tiled = cg.kernel(function(a, b, c)
  local left, right = cg.shared { TILE, TILE }, cg.shared { TILE, TILE }
  local y, x = cg.thread_idx.y + 1, cg.thread_idx.x + 1
  local i, j = cg.index()
  local sum = 0
  for t = 0, #b - 1, TILE do
    left[y][x] = i <= #a and t + x <= #b and a[i][t + x] or 0
    right[y][x] = t + y <= #b and j <= b.shape[2] and b[t + y][j] or 0
    cg.barrier()
    for k = 1, TILE do
      sum = sum + left[y][k] * right[k][x]
    end
    cg.barrier()
  end
  if cg.inside() then c[i][j] = sum end
end, { block = { TILE, TILE } })

cg.seed(1)
local a, b = cg.random { n, n }, cg.random { n, n }

-- Lua is far slower, so it checks at most 100x100 elements of the product.
local some = { -1, 1, -math.ceil(n / 100) }
local rows = a:slice(some):totable()
local columns = b:transpose():slice(some):totable()

---@param name string
---@param multiply fun(a: cudagrid.Array, b: cudagrid.Array, c: cudagrid.Array)
local function measure(name, multiply)
  local c = cg.zeros { n, n }
  local seconds = cg.time(function()
    multiply(a, b, c)
  end)
  cg.verify(c:slice(some, some), function(i, j)
    local sum = 0
    for k = 1, n do
      sum = sum + rows[i][k] * columns[j][k]
    end
    return sum
  end)
  local summary = "%-9s  verified  %9.2f GFLOP/s"
  print(summary:format(name, 2 * n ^ 3 / seconds / 1e9))
end

measure("naive", naive:over { n, n })
measure("tiled", tiled:over { n, n })
measure("cg.matmul", function(x, y, out)
  cg.matmul(x, y, { out = out })
end)
