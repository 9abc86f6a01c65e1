-- What the constructors make when no dtype is named, and sequences of integers.
local Big = require "ops.big"
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local raises = support.raises
local T = {}

-- Each makes an array that holds x.
-- stylua: ignore
local MAKERS = {
  function(x, dtype) return cg.array({ x }, dtype) end,
  function(x, dtype) return cg.array(x, dtype) end,
  function(x, dtype) return cg.array({ { 0.5, 1 }, { 2, x } }, dtype) end,
  function(x, dtype) return cg.array({ cg.f64(x) }, { dtype = dtype }) end,
  function(x, dtype) return cg.full(3, x, dtype) end,
  function(x, dtype) return cg.from_function(2, function() return x end, dtype) end,
  function(x, dtype) return cg.linspace(0, x, 2, dtype) end,
  function(x, dtype) return cg.linspace(x, 0, 2, dtype) end,
  function(x, dtype) return cg.range(x, 0.5, -x, dtype) end,
}

function T.test_long_whole_numbers_need_a_dtype()
  for _, make in ipairs(MAKERS) do
    for _, x in ipairs { 123456789, 123456789.0, -16777217, 2 ^ 53 - 1 } do
      raises("name a dtype", make, x)
      lu.assertEquals(
        { make(x, "f32").dtype, make(x, "f64").dtype },
        { "f32", "f64" }
      )
    end
    for _, x in ipairs { 1e12, 2 ^ 24, 123456792, 1234567e8, 2 ^ 53 + 2, 1e30 } do
      lu.assertEquals(make(x).dtype, "f32")
    end
  end
  lu.assertEquals(cg.array({ 123456789.5 })[1], 123456792)
  raises(
    "the item at [2][1] is 123456789, which the default dtype f32 would round to 123456792",
    cg.array,
    { { 1 }, { 123456789 } }
  )
end

T.test_the_default_goes_by_digits = sample.property(300, function(r)
  local digits = tostring(r.draw(9))
  for _ = 2, r.draw(15) do
    digits = digits .. r.draw(10) - 1
  end
  local x = tonumber(digits .. ("0"):rep(r.draw(16 - #digits) - 1))
  local is_held = cg.array(x, "f32"):get() == x
  local is_short = #digits:gsub("0+$", "") <= 7
  lu.assertEquals((pcall(cg.array, { x })), is_held or is_short, digits)
end)

function T.test_steps_that_f32_cannot_tell_apart()
  raises("name a dtype", cg.range, 1700000000, 1700000002, 0.5)
  raises("name a dtype", cg.range, -1700000000, -1700000002, -0.5)
  raises("name a dtype", cg.range, 2 ^ 23 + 0.5, 2 ^ 23 + 4)
  raises("name a dtype", cg.linspace, 1, 1 + 1e-7, 5)
  raises("name a dtype", cg.linspace, 0, 1e-45, 5)
  raises("name a dtype", cg.random, 5, { min = 1e9, max = 1e9 + 0.5 })
  raises("name a dtype", cg.normal, 5, { mean = 1.7e9 })
  lu.assertEquals(cg.range(1700000000, 1700000002, 0.5, "f64")[2], 1700000000.5)
  lu.assertEquals(cg.range(1700000000, 1700000002, 0.5, "f32")[2], 1700000000)
  lu.assertEquals(cg.range(1700000000, 1700000002)[2], 1700000001)
  lu.assertEquals(cg.range(2 ^ 23 - 1, 2 ^ 23, 0.5)[2], 2 ^ 23 - 0.5)
  lu.assertEquals(cg.linspace(1e9, 1e9, 2):totable(), { 1e9, 1e9 })
  lu.assertEquals(#cg.range(0.5, 123456789, 1e8), 2)
end

function T.test_random_numbers_need_only_their_spread()
  local function varies(a)
    lu.assertEquals(a.dtype, "f32")
    lu.assertTrue(#a:unique() > 5)
  end
  varies(cg.random(30, { min = 0, max = 2 ^ 31 - 1, seed = 1 }))
  varies(cg.random(30, { min = -123456789, max = -123450001, seed = 1 }))
  varies(cg.random(30, { min = -3e38, max = 3e38, seed = 1 }))
  varies(cg.normal(30, { std = 123456789, seed = 1 }))
  varies(cg.normal(30, { mean = 1700000001, std = 3600, seed = 1 }))
  local message = "cannot tell a spread of 60 apart at 1700000001; name a dtype"
  raises(message, cg.random, 5, { min = 1700000001, max = 1700000061 })
  raises(message, cg.normal, 5, { mean = 1700000001, std = 60 })
  raises("name a dtype", cg.random, 5, { min = 1700000001, max = 1700000100 })
  raises("name a dtype", cg.normal, 5, { mean = 1e30 })
  cg.verify(cg.normal(5, { mean = 1e30, dtype = "f32" }), 1e30)
  cg.verify(cg.normal(5, { mean = 1e9, std = 0 }), 1e9)
  cg.verify(cg.random(5, { min = 1e9, max = 1e9 }), 1e9)
end

T.test_neighbours_differ_by_default = sample.property(300, function(r)
  local first = (r.draw(64) - 1) / 8 + r:choose { -1, 1 } * 2 ^ (19 + r.draw(4))
  local step = r:choose { -1, 1 }
    * (r.draw(2) == 1 and 2 ^ -r.draw(4) or r.draw(40) / 17)
  local last = first + 20 * step
  local ok, values = pcall(cg.range, first, last, step)
  if not ok then -- only for steps within two gaps between floats
    return lu.assertTrue(math.abs(step) <= math.abs(first) * 2 ^ -22, values)
  end
  values = values:totable()
  for i = 2, #values do
    lu.assertNotEquals(values[i], values[i - 1])
  end
end)

function T.test_linspace_of_integers_rounds_down()
  local function values(...)
    return cg.linspace(...):totable()
  end
  lu.assertEquals(values(0, 4, 9, "i32"), { 0, 0, 1, 1, 2, 2, 3, 3, 4 })
  lu.assertEquals(values(1, -1, 5, "i8"), { 1, 0, 0, -1, -1 })
  lu.assertEquals(values(0.5, 2.5, 5, "u8"), { 0, 1, 1, 2, 2 })
  lu.assertEquals(values(1.5, 9, 1, "u8"), { 1 })
  raises("element 3 must be u8", cg.linspace, 0, 300, 3, "u8")
end

T.test_linspace_of_integers_is_exact = sample.property(60, function(r)
  local function draw()
    return r:choose { -1, 1 } * r.draw(2 ^ 20) * 2 ^ r:choose { 0, 0, 12, 42 }
  end
  local first, last, steps = draw(), draw(), r.draw(50)
  local got = cg.linspace(first, last, steps + 1, "i64"):bytes()
  for i = 0, steps do
    local way = ((Big.new(last) - first) * i):divide(Big.new(steps))
    lu.assertEquals(got:sub(8 * i + 1, 8 * i + 8), (way + first):bytes(8))
  end
end)

function T.test_mistakes_are_refused_in_plain_words()
  local m = cg.ones { 2, 2 }
  raises("too many arguments: 1 is not expected", m.free, m, 1)
  raises("its fields are named", support.set, m, 1, { x = 1, y = 2 })
  for _, row in ipairs {
    { x = 1, y = 2 },
    { 1, y = 2 },
    { 1, 2, 3, z = 4 },
    { [0] = 1, [7] = 2, [true] = 3, z = 4 },
  } do
    for _, rows in ipairs { { { 1, 2 }, row }, { row, { 1, 2 } } } do
      raises("its fields are named", cg.array, rows)
      raises("its fields are named", m.copy_from, m, rows)
      raises("its fields are named", cg.verify, m, rows)
    end
  end
  cg.verify(m, 1)
end

return T
