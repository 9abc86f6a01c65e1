-- For LuaJIT: prints the seconds that a frame takes to reach a buffer, from Lua and from C,
-- and then the bytes of garbage that a thousand frames make.
package.path = "bench/?.lua;" .. package.path
local baseline = require "baseline"
local cg = require "cudagrid"
local ffi = require "ffi"
local measure = require "measure"

local TIMES = 20

local frame = cg.random({ 1080, 1920, 4 }, { dtype = "u8", min = 0, max = 255 })
local buffer = ffi.new("uint8_t[?]", frame.size)

---@param times integer
local function read(times)
  for _ = 1, times do
    frame:read_into(buffer)
  end
end
jit.off(read) -- The compiler would hide garbage that the interpreter makes.

read(1)
assert(ffi.string(buffer, frame.size) == frame:bytes())
local seconds = measure.in_turn(21, {
  measure.until_queued(function()
    read(TIMES)
  end),
  function()
    return baseline.downloads(frame.size, TIMES)
  end,
})
collectgarbage("stop")
local before = collectgarbage("count")
read(1000)
local garbage = 1024 * (collectgarbage("count") - before)
print(seconds[1] / TIMES, seconds[2] / TIMES, garbage)
