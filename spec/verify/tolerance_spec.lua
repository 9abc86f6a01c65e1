-- The default tolerance of cg.verify: honest rounding passes, and a wrong element
-- fails whatever lies around it. The references are plain Lua.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local T = {}
local TERMS, INF, NAN = 4096, 1 / 0, 0 / 0
local draw

function T.setUp()
  draw = support.generator(20261229)
end

local function uniform()
  return (draw(2 ^ 24) - 0.5) / 2 ^ 24
end

local function normal()
  return math.sqrt(-2 * math.log(uniform())) * math.cos(2 * math.pi * uniform())
end

-- The nearest f32 to a number of ordinary size.
local function single(x)
  local split = x * (2 ^ 29 + 1)
  return split - (split - x)
end

local list = support.list

-- The report, which must be the same for an array and for a table as `want`.
local function judge(got, want, shape, dtype)
  got = cg.array(got, dtype or "f32"):reshape(shape or #got)
  want = cg.array(want, "f64"):reshape(got.shape)
  local _, report = cg.compare(got, want)
  lu.assertEquals(select(2, cg.compare(got, want:totable())), report)
  return report
end

local function passes(name, ...)
  local report = judge(...)
  lu.assertEquals(report.count, 0, name .. ": " .. tostring(report))
end

-- Changes the elements at some places, all of which must then be found.
local function finds(name, want, places, change, shape, dtype)
  local got = list(#want, function(i)
    return want[i]
  end)
  for _, i in ipairs(places) do
    got[i] = change(want[i])
  end
  lu.assertEquals(judge(got, want, shape, dtype).count, #places, name)
end

local function times(factor)
  return function(x)
    return factor * x
  end
end

local function plus(amount)
  return function(x)
    return x + amount
  end
end

local function places(n, chosen)
  local found = {}
  for i = 1, n do
    if not chosen or chosen(i) then found[#found + 1] = i end
  end
  return found
end

-- An n by n product, summed in order in f32, in order in f64, and backwards in f64.
local function product(n, entry)
  local function vector()
    return list(TERMS, function()
      return single(entry())
    end)
  end
  local rows, columns, rough, fine, want =
    list(n, vector), list(n, vector), {}, {}, {}
  for _, a in ipairs(rows) do
    for _, b in ipairs(columns) do
      local s, forwards, backwards = 0, 0, 0
      for k = 1, TERMS do
        s, forwards = single(s + a[k] * b[k]), forwards + a[k] * b[k]
        backwards = backwards + a[TERMS + 1 - k] * b[TERMS + 1 - k]
      end
      rough[#rough + 1], fine[#fine + 1], want[#want + 1] =
        s, forwards, backwards
    end
  end
  return rough, fine, want
end

function T.test_products_pass_in_every_dtype_and_shape()
  for name, entry in pairs { cancelling = normal, positive = uniform } do
    T.setUp()
    local rough, fine, want = product(32, entry)
    for _, shape in ipairs {
      { 32, 32 },
      { 1, 1024 },
      { 1024, 1 },
      { 8, 16, 8 },
      { 512, 2 },
    } do
      for _, dtype in ipairs { "f32", "f16", "bf16" } do
        passes(name .. dtype, rough, want, shape, dtype)
      end
      passes(name, fine, want, shape, "f64")
    end
    for first = 1, #want, 16 do
      local got = { support.unpack(rough, first, first + 15) }
      passes(name, got, { support.unpack(want, first, first + 15) }, { 4, 4 })
    end
    finds(name, want, { 1, 500, 1024 }, plus(0.05), { 32, 32 })
  end
end

-- Sums of 4096 terms with mean 0, with the errors that they have in f32.
local function cancelling(rows, columns, scale)
  local got, want = {}, {}
  for i = 1, rows do
    for j = 1, columns do
      local x, s = normal(), scale(i, j)
      got[#got + 1], want[#want + 1] = s * (x + 1e-6 * normal()), s * x
    end
  end
  return got, want
end

function T.test_scaled_and_sparse_products_pass()
  local n = 150
  local wide = list(2 * n, function()
    return 10 ^ (16 * uniform() - 8)
  end)
  -- stylua: ignore
  for _, case in ipairs {
    { "rows", function(i) return wide[i] end },
    { "columns", function(_, j) return wide[j] end },
    { "both", function(i, j) return wide[i] * wide[n + j] end },
    { "geometric rows", function(i) return 2 ^ (i - 75) end },
    { "a huge row", function(i) return i == 9 and 1e6 or 1 end },
    { "a tiny column", function(_, j) return j == 9 and 1e-6 or 1 end },
    { "triangular", function(i, j) return i <= j and 1 or 0 end },
    { "sparse", function() return draw(50) == 1 and 1 or 0 end },
    { "huge", function() return 5e37 end },
    { "tiny", function() return 1e-37 end },
  } do
    local got, want = cancelling(n, n, case[2])
    passes(case[1], got, want, { n, n })
  end
end

function T.test_f64_passes_at_the_ends_of_its_range()
  for _, scale in ipairs { 3e307, 1e-300 } do
    local want = list(2000, function()
      return scale * normal()
    end)
    local got = list(#want, function(i)
      return want[i] + scale * 1e-14 * normal()
    end)
    passes(tostring(scale), got, want, nil, "f64")
    finds(tostring(scale), want, { 1, 700 }, times(-1), nil, "f64")
  end
end

function T.test_running_sums_of_a_random_walk_pass()
  for _, n in ipairs { 100, 4096, 4096, 4096, 4096, 20000 } do
    local got, want = {}, {}
    for i = 1, n do
      local step = single(normal())
      got[i], want[i] =
        single((got[i - 1] or 0) + step), (want[i - 1] or 0) + step
    end
    passes("walk", got, want)
    finds("walk", want, { 3, n }, plus(0.1))
  end
end

function T.test_smooth_functions_pass_through_their_zeros()
  -- stylua: ignore
  local curves = {
    sine = function(x, round) return math.sin(round(round(2 * math.pi) * x)) end,
    arch = function(x, round) return math.sin(round(round(math.pi) * x)) end,
    line = function(x, round) return round(3 * x) - round(0.9) end,
    parabola = function(x, round) return round(round(x * x) - x) + round(0.21) end,
    damped = function(x, round) return math.exp(-20 * x) * math.sin(round(60 * x)) end,
  }
  local function sampled(f, n, round)
    return list(n + 1, function(i)
      return f(round((i - 1) / n), round)
    end)
  end
  for name, f in pairs(curves) do
    for _, n in ipairs { 10, 100, 1000, 50000 } do
      passes(name .. n, sampled(f, n, single), sampled(f, n, tonumber))
    end
  end
  local function surface(round)
    local s = sampled(curves.sine, 40, round)
    return list(41 * 41, function(k)
      return s[math.floor((k - 1) / 41) + 1] * s[(k - 1) % 41 + 1]
    end)
  end
  local want = surface(tonumber)
  passes("surface", surface(single), want, { 41, 41 })
  local exact_zeros = list(#want, function(k)
    return math.abs(want[k]) < 1e-14 and 0 or want[k]
  end)
  passes("exact zeros", exact_zeros, want, { 41, 41 })
end

function T.test_stencils_pass()
  local function tenth()
    return draw(10) / 10
  end
  for _, entry in ipairs { uniform, tenth } do
    local u = list(10002, entry)
    local function second_differences(round)
      return list(#u - 2, function(i)
        return round(round(u[i]) + round(u[i + 2])) - 2 * round(u[i + 1])
      end)
    end
    passes("stencil", second_differences(single), second_differences(tonumber))
  end
end

function T.test_a_wanted_zero_takes_the_size_of_the_others()
  local n = 100
  local identity = list(n * n, function(k)
    return k % (n + 1) == 1 and 1 or 0
  end)
  local got = list(n * n, function(k)
    return identity[k] + 2e-7 * normal()
  end)
  passes("identity", got, identity, { n, n })
  finds("identity", identity, { 2, n, 5000 }, function()
    return 1e-4
  end, { n, n })
  lu.assertEquals(judge({ 5, 1, 1e10 }, { 0, 1, 1e10 }).count, 1)
  lu.assertEquals(judge({ 5, 0, 1e30 }, { 0, 0, 1e30 }).count, 1)
  lu.assertEquals(judge({ 1e-30, 0 }, { 0, 0 }).count, 1)
end

local function zeros_of(want)
  return places(#want, function(i)
    return want[i] == 0
  end)
end

function T.test_huge_values_do_not_hide_an_error_at_a_zero()
  lu.assertEquals(judge({ 5, 77, 1e9 }, { 0, 0, 1e9 }).count, 2)
  lu.assertEquals(judge({ 1e24, 1e24, 1e30 }, { 0, 0, 1e30 }).count, 2)
  local one = list(100000, function(i)
    return i == 7 and 1e9 or 0
  end)
  finds("one of many", one, zeros_of(one), plus(1000))
  local n = 40
  -- The last field is an error that must be found.
  -- stylua: ignore
  for _, case in ipairs {
    { "a mask", function(_, j) return j > n / 2 and -1 or 0 end, 0.02 },
    { "a causal mask", function(i, j) return j > i and -1 or 0 end, 0.02 },
    { "a column", function(_, j) return j == n and 1 or 0 end, 0.02 },
    { "the diagonal", function(i, j) return i == j and 1 or 0 end, 0.02 },
    { "a pair", function(i, j) return i == 3 and j < 3 and 5 - 3 * j or 0 end, 0.02 },
    { "ramps", function(_, j) return j - 1 end, 5 },
    { "a triangle", function(i, j) return j > i and normal() or 0 end, 5 },
  } do
    for _, huge in ipairs { 1e4, 1e9, 1e17, 1e30 } do
      local want = list(n * n, function(k)
        return huge * case[2](math.floor((k - 1) / n) + 1, (k - 1) % n + 1)
      end)
      for _, dtype in ipairs { "f32", "f64", "bf16" } do
        for _, shape in ipairs { { n, n }, { n * n } } do
          finds(case[1], want, zeros_of(want), plus(case[3]), shape, dtype)
        end
      end
    end
  end
end

function T.test_rounding_passes_at_the_zeros_of_a_triangle()
  for _, n in ipairs { 4, 8, 60 } do
    for _, scale in ipairs { 1e-20, 1, 64, 1e3 } do
      local want = list(n * n, function(k)
        return (k - 1) % n >= math.floor((k - 1) / n) and scale * normal() or 0
      end)
      local got = list(n * n, function(k)
        return want[k] + scale * 2e-7 * normal()
      end)
      passes("triangle " .. scale, got, want, { n, n })
    end
  end
end

function T.test_a_sine_of_any_height_passes_through_its_zeros()
  for _, height in ipairs { 1e-20, 1e9, 1e30 } do
    local function sine(round)
      return list(201, function(i)
        return height * math.sin(round((i - 1) * math.pi / 50))
      end)
    end
    passes("sine " .. height, sine(single), sine(tonumber))
  end
end

function T.test_no_error_passes_where_a_smaller_one_fails()
  -- stylua: ignore
  local patterns = {
    normal,
    function() return 1 end,
    function(i) return i end,
    function(i) return math.sin(i * math.pi / 10) end,
    function(i) return 1.1 ^ -i end,
    function() return draw(8) == 1 and normal() or 0 end,
    function() return 10 ^ (-12 * uniform()) end,
  }
  local shapes = { { 3 }, { 9 }, { 40 }, { 300 }, { 4, 4 }, { 15, 20 } }
  local function choose(from)
    return from[draw(#from)]
  end
  for trial = 1, 400 do
    local shape, dtype = choose(shapes), choose { "f32", "f32", "f64", "bf16" }
    local pattern, scale = choose(patterns), 10 ^ (draw(46) - 16)
    local values = list(shape[1] * (shape[2] or 1), function(i)
      return scale * pattern(i)
    end)
    local at, sign = draw(#values), choose { -1, 1 }
    values[at] = choose { values[at], 0, 1, scale * 10 ^ -draw(24) }
    local want = cg.array(values, "f64")
    local got = want:astype(dtype)
    local flat, failed = got, false
    got, want = got:reshape(shape), want:reshape(shape)
    local size = math.max(scale, math.abs(values[at]))
    for power = -90, 10 do
      flat[at] = values[at] + sign * size * 2 ^ power
      local ok = cg.compare(got, want)
      lu.assertFalse(ok and failed, ("trial %d, 2^%d"):format(trial, power))
      failed = not ok
    end
    lu.assertTrue(failed)
  end
  local ramp = list(40, times(1e12))
  local table_of_products = list(400, function(k)
    return 1e24 * math.ceil(k / 20) * ((k - 1) % 20 + 1)
  end)
  ramp[20], table_of_products[1] = 1, 1
  for _, factor in ipairs { 1.01, 2, 100, 1e4, 1e6, 1e7 } do
    finds("a gap in a ramp", ramp, { 20 }, times(factor))
    finds("a corner", table_of_products, { 1 }, times(factor), { 20, 20 })
  end
end

function T.test_a_tail_that_cancels_passes_with_the_atol_that_its_report_gives()
  -- stylua: ignore
  for _, case in ipairs {
    { -10, 10, function(x, round) return math.log(round(1 + math.exp(x))) end },
    { -10, 10, function(x, round) local s = round(1 / (1 + math.exp(-x))) return s * (1 - s) end },
    { -10, 10, function(x, round) return 1 + round(1 - 2 / (1 + math.exp(2 * x))) end },
    { 0, 2, function(x, round) return round(round(x * x) - 2 * x) + 1 end },
  } do
    local function sampled(round)
      return list(2001, function(i)
        return case[3](single(case[1] + (case[2] - case[1]) * (i - 1) / 2000), round)
      end)
    end
    local got, want = cg.array(sampled(single), "f32"), sampled(tonumber)
    local text = tostring(judge(sampled(single), want))
    local atol = tonumber(text:match("give an atol such as (%S+)$"))
    local ok, report = cg.compare(got, want, { atol = assert(atol, text) })
    lu.assertEquals({ ok, report.rtol }, { true, 1e-5 })
    lu.assertNotStrContains(tostring(select(2, cg.compare(got, want, { atol = 1e-12 }))), "such as")
    got[1000] = got[1000] + 1e-3
    lu.assertNotStrContains(tostring(select(2, cg.compare(got, want))), "such as")
  end
end

function T.test_a_range_that_is_off_by_one_fails()
  local w = cg.range(1, 1e6, 1, "f32")
  local ok, report = cg.compare(w + 1, w)
  lu.assertEquals({ ok, report.first.index }, { false, { 1 } })
  finds("range", places(20000), places(100), times(1.001))
end

function T.test_huge_neighbours_do_not_hide_a_small_element()
  local function check(name, dtype, huge)
    for _, n in ipairs { 2, 3, 4, 9, 200 } do
      for _, at in ipairs { 1, math.ceil(n / 2), n } do
        local want = list(n, huge)
        want[at] = 1
        for _, factor in ipairs { 0, 1.05, 5 } do
          finds(name .. n, want, { at }, times(factor), nil, dtype)
        end
      end
    end
  end
  for _, dtype in ipairs { "f32", "f64", "bf16" } do
    for _, huge in ipairs { 1e4, 1e8, 1e15, 1e30, INF } do
      check("equal", dtype, function()
        return huge
      end)
    end
    check("scattered", dtype, function()
      return 1e30 * normal()
    end)
    check("rising", dtype, times(1e30))
  end
  lu.assertEquals(judge({ 5, 77, 1e30 }, { 1, 2, 1e30 }).count, 2)
  lu.assertEquals(judge({ 1e6, 2, -2e6 }, { 1e6, 1, -2e6 }).count, 1)
  lu.assertEquals(
    judge({ 6e4, 1.01, 6e4 }, { 6e4, 1, 6e4 }, nil, "f16").count,
    1
  )
  local _, report = cg.compare(
    cg.array { NAN, 1.001, -INF },
    { NAN, 1, -INF },
    { equal_nan = true }
  )
  lu.assertEquals({ report.count, report.first.index }, { 1, { 2 } })
end

function T.test_huge_parts_do_not_hide_the_rest()
  local n = 40
  -- stylua: ignore
  for _, case in ipairs {
    { "a row", function(i) return i == 7 end },
    { "a column", function(_, j) return j == 1 end },
    { "the diagonal", function(i, j) return i == j end },
    { "all but a row", function(i) return i ~= 7 end },
    { "all but a column", function(_, j) return j ~= n end },
    { "every other row", function(i) return i % 2 == 0 end },
    { "every other element", function(i, j) return (i + j) % 2 == 0 end },
    { "one half", function(i) return i > n / 2 end },
  } do
    local function is_small(k)
      return not case[2](math.floor((k - 1) / n) + 1, (k - 1) % n + 1)
    end
    for _, huge in ipairs { 1e4, 1e8, 1e30 } do
      local want = list(n * n, function(k)
        return normal() * (is_small(k) and 1 or huge)
      end)
      finds(case[1], want, places(n * n, is_small), plus(0.02), { n, n })
    end
  end
end

function T.test_every_wrong_element_of_many_magnitudes_is_found()
  for _, case in ipairs { { "f32", 12 }, { "f32", 70 }, { "f64", 600 } } do
    local want = list(2500, function()
      return 10 ^ (case[2] * (uniform() - 0.5)) * (2 * draw(2) - 3)
    end)
    for _, shape in ipairs { { 2500 }, { 50, 50 } } do
      passes("log-uniform", want, want, shape, case[1])
      finds("log-uniform", want, places(#want), times(1.01), shape, case[1])
    end
  end
  for _, ratio in ipairs { 1.1, 2, -2, 10, -1.05 } do
    local want = list(math.floor(160 / math.log(math.abs(ratio))), function(i)
      return 1e-35 * ratio ^ i
    end)
    finds("geometric", want, places(#want), times(1.001))
  end
  local alternating = list(200, function(i)
    return (1 + uniform()) * 1e8 ^ (i % 2)
  end)
  finds("alternating", alternating, places(200), times(1.001))
end

function T.test_tiny_values_are_held_to_their_own_size()
  for dtype, scale in pairs { f16 = 1e-5, f32 = 1e-41, f64 = 1e-318 } do
    local want = list(100, function()
      return scale * (1 + uniform())
    end)
    passes(dtype, want, want, nil, dtype)
    finds(dtype, want, places(100), times(1.1), nil, dtype)
    finds(dtype, want, places(100), times(0), nil, dtype)
  end
  -- A function that is right to one step may be a step off among subnormals too.
  passes("a tail", { 1, 2 ^ -140 + 2 ^ -149, 0 }, { 1, 2 ^ -140, 1e-60 })
end

return T
