-- Attention, softmax(q k^T / sqrt(d)) v, in tiles. A block takes some queries and goes
-- through the keys with a running softmax, so the scores never reach memory.
local cg = require "cudagrid"

local QUERIES, KEYS = 128, 64

---@param D integer The size of a head.
local function kernel_for(D)
  local scale = 1 / math.sqrt(D) / math.log(2) -- so that 2^x serves for e^x
  return cg.kernel(function(q, k, v, out)
    local head, first = cg.block_idx.y + 1, QUERIES * cg.block_idx.x + 1
    local queries = cg.load_tile(q, { head, first, 1 }, { QUERIES, D })
    local peak = cg.tile({ QUERIES, 1 }, -math.huge) -- the greatest score so far
    local weight, sum = cg.tile({ QUERIES, 1 }, 0), cg.tile({ QUERIES, D }, 0)
    for at = 1, k.shape[2], KEYS do
      local keys = cg.load_tile(k, { head, at, 1 }, { KEYS, D })
      local values = cg.load_tile(v, { head, at, 1 }, { KEYS, D })
      local scores = cg.matmul(queries, keys:transpose())
      local left = k.shape[2] - at + 1
      if left < KEYS then -- The keys past the end must get no weight.
        scores = scores:map(function(x, _, j)
          return j <= left and x or -math.huge
        end)
      end
      local new = cg.maximum(peak, scores:max(2) * scale)
      local shares = cg.rough_exp2(scores * scale - new)
      local decay = cg.rough_exp2(peak - new)
      peak, weight = new, weight * decay + shares:sum(2)
      sum = cg.matmul(shares:astype(v.dtype), values, sum * decay)
    end
    cg.store_tile(out, { head, first, 1 }, sum * (1 / weight))
  end, { block = 256, stages = 2, registers = 128 }) -- so that two blocks run at once
end

local kernels = {}

---The arrays have the shape heads x tokens x D, and D is a power of two.
local function attend(q, k, v, out)
  local D, grid = q.shape[3], { math.ceil(q.shape[2] / QUERIES), #q }
  kernels[D] = kernels[D] or kernel_for(D)
  kernels[D]:with { grid = grid }(q, k, v, out)
end
if ... == "examples.attention" then return attend end -- for `require`

local n = tonumber(arg[1] or cg.device().kind == "gpu" and 3000 or 150)
assert(n and n >= 1, "usage: attention.lua [tokens]")
cg.seed(1)
local shape = { 2, n, 64 }
local q, k = cg.normal(shape, "bf16"), cg.normal(shape, "bf16")
local v, out = cg.normal(shape, "bf16"), cg.empty(shape)
attend(q, k, v, out)
local scores = cg.matmul(q:astype "f32", k:swap_axes(2, 3)) / math.sqrt(64)
cg.verify(out, cg.matmul(scores:softmax(3), v), { rtol = 0, atol = 0.005 })
print(("attention over %s: verified"):format(tostring(q.shape)))
