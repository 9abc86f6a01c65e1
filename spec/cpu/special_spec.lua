-- Special registers, read at widths that compilers seldom use.
local lu = require "luaunit"
local lane = require "support.lane"
local support = require "support.common"

local T = support.suite(nil, false)

function T.test_a_byte_of_the_thread_index()
  local got = lane.run("cvt.u32.u8 %v, %tid.x;", { block = 300 })
  for i = 1, 300 do
    lu.assertEquals(got[i], (i - 1) % 256)
  end
end

return T
