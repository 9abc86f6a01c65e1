-- Element-wise operations, copies and cg.elementwise.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local at, holds, raises, unpack =
  sample.at, sample.holds, support.raises, support.unpack
local T = {}

-- stylua: ignore
local REFERENCE = {
  { "add", 2, function(a, b) return a + b end },
  { "mul", 2, function(a, b) return a * b end },
  { "minimum", 2, math.min },
  { "maximum", 2, math.max },
  { "abs", 1, math.abs },
  { "less", 2, function(a, b) return a < b end },
  { "not_equal", 2, function(a, b) return a ~= b end },
  { "logical_and", 2, function(a, b) return a ~= 0 and b ~= 0 end },
  { "where", 3, function(c, a, b) return c ~= 0 and a or b end },
  { "clip", 3, function(x, a, b) return math.min(math.max(x, a), b) end },
  { "fma", 3, function(a, b, c) return a * b + c end },
}

T.test_against_lua = sample.property(110, function(r, seed)
  local name, count, f = unpack(REFERENCE[seed % #REFERENCE + 1])
  local shape, samples, args = r:shape(), {}, {}
  for i = 1, count do
    samples[i] = i > 1 and r.draw(5) == 1 and r.draw(9)
      or r:array(i == 1 and shape or r:part_of(shape), r:dtype())
    args[i] = type(samples[i]) == "number" and samples[i] or samples[i].array
  end
  local function want(index)
    local values = {}
    for i, s in ipairs(samples) do
      values[i] = at(s, index)
    end
    return f(unpack(values))
  end
  local got = cg[name](unpack(args))
  holds(got, shape, got.dtype, want)
  if seed % 3 > 0 then return end
  local out, whole = r:view(shape, got.dtype)
  args[count + 1] = { out = out }
  lu.assertIs(cg[name](unpack(args)), out)
  holds(out, shape, got.dtype, want)
  out:fill(1)
  cg.verify(whole, 1)
end)

T.test_copies_fills_and_casts = sample.property(60, function(r)
  local shape, dtype = r:shape(), r:dtype()
  local s, to, whole = r:array(r:part_of(shape), dtype, 0), r:view(shape, dtype)
  holds(to:copy_from(s.array), shape, dtype, s)
  holds(to:copy(), shape, dtype, s)
  local other = r:dtype()
  holds(to:astype(other), shape, other, s)
  cg.verify(to:fill(0), 0)
  to:fill(1)
  cg.verify(whole, 1)
end)

T.test_overlaps_give_the_result_out_of_place = sample.property(40, function(r)
  local n, dtype =
    r:choose { 2, 5, 40, 70 }, r:choose { "f32", "i32", "u8", "f64" }
  local s = r:array({ n + 3, n + 3 }, dtype, 0)
  local function part()
    local i, j = r.draw(4), r.draw(4)
    local rows = r.draw(4) == 1 and { i + n - 1, i, -1 } or { i, i + n - 1 }
    local view = s.array:slice(rows, { j, j + n - 1 })
    return r.draw(3) == 1 and view:transpose() or view
  end
  local out, a = part(), part()
  local b = r:choose { out, a, part(), out[1], out:slice({}, { 1, 1 }) }
  local x, y =
    a:totable(), cg.empty({ n, n }, dtype):copy_from(b:totable()):totable()
  cg.verify(cg.add(a, b, { out = out }), function(i, j)
    return x[i][j] + y[i][j]
  end)
  x = a:totable()
  cg.verify(out:copy_from(a), x)
end)

T.test_joining_and_resizing = sample.property(20, function(r)
  local shape, list, parts, dtype = r:shape(1, 2000), {}, {}, r:dtype()
  local axis, length = r.draw(#shape), 0
  for i = 1, r.draw(3) do
    local own = { unpack(shape) }
    own[axis] = r.draw(4) - 1
    parts[i] = r:array(own, dtype)
    list[i], length = parts[i].array, length + own[axis]
  end
  shape[axis] = length
  holds(cg.concat(list, axis), shape, dtype, function(index)
    for _, part in ipairs(parts) do
      if index[axis] <= part.shape[axis] then return at(part, index) end
      index[axis] = index[axis] - part.shape[axis]
    end
  end)
  local first, size = parts[1], { unpack(parts[1].shape) }
  size[1] = r.draw(size[1] + 3) - 1
  holds(first.array:resized(size[1]), size, dtype, function(index)
    return index[1] <= first.shape[1] and at(first, index) or 0
  end)
end)

local blend = cg.elementwise(function(a, b, k)
  return a < b and a * k or b - a
end)

T.test_elementwise_against_lua = sample.property(25, function(r)
  local shape = r:shape()
  local a, b =
    r:array(shape, r:choose { "f32", "f64", "f16" }),
    r:array(r:part_of(shape), "i8")
  holds(blend(a.array, b.array, 3), shape, a.dtype, function(index)
    local x, y = at(a, index), at(b, index)
    return x < y and x * 3 or y - x
  end)
end)

T.test_transposes_of_odd_sizes = sample.property(8, function(r)
  local shape, dtype =
    { r:choose { 20, 70, 131 }, r:choose { 257, 313, 320 } },
    r:choose { "f32", "f64" }
  local a, b = r:array({ shape[2], shape[1] }, dtype), r:array(shape, dtype)
  local out = cg.empty({ shape[1], shape[2] + 3 }, dtype):slice({}, { 2, -3 })
  holds(
    cg.sub(a.array:copy():transpose(), b.array, { out = out }),
    shape,
    dtype,
    function(index)
      return at(a, { index[2], index[1] }) - at(b, index)
    end
  )
end)

T.test_operands_that_are_all_transposed = sample.property(8, function(r)
  local shape = { r:choose { 20, 70 }, r:choose { 40, 257, 320 } }
  local a, b =
    r:array(shape, r:choose { "f32", "f16", "u8" }),
    r:array(shape, r:choose { "f32", "i16" })
  local function turned(s)
    return s.array:transpose():copy():transpose()
  end
  local got = r:somehow(function(x, y)
    return cg.fma(x, 3, y)
  end, turned(a), turned(b))
  holds(got, shape, got.dtype, function(i)
    return 3 * at(a, i) + at(b, i)
  end)
  holds(cg.less(turned(a), turned(b)), shape, "bool", function(i)
    return at(a, i) < at(b, i)
  end)
end)

function T.test_a_failure_among_transposed_operands_is_reported_alone()
  local a, b = cg.ones({ 70, 70 }, "i32"), cg.ones({ 70, 70 }, "i32")
  b:set(5, 9, 0)
  local was = cg.checking(true)
  for _, divide in ipairs {
    cg.idiv,
    cg.elementwise "function(x, y) return x // y end",
    cg.fuse(function(x, y)
      return -cg.idiv(x, y)
    end),
  } do
    local message =
      support.raises_late("zero", divide, a:transpose(), b:transpose())
    lu.assertNotStrContains(message, "nothing wrote")
  end
  cg.checking(was)
end

function T.test_operators()
  local a = cg.array { 1, 4, -7 }
  lu.assertEquals((-a + 2 * a - a / 2):totable(), { 0.5, 2, -3.5 })
  lu.assertEquals(
    { (a ^ 2):totable(), (a % 3):totable() },
    { { 1, 16, 49 }, { 1, 1, 2 } }
  )
  lu.assertEquals(cg.idiv(a, 2):totable(), { 0, 2, -4 })
  lu.assertEquals(
    { cg.idiv(7, 2), cg.fma(2, 3, 4), cg.rsqrt(4) },
    { 3, 10, 0.5 }
  )
  lu.assertEquals((a * cg.f64(0.1)):totable(), { 0.1, 4 * 0.1, -7 * 0.1 })
  raises("cg.less", function()
    return a < a
  end)
  local newer = support.has_integers
    and load("local a = ...; return a // 2, a & 6 | 1, a ~ ~a")
  if not newer then return end
  local quotient, masked, ones = newer(a:astype("i32"))
  lu.assertEquals(
    cg.concat({ quotient, masked, ones }):totable(),
    { 0, 2, -4, 1, 5, 1, -1, -1, -1 }
  )
end

function T.test_promotion()
  local function of(dtype)
    return cg.ones(1, dtype)
  end
  for i, case in ipairs {
    { of "u8" + of "i8", "i16" },
    { of "u64" + of "i64", "f64" },
    { of "f16" + of "f32", "f32" },
    { of "i64" + of "f32", "f32" },
    { of "i64" + of "f64", "f64" },
    { of "i64" / of "i64", "f32" },
    { of "u8" + 1, "u8" },
    { of "i32" * 2.0, "i32" },
    { of "f16" * 0.5, "f16" },
    { of "i64" * 0.5, "f32" },
  } do
    lu.assertEquals(case[1].dtype, case[2], "case " .. i)
  end
end

function T.test_a_kept_recipe_takes_new_arrays_and_numbers()
  local a = cg.range(1, 12, 1, "i32")
  for round = 1, 2 do
    for first = 1, 5 do
      local part = a:slice { first, first + 7 }
      lu.assertEquals(
        { (part + part)[8], (part + a:slice { 1, 8 })[8] },
        { 2 * first + 14, first + 15 }
      )
      for _, k in ipairs { round, -round, 0, 0.5 * first } do
        lu.assertEquals((part * k)[1], first * k)
      end
    end
  end
  for n = 1, 600 do -- more than are kept
    lu.assertEquals((cg.ones(n) + n)[n], n + 1)
  end
end

function T.test_a_kept_recipe_goes_by_the_whole_of_a_string()
  local a = cg.ones(1)
  lu.assertEquals(a:astype("i32").dtype, "i32")
  for _, name in ipairs { "i32\0", "i32" .. (" "):rep(30), "i3" } do
    raises("a dtype must be one of", a.astype, a, name)
  end
  raises("a string that is too long", a.astype, a, ("i32"):rep(2000))
end

function T.test_views_that_are_not_aligned()
  for _, n in ipairs { 10, 5000 } do
    local a = cg.range(1, n, 1, "f32")
    for first = 1, 5 do
      local rest = a:slice { first, n }
      cg.verify(rest + rest, function(i)
        return 2 * (first + i - 1)
      end, { atol = 0 })
    end
    local rest = a:slice { 2, n }
    cg.add(rest, rest, { out = rest })
    lu.assertEquals({ a[1], a[2], a[n] }, { 1, 4, 2 * n })
  end
end

function T.test_more_rows_than_a_grid_has_blocks_along_y_or_z()
  local n = 65537
  local a = cg.range(1, 4 * n, 1, "i32"):reshape { n, 2, 2 }
  local last = 4 * n
  local function ends(got)
    return { got[1]:totable(), got[n]:totable() }
  end
  lu.assertEquals(ends(a:permute(1, 3, 2) + a[1]), {
    { { 2, 5 }, { 5, 8 } },
    { { last - 2, last + 1 }, { last + 1, last + 4 } },
  })
  lu.assertEquals(ends(a:sum(2)), { { 4, 6 }, { 2 * last - 4, 2 * last - 2 } })
  lu.assertEquals(ends(a:cumsum(2)), {
    { { 1, 2 }, { 4, 6 } },
    { { last - 3, last - 2 }, { 2 * last - 4, 2 * last - 2 } },
  })
  lu.assertEquals(ends(cg.matmul(a, cg.identity(2, "i32"))), ends(a))
end

function T.test_long_sequences_are_as_the_short_ones()
  local n = 2 ^ 20 + 1
  local halves = cg.linspace(-0.3, 0.3, 10 * 2 ^ 17 + 1):slice { 1, -1, 2 ^ 17 }
  cg.verify(
    halves,
    cg.linspace(-0.3, 0.3, 11):totable(),
    { rtol = 0, atol = 1e-19 }
  )
  lu.assertEquals(
    cg.range(0, n / 10, 0.1):slice({ 1, 999 }):bytes(),
    cg.range(0, 99.8, 0.1):bytes()
  )
  local far = cg.range(2 ^ 60, 2 ^ 60 - 2 ^ 22, -3) - 2 ^ 60
  lu.assertEquals({ far[1], far[2], far[#far] }, { 0, -3, 1 - 2 ^ 22 })
  raises("element 32768 must be i16", cg.range, 1, n, 1, "i16")
end

function T.test_copies_keep_every_bit()
  for _, dtype in ipairs { "f16", "bf16", "f32", "f64", "bool" } do
    local nan = ("\129"):rep(support.sizes[dtype] - 1):gsub(".$", "\255")
      .. "\255"
    lu.assertEquals(
      cg.from_bytes(nan:rep(4), 4, dtype):slice({ 1, -1, 2 }):copy():bytes(),
      nan:rep(2)
    )
  end
end

function T.test_copies_run_where_their_arrays_are()
  local a, row = cg.array { { 1, 2 }, { 3, 4 } }, cg.array({ 7, 8 }, "u8")
  local far = a:to("cpu")
  far:slice({}, 1):fill(0)
  lu.assertEquals(far:transpose():copy():totable(), { { 0, 0 }, { 2, 4 } })
  lu.assertEquals(far:copy_from(row):totable(), { { 7, 8 }, { 7, 8 } })
  lu.assertIs(cg.ones(1).device, a.device)
  if far.device ~= a.device then raises("on another device", cg.add, a, far) end
end

function T.test_elementwise_types()
  local bytes = cg.array({ 200, 100 }, "u8")
  local function gives(dtype, want, expression, k, options)
    local source = "function(a%s) return %s end"
    local f =
      cg.elementwise(source:format(k and ", k" or "", expression), options)
    sample.gives(dtype, want, f(unpack { bytes, k }))
  end
  gives("i32", { 400, 200 }, "a + a")
  gives("u8", { 144, 200 }, "a + a", nil, { dtype = "u8" })
  gives("f32", { 100, 50 }, "a * k", 0.5)
  gives("i64", { 1, 0 }, "a > 150 and 1 or 0")
  gives(
    "bool",
    { true, false },
    "k and a > LIMIT",
    true,
    { env = { LIMIT = 150 } }
  )
  local shift = "local ONE = 1; return function(a, n) return a >> n + ONE end"
  sample.gives("i32", { 50, 25 }, cg.elementwise(shift)(bytes, 1))
end

function T.test_whole_numbers_keep_integers_exact()
  local a, digit =
    cg.array({ 123456789 }, "i32"),
    cg.elementwise "function(a, n) return a % n end"
  lu.assertEquals(digit(a, 10, { out = a:copy() }):totable(), { 9 })
  lu.assertEquals(digit(a:astype("i64") * 1000 + 7, 10.0):totable(), { 7 })
  local mixed = cg.elementwise "function(x, a, n) return x + a % n end"
  lu.assertEquals(
    { mixed(cg.ones(1), a, 10)[1], mixed(cg.ones(1, "f64"), a, 10)[1] },
    { 10, 10 }
  )
  lu.assertEquals(cg.elementwise(math.sqrt)(cg.full(1, 9))[1], 3)
end

function T.test_dtypes_go_by_out_but_not_by_order()
  local function joined(x, y, z)
    return cg.concat({ cg.ones(1, x), cg.ones(1, y), cg.ones(1, z) }).dtype
  end
  lu.assertEquals({
    joined("f16", "i32", "f32"),
    joined("i8", "u8", "f16"),
    joined("f16", "i8", "u8"),
  }, { "f32", "f16", "f16" })
  local a, b = cg.array({ 2048, 60000 }, "f16"), cg.array({ 1, 60000 }, "f16")
  lu.assertEquals(
    { (a + b):totable(), cg.add(a, b, { out = cg.empty(2) }):totable() },
    { { 2048, math.huge }, { 2049, 120000 } }
  )
end

function T.test_a_time_limit_spares_copies()
  support.using("cpu", function()
    local a = cg.ones { 300, 300 }
    cg.device():time_limit(1e-9)
    local ok, sum = pcall(function()
      return a:transpose():copy():get(300, 300)
    end)
    cg.device():time_limit(0)
    lu.assertEquals({ ok, sum }, { true, 1 })
  end)
end

function T.test_a_failure_leaves_the_operands_alone()
  local values, divisors = { 8, 6, 4, 2 }, cg.array({ 2, 2, 0, 2 }, "i32")
  local a = cg.array(values, "i32")
  local function fails(words, f, ...)
    support.raises_late(words, f, ...)
    lu.assertEquals(a:totable(), values)
  end
  fails("integer division by zero", cg.idiv, a, divisors, { out = a })
  fails("integer division by zero", cg.mod, a, 0, { out = a })
  fails("negative power", cg.pow, a, divisors - 1, { out = a })
  fails("negative power", cg.pow, a, -1, { out = a })
  fails(
    "too small",
    cg.elementwise "function(x) assert(x > 2, 'too small') return x * 2 end",
    a,
    { out = a }
  )
  fails(
    "index 8 is out of range for a table",
    cg.elementwise "function(x) return ({ 1, 2, 3, 4, 5, 6 })[x] end",
    a
  )
  fails("i32 (a whole number", cg.add, a, 2 ^ 31, { out = a })
  fails(
    "gives f32, which 'out' of i32 cannot hold",
    cg.add,
    a,
    0.5,
    { out = a }
  )
  lu.assertEquals(
    cg.idiv(a, divisors + 1, { out = a }):totable(),
    { 2, 2, 4, 0 }
  )
end

function T.test_refusals()
  local a, freed = cg.ones { 2, 3 }, cg.ones(1)
  freed:free()
  raises("cannot broadcast shapes 2x3 and 4", cg.add, a, cg.ones(4))
  raises("gives shape 2x3, but 'out' has shape 3", cg.add, a, a, { out = a[1] })
  raises("#2 of 'add' must be an array or a number, got nil", cg.add, a)
  raises("upload it with cg.array", cg.mul, a, { 1, 2, 3 })
  raises("was freed", cg.mul, a, freed)
  raises("option 'out' of 'neg' must be an array", cg.neg, a, { out = 1 })
  raises("unknown option 'into'", cg.neg, a, { into = a })
  raises("options must be a table", cg.neg, a, a)
  raises("too many arguments", cg.neg, a, {}, 1)
  raises("needs an array", cg.add, 1, 2)
  raises("not defined for bool", cg.neg, cg.less(a, 1))
  raises("takes integers or booleans", cg.band, a, 1)
  raises("takes a dtype", a.astype, a)
  raises(
    "past the limit",
    cg.add,
    cg.empty { 0, 2 ^ 40, 1 },
    cg.empty { 0, 1, 2 ^ 40 }
  )
  raises(
    "cannot join shapes 2x3 and 3x2 along axis 1",
    cg.concat,
    { a, a:transpose() }
  )
  raises("cannot join shapes 2x3 and 3", cg.concat, { a, a[1] }, 2)
  raises("item 2 of the list", cg.concat, { a, nil, a })
  raises("one array or more, got a table; it is empty", cg.concat, {})
  raises("got the axis 3", cg.concat, { a }, 3)
  raises("count of rows", a.resized, a, -1)
  raises(
    "'blend' takes 3 arguments, got 1",
    cg.elementwise "local function blend(a, b, c) end return blend",
    a
  )
  raises(
    "must return one number",
    cg.elementwise "function(a) return a, a end",
    a
  )
  raises(
    "sees only elements",
    cg.elementwise,
    "function(a) return cg.index() end"
  )
  raises("must be a function", cg.elementwise, 3)
  raises(
    "write math.fmod",
    cg.elementwise,
    "function(a) return cg.fmod(a, 2) end"
  )
  local many = {}
  for i = 1, 17 do
    many[i] = a
  end
  local last = cg.elementwise "function(...) return select(-1, ...) end"
  cg.verify(last(unpack(many, 1, 16)), 1)
  raises("at most 16 operands", last, unpack(many))
end

return T
