-- How much garbage may pile up on a device, and the limit on its memory.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local raises = support.raises
local T = {}

local MIB = 2 ^ 20

local function held()
  local memory = cg.device():memory()
  return memory.used + memory.cached
end

function T.tearDown()
  cg.device():memory_limit(0)
end

function T.test_temporaries_stay_near_the_live_bytes_in_each_mode()
  local code = [[
    local device, size = cg.device(), 2 ^ 24
    local function check(live)
      local kept = cg.empty(live, "u8")
      for _ = 1, 300 do
        cg.empty(size, "u8")
        local memory = device:memory()
        assert(memory.used + memory.cached <= 2 * (live + size) + 2 ^ 29)
      end
      kept:free()
      device:trim()
    end
    cg.ones(3):std() -- The compiler must leave nothing that puts collections off.
    for _, mode in ipairs(_VERSION >= "Lua 5.4" and { "incremental", "generational" } or {}) do
      collectgarbage(mode)
      check(2 ^ 29)
      assert(collectgarbage(mode) == mode)
    end
    check(0)]]
  lu.assertEquals(support.child(code), "")
end

-- On a GPU, such an array has a block of nearly twice its size.
function T.test_small_temporaries_count_by_their_blocks()
  support.needs_gpu()
  local code = [[
    local heap = {}
    for i = 1, 5000 do heap[i] = {} end
    for _, size in ipairs { 2 ^ 19 + 1, 2 ^ 24, 2 ^ 18 + 1 } do
      for _ = 1, 2 ^ 31 / size do cg.empty(size, "u8") end
      local memory = cg.device():memory()
      assert(memory.used + memory.cached <= 2 * size + 2 ^ 29, size)
    end]]
  lu.assertEquals(support.child(code), "")
end

-- The stand-in card has 256 MiB, so a small heap is collected for each 16 MiB.
function T.test_a_large_heap_is_collected_less_often()
  local code = [[
    if _VERSION >= "Lua 5.4" then collectgarbage("incremental") end
    local function collections()
      local count, before = 0, 0
      for _ = 1, 400 do
        cg.empty(2 ^ 21, "u8")
        local used = cg.device():memory().used
        count, before = count + (used < before and 1 or 0), used
        assert(used <= 2 ^ 27 + 2 ^ 22)
      end
      return count
    end
    local small, heap = collections(), {}
    for i = 1, 500000 do heap[i] = {} end
    local large = collections()
    assert(small > 30 and large < small / 2, small .. " " .. large)]]
  lu.assertEquals(support.child_on_fake(code), "")
end

function T.test_young_collections_leave_old_garbage_to_lua()
  lu.skipIf(_VERSION < "Lua 5.4", "needs a generational collector")
  local code = [[
    collectgarbage("generational")
    local ring = {}
    for i = 1, 20000 do
      ring[i % 50] = ("x"):rep(1000) .. i
      cg.empty(2 ^ 23, "u8")
      assert(collectgarbage("count") < 5000)
    end]]
  lu.assertEquals(support.child_on_fake(code), "")
end

function T.test_a_loop_stays_under_the_limit()
  local device = cg.device()
  device:trim()
  local limit = held() + 128 * MIB
  lu.assertEquals(
    { device:memory_limit(limit), device:memory_limit() },
    { 0, limit }
  )
  for _, is_stopped in ipairs { true, false } do
    collectgarbage(is_stopped and "stop" or "restart")
    local kept = {}
    for i = 1, 200 do
      kept[i % 3] =
        cg.empty(i % 4 == 0 and 1000 * i or 1 + i * 7919 % 20 * MIB, "u8")
      lu.assertTrue(held() <= limit)
    end
    lu.assertEquals(#kept[2], 200000)
  end
  lu.assertEquals(device:memory().total, limit)
end

-- A pool's gaps would make this fail, as five arrays take nine tenths of the limit.
function T.test_arrays_of_odd_sizes_may_fill_the_limit()
  local code = [[
    cg.device():memory_limit(2 ^ 27)
    local kept = {}
    for i = 1, 200 do
      kept[i % 5] = nil
      kept[i % 5] = cg.empty((15 + i * 7 % 9) * 2 ^ 20 - i, "u8")
    end]]
  lu.assertEquals(
    { support.child(code), support.child_on_fake(code) },
    { "", "" }
  )
end

function T.test_blocks_are_used_again_under_a_limit()
  local code = [[
    cg.device():memory_limit(2 ^ 27)
    cg.use(cg.stream())
    for i = 1, 300 do
      if i == 200 then print "settled" end
      local a, b = cg.full(2 ^ 22 - i, i % 256, "u8"), cg.full(2 ^ 20, 1, "u8")
      local view = a:slice { 1, 2 }
      a:free()
      local c = cg.empty(2 ^ 22, "u8")
      assert(not pcall(view.bytes, view) and #c > #b)
    end
    print "done"
    cg.device():memory_limit(0)
    assert(cg.device():memory().cached == 0)]]
  local trace = support.child_on_fake(code, { FAKE_TRACE = 1 })
  lu.assertNotStrContains(trace:match("settled(.*)done"), "MemFree")
  lu.assertStrContains(trace:match("done(.*)"), "MemFree")
end

function T.test_results_are_right_in_blocks_that_are_used_again()
  local device, side = cg.device(), cg.stream()
  device:trim()
  device:memory_limit(held() + 64 * MIB)
  local n = support.on_gpu() and MIB or 100
  local total = cg.zeros(n, "i32")
  for i = 1, 60 do
    local part = support.using(side, cg.full, n, i, "i32")
    total = total + part
    if i % 2 == 0 then part:free() end
  end
  cg.verify(total, 30 * 61)
end

function T.test_what_cannot_fit_raises_with_both_numbers()
  local code = [[
    local device = cg.device()
    device:memory_limit(2 ^ 26)
    local a = cg.full(40 * 2 ^ 20, 7, "u8")
    try(cg.empty, 30 * 2 ^ 20, "u8")
    try(cg.empty, 2 ^ 40, "u8")
    try(device.memory_limit, device, 2 ^ 25)
    local b = cg.empty(2 ^ 24, "u8")
    b:free()
    print(device:memory_limit(0), a[#a], #cg.empty(2 ^ 27, "u8"))]]
  local output =
    support.child(code):gsub("/%S+:%d+: ", ""):gsub(cg.device().id, "it")
  local advice = "in the blocks of live arrays and a memory limit of 64.0 MiB; "
    .. "free some, work in parts, or raise the limit"
  lu.assertEquals(
    output,
    table.concat({
      "out of memory on it: 30.0 MiB wanted, with 40.0 MiB " .. advice,
      "out of memory on it: 1.0 TiB wanted, with 40.0 MiB " .. advice,
      "cannot limit it to 32.0 MiB, as the blocks of its live arrays take 40.0 MiB; "
        .. "free some first",
      "67108864\t7\t134217728\n",
    }, "\n")
  )
  for _, bad in ipairs { -1, 0.5, "1G", 0 / 0 } do
    raises("a memory limit must be", cg.device().memory_limit, cg.device(), bad)
  end
end

function T.test_setting_a_limit_gives_back_what_is_over_it()
  local code = [[
    local device = cg.device()
    collectgarbage("stop")
    for _ = 1, 10 do cg.empty(2 ^ 25, "u8") end
    device:memory_limit(2 ^ 26)
    print(device:memory().used + device:memory().cached)
    device:memory_limit(1024)
    print(#cg.empty(1000, "u8"), (pcall(cg.empty, 1025, "u8")))]]
  lu.assertEquals(support.child(code), "0\n1000\tfalse\n")
end

function T.test_the_environment_sets_a_limit()
  local function limit(text)
    local code =
      "print(select(2, pcall(function() return cg.device():memory_limit() end)))"
    return support.child_on_fake(code, { CUDAGRID_MEMORY_LIMIT = text })
  end
  for text, bytes in pairs {
    [""] = 0,
    ["0"] = 0,
    ["5000"] = 5000,
    ["3K"] = 3072,
    ["1.5GiB"] = 1.5 * 2 ^ 30,
    ["20 MB"] = 2e7,
  } do
    lu.assertEquals(tonumber(limit(text)), bytes)
  end
  for _, text in ipairs { "-1", ".", "G", "2 gallons", "1e9", "99999999T" } do
    lu.assertStrContains(limit(text), "CUDAGRID_MEMORY_LIMIT must be bytes")
  end
end

return T
