-- What a fused function means: the order of its work, the life of its results, and errors.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local raises, A = support.raises, cg.array
local T = {}

local function is(want, got)
  lu.assertEquals(got:totable(), want)
end

local function here()
  return debug.getinfo(2, "l").currentline
end

local add_one = cg.kernel(function(a)
  local i = cg.index()
  a[i] = a[i] + 1
end)

function T.test_the_function_runs_on_every_call()
  local k, calls = 2, 0
  local f = cg.fuse(function(x, ...)
    calls = calls + 1
    return k > 2 and x + k or x * k, select("#", ...), ...
  end)
  is({ 2, 4 }, (f(A { 1, 2 })))
  k = 3
  local sum, count, first, second = f(A { 1, 2 }, nil, "b")
  lu.assertEquals(
    { sum:totable(), count, first, second, calls },
    { { 4, 5 }, 2, nil, "b", 2 }
  )
  raises("the argument of cg.fuse must be a function, got 3", cg.fuse, 3)
  raises("the argument of cg.keep must be an array, got a table", cg.keep, {})
end

function T.test_results_outlive_the_call_if_returned_or_kept()
  local kept, made
  local result = cg.fuse(function(x)
    kept, made = cg.keep(x + 1), A { 7 }
    local cycle = { deep = { { (x * 2):slice { 2, 2 } } }, [x * 3] = "key" }
    cycle.self = cycle
    return cycle
  end)(A { 1, 2 })
  is({ 2, 3 }, kept)
  is({ 7 }, made)
  is({ 4 }, result.deep[1][1])
  for key, value in pairs(result) do
    if value == "key" then is({ 3, 6 }, key) end
  end
  lu.assertIs(cg.keep(made), made)
end

function T.test_any_use_of_a_released_result_says_how_to_keep_it()
  local lost, view, read, line
  cg.fuse(function(x)
    lost, read, line = x + 1, x + 2, here()
    view = lost:slice { 1, 1 }
    lu.assertEquals(read[1], 3)
  end)(A { 1, 2 })
  local text = "call_spec.lua:%d, and released when its fused function returned; "
    .. "to use it later, return it or pass it to cg.keep"
  for _, a in ipairs { lost, view, read } do
    for _, use in ipairs {
      a.totable,
      a.sum,
      a.copy,
      cg.exp,
      cg.keep,
      add_one:over(1),
    } do
      raises(text:format(line), use, a)
    end
    raises(text:format(line), support.get, a, "shape")
    raises(text:format(line), cg.concat, { a })
    a:free()
  end
end

function T.test_released_results_hold_no_memory()
  local a, held = cg.ones(1000), {}
  local f = cg.fuse(function()
    held = { (a + 1):sort(), a * 2 }
    held[3] = held[1][1] + held[2][1]
    return held[1]:cumsum():max()
  end)
  collectgarbage()
  collectgarbage()
  local before = cg.device():memory().used
  lu.assertEquals(f(), 2000)
  lu.assertEquals(cg.device():memory().used, before)
end

function T.test_an_operation_sees_its_operands_as_they_were()
  local clear = support.once(cg.load("ptx/vector.ptx"):kernel "add_vector")
  -- stylua: ignore
  for _, change in ipairs {
    function(a) a:fill(9) end,
    function(a) a:fill(9); cg.sync() end,
    function(a) a:copy_from { 9, 9 } end,
    function(a) a[1] = 9; return a[1] end,
    function(a) cg.matmul(cg.ones { 2, 2 }, a, { out = a }) end,
    function(a) add_one:over(a)(a) end,
    function(a) clear(a, a, a:pointer(), 1) end,
    function(a) cg.record(function() a:fill(9) end)() end,
    function(a) a:free() end,
  } do
    local twice, table, sorted = cg.fuse(function(a)
      local results = { a * 2, a:reshape { 2, 1 } + cg.zeros(5), a:sort() }
      change(a)
      return support.unpack(results)
    end)(A { 2, 1 })
    is({ 4, 2 }, twice)
    is({ { 2, 2, 2, 2, 2 }, { 1, 1, 1, 1, 1 } }, table)
    is({ 1, 2 }, sorted)
  end
end

function T.test_launches_reads_and_replays_see_the_work_before_them()
  local state = A { 1, 2 }
  local double = cg.record(function()
    cg.mul(state, 2, { out = state })
  end)
  local pinned, path = cg.pinned(2), os.tmpname()
  local result = cg.fuse(function()
    state:copy_from(state + 10)
    double()
    local sum = state + 1
    add_one:over(sum)(sum)
    cg.verify(sum * 1, { 24, 26 })
    pinned:copy_from(sum * 2);
    (sum + 1):save(path)
    local previous = cg.use(cg.stream())
    sum:copy_from(sum + pinned)
    cg.use(previous)
    return sum:to "cpu", (sum + 1):nonzero()
  end)()
  is({ 72, 78 }, result)
  is({ 25, 27 }, cg.load_array(path))
  os.remove(path)
end

function T.test_a_launch_cannot_make_an_unneeded_result_fail()
  local a = A({ 0, 1 }, "i32")
  cg.fuse(function()
    cg.idiv(a, a)
    add_one:over(a)(a)
  end)()
  is({ 1, 2 }, a)
end

function T.test_errors_come_at_their_own_line_and_earlier_writes_happen()
  local a, bytes = A { 1, 2 }, A({ 1 }, "u8")
  local shift = cg.elementwise "function(x, n) return cg.i32(x) << n end"
  -- stylua: ignore
  for i, case in ipairs {
    { "cannot broadcast shapes 2 and 3", here(), function() return (a * 2 + cg.ones(3)) end },
    { "argument #2 of 'add' must be", here(), function() return (bytes + bytes + 300) end },
    { "must be a whole number, got 0.5", here(), function() return (shift(a + 1, 0.5)) end },
    { "stop", here(), function() error "stop" end },
  } do
    local kept
    local message = raises(case[1], cg.fuse(function()
      kept = cg.keep(a * 1)
      a:copy_from(a + 1)
      case[3]()
      a:fill(0)
    end))
    lu.assertStrContains(message, ("call_spec.lua:%d: "):format(case[2]))
    is({ i, i + 1 }, kept)
    is({ i + 1, i + 2 }, a)
  end
  local thrown = {}
  lu.assertIs(select(2, pcall(cg.fuse(error), thrown)), thrown)
end

function T.test_a_failure_on_the_device_names_its_line_and_spoils_nothing_else()
  local a, other = A({ 4, 0 }, "i32"), A({ 1, 2 }, "i32")
  local by_zero = "'idiv' met an integer division by zero"
  local out_of_range = "index 0 is out of range for 'take'"
  -- stylua: ignore
  for i, case in ipairs {
    { by_zero, here(), function() return cg.idiv(a, a + a) * a end },
    { out_of_range, here(), function() return cg.abs(a):take(a):sum(1) end },
    { "'mul' with the number", here(), function() return (cg.mul(a, 2 ^ 30, { out = a })) end },
  } do
    local text = ("call_spec.lua:%d: in an array operation, %s"):format(case[2], case[1])
    support.raises_late(i == 2 and text:gsub("index 0.*", "index") or text, cg.fuse(function()
      other:copy_from(other + cg.i32(1))
      return cg.keep(case[3]()), nil
    end))
    is({ 4, 0 }, a)
    is({ i + 1, i + 2 }, other)
  end
end

function T.test_running_out_of_memory_releases_the_results()
  local kept
  raises(
    "out of memory",
    cg.fuse(function()
      kept = cg.keep(cg.ones(2 ^ 44) + 1)
    end)
  )
  raises("released when its fused function returned", kept.sum, kept)
  is(
    { 3 },
    cg.fuse(function()
      raises("out of memory", support.get, cg.ones(2 ^ 44), 1)
      return A { 1 } * 2 + 1
    end)()
  )
end

function T.test_fused_functions_nest()
  local lost
  local inner = cg.fuse(function(x)
    lost = x + 1
    return lost * 2
  end)
  local outer = cg.fuse(function(x)
    local y = inner(inner(x))
    raises("released", lost.sum, lost)
    return y - 1
  end)
  local x = A { 1, 2 }
  is({ 9, 13 }, outer(x))
  lu.assertEquals(
    cg.profile(cg.fuse(function()
      return inner(inner(x))
    end)).launches,
    1
  )
end

function T.test_a_recording_replays_the_fused_kernels()
  local x = A { 1, 2 }
  local step = cg.fuse(function()
    x:copy_from((x * 2):sort() + 1)
    return x * x - 1
  end)
  local graph, result = cg.record(step)
  collectgarbage()
  cg.ones(2):fill(7)
  graph()
  graph()
  is({ 7, 11 }, x)
  is({ 48, 120 }, result)
end

function T.test_a_yield_raises()
  local a = A { 1 }
  local f = cg.fuse(function()
    a:fill(2)
    coroutine.yield()
  end)
  local ok, message = coroutine.resume(coroutine.create(function()
    f()
  end))
  lu.assertFalse(ok)
  lu.assertStrContains(message, "cannot yield inside a fused function")
  is({ 2 }, a)
end

function T.test_a_finalizers_work_is_not_part_of_the_graph()
  lu.skipIf(support.is_plain_5_1, "Lua 5.1 does not show when a finalizer runs")
  local a, own = A { 1, 2 }, nil
  local function finalize()
    own = a + 100
  end
  local function litter()
    local object = newproxy and newproxy(true)
      or setmetatable({}, { __gc = finalize })
    getmetatable(object).__gc = finalize
  end
  local result = cg.fuse(function()
    local twice = a * 2
    litter()
    collectgarbage()
    return twice + 1
  end)()
  is({ 3, 5 }, result)
  is({ 101, 102 }, own)
end

function T.test_dropped_arrays_do_not_pile_up_on_the_tape()
  local code = [[
    local cg = require "cudagrid"
    cg.device():memory_limit(2 ^ 25)
    local bytes = cg.ones(2 ^ 18):bytes()
    print(cg.fuse(function()
      local sum = 0
      for _ = 1, 100 do sum = sum + cg.from_bytes(bytes) end
      for _ = 1, 100 do sum = sum + cg.empty(2 ^ 18):fill(2) - 2 end
      local m, w = cg.zeros { 2 ^ 16, 4 }, cg.ones { 4, 4 }
      for _ = 1, 40 do sum = sum + cg.matmul(m, w):reshape(-1) end
      for _ = 1, 60 do
        sum = sum + 1
        assert(sum[1] > 100)
      end
      return sum
    end)():max() == 160)]]
  lu.assertEquals(support.child(code), "true\n")
end

function T.test_the_variable_turns_fusing_off()
  local code = [[
    local cg = require "cudagrid"
    local x, lost = cg.ones(3)
    print(cg.profile(cg.fuse(function() lost = x * 2 + 1 end)).launches == 2, lost[1] == 3)]]
  lu.assertEquals(support.child(code, { CUDAGRID_FUSE = "0" }), "true\ttrue\n")
end

function T.test_a_lack_of_lua_memory_leaks_nothing()
  support.starve(
    [[
    local cg = require "cudagrid"
    local a = cg.ones(3)
    local f = cg.fuse(function()
      local sum = (a * 2 + 1):sum()
      a:copy_from(a * a)
      local rows = {}
      for i = 1, 9 do rows[i] = (a + sum):slice { 1, 2 } end
      return rows
    end)
    f()
    return function() assert(f()[1][1] == 10) end]],
    { CUDAGRID_DEVICE = "cpu" }
  )
end

return T
