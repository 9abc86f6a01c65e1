-- Reductions and products of awkward values, compared with exact arithmetic. Their
-- bits must also not depend on where an array lies in memory.
local cg = require "cudagrid"
local exact = require "support.exact"
local hard = require "support.hard"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local A, raises, unpack = cg.array, support.raises, support.unpack
local T = {}

local FORMAT, FLOATS, INTEGERS = hard.FORMAT, hard.FLOATS, hard.INTEGERS
local epsilon, least, largest = hard.epsilon, hard.least, hard.largest

local TREE = 24 -- roundings that a sum of these sizes may suffer

-- A matrix's values as a list for each result along an axis, or along both.
local function lines(values, shape, axis)
  local lists = {}
  for i, x in ipairs(values) do
    local at = axis == 1 and (i - 1) % shape[2] + 1
      or axis == 2 and math.ceil(i / shape[2])
      or 1
    lists[at] = lists[at] or {}
    table.insert(lists[at], x)
  end
  return lists
end

-- The sum of the products, or of the values alone; and that of their sizes.
local function total(xs, ys)
  local sum, size = {}, {}
  for i, x in ipairs(xs) do
    local term = exact.mul(x, ys and ys[i] or 1)
    exact.add_product(sum, term, 1)
    exact.add_product(size, term, exact.split(term) < 0 and -1 or 1)
  end
  return sum, size
end

-- `got` must be sum / count, but for `slack` / count and one rounding.
local function check(got, dtype, sum, count, slack)
  local unit = least(dtype)
  while unit / epsilon(dtype) <= math.abs(got) do
    unit = 2 * unit
  end
  local miss = exact.abs(exact.sub(exact.mul(got, count), sum))
  local allowed = exact.add(exact.mul(exact.mul(unit, count), 0.5), slack)
  lu.assertTrue(
    exact.compare(miss, allowed) <= 0,
    ("%s %.17g, not %.17g"):format(dtype, got, exact.float(sum) / count)
  )
end

-- What the roundings of a tree may add up to, on the way to such a result.
local function drift(size, dtype)
  return exact.mul(size, TREE * epsilon(dtype == "f64" and "f64" or "f32"))
end

local function check_root(got, dtype, square, count)
  local m, n = exact.split(square)
  local want = exact.ldexp(math.sqrt(m) / count, n / 2)
  if want > largest(dtype) and got == math.huge then return end
  local slack = exact.add(drift(want, dtype), least(dtype))
  check(got, dtype, exact.of(want), 1, slack)
end

local function check_moment(name, got, dtype, list, is_whole)
  local sum, size = total(list)
  if name == "mean" then
    return check(got, dtype, sum, #list, is_whole and 0 or drift(size, dtype))
  end
  local squares = total(list, list)
  if name == "norm" then return check_root(got, dtype, squares, 1) end
  local spread = exact.sub(exact.mul(squares, #list), exact.mul(sum, sum))
  check_root(got, dtype, spread, #list)
end

-- These reach each way of folding: by a thread, a warp, a block and in passes.
local SHAPES = {
  { 1, 2 },
  { 40, 3 },
  { 5, 8 },
  { 9, 100 },
  { 3, 700 },
  { 1, 4400 },
  { 2, 4200 },
}

local function moments_of(dtypes, count)
  local kinds = { "huge", "tiny", "close", "any", "level" }
  return sample.property(count, function(r, seed)
    local dtype, shape = dtypes[seed % #dtypes + 1], r:choose(SHAPES)
    local a, values = hard.array(r, shape, dtype, kinds[seed % #kinds + 1])
    local axis, wide = r:choose { 1, 2, 2, false } or nil, r.draw(4) == 1
    if axis == 1 and shape[2] > 700 then axis = 2 end
    local lists = lines(values, shape, axis)
    for _, name in ipairs { "mean", "norm", "std" } do
      local out = wide and cg.empty(axis and #lists or {}, "f64") or nil
      local got = a[name](a, { axis = axis, out = out, keepdims = not wide })
      for i, x in ipairs(got:reshape(-1):totable()) do
        check_moment(name, x, got.dtype, lists[i], not FORMAT[dtype])
      end
    end
  end)
end

T.test_moments_of_floats = moments_of(FLOATS, 20)
T.test_moments_of_integers = moments_of(INTEGERS, 12)

function T.test_moments_at_the_ends_of_the_range()
  local close = { rtol = 2e-7, atol = 0 }
  cg.verify(A({ 3e19, 4e19 }):norm(), 5e19, close)
  cg.verify(A({ 3e-30, 4e-30 }):norm(), 5e-30, close)
  cg.verify(A({ 1e20, 3e20 }):std(), 1e20, close)
  for _, dtype in ipairs(FLOATS) do
    local most, tiny = largest(dtype), least(dtype)
    lu.assertEquals({
      cg.full(7, most, dtype):mean(1):get(),
      A({ most, -most }, dtype):std(),
      A({ 0, -most }, dtype):norm(),
      A({ 3 * tiny, 4 * tiny }, dtype):norm(),
      A({ tiny, 3 * tiny }, dtype):std(),
      A({ tiny, 3 * tiny }, dtype):mean(),
    }, { most, most, most, 5 * tiny, tiny, 2 * tiny }, dtype)
  end
end

function T.test_moments_of_long_columns()
  local a = cg.full({ 33000, 8 }, 2 ^ 126)
  a:slice({ 1, -1, 2 }):fill(3 * 2 ^ 126)
  a:slice({}, 2):copy_from(a:slice({}, 1) * 2 ^ -126 * 2 ^ -140)
  local mean, std = a:mean(1), a:std(1)
  lu.assertEquals(
    { mean[1], mean[2], std[1], std[2] },
    { 2 ^ 127, 2 ^ -139, 2 ^ 126, 2 ^ -140 }
  )
end

-- So many rows have fewer lanes each, or else share a thread as a vector.
function T.test_moments_of_many_rows()
  for _, case in ipairs { { 8192, 144, 2 }, { 8192, 520, 2 }, { 2 ^ 17, 12, 1 } } do
    local rows, length, axis = unpack(case)
    local a = cg.empty(axis == 2 and { rows, length } or { length, rows })
    local m = axis == 2 and a or a:transpose()
    local unit = cg.range(1, rows, 1, "f32"):reshape { rows, 1 } * 2 ^ 100
    m:copy_from(unit):slice({}, { 1, -1, 2 }):copy_from(-7 * unit)
    local close, want = { rtol = 1e-6, atol = 0 }, unit:reshape(-1)
    cg.verify(a:mean(axis), -3 * want, close)
    cg.verify(a:std(axis), 4 * want, close)
    cg.verify(a:norm(axis), 5 * math.sqrt(length) * want, close)
  end
end

T.test_a_constant_does_not_deviate = sample.property(12, function(r, seed)
  local dtype = seed % 3 > 0 and r:choose(FLOATS) or r:choose(INTEGERS)
  local shape = r:choose { { 1, 7 }, { 33, 5 }, { 3, 1001 }, { 2, 20011 } }
  local value = hard.array(r, { 1 }, dtype, r:choose { "huge", "tiny", "any" })
  local a = r:view(shape, dtype):copy_from(value)
  lu.assertEquals({ a:std(), a:std(r.draw(2)):any() }, { 0, false })
  lu.assertEquals(cg.full(7, 0.1):std(), 0)
end)

function T.test_infinities_propagate()
  for _, dtype in ipairs { "f32", "f64" } do
    local inf, most = math.huge, largest(dtype)
    local a = A({
      { -most, -most, inf },
      { -inf, 1, 1 },
      { inf, -inf, 1 },
      { inf, 0 / 0, 1 },
    }, dtype)
    local mean, norm = a:mean(2):totable(), a:norm(2):totable()
    lu.assertEquals(
      { mean[1], mean[2], norm[1], norm[2], norm[3] },
      { inf, -inf, inf, inf, inf }
    )
    for _, x in ipairs { mean[3], mean[4], norm[4], unpack(a:std(2):totable()) } do
      lu.assertNaN(x)
    end
    lu.assertEquals(A({ most, most }, dtype):norm(), inf)
  end
end

-- The dtypes of two operands, and of a wider `out`.
local MIXES = {
  { "i64", "i32", "f64" },
  { "bf16", "bf16", "f32" },
  { "u64", "u8", "f32" },
  { "f16", "u8", "f64" },
  { "i32", "i32", "f64" },
  { "f32", "f32", "f64" },
  { "i32", "f32", "f64" },
  { "u32", "i16", "f32" },
  { "f16", "f16", "f32" },
  { "i16", "u8", "f32" },
  { "i64", "f32", "f64" },
  { "u8", "i8", "f64" },
  { "i16", "i16", "i64" },
}

-- Integers must come out right to the last bit, while they have up to 85.
local function check_total(got, dtype, is_whole, sum, size)
  if not FORMAT[dtype] then return lu.assertEquals(got, exact.float(sum)) end
  local is_exact = is_whole and exact.float(size) < 2 ^ 85
  check(got, dtype, sum, 1, is_exact and 0 or drift(size, dtype))
end

T.test_sums_are_rounded_once = sample.property(#MIXES, function(r, seed)
  local left, right, wide = unpack(MIXES[seed % #MIXES + 1])
  local shape = r:choose { { 9, 3 }, { 3, 150 }, { 1, 4400 } }
  local a, xs = hard.array(r, shape, left, "plain")
  local b, ys = hard.array(r, shape, right, "plain")
  local function into(out_shape)
    return { axis = 2, out = r:view(out_shape, wide) }
  end
  local sums, dots = a:sum(into { #a }), cg.dot(a, b, into { #a })
  local running = a:cumsum(into(shape)):totable()
  local products = a:slice({}, { 1, 3 })
    :prod { axis = 2, out = cg.empty(#a, "f64") }
  xs, ys = lines(xs, shape, 2), lines(ys, shape, 2)
  local is_whole = not FORMAT[left]
  for i, list in ipairs(xs) do
    local n = r.draw(#list)
    local product = exact.mul(exact.mul(list[1], list[2]), list[3])
    check_total(products[i], "f64", is_whole, total { product })
    check_total(sums[i], wide, is_whole, total(list))
    check_total(running[i][n], wide, is_whole, total { unpack(list, 1, n) })
    check_total(
      dots[i],
      wide,
      is_whole and not FORMAT[right],
      total(list, ys[i])
    )
  end
end)

T.test_products_are_rounded_once = sample.property(#MIXES, function(r, seed)
  local left, right, wide = unpack(MIXES[seed % #MIXES + 1])
  local is_whole = not (FORMAT[left] or FORMAT[right])
  for _, side in ipairs { r.draw(3), 24 } do
    local inner = r.draw(20)
    local a, xs = hard.array(r, { side, inner }, left, "plain")
    local b, ys = hard.array(r, { inner, side }, right, "plain")
    local options = { out = r:view({ side, side }, wide) }
    options.backend = r.draw(2) == 1 and "own" or nil
    local got = cg.matmul(a, b, options):totable()
    xs, ys = lines(xs, a.shape, 2), lines(ys, b.shape, 1)
    for i = 1, side do
      local j = r.draw(side)
      check_total(got[i][j], wide, is_whole, total(xs[i], ys[j]))
    end
  end
end)

function T.test_operands_are_not_rounded_first()
  local function into(dtype, shape)
    return { out = cg.empty(shape or {}, dtype) }
  end
  for _, side in ipairs { 1, 2, 32 } do
    local ones, shape = cg.ones({ side, 257 }, "bf16"), { side, side }
    local product = cg.matmul(ones, ones:transpose(), into("f32", shape))
    lu.assertEquals({ product:min(), product:max() }, { 257, 257 })
    for _, pair in ipairs {
      A({ 2 ^ 24 + 1, -2 ^ 24 }, "i32"),
      hard.longs("9007199254740993", "-9007199254740992"),
    } do
      local rows = cg.empty({ side, 2 }, pair.dtype):copy_from(pair)
      lu.assertEquals(cg.matmul(rows, cg.ones { 2, side })[side][1], 1)
      lu.assertEquals(cg.matmul(cg.ones { side, 2 }, rows:transpose())[1][1], 1)
      lu.assertEquals(cg.dot(cg.ones(2), pair), 1)
    end
  end
  lu.assertEquals(cg.ones(257, "bf16"):cumsum(into("f32", 257))[257], 257)
  lu.assertEquals(A({ 2 ^ 24, 1 }):sum(into "f64"):get(), 2 ^ 24 + 1)
  lu.assertEquals(A({ 4097, 4097 }):prod(into "f64"):get(), 4097 * 4097)
  lu.assertEquals(
    cg.range(1, 22):prod(into "f64"):get(),
    1124000727777607680000
  )
  lu.assertEquals(cg.range(0, 400):prod(into "f64"):get(), 0)
  lu.assertEquals(cg.dot(hard.longs "3", A { math.huge }), math.huge)
  local stamps = hard.longs("1700000000000000001", "1700000000000000003")
  lu.assertEquals({ stamps:std(), stamps:mean() }, { 1, 1.7e18 })
  lu.assertEquals(A({ 2 ^ 24, 2 ^ 24 + 2 }):std(), 1)
  -- By way of the nearest f64, this would be a tie that goes down.
  local past_tie = hard.longs "9007199791611905" -- 2^53 + 2^29 + 1
  lu.assertEquals(past_tie:mean(1):get(), 2 ^ 53 + 2 ^ 30)
  lu.assertEquals(past_tie:sum(into "f32"):get(), 2 ^ 53 + 2 ^ 30)
end

function T.test_dot_needs_equal_shapes_or_an_axis()
  local m, v = A { { 1, 2 }, { 3, 4 } }, A { 1, 1 }
  raises(
    "got 2x2 and 2; for a product of matrices, use cg.matmul",
    cg.dot,
    m,
    v
  )
  raises("needs equal shapes", cg.dot, m, v, { out = cg.empty {} })
  raises("needs equal shapes", cg.dot, v:reshape { 2, 1 }, v)
  lu.assertEquals(cg.dot(m, v, 2):totable(), { 3, 7 })
  lu.assertEquals(cg.dot(m, v, { axis = { 1, 2 } }):get(), 10)
end

local cubes = cg.reduction {
  map = "function(x) return x * x * x end",
  combine = "function(x, y) return x + y end",
  identity = 0,
}

-- stylua: ignore
local REPEATABLE = {
  function(a, options) return a:sum(options) end,
  function(a, options) return a:std(options) end,
  function(a, options) return a:cumsum(options.axis) end,
  function(a, options) return cg.dot(a, a, options) end,
  function(a, options) return a:mean(options) end,
  function(a, options) return a:norm(options) end,
  cubes,
  function(a) return cg.matmul(a, a[1]) end,
  function(a) return cg.matmul(a:slice({}, 1), a) end,
}

T.test_the_same_bits_wherever_it_lies = sample.property(45, function(r, seed)
  local f, dtype = REPEATABLE[seed % #REPEATABLE + 1], r:choose(FLOATS)
  local rows, columns = unpack(r:choose {
    { 1, 37 },
    { 1, 9001 },
    { 30, 4 },
    { 30, 8 },
    { 29, 12 },
    { 7, 333 },
    { 6, 1000 },
    { 2, 5000 },
    { 8200, 32 },
    { 13, 2 ^ 17 },
  })
  local skipped, step = r.draw(4) - 1, r:choose { 1, 1, 1, 2, -1 }
  local pitch = columns * math.abs(step) + r:choose { 0, 0, 1, 4 }
  local last = 1 + (columns - 1) * math.abs(step)
  local a =
    cg.random(skipped + rows * pitch, { seed = seed, min = -1, dtype = dtype })
      :slice({ 1 + skipped, -1 })
      :reshape({ rows, pitch })
      :slice({}, step > 0 and { 1, last, step } or { last, 1, step })
  local options = { axis = r:choose { 1, 2, false } or nil, keepdims = true }
  lu.assertTrue(f(a, options):bytes() == f(a:copy(), options):bytes())
end)

function T.test_running_sums_take_new_tickets_in_each_replay()
  local a, sums = cg.ones { 3, 20000 }, cg.empty { 3, 20000 }
  local graph = cg.record(function()
    a:cumsum { axis = 2, out = sums }
  end)
  for k = 1, 3 do
    a:fill(k)
    graph()
    cg.verify(sums[3], k * cg.range(1, 20000), { atol = 0, rtol = 0 })
  end
end

return T
