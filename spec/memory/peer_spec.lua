-- Copies from one GPU to another, on the two stand-in drivers. With PEERS set, those that
-- run kernels use the real driver instead, which must then have two GPUs.
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

local function on_two_gpus(code)
  local prelude = [[
    local function on(where, f, ...)
      local previous = cg.use(where)
      local result = f(...)
      cg.use(previous)
      return result
    end
  ]]
  local env = shell.fake {
    CUDAGRID_DRIVER = shell.build .. "/late_cuda.so",
    LATE_PAIR = 1,
  }
  return support.child(prelude .. code, not os.getenv "PEERS" and env or nil)
end

local function calls_of_two_copies(env)
  env.FAKE_TRACE = 1
  local output = support.child_on_fake(
    [[
    local a, b = cg.array { 1, 2 }, cg.ones(2):to "gpu:1"
    print "begin"
    b:copy_from(a)
    print "end"
    assert(b[2] == 2)]],
    env
  )
  local counts = {}
  for name in output:match("begin\n(.*)end\n"):gmatch "%S+" do
    counts[name] = (counts[name] or 0) + 1
  end
  return counts, output
end

function T.test_a_copy_is_one_call_that_does_not_wait()
  local counts, output = calls_of_two_copies {}
  counts.cuCtxPushCurrent_v2, counts.cuEventCreate = nil, nil
  lu.assertEquals(
    counts,
    { cuMemcpyPeerAsync = 1, cuEventRecord = 2, cuStreamWaitEvent = 2 }
  )
  for _, name in ipairs { "cuCtxEnablePeerAccess", "cuMemPoolSetAccess" } do
    lu.assertEquals(
      select(2, output:gsub(name, "")),
      2,
      "once in each direction"
    )
  end
end

function T.test_gpus_that_cannot_reach_each_other_still_copy()
  local counts, output = calls_of_two_copies { FAKE_APART = 1 }
  lu.assertEquals(counts.cuMemcpyPeerAsync, 1)
  lu.assertNotStrContains(output, "cuCtxEnablePeerAccess")
end

function T.test_a_copy_keeps_the_order_of_both_gpus_and_all_their_streams()
  on_two_gpus [[
    local side, far_side = cg.stream(), on("gpu:1", cg.stream)
    local a, b = cg.zeros(5), on("gpu:1", cg.zeros, 5)
    for step = 1, 2 do
      on(side, a.copy_from, a, on(side, cg.add, a, 1))
      local before = on(far_side, cg.add, b, 0)
      b:copy_from(a)
      on(side, a.copy_from, a, on(side, cg.mul, a, 10))
      side:sync()
      assert(on(far_side, cg.add, b, 0)[5] == ({ 1, 11 })[step])
      assert(before[5] == step - 1)
    end
    local c = (a + 1):to "gpu:1"
    local d = a:to "gpu:1"
    a:free()
    cg.zeros(5)
    cg.sync()
    assert(c:to "gpu:0"[1] == 111 and d[1] == 110)]]
end

function T.test_views_casts_and_fused_functions()
  on_two_gpus [[
    local a = cg.range(1, 6):reshape(2, 3)
    cg.verify(a:transpose():to "gpu:1":to "cpu", { { 1, 4 }, { 2, 5 }, { 3, 6 } })
    local b = on("gpu:1", cg.zeros, { 3, 2 }, "f64")
    b:transpose():copy_from(a:flip(2))
    cg.verify(b:totable(), { { 3, 6 }, { 2, 5 }, { 1, 4 } })
    b:copy_from(a[1]:narrow(1, 1, 2))
    assert(b[3][2] == 2 and #cg.empty { 0, 2 }:to "gpu:1" == 0)
    assert(cg.pinned(2):fill(3):to "gpu:1"[2] == 3)
    local f = cg.fuse(function(x)
      return (x * 2):transpose():to "gpu:1"
    end)
    assert(f(a)[3][2] == 12)
    try(cg.record, function() a:copy_from(b:transpose()) end)]]
end

function T.test_a_failure_on_the_source_is_raised_by_a_read_of_the_copy()
  local output = on_two_gpus [[
    local a = cg.zeros(2)
    cg.kernel(function(x) x[cg.index() + 2] = 1 end):over(1)(a)
    local b = a:to "gpu:1"
    try(b.totable, b)
    assert(b[1] == 0)
    cg.sync()]]
  lu.assertStrContains(output, "index 3")
end

return T
