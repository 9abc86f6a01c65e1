-- Chooses how a kernel's threads are spread over its tiles, and which instructions
-- multiply them.
--
-- One pattern serves every tile of a kernel: it repeats over a larger tile, and threads
-- that fall outside a smaller one hold copies. So tiles always agree on who holds an
-- element, and operators, broadcasting and loops never move data between threads. The
-- pattern is the one that the largest product needs, or else the best for memory.
local layout = require "cudagrid.compiler.tile.layout"
local types = require "cudagrid.compiler.types"

local ROW, LANE_BITS = layout.ROW, layout.LANE_BITS

---A form of mma.sync. Each has 8 columns.
---@class cudagrid.Mma
---@field sm integer The first architecture that has it.
---@field rows integer
---@field words integer How many registers a thread gives it for each column.
---@field form string

---The forms for factors of each kind, with the best first.
---@type table<string, cudagrid.Mma[]>
local MMA = {
  f16 = {
    {
      sm = 80,
      rows = 16,
      words = 2,
      form = "m16n8k16.row.col.f32.f16.f16.f32",
    },
    { sm = 75, rows = 16, words = 1, form = "m16n8k8.row.col.f32.f16.f16.f32" },
  },
  bf16 = {
    {
      sm = 80,
      rows = 16,
      words = 2,
      form = "m16n8k16.row.col.f32.bf16.bf16.f32",
    },
    {
      sm = 80,
      rows = 16,
      words = 1,
      form = "m16n8k8.row.col.f32.bf16.bf16.f32",
    },
  },
  tf32 = {
    {
      sm = 80,
      rows = 16,
      words = 2,
      form = "m16n8k8.row.col.f32.tf32.tf32.f32",
    },
  },
  f64 = {
    { sm = 90, rows = 16, words = 2, form = "m16n8k8.row.col.f64.f64.f64.f64" },
    { sm = 80, rows = 8, words = 1, form = "m8n8k4.row.col.f64.f64.f64.f64" },
  },
  bytes = {
    { sm = 80, rows = 16, words = 2, form = "m16n8k32.row.col.s32.A.B.s32" },
    { sm = 75, rows = 8, words = 1, form = "m8n8k16.row.col.s32.A.B.s32" },
  },
}

local SUMS =
  { f16 = "f32", bf16 = "f32", tf32 = "f32", f64 = "f64", bytes = "i32" }
local KINDS = { i8 = "bytes", u8 = "bytes" }

-- The lanes of a warp as the tensor cores want them, and as suits plain arithmetic, where
-- a thread has squares of 4x4 and so reads both factors by vectors.
local TENSOR_LANES = { 2, 4, ROW, 2 * ROW, 4 * ROW }
local PLAIN_LANES = { 4, 8, 16, 4 * ROW, 8 * ROW }

local pattern = {}

---@param product cudagrid.Node
---@param sm integer
---@return cudagrid.Mma?
function pattern.mma(product, sm)
  local a, b = product.args[1].type, product.args[2].type
  local function kind(dtype)
    return dtype == "f32" and product.tf32 and "tf32" or KINDS[dtype] or dtype
  end
  local name = kind(a.dtype)
  local suits = name == kind(b.dtype) and SUMS[name] == product.type.dtype
  if not suits or a.rows < 16 or b.columns < 8 then return nil end
  local per_word = math.ceil(4 / types.dtypes[a.dtype].size)
  for _, mma in ipairs(MMA[name]) do
    local depth = math.max(8, 4 * per_word * mma.words)
    if sm >= mma.sm and a.columns >= depth then return mma end
  end
end

---Whether four warps together can take a product, by wgmma.
---@param product cudagrid.Node
---@param mma? cudagrid.Mma
---@return boolean?
function pattern.suits_warpgroups(product, mma)
  local type = product.type
  return mma
    and mma.form:find("k16.*f16")
    and type.rows >= 64
    and type.columns >= 16
end

---Spreads the warps over a product. Each halving goes to the axis of which a warp has
---more, since a square needs the fewest reads. But with `by_rows`, warps keep whole rows
---for as long as they can, so that a left factor can stay in their registers.
---@param lanes number[]
---@param bits integer
---@param type cudagrid.Type
---@param by_rows boolean
---@return number[]
local function spread_warps(lanes, bits, type, by_rows)
  local threads = { lanes[1], lanes[2], lanes[3], lanes[4], lanes[5] }
  local down, across = 16, lanes == TENSOR_LANES and 8 or 32
  local rows, columns = type.rows, type.columns
  for bit = LANE_BITS + 1, bits do
    local prefers_rows = by_rows or rows >= columns or across >= type.columns
    if prefers_rows and down < type.rows or across >= type.columns then
      threads[bit], down, rows = down * ROW, 2 * down, rows / 2
    else
      threads[bit], across, columns = across, 2 * across, columns / 2
    end
  end
  return threads
end

---A warpgroup takes 64 rows at a time, of at least 64 neighbouring columns.
---@param bits integer
---@param type cudagrid.Type
---@return number[]
local function spread_warpgroups(bits, type)
  local threads = spread_warps(TENSOR_LANES, LANE_BITS, type, true)
  local down, across = 16, type.columns / 2
  for bit = LANE_BITS + 1, bits do
    if down < type.rows or across < 64 then
      threads[bit], down = down * ROW, 2 * down
    else
      threads[bit], across = across, across / 2
    end
  end
  return threads
end

---With no product, threads stand along rows, in whatever way leaves each the fewest cells.
---Among equals, the longest vectors and then the longest rows are best.
---@param bits integer
---@param held cudagrid.Type[]
---@return number[]
local function spread_for_memory(bits, held)
  local best, fewest, size = {}, math.huge, 8
  for _, type in ipairs(held) do
    size = math.min(size, types.dtypes[type.dtype].size)
  end
  for shorter = 0, 4 do
    local run = math.max(1, 16 / math.max(size, 2) / 2 ^ shorter)
    for across = bits, 0, -1 do
      local threads, cells = layout.by_rows(bits, run, run * 2 ^ across), 0
      for _, type in ipairs(held) do
        -- A few cells cost nothing, so small tiles must not spoil the pattern for large ones.
        local count = layout.count(threads, type.rows, type.columns)
        cells = cells + math.max(count, 8) ^ 2
      end
      if cells < fewest then
        best, fewest = threads, cells
      end
    end
  end
  return best
end

---@param plan cudagrid.TilePlan
---@param signature cudagrid.Signature
---@param bits integer How many bits a thread's number has.
---@return "wgmma"|"mma"|"plain"|"rows" style, number[] threads
function pattern.choose(plan, signature, bits)
  local largest, most, by_rows = nil, 0, false
  for _, product in ipairs(plan.products) do
    local mma, type = pattern.mma(product, signature.sm), product.type
    local size = type.rows * type.columns * (mma and ROW ^ 2 or 1)
    by_rows = by_rows or mma ~= nil and not plan.buffered[product.args[1]]
    if size > most then
      largest, most = product, size
    end
  end
  if not largest then return "rows", spread_for_memory(bits, plan.held) end
  local mma, type = pattern.mma(largest, signature.sm), largest.type
  if
    signature.warpgroups
    and bits >= LANE_BITS + 2
    and pattern.suits_warpgroups(largest, mma)
  then
    return "wgmma", spread_warpgroups(bits, type)
  elseif mma then
    return "mma", spread_warps(TENSOR_LANES, bits, type, by_rows)
  end
  return "plain", spread_warps(PLAIN_LANES, bits, type, false)
end

return pattern
