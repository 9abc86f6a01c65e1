-- Normal random numbers, and comparisons that fail, beside CuPy's and PyTorch's, which
-- normal_compare.py times.
local cg = require "cudagrid"
local measure = require "measure"

local SIDE = 16384
local SHAPE, GIVEN = { SIDE, SIDE }, { rtol = 1e-5, atol = 1e-8 }

---Gives a matrix, and a twin of it in which ten elements are wrong.
---@param is_transposed? boolean The twin's columns lie along memory.
---@return cudagrid.Array got, cudagrid.Array want
local function nearly_equal(is_transposed)
  local want = cg.random(SHAPE)
  local got = is_transposed and want:transpose():copy():transpose()
    or want:copy()
  for k = 1, 10 do
    got[1500 * k][1400 * k] = 1 + k
  end
  return got, want
end

local function refute(...)
  assert(not cg.compare(...))
end

-- stylua: ignore
measure.beside_peers("normal_compare.py", { compare = refute }, {
  { "normal.f32", function() return SHAPE end },
  { "normal.f64", function() return { SIDE, SIDE / 2 }, "f64" end },
  { "normal.f16", function() return SHAPE, "f16" end },
  { "normal.bf16", function() return SHAPE, "bf16" end },
  { "compare.few_wrong", nearly_equal },
  { "compare.few_wrong_transposed", function() return nearly_equal(true) end },
  { "compare.all_wrong", function() local want = cg.random(SHAPE); return want + 1, want end },
  { "compare.unrelated_by_atol", function() return cg.random(SHAPE), cg.random(SHAPE), GIVEN end },
})

measure.row("compare, few wrong beside none, ms", function()
  local got, want = nearly_equal()
  local row = measure.in_turn(3, {
    ours = measure.timer(refute, { got, want }),
    against = measure.timer(cg.verify, { want:copy(), want }),
  })
  row.scale, row.most, row.of = 1e3, 1.5, "a pass"
  return row
end)

-- Thousands of these elements are close by chance, and the CPU judges each of those by its
-- neighbours. The peers have no such tolerance.
measure.row("compare, unrelated by default, ms", function()
  local got, want = cg.random(SHAPE), cg.random(SHAPE)
  local row = measure.in_turn(
    1,
    { ours = measure.until_done(function()
      refute(got, want)
    end) }
  )
  row.scale = 1e3
  return row
end)
