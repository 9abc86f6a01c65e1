-- What a game and a server need: a frame in their own memory, and a wait that ends on time.
local cg = require "cudagrid"
local measure = require "measure"

local frame = measure.once(function()
  local figures = measure.peer("luajit", function()
    measure.output "MAKEFLAGS= make -j8 LUA=luajit all build/luajit/baseline.so"
    return measure.output "build/luajit/lua bench/frame.lua build/luajit"
  end)
  local ours, c, garbage = (figures or ""):match("(%S+)\t(%S+)\t(%S+)\n$")
  return {
    ours = tonumber(ours or ""),
    c = tonumber(c or ""),
    garbage = tonumber(garbage or ""),
  }
end)

measure.row("read_into, a frame of 1920x1080x4, ms", function()
  local row = frame()
  return {
    scale = 1e3,
    ours = row.ours,
    c = row.c,
    against = row.c,
    of = "C",
    most = 1.15,
  }
end)

measure.row("read_into, garbage of 1000 frames, bytes", function()
  return { ours = frame().garbage, against = 1, of = "one byte", most = 0 }
end)

local work = measure.once(function()
  return cg.kernel(function(flag, turns)
    local waste = cg.f32(1)
    for _ = 1, turns do
      waste = waste * 0.999 + 1
    end
    flag[1] = waste > 0 and 1 or 2
  end):over(1)
end)

local TURNS = 400000 -- The kernel makes about so many in a millisecond.

---The kernel's last act, just before the event, is to set a flag in pinned memory.
---@param milliseconds integer
---@param spins boolean
---@return Row
local function lateness(milliseconds, spins)
  local flag = cg.pinned(1, "u32")
  local function once()
    local address = flag:fill(0):address()
    work()(flag, milliseconds * TURNS)
    local event = cg.event()
    local seconds = require("baseline").lateness(event:pollfd(), address, spins)
    assert(event:done())
    return seconds
  end
  local ours = measure.in_turn(41, { once })[1]
  return { scale = 1e6, ours = ours, against = 100e-6, of = "100 us", most = 1 }
end

-- An observer that spins sees when the descriptor becomes readable. One that sleeps, as an
-- event loop does, also waits for the system to wake it.
for _, milliseconds in ipairs { 1, 50 } do
  for _, what in ipairs { "readable", "waking" } do
    local name = ("pollfd, %s after a kernel of %d ms, us"):format(
      what,
      milliseconds
    )
    measure.row(name, function()
      return lateness(milliseconds, what == "readable")
    end)
  end
end

-- This counts all the threads of the process, and so any polling by the driver's too.
measure.row("pollfd, CPU time in a wait of 1 s, ms", function()
  work()(cg.pinned(1, "u32"), 1000 * TURNS)
  local start, wall, event = os.clock(), cg.clock(), cg.event()
  require("baseline").lateness(event:pollfd())
  local used, waited = os.clock() - start, cg.clock() - wall
  assert(event:done())
  return {
    scale = 1e3,
    ours = used,
    against = waited,
    of = "the wait",
    most = 0.05,
  }
end)
