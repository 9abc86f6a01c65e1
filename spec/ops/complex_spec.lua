-- Complex arrays: the operations against NumPy, and then what NumPy cannot tell.
local cases = require "support.cases"
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local raises = support.raises
local T = support.suite(nil, false)

for group in
  ("functions special arithmetic reductions products moves"):gmatch "%S+"
do
  T["test_" .. group .. "_against_numpy"] = function()
    cases.check("ops/complex_cases.py", group)
  end
end

local Z, EXACT = cg.complex, { rtol = 0, atol = 0 }

function T.test_values_in_lua()
  local z = Z(3, 4)
  lu.assertEquals({ z.re, z.im, z:abs(), Z(2).im }, { 3, 4, 5, 0 })
  lu.assertEquals({
    z + 1,
    1 - z,
    z * z,
    z / Z(0, 2),
    25 / z,
    -z,
    z ^ 2,
    z:conj(),
    Z(-4):sqrt(),
  }, {
    Z(4, 4),
    Z(-2, -4),
    Z(-7, 24),
    Z(2, -1.5),
    Z(3, -4),
    Z(-3, -4),
    Z(-7, 24),
    Z(3, -4),
    Z(0, 2),
  })
  lu.assertTrue(z == Z(3, 4) and z ~= Z(3, -4) and z ~= {})
  lu.assertAlmostEquals((z:log():exp() - z):abs(), 0, 1e-14)
  lu.assertAlmostEquals(Z(0, 1):angle(), math.pi / 2, 1e-15)
  lu.assertEquals(Z(3 * 2 ^ 1000, 4 * 2 ^ 1000):abs(), 5 * 2 ^ 1000)
  lu.assertEquals(Z(1e308, 1e308) / Z(1e308, 1e308), Z(1))
  lu.assertEquals(Z(2 ^ -1074, 2 ^ -1074) / Z(2 ^ -1073, 2 ^ -1073), Z(0.5))
  lu.assertEquals(
    tostring(Z(1.5, -2)) .. " " .. tostring(cg.c64(z)),
    "1.5-2i cg.c64(3+4i)"
  )
  raises("must be an array or a number, got 'i'", function()
    return (z * "i")
  end)
  raises("must be an array or a number, got '1'", Z, "1", 2)
end

function T.test_elements_come_and_go()
  for _, dtype in ipairs { "c64", "c128" } do
    local a =
      cg.array({ { Z(1, 2), 3 }, { cg.c64(Z(0, -1)), Z(0.5, 0.25) } }, dtype)
    lu.assertEquals(
      a:totable(),
      { { Z(1, 2), Z(3) }, { Z(0, -1), Z(0.5, 0.25) } }
    )
    a[1][2], a[2] = Z(7, 8), Z(0, 1)
    a:set(1, 1, 9)
    a:imag():transpose()[1]:fill(5)
    lu.assertEquals(
      tostring(a),
      dtype
        .. " 2x2 on "
        .. cg.device().id
        .. "\n{{9+5i, 7+8i},\n {0+5i, 0+1i}}"
    )
    lu.assertEquals(cg.array(Z(1, 2), dtype).rank, 0)
    cg.verify(cg.full(2 ^ 21, Z(1, 2), dtype):sum(), Z(2 ^ 21, 2 ^ 22))
    cg.verify(cg.pinned(3, dtype):fill(Z(1, 2)):flip(), Z(1, 2))
    cg.verify(cg.identity(2, dtype), { { 1, 0 }, { 0, 1 } })
    lu.assertEquals(cg.from_function(2, Z, dtype):totable(), { Z(1), Z(2) })
    lu.assertEquals(a.itemsize, 2 * a:real().itemsize)
  end
  raises(
    "must be f32 (a number of magnitude up to 3.4e38), got 1+2i",
    cg.array,
    { Z(1, 2) }
  )
  raises(
    "with parts of up to 3.4e38), got 0+1e+39i",
    cg.full,
    1,
    Z(0, 1e39),
    "c64"
  )
  raises("with parts of up to 3.4e38)", cg.mul, cg.ones(1), Z(0, 1e39))
  lu.assertTrue(cg.ones(2):imag().read_only)
end

function T.test_dtypes()
  for given, want in pairs {
    ["c64 f32"] = "c64",
    ["c64 f64"] = "c128",
    ["i64 c64"] = "c64",
    ["bf16 c64"] = "c64",
    ["bool c128"] = "c128",
    ["c128 c64"] = "c128",
  } do
    lu.assertEquals(cg.result_type(given:match "(%S+) (%S+)"), want, given)
  end
  lu.assertEquals(cg.result_type("f64", Z(1)), "c128")
  lu.assertEquals(cg.result_type("u8", Z(1)), "c64")
  lu.assertTrue(cg.can_cast("f32", "c64") and not cg.can_cast("c64", "f64"))
  lu.assertTrue(
    cg.isdtype("c64", "complex floating") and cg.isdtype("c128", "numeric")
  )
  lu.assertFalse(cg.isdtype("c64", "real floating"))
  lu.assertEquals(cg.finfo "c128", cg.finfo "f64")
end

function T.test_what_has_no_meaning_is_refused_by_name()
  local a, x = cg.ones({ 2, 2 }, "c64"), cg.ones(2)
  local ALONE =
    [[floor ceil trunc erf signbit bnot min max argmin argmax logsumexp softmax
    sort argsort median histogram]]
  for name in ALONE:gmatch "%S+" do
    raises(("'%s' is not defined for complex"):format(name), cg[name], a)
  end
  local PAIRED =
    [[idiv mod minimum maximum atan2 hypot less less_equal greater greater_equal
    band bor bxor copysign logaddexp bitwise_left_shift bitwise_right_shift nextafter
    complex]]
  for name in PAIRED:gmatch "%S+" do
    raises(("'%s' is not defined for complex"):format(name), cg[name], a, x)
    raises(("'%s' is not defined for complex"):format(name), cg[name], x, Z(1))
  end
  for _, call in ipairs {
    { cg.clip, a, 0, 1 },
    { cg.topk, a, 1 },
    { cg.quantile, a, 0.5 },
    { cg.correlate, a, x },
    { cg.searchsorted, x, a },
    { cg.searchsorted, a[1], 1 },
    { cg.heatmap, a },
    { cg.save_png, a, "never.png" },
  } do
    raises("is not defined for complex", support.unpack(call))
  end
  raises("would drop the imaginary parts", a.astype, a, "f32")
  raises("cannot copy c64 elements into an array of f32", x.copy_from, x, a[1])
  raises("which 'out' of f32 cannot hold", cg.add, x, Z(1), { out = x })
  raises("'out' is complex; pass its real()", cg.add, x, x, { out = a[1] })
  raises("cannot give f64", a.sum, a, { dtype = "f64" })
  raises("cannot give c64", x.sum, x, { dtype = "c64" })
  raises("convert them with real() or cg.abs", x.put, x, { 1, 2 }, a[1])
  raises('a complex value needs the dtype "c64"', cg.array, { Z(0, 1) })
  raises("the first value must be a number or a", cg.linspace, x, Z(1), 2)
  raises(
    "the dtype f32 cannot hold",
    cg.elementwise(cg.conj, { dtype = "f32" }),
    a
  )
  local largest =
    cg.reduction { combine = math.max, identity = 0, dtype = "f32" }
  raises("the dtype f32 cannot hold", largest, a)
  raises("got c64", x.take, x, a)
  raises("pass two arrays to cg.complex", cg.random, 2, { dtype = "c64" })
  raises("must be a float", cg.normal, 2, { dtype = "c64" })
end

function T.test_a_function_serves_both_lua_and_a_kernel()
  local shift, scale = Z(-0.25, 0.5), cg.c128(Z(0, 2))
  local function orbit(c)
    local z = cg.complex(0, 0)
    for _ = 1, 5 do
      z = z * z + c + shift
      if z:abs() > 2 then z = 1 / z:conj() end
    end
    return z:sqrt() + z:exp() * z:angle() - (z - 3):log() ^ 2
  end
  local run = cg.kernel(function(out, points, plain, typed)
    local i = cg.index()
    out[i] = orbit(points[i]) * plain - typed * scale
  end)
  local points, out = cases.normal(50, "c128"), cg.empty(50, "c128")
  run:over(out)(out, points, Z(1, 1), cg.c64(Z(2, 3)))
  cg.verify(out, function(i)
    return orbit(points[i]) * Z(1, 1) - Z(2, 3) * Z(0, 2)
  end, { rtol = 1e-11 })
end

function T.test_a_captured_value_must_not_change()
  local z, a = Z(1, 2), cg.zeros(1, "c64")
  local store = cg.kernel(function(out)
    out[1] = z
  end):over(a)
  local scale = cg.elementwise(function(x)
    return x * z
  end)
  z = Z(1, 2)
  store(a)
  cg.verify(scale(a), Z(-3, 4), EXACT)
  z = Z(1, 5)
  raises("'z.im' has changed", store, a)
  raises("'z.im' has changed", scale, a)
end

function T.test_a_kernel_takes_a_complex_value_in_any_place()
  local a = cg.array({ Z(0, 1), 0, 0 }, "c128")
  cg.kernel("function(a) a[2], a[3] = cg.pow(2, a[1]), cg.fma(2, 3, a[1]) end")
    :over(1)(a)
  cg.verify(a, { Z(0, 1), 2 ^ Z(0, 1), Z(6, 1) })
end

function T.test_edges_of_single_precision()
  local function c64(...)
    return cg.array({ ... }, "c64")
  end
  local NAN = 0 / 0
  cg.verify(c64(1e30) * Z(0, 1e-50), Z(0, 1e-20), { rtol = 1e-6, atol = 0 })
  lu.assertFalse(cg.equal(c64(0), Z(1e-50, 0)):any())
  cg.verify(c64(Z(3, -1)) / c64(Z(3, -1)), 1, EXACT)
  cg.verify(
    cg.sign(c64(Z(2, math.huge), Z(-math.huge, 2))),
    { Z(0, 1), -1 },
    EXACT
  )
  for name in ("sinh cosh sin cos atan atanh"):gmatch "%S+" do
    local y = cg[name](c64(Z(1e30, NAN), Z(NAN, 1e30)))
    lu.assertTrue(cg.isnan(y:reinterpret "f32"):all(), name)
  end
end

function T.test_threads_share_and_move_complex_values()
  local run = cg.kernel(function(out, a, total)
    local i, staged = cg.thread_idx.x + 1, cg.shared(32, a.dtype)
    staged[i] = a[i]
    cg.barrier()
    local z = cg.shuffle_xor(staged[33 - i], 1)
    z.im = -z.im
    out[i][1], out[i][2] = z, cg.conj(z)
    out[i][3], out[i][4] = cg.real(z) + cg.imag(z), cg.abs(z) * cg.angle(-1)
    cg.atomic_add(total, 1, a[i])
    if i == 1 then cg.store_vector(total, 2, cg.load_vector(a, 3, 1)) end
  end)
  for _, dtype in ipairs { "c64", "c128" } do
    local a = cg.range(1, 32, 1, dtype) * Z(3, 4)
    local out, total = cg.empty({ 32, 4 }, dtype), cg.zeros(2, dtype)
    run:with { grid = 1, block = 32 }(out, a, total)
    cg.verify(out[1], { Z(93, -124), Z(93, 124), -31, 155 * math.pi })
    cg.verify(total, { 528 * Z(3, 4), Z(9, 12) }, EXACT)
  end
end

function T.test_a_kernel_prints_complex_values()
  local code =
    [[cg.kernel("function(a) print(1, a[1], cg.conj(a[1])) end"):over(1)(
    cg.full(1, cg.complex(0.1, 2), "c64")) cg.sync()]]
  lu.assertEquals(support.child(code), "1\t0.1+2i\t0.1-2i\n")
end

function T.test_mistakes_in_kernels()
  local a, x = cg.ones(4, "c64"), cg.ones(4)
  for body, words in pairs {
    ["x[1] = a[1]"] = "must be a number, got a complex value; take its .re",
    ["a[1].re = 2"] = "a complex element is a copy, so store it whole",
    ["cg.shared({2, 2}, 'c64')[1][2].im = 2"] = "a complex element is a copy",
    ["cg.shared(2, 'bool')[1] = a[1]"] = "write cg.bool(z)",
    ["local t = cg.table(3, a[1])"] = "make a table for each part",
    ["x[1] = math.abs(a[1])"] = "as in cg.abs(z)",
    ["if a[1] == 0 then x[1] = 1 end"] = "write cg.complex(x, 0)",
    ["if a[1] < a[2] then x[1] = 1 end"] = "'<' needs __lt",
    ["a[1] = a[1] * true"] = "must be one too, or a number",
    ["cg.atomic_max(a, 1, a[2])"] = "have only cg.atomic_add",
    ["a[1] = cg.bitcast(cg.f64(1), 'c64')"] = "takes a real dtype",
    ["cg.load_tile(a, {1}, {1, 16})"] = "a tile holds real numbers",
  } do
    raises(words, function()
      cg.kernel(("function(a, x) %s end"):format(body))
        :with { grid = 1, block = 128 }(a, x)
    end)
  end
end

function T.test_custom_operations()
  local a = cases.normal({ 3, 500 }, "c64")
  local turn = cg.elementwise(function(z, by, n)
    return z * by + n
  end)
  cg.verify(turn(a, Z(0, 1), 2), a * Z(0, 1) + 2)
  cg.verify(turn(a:real(), Z(0, 1), 2), Z(2, a:real()))
  lu.assertEquals(turn(a:astype "c128", 1, 2).dtype, "c128")
  cg.verify(cg.elementwise(cg.abs)(a), cg.abs(a), EXACT)
  local total = cg.reduction {
    map = function(z)
      return z:conj()
    end,
    combine = function(p, q)
      return p + q
    end,
    identity = Z(0),
  }
  cg.verify(total(a, { axis = 2 }), cg.conj(a:sum(2)), { atol = 1e-4 })
  cg.verify(total(a), a:sum():conj(), { atol = 1e-4 })
end

function T.test_fused_work_is_one_kernel_with_the_same_bits()
  local a, b = cases.normal(5000, "c64"), cases.normal(5000, "c64", 2)
  local function work()
    local z = cg.exp(a * b + Z(0, 1)) / cg.conj(b)
    return cg.abs(z) + z:real() * z:imag(), z - 1
  end
  local fused = cg.fuse(work)
  lu.assertEquals(cg.profile(fused).launches, 1)
  for i, got in ipairs { fused() } do
    lu.assertTrue(got:bytes() == select(i, work()):bytes())
  end
end

function T.test_parts_in_a_fused_function_are_views_too()
  local a = cg.full(3, Z(1, 2), "c64")
  local z, before, re = cg.fuse(function()
    local doubled = a * 2
    local sum = doubled:real() + doubled:imag()
    doubled:imag():fill(9)
    return doubled, sum, (a + 1):real()
  end)()
  cg.verify(z, Z(2, 9))
  cg.verify(before, 6)
  cg.verify(re, 2)
end

function T.test_verify_takes_the_distance_in_the_plane()
  local want = cases.normal(70000, "c64")
  local got = want:copy()
  got[69999] = got[69999] + Z(0, 1e-3)
  local ok, report = cg.compare(got, want)
  lu.assertEquals(
    { ok, report.count, report.first.index[1] },
    { false, 1, 69999 }
  )
  lu.assertTrue(cg.compare({ Z(1000, 1e-4) }, { Z(1000, 0) }, { rtol = 1e-6 }))
  lu.assertFalse(cg.compare({ Z(0.8, 0.8) }, { 0 }, { atol = 1 }))
  lu.assertFalse(cg.compare(cg.ones(1), { Z(1, 1) }))
  lu.assertFalse(cg.compare(cg.ones(1, "i32"), { Z(1, 1) }))
  lu.assertFalse(cg.compare({ Z(1, 0 / 0) }, { Z(1, 0 / 0) }))
  lu.assertTrue(
    cg.compare({ Z(1, 0 / 0) }, { Z(0 / 0, 2) }, { equal_nan = true })
  )
  lu.assertStrContains(
    tostring(select(2, cg.compare(cg.full(2, Z(0, 1), "c64"), Z(0, 2)))),
    "first at [1]: got 0+1i, want 0+2i"
  )
  -- Terms that cancel leave errors of their own size, in either part.
  local x = cases.normal(4096, "c64") * Z(0, 1)
  cg.verify(cg.fft.fft(x), cg.fft.fft(x:astype "c128"))
  cg.verify(cg.fft.ifft(cg.fft.fft(Z(0, x:real()))), Z(0, x:real()))
end

function T.test_archives()
  local arrays = {
    a = cases.normal({ 2, 3 }, "c64"):transpose(),
    b = cases.normal(3, "c128"),
  }
  shell.with_folder(function(folder)
    cg.save_arrays(folder .. "/z.npz", arrays)
    cg.verify(cg.load_arrays(folder .. "/z.npz").b, arrays.b, EXACT)
    local path = folder .. "/z.safetensors"
    raises("safetensors has no c128", cg.save_arrays, path, arrays)
    cg.save_arrays(path, { a = arrays.a })
    lu.assertStrContains(shell.read(path), '"C64"')
    cg.verify(cg.load_arrays(path).a, arrays.a, EXACT)
  end)
end

function T.test_foreign_kernels_take_complex_arrays_and_values()
  support.needs_nvrtc()
  local module = cg.compile [[
    template <class T> __device__ void add(T *a, T z) { a->x += z.x, a->y += z.y; }
    __global__ void single(float2 *a, float2 z) { add(a, z); }
    __global__ void twice(double2 *a, double2 z) { add(a, z); }
    __global__ void plain(float *a) { *a = 0; }
    extern "C" __global__ void bare(float2 *a, float2 z) { add(a + threadIdx.x, z); }]]
  local function launch(name, signature)
    return support.once(module:kernel(name, signature))
  end
  local a, wide = cg.zeros(1, "c64"), cg.zeros(1, "c128")
  launch "single"(a, Z(1, 2))
  launch "single"(a:reinterpret "f32", cg.struct { cg.f32(1), cg.f32(2) })
  launch "bare"(a, cg.c64(Z(1, 2)))
  launch("bare", "c64*, c64")(a, Z(1, 2))
  launch("single", "c64*, c64")(a, 1)
  launch "twice"(wide, Z(3, 4))
  lu.assertEquals({ a[1], wide[1] }, { Z(5, 8), Z(3, 4) })
  raises(
    "must be an array of f32 or c64, got an array of c128",
    launch "single",
    wide,
    Z(1)
  )
  raises("must be an array of f32, got an array of c64", launch "plain", a)
  raises("got an array of c128", launch "bare", wide, cg.c64(1))
  raises("write cg.c64(z) or cg.c128(z)", launch "bare", a, Z(1))
  raises("got cg.f64(1)", launch("bare", "c64*, c64"), a, cg.f64(1))
end

return T
