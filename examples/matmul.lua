-- Multiplies matrices in several ways, each of which reads global memory less than the
-- last. The second shows how to use shared memory and barriers. The third leaves those to
-- the compiler, which also gives it the tensor cores.
local cg = require "cudagrid"

local n = tonumber(arg[1] or cg.device().kind == "gpu" and 2000 or 70)
assert(n and n >= 1, "usage: matmul.lua [side]")
local SIDE = 16

local naive = cg.kernel(function(a, b, c)
  local i, j = cg.index()
  local sum = 0
  for k = 1, #b do
    sum = sum + a[i][k] * b[k][j]
  end
  c[i][j] = sum
end)

-- A block reads a square of each factor once, and uses every value SIDE times.
-- Threads beyond the matrix must reach the barriers too, so they load zeros.
local shared = cg.kernel(function(a, b, c)
  local left, right = cg.shared { SIDE, SIDE }, cg.shared { SIDE, SIDE }
  local y, x = cg.thread_idx.y + 1, cg.thread_idx.x + 1
  local i, j = cg.index()
  local sum = 0
  for t = 0, #b - 1, SIDE do
    left[y][x] = i <= #a and t + x <= #b and a[i][t + x] or 0
    right[y][x] = t + y <= #b and j <= b.shape[2] and b[t + y][j] or 0
    cg.barrier()
    for k = 1, SIDE do
      sum = sum + left[y][k] * right[k][x]
    end
    cg.barrier()
  end
  if cg.inside() then c[i][j] = sum end
end, { block = { SIDE, SIDE } })

-- This is the same method, written for a whole block at once.
local tiles = cg.kernel(function(a, b, c)
  local i, j = 128 * cg.block_idx.y + 1, 128 * cg.block_idx.x + 1
  local sum = cg.tile({ 128, 128 }, 0)
  for k = 1, #b, 32 do
    local left = cg.load_tile(a, { i, k }, { 128, 32 })
    sum = cg.matmul(left, cg.load_tile(b, { k, j }, { 32, 128 }), sum)
  end
  cg.store_tile(c, { i, j }, sum)
end, { block = 256 })

-- The elements are drawn in bf16, so that the last way can multiply the same numbers.
cg.seed(1)
local a16, b16 = cg.random({ n, n }, "bf16"), cg.random({ n, n }, "bf16")
local a, b = a16:astype "f32", b16:astype "f32"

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
  local summary = "%-10s  verified  %9.2f GFLOP/s"
  print(summary:format(name, 2 * n ^ 3 / seconds / 1e9))
end

measure("naive", naive:over { n, n })
measure("shared", shared:over { n, n })
local by_tiles =
  tiles:with { grid = { math.ceil(n / 128), math.ceil(n / 128) } }
measure("tiles", by_tiles)
measure("cg.matmul", function(x, y, out)
  cg.matmul(x, y, { out = out })
end)
measure("bf16 tiles", function(_, _, out)
  by_tiles(a16, b16, out)
end)
