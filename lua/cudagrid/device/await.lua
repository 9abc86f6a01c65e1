-- cg.await, which lets other coroutines run while one waits for an event.
local core = require "cudagrid.core"

-- Lua 5.1 cannot yield across any C function, not even pcall. LuaJIT can, across some.
-- It tells where only through coroutine.isyieldable, since the C module is limited to
-- the functions of Lua 5.1.
local luajit = rawget(_G, "jit")
local strictly = _VERSION == "Lua 5.1" and not luajit
local yieldable = luajit and coroutine and coroutine.isyieldable

---Yields the event until it is done. Where yielding is impossible, it blocks instead.
---@param event cudagrid.Event
local function await(event, ...)
  local can = core.can_await(event, strictly) and (not yieldable or yieldable())
  core.nothing_more(...)
  if not can then return event:sync() end
  while not event:done() do
    core.yield(event)
  end
end

return await
