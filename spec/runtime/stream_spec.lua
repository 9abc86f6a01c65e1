-- Streams and events, and how the uses of an array on several streams are ordered.
local cg = require "cudagrid"
local lu = require "luaunit"
local slow = require "support.slow"
local support = require "support.common"

local raises, on = support.raises, support.using
local T = support.suite(nil, false)

local fail = cg.kernel "function(a) a[cg.index() + 100] = 1 end"
local copy =
  cg.kernel "function(to, from) local i = cg.index(); to[i] = from[i] end"

-- Unlike support.raises, this does not wait for the device afterwards.
local raises_at = lu.assertErrorMsgContains

-- Ask this once for an event, since asking twice makes the CPU device run the work.
local function is_pending(event)
  return not event:done()
end

function T.test_streams_are_objects()
  local main, s = cg.use(cg.device()), cg.stream()
  lu.assertIs(cg.use(s), main)
  lu.assertIs(cg.use(main), s)
  lu.assertIs(s.device, cg.device())
  lu.assertFalse(s == cg.stream())
  lu.assertStrMatches(tostring(s), "stream %d+ on " .. cg.device().id)
  lu.assertEquals(tostring(cg.event()), "event on " .. cg.device().id)
  raises("must be an event, got 3", s.wait, s, 3)
  raises("must be an event, got nil", cg.await)
  raises("too many arguments", cg.stream, 1)
end

function T.test_a_dropped_stream_stays_current()
  local main = cg.use(cg.stream())
  local a = cg.empty(4)
  slow.fill(a, 3)
  collectgarbage()
  local other = cg.stream()
  lu.assertFalse(cg.use(main) == other)
  lu.assertEquals(a:sum(), 12)
end

function T.test_dropped_streams_are_used_again()
  local a, highest = cg.zeros(1), 0
  for _ = 1, 500 do
    local s = cg.stream()
    on(s, a.fill, a, 1)
    highest = math.max(highest, tonumber(tostring(s):match("%d+")))
  end
  lu.assertTrue(highest < 150, highest)
end

local WRITERS = {
  fill = function(a)
    a:fill(2)
  end,
  strided_fill = function(a)
    a:slice({ -1, 1, -1 }):fill(2)
  end,
  upload = function(a)
    a:copy_from { 2, 2, 2, 2 }
  end,
  copy = function(a)
    a:copy_from(cg.full(4, 2))
  end,
  operation = function(a)
    cg.add(cg.ones(4), 1, { out = a })
  end,
  lua_kernel = function(a)
    copy:over(a)(a, cg.full(4, 2))
  end,
  ptx_kernel = function(a)
    local one = cg.ones(4)
    cg.load("ptx/vector.ptx"):kernel("add_vector"):over(a)(one, one, a, 4)
  end,
  pointer = function(a)
    local one = cg.ones(4)
    local add = cg.load("ptx/vector.ptx"):kernel("add_vector")
    add:over(a)(one, one, a:slice({ 1, 1 }):pointer(), 4)
  end,
}

function T.test_a_write_waits_for_earlier_writes_and_reads()
  local s, t = cg.stream(), cg.stream()
  for name, write in pairs(WRITERS) do
    write(cg.empty(4)) -- compiling would take longer than the stall
    local a, seen = cg.ones(4), cg.zeros(4)
    on(s, slow.fill, a, 1)
    on(t, function()
      slow.stall()
      seen:copy_from(a)
    end)
    write(a)
    lu.assertEquals({ a:sum(), seen:sum() }, { 8, 4 }, name)
  end
end

function T.test_a_read_waits_for_a_write()
  local s = cg.stream()
  for name, read in pairs {
    element = function(a)
      return 4 * a[2]
    end,
    sum = function(a)
      return a:sum()
    end,
    copy = function(a)
      return a:copy():sum()
    end,
    across = function(a)
      return 4 * a:to("cpu")[1]
    end,
    product = function(a)
      local m = a:reshape { 2, 2 }
      return cg.matmul(m, cg.identity(2)):sum()
    end,
    kernel = function(a)
      local b = cg.empty(4)
      copy:over(b)(b, a)
      return b:sum()
    end,
  } do
    local a = cg.zeros(4)
    read(a)
    on(s, slow.fill, a, 3)
    lu.assertEquals(read(a), 12, name)
  end
end

function T.test_readers_and_separate_parts_do_not_wait_for_each_other()
  local s, t = cg.stream(), cg.stream()
  local shared, out = cg.ones(4), cg.zeros { 2, 4 }
  copy:over(4)(out[1], shared)
  local hold, release = slow.gate()
  local late = on(s, function()
    hold()
    copy:over(4)(out[1], shared)
    return cg.event()
  end)
  on(t, function()
    copy:over(4)(out[2], shared)
    cg.sync()
  end)
  lu.assertTrue(is_pending(late))
  release()
  lu.assertEquals(out:sum(), 8)
end

function T.test_a_hand_over_waits_for_no_later_work()
  local s, t, a = cg.stream(), cg.stream(), cg.empty(4)
  local hold, release = slow.gate()
  on(s, slow.fill, a, 5)
  local late = on(s, function()
    hold()
    return cg.event()
  end)
  lu.assertEquals(on(t, a.totable, a), { 5, 5, 5, 5 })
  lu.assertTrue(is_pending(late))
  release()
end

function T.test_memory_is_used_again_only_after_every_stream()
  local s = cg.stream()
  for _, size in ipairs { 4, 2 ^ 19 } do
    for _, drop in ipairs {
      collectgarbage,
      function(a)
        a:free()
      end,
    } do
      local seen = cg.zeros(4)
      do
        local a = cg.ones(size)
        on(s, function()
          slow.stall()
          seen:copy_from(a:slice { 1, 4 })
        end)
        if drop ~= collectgarbage then drop(a) end
      end
      collectgarbage()
      for _ = 1, 3 do
        cg.full(size, 9):get(1)
      end
      lu.assertEquals(seen:sum(), 4)
    end
  end
end

function T.test_a_modules_global_is_ordered_with_its_kernels()
  local module = cg.load_string(
    support.header
      .. ".visible .global .u32 count;\n"
      .. support.entry("bump", "", "red.global.add.u32 [count], 1;")
  )
  local bump, s = support.once(module:kernel("bump")), cg.stream()
  local function bump_late()
    slow.stall()
    bump()
  end
  on(s, bump_late)
  lu.assertEquals(module:global("count")[1], 1)
  on(s, function()
    slow.stall()
    module:global("count"):fill(5)
  end)
  collectgarbage()
  bump()
  on(s, bump_late)
  lu.assertEquals(module:global("count")[1], 7)
end

-- Random work on more streams than an array has room to remember.
local function shuffle(steps, count)
  local random = support.generator(count)
  local streams, arrays, model = { (cg.use(cg.device())) }, {}, {}
  for i = 2, count do
    streams[i] = cg.stream()
  end
  for i = 1, 3 do
    arrays[i], model[i] = cg.zeros({ 4, 8 }, "i32"), { 0, 0, 0, 0 }
  end
  for step = 1, steps do
    local i, k, row, from = random(3), random(3), random(4), random(4)
    cg.use(streams[random(count)])
    if random(4) == 1 then slow.stall(0.25) end
    local action = random(8)
    if action == 1 then
      arrays[i] = arrays[i]:copy()
    elseif action == 2 then
      arrays[i][row]:fill(step)
      model[i][row] = step
    elseif action == 3 and step % 4 == 0 then
      lu.assertEquals(arrays[i]:get(row, 8), model[i][row])
    else
      arrays[i][row] = arrays[k][from] + 1
      model[i][row] = model[k][from] + 1
    end
  end
  for i = 1, 3 do
    lu.assertEquals(arrays[i]:slice({}, 1):totable(), model[i])
  end
end

function T.test_any_interleaving_gives_the_serial_result()
  for _, count in ipairs { 2, 3, 12 } do
    shuffle(1500, count)
  end
end

function T.test_hand_overs_under_a_constant_collector()
  local code = [[
    local slow = require "support.slow"
    local streams, a = { cg.stream(), cg.stream() }, cg.zeros(64)
    slow.collecting(function()
      for i = 1, 60 do
        cg.use(i % 5 == 0 and cg.stream() or streams[i % 2 + 1])
        slow.stall(1)
        a = a + cg.ones(64)
        cg.full(64, -1)
      end
    end)
    print(a:min() == 60, a:max() == 60)
  ]]
  lu.assertEquals(support.child(code), "true\ttrue\n")
end

function T.test_work_that_gives_lua_no_value_is_only_queued()
  cg.use("cpu")
  local a, b = cg.ones { 4, 4 }, cg.empty { 4, 4 }
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(a)
  -- stylua: ignore
  for name, work in pairs {
    launch = function() add(a, a, b, 16) end,
    lua_kernel = function() copy:over(4)(b[1], a[1]) end,
    operation = function() return a + a end,
    copy = function() b:copy_from(a:transpose()) end,
    fill = function() b:fill(2) end,
    reduction = function() return a:sum(1), a:argmax { keepdims = true } end,
    order = function() return a:cumsum(), a:sort() end,
    product = function() return cg.matmul(a, a) end,
    random = function() return cg.random(4) end,
  } do
    work() -- compiling may wait, to unload other modules
    cg.sync()
    local before = cg.event()
    work()
    lu.assertTrue(is_pending(before), name)
  end
end

function T.test_events_order_and_time()
  local s, t = cg.stream(), cg.stream()
  local hold, release = slow.gate()
  local start = on(s, cg.event)
  local stop = on(s, function()
    hold()
    return cg.event()
  end)
  t:wait(stop)
  local after = on(t, cg.event)
  lu.assertTrue(is_pending(after))
  release()
  after:sync()
  lu.assertTrue(stop:done())
  lu.assertTrue(stop:since(start) > 0)
  lu.assertTrue(after:since(start) >= stop:since(start))
  lu.assertTrue(start:since(stop) < 0)
end

function T.test_an_event_of_another_device()
  support.needs_gpu()
  local event = on("cpu", cg.event)
  cg.stream():wait(event)
  lu.assertTrue(event:done())
  raises("begins on cpu and ends on gpu", event.since, cg.event(), event)
end

function T.test_await_yields_the_event_until_it_is_done()
  local a, event = cg.zeros(2), nil
  local hold, release = slow.gate()
  local task = coroutine.wrap(function()
    hold()
    a:fill(4)
    event = cg.event()
    cg.await(event)
    return "finished"
  end)
  local result = task()
  release()
  repeat
    lu.assertIs(result, event)
    result = task()
  until result == "finished"
  lu.assertTrue(event:done())
  lu.assertEquals(a[1], 4)
end

function T.test_await_waits_where_it_cannot_yield()
  local function wait()
    slow.stall()
    local event = cg.event()
    cg.await(event)
    lu.assertTrue(event:done())
    return 1
  end
  wait()
  if _VERSION == "Lua 5.2" then return end -- which cannot tell
  coroutine.wrap(function()
    cg.from_function(1, wait)
  end)()
end

function T.test_a_failure_belongs_to_its_stream()
  local s, t, a = cg.stream(), cg.stream(), cg.zeros(1)
  on(s, fail:over(1), a)
  local event = on(s, cg.event)
  on(t, function()
    lu.assertEquals(cg.ones(3):sum(), 3)
  end)
  t:sync()
  raises("index 101 is out of range", function()
    repeat
    until event:done()
  end)
  s:sync()
  on(s, fail:over(1), a)
  raises("index 101 is out of range", s.sync, s)
end

function T.test_a_failure_reaches_what_follows_it()
  local s, a = cg.stream(), cg.zeros(1)
  on(s, fail:over(1), a)
  raises("index 101 is out of range", a.totable, a)
  s:sync()
  on(s, fail:over(1), a)
  local t = cg.stream()
  t:wait(on(s, cg.event))
  raises("index 101 is out of range", t.sync, t)
  s:sync()
end

function T.test_each_event_has_the_failures_before_it()
  local a, events = cg.zeros(1), {}
  local check = cg.kernel("function(_, ok) assert(ok, 'unlucky') end"):over(1)
  local function queue(...)
    for i, ok in ipairs { ... } do
      check(a, ok)
      events[i] = cg.event()
    end
  end
  local function wait(i)
    events[i]:sync()
  end
  for _, all_have_run in ipairs { false, true } do
    queue(true, false, true, false, true)
    if all_have_run then
      cg.load("ptx/vector.ptx")
      collectgarbage()
      cg.load("ptx/vector.ptx") -- which waits, to unload the other
    end
    wait(1)
    raises_at("unlucky", wait, 2)
    raises_at("queued behind a failed kernel has failed too", wait, 4)
    wait(5)
    queue(false, true)
    raises_at("unlucky", wait, 1)
    wait(2)
    cg.sync()
  end
end

function T.test_a_failure_spares_those_who_followed_other_work()
  local s, t, a, b = cg.stream(), cg.stream(), cg.zeros(1), cg.ones(2)
  local early = on(s, cg.ones, 2)
  b:sum()
  on(s, function()
    fail:over(1)(a)
    for _ = 1, 1100 do -- so many that the CPU device runs them
      a:fill(0)
    end
  end)
  b:fill(1)
  lu.assertEquals({ on(t, b.sum, b), on(t, early.sum, early) }, { 2, 2 })
  raises("index 101 is out of range", s.sync, s)
end

function T.test_a_fault_on_the_cpu_device_reaches_what_follows_it()
  cg.use("cpu")
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector")
  local s, a = cg.stream(), cg.zeros(4)
  on(s, add:over(8), a, a, a, 8)
  raises("'add_vector' read outside argument", a.totable, a)
  s:sync()
end

function T.test_a_failure_on_a_dropped_stream_is_told_at_closing()
  local output = support.child([[
    local main = cg.use(cg.stream())
    cg.kernel("function(a) assert(a[1] > 0, 'unseen') end"):over(1)(cg.zeros(1))
    cg.use(main)
    collectgarbage()
    cg.stream():sync()
  ]])
  lu.assertStrMatches(output, "cudagrid: .*unseen.*")
end

return T
