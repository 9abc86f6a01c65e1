-- cg.pinned: arrays in page-locked memory, which Lua and kernels both reach in place.
local cg = require "cudagrid"
local lu = require "luaunit"
local slow = require "support.slow"
local support = require "support.common"

local raises, on = support.raises, support.using
local T = support.suite(nil, false)

function T.test_it_is_indexed_like_any_array()
  for _, dtype in ipairs { "u8", "f16", "i32", "f64" } do
    local p = cg.pinned({ 2, 3 }, dtype):fill(1)
    p[1] = { 2, 3, 4 }
    p[2][3] = 5
    p:slice({}, { 3, 1, -2 })[1]:copy_from { 6, 7 }
    p:slice({}, 2):fill(8)
    lu.assertEquals(p:totable(), { { 7, 8, 6 }, { 1, 8, 5 } })
    lu.assertEquals(p:transpose():totable(), { { 7, 1 }, { 8, 8 }, { 6, 5 } })
    lu.assertEquals(p:bytes(), p:copy():bytes())
  end
  local p = cg.pinned({}):fill(2)
  lu.assertEquals({ p:get(), cg.pinned({ 0, 2 }):fill(1):totable() }, { 2, {} })
  lu.assertEquals(
    { p.pinned, p:copy().pinned, p.device },
    { true, false, cg.device() }
  )
  lu.assertEquals(
    tostring(p),
    "f32 scalar pinned for " .. cg.device().id .. "\n2"
  )
end

function T.test_copies_of_any_view_in_any_direction()
  local want = cg.from_function({ 4, 6 }, function(i, j)
    return 10 * i + j
  end)
  local p, q, a =
    cg.pinned(want.shape), cg.pinned(want.shape), cg.empty { 6, 4 }
  q:copy_from(p:copy_from(want))
  cg.verify(q:totable(), want:totable())
  cg.verify(a:copy_from(q:transpose()), want:transpose())
  p:fill(0):slice({ 2, 3 }, { 1, 6, 5 }):copy_from(a:slice({ 1, 2 }, { 1, 2 }))
  lu.assertEquals(p[3]:totable(), { 12, 0, 0, 0, 0, 22 })
  cg.verify(p:copy_from(want:to("cpu")):to("cpu"), want:totable())
end

function T.test_kernels_reach_it_in_place()
  local p = cg.pinned(4):fill(2)
  slow.fill(p:slice { 1, 2 }, 3)
  lu.assertEquals({ p[1], (p * p):sum() }, { 3, 26 })
end

function T.test_copies_are_queued_and_lua_waits_for_them()
  local p, q, a =
    cg.pinned(10000):fill(1), cg.pinned(10000):fill(0), cg.empty(10000)
  local hold, release = slow.gate()
  hold()
  slow.stall() -- The copies are then still to come after the release.
  q:copy_from(a:copy_from(p))
  lu.assertEquals(p[1], 1) -- reading is no conflict
  lu.assertFalse(cg.event():done())
  release()
  p[10000] = 2
  lu.assertEquals({ q[10000], a[10000] }, { 1, 1 })
end

function T.test_lua_waits_only_for_the_part_that_it_touches()
  local p, a = cg.pinned({ 2, 4 }):fill(1), cg.empty(4)
  local hold, release = slow.gate()
  a:copy_from(p[1])
  hold()
  slow.stall()
  a:copy_from(p[2])
  local late = cg.event()
  p[1]:fill(5)
  lu.assertFalse(late:done())
  release()
  p[2]:fill(5)
  lu.assertEquals(a:sum(), 4)
end

function T.test_it_outlives_the_copies_that_use_it()
  local s = cg.stream()
  for _, by_hand in ipairs { true, false } do
    local a = cg.zeros(1000)
    on(s, function()
      local p = cg.pinned(1000):fill(1)
      slow.stall()
      a:copy_from(p)
      if by_hand then p:free() end
    end)
    collectgarbage()
    cg.pinned(1000):fill(9)
    lu.assertEquals(a:sum(), 1000)
  end
end

function T.test_dropped_ones_are_collected()
  local code = [[
    collectgarbage() -- so that Lua has no reason of its own to collect soon
    local alive = setmetatable({}, { __mode = "k" })
    for _ = 1, 24 do alive[cg.pinned(2 ^ 25, "u8")] = true end
    local count = 0
    for _ in pairs(alive) do count = count + 1 end
    print(count <= 20)
  ]]
  lu.assertEquals(support.child(code), "true\n")
end

function T.test_refusals()
  raises("the system cannot pin 4.0 PiB", cg.pinned, 2 ^ 50)
  local p = cg.pinned(2)
  local view = p:slice { 1, 1 }
  p:free()
  raises("the array was freed", view.totable, view)
end

function T.test_checking_mode_poisons_it()
  cg.checking(true)
  lu.assertEquals(cg.pinned(2, "u8"):totable(), { 0xCD, 0xCD })
end

return T
