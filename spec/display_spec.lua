local cg = require "cudagrid"
local lu = require "luaunit"

local T = {}

local function shows(array, head, body)
  lu.assertEquals(
    tostring(array),
    head .. " on " .. cg.device().id .. "\n" .. body
  )
end

function T.test_values_are_aligned()
  shows(
    cg.array { { 1, -0.1 }, { 0 / 0, 1e20 } },
    "f32 2x2",
    "{{    1,  -0.1},\n {  nan, 1e+20}}"
  )
  shows(cg.array({ true, false }, "bool"), "bool 2", "{ true, false}")
  shows(cg.array(0.1, "f16"), "f16 scalar", "0.1")
  shows(cg.zeros { 3, 0 }, "f32 3x0", "{}")
end

function T.test_large_arrays_are_elided()
  shows(cg.range(1, 999), "i64 999", "{  1,   2,   3, ..., 997, 998, 999}")
  local text = tostring(cg.zeros({ 7, 7, 7, 7, 7, 7, 7, 7 }, "u8"))
  lu.assertTrue(#text < 5000 and text:find("...", 1, true) ~= nil)
end

function T.test_arguments()
  lu.assertEquals(tostring(cg.f32(0.1)), "cg.f32(0.1)")
  lu.assertEquals(
    tostring(cg.i64("-9223372036854775807")),
    "cg.i64(-9223372036854775807)"
  )
  lu.assertEquals(tostring(cg.null), "cg.null")
end

return T
