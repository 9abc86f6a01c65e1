-- What a long-lived host does: it opens many states, runs many threads, and meets a
-- failure at every step.
local lu = require "luaunit"
local share = require "support.share"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

-- This job takes each kind of resource, and compiles nothing.
local JOB = [[
  local function job()
    local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(4)
    local a, p, side = cg.ones(4), cg.pinned(4):fill(2), cg.stream()
    local graph, b = cg.record(function()
      local sum = a:copy():copy_from(p)
      add(a, sum, sum, 4)
      return sum
    end)
    cg.use(side)
    graph()
    local large = cg.zeros(2 ^ 19)
    cg.use(cg.device()):wait(cg.event())
    p:copy_from(b)
    large:slice({ 1, 4 }):copy_from(b)
    large:free()
    cg.event():done()
    local view = host.round_trip(b)
    local lent, loan = host.lend { shape = { 4 }, device = LENDER }
    Kept = { graph, view, side, p, lent:bytes(), host.take(a) }
    host.revoke(loan)
    host.join()
    host.sync()
    return p[4], view[1]
  end
]]

local CHECKED = "LENDER = 'cpu'"
  .. JOB
  .. "local x, y = job(); assert(x == 3 and y == 3)"

function T.test_a_thousand_states_leak_nothing()
  local code = [[
    local embedder = require "embedder"
    local function usage(cycles)
      for _ = 1, cycles do embedder.run(%q, {}) end
      collectgarbage()
      return embedder.heap_bytes(), -cg.device():memory().free
    end
    cg.sync()
    local heap, device = usage(50)
    local heap_after, device_after = usage(1000)
    assert(heap_after - heap < 16 * 1000, heap_after - heap)
    assert(device_after <= device, device_after - device)]]
  -- What malloc keeps in a thread's cache would count as used.
  local env = { GLIBC_TUNABLES = "glibc.malloc.tcache_count=0" }
  lu.assertEquals(support.child(code:format(CHECKED), env), "")
end

function T.test_eight_states_on_eight_threads()
  local script = CHECKED
    .. [[
    local n = cg.device().kind == "gpu" and 256 or 8
    local scale = cg.kernel(function(m, k)
      local i, j = cg.index()
      m[i][j] = k * m[i][j]
    end)
    for round = 1, n / 4 do
      local m = cg.full({ n, n }, round % 7)
      cg.use(cg.stream())
      local graph, product = cg.record(function()
        scale:over(m)(m, 2)
        return cg.matmul(m, cg.ones { n, n })
      end)
      graph()
      cg.verify(product:totable(), 2 * n * (round % 7))
      job()
    end]]
  local code = "for _ = 1, 2 do io.write(require('embedder').threads(%q)) end"
  lu.assertEquals(support.child(code:format(script)), "")
end

-- Each Lua allocates in its own order, so shares do not add up, and the last takes all.
function T.test_each_allocation_of_opening_may_fail()
  local step = share.is_last and 1 or share.step
  local code = [[
    local budget, step = %d, %d
    while select(3, require("embedder").run("assert(cg.ones(1)[1] == 1)",
      { device = "cpu", budget = budget })) do
      budget = budget + step
    end
    assert(budget > 500)]]
  lu.assertEquals(support.child(code:format(share.first(step), step)), "")
end

function T.test_each_lua_allocation_may_fail()
  local job = "cg, host = require 'cudagrid', require 'embedder'"
    .. JOB
    .. "return job"
  support.starve(job, shell.fake())
  support.starve(job, { CUDAGRID_DEVICE = "cpu" })
end

function T.test_each_driver_call_may_fail()
  local script = JOB
    .. "local ok, why = pcall(job); if not ok then print(why); job() end"
  local code = ("require('embedder').run(%q, {})"):format(script)
  local function run(env)
    return support.child_on_fake(code, env)
  end
  local calls, raised =
    tonumber(run({ FAKE_COUNT = 1 }):match("^(%d+) calls, %d+ bytes\n$")), 0
  for n = 1, calls do
    local output = run { FAKE_FAIL = n }
    lu.assertTrue(output == "" or output:find("UNKNOWN, 999") ~= nil, output)
    raised = raised + (output == "" and 0 or 1)
  end
  lu.assertTrue(raised > 40, raised)
end

function T.test_a_forked_child_is_told_by_every_call()
  shell.needs_unix "fork"
  local output = support.child(
    [[
    local host, p, event, stream = require "embedder", cg.pinned(4), cg.event(), cg.stream()
    local a = cg.ones(4)
    local graph = cg.record(function() a:fill(2) end)
    host.export(a)
    local status = require("host").fork()
    if status then return graph(), host.delete(), print(status, a[1] == 2) end
    for _, f in ipairs { graph, cg.stream, cg.event, host.sync, host.join,
      function() return p[1] end, function() event:done() end, function() stream:sync() end,
      function() cg.record(print) end, function() cg.pinned(1) end, function() host.take(a) end,
      function() host.lend { shape = { 1 } } end } do
      local ok, why = pcall(f)
      assert(not ok and why:find("forked after CUDA had started"), why)
    end
    host.delete()
  ]],
    { LSAN_OPTIONS = "detect_leaks=0" }
  ) -- the child must leave the driver's objects
  lu.assertEquals(output, "0\ttrue\n")
end

return T
