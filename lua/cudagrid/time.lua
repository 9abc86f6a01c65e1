local core = require "cudagrid.core"

local BUDGET = 0.05 -- seconds to spend on the runs, within these counts
local FEWEST, MOST = 3, 101

---The median seconds that the device takes over `f`. The runs are queued back
---to back, so that the time to launch one hides behind the one before.
---@param f function|cudagrid.Graph
---@return number
local function time(f, ...)
  if type(f) ~= "function" and getmetatable(f) ~= "cudagrid.graph" then
    core.raise("cg.time takes a function, got " .. core.describe(f))
  end
  core.nothing_more(...)
  if core.is_recording() then
    core.raise("cg.time waits, so it cannot be inside cg.record")
  end
  f()
  local start = core.public.event()
  f()
  local estimate = math.max(core.public.event():since(start), 1e-9)
  local runs = math.max(FEWEST, math.min(MOST, math.floor(BUDGET / estimate)))
  local events, seconds = { [0] = core.public.event() }, {}
  for i = 1, runs do
    f()
    events[i] = core.public.event()
  end
  for i = 1, runs do
    seconds[i] = events[i]:since(events[i - 1])
  end
  table.sort(seconds)
  return seconds[math.ceil(runs / 2)]
end

return time
