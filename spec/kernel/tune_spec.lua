-- cg.tune. No test relies on a time, except that much more work takes longer.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = support.suite(nil, false)
local raises = support.raises

local ADD = cg.kernel "function(a, n) local i = cg.index(); a[i] = a[i] + n end"

local function adder(setting)
  return ADD:over(8, { block = setting.block or 8 })
end

-- Maps each value of a name to its row.
local function rows_by(name, report)
  local rows = {}
  for _, row in ipairs(report) do
    rows[row.setting[name]] = row
  end
  return rows
end

-- Tunes a kernel from a module, in one thread.
local function tune_once(kernel, args, check)
  return cg.tune {
    space = { try = { 1, 2 } },
    build = function()
      return support.once(kernel)
    end,
    args = args,
    check = check,
  }
end

function T.test_the_least_work_wins()
  local a = cg.zeros(32)
  local launch, setting, report = cg.tune {
    space = { trips = { 30000, 1, 3000 } },
    build = function(s)
      local source = [[function(a)
        local i, x = cg.index(), 0
        for _ = 1, TRIPS do x = math.sqrt(x + a[i]) end
        a[i] = x + TRIPS
      end]]
      return cg.kernel(source, { env = { TRIPS = s.trips, math = math } })
        :over(a)
    end,
    args = { a },
  }
  lu.assertEquals(setting, { trips = 1 })
  lu.assertIs(report[1].setting, setting)
  lu.assertEquals(report[3].setting, { trips = 30000 })
  lu.assertTrue(report[1].seconds > 0 and report[1].seconds < report[2].seconds)
  launch(a)
  cg.verify(a, 1)
end

function T.test_every_setting_is_built_and_the_winner_last()
  local built, shapes = {}, { { 2, 4 }, false }
  local _, setting = cg.tune {
    space = { shape = shapes, mode = { "x", "y" } },
    build = function(s)
      built[#built + 1] = tostring(s)
      s.mode = "spoilt"
      return adder(s)
    end,
    args = { cg.zeros(8), 1 },
  }
  lu.assertEquals(built, {
    '{mode = "x", shape = {2, 4}}',
    '{mode = "x", shape = false}',
    '{mode = "y", shape = {2, 4}}',
    '{mode = "y", shape = false}',
    tostring(setting),
  })
  lu.assertNil(getmetatable(shapes[1]))
end

function T.test_each_kind_of_failure_is_reported_and_skipped()
  local function launcher(body, block)
    local source = "function(a) local i = cg.index(); %s end"
    return cg.kernel(source:format(body)):over(8, { block = block })
  end
  local ways = {
    absent = { "build gave no launcher", function() end },
    kernel = { "the result of build must be a launcher", tostring, "" },
    block = { "2048", launcher, "a[i] = 2", 2048 },
    syntax = { "expected an expression", launcher, "a[i] = = 2" },
    types = { "string", launcher, "a[i] = 'two'" },
    index = { "index 9", launcher, "a[i + 1] = 2" },
    wrong = { "8 of 8", launcher, "a[i] = 3" },
    idle = { "8 of 8", launcher, "a[i] = a[i]" },
    good = { nil, launcher, "a[i] = a[i] + 1" },
  }
  local names, a = {}, cg.ones(8)
  for name in pairs(ways) do
    names[#names + 1] = name
  end
  local _, setting, report = cg.tune {
    space = { way = names },
    build = function(s)
      return ways[s.way][2](ways[s.way][3], ways[s.way][4])
    end,
    args = { a },
    check = function(got)
      return cg.compare(got, 2)
    end,
  }
  lu.assertEquals(setting.way, "good")
  for name, row in pairs(rows_by("way", report)) do
    lu.assertEquals(row.seconds ~= nil, name == "good", name)
    if name ~= "good" then lu.assertStrContains(row.error, ways[name][1]) end
  end
  cg.verify(a, 1)
end

function T.test_a_failure_while_timing_is_not_blamed_on_the_next_setting()
  local _, setting, report = cg.tune {
    space = { good_runs = { 1, 3, 5, math.huge } },
    build = function(s)
      local runs = 0
      return function(a)
        runs = runs + 1
        ADD:over(runs > s.good_runs and 9 or 8)(a, 1)
      end
    end,
    args = { cg.zeros(8) },
  }
  lu.assertEquals(setting.good_runs, math.huge)
  for i = 2, 4 do
    lu.assertStrContains(report[i].error, "index 9")
  end
end

function T.test_a_stray_access_in_ptx_is_skipped()
  local a = cg.zeros(4, "i32")
  local _, setting, report = cg.tune {
    space = { offset = { 16, 12, "nonsense" } },
    build = function(s)
      local body = "ld.param.u64 %%d1, [a]; st.global.u32 [%%d1 + %s], 7;"
      return support.once(
        support.kernel(".param .u64 a", body:format(s.offset))
      )
    end,
    args = { a },
  }
  lu.assertEquals(setting.offset, 12)
  lu.assertStrContains(rows_by("offset", report)[16].error, "'k'")
  lu.assertStrContains(rows_by("offset", report).nonsense.error, "nonsense")
  cg.verify(a, 0)
end

function T.test_cuda_c()
  support.needs_nvrtc()
  local source = [[__global__ void twice(float *a) {
    static_assert(EACH != 3, "not three");
    for (int k = 0; k < EACH; k++) a[threadIdx.x * EACH + k] *= 2;
  }]]
  local a = cg.ones(8)
  local _, setting, report = cg.tune {
    space = { EACH = { 1, 2, 3, 4 } },
    build = function(s)
      local kernel = cg.compile(source, { defines = s }):kernel "twice"
      return kernel:with { grid = 1, block = 4 }
    end,
    args = { a },
    check = function(got)
      cg.verify(got, 2)
    end,
  }
  local rows = rows_by("EACH", report)
  lu.assertEquals(setting.EACH, 2)
  lu.assertStrContains(rows[1].error, "4 of 8")
  lu.assertStrContains(rows[3].error, "not three")
  lu.assertStrContains(rows[4].error, "'twice'")
  cg.verify(a, 1)
end

function T.test_no_setting_is_left()
  local a = cg.ones(8)
  local message = raises("cg.tune found no setting that works\n", cg.tune, {
    space = { block = { 4, 8, 2048 } },
    build = adder,
    args = { a, 1 },
    check = function()
      return false
    end,
  })
  lu.assertStrContains(
    message,
    "\n{block = 4}: check gave false\n{block = 2048}"
  )
  cg.verify(a, 1)
end

function T.test_every_run_starts_from_the_same_arrays()
  local append = cg.kernel [[function(list, count)
    list[cg.atomic_add(count, 1, 1) + 1] = cg.index()
  end]]
  local list, count = cg.zeros(8), cg.zeros(1, "i32")
  local _, _, report = cg.tune {
    space = { block = { 4, 8 } },
    build = function(s)
      local launch = append:over(8, { block = s.block })
      return function(...)
        launch(...)
      end
    end,
    args = { list, count },
  }
  lu.assertNil(report[2].error)
  lu.assertEquals({ list:max(), count[1] }, { 0, 0 })
end

function T.test_arrays_of_every_kind_are_restored()
  for _, checking in ipairs { false, true } do
    cg.checking(checking)
    local whole, unset = cg.range(1, 16):astype "f32", cg.empty(16)
    local inner, pinned = cg.ones(8), cg.pinned(8):fill(1)
    local nested = { deep = { inner }, frozen = inner:broadcast_to { 2, 8 } }
    nested.again = nested
    local views = { whole:slice { 1, -1, 2 }, whole:slice { 1, 8 }, pinned }
    views[4] = unset:slice { 1, -1, 2 }
    local before = whole:totable()
    cg.tune {
      space = { value = { 20, 30 } },
      build = function(s)
        return function(list, t)
          for _, view in ipairs(list) do
            view:fill(s.value)
          end
          ADD:over(8)(t.deep[1], 1)
        end
      end,
      args = { views, nested, cg.empty(0), cg.f32(1), cg.null, "text" },
      check = function()
        cg.verify(inner, 2)
      end,
    }
    lu.assertEquals(whole:totable(), before)
    cg.verify(inner, 1)
    cg.verify(pinned, 1)
  end
end

function T.test_a_kernels_table_argument_is_restored()
  local step = cg.kernel [[function(t)
    local i = cg.index()
    t.inner.x[i] = t.inner.x[i] + t.by
  end]]
  local x = cg.ones(8)
  local _, _, report = cg.tune {
    space = { block = { 4, 8 } },
    build = function(s)
      return step:over(x, s)
    end,
    args = { { inner = { x = x }, by = 2 } },
    check = function(t)
      cg.verify(t.inner.x, 3)
    end,
  }
  lu.assertNil(report[2].error)
  cg.verify(x, 1)
end

function T.test_what_pointers_and_structs_reach_is_restored()
  local body = "ld.param.u64 %d1, [a]; red.global.add.u32 [%d1 + 4], 1;"
  local a = cg.zeros(4, "i32")
  local function check()
    cg.verify(a, { 0, 0, 1, 0 })
  end
  local pointer = a:slice({ 2, 2 }):pointer()
  tune_once(support.kernel(".param .u64 a", body), { pointer }, check)
  cg.verify(a, 0)
  local struct = cg.struct { a:slice { 2, 3 }, cg.i64(5) }
  tune_once(
    support.kernel(".param .align 8 .b8 a[16]", body),
    { struct },
    check
  )
  cg.verify(a, 0)
end

function T.test_a_surface_is_restored()
  support.needs_gpu()
  local body = "ld.param.u64 %d1, [s]; mov.u32 %r1, 0; mov.u32 %r2, 7;"
    .. "sust.b.1d.b32.trap [%d1, {%r1}], {%r2};"
  local a = cg.zeros(4, "i32")
  tune_once(support.kernel(".param .u64 s", body), { cg.surface(a) }, function()
    return a[1] == 7
  end)
  cg.verify(a, 0)
end

function T.test_the_copies_are_freed()
  local a = cg.zeros(2 ^ 16)
  collectgarbage()
  local before = cg.device():memory().used
  cg.tune { space = { block = { 8 } }, build = adder, args = { a, 1 } }
  lu.assertTrue(cg.device():memory().used <= before)
end

function T.test_an_earlier_failure_is_no_settings_fault()
  ADD:over(9)(cg.zeros(8), 1)
  local message = raises("index 9", cg.tune, {
    space = { block = { 8 } },
    build = adder,
    args = { cg.zeros(8), 1 },
  })
  lu.assertNotStrContains(message, "no setting")
end

function T.test_the_report_prints_as_a_table()
  local _, _, report = cg.tune {
    space = { block = { { 8, 1 }, 2048 }, name = { "x" } },
    build = function(s)
      if s.block == 2048 then error("too large:\nby far\nand more", 0) end
      return adder(s)
    end,
    args = { cg.zeros(8), 1 },
  }
  report[1].seconds, report[1].cached = 0.0125, true
  lu.assertEquals(
    tostring(report),
    table.concat({
      "     ms  ratio   block  name",
      '12.5000   1.00  {8, 1}   "x"  cached',
      '      -      -    2048   "x"  too large: by far',
    }, "\n")
  )
end

function T.test_bad_options()
  local freed, ten = cg.ones(1), support.list(10, tostring)
  freed:free()
  for words, change in pairs {
    ["space must be a table such as"] = { space = 3 },
    ["space has no names"] = { space = {} },
    ["a key of space must be a name"] = { space = { 64, 128 } },
    ["space.block must be a list, got 64"] = { space = { block = 64 } },
    ["space.block has no values"] = { space = { block = {} } },
    ["space.x must be a list, got a table with"] = { space = { x = { y = 1 } } },
    ["more than 65536 settings"] = {
      space = { a = ten, b = ten, c = ten, d = ten, e = ten },
    },
    ["build must be a function"] = { build = ADD },
    ["check must be a function, got true"] = { check = true },
    ["args must be a list, got an array"] = { args = cg.ones(8) },
    ["args must be a list, got a table with"] = { args = { 1, nil, 3 } },
    ["an array in args must be live, got a freed"] = { args = { { freed } } },
    ["'check'"] = { chek = print },
  } do
    change.space = change.space or { block = { 8 } }
    change.build = change.build or adder
    raises(words, cg.tune, change)
  end
  raises("the argument of cg.tune must be a table", cg.tune)
  raises("too many arguments", cg.tune, {}, 1)
end

function T.test_it_is_refused_where_work_is_put_off()
  local function tune()
    cg.tune { space = { block = { 8 } }, build = adder }
  end
  raises("cg.tune waits, so it cannot be inside cg.record", cg.record, tune)
  raises("so it cannot be inside cg.fuse", cg.fuse(tune))
end

local SMALL = [[local a = cg.zeros(8)
  local add = cg.kernel "function(a) local i = cg.index(); a[i] = a[i] + 1 end"
  local function tune(build, check)
    cg.tune { space = { n = { 1, 2, 3 } }, args = { a }, build = build, check = check }
  end
  local function build() return add:over(a) end
]]

function T.test_only_a_terminal_shows_progress()
  local code = SMALL .. "tune(build) io.write 'done'"
  lu.assertEquals(support.child(code), "done")
  shell.needs_unix "pty; windows_spec.lua tests its console"
  lu.assertEquals(
    shell.in_terminal(code):gsub(" *\r+", "|"),
    "|cg.tune: setting 1 of 3|cg.tune: setting 2 of 3|cg.tune: setting 3 of 3||done"
  )
  local failing = shell.in_terminal(SMALL .. "tune(function() end)")
  lu.assertStrMatches(
    failing,
    ".*3 of 3 *\r\r +\r[^\r]*no setting that works.*"
  )
end

function T.test_ctrl_c_ends_the_search_and_restores_the_arrays()
  local endless = ("cg.load_string(%q):kernel 'k':over(1)()"):format(
    support.ptx("", "", "top: bra top;")
  )
  for words, stall in pairs {
    -- A loop that LuaJIT has compiled never sees the signal.
    ["interrupted!"] = "if jit then jit.off() end while true do end",
    ["'k' was interrupted"] = endless,
  } do
    local code = [[try(tune, function(s)
        print(s.n)
        return function()
          add:over(a)(a)
          cg.sync()
          require("host").interrupt_soon()
          %s
        end
      end)
      print(a:max() == 0)]]
    local output = support.child(
      SMALL .. code:format(stall),
      { CUDAGRID_DEVICE = "cpu", CUDAGRID_CHECK = 0 },
      60
    )
    lu.assertStrMatches(output, "1\n[^\n]*" .. words .. ".*\ntrue\n")
  end
end

-- The stand-in driver knows some kernels by their names.
local function on_fake(name)
  local code = [[local module = cg.load_string(%q)
    local kernel = module:kernel %q
    try(cg.tune, { space = { n = { 1, 2 } }, build = function(s)
      print(s.n)
      return kernel:over(1)
    end })
    pcall(function() module:kernel("ending"):over(1)() end)]]
  local ptx = support.header
    .. support.entry(name, "", "")
    .. support.entry("ending", "", "")
  return support.child_on_fake(code:format(ptx, name), { CUDAGRID_CACHE = 0 })
end

function T.test_ctrl_c_does_not_wait_for_a_gpu()
  lu.assertStrMatches(
    on_fake "endless",
    "1\n[^\n]*interrupted while waiting[^\n]*\n"
  )
end

function T.test_a_lost_gpu_ends_the_search()
  lu.assertStrMatches(
    on_fake "fault",
    "1\n.*cg.tune cannot go on after {n = 1}: .*gpu:0 was lost to.*"
  )
end

-- Runs scripts on one new cache. Each prints a letter for every setting: T if it was
-- timed, C if its time was cached, and S if it was skipped.
local function with_cache(test)
  local code = [[local a, amount, block, step = cg.zeros(8), 1, 4, 1
    local values, wrap, check, winner = { 1, 2 }, function(launch) return launch end
    local function kernel(s)
      local source = "function(a, n) local i = cg.index(); a[i] = a[i] + n * K end"
      return cg.kernel(source, { env = { K = s.n == 2 and step or 1 } })
    end
    local function args() return { a, amount } end
    local function build(s) return wrap(kernel(s):over(8, { block = block })) end
    %s
    local _, setting, report =
      cg.tune { space = { n = values }, build = build, args = args(), check = check }
    assert(setting == report[1].setting and report[1].seconds)
    assert(not check or setting.n == winner)
    local letters = {}
    for _, row in ipairs(report) do
      letters[row.setting.n] = row.error and "S" or row.cached and "C" or "T"
    end
    io.write(table.concat(letters))]]
  shell.with_folder(function(folder)
    test(function(change, want, cache)
      local path = shell.write(
        folder .. "/script.lua",
        "local cg = require 'cudagrid' " .. code:format(change)
      )
      local env = { CUDAGRID_CACHE = cache or folder, CUDAGRID_CHECK = 0 }
      local letters = shell.must(shell.lua(env) .. " " .. path)
      lu.assertStrMatches(letters, want, nil, nil, change)
    end)
  end)
end

function T.test_a_second_run_times_only_what_has_changed()
  with_cache(function(run)
    run("", "TT")
    run("", "CC")
    run("a:fill(5)", "CC")
    run("", "TT", 0)
    run("values = { 3, 2, 1 }", "CCT")
    run("step = 2", "CT")
    for _, change in ipairs {
      "block = 8",
      "amount = 2",
      "a = cg.zeros(9)",
      "a = cg.zeros(8, 'f64')",
      "a = cg.zeros(16):slice { 1, -1, 2 }",
      "cg.checking(true)",
    } do
      run(change, "TT")
    end
  end)
end

function T.test_a_cached_winner_must_pass_the_check_again()
  with_cache(function(run)
    local only =
      "step, winner = %d, %d function check() return a[1] == winner end"
    run("step = 2", "TT")
    run(only:format(2, 1), "C[CS]") -- Only one that would win is checked.
    run(only:format(2, 2), "[CS]C")
    run(only:format(3, 1), "CS")
    run("step = 3", "CT")
  end)
end

function T.test_work_that_cannot_be_known_is_always_timed()
  with_cache(function(run)
    for _ = 1, 2 do
      run("function wrap(f) return function(...) f(...) end end", "TT")
      run(
        "function build(s) return kernel(s):over(8, { slice_ms = 9 }) end",
        "TT"
      )
    end
  end)
end

function T.test_the_cache_knows_a_table_arguments_sizes_and_methods()
  with_cache(function(run)
    local class = [[local Class = {}
      Class.__index = Class
      function Class:bump(i) self.a[i] = self.a[i] + %d end
      function args() return { setmetatable({ a = cg.zeros(%d) }, Class) } end
      function build() return cg.kernel("function(t) t:bump(cg.index()) end"):over(8) end]]
    run(class:format(1, 8), "TT")
    run(class:format(1, 8), "CC")
    run(class:format(2, 8), "TT")
    run(class:format(1, 9), "TT")
  end)
end

function T.test_the_cache_knows_a_modules_code_and_the_numbers_in_a_struct()
  with_cache(function(run)
    local function module(body, number, shared)
      local text = [[function args() return { cg.struct { a, cg.i64(%d) } } end
        function build()
          return cg.load_string(%q):kernel "k":with { grid = 1, block = 1, shared = %d }
        end]]
      local ptx = support.ptx("", ".param .align 8 .b8 s[16]", body)
      return text:format(number, ptx, shared)
    end
    run(module("", 1, 0), "TT")
    run("local first = a; a = cg.zeros(8) " .. module("", 1, 0), "CC")
    run(module("", 2, 0), "TT")
    run(module("", 1, 64), "TT")
    run(module("mov.u32 %r1, 1;", 1, 0), "TT")
  end)
end

return T
