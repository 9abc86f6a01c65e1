-- Which kernels a fused function runs, and what it costs in memory and compiling.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local unpack = support.unpack
local T = support.suite(nil, false)

local ROWS = { axis = -1, keepdims = true }

local function random(shape, dtype)
  return cg.random(shape, { dtype = dtype, min = 0.5, max = 2 })
end

-- Checks the fused results against the unfused, and gives the fused call's profile.
local function profile(f, ...)
  local args, got = { ... }, nil
  local want = { f(...) }
  local rows = cg.profile(function()
    got = { cg.fuse(f)(unpack(args)) }
  end)
  lu.assertEquals(#got, #want)
  for i in ipairs(want) do
    cg.verify(got[i], want[i], { rtol = 1e-4, atol = 1e-4 })
  end
  return rows
end

local function launches(count, ...)
  lu.assertEquals(profile(...).launches, count)
end

local function softmax(x)
  local e = cg.exp(x - x:max(ROWS))
  return e / e:sum(ROWS)
end

local function jacobi(u)
  local inner, before, after = { 2, -2 }, { 1, -3 }, { 3, -1 }
  local vertical = u:slice(before, inner) + u:slice(after, inner)
  return 0.25 * (vertical + u:slice(inner, before) + u:slice(inner, after))
end

function T.test_every_step_rounds_to_its_dtype()
  local halve = cg.fuse(function(x)
    return cg.idiv(x + x, 2)
  end)
  lu.assertEquals(halve(cg.array({ 200 }, "u8"))[1], 72)
  local nudge = cg.fuse(function(x)
    return x + 1 + 1
  end)
  lu.assertEquals(nudge(cg.array({ 256 }, "bf16"))[1], 256)
  lu.assertEquals(nudge(cg.array({ 2048 }, "f16"))[1], 2048)
  local x = cg.array { 1 + 2 ^ -12 }
  local rest = cg.fuse(function()
    return x * x - (1 + 2 ^ -11)
  end)
  lu.assertEquals(rest()[1], 0) -- A contracted product would leave 2^-24.
end

-- A GPU tries every f32 as a radicand and as a divisor, and the CPU device a sample.
function T.test_division_and_roots_have_the_bits_of_the_unfused()
  local count, rounds = 2 ^ 12, 1
  if support.on_gpu() then
    count, rounds = 2 ^ 26, 2 ^ 6
  end
  local spread = cg.kernel(function(a, first, step)
    local i = cg.index()
    a[i] = cg.bitcast(cg.u32(first + (i - 1) * step), "f32")
  end)
  local differ = cg.reduction {
    map = function(a, b)
      local same = cg.bitcast(a, "u32") == cg.bitcast(b, "u32")
        or a ~= a and b ~= b
      return same and 0 or 1
    end,
    combine = function(a, b)
      return a + b
    end,
    identity = 0,
  }
  local function f(x, y)
    return cg.sqrt(x), 1 / x, y / x, x / 3, cg.abs(x) * 0 / y, x / (x * 0.3)
  end
  local x, y, step = cg.empty(count), cg.empty(count), 2 ^ 32 / count / rounds
  for round = 0, rounds - 1 do
    spread:over(x)(
      x,
      cg.i64(round * count),
      cg.i64(step + (step > 1 and 1 or 0))
    )
    spread:over(y)(y, cg.i64(round), cg.i64(2654435761))
    local want, got = { f(x, y) }, { cg.fuse(f)(x, y) }
    for i in ipairs(want) do
      lu.assertEquals(differ(got[i], want[i]), 0)
    end
  end
end

local function normalised(x)
  local gaps = x - x:mean(ROWS)
  return gaps * cg.rsqrt((gaps * gaps):mean(ROWS) + 1e-5)
end

function T.test_a_product_with_a_vector_takes_in_the_work_around_it()
  local x, bias = cg.normal(100), random(24)
  for _, w in ipairs { cg.normal { 100, 24 }, cg.normal({ 24, 100 }):transpose() } do
    launches(1, function()
      return cg.tanh(cg.matmul(x * 0.1, w) + bias)
    end)
    launches(1, function()
      return cg.matmul(w:transpose(), x) * cg.matmul(x + 1, w)
    end)
    launches(2, function() -- The second product needs all of the first.
      return x + cg.matmul(w, cg.tanh(cg.matmul(x, w) + bias))
    end)
  end
end

function T.test_folds_of_the_vector_share_the_kernel_of_its_product()
  local w = cg.normal { 100, 24 }
  launches(1, function(x)
    return cg.matmul(normalised(x), w) + 1
  end, cg.normal(100))
  launches(2, function(x) -- Here every warp would have to repeat them.
    return cg.matmul(normalised(x), w:transpose()) + 1
  end, cg.normal(24))
  launches(2, function(query, keys, values)
    local scores = cg.matmul(query, keys:transpose(2, 3)) / 8
    local is_seen = cg.less(cg.range(1, 40), 30)
    return cg.matmul(softmax(cg.where(is_seen, scores, -math.huge)), values)
  end, cg.normal { 3, 1, 64 }, cg.normal { 3, 40, 64 }, cg.normal { 3, 40, 64 })
end

function T.test_folds_down_columns_take_in_what_follows()
  for _, dtype in ipairs { "f32", "f64" } do
    launches(1, function(a)
      local place = a:argmax(1)
      return place, a:std(1) / a:mean(1) + place
    end, random({ 50, 12 }, dtype))
  end
end

function T.test_a_product_may_replace_its_own_vector()
  local w = cg.normal { 32, 32 }
  local function twice(x)
    cg.matmul(x, w, { out = x })
    return x:copy_from(x + cg.matmul(x, w))
  end
  local x = cg.normal(32)
  cg.verify(cg.fuse(twice)(x:copy()), twice(x), { rtol = 1e-4, atol = 1e-3 })
end

function T.test_rolls_take_their_edges_from_the_other_side()
  launches(2, function(a)
    local up = cg.concat({ a:slice { -1, -1 }, a:slice { 1, -2 } }, 1)
    local left =
      cg.concat({ up:slice(nil, { 3, -1 }), up:slice(nil, { 1, 2 }) }, 2)
    return left - 4 * a, left:transpose() + 1
  end, random { 16, 1030 })
end

function T.test_a_stencil_loads_vectors_where_most_operands_have_them()
  for _, dtype in ipairs { "f32", "f64" } do
    launches(1, function(a)
      local up = cg.concat({ a:slice { -1, -1 }, a:slice { 1, -2 } }, 1)
      local left =
        cg.concat({ a:slice(nil, { 2, -1 }), a:slice(nil, { 1, 1 }) }, 2)
      return up + left - 2 * a
    end, random({ 9, 1032 }, dtype))
    launches(1, function(a)
      local rest = a:slice(nil, { 1, 8 })
      return rest:slice { 1, -2 } * rest:slice { 2, -1 }
        + a:slice({ 2, -1 }, { 2, 9 })
    end, random({ 5, 12 }, dtype))
  end
end

function T.test_folds_down_columns_feed_each_other()
  profile(function(x, weights)
    local centred = x - (x * weights):mean(1)
    return centred / (centred * weights):std(1), x + cg.floor(x):argmax(1)
  end, random { 300, 40 }, random { 300, 1 })
end

function T.test_moves_keep_the_bits_of_a_nan()
  local a = support.from_hex("01fe237d003c", "f16")
  local function move()
    return cg.concat { a:take { 2, 1 }, a }:copy()
  end
  lu.assertEquals(cg.fuse(move)():bytes(), move():bytes())
end

function T.test_several_results_share_a_kernel()
  launches(1, function(a, b)
    local product = a * b
    return product, cg.exp(product), cg.less(product, 1), a:astype "f16"
  end, random { 10, 33 }, random(33))
  launches(1, function(a)
    local twice = a * 2
    return twice:min(1), twice:argmax(1), twice:mean(1)
  end, random { 60, 7 })
end

function T.test_views_of_results_need_no_memory()
  launches(1, function(a, b)
    return (a + 1):transpose() * b, (a * a):slice({ -1, 1, -1 }):transpose() - b
  end, random { 70, 40 }, random { 40, 70 })
  launches(1, function(u)
    return jacobi(u * u)
  end, random { 5, 1100 })
  launches(1, function(a, b)
    return (a + b):reshape { 3, 2, 10 }:slice(2) * 2
  end, random { 6, 10 }, random(10))
end

function T.test_a_reshape_that_strides_cannot_follow_is_stored()
  launches(2, function(a, b)
    return (a + b):reshape { 10, 6 } * 2
  end, random { 6, 10 }, random(10))
end

function T.test_take_concat_fills_and_ranges_fuse()
  launches(1, function(a, indices)
    local rolled = cg.concat({ a:slice { -1, -1 }, a:slice { 1, -2 } * 2 }, 1)
    return rolled:take(indices + cg.i32(1), 1) * cg.range(1, 7, 1, "f32")
      + cg.ones(7)
  end, random { 9, 7 }, cg.array({ 2, 0, 8 }, "i32"))
  launches(1, function()
    local i = cg.range(1, 50)
    return cg.less(i:reshape { -1, 1 }, i):sum(2)
  end)
end

function T.test_a_reduction_takes_its_operands_in_passing()
  launches(1, function(a, b)
    return ((a - b) * (a - b)):sum()
  end, random(3000), random(3000))
  launches(1, function(a)
    return (a * 2):std(1)
  end, random { 50, 40 })
end

function T.test_rows_that_a_block_holds_take_one_kernel()
  for _, length in ipairs { 2, 5, 256, 257, 1000, 1025, 3001, 4096, 6000, 8191 } do
    launches(1, softmax, random { 3, length })
  end
  launches(1, function(x, gain)
    local mean = x:mean(ROWS)
    local deviation = x:std(ROWS)
    return (x - mean) / deviation * gain, mean, deviation
  end, random { 2, 3, 600 }, random(600))
  launches(1, function(x)
    return cg.sqrt((x * x):sum(2)) + x:argmin(2)
  end, random({ 70, 48 }, "f64"))
  launches(3, softmax, random { 2, 8193 })
end

function T.test_a_write_needs_no_temporary_unless_it_overlaps()
  local function written(count, f)
    local a = random { 6, 300 }
    local b = a:copy()
    f(a)
    local rows = cg.profile(function()
      cg.fuse(f)(b)
    end)
    cg.verify(b, a)
    lu.assertEquals(rows.launches, count)
  end
  written(1, function(x)
    x:copy_from(x * x + 1)
  end)
  written(1, function(x)
    x:copy_from(softmax(x))
  end)
  written(1, function(x)
    x[1]:copy_from(x[3] * 2)
    cg.add(x[4] * 2, 1, { out = x[2] })
  end)
  written(2, function(x)
    x:slice({ 2, -2 }, { 2, -2 }):copy_from(jacobi(x))
  end)
end

-- Gives the bytes that a fused call takes at its peak.
local function peak(f, ...)
  local args = { ... }
  collectgarbage()
  collectgarbage()
  local before = cg.device():memory().used
  return cg.profile(function()
    cg.fuse(f)(unpack(args))
  end).peak - before
end

function T.test_pairs_never_exist()
  local function nearest(points, centres)
    local gaps = points:reshape { #points, 1, -1 } - centres
    return (gaps * gaps):sum(3):argmin(2)
  end
  local function gravity(places)
    local gaps = places - places:reshape { -1, 1, 3 }
    local near = cg.rsqrt((gaps * gaps):sum(ROWS) + 0.01)
    return (gaps * (near * near * near)):sum(2)
  end
  local points = cg.round(8 * random { 2048, 8 })
  launches(1, nearest, points, points:slice { 1, 32 })
  lu.assertEquals(peak(nearest, points, points:slice { 1, 32 }), 8 * 2048)
  launches(1, gravity, random { 100, 3 })
  lu.assertEquals(peak(gravity, random { 100, 3 }), 4 * 300)
end

function T.test_a_costly_result_that_is_broadcast_is_stored()
  local function spread(x, column)
    return x * cg.exp(cg.sin(cg.log(cg.tanh(column) + 1)))
  end
  launches(1, spread, random { 8, 64 }, random { 8, 1 })
  launches(2, spread, random { 1024, 1024 }, random { 1024, 1 })
end

function T.test_a_result_that_nothing_needs_is_not_computed()
  local a = cg.array({ 1, 0 }, "i32")
  local rows = cg.profile(cg.fuse(function()
    cg.idiv(a, a):sort()
    cg.matmul(cg.ones { 8, 8 }, cg.ones { 8, 8 })
    cg.zeros(2 ^ 40)
  end))
  lu.assertEquals({ #rows, rows.launches }, { 0, 0 })
  cg.sync()
end

function T.test_other_operations_split_the_work_only_where_they_must()
  launches(4, function(a, b)
    local twice = a * 2
    return twice + (b + 1):cumsum(1) * b:cumsum(1)
  end, random { 1, 9 }, random { 1, 9 })
end

function T.test_numbers_and_sizes_compile_nothing()
  local scale = cg.fuse(function(x, k)
    return softmax(x * k + 3)
  end)
  local whole = random(4 * 400)
  scale(whole:reshape { 4, -1 }, 0.5)
  local rows = cg.profile(function()
    for i, k in ipairs { -2, 0, 7, 1e-9, 2.25 } do
      scale(whole:slice({ 1, 4 * (400 - 28 * i) }):reshape { 4, -1 }, k)
    end
  end)
  lu.assertEquals({ rows.launches, rows.compiled }, { 5, 0 })
end

function T.test_a_long_loop_is_cut_into_equal_pieces()
  local function loop(x, y)
    for _ = 1, 20000 do
      x = (x * y + 0.5) / (y + 1) - 0.125
    end
    return x
  end
  local rows = profile(loop, random(3), random(3))
  lu.assertTrue(rows.launches <= 2000, rows.launches)
  lu.assertTrue(rows.compiled <= 4, rows.compiled)
  lu.assertTrue(peak(loop, random(3), random(3)) <= 4 * 12)
end

function T.test_more_inputs_than_a_launch_takes()
  local arrays = {}
  for i = 1, 300 do
    arrays[i] = random { 2, 1, 2, 1, 2, 1, 2, 2 }:transpose()
  end
  local rows = profile(function()
    local sum = 0
    for _, a in ipairs(arrays) do
      sum = sum + a
    end
    return sum
  end)
  lu.assertTrue(rows.launches <= 30, rows.launches)
end

function T.test_steps_of_a_stencil_share_kernels()
  local function steps(u)
    for _ = 1, 12 do
      u = jacobi(u)
    end
    return u
  end
  lu.assertTrue(profile(steps, random { 30, 31 }).launches < 12)
end

-- Each step needs the one before at several places. In one kernel, the copies would multiply.
function T.test_repeated_takes_and_rolls_are_cut_before_they_multiply()
  local order = cg.array({ 2, 3, 4, 1, 6, 5 }, "i32")
  local function roll(a, k)
    return cg.concat { a:slice { k + 1, -1 }, a:slice { 1, k } }
  end
  -- stylua: ignore
  for _, step in ipairs {
    function(a) return a:take(a) end,
    function(a) return a + a:take(order) end,
    function(a) return roll(a, 1) - roll(a, 5) + a end,
    function(a) return roll(a, 1) end,
  } do
    local rows = profile(function(a)
      for _ = 1, 14 do a = step(a) end
      return a
    end, order)
    lu.assertTrue(rows.launches < 14, rows.launches)
  end
end

function T.test_a_loop_that_reads_values_does_not_start_over()
  local a = cg.ones(8)
  local rows = cg.profile(cg.fuse(function()
    local x = a
    for i = 1, 300 do
      x = x + 1
      lu.assertEquals(x:sum(), 8 * (i + 1))
    end
  end))
  lu.assertEquals({ rows.launches, rows.compiled <= 3 }, { 300, true })
end

function T.test_a_profile_shows_each_kernel_with_its_lines()
  local line = debug.getinfo(1, "l").currentline
  local rows = profile(function(x)
    local twice = x * 2
    local sorted = (twice + 1):sort()

    return (cg.exp(sorted))
  end, random(5))
  local shown = {}
  for _, row in ipairs(rows) do
    shown[row.name] = {}
    for i, at in ipairs(row.lines) do
      shown[row.name][i] = at.line - line
    end
    lu.assertEquals(row.lines[1], { source = row.source, line = row.line })
  end
  lu.assertEquals(
    shown,
    { ["fused mul add"] = { 2, 3 }, sort = { 3 }, exp = { 5 } }
  )
  lu.assertStrContains(
    tostring(rows),
    ("kernels_spec.lua:%d-%d"):format(line + 2, line + 3)
  )
end

return T
