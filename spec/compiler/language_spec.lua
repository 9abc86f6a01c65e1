-- The kernel language's control flow, functions, tables and arrays.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local support = require "support.common"

local gives, launcher = harness.gives, harness.launcher
local T = support.suite(nil, true)

local function ints(list)
  return cg.array(list, "i32")
end

function T.test_and_or_give_values()
  gives(
    { 1, 20, 3, 5, 7, 1, 9 },
    "i32",
    [[local t, f, none = a[1] > 0, a[1] < 0, nil
    return t and 1 or 2, f and 10 or t and 20 or 30, f and 1 or (f and 2 or 3), none or 5,
      0 and 7 or 8, (t and not f) and 1 or 0, t and (f and 8 or 9) or 10]],
    ints { 1 }
  )
  gives(
    { false, true, true },
    "bool",
    "return a and b, a or b, a and b or not b",
    true,
    false
  )
end

function T.test_and_or_skip_what_they_do_not_need()
  local body =
    "local i = b[1] return i <= #a and a[i] or -1, (i > #a or a[i] > 0) and 1 or 0"
  gives({ -1, 1 }, "i32", body, ints { 5 }, ints { 2 })
end

function T.test_for_loops_count_as_in_lua()
  local body =
    "local n, last = 0, 0 for i = a, b, c do n, last = n + 1, i end return n, last"
  for _, case in ipairs {
    { 1, 10, 1, { 10, 10 } },
    { 1, 10, 4, { 3, 9 } },
    { 10, 1, -3, { 4, 1 } },
    { 5, 4, 1, { 0, 0 } },
    { 4, 5, -1, { 0, 0 } },
  } do
    gives(case[4], "i64", body, case[1], case[2], case[3])
  end
  gives(
    { 5, 1 },
    "f64",
    "local n, last = 0, 0 for x = 0, a, 0.25 do n, last = n + 1, x end return n, last",
    1.1
  )
  gives(
    { 3 },
    "i32",
    "local n = 0 for _ = 1, a / 2 do n = n + 1 end return n",
    7.5
  )
  gives(
    { 12 },
    "i32",
    "local n = 0 for i = 1, 3 do i = 2 * i n = n + i end return n"
  )
  gives(
    { 70 },
    "i32",
    "for i = 1, math.huge do if i * i > 4800 then return i end end return 0"
  )
end

function T.test_loops_of_every_length_around_the_unrolling()
  local a = cg.range(1, 70, 1, "i32")
  for n = 0, 9 do
    local body =
      "local s = 0 for i = 3, b + 2 do s = s * 3 + a[i - 1] end return s"
    local want = 0
    for i = 3, n + 2 do
      want = want * 3 + i - 1
    end
    gives({ want }, "i64", body, a, n)
  end
  gives(
    { 2485 },
    "i32",
    "local s = 0 for i = 1, 70 do s = s + a[i] end return s",
    a
  )
end

function T.test_while_repeat_break_and_goto()
  gives(
    { 111, 4, 25 },
    "i32",
    [[local n, steps, k, odd = a[1], 0, 0, 0
    while n ~= 1 do n, steps = n % 2 == 0 and n // 2 or 3 * n + 1, steps + 1 end
    repeat local square = k * k k = k + 1 until square >= 9
    for i = 1, a[1] do
      if i > 10 then break elseif i % 2 == 0 then goto continue end
      odd = odd + i
      ::continue::
    end
    return steps, k, odd]],
    ints { 27 }
  )
end

function T.test_functions()
  gives(
    { 3, 2, 2, 9, 6, 3, 30 },
    "i32",
    [[local calls = 0
    local function order(x, y) calls = calls + 1 if x > y then return x, y end return y, x end
    local function twice(f, x) return f(f(x)) end
    local function sum(...) local s = 0 for _, v in ipairs { ... } do s = s + v end return s end
    local function scaled(x, by) return x * (by or 10) end
    local high, low = order(a[1], a[2])
    order(1, 2)
    return high, low, calls, twice(function(x) return x + high end, 3),
      sum(1, order(2, 3)), select("#", nil, table.unpack { 1, 2 }), scaled(select(-1, 2, 3))]],
    ints { 2, 3 }
  )
end

function T.test_default_arguments_and_nested_callbacks()
  gives(
    { 6, 15, 18, 5 },
    "i32",
    [[local function scaled(x, k) k = k or 2 return x * k end
    local function each(n, f) if n == nil then n = 2 end for i = 1, n do f(i) end end
    local function never() error("not reached", 2) end
    local sum = 0
    each(nil, function(i) each(a, function(j) sum = sum + i * j end) end)
    if a < 0 then sum = never() + 1 end
    return scaled(a), scaled(a, 5), sum, table.unpack({ 4, 5, 6 }, 2, 2)]],
    3
  )
end

function T.test_a_loop_may_test_what_its_bounds_did()
  local inner = "for _ = 1, a do s = s + 1 end s = s + (a > 1 and 100 or 200)"
  gives(
    { 309 },
    "i32",
    "local s = 0 for _ = 1, a do " .. inner .. " end return s",
    3
  )
  local floats =
    "local s = 0 for _ = a, b, 0.5 do s = s + (a < b and 1 or 10) end "
  gives(
    { 3 },
    "f32",
    floats .. "if a > b then for x = a, b, 0.5 do s = x end end return s",
    1,
    2
  )
end

function T.test_a_kernel_takes_any_number_of_arguments()
  local total = cg.kernel [[function(out, ...)
    local i, s = cg.index(), 0
    for _, a in ipairs { ... } do s = s + a[i] end
    out[i] = s
  end]]
  local a, out = cg.range(1, 3, 1, "f32"), cg.zeros(3)
  launcher(total, out)(out, a)
  cg.verify(out, a)
  launcher(total, out)(out, a, a, a)
  cg.verify(out, { 3, 6, 9 })
  lu.assertEquals(tostring(total), "kernel kernel(out, ...)")
end

function T.test_constants_choose_what_is_compiled()
  local body = [[if a.dtype == "bool" then return a[1] and 1 or 0
    elseif a.rank == 2 then return a[1][2] + a.itemsize end
    return type(a) == "userdata" and math.type(a[1]) == "float" and a[1] or -1]]
  gives({ 1 }, "f32", body, cg.array({ true }, "bool"))
  gives({ 8 }, "f32", body, cg.array({ { 5, 6 } }, "i16"))
  gives({ 7 }, "f32", body, cg.array { 7 })
end

function T.test_tables_are_references()
  gives(
    { 9, 9, 5, 2, 7 },
    "i32",
    [[local t = { 1, 2, 3 }
    local same, point = t, { x = 1, inner = t }
    local function set(list, v) list[1] = v end
    set(same, 9)
    local rows = { t, t }
    rows[2][3] = 5
    point.x = point.x + 1
    local grid = cg.table({ 2, 2 }, 7)
    grid[1][1] = 0
    return t[1], point.inner[1], rows[1][3], point.x, grid[2][1] ]]
  )
end

function T.test_tables_that_are_replaced_keep_their_old_values()
  gives(
    { 55, 34 },
    "i32",
    [[local function step(p) return { x = p.y, y = p.x + p.y } end
    local p, old = { x = 0, y = 1 }, { x = 0, y = 0 }
    for _ = 1, a do old = p p = step(p) end
    return p.x, old.x]],
    10
  )
end

function T.test_tables_indexed_at_run_time()
  local sort = [[local t = cg.table(5, 0)
    for i = 1, 5 do
      local k = i
      while k > 1 and t[k - 1] > a[i] do t[k] = t[k - 1] k = k - 1 end
      t[k] = a[i]
    end
    return table.unpack(t)]]
  gives({ 1, 2, 4, 7, 9 }, "f32", sort, cg.array { 7, 2, 9, 1, 4 })
  gives(
    { 30, 4, 0, 8 },
    "i32",
    [[local fixed, grid, p, q = { { 10, 20 }, { 30, 40 } }, cg.table({ 2, 3 }, 0), { 1 }, { 2 }
    grid[a][b] = 4
    local chosen = a > b and p or q
    chosen[1] = 8
    return fixed[a][b], grid[2][1], grid[1][1], p[1] ]],
    2,
    1
  )
end

function T.test_unrolled_tables_stay_in_registers()
  local function ptx(limit)
    return cg.kernel(([[function(a, n)
      local t = cg.table({ 4, 4 }, 0)
      for i = 1, %s do for j = 1, i do t[i][j] = a[i] * a[j] end end
      a[1] = t[4][2] + t[3][3]
    end]]):format(limit)):ptx(cg.ones(4), 4)
  end
  lu.assertNotStrContains(ptx "4", ".local")
  lu.assertStrContains(ptx "n", ".local")
end

function T.test_constants_are_folded()
  local ptx = cg.kernel(
    "function(a) a[1] = (1 << 4) * 2 ^ 3 + math.sqrt(7 // 2 + 1) end"
  ):ptx(cg.ones(1))
  lu.assertStrContains(ptx, "0f43020000") -- 130
end

function T.test_rows_and_arrays_are_values()
  gives(
    { 6, 15, 3, 2, 6, 1, 5, 4 },
    "i32",
    [[local function sum(row) local s = 0 for i = 1, #row do s = s + row[i] end return s end
    local first, second = a[1], a[2]
    for _ = 1, b do first, second = second, first end
    local chosen = b > 0 and a[2] or a[1]
    return sum(second), sum(first), a.shape[2], #a.shape, a.size, a.strides[2],
      a:get(2, 2), chosen[1] ]],
    ints { { 1, 2, 3 }, { 4, 5, 6 } },
    3
  )
end

function T.test_a_list_fills_a_row()
  local m, cube = cg.zeros { 3, 2 }, cg.zeros({ 2, 2, 2 }, "i32")
  launcher(function(rows, nested)
    local pair = cg.shared { 2, 2 }
    pair[2] = { 0.5, 7 }
    rows[1] = { pair[2][2], pair[2][1], 3 }
    rows[1] = { rows[1][2], rows[1][1], rows[1][3] } -- all is read first
    nested[2] = { { 1, 2 }, { 3, 4 } }
    nested[1][2] = cg.table(2, 9)
  end, 1, { block = 1 })(m:transpose(), cube)
  lu.assertEquals(m:totable(), { { 0.5, 0 }, { 7, 0 }, { 3, 0 } })
  lu.assertEquals(
    cube:totable(),
    { { { 0, 0 }, { 9, 9 } }, { { 1, 2 }, { 3, 4 } } }
  )
end

function T.test_any_view_and_rank()
  local copy = cg.kernel(
    "function(from, to) local i, j, k = cg.index() to[i][j][k] = from[i][j][k] end"
  )
  local a = cg.range(1, 120, 1, "i16"):reshape { 4, 5, 6 }
  for _, view in ipairs {
    a,
    a:permute(3, 1, 2),
    a:slice({ -1, 1, -2 }, {}, { 5, 2, -1 }),
    a:slice({ 1, 0 }),
  } do
    local out = cg.zeros(view.shape, "i16"):slice { -1, 1, -1 }
    launcher(copy, out)(view, view.size > 0 and out or view)
    cg.verify(out, view)
  end
  local one = cg.full({}, 20)
  launcher("function(x) x:set(x:get(cg.index()) + 1) end", one)(one)
  lu.assertEquals(one:get(), 21)
end

function T.test_arguments_may_overlap()
  local a = ints { 1, 0, 0, 0, 0, 0, 0, 0, 0 }
  launcher("function(x, y) for i = 2, #x do y[i] = 2 * x[i - 1] end end", 1)(
    a,
    a
  )
  lu.assertEquals(a[9], 256)
end

function T.test_print()
  local output = support.child([=[
    cg.kernel([[function(a, b) print("100%d \"%s\"\n}", cg.index(), a[1], b, -2 ^ 53,
      a[1] > 0, nil) print() end]])
      :over(1)(cg.full(1, 0.1), cg.u64("18446744073709551615"))]=])
  lu.assertEquals(
    output,
    '100%d "%s"\n}\t1\t0.1\t18446744073709551615\t-9.007199254741e+15\ttrue\tnil\n\n'
  )
  launcher("function(a) if a then print(a, 1.5, 'never') end end", 1)(false)
end

return T
