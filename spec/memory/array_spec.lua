-- Constructors, elements and the values that cross between Lua and a device.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local raises = support.raises
local T = {}

function T.test_fields()
  local a = cg.empty({ 2, 3.0, 4 }, { dtype = "i16" })
  lu.assertEquals({ a.dtype, a.size, a.rank, #a }, { "i16", 24, 3, 2 })
  lu.assertEquals(a.shape, { 2, 3, 4 })
  lu.assertEquals(a.strides, { 12, 4, 1 })
  lu.assertEquals(tostring(a.shape), "2x3x4")
  lu.assertIs(a.device, cg.device())
  lu.assertTrue(a.shape == a:copy().shape and a.shape ~= a[1].shape)
  lu.assertFalse(a.shape == { 2, 3, 4 })
  lu.assertTrue(a == a and a ~= a:slice())
  lu.assertEquals(cg.empty(5).dtype, "f32")
  raises("no order", function()
    return a < a
  end)
  raises("no field or method 'shap'", support.get, a, "shap")
  raises("cannot assign", support.set, a, "shape", { 24 })
end

function T.test_every_dtype()
  for _, dtype in ipairs(support.dtypes) do
    local zero, one = 0, 1
    if dtype == "bool" then
      zero, one = false, true
    end
    lu.assertEquals(cg.zeros(3, dtype):totable(), { zero, zero, zero })
    lu.assertEquals(cg.ones(3, dtype):totable(), { one, one, one })
    lu.assertEquals(
      cg.identity(2, dtype):totable(),
      { { one, zero }, { zero, one } }
    )
    lu.assertEquals(
      #cg.array({ one, zero }, dtype):bytes(),
      2 * support.sizes[dtype]
    )
  end
end

function T.test_a_dtype_may_be_an_option_anywhere()
  local module = cg.load_string(support.header .. ".global .b8 bytes[8];")
  for _, call in ipairs {
    { cg.empty, 1 },
    { cg.pinned, 1 },
    { cg.zeros, 1 },
    { cg.ones, 1 },
    { cg.full, 1, 1 },
    { cg.array, { 1 } },
    { cg.from_function, 1, math.abs },
    { cg.from_bytes, "12345678", 1 },
    { cg.identity, 1 },
    { cg.range, 1, 2, 1 },
    { cg.linspace, 0, 1, 2 },
    { cg.random, 1 },
    { cg.normal, 1 },
    { cg.ones(1).astype, cg.ones(1) },
    { module.global, module, "bytes" },
  } do
    local last = #call + 1
    for _, dtype in ipairs { "f64", { dtype = "f64" } } do
      call[last] = dtype
      lu.assertEquals(call[1](support.unpack(call, 2)).dtype, "f64")
    end
    call[last] = { dtype = "f64", order = "C" }
    raises("unknown option 'order'", support.unpack(call))
  end
end

function T.test_an_integer_may_be_a_whole_float_anywhere()
  local a, plan = cg.ones { 4, 4, 4, 4 }, cg.grid(8)
  -- stylua: ignore
  for _, f in ipairs {
    function(n) return cg.zeros { n, 2 } end,
    function(n) return cg.identity(n) end,
    function(n) return cg.linspace(0, 1, n) end,
    function(n) return cg.full(1, n, "i32") end,
    function(n) return cg.u64(n) end,
    function(n) return cg.random(2, { seed = n }) end,
    function(n) return cg.concat({ a, a }, n).shape end,
    function(n) return cg.grid(9, { block = n }) end,
    function(n) return (plan:order("linear", n)) end,
    function(n) return a:get(1, 1, 1, n) end,
    function(n) return a:slice({ 1, n }, n).shape end,
    function(n) return a:permute(n, 1, 2, 3).strides[1] end,
    function(n) return a:reshape({ n, -1 }).shape end,
    function(n) return a:resized(n).shape end,
    function(n) return a:sum({ axis = n }).shape end,
    function(n) return a:take({ n }, 1).shape end,
    function(n) return (a:histogram(n)) end,
  } do
    lu.assertEquals(tostring(f(4.0)), tostring(f(4)))
    raises("4.5", f, 4.5)
  end
end

function T.test_full_with_wide_elements()
  for n = 0, 9 do
    lu.assertEquals(
      cg.full(n, -2, "i64"):bytes(),
      ("\254" .. ("\255"):rep(7)):rep(n)
    )
  end
  cg.verify(cg.full(100003, 0.1, "f64"), 0.1, { atol = 0 })
end

function T.test_integer_limits()
  for dtype, limits in pairs {
    i8 = { -128, 127 },
    u8 = { 0, 255 },
    i16 = { -32768, 32767 },
    u16 = { 0, 65535 },
    i32 = { -2 ^ 31, 2 ^ 31 - 1 },
    u32 = { 0, 2 ^ 32 - 1 },
  } do
    lu.assertEquals(cg.array(limits, dtype):totable(), limits)
    for _, bad in ipairs {
      limits[1] - 1,
      limits[2] + 1,
      0.5,
      0 / 0,
      1 / 0,
      true,
      "1",
    } do
      raises("must be " .. dtype, cg.full, 1, bad, dtype)
    end
  end
  lu.assertEquals(
    cg.array({ -2 ^ 63, 2 ^ 62 }, "i64"):totable(),
    { -2 ^ 63, 2 ^ 62 }
  )
  lu.assertEquals(cg.array({ 2 ^ 63 }, "u64")[1], 2 ^ 63)
  raises("must be i64", cg.array, { 2 ^ 63 }, "i64")
  raises("must be u64", cg.array, { 2 ^ 64 }, "u64")
  raises("must be u64", cg.array, { -1 }, "u64")
  raises("must be bool", cg.array, { 2 }, "bool")
end

function T.test_integers_are_exact_or_raise()
  local most = cg.from_bytes(("\255"):rep(8), 1, "u64")
  raises("exactly 18446744073709551615", most.totable, most)
  lu.assertStrContains(tostring(most), "18446744073709551615")
  local odd = cg.from_bytes("\1\0\0\0\0\0\32\0", 1, "i64")
  if support.has_integers then
    lu.assertEquals(tostring(odd[1]), "9007199254740993")
    lu.assertEquals(cg.array({ odd[1] }, "i64"):bytes(), odd:bytes())
    lu.assertEquals(cg.range(odd[1], odd[1] + 2)[3], odd[1] + 2)
  else
    raises("exactly 9007199254740993", odd.get, odd, 1)
  end
end

local function bits(x, dtype)
  return cg.from_bytes(cg.array({ x }, dtype):bytes(), 1, "u16")[1]
end

function T.test_halves_round_to_nearest_even()
  for _, case in ipairs {
    { 1, 0x3C00 },
    { -2, 0xC000 },
    { 65504, 0x7BFF },
    { 65519, 0x7BFF },
    { 0.1, 0x2E66 },
    { 2 ^ -24, 1 },
    { 2 ^ -25, 0 },
    { 3 * 2 ^ -25, 2 },
    { 2 ^ -14 - 2 ^ -26, 0x400 },
    { 1 + 2 ^ -11, 0x3C00 },
    { 1 + 2 ^ -11 + 2 ^ -40, 0x3C01 },
    { 2 - 2 ^ -12, 0x4000 },
    { 1 / 0, 0x7C00 },
    { -1 / math.huge, 0x8000 },
  } do
    lu.assertEquals(bits(case[1], "f16"), case[2], tostring(case[1]))
  end
  lu.assertEquals(bits(1 + 3 * 2 ^ -8, "bf16"), 0x3F82)
  lu.assertEquals(bits(-math.pi, "bf16"), 0xC049)
  raises("must be f16", cg.array, { 65520 }, "f16")
  raises("must be bf16", cg.array, { 1e300 }, "bf16")
  raises("must be f32", cg.array, { 1e39 })
end

function T.test_every_half_survives_a_round_trip()
  local all = cg.range(0, 65535, 1, "u16"):bytes()
  for _, dtype in ipairs { "f16", "bf16" } do
    local halves = cg.from_bytes(all, nil, dtype)
    cg.verify(
      cg.array(halves:totable(), dtype),
      halves,
      { atol = 0, equal_nan = true }
    )
  end
end

function T.test_bad_shapes()
  for words, shape in pairs {
    ["got 383.87"] = { 2, 383.87 },
    ["got -1"] = -1,
    ["got '3'"] = "3",
    ["got nan"] = { 0 / 0 },
    ["the key 9"] = { 1, 1, 1, 1, 1, 1, 1, 1, 1 },
    ["the key 'dtype'"] = { 2, dtype = "f64" },
    ["a nil among"] = { 2, nil, 2 },
    ["limit of 2^53"] = { 2 ^ 40, 0, 2 ^ 40 },
  } do
    raises(words, cg.zeros, shape)
  end
  raises("got nil", cg.zeros)
  raises("a shape is one list", cg.zeros, 2, 3)
  raises("got 'float'", cg.zeros, 2, "float")
  raises("unknown option 'type'", cg.zeros, 2, { type = "f32" })
  raises("too many arguments", cg.zeros, 2, "f32", "gpu")
end

function T.test_bad_tables()
  local cycle = {}
  cycle[1] = cycle
  for words, data in pairs {
    ["item at [2] must be a table of 2"] = { { 1, 2 }, { 3 } },
    ["item at [1][2] must be f32"] = { { 1, "2" } },
    ["got a table"] = { 1, { 2 } },
    ["the key 0"] = { [0] = 1, 2 },
    ["the key 9"] = { 1, [9] = 2 },
    ["the key 'dtype'"] = { 1, dtype = "i32" },
    ["deeper than the limit"] = cycle,
    ["must be nested tables"] = "12",
  } do
    raises(words, cg.array, data)
  end
end

function T.test_rank_0_and_rank_8()
  local scalar = cg.array(2.5)
  lu.assertEquals({ scalar.rank, scalar.size, scalar:get() }, { 0, 1, 2.5 })
  scalar:set(4)
  lu.assertEquals(scalar:totable(), 4)
  raises("rank 0", function()
    return #scalar
  end)
  raises("rank 0", support.get, scalar, 1)
  local a = cg.range(1, 256):reshape { 2, 2, 2, 2, 2, 2, 2, 2 }
  lu.assertEquals(cg.array(a:totable()):get(2, 1, 1, 1, 1, 1, 1, 2), 130)
end

function T.test_empty_arrays()
  local a = cg.zeros { 0, 3 }
  a:copy_from(cg.ones { 0, 3 }):copy_from({}):fill(1)
  lu.assertEquals({ a:totable(), a:bytes(), a:copy().size }, { {}, "", 0 })
  lu.assertEquals(a:transpose():totable(), { {}, {}, {} })
  lu.assertEquals(cg.array({ {}, {} }).shape, { 2, 0 })
  lu.assertEquals(cg.identity(0).shape, { 0, 0 })
  raises("no elements", support.get, a, 1)
end

function T.test_from_function()
  local a = cg.from_function({ 2, 3 }, function(i, j)
    return 10 * i + j
  end, "u8")
  lu.assertEquals(a:totable(), { { 11, 12, 13 }, { 21, 22, 23 } })
  raises("item at [1] must be f32", cg.from_function, 2, function() end)
  raises("must be a function", cg.from_function, 2, 1)
end

function T.test_from_bytes()
  lu.assertEquals(
    cg.from_bytes("\1\0\2\1", { 2, 1 }, "u16"):totable(),
    { { 1 }, { 258 } }
  )
  raises("takes 8 bytes, but the string has 4", cg.from_bytes, "1234", 2)
  raises("the string has 5", cg.from_bytes, "12345")
  raises("must be a string", cg.from_bytes, 1234, 1)
end

function T.test_range_and_linspace()
  lu.assertEquals(
    { cg.range(1, 3.0).dtype, cg.range(1, 2, 0.5).dtype },
    { "i64", "f32" }
  )
  lu.assertEquals(cg.range(10, 1, -4):totable(), { 10, 6, 2 })
  lu.assertEquals(cg.range(2, 1):totable(), {})
  lu.assertEquals(cg.range(0, 0.3, 0.1, "f64"):totable(), { 0, 0.1, 0.2, 0.3 })
  lu.assertEquals(cg.range(0, 0.29, 0.1).size, 3)
  lu.assertEquals(cg.linspace(1, 2, 5):totable(), { 1, 1.25, 1.5, 1.75, 2 })
  lu.assertEquals(cg.linspace(0.1, 0.7, 7, "f64")[7], 0.7)
  lu.assertEquals(cg.linspace(3, 9, 1):totable(), { 3 })
  raises("cannot be 0", cg.range, 1, 2, 0)
  raises("finite number", cg.range, 1, 1 / 0)
  raises("limit of 2^53", cg.range, 1, 1e300)
  raises("element 2 must be u8", cg.range, 255, 256, 1, "u8")
  raises("got 2.5", cg.linspace, 0, 1, 2.5)
end

function T.test_indexing()
  local a = cg.zeros({ 3, 2 }, "i32")
  a[1][2] = 5
  a:set(2, 1, 6)
  a[3] = { 7, 8 }
  lu.assertEquals({ a:get(1, 2), a[2.0][1] }, { 5, 6 })
  a[2] = a[3]
  a[3] = 9
  local rows = {}
  for row in a:rows() do
    rows[#rows + 1] = row:totable()
  end
  lu.assertEquals(rows, { { 0, 5 }, { 7, 8 }, { 9, 9 } })
  for _, i in ipairs { 0, 4, -1, 1.5, true } do
    raises("from 1 to 3", support.get, a, i)
    raises("from 1 to 3", support.set, a, i, 1)
  end
  raises("index 2 must be a whole number from 1 to 2, got 3", a.get, a, 1, 3)
  raises("takes 2 indices, got 1", a.get, a, 1)
  raises("takes 2 indices, got 1", a.set, a, 1, 2)
  raises("write ':'", a.rows)
  lu.assertEquals(a:totable(), rows)
end

function T.test_typed_scalars_are_elements()
  local most, ones = cg.u64 "0xffffffffffffffff", ("\255"):rep(8)
  local a = cg.zeros({ 2, 3 }, "u64")
  a[1][1] = most
  a:set(1, 2, most)
  a[2] = { most, 0, 0 }
  a:transpose()[3]:fill(most)
  lu.assertEquals(a:bytes(), ones:rep(4) .. ("\0"):rep(8) .. ones)
  lu.assertEquals(cg.array(most, "u64"):bytes(), ones)
  lu.assertTrue(cg.verify(cg.full(2, most, "u64"), most))
  local odd = cg.zeros({ 3, 3, 3 }, "u64"):slice({ 1, 3, 2 }, nil, { 1, 3, 2 })
  lu.assertEquals(
    odd:fill(cg.u64 "0xfffffffffffffffe"):bytes(),
    ("\254" .. ones:sub(2)):rep(12)
  )
  for _, dtype in ipairs(support.dtypes) do
    local view = cg.zeros({ 3, 3, 3 }, dtype)
      :slice({ 1, 3, 2 }, nil, { 1, 3, 2 })
    for _, one in ipairs { cg.f64(1), cg.u8(1), cg.f16(1), cg[dtype](1) } do
      lu.assertEquals(
        view:fill(0):fill(one):bytes(),
        cg.ones(12, dtype):bytes()
      )
    end
  end
  lu.assertEquals(cg.full(1, cg.f32(0.1), "f64")[1], cg.full(1, 0.1)[1])
  raises("got cg.f32(1.5)", a.fill, a, cg.f32(1.5))
  raises("got cg.i8(-1)", cg.array, { cg.i8(-1) }, "u8")
  raises("got cg.bool(true)", cg.full, 1, cg.bool(true))
  raises("got cg.null", a.fill, a, cg.null)
end

return T
