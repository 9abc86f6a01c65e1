-- cg.verify and cg.compare: what they accept, and what they report.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local raises = support.raises
local T = {}

-- Only a GPU's arrays are screened, so to test the screen without one takes private modules.
local private = support.private
local core, screen = private "cudagrid.core", private "cudagrid.verify.screen"

-- Compares two large arrays as a GPU does, on any device, or else on the CPU alone.
local function compare_by(screens, ...)
  local in_system_memory = core.in_system_memory
  function core.in_system_memory()
    return not screens
  end
  local ok, problem, found = pcall(cg.compare, ...)
  core.in_system_memory = in_system_memory
  assert(ok, problem)
  return found
end

local function same_report(...)
  local screened, whole = compare_by(true, ...), compare_by(false, ...)
  lu.assertEquals(screened, whole)
  lu.assertEquals(tostring(screened), tostring(whole))
  return whole
end

local function report(...)
  local ok, result = cg.compare(...)
  lu.assertFalse(ok)
  return result
end

function T.test_kinds_of_want()
  local a = cg.array { { 1, 2 }, { 3, 4 } }
  lu.assertTrue(cg.verify(a, cg.array({ { 1, 2 }, { 3, 4 } }, "u8")))
  lu.assertTrue(cg.verify(a:transpose(), { { 1, 3 }, { 2, 4 } }))
  lu.assertTrue(cg.verify(a, function(i, j)
    return 2 * i + j - 2
  end))
  lu.assertTrue(cg.verify(cg.ones(3, "bool"), true))
  lu.assertTrue(cg.verify(cg.zeros { 0, 2 }, {}))
  lu.assertTrue(cg.verify(0.1 + 0.2, 0.3))
  lu.assertEquals(report(a, 4).count, 3)
  raises("shapes differ: got 2x2, want 2", cg.verify, a, { 1, 2 })
  lu.assertEquals(report(a, { 1, 2 }).wanted_shape, { 2 })
  raises("shapes differ: got 0, want 1", cg.verify, cg.zeros(0), { 1 })
  raises("'want' must be", cg.verify, a)
  raises("'got' must be", cg.verify, print, 1)
  raises(
    "item at [1][1] must be a number, got nil",
    cg.verify,
    a,
    function() end
  )
end

function T.test_the_report()
  local a = cg.full({ 5, 6 }, 2)
  a[2][5], a[3][2], a[4][3] = 2.5, -7, 3
  local r = report(a, 2)
  lu.assertEquals({ r.count, r.size, r.worst.index }, { 3, 30, { 3, 2 } })
  lu.assertEquals(r.box, { first = { 2, 2 }, last = { 4, 5 } })
  lu.assertEquals(
    tostring(r),
    [=[
3 of 30 elements differ (rtol 1e-05, atol 4e-06)
  first at [2, 5]: got 2.5, want 2
  worst at [3, 2]: got -7, want 2
  all lie within [2, 2] to [4, 5]]=]
  )
end

function T.test_hints()
  local want = { { 1, 2, 3 }, { 4, 5, 6 } }
  local turned = cg.array(want):transpose()
  raises("is transposed", cg.verify, turned, want)
  raises("is transposed", cg.verify, turned:copy():reshape { 2, 3 }, want)
  raises(
    "may be unwritten",
    cg.verify,
    cg.array { { 1, 2, 0 }, { 4, 5, 0 } },
    want
  )
  local r = report(cg.array { { 1, 2, 0 }, { 4, 5, 7 } }, want)
  lu.assertTrue(not r.transposed and not r.unwritten)
end

function T.test_integers_are_exact()
  local function u64(low)
    return cg.from_bytes(low .. ("\255"):rep(7), 1, "u64")
  end
  lu.assertEquals(
    report(u64("\254"), u64("\255")).first.got,
    "18446744073709551614"
  )
  report(u64("\255"), cg.full(1, -1, "i64"))
  report(cg.full(1, 1e9, "i32"), 1e9 + 1)
  report(cg.full(1, 2, "i32"), 2.0000001)
  report({ 1e15, 1 }, cg.array({ 1e15, 50 }, "i64"))
  report(1e15 + 1, 1e15 + 900)
  lu.assertTrue(cg.verify(cg.full(1, 2, "i32"), 3, { atol = 1 }))
end

function T.test_tolerances()
  local got = cg.array { 400.0002, 1e-4 }
  lu.assertTrue(cg.verify(got, { 400, 0 }))
  lu.assertTrue(cg.verify(got, { 400, 0 }, { rtol = 1e-2 }))
  lu.assertTrue(cg.verify(got, { 400.003, 0 }, { atol = 1e-3 }))
  lu.assertEquals(report(got, { 400, 0 }, { atol = 1e-5 }).count, 2)
  lu.assertEquals(report(got, { 400, 0 }, { rtol = 1e-7 }).count, 2)
  lu.assertEquals(report(cg.array({ 400.0002, 0 }, "f64"), { 400, 0 }).count, 1)
  lu.assertTrue(cg.verify(cg.array({ 1.001 }, "f64"), cg.ones(1, "f16")))
  lu.assertTrue(cg.verify(cg.array { 0.1 }, 0.1, { rtol = 0 }))
  raises("rtol must be", cg.verify, got, 1, { rtol = -1 })
  raises("atol must be", cg.verify, got, 1, { atol = "1" })
  raises("equal_nan must be", cg.verify, got, 1, { equal_nan = 1 })
  raises("unknown option 'tol'", cg.verify, got, 1, { tol = 1 })
end

function T.test_large_arrays()
  local n = 2 ^ 21 + 1
  local function same(i)
    return i
  end
  local a = cg.from_function(n, same, "f64")
  lu.assertTrue(cg.verify(a, same))
  raises("item at [9]", cg.verify, a, function(i)
    return i < 9 and i or nil
  end)
  a[n] = 0
  lu.assertEquals(report(a, cg.range(1, n)).first.index, { n })
end

T.test_the_device_reports_as_the_cpu_does = sample.property(
  24,
  function(r, seed)
    local shape, dtype =
      r:shape(0, 3000),
      r:choose { "f32", "f32", "f64", "f16", "i32", "u64", "bool" }
    local want = r:array(shape, dtype, 0).array
    local got = r:view(shape, seed % 5 == 0 and "f64" or dtype):copy_from(want)
    local wrong = got.dtype:find("f") and { 0, 0 / 0, 1 / 0, 20, 5.00002, 5.01 }
      or { 0, 1 }
    for _ = 1, got.size > 0 and r.draw(5) - 1 or 0 do
      local args = {}
      for axis, n in ipairs(shape) do
        args[axis] = r.draw(n)
      end
      args[#shape + 1] = r:choose(wrong)
      got:set(support.unpack(args))
    end
    local options = r:choose {
      {},
      {},
      { atol = 0 },
      { atol = 3 },
      { rtol = 0.5 },
      { equal_nan = true },
    }
    local far = want:to("cpu")
    local _, on_device = cg.compare(got, want, options)
    local _, on_host = cg.compare(got, function(...)
      return far:get(...)
    end, {
      rtol = on_device.rtol,
      atol = on_device.atol,
      equal_nan = options.equal_nan,
    })
    for _, key in ipairs { "count", "box", "unwritten", "transposed" } do
      lu.assertEquals(on_device[key], on_host[key], key)
    end
    for _, key in ipairs(on_host.count > 0 and { "first", "worst" } or {}) do
      lu.assertEquals(
        { on_device[key].index, on_device[key].got },
        { on_host[key].index, on_host[key].got }
      )
    end
  end
)

function T.test_tolerances_and_hints_between_arrays()
  local got, want = cg.array { 400.0002, 1e-4 }, cg.array { 400, 0 }
  for _, options in ipairs {
    {},
    { rtol = 1e-2 },
    { atol = 1e-3 },
    { atol = 1e-5 },
    { rtol = 1e-7 },
  } do
    lu.assertEquals(
      { cg.compare(got, want, options) },
      { cg.compare(got, { 400, 0 }, options) }
    )
  end
  lu.assertEquals(report(cg.array { 1.00001e-40 }, cg.array { 1e-40 }).count, 1)
  lu.assertTrue(cg.verify(cg.empty(0), cg.array(0 / 0)))
  local a = cg.array { { 1, 2, 3 }, { 4, 5, 6 } }
  raises("is transposed", cg.verify, a:transpose(), a)
  raises("is transposed", cg.verify, a:transpose():copy():reshape { 2, 3 }, a)
  local was = cg.checking(true)
  local unset = report(cg.empty { 2, 3 }, a)
  cg.checking(was)
  lu.assertEquals({ unset.count, unset.unwritten }, { 6, "poison" })
end

function T.test_nan_and_infinity()
  local nan, inf = 0 / 0, 1 / 0
  lu.assertEquals(report(cg.array { nan, 1, nan }, { 1, nan, nan }).count, 3)
  lu.assertEquals(
    report(cg.array { nan, 1, nan }, { 1, nan, nan }, { equal_nan = true }).count,
    2
  )
  lu.assertEquals(
    report(cg.array { inf, -inf, 1, 5 }, { inf, inf, inf, 1 }).count,
    3
  )
end

function T.test_a_lone_value_has_no_place()
  local _, lone = cg.compare(1, 2)
  lu.assertStrMatches(tostring(lone), "1 of 1 .*%)\n  got 1, want 2")
end

function T.test_the_report_has_the_atol_of_the_worst()
  local r = report(cg.array { 5, 77, 1e30 }, { 1, 2, 1e30 })
  lu.assertEquals({ r.count, r.worst.index, r.rtol }, { 2, { 2 }, 1e-5 })
  lu.assertAlmostEquals(r.atol, 2 * (2e-6 + 32 * 6e-6), 1e-12)
  lu.assertStrContains(tostring(r), "(rtol 1e-05, atol 0.000388 at the worst)")
  local limit = r.atol + 2 * r.rtol
  cg.verify(cg.array { 1, 2 + 0.99 * limit, 1e30 }, { 1, 2, 1e30 })
  report(cg.array { 1, 2 + 1.01 * limit, 1e30 }, { 1, 2, 1e30 })
end

-- Copies of a value, as so many as the GPU screens.
local function many(one)
  return cg.empty(core.PAGE + 1, one.dtype):copy_from(one)
end

function T.test_integers_and_floats_differ_by_their_exact_values()
  -- Each integer lies `off` above a power of two that the floats can hold.
  for _, case in ipairs {
    { "i64", 60, 100 },
    { "u64", 63, 100 },
    { "i64", 53, 1 },
    { "i32", 30, 1 },
    { "u32", 31, 100 },
    { "i16", 14, 1 },
    { "u16", 15, 3 },
    { "u8", 7, 1 },
    { "i8", 6, 1 },
  } do
    local dtype, power, off = case[1], 2 ^ case[2], case[3]
    local whole = cg.full(1, power, dtype) + off
    for _, float in ipairs {
      "f64",
      "f32",
      "bf16",
      power < 65504 and "f16" or nil,
    } do
      local near = cg.full(1, power, float)
      for _, pair in ipairs {
        { whole, near },
        { near, whole },
        { whole, { power } },
        { many(whole), many(near) },
        { many(near), many(whole) },
      } do
        local got, want = pair[1], pair[2]
        local r = report(got, want, { atol = 0.9 * off, rtol = 0 })
        lu.assertEquals(r.count, got.size)
        cg.verify(got, want, { atol = off, rtol = 0 })
      end
    end
  end
  if not support.has_integers then return end
  local whole = math.tointeger(2 ^ 60) + 100
  report(cg.full(1, 2 ^ 60, "f64"), { whole }, { atol = 10, rtol = 0 })
  report(whole, 2 ^ 60, { atol = 10, rtol = 0 })
end

function T.test_a_difference_does_not_overflow()
  for dtype, most in pairs { f32 = 3e38, f64 = 1.7e308 } do
    local got, want = cg.full(1, most, dtype), cg.full(1, -most, dtype)
    for _, form in ipairs { got.copy, many } do
      report(form(got), form(want))
      report(form(got), form(want), { rtol = 1.9, atol = 0 })
      cg.verify(form(got), form(want), { rtol = 2.1, atol = 0 })
    end
  end
end

T.test_pages_and_the_screen_change_no_report = sample.property(
  12,
  function(r, seed)
    local shape =
      r:choose { { 140001 }, { 331, 401 }, { 3, 50001 }, { 7, 97, 200 } }
    local dtype = r:choose { "f32", "f32", "f64", "f16", "i64" }
    local values = (cg.random(shape, { dtype = "f64", seed = seed }) - 0.5)
      * 100
    local want = r:view(shape, dtype):copy_from(values:astype(dtype))
    local got = r:view(shape, seed % 3 == 0 and "f64" or dtype):copy_from(want)
    for _ = 1, r.draw(5) - 1 do
      local args = {}
      for axis, n in ipairs(shape) do
        args[axis] = r:choose { 1, n, r.draw(n) }
      end
      args[#args + 1] = got:get(support.unpack(args))
        + r:choose(got.dtype == "i64" and { 1, 5 } or { 0 / 0, 5, 1e-2, 6e-4 })
      got:set(support.unpack(args))
    end
    local o = r:choose { {}, {}, { atol = 0 }, { atol = 3 }, { rtol = 0.01 } }
    local whole = same_report(got, want, o)
    local dense = want:copy()
    for _, other in ipairs {
      want,
      dense:to("cpu"),
      cg.pinned(shape, dtype):copy_from(dense),
      dtype == "f64" and want:totable() or nil,
    } do
      local _, found = cg.compare(got:copy(), other, o)
      for _, key in ipairs { "count", "box", "worst", "rtol", "atol" } do
        lu.assertEquals(found[key], whole[key], key)
      end
    end
  end
)

-- stylua: ignore
local SPOILERS = {
  function(x) return x + 1 end,
  function(x) return x * 0 end,
  function(x) return x:flip() end,
  function(x) return cg.where(cg.less(x, -40), 0 / 0, x * 1.001) end,
  function(x) return cg.where(cg.greater(x, 49.9), x + 9e-4, x) end,
}

T.test_the_screen_changes_no_report_of_many_errors = sample.property(
  10,
  function(r, seed)
    local shape = r:choose { { 70001 }, { 259, 263 }, { 7, 1, 97, 100 } }
    local dtype = r:choose { "f32", "f32", "f64", "bf16", "i32" }
    local values = cg.random(shape, { seed = seed, min = -50, max = 50 })
    local spoiled = SPOILERS[seed % #SPOILERS + 1](values)
    if dtype == "i32" then spoiled = cg.where(cg.isnan(spoiled), 0, spoiled) end
    local want = r:view(shape, dtype):copy_from(values:astype(dtype))
    local got = r:view(shape, dtype):copy_from(spoiled:astype(dtype))
    same_report(got, want, r:choose { {}, {}, { atol = 1 }, { rtol = 1e-4 } })
  end
)

function T.test_the_screen_gives_the_hints()
  local want = cg.random({ 258, 258 }, { seed = 1 })
  local turned, was = want:transpose():copy(), cg.checking(true)
  for _, dtype in ipairs { "f32", "f16", "i32", "u8" } do
    local unset = cg.empty(want.shape, dtype)
    unset[9]:fill(0)
    lu.assertEquals(same_report(unset, cg.ones({}, dtype)).unwritten, "poison")
  end
  cg.checking(was)
  lu.assertEquals(same_report(want * 0, want + 1).unwritten, "zeros")
  lu.assertTrue(same_report(turned, want).transposed)
  turned[200][200] = turned[200][200] + 1e-3
  lu.assertFalse(same_report(turned, want).transposed)
end

function T.test_the_screen_leaves_only_close_calls_to_the_cpu()
  local want = cg.range(1, 3 * core.PAGE, 1, "f32")
  local got = want * (1 + 2 ^ -20)
  lu.assertEquals(screen(got, want, nil, nil, false), { largest = want.size })
  got[core.PAGE + 1], got[core.PAGE + 9], got[3] = 0, -5, 3.5
  local found = screen(got, want, nil, nil, false)
  lu.assertEquals(
    { found.count, found.zeros, found.first, found.worst, found.pages },
    { 2, 1, core.PAGE, core.PAGE + 8 }
  )
  lu.assertEquals(cg.from_bytes(found.doubts, 1, "i64")[1], 2)
  lu.assertEquals(report(got, want).first.index, { 3 })
  got:copy_from(want):slice({ 1, 5000 }):copy_from(want:slice { 2, 5001 })
  lu.assertEquals(screen(got, want, nil, nil, false).pages, "\1\0\0")
end

function T.test_the_screen_clears_nothing_that_it_cannot_measure()
  local power, most = cg.full(1, 2 ^ 60, "i64"), ("\255"):rep(8)
  for _, pair in ipairs {
    { power + 100, power:astype("f64") },
    { power:astype("f32"), power + 100 },
    { power + 100, power },
    { cg.from_bytes(most, 1, "u64"), cg.from_bytes(most, 1, "i64") },
    { cg.array { 1 / 0 }, cg.array { -1 / 0 } },
    { cg.array { 0 / 0 }, cg.array { 0 / 0 } },
  } do
    local found = screen(many(pair[1]), many(pair[2]), 0, 10, false)
    if cg.isfinite(pair[1]):all() then
      lu.assertEquals({ found.pages, found.count }, { "\1\1" })
    else
      lu.assertEquals(found.count, core.PAGE + 1)
    end
  end
end

function T.test_a_large_result_is_seen_to_be_transposed()
  local want = cg.random({ 301, 499 }, { seed = 1 })
  local got = want:transpose():copy()
  lu.assertTrue(report(got, want).transposed)
  lu.assertTrue(report(got:reshape(want.shape), want).transposed)
  got[499][301] = 7
  lu.assertFalse(report(got, want).transposed)
end

function T.test_a_function_is_compared_with_what_the_array_held_before()
  local a = cg.ones(3)
  cg.verify(a, function()
    a:fill(2)
    return 1
  end)
  lu.assertEquals(a[1], 2)
end

return T
