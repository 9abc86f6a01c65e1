-- cg.matmul, by our own kernels and by cuBLAS.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local at, raises, unpack = sample.at, support.raises, support.unpack
local T = {}

local function has_cublas()
  return pcall(
    cg.matmul,
    cg.ones { 2, 2 },
    cg.ones { 2, 2 },
    { backend = "cublas" }
  )
end

local function with(shape, ...)
  local longer = { unpack(shape) }
  for _, n in ipairs { ... } do
    longer[#longer + 1] = n
  end
  return longer
end

local function check(r, batch, m, k, n, dtype, backend)
  local a = r:array(with(batch, m, k), dtype, -2, 2)
  local b = r:array(
    with(r:part_of(batch), k, n),
    r.draw(4) == 1 and "bool" or dtype,
    -2,
    2
  )
  local shape = with(batch, m, n)
  local options =
    { backend = backend, out = r.draw(3) == 1 and r:view(shape, dtype) or nil }
  sample.holds(
    cg.matmul(a.array, b.array, options),
    shape,
    dtype,
    function(index)
      local sum, left, right = 0, { unpack(index) }, { unpack(index) }
      for i = 1, k do
        left[#index], right[#index - 1] = i, i
        sum = sum + at(a, left) * at(b, right)
      end
      return sum
    end
  )
end

local function random_case(r, dtype, backend)
  local sides = { 0, 1, 3, 7, 24, 30, 40, 130 }
  local batch = r:choose { {}, {}, { 2 }, { 2, 1, 2 } }
  check(
    r,
    batch,
    r:choose(sides),
    r:choose { 0, 1, 3, 8, 21 },
    r:choose(sides),
    dtype,
    backend
  )
end

T.test_our_own = sample.property(30, function(r)
  random_case(r, r:dtype(), "own")
end)

-- A narrow factor that several blocks read is copied first, unless it is aligned.
T.test_narrow_factors_of_wide_products = sample.property(12, function(r)
  local dtype = r:choose { "bf16", "f16", "i8", "u8", "i16" }
  local m, n = unpack(r:choose { { 25, 260 }, { 264, 24 } })
  check(r, r:choose { {}, { 2 } }, m, r:choose { 9, 16 }, n, dtype, "own")
end)

-- These lie about the edges of the classes of skeleton/columns.lua.
T.test_a_vector_and_a_matrix = sample.property(24, function(r, seed)
  local inner = r:choose { 16, 33, 100, 256, 300, 768, 1100, 4096, 4097 }
  local batch = inner < 768 and r:choose { {}, { 3 } } or {}
  local side, dtype = 4 * r.draw(inner < 768 and 9 or 3), r:dtype()
  if seed % 3 == 0 then return check(r, batch, side, inner, 1, dtype) end
  check(r, batch, 1, inner, side, dtype)
end)

function T.test_a_vector_and_a_wide_matrix()
  for _, shape in ipairs { { 3000, 512 }, { 700, 2048 }, { 100, 32768 } } do
    local x, y = cg.range(1, shape[1]) % 3, cg.range(1, shape[2]) % 5
    local got = cg.matmul(x, cg.outer(x, y))
    cg.verify(got, y * cg.dot(x, x), { atol = 0 })
  end
end

function T.test_a_vector_and_a_matrix_take_one_launch_at_any_address()
  local x, whole = cg.normal(300), cg.normal { 300, 41 }
  local shifted = whole:narrow(2, 2, 41)
  local dense, got = shifted:copy(), nil
  local profile = cg.profile(function()
    got = cg.matmul(x, dense)
  end)
  lu.assertEquals(profile.launches, 1)
  lu.assertEquals(cg.matmul(x, shifted):bytes(), got:bytes())
end

T.test_whole_tiles = sample.property(4, function(r, seed)
  check(
    r,
    {},
    128,
    16,
    256,
    ({ "f32", "f64", "f16", "i32" })[seed % 4 + 1],
    "own"
  )
end)

local by_cublas = sample.property(100, function(r)
  random_case(r, r:choose { "f16", "bf16", "f32", "f64" }, "cublas")
end)

function T.test_cublas()
  lu.skipIf(not has_cublas(), "needs cuBLAS and a GPU")
  by_cublas()
end

function T.test_tf32_only_when_asked()
  lu.skipIf(
    not has_cublas() or cg.device().limits.capability[1] < 8,
    "needs cuBLAS and sm_80"
  )
  local a, identity = cg.random { 512, 512 }, cg.identity(512)
  lu.assertTrue(cg.compare(cg.matmul(a, identity), a, { atol = 0 }))
  local rough = cg.matmul(a, identity, { tf32 = true })
  lu.assertFalse(cg.compare(rough, a))
  cg.verify(rough, a, { rtol = 1e-3 })
end

function T.test_without_cublas()
  local output = support.child(
    [[
    local a = cg.ones { 30, 30 }
    print(cg.matmul(a, a)[30][30] == 30)
    try(cg.matmul, a, a, { backend = "cublas" })
  ]],
    { CUDAGRID_CUBLAS = "/no/such.so" }
  )
  lu.assertStrMatches(output, "true\n.*cannot use cuBLAS: .*")
  lu.assertStrContains(
    output,
    support.on_gpu() and "/no/such.so" or "cpu cannot run"
  )
end

function T.test_vectors_and_overlap()
  local m, v = cg.array { { 1, 2 }, { 3, 4 } }, cg.array { 1, 10 }
  lu.assertEquals(
    { cg.matmul(m, v):totable(), cg.matmul(v, m):totable() },
    { { 21, 43 }, { 31, 42 } }
  )
  lu.assertEquals(cg.matmul(v, v):get(), 101)
  lu.assertEquals(
    cg.matmul(m:reshape { 2, 1, 2 }, v):totable(),
    { { 21 }, { 43 } }
  )
  lu.assertEquals(
    cg.matmul(m, m, { out = m }):totable(),
    { { 7, 10 }, { 15, 22 } }
  )
end

function T.test_booleans_are_counted_in_a_wider_out()
  for _, shape in ipairs { { 1, 3, 1 }, { 30, 3, 25 }, { 128, 8, 128 } } do
    local m, k, n = unpack(shape)
    local a, b = cg.ones({ m, k }, "bool"), cg.ones({ k, n }, "bool")
    for _, dtype in ipairs { "u8", "i32", "i64", "f16", "f64" } do
      cg.verify(cg.matmul(a, b, { out = cg.empty({ m, n }, dtype) }), k)
    end
    cg.verify(cg.matmul(a, b):astype("i32"), 1)
  end
end

function T.test_refusals()
  local a = cg.ones { 2, 3 }
  raises("cannot multiply shapes 2x3 and 2x3", cg.matmul, a, a)
  raises(
    "shapes 2x3x3 and 4x3x3: the batches",
    cg.matmul,
    cg.ones { 2, 3, 3 },
    cg.ones { 4, 3, 3 }
  )
  raises("each needs an axis", cg.matmul, a, cg.array(1))
  raises("argument #2 of 'matmul' must be an array", cg.matmul, a, 2)
  for words, options in pairs {
    ['backend must be "own" or "cublas"'] = { backend = "fast" },
    ["tf32 must be"] = { tf32 = 1 },
  } do
    raises(words, cg.matmul, a, a[1], options)
  end
  raises(
    "only floats",
    cg.matmul,
    cg.ones(2, "i32"),
    cg.ones(2, "i32"),
    { backend = "cublas" }
  )
end

return T
