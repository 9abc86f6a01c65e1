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

function T.test_normal_numbers_are_those_of_box_and_muller()
  for dtype, epsilon in pairs { f32 = 2 ^ -23, f64 = 2 ^ -52 } do
    local is_single, options = dtype == "f32", { seed = 7, dtype = dtype }
    local u = cg.random(4000, options):totable()
    local z = cg.normal(4000, options):totable()
    -- A uniform f32 has 24 of the 32 bits from which a normal one is made.
    local doubt = is_single and 2 ^ -23 or 0
    for i = 1, #z, 2 do
      local radius =
        math.sqrt(-2 * math.log(u[i] + (is_single and 0 or 2 ^ -54)))
      local angle = 2 * math.pi * u[i + 1]
      local margin = radius * (8 * epsilon + 4 * doubt) + doubt / u[i] / radius
      lu.assertAlmostEquals(z[i], radius * math.cos(angle), margin)
      lu.assertAlmostEquals(z[i + 1], radius * math.sin(angle), margin)
    end
  end
  cg.verify(
    cg.normal(3, { seed = 7 }),
    { 0.00029160064877942, -0.30484700202942, 1.7887572050095 },
    { rtol = 4e-7, atol = 0 }
  )
end

function T.test_a_large_array_is_the_same_sequence()
  support.needs_gpu()
  for _, draw in ipairs { cg.random, cg.normal } do
    local parts = {}
    cg.seed(2)
    for i = 1, 5 do
      parts[i] = draw(2 ^ 21 + (i == 5 and 1003 or 0))
    end
    local joined = cg.concat(parts)
    cg.verify(draw(#joined, { seed = 2 }), joined, { atol = 0 })
  end
end

local function noise()
  return cg.concat {
    cg.random(5),
    cg.normal(3, { std = 2 }) + cg.random(3, { seed = 1 }),
    cg.random(3, { dtype = "i64", max = 1000 }):astype("f32"),
  }
end

local function reseeding()
  local first = noise()
  cg.seed(3)
  return first + noise()
end

-- Gives all the numbers of a run in which two functions take turns with plain calls.
local function history(prepare, f, g)
  cg.seed(11)
  local calls, numbers = { prepare(f), prepare(g), noise }, {}
  local streams = { cg.use(cg.device()), cg.stream() }
  for turn, which in ipairs { 1, 1, 2, 3, 1, 2, 2, 3, 1 } do
    if turn == 6 then cg.seed(-4) end
    numbers[turn] = support.using(streams[turn % 2 + 1], function()
      return calls[which]():copy()
    end)
  end
  return cg.concat(numbers):totable()
end

local function recorded(f)
  local graph, result = cg.record(f)
  return function()
    graph()
    return result
  end
end

function T.test_a_replay_draws_what_the_calls_would()
  local function plain(f)
    return f
  end
  local function replayed_in_fusion(f)
    return cg.fuse(recorded(f))
  end
  for _, f in ipairs { noise, cg.fuse(noise), reseeding } do
    local want = history(plain, f, noise)
    lu.assertNotEquals(want[1], want[12])
    lu.assertEquals(history(recorded, f, noise), want)
    lu.assertEquals(history(replayed_in_fusion, f, noise), want)
  end
end

function T.test_a_failed_recording_or_replay_draws_nothing()
  local graph = cg.record(noise)
  cg.seed(5)
  pcall(cg.record, function()
    reseeding()
    error("mine")
  end)
  raises("a graph cannot be called inside", cg.record, graph)
  graph:free()
  raises("the graph was freed", graph)
  lu.assertEquals(cg.random(4):bytes(), cg.random(4, { seed = 5 }):bytes())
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

function T.test_a_refused_replay_leaves_the_sequence_alone()
  local graph, a = cg.record(function()
    return cg.random(3)
  end)
  a:free()
  cg.seed(2)
  support.raises("was freed", graph)
  lu.assertEquals(cg.random(3):bytes(), cg.random(3, { seed = 2 }):bytes())
end

return T
