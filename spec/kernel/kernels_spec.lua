-- The kernels in ptx/, in checking mode, on sizes around a block's edges.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local T = support.suite(nil, true)
local TILE = { block = { 16, 16 } }
local vector, matrix = cg.load("ptx/vector.ptx"), cg.load("ptx/matrix.ptx")

-- Small whole numbers, so that every result is exact.
local function f(i, j)
  return (7 * i + 3 * (j or 0)) % 23 - 11
end

local function exactly(got, want)
  lu.assertTrue(cg.verify(got, want, { atol = 0 }))
end

function T.test_vectors()
  for _, n in ipairs { 0, 1, 255, 256, 257, 5003 } do
    local x, y = cg.from_function(n + 1, f):slice { 2, n + 1 }, cg.empty(n)
    vector:kernel("add_vector"):over(y)(x, x, y, n)
    vector:kernel("axpy"):over(y)(3, x, y, n)
    exactly(y, function(i)
      return 5 * f(i + 1)
    end)
    local sums, want = cg.empty(math.ceil(n / 256)), {}
    vector:kernel("block_sum"):over(x, { block = 256 })(x, sums, n)
    for i = 1, n do
      want[math.ceil(i / 256)] = (want[math.ceil(i / 256)] or 0) + f(i + 1)
    end
    exactly(sums, want)
  end
end

function T.test_matrices()
  for _, size in ipairs {
    { 1, 1, 1 },
    { 2, 64, 3 },
    { 16, 16, 16 },
    { 17, 33, 15 },
    { 5, 0, 5 },
    { 300, 7, 41 },
  } do
    local m, k, n = support.unpack(size)
    local a, b = cg.from_function({ m, k }, f), cg.from_function({ k, n }, f)
    local sum, t, product =
      cg.empty { m, k }, cg.empty { k, m }, cg.empty { m, n }
    matrix:kernel("add_matrix"):over(a)(a, a, sum, m, k)
    matrix:kernel("transpose"):over(a, TILE)(a, t, m, k)
    matrix:kernel("matmul"):over(product, TILE)(a, b, product, m, k, n)
    exactly(sum, function(i, j)
      return 2 * f(i, j)
    end)
    exactly(t, a:transpose())
    exactly(product, function(i, j)
      local total = 0
      for p = 1, k do
        total = total + f(i, p) * f(p, j)
      end
      return total
    end)
  end
end

function T.test_default_tolerance_passes_a_long_f32_sum()
  local random, k = support.generator(3), 4096
  local function noise()
    return random(2 ^ 20) / 2 ^ 19 - 1
  end
  local a, b, c =
    cg.from_function({ 48, k }, noise),
    cg.from_function({ k, 48 }, noise),
    cg.empty { 48, 48 }
  matrix:kernel("matmul"):over(c, TILE)(a, b, c, 48, k, 48)
  local u, v = a:totable(), b:transpose():totable()
  local want = cg.from_function(c.shape, function(i, j)
    local total = 0
    for p = 1, k do
      total = total + u[i][p] * v[j][p]
    end
    return total
  end, "f64")
  lu.assertTrue(cg.verify(c, want))
  c[7][9] = c[7][9] + 0.01
  lu.assertEquals(select(2, cg.compare(c, want)).count, 1)
end

return T
