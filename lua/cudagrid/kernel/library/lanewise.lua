-- How the lanes of a warp combine their values. All of this is in the kernel language.
local core = require "cudagrid.core"

local cg = core.public
local lanewise = {}

local WARP, MOST_THREADS = 32, 1024

---Gives the thread's number in its block, from 0, and the block's count of threads. Each
---run of 32 such numbers is a warp.
---@return integer, integer
function lanewise.place()
  local index, extent = cg.thread_idx, cg.block_dim
  local id = (index.z * extent.y + index.y) * extent.x + index.x
  local threads = extent.x * extent.y * extent.z
  -- The limits change nothing, but save the checks of indices that are made from these.
  return math.min(id, MOST_THREADS - 1), math.min(threads, MOST_THREADS)
end

---Passes x through meet(x, HALF), for each HALF of 16, 8 and so on down to LAST.
---@param meet fun(x: any, HALF: integer): any Combines x with that of the lane HALF away.
---@param LAST integer
---@param x any
---@return any
function lanewise.butterfly(meet, LAST, x)
  if LAST >= WARP then return x end
  return (meet(lanewise.butterfly(meet, 2 * LAST, x), LAST))
end

---Gives the combination of all the lanes' numbers. If the block's size is no multiple of
---32, only the first lane of each warp is sure to get it.
---@param combine fun(a: number, b: number): number
---@param x number
---@return number
function lanewise.fold(combine, x)
  local id, threads = lanewise.place()
  local function meet(own, HALF)
    local both = combine(own, cg.shuffle_xor(own, HALF))
    return (threads % WARP == 0 or id + HALF < threads) and both or own
  end
  return lanewise.butterfly(meet, 1, x)
end

---Gives the sum of `value` over the lanes up to this one.
---@param join fun(a: any, b: any): any
---@param shuffle_up fun(value: any, distance: integer): any
---@param value any
---@return any
function lanewise.scan(join, shuffle_up, value)
  local lane, sum = lanewise.place() % WARP, value
  for _, distance in ipairs { 1, 2, 4, 8, 16 } do
    local below = shuffle_up(sum, distance)
    if lane >= distance then sum = join(below, sum) end
  end
  return sum
end

return lanewise
