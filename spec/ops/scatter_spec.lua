-- Reading and writing at indices.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local at, holds, with, raises, raises_late, unpack =
  sample.at,
  sample.holds,
  sample.with,
  support.raises,
  support.raises_late,
  support.unpack
local T = {}

local function position(shape, index)
  local offset = 0
  for axis, n in ipairs(shape) do
    offset = offset * n + index[axis] - 1
  end
  return offset + 1
end

local function indices_for(r, shape, extent)
  local most = math.min(extent, r:choose { 3, 120, math.huge })
  return r:array(
    shape,
    most <= 120 and r:choose { "i64", "u8" } or "i32",
    1,
    most
  )
end

-- Gives an array, the arguments that pick from it, the shape that they pick, and a function
-- from an index of that shape to a position in the array.
local function picking(r)
  local shape = {}
  for axis = 1, r.draw(3) do
    shape[axis] = r:choose(axis == 1 and { 1, 5, 700 } or { 1, 2, 8, 9 })
  end
  local s, form =
    r:array(shape, r:dtype(), 0, 3), r:choose { "flat", "axis", "axis", "list" }
  local own = r:choose { {}, { 0 }, { 1 }, { 7 }, { 40 }, { 3, 5 } }
  local first = form == "axis" and r.draw(#shape) or 1
  local last = form == "axis" and first
    or form == "list" and r.draw(#shape)
    or #shape
  local picked, lists = { unpack(shape, 1, first - 1) }, {}
  for _, list in ipairs { own, { unpack(shape, last + 1) } } do
    for _, n in ipairs(list) do
      picked[#picked + 1] = n
    end
  end
  for axis = first, form == "flat" and 1 or last do
    lists[#lists + 1] =
      indices_for(r, own, form == "flat" and #s.values or shape[axis])
  end
  local function place(index)
    local within, full =
      { unpack(index, first, first + #own - 1) },
      { unpack(index, 1, first - 1) }
    if form == "flat" then return at(lists[1], within) end
    for _, list in ipairs(lists) do
      full[#full + 1] = at(list, within)
    end
    for k = first + #own, #index do
      full[#full + 1] = index[k]
    end
    return position(shape, full)
  end
  local indices = form == "list" and {} or lists[1].array
  for i, list in ipairs(form == "list" and lists or {}) do
    indices[i] = list.array
  end
  return s, indices, form == "axis" and first or nil, picked, place
end

T.test_take = sample.property(30, function(r)
  local s, indices, axis, picked, place = picking(r)
  local got = r:somehow(function(a)
    return a:take(indices, axis)
  end, s.array)
  holds(got, picked, s.dtype, function(index)
    return s.values[place(index)]
  end)
end)

for _, name in ipairs { "put", "add_at" } do
  T["test_" .. name] = sample.property(40, function(r)
    local s, indices, axis, picked, place = picking(r)
    local values = r.draw(4) == 1 and 1
      or r:array(r:part_of(picked), r.draw(4) == 1 and "bool" or s.dtype, 0, 3)
    local got = r:somehow(function(a)
      return a[name](
        a,
        indices,
        values == 1 and 1 or values.array,
        { axis = axis }
      )
    end, s.array)
    sample.each(picked, function(index)
      local k = place(index)
      s.values[k] = at(values, index) + (name == "put" and 0 or s.values[k])
    end)
    holds(got, s.shape, s.dtype, s)
  end)
end

T.test_take_along = sample.property(14, function(r)
  local shape = r:shape(1, 600)
  local axis = r.draw(#shape)
  shape[axis] = math.max(shape[axis], 1)
  local s, picked = r:array(shape, r:dtype()), with(shape, axis, r.draw(6) - 1)
  local other = r.draw(#shape)
  local picks = indices_for(
    r,
    other == axis and picked or with(picked, other, 1),
    shape[axis]
  )
  local got = r:somehow(function(a, i)
    return a:take_along(i, axis)
  end, s.array, picks.array)
  holds(got, picked, s.dtype, function(index)
    return at(s, with(index, axis, at(picks, index)))
  end)
end)

T.test_bincount = sample.property(10, function(r)
  local shape, length = r:shape(0, 2000), r:choose { 1, 7, 5000 }
  local s, want = indices_for(r, shape, length), {}
  local weights = r.draw(2) == 1
    and r:array(shape, r:choose { "f32", "f64", "i16" })
  for i, k in ipairs(s.values) do
    want[k] = (want[k] or 0) + (weights and weights.values[i] or 1)
  end
  local got = r:somehow(function(a)
    return a:bincount {
      length = length,
      weights = weights and weights.array or nil,
    }
  end, s.array)
  local dtype = weights and weights.dtype ~= "i16" and weights.dtype or "i64"
  holds(got, { length }, dtype, function(index)
    return want[index[1]] or 0
  end)
end)

-- So many values into so few elements are first added in shared memory.
function T.test_many_values_for_few_elements()
  local n, was = support.on_gpu() and 5000003 or 400001, cg.checking(true)
  local steps = cg.range(0, n - 1)
  for _, count in ipairs { 1, 7, 300, 4096, 9000, 13000 } do
    local whole, rest = math.floor(n / count), n % count
    local function want(k)
      return whole + (k <= rest and 1 or 0)
    end
    local indices = steps % count + 1
    cg.verify(indices:bincount(), want, { atol = 0 })
    if count == 7 or support.on_gpu() then
      cg.verify(
        cg.ones(count):add_at(indices, cg.ones(n)) - 1,
        want,
        { atol = 0, rtol = 0 }
      )
      cg.verify(cg.zeros(count, "i64"):put(indices, steps), function(k)
        return k - 1 + count * (want(k) - 1)
      end)
    end
  end
  local rows = cg.zeros({ 5, 3 }, "f64")
    :add_at(steps:narrow(1, 1, 50000) % 5 + 1, { 1, 2, 3 }, 1)
  cg.verify(rows, function(_, j)
    return 10000 * j
  end)
  cg.checking(was)
end

function T.test_sums_are_rounded_once_and_keep_subnormals()
  local ones = cg.ones(1000, "i64")
  local weights = cg.ones(1000):put(1, 2 ^ 24):put(2, 0)
  sample.gives("f32", { 2 ^ 24 + 998 }, ones:bincount { weights = weights })
  lu.assertEquals(cg.zeros(2, "bf16"):add_at(ones, 1):totable(), { 1000, 0 })
  cg.verify(
    cg.zeros(1):add_at(ones, 2 ^ -140),
    1000 * 2 ^ -140,
    { atol = 0, rtol = 0 }
  )
  cg.verify(
    cg.full(1, 2 ^ -140):add_at(ones, 0),
    2 ^ -140,
    { atol = 0, rtol = 0 }
  )
  cg.verify(
    cg.zeros(2):add_at({ 1, 2, 2 }, { 0 / 0, 1 / 0, 1 }),
    { 0 / 0, 1 / 0 },
    { equal_nan = true }
  )
end

function T.test_indexing_by_arrays()
  local a = cg.range(1, 6):reshape(3, 2)
  local rows, columns = cg.greater(a, 3):nonzero()
  lu.assertEquals(a[{ 3, 1 }]:totable(), { { 5, 6 }, { 1, 2 } })
  lu.assertEquals(a[cg.array(2, "u8")]:totable(), { 3, 4 })
  lu.assertEquals(a:take(cg.greater(a, 3):nonzero()):totable(), { 4, 5, 6 })
  lu.assertEquals(a[{ rows, 1 }]:totable(), { 3, 5, 5 })
  a[{ rows, columns }] = 0
  a[{ 1, 1 }] = { { 7, 7 }, { 8, 9 } }
  lu.assertEquals(a:totable(), { { 8, 9 }, { 3, 0 }, { 0, 0 } })
end

function T.test_operands_may_overlap_the_target()
  local a = cg.range(3000, 1, -1)
  cg.verify(a:put(a, a), cg.range(1, 3000))
  cg.verify(a:add_at(a:flip(), a), 3001)
end

function T.test_a_position_may_change_between_replays()
  local cache, place, row = cg.zeros { 4, 2 }, cg.ones({}, "i64"), cg.ones(2)
  local step, before = cg.record(cg.fuse(function()
    local earlier = cache[cg.maximum(place - 1, 1)]
    cache[place] = row + earlier
    place:copy_from(place + 1)
    return earlier
  end))
  for _ = 1, 4 do
    step()
  end
  lu.assertEquals(
    { cache:slice({}, 1):totable(), before[1] },
    { { 1, 2, 3, 4 }, 3 }
  )
  raises_late("index 5 is out of range for 'put'", step)
end

function T.test_lists_are_constants_of_a_recording()
  local a = cg.zeros(3)
  local step, smooth = cg.record(function()
    a:add_at({ 1, 3 }, { 1, 2 })
    return cg.correlate(a[{ 3, 2, 1 }], { 1, 1 })
  end)
  step()
  step()
  lu.assertEquals(smooth:totable(), { 4, 4, 2 })
end

function T.test_refusals()
  local a, one = cg.zeros { 2, 3 }, cg.ones(1, "i64")
  for _, case in ipairs {
    {
      "index 7 is out of range for 'put', which counts from 1 to 6",
      a.put,
      a,
      { 1, 7 },
      { 1, 2 },
    },
    { "index -1 is out of range for 'add_at'", a.add_at, a, -1, 1, 2 },
    {
      "index 0 is out of range for 'put'",
      a.put,
      cg.zeros(999),
      { 0, 0 },
      { 1, 2 },
    },
    {
      "index 3 is out of range for 'add_at'",
      a.add_at,
      a:astype "u8",
      { 3 },
      1,
      1,
    },
    {
      "index 0 is out of range for 'bincount', which counts from 1",
      a.bincount,
      one - 1,
    },
    {
      "index 9 is out of range for 'bincount'",
      a.bincount,
      cg.full(140000, 9, "u8"),
      8,
    },
    {
      "index 4 is out of range for 'take', which picks from 1 to 3 along axis 2",
      a.take,
      a,
      one,
      one + 3,
    },
    { "for 'take_along'", a.take_along, a, cg.full({ 2, 1 }, 4, "u8") },
    {
      "indices of shape 2x3 apart from axis 2, got shape 1",
      a.take_along,
      a,
      one,
    },
    { "values of shape 2 for elements of shape 3", a.put, a, 1, { 1, 2 }, 1 },
    {
      "cannot write f64 values to an array of f32",
      a.put,
      a,
      1,
      cg.ones(1, "f64"),
    },
    { "indices of an integer dtype", a.put, a, a, 1 },
    { "got 300", a.put, a:astype "u8", 1, 300 },
    { "takes no axis", a.put, a, { one, one }, 1, 1 },
    { "indices for 3 axes", a.take, a, one, one, one },
    { "counts integers", a.bincount, a },
    { "an array of shape 1", a.bincount, one, { weights = a } },
  } do
    raises_late(unpack(case))
  end
  raises("a whole number", a.take, a, 1.5)
end

return T
