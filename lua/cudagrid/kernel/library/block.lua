-- cg.warp_sum and the block operations, in the kernel language.
--
-- Each warp leaves its total in shared memory, where it is read only between two barriers.
-- So a thread that runs ahead into the next trip of a loop overwrites nothing that others
-- still need.
local core = require "cudagrid.core"
local lanewise = require "cudagrid.kernel.library.lanewise"

local cg = core.public
local block = {}

local WARP, MOST_WARPS = 32, 32

local function add(a, b)
  return a + b
end

-- Unlike math.min and math.max, these give NaN if either number is NaN.

local function lesser(a, b)
  return (a < b or a ~= a) and a or b
end

local function greater(a, b)
  return (a > b or a ~= a) and a or b
end

---Gives an argument as data, and the dtype in which it is combined. An i32 may hold 64 bits.
---@param NAME string
---@param x any
---@return number, string
local function operand(NAME, x, ...)
  if not core.in_kernel() then
    core.raise(NAME .. " only has a meaning inside cg.kernel")
  elseif type(x) ~= "number" or select("#", ...) > 0 then
    core.raise(NAME .. " takes one number")
  end
  local DTYPE = x.dtype == "i32" and "i64" or x.dtype
  return cg.cast(x, DTYPE), DTYPE
end

---The block's first thread combines the warps' totals, while the others cost nothing.
---@param combine fun(a: number, b: number): number
---@param x number
---@param DTYPE string
---@return number
local function fold(combine, x, DTYPE)
  local totals, result = cg.shared(MOST_WARPS, DTYPE), cg.shared(1, DTYPE)
  local id, threads = lanewise.place()
  local total = lanewise.fold(combine, x)
  if id % WARP == 0 then totals[cg.idiv(id, WARP) + 1] = total end
  cg.barrier()
  if id == 0 then
    for w = 2, cg.idiv(threads + WARP - 1, WARP) do
      total = combine(total, totals[w])
    end
    result[1] = total
  end
  cg.barrier()
  return result[1]
end

---@return number
function block.warp_sum(...)
  local sum = lanewise.fold(add, (operand("cg.warp_sum", ...)))
  local _, threads = lanewise.place()
  return threads % WARP == 0 and sum or cg.shuffle(sum, 0)
end

---@return number
function block.block_sum(...)
  return fold(add, operand("cg.block_sum", ...))
end

---@return number
function block.block_min(...)
  return fold(lesser, operand("cg.block_min", ...))
end

---@return number
function block.block_max(...)
  return fold(greater, operand("cg.block_max", ...))
end

---@return number
function block.block_scan(...)
  local x, DTYPE = operand("cg.block_scan", ...)
  local totals = cg.shared(MOST_WARPS, DTYPE)
  local id, threads = lanewise.place()
  local warp, own = cg.idiv(id, WARP), lanewise.scan(add, cg.shuffle_up, x)
  if id % WARP == WARP - 1 then totals[warp + 1] = own end
  cg.barrier()
  local before = cg.cast(-0.0, DTYPE) -- Adding this changes nothing, not even a -0.
  for w = 1, cg.idiv(threads - 1, WARP) do
    local more = before + totals[w] -- With no branch before them, the loads overlap.
    before = w <= warp and more or before
  end
  cg.barrier()
  return cg.cast(before + own, DTYPE)
end

return block
