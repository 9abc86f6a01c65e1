-- How cuBLAS is set up. The products themselves are in matmul_spec.lua.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = support.suite(nil, false)

local function with_stand_in(code, env)
  env = shell.fake(env)
  env.CUDAGRID_CUBLAS = shell.build .. "/fake_cublas.so"
  local prelude = [[local function square(dtype, tf32)
    local a = cg.ones({ 8, 8 }, dtype)
    cg.matmul(a, a, { backend = "cublas", tf32 = tf32 })
  end ]]
  return support.child(prelude .. code, env)
end

local function needs_cublas()
  support.needs_gpu()
  lu.skipIf(not cg.info().libraries.cublas.path, "needs cuBLAS")
end

function T.test_each_stream_has_a_workspace_which_its_graphs_share()
  local output = with_stand_in [[
    square()
    local main = cg.use(cg.stream())
    square()
    local graph = cg.record(square)
    cg.device():trim()
    square()
    cg.use(main)
    square()
    graph:free()
    cg.device():trim()
    local memory = cg.device():memory()
    print((memory.total - memory.free) / 2 ^ 20 == 32, memory.used)]]
  lu.assertEquals(
    output,
    "69 in 1\n69 in 2\n69 in 2\n69 in 2\n69 in 1\ntrue\t0\n"
  )
end

function T.test_only_f32_is_pedantic()
  lu.assertEquals(
    with_stand_in "square('f32') square('f32', true) square('bf16') square('f64')",
    "69 in 1\n77 in 1\n68 in 1\n70 in 1\n"
  )
end

function T.test_a_status_has_its_name_and_text()
  lu.assertStrContains(
    with_stand_in("try(square)", { FAKE_STATUS = 15 }),
    "the requested functionality is not supported (CUBLAS_STATUS_NOT_SUPPORTED, 15)"
  )
end

function T.test_the_environment_cannot_round_f32_factors()
  needs_cublas()
  local code = [[
    for _, n in ipairs { 64, 256, 2048 } do
      local a = cg.random({ n, n }, { seed = 1 })
      cg.verify(cg.matmul(a, cg.identity(n), { backend = "cublas" }), a, { rtol = 0, atol = 0 })
    end]]
  lu.assertEquals(support.child(code, { NVIDIA_TF32_OVERRIDE = 1 }), "")
end

-- Small products take the algorithm of a shape near theirs. Sums of these small integers
-- are exact in any order.
function T.test_products_near_each_other_in_every_layout()
  needs_cublas()
  local draw = support.generator(5)
  local function factor(batch, rows, columns, dtype, seed)
    local turned, gap = draw(2) == 1, draw(3) == 1 and draw(8) or 0
    local outer, inner = turned and columns or rows, turned and rows or columns
    local options = { dtype = "i8", min = -2, max = 2, seed = seed }
    local whole = cg.random({ batch, outer, inner + gap }, options)
      :astype(dtype)
    local part = whole:slice({}, {}, { 1, inner })
    return turned and part:permute(1, 3, 2) or part
  end
  local function extent()
    local unit = 2 ^ (draw(5) - 1)
    return unit * math.ceil((1 + draw(2 ^ draw(10))) / unit)
  end
  for seed = 1, 600 do
    local dtype = ({ "f16", "bf16", "f32", "f64" })[seed % 4 + 1]
    local m, n, k, batch =
      extent(), extent(), extent(), draw(3) == 1 and draw(20) or 1
    local a = factor(batch, m, k, dtype, seed)
    local b = factor(draw(2) == 1 and batch or 1, k, n, dtype, -seed)
    local want =
      cg.matmul(a:astype("f32"), b:astype("f32"), { backend = "own" })
    local out =
      cg.empty(want.shape, dtype ~= "f64" and draw(2) == 1 and "f32" or dtype)
    cg.matmul(a, b, { backend = "cublas", out = out, tf32 = seed % 8 == 2 })
    lu.assertTrue(cg.equal(out, want:astype(out.dtype)):all(), "seed " .. seed)
  end
end

-- Such long, thin factors are summed in parts, in the workspace.
function T.test_a_product_has_the_same_bits_on_any_stream_and_in_a_graph()
  needs_cublas()
  for _, dtype in ipairs { "f32", "bf16" } do
    local a = cg.normal({ 64, 2 ^ 18 }, { seed = 1 }):astype(dtype)
    local function product()
      return cg.matmul(a, a:transpose(), { backend = "cublas" })
    end
    local want, results, streams = product():bytes(), {}, {}
    local graph, recorded = cg.record(product)
    for i = 1, 12 do
      streams[i] = cg.stream()
      support.using(streams[i], graph)
      results[i] = support.using(streams[i], product)
      results[12 + i] = product()
    end
    results[#results + 1] = recorded
    for _, result in ipairs(results) do
      lu.assertTrue(result:bytes() == want, dtype)
    end
  end
end

return T
