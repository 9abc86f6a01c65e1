-- cg.record, and replaying what it gives.
local cg = require "cudagrid"
local lu = require "luaunit"
local slow = require "support.slow"
local support = require "support.common"

local raises, on = support.raises, support.using
local T = support.suite(nil, false)

local function incrementing(a)
  return cg.record(function()
    cg.add(a, 1, { out = a })
  end)
end

function T.test_recording_runs_nothing_and_each_call_runs_all()
  local a, b, step = cg.ones(5), cg.zeros(5), 2
  local axpy = cg.load("ptx/vector.ptx"):kernel("axpy")
  local graph, doubled, more = cg.record(function()
    axpy:over(b)(step, a, b, 5)
    a:slice({ 1, 2 }):fill(3)
    a:slice({ 1, -1, 4 }):fill(1)
    return (b + b):copy(), "more"
  end)
  step = 100
  lu.assertEquals({ b:sum(), more }, { 0, "more" })
  lu.assertEquals(tostring(graph), "graph of 3 launches on " .. cg.device().id)
  graph()
  graph()
  lu.assertEquals(doubled:totable(), { 8, 16, 8, 8, 8 })
end

function T.test_timing_a_graph_replays_it()
  local replays = cg.zeros(1)
  cg.time(incrementing(replays))
  lu.assertTrue(replays[1] >= 5)
end

local UNSET = "holds nothing until the graph has run"

-- Gives a graph, and the array of four 3s that it makes.
local function making(make)
  return cg.record(function()
    return (make or cg.empty)(4):fill(1):copy_from(cg.full(4, 3))
  end)
end

local copy_over =
  cg.kernel "function(to, from) to[cg.index()] = from[cg.index()] end"

function T.test_what_a_graph_makes_cannot_be_read_before_it_has_run()
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(4)
  local axpy = cg.load("ptx/vector.ptx"):kernel("axpy"):over(4)
  local bump = cg.kernel("function(x) x[1] = x[1] + 1 end"):over(1)
  local count = cg.kernel("function(x) cg.atomic_add(x, 1, 1) end"):over(1)
  local b, path = cg.ones(4), os.tmpname()
  local reads = {
    tostring,
    b.totable,
    b.bytes,
    b.copy,
    b.sum,
    b.sort,
    cg.neg,
    bump,
    count,
    function(a)
      return a[2]
    end,
    function(a)
      a:slice({ 1, 4, 2 }):copy()
    end,
    function(a)
      a:to("cpu")
    end,
    function(a)
      a:save(path)
    end,
    function(a)
      b:copy_from(a)
    end,
    function(a)
      cg.verify(a, 3)
    end,
    function(a)
      cg.add(a, 1, { out = a })
    end,
    function(a)
      cg.matmul(a, a)
    end,
    function(a)
      copy_over:over(4)(b, a)
    end,
    function(a)
      copy_over:over(4)(a, a)
    end,
    function(a)
      add(a, b, b, 4)
    end,
    function(a)
      add(b, a:pointer(), b, 4)
    end,
    function(a)
      axpy(1, b, a, 4)
    end,
  }
  for _, make in ipairs { cg.empty, cg.pinned } do
    for _, read in ipairs(reads) do
      local graph, a = making(make)
      raises(UNSET, read, a)
      raises(UNSET, read, a)
      graph()
      read(a)
    end
  end
  os.remove(path)
end

function T.test_what_a_lost_graph_made_stays_unreadable()
  local graph, dropped = making()
  local failed
  graph:free()
  pcall(cg.record, function()
    failed = cg.ones(4)
    error("mine")
  end)
  raises(UNSET, dropped.totable, dropped)
  raises(UNSET, failed.totable, failed)
  dropped, failed = nil, nil -- luacheck: ignore
  collectgarbage()
  lu.assertEquals(cg.empty(4):bytes():len(), 16) -- It may be the same block.
end

function T.test_what_a_graph_makes_may_be_written_first()
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(4)
  local ones, twos = cg.ones(4), cg.full(4, 2)
  local writes = {
    function(a)
      a:fill(2)
    end,
    function(a)
      a:copy_from(twos)
    end,
    function(a)
      a:copy_from { 2, 2, 2, 2 }
    end,
    function(a)
      a:reshape({ 2, 2 }):transpose():fill(2)
    end,
    function(a)
      a[1] = 2
      a[4] = 2
      a:slice({ 2, 3 }):fill(2)
    end,
    function(a)
      cg.add(ones, 1, { out = a })
    end,
    function(a)
      copy_over:over(4)(a, twos)
    end,
    function(a)
      add(ones, ones, a, 4)
    end,
    function(a)
      cg.record(function()
        a:fill(1)
        cg.add(a, 1, { out = a })
      end)()
    end,
  }
  for _, make in ipairs { cg.empty, cg.pinned } do
    for _, write in ipairs(writes) do
      local graph, a = making(make)
      write(a)
      lu.assertEquals(a:totable(), { 2, 2, 2, 2 })
      graph()
      lu.assertEquals(a:totable(), { 3, 3, 3, 3 })
    end
  end
end

function T.test_a_partial_or_refused_write_leaves_the_rest_unreadable()
  local a, other = select(2, making()), select(2, making())
  raises(UNSET, a.copy_from, a, other)
  raises(UNSET, copy_over:over(4), a, other)
  copy_over:over(0)(a, cg.ones(4))
  a:slice({ 1, 4, 3 }):fill(5)
  raises(UNSET, a.get, a, 2)
  a[1] = 6
  lu.assertEquals(a[1], 6)
  raises(UNSET, a.get, a, 2)
end

function T.test_a_graph_needs_the_one_that_makes_its_input()
  local first, a = making()
  local second, b = cg.record(function()
    return a + 1
  end)
  raises(UNSET, second)
  raises(UNSET, b.totable, b)
  first()
  second()
  lu.assertEquals(b:totable(), { 4, 4, 4, 4 })
end

function T.test_an_empty_graph()
  local graph = cg.record(function()
    return cg.empty(0) + 1
  end)
  graph()
  cg.sync()
  lu.assertStrContains(tostring(graph), "graph of 0 launches")
end

function T.test_operations_with_scratch_replay_on_new_data()
  local a = cg.zeros { 48, 48 }
  local function work()
    local product = cg.matmul(a, a:transpose())
    return product:sum(1):cumsum(),
      a:reshape(-1):sort(),
      cg.random(4, { seed = 1 })
  end
  local results = { cg.record(work) }
  for seed = 1, 2 do
    a:copy_from(cg.random(a.shape, { seed = seed }))
    results[1]()
    for i, want in ipairs { work() } do
      cg.verify(results[i + 1], want)
    end
  end
end

function T.test_the_first_product_may_be_inside()
  local code = [[
    local a = cg.ones { 300, 300 }
    local graph, c = cg.record(function() return cg.matmul(a, a) end)
    graph()
    graph()
    print(c:min() == 300 and c:max() == 300)
  ]]
  code = support.on_gpu() and code or code:gsub("300", "8")
  lu.assertEquals(support.child(code), "true\n")
end

function T.test_a_graph_holds_its_arrays_and_code()
  local out = cg.zeros(3)
  local function used()
    cg.device():trim()
    return cg.device():memory().used
  end
  local before = used()
  local graph = cg.record(function()
    local kernel =
      cg.kernel "function(o, x) local i = cg.index(); o[i] = o[i] + x[i] end"
    kernel:over(out)(out, cg.full(3, 2))
    cg.load("ptx/vector.ptx"):kernel("axpy"):over(out)(1, cg.ones(3), out, 3)
  end)
  lu.assertEquals(used(), before + 24)
  cg.full(3, -1)
  graph()
  graph()
  support.raises("too many arguments", graph.free, graph, 1)
  graph:free()
  graph:free()
  lu.assertEquals(
    { used(), out:sum(), tostring(graph) },
    { before, 18, "freed graph" }
  )
  raises("the graph was freed", graph)
end

function T.test_a_freed_array_ends_its_graphs()
  local a = cg.zeros(3)
  local view = a:slice { 1, 2 }
  local graph = incrementing(view)
  view:free()
  graph()
  lu.assertEquals(a:totable(), { 1, 1, 0 })
  a:free()
  raises("an array that the graph uses was freed", graph)
end

function T.test_what_cannot_be_recorded_raises_and_does_no_harm()
  local a, pinned, before = cg.zeros(4), cg.pinned(4), cg.event()
  local other = incrementing(a)
  local sliced = cg.kernel("function(x) x[cg.index()] = 9 end")
    :over(4, { slice_ms = 5 })
  for words, f in pairs {
    ["cannot read an array back inside cg.record"] = function()
      return a[1]
    end,
    ["cannot read an array back"] = function()
      return pinned[1]
    end,
    ["cannot upload inside cg.record"] = function()
      cg.array { 1 }
    end,
    ["cannot upload"] = function()
      a:copy_from { 1, 2, 3, 4 }
    end,
    ["cannot give Lua a value"] = function()
      a:sum()
    end,
    ["cannot wait for the device"] = cg.sync,
    ["cannot wait for an event"] = function()
      cg.await(before)
    end,
    ["an event from outside"] = function()
      cg.stream():wait(before)
    end,
    ["cg.time waits"] = function()
      cg.time(print)
    end,
    ["a launch in slices waits"] = function()
      sliced(a)
    end,
    ["a graph cannot be called inside"] = function()
      other()
    end,
    ["cg.record cannot be used inside"] = function()
      cg.record(print)
    end,
  } do
    raises(words, cg.record, f)
    local graph = cg.record(function()
      assert(not pcall(f))
      a:fill(7)
    end)
    lu.assertEquals(a:fill(0):sum(), 0)
    graph()
    lu.assertEquals(a:sum(), 28)
  end
  raises("cg.record must be a function, got 3", cg.record, 3)
  raises("too many arguments", other, 1)
end

function T.test_an_error_or_a_yield_ends_the_recording()
  local main, problem = cg.use(cg.device()), {}
  local ok, caught = pcall(cg.record, function()
    cg.use(cg.stream())
    error(problem)
  end)
  lu.assertEquals(
    { ok, caught == problem, cg.use(main) == main },
    { false, true, true }
  )
  coroutine.wrap(function()
    raises("cannot yield inside cg.record", cg.record, function()
      coroutine.yield()
    end)
  end)()
end

function T.test_a_graph_belongs_to_one_device()
  support.needs_gpu()
  local graph, far = incrementing(cg.zeros(1)), on("cpu", cg.zeros, 4)
  raises("but cpu is current", on, "cpu", graph)
  for _, f in ipairs {
    function()
      cg.use("cpu")
    end,
    function()
      far:fill(1)
    end,
    function()
      far:slice({ 1, 4, 2 }):fill(1)
    end,
  } do
    raises("cannot take in work on cpu", cg.record, f)
  end
end

function T.test_other_streams_are_recorded_too()
  local a, s, event = cg.zeros(4), cg.stream(), nil
  local graph, b = cg.record(function()
    slow.fill(a, 2)
    event = cg.event()
    s:wait(event)
    return on(s, cg.add, a, 1)
  end)
  lu.assertEquals(a:sum(), 0)
  graph()
  lu.assertEquals(b:sum(), 12)
  raises("made inside cg.record", event.sync, event)
end

function T.test_a_replay_is_ordered_with_other_streams()
  local a, s, t = cg.zeros(4), cg.stream(), cg.stream()
  local graph = incrementing(a)
  on(s, slow.fill, a, 5)
  on(t, function()
    graph()
    slow.stall()
    graph()
  end)
  lu.assertEquals(a:totable(), { 7, 7, 7, 7 })
end

function T.test_pinned_copies_read_and_write_at_replay()
  local from, to = cg.pinned(3), cg.pinned(3)
  local graph = cg.record(function()
    slow.stall()
    to:copy_from(from:copy() * 2)
    to[3] = -1
  end)
  for i = 1, 3 do
    from:fill(i)
    graph()
    from:fill(100)
    lu.assertEquals(to:totable(), { 2 * i, 2 * i, -1 })
  end
end

function T.test_a_failure_in_a_replay_is_raised_each_time()
  local a, at = cg.zeros(2), cg.full(1, 3, "i32")
  local graph = cg.record(function()
    cg.kernel("function(x, i) x[i[1]] = 1 end"):over(1)(a, at)
  end)
  for _, stream in ipairs { cg.use(cg.device()), cg.stream(), cg.stream() } do
    on(stream, graph)
    raises("index 3 is out of range", stream.sync, stream)
  end
  at:fill(2)
  graph()
  lu.assertEquals(a:totable(), { 0, 1 })
end

function T.test_a_failure_belongs_to_the_stream_of_the_replay()
  local s, a, other = cg.stream(), cg.zeros(1), cg.zeros(1)
  local stray = cg.kernel("function(x) x[2] = 1 end"):over(1)
  local graph = cg.record(function()
    stray(a)
  end)
  local events = on(s, function()
    graph()
    local first = cg.event()
    graph()
    for _ = 1, 1100 do -- so many that the CPU device runs them
      other:fill(0)
    end
    return { first, cg.event() }
  end)
  cg.sync()
  raises("index 2 is out of range", events[1].sync, events[1])
  raises("may have failed too", events[2].sync, events[2])
  on(s, graph)
  on(s, stray, a)
  raises("index 2 is out of range", s.sync, s)
  s:sync()
end

function T.test_an_operand_that_is_also_out_survives_failed_replays()
  local a, d = cg.array({ 4, 6 }, "i32"), cg.array({ 2, 0 }, "i32")
  local graph = cg.record(function()
    cg.idiv(a, d, { out = a })
  end)
  graph()
  graph()
  raises("division by zero", cg.sync)
  lu.assertEquals(a:totable(), { 4, 6 })
end

function T.test_ranges_need_no_upload()
  local graph, a, b, c = cg.record(function()
    return cg.range(2, 8, 3), cg.linspace(0, 1, 5), cg.range(1, 0)
  end)
  graph()
  lu.assertEquals(
    { a:totable(), b:totable(), #c },
    { { 2, 5, 8 }, { 0, 0.25, 0.5, 0.75, 1 }, 0 }
  )
end

function T.test_finalizers_stay_out_of_a_recording()
  lu.skipIf(support.is_plain_5_1, "cannot rest its collector")
  local a = cg.zeros(1)
  local function finalizer()
    cg.add(a, 1, { out = a })
  end
  local graph = cg.record(function()
    if newproxy then
      getmetatable(newproxy(true)).__gc = finalizer
    else
      setmetatable({}, { __gc = finalizer })
    end
    for i = 1, 200000 do
      local _ = { i }
    end
    cg.device():trim()
  end)
  collectgarbage()
  lu.assertEquals(a[1], 1)
  graph()
  lu.assertEquals(a[1], 1)
end

-- Unloading would wait, and so make the CPU device run what is queued.
function T.test_no_module_is_unloaded_inside_a_recording()
  on("cpu", function()
    local old, a = { cg.load("ptx/vector.ptx") }, cg.zeros(4)
    old[1]:kernel("axpy"):over(a)(1, a, a, 4)
    local event = cg.event()
    cg.record(function()
      old[1] = nil
      collectgarbage()
      collectgarbage()
      cg.load("ptx/matrix.ptx")
    end)
    lu.assertFalse(event:done())
  end)
end

function T.test_a_dropped_module_is_unloaded_after_the_recording()
  local output = support.child_on_fake(
    [[
    Module = cg.load "ptx/vector.ptx"
    cg.record(function()
      Module = nil
      collectgarbage()
      Module = cg.load "ptx/matrix.ptx"
      cg.device():trim()
    end)
    cg.device():trim()
    print "trimmed"
  ]],
    { FAKE_TRACE = 1 }
  )
  local inside, after =
    output:match("BeginCapture(.*)EndCapture(.*)\ntrimmed\n")
  lu.assertNotStrContains(inside, "cuModuleUnload")
  lu.assertStrContains(after, "cuModuleUnload")
end

function T.test_other_threads_finalize_during_a_recording()
  local code = [=[
    local a = cg.zeros(4)
    local graph = cg.record(function()
      cg.add(a, 1, { out = a })
      io.write(require("embedder").threads [[
        for _ = 1, 3 do
          assert(cg.ones(2 ^ 19)[1] + cg.ones(4)[1] == 2)
          collectgarbage()
        end]])
      cg.add(a, 1, { out = a })
    end)
    graph()
    graph()
    print(a:sum() == 16)
  ]=]
  lu.assertEquals(support.child(code), "true\n")
end

function T.test_checking_mode_waits_for_a_replay()
  cg.checking(true)
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector")
  local a = cg.ones(64)
  local graph, poisoned, sum = cg.record(function()
    return cg.empty(2), a + a
  end)
  lu.assertTrue(poisoned[1] ~= poisoned[1])
  graph()
  lu.assertEquals(sum:sum(), 128)
  graph = cg.record(function()
    add:over(a)(a, a, cg.empty(60), 64)
  end)
  raises("past the end, at element 61 of 60", graph)
end

function T.test_recording_under_a_constant_collector()
  local code = [[
    local slow = require "support.slow"
    local a, side = cg.zeros(2 ^ (cg.device().kind == "gpu" and 19 or 4)), cg.stream()
    slow.collecting(function()
      for round = 1, 8 do
        Litter = { cg.ones(a.shape), cg.load "ptx/vector.ptx", cg.event(), cg.stream(),
          cg.pinned(4), (cg.record(function() a:copy() end)) }
        local graph = cg.record(function()
          Litter = nil
          local axpy = cg.load("ptx/vector.ptx"):kernel("axpy")
          axpy:over(a)(1, cg.ones(a.shape) * 2, a, a.size)
          if round % 4 == 0 then cg.device():trim() end
        end)
        cg.full(a.shape, -1)
        slow.stall(1)
        graph()
        side = cg.use(side)
        graph()
      end
    end)
    print(a:min() == 32, a:max() == 32)
  ]]
  lu.assertEquals(support.child(code), "true\ttrue\n")
end

function T.test_closing_the_state_inside_a_recording()
  lu.skipIf(support.is_plain_5_1, "os.exit cannot close")
  local code = "cg.record(function() cg.ones(3); os.exit(0, true) end)"
  lu.assertEquals(support.child(code), "")
end

return T
