-- cg.profile, cg.clock, and the ranges for NVIDIA's profilers.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local raises = support.raises
local T = {}

local spin = cg.kernel(function(v, n)
  local x = v[1]
  for _ = 1, n do
    x = x * 0.999 + 1
  end
  v[1] = x
end)

local function here()
  return debug.getinfo(2, "l").currentline
end

-- Lists the rows as "name line calls", with lines counted from `first`.
local function listed(profile, first)
  local rows = {}
  for i, row in ipairs(profile) do
    lu.assertEquals(row.source, "spec/runtime/profile_spec.lua")
    lu.assertTrue(
      row.seconds >= 0 and row.seconds <= profile[math.max(i - 1, 1)].seconds
    )
    rows[i] = ("%s %d %d"):format(row.name, row.line - first, row.calls)
  end
  table.sort(rows)
  return table.concat(rows, ", ")
end

function T.test_each_kind_of_work_gets_a_row_for_each_line()
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(4)
  local first = here()
  local profile = cg.profile(function()
    local a, b = cg.ones(4), cg.array { 1, 2, 3, 4 }
    local graph = cg.record(function()
      add(a, b, b, 4)
      add(a, b, b, 4)
    end)
    for _ = 1, 3 do
      a = a + b + b
    end
    add(a + b, b:copy(), a, 4)
    spin:over(1)(a, 1)
    graph()
    lu.assertEquals(b[1], 3)
  end)
  lu.assertEquals(
    listed(profile, first),
    "add 10 1, add 8 6, add_vector 10 1, copy 10 1, download 13 1, fill 2 1, "
      .. "graph 12 1, spin 11 1, upload 2 1"
  )
  lu.assertEquals(profile.launches, 11)
end

function T.test_times_are_the_devices_on_any_stream()
  local a, side = cg.ones(1), cg.stream()
  local n = support.on_gpu() and 2000000 or 100000
  local function work()
    support.using(side, spin:over(1), a, n)
  end
  local seconds = cg.time(work)
  local profile = cg.profile(function()
    a:fill(1)
    work()
    work()
  end)
  lu.assertEquals(
    { profile[1].name, profile[1].calls, profile.compiled },
    { "spin", 2, 0 }
  )
  lu.assertTrue(profile[1].seconds > seconds / 2, profile[1].seconds / seconds)
end

-- The stand-in driver's events lie 1, 2 and 90 ms apart, in turn.
function T.test_it_prints_as_a_table()
  local code = [[
    print(cg.profile(function()
      local a = cg.ones(2 ^ 19)
      for _ = 1, 2 do a:free(); a = cg.empty(2 ^ 18); cg.neg(a) end
    end))]]
  local output = support.child_on_fake(code, { CUDAGRID_CACHE = "0" })
  lu.assertEquals(
    (output:gsub("/%S*:", "script:")),
    [[
        ms  share    calls  name  line
    92.000    99%        2  neg   script:3
     1.000     1%        1  fill  script:2
93.000 ms in all; 2 launches, 1 kernel compiled, a peak of 3.0 MiB
]]
  )
end

function T.test_a_long_profile_counts_every_call()
  local a = cg.zeros(1, "i32")
  local one = cg.ones(1, "i32")
  local profile = cg.profile(function()
    for _ = 1, 1500 do
      cg.add(a, one, { out = a })
    end
  end)
  lu.assertEquals(
    { #profile, profile[1].calls, profile.launches, a[1] },
    { 1, 1500, 1500, 1500 }
  )
end

function T.test_an_error_ends_the_profile()
  local a = cg.ones(2, "i32")
  raises("index 5 is out of range for 'take'", cg.profile, function()
    a:take { 5 }
  end)
  raises("cannot broadcast", cg.profile, function()
    return -a + cg.ones(3)
  end)
  raises("cannot be inside another", cg.profile, function()
    cg.profile(print)
  end)
  raises("cannot be inside cg.record", cg.record, function()
    cg.profile(print)
  end)
  raises("must be a function, got 3", cg.profile, 3)
  raises("too many arguments", cg.profile, print, 1)
  local _, why = coroutine.resume(coroutine.create(cg.profile), coroutine.yield)
  lu.assertStrContains(why, "cannot yield inside cg.profile")
  local profile = cg.profile(function()
    lu.assertFalse(pcall(cg.add, a, 2 ^ 40))
  end)
  lu.assertEquals({ #profile, profile.launches }, { 0, 0 })
end

function T.test_each_allocation_may_fail()
  local job = [[
    local cg = require "cudagrid"
    local function job() tostring(cg.profile(function() cg.ones(2):copy() end)) end
    job()
    return job]]
  support.starve(job, shell.fake())
end

function T.test_no_event_is_placed_outside_a_profile()
  local function calls(before)
    local code = before
      .. "; local a = -cg.ones(4); for _ = 1, COUNT do a = -a end"
    local function with(count)
      local output =
        support.child_on_fake(code:gsub("COUNT", count), { FAKE_COUNT = 1 })
      return output:match("(%d+) calls")
    end
    return with(20) - with(10)
  end
  lu.assertEquals(calls("cg.profile(function() end)"), calls("cg.sync()"))
end

function T.test_a_profiler_gets_a_range_for_each_row()
  local code = [[
    local a = cg.ones(4, "i32")
    local scale = cg.kernel "local function scale(v) v[1] = 2 end return scale"
    scale:over(1)(a + a)
    pcall(cg.add, a, 2 ^ 40)
    io.write(a:sum())]]
  local function ranges(library)
    return support.child_on_cpu(code, { NVTX_INJECTION64_PATH = library })
  end
  lu.assertEquals(
    ranges(shell.build .. "/fake_nvtx.so"),
    "<fill><add><scale><add><sum>4"
  )
  lu.assertEquals(
    { ranges("/no/such/library"), ranges(shell.other_library) },
    { "4", "4" }
  )
end

function T.test_the_clock_is_wall_time()
  local start = cg.clock()
  shell.must("sleep 0.05")
  local seconds = cg.clock() - start
  lu.assertTrue(seconds >= 0.05 and seconds < 50, seconds)
  raises("too many arguments", cg.clock, 1)
end

return T
