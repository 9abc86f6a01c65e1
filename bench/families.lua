-- The families of operations that make, move, scatter, reduce and multiply, beside CuPy's
-- and PyTorch's, which families.py times.
local cg = require "cudagrid"
local measure = require "measure"

local N, SIDE = 2 ^ 26, 8192
local TABLE, ROWS, HALF = { 50257, 768 }, { 65536, 768 }, { SIDE, SIDE / 2 }
local HEADS, INSIDE = { 8, 12, 1024, 64 }, { 8, 1024, 12, 64 }
local random = cg.random

---@return cudagrid.Array
local function square()
  return random { SIDE, SIDE }
end

---@return cudagrid.Array
local function crosswise()
  return square():transpose()
end

---@param shape integer|integer[]
---@param last integer
---@return cudagrid.Array
local function indices(shape, last)
  return random(shape, { dtype = "i64", min = 1, max = last })
end

-- These are the cases that are not one call.
local OTHERS = {
  flip = function(a, axis)
    return a:flip(axis):copy()
  end,
  windows = function(a, size, axis)
    return a:windows(size, axis):mean(-1)
  end,
}

-- stylua: ignore
measure.beside_peers("families.py", OTHERS, {
  { "tril.matrix", function() return square() end },
  { "tril.transposed", function() return crosswise() end },
  { "tile.matrix", function() return random { SIDE / 4, SIDE / 4 }, { 4, 4 } end },
  { "repeated.rows", function() return random { SIDE / 4, SIDE }, 4, 1 end },
  { "repeated.elements", function() return random { SIDE, SIDE / 4 }, 4, 2 end },
  { "roll.matrix", function() return square(), { 3, 5 }, { 1, 2 } end },
  { "roll.transposed", function() return crosswise(), 5, 2 end },
  { "pad.constant", function() return square(), 3 end },
  { "pad.reflect", function() return square(), 3, "reflect" end },
  { "pad.transposed", function() return crosswise(), 3, "edge" end },
  { "stack.first_axis", function() return { square(), square() } end },
  { "stack.last_axis", function() return { square(), square(), square() }, -1 end },
  { "meshgrid.vectors", function() return random(SIDE), random(SIDE) end },
  { "flip.columns", function() return square(), 2 end },
  { "windows.mean_of_8", function() return square(), 8, 2 end },
  { "windows.down_columns", function() return square(), 8, 1 end },
  { "take.rows", function() return random(TABLE), indices(65536, 50257), 1 end },
  { "take_along.rows", function() return square(), indices(HALF, SIDE), 2 end },
  { "take_along.transposed", function() return crosswise(), indices(HALF, SIDE), 2 end },
  { "put.many", function() return random(N), indices(N / 2, N), random(N / 2) end, 3 },
  { "put.few", function() return random(16), indices(N / 2, 16), random(N / 2) end, 3 },
  { "put.sparse", function() return random(4 * N), indices(N / 16, 4 * N), random(N / 16) end, 3 },
  { "put.rows", function() return random(TABLE), indices(65536, 50257), random(ROWS), 1 end, 3 },
  { "put.columns", function() return square(), indices(SIDE / 2, SIDE), random(HALF), 2 end, 3 },
  { "add_at.many", function() return random(N), indices(N / 2, N), random(N / 2) end },
  { "add_at.few", function() return random(16), indices(N / 8, 16), random(N / 8) end },
  { "add_at.few_of_many", function() return random(N), indices(N / 8, 16), random(N / 8) end },
  { "add_at.rows", function() return random(TABLE), indices(65536, 50257), random(ROWS), 1 end },
  { "add_at.columns", function() return square(), indices(SIDE / 2, SIDE), random(HALF), 2 end },
  { "bincount.few", function() return indices(N, 16) end },
  { "bincount.of_10000", function() return indices(N, 10000) end },
  { "bincount.many", function() return indices(N, 2 ^ 22) end },
  { "bincount.weights", function() return indices(N, 256), { weights = random(N) } end },
  { "bincount.spaced", function() return indices(N, 1000):slice { 1, -1, 2 } end },
  { "var.all", function() return square(), { keepdims = true, ddof = 1 } end },
  { "var.rows", function() return square(), 2, { ddof = 1 } end },
  { "var.columns", function() return square(), 1, { ddof = 1 } end },
  { "prod.rows", function() return square(), 2 end },
  { "count_nonzero.rows", function() return square(), 2 end },
  { "diff.rows", function() return square() end },
  { "diff.transposed", function() return crosswise() end },
  { "logsumexp.rows", function() return square(), 2 end },
  { "logsumexp.columns", function() return square(), 1 end },
  { "softmax.rows", function() return square(), 2 end },
  { "softmax.long_rows", function() return random { 1024, 50257 }, 2 end },
  { "softmax.columns", function() return square(), 1 end },
  { "einsum.attention", function() return "bhid,bhjd->bhij", random(HEADS), random(HEADS) end },
  { "einsum.heads_inside",
    function() return "bihd,bjhd->bhij", random(INSIDE), random(INSIDE) end },
  { "einsum.dots", function() return "ij,ij->i", square(), square() end },
  { "einsum.chain", function() return "ij,jk,k->i", square(), square(), random(SIDE) end },
  { "tensordot.two_axes", function() return random { 4096, 64, 64 }, random { 64, 64, 4096 } end },
  { "tensordot.crossed",
    function()
      return random { 64, 4096, 64 }, random { 64, 64, 4096 }, { { 1, 3 }, { 2, 1 } }
    end },
  { "outer.vectors", function() return random(SIDE), random(SIDE) end },
  { "cross.rows", function() return random { N / 4, 3 }, random { N / 4, 3 } end },
  { "cross.columns", function() return random { 3, N / 4 }, random { 3, N / 4 }, 1 end },
  { "correlate.3x3", function() return square(), random { 3, 3 } end },
  { "correlate.11x11", function() return random { SIDE / 2, SIDE / 2 }, random { 11, 11 } end },
  { "correlate.transposed", function() return crosswise(), random { 5, 5 } end },
  { "correlate.vector", function() return random(N), random(15) end },
  { "correlate.3x3x3", function() return random { 256, 256, 256 }, random { 3, 3, 3 } end },
  { "asinh.matrix", function() return square() end },
  { "logaddexp.transposed", function() return square(), crosswise() end },
})
