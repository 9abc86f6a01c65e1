-- Work that is still to run when the next line does. The CPU device runs nothing
-- until it is waited for, and a GPU is kept busy for some milliseconds.
local cg = require "cudagrid"

local spin = cg.kernel [[function(a, x, turns)
  local waste = cg.f32(x)
  for _ = 1, turns do waste = waste * 0.999 + 1 end
  a[cg.index()] = waste >= 0 and x or 0
end]]

local slow = {}

-- Sets a vector to x, which must not be negative.
function slow.fill(a, x, milliseconds)
  local on_gpu = a.device.kind == "gpu"
  spin:over(a)(a, x, on_gpu and 400000 * (milliseconds or 5) or 1)
end

local scratch = {}

-- Holds up the current stream alone.
function slow.stall(milliseconds)
  local stream = cg.use(cg.device())
  cg.use(stream)
  scratch[stream] = scratch[stream] or cg.empty(1)
  slow.fill(scratch[stream], 0, milliseconds)
end

-- Calls f with a full collection at every turn.
function slow.collecting(f)
  local hook, mask, count = debug.gethook()
  debug.sethook(function()
    if debug.getinfo(2, "S").source:find("^@") then collectgarbage() end
  end, "l")
  local ok, why = pcall(f)
  debug.sethook(hook, mask, count)
  if not ok then error(why, 0) end
end

setmetatable(scratch, { __mode = "k" })
return slow
