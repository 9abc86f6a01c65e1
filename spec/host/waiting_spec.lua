-- Waiting for an event through the host: cg.await with a sleep, and event:pollfd.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local slow = require "support.slow"
local support = require "support.common"

local raises = support.raises
local T = support.suite(nil, false)

-- Runs code on the GPU, or else on a driver whose events are late. There `late()` gives an
-- event that takes a while, and `readable(descriptor, seconds)` waits so long at most.
local function with_late_events(code, env)
  local prelude = [[
    local readable = require("host").readable
    local is_real = not cg.device().name:find "interpreter" -- The stand-in needs no work.
    local function stall(ms) require("support.slow").stall(is_real and ms or 0) end
    local function late(ms) stall(ms or 200) return cg.event() end
    late(0):sync() ]]
  if env or not support.on_gpu() then
    env = env or {}
    env.CUDAGRID_DRIVER = shell.build .. "/late_cuda.so"
    env = shell.fake(env)
  end
  return support.child(prelude .. code, env, 60)
end

function T.test_await_sleeps_for_whole_milliseconds_until_the_event_is_done()
  lu.assertEquals(
    with_late_events [[
    local event, idle, sleeps = late(), late(0), {}
    cg.await(event, function(seconds)
      assert(seconds >= 0.001 and seconds <= 0.01, seconds)
      sleeps[#sleeps + 1] = seconds
      readable(-1, seconds)
    end)
    assert(event:done() and sleeps[1] <= sleeps[#sleeps])
    cg.await(event, error)]],
    ""
  )
end

function T.test_a_sleep_may_yield_what_its_scheduler_knows()
  local hold, release = slow.gate()
  local task = coroutine.wrap(function()
    hold()
    cg.await(cg.event(), function()
      coroutine.yield "nap"
    end)
    return "finished"
  end)
  local result = task()
  release()
  repeat
    lu.assertEquals(result, "nap")
    result = task()
  until result == "finished"
end

function T.test_await_raises_what_the_work_or_the_sleep_does()
  local a = cg.zeros(1)
  raises(
    "argument #2 must be a function that sleeps",
    cg.await,
    cg.event(),
    0.1
  )
  raises("too many arguments", cg.await, cg.event(), print, 1)
  cg.kernel("function(a) a[cg.index() + 100] = 1 end"):over(1)(a)
  raises("index 101 is out of range", cg.await, cg.event(), function() end)
  slow.stall(100)
  lu.assertErrorMsgContains("cancelled", cg.await, cg.event(), function()
    error "cancelled"
  end)
end

function T.test_a_fused_function_waits_without_sleeping()
  cg.fuse(function()
    slow.stall()
    local event = cg.event()
    cg.await(event, error)
    lu.assertTrue(event:done())
  end)()
end

function T.test_a_descriptor_is_readable_from_the_end_of_its_event()
  lu.assertEquals(
    with_late_events [[
    for _ = 1, 3 do -- The later rounds have the descriptor of the first.
      local event = late()
      local descriptor = event:pollfd()
      assert(descriptor == event:pollfd())
      assert(not readable(descriptor, 0) or event:done())
      assert(readable(descriptor, 30) and event:done() and readable(descriptor, 0))
      event:free()
    end
    local done = late(0)
    done:sync()
    assert(readable(done:pollfd(), 0))]],
    ""
  )
end

function T.test_a_descriptor_does_not_wait_for_later_work()
  support.needs_gpu()
  local readable, hold, release = require("host").readable, slow.gate()
  slow.stall(20)
  local first = cg.event()
  hold()
  local second = cg.event()
  local later, sooner = second:pollfd(), first:pollfd()
  local seen = { readable(sooner, 1), readable(later, 0.01) }
  release()
  lu.assertEquals(seen, { true, false })
  lu.assertTrue(readable(later, 30))
end

function T.test_on_the_cpu_device_asking_for_a_descriptor_runs_the_work()
  support.using("cpu", function()
    cg.kernel("function(a) a[cg.index() + 100] = 1 end"):over(1)(cg.zeros(1))
    local event = cg.event()
    lu.assertTrue(require("host").readable(event:pollfd(), 0))
    raises("index 101 is out of range", event.done, event)
    lu.assertTrue(event:done())
  end)
end

function T.test_a_descriptor_becomes_readable_when_the_gpu_faults()
  local ptx =
    support.ptx("", ".param .u64 p", "ld.param.u64 %d1, [p]; st.u32 [%d1], 0;")
  local output = with_late_events(([[
    local fault = cg.load_string(%q, { unchecked = true }):kernel("k"):over(1)
    stall(200)
    fault(cg.null)
    local event = cg.event()
    assert(readable(event:pollfd(), 30))
    try(event.done, event)]]):format(ptx))
  lu.assertStrContains(output, "gpu:0 was lost to an illegal memory access")
end

function T.test_an_event_that_was_dropped_rings_for_no_other()
  lu.assertEquals(
    with_late_events [[
    local first = late(100)
    first:pollfd()
    first:free()
    readable(-1, 0.05)
    local second = late(400)
    assert(readable(second:pollfd(), 30) and second:done())
    late():pollfd() -- The state closes before this one is reached.]],
    ""
  )
end

function T.test_descriptors_do_not_pile_up()
  local function count_descriptors(times, finish)
    local seen, count = {}, 0
    for _ = 1, times do
      local event = cg.event()
      event:sync()
      local descriptor = event:pollfd()
      count, seen[descriptor] = count + (seen[descriptor] and 0 or 1), true
      finish(event)
    end
    return count
  end
  lu.assertTrue(count_descriptors(2000, type) < 100)
  collectgarbage()
  collectgarbage("stop")
  local count = count_descriptors(200, cg.event().free)
  collectgarbage("restart")
  lu.assertEquals(count, 1)
end

function T.test_a_driver_that_refuses_a_callback_costs_only_that_call()
  local output = with_late_events(
    [[
    local event = late()
    try(event.pollfd, event)
    assert(readable(event:pollfd(), 30) and event:done())]],
    { LATE_FAIL = 1 }
  )
  lu.assertStrMatches(output, ".*cannot watch an event: [^\n]*\n")
end

function T.test_a_freed_event_and_a_recorded_one_have_no_descriptor()
  local event, recorded = cg.event(), select(2, cg.record(cg.event))
  event:free()
  event:free()
  lu.assertEquals(tostring(event), "freed event")
  for _, f in ipairs { event.pollfd, event.done, event.sync, cg.await } do
    raises("the event has been freed", f, event)
  end
  raises("was made inside cg.record", recorded.pollfd, recorded)
end

return T
