-- The kernel language's types and arithmetic.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local support = require "support.common"

local gives, launcher = harness.gives, harness.launcher
local one, f32 = harness.one, harness.f32
local T = support.suite(nil, true)

function T.test_every_dtype_loads_and_stores()
  local copy = cg.kernel("function(a, b, c) b[1] = a[1] b[2] = c end")
  local values = {
    bool = true,
    i8 = -128,
    u8 = 255,
    i16 = -32768,
    u16 = 65535,
    i32 = -2 ^ 31,
    u32 = 2 ^ 32 - 1,
    i64 = -2 ^ 53,
    u64 = 2 ^ 53,
  }
  for _, dtype in ipairs(support.dtypes) do
    local value, out = values[dtype] or -0.375, cg.zeros(2, dtype)
    launcher(copy, 1)(one(value, dtype), out, cg[dtype](value))
    lu.assertEquals(out:totable(), { value, value }, dtype)
  end
end

function T.test_weak_values_take_the_type_that_they_meet()
  local third = f32(1 / 3)
  gives(
    { third, 1 / 3, 1 / 3, 1 / 3, 1 / 3 },
    "f64",
    "return a[1] / 3, b[1] / 3, b[1] * (1 / 3), 1 / 3, c[1] / 3",
    one(1),
    one(1, "i64"),
    one(1, "f64")
  )
  gives(
    { f32(f32(0.1) * 3), 0.1 * 3 },
    "f64",
    "return a[1] * b, 3 * b",
    one(3),
    0.1
  )
  gives(
    { true, false },
    "bool",
    "return a[1] == 0.1, cg.f64(a[1]) == 0.1",
    one(0.1)
  )
end

function T.test_a_weak_integer_never_loses_bits()
  gives(
    { 2 ^ 31, 2 ^ 31, 2 ^ 32 + 2 ^ 31 - 1, 2 ^ 32 - 1, -1, 2 ^ 40, 2 ^ 31 },
    "i64",
    "return a[1] + 1, a[1] + cg.index(), a[1] + (1 << 32), "
      .. "b[1] - 1, b[1] + -1, 1 << (b[1] + 40), a[1] + c",
    one(2 ^ 31 - 1, "i32"),
    one(0, "u32"),
    1
  )
end

function T.test_a_local_joins_what_it_is_assigned()
  local sum = "local s = 0 for i = 1, #a do s = s + a[i] end return s"
  gives({ 2 ^ 24 }, "f64", sum, cg.array { 2 ^ 24, 1, 1 })
  gives({ 2 ^ 24 + 2 }, "f64", sum, cg.array({ 2 ^ 24, 1, 1 }, "f64"))
  gives({ 600 }, "i64", sum, cg.full(3, 200, "u8"))
  gives(
    { 2 ^ 40, 0.1 },
    "f64",
    "local n, x = 1, 0 for _ = 1, a do n = n * 2 x = 0.1 end return n, x",
    40
  )
end

function T.test_plain_arguments_follow_their_use()
  local a = cg.range(1, 4, 1, "f64")
  gives(
    { 3, 1.25 },
    "f64",
    "local function at(k) return a[k + 1] end return at(b * 2), c / 2",
    a,
    1.0,
    2.5
  )
  gives(
    { 2, 2 },
    "i32",
    "return a[math.floor(b * 2)], cg.i32(c)",
    a,
    1.25,
    2.75
  )
  gives(
    { true, false },
    "bool",
    "return a[1] == b, a[1] == c",
    one(2 ^ 24 + 1, "i32"),
    2 ^ 24 + 1,
    2 ^ 24
  )
  gives(
    { 2.5 },
    "f64",
    "local s = 0 for x = 0, a, b do s = s + x end return s",
    1.1,
    0.25
  )
  gives(
    { 4 },
    "f64",
    "local s = 0 for i = 1, b, c do s = s + a[i] end return s",
    a,
    4,
    2
  )
  local kernel = cg.kernel("function(x, k, n) x[n] = k end")
  lu.assertEquals(kernel:ptx(a, 1, 2), kernel:ptx(a, 1.5, 2.0))
  support.raises(
    "argument #3 of 'kernel' must be a whole number, got 2.5",
    kernel:over(1),
    a,
    1,
    2.5
  )
  if support.has_integers then
    support.raises(
      "no f64 is exactly that, so pass cg.i64(n)",
      kernel:over(1),
      a,
      math.maxinteger,
      1
    )
  end
end

function T.test_floats_serve_as_integers_when_whole()
  gives(
    { 2, 6, 3 },
    "i32",
    "return a[b[1]], b[1] | 4, 6 / b[1]",
    cg.range(1, 3),
    one(2)
  )
end

function T.test_narrowing_stores_wrap()
  gives({ 44, 255 }, "u8", "return 300, a[1] - 1", one(0, "u8"))
  gives({ -56 }, "i8", "return a[1]", one(200, "u8"))
  gives({ 5 }, "i32", "return (1 << 60) + 5")
end

-- What the next test's operators give before they wrap, in exact floats.
local function unwrapped(x, y)
  local function shifted(n)
    if math.abs(n) > 32 then return 0 end
    return math.floor(x * 2 ^ n) % 2 ^ 32
  end
  local low = y % 2 ^ 16
  local product = x * low + x * (y - low) % 2 ^ 32
  local quotient = y == 0 and 0 or math.floor(x / y)
  return {
    x + y,
    x - y,
    product,
    quotient,
    y == 0 and 0 or x - quotient * y,
    shifted(y),
    shifted(-y),
    -x,
    math.max(x, y),
  }
end

function T.test_32_bit_operators_on_edge_values()
  for _, edges in ipairs {
    {
      0,
      1,
      -1,
      5,
      -7,
      31,
      32,
      2 ^ 31 - 1,
      -2 ^ 31,
      dtype = "i32",
      least = -2 ^ 31,
    },
    { 0, 1, 5, 31, 33, 2 ^ 31, 2 ^ 32 - 1, dtype = "u32", least = 0 },
  } do
    local a, out =
      cg.array({ support.unpack(edges) }, edges.dtype),
      cg.zeros({ #edges, #edges, 9 }, edges.dtype == "u32" and "i64" or "i32")
    launcher(
      [[function(a, out)
      local i, j = cg.index()
      local x, y = a[i], a[j]
      local results = { x + y, x - y, x * y, y == 0 and 0 or x // y, y == 0 and 0 or x % y,
        x << y, x >> y, -x, math.max(x, y) }
      for k, result in ipairs(results) do out[i][j][k] = result end
    end]],
      { #edges, #edges }
    )(a, out)
    cg.verify(out, function(i, j, k)
      return (unwrapped(edges[i], edges[j])[k] - edges.least) % 2 ^ 32
        + edges.least
    end)
  end
end

function T.test_u64_is_unsigned()
  local big = cg.u64("0xFFFFFFFFFFFFFFF0")
  gives(
    { 15, 0, 4, 7, 60, 0 },
    "u64",
    "return a >> 60, a % 16, a // (1 << 62) + 1, math.min(a, 7), "
      .. "cg.popcount(a), cg.leading_zeros(a)",
    big
  )
  gives(
    { true, true, true, false, true },
    "bool",
    "return a > 1, b < a, a == 0xFFFFFFFFFFFFFFF0, a == b, a > 1e19",
    big,
    cg.i32(-16)
  )
  gives({ 2 ^ 64 }, "f64", "return a", big)
  gives({ true, true }, "bool", "return a > -1, cg.index() - 2 < a", cg.u64(5))
  gives(
    { 3 },
    "i32",
    "for i = 1, a do if i == 3 then return i end end return 0",
    big
  )
end

-- Each of these came out wrong on a GPU, from PTX that was right.
function T.test_what_the_jit_would_get_wrong()
  local chain = "local x = a[1] for _ = 1, 10 do x = %s end return x"
  gives({ 3 * 2 ^ 50 }, "i64", chain:format("x * 31 + x"), one(3, "i64"))
  gives({ 3 * 2 ^ 50 }, "i64", chain:format("x * 29 + x * 3"), one(3, "i64"))
  gives(
    { 5 },
    "i64",
    "return (a[1] * 11 >> 0x9E3779B97F4A7C15) + a[1]",
    one(5, "i64")
  )
  local size = "local x = math.abs(a[1]) "
    .. "return x >= 0, x >= 1e-60, x > -1, (b and x or 1) >= 0, math.max(-1, x) == -1"
  gives({ false, false, false, false, true }, "bool", size, one(0 / 0), true)
end

function T.test_casts()
  gives(
    { 2, -2, 2 ^ 31 - 1, 0, 44, -1, 1, 0x3F800000, 31 },
    "i64",
    [[return cg.i32(a), cg.i64(-a), cg.i32(a * 1e20), cg.u32(-a), cg.u8(300), cg.cast(255, "i8"),
      cg.i32(cg.bool(a)), cg.bitcast(cg.f32(1), "u32"), cg.leading_zeros(cg.i32(1))]],
    2.75
  )
  gives(
    { 2048, 256, -1 },
    "f32",
    [[return cg.f16(a), cg.cast(257, { dtype = "bf16" }), cg.bitcast(0xBFF0000000000000, "f64")]],
    2049
  )
end

function T.test_small_floats_round_once()
  local values = {
    0.1,
    -1 / 3,
    65504,
    1e-7,
    1 + 2 ^ -8,
    1 + 2 ^ -8 + 2 ^ -40,
    1 + 3 * 2 ^ -8,
    1 + 2 ^ -11 + 2 ^ -40,
    1 / 0,
    0 / 0,
  }
  local copy = cg.kernel("function(a, b) local i = cg.index() b[i] = a[i] end")
  for _, from in ipairs { "f32", "f64" } do
    for _, to in ipairs { "f16", "bf16" } do
      local a, out = cg.array(values, from), cg.empty(#values, to)
      launcher(copy, a)(a, out)
      lu.assertTrue(
        cg.verify(
          out,
          cg.array(a:totable(), to),
          { atol = 0, equal_nan = true }
        )
      )
    end
  end
end

function T.test_only_written_f32_products_fuse()
  local x = 1 + 2 ^ -12 -- its square needs one bit more than an f32 has
  local body =
    "local x, y = a[1], b[1] local p = x * x return x * x - y, y - (x * x), p - y, x ^ 2 + -y"
  gives(
    { 2 ^ -24, -2 ^ -24, 0, 2 ^ -24 },
    "f64",
    body,
    one(x),
    one(1 + 2 ^ -11)
  )
  x = 1 + 2 ^ -30
  gives(
    { 0, 2 ^ -60 },
    "f64",
    "return a[1] * a[1] - b, cg.fma(a[1], a[1], -b)",
    one(x, "f64"),
    1 + 2 ^ -29
  )
  lu.assertEquals(cg.fma(x, x, -1 - 2 ^ -29), 2 ^ -60)
end

function T.test_floor_keeps_what_no_integer_holds()
  local body =
    "return math.floor(a[1]), math.ceil(a[2]), a[3] - math.floor(a[3]), math.modf(a[3])"
  gives(
    { 1 / 0, 1e300, 0.25, -2, -0.75 },
    "f64",
    body,
    cg.array({ 1 / 0, 1e300, -2.75 }, "f64")
  )
end

function T.test_the_rest_of_math()
  gives(
    { 2 ^ 24 + 1, 0 },
    "f64",
    "return math.modf(a[1])",
    one(2 ^ 24 + 1, "i32")
  )
  gives(
    { 0.75, 4, 48, 180, math.pi, 3, -4, 0.5 },
    "f64",
    [[local fraction, exponent = math.frexp(a)
    return fraction, exponent, math.ldexp(a, 2), math.deg(math.pi), math.rad(15 * a),
      math.tointeger(a / 4), cg.idiv(-7, cg.i32(a) - 10), cg.rsqrt(a / 3)]],
    12
  )
  lu.assertEquals({ cg.idiv(-7, 2), cg.rsqrt(4) }, { -4, 0.5 })
  support.raises("cg.idiv must be a number, got nil", cg.idiv, 1)
  support.raises("division by zero", cg.idiv, 1, 0)
end

local exp, log = math.exp, math.log

-- Lua's own result, the arguments' range, and CUDA's bounds in f32 and f64.
-- stylua: ignore
local FUNCTIONS = {
  { "math.exp(x)", exp, -80, 80, 2, 1 },
  { "math.log(x)", log, 1e-3, 1e6, 1, 1 },
  { "math.log(x, 2)", function(x) return log(x) / log(2) end, 2, 1e6, 1, 3 },
  { "math.log10(x)", function(x) return log(x) / log(10) end, 2, 1e6, 2, 3 },
  { "math.log(x, 3)", function(x) return log(x) / log(3) end, 2, 1e6, 4, 3 },
  { "math.sin(x)", math.sin, -10, 10, 2, 2 },
  { "math.sin(x)", math.sin, 1e5, 1e18, 2, 2 },
  { "math.cos(x)", math.cos, -1e12, 1e12, 2, 2 },
  { "math.tan(x)", math.tan, -10, 10, 4, 2 },
  { "math.asin(x)", math.asin, -1, 1, 2, 2 },
  { "math.acos(x)", math.acos, -1, 1, 2, 2 },
  { "math.atan(x)", math.atan, -9, 9, 2, 2 },
  { "math.atan(x, -2)", function(x) return math.pi - math.atan(x / 2) end, 0, 9, 3, 3 },
  { "math.sinh(x)", function(x) return (exp(x) - exp(-x)) / 2 end, 1, 20, 3, 4 },
  { "math.cosh(x)", function(x) return (exp(x) + exp(-x)) / 2 end, -20, 20, 2, 3 },
  { "math.tanh(x)", function(x) return 1 - 2 / (exp(2 * x) + 1) end, 1, 9, 2, 3 },
  { "x ^ 2.5", function(x) return x ^ 2.5 end, 0, 1e3, 4, 2 },
  { "math.pow(0.5, x)", function(x) return 0.5 ^ x end, -50, 50, 4, 2 },
  { "math.sqrt(x)", math.sqrt, 0, 1e9, 0.5, 0 },
  { "cg.rsqrt(x)", cg.rsqrt, 1e-9, 1e9, 2, 2 },
}

function T.test_functions_are_as_accurate_as_cuda()
  for _, case in ipairs(FUNCTIONS) do
    local kernel = cg.kernel(
      ("function(a, b) local i = cg.index() local x = a[i] b[i] = %s end"):format(
        case[1]
      )
    )
    for i, dtype in ipairs { "f32", "f64" } do
      local a, out =
        cg.linspace(case[3], case[4], 301, dtype), cg.empty(301, dtype)
      local x, unit = a:totable(), i == 1 and 2 ^ -23 or 2 ^ -52
      launcher(kernel, a)(a, out)
      local ok, report = cg.compare(out, function(k)
        return case[2](x[k])
      end, { rtol = case[4 + i] * unit, atol = 0 })
      lu.assertTrue(
        ok,
        ("%s in %s: %s"):format(case[1], dtype, tostring(report))
      )
    end
  end
end

function T.test_only_the_functions_that_are_called_are_included()
  local ptx = cg.kernel("function(a) a[1] = math.sin(a[1]) end")
    :ptx(one(1, "f64"))
  lu.assertStrContains(ptx, "// sin_f64\n{")
  lu.assertNotStrContains(ptx, "sin_f32")
  lu.assertNotStrContains(ptx, "pow_")
end

return T
