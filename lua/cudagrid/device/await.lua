-- cg.await, which lets a host's other tasks run while one waits for an event.
local core = require "cudagrid.core"

-- Lua 5.1 cannot yield across any C function, not even pcall. LuaJIT can, across some.
-- It tells where only through coroutine.isyieldable, since the C module is limited to
-- the functions of Lua 5.1.
local luajit = rawget(_G, "jit")
local strictly = _VERSION == "Lua 5.1" and not luajit
local yieldable = luajit and coroutine and coroutine.isyieldable

-- In seconds. Most event loops count whole milliseconds, and spin on a shorter sleep.
-- Each sleep is SHARE of the wait so far, so a long wait wakes less often.
local SHORTEST, LONGEST, SHARE = 0.001, 0.01, 1 / 16

---@param event cudagrid.Event
---@param sleep fun(seconds: number)
local function sleep_until(event, sleep)
  local start = core.public.clock()
  while not event:done() do
    local waited = core.public.clock() - start
    sleep(math.max(SHORTEST, math.min(waited * SHARE, LONGEST)))
  end
end

---Sleeps, or else yields the event, until it is done. Where it cannot yield, it blocks.
---@param event cudagrid.Event
---@param sleep? fun(seconds: number)
local function await(event, sleep, ...)
  local can = core.can_await(event, strictly) and (not yieldable or yieldable())
  if sleep ~= nil and type(sleep) ~= "function" then
    core.refuse(sleep, "argument #2", "a function that sleeps for some seconds")
  end
  core.nothing_more(...)
  -- Some hosts can switch tasks even under a C function. The work of another task would
  -- then become part of the fused function, so that must not sleep.
  if sleep and not core.is_fusing() then return sleep_until(event, sleep) end
  if sleep or not can then return event:sync() end
  while not event:done() do
    core.yield(event)
  end
end

return await
