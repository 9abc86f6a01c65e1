-- Operations on more than 2^31 elements, and on very thin shapes.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local T = {}
local N, LONG = 2 ^ 31 + 1001, 100000000

function T.setUp()
  support.needs_gpu()
  lu.skipIf(cg.device().limits.memory < 70e9, "needs 70 GB")
end

function T.tearDown()
  cg.device():trim()
end

function T.test_map_and_reduce_past_2_to_the_32()
  local n = 2 * N
  local a = cg.ones(n, "u8")
  a[2 ^ 31 + 1], a[n - 1] = 5, 9
  local b = a + a:slice { -1, 1, -1 }
  lu.assertEquals(
    { b[1], b[2], b[2 ^ 31 + 1], b[n - 2 ^ 31], b[n - 1] },
    { 2, 10, 6, 6, 10 }
  )
  lu.assertEquals(
    { (a * 3):sum(), b:sum(), a:argmax() },
    { 3 * (n + 12), 2 * (n + 12), n - 1 }
  )
  lu.assertEquals(
    select(2, cg.compare(b, cg.array(2, "u8"))).box,
    { first = { 2 }, last = { n - 1 } }
  )
  local halves = a:reshape { 2, N }
  lu.assertEquals(halves:sum(2):totable(), { N + 4, N + 8 })
  lu.assertEquals(halves:max(1)[N - 1], 9)
  lu.assertEquals(halves:transpose():copy()[N - 1]:totable(), { 1, 9 })
  lu.assertEquals(a:take({ n - 1, 2 ^ 31 + 1 }):totable(), { 9, 5 })
  local square = a:slice({ 1, 2 ^ 32 }):reshape { 2 ^ 16, 2 ^ 16 }
  lu.assertEquals({ square:transpose():copy():argmax() }, { 1, 2 ^ 15 + 1 })
end

function T.test_scan_past_2_to_the_31()
  local ones = cg.ones(N, "u8")
  local sums = ones:cumsum()
  lu.assertEquals({ sums[1], sums[2 ^ 31 + 1], sums[N] }, { 1, 2 ^ 31 + 1, N })
  lu.assertTrue(cg.verify(sums, cg.range(1, N)))
  sums:free()
  ones:fill(0)[N - 3] = 1
  lu.assertEquals(ones:nonzero():totable(), { N - 3 })
end

function T.test_random_and_sort_past_2_to_the_31()
  local a = cg.random(N, { dtype = "u16", seed = 1 })
  local sorted = a:sort()
  lu.assertTrue(
    cg.less_equal(sorted:slice { 1, -2 }, sorted:slice { 2, -1 }):all()
  )
  lu.assertEquals(sorted:histogram(64):totable(), a:histogram(64):totable())
  lu.assertEquals(sorted:sum(), a:sum())
  lu.assertAlmostEquals(a:slice({ -1000, -1 }):mean(), 32768, 3000)
end

function T.test_thin_shapes()
  local steps, counts =
    cg.array({ 1, 2, 3 }, "f64"), cg.range(1, LONG, 1, "f64")
  for long, shape in ipairs { { LONG, 3 }, { 3, LONG } } do
    local short = 3 - long
    local function across(vector, axis)
      return vector:reshape(axis == 1 and { -1, 1 } or { 1, -1 })
    end
    local a = cg.ones(shape, "f64") * across(steps, short)
    lu.assertEquals(a:sum(long):totable(), { LONG, 2 * LONG, 3 * LONG })
    lu.assertEquals(
      { a:sum(short):min(), a:sum(short):max(), a:argmax(short):min() },
      { 6, 6, 3 }
    )
    cg.verify(
      a:cumsum(long),
      across(counts, long) * across(steps, short),
      { atol = 0 }
    )
    cg.verify(a:cumsum(short), a * (a + 1) / 2, { atol = 0 })
    cg.verify(a:transpose():copy(), a:transpose(), { atol = 0 })
    cg.verify((-a):sort(short), a - 4, { atol = 0 })
  end
end

return T
