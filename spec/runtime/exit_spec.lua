-- However a script ends, its kernels' failures are reported, and only once.
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

local FAIL =
  [[local fail = cg.kernel("function() error('late') end"):over(64) ]]
local ENDLESS = [[
  cg.kernel("function(a) while cg.atomic_load(a, 1) == 0 do end end"):over(1)(cg.zeros(1))
]]
local REPORT =
  "cudagrid: %[string%]:1: late\n[^\n]*\n[^\n]*\n  in kernel[^\n]*\n"
local ENDINGS = { "", "os.exit(0)", "os.exit(0, true)" }

-- A state that is not closed leaks, by the script's own wish.
local MAY_LEAK = { LSAN_OPTIONS = "detect_leaks=0" }

local function ends_with(pattern, code, endings)
  for _, ending in ipairs(endings or ENDINGS) do
    local output = support.child(code .. "\n" .. ending, MAY_LEAK, 60)
    lu.assertStrMatches(output, pattern, nil, nil, ending)
  end
end

function T.test_a_failed_kernel()
  ends_with(REPORT, FAIL .. "fail()")
  ends_with(REPORT, FAIL .. "fail()", {
    "coroutine.wrap(function() os.exit(0) end)()",
    "cg.record(function() fail() os.exit(0) end)",
  })
end

function T.test_the_status_stays_and_so_does_the_function()
  local code = "local exit = os.exit; local cg = require 'cudagrid' "
    .. FAIL
    .. "fail() assert(exit == os.exit) exit(3)"
  local output, status = shell.run(shell.inline(code, MAY_LEAK))
  lu.assertEquals(status, 3)
  lu.assertStrMatches(output, REPORT)
end

function T.test_a_failure_that_was_raised_is_not_reported()
  ends_with("", FAIL .. "fail() assert(not pcall(cg.sync))")
end

function T.test_graphs_and_streams()
  ends_with(REPORT, FAIL .. "cg.record(fail)() collectgarbage()")
  ends_with(REPORT, FAIL .. [[
    local main = cg.use(cg.stream())
    fail()
    cg.use(main) collectgarbage() cg.stream() cg.sync()]])
  ends_with(REPORT, FAIL .. [[
    local main = cg.use(cg.stream())
    fail()
    local event = cg.event()
    cg.use(main) main:wait(event)]])
end

function T.test_a_device_that_is_no_longer_current()
  ends_with(
    REPORT:rep(2),
    FAIL .. "fail() cg.use 'cpu' cg.use(cg.stream()) fail()"
  )
end

function T.test_a_fault_of_foreign_code()
  local ptx = support.ptx("", "", "mov.u64 %d1, 8; st.global.u32 [%d1], 1;")
  local code =
    "cg.stream() cg.load_string(%q, { unchecked = %s }):kernel('k'):with { grid = 1, block = 1 }()"
  ends_with(
    support.on_gpu()
        and "cudagrid: gpu:%d+ was lost to [^\n]*flight: k%.[^\n]*\n"
      or "cudagrid: 'k' wrote [^\n]*\n  at [^\n]*\n[^\n]*\n",
    code:format(ptx, "true")
  )
  ends_with(
    "cudagrid: 'k' wrote [^\n]*\n  at [^\n]*\n[^\n]*\n",
    code:format(ptx, "false")
  )
end

function T.test_lines_that_were_printed()
  ends_with("7\n", "cg.kernel('function() print(7) end'):over(1)()")
end

function T.test_a_kernel_without_end_is_given_up()
  local stopped = REPORT .. ".*after os.exit, and was stopped.*"
  ends_with(stopped, FAIL .. "fail()" .. ENDLESS, { "os.exit(0)" })
end

function T.test_a_forked_child_leaves_the_report_to_its_parent()
  shell.needs_unix "fork"
  for _, ending in ipairs(ENDINGS) do
    ends_with("0\n" .. REPORT, FAIL .. [[
      fail()
      local status = require("host").fork()
      if status then print(status) os.exit(0) end]], { ending })
  end
end

function T.test_a_state_that_has_moved_to_another_thread()
  local moved = "require('host').on_thread(function() fail() os.exit(0) end)"
  ends_with(REPORT, FAIL, { moved, "fail = cg.record(fail) " .. moved })
end

function T.test_embedded_states()
  local code = "io.write((require('embedder').run(%q, { gpu = %s })))"
  local gpu = tostring(support.on_gpu())
  ends_with(REPORT, code:format(FAIL .. "fail() os.exit(0)", gpu), { "" })
  ends_with(REPORT:match(" (.*)"), code:format(FAIL .. "fail()", gpu))
end

return T
