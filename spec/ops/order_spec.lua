-- Sorting, and the operations that pick or count elements.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local at, gives, holds, with =
  sample.at, sample.gives, sample.holds, sample.with
local raises, unpack = support.raises, support.unpack
local T = {}

-- Gives a function that takes indices of a sorted array to the index along the axis at
-- which that element was.
local function sorted_from(s, axis, descending)
  local lines = { shape = with(s.shape, axis, 1), values = {} }
  sample.each(lines.shape, function(index)
    local order, keys = {}, {}
    for i = 1, s.shape[axis] do
      order[i], keys[i] =
        i, at(s, with(index, axis, i)) * (descending and -1 or 1)
    end
    table.sort(order, function(i, j)
      return keys[i] < keys[j] or keys[i] == keys[j] and i < j
    end)
    table.insert(lines.values, order)
  end)
  return function(index)
    return at(lines, index)[index[axis]]
  end
end

-- The results must be the first `count` of a stable sort along the axis.
local function check_order(s, axis, descending, count, values, indices)
  local shape, source =
    with(s.shape, axis, count), sorted_from(s, axis, descending)
  holds(indices, shape, "i64", source)
  holds(values, shape, s.dtype, function(index)
    return at(s, with(index, axis, source(index)))
  end)
end

local function check_sort(s, axis, descending)
  local values = s.array:sort { axis = axis, descending = descending }
  local indices = s.array:argsort(axis, { descending = descending })
  check_order(s, axis, descending, s.shape[axis], values, indices)
end

local function check_topk(s, axis, k, largest)
  local options = { axis = axis, largest = largest }
  check_order(s, axis, largest ~= false, k, s.array:topk(k, options))
end

-- Gives rows on either side of the length from which they are not sorted in one block.
-- The greater spreads of their values make every digit of the keys count.
local function long_rows(r, seed, lengths)
  local dtype, most = unpack(({
    { "f32", 1e6 },
    { "i64", 1e7 },
    { "i16", 3e4 },
    { "u8", 255 },
    { "f16", 9 },
    { "f64", 1e6 },
  })[seed % 6 + 1])
  return r:array({ 2, r:choose(lengths) }, dtype, -most, most)
end

T.test_sorting = sample.property(16, function(r)
  local shape = r:shape(1, 5000)
  check_sort(r:array(shape, r:dtype(), -99, 99), r.draw(#shape), r.draw(2) == 1)
end)

T.test_topk = sample.property(16, function(r)
  local shape = r:shape(1, 5000)
  local s, axis = r:array(shape, r:dtype()), r.draw(#shape)
  local k = math.min(r.draw(shape[axis] + 1) - 1, r:choose { 1, 3, 16, 5000 })
  check_topk(s, axis, k, ({ true, false })[r.draw(3)])
end)

T.test_topk_of_long_rows = sample.property(8, function(r, seed)
  local lengths = seed % 3 == 0 and { 2000, 4096 } or { 4097, 8192, 8300 }
  local s = long_rows(r, math.floor(seed * 2 / 3), lengths)
  check_topk(s, 2, r:choose { 1, 50, 1000 }, r.draw(2) == 1)
end)

-- More than half of a row is sorted whole, and so many candidates are a long row themselves.
function T.test_topk_of_most_of_a_long_row()
  local a = cg.random(8400, { dtype = "u8", seed = 1 })
  local order = a:argsort { descending = true }
  for _, k in ipairs { 4200, 4201 } do
    local values, indices = a:topk(k)
    lu.assertEquals(indices:bytes(), order:slice({ 1, k }):bytes())
    lu.assertEquals(values:bytes(), a:take(indices):bytes())
  end
end

-- The shares are multiples of 1/8, so that every result is exact.
local function check_quantiles(s, axis, shares, got, dtype)
  local length, source = s.shape[axis], sorted_from(s, axis)
  holds(got, { #shares, unpack(with(s.shape, axis, 1)) }, dtype, function(index)
    local function ranked(i)
      local line = with({ unpack(index, 2) }, axis, math.min(i, length))
      return at(s, with(line, axis, source(line)))
    end
    if length == 0 then return 0 / 0 end
    local place = shares[index[1]] * (length - 1)
    local low, high =
      ranked(math.floor(place) + 1), ranked(math.floor(place) + 2)
    return low + place % 1 * (high - low)
  end, { atol = 0, equal_nan = true })
end

local function eighths(r, count)
  local shares = {}
  for j = 1, count do
    shares[j] = (r.draw(9) - 1) / 8
  end
  return shares
end

T.test_quantiles = sample.property(16, function(r)
  local shape = { unpack(r:shape(1, 5000), 1, 7) }
  local s, axis, shares =
    r:array(shape, r:dtype()), r.draw(#shape), eighths(r, r.draw(3))
  local dtype = sample.is_float(s.dtype) and s.dtype or "f32"
  local keep = { keepdims = true }
  check_quantiles(s, axis, shares, s.array:quantile(shares, axis, keep), dtype)
  check_quantiles(
    s,
    axis,
    { 0.5 },
    s.array:median(axis, keep):unsqueeze(1),
    dtype
  )
end)

T.test_quantiles_of_long_rows = sample.property(6, function(r, seed)
  local s = long_rows(r, seed, { 4097, 4200, 8300 })
  local shares = eighths(r, r:choose { 1, 3, 11 })
  local out = r:view({ #shares, 2, 1 }, "f64")
  s.array:quantile(shares, { axis = 2, keepdims = true, out = out })
  check_quantiles(s, 2, shares, out, "f64")
end)

function T.test_quantiles_follow_the_conventions_of_mean()
  local a = cg.array({ { 1, 9 }, { 4, 2 } }, "i32")
  lu.assertEquals({ a:median(), a:quantile(1), a:median {} }, { 3, 9, 3 })
  lu.assertEquals(a:quantile { 0, 0.25 }, { 1, 1.75 })
  lu.assertEquals(a:quantile {}, {})
  gives("f32", { 5, 3 }, a:median { axis = -1 })
  gives("f32", { { 3 } }, a:median { keepdims = true })
  gives("f32", { { 1, 2 }, { 4, 9 } }, a:quantile({ 0, 1 }, 1))
  gives("f32", { 1, 3, 9 }, a:quantile(cg.linspace(0, 1, 3)))
  local cube = cg.range(1, 8):reshape { 2, 2, 2 }
  gives("f32", { 3.5, 5.5 }, cube:median { axis = { 3, 1 } })
  lu.assertEquals(cg.array(7):median(), 7)
  lu.assertNaN(cg.empty(0):median())
  local stamps = cg.array({ 1700000001, 1700000004 }, "i64")
  lu.assertEquals(stamps:median(), 1700000002.5)
  lu.assertEquals(stamps:quantile { 1 }, { 1700000004 })
end

-- NumPy subtracts the two elements, or adds them, and so gets none of these.
function T.test_quantiles_at_the_ends_of_the_range()
  local huge = 2 ^ 1023 * 1.5
  lu.assertEquals(cg.array({ -huge, huge }, "f64"):quantile(0.75), huge / 2)
  lu.assertEquals(cg.array({ huge, huge }, "f64"):median(), huge)
  lu.assertEquals(
    cg.array({ 1, 2, 1 / 0 }):quantile { 0.5, 0.75, 1 },
    { 2, 1 / 0, 1 / 0 }
  )
  local longs = cg.array({ -2 ^ 62, 2 ^ 62 }, "i64")
    + cg.array({ -1, 4 }, "i64")
  lu.assertEquals(longs:median(), 1.5)
end

T.test_searchsorted = sample.property(20, function(r)
  local s = r:array({ r:choose { 0, 1, 2, 7, 64, 600 } }, r:dtype(), -50, 50)
  local values, side =
    r:array(r:shape(0, 3000), r:dtype(), -60, 60), r:choose { "left", "right" }
  s.array:copy_from(s.array:sort())
  local function place(value)
    local count = 0
    for _, x in ipairs(s.values) do
      if x < value or side == "right" and x == value then count = count + 1 end
    end
    return count + 1
  end
  holds(
    s.array:searchsorted(values.array, { side = side }),
    values.shape,
    "i64",
    function(index)
      return place(at(values, index))
    end
  )
  lu.assertEquals(s.array:searchsorted(0.5, side), place(0.5))
end)

-- So many values are sought by way of shorter copies of the vector.
function T.test_searchsorted_in_a_long_vector()
  for _, n in ipairs { 4097, 2 ^ 17 + 33 } do
    local odd = cg.range(2 * n - 1, 1, -2, "i32"):flip(1)
    local values = cg.random(9000, { dtype = "i32", max = 2 * n, seed = 1 })
    values[1], values[2] = 0, 2 * n
    cg.verify(odd:searchsorted(values), cg.idiv(values, 2) + 1)
    cg.verify(odd:searchsorted(values, "right"), cg.idiv(values + 1, 2) + 1)
  end
end

function T.test_searchsorted_compares_as_less_does()
  local tenths = cg.array { 0.1, 0.2 }
  lu.assertEquals(
    { tenths:searchsorted(0.1), tenths:searchsorted(0.1, "right") },
    { 1, 2 }
  )
  lu.assertEquals(cg.array({ 0, 255 }, "u8"):searchsorted(-1), 1)
  local longs = cg.full(3, 2 ^ 60, "i64") + cg.range(-1, 1)
  gives("i64", { 3 }, longs:searchsorted(cg.array { 2 ^ 60 }, "right"))
end

function T.test_fused_and_recorded()
  local function summary(a)
    local twice = a * 2
    local values, indices = twice:topk(2)
    return cg.concat {
      values + 1,
      indices,
      twice:median { keepdims = true },
      twice:quantile({ 0, 1 }, 1),
      twice:sort():searchsorted(values),
      twice:sort({ descending = true }):slice({ -2, -1 }):cumprod(),
    }
  end
  for _, n in ipairs { 5, 4099 } do
    local a, result = cg.range(1, n, 1, "f32"), nil
    local want =
      { 2 * n + 1, 2 * n - 1, n, n - 1, n + 1, 2, 2 * n, n, n - 1, 4, 8 }
    gives("f32", want, cg.fuse(summary)(a))
    local graph = cg.record(function()
      result = summary(a)
    end)
    a:copy_from(a:flip(1))
    graph()
    want[3], want[4] = 1, 2
    gives("f32", want, result)
  end
end

-- A sort takes the large tiles only from 2^18 elements on. If the pairs of a value and
-- its index rise strictly, the order is a stable permutation.
function T.test_sorting_in_large_tiles()
  for _, dtype in ipairs(support.on_gpu() and support.dtypes or { "u16" }) do
    local a = cg.random(2 ^ 18 + 77, { dtype = dtype, seed = 1 })
    local order = a:argsort()
    local values = a:take(order)
    local function neighbours(compare, v)
      return compare(v:slice { 1, -2 }, v:slice { 2, -1 })
    end
    local in_turn =
      cg.logical_and(neighbours(cg.equal, values), neighbours(cg.less, order))
    lu.assertTrue(cg.logical_or(neighbours(cg.less, values), in_turn):all())
    if support.on_gpu() then
      lu.assertEquals(a:sort():bytes(), values:bytes())
    end
  end
end

T.test_sorting_long_rows = sample.property(6, function(r, seed)
  check_sort(long_rows(r, seed, { 1025, 4096, 4200, 8300 }), 2, r.draw(2) == 1)
end)

function T.test_sorting_with_digits_that_do_not_differ()
  local n = 4500
  local down = cg.range(n, 1, -1)
  local a = cg.stack { down * 2 ^ 16, down, cg.full(n, -5, "i64") }
  cg.verify(a:argsort(), cg.stack { down, down, down:flip(1) })
  cg.verify(a:sort(), a:flip(2))
end

T.test_unique_and_nonzero = sample.property(14, function(r)
  local shape = r:shape(1, 5000)
  local s, seen, list, places = r:array(shape, r:dtype(), -3, 20), {}, {}, {}
  local firsts, position = {}, 0
  sample.each(shape, function(index)
    local x = at(s, index)
    position = position + 1
    list[#list + 1], firsts[x] = not seen[x] and x or nil, firsts[x] or position
    seen[x] = (seen[x] or 0) + 1
    places[#places + 1] = x ~= 0 and { unpack(index) } or nil
  end)
  table.sort(list)
  local function holds_for_each(got, dtype, by_value)
    holds(got, { #list }, dtype, function(index)
      return by_value and by_value[list[index[1]]] or list[index[1]]
    end)
  end
  local values, inverse = s.array:unique()
  holds_for_each(values, s.dtype)
  holds(values:take(inverse), shape, s.dtype, s)
  holds_for_each(select(2, s.array:unique { counts = true }), "i64", seen)
  holds_for_each(select(2, s.array:unique { indices = true }), "i64", firsts)
  local indices = { s.array:nonzero() }
  for axis = 1, #shape do
    holds(indices[axis], { #places }, "i64", function(index)
      return places[index[1]][axis]
    end)
  end
end)

T.test_take = sample.property(25, function(r)
  local shape = r:shape(1, 2000)
  local s, axis = r:array(shape, r:dtype()), r.draw(#shape)
  local picks = r:array(
    { shape[axis] > 0 and r.draw(12) - 1 or 0 },
    r:choose { "i64", "i32", "u8" },
    1,
    math.min(shape[axis], 200)
  )
  holds(
    s.array:take(picks.array, axis),
    with(shape, axis, #picks.values),
    s.dtype,
    function(index)
      return at(s, with(index, axis, picks.values[index[axis]]))
    end
  )
end)

T.test_histogram = sample.property(12, function(r)
  local s, bins =
    r:array(r:shape(0, 70000), r:dtype()), r:choose { 1, 7, 13, 5000 }
  local counts, edges = s.array:histogram { bins = bins, min = -6, max = 7 }
  local want, bin_of = cg.zeros(bins, "i64"):totable(), {}
  edges = edges:totable()
  for x = -6, 7 do
    bin_of[x] = bins
    while edges[bin_of[x]] > x do
      bin_of[x] = bin_of[x] - 1
    end
  end
  for _, x in ipairs(s.values) do
    if bin_of[x] then want[bin_of[x]] = want[bin_of[x]] + 1 end
  end
  lu.assertEquals(counts:totable(), want)
end)

function T.test_defaults()
  local a = cg.array { { 3, 1, 2 }, { 9, 8, 1 } }
  lu.assertEquals(a:sort():totable(), { { 1, 2, 3 }, { 1, 8, 9 } })
  lu.assertEquals(a:take({ { 6 }, { 1 } }):totable(), { { 1 }, { 3 } })
  lu.assertEquals(a:take(2, 1):totable(), { 9, 8, 1 })
  lu.assertEquals(select("#", a:unique { inverse = false }), 1)
  local counts, edges = a:histogram(2)
  lu.assertEquals(
    { counts:totable(), edges:totable() },
    { { 4, 2 }, { 1, 5, 9 } }
  )
  lu.assertEquals(
    cg.ones(3):histogram():totable(),
    { 0, 0, 0, 0, 0, 3, 0, 0, 0, 0 }
  )
  lu.assertEquals(
    cg.array({ 0 / 0, 1 / 0, 1 })
      :histogram({ bins = 1, min = 0, max = 1 })
      :totable(),
    { 1 }
  )
end

function T.test_refusals()
  local a = cg.ones { 2, 3 }
  for _, index in ipairs { 0, -1, 4, 2 ^ 32 + 1 } do
    local text =
      "index %.0f is out of range for 'take', which picks from 1 to 3 along axis 2"
    raises(text:format(index), function()
      return a:take({ 1, index }, 2):totable()
    end)
  end
  raises("out of range", function()
    return cg.empty(0):take({ 1 }):totable()
  end)
  raises("integer dtype, got f32", a.take, a, a)
  raises("write a[mask]", a.take, a, cg.less(a, 2))
  raises(
    "limit of 8 axes",
    a.take,
    a,
    cg.ones({ 1, 1, 1, 1, 1, 1, 1, 1 }, "i32"),
    1
  )
  raises("shape scalar has none", a.sort, cg.array(1))
  raises("needs an array with an axis", a.nonzero, cg.array(1))
  raises("descending must be true or false", a.sort, a, { descending = 1 })
  raises("cannot take 4 elements along axis 2 of shape 2x3", a.topk, a, 4)
  raises("k must be", a.topk, a, -1)
  raises("write ':' before a method", a.topk, 2)
  raises("searches a sorted vector, but got shape 2x3", a.searchsorted, a, 1)
  raises("side must be one of left right", a.searchsorted, a[1], 1, "up")
  raises("divide a percentile by 100", a.quantile, a, 50)
  raises(
    "q[2] must be a number from 0 to 1, got nan",
    a.quantile,
    a,
    { 0, 0 / 0 }
  )
  raises("q must be a number from 0 to 1", a.quantile, a)
  raises("a vector of quantiles, but got shape 2x3", a.quantile, a, a)
  support.raises_late("but q[2] is not", a.quantile, a, cg.array { 0, 2 })
  raises("bins must be", a.histogram, a, 0)
  raises("min must not be above max", a.histogram, a, { min = 2 })
  raises("must be a finite number, got nan", a.histogram, cg.array { 0 / 0 })
end

return T
