-- Histograms of elements that lie on edges, or that an f64 cannot tell apart.
local cg = require "cudagrid"
local exact = require "support.exact"
local hard = require "support.hard"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local A, raises = cg.array, support.raises
local T = {}

local function counts(a, bins, min, max)
  return a:histogram({ bins = bins, min = min, max = max }):totable()
end

function T.test_an_element_on_an_edge_in_its_own_dtype()
  for _, dtype in ipairs(hard.FLOATS) do
    lu.assertEquals(counts(A({ 0.1, 0.2, 0.3 }, dtype), 2, 0.1, 0.3), { 1, 2 })
    lu.assertEquals(counts(A({ 0.7, 0.8, 0.9 }, dtype), 1, 0.7, 0.9), { 3 })
    lu.assertEquals(
      counts(A({ 0.1, 0.3, 0.7, 0.9 }, dtype), 10, 0, 1),
      { 0, 1, 0, 1, 0, 0, 0, 1, 0, 1 }
    )
  end
  lu.assertEquals(counts(A { 0.7 }, 3, 0.7), { 0, 1, 0 })
  lu.assertEquals(counts(A { 2 ^ 24, 2 ^ 24 + 2 }, 4), { 1, 0, 0, 1 })
  lu.assertEquals(counts(A { 0, 1, math.huge }, 1, 1e-50, 1e50), { 1 })
end

function T.test_long_bounds_are_not_rounded()
  local halves, time = A({ 2048, 2050, 2052 }, "f16"), A { 1700000000 }
  lu.assertEquals(counts(halves, 1, 2049, 2051), { 1 })
  lu.assertEquals(counts(halves, 3, 2047, 2053), { 1, 1, 1 })
  lu.assertEquals(counts(time, 1, 1700000001, 1700000050), { 0 })
  lu.assertEquals(counts(time, 1, 1699999990.5, 1699999999.5), { 0 })
  lu.assertEquals(counts(time, 2, 1699999991, 1700000011), { 1, 0 })
  lu.assertEquals(counts(A { 1e12 }, 2, 0, 2e12), { 0, 1 })
  -- As an f64, the least of these would lie above them both.
  local stamps = hard.longs("1700000000000000129", "1700000000000000130")
  lu.assertEquals(counts(stamps, 1, nil, 1e30), { 2 })
  lu.assertEquals(counts(-stamps, 1, -1e30), { 2 })
  if not support.has_integers then return end
  local odd = math.tointeger(2 ^ 60) + 1
  lu.assertEquals(counts(A { 2 ^ 60 }, 1, odd, 1e30), { 0 })
  lu.assertEquals(counts(A({ odd - 1, odd }, "i64"), 1, odd, 1e30), { 1 })
end

-- stylua: ignore
local BOUNDS = {
  4e-8, 0.1, 0.7, 257, 2049, 2049.5, 16777217, 16777217.5, 1700000001, 1700000000.5,
  1700001000, 1e12, 2 ^ 53 + 2, 1e18, 1e30,
}

function T.test_bounds_agree_with_comparisons()
  for _, dtype in ipairs(hard.FLOATS) do
    local most, list, bounds = hard.largest(dtype), {}, {}
    for _, x in ipairs(BOUNDS) do
      for _, bound in ipairs(x < most and { x, -x } or {}) do
        bounds[#bounds + 1] = bound
        for step = -2, 2 do
          list[#list + 1] = bound * (1 + step * hard.epsilon(dtype))
        end
      end
    end
    local a = A(list, dtype)
    for _, bound in ipairs(bounds) do
      lu.assertEquals(
        { counts(a, 1, bound, most)[1], counts(a, 1, -most, bound)[1] },
        { cg.greater_equal(a, bound):sum(), cg.less_equal(a, bound):sum() },
        ("%s %.17g"):format(dtype, bound)
      )
    end
  end
end

function T.test_histograms_at_the_ends_of_the_range()
  local most, tiny = hard.largest "f64", hard.least "f64"
  local a = A({ -most, -1, 1, most, most }, "f64")
  lu.assertEquals(counts(a, 4), { 1, 1, 1, 2 })
  lu.assertEquals(counts(A({ 0, tiny, 4 * tiny }, "f64"), 2), { 2, 1 })
  lu.assertEquals(counts(cg.full(2, 1e30), 3), { 0, 2, 0 })
  lu.assertEquals(counts(cg.full(2, most, "f64"), 1), { 2 })
  local stamps = hard.longs("1700000000000000001", "1700000000000000004")
  lu.assertEquals(counts(stamps, 3), { 1, 0, 1 })
  lu.assertEquals(counts(stamps:slice { 1, 1 }, 3), { 0, 1, 0 })
  lu.assertEquals(counts(stamps, 1, 0.5, 1.7e18), { 0 })
  lu.assertEquals(counts(stamps, 2, -1e30, 1e30), { 0, 2 })
  lu.assertEquals(counts(A({ 0, 127, 128, 255 }, "u8"), 2, 0, 256), { 2, 2 })
  lu.assertEquals(counts(A({ true, false, true }, "bool"), 2), { 1, 2 })
  raises("min must not be above max", counts, stamps, 2, nil, 1.7e18)
end

T.test_histograms_of_integers = sample.property(12, function(r, seed)
  local a, values =
    hard.array(r, { 200 }, hard.INTEGERS[seed % #hard.INTEGERS + 1])
  local bins, want = r:choose { 1, 2, 7, 30 }, {}
  table.sort(values, function(x, y)
    return exact.compare(x, y) < 0
  end)
  local width, next = exact.sub(values[#values], values[1]), 1
  for bin = 1, bins do
    local first, edge = next, exact.mul(width, bin)
    local function belongs(x)
      return exact.compare(exact.mul(exact.sub(x, values[1]), bins), edge) < 0
    end
    while values[next] and (bin == bins or belongs(values[next])) do
      next = next + 1
    end
    want[bin] = next - first
  end
  lu.assertEquals(counts(a, bins), want)
end)

return T
