-- cg.warp_sum and the block operations. Checking mode finds any race in them.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local support = require "support.common"

local launcher, raises = harness.launcher, support.raises
local T = support.suite(nil, true)

local NAMES =
  { "warp_sum", "block_sum", "block_min", "block_max", "block_scan" }
local BLOCKS = 2

-- Each trip of the loop takes a row of `a`, so a call must not spoil the one before it.
local ALL = [[function(a, out)
  local t, d = cg.thread_idx, cg.block_dim
  local i = ((cg.block_idx.x * d.z + t.z) * d.y + t.y) * d.x + t.x + 1
  for trip = 1, #a do
    local x = a[trip][i]
    out[trip][i] = {
      cg.warp_sum(x), cg.block_sum(x), cg.block_min(x), cg.block_max(x), cg.block_scan(x)
    }
  end
end]]
local any_block = cg.kernel(ALL)

local function add(a, b)
  return a + b
end

local function picking(pick)
  return function(a, b)
    return (a ~= a or b ~= b) and 0 / 0 or pick(a, b)
  end
end
local COMBINE = { add, add, picking(math.min), picking(math.max), add }

-- Gives the results for a block of this many threads, by plain loops.
local function expected(rows, threads)
  return cg.from_function(
    { #rows, BLOCKS * threads, #NAMES },
    function(trip, i, n)
      local first = i - (i - 1) % threads
      local last = n == 5 and i or first + threads - 1
      if n == 1 then
        first = i - (i - first) % 32
        last = math.min(first + 31, last)
      end
      local total = rows[trip][first]
      for j = first + 1, last do
        total = COMBINE[n](total, rows[trip][j])
      end
      return total
    end,
    "f64"
  )
end

local function check(kernel, block, dtype, element)
  local threads = block[1] * (block[2] or 1) * (block[3] or 1)
  local a = cg.from_function({ 3, BLOCKS * threads }, element, dtype)
  local out = cg.empty({ 3, BLOCKS * threads, #NAMES }, "f64")
  kernel:with { grid = BLOCKS, block = block }(a, out)
  local exactly = { rtol = 0, atol = 0, equal_nan = true }
  cg.verify(out, expected(a:totable(), threads), exactly)
end

-- The values of a row all have one sign, so a stray 0 would show in a minimum or a maximum.
local function signed(trip, i)
  return (trip == 2 and -1 or 1) * (1 + (i * i * 7 + trip * 13) % 101)
end

function T.test_any_block()
  for _, block in ipairs {
    { 1 },
    { 5 },
    { 20 },
    { 32 },
    { 33 },
    { 95 },
    { 256 },
    { 7, 9 },
    { 16, 8 },
    { 1, 1, 40 },
    { 5, 3, 7 },
    { 993 },
    { 8, 8, 16 },
  } do
    check(any_block, block, "f32", signed)
    check(cg.kernel(ALL, { block = block }), block, "f32", signed)
  end
end

function T.test_any_dtype()
  for dtype, element in pairs {
    f16 = signed,
    bf16 = signed,
    i8 = signed,
    u8 = function(trip, i)
      return 255 - math.abs(signed(trip, i))
    end,
    i32 = function(trip, i) -- The sums pass 2^31.
      return signed(trip, i) * 2 ^ 24 + i
    end,
    u32 = function(trip, i) -- So do these, but they stay below 2^32.
      return math.abs(signed(trip, i)) + 2 ^ 25
    end,
    i64 = function(trip, i)
      return signed(trip, i) * 2 ^ 38 + i
    end,
    u64 = function(trip, i)
      return math.abs(signed(trip, i)) * 2 ^ 38 + i
    end,
    f64 = function(trip, i)
      return signed(trip, i) + i / 2 ^ 36
    end,
  } do
    check(any_block, { 70 }, dtype, element)
  end
end

function T.test_nan_and_infinity_spread()
  for _, place in ipairs { 1, 18, 33, 50, 70 } do
    check(any_block, { 70 }, "f32", function(trip, i)
      local odd = ({ 0 / 0, math.huge, -math.huge })[trip]
      return i == place and odd or signed(trip, i)
    end)
  end
end

-- Gives an expression's value in the last of 40 threads.
local function last_of(expression, dtype, ...)
  local out = cg.zeros(40, dtype)
  local source = "function(out, k) local i = cg.index() out[i] = %s end"
  launcher(source:format(expression), out, { block = 40 })(out, ... or 0)
  return out[40]
end

function T.test_types()
  lu.assertEquals(last_of("cg.block_sum(1)", "i32"), 40)
  lu.assertEquals(last_of("cg.block_scan(i % 2 == 0 and 1 or 0)", "i32"), 20)
  lu.assertEquals(last_of("cg.block_min(-i * 2 ^ -200)", "f64"), -40 * 2 ^ -200)
  lu.assertEquals(last_of("cg.block_sum(k)", "f64", 0.25), 10)
  lu.assertEquals(last_of("cg.block_sum(k)", "f64", 3), 120)
  lu.assertEquals(last_of("cg.block_max(cg.i32(i) << 40)", "f64"), 40 * 2 ^ 40)
  lu.assertEquals(last_of("cg.block_sum(~cg.u32(0))", "f64"), 2 ^ 32 - 40)
  lu.assertEquals(last_of("cg.block_scan(~cg.u32(0))", "f64"), 2 ^ 32 - 40)
  lu.assertEquals(last_of("cg.block_max(cg.u64(i - 2))", "f64"), 2 ^ 64)
  lu.assertEquals(last_of("1 / cg.block_scan(cg.f32(-0.0))", "f32"), -math.huge)
  lu.assertEquals(last_of("1 / cg.block_sum(cg.f32(-0.0))", "f32"), -math.huge)
  local single = any_block:ptx(cg.zeros { 1, 1 }, cg.zeros { 1, 1, 5 })
  lu.assertNotStrContains(single, ".f64")
end

function T.test_a_number_has_a_dtype()
  local body =
    [[return a.dtype == "f32" and b[1].dtype == "i32" and c.dtype == "u64"
    and (1).dtype == "i64" and (a > 0).dtype == "bool" and (b[1] / 2).dtype == "f64"]]
  harness.gives({ true }, "bool", body, cg.f32(1), cg.ones(1, "u8"), cg.u64(1))
end

function T.test_the_order_of_a_sum_does_not_depend_on_where_the_block_is_given()
  local a, results = cg.normal({ 1, 400 }, { seed = 1 }), {}
  for i, kernel in ipairs { any_block, cg.kernel(ALL, { block = 200 }) } do
    local out = cg.empty { 1, 400, #NAMES }
    kernel:with { grid = 2, block = 200 }(a, out)
    results[i] = out:bytes()
  end
  lu.assertEquals(results[1], results[2])
end

function T.test_spare_threads_take_part()
  local m, total =
    cg.range(1, 37 * 45, 1, "f32"):reshape { 37, 45 }, cg.zeros(2)
  launcher(function(a, out)
    local i, j = cg.index()
    local sum = cg.block_sum(cg.inside() and a[i][j] or 0)
    local threads = cg.block_sum(1)
    if cg.thread_idx.x + cg.thread_idx.y == 0 then
      cg.atomic_add(out, 1, sum)
      cg.atomic_add(out, 2, threads)
    end
  end, m, { block = { 10, 7 } })(m, total)
  lu.assertEquals(total:totable(), { 1665 * 1666 / 2, 50 * 42 })
end

function T.test_one_call_alone_in_a_loop()
  for name, want in pairs { block_sum = 100, block_max = 1, block_scan = 100 } do
    local source = [[function(out, trips)
      local i, total = cg.index(), 0
      for trip = 1, trips do total = total + cg.%s(trip) end
      for trip = 1, 3 do total = total + cg.%s(trip) end -- This one is unrolled.
      out[i] = total
    end]]
    local out = cg.empty(100, "i32")
    cg.kernel(source:format(name, name)):over(out, { block = 100 })(out, 4)
    lu.assertEquals(out[100], 16 * want)
  end
end

function T.test_mistakes()
  for _, name in ipairs(NAMES) do
    raises(
      ("cg.%s only has a meaning inside cg.kernel"):format(name),
      cg[name],
      1
    )
    for _, given in ipairs { "", "true", "out", "{ i }", "i, 2" } do
      lu.assertErrorMsgContains(
        ("[string]:1: cg.%s takes one number"):format(name),
        last_of,
        ("cg.%s(%s)"):format(name, given),
        "f32"
      )
    end
  end
  local a = cg.zeros(64)
  raises(
    "needs a block, since it uses cg.shared or a block operation",
    function()
      launcher(function(x)
        x[cg.index()] = cg.block_sum(1)
      end, a)(a)
    end
  )
end

return T
