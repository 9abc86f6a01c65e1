-- What follows cudagrid's own matrix product element by element goes into its kernel.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local unpack = support.unpack
local T = support.suite(nil, false)

local function product(a, b)
  return cg.matmul(a, b, { backend = "own" })
end

local function random(shape, dtype)
  return cg.normal(shape, { std = 3 }):astype(dtype or "f32")
end

-- The results, and what f writes to copies of its arguments, must have the unfused bits.
-- Gives the profile of the fused call.
local function launches(count, f, ...)
  local given, shown, rows = { ... }, {}, nil
  for i, g in ipairs { f, cg.fuse(f) } do
    local arrays, results = {}, nil
    for k, a in ipairs(given) do
      arrays[k] = a:copy()
    end
    rows = cg.profile(function()
      results = { g(unpack(arrays)) }
    end)
    shown[i] = {}
    for _, list in ipairs { results, arrays } do
      for _, a in ipairs(list) do
        table.insert(shown[i], a.dtype .. tostring(a.shape) .. a:bytes())
      end
    end
  end
  lu.assertEquals(#shown[2], #shown[1])
  for k, want in ipairs(shown[1]) do
    lu.assertTrue(shown[2][k] == want, ("array %d differs"):format(k))
  end
  lu.assertEquals(rows.launches, count)
  return rows
end

local x, w, square
local function draw()
  x, w, square = random { 32, 16 }, random { 16, 32 }, random { 32, 32 }
end

function T.test_biases_residuals_and_activations_share_the_kernel()
  for _, case in ipairs {
    { "f32", 128, 128 },
    { "f32", 130, 27 },
    { "f64", 25, 132 },
    { "f16", 24, 40 },
    { "bf16", 33, 131 },
    { "i32", 24, 28 },
    { "i8", 31, 25 },
    { "u64", 24, 26 },
  } do
    local dtype, m, n = unpack(case)
    local a, b = random({ m, 8 }, dtype), random({ 8, n }, dtype)
    local rows = launches(1, function(row, column, residual)
      local sum = cg.maximum(product(a, b) + row, 0) * column + residual
      return cg.tanh(sum / 50.5):astype "f16", sum
    end, random(n, dtype), random({ m, 1 }, dtype), random({ m, n }, dtype))
    lu.assertStrContains(rows[1].name, "fused matmul add maximum")
  end
end

function T.test_the_sum_is_first_rounded_to_the_dtype_of_the_product()
  local widened = cg.fuse(function(dtype, inner)
    local ones = cg.ones({ 24, inner }, dtype)
    return product(ones, ones:transpose()):astype "f32" + 0.5
  end)
  cg.verify(
    widened("bf16", 257),
    cg.full({ 24, 24 }, 256.5),
    { rtol = 0, atol = 0 }
  )
  cg.verify(
    widened("u8", 259),
    cg.full({ 24, 24 }, 3.5),
    { rtol = 0, atol = 0 }
  )
end

function T.test_the_product_itself_may_be_a_result_or_have_later_uses()
  draw()
  launches(1, function()
    local p = product(x, w)
    return p, cg.less(p, 0), p * cg.tanh(p)
  end)
  launches(2, function()
    local p = product(x, w)
    return cg.abs(p), p:max(2)
  end)
end

function T.test_batches_and_reshapes_keep_the_order_of_the_elements()
  local a, b = random { 2, 3, 24, 5 }, random { 2, 3, 5, 36 }
  launches(1, function(mask, scale)
    return cg.where(mask, product(a, b) * scale, -1)
  end, cg.less(random { 2, 1, 24, 36 }, 0), random { 3, 1, 1 })
  for _, shape in ipairs { { -1 }, { 6, 24, 3, 12 }, { 144, 6, 6 }, { 96, 54 } } do
    launches(1, function(row, column)
      return product(a, b):reshape(shape) * row + column
    end, random(math.abs(shape[#shape])), random { shape[#shape - 1] or 1, 1 })
  end
end

function T.test_other_operands_may_be_views_ranges_takes_and_concats()
  draw()
  local wide, order = random { 32, 70 }, cg.range(32, 1, -1)
  launches(1, function()
    local i = cg.range(1, 32)
    local p = product(w:transpose(), x:transpose())
    p = p + wide:slice(nil, { 2, 33 }) - wide:slice({ -1, 1, -1 }, { 1, 64, 2 })
    p = p * square:roll(3, 2) + square:take(order, 1)
    return cg.where(cg.less(i:reshape { -1, 1 }, i), 0, p)
  end)
end

function T.test_each_layer_takes_one_kernel()
  draw()
  local bias = random(32)
  launches(3, function(h)
    for _ = 1, 3 do
      h = h + cg.tanh(product(h, square) + bias)
    end
    return h
  end, square)
  local rows = launches(2, function()
    local p, q = product(x, w), product(square, square)
    return p + bias, q - bias
  end)
  for _, row in ipairs(rows) do
    lu.assertStrMatches(row.name, "fused matmul %a+")
  end
  launches(2, function()
    return cg.tanh(product(x, w)) * product(square, square)
  end)
end

function T.test_what_cannot_go_in_takes_a_kernel_of_its_own()
  draw()
  -- stylua: ignore
  for _, f in ipairs {
    function(p) return (p + 1):max(2) end,
    function(p) return p - p:max { axis = 2, keepdims = true } end,
    function(p) return p - square:max { axis = 2, keepdims = true } end,
    function(p) return p:transpose() + 1 end,
    function(p) return p + p:transpose() end,
    function(p) return p + square:transpose() end,
    function(p) return p:slice { -1, 1, -1 } + 1 end,
    function(p) return p:slice { 1, 30 } + 1 end,
    function(p) return p:roll(1, 1) + 1 end,
    function(p) return p + cg.ones { 2, 1, 1 } end,
  } do
    launches(2, function() return f(product(x, w)) end)
  end
  launches(2, function()
    local most = square:max { axis = 2, keepdims = true }
    return product(x, w) - most
  end)
  launches(3, function() -- The product and the sort both overtake the doubling.
    local twice = square * 2
    return twice + product(x, w):sort()
  end)
end

function T.test_a_write_needs_no_temporary_unless_it_overlaps_a_factor()
  local a, b = random { 130, 130 }, random { 130, 130 }
  launches(1, function(c)
    c:copy_from(2 * product(a, b) + 0.5 * c)
  end, a)
  launches(2, function(c)
    c:copy_from(product(c, b) + c)
  end, a)
  launches(2, function(c)
    c:copy_from(product(a, b) + c:slice { -1, 1, -1 })
  end, a)
  launches(2, function(c)
    return cg.matmul(a, b, { backend = "own", out = c }) + 1
  end, a)
end

function T.test_a_product_is_never_computed_twice()
  draw()
  local layer = cg.fuse(function()
    return product(x, w) + 1
  end)
  local count = 0
  for _, row in
    ipairs(cg.profile(cg.fuse(function()
      local h = layer()
      return h / h:max()
    end)))
  do
    count = count + (row.name:find "matmul" and row.calls or 0)
  end
  lu.assertEquals(count, 1)
end

function T.test_a_failure_names_its_line_and_leaves_the_product_whole()
  local ones = cg.ones({ 25, 25 }, "i32")
  launches(
    1,
    function() -- The sums past the edges are 0, and must not be divided by.
      return cg.idiv(ones * 100, product(ones, ones))
    end
  )
  local line, kept = debug.getinfo(1, "l").currentline + 5, nil
  local text =
    "product_spec.lua:%d: in an array operation, 'idiv' met an integer division by zero"
  local function divide(keeps)
    local p = product(ones, ones)
    local quotient = cg.idiv(p, p - 25)
    kept = keeps and cg.keep(p)
    return quotient
  end
  for _, keeps in ipairs { false, true } do
    support.raises_late(text:format(line), function()
      cg.fuse(divide)(keeps)
    end)
  end
  cg.verify(kept, ones * 25)
end

function T.test_checking_mode_and_a_recording_run_the_same_kernel()
  local a, b, bias = random { 27, 5 }, random { 5, 27 }, random(27)
  local function layer()
    return cg.tanh(product(a, b) + bias)
  end
  local was = cg.checking(true)
  local ok, problem = pcall(launches, 1, layer)
  cg.checking(was)
  lu.assertTrue(ok, problem)
  local graph, result = cg.record(cg.fuse(layer))
  for _ = 1, 2 do
    a:copy_from(random { 27, 5 })
    graph()
    lu.assertEquals(result:bytes(), layer():bytes())
  end
end

function T.test_numbers_and_sizes_compile_nothing()
  local layer = cg.fuse(function(a, b, k)
    return product(a, b) * k + b[1]
  end)
  layer(random { 30, 9 }, random { 9, 40 }, 0.5)
  local a, b = random { 50, 13 }, random { 13, 140 }
  local rows = launches(1, function()
    return layer(a, b, 2.5)
  end)
  lu.assertEquals(rows.compiled, 0)
end

function T.test_the_results_of_many_products_do_not_pile_up()
  local code = [[
    local cg = require "cudagrid"
    cg.device():memory_limit(2 ^ 23)
    local a = cg.ones({ 256, 1 }, "i64")
    print(cg.fuse(function()
      local sum = 0
      for _ = 1, 30 do sum = sum + cg.matmul(a, a:transpose()) end
      return sum
    end)():min() == 30)]]
  lu.assertEquals(support.child(code), "true\n")
end

return T
