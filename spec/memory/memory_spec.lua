-- How device memory is allocated, collected and given back.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local raises = support.raises
local T = {}

local function used()
  collectgarbage()
  collectgarbage()
  return cg.device():memory().used
end

function T.test_views_keep_memory_alive()
  local before = used()
  local row = cg.ones({ 100, 10 })[7]
  lu.assertEquals(used() - before, 4000)
  lu.assertEquals(row[10], 1)
  row:free()
  lu.assertEquals(used(), before)
end

function T.test_free()
  local before = used()
  local a = cg.ones { 4, 4 }
  local row, other = a[1], a[2]
  other:free()
  raises("was freed", other.totable, other)
  lu.assertEquals(row[1], 1)
  a:free()
  a:free()
  lu.assertEquals(used(), before)
  for _, array in ipairs { a, row } do
    lu.assertEquals(tostring(array), "freed array")
    for _, method in ipairs { "bytes", "copy", "transpose", "pointer", "rows" } do
      raises("was freed", array[method], array)
    end
    raises("was freed", support.get, array, 1)
    raises("was freed", cg.verify, array, 1)
    raises("was freed", cg.grid, array)
  end
  row:free()
end

function T.test_close()
  local scope = (loadstring or load)("local a <close> = ...; return a[1]")
  lu.skipIf(not scope, "needs Lua 5.4")
  local a = cg.ones(1)
  lu.assertEquals(scope(a), 1)
  raises("was freed", a.bytes, a)
end

function T.test_closing_a_view_ends_only_that_view()
  local scope = (loadstring or load)("local a <close> = ...")
  lu.skipIf(not scope, "needs Lua 5.4")
  local a = cg.ones { 2, 2 }
  local row, other = a[1], a[2]
  scope(row)
  scope(row)
  raises("was freed", row.bytes, row)
  lu.assertEquals({ a:sum(), other:sum() }, { 4, 2 })
  scope(a)
  scope(a)
  raises("was freed", other.bytes, other)
end

-- Queued kernels may be waiting for one that is still to be launched.
function T.test_finalizers_never_wait()
  local output = support.child_on_fake(
    [[
    local function litter()
      local small, large, pinned = cg.ones(4), cg.ones(2 ^ 20), cg.pinned(4)
      local graph = cg.record(function() small:copy() end)
      local main = cg.use(cg.stream())
      cg.load("ptx/vector.ptx"):kernel("axpy"):over(4)(1, pinned, large, 4)
      cg.kernel("function(a) a[1] = 1 end"):over(1)(small)
      graph()
      return { small, large, pinned, graph, cg.event(), (cg.use(main)) }
    end
    collectgarbage("stop")
    litter()
    print "collecting"
    collectgarbage()
    collectgarbage()
    print "collected"
    print(cg.device():memory().used)
  ]],
    { FAKE_TRACE = 1 }
  )
  local calls = output:match("collecting\n(.*)collected\n.*\n0\n")
  lu.assertNotNil(calls, output)
  for _, slow in ipairs { "Synchronize", "MemFree", "ModuleUnload" } do
    lu.assertNotStrContains(calls, slow)
  end
end

function T.test_ten_times_the_card_without_collectgarbage()
  local total = cg.device():memory().total
  for _, parts in ipairs { 200, 2.5 } do
    local size, last = math.floor(total / parts)
    for i = 1, 10 * parts do
      last = cg.empty(size, "u8")
      last[size] = i % 256
    end
    lu.assertEquals(last[size], 10 * parts % 256)
    last:free()
  end
  cg.device():trim()
end

-- `collected` tells whether any collection has ended since `watch` was called.
local WATCH = [[
  local weak = setmetatable({}, { __mode = "v" })
  local function watch() weak[1] = {} end
  local function collected() return weak[1] == nil end
  local function large() cg.empty(2 ^ 25, "u8") end -- An eighth of the card.
]]

function T.test_a_stopped_collector_runs_only_when_memory_is_out()
  local code = [[
    collectgarbage("stop")
    watch()
    local heap = collectgarbage("count")
    for _ = 1, 6 do large() end
    assert(collectgarbage("count") < heap + 20)
    cg.record(large)
    cg.pinned(300 * 2 ^ 20, "u8")
    for _ = 1, 100 do cg.stream() end
    for _ = 1, 400 do cg.load "ptx/matrix.ptx" end
    cg.from_function(2 ^ 21, function() return 1 end, "f64")
    print(collected())
    for _ = 1, 30 do large() end
    print(collected())
    if _VERSION ~= "Lua 5.1" or jit then assert(not collectgarbage("isrunning")) end]]
  lu.assertEquals(support.child_on_fake(WATCH .. code), "false\ntrue\n")
end

function T.test_a_running_collector_keeps_pace_with_the_device()
  local code = [[
    local function job()
      for _ = 1, 30 do
        large()
        assert(cg.device():memory().used <= 2 ^ 27 + 2 ^ 25)
      end
    end
    job()
    cg.record(job)
    for i = 1, 1e6 do Litter = { i } end
    print(collectgarbage("count") < 10000)]]
  lu.assertEquals(support.child_on_fake(WATCH .. code), "true\n")
end

function T.test_out_of_memory()
  local total = cg.device():memory().total
  raises("out of memory", cg.empty, 2 ^ 53, "f64")
  local held = cg.empty(math.floor(0.6 * total), "u8")
  held[1] = 3
  raises("in live arrays", cg.empty, held.size, "u8")
  lu.assertEquals(held[1], 3)
  held:free()
  cg.device():trim()
end

function T.test_trim()
  support.needs_gpu()
  cg.empty(2 ^ 28):free()
  cg.sync()
  local before = cg.device():memory()
  cg.device():trim()
  local after = cg.device():memory()
  lu.assertTrue(before.cached >= 2 ^ 30 and after.cached < 2 ^ 29)
  lu.assertTrue(after.free > before.free and after.total == before.total)
end

function T.test_more_than_2_to_the_31_elements()
  support.needs_gpu()
  local n = 2 ^ 31 + 1001
  lu.skipIf(cg.device():memory().free < 11 * n, "needs 24 GB")
  local x = cg.full(n, 1.5)
  x[n], x[2 ^ 31 + 1] = 4, 5
  local y = x:copy()
  cg.load("ptx/vector.ptx"):kernel("axpy"):over(y)(2, x, y, n)
  lu.assertEquals(
    { #y, y[1], y[2 ^ 31], y[2 ^ 31 + 1], y[n] },
    { n, 4.5, 4.5, 15, 12 }
  )
  cg.verify(y:slice { 2, -1, 2 ^ 20 }, 4.5)
  lu.assertEquals(y:slice({ 1, -1, 2 ^ 31 }):totable(), { 4.5, 15 })
  lu.assertStrContains(tostring(y), "4.5,  12}")
  x:free()
  y:free()
  local bytes = cg.full(2 ^ 32 + 5, 9, "u8")
  lu.assertEquals(bytes:slice({ -2, -1 }):bytes(), "\9\9")
  bytes:free()
  cg.device():trim()
end

return T
