-- The program of the two ranks that world.lua starts. Rank 0 prints a name and seconds on
-- each line. C has a communicator of its own in the same processes.
package.path = "bench/?.lua;" .. package.path
local baseline = require "baseline"
local cg = require "cudagrid"
local measure = require "measure"

local world = cg.world()
local id = world:broadcast(cg.from_bytes(baseline.unique_id(), nil, "u8"), 0)
baseline.link(id:bytes(), world.rank, world.size)

---Both ranks must run the contestants in one order, which that of a list is.
---@param name string
---@param times integer
---@param ours fun(): number
---@param c? fun(): number
local function report(name, times, ours, c)
  local function together(contestant)
    return contestant
      and function()
        world:barrier()
        return contestant() / times
      end
  end
  local seconds = measure.in_turn(21, { together(ours), together(c) })
  for i, who in ipairs(world.rank == 0 and { "ours", c and "c" } or {}) do
    print(("%s.%s %g"):format(name, who, seconds[i]))
  end
end

local function repeated(times, f, a)
  return function()
    for _ = 1, times do
      f(world, a)
    end
  end
end

for _, case in ipairs {
  { "small", 1, 50 },
  { "large", 2 ^ 24, 2 },
  { "queued", 1, 50 },
} do
  local name, count, times = case[1], case[2], case[3]
  -- The sums overflow, which takes them no longer.
  local a, to_the_end = cg.random(count), name ~= "queued"
  local timer = to_the_end and measure.until_done or measure.until_queued
  report(name, times, timer(repeated(times, world.all_reduce, a)), function()
    return baseline.all_reduces(a:address(), count, times, to_the_end)
  end)
end

report("barrier", 1000, measure.until_done(repeated(1000, world.barrier)))
local plate = cg.zeros { 8, 2 ^ 16 }
report(
  "halos",
  50,
  measure.until_queued(repeated(50, world.exchange_halos, plate))
)
