-- Lua kernels that move several elements at once.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local support = require "support.common"

local launcher = harness.launcher
local T = support.suite(nil, true)

local REVERSE = [[function(a, b)
  local i, j = cg.index()
  local count = 16 // a.itemsize
  local first, reversed = (j - 1) * count + 1, cg.table(count, a[1][1])
  for k, v in ipairs(cg.load_vector(a, i, first)) do reversed[count + 1 - k] = v end
  cg.store_vector(b, i, first, reversed)
end]]

function T.test_vectors_of_every_dtype_in_any_view()
  local kernel = cg.kernel(REVERSE)
  for _, dtype in ipairs(support.dtypes) do
    local count = 16 / support.sizes[dtype]
    local whole = cg.from_function({ 2, 64 }, function(i, j)
      if dtype == "bool" then return j % 3 == i end
      return (dtype:find("^u") and 1 or -1) * (i + j)
    end, dtype)
    for _, columns in ipairs {
      { 1, 32 },
      { 2, 33 },
      { 3, 34 },
      { 5, 36 },
      { 64, 2, -2 },
    } do
      local a, b =
        whole:slice({}, columns), cg.zeros({ 2, 64 }, dtype):slice({}, columns)
      local want = a:totable()
      launcher(kernel, { 2, 32 / count })(a, b)
      cg.verify(b, function(i, j)
        return want[i][j + count - 1 - 2 * ((j - 1) % count)]
      end, { atol = 0 })
    end
  end
end

function T.test_vectors_move_at_once_where_they_are_aligned()
  local kernel, a = cg.kernel(REVERSE), cg.ones { 4, 12 }
  lu.assertStrContains(kernel:ptx(a, a), "ld.global.v4.f32")
  lu.assertStrContains(kernel:ptx(a, a), "st.global.v4.f32")
  lu.assertStrContains(kernel:ptx(a:reshape { 8, 6 }, a), "ld.global.v2.f32")
  lu.assertNotStrContains(kernel:ptx(a:slice({}, { 2, 9 }), a), "ld.global.v")
end

local WEIGH = [[function(p, out)
  local i = cg.index()
  out[i] = p[i][4] + 2 * p[i][2] * p[i][2] + 3 * p[i][1] - p[i][3] + p[i][4]
end]]

function T.test_neighbouring_columns_load_as_vectors()
  local kernel = cg.kernel(WEIGH)
  local function loads(p)
    local out, rows, forms = cg.zeros(#p, "f64"), p:totable(), {}
    launcher(kernel, out)(p, out)
    cg.verify(out, function(i)
      local r = rows[i]
      return 2 * r[4] + 2 * r[2] * r[2] + 3 * r[1] - r[3]
    end)
    for form in kernel:ptx(p, out):gmatch("ld%.global%.(v?%d?)") do
      forms[#forms + 1] = form == "" and "1" or form
    end
    return table.concat(forms, " ")
  end
  local ONE_BY_ONE = "1 1 1 1 1 1"
  for _, want in ipairs {
    { "v4", "v2 v2", dtype = "f32" },
    { "v4", "v2 v2", dtype = "i32" },
    { "v2 v2", "v2 v2", dtype = "f64" },
    { "v2 v2", "v2 v2", dtype = "i64" },
    { ONE_BY_ONE, ONE_BY_ONE, dtype = "i16" },
  } do
    local a = cg.range(-20, 99):astype(want.dtype)
    local wide = a:reshape { -1, 8 }
    lu.assertEquals(loads(wide:slice({}, { 2, 5 })), ONE_BY_ONE)
    lu.assertEquals(loads(a:reshape { -1, 4 }), want[1])
    lu.assertEquals(loads(wide:slice({ -1, 1, -2 }, { 5, 8 })), want[1])
    lu.assertEquals(loads(wide:slice({}, { 3, 6 })), want[2])
    lu.assertEquals(loads(a:reshape { -1, 6 }), want[2])
    lu.assertEquals(loads(a:reshape { -1, 5 }), ONE_BY_ONE)
    lu.assertEquals(loads(wide:slice({}, { 1, 8, 2 })), ONE_BY_ONE)
  end
end

function T.test_columns_do_not_load_ahead_of_a_store_or_a_test()
  local p, out = cg.array { { 1, 2 }, { 3, 4 } }, cg.zeros(3)
  launcher(function(a, same, sums)
    local x = a[1][1]
    same[1][2] = 20
    sums[1] = x + a[1][2]
    sums[2] = a[2][1] + (x > 5 and a[2][2] or 0)
    sums[3] = a[1][2] + a[2][1] -- neighbours, but not aligned
  end, 1)(p, p, out)
  lu.assertEquals(out:totable(), { 21, 3, 23 })
end

return T
