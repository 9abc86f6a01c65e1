-- Sorting, and the operations that pick or count elements.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local at, holds, raises, unpack =
  sample.at, sample.holds, support.raises, support.unpack
local T = {}

local function with(index, axis, i)
  local other = { unpack(index) }
  other[axis] = i
  return other
end

local function check_sort(s, axis)
  local shape = s.shape
  local lines = { shape = with(shape, axis, 1), values = {} }
  sample.each(lines.shape, function(index)
    local order, keys = {}, {}
    for i = 1, shape[axis] do
      order[i], keys[i] = i, at(s, with(index, axis, i))
    end
    table.sort(order, function(i, j)
      return keys[i] < keys[j] or keys[i] == keys[j] and i < j
    end)
    table.insert(lines.values, order)
  end)
  local function source(index)
    return at(lines, index)[index[axis]]
  end
  holds(s.array:argsort(axis), shape, "i64", source)
  holds(s.array:sort { axis = axis }, shape, s.dtype, function(index)
    return at(s, with(index, axis, source(index)))
  end)
end

T.test_sorting = sample.property(16, function(r)
  local shape = r:shape(1, 5000)
  check_sort(r:array(shape, r:dtype(), -99, 99), r.draw(#shape))
end)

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

T.test_sorting_long_rows = sample.property(4, function(r, seed)
  local dtype, most = unpack(
    ({ { "f32", 1e6 }, { "i64", 1e7 }, { "i16", 3e4 }, { "u8", 255 } })[seed % 4 + 1]
  )
  check_sort(
    r:array({ 2, r:choose { 1025, 4096, 4200, 8300 } }, dtype, -most, most),
    2
  )
end)

T.test_unique_and_nonzero = sample.property(14, function(r)
  local shape = r:shape(1, 5000)
  local s, seen, list, places = r:array(shape, r:dtype(), -3, 20), {}, {}, {}
  sample.each(shape, function(index)
    local x = at(s, index)
    list[#list + 1], seen[x] = not seen[x] and x or nil, true
    places[#places + 1] = x ~= 0 and { unpack(index) } or nil
  end)
  table.sort(list)
  local values, inverse = s.array:unique()
  holds(values, { #list }, s.dtype, function(index)
    return list[index[1]]
  end)
  holds(values:take(inverse), shape, s.dtype, s)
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
  raises("nonzero()", a.take, a, cg.less(a, 2))
  raises(
    "limit of 8 axes",
    a.take,
    a,
    cg.ones({ 1, 1, 1, 1, 1, 1, 1, 1 }, "i32"),
    1
  )
  raises("shape scalar has none", a.sort, cg.array(1))
  raises("needs an array with an axis", a.nonzero, cg.array(1))
  raises("unknown option 'descending'", a.sort, a, { descending = true })
  raises("bins must be", a.histogram, a, 0)
  raises("min must not be above max", a.histogram, a, { min = 2 })
  raises("must be a finite number, got nan", a.histogram, cg.array { 0 / 0 })
end

return T
