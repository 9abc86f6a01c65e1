-- Listing and choosing devices, their limits, cg.info and cg.time.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"
local shell = require "support.shell"

local raises = support.raises
local T = {}

function T.test_fields()
  local device = cg.device()
  lu.assertIs(cg.device(device.id), device)
  local list = cg.devices()
  lu.assertIs(list[1], cg.device("gpu") or cg.device("cpu"))
  lu.assertIs(list[#list], cg.device("cpu"))
  lu.assertEquals(device.kind, device.id:sub(1, 3))
  lu.assertEquals(device.limits.block, { 1024, 1024, 64 })
  lu.assertEquals(device.limits.grid, { 2 ^ 31 - 1, 65535, 65535 })
  lu.assertEquals(device.limits.warp, 32)
  lu.assertStrContains(tostring(device), device.name)
  lu.assertStrContains(tostring(cg.info()), tostring(device))
  raises("no field or method 'nmae'", support.get, device, "nmae")
  raises("cannot assign", support.set, device, "name", "mine")
  raises("write ':'", device.memory)
end

function T.test_probes()
  for _, name in ipairs { "gpu:2", "gpu:99999999999999999999999" } do
    lu.assertEquals(
      support.child_on_fake(("print(cg.device %q)"):format(name)),
      "nil\tthere is no " .. name .. "; the last GPU is gpu:1\n"
    )
  end
  for _, name in ipairs { "tpu", "gpu:", "gpu:-1", "gpu:0x", "" } do
    raises("names no device", cg.device, name)
  end
  raises("must be a string", cg.device, 0)
  raises("a device or its name", cg.use, {})
end

function T.test_use_gives_the_previous_stream()
  local stream = cg.use(cg.device())
  lu.assertIs(stream.device, cg.device())
  lu.assertIs(cg.use(stream), stream)
  stream:sync()
end

function T.test_the_default_comes_from_the_environment()
  local function default(name)
    return support.child_on_fake(
      "print(select(2, pcall(cg.device)))",
      { CUDAGRID_DEVICE = name }
    )
  end
  lu.assertStrContains(default("gpu:1"), "gpu:1 (Fake")
  lu.assertStrContains(default(""), "gpu:0 (Fake")
  lu.assertStrMatches(default("cpu"), "cpu %(.*")
  lu.assertStrContains(default("cuda"), "CUDAGRID_DEVICE is 'cuda'")
end

function T.test_two_devices()
  local output = support.child_on_fake [[
    local a = cg.array { 1, 2 }
    local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(a)
    local first = cg.use(cg.device "gpu:1")
    try(add, a, a, a, 2)
    local b = a:to(cg.device())
    add(b, b, b, 2)
    cg.use(first)
    add(a, a, a, 2)
    b[1] = 5
    assert(a:copy_from(b)[1] == 5 and b:copy().device.id == "gpu:1")
  ]]
  lu.assertStrContains(output, "on another device")
end

function T.test_one_module_on_the_cpu_and_then_a_gpu()
  local output = support.child_on_fake([[
    local a = cg.array { 1, 2 }
    local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(a)
    add(a, a, a, 2)
    assert(not ]] .. shell.loaded_libraries .. [[:find("_cuda.so"))
    local cpu = cg.use "gpu:1"
    local b = a:to "gpu:1"
    add(b, b, b, 2)
    try(cg.device().time_limit, cg.device(), 1)
    cg.use(cpu)
    add(a, a, a, 2)
    assert(a[2] == 8 and b[2] == 4 and #cg.devices() == 3)
  ]], { CUDAGRID_DEVICE = "cpu" })
  lu.assertStrContains(output, "gpu:1 cannot stop a kernel")
end

function T.test_time_calls_its_function_several_times()
  local a, calls = cg.empty(2 ^ 20), 0
  cg.time(function()
    calls = calls + 1
    a:fill(calls)
  end)
  lu.assertTrue(calls >= 5)
  lu.assertEquals(a[#a], calls)
end

-- Events stand in for a clock: the work must lie between those of cg.time.
function T.test_time_covers_work_wherever_it_goes()
  local main, side = cg.use(cg.device()), cg.stream()
  local places = {
    function()
      return side
    end,
    cg.stream,
    function()
      return support.on_gpu() and "cpu" or side
    end,
  }
  for _, place in ipairs(places) do
    for _, returns in ipairs { true, false } do
      local spans, least = {}, math.huge
      local seconds = cg.time(function()
        cg.use(main)
        cg.use(place())
        local a = cg.empty(cg.device().kind == "gpu" and 2 ^ 28 or 2 ^ 22)
        local start = cg.event()
        a:fill(1)
        spans[#spans + 1] = { start, cg.event() }
        if returns then cg.use(main) end
      end)
      cg.use(main)
      for _, span in ipairs(spans) do
        least = math.min(least, span[2]:since(span[1]))
      end
      lu.assertTrue(seconds >= least, seconds .. " < " .. least)
    end
  end
end

function T.test_info_and_limits()
  local output = support.child_on_fake(
    [[
    local info, limits = cg.info(), cg.device().limits
    print(info.driver.path, info.driver.cuda, info.driver.problem, #info.devices, info.checking)
    print(limits.multiprocessors, limits.watchdog, limits.shared, limits.threads, limits.memory)
    print(info.version)]],
    { CUDAGRID_CHECK = 1 }
  )
  lu.assertEquals(
    shell.unix_path(output),
    (shell.on_windows and shell.must("pwd"):gsub("\n", "/") or "")
      .. shell.build
      .. "/fake_cuda.so\t12.4\tnil\t3\ttrue\n4\tfalse\t232448\t1024\t268435456\n"
      .. shell.read("src/cudagrid.h"):match('CUDAGRID_VERSION "(.-)"')
      .. "\n"
  )
end

function T.test_time_is_the_median()
  local code = "print(('%.4f'):format(cg.time(function() end)))"
  lu.assertEquals(support.child_on_fake(code), "0.0020\n")
end

function T.test_time_passes_errors_on()
  raises("must be a function", cg.time, 1)
  raises("too many arguments", cg.time, print, {})
  raises("mine", cg.time, function()
    error("mine")
  end)
end

return T
