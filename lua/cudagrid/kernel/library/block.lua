-- cg.warp_sum and the block operations, in the kernel language.
--
-- Each warp leaves its total in shared memory, and the block's first thread combines those
-- between two barriers. It leaves its results in another array than it reads. So a thread
-- that runs ahead into the next trip of a loop overwrites nothing that others still need.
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
  local totals, sums = cg.shared(MOST_WARPS, DTYPE), cg.shared(MOST_WARPS, DTYPE)
  local id, threads = lanewise.place()
  local own, before = lanewise.scan(add, cg.shuffle_up, x), cg.idiv(id, WARP)
  if id % WARP == WARP - 1 then totals[before + 1] = own end
  cg.barrier()
  if id == 0 then
    local sum = cg.cast(-0.0, DTYPE) -- Adding this changes nothing, not even a -0.
    for w = 1, cg.idiv(threads - 1, WARP) do
      sum = sum + totals[w]
      sums[w] = sum
    end
  end
  cg.barrier()
  return cg.cast(before > 0 and sums[before] + own or own, DTYPE)
end

return block
