-- How the CPU device reports a kernel that faults. `raises` also checks that the
-- device goes on working.
local cg = require "cudagrid"
local lu = require "luaunit"
local lane = require "support.lane"
local shell = require "support.shell"
local support = require "support.common"

local raises = support.raises
local T = support.suite("cpu", false)

function T.test_an_overrun_in_full()
  local a, c = cg.ones(100), cg.zeros(70)
  local add =
    cg.load("ptx/vector.ptx"):kernel("add_vector"):over(a, { block = 64 })
  add(a, a, c, 100)
  local message = raises("'add_vector' wrote outside argument #3", cg.sync)
  local line, text = message:match(
    ": past the end, at element 71 of 70 %(by 4 bytes, with 4 at offset 280 of 280%)\n"
      .. "  at ptx/vector.ptx:(%d+), block %(1, 0, 0%), thread %(6, 0, 0%)\n *%1 | (st.global.*)$"
  )
  local lines = shell.read("ptx/vector.ptx"):gmatch(" *(.-)\n")
  for _ = 2, assert(tonumber(line), message) do
    lines()
  end
  lu.assertEquals(lines(), text)
  add(a, a, c, 70)
  cg.verify(c, 2)
end

function T.test_each_kind_of_bad_access()
  local before =
    [[.global .u32 far[2]; .const .u32 fixed[2]; .extern .shared .b8 pool[];
    .func (.reg .b64 a) escape() { .local .u32 own; cvta.local.u64 a, own; }]]
  for _, case in ipairs {
    {
      "ld.u32 %v, [%p + -8];",
      "read outside argument #2: before the start, at element -1 of 16 (by 8 bytes",
    },
    {
      "ld.u32 %v, [%p + 0x7FFFFFFC];",
      "argument #2: past the end, at element 536870912 of 16",
    },
    {
      "st.v4.u32 [%p + 56], {1, 2, 3, 4};",
      "at element 17 of 16 (by 8 bytes, with 16 at offset 56 of 64)",
    },
    { "red.add.u32 [%p + 64], 1;", "wrote outside argument #2" },
    {
      "ld.u64 %d1, [%p + 4];",
      "argument #2 at a misaligned address: offset 4 is no multiple of the 8 bytes",
    },
    { "ld.global.u32 %v, [far + 8];", "outside global 'far'" },
    { "ld.const.u32 %v, [fixed + 8];", "outside constant 'fixed'" },
    {
      ".shared .u32 a[2], b[2]; st.shared.u32 [a + 8], 1; st.shared.u32 [b], 1;",
      "outside shared variable 'a'",
    },
    {
      "st.shared.u8 [pool + 24], 1;",
      "outside dynamic shared memory: past the end, at element 25 of 24",
    },
    {
      ".local .u32 a[2]; st.local.u32 [a + -4], 1;",
      "outside local variable 'a': before the start",
    },
    {
      "ld.param.u64 %d1, [p + 8];",
      "outside its parameters",
      "outside parameter 'p'",
    },
    {
      "st.u32 [fixed], 1;",
      "wrote to constant 'fixed', which cannot be written",
    },
    { "ld.u32 %v, [16];", "at address 0x10, through a null pointer" },
    {
      "st.global.u32 [0x7FFF12345678], 1;",
      "global address 0x7fff12345678, where there is no memory",
    },
    {
      "ld.shared.u32 %v, [0];",
      "shared address 0x0, where there is no memory",
    },
    {
      "cvta.shared.u64 %d1, pool; ld.global.u8 %v, [%d1];",
      "which is a shared one",
    },
    { "call (%d1), escape; ld.u32 %v, [%d1];", "where there is no memory" },
    {
      "cp.async.cg.shared.global [pool + 16], [%p], 16;",
      "outside dynamic shared memory",
    },
    {
      "cp.async.cg.shared.global [pool], [%p + 64], 16;",
      "read outside argument #2",
    },
    { "cp.async.cg.shared.global [pool], [%p + 4], 16, 6;", "misaligned" },
  } do
    local options = { before = before, shared = 24 }
    lane.raises(case[3] or case[2], case[1], options)
    options.unchecked = true
    lane.raises(case[2], case[1], options)
  end
end

function T.test_memory_that_was_freed()
  local holder, a = cg.zeros(1, "u64"), cg.ones(5)
  local keep = support.kernel(
    ".param .u64 to, .param .u64 a",
    "ld.param.u64 %d1, [to]; ld.param.u64 %d2, [a]; st.u64 [%d1], %d2;"
  )
  support.once(keep)(holder, a)
  local read = "ld.u64 %d1, [%p]; ld.u32 %v, [%d1 + 4];"
  lu.assertEquals(lane.run(read, { p = holder })[1], 0x3F800000)
  lane.raises("outside an array", read:gsub("%+ 4", "+ 20"), { p = holder })
  a:free()
  lane.raises(
    "read freed memory: an array, at offset 4 of the 20 bytes",
    read,
    { p = holder }
  )
end

function T.test_a_kernels_own_heap()
  local options = {
    before = lane.heap,
  }
  local take, free = "call (%d1), malloc, (12);", "call free, (%d1);"
  lane.raises(
    "outside memory from malloc",
    take .. "st.u32 [%d1 + 12], 1;",
    options
  )
  lane.raises("wrote freed memory", take .. free .. "st.u32 [%d1], 1;", options)
  lane.raises("freed already", take .. free .. free, options)
  lane.raises("malloc did not give", "call free, (%p);", options)
end

function T.test_source_lines_and_callers()
  local message = lane.raises(
    "reached a trap",
    ".loc 1 30 1\nsetp.eq.u32 %q1, %i, 37; @%q1 call inner;",
    {
      before = '.file 1 "main.cu"\n.file 2 "util.h"\n'
        .. ".func inner() {\n.loc 2 7 3, function_name $L, inlined_at 1 12 5\ntrap; }",
      grid = 2,
    }
  )
  lu.assertStrContains(
    message,
    "at [string]:8 (util.h:7, inlined at main.cu:12), block (1, 0, 0), thread (5, 0, 0)\n"
      .. "    8 | trap; }\n  called at [string]:14 (main.cu:30)"
  )
end

function T.test_threads_and_blocks_have_three_indices()
  local body = {}
  for i, name in ipairs {
    "ctaid.x",
    "ctaid.y",
    "ctaid.z",
    "tid.x",
    "tid.y",
    "tid.z",
  } do
    body[i] = ("mov.u32 %%r1, %%%s; setp.ne.u32 %%p1, %%r1, %d; @%%p1 exit;"):format(
      name,
      i
    )
  end
  local module = cg.load_string(
    support.header
      .. support.entry("_Z4deepv", "", table.concat(body) .. "trap;")
  )
  module:kernel("deep"):with { grid = { 2, 4, 5 }, block = { 5, 7, 8 } }()
  lu.assertStrContains(
    raises("'deep' reached a trap", cg.sync),
    "block (1, 2, 3), thread (4, 5, 6)"
  )
end

function T.test_assert()
  lane.raises(
    "failed the assertion 'i<3' (a.cu:9, in f)",
    "setp.ge.u32 %q1, %t, 3; @%q1 call __assertfail, (what, file, 9, where, 1);",
    {
      before = [[.global .b8 what[] = {105, 60, 51, 0}, file[] = {97, 46, 99, 117, 0};
      .global .b8 where[] = {102, 0};
      .extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c,
        .param .b64 d, .param .b64 e);]],
    }
  )
end

function T.test_bad_control_flow()
  local before = ".func again() { call again; } .func one(.reg .b32 x) { }"
  for _, case in ipairs {
    { "call again;", "overflowed its stack, 1025 calls deep" },
    {
      "list: .branchtargets a, a; brx.idx %t, list; a:",
      "target 2 of a list of 2",
    },
    {
      "type: .callprototype _ (); call %p, type;",
      "where there is no function",
    },
    {
      "type: .callprototype _ (); mov.u64 %d1, one; call %d1, type;",
      "'one' through a pointer of another type",
    },
    { "alloca.u64 %d1, 20000;", "limit of 16384 bytes of alloca" },
    {
      "setp.lt.u32 %q1, %t, 8; @%q1 movmatrix.sync.aligned.m8n8.trans.b16 %v, %t;",
      "whole warp",
    },
    { "bar.sync 16;", "asked for barrier 16" },
    {
      "shfl.sync.idx.b32 %v, %t, 0, 31, 0xFFFF;",
      "lane 16 in a warp operation whose mask, 0x0000ffff",
    },
  } do
    lane.raises(case[2], case[1], { before = before })
  end
end

function T.test_barriers_that_cannot_complete()
  local function stuck(body)
    return lane.raises("a barrier that cannot complete", body, { block = 96 })
  end
  lu.assertStrMatches(
    stuck("setp.lt.u32 %q1, %t, 32; @%q1 bar.sync 1;\n@!%q1 bar.sync 2;"),
    ".*32 wait on barrier 1 at %[string%]:9, "
      .. ".*64 wait on barrier 2 at %[string%]:10, .* thread %(32, 0, 0%).*"
  )
  lu.assertStrMatches(
    stuck("setp.ge.u32 %q1, %t, 64; @%q1 exit; bar.sync 0, 96;"),
    ".*96 threads, 32 have ended\n  64 wait on barrier 0, which expects 96,.*"
  )
  lu.assertStrMatches(
    stuck("setp.eq.u32 %q1, %t, 5; @%q1 bar.warp.sync -1;\nbar.sync 0;"),
    ".*95 wait on barrier 0.*1 waits for lanes 0xffffffff.*"
  )
end

function T.test_later_work_goes_on_and_the_first_fault_is_kept()
  local a = cg.ones(4)
  local unchecked = { unchecked = true }
  local module = cg.load("ptx/vector.ptx", unchecked)
  local axpy = module:kernel("axpy"):over(8)
  support.once(
    cg.load_string(support.ptx("", "", "trap;"), unchecked):kernel("k")
  )()
  axpy(1, a, a, 4)
  axpy(1, cg.empty(0), a, 4)
  collectgarbage()
  collectgarbage()
  local device = cg.device()
  lu.assertStrContains( -- it unloads the first kernel before it reports
    raises("reached a trap", device.trim, device),
    "later launches that failed too: 1"
  )
  lu.assertEquals(a:totable(), { 2, 2, 2, 2 })
end

local function launching(body)
  local twice = ".func twice(.reg .b32 n) { .reg .pred p; setp.eq.u32 p, n, 0; @p ret; "
    .. "sub.u32 n, n, 1; call twice, (n); call twice, (n); }\n"
  local code =
    "local k = cg.load_string(%q):kernel('k'):with { grid = 1, block = 64 }; k();"
  return code:format(support.ptx(twice, "", body))
end

function T.test_a_fault_that_nothing_waited_for_is_reported_at_exit()
  lu.assertStrMatches(
    support.child_on_cpu(launching("trap;")),
    "cudagrid: 'k' reached a trap.*"
  )
end

function T.test_the_time_limit()
  for _, body in ipairs {
    "top: bra top;",
    "top: bar.sync 0; bra top;",
    "top: bar.warp.sync -1; bra top;",
    "mov.pred %p1, 1; bra test; top: add.u32 %r1, %r1, 1; test: @%p1 bra top;",
    "call twice, (99);",
  } do
    lu.assertStrMatches(
      support.child_on_cpu(
        launching(body) .. "k() k() try(cg.sync) print(cg.ones(1)[1] == 1)",
        { CUDAGRID_CPU_TIME_LIMIT = "0.05", CUDAGRID_CHECK = 0 }
      ),
      ".*'k' ran past the time limit of 0.05 s\n  at %[string%]:%d.*dropped: 2\ntrue\n"
    )
  end
  local cpu = cg.device()
  local previous = cpu:time_limit(0.01)
  local endless =
    support.kernel("", "mov.u32 %r1, %ctaid.x; mov.u32 %r1, %ctaid.y;")
  endless:with { grid = { 2 ^ 31 - 1, 65535 }, block = 1 }()
  lu.assertEquals(cpu:time_limit(previous), 0.01)
  raises("time limit of 0.01 s", cg.sync)
  for _, bad in ipairs { -1, 0 / 0, "1", true } do
    raises("a time limit must be seconds", cpu.time_limit, cpu, bad)
  end
  lu.assertStrContains(
    support.child_on_cpu("try(cg.sync)", { CUDAGRID_CPU_TIME_LIMIT = "1m" }),
    "CUDAGRID_CPU_TIME_LIMIT must be seconds"
  )
end

function T.test_ctrl_c()
  local code = launching("top: bra top;")
    .. "require('host').interrupt_soon() try(cg.sync) print(cg.ones(1)[1] == 1)"
  lu.assertStrMatches(
    support.child_on_cpu(code, { CUDAGRID_CHECK = 0 }),
    ".*'k' was interrupted\n  at %[string%]:%d.*top: bra top;\ntrue\n"
  )
end

function T.test_the_hosts_float_mode_is_neither_used_nor_lost()
  local host = require "host"
  local before = host.round_upward(true)
  local ok, got = pcall(
    lane.run,
    "cvt.rn.f32.u32 %r1, 16777217; cvt.rzi.u32.f32 %v, %r1; div.rz.f32 %r1, %r1, 3.0;"
  )
  lu.assertTrue(host.round_upward(before))
  lu.assertEquals(ok and got[1], 16777216)
end

return T
