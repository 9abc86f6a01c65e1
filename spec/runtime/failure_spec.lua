-- Lua kernels that fail a check raise at the next wait, and lose nothing.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local support = require "support.common"

local launcher, raises = harness.launcher, support.raises
local T = support.suite(nil, false)

local fill = cg.kernel("function(a, x) a[cg.index()] = x end")

-- The body must fail on its last line, and the next kernel must run.
local function fails(words, body, ...)
  launcher("function(a, b)\n" .. body .. " end", 1, { block = 1 })(...)
  local line = select(2, body:gsub("\n", "")) + 2
  raises(("[string]:%d: %s"):format(line, words), cg.sync)
  local a = cg.zeros(3)
  fill:over(a)(a, 4)
  cg.verify(a, 4)
end

function T.test_the_whole_message()
  local line = debug.getinfo(1, "l").currentline + 3
  local shift = cg.kernel(function(m)
    local i, j = cg.index()
    m[i][j + i] = 1
  end)
  shift:over({ 2, 5 }, { block = { 2, 1 } })(cg.zeros { 3, 6 })
  local want = ([[
spec/runtime/failure_spec.lua:%d: index 7 is out of range for axis 2 of 'm', whose shape is 3x6
%5d |     m[i][j + i] = 1
      |         ^
  in kernel 'shift', block (2, 1, 0), thread (0, 0, 0)]]):format(line, line)
  lu.assertEquals(raises("", cg.sync):match("%d: (.*)"), want)
end

function T.test_a_list_must_be_as_long_as_its_row()
  for _, width in ipairs { 2, 4, 9 } do
    local a = cg.zeros { 2, width }
    fails(
      "a list of 3 cannot fill axis 2 of 'a', whose extent is " .. width,
      "a[b] = { 1, 2, 3 }",
      a,
      1
    )
    cg.verify(a, 0)
  end
end

function T.test_indices()
  local a = cg.zeros { 2, 3 }
  fails("index 0 is out of range for axis 1", "a[b][1] = 1", a, 0)
  fails(
    "index -4 is out of range for axis 2",
    "local row = a[1]\nlocal _ = row[b]",
    a,
    -4
  )
  fails("index 4294967297 is out of range", "a[1][b] = 1", a, 2 ^ 32 + 1)
  fails(
    "index 4 is out of range for axis 2 of 'a', whose shape is 2x3",
    "a[1][4] = 1",
    a,
    0
  )
  fails(
    "index 3 is out of range for axis 1 of 'a', whose shape is 2x2",
    "a[b][1] = 1",
    a:slice({}, { 1, 2 }),
    3
  )
  fails(
    "index 1 is out of range for 'a', whose shape is 0",
    "a[1] = b",
    cg.zeros(0),
    0
  )
  fails(
    "index 9 is out of range for 'tile', whose shape is 8",
    "local tile = cg.shared(8)\ntile[b] = 1",
    a,
    9
  )
  for _, body in ipairs {
    "a[1][1] = ({ 1, 2 })[b]",
    "local t = { 1, 2 }\nt[b] = 1",
    "local t = { 1, 2 }\nfor i = 1, 3 do t[i] = 1 end",
  } do
    fails("index 3 is out of range for a table", body, a, 3)
  end
  fails("index 3 is out of range", "cg.atomic_add(a, b, 1, 1)", a, 3)
  cg.verify(a, 0)
end

function T.test_vectors()
  local a = cg.zeros(10)
  fails(
    "index 2 is not aligned for a vector of 4",
    "cg.load_vector(a, b)",
    a,
    2
  )
  fails(
    "index 12 is out of range",
    "cg.store_vector(a, b, { 1, 2, 3, 4 })",
    a,
    9
  )
  fails("index 0 is out of range", "cg.load_vector(a, b, 2)", a, -1)
  cg.verify(a, 0)
end

function T.test_assertions_and_arithmetic()
  local a = cg.zeros(1, "i32")
  fails("assertion failed!", "assert(b > 0)", a, 0)
  fails("b is 100%s wrong", "assert(b, 'b is 100%s' .. '\\1wrong')", a, false)
  fails("no way", "if b then\nerror('no way') end", a, true)
  fails("integer division by zero", "a[1] = 1 // b", a, 0)
  fails("integer division by zero", "a[1] = b % a[1]", a, 1)
  fails("integer division by zero", "a[1] = math.fmod(b, 0)", a, 1)
  fails("the step of 'for' is zero", "for _ = 1, 2, b do end", a, 0)
  fails(
    "an index must be a whole number that fits 64 bits, got 1.5",
    "a[b / 2] = 1",
    a,
    3
  )
  fails(
    "an element of i32 must be a whole number",
    "a[1] = b",
    a,
    cg.f32(0 / 0)
  )
  fails(
    "a rounded number must be a whole number that fits",
    "a[1] = math.floor(b)",
    a,
    2 ^ 63
  )
end

function T.test_a_loop_does_all_that_comes_before_its_failure()
  for _, case in ipairs {
    { "1, b", 11 },
    { "1, b", 2 ^ 40 },
    { "10, b, -1", -5 },
    { "b, 99", 1 },
  } do
    local a = cg.zeros(10)
    fails(
      "index",
      ("for i = %s do a[i] = 1 end a[1] = 2"):format(case[1]),
      a,
      case[2]
    )
    cg.verify(a, 1)
  end
end

function T.test_unchecked_keeps_the_other_checks()
  local a = cg.ones(4, "i32")
  local kernel =
    cg.kernel("function(a, n) a[n] = 1 // (n - 1) end", { unchecked = true })
  kernel:over(1)(a:slice { 1, 2 }, 3)
  lu.assertEquals(a:totable(), { 1, 1, 0, 1 })
  kernel:over(1)(a, 1)
  raises("division by zero", cg.sync)
end

function T.test_every_wait_raises_once()
  local a = cg.zeros(3)
  for _, wait in ipairs {
    a.totable,
    a.bytes,
    function()
      cg.array { 1 }
    end,
    function()
      cg.device():trim()
    end,
    function()
      cg.time(function() end)
    end,
  } do
    fill:over(5)(a, 1)
    fill:over(3)(a, 2)
    raises("out of range for 'a', whose shape is 3", wait, a)
    lu.assertEquals(a:totable(), { 2, 2, 2 })
  end
end

function T.test_the_first_failure_is_raised()
  local a = cg.zeros(3)
  launcher("function() error('first') end", 100000)()
  fill:over(100000)(a, 1)
  raises("first", cg.sync)
  cg.sync()
end

function T.test_a_failure_outlives_its_kernel()
  cg.kernel("function() error('gone') end"):over(1)()
  collectgarbage()
  collectgarbage()
  cg.load("ptx/vector.ptx")
  raises("[string]:1: gone", cg.sync)
end

function T.test_checking_mode_raises_at_the_launch()
  cg.checking(true)
  raises("index 4", fill:over(4), cg.zeros(3), 1)
end

function T.test_a_failure_that_nothing_waited_for_is_reported_at_exit()
  local output =
    support.child [[cg.kernel("function() error('late') end"):over(1)()]]
  lu.assertStrContains(output, "cudagrid: [string]:1: late")
end

-- In children, so that a hang is only a failed test.
function T.test_nothing_waits_for_a_thread_that_failed()
  lu.skipIf(cg.device().limits.capability[1] < 7, "needs sm_70")
  for _, body in ipairs {
    "while cg.atomic_cas(a, 1, 0, 1) ~= 0 do end a[cg.index() + 1] = 1 cg.atomic_store(a, 1, 0)",
    "if cg.index() == 1 then a[2] = 0 a[1] = 1 end repeat cg.barrier() until a[1] == 1",
    "local i = cg.index() while a[i] == 0 do i = i + 1 end",
    "assert(cg.index() % 7 > 0) cg.barrier() a[1] = cg.shuffle_xor(0, 1)",
  } do
    local code = ([[
      local a = cg.zeros(1, "i32")
      cg.kernel(%q, { block = 64 }):over(256)(a)
      try(cg.sync) print(a:fill(5)[1])]]):format(
      "function(a) " .. body .. " end"
    )
    local output = support.child(code, nil, 60)
    lu.assertStrMatches(output, ".*%[string%]:1: .*\n5\n")
  end
end

function T.test_the_cpu_device_cites_the_lua_line_of_a_race()
  cg.checking(true)
  support.using("cpu", function()
    local racy = cg.kernel("function(a)\na[1] = cg.index() end"):over(2)
    lu.assertStrContains(
      raises("'kernel' has a race on argument #1", racy, cg.zeros(1)),
      "[string]:2"
    )
  end)
end

return T
