-- The math library: its errors, its exact results, and its special cases.
-- SAMPLES=n tries more cases against mpmath, which $PYTHON or python3 must have.
local cg = require "cudagrid"
local errors = require "math.errors"
local exact = require "support.exact"
local lu = require "luaunit"
local share = require "support.share"
local shell = require "support.shell"
local support = require "support.common"

local T = support.suite(nil, false)
local INF, NAN = math.huge, 0 / 0
local MINUS_ZERO = -1 / INF
local FORMATS = {
  f32 = { digits = 24, least = -149, most = 127 },
  f64 = { digits = 53, least = -1074, most = 1023 },
}

local function two_to(k)
  return exact.ldexp(1, k)
end

local function spell(x)
  return x ~= x and "nan" or ("%.17g"):format(x)
end

-- Each row is x, perhaps y, and the result, which must match to its sign.
local function check(expression, dtype, rows)
  local xs, ys, wanted = {}, {}, {}
  for i, row in ipairs(rows) do
    xs[i], ys[i], wanted[i] = row[1], row[2], row[#row]
  end
  local got =
    errors.apply(expression, cg.array(xs, dtype), cg.array(ys, dtype)):totable()
  for i, want in ipairs(cg.array(wanted, dtype):totable()) do
    local case = ("%s in %s at %s, %s"):format(
      expression,
      dtype,
      spell(xs[i]),
      spell(ys[i])
    )
    lu.assertEquals(spell(got[i]), spell(want), case)
  end
end

local function check_both(expression, rows)
  check(expression, "f32", rows)
  check(expression, "f64", rows)
end

function T.test_errors_in_f32_against_f64()
  local stride = support.on_gpu() and 1 or 131071
  for _, f in ipairs(errors.FUNCTIONS) do
    if not f.binary then
      local worst, x = errors.sweep(f[2], stride)
      lu.assertTrue(
        worst > 0.49 and worst <= f.f32,
        ("%s(%.9g): %g"):format(f[1], x, worst)
      )
    end
  end
end

function T.test_errors_against_mpmath()
  local _, status = shell.run(shell.python .. " -c 'import mpmath'")
  lu.skipIf(status ~= 0 and not os.getenv("PYTHON"), "needs mpmath")
  local all, chosen = errors.FUNCTIONS, {}
  for i = share.first(#all), #all, share.step do
    chosen[#chosen + 1] = all[i]
  end
  local cases = errors.cases(tonumber(os.getenv("SAMPLES")) or 300, chosen)
  for dtype, by_name in pairs(cases) do
    for _, f in ipairs(chosen) do
      local worst, x, y = errors.against(by_name[f[1]], f[2], dtype)
      local case = ("%s(%.17g, %.17g) in %s: %g"):format(
        f[1],
        x,
        y,
        dtype,
        worst
      )
      lu.assertTrue(worst <= f[dtype], case)
    end
  end
end

function T.test_both_devices_give_the_same_bits_in_f64()
  support.needs_gpu()
  cg.seed(1)
  local n = 2 ^ 16
  local any = cg.from_bytes(cg.random(n, "u64"):bytes(), n, "f64")
  local xs = cg.concat { any, cg.normal(n, "f64"), cg.normal(n, "f64") * 100 }
  local ys = xs:take(cg.random(xs.size):argsort())
  for _, f in ipairs(errors.FUNCTIONS) do
    -- The sign and the payload of a NaN mean nothing.
    local expression = ("(function(v) return v == v and v or 0.25 end)(%s)"):format(
      f[2]
    )
    local function bits()
      return errors
        .apply(expression, xs:to(cg.device()), ys:to(cg.device()))
        :bytes()
    end
    lu.assertTrue(bits() == support.using("cpu", bits), f[1])
  end
end

function T.test_powers_of_two_and_their_logarithms_are_exact()
  for dtype, format in pairs(FORMATS) do
    local powers, logarithms = {}, {}
    for k = format.least, format.most do
      powers[#powers + 1] = { 2, k, two_to(k) }
      powers[#powers + 1] = { 0.25, -k / 2, two_to(k) }
      logarithms[#logarithms + 1] = { two_to(k), 2, k }
    end
    check("x ^ y", dtype, powers)
    check("math.log(x, 2)", dtype, logarithms)
    check("math.log(x, y)", dtype, logarithms)
  end
end

-- Calls f(a, a^2, a^3, ...) for odd a, with the powers that the format holds.
local function each_base(format, f)
  local draw = support.generator(format.digits)
  for i = 1, 600 do
    local bits = i % math.floor(format.digits / 2) + 1
    local base = i <= 100 and 2 * i + 1 or 2 * draw(2 ^ bits) + 1
    local powers = { base + 0.0 }
    while powers[#powers] * base < 2 ^ format.digits do
      powers[#powers + 1] = powers[#powers] * base
    end
    f(powers)
  end
end

function T.test_whole_and_fractional_powers_are_exact()
  for dtype, format in pairs(FORMATS) do
    local rows, logarithms = {}, {}
    each_base(format, function(powers)
      for n, power in ipairs(powers) do
        rows[#rows + 1] = { -powers[1], n, n % 2 == 1 and -power or power }
        -- The base is a^root, scaled to give results up to both ends of the range.
        for _, root in ipairs { 1, 2, 4, 8 } do
          local reach = math.max(n, root)
          local lowest = math.ceil(format.least / reach)
          local highest = math.floor((format.most - format.digits) / reach)
          for _, k in ipairs(powers[root] and { lowest, -3, 0, highest } or {}) do
            local x, result =
              powers[root] * two_to(k * root), power * two_to(k * n)
            rows[#rows + 1] = { x, n / root, result }
            logarithms[#logarithms + 1] = { result, x, n / root }
          end
        end
      end
    end)
    check("x ^ y", dtype, rows)
    check("math.log(x, y)", dtype, logarithms)
  end
end

function T.test_logarithms_of_powers_of_ten_are_exact()
  for dtype, most in pairs { f32 = 10, f64 = 22 } do
    local logarithms, powers = {}, {}
    for k = 0, most do
      local power = tonumber("1e" .. k)
      logarithms[k + 1], powers[k + 1] = { power, 10, k }, { 10, k, power }
    end
    check("math.log10(x)", dtype, logarithms)
    check("math.log(x, 10)", dtype, logarithms)
    check("math.log(x, y)", dtype, logarithms)
    check("x ^ y", dtype, powers)
  end
end

function T.test_the_hypotenuse_of_a_whole_triangle_is_exact()
  for dtype, format in pairs(FORMATS) do
    local rows, draw = {}, support.generator(5)
    for i = 1, 3000 do
      local m = 1 + draw(2 ^ 11 - 1) * 2 ^ (format.digits == 53 and 15 or 0)
      -- Nearly equal legs leave the least room for error.
      local n = i % 2 == 0 and draw(m - 1) or math.floor(m * 0.4142)
      local scale =
        two_to(format.least + draw(format.most - format.digits - format.least))
      local a, b, c =
        (m * m - n * n) * scale, 2 * m * n * scale, (m * m + n * n) * scale
      rows[#rows + 1], rows[#rows + 2] = { a, -b, c }, { b, a, c }
    end
    check("cg.hypot(x, y)", dtype, rows)
  end
end

function T.test_exact_results_of_operations()
  for _, dtype in ipairs { "u8", "i32", "i64", "f16", "bf16", "f32", "f64" } do
    local function list(...)
      return cg.array({ ... }, dtype)
    end
    lu.assertEquals(cg.log2(list(8, 64)):totable(), { 3, 6 })
    lu.assertEquals(cg.log10(list(1, 10, 100)):totable(), { 0, 1, 2 })
    lu.assertEquals(cg.hypot(list(3, 20), list(4, 21)):totable(), { 5, 29 })
    lu.assertEquals((list(4, 9, 25) ^ 1.5):totable(), { 8, 27, 125 })
    lu.assertEquals(cg.pow(0.5, list(1, 11)):totable(), { 0.5, 1 / 2048 })
  end
end

function T.test_powers_of_integers_that_no_float_holds_are_exact()
  local n = cg.range(9743, 55107, 14, "i64")
  for _, times in ipairs { 1, 2, 3 } do
    local got = cg.pow(n ^ 4, times / 4, { out = cg.empty(n.shape, "f64") })
    lu.assertEquals(got:totable(), (n ^ times):totable())
  end
end

function T.test_a_function_has_luas_results_where_those_are_exact()
  local function round_trip(i)
    return math.floor(2 ^ i) + math.floor(math.log(2 ^ i) / math.log(2) + 0.5)
  end
  local got = cg.zeros({ 3, 52 }, "i64")
  cg.kernel(function(out)
    local i = cg.index()
    out[1][i], out[2][i] = round_trip(i), math.floor(math.log(2 ^ i, 2))
    out[3][i] = cg.table(math.log(243, 3), i)[5] -- This needs a constant.
  end):over(52)(got)
  for i = 1, 52 do
    lu.assertEquals(
      { got[1][i], got[2][i], got[3][i] },
      { round_trip(i), i, i }
    )
  end
end

-- stylua: ignore
local AT_ZERO_AND_INFINITY = { -- These are the results at 0, -0, inf and -inf.
  ["math.exp(x)"] = { 1, 1, INF, 0 },
  ["cg.expm1(x)"] = { 0, MINUS_ZERO, INF, -1 },
  ["math.log(x)"] = { -INF, -INF, INF, NAN },
  ["math.log(x, 2)"] = { -INF, -INF, INF, NAN },
  ["math.log(x, 3)"] = { -INF, -INF, INF, NAN },
  ["math.log10(x)"] = { -INF, -INF, INF, NAN },
  ["cg.log1p(x)"] = { 0, MINUS_ZERO, INF, NAN },
  ["math.sin(x)"] = { 0, MINUS_ZERO, NAN, NAN },
  ["math.cos(x)"] = { 1, 1, NAN, NAN },
  ["math.tan(x)"] = { 0, MINUS_ZERO, NAN, NAN },
  ["math.asin(x)"] = { 0, MINUS_ZERO, NAN, NAN },
  ["math.acos(x)"] = { math.pi / 2, math.pi / 2, NAN, NAN },
  ["math.atan(x)"] = { 0, MINUS_ZERO, math.pi / 2, -math.pi / 2 },
  ["math.sinh(x)"] = { 0, MINUS_ZERO, INF, -INF },
  ["math.cosh(x)"] = { 1, 1, INF, INF },
  ["math.tanh(x)"] = { 0, MINUS_ZERO, 1, -1 },
  ["cg.erf(x)"] = { 0, MINUS_ZERO, 1, -1 },
  ["(math.frexp(x))"] = { 0, MINUS_ZERO, INF, -INF },
  ["math.ldexp(x, 5000)"] = { 0, MINUS_ZERO, INF, -INF },
  ["math.ldexp(x, -5000)"] = { 0, MINUS_ZERO, INF, -INF },
}

function T.test_zeros_infinities_and_nan()
  for expression, results in pairs(AT_ZERO_AND_INFINITY) do
    local rows = { { NAN, NAN } }
    for i, x in ipairs { 0, MINUS_ZERO, INF, -INF } do
      rows[1 + i] = { x, results[i] }
    end
    check_both(expression, rows)
  end
end

function T.test_the_ends_of_domains_and_ranges()
  check_both("math.log(x)", { { 1, 0 }, { -1, NAN }, { -1e-40, NAN } })
  check_both("cg.log1p(x)", { { -1, -INF }, { -1.5, NAN } })
  check_both(
    "math.asin(x)",
    { { 1, math.pi / 2 }, { -1, -math.pi / 2 }, { 1.001, NAN } }
  )
  check_both("math.acos(x)", { { 1, 0 }, { -1, math.pi }, { -1.001, NAN } })
  for _, x in ipairs { 800, 1e9, 1e30 } do
    check_both("math.exp(x)", { { x, INF }, { -x, 0 } })
    check_both("cg.expm1(x)", { { x, INF }, { -x, -1 } })
    check_both("math.sinh(x) + math.cosh(-x)", { { x, INF } })
    check_both("math.tanh(x) + cg.erf(x)", { { x, 2 }, { -x, -2 } })
  end
  for dtype, format in pairs(FORMATS) do
    local tiny = two_to(format.least)
    for name in ("sin tan asin atan sinh tanh"):gmatch("%S+") do
      check(
        "math." .. name .. "(x)",
        dtype,
        { { tiny, tiny }, { -3 * tiny, -3 * tiny } }
      )
    end
    check("cg.expm1(x) + cg.log1p(x)", dtype, { { tiny, 2 * tiny } })
  end
end

-- Scripts take math.acos of a cosine, or the root of cosh(x) ^ 2 - 1.
function T.test_no_result_leaves_its_functions_range()
  for dtype in pairs(FORMATS) do
    local near_zero = cg.exp(cg.linspace(-25, -2, 20000, dtype))
    lu.assertEquals(cg.cosh(near_zero):min(), 1)
    lu.assertEquals(cg.cos(near_zero):max(), 1)
    lu.assertEquals(cg.sin(near_zero + math.pi / 2):max(), 1)
    local far = cg.linspace(3, 30, 20000, dtype)
    lu.assertEquals({ cg.tanh(far):max(), cg.erf(far):max() }, { 1, 1 })
  end
end

-- The system's C library follows Annex F, and every result here is exact or a multiple
-- of pi / 4.
function T.test_special_pairs_give_what_c_gives()
  local specials = { 0, MINUS_ZERO, 1, -1, INF, -INF, NAN }
  local others = { 0.25, -0.25, 2.5, -2.5, 3, -3, 4, -4, 2 ^ 100, -2 ^ 100 }
  local atan2 = math.atan2 or math.atan
  local rows = { pow = {}, atan2 = {}, fmod = {}, hypot = {} }
  local function add(x, y)
    x, y = x * 1.0, y * 1.0
    local a, b = math.abs(x), math.abs(y)
    local is_plain = a > 0 and a < INF and b > 0 and b < INF
    table.insert(rows.fmod, { x, y, math.fmod(x, y) })
    if not (is_plain and y == -1 and a ~= 1) then
      table.insert(rows.pow, { x, y, x ^ y })
    end
    if not is_plain or a == b then
      table.insert(rows.atan2, { x, y, atan2(x, y) })
    end
    if not is_plain then
      table.insert(
        rows.hypot,
        { x, y, (a == INF or b == INF) and INF or a + b }
      )
    end
  end
  for _, x in ipairs(specials) do
    for _, y in ipairs(specials) do
      add(x, y)
    end
    for _, y in ipairs(others) do
      add(x, y)
      add(y, x)
    end
  end
  check_both("x ^ y", rows.pow)
  check_both("math.atan(x, y)", rows.atan2)
  check_both("math.fmod(x, y)", rows.fmod)
  check_both("cg.hypot(x, y)", rows.hypot)
  check_both(
    "x ^ y",
    { { -8, 0.5, NAN }, { 2, 1e4, INF }, { -2, -10001, MINUS_ZERO } }
  )
end

function T.test_frexp_and_ldexp_over_the_whole_range()
  for dtype, format in pairs(FORMATS) do
    local fractions, exponents, scaled = {}, { { 0, 0 }, { INF, 0 } }, {}
    for k = format.least + 2, format.most + 1 do
      local x = -3 * two_to(k - 2)
      table.insert(fractions, { x, -0.75 })
      table.insert(exponents, { x, k })
      table.insert(scaled, { x, 2 - k, -3 })
      table.insert(
        scaled,
        { x, format.most + 1 - k, -3 * two_to(format.most - 1) }
      )
      table.insert(scaled, { x, format.most + 2 - k, -INF })
      table.insert(
        scaled,
        { x, format.least + 1 - k, -2 * two_to(format.least) }
      ) -- a tie
    end
    check("(math.frexp(x))", dtype, fractions)
    check(
      "cg.cast(select(2, math.frexp(x)), '" .. dtype .. "')",
      dtype,
      exponents
    )
    check("math.ldexp(x, cg.i32(y))", dtype, scaled)
  end
  check_both(
    "math.ldexp(x, cg.i64(y))",
    { { 1, 2 ^ 40, INF }, { 1, -2 ^ 32, 0 } }
  )
  check_both("math.ldexp(x, cg.u64(y))", { { 1, 2 ^ 63, INF }, { 1, 3, 8 } })
end

function T.test_an_exponent_from_math_floor_need_not_fit_an_integer()
  check_both(
    "math.ldexp(x, math.floor(y))",
    { { 1, 2.5, 4 }, { 1, -INF, 0 }, { 1, 1e30, INF } }
  )
end

function T.test_both_results_of_frexp_come_from_one_float()
  local bytes, out = cg.range(1, 255, 1, "u8"), cg.empty(255)
  cg.kernel([[function(a, o)
    local i = cg.index()
    o[i] = math.ldexp(math.frexp(a[i] / 49 * 49))
  end]]):over(out)(bytes, out)
  lu.assertEquals(out:totable(), bytes:totable())
end

function T.test_a_constant_in_a_logarithm_is_not_rounded_to_f32()
  for _, dtype in ipairs { "f32", "u8" } do
    for expression, want in pairs {
      ["math.log(x, 1.0001)"] = math.log(3) / math.log(1.0001),
      ["math.log(x, 1e50)"] = math.log(3) / math.log(1e50),
      ["math.log(1e-60, x)"] = math.log(1e-60) / math.log(3),
      ["math.log(3486784401, x)"] = 20,
    } do
      local got = errors.apply(expression, cg.array({ 3 }, dtype))
      lu.assertEquals(got[1], cg.array({ want }, "f32")[1], expression)
    end
  end
end

local function ptx_of(body, dtype)
  local a = cg.zeros(4, dtype)
  return cg.kernel(("function(a) local x = a[1] %s a[2] = x end"):format(body))
    :ptx(a)
end

function T.test_f32_needs_no_f64_and_nothing_needs_local_memory()
  for _, f in ipairs(errors.FUNCTIONS) do
    local body = "local y = a[3] x = " .. f[2]
    lu.assertNil(ptx_of(body, "f32"):match("[^\n]*%.f64[^\n]*"), f[1])
    lu.assertNotStrContains(ptx_of(body, "f64"), ".local")
  end
end

-- NVIDIA promises 2 units from the rounded result, which is 2.5 from the true one.
function T.test_rough_exp2_is_one_instruction_within_its_bound()
  -- The sweep takes the expression's value in f64 as the truth, so there it is 2 ^ x,
  -- with 0 in place of what would be subnormal in f32.
  local expression =
    "x.dtype == 'f32' and cg.rough_exp2(x) or x < -126 and 0 or 2 ^ x"
  local worst, x = errors.sweep(expression, support.on_gpu() and 1 or 131071)
  lu.assertTrue(worst > 0.49 and worst <= 2.5, ("%.9g: %g"):format(x, worst))
  check(
    "cg.rough_exp2(x)",
    "f64",
    { { 3, 8 }, { -127, 0 }, { -INF, 0 }, { 128, INF } }
  )
  local opcodes = {}
  for opcode in
    ptx_of("x = cg.rough_exp2(x)", "f32"):gmatch("\n%s+(%a[%w.]*)%.f32 ")
  do
    if not opcode:find("global") then opcodes[#opcodes + 1] = opcode end
  end
  lu.assertEquals(opcodes, { "ex2.approx.ftz" })
end

function T.test_ten_sines_share_one_copy()
  local function copies(body)
    return select(2, ptx_of(body, "f32"):gsub("%$two_over_pi;", ""))
  end
  local ten = ("x = math.sin(x) "):rep(10)
  lu.assertEquals(copies("x = math.sin(x)"), 1)
  lu.assertEquals(copies(ten), 1)
  lu.assertEquals(copies("for _ = 1, #a do " .. ten .. " end"), 1)
  lu.assertEquals(copies("for _ = 1, #a do x = math.sin(x) end"), 1)
end

function T.test_a_function_in_place_gives_the_bits_of_one_that_is_called()
  for dtype in pairs(FORMATS) do
    local xs = cg.linspace(-0.99, 300000, 50, dtype)
    for _, f in ipairs(errors.FUNCTIONS) do
      local function run(count)
        local source = "function(a, b) local i = cg.index() for k = 1, %d do "
          .. "local x, y = a[i] / k, a[51 - i] b[k][i] = %s end end"
        local out = cg.zeros({ count, 50 }, dtype)
        cg.kernel(source:format(count, f[2])):over(xs)(xs, out)
        return out[1]:bytes()
      end
      lu.assertEquals(run(1), run(3), f[1])
    end
  end
end

return T
