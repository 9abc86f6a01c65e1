-- cudagrid's own kernel for matrix products, which is written in tiles. The compiler gives
-- it the tensor cores, where the dtypes and the device have them.
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local prepare_ending = require "cudagrid.ops.skeleton.ending"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK, ceil = core.public, code.BLOCK, formula.ceil
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

-- Blocks go down bands of so many tiles, so that those which run together find each
-- other's factors in the cache.
local BAND = 8

-- The rows and columns that a block may compute, by the bytes of a sum. The largest is the
-- fastest, as long as every multiprocessor gets a block.
local TILES = {
  [4] = { { 128, 256 }, { 128, 128 }, { 128, 64 }, { 64, 32 } },
  [8] = { { 128, 128 }, { 64, 64 }, { 32, 32 } },
}

---@param M integer A block computes M x N elements, and takes K terms at a time.
---@param N integer
---@param K integer
---@param SUM string
---@param RESULT string
---@param TF32 boolean
---@param RUN integer
---@param finish function It takes each run of RUN results; see skeleton/ending.lua.
---@param a cudagrid.Array
---@param b cudagrid.Array
local function kernel(M, N, K, SUM, RESULT, TF32, RUN, finish, a, b, ...)
  local down = cg.idiv(a.shape[2] + M - 1, M)
  local across = cg.idiv(b.shape[3] + N - 1, N)
  local batch, place = kit.divide(cg.block_idx.x, kit.count(down * across))
  local band, rest = kit.divide(place, kit.count(BAND * across))
  local column, row =
    kit.divide(rest, kit.count(math.min(down - BAND * band, BAND)))
  local top, left = kit.count(BAND * band + row) * M, column * N
  local sums = cg.tile({ M, N }, 0, SUM)
  for k = 1, a.shape[3], K do
    local s = cg.load_tile(a, { batch + 1, top + 1, k }, { M, K })
    local t = cg.load_tile(b, { batch + 1, k, left + 1 }, { K, N })
    sums = cg.matmul(s, t, sums, { tf32 = TF32 })
  end
  -- By way of shared memory, neighbouring threads get neighbouring runs. The spare
  -- columns keep the rows in different banks.
  local results = cg.shared({ M, N + 8 }, RESULT)
  cg.store_tile(results, { 1, 1 }, sums:astype(RESULT))
  local at = cg.thread_idx.x * RUN
  while at < M * N do
    local i, j = kit.divide(at, N)
    local run = cg.load_vector(results, i + 1, j + 1, RUN)
    finish(batch, top + i, left + j, run, ...)
    at = at + BLOCK * RUN
  end
end

---Only aligned vectors of a narrow dtype can be copied ahead of time, and tensor cores
---take bytes only along the inner axis. So a factor that falls short is first copied, if
---several blocks read it. Booleans are always copied, as bytes.
---@param recipe cudagrid.Recipe
---@param v cudagrid.View
---@param inner 2|3 Its inner axis.
---@param across cudagrid.Size The outer extent of the other factor.
---@return cudagrid.View
local function arranged(recipe, v, inner, across)
  local size, name = dtype.size[v.dtype], v.dtype == "bool" and "u8" or v.dtype
  local is_turned = size == 1 and inner == 2 or size > 1 and v.strides[2] == 1
  local axes = is_turned and { 1, 3, 2 } or { 1, 2, 3 }
  local rows, width = view.select(v, axes), math.floor(view.WIDEST / size)
  local serves = size >= 4
    or rows.strides[3] == 1 and view.is_aligned(rows, width)
    or formula.at_most(across, TILES[4][1][2])
  if serves and name == v.dtype then return v end
  local shape = rows.shape
  local count = rows.strides[1] == 0 and 1 or shape[1] -- A broadcast factor is copied once.
  local room =
    recipe:new({ count, shape[2], ceil(shape[3], width) * width }, name)
  local own = { count, shape[2], shape[3] }
  local padded = copy.into(
    recipe,
    view.with(room, own, room.strides),
    view.with(rows, own, rows.strides)
  )
  return view.select(assert(view.broadcast(padded, shape)), axes)
end

---@class cudagrid.Multiplying
---@field sum string The dtype to compute in.
---@field result string The dtype that each sum is rounded to.
---@field tf32 boolean

---@param device cudagrid.Device
---@param how cudagrid.Multiplying
---@param shape cudagrid.Size[] The batch, the rows and the columns of the result.
---@return integer rows, integer columns, cudagrid.Size blocks
local function choose_tile(device, how, shape)
  local enough, M, N, blocks = math.ceil(0.7 * device.limits.multiprocessors)
  for _, tile in ipairs(TILES[dtype.size[how.sum]]) do
    M, N = tile[1], tile[2]
    blocks = shape[1] * ceil(shape[2], M) * ceil(shape[3], N)
    local suits = M * (N + 8) * dtype.size[how.result] <= device.limits.shared
      and formula.less(M / 2, shape[2])
      and formula.less(N / 2, shape[3])
      and formula.at_most(enough, blocks)
    if suits then break end
  end
  return M, N, blocks
end

---How many terms a block takes at a time. Tensor cores do best with rows of 128 bytes.
---@param how cudagrid.Multiplying
---@param size integer The bytes of an element of the wider factor.
---@return integer
local function choose_depth(how, size)
  if size == 1 and how.sum == "i32" then return 128 end
  if size <= 2 and how.sum == "f32" then return 64 end
  return how.tf32 and 32 or 16
end

---@param recipe cudagrid.Recipe
---@param how cudagrid.Multiplying
---@param a cudagrid.View Both a and b are batches of matrices.
---@param b cudagrid.View
---@param ending cudagrid.Ending What becomes of the results.
local function product(recipe, how, a, b, ending)
  local rows, columns, device = a.shape[2], b.shape[3], recipe.operands.device
  local M, N, blocks = choose_tile(device, how, { a.shape[1], rows, columns })
  local K =
    choose_depth(how, math.max(dtype.size[a.dtype], dtype.size[b.dtype]))
  local run = math.min(8, math.floor(view.WIDEST / dtype.size[how.result]))
  local finish, arguments = prepare_ending(ending, run, rows, columns)
  local f =
    code.bind(kernel, M, N, K, how.sum, how.result, how.tf32, run, finish)
  a, b = arranged(recipe, a, 3, columns), arranged(recipe, b, 2, rows)
  recipe:launch(f, BLOCK * blocks, a, b, unpack(arguments))
end

return product
