-- A recording reuses the memory of its temporaries, and of no other arrays.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local T = support.suite(nil, false)

local function used()
  cg.device():trim()
  return cg.device():memory().used
end

-- Large arrays make a recording collect at every chance, without a long one.
local LARGE = 2 ^ 22

-- Records `steps` calls of f, each on the last one's result. Gives the size of the graph,
-- as a count of such arrays.
local function size_of(f, steps)
  local x = cg.empty(LARGE)
  local before = used()
  local graph = cg.record(function()
    for i = 1, steps do
      x = f(x, i)
    end
  end)
  local size = (used() - before) / (4 * LARGE)
  graph:free()
  return size
end

local function relax(x)
  return (x + x:flip()) * 0.5
end

local double = cg.kernel "function(x) local i = cg.index(); x[i] = 2 * x[i] end"
local clamp = cg.kernel(function(to, from)
  local i = cg.index()
  if from[i] > 0 then
    to[i] = from[i]
  else
    to[i] = 0
  end
end)

local function clamped(x)
  local y = cg.empty(x.shape)
  clamp:over(y)(y, x)
  return y
end

local side = cg.stream()

-- stylua: ignore
local STEPS = {
  plain = relax,
  scratch = function(x) return x:cumsum() end,
  filled = function(x) return x + cg.ones(x.shape):copy() end,
  random = function(x) return x + cg.random(x.shape) end,
  empty = function(x) return cg.neg(x, { out = cg.empty(x.shape) }) end,
  covered = clamped,
  resized = function(x) return x:resized(#x) end,
  streams = function(x) return support.using(side, cg.neg, -x) end,
  fused = cg.fuse(function(x) return relax(relax(x):cumsum()) end),
  freed = function(x)
    local y = -x
    local z = -y
    y:free()
    return z
  end,
  launched = function(x)
    local y = -x
    double:over(y)(y)
    return y
  end,
}

function T.test_the_size_of_a_graph_follows_its_live_arrays()
  for name, step in pairs(STEPS) do
    lu.assertTrue(size_of(step, 40) < 12, name)
  end
end

function T.test_that_holds_inside_a_long_fused_function()
  for _, step in ipairs { STEPS.scratch, STEPS.launched } do
    local loop = cg.fuse(function(x)
      for _ = 1, 40 do
        x = step(x)
      end
      return x
    end)
    lu.assertTrue(size_of(loop, 1) < 12)
  end
end

function T.test_that_holds_in_checking_mode()
  cg.checking(true)
  lu.assertTrue(size_of(relax, 20) < 12)
end

function T.test_small_arrays_are_reused_too()
  local code = [[
    local x = cg.zeros(4)
    local graph = cg.record(function()
      for _ = 1, 5000 do x = x + 1 end
    end)
    graph()
    print(x[4] == 5000, cg.device():memory().used / 16 < 500)
  ]]
  lu.assertEquals(support.child(code), "true\ttrue\n")
end

function T.test_a_long_recording_fits_a_small_limit()
  local code = [[
    local x = cg.zeros(2 ^ 19)
    collectgarbage "stop"
    local graph = cg.record(function()
      for _ = 1, cg.device().kind == "gpu" and 200 or 12 do x = x + 1 end
    end)
    graph()
    print(x[1] == x[#x] and x[1] >= 12)
  ]]
  local env = { CUDAGRID_MEMORY_LIMIT = "6M" }
  lu.assertEquals(support.child(code, env), "true\n")
end

-- The CPU device needs each array's true bounds, so only a GPU's blocks vary in size.
function T.test_growing_and_shrinking_arrays_share_blocks()
  local code = [[
    local source = cg.empty(2 ^ 22)
    for _, sign in ipairs { 1, -1 } do
      local graph = cg.record(function()
        for i = 1, 300 do
          source:slice({ 1, 2 ^ 21 + sign * (i - 150) * 2 ^ 12 }):copy()
        end
      end)
      cg.device():trim()
      print(cg.device():memory().used < 40 * 2 ^ 23)
      graph:free()
    end
    source:free()
    print(cg.device():memory().used)
  ]]
  lu.assertEquals(support.child_on_fake(code), "true\ntrue\n0\n")
end

-- Drops arrays like the ones under test, and makes new ones that take their blocks.
local function churn()
  for _ = 1, 2 do
    collectgarbage()
    local litter = {}
    for i = 1, 12 do
      litter[i] = (litter[i - 1] or cg.full(4, -1)) * 7
    end
  end
  collectgarbage()
end

local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(4)

function T.test_an_array_that_can_be_reached_is_no_temporary()
  local function through(pointer)
    local sum = cg.empty(4)
    add(pointer, cg.zeros(4), sum, 4)
    return sum
  end
  local function same(a)
    return a
  end
  -- stylua: ignore
  for _, way in ipairs {
    { same, same },
    { function(a) return a:flip() end, same },
    { function(a) return a:pointer() end, through },
    { function(a) return coroutine.wrap(function() return a end) end, function(f) return f() end },
    { cg.fuse(function(a) return cg.keep(a + 0):flip() end), same },
  } do
    local graph, handle = cg.record(function()
      churn()
      local handle = way[1](cg.full(4, 1) + 2)
      churn()
      return handle
    end)
    graph()
    graph()
    lu.assertEquals(way[2](handle):totable(), { 3, 3, 3, 3 })
  end
end

function T.test_an_array_under_a_texture_is_no_temporary()
  support.needs_gpu()
  support.needs_nvrtc()
  local fetch = cg.compile [[
    extern "C" __global__ void fetch(cudaTextureObject_t t, float *out) {
      out[threadIdx.x] = tex1Dfetch<float>(t, threadIdx.x);
    }]]
  local out = cg.zeros(4)
  cg.record(function()
    local texture = cg.texture(cg.full(4, 1) + 2)
    churn()
    fetch:kernel("fetch"):with { grid = 1, block = 4 }(texture, out)
  end)()
  lu.assertEquals(out:totable(), { 3, 3, 3, 3 })
end

function T.test_the_inputs_of_a_graph_are_no_temporaries()
  local arrays = { cg.full(4, 1) }
  local first = cg.record(function()
    arrays[2] = cg.full(4, 2)
  end)
  local second, sum = cg.record(function()
    local total = arrays[1] + arrays[2]
    arrays[1], arrays[2] = nil, nil
    churn()
    return total
  end)
  first()
  second()
  second()
  lu.assertEquals(sum:totable(), { 3, 3, 3, 3 })
end

local put = cg.kernel("function(x, at) x[at[1]] = at[1] end"):over(1)

function T.test_an_empty_array_keeps_what_a_replay_does_not_write()
  local at = cg.zeros(1, "i32")
  local graph, input, edged, total, copied = cg.record(function()
    churn()
    local input, edged, history = cg.empty(4), cg.empty(4), cg.empty(4)
    edged:slice({ 2, 3 }):copy_from((input * 2):slice { 2, 3 })
    put(history, cg.add(at, 1, { out = at }))
    local total = history:copy()
    history = nil -- luacheck: ignore
    churn()
    local pointed, copied = cg.empty(4), cg.zeros(4)
    local pointer = pointed:pointer()
    pointed:fill(5)
    add(pointer, pointer, copied, 4)
    return input, edged, total, copied
  end)
  input:fill(4)
  edged:fill(1)
  for _ = 1, 4 do
    graph()
  end
  lu.assertEquals(
    { edged:totable(), total:totable(), copied:totable() },
    { { 1, 8, 8, 1 }, { 1, 2, 3, 4 }, { 10, 10, 10, 10 } }
  )
end

function T.test_a_kernel_that_may_skip_an_element_leaves_it_as_it_was()
  for body, shape in pairs {
    ["if i > 1 then a[i][j] = 7 end"] = { 2, 2 },
    ["if i > 1 then a[i][j] = 7 else b[i][j] = 7 end"] = { 2, 2 },
    ["if i == 1 then return end a[i][j] = 7"] = { 2, 2 },
    ["for _ = 2, i do a[i][j] = 7 end"] = { 2, 2 },
    ["for _ = i, 1 do goto done end a[i][j] = 7 ::done::"] = { 2, 2 },
    ["i = 2; a[i][j] = 7"] = { 2, 2 },
    ["a[2][j] = 7"] = { 2, 2 },
    ["a[i][i] = i == 1 and 1 or 7; a[2][1] = 7"] = { 2, 2 },
    ["a[i][j] = i == 1 and a[i][j] or 7"] = { 2, 2 },
    ["a[i][j] = i == 1 and b[i][j] or 7"] = { 2, 2 },
    ["a[i][j] = 1; a[2][1], a[2][2] = 7, 7"] = { 1, 1 },
  } do
    local text = "function(a, b) local i, j = cg.index(); %s end"
    local launch = cg.kernel(text:format(body)):over(shape)
    local graph, a = cg.record(function()
      churn()
      local a = cg.empty { 2, 2 }
      launch(a, body:find("and b") and a or cg.zeros { 2, 2 })
      return a
    end)
    a:fill(1)
    graph()
    lu.assertEquals(a:totable(), { { 1, 1 }, { 7, 7 } }, body)
  end
end

function T.test_a_recording_may_free_what_it_has_made()
  local before, view = used(), nil
  local graph, sum = cg.record(function()
    local a, b = cg.full(4, 2), cg.empty(4)
    add(a, a, b, 4)
    local sum = a + b
    view = a:flip()
    a:free()
    b:free()
    churn()
    return sum
  end)
  graph()
  support.raises("was freed", view.totable, view)
  lu.assertEquals(sum:totable(), { 6, 6, 6, 6 })
  sum:free()
  support.raises("an array that the graph uses was freed", graph)
  graph:free()
  view:free()
  lu.assertEquals(used(), before)
end

function T.test_a_failed_recording_keeps_no_memory()
  local before = used()
  lu.assertFalse(pcall(cg.record, function()
    churn()
    error("mine")
  end))
  lu.assertEquals(used(), before)
end

-- Each of these makes a vector from two, all of one length, and may change the first.
-- stylua: ignore
local ACTIONS = {
  function(a, b) return (a + b) * 0.5 end,
  function(a, b) return a:flip() - b end,
  function(a) return a:flip() end,
  function(a) return a:copy() end,
  function(a) return a:sort() end,
  function(a) return a:resized(#a + 2):slice { 3, -1 } end,
  clamped,
  function(a) return a:cumsum() / #a end,
  function(a, b) return a - b:mean { keepdims = true } end,
  function(a, b) return cg.concat({ a, b }):slice { 2, #a + 1 } end,
  function(a) return a + cg.normal(#a) end,
  function(a) return cg.random(#a, "f64"):astype("f32") end,
  function(a) return cg.ones(#a) end,
  function(a) return cg.empty(#a):copy_from(a) end,
  function(a, b) return a:copy_from(b:flip()) end,
  function(a) return a:slice({ 1, 2 }):fill(1) and a end,
  function(a) return double:over(a)(a) or a end,
  function(a, b)
    local t = a * 2
    local result = t - b
    t:free()
    return result
  end,
}

-- Gives a list of instructions, each of which sets a slot or runs such a list fused.
local function program(r, length, may_nest)
  local list = {}
  for i = 1, length do
    list[i] = may_nest and r.draw(10) == 1 and { body = program(r, r.draw(4)) }
      or {
        action = r:choose(ACTIONS),
        to = r.draw(4),
        a = r.draw(4),
        b = r.draw(4),
      }
    list[i].collects = r.draw(3) == 1
    list[i].stream = may_nest and r.draw(8) == 1 and side
  end
  return list
end

local function run(list, slots)
  for _, step in ipairs(list) do
    support.using(step.stream or cg.use(cg.device()), function()
      if step.body then
        cg.fuse(run)(step.body, slots)
      else
        slots[step.to] = step.action(slots[step.a], slots[step.b])
      end
    end)
    if step.collects then collectgarbage() end
  end
  return slots
end

T.test_replays_give_the_results_of_unrecorded_programs = sample.property(
  16,
  function(r, seed)
    local length = support.on_gpu() and seed % 4 == 3 and 300001 or 40
    local list, results = program(r, 24, true), {}
    for _, records in ipairs { false, true } do
      cg.seed(seed)
      local state, found = { cg.random(length), cg.random(length) }, {}
      local function work()
        local slots = run(list, { state[1], state[2], -state[1], -state[2] })
        state[2]:copy_from(slots[4])
        return slots
      end
      local graph, slots
      if records then
        graph, slots = cg.record(work)
      end
      for _ = 1, 3 do
        slots = graph and (graph() or slots) or work()
        for i = 1, #slots do
          found[#found + 1] = slots[i]:bytes()
        end
        state[1]:copy_from(cg.random(length))
      end
      results[records] = table.concat(found)
    end
    lu.assertTrue(results[true] == results[false])
  end
)

function T.test_a_refused_call_does_not_make_its_output_a_temporary()
  local u = cg.ones(4, "i32")
  local store =
    cg.kernel "function(a, b) local i = cg.index() a[i] = 1 b[i] = 1 end"
  local shift = cg.elementwise "function(x, n) return x << n end"
  for _, refused in ipairs {
    function(e)
      cg.add(u, 2 ^ 40, { out = e })
    end,
    function(e)
      shift(u, 0.5, { out = e })
    end,
    function(e)
      store:over(e)(e, u:broadcast_to(4))
    end,
  } do
    local graph, e = cg.record(function()
      cg.full(4, 99, "i32"):free()
      local e = cg.empty(4, "i32")
      lu.assertFalse(pcall(refused, e))
      return cg.add(e, 1, { out = e })
    end)
    e:fill(0)
    graph()
    graph()
    cg.verify(e, 2)
  end
end

return T
