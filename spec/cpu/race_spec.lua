-- What checking mode finds on the CPU device: races, and reads of unset memory.
-- flow_spec.lua has the kernels in which it must find nothing.
local cg = require "cudagrid"
local lu = require "luaunit"
local lane = require "support.lane"
local support = require "support.common"

local T = support.suite("cpu", true)

local OWN = ".shared .u32 s[64]; mov.u32 %r1, s; mad.lo.u32 %r2, %t, 4, %r1;"

local function other(distance)
  return "xor.b32 %r3, %t, " .. distance .. "; mad.lo.u32 %r3, %r3, 4, %r1;"
end

local function reads_unset(body, options)
  lane.raises("nothing wrote", body, options)
end

function T.test_both_accesses_are_named()
  local message = lane.raises(
    "'k' has a race on shared variable 's', element 2 (4 bytes at offset 4): it was written\n",
    OWN .. other(1) .. "\nst.shared.u32 [%r2], %t;\nld.shared.u32 %v, [%r3];"
  )
  lu.assertStrContains(
    message,
    [[
  at [string]:10, block (0, 0, 0), thread (1, 0, 0)
   10 | st.shared.u32 [%r2], %t;
  and, with no barrier between, read
  at [string]:11, block (0, 0, 0), thread (0, 0, 0)
   11 | ld.shared.u32 %v, [%r3];]]
  )
end

function T.test_races_in_shared_memory()
  local fill = OWN .. other(32) .. "st.shared.u32 [%r2], %t;"
  for _, body in ipairs {
    OWN .. "st.shared.u32 [s], %t;",
    fill .. "ld.shared.u32 %v, [%r3];", -- where the first read is of unset memory
    fill .. "bar.sync 0; ld.shared.u32 %v, [%r3]; st.shared.u32 [%r2], 99;",
    fill .. "bar.warp.sync -1; st.shared.u32 [%r3], 99;",
    fill .. "shr.u32 %r4, %t, 5; bar.sync %r4, 32; st.shared.u8 [%r3 + 3], 99;",
    fill
      .. "and.b32 %r4, %t, 16; shl.b32 %r4, 0xFFFF, %r4; bar.warp.sync %r4;"
      .. other(16)
      .. "ld.shared.u32 %v, [%r3];",
    fill .. "red.shared.add.u32 [s], 1;",
    fill
      .. "bar.sync 0; ld.shared.u32 %v, [s]; setp.eq.u32 %q1, %t, 63; @%q1 st.shared.u32 [s], 1;",
  } do
    lane.raises("a race on shared variable 's'", body, { block = 64 })
  end
end

function T.test_races_in_global_memory()
  local count = "ld.u32 %v, [%p]; add.u32 %v, %v, 1; st.u32 [%p], %v;"
  lane.raises("a race on argument #2, element 1", count)
  local message = lane.raises(
    "no new launch between",
    "bar.sync 0;" .. count,
    { grid = 2, block = 1 }
  )
  lu.assertStrMatches(message, ".*block %(0, 0, 0%).*block %(1, 0, 0%).*")
  lane.raises(
    "it was written",
    "setp.eq.u32 %q1, %t, 0; @%q1 st.u32 [%p], 0; red.add.u32 [%p], 1;"
  )
  lane.raises("it was updated", "red.add.u32 [%p], 1; ld.u32 %v, [%p];")
  lane.raises(
    "a race on global 'g'",
    "st.global.u32 [g], %t;",
    { before = ".global .u32 g;" }
  )
end

function T.test_a_flag_needs_a_fence()
  local function handed(fence)
    return "setp.eq.u32 %q1, %i, 1; @%q1 bra wait; st.u32 [%p], 5;"
      .. fence
      .. [[st.volatile.u32 [%p + 4], 1; exit;
      wait: ld.volatile.u32 %r1, [%p + 4]; setp.eq.u32 %q1, %r1, 0; @%q1 bra wait;
      ld.u32 %v, [%p];]]
  end
  local two = { grid = 2, block = 1 }
  lane.raises("a race on argument #2", handed(""), two)
  lu.assertEquals(lane.run(handed("membar.gl;"), two), { 0, 5 })
end

function T.test_launches_do_not_race_with_each_other()
  local p = cg.zeros(1, "i32")
  for i = 1, 3 do
    local body = "setp.ne.u32 %q1, %i, "
      .. i
      .. "; @%q1 exit; ld.u32 %v, [%p]; add.u32 %v, %v, %i; st.u32 [%p], %v;"
    lane.run(body, { p = p })
  end
  lu.assertEquals(p[1], 6)
end

function T.test_unset_arrays()
  local p, read =
    cg.empty(40, "i32"), "mad.wide.u32 %p, %t, 4, %p; ld.u32 %v, [%p];"
  p:slice({ 1, 20 }):fill(1)
  p[21] = 1
  local words =
    "read memory that nothing wrote: argument #2, element 22 (4 bytes at offset 84)"
  lane.raises(words, read, { p = p })
  lane.raises(words, read, { p = p:copy() })
  reads_unset("red.add.u32 [%p + 100], 1;", { p = p })
  cg.checking(false)
  lane.run("mad.wide.u32 %p, %t, 4, %p; st.u32 [%p], %t;", { p = p })
  cg.checking(true)
  lu.assertEquals(lane.run(read, { p = p })[32], 31)
end

function T.test_unset_shared_and_local_memory()
  local first = "mov.u32 %r4, %ctaid.x; setp.eq.u32 %q1, %r4, 0;"
  for space, name in pairs {
    shared = "shared variable",
    ["local"] = "local variable",
  } do
    local body = (
      ".SPACE .u32 x;"
      .. first
      .. "@%q1 st.SPACE.u32 [x], 1; ld.SPACE.u32 %v, [x];"
    ):gsub("SPACE", space)
    local message = lane.raises(
      "nothing wrote: " .. name .. " 'x'",
      body,
      { grid = 2, block = 1 }
    )
    lu.assertStrContains(message, "block (1, 0, 0)")
  end
end

function T.test_an_unset_read_is_blamed_for_what_follows_from_it()
  local read = ".shared .u32 s; ld.shared.u32 %v, [s];"
  reads_unset(read .. "mad.wide.u32 %p, %v, 4, %p; st.u32 [%p], 1;")
  reads_unset(read .. "top: setp.ne.u32 %q1, %v, 0; @%q1 bra top;")
end

function T.test_padding_may_be_copied()
  local body =
    ".local .align 8 .b8 x[8]; st.local.u8 [x], 7; ld.local.u64 %d1, [x]; cvt.u32.u8 %v, %d1;"
  lu.assertEquals(lane.run(body)[1], 7)
end

function T.test_loads_that_a_compiler_makes_in_case()
  local first = ".shared .u32 s; setp.eq.u32 %q1, %t, 0;"
  local hoisted = "ld.shared.u32 %r5, [s];"
  for _, use in ipairs {
    "selp.u32 %v, %r5, 0, %q1;",
    "setp.eq.u32 %q2, %r5, 1; and.pred %q3, %q2, %q1; @%q3 mov.u32 %v, 1;",
  } do
    lu.assertEquals(
      lane.run(first .. "@%q1 st.shared.u32 [s], 1;" .. hoisted .. use)[1],
      1
    )
    lu.assertEquals(
      lane.run(first .. "mov.pred %q1, 0;" .. hoisted .. use)[1],
      0
    )
  end
  reads_unset(
    first .. hoisted .. "setp.eq.u32 %q2, %r5, 1; selp.u32 %v, 1, 2, %q2;"
  )
end

function T.test_a_bit_field_may_be_set_in_unset_memory()
  local p, set =
    cg.empty(2, "u8"),
    "ld.u8 %h1, [%p]; and.b16 %h1, %h1, 0xF0; or.b16 %h1, %h1, 3;"
  reads_unset(set .. "st.u8 [%p + 1], %h1;", { p = p, block = 1 })
  lane.run(set .. "st.u8 [%p], %h1;", { p = p, block = 1 })
  lu.assertEquals(p[1], 0xC3)
end

function T.test_an_asynchronous_copy_needs_its_wait()
  local copies = [[.shared .align 4 .u32 s[2];
    cp.async.ca.shared.global [s], [%p], 4; cp.async.commit_group;
    cp.async.ca.shared.global [s + 4], [%p], 4; cp.async.commit_group; cp.async.wait_group 1;]]
  lu.assertEquals(
    lane.run(copies .. "ld.shared.u32 %v, [s];", { block = 1 }),
    { 0 }
  )
  reads_unset(copies .. "ld.shared.u32 %v, [s + 4];", { block = 1 })
end

function T.test_a_warp_at_two_barriers()
  lane.raises(
    "part of a warp waits at line 9",
    "setp.lt.u32 %q1, %t, 7; @%q1 bar.sync 0;\n@!%q1 bar.sync 0;"
  )
end

function T.test_none_of_this_is_looked_for_otherwise()
  cg.checking(false)
  lu.assertEquals(
    #lane.run(OWN .. "ld.shared.u32 %v, [%r2]; st.u32 [%p], %t;"),
    32
  )
end

return T
