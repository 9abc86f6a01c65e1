-- Reductions and running sums.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local at, holds, raises, unpack =
  sample.at, sample.holds, support.raises, support.unpack
local T = {}

local function sum(list, f)
  local total = 0
  for _, x in ipairs(list) do
    total = total + (f and f(x) or x)
  end
  return total
end

local function best(sign)
  return function(list)
    local place = 1
    for i, x in ipairs(list) do
      if sign * x > sign * list[place] then place = i end
    end
    return place
  end
end

local function count_set(list)
  return sum(list, function(x)
    return x ~= 0 and 1 or 0
  end)
end

local function spread(list, middle)
  return math.sqrt(sum(list, function(x)
    return (x - middle) ^ 2
  end))
end

-- stylua: ignore
local REFERENCE = {
  { "sum", sum },
  { "argmin", best(-1) },
  { "max", function(list) return list[best(1)(list)] end },
  { "mean", function(list) return sum(list) / #list end, true },
  { "argmax", best(1) },
  { "any", function(list) return count_set(list) > 0 end },
  { "norm", function(list) return spread(list, 0) end, true },
  { "min", function(list) return list[best(-1)(list)] end },
  { "std", function(list) return spread(list, sum(list) / #list) / math.sqrt(#list) end, true },
  { "all", function(list) return count_set(list) == #list end },
  { "sum", sum },
}

-- The shape that is left with these axes folded, and a list for each element.
local function rows(shape, goes, value)
  local kept, lists = {}, {}
  for axis, n in ipairs(shape) do
    kept[axis] = goes[axis] and 1 or n
  end
  for i = 1, sample.size(kept) do
    lists[i] = {}
  end
  local folded = { shape = kept, values = lists }
  sample.each(shape, function(index)
    table.insert(at(folded, index), value(index))
  end)
  return folded
end

local function choose_axes(r, shape)
  local axes, goes = {}, {}
  for _ = 1, r:choose { 1, 1, 2 } do
    local axis = r.draw(#shape)
    axes[#axes + 1] = not goes[axis] and axis or nil
    goes[axis] = true
  end
  return axes, goes
end

-- Sums round in the dtypes of 16 bits.
local function tolerance(dtype, rounds)
  return (rounds or dtype:find("f16")) and { equal_nan = true } or nil
end

T.test_along_axes = sample.property(88, function(r, seed)
  local name, f, rounds = unpack(REFERENCE[seed % #REFERENCE + 1])
  local shape = r:shape(1, 70000)
  local s, axes, goes = r:array(shape, r:dtype()), choose_axes(r, shape)
  local folded = rows(shape, goes, function(index)
    return at(s, index)
  end)
  local options = { axis = axes[2] and axes or axes[1], keepdims = true }
  for _, axis in ipairs(axes) do
    if shape[axis] == 0 and name:find("m[ia][nx]") then
      return raises(
        "no elements to choose from",
        s.array[name],
        s.array,
        options
      )
    end
  end
  local got = s.array[name](s.array, options)
  if seed % 4 == 0 then
    options.out = r:view(folded.shape, got.dtype)
    got = s.array[name](s.array, options)
  end
  holds(got, folded.shape, got.dtype, function(index)
    return f(at(folded, index))
  end, tolerance(got.dtype, rounds))
end)

T.test_into_lua_values = sample.property(44, function(r, seed)
  local name, f, rounds = unpack(REFERENCE[seed % #REFERENCE + 1])
  local s = r:array(r:shape(0, 70000), r:dtype(), -99, 99)
  if #s.values == 0 then return lu.assertEquals(s.array:sum(), 0) end
  local got, want = { s.array[name](s.array) }, f(s.values)
  if name:find("^arg") then
    local position = 0
    lu.assertEquals(#got, #s.shape)
    for axis, i in ipairs(got) do
      position = position * s.shape[axis] + i - 1
    end
    got[1] = position + 1
  end
  cg.verify(got[1], want, { rtol = rounds and 1e-5 or 0 })
end)

local distance = cg.reduction {
  map = function(a, b, k)
    return k * math.abs(a - b)
  end,
  combine = function(x, y)
    return x + y
  end,
  identity = 0,
}

T.test_over_two_arrays = sample.property(24, function(r, seed)
  local shape = r:shape(1)
  local a, b =
    r:array(shape, "f32"), r:array(r:part_of(shape), r:choose { "f32", "i16" })
  local axes, goes = choose_axes(r, shape)
  local options, is_dot = { axis = axes, keepdims = true }, seed % 3 == 0
  local folded = rows(shape, goes, function(index)
    local x, y = at(a, index), at(b, index)
    return is_dot and x * y or 2 * math.abs(x - y)
  end)
  local got = is_dot and cg.dot(a.array, b.array, options)
    or distance(a.array, b.array, 2, options)
  holds(got, folded.shape, "f32", function(index)
    return sum(at(folded, index))
  end)
end)

T.test_running_sums = sample.property(50, function(r, seed)
  local shape = r:shape(1, 70000)
  local s, axis =
    r:array(shape, r:dtype()), seed % 3 > 0 and r.draw(#shape) or nil
  local got, sums = s.array:cumsum(axis), {}
  local stride = axis and sample.size { unpack(shape, axis + 1) } or 1
  for i, x in ipairs(s.values) do
    local starts = math.floor((i - 1) / stride)
        % (axis and shape[axis] or #s.values)
      == 0
    sums[i] = x + (starts and 0 or sums[i - stride])
  end
  local want = { shape = axis and shape or { #sums }, values = sums }
  if seed % 4 == 0 then
    got = s.array:cumsum { axis = axis, out = r:view(want.shape, got.dtype) }
  end
  holds(got, want.shape, got.dtype, want, tolerance(got.dtype))
end)

function T.test_running_sums_over_several_levels_of_tiles()
  for _, dtype in ipairs { "f32", "i32" } do
    local ones = cg.ones({ 2, 300001 }, dtype)
    local want = cg.range(1, 300001)
    cg.verify(ones:cumsum(2)[2], want, { atol = 0 })
    cg.verify(ones:transpose():cumsum(1):slice({}, 2), want, { atol = 0 })
  end
end

function T.test_running_sums_in_large_tiles()
  local n = 2 ^ 22 + 3
  for _, dtype in ipairs { "f32", "i32" } do
    local sums = cg.ones(n, dtype):cumsum()
    local steps = sums:slice { 2, -1 } - sums:slice { 1, -2 }
    lu.assertEquals({ steps:min(), steps:max(), sums[n] }, { 1, 1, n })
  end
end

function T.test_tall_columns_take_several_passes()
  for _, columns in ipairs { 3, 8 } do
    local a = cg.ones { 2, 45000, columns }
    a[2][30000][2], a[2][44999][2] = 3, 3
    local sums, places = a:sum(2), a:argmax(2)
    lu.assertEquals({ sums:sum(), sums[2][2] }, { 90000 * columns + 4, 45004 })
    lu.assertEquals(
      { places:sum(), places[2][2] },
      { 2 * columns + 29999, 30000 }
    )
  end
end

function T.test_forms_of_the_call()
  local a = cg.array { { 1, 2, 3 }, { 4, 6, 5 } }
  lu.assertEquals(
    { a:prod(), a:sum {}, cg.dot(a, a), a:argmax() },
    { 720, 21, 91, 2, 2 }
  )
  lu.assertEquals(
    { a:prod(1):totable(), a:max(-1):totable() },
    { { 4, 12, 15 }, { 3, 6 } }
  )
  lu.assertEquals(a:argmax({ keepdims = true }):totable(), { { 5 } })
  lu.assertEquals(a:sum({ out = cg.empty({}, "f64") }):get(), 21)
  a:sum { axis = 1, out = a[2] }
  a:cumsum { axis = 2, out = a }
  lu.assertEquals(a:totable(), { { 1, 3, 6 }, { 5, 13, 21 } })
  local none = cg.empty { 2, 0 }
  lu.assertEquals(
    { none:sum(), none:prod(), none:any(), none:all() },
    { 0, 1, false, true }
  )
  lu.assertTrue(none:mean() ~= none:mean())
end

function T.test_reductions_of_the_users()
  local a = cg.array({ 2 ^ 31 - 1, 2 ^ 31 - 1, -5 }, "i32")
  local function gives(want, settings, array)
    lu.assertEquals(cg.reduction(settings)(array or a), want)
  end
  local add, least =
    "function(x, y) return x + y end",
    "function(x, y) return math.min(x, y) end"
  gives(2 ^ 32 - 7, { combine = add, identity = 0 })
  gives(-5, { combine = least, identity = math.huge })
  gives(
    2,
    { map = "function(x) return x > 0 end", combine = add, identity = 0 }
  )
  gives(true, {
    map = "function(x) return x < 0 end",
    combine = "function(x, y) return x or y end",
    identity = false,
  })
  gives(2 ^ 32 - 7, { combine = add, identity = 0, dtype = "f64" })
  gives(2 ^ 31 - 1, { combine = math.max, identity = -math.huge })
  gives(-7, { combine = add, identity = 0, dtype = "i8" })
  gives(6, { combine = math.max, identity = -1.0 }, cg.array({ 5, 6 }, "u32"))
  gives(127, { combine = least, identity = 1 / 0, dtype = "i8" }, cg.empty(0))
  raises(
    "2147483648 does not fit i32",
    cg.reduction { combine = least, identity = 2 ^ 31, dtype = "i32" },
    a
  )
  raises("identity must be", cg.reduction, { combine = add })
  raises("combine must be a function", cg.reduction, { identity = 0 })
  raises("unknown option 'zero'", cg.reduction, { combine = add, zero = 0 })
  raises(
    "'combine' takes 1 argument, got 2",
    cg.reduction { combine = "function(x) return x end", identity = 0 },
    a
  )
end

function T.test_errors_do_not_grow()
  local n = 2 ^ 20 -- where a running f32 sum is 1% off
  local tenths = cg.full(n, 0.1)
  local want, close = n * tenths[1], { rtol = 1e-6, atol = 0 }
  lu.assertTrue(cg.verify(tenths:sum(), want, close))
  cg.verify(tenths:reshape({ -1, 2 }):sum(1), want / 2, close)
  cg.verify(tenths:cumsum()[n], want, close)
  cg.verify(
    tenths:reshape({ -1, 2 }):cumsum(1)[n / 2],
    want / 2,
    { rtol = 3e-6, atol = 0 }
  )
  lu.assertEquals(cg.ones(100000, "f16"):sum(), 100000)
  lu.assertEquals((cg.array { 1, 3, 1, 3 } + 2 ^ 20):std(), 1)
end

function T.test_nan_propagates()
  local a = cg.ones { 2, 700 }
  a[2][345] = 0 / 0
  for _, name in ipairs { "sum", "prod", "min", "max", "mean", "std", "norm" } do
    local each = a[name](a, 2):totable()
    lu.assertNaN(a[name](a), name)
    lu.assertNotIsNaN(each[1], name)
    lu.assertNaN(each[2], name)
  end
  lu.assertEquals(
    { { a:argmin() }, { a:argmax() } },
    { { 2, 345 }, { 2, 345 } }
  )
end

function T.test_integers_sum_in_64_bits()
  for dtype, wide in pairs { i32 = "i64", u32 = "u64" } do
    local a = cg.full(3, 2 ^ 31 - 1, dtype)
    local want = 3 * (2 ^ 31 - 1)
    lu.assertEquals(
      { a:sum(), a:sum(1):get(), a:cumsum()[3] },
      { want, want, want }
    )
    lu.assertEquals({ a:sum(1).dtype, a:cumsum().dtype }, { wide, wide })
  end
end

function T.test_the_same_bits_on_every_run_and_device()
  support.needs_gpu()
  local function results()
    local a = cg.random({ 700, 900 }, { seed = 5, min = -1 })
    return a:bytes()
      .. a:sum(1):bytes()
      .. a:std(2):bytes()
      .. a:cumsum():bytes()
      .. ("%.17g"):format(a:sum())
  end
  local first = support.using("cpu", results)
  for _ = 1, 5 do
    lu.assertTrue(results() == first)
  end
end

function T.test_refusals()
  local a = cg.ones { 2, 3 }
  raises("got the axis 3, but shape 2x3 has axes 1 to 2", a.sum, a, 3)
  raises("got the axis 0", a.cumsum, a, 0)
  raises("got the axis 1.5", a.sum, a, { axis = 1.5 })
  raises("got the axis false", a.sum, a, { axis = false })
  raises("different axes", a.sum, a, { axis = { 1, -2 } })
  raises("an empty list", a.sum, a, { axis = {} })
  raises("must be a number, or a table of options, got an array", a.max, a, a)
  raises("keepdims must be true or false", a.sum, a, { keepdims = 1 })
  raises("unknown option 'dim'", a.sum, a, { dim = 1 })
  raises(
    "gives shape 3, but 'out' has shape 2",
    a.sum,
    a,
    { axis = 1, out = cg.empty(2) }
  )
  raises("cannot broadcast shapes 2x3 and 2", cg.dot, a, cg.ones(2), 1)
  raises("argument #1 of 'sum' must be an array", a.sum, 1)
  raises("no elements to choose from in shape 0", a.argmax, cg.empty(0))
end

return T
