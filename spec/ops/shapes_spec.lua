-- One recipe serves many shapes. These tests keep the kind of call, and move its sizes
-- across the thresholds at which a recipe stops holding.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local T = {}

local function total(first, last, f)
  local sum = 0
  for k = first, last do
    sum = sum + f(k)
  end
  return sum
end

local function check_matrix(a, rows, columns)
  local t = a:totable()
  local function holds(got, shape, want)
    lu.assertEquals(tostring(got.shape), table.concat(shape, "x"))
    cg.verify(got, want, { atol = 0 })
  end
  holds(a + a[rows], { rows, columns }, function(i, j)
    return t[i][j] + t[rows][j]
  end)
  local down, along = {}, {}
  for i = 1, rows do
    down[i], along[i] = {}, {}
    for j = 1, columns do
      down[i][j] = t[i][j] + (i > 1 and down[i - 1][j] or 0)
      along[i][j] = t[i][j] + (along[i][j - 1] or 0)
    end
  end
  holds(a:cumsum(1), { rows, columns }, down)
  holds(a:cumsum(2), { rows, columns }, along)
  holds(a:sum(1), { columns }, down[rows])
  holds(a:sum(2), { rows }, function(i)
    return along[i][columns]
  end)
  holds(a:take({ columns, 1 }, 2), { rows, 2 }, function(i, j)
    return t[i][j == 1 and columns or 1]
  end)
  holds(cg.matmul(a, a[1]), { rows }, function(i)
    return total(1, columns, function(k)
      return t[i][k] * t[1][k]
    end)
  end)
end

-- stylua: ignore
local SHAPES = {
  { 2, 3 }, { 7, 3 }, { 3, 4 }, { 9, 5 }, { 5, 8 }, { 6, 12 }, { 12, 12 }, { 20, 17 },
  { 15, 32 }, { 33, 36 }, { 70, 36 }, { 3, 128 }, { 2, 132 }, { 130, 7 }, { 3, 516 },
  { 2, 1030 }, { 300, 3 }, { 2, 4100 }, { 5, 3 }, { 6, 8 },
}

function T.test_matrices_of_one_kind_in_many_shapes()
  for seed, shape in ipairs(SHAPES) do
    local options = { seed = seed, dtype = "i32", min = -9, max = 9 }
    local a = cg.random(shape, options):astype("f32")
    check_matrix(a, shape[1], shape[2])
    if seed % 2 == 0 then check_matrix(a:transpose(), shape[2], shape[1]) end
  end
end

function T.test_results_whose_size_the_data_decides()
  for _, n in ipairs { 5, 2, 7, 40, 33, 300, 257, 1500, 6 } do
    local rests = cg.range(n, 1, -1, "i16") % (n - 1)
    local values = rests:unique()
    lu.assertEquals(values:totable(), cg.range(0, n - 2, 1, "i16"):totable())
    lu.assertEquals(#rests:nonzero(), n == 2 and 0 or n - 1)
    lu.assertEquals(rests:sort()[n], n - 2)
    lu.assertEquals(rests:histogram({ bins = n, min = 0, max = n }):sum(), n)
  end
end

-- A recipe's writer would allocate many kilobytes.
function T.test_a_new_shape_runs_no_lua()
  local code = [[
    local vector, matrix = cg.ones(4000), cg.ones { 4000, 4 }
    local indices, weights = cg.ones(4000, "i64"), cg.ones { 4, 24 }
    local function work(n)
      local x, m = vector:slice { 1, n }, matrix:slice { 1, n }
      return x * x + x, x:sum(), m:sum(1), m:std(2), m + m[1], x:cumsum(), x:argsort(),
        vector:take(indices:slice { 1, n }), cg.matmul(m, weights), cg.normal(n)
    end
    local function allocated(step)
      local before = collectgarbage("count")
      for i = 1, 60 do work(3003 + step * i) end
      return collectgarbage("count") - before
    end
    if jit then jit.off() end
    for n = 2980, 3003 do work(n) end
    collectgarbage("stop")
    allocated(0)
    local known, new = allocated(0), allocated(1)
    assert(new < known + 1, new - known)]]
  lu.assertEquals(support.child_on_fake(code), "")
end

function T.test_more_kinds_of_call_than_are_kept()
  local heap = {}
  for round = 1, 2 do
    for kind = 0, 700 do
      local shape = {}
      for axis = 1, 7 do
        shape[axis] = math.floor(kind / 3 ^ (axis - 1)) % 3 + 1
      end
      local n = sample.size(shape)
      local a = cg.range(1, n, 1, "i32"):reshape(shape)
      lu.assertEquals((-a):reshape({ n })[n], -n)
    end
    collectgarbage()
    collectgarbage()
    heap[round] = collectgarbage("count")
  end
  lu.assertTrue(heap[2] < heap[1] + 20, heap[2] - heap[1])
end

function T.test_a_kept_recipe_refuses_too_many_elements()
  local function outer_sum(rows, columns)
    return cg.empty({ rows, 1 }, "u8") + cg.empty({ 1, columns }, "u8")
  end
  lu.assertEquals(outer_sum(3000, 5).size, 15000)
  support.raises("past the limit of 2^53", outer_sum, 2 ^ 27, 2 ^ 26 + 1)
end

function T.test_a_finalizer_runs_the_same_recipe_with_other_sizes()
  local code = [[
    local whole, calls = cg.range(1, 3000, 1, "i32"), 0
    local function check(n) assert((-whole:slice { 1, n })[n] == -n) end
    local function finalize()
      calls = calls + 1
      check(2100)
    end
    for i = 1, 1e5 do
      local litter = newproxy and newproxy(true) or setmetatable({}, { __gc = finalize })
      getmetatable(litter).__gc = finalize
      check(1030 + i % 900)
      if calls > 200 then break end
    end
    print(calls > 200)]]
  lu.assertEquals(support.child(code), "true\n")
end

return T
