-- Sorting, selection and running products beside CuPy's and PyTorch's, which order.py times.
local cg = require "cudagrid"
local measure = require "measure"

local N, SIDE = 2 ^ 26, 8192
local DOWN, QUARTILES = { descending = true }, { 0.25, 0.5, 0.75 }
local FEW = { dtype = "i32", max = 999 }
local random = cg.random

---@param shape integer|integer[]
---@param share number
---@return cudagrid.Array
local function mask(shape, share)
  return cg.less(random(shape), share)
end

---@param shape integer|integer[]
---@return cudagrid.Array
local function near_one(shape)
  return random(shape, { min = 0.999, max = 1.001 })
end

---@return cudagrid.Array
local function crosswise()
  return random({ SIDE, SIDE }):transpose()
end

---@param a cudagrid.Array
---@param shape integer|integer[] That of the mask.
---@return cudagrid.Array, cudagrid.Array, cudagrid.Array
local function with_values(a, shape)
  local chosen = mask(shape, 0.5)
  return a, chosen, a[chosen] + 1
end

-- These are the operations that are not functions of cg.
local OTHERS = {
  read = function(a, chosen)
    return a[chosen]
  end,
  write = function(a, chosen, x)
    a[chosen] = x
  end,
}

-- Each case has a key that begins with the operation's name, and makes its arguments.
-- stylua: ignore
measure.beside_peers("order.py", OTHERS, {
  { "topk.vector", function() return random(N), 100 end },
  { "topk.long_rows", function() return random { 256, 50257 }, 50 end },
  { "topk.one_row", function() return random(50257), 50 end },
  { "topk.rows_of_1000", function() return random { 65536, 1000 }, 16 end },
  { "topk.rows_of_64", function() return random { N / 64, 64 }, 8 end },
  { "topk.transposed", function() return crosswise(), 16 end },
  { "median.vector", function() return random(N), 1 end },
  { "median.long_rows", function() return random { SIDE, SIDE }, 2 end },
  { "median.rows_of_1000", function() return random { 65536, 1000 }, 2 end },
  { "median.transposed", function() return crosswise(), 2 end },
  { "quantile.vector", function() return random(N / 4), QUARTILES, 1 end },
  { "quantile.columns", function() return random { N / 64, 16 }, QUARTILES, 1 end },
  { "searchsorted.in_1000", function() return random(1000):sort(), random(N) end },
  { "searchsorted.in_2^24", function() return random(N / 4):sort(), random(N / 4) end },
  { "searchsorted.transposed", function() return random(2 ^ 20):sort(), crosswise() end },
  { "sort.descending", function() return random(N), DOWN end },
  { "sort.descending_rows", function() return random { 65536, 1000 }, DOWN end },
  { "sort.descending_transposed", function() return crosswise(), DOWN end },
  { "argsort.descending", function() return random(N), DOWN end },
  { "cumprod.vector", function() return near_one(4 * N) end },
  { "cumprod.odd_rows", function() return near_one { 16381, 16383 }, 2 end },
  { "cumprod.columns", function() return near_one { 16381, 16383 }, 1 end },
  { "read.mask_of_half", function() return random(N), mask(N, 0.5) end },
  { "read.mask_of_few", function() return random(N), mask(N, 0.01) end },
  { "read.mask_of_rows", function() return random { N / 64, 64 }, mask(N / 64, 0.5) end },
  { "read.mask_transposed", function() return crosswise(), mask({ SIDE, SIDE }, 0.5) end },
  { "write.mask_number", function() return random(N), mask(N, 0.5), 0 end },
  { "write.mask_of_half", function() return with_values(random(N), N) end },
  { "write.mask_of_rows", function() return with_values(random { N / 64, 64 }, N / 64) end },
  { "write.mask_transposed", function() return with_values(crosswise(), { SIDE, SIDE }) end },
  { "nonzero.half", function() return mask(N, 0.5) end },
  { "nonzero.few", function() return mask(N, 0.01) end },
  { "nonzero.matrix", function() return cg.floor(2 * random { SIDE, SIDE }) end },
  { "nonzero.transposed", function() return mask({ SIDE, SIDE }, 0.5):transpose() end },
  { "unique.many", function() return random(N), { inverse = false } end },
  { "unique.counts_of_few", function() return random(N, FEW), { counts = true } end },
  { "unique.inverse", function() return random(N) end },
  { "unique.transposed", function() return crosswise(), { inverse = false } end },
})
