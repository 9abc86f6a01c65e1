-- cudagrid in a host's process, with the host's states, finalizers, contexts and forks.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"
local shell = require "support.shell"

local T = {}

-- Makes an object whose finalizer is f, on any Lua.
local FINALIZED = [[
  local function finalized(f)
    if not newproxy then return setmetatable({}, { __gc = f }) end
    local proxy = newproxy(true)
    getmetatable(proxy).__gc = f
    return proxy
  end
]]

local JOB = [[return function()
    local cg = require "cudagrid"
    local add = cg.load("ptx/vector.ptx"):kernel("add_vector")
    local a = cg.array { 1, 2, 3 }
    add:over(a)(cg.zeros(3):pointer(), a, a:copy(), 3)
    cg.verify(a:slice { 1, 3, 2 }, { 1, 3 })
    Kept = { a, add, a:bytes(), cg.struct { a }, tostring(a) }
  end]]
local WITH_JOB = ("local code = %q "):format(JOB)

function T.test_exit_is_silent()
  local code =
    "A, M = cg.ones(9), cg.load 'ptx/vector.ptx'; cg.time(function() end)"
  lu.assertEquals(support.child(code), "")
end

function T.test_closing_a_state_gives_everything_back()
  local code = WITH_JOB
    .. [[
    local function free() return cg.device():memory().free end
    assert(require("host").run(code))
    local before = free()
    for _ = 1, 30 do assert(require("host").run(code)) end
    assert(before - free() < 2 ^ 23, "leaked")
  ]]
  lu.assertEquals(support.child(code), "")
end

function T.test_lua_kernels_under_a_constant_collector_and_at_closing()
  local code = [=[
    local job = [[return function()
      local cg = require "cudagrid"
      local fill = cg.kernel "function(a, x) a[cg.index()] = x end"
      local launch, a = fill:over(3, { slice_ms = 9 }), cg.zeros(3)
      fill = nil
      debug.sethook(function() collectgarbage() end, "", 5000)
      launch(a, 1)
      debug.sethook()
      launch(cg.zeros(3, "i32"), 1)
    end]]
    for _ = 1, 3 do assert(require("host").run(job)) end
  ]=]
  lu.assertEquals(support.child_on_fake(code), "")
  lu.assertEquals(support.child(code), "")
end

function T.test_each_lua_allocation_may_fail()
  support.starve("require 'cudagrid' " .. JOB, shell.fake())
  support.starve("require 'cudagrid' " .. JOB, { CUDAGRID_DEVICE = "cpu" })
end

function T.test_each_allocation_of_an_operation_may_fail()
  local job = [[
    local cg = require "cudagrid"
    local a = cg.ones(40)
    local part, _ = a:reshape { 2, 20 }, -a
    return function() Kept = -part end]]
  support.starve(job, shell.fake())
end

function T.test_custom_operations_go_with_their_kernels()
  local a = cg.ones(4)
  local function heap_after(count)
    for _ = 1, count do
      lu.assertEquals(cg.elementwise "function(x) return x + 1 end"(a)[4], 2)
    end
    for _ = 1, 3 do
      collectgarbage()
    end
    return collectgarbage("count")
  end
  local before = heap_after(20)
  lu.assertTrue(heap_after(100) - before < 100, "kilobytes were kept")
end

function T.test_the_hosts_context_stays_current()
  support.needs_gpu()
  local code = WITH_JOB
    .. [[
    local current = require("host").current_context
    local path, job = cg.info().driver.path, assert((loadstring or load)(code))()
    job()
    assert(current(path) == nil)
    local own = assert(current(path, "create"))
    job()
    assert(not pcall(cg.load_string, ".version 99.0 .target sm_60"))
    collectgarbage()
    assert(current(path) == own)
  ]]
  lu.assertEquals(support.child(code), "")
end

function T.test_a_forked_child_is_told()
  shell.needs_unix "fork"
  local output = support.child([[
    local a = cg.ones(4)
    local status = require("host").fork()
    if not status then return try(a.totable, a) end
    print(status, a[4] == 1)
  ]])
  lu.assertStrMatches(output, ".*forked after CUDA had started.*\n0\ttrue\n")
end

function T.test_a_forked_child_never_calls_the_driver()
  shell.needs_unix "fork"
  local output = support.child_on_fake(
    [[
    local host, a = require "host", cg.ones(4)
    Litter = { cg.ones(2 ^ 20), cg.pinned(4), cg.stream(), cg.event(),
      cg.load "ptx/vector.ptx", (cg.record(function() a:fill(2) end)) }
    print "forking"
    local status = host.fork()
    if status then return print("ended", status) end
    try(cg.zeros, 1)
    try(host.run, "return require('cudagrid').sync")
    Litter = nil
    collectgarbage()
    a:free()
  ]],
    { FAKE_TRACE = 1, LSAN_OPTIONS = "detect_leaks=0" }
  )
  lu.assertStrMatches(
    output:match("forking\n(.*ended\t%d+)"),
    ("[^\n]*forked after CUDA had started[^\n]*\n"):rep(2) .. "ended\t0"
  )
end

function T.test_a_fork_before_the_first_use_does_no_harm()
  shell.needs_unix "fork"
  local output = support.child [[
    cg.grid { 3, 4 }
    print(require("host").fork(), cg.ones(3):sum() == 3)
  ]]
  lu.assertEquals(output, "nil\ttrue\n0\ttrue\n")
end

function T.test_finalizers_that_outlive_the_library()
  local code = FINALIZED
    .. [[
    local a, launch
    Last = finalized(function() print(pcall(a.bytes, a)) print(pcall(launch)) end)
    a = require("cudagrid").ones(1)
    launch = require("cudagrid").load("ptx/vector.ptx"):kernel("axpy"):over(1)
  ]]
  local output = shell.must(shell.inline(code))
  lu.assertEquals(
    output,
    ("false\t(command line):8: cudagrid is closed\n"):rep(2)
  )
end

function T.test_a_finalizer_frees_an_array_in_use()
  local code = FINALIZED
    .. [[
    collectgarbage("setpause", 0)
    local freed = 0
    for i = 1, 3000 do
      local a = cg.ones { 8, 40 }
      finalized(function() a:free() end)
      local ok, why = pcall(function()
        for _ = 1, i % 7 do a[1] = a:transpose():copy():reshape { 8, 40 }:totable()[2] end
        if i % 10 == 0 then cg.add(a, a[2], { out = a }) end
      end)
      assert(ok or why:find("freed"), why)
      freed = freed + (ok and 0 or 1)
    end
    assert(freed > 0)
  ]]
  if _VERSION == "Lua 5.5" then
    code = code:gsub('"setpause"', '"param", "pause"')
  end
  lu.assertEquals(support.child_on_cpu(code), "")
end

function T.test_finalizers_may_copy_at_any_time()
  local code = FINALIZED
    .. [[
    local function work() return cg.identity(3):transpose():copy():get(3, 3) end
    local function arm(cycles)
      finalized(function() if cycles > 1 then arm(cycles - 1) else assert(work() == 1) end end)
    end
    Last = finalized(function()
      print(work() == 1, cg.ones(3, "u8"):slice({ 1, 3, 2 }):copy()[2])
    end)
    cg.ones(1)
    for cycles = 1, 4 do arm(cycles) end
    assert(work() == 1 and cg.ones(400):sort():sum() == 400)
  ]]
  lu.assertEquals(support.child(code, nil, 60), "true\t1\n")
end

function T.test_coroutines_share_objects()
  local a = coroutine.wrap(function()
    return cg.array { 1, 2 }
  end)()
  collectgarbage()
  lu.assertEquals(
    coroutine.wrap(function()
      return a:copy()[2]
    end)(),
    2
  )
end

function T.test_the_coroutine_that_opened_it_may_go()
  local code = [=[require("host").run [[
    local cg, a, double, graph
    local gone = setmetatable({}, { __mode = "k" })
    local opener = coroutine.create(function()
      cg = require "cudagrid"
      a, double = cg.ones(3), cg.kernel "function(x) x[cg.index()] = 2 * x[cg.index()] end"
      graph = cg.record(function() cg.add(a, a, { out = a }) end)
    end)
    assert(coroutine.resume(opener))
    gone[opener], opener = true, nil
    collectgarbage()
    assert(next(gone) == nil)
    return function()
      coroutine.wrap(function()
        double:over(a:fill(1))(a)
        graph()
        assert(not pcall(cg.add, a, cg.ones(2)))
        assert((a * a):sum() == 48)
      end)()
    end]]
    print "done"]=]
  lu.assertEquals(support.child(code), "done\n")
end

function T.test_each_state_has_its_own_settings()
  local code = [=[
    local side = cg.stream()
    cg.use(side)
    cg.seed(1)
    require("host").run [[return function()
      local other = require "cudagrid"
      other.use(other.stream())
      other.checking(true)
      other.seed(2)
    end]]
    print(cg.use(side) == side, cg.checking(), cg.random(1)[1] == cg.random(1, { seed = 1 })[1])
  ]=]
  lu.assertEquals(
    support.child(code, { CUDAGRID_CHECK = 0 }),
    "true\tfalse\ttrue\n"
  )
end

function T.test_requiring_again_gives_the_same_module()
  package.loaded.cudagrid = nil
  lu.assertIs(require "cudagrid", cg)
end

-- It embeds a LuaJIT of its own, whose debug interface differs.
function T.test_tarantool()
  shell.needs_unix "Tarantool"
  lu.skipIf(_VERSION ~= "Lua 5.1", "needs a build for Lua 5.1 or LuaJIT")
  lu.skipIf(shell.build:find("sanitized"), "needs a build with no sanitizer")
  shell.needs("tarantool")
  local code = [[
    local cg = require "cudagrid"
    local a = cg.ones(3) + 1
    cg.kernel(function(x) x[1] = 5 end):over(1)(a)
    require("fiber").create(function() print(a:sum(), pcall(a.get, a, 9)) end)
    os.exit(0)]]
  local output = shell.with_file(code, function(path)
    local command = "CUDAGRID_DEVICE=%s LUA_CPATH=%s tarantool %s </dev/null"
    return shell.must(
      command:format(shell.device, shell.quote(shell.build .. "/?.so"), path)
    )
  end)
  lu.assertStrMatches(output, "9\tfalse\t.*from 1 to 3, got 9\n")
end

return T
