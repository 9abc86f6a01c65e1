-- What docs/tiles.md says of tiles. tile_property_spec.lua has the shapes and the edges.
local cg = require "cudagrid"
local gpus = require "compiler.gpus"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"
local words = require "support.words"

local raises, unpack = support.raises, support.unpack
local T = support.suite(nil, true)
local EXACT = { rtol = 0, atol = 0, equal_nan = true }
local PTXAS = os.getenv("NEW_PTXAS") or "ptxas"

local function run(source, options, ...)
  cg.kernel(source, options):with { grid = 1 }(...)
  cg.sync()
end

local function whole_numbers(shape, dtype)
  return cg.random(shape, { dtype = "i32", min = 1, max = 9 }):astype(dtype)
end

local Factor = {}

function Factor.__mul(x, y)
  return cg.matmul(x.tile, y.tile)
end

-- Runs a body with the tiles s and t of two matrices. It must return a tile that has the
-- dtype and the elements of `want`.
local function gives(want, body, a, b, tolerance)
  local source = [[
    local function body(s, t, a, b) %s end
    return function(a, b, out)
      local s, t = cg.load_tile(a, {1, 1}, {%d, %d}), cg.load_tile(b, {1, 1}, {%d, %d})
      local result = body(s, t, a, b)
      assert(result.dtype == out.dtype, "the dtype differs")
      assert(result.shape[1] == #out and result.shape[2] == out.shape[2], "the shape differs")
      cg.store_tile(out, {1, 1}, result)
    end]]
  local out = cg.zeros_like(want)
  b = b or a
  run(
    source:format(body, #a, a.shape[2], #b, b.shape[2]),
    { env = { Factor = Factor } },
    a,
    b,
    out
  )
  local ok, report = cg.compare(out, want, tolerance or EXACT)
  lu.assertTrue(ok, body .. "\n" .. tostring(report))
end

function T.test_operators_apply_to_each_element()
  local a, b = whole_numbers({ 8, 16 }, "i64"), whole_numbers({ 1, 16 }, "i64")
  -- stylua: ignore
  for _, case in ipairs {
    { "s + t", a + b }, { "s - t", a - b }, { "s * t", a * b }, { "s // t", cg.idiv(a, b) },
    { "s % t", a % b }, { "s & t", cg.band(a, b) }, { "s | t", cg.bor(a, b) },
    { "s ~ t", cg.bxor(a, b) }, { "s << t", cg.bitwise_left_shift(a, b) },
    { "s >> 1", cg.idiv(a, 2) }, { "-s", -a }, { "~s", cg.bnot(a) }, { "3 - s", 3 - a },
    { "s / t", a:astype "f64" / b }, { "s ^ 2", (a * a):astype "f64" },
  } do
    gives(case[2], "return " .. case[1], a, b)
  end
end

function T.test_functions_have_the_bits_of_those_of_arrays()
  local a = cg.random { 4, 32 }
  for _, name in
    ipairs(words [[abs sqrt exp expm1 log log2 log10 log1p sin cos tan
    asin acos atan sinh cosh tanh erf floor ceil round trunc]])
  do
    gives(cg[name](a * 0.875), ("return cg.%s(s * 0.875)"):format(name), a)
  end
  local b = cg.random { 4, 1 }
  for _, name in ipairs(words "atan2 pow hypot minimum maximum") do
    gives(cg[name](a, b), ("return cg.%s(s, t)"):format(name), a, b)
  end
  gives(cg.sqrt(a), "return math.sqrt(s)", a)
  gives(cg.maximum(a, b), "return s:map(math.max, t)", a, b)
  gives(cg.fma(a, b, a), "return s * t + s", a, b)
end

function T.test_the_names_of_arrays_work_on_numbers_too()
  local out = cg.zeros(5)
  run(
    [[function(out, x)
      out[1], out[2], out[3] = cg.sqrt(x), cg.floor(-x / 8), cg.abs(-x)
      out[4], out[5] = cg.maximum(0 / 0, x), cg.minimum(x, 2)
    end]],
    { block = 1 },
    out,
    9
  )
  cg.verify(out, { 3, -2, 9, 0 / 0, 2 }, EXACT)
end

function T.test_results_have_the_dtype_of_their_type()
  local a = whole_numbers({ 4, 4 }, "i32")
  for _, case in ipairs {
    { "bf16", "s + s", "f32" },
    { "u8", "s + s", "i32" },
    { "u8", "s * 2.0", "f32" },
    { "i32", "s * 2.0", "f64" },
    { "u8", "s:map(function(x, i) return i * 0 + x * 2 end)", "i64" },
    { "f16", "cg.tile({ 4, 1 }, 2) * s", "f32" },
  } do
    gives((2 * a):astype(case[3]), "return " .. case[2], a:astype(case[1]))
  end
  local most = cg.full({ 2, 2 }, 2 ^ 31 - 1, "i32")
  gives(cg.full({ 2, 2 }, -2, "i32"), "return s + s", most)
  gives(cg.full({ 1, 2 }, 2 ^ 32 - 2, "i64"), "return s:sum(1)", most)
  gives(
    cg.less(a, 5):sum { axis = 2, keepdims = true },
    "return s:sum(2)",
    cg.less(a, 5)
  )
  gives(cg.less(a, 5), "return s:map(function(x) return x < 5 end)", a)
end

function T.test_a_nan_wins_an_extreme()
  local a = cg.ones { 64, 64 }
  a[40][33] = 0 / 0
  for axis = 1, 2 do
    for _, name in ipairs { "max", "min" } do
      local want = a[name](a, { axis = axis, keepdims = true })
      gives(want, ("return s:%s(%d)"):format(name, axis), a)
    end
  end
  gives(cg.full({ 1, 1 }, 0 / 0), "return cg.tile({1, 1}, s:max())", a)
end

function T.test_a_map_may_read_arrays_and_loop()
  local a, b = whole_numbers({ 8, 8 }, "i32"), cg.normal { 16, 2 }
  local body = [[return s:map(function(x, i, j)
    local sum = 0
    for k = 1, x do sum = sum + b[k][1] end
    return sum
  end)]]
  gives(b:transpose()[1]:cumsum():take(a), body, a, b, { atol = 1e-5 })
end

function T.test_tiles_go_wherever_values_do()
  local a, b =
    whole_numbers({ 16, 16 }, "f16"), whole_numbers({ 16, 16 }, "f16")
  local want = cg.matmul(a:astype "f32", b)
  for _, body in ipairs {
    "local list = { s, t } return cg.matmul(list[1], list[2])",
    "local list = { t, s } return cg.matmul(list[#a // 8], list[#b // 16])",
    "local pair = { x = t, y = t } pair.x = s return cg.matmul(pair.x, pair.y)",
    "for _ = 1, #a do s, t = t, s end return cg.matmul(s, t)",
    "return cg.matmul(#a > 9 and s or t, #a < 9 and s or t)",
    "s = s:astype 'f64' s = cg.matmul(s, t) return s:astype 'f32'",
    "local n = 0 repeat s, n = s:transpose(), n + 1 until n == #a return cg.matmul(s, t)",
    "if #a > 9 then goto on end s = t ::on:: return cg.matmul(s, t)",
    "if #a < 9 then return cg.matmul(t, s) end return cg.matmul(s, t)",
    "return setmetatable({ tile = s }, Factor) * setmetatable({ tile = t }, Factor)",
  } do
    gives(want, body, a, b)
  end
end

function T.test_a_factor_may_be_the_sum_too()
  local a, b =
    whole_numbers({ 16, 16 }, "f32"), whole_numbers({ 16, 16 }, "f32")
  gives(cg.matmul(a, b) + a, "return cg.matmul(s, t, s)", a, b)
  local turned = b:transpose()
  local body = "local u = t:transpose() return cg.matmul(s, u, u)"
  gives(cg.matmul(a, turned) + turned, body, a, b)
end

function T.test_a_variable_outlasts_the_buffer_of_its_tile()
  local a, b =
    whole_numbers({ 16, 16 }, "f32"), whole_numbers({ 16, 16 }, "f32")
  local body = [[local u = (s + 0):transpose()
    local kept = u
    if #a > 9 then kept = u end
    return cg.matmul(kept, cg.load_tile(b, {1, 1}, {16, 16}))]]
  gives(cg.matmul(a:transpose(), b), body, a, b)
end

function T.test_plain_products_round_each_term_and_tf32_each_factor()
  local a = cg.zeros { 16, 8 }
  a[1]:copy_from { 2 ^ 24, 1, 1, 2, 0, 0, 0, 0 }
  a[2][1] = 1 + 2 ^ -10 + 2 ^ -12
  local want = cg.zeros { 16, 8 }
  want[1], want[2] = 2 ^ 24 + 2, a[2][1]
  gives(want, "return cg.matmul(s, t)", a, cg.ones { 8, 8 })
  lu.skipIf(cg.device().limits.capability[1] < 8, "needs TF32")
  a[1], want[1], want[2] = 0, 0, 1 + 2 ^ -10
  gives(
    want,
    "return cg.matmul(s, t, nil, { tf32 = true })",
    a,
    cg.ones { 8, 8 }
  )
end

-- wgmma may still be reading its factors when the next trip starts.
function T.test_a_factor_that_is_not_loaded_ahead_waits_for_its_product()
  local a, b =
    whole_numbers({ 64, 128 }, "f16"), whole_numbers({ 128, 64 }, "f16")
  for _, right in ipairs {
    "cg.load_tile(b, {at, 1}, {32, 64})",
    "(cg.load_tile(b, {k, 1}, {32, 64}):transpose() + 0):astype 'f16':transpose()",
  } do
    local body = [[local sum, at = cg.tile({64, 64}, 0), 1
      for k = 1, #b, 32 do
        sum = cg.matmul(cg.load_tile(a, {1, k}, {64, 32}), %s, sum)
        at = at + 32
      end
      return sum]]
    gives(cg.matmul(a:astype "f32", b), body:format(right), a, b)
  end
end

function T.test_only_some_threads_may_declare_a_shared_array()
  local a = whole_numbers({ 16, 16 }, "f32")
  local body = [[local function first_warp(id)
      if id >= 32 then return end
      local own = cg.shared(32)
      own[id + 1] = 1
      assert(own[id + 1] == 1)
    end
    t = cg.matmul(s, t)
    first_warp(cg.thread_idx.x)
    return t:transpose()]]
  gives(cg.matmul(a, a):transpose(), body, a)
end

function T.test_products_of_f64_have_the_same_bits_on_every_gpu()
  local a, b = cg.normal({ 32, 32 }, "f64"), cg.normal({ 32, 16 }, "f64")
  local want = cg.zeros({ 32, 16 }, "f64")
  for k = 1, #b do
    want = cg.fma(a:narrow(2, k, k), b[k], want)
  end
  for _, gpu in ipairs(gpus) do
    gpus.as(gpu, gives, want, "return cg.matmul(s, t)", a, b)
    gpus.as(gpu, gives, want, "return cg.matmul(s + 0, t)", a, b)
  end
end

function T.test_a_store_converts_as_an_assignment_does()
  local source =
    "function(a, out) cg.store_tile(out, {1}, cg.load_tile(a, {1}, {4})) end"
  local out = cg.zeros(3, "u8")
  run(source, nil, cg.array { 1, 258, 3 }, out)
  lu.assertEquals(out:totable(), { 1, 2, 3 })
  run(source, nil, cg.array { 4, 5, 6, 0 / 0 }, out)
  lu.assertEquals(out:totable(), { 4, 5, 6 })
  raises("1.5", run, source, nil, cg.array { 1, 1.5, 3 }, out)
end

function T.test_any_integer_is_a_place()
  local source = [[function(a, out, i, j)
    cg.store_tile(out, {1, 1}, cg.load_tile(a, {i, j}, {16, 16}))
    local t = cg.load_tile(a, {i, j}, {16, 16})
    cg.store_tile(out, {17, 1}, cg.matmul(t, t))
    cg.store_tile(a, {i, j}, cg.tile({16, 16}, 7))
  end]]
  local launch = cg.kernel(source):with { grid = 1 }
  local a, out = cg.ones { 16, 16 }, cg.ones { 32, 16 }
  for _, far in ipairs { 2 ^ 31, 2 ^ 32 + 1, -2 ^ 32 + 1, 2 ^ 52, -2 ^ 52 } do
    for _, place in ipairs { { far, 1 }, { 1, far } } do
      launch(a, out:fill(1), unpack(place))
      lu.assertEquals({ out:max(), a:max() }, { 0, 1 })
    end
  end
end

local MULTIPLY = [[function(a, b, c, picks)
  local sum, pick = cg.tile({ 64, 64 }, 0, c.dtype), picks[1]
  %s
  for k = 1, b.shape[2], 32 do
    local s = cg.load_tile(a, { pick, 1, k }, { 64, 32 })
    sum = cg.matmul(s, cg.load_tile(b, { 1, k, 1 }, { 32, 64 }), sum, { tf32 = true })
  end
  cg.store_tile(c, { 1, 1 }, sum)
end]]

local function multiplying(dtype, before, options)
  local sum = dtype == "i8" and "i32" or dtype == "f64" and dtype or "f32"
  return cg.kernel(MULTIPLY:format(before or ""), options),
    cg.ones({ 1, 64, 96 }, dtype),
    cg.ones({ 1, 96, 64 }, dtype),
    cg.zeros({ 64, 64 }, sum),
    cg.ones(128, "i32")
end

local function ptx_for(gpu, kernel, ...)
  return gpus.as(gpu, kernel.ptx, kernel, ...)
end

function T.test_each_gpu_gets_its_best_instructions()
  lu.skipIf(cg.device().limits.capability[1] ~= 9, "needs sm_90")
  -- The columns are those of gpus.lua.
  -- stylua: ignore
  for dtype, forms in pairs {
    f16 = { "fma", "m16n8k8", "m16n8k16", "m16n8k16", "m64n64k16" },
    bf16 = { "fma", "fma", "m16n8k16", "m16n8k16", "m64n64k16" },
    f32 = { "fma", "fma", "m16n8k8", "m16n8k8", "m16n8k8" },
    f64 = { "fma", "fma", "m8n8k4", "m16n8k8", "m16n8k8" },
    i8 = { "plain", "m8n8k16", "m16n8k32", "m16n8k32", "m16n8k32" },
  } do
    for i, gpu in ipairs(gpus) do
      local ptx = ptx_for(gpu, multiplying(dtype))
      local form = ptx:match("sync%.aligned%.(m%d+n%d+k%d+)") or ptx:match("fma") or "plain"
      lu.assertEquals(form, forms[i], dtype)
      lu.assertEquals(ptx:find("cp.async.cg", 1, true) ~= nil, gpu.sm >= 80, dtype)
    end
  end
end

function T.test_ptxas_takes_the_code_and_lets_products_overlap()
  lu.skipIf(cg.device().limits.capability[1] ~= 9, "needs sm_90")
  shell.needs(PTXAS)
  for _, dtype in ipairs { "f16", "f32", "f64", "i8" } do
    for i = 2, #gpus do
      local arch = gpus[i].warpgroups and "90a" or gpus[i].sm
      local output = shell.with_file(
        ptx_for(gpus[i], multiplying(dtype)),
        function(path)
          return shell.must(
            ("%s -v -arch=sm_%s %s -o /dev/null"):format(PTXAS, arch, path)
          )
        end
      )
      lu.assertNotStrContains(output, "serialized")
      lu.assertStrContains(output, " 0 bytes spill stores")
    end
  end
end

function T.test_stages_are_as_asked_or_as_fit()
  lu.skipIf(cg.device().limits.capability[1] < 8, "needs cp.async")
  local function trips_ahead(most_shared, stages)
    local gpu = { sm = 80, most_shared = most_shared }
    local ptx = ptx_for(gpu, multiplying("f16", nil, { stages = stages }))
    return (ptx:match("cp.async.wait_group (%d)") or -1) + 1
  end
  lu.assertEquals(trips_ahead(65536), 2)
  lu.assertEquals(trips_ahead(65536, 6), 5)
  lu.assertEquals(trips_ahead(65536, 1), 0)
  lu.assertEquals(trips_ahead(16384), 1)
  lu.assertEquals(trips_ahead(8192), 0)
  raises(
    "need 24576 bytes of shared memory, and the device allows 16384",
    trips_ahead,
    16384,
    3
  )
  raises("stages", cg.kernel, "function() end", { stages = 9 })
end

function T.test_a_failed_check_is_reported_and_no_warp_hangs()
  for _, gpu in ipairs(gpus) do
    for _, before in ipairs {
      "pick = pick + 1",
      "assert(picks[cg.thread_idx.x + 1] > 1 or cg.thread_idx.x ~= 37)",
      "picks[cg.thread_idx.x + 3] = 1",
    } do
      local kernel, a, b, c, picks = multiplying("f16", before)
      local text = before:find("assert") and "assertion failed"
        or "out of range"
      support.raises_late(
        text,
        gpus.as,
        gpu,
        kernel:with { grid = 1 },
        a,
        b,
        c,
        picks
      )
    end
  end
end

function T.test_a_kernel_with_tiles_can_be_recorded_and_fused()
  local kernel, a, b, c, picks = multiplying "bf16"
  local launch = kernel:with { grid = 1 }
  local graph = cg.record(function()
    launch(a, b, c, picks)
  end)
  a:fill(2)
  graph()
  cg.verify(c, 192)
  cg.verify(
    cg.fuse(function()
      launch(a + 1, b, c, picks)
      return c + 1
    end)(),
    289
  )
end

-- An @ marks where the caret must stand. The kernel has a matrix, a vector and a number.
-- stylua: ignore
local REFUSALS = {
  { "cg.@tile({3, 4}, 0)", "powers of two up to 32768, got 3" },
  { "cg.@tile({n, 4}, 0)", "takes a constant shape" },
  { "cg.@tile({2, 2, 2}, 0)", "takes a constant shape" },
  { "cg.store_tile(m, {1, 1}, cg.@tile({512, 512}, 0))", "each thread would hold 2048 elements" },
  { "cg.@load_tile(m, {1}, {4, 4})", "an index for each of the array's 2 axes" },
  { "cg.@load_tile(v, {1}, {4, 4})", "an array of rank 1 has no tile of 4x4" },
  { "cg.@load_tile(n, {1}, {4})", "takes an array with axes" },
  { "cg.@store_tile(m, {1, 1}, 0)", "cg.store_tile takes a tile, got an integer" },
  { "local x = t @+ t:transpose()", "tiles of 4x8 and 8x4 do not broadcast" },
  { "cg.@matmul(t, t)", "cannot multiply tiles of 4x8 and 4x8: the inner extents differ" },
  { "cg.@matmul(t, t:transpose(), t)", "is 4x4, but the sum that it is added to is 4x8" },
  { "cg.@matmul(t, t:transpose(), cg.tile({4, 4}, 0, 'i32'))", "a sum of i32 cannot hold" },
  { "cg.@matmul(t:astype 'bool', t:transpose())", "cannot multiply tiles of bool" },
  { "cg.@matmul(t, t:transpose(), nil, {fast = true})", "the only option" },
  { "local x = t @< 1", "tiles cannot be compared" },
  { "local x = t@[1]", "reach those with t:map" },
  { "t:@sum(3)", "the constant 1 or 2" },
  { "t:@transpos()", "did you mean 'transpose'" },
  { "t:@exp()", "did you mean 'math.exp'" },
  { "cg.@sum(t, 1)", "a tile has t:sum" },
  { "cg.@where(t, 1, 2)", "goes in t:map" },
  { "local x = t @+ nil", "must be a number, got nil" },
  { "local x = t @+ v", "load that with cg.load_tile" },
  { "cg.@matmul(t, t:transpose(), {tf32 = true})", "come after the sum" },
  { "local r = cg.rng(1, 1) t:map(function() return r:@uniform() end)", "only compute its result" },
  { "t:@map(1)", "takes a function" },
  { "t:map(function(x) v@[1] = x return x end)", "can only compute its result" },
  { "t:map(function(x) return x + t:@sum() end)", "works on numbers, not on tiles" },
  { "cg.@load_tile(v, {cg.thread_idx.x}, {4})", "varies from thread to thread" },
  { "if cg.thread_idx.x == 0 then cg.@store_tile(m, {1, 1}, t) end", "must reach a use" },
  { "for _ = 1, n do @t = t:transpose() end", "tile" },
}

function T.test_refusals_point_at_the_line()
  local m, v = cg.zeros { 4, 4 }, cg.zeros(4)
  for _, case in ipairs(REFUSALS) do
    local body = case[1]:gsub("@", "")
    local source = "function(m, v, n) local t = cg.tile({4, 8}, 0)\n%s\nend"
    local message = raises(case[2], run, source:format(body), nil, m, v, 2)
    local caret = (" "):rep(case[1]:find("@") - 1) .. "^"
    lu.assertEquals(
      message:match("\n.*"),
      ("\n    2 | %s\n      | %s"):format(body, caret)
    )
  end
  local source = "function(v) cg.store_tile(v, {1}, cg.tile({4}, 0)) end"
  raises("needs a block of 32, 64", run, source, { block = 96 }, v)
  local kernel = cg.kernel(source)
  raises("kernel:over counts threads", kernel.over, kernel, v)
  raises(
    "give the block to cg.kernel",
    kernel.with,
    kernel,
    { grid = 1, block = 256 }
  )
  raises("only has a meaning inside cg.kernel", cg.load_tile, v, { 1 }, { 4 })
  raises("for those, use cg.kernel", function()
    cg.elementwise "function(x) return cg.tile({4}, x):sum() end"(v)
  end)
end

return T
