-- cg.fft: its results against NumPy, and then its plans, streams, graphs and errors.
local cases = require "support.cases"
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local raises = support.raises
local T = support.suite(nil, false)

for group in ("lines grids views"):gmatch "%S+" do
  T["test_" .. group .. "_against_numpy"] = function()
    cases.check("ops/fourier_cases.py", group)
  end
end

local fft = cg.fft

local function assert_close(got, want)
  local eps = cg.finfo(got).eps
  cg.verify(got, want, { atol = 64 * eps * cg.abs(want):max() })
end

-- These lengths take other paths in the libraries than short ones do.
function T.test_long_transforms_of_one_wave()
  local lengths = support.on_gpu() and { 2 ^ 22, 1000003, 3 ^ 13, 20000 }
    or { 2 ^ 13, 10007 }
  for _, n in ipairs(lengths) do
    local wave =
      cg.exp(cg.range(0, n - 1, 1, "f64") * cg.complex(0, 2 * math.pi * 5 / n))
    local peak = cg.zeros(n, "c128")
    peak[6] = n
    for _, dtype in ipairs { "c64", "c128" } do
      local z, half =
        wave:astype(dtype), peak:narrow(1, 1, math.floor(n / 2) + 1) / 2
      assert_close(fft.fft(z), peak)
      assert_close(fft.ifft(peak:astype(dtype)), wave)
      assert_close(fft.rfft(z:real()), half)
      assert_close(fft.irfft(half:astype(dtype), n), wave:real())
    end
  end
end

function T.test_large_batches_along_each_axis_leave_their_input_alone()
  local x =
    cases.normal(support.on_gpu() and { 70, 1024, 99 } or { 5, 16, 9 }, "f32")
  local before = x:bytes()
  for _, axes in ipairs {
    { 1 },
    { 2 },
    { 3 },
    { 1, 2 },
    { 3, 1 },
    { 2, 3 },
    { 1, 2, 3 },
  } do
    local s, whole = {}, x
    for i, axis in ipairs(axes) do
      s[i], whole = x.shape[axis], fft.fft(whole, { axis = axis })
    end
    local half, last = fft.rfftn(x, { axes = axes }), axes[#axes]
    local kept = half:bytes()
    assert_close(half, whole:narrow(last, 1, half.shape[last]))
    assert_close(fft.irfftn(half, { s = s, axes = axes }), x)
    assert_close(fft.ifftn(whole, { axes = axes }):real(), x)
    lu.assertTrue(half:bytes() == kept and x:bytes() == before)
  end
end

function T.test_in_checking_mode()
  cg.checking(true)
  local x = cases.normal({ 6, 10 }, "f64")
  assert_close(
    fft.irfftn(fft.rfftn(x, { 8, 12 })):slice({ 1, 6 }, { 1, 10 }),
    x
  )
end

function T.test_streams_share_a_plan_but_not_its_scratch()
  local n, results = support.on_gpu() and 2 ^ 22 or 64, {}
  local x = cases.normal(n, "c64")
  for i = 1, 6 do
    results[i] = support.using(cg.stream(), function()
      return fft.fft(x * 2 ^ i)
    end)
  end
  for i, result in ipairs(results) do
    cg.verify(result, fft.fft(x) * 2 ^ i, { rtol = 0, atol = 0 })
  end
end

function T.test_a_graph_keeps_its_plans()
  local x, prime = cg.zeros({ 3, 250 }), cg.zeros(1013, "c64")
  fft.fft(prime)
  local graph, back, spectrum = cg.record(function()
    return fft.irfft(fft.rfft(x) * 2), fft.fft(prime)
  end)
  cg.device():trim()
  for seed = 1, 2 do
    x:copy_from(cases.normal(x.shape, "f32", seed))
    prime:copy_from(cases.normal(#prime, "c64", seed))
    fft.fft(cg.ones(1019 + seed))
    graph()
    assert_close(back, 2 * x)
    assert_close(spectrum, fft.fft(prime))
  end
end

function T.test_the_first_transform_may_be_recorded_unless_cufft_must_wait()
  local code = [[
    local x, prime = cg.ones(48), cg.ones(1009)
    local graph, y = cg.record(function() return cg.fft.rfft(x) end)
    graph()
    print(y[1])
    print(pcall(cg.record, function() cg.fft.fft(prime) end))
    print(math.floor(cg.fft.fft(prime)[1].re + 0.5))]]
  local output = support.child(code)
  lu.assertStrMatches(output, "48[+-]0i\n.*1009\n")
  lu.assertEquals(
    output:find "prime factor past 127 inside cg.record" ~= nil,
    support.on_gpu()
  )
end

function T.test_scratch_counts_against_the_memory_limit()
  support.needs_gpu()
  local code = [[
    local x, device = cg.ones(2 ^ 24, "c64"), cg.device()
    device:memory_limit(300 * 2 ^ 20)
    try(cg.fft.fft, x)
    device:memory_limit(400 * 2 ^ 20)
    for _ = 1, 5 do print(cg.fft.fft(x)[1].re == 2 ^ 24) end]]
  lu.assertStrMatches(
    support.child(code),
    ".*limit.*\ntrue\ntrue\ntrue\ntrue\ntrue\n"
  )
end

function T.test_many_lengths_take_bounded_memory()
  support.needs_gpu()
  local device, x = cg.device(), cg.ones(2 ^ 20 + 400, "c64")
  device:trim()
  local before = device:memory().free
  for n = 2 ^ 20 + 1, #x, 2 do
    fft.fft(x:narrow(1, 1, n)):free()
  end
  local memory = device:memory()
  lu.assertTrue(before - memory.free - memory.cached < 2 ^ 30)
end

-- The stand-in prints how many plans it has at each transform.
function T.test_the_cache_of_plans_is_bounded()
  local code = [[
    local x = cg.ones(2 ^ 22, "c64")
    local function transform(n) cg.fft.fft(x:narrow(1, 1, n)):free() cg.sync() end
    local graph = cg.record(function() cg.fft.fft(x:narrow(1, 1, 120)) end)
    for n = 1, 100 do transform(n) end
    transform(100)
    cg.device():trim()
    transform(100)
    graph:free()
    cg.device():trim()
    for i = 1, 9 do transform(131 * (32000 - i)) end
    print(cg.device():memory().used > 4 * 2 ^ 26)]]
  local env = shell.fake { CUDAGRID_CUFFT = shell.build .. "/fake_cufft.so" }
  local counts = support.child(code, env):gsub("\n", " ")
  lu.assertStrMatches(
    counts,
    "1 2 3 .* 63 64 65 65 .* 65 65 2 1 2 3 4 4 4 4 4 4 true "
  )
end

function T.test_mistakes()
  local x = cg.ones { 2, 4 }
  raises("'rfft' takes real numbers, got c64", fft.rfft, x:astype "c64")
  raises(
    "needs at least one point along axis 2, of shape 2x0",
    fft.fft,
    cg.ones { 2, 0 }
  )
  raises("needs at least one point along axis 1", fft.irfft, cg.ones(1))
  raises("needs at least one point along axis 2", fft.fftn, x, { 3, 0 })
  raises("n must be a whole number from 1", fft.fft, x, 0)
  raises("got the axis 3, but shape 2x4", fft.fft, x, { axis = 3 })
  raises("shape scalar has none", fft.fft, cg.ones {})
  raises("needs an axis to transform", fft.rfftn, cg.ones {})
  raises("takes a list of different axes", fft.fftn, x, { axes = { 1, 1 } })
  raises("got 3 lengths for 2 axes", fft.fftn, x, { 2, 2, 2 })
  raises("one of backward ortho forward", fft.ifft, x, { norm = "none" })
  raises("unknown option 'axes'", fft.fft, x, { axes = 1 })
  raises("upload it with cg.array", fft.fft, { 1, 2 })
  raises("a spacing d other than 0", fft.fftfreq, 4, 0)
  raises("a real float", fft.rfftfreq, 4, { dtype = "i32" })
end

function T.test_a_missing_library_names_its_package()
  local code =
    [[try(cg.fft.fft, cg.ones(4)) try(cg.linalg.inv, cg.eye(5)) print(cg.ones(2):sum())]]
  local env =
    { CUDAGRID_FFTWF = "none.so", CUDAGRID_LAPACK = shell.other_library }
  lu.assertStrMatches(
    support.child_on_cpu(code, env),
    ".*FFTW is needed: cannot load CUDAGRID_FFTWF.*LAPACK is needed: .* has no sgetrf_.*\n2.?0?\n"
  )
  lu.skipIf(
    not shell.on_windows
      and shell
        .run "/sbin/ldconfig -p; ls /usr/local/cuda/lib64"
        :find "libcufft",
    "cuFFT is installed"
  )
  lu.assertStrMatches(
    support.child_on_fake(code, { CUDA_HOME = "/none" }),
    ".*install the package libcufft.*install the package libcusolver.*"
  )
end

function T.test_other_work_loads_none_of_the_libraries()
  local code = [[
    assert((cg.ones(9) * cg.complex(0, 1)):sum() and cg.fft.fftfreq(4) and cg.linalg.inv(cg.eye(3)))
    local maps = %s
    for _, name in ipairs { "fft", "solver", "lapack", "blas" } do
      assert(not maps:find(name), name)
    end]]
  lu.assertEquals(support.child(code:format(shell.loaded_libraries)), "")
end

return T
