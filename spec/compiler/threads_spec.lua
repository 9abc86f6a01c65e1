-- Launching Lua kernels: their grids, their variants, and threads that cooperate.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local support = require "support.common"

local launcher, raises = harness.launcher, support.raises
local T = support.suite(nil, true)

-- Adds each thread's row-major place to its element, at any rank.
local NUMBER = [[function(a)
  local index, place = { cg.index() }, 0
  for axis, i in ipairs(index) do place = place * a.shape[axis] + i - 1 end
  assert(a:get(cg.index()) == 0)
  %s
end]]

local function numbered(shape, options)
  local indices = support.numbered(#shape, "[index[#]]")
  local kernel = cg.kernel(NUMBER:format(("a%s = place + 1"):format(indices)))
  local a = cg.zeros(shape, "i32")
  launcher(kernel, a, options)(a)
  lu.assertEquals(a:bytes(), cg.range(1, a.size, 1, "i32"):bytes())
end

function T.test_each_element_gets_one_thread()
  numbered { 1000 }
  numbered { 37, 45 }
  numbered({ 37, 45 }, { block = { 7, 3 }, axes = "xy" })
  numbered({ 3, 4, 5 }, { axes = "yxz" })
  numbered { 2, 3, 2, 3, 5 }
  numbered({ 2, 1, 3, 2, 1, 2, 3, 2 }, { block = { 2, 2, 5 } })
end

function T.test_grids_past_the_limits()
  cg.checking(false)
  numbered({ 70000, 2 }, { block = { 2, 1 } })
  numbered({ 300, 300, 1, 1 }, { block = 1 })
  local last = cg.zeros(2, "i64")
  launcher(
    [[function(last)
    local i, j = cg.index()
    if i == 70000 then last[1], last[2] = cg.block_idx.y, cg.grid_dim.y end
  end]],
    { 70000, 1 },
    { block = 1 }
  )(last)
  lu.assertEquals(last:totable(), { 69999, 70000 })
end

function T.test_past_2_to_the_31_elements()
  support.needs_gpu()
  cg.checking(false)
  local n = 2 ^ 32 + 5
  local a, count = cg.zeros(n, "u8"), cg.zeros(1, "u64")
  cg.kernel("function(a) local i = cg.index() a[i] = i % 251 end"):over(a)(a)
  lu.assertEquals({ a[2 ^ 31 + 1], a[n] }, { (2 ^ 31 + 1) % 251, n % 251 })
  local tall = a:slice { 1, 2 ^ 32 }:reshape { 2 ^ 31, 2 }:slice { -1, 1, -1 }
  cg.kernel([[function(a, count)
    local i, j = cg.index()
    assert(a[i][j] == (2 * (#a - i) + j) % 251)
    if i % 1024 == 0 then cg.atomic_add(count, 1, 1) end
  end]]):over(tall)(tall, count)
  lu.assertEquals(count[1], 2 ^ 22)
  a:free()
end

function T.test_wide_indices_on_any_device()
  local a = cg.range(1, 8, 1, "i32")
  local far = a:slice { 3, 3, 2 ^ 31 }
  local kernel =
    cg.kernel("function(a, b) local i = cg.index() b[i + 4] = 10 * a[i] end")
  launcher(kernel, far)(far, a)
  lu.assertEquals(a[5], 30)
  local out = cg.zeros(1, "i64")
  local first = cg.kernel("function(out, none) out[1] = #none + cg.index() end")
  first:over(1)(out, cg.empty { 2 ^ 40, 0 })
  lu.assertEquals(out[1], 2 ^ 40 + 1)
end

function T.test_a_kernel_with_no_index_has_no_spare_threads()
  local count = cg.zeros(1, "i32")
  local add = cg.kernel("function(count) cg.atomic_add(count, 1, 1) end")
  launcher(add, { 7, 11 })(count)
  add:with { grid = 2, block = 10 }(count)
  add:over { 0, 5 }(count)
  lu.assertEquals(count[1], 97)
end

function T.test_cudas_own_indices()
  local a = cg.zeros({ 5, 7 }, "i32")
  local flat = cg.kernel([[function(a)
    local i = cg.block_idx.x * cg.block_dim.x + cg.thread_idx.x + 1
    if i <= #a then a[i] = i end
  end]])
  launcher(flat, a)(a:reshape(-1))
  cg.verify(a:reshape(-1), cg.range(1, 35))
  for words, rows in pairs {
    ["never reads cg.block_idx.y"] = 2,
    ["the limit is 65535"] = 70000,
  } do
    raises(words, flat.with, flat, { grid = { 1, rows }, block = 1 })
  end
  cg.kernel([[function(a)
    local t, b = cg.thread_idx, cg.block_idx
    a[b.z + 1][t.y + 1] = cg.grid_dim.z * 10 + cg.block_dim.y
  end]]):with { grid = { 1, 1, 5 }, block = { 1, 7 } }(a)
  cg.verify(a, 57)
end

local WITH_IDS = [[function(a, n)
  local t, b, d = cg.thread_idx.x, cg.block_idx.x, cg.block_dim.x
  local i, stride = b * d + t + 1, cg.grid_dim.x * d
  %s
end]]
local USE_WITH =
  "for more than a global index; use kernel:with{grid = , block = }"

function T.test_over_refuses_a_kernel_that_depends_on_its_block()
  local a = cg.zeros(800)
  for _, body in ipairs {
    "for c = t + 1, 8, d do a[b * 8 + c] = 1 end",
    "if i <= n then a[i] = t end",
    "if t == 0 then a[i] = 1 end",
    "a[b * d * 2 + t + 1] = 1",
    "for j = 1, t do a[i] = j end",
    "for _ = 1, d do a[i] = a[i] + 1 end",
    "for j = i, n, d do a[j] = 1 end",
    "while i <= n do a[i] = 1; i = i + d end",
    "if n > 5 then i = t + 1 end a[i] = 1",
    "a[cg.u8(b * d) + t + 1] = 1",
    "assert(d == 256); a[i] = 1",
    "a[cg.index()] = b",
  } do
    local kernel = cg.kernel(WITH_IDS:format(body))
    raises(USE_WITH, kernel:over(a), a, 800)
    kernel:prepare(a, 800)
    raises(USE_WITH, kernel:over(a), a, 800)
  end
  local count = cg.kernel("function(a) a[cg.index()] = cg.grid_dim.x end")
  raises("or give kernel:over the block", count:over(a), a)
  raises(USE_WITH, count:over(a, { slice_ms = 1 }), a)
  cg.verify(a, 0)
end

function T.test_a_block_for_each_row_needs_its_block()
  local source = [[function(m)
    local r = cg.block_idx.x + 1
    for c = cg.thread_idx.x + 1, m.shape[2], cg.block_dim.x do
      m[r][c] = m[r][c] + 1
    end
  end]]
  local m, rows = cg.zeros { 100, 8 }, cg.kernel(source)
  rows:with { grid = 100, block = 4 }(m)
  raises(USE_WITH, rows:over(m), m)
  rows:over(m, { block = 8 })(m)
  cg.kernel(source, { block = 8 }):over(m)(m)
  cg.verify(m, 3)
end

function T.test_over_chooses_a_block_for_a_global_index()
  local a = cg.zeros(800)
  for _, body in ipairs {
    "if i <= n then a[i] = a[i] + 1 end",
    "local j = 1 + t + n + d * b; if j <= 2 * n then a[j - n] = 1 end",
    "if t < n - b * d then a[i] = 1 end",
    "if i <= n then a[(t * n + b * n * d) // n + 1] = 1 end",
    "if i <= n then a[-(-t - b * d) + 1] = 1 end",
    "a[math.min(t + 1, n - b * d) + b * d] = 1",
    "for j = i, n, stride do a[j] = a[j] + 1 end",
    "for j = t + 1, n - b * d, stride do a[b * d + j] = 1 end",
    "while i <= n do a[i] = a[i] + 1; i = i + stride end",
    "repeat if i <= n then a[i] = 1 end i = i + stride until i > n",
    "if i <= n then for _ = 1, n // 100 do a[i] = a[i] + 1 / 8 end end",
    "local function id(p) return p[1] * p[2] + p[3] end a[id { d, b, t } % n + 1] = 1",
    "local j = cg.i32(b) * cg.i32(d) + cg.i32(t); if j < n then a[j + 1] = 1 end",
    "local j = cg.u32(b) * cg.u32(d) + cg.u32(t); if j < n then a[j + 1] = 1 end",
    "local j = cg.u64(b) * cg.u64(d) + cg.u64(t); if j < n then a[j + 1] = 1 end",
    "local j = cg.f64(b) * d + t; if j < n then a[j + 1] = 1 end",
    "local j = cg.f32(b) * d + t; if j < n then a[j + 1] = 1 end",
    "for j = t + 1, t + n // 100 do a[(b * d + j) % n + 1] = 1 end",
    "local unused = t % 32; if i <= n then a[i] = 1 end",
    "assert(i == cg.index()); a[i] = 1",
    "for j = cg.index(), n, stride do a[j] = a[j] + 1 end",
  } do
    launcher(WITH_IDS:format(body), a)(a:fill(0), 800)
    cg.verify(a, 1)
  end
  local cube = cg.zeros { 3, 20, 50 }
  launcher(
    [[function(a)
    local t, b, d = cg.thread_idx, cg.block_idx, cg.block_dim
    local i, j, k = b.z * d.z + t.z, t.y + d.y * b.y, b.x * d.x + t.x
    if i < 3 and j < 20 and k < 50 then a[i + 1][j + 1][k + 1] = 1 end
  end]],
    cube
  )(cube)
  cg.verify(cube, 1)
end

function T.test_bad_launches()
  local a, shared =
    cg.ones(4), cg.kernel("function(a) a[cg.index()] = cg.shared(1)[1] end")
  local fill =
    cg.kernel("local function fill(a, x) a[cg.index()] = x end", { block = 32 })
  raises("needs a block, since it uses cg.shared", shared.over, shared, 4)
  raises(
    "'fill' was defined with block 32x1x1, got 64x1x1",
    fill.over,
    fill,
    4,
    { block = 64 }
  )
  raises("launch it with kernel:over(shape)", fill.with, fill, { grid = 1 })
  raises("2 threads along y", shared.over, shared, 4, { block = { 2, 2 } })
  raises("unknown option 'shared'", fill.over, fill, 4, { shared = 16 })
  raises("a kernel needs a grid", fill, a, 1)
  raises("'fill' takes 2 arguments, got 1", fill:over(a), a)
  raises("'fill' takes 2 arguments, got 3", fill:over(0), a, 1, 2)
  raises(
    "argument #1 of 'fill' must be an array, a number",
    fill:over(a),
    "text",
    1
  )
  raises("store into an array, as from cg.array", fill:over(a), {}, 1)
  raises("got nil", fill:over(a), a, nil)
  raises("got a pointer", fill:over(a), a:pointer(), 1)
  raises("has 2, but 1 is taken here", fill:over { 2, 2 }, a, 1)
  raises(
    "at most 64 arguments",
    fill:over(a),
    support.unpack(cg.ones(65):totable())
  )
  a:free()
  raises("its memory was freed", fill:over(4), a, 1)
  raises("a kernel must be a function or its source, got 1", cg.kernel, 1)
  for words, options in pairs {
    ["unknown option 'fast'"] = { fast = true },
    ["unchecked must be true or false"] = { unchecked = 1 },
    ["the limit is 1024"] = { block = { 64, 64 } },
  } do
    raises(words, cg.kernel, "function() end", options)
  end
  raises("only has a meaning inside cg.kernel", cg.index)
end

function T.test_a_kernel_follows_the_current_device()
  local fill = cg.kernel("function(a) a[cg.index()] = 3 end"):over(5)
  local here, there = cg.zeros(5), support.using("cpu", cg.zeros, 5)
  fill(here)
  support.using("cpu", fill, there)
  cg.verify(here, there)
  lu.assertEquals(there[5], 3)
  if support.on_gpu() then raises("on another device", fill, there) end
end

function T.test_later_launches_stay_in_c()
  local kernel =
    cg.kernel("function(a, k) local i, j = cg.index() a[i][j] = k end")
  local a, b, calls = cg.zeros { 2, 3 }, cg.zeros { 50, 7 }, 0
  lu.assertIs(kernel:prepare(a, 1), kernel)
  local view = b:slice({ 2, 9 }, { 2, 5 })
  debug.sethook(function()
    if debug.getinfo(2, "S").what == "Lua" then calls = calls + 1 end
  end, "c")
  kernel:over(a)(a, 2.5)
  kernel:over(view)(view, 7)
  debug.sethook()
  lu.assertEquals({ calls, a[2][3], b[9][5], b[10][5] }, { 0, 2.5, 7, 0 })
  lu.assertEquals({ kernel.name, kernel.params[2].name }, { "kernel", "k" })
end

function T.test_variants_for_short_rows()
  local last = cg.kernel("function(a, out) out[1] = a[2][2] + a.shape[2] end")
  local out, a = cg.zeros(1), cg.range(1, 60, 1, "f32")
  for _, width in ipairs { 3, 4, 2, 5, 6, 3 } do
    launcher(last, 1)(a:reshape { -1, width }, out)
    lu.assertEquals(out[1], 2 * width + 2)
  end
  launcher(last, 1)(a:reshape { -1, 5 }:slice({}, { 1, 3 }), out)
  lu.assertEquals(out[1], 10)
end

function T.test_shared_memory_and_barriers()
  local sum = [[function(a, sums)
    local i, t = cg.index(), cg.thread_idx.x + 1
    local part = cg.shared(256, a.dtype)
    part[t] = cg.inside() and a[i] or 0
    local half = cg.block_dim.x // 2
    while half > 0 do
      cg.barrier()
      if t <= half then part[t] = part[t] + part[t + half] end
      half = half // 2
    end
    if t == 1 then sums[cg.block_idx.x + 1] = part[1] end
  end]]
  local a, sums = cg.range(1, 300, 1, "i32"), cg.zeros(3, "i32")
  for _, kernel in ipairs { cg.kernel(sum), cg.kernel(sum, { block = 128 }) } do
    launcher(kernel, a, { block = 128 })(a, sums:fill(0))
    lu.assertEquals(sums:totable(), { 8256, 24640, 12254 })
  end
end

function T.test_spare_threads_run_only_where_others_need_them()
  local source = [[function(seen)
    local i = cg.index()
    %s
    seen[cg.thread_idx.x + 1] = cg.inside() and i or -i
  end]]
  for line, spare in pairs {
    [""] = { 0, 0 },
    ["cg.barrier()"] = { -31, -32 },
    ["i = cg.shuffle_xor(i, 0)"] = { -31, -32 },
  } do
    local seen = cg.zeros(32, "i32")
    cg.kernel(source:format(line), { block = 32 }):over(30)(seen)
    lu.assertEquals(
      seen:slice({ 30, 32 }):totable(),
      { 30, spare[1], spare[2] }
    )
  end
end

function T.test_large_shared_memory_and_swapped_buffers()
  local source = [[function(a, steps)
    local from, to = cg.shared({ 2, N }, "f64")[2], cg.shared(N, "f64")
    local t = cg.index()
    from[N - 64 + t] = a[t]
    for _ = 1, steps do
      cg.barrier()
      to[N - 64 + t] = from[N - 64 + t % 64 + 1]
      from, to = to, from
    end
    a[t] = from[N - 64 + t]
  end]]
  local a = cg.range(1, 64, 1, "f64")
  launcher(cg.kernel(source, { env = { N = 2400 }, block = 64 }), a)(a, 3)
  lu.assertEquals({ a[1], a[64] }, { 4, 3 })
  raises(
    "bytes of shared memory",
    cg.kernel(source, { env = { N = 30000 }, block = 64 }):over(a),
    a,
    1
  )
end

function T.test_warp_operations()
  local kernel = cg.kernel(
    [[function(a, out, votes)
    local i = cg.index()
    local v = a[i]
    out[1][i], out[2][i] = cg.shuffle(v, 3), cg.shuffle_down(v, 2)
    out[3][i], out[4][i] = cg.shuffle_up(v, 1), cg.shuffle_xor(v, 5)
    votes[i] = cg.ballot(cg.shuffle_xor(i % 4 == 0, 1))
  end]],
    { block = 64 }
  )
  for _, case in ipairs {
    { "i32", -1 },
    { "u32", 2 ^ 25 },
    { "i64", -2 ^ 40 - 1 },
    { "f32", 0.5 },
    { "f64", 0.1 },
  } do
    local a = cg.from_function(64, function(i)
      return i * case[2]
    end, case[1])
    local out, votes, v =
      cg.zeros({ 4, 64 }, case[1]), cg.zeros(64, "u32"), a:totable()
    launcher(kernel, a)(a, out, votes)
    lu.assertEquals(out:slice({}, 34):totable(), { v[36], v[36], v[33], v[37] })
    lu.assertEquals(
      { out[2][31], out[3][33], votes[40] },
      { v[31], v[33], 0x44444444 }
    )
  end
end

function T.test_atomics()
  local kernel = cg.kernel([[function(a, olds, sign)
    local i = cg.index()
    local v = sign * i + 30
    olds[i] = cg.atomic_add(a, 1, 1, 1)
    cg.atomic_min(a, 1, 2, v)
    cg.atomic_max(a, 1, 3, v)
    cg.atomic_add(a, 2, 1, cg.atomic_exchange(a[2], 2, i))
    local seen = cg.atomic_load(a, 2, 3)
    repeat
      local expected = seen
      seen = cg.atomic_cas(a, 2, 3, expected, expected + 2)
    until seen == expected
  end]])
  for _, dtype in ipairs { "i32", "u32", "i64", "u64", "f32", "f64" } do
    local sign = dtype:find("u") and 1 or -1
    local a, olds =
      cg.array({ { 0, 35, 0 }, { 0, 0, 0 } }, dtype), cg.zeros(100, dtype)
    launcher(kernel, 100)(a, olds, sign)
    local got, sorted = a:totable(), olds:totable()
    table.sort(sorted)
    cg.verify(sorted, cg.range(0, 99))
    lu.assertEquals(
      got[1],
      sign > 0 and { 100, 31, 130 } or { 100, -70, 29 },
      dtype
    )
    lu.assertEquals({ got[2][1] + got[2][2], got[2][3] }, { 5050, 200 }, dtype)
  end
end

function T.test_a_lock()
  lu.skipIf(cg.device().limits.capability[1] < 7, "needs sm_70")
  local a = cg.zeros(2, "i32")
  launcher(
    [[function(a)
    while cg.atomic_cas(a, 1, 0, 1) ~= 0 do end
    cg.fence()
    cg.atomic_store(a, 2, cg.atomic_load(a, 2) + cg.index())
    cg.fence()
    cg.atomic_store(a, 1, 0)
  end]],
    100,
    { block = 64 }
  )(a)
  lu.assertEquals(a:totable(), { 0, 5050 })
end

function T.test_blocks_hand_values_on_through_flags()
  local sums, ready = cg.zeros(5, "i32"), cg.zeros(5, "i32")
  launcher(
    [[function(sums, ready)
    local i = cg.index()
    while i > 1 and cg.atomic_load(ready, i - 1) == 0 do end
    cg.fence()
    sums[i] = i + (i > 1 and sums[i - 1] or 0)
    cg.fence()
    cg.atomic_store(ready, i, 1)
  end]],
    5,
    { block = 1 }
  )(sums, ready)
  lu.assertEquals(sums:totable(), { 1, 3, 6, 10, 15 })
end

function T.test_recursion_that_constants_end()
  local function total(x, ...)
    return x == nil and 0 or x + total(...)
  end
  local out = cg.zeros(2)
  launcher(function(a, n)
    local function power(x, k)
      return k == 0 and 1 or x * power(x, k - 1)
    end
    a[1], a[2] = total(n, 2, a.rank, #a), power(n, 5)
  end, 1)(out, 3)
  lu.assertEquals(out:totable(), { 8, 243 })
end

function T.test_the_kernels_of_the_benchmark()
  local kernels = dofile("bench/kernels.lua")
  local function f(i, j)
    return (3 * i + 5 * j) % 7 - 3
  end
  local a, b =
    cg.from_function({ 128, 16 }, f), cg.from_function({ 16, 128 }, f)
  local c = cg.zeros { 128, 128 }
  launcher(cg.kernel(kernels.matmul, { block = { 16, 16 } }), c)(a, b, c)
  cg.verify(c, function(i, j)
    local sum = 0
    for k = 1, 16 do
      sum = sum + f(i, k) * f(k, j)
    end
    return sum
  end)
end

return T
