-- Finding the driver, and coping with one that is missing, old or failing.
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

local PROBE = [[
  local device, why = cg.device("gpu")
  assert(device == nil and tostring(cg.info()):find(why, 1, true))
  try(cg.zeros, 1)
  local ok, list = pcall(cg.devices)
  print(ok and #list .. " devices" or "devices raised")
  cg.use "cpu"
  assert(cg.ones(1)[1] == 1 and cg.grid(10).threads >= 10)
]]

local function probe(env, words, devices)
  local output = support.child_on_fake(PROBE, env)
  lu.assertStrContains(output, words)
  lu.assertStrContains(output, devices or "devices raised")
end

function T.test_no_driver()
  local output = support.child(
    "print(cg.info().driver.path or select(2, cg.device 'gpu'), #cg.devices())",
    { CUDAGRID_DRIVER = "" }
  )
  lu.skipIf(output:find("^/"), "a driver is installed")
  local file = shell.on_windows and "nvcuda.dll" or "libcuda.so.1"
  lu.assertStrMatches(output, "no NVIDIA driver: " .. file .. " .*\t1\n")
end

function T.test_stub()
  probe(
    { FAKE_INIT = 34 },
    "fake_cuda.so is the CUDA toolkit's stub",
    "1 devices"
  )
end

local WSL = "/usr/lib/wsl/lib/libcuda.so.1"

-- Runs code in a child with a folder first on its library path, once a command
-- has filled that. There, $FAKE and $BARE are the two stand-in drivers.
local function installed(command, code, env)
  lu.skipIf(select(2, shell.run("test -e " .. WSL)) == 0, "is on WSL")
  return shell.with_folder(function(folder)
    local script =
      "cd %s && FAKE=$PWD/fake_cuda.so BARE=$PWD/fake_r470.so && cd %s && %s"
    shell.must(script:format(shell.build, folder, command))
    env.LD_LIBRARY_PATH = folder
    env.CUDAGRID_DRIVER = env.CUDAGRID_DRIVER or ""
    return support.child((code:gsub("FOLDER", folder)), env), folder
  end)
end

function T.test_a_stub_on_the_library_path()
  shell.needs_unix "driver on its library path"
  local output, folder = installed(
    'cp "$FAKE" libcuda.so.1 && cp "$BARE" libcuda.so',
    "print(cg.device 'gpu')",
    { FAKE_INIT = 34 }
  )
  lu.assertStrContains(
    output,
    "nil\t" .. folder .. "/libcuda.so.1 is the CUDA toolkit's stub"
  )
  lu.assertStrContains(output, "take its folder off the library path")
end

-- The loader takes a library that is already open for the path in its soname.
function T.test_wsls_driver_comes_first_unless_another_is_named()
  shell.needs_unix "libcuda.so.1 of WSL"
  local both = 'cp "$FAKE" libcuda.so.1 && cc -shared -Wl,-soname,'
    .. WSL
    .. ' -Wl,--no-as-needed "$BARE" -o wsl.so'
  local wsl = "package.loadlib('FOLDER/wsl.so', '*');"
  local show = [[local info = cg.info()
    assert(tostring(info):find(info.driver.path, 1, true))
    io.write(info.driver.path:match("[^/]*$"))]]
  lu.assertEquals(installed(both, show, {}), "libcuda.so.1")
  lu.assertEquals(installed(both, wsl .. show, {}), "fake_r470.so")
  lu.assertEquals(installed(both, wsl .. show, shell.fake()), "fake_cuda.so")
end

function T.test_no_device()
  probe({ FAKE_INIT = 100 }, "sees no GPU", "1 devices")
end

function T.test_the_cpu_device_stands_in_only_for_a_missing_gpu()
  local function default(code, init)
    return support.child_on_fake(
      code,
      { FAKE_INIT = init, CUDAGRID_DEVICE = "" }
    )
  end
  local twice =
    "io.write(cg.ones(1).device.id); require('host').run('return require[[cudagrid]].sync')"
  for _, init in ipairs { 34, 100 } do
    lu.assertStrMatches(
      default(twice, init),
      "cudagrid: using the CPU device %([^\n]*%)\ncpu"
    )
  end
  lu.assertEquals(default("cg.use 'cpu'; cg.sync()", 100), "")
  lu.assertStrContains(default("try(cg.ones, 1)", 803), "version mismatch")
end

local function keeps_the_rules(kind)
  local output = shell.must(shell.program "rules" .. " " .. kind)
  lu.assertStrMatches(output, "(%d%d%d) of %1 hold\n")
end

function T.test_the_cpu_device_keeps_the_drivers_rules()
  keeps_the_rules("cpu")
end

function T.test_the_driver_has_those_rules()
  support.needs_gpu()
  keeps_the_rules("gpu")
end

function T.test_version_mismatch()
  probe({ FAKE_INIT = 803 }, "version mismatch")
  probe({ FAKE_INIT = 804 }, "COMPAT_NOT_SUPPORTED")
end

function T.test_broken_driver()
  probe({ FAKE_INIT = 999 }, "does not start")
  probe({ FAKE_VERSION = 11020 }, "too old: it offers CUDA 11.2")
  probe({ CUDAGRID_DRIVER = "/no/such.so" }, "/no/such.so")
  probe({ CUDAGRID_DRIVER = shell.other_library }, "no cuInit")
end

function T.test_an_unlisted_code_has_the_drivers_words()
  local words =
    "MPS client failed to connect (CUDA_ERROR_MPS_CONNECTION_FAILED, 805)"
  probe({ FAKE_INIT = 805 }, "does not start: " .. words)
  local code = "try(cg.load, 'ptx/vector.ptx')"
  for _, call in ipairs { 2, 3 } do -- Making the stream, and loading the module.
    local env = shell.fake { FAKE_FAIL = call, FAKE_CODE = 805 }
    lu.assertStrContains(support.child(code, env), words)
  end
  probe({ FAKE_INIT = 998 }, "no words for (CUDA_ERROR_UNKNOWN, 998)")
end

function T.test_a_device_whose_pool_fails_allocates_plainly()
  local code = [[
    for _ = 1, 40 do cg.empty(2 ^ 24) end
    local a = cg.array { 1, 2, 3 }
    cg.device():trim()
    print(a[3] == 3, cg.device():memory().used)]]
  for pool = 1, 2 do
    lu.assertEquals(
      support.child_on_fake(code, { FAKE_POOL = pool }),
      "cudagrid: allocating on gpu:0 will be slower, as it cannot have a memory pool: "
        .. "out of memory (CUDA_ERROR_OUT_OF_MEMORY, 2)\ntrue\t12\n"
    )
  end
end

function T.test_a_driver_without_the_optional_functions()
  local output = support.child_on_fake(
    [[
    for _ = 1, 40 do cg.empty(2 ^ 24) end
    local a = cg.array { 1, 2, 3 }
    cg.load("ptx/vector.ptx"):kernel("add_vector"):over(a)(a, a, a, 3)
    cg.device():trim()
    local memory = cg.device():memory()
    assert(a[3] == 3 and memory.used == 12 and memory.cached == 0)
  ]],
    { CUDAGRID_DRIVER = shell.build .. "/fake_r470.so" }
  )
  lu.assertEquals(output, "")
end

function T.test_a_missing_function_costs_only_its_feature()
  local output = support.child_on_fake(
    "try(cg.record, print) try(cg.stream) print(cg.array { 1, 2 }[2] == 2)",
    { CUDAGRID_DRIVER = shell.build .. "/fake_r470.so" }
  )
  lu.assertStrMatches(
    output,
    ("[^\n]*lacks the functions for streams and graphs[^\n]*\n"):rep(2)
      .. "true\n"
  )
end

function T.test_ptx_that_is_one_step_too_new()
  for _, case in ipairs {
    { 11040, "11.4", "7.4", "7.5" },
    { 12040, "12.4", "8.4", "8.5" },
    { 12060, "12.6", "8.5", "8.6" },
  } do
    local version, cuda, newest, next = support.unpack(case)
    local output = support.child_on_fake(
      ("cg.load_string(%q) try(cg.load_string, %q)"):format(
        support.header:gsub("7%.0", newest) .. "",
        support.header:gsub("7%.0", next) .. ""
      ),
      {
        FAKE_VERSION = version,
        FAKE_PTX = newest:gsub("%.", "") .. "",
      }
    )
    local words =
      "it has .version %s, and this driver (CUDA %s) takes up to %s; update the driver"
    lu.assertStrContains(output, words:format(next, cuda, newest))
  end
end

function T.test_the_oldest_driver_takes_all_of_our_ptx()
  local code = [[
    for _, name in ipairs { "vector", "matrix" } do cg.load("ptx/" .. name .. ".ptx") end
    cg.load(%q)
    local a = cg.ones(4)
    cg.kernel("function(x) x[1] = math.sin(x[1]) end"):over(1)(a)
    print(#cg.exp(a):sort())
  ]]
  local env = shell.fake { FAKE_VERSION = 11040, FAKE_PTX = 74 }
  local library = shell.build .. "/math.ptx"
  lu.assertEquals(support.child(code:format(library), env), "4\n")
end

function T.test_a_launch_has_its_context_on_the_newest_driver_too()
  local ptx = support.header .. support.entry("fault", "", "")
  local code = "cg.load_string(%q):kernel('fault'):over(1)() try(cg.sync)"
  local output =
    support.child_on_fake(code:format(ptx), { FAKE_VERSION = 13000 })
  lu.assertStrContains(output, "in flight: fault.")
end

function T.test_require_leaves_no_trace()
  local code = [[
    local function count(t) local n = 0; for _ in pairs(t) do n = n + 1 end; return n end
    local globals, modules = count(_G), count(package.loaded)
    require("cudagrid").grid { 3, 4 }
    globals, modules = count(_G) - globals, count(package.loaded) - modules
    local maps = %s
    print(globals, modules, maps:find("_cuda.so") or maps:find("nvrtc") or maps:find("cublas"))
  ]]
  code = code:format(shell.loaded_libraries)
  lu.assertEquals(shell.run(shell.inline(code, shell.fake())), "0\t1\tnil\n")
end

-- With PTX_FOLDER set, this also saves a kernel of each of their skeletons.
function T.test_operations_give_back_all_that_they_take()
  local tour = [[
    for _, dtype in ipairs { "u8", "bf16", "f32", "f64" } do
      local a = cg.random({ 600, 601 }, dtype)
      local _ = a + a[1], a:transpose():copy(), cg.exp(a), a:argmax(1), a:std()
      _ = a:cumsum(), a:cumsum(1), a:argsort(), a:take { 1 }, cg.compare(a, a)
      _ = a:histogram { min = 0, max = 1 }, cg.matmul(a, a:transpose(), { backend = "own" })
    end
    cg.device():trim()
    print(cg.device():memory().used)
  ]]
  local env = shell.fake { FAKE_SAVE = os.getenv("PTX_FOLDER") }
  lu.assertEquals(support.child(tour, env), "0\n")
end

function T.test_small_arrays_are_made_without_the_driver()
  local code = [[
    for round = 1, 1000 do
      cg.empty(100 + round % 20)
      collectgarbage()
    end
    local a, b = cg.array { 1, 2 }, cg.array { 3, 4 }
    print(a[1] == 1 and b[1] == 3, cg.device():memory().used)
  ]]
  lu.assertEquals(
    support.child_on_fake(code, { FAKE_FAIL = 100 }),
    "true\t16\n"
  )
end

function T.test_each_driver_call_may_fail()
  local job = [[
    local function job()
      local add = cg.load("ptx/vector.ptx"):kernel("add_vector")
      local a = cg.array { 1, 2, 3, 4 }
      add:over(a)(a, a:copy(), cg.ones(4), 4)
      assert(a:slice { 1, -1, 2 }:totable()[2] == 3)
      cg.kernel("function(a) a[cg.index()] = 0 end"):over(a)(a)
      local _ = (a + a):sum()
      cg.device():memory()
    end
    local ok, why = pcall(job)
    print(why or "done")
    if not ok then job() end
  ]]
  local n, output = 0
  repeat
    n = n + 1
    output = support.child_on_fake(job, { FAKE_FAIL = n })
    lu.assertTrue(
      output == "done\n" or output:find("UNKNOWN, 999") ~= nil,
      output
    )
  until output == "done\n"
  lu.assertTrue(n > 15)
end

return T
