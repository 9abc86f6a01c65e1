-- Integer elements in a kernel compute as Lua's integers do, in 32 bits where those suffice.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local support = require "support.common"

local gives, launcher = harness.gives, harness.launcher
local one, f32 = harness.one, harness.f32
local T = support.suite(nil, true)

local NANOSECONDS = cg.i64("1700000000000000005")

function T.test_integer_data_with_a_weak_float_has_luas_value()
  local body = "return math.floor(a[1] / 10)"
  for _, dtype in ipairs { "i32", "u32", "i64", "u64" } do
    gives({ 170000009 }, "i64", body, one(1700000099, dtype))
    for _, out in ipairs { "f32", "f64", "i32" } do
      gives({ 5 }, out, "return a[1] - b", one(1700000005, dtype), 1700000000)
    end
    local n = 2 ^ 24 + 1
    gives(
      { n * 0.1, n / 3, math.sqrt(n), n * n, n + 0.5, n % 2.5 },
      "f64",
      "local n = a[1] return n * 0.1, n / b, math.sqrt(n), n ^ 2, n + 0.5, n % 2.5",
      one(n, dtype),
      cg[dtype](3)
    )
  end
end

function T.test_a_weak_float_is_rounded_when_it_meets_an_f32()
  gives(
    { f32(f32((2 ^ 24 + 1) * 0.1) * 3), 0x3FC00000 },
    "f64",
    'return a[1] * 0.1 * b[1], cg.bitcast(c[1] / 2, "u32")',
    one(2 ^ 24 + 1, "i32"),
    one(3),
    one(3, "i32")
  )
end

function T.test_integer_data_is_compared_exactly_with_an_f32()
  local body = "return a == b, a < b, a <= b, b < a"
  for _, case in ipairs {
    { cg.i32(2 ^ 24 + 1), 2 ^ 24, { false, false, false, true } },
    { cg.i32(2 ^ 31 - 1), 2 ^ 31, { false, true, true, false } },
    { cg.i32(-2 ^ 31), -2 ^ 31, { true, false, true, false } },
    { cg.u32(2 ^ 32 - 1), 2 ^ 32, { false, true, true, false } },
    { cg.i64(-2 ^ 40 - 1), -2 ^ 40, { false, true, true, false } },
    { cg.u64("0xFFFFFFFFFFFFFFFF"), 2 ^ 64, { false, true, true, false } },
    { cg.u8(7), 0 / 0, { false, false, false, false } },
  } do
    gives(case[3], "bool", body, case[1], cg.f32(case[2]))
  end
end

function T.test_only_an_atomic_sum_in_an_f32_array_drops_subnormals()
  local body = "for _ = 1, 1000 do cg.atomic_add(a, 1, b[1]) end return a[1]"
  gives({ 0 }, "f64", body, one(0), one(2 ^ -140))
  gives({ 1000 * 2 ^ -1060 }, "f64", body, one(0, "f64"), one(2 ^ -1060, "f64"))
end

function T.test_a_whole_argument_keeps_the_digits_of_long_data()
  local body = "return a - b, (a - b) * c, a % d, math.max(a, b) - b"
  local epoch = support.has_integers and math.floor(1.7e18) or 1.7e18
  gives({ 5, 2.5, 5, 5 }, "f64", body, NANOSECONDS, epoch, 0.5, 1000)
  -- One kernel serves whole numbers and fractions in turn, and products do not wrap.
  local out = cg.zeros(2, "f64")
  local launch = launcher("function(o, x, n) o[1] = x - n end", 1)
  for _, n in ipairs { 2, 0.25, 3, 2 ^ 70 } do
    launch(out, cg.i64(10), n)
    lu.assertEquals(out[1], 10 - n)
  end
  gives({ 1.7e21 }, "f64", "return a * b", NANOSECONDS, 1000)
end

function T.test_a_remainder_keeps_its_arguments_whole()
  local body =
    "local h = 0 for i = 1, #a do h = (h * b + a[i]) % c end return h"
  local bytes = cg.array({ 200, 100, 50, 25, 12, 6 }, "u8")
  gives({ 54580257 }, "f64", body, bytes, 911382323, 972663749)
  gives(
    { true },
    "bool",
    "return a * b % c == 261262",
    cg.i64(1700000001),
    1000000007,
    1000003
  )
end

function T.test_an_argument_does_not_wrap_a_u64()
  local body = "return math.max(a - b, 0), math.abs(a - b), math.min(a, -b)"
  gives({ 0, 2, -7 }, "f64", body, cg.u64(5), 7)
  local late = cg.u64("1700000000000000005")
  gives({ 5, -5, 5 }, "f64", "return a - b, b - a, -b + a", late, 1.7e18)
end

function T.test_a_sum_stays_exact_until_it_becomes_a_mean()
  local sum = "local s = 0 for i = 1, #a do s = s + a[i] end "
  for _, mean in ipairs {
    "s = s / #a",
    "if #a > 0 then s = s / #a end",
    "local function scale() s = s / cg.f32(#a) end scale()",
  } do
    gives(
      { 60001 },
      "f32",
      sum .. mean .. " return s",
      cg.full(2048, 60001, "u16")
    )
  end
  gives(
    { 3, 1 },
    "i64",
    sum .. "local rest = s - (1 << 53) s = s / #a return rest, s > 1 and 1 or 0",
    cg.array({ 2 ^ 53, 1, 2 }, "i64")
  )
  -- A goto may pass over the statement that makes it a float.
  local skips =
    "local s = a[1] if b then goto done end s = s / 2 ::done:: return s"
  gives({ 7 }, "f64", skips, one(7, "i32"), true)
  gives({ 3.5 }, "f64", skips, one(7, "i32"), false)
end

function T.test_signed_and_small_integers_compute_in_64_bits()
  local sum = "local s = 0 for i = 1, #a do s = s + a[i] end return s"
  gives({ 4e9 }, "i64", sum, cg.full(2, 2e9, "i32"))
  gives({ 74e9 }, "f64", sum, cg.full(37, 2e9, "i32"))
  gives({ 12884901891 }, "i64", "return a[1] << 32 | a[1]", one(3, "i32"))
  gives(
    { 2 ^ 31, 2 ^ 31, 2 ^ 31, 2 ^ 32 - 1, 65535 ^ 2, 255 * 2 ^ 24, -2 ^ 31 },
    "i64",
    "return -a, math.abs(a), a // b, b >> 32, c * c, d << 24, (a + a) // 2",
    cg.i32(-2 ^ 31),
    cg.i32(-1),
    cg.u16(65535),
    cg.u8(255)
  )
  gives({ true }, "bool", "return a + 1 > a", cg.i32(2 ^ 31 - 1))
end

function T.test_tables_and_shuffles_keep_64_bits()
  gives(
    { 6e9, 6e9 },
    "i64",
    [[local t, pair = cg.table(4, 0), { x = 0 }
    for i = 1, #a do t[b] = t[b] + a[i] pair = { x = pair.x + a[i] } end
    return t[b], pair.x]],
    cg.full(3, 2e9, "i32"),
    2
  )
  local out = cg.zeros(32, "i64")
  launcher(
    [[function(a, out)
    local x = a[cg.index()]
    for _, lanes in ipairs { 16, 8, 4, 2, 1 } do x = x + cg.shuffle_xor(x, lanes) end
    out[cg.index()] = x
  end]],
    32,
    { block = 32 }
  )(cg.full(32, -2e9, "i32"), out)
  cg.verify(out, -64e9)
end

function T.test_widths_stay_where_bits_are_counted()
  gives(
    { 32, 0, 30, -2, 2 ^ 32 - 2 },
    "i64",
    [[return cg.popcount(a), cg.leading_zeros(a - 1), cg.leading_zeros(b + 1),
      cg.i32(c + c), cg.u32(0) - 2]],
    cg.i32(-1),
    cg.u8(1),
    cg.i32(2 ^ 31 - 1)
  )
  local ints, bytes = one(7, "i32"), one(7, "u8")
  for source, dtypes in pairs {
    ["x + 1"] = "i32 i32",
    ["x * x"] = "i32 i32",
    ["x / 2"] = "f32 f32",
    ["x * k"] = "i32 i32",
    ["x / k"] = "f32 f32",
  } do
    local f = cg.elementwise("function(x, k) return " .. source .. " end")
    lu.assertEquals(f(ints, 2).dtype .. " " .. f(bytes, 2).dtype, dtypes)
  end
end

function T.test_elementwise_keeps_the_digits_of_long_data()
  local since = cg.elementwise(function(t, epoch, scale)
    return (t - epoch) * scale
  end)
  local times = one(NANOSECONDS, "i64")
  for _, scale in ipairs { 0.5, one(0.5), one(0.5, "f64") } do
    lu.assertEquals(since(times, 1.7e18, scale)[1], 2.5)
  end
end

function T.test_a_whole_number_in_elementwise_has_the_type_that_it_needs()
  local function result(source, ...)
    return cg.elementwise("function(x, a, b) return " .. source .. " end")(...)[1]
  end
  local function yields(want, source, ...)
    lu.assertEquals(result(source, ...), want, source)
  end
  yields(1e20, "a * (b * b) + x", one(1, "i64"), one(1, "f64"), 1e10)
  yields(2.5, "(x + a - b) / 2", one(5, "u8"), 1.7e9, 1.7e9)
  yields(31, "cg.leading_zeros(x | a) * b", one(1, "u8"), 1, one(1, "i8"))
  yields(f32(1.7e18), "math.min(x, a)", one(NANOSECONDS, "i64"), math.huge, 0)
  yields(-294967296, "x * a", one(2e9, "i32"), cg.i32(2), false)
  support.raises(
    "gave 4000000000, which overflows i32",
    result,
    "x * a",
    one(2e9, "i32"),
    2,
    0
  )
end

function T.test_a_wider_out_gets_the_unrounded_result()
  local function into(dtype, shape, f, ...)
    local out = cg.zeros(shape, dtype)
    local args = { ... }
    args[#args + 1] = { out = out }
    f(support.unpack(args))
    return out:reshape(-1)[1]
  end
  local square = cg.elementwise("function(x) return x * x end")
  local third = cg.elementwise("function(x) return x / 3 end")
  local sum =
    cg.reduction { combine = "function(a, b) return a + b end", identity = 0 }
  lu.assertEquals(into("i64", 1, square, one(1e5, "i32")), 1e10)
  lu.assertEquals(into("f64", 1, third, one(1e9 + 1, "i64")), (1e9 + 1) / 3)
  lu.assertEquals(into("f64", {}, sum, cg.array { 2 ^ 24, 1 }), 2 ^ 24 + 1)
end

function T.test_a_local_that_also_holds_floats_loses_no_digits()
  gives(
    { 2.5 },
    "f64",
    "local t = a t = t - 1700000000000000000 t = t / 2 return t",
    NANOSECONDS
  )
  gives(
    { 1.7e18, 1.7e18 },
    "f64",
    "return b and a or 0 / 0, math.max(a, 0.5)",
    NANOSECONDS,
    true
  )
  local least = [[function(a, out)
    local best = math.huge
    for i = 1, #a do if a[i] < best then best = a[i] end end
    out[1] = best
  end]]
  local out = cg.zeros(1, "i64")
  launcher(least, 1)(cg.array({ 2 ^ 53 - 1, 2 ^ 60 }, "i64"), out)
  lu.assertEquals(out[1], 2 ^ 53 - 1)
  for _, source in ipairs {
    least,
    "function(a, out) out[1] = math.min(a[1], math.huge) end",
    "function(a, out) out[1] = #a > 0 and a[1] or 0.0 end",
  } do
    for _, dtype in ipairs { "i64", "u64" } do
      support.raises(
        "no float is exactly 1700000000000000005",
        launcher(source, 1),
        one(NANOSECONDS, dtype),
        out
      )
    end
  end
end

-- The kernel's lines without those that only find an address.
local function code_of(body, from, to)
  local source = "function(a, b, out, k) local i = cg.index() %s end"
  local a = cg.zeros(4, from)
  return cg.kernel(source:format(body), { unchecked = true, block = 32 })
    :ptx(a, a, cg.zeros(4, to), 2.5)
    :gsub("mul%.wide%.%w+ [^\n]*, [1248];\n%s*add%.s64[^\n]*", "")
    :gsub("add%.s64 (%%d%d+),[^\n]*\n[^\n]*%[%1[^\n]*", "")
end

local SHORT_TO_F32 = {
  "out[i] = a[i] / 255",
  "out[i] = 0.299 * a[i] + 0.587 * b[i] - k",
  "out[i] = math.sqrt((a[i] - b[i]) ^ 2 + a[i] * a[i] / k)",
  "out[i] = math.min(math.exp(a[i] * -0.01) * out[i], 0.5)",
  "local s = 0 for j = 1, #a do s = s + a[j] * k end out[i] = s",
  "local s = 0 for j = 1, #a do s = s + a[j] end out[i] = s / #a",
  "local t = { 0.25, 0.5 } out[i] = i > 1 and t[1] * a[i] or t[2] * b[i]",
  "out[i] = (a[i] - i) * 0.5 * (b[i] * i / 255)",
  "local s = 0 for j = 1, #a do s = s + a[j] end s = s / #a out[i] = s",
  "local v = a[i] / 3 out[i] = v + cg.shuffle_xor(v, 1)",
}

function T.test_short_data_on_its_way_to_f32_needs_no_f64()
  for _, body in ipairs(SHORT_TO_F32) do
    lu.assertNotStrContains(code_of(body, "u8", "f32"), "f64", false, body)
    lu.assertNotStrContains(code_of(body, "i8", "f16"), "f64", false, body)
  end
  lu.assertNotStrContains(code_of("out[i] = a[i] / k", "u16", "f32"), "f64")
  local scale = cg.kernel("function(a, out, k) out[1] = (a[1] - k) / k end")
  lu.assertNotStrContains(scale:ptx(one(1, "u8"), one(1), cg.i32(9)), "f64")
end

function T.test_short_data_has_luas_value_anywhere_else()
  local x, body =
    90, "return a[1] * 0.7, math.floor(a[1] * 0.7), a[1] * 0.7 // 1"
  lu.assertEquals({ math.floor(x * 0.7), f32(x * f32(0.7)) }, { 62, 63 })
  gives({ x * 0.7, 62, 62 }, "f64", body, one(x, "u8"))
  gives({ 63, 62, 62 }, "f32", body, one(x, "u8"))
  gives({ true }, "bool", "return a[1] * 0.7 < 63", one(x, "u8"))
  local out = cg.zeros(1)
  local shift = launcher("function(o, x, a, b) o[1] = x[1] + a - b end", 1)
  for _, n in ipairs { 10, 1.7e9, 0.5 } do
    shift(out, one(3, "u8"), n, n)
    lu.assertEquals(out[1], 3)
  end
  -- Bytes that are put together are no longer short.
  gives(
    { 5, 2.5 },
    "f32",
    "local t = a << 16 | b return t - c, t / 2 - c / 2",
    cg.u16(25939),
    cg.u16(61701),
    1700000000
  )
end

function T.test_i32_data_takes_32_bit_instructions_where_those_will_do()
  for _, body in ipairs {
    "out[i] = a[i] * b[i] + 7 - a[i]",
    "out[i] = a[i] >> 8 & 255 | b[i] << 8",
    "out[i] = math.max(math.abs(a[i]) % 10, b[i] // 8)",
    "out[i] = a[i] // b[i] + a[i] % b[i]",
    "local s = 0 for j = 1, #a do s = s * 31 + a[j] end out[i] = s",
    "local m = a[1] for j = 2, #a do m = math.min(m, a[j]) end out[i] = m",
    "out[i] = a[i] + 1 > b[i] and 1 or a[i] - 1 < 7 and 2 or 3",
    "local s = 0 for k = a[i], b[i] - 1 do s = s + a[k] end out[i] = s",
    "local n = a[i] while n > 0 do n = b[n] end out[i] = n",
    "local n = a[i] while n > 1 do n = n // 2 end out[i] = n",
    "local h = a[i] while h < b[i] do h = cg.i32(h * 3 + 1) end out[i] = h",
    "local t = { a[1], a[2] } t[b[i]] = a[i] out[i] = t[b[1]]",
    "local x = a[i] + b[i] out[i] = x + cg.shuffle_down(x, 1)",
  } do
    local code = code_of(body, "i32", "i32")
    for opcode in
      ("mul.lo div rem shr shl min max setp.%w+ sub selp"):gmatch("%S+")
    do
      lu.assertNil(code:match(" " .. opcode .. "%.[sub]64[^\n]*"), body)
    end
    lu.assertNil(code:match("cvt%.u32%.u64"), body)
    lu.assertTrue(select(2, code:gsub("shfl", "")) <= 1, body)
  end
end

return T
