-- cg.rng, on the host and in kernels.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local support = require "support.common"

local launcher, raises = harness.launcher, support.raises
local T = support.suite(nil, true)

local EXACTLY, WORD = { rtol = 0, atol = 0 }, 2 ^ 32

-- Gives draw(rng, j) for each j of `count`, in a row for each id.
local function in_kernel(draw, seed, ids, count)
  local out = cg.empty({ ids, count }, "f64")
  launcher(function(rows, key)
    local id = cg.index()
    local rng = cg.rng(key, id - 1)
    for j = 1, rows.shape[2] do
      rows[id][j] = draw(rng, j)
    end
  end, ids)(out, seed)
  return out
end

local function on_host(draw, seed, ids, count)
  return cg.array(
    support.list(ids, function(id)
      local rng = cg.rng(seed, id - 1)
      return support.list(count, function(j)
        return draw(rng, j)
      end)
    end),
    "f64"
  )
end

-- These are the vectors that Philox's authors publish. No stream gets as far as the last
-- two counters, so they go to the functions that streams call.
local KNOWN = {
  { "0", "0", "0", { 0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8 } },
  {
    "0xFFFFFFFFFFFFFFFF",
    "0xFFFFFFFFFFFFFFFF",
    "0xFFFFFFFFFFFFFFFF",
    { 0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD },
  },
  {
    "0x299F31D0A4093822",
    "0x0370734413198A2E",
    "0x85A308D3243F6A88",
    { 0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1 },
  },
}

function T.test_it_is_philox()
  local private = support.private
  local words = private("cudagrid.kernel.library.generator").words
  for _, case in ipairs(KNOWN) do
    local key, id, counter = cg.u64(case[1]), cg.u64(case[2]), cg.u64(case[3])
    lu.assertEquals(private("cudagrid.core").philox(key, id, counter), case[4])
    local out = cg.empty({ 1, 4 }, "u32")
    launcher(function(rows, ...)
      rows[1] = words(...)
    end, 1)(out, key, id, counter)
    lu.assertEquals(out[1]:totable(), case[4])
  end
  local function word(rng)
    return rng:integer(0, WORD - 1)
  end
  lu.assertEquals(on_host(word, 0, 1, 4)[1]:totable(), KNOWN[1][4])
  lu.assertEquals(in_kernel(word, 0, 1, 4)[1]:totable(), KNOWN[1][4])
end

function T.test_stream_0_is_that_of_the_operations()
  for _, dtype in ipairs { "f32", "f64" } do
    local options = { seed = 7, dtype = dtype }
    local function uniform(rng)
      return rng:uniform(dtype)
    end
    local function normal(rng)
      return rng:normal(dtype)
    end
    cg.verify(in_kernel(uniform, 7, 1, 99)[1], cg.random(99, options), EXACTLY)
    cg.verify(in_kernel(normal, 7, 1, 99)[1], cg.normal(99, options), EXACTLY)
    local near = { rtol = 0, atol = dtype == "f32" and 1e-5 or 1e-14 }
    cg.verify(in_kernel(normal, 7, 5, 99), on_host(normal, 7, 5, 99), near)
  end
end

-- The draws take different counts of words, and half of some are rejected.
local function mixed(rng, j)
  local kind = j % 7
  if kind == 0 then return rng:uniform() end
  if kind == 1 then return rng:uniform("f64") end
  if kind == 2 then return rng:integer(-j, j) end
  if kind == 3 then return rng:integer(0, 2 ^ 31) end
  if kind == 4 then return rng:integer(-2 ^ 52, j) end
  if kind == 5 then return rng:integer(1, 2 ^ 53) end
  return rng:normal() * 0 + rng:integer(j, j)
end

function T.test_the_host_and_kernels_agree()
  for _, seed in ipairs {
    1,
    -5,
    2 ^ 53,
    cg.i32(-5),
    cg.u32(WORD - 1),
    cg.u64("0xFEDCBA9876543210"),
  } do
    cg.verify(
      in_kernel(mixed, seed, 40, 30),
      on_host(mixed, seed, 40, 30),
      EXACTLY
    )
  end
end

-- A separate program in Python, with integers of any size, gave these.
function T.test_every_lua_gives_the_same_numbers()
  local rng = cg.rng(-2 ^ 40 - 3, 2 ^ 45 + 1)
  lu.assertEquals(
    support.list(7, function(j)
      return mixed(rng, j)
    end),
    {
      1479867701622079 / 2 ^ 53,
      0,
      1463000409,
      -3095497111830872,
      2822750595169347,
      6,
      6750031 / 2 ^ 24,
    }
  )
end

function T.test_integers_have_no_bias()
  local N = 4000
  -- A plain remainder would give the first third of these ranges half of the time.
  for _, count in ipairs { 6, 3 * 2 ^ 30, 3 * 2 ^ 51 } do
    local thirds = in_kernel(function(rng)
      return cg.idiv(rng:integer(0, count - 1), count / 3)
    end, 3, N / 10, 10)
    for third = 0, 2 do
      local share = cg.equal(thirds, third):sum() / N
      lu.assertAlmostEquals(share, 1 / 3, 4 * math.sqrt(2 / 9 / N))
    end
    lu.assertEquals({ thirds:min(), thirds:max() }, { 0, 2 })
  end
end

function T.test_streams_are_unrelated()
  local N = 4000
  local function normal(rng)
    return rng:normal()
  end
  local z, other = in_kernel(normal, 1, N, 2), in_kernel(normal, 2, N, 2)
  local x, noise = z:slice({}, 1), 4 / math.sqrt(N)
  lu.assertAlmostEquals(z:mean(), 0, noise)
  lu.assertAlmostEquals(z:std(), 1, noise)
  for _, y in ipairs { z:slice({}, 2), x:roll(1), other:slice({}, 1) } do
    lu.assertAlmostEquals((x * y):mean(), 0, noise)
  end
end

function T.test_an_f32_kernel_stays_cheap()
  local function ptx(body)
    local source =
      "function(a, seed) local i = cg.index() local rng = cg.rng(seed, i) %s end"
    return cg.kernel(source:format(body)):ptx(cg.zeros { 2, 5 }, 1)
  end
  local walk = ptx [[for j = 1, a.shape[2] do
    a[i][j] = rng:uniform() + rng:normal() * rng:integer(1, 6) end]]
  lu.assertNotStrContains(walk, ".local")
  lu.assertNil(
    walk:gsub("mov%.b64[^\n]*", ""):match("\n%s*[@%a][^\n]*%.f64[^\n]*")
  )
  -- Four words take one turn of Philox, with no test of how many are left.
  local function products(count)
    local text = ptx(support.numbered(count, "a[i][#] = rng:uniform()", " "))
    return select(2, text:gsub("3528531795", ""))
  end
  lu.assertTrue(products(4) > 0 and products(4) <= 10 and products(5) > 10)
end

function T.test_mistakes_on_the_host()
  local rng = cg.rng(1, 1)
  raises("cg.rng takes a seed and an id", cg.rng, 1)
  raises(
    "the seed must be a whole number that fits 64 bits, got 0.5",
    cg.rng,
    0.5,
    1
  )
  raises("the id must be a whole number that fits 64 bits", cg.rng, 1, "1")
  raises("with a colon", rng.uniform)
  raises("with a colon", rng.integer, 1, 6)
  raises('take only a dtype, "f32" or "f64"', rng.normal, rng, 0, 1)
  raises('take only a dtype, "f32" or "f64"', rng.uniform, rng, "f16")
  raises(
    "the last bound of rng:integer must be a whole number",
    rng.integer,
    rng,
    6
  )
  raises("the first bound of rng:integer", rng.integer, rng, 1.5, 6)
  raises("rng:integer takes two bounds", rng.integer, rng, 1, 6, 2)
  raises("needs first <= last", rng.integer, rng, 2, 1)
  raises("less than 2^53 between them", rng.integer, rng, 0, 2 ^ 53)
  lu.assertEquals(rng:uniform(), cg.rng(1, 1):uniform())
end

function T.test_mistakes_in_kernels()
  for _, case in ipairs {
    { "cg.rng(1):uniform()", "cg.rng takes a seed and an id" },
    { "cg.rng(a, 1):uniform()", "the seed must be a whole number" },
    { "cg.rng(1, a[1]):uniform()", "whole" },
    { "rng.uniform()", "with a colon" },
    { "rng:unifrom()", "did you mean 'uniform'" },
    { "rng:uniform(-1, 1)", "take only a dtype" },
    {
      "rng:integer(6)",
      "the last bound of rng:integer must be a whole number",
    },
    { "rng:integer(0, a[1])", "whole" },
    { "rng:integer(#a + 1, #a)", "needs first <= last" },
    { "rng:integer(math.mininteger, math.maxinteger)", "less than 2^53" },
  } do
    local source = "function(a) local rng = cg.rng(1, 1)\na[1] = %s end"
    local ok, message = pcall(function()
      cg.kernel(source:format(case[1])):over(1)(cg.full(1, 0.5))
      cg.sync()
    end)
    lu.assertFalse(ok, case[1])
    lu.assertStrContains(message, case[2])
    lu.assertStrContains(message, "[string]:2:")
  end
end

function T.test_a_stream_of_the_host_stays_there()
  local rng, out = cg.rng(1, 1), cg.zeros(1)
  raises("all threads would share this cg.rng", function()
    launcher(function(a)
      a[1] = rng:uniform()
    end, 1)(out)
  end)
  raises("all threads would share this cg.rng", function()
    launcher(function(a, given)
      a[1] = given:integer(1, 6)
    end, 1)(out, rng)
  end)
end

return T
