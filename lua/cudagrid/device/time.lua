-- cg.time, which times work on the device by events.
local core = require "cudagrid.core"

local BUDGET = 0.05 -- The seconds to spend on the timed runs.
local FEWEST, MOST = 3, 101 -- These bound the count of timed runs.
local TOGETHER = 11 -- Ranks must agree on the count, which their clocks would not.

local time = {}

---Checks the arguments of cg.time or cg.profile, which both run a function and wait for
---its work.
---@param name string
---@param f any
function time.check(name, f, ...)
  if type(f) ~= "function" and getmetatable(f) ~= "cudagrid.graph" then
    core.refuse(f, "the argument of " .. name, "a function")
  end
  core.nothing_more(...)
  if core.is_recording() then
    core.raise(name .. " waits, so it cannot be inside cg.record")
  end
end

---Gives the median seconds that the work of `f` takes, on any streams and devices. The
---runs are queued back to back, so that each is launched while the one before is
---running.
---@param f function|cudagrid.Graph
---@param prepare? function Runs before each run, and is not timed.
---@return number
function time.runs(f, prepare)
  local last = core.lap()
  local function run()
    if prepare then
      prepare()
      last = core.lap(last)
    end
    local start = last
    f()
    last = core.lap(start)
    return start, last
  end
  local meetings = core.meetings()
  local _, warm = run()
  run()
  local estimate = math.max(last:since(warm), 1e-9)
  local runs = math.max(FEWEST, math.min(MOST, math.floor(BUDGET / estimate)))
  if core.meetings() ~= meetings then runs = TOGETHER end
  local starts, ends, seconds = {}, {}, {}
  last = core.lap(last)
  for i = 1, runs do
    starts[i], ends[i] = run()
  end
  for i = 1, runs do
    seconds[i] = ends[i]:since(starts[i])
  end
  table.sort(seconds)
  return seconds[math.ceil(runs / 2)]
end

---This is cg.time.
---@param f function|cudagrid.Graph
---@return number
function time.median(f, ...)
  time.check("cg.time", f, ...)
  return time.runs(f)
end

return time
