-- einsum, tensordot, outer, cross and correlate, and the reductions that are compositions.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local at, holds, with, raises, unpack =
  sample.at, sample.holds, sample.with, support.raises, support.unpack
local T = {}

local DTYPES = { "f32", "f32", "f64", "i32", "i64" }

local function look_up(labels, by_label)
  local list = {}
  for label in labels:gmatch "." do
    list[#list + 1] = by_label[label]
  end
  return list
end

-- Holds an operation to the sum of products that the subscripts describe.
local function check_sum(r, f, inputs, output, extents)
  local dtype, samples, arrays, all, sums = r:choose(DTYPES), {}, {}, "", {}
  for i, labels in ipairs(inputs) do
    samples[i] = r:array(look_up(labels, extents), dtype, -3, 3)
    arrays[i] = samples[i].array
    for label in labels:gmatch "." do
      if not all:find(label) then all = all .. label end
    end
  end
  sample.each(look_up(all, extents), function(index)
    local values, product = {}, 1
    for k, i in ipairs(index) do
      values[all:sub(k, k)] = i
    end
    for i, s in ipairs(samples) do
      product = product * at(s, look_up(inputs[i], values))
    end
    local key = table.concat(look_up(output, values), " ")
    sums[key] = (sums[key] or 0) + product
  end)
  local got = r:somehow(f, unpack(arrays))
  holds(got, look_up(output, extents), dtype, function(index)
    return sums[table.concat(index, " ")] or 0
  end)
  lu.assertFalse(got.read_only)
end

local function random_extents(r)
  local extents = {}
  for label in ("ijklm"):gmatch "." do
    extents[label] = r.draw(30) == 1 and 0 or r:choose { 1, 2, 3, 5 }
  end
  return extents
end

T.test_einsum = sample.property(40, function(r)
  local inputs, output = {}, ""
  for i = 1, r.draw(3) do
    inputs[i] = (" "):rep(r.draw(4) - 1):gsub(" ", function()
      return r:choose { "i", "j", "k", "l" }
    end)
    for label in inputs[i]:gmatch "." do
      if not output:find(label) and r.draw(2) == 1 then
        output = r.draw(2) == 1 and output .. label or label .. output
      end
    end
  end
  local text = table.concat(inputs, ",") .. "->" .. output
  check_sum(r, function(...)
    return cg.einsum(text, ...)
  end, inputs, output, random_extents(r))
end)

T.test_tensordot_and_outer = sample.property(12, function(r, seed)
  local cases = {
    { "ijk", "jkl", "il" },
    { "ij", "jkl", "ikl", 1 },
    { "ij", "k", "ijk", 0 },
    { "ijk", "klmi", "jlm", { { 1, -1 }, { 4, 1 } } },
    { "ij", "ik", "jk", { 1, 1 } },
    { "i", "j", "ij", name = "outer" },
  }
  local case = cases[seed % #cases + 1]
  check_sum(r, function(a, b)
    return cg[case.name or "tensordot"](a, b, case[4])
  end, { case[1], case[2] }, case[3], random_extents(r))
end)

T.test_cross = sample.property(8, function(r)
  local shape, dtype = r:shape(1, 200), r:choose(DTYPES)
  local axis = r.draw(#shape)
  shape[axis] = 3
  local a, b =
    r:array(shape, dtype), r:array({ unpack(shape, r.draw(axis)) }, dtype)
  local got = r:somehow(function(x, y)
    return cg.cross(x, y, axis)
  end, a.array, b.array)
  holds(got, shape, dtype, function(index)
    local i, j =
      with(index, axis, index[axis] % 3 + 1),
      with(index, axis, (index[axis] + 1) % 3 + 1)
    return at(a, i) * at(b, j) - at(a, j) * at(b, i)
  end)
end)

-- arranging_spec.lua holds `pad` to plain Lua.
T.test_correlate = sample.property(20, function(r)
  local rank, shape, extents, widths =
    r.draw(3), { r:choose { 0, 1, 2, 2 } }, {}, { 0 }
  local mode = r:choose { "constant", "edge", "wrap", "reflect", "valid" }
  for k = 1, rank do
    extents[k] = r:choose(k == rank - 1 and { 1, 2, 3, 11, 16 } or { 1, 2, 3 })
    shape[k + 1] = r:choose(rank == 1 and { 3, 300 } or { 1, 4, 9 })
      + (mode == "valid" and extents[k] or 0)
    widths[k + 1] =
      { math.floor(extents[k] / 2), math.floor((extents[k] - 1) / 2) }
  end
  local a = r:array(shape, r:choose { "f32", "u8", "f64", "i32" }).array
  local weights = r:array(extents, r:choose { "f32", "i8" })
  local padded = mode == "valid" and a or a:pad(widths, mode)
  local s = {
    shape = padded.shape,
    values = padded:reshape(-1, { copy = true }):totable(),
  }
  for k, n in ipairs(extents) do
    shape[k + 1] = s.shape[k + 1] - n + 1
  end
  local got = r:somehow(function(x, w)
    return cg.correlate(x, w, mode)
  end, a, weights.array)
  local common = cg.result_type(a, weights.array)
  holds(got, shape, sample.is_float(common) and common or "i64", function(index)
    local sum = 0
    sample.each(extents, function(offset)
      local place = { index[1] }
      for k, i in ipairs(offset) do
        place[k + 1] = index[k + 1] + i - 1
      end
      sum = sum + at(s, place) * at(weights, offset)
    end)
    return sum
  end)
end)

local function total(row, f)
  local sum = 0
  for _, x in ipairs(row) do
    sum = sum + f(x)
  end
  return sum
end

local function variance(row)
  local mean = total(row, tonumber) / #row
  return total(row, function(x)
    return (x - mean) ^ 2
  end) / (#row - 1)
end

-- Each has its options, and gives its result from a row and a place in it.
local ALONG_ROWS = {
  var = { { ddof = 1, keepdims = true }, variance },
  std = {
    { ddof = 1, keepdims = true, dtype = "f64" },
    function(row)
      return math.sqrt(variance(row))
    end,
  },
  sum = {
    { keepdims = true, dtype = "f32" },
    function(row)
      return total(row, tonumber)
    end,
  },
  count_nonzero = {
    { keepdims = true },
    function(row)
      return total(row, function(x)
        return x ~= 0 and 1 or 0
      end)
    end,
    dtype = "i64",
  },
  logsumexp = {
    { keepdims = true },
    function(row)
      return math.log(total(row, math.exp))
    end,
  },
  softmax = {
    {},
    function(row, i)
      return math.exp(row[i]) / total(row, math.exp)
    end,
    less = 0,
  },
  diff = {
    { n = 2 },
    function(row, i)
      return row[i + 2] - 2 * row[i + 1] + row[i]
    end,
    less = 2,
  },
}

for name, case in pairs(ALONG_ROWS) do
  T["test_" .. name] = sample.property(6, function(r)
    local shape = r:shape(1, 40)
    local axis = r.draw(#shape)
    shape[axis] = r:choose { 2, 3, 33, 100 }
    local s =
      r:array(shape, r:choose { "f32", "f32", "f64", "i32", "i8", "f16" })
    local got = r:somehow(function(a)
      return a[name](a, axis, case[1])
    end, s.array)
    local dtype = case[1].dtype
      or case.dtype
      or (name == "diff" or sample.is_float(s.dtype)) and s.dtype
      or "f32"
    local rtol = ({ f16 = 1e-3, f32 = 1e-5 })[dtype] or 1e-13
    holds(
      got,
      with(shape, axis, case.less and shape[axis] - case.less or 1),
      dtype,
      function(index)
        local row = {}
        for i = 1, shape[axis] do
          row[i] = at(s, with(index, axis, i))
        end
        return case[2](row, index[axis])
      end,
      { rtol = rtol, atol = name == "logsumexp" and rtol / 50 or rtol / 1e4 }
    )
  end)
end

function T.test_results_for_lua_and_for_out()
  local a = cg.array { { 1, 2 }, { 3, 6 } }
  cg.verify(
    { a:var(), a:var { ddof = 1 }, a:logsumexp() },
    { 3.5, 14 / 3, 6.0721724 },
    { rtol = 1e-6 }
  )
  lu.assertEquals(cg.array({ 2 ^ 24, 1 }):sum { dtype = "f64" }, 2 ^ 24 + 1)
  sample.gives(
    "u8",
    { 44 },
    cg.array({ { 200, 100 } }, "u8"):sum(2, { dtype = "u8" })
  )
  lu.assertIs(a:softmax(2, { out = a }), a)
  cg.verify(a:sum(2), 1)
  local out = cg.empty(2, "f64")
  lu.assertIs(cg.zeros({ 2, 3 }):logsumexp(2, { out = out }), out)
  cg.verify(out, math.log(3))
  cg.verify(cg.correlate(cg.ones(2), { 1, 1, 1 }, { value = 5 }), 7)
end

function T.test_a_variance_is_right_wherever_it_fits()
  cg.verify(
    cg.array({ 1e19, 3e19, 1e19, 3e19, 1e19, 3e19 }):var(),
    1e38,
    { rtol = 1e-6 }
  )
  lu.assertEquals(cg.array({ -3e38, 3e38 }):std { ddof = 1 }, math.huge)
  lu.assertEquals(cg.full(7, 0.1):var(), 0)
  lu.assertEquals(cg.array({ 1700000001, 1700000003 }, "i64"):var(), 1)
end

-- Columns and long rows are read once, by other reducers than short rows are.
function T.test_columns_and_long_rows_agree_with_f64()
  local spread = cg.normal({ 9000, 2 }, { seed = 1 })
  spread:set(1, 1, 1e4) -- The first element is far from the mean.
  for _, a in ipairs { spread, 1e6 + spread, 1e30 * spread, 1e-30 * spread } do
    for _, x in ipairs { a, a:transpose():copy():transpose() } do
      local wide = x:astype "f64"
      cg.verify(
        x:std(1, { ddof = 1 }),
        wide:std(1, { ddof = 1 }),
        { rtol = 2e-7, atol = 0 }
      )
      cg.verify(x:logsumexp(1), wide:logsumexp(1), { rtol = 5e-7, atol = 0 })
      cg.verify(x:softmax(1), wide:softmax(1), { rtol = 2e-6, atol = 1e-37 })
    end
  end
  cg.verify(cg.full({ 99, 2 }, 0.1):var(1), 0, { atol = 0 })
  local odd = cg.array { { 1 / 0, -1 / 0, -1 / 0, 0 / 0 }, { 1, 1, -1 / 0, 1 } }
  local rows, nan = odd:transpose():copy(), { equal_nan = true }
  for _, name in ipairs { "softmax", "logsumexp", "var" } do
    cg.verify(odd[name](odd, 1):transpose(), rows[name](rows, 2), nan)
  end
end

function T.test_steps_are_not_rounded_too_soon()
  local large, small = cg.full(300, 300, "f16"), cg.full(300, 2 ^ -10, "f16")
  sample.gives("f16", 26368, cg.einsum("i,j->", large, small))
  sample.gives("f16", 26368, cg.einsum("i,i,i->", large, large, small))
  sample.gives(
    "f64",
    { 1700000001 },
    cg.correlate(cg.array({ 1700000001 }, "i32"), { 1 })
  )
end

function T.test_no_group_of_factors_overflows()
  lu.assertEquals(cg.range(0, 1000, 1, "f32"):prod(), 0)
  for dtype, big in pairs { f32 = 2 ^ 100, f64 = 2 ^ 1000 } do
    local factors = cg.array({ big, 1 / big, -3 }, dtype)
      :repeated { 500, 500, 1 }
    lu.assertEquals(factors:prod(), -3)
    lu.assertEquals(factors:narrow(1, 2, -1):prod(), -3 / big)
    lu.assertEquals(factors:narrow(1, 1, 500):prod(), math.huge)
  end
end

function T.test_facts_of_dtypes()
  lu.assertEquals(
    { cg.finfo("bf16").eps, cg.finfo(cg.ones(1)).bits },
    { 2 ^ -7, 32 }
  )
  lu.assertEquals(
    { cg.iinfo("i8").min, cg.iinfo("u32").max },
    { -128, 2 ^ 32 - 1 }
  )
  for _, name in ipairs { "i64", "u64" } do
    local most = cg.full(1, cg.iinfo(name).max, name)
    cg.verify(most + cg[name](1), cg.full(1, cg.iinfo(name).min, name))
  end
  lu.assertEquals(
    { cg.can_cast("u8", "i16"), cg.can_cast("f64", "f32") },
    { true, false }
  )
  lu.assertEquals(
    { cg.isdtype("u8", "integral"), cg.isdtype("bool", { "numeric", "f32" }) },
    { true, false }
  )
  lu.assertEquals(
    { cg.result_type("u8", cg.i8(1), 3), cg.result_type("i8", 0.5) },
    { "i16", "f32" }
  )
end

function T.test_refusals()
  local a, whole = cg.zeros { 2, 3 }, cg.ones(2, "u8")
  for _, case in ipairs {
    { "subscripts for 2 arrays, but 1", cg.einsum, "ij,jk", a },
    { "the subscripts 'i' for shape 2x3", cg.einsum, "i", a },
    { "label j for extents of both 3 and 2", cg.einsum, "ij,jk", a, a },
    { "label i for extents of both 2 and 3", cg.einsum, "ii", a },
    { "k is not", cg.einsum, "ij->k", a },
    { "i is not", cg.einsum, "ij->ii", a },
    { "takes letters", cg.einsum, "i%", a },
    { "takes letters", cg.einsum, "ij->i->j", a },
    { "needs '...' in the result", cg.einsum, "...j->j", a },
    { "the subscripts must be a string", cg.einsum, a },
    { "cannot sum over extents of 3", cg.tensordot, a, a, 1 },
    { "an extent of 3 along axis 1", cg.cross, a, a, 1 },
    { "upload it with cg.array", cg.outer, a, { 1 } },
    { "weights of 1 to 3 axes", cg.correlate, a[1], a },
    { "cannot fit weights", cg.correlate, a, { 1, 1, 1, 1 }, "valid" },
    { "'softmax' got the axis 3", a.softmax, a, 3 },
    { "but 'out' is u8", a.softmax, a, 2, { out = whole } },
    { "cannot give i32", a.sum, a, { dtype = "i32" } },
    { "but an 'out' of f32", a.sum, a, 1, { dtype = "f64", out = a[1] } },
    { "ddof must be", a.var, a, { ddof = -1 } },
    { "unknown option 'ddof'", a.mean, a, { ddof = 1 } },
    { "takes floats", cg.nextafter, whole, whole },
    { "takes integers", cg.bitwise_left_shift, a, 1 },
    { "negative count", cg.bitwise_right_shift, whole, -1 },
    { "overflows u8", cg.bitwise_left_shift, whole, 8 },
    { "is for floats", cg.finfo, "i8" },
    { "the kind must be", cg.isdtype, a, "float" },
  } do
    support.raises_late(unpack(case))
  end
  raises("is for integers", cg.iinfo, "bool")
end

return T
