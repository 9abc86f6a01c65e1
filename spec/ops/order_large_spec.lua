-- Sorting and selection at sizes that fill a GPU, where blocks take more than one tile.
-- Each result is checked against other operations.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local T = {}

function T.setUp()
  support.needs_gpu()
  lu.skipIf(cg.device().limits.memory < 70e9, "needs 70 GB")
end

function T.tearDown()
  cg.device():trim()
end

local function same(got, want)
  cg.verify(got, want, { atol = 0 })
end

function T.test_selection_agrees_with_a_sort()
  for _, case in ipairs {
    { { 1, 2 ^ 25 + 77 }, "f32" },
    { { 301, 50257 }, "f16" },
    { { 20001, 999 }, "f32" },
    { { 3, 2 ^ 20 + 1 }, "i64" },
  } do
    local a, n = cg.random(case[1], { dtype = case[2], seed = 1 }), case[1][2]
    local order = a:argsort { descending = true }
    local sorted = a:take_along(order, 2)
    same(a:sort():flip(2), sorted)
    lu.assertTrue(
      cg.less_equal(sorted:slice({}, { 2, -1 }), sorted:slice({}, { 1, -2 }))
        :all()
    )
    local values, indices = a:topk(500)
    same(values, sorted:narrow(2, 1, 500))
    same(indices, order:narrow(2, 1, 500))
    local wanted = sorted:take({ n, (n + 1) / 2, 1 }, 2):transpose()
    local got = a:quantile({ 0, 0.5, 1 }, 2)
    same(got, wanted:astype(got.dtype))
  end
end

function T.test_masks_agree_with_running_counts()
  local a = cg.random(2 ^ 24 + 5, { dtype = "i32", max = 999, seed = 1 })
  local mask = cg.less(a, 300)
  local places, counts = mask:nonzero(), mask:cumsum()
  same(counts:take(places), cg.range(1, counts[#a]))
  same(a[mask], a:take(places))
  local b = a:copy()
  b[mask] = -a[mask]
  same(b, cg.where(mask, -a, a))
  local values, inverse, totals = a:unique { inverse = true, counts = true }
  same(values:take(inverse), a)
  same(totals, a:histogram { bins = 1000, min = 0, max = 1000 })
end

function T.test_selection_past_2_to_the_31()
  local n = 2 ^ 31 + 1001
  local a = cg.ones(n, "u8")
  a[n - 1], a[2 ^ 31 + 1], a[7] = 9, 9, 0
  lu.assertEquals(select(2, a:topk(3)):totable(), { 2 ^ 31 + 1, n - 1, 1 })
  lu.assertEquals(a:quantile { 0, 0.5, 1 }, { 0, 1, 9 })
  local mask = cg.greater(a, 0)
  a[mask] = a[mask]:flip(1)
  lu.assertEquals({ a[2], a[7], a[1002], a[n - 1] }, { 9, 0, 9, 1 })
  a:fill(0)[n] = 1
  lu.assertEquals(a:searchsorted(1), n)
end

return T
