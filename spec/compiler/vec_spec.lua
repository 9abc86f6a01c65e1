-- cg.vec, on the host and in kernels, and whole rows.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local support = require "support.common"

local T = {}
local gives, raises, vec = harness.gives, support.raises, cg.vec
local unpack = table.unpack or unpack

local function exercise(out, a, b)
  local u, v = cg.vec(a), vec(b)
  out[1], out[2], out[3], out[4] = u + v, u - v, u * v, u / v
  out[5], out[6], out[7], out[8] = 2 * u + 1, 1 - u / 4, -u % 3, 12 / v
  out[9], out[10] = u:normalized(), u ^ 2
  local sum, moved = u * 0, cg.vec(u)
  for _ = 1, #out do
    sum = sum + v
  end
  moved.x, moved[2] = u:dot(v), v:norm()
  out[11], out[12] = sum, moved
  out[13] = u * 0
    + (u == cg.vec(a) and 1 or 0)
    + (u ~= v and 2 or 0)
    + 4 * #u
    + u.y
end

function T.test_the_host_and_a_kernel_agree()
  for n = 2, 4 do
    local a = cg.array({ unpack({ 1.5, -2, 7, 0.25 }, 1, n) }, "f64")
    local b = cg.array({ unpack({ 3, 4, -12, 84 }, 1, n) }, "f64")
    local want, got = cg.zeros({ 13, n }, "f64"), cg.zeros({ 13, n }, "f64")
    exercise(want, a, b)
    harness.launcher(exercise, 1)(got, a, b)
    lu.assertEquals(got:totable(), want:totable())
    lu.assertEquals(got[12][2], ({ 0, 5, 13, 85 })[n])
  end
end

function T.test_on_the_host()
  local v = vec(1, 2, 3)
  lu.assertEquals(tostring(v / 2), "vec(0.5, 1, 1.5)")
  lu.assertEquals({ v.x, v.y, v.z, vec(1, 2, 3, 4).w, #v }, { 1, 2, 3, 4, 3 })
  lu.assertEquals({ unpack(v:cross(vec(4, 5, 7))) }, { -1, 5, -3 })
  lu.assertEquals(v:dot(vec { 4, 5, 6 }), 32)
  lu.assertEquals(tostring(v - 2 * v + 1), "vec(0, -1, -2)")
  lu.assertTrue(v == vec(1, 2, 3) and v ~= vec(1, 2) and v ~= vec(1, 2, 4))
  lu.assertFalse(v == { 1, 2, 3 })
  lu.assertNil(v.other or v[4])
  lu.assertEquals(
    cg.array({ v, -v }):totable(),
    { { 1, 2, 3 }, { -1, -2, -3 } }
  )
end

function T.test_in_a_string_and_captured()
  gives(
    { -1, 5, -3, 3, -4 },
    "f32",
    [[
    local c, q = cg.vec(a, 2, 3):cross(cg.vec(4, 5, 7)), cg.vec(7, -7) // 2
    return c.x, c.y, c.z, table.unpack(q)]],
    1
  )
  local far, up = vec(100000000000, 0, 0), vec(0, 100000000000, 0)
  local out = cg.zeros(1, "f64")
  -- This kernel's PTX differs between Luas, so harness.launcher must not save it.
  cg.kernel(function(a)
    a[1] = far:dot(far) + far.x + (far * far).x - far:cross(up).z
  end):over(1)(out)
  lu.assertEquals(out[1], 1e22 + 1e11 + 1e22 - 1e22)
end

function T.test_a_norm_neither_overflows_nor_underflows_early()
  local kernel = cg.kernel(function(p, out)
    out[cg.index()] = cg.vec(p[cg.index()]):norm()
  end)
  for _, case in ipairs {
    { "f32", 2 ^ 120, 2 ^ -140 },
    { "f64", 2 ^ 1000, 2 ^ -1060 },
  } do
    local big, small = case[2], case[3]
    local rows = {
      { 3 * big, -4 * big },
      { 3 * small, 4 * small },
      { 0, 0 },
      { 1, -1 / 0 },
      { 0, 0 / 0 },
    }
    local out = cg.zeros(5, case[1])
    harness.launcher(kernel, 5)(cg.array(rows, case[1]), out)
    for i, want in ipairs { 5 * big, 5 * small, 0, 1 / 0 } do
      lu.assertEquals({ out[i], vec(rows[i]):norm() }, { want, want })
    end
    lu.assertIsNaN(out[5])
    lu.assertIsNaN(vec(rows[5]):norm())
  end
end

function T.test_a_row_of_any_view_gives_its_length()
  local kernel = cg.kernel(function(p, out)
    local tile, row = cg.shared { 2, 2 }, p[1]
    if #row > 1 then row = p[2] end
    tile[1] = { 3, 4 }
    local v = cg.vec(row)
    out[1], out[2], out[3] = #v, v[#v], cg.vec(tile[1]):norm()
  end, { block = 1 })
  local m, out = cg.range(1, 12, 1, "f32"), cg.zeros(3)
  for _, case in ipairs {
    { m:reshape { 3, 4 }, { 4, 8, 5 } },
    { m:reshape { 4, 3 }, { 3, 6, 5 } },
    { m:reshape({ 2, 6 }):transpose(), { 2, 8, 5 } },
    { m:reshape({ 2, 6 }):narrow(2, 1, 3), { 3, 9, 5 } },
  } do
    harness.launcher(kernel, 1)(case[1], out)
    lu.assertEquals(out:totable(), case[2])
  end
  raises(
    "only a row of 1 to 4 elements",
    kernel:over(1),
    m:reshape { 2, 6 },
    out
  )
  support.raises_late(
    "differ in length",
    cg.kernel(function(a, b, n)
      a[1] = cg.vec(n > 0 and a or b):norm()
    end):over(1),
    cg.zeros(3),
    cg.zeros(2),
    1
  )
end

function T.test_a_row_takes_another_row()
  local reverse = cg.kernel(function(p, q)
    local i = cg.index()
    p[i] = q[#q + 1 - i]
  end)
  for _, shape in ipairs { { 5, 1 }, { 5, 3 }, { 5, 4 }, { 5, 70 }, { 5, 6, 2 } } do
    local p = cg.zeros(shape, "f64")
    local q = cg.range(1, p.size, 1, "i32"):reshape(shape)
    harness.launcher(reverse, 5)(p, q)
    lu.assertEquals(p:totable(), q:flip(1):totable())
  end
  for _, n in ipairs { 3, 9 } do
    local words = ("a row of %d cannot fill axis 2 of 'p', whose extent is 2"):format(
      n
    )
    support.raises_late(
      words,
      reverse:over(1),
      cg.zeros { 1, 2 },
      cg.zeros { 1, n }
    )
  end
end

function T.test_products_are_fused_as_when_spelled_out()
  local x, y = 1 + 2 ^ -12, -1 - 2 ^ -11
  gives(
    { 2 ^ -24, -2 ^ -24, 2 ^ -24, 0 },
    "f32",
    [[
    local u, v = cg.vec(a, a), cg.vec(b, b)
    local product = u * a
    return (v + u * a).x, (-v - (u * u)).y, (a * a + v).x, (v + product).x]],
    cg.f32(x),
    cg.f32(y)
  )
end

function T.test_errors_are_at_the_users_line()
  for body, words in pairs {
    ["cg.vec(1)"] = "takes 2 to 4 numbers",
    ["cg.vec(1, 2, 3, 4, 5)"] = "takes 2 to 4 numbers",
    ["cg.vec(1, true)"] = "must be a number, got a value of type boolean",
    ["cg.vec(1, 2) + cg.vec(1, 2, 3)"] = "differ in length",
    ["cg.vec(1, 2) * { 1, 2 }"] = "a cg.vec is needed here",
    ["cg.vec(1, 2):dot(3)"] = "a cg.vec is needed here",
    ["cg.vec(1, 2):cross(cg.vec(3, 4))"] = "needs two cg.vec of 3",
    ["cg.vec(1, 2).z"] = "too short to have a component z",
    ["cg.vec(1, 2) v.r = 1"] = "only its components to set",
  } do
    local text = "function()\nlocal v = " .. body .. "\nend"
    local message = raises(words, cg.kernel(text):over(1))
    lu.assertStrContains(message, "[string]:2: ")
    lu.assertStrContains(message, body)
    local host = (loadstring or load)("local cg = ... return " .. text, "=host")
    lu.assertErrorMsgMatches("host:2: .*" .. words .. ".*", host(cg))
  end
  raises("must be a row of 2 to 4 numbers", vec, cg.zeros { 2, 2 })
  raises(
    "did you mean 'norm'?",
    cg.kernel("function() cg.vec(1, 2):nrom() end"):over(1)
  )
  local message = support.raises_late(
    "differ in length",
    cg.kernel [[function(a, b, n)
    local v = cg.vec(n > 0 and a or b)
  end]]:over(1),
    cg.zeros(3),
    cg.zeros(2),
    1
  )
  lu.assertStrContains(message, "[string]:2: ")
end

return T
