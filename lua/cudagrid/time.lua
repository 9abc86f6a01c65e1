local core = require "cudagrid.core"

local BUDGET = 0.05 -- seconds to spend on the runs, within these counts
local FEWEST, MOST = 3, 101

---The median seconds that the device takes over `f`. The runs are queued back
---to back, so that the time to launch one hides behind the one before.
---@param f function
---@return number
local function time(f, ...)
  if type(f) ~= "function" then
    core.raise("cg.time takes a function, got " .. core.describe(f))
  end
  core.nothing_more(...)
  f()
  local start = core.record()
  f()
  local estimate = math.max(core.record():since(start), 1e-9)
  local runs = math.max(FEWEST, math.min(MOST, math.floor(BUDGET / estimate)))
  local events, seconds = { [0] = core.record() }, {}
  for i = 1, runs do
    f()
    events[i] = core.record()
  end
  for i = 1, runs do
    seconds[i] = events[i]:since(events[i - 1])
  end
  table.sort(seconds)
  return seconds[math.ceil(runs / 2)]
end

return time
