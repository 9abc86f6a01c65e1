-- Random numbers: the generator, its seeds and the distributions.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local raises = support.raises
local T = {}

local N = 40000
local NOISE = 5 / math.sqrt(N) -- five standard errors

-- The vector that Philox's authors publish for a key and a counter of zero. A
-- u32 is the more significant of two words.
function T.test_it_is_philox()
  local words = { 0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8 }
  cg.verify(cg.random(4, { seed = 0 }), function(i)
    return math.floor(words[i] / 256) / 2 ^ 24
  end, { atol = 0 })
  lu.assertEquals(
    cg.random(2, { seed = 0, dtype = "u32" }):totable(),
    { words[1], words[3] }
  )
end

function T.test_one_seed_is_one_sequence()
  local whole = cg.random(1200, { seed = 7 })
  cg.seed(7)
  local first = cg.random { 10, 40 }
  lu.assertNotEquals(cg.random(400, { seed = 8 }):bytes(), first:bytes())
  lu.assertEquals(
    first:bytes() .. cg.random(799):bytes(),
    whole:slice({ 1, -2 }):bytes()
  )
  local unseeded = "print(cg.random(1, 'f64')[1])"
  lu.assertNotEquals(support.child(unseeded), support.child(unseeded))
end

function T.test_every_device_draws_the_same()
  support.needs_gpu()
  for _, dtype in ipairs(support.dtypes) do
    local options = { seed = -3, dtype = dtype }
    lu.assertEquals(
      cg.random(999, options):bytes(),
      support.using("cpu", cg.random, 999, options):bytes()
    )
    if dtype:find("f") then
      cg.verify(
        cg.normal(999, options),
        support.using("cpu", cg.normal, 999, options)
      )
    end
  end
end

function T.test_uniform_floats()
  for _, dtype in ipairs { "f16", "bf16", "f32", "f64" } do
    local a = cg.random(N, { seed = 1, dtype = dtype, min = -1, max = 3 })
    lu.assertTrue(a:min() >= -1 and a:max() < 3 and a.dtype == dtype)
    lu.assertAlmostEquals(a:mean(), 1, 2 * NOISE)
    lu.assertAlmostEquals(a:std(), 4 / math.sqrt(12), NOISE)
  end
  lu.assertTrue(cg.isfinite(cg.random(99, { min = -3e38, max = 3e38 })):all())
end

function T.test_every_float_of_a_coarse_range_is_as_likely()
  for dtype, first in pairs { f16 = 2 ^ 10, bf16 = -2 ^ 8, f32 = 2 ^ 23 } do
    local range = { min = first, max = first + 8, bins = 8 }
    local a = cg.random(
      N,
      { seed = 1, dtype = dtype, min = range.min, max = range.max }
    )
    cg.verify(a:histogram(range) * (8 / N), 1, { atol = 3 * NOISE })
  end
end

function T.test_integers_include_both_ends()
  for _, dtype in ipairs { "i8", "i32", "i64" } do
    local a = cg.random(N, { seed = 2, dtype = dtype, min = -2, max = 3 })
    cg.verify(
      a:histogram { bins = 8, min = -3.5, max = 4.5 } * (6 / N),
      { 0, 1, 1, 1, 1, 1, 1, 0 },
      { atol = 3 * NOISE }
    )
  end
  for dtype, bits in pairs { bool = 0, u16 = 16, i32 = 31, i64 = 63, u64 = 64 } do
    lu.assertAlmostEquals(
      cg.random(N, { seed = 3, dtype = dtype }):mean() / 2 ^ bits,
      0.5,
      NOISE / 2
    )
  end
end

function T.test_normal()
  for _, dtype in ipairs { "f16", "f32", "f64" } do
    local z = (
      cg.normal(N, { seed = 4, dtype = dtype, mean = 1, std = 2 }):astype("f64")
      - 1
    ) / 2
    lu.assertAlmostEquals(z:mean(), 0, NOISE)
    lu.assertAlmostEquals(z:std(), 1, NOISE)
    lu.assertAlmostEquals(cg.less(cg.abs(z), 1):mean(), 0.6827, NOISE / 2)
    lu.assertAlmostEquals(
      cg.dot(z:slice { 2, -1 }, z:slice { 1, -2 }) / N,
      0,
      NOISE
    )
  end
end

function T.test_shapes_and_refusals()
  lu.assertEquals(
    { cg.random({}).rank, cg.normal({ 2, 0 }).size, cg.random(1, "f64").dtype },
    { 0, 0, "f64" }
  )
  raises("the shape", cg.random, -1)
  raises("the seed", cg.seed, 1.5)
  raises("the seed", cg.seed)
  for words, options in pairs {
    ["unknown option 'low'"] = { low = 1 },
    ["min must not be above max"] = { min = 2 },
    ["max must be a finite number that fits u8"] = { dtype = "u8", max = 256 },
    ["max must be a finite number"] = { max = math.huge },
    ["no min or max"] = { dtype = "bool", max = 1 },
  } do
    raises(words, cg.random, 3, options)
  end
  raises("cg.normal must be a float", cg.normal, 3, "i32")
  raises("std must be a finite number of 0 or more", cg.normal, 3, { std = -1 })
end

return T
