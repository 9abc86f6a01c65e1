-- cg.time, which times work on the device by events.
local core = require "cudagrid.core"

local BUDGET = 0.05 -- The seconds to spend on the timed runs.
local FEWEST, MOST = 3, 101 -- These bound the count of timed runs.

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
---@return number
function time.median(f, ...)
  time.check("cg.time", f, ...)
  local start = core.lap()
  f()
  start = core.lap(start)
  f()
  local finish = core.lap(start)
  local estimate = math.max(finish:since(start), 1e-9)
  local runs = math.max(FEWEST, math.min(MOST, math.floor(BUDGET / estimate)))
  local events, seconds = { [0] = core.lap(finish) }, {}
  for i = 1, runs do
    f()
    events[i] = core.lap(events[i - 1])
  end
  for i = 1, runs do
    seconds[i] = events[i]:since(events[i - 1])
  end
  table.sort(seconds)
  return seconds[math.ceil(runs / 2)]
end

return time
