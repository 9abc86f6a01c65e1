-- A function's weak values (literals, plain arguments and indices) are the running Lua's
-- numbers, even if it has no integers. The reference is the same function, called in Lua.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = support.suite(nil, true)

local function result_of(kernel, dtype, ...)
  local out = cg.zeros(1, dtype)
  cg.kernel(kernel):over(1)(out, ...)
  return out[1]
end

local function factorial(out, n)
  local s = 1
  for i = 1, n do
    s = s * i
  end
  out[1] = s
end

function T.test_a_product_is_the_running_luas()
  for _, n in ipairs { 18, 20, 21, 170 } do
    local host = {}
    factorial(host, n)
    lu.assertEquals(result_of(factorial, "f64", n), host[1] + 0.0)
  end
  if support.has_integers then return end
  lu.assertEquals(result_of(factorial, "f64", 21), 51090942171709440000)
  support.raises("fits 64 bits, got 5.1", result_of, factorial, "i64", 21)
end

function T.test_a_string_is_lua_5_4_everywhere()
  local source =
    "function(out, n) local s = 1 for i = 1, n do s = s * i end out[1] = s end"
  lu.assertEquals(result_of(source, "f64", 21), -4249290049419214848)
end

function T.test_an_element_times_a_free_number()
  local settings = { scale = 1e6 }
  local function scale(out, x)
    out[1] = x[1] * settings.scale
  end
  for _, dtype in ipairs { "i64", "f64" } do
    lu.assertEquals(result_of(scale, dtype, cg.full(1, 5000, "i32")), 5e9)
  end
end

function T.test_a_product_that_only_becomes_a_float_does_not_wrap()
  local physics, x = { c = 299792458.0 }, cg.full(1, 5000, "i32")
  local function energy(mass, constants)
    return mass * constants.c * constants.c
  end
  local function by_path(out, mass)
    out[1] = mass[1] * physics.c * physics.c
  end
  local function by_copy(out, mass)
    out[1] = energy(mass[1], physics)
  end
  local function squared(out, data, middle)
    local distance = data - middle
    out[1] = distance * distance
  end
  for _, kernel in ipairs { by_path, by_copy } do
    lu.assertEquals(result_of(kernel, "f64", x), energy(5000, physics))
    lu.assertEquals(
      result_of(kernel, "f64", x:astype("u32")),
      energy(5000, physics)
    )
  end
  lu.assertEquals(result_of(squared, "f64", cg.i64(2e9), 1e10), 6.4e19)
  local hash = { factor = 1000000007 }
  local function remainder(out, data)
    out[1] = data * hash.factor % 1000003
  end
  lu.assertEquals(result_of(remainder, "f64", cg.i64(1700000001)), 261262)
end

function T.test_keys_stay_exact()
  local function pack(out, high, low)
    local key = cg.i64(high) * 0x80000000 + low
    local least = math.maxinteger
    for k = key, key + 2 do
      least = math.min(least, k + 1)
    end
    out[1] = least % 0x80000000
  end
  lu.assertEquals(result_of(pack, "i64", cg.i32(2 ^ 31 - 1), cg.i32(6)), 7)
  local function hash(out, x)
    local mixed = x * 0x9E3779B97F4A7C15
    out[1] = mixed == 0x3C6EF372FE94F82A and mixed % 256 or 0
  end
  lu.assertEquals(result_of(hash, "i32", cg.u64(2)), 0x2A)
end

function T.test_indices_and_counts_need_no_f64()
  local function count(out, flat, width)
    local i, j = cg.index()
    local x, steps = flat[(i - 1) * width + j], 0
    while x < 4 and steps < 100 and j + steps <= width do
      x, steps = x * x + 0.25, steps + 1
    end
    out[i][j] = steps + (i + j) % 2 + cg.block_idx.x * cg.block_dim.x
  end
  local ptx = cg.kernel(count):ptx(cg.zeros({ 2, 5 }, "i32"), cg.zeros(10), 5)
  lu.assertNotStrContains(ptx, "f64")
end

function T.test_a_large_argument_after_a_small_one()
  local out = cg.zeros(1, "i64")
  local function next_but_one(to, n)
    to[1] = n + 1 + 1 - n
  end
  local launch = cg.kernel(next_but_one):over(1)
  for _, n in ipairs { 7, 2 ^ 53, 9 } do
    local host = {}
    next_but_one(host, math.floor(n))
    launch(out, n)
    lu.assertEquals(out[1], host[1])
  end
end

-- stylua: ignore
local LITERALS = {
  "1", "3", "10", "255", "16777217", "2147483648", "1103515245", "4294967297",
  "9007199254740991", "9007199254740993", "0x9E3779B97F4A7C15", "big",
}
-- stylua: ignore
local TEMPLATES = {
  "(E + E)", "(E - E)", "(E * E)", "(E * E)", "(-E)", "(E % L)", "math.min(E, E)",
  "math.max(E, E)", "math.abs(E)", "(E < E and E or E)",
  "math.floor(E % 1000000007 / 3)", "t[E % 2 + 1]", "twice(E)",
}
local VARIABLES = { "a", "b", "i", "k", "t[2]" }

local PROGRAM = [[
local cg, big = require "cudagrid", 3000000019
local function twice(x) return x + x end
local function f(i, n)
  local a, b, k, t = i, 1, 0, { 2, i * 7 }
  for _ = 1, n do
    k = k + 1
    a, t[1] = E, E
    if E < E then b = E end
  end
  return a, b, E %% 2.5
end
return f, function(out, n)
  local i = cg.index()
  out[i] = { f(i, n) }
end]]

local function program(seed)
  local random = support.generator(seed * 7919 + 1)
  local function fill(template, depth)
    return (
      template:gsub("%f[%w][EL]%f[%W]", function(kind)
        local list = kind == "L" and LITERALS
          or depth > 0 and random(5) > 1 and TEMPLATES
          or random(3) > 1 and VARIABLES
          or LITERALS
        return fill(list[random(#list)], depth - 1)
      end)
    )
  end
  return fill(PROGRAM:format(), 2)
end

function T.test_random_functions_give_what_they_do_in_lua()
  for seed = 1, tonumber(os.getenv("PROGRAMS")) or 60 do
    shell.with_file(program(seed), function(path)
      local f, kernel = dofile(path)
      local out, trips = cg.zeros({ 20, 3 }, "f64"), seed % 2 + 2
      cg.kernel(kernel):over(#out)(out, trips)
      for i, got in ipairs(out:totable()) do
        for k, want in ipairs { f(i, trips) } do
          local same = got[k] == want + 0.0 or got[k] ~= got[k] and want ~= want
          local text = "row %d, result %d is %.17g, not %.17g, in\n%s"
          lu.assertTrue(same, text:format(i, k, got[k], want, program(seed)))
        end
      end
    end)
  end
end

return T
