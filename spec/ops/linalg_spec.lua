-- cg.linalg: its results against NumPy, its factors by their residuals, and its failures.
local cases = require "support.cases"
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local raises = support.raises
local T = support.suite(nil, false)

for group in ("systems spectra norms other_dtypes"):gmatch "%S+" do
  T["test_" .. group .. "_against_numpy"] = function()
    cases.check("ops/linalg_cases.py", group)
  end
end

local la, DTYPES = cg.linalg, { "f32", "f64", "c64", "c128" }

local function adjoint(a)
  return la.matrix_transpose(cg.conj(a))
end

-- A backward stable result is off by a modest multiple of eps, of the largest element.
local function assert_close(got, want, units)
  lu.assertEquals(got.shape, want.shape)
  if want.size == 0 then return end
  local most = (units or 200) * cg.finfo(got).eps * cg.abs(want):max()
  local worst = cg.abs(got - want):max()
  lu.assertTrue(
    worst <= most,
    ("%s %s: %g > %g"):format(got.dtype, tostring(got.shape), worst, most)
  )
end

local function assert_orthonormal(q)
  local product = cg.matmul(adjoint(q), q)
  assert_close(
    product,
    cg.eye(q.shape[q.rank], q.dtype):broadcast_to(product.shape)
  )
end

-- Calls f with matrices of each dtype: dense and scattered, of full rank and not, and with
-- columns of very different sizes. A GPU gets the shapes that its other methods need.
local function for_matrices(shapes, on_gpu, f)
  for _, shape in ipairs(support.on_gpu() and on_gpu or {}) do
    shapes[#shapes + 1] = shape
  end
  for i, shape in ipairs(shapes) do
    for k, dtype in ipairs(DTYPES) do
      local a, kind = cases.normal(shape, dtype, i), (i + k) % 4
      local columns = shape[#shape]
      if kind == 1 and columns > 1 then
        a:narrow(-1, 2, math.ceil(columns / 2) + 1)
          :copy_from(a:narrow(-1, 1, 1))
      elseif kind == 2 then
        a = a * (10 ^ cg.linspace(0, -14, columns, cg.finfo(a).dtype))
      end
      a = k % 2 == 0 and cases.scattered(a) or a
      local before = a:bytes()
      f(a, support.unpack(shape, #shape - 1))
      lu.assertTrue(a:bytes() == before)
    end
  end
end

local function any_shapes()
  return {
    { 1, 1 },
    { 0, 3 },
    { 3, 0 },
    { 0, 2, 2 },
    { 5, 1 },
    { 1, 5 },
    { 2, 3, 7, 4 },
    { 3, 4, 7 },
    { 35, 33 },
    { 2, 6, 40 },
  }
end

function T.test_qr()
  for_matrices(
    any_shapes(),
    { { 700, 300 }, { 300, 700 }, { 100, 9, 9 } },
    function(a, m, n)
      for mode, width in pairs { reduced = math.min(m, n), complete = m } do
        local q, r = la.qr(a, mode)
        lu.assertEquals(q.shape[q.rank], width)
        assert_close(cg.matmul(q, r), a)
        assert_orthonormal(q)
        lu.assertFalse(r:tril(-1):any())
      end
    end
  )
  for _, scale in ipairs { 1e36, 1e-30 } do
    local a = cases.normal({ 40, 6 }, "f32") * scale
    assert_close(cg.matmul(la.qr(a)), a)
  end
end

function T.test_svd()
  local large = {
    { 400, 300 },
    { 3, 100, 250 },
    { 20000, 3, 3 },
    { 50, 32, 32 },
    { 1500, 2 },
  }
  for_matrices(any_shapes(), large, function(a, m, n)
    local k = math.min(m, n)
    for _, is_full in ipairs { true, false } do
      local u, s, vh = la.svd(a, { full_matrices = is_full })
      lu.assertEquals(
        { u.shape[u.rank], vh.shape[u.rank - 1] },
        is_full and { m, n } or { k, k }
      )
      assert_close(
        cg.matmul(u:narrow(-1, 1, k) * s:unsqueeze(-2), vh:narrow(-2, 1, k)),
        a
      )
      assert_orthonormal(u)
      assert_orthonormal(adjoint(vh))
      assert_close(la.svdvals(a), s)
      lu.assertTrue(
        cg.less_equal(s:diff(), 0):all() and cg.greater_equal(s, 0):all()
      )
    end
  end)
  for _, shape in ipairs { { 3, 3 }, { 50, 3 }, { 50, 40 } } do
    local u, s, vh = la.svd(cg.zeros(shape))
    assert_orthonormal(u)
    assert_orthonormal(vh)
    lu.assertFalse(s:any())
  end
end

local function square_shapes()
  return {
    { 0, 0 },
    { 1, 1 },
    { 5, 2, 2 },
    { 7, 3, 3 },
    { 4, 4 },
    { 2, 3, 5, 5 },
    { 33, 33 },
  }
end

local function large_squares()
  return {
    { 600, 600 },
    { 70000, 5, 5 },
    { 70000, 4, 4 },
    { 9, 64, 64 },
    { 9, 128, 128 },
    { 2, 200, 200 },
  }
end

function T.test_eigh()
  for_matrices(square_shapes(), large_squares(), function(a)
    local hermitian = a + adjoint(a)
    local values, vectors = la.eigh(hermitian + cg.full_like(a, 0 / 0):triu(1))
    assert_close(
      cg.matmul(vectors * values:unsqueeze(-2), adjoint(vectors)),
      hermitian,
      1000
    )
    assert_orthonormal(vectors)
    assert_close(la.eigvalsh(hermitian), values, 1000)
    lu.assertTrue(cg.greater_equal(values:diff(), 0):all())
  end)
end

function T.test_cholesky_solve_and_inv()
  for_matrices(square_shapes(), large_squares(), function(a, n)
    local identity = cg.eye(n, a.dtype):broadcast_to(a.shape)
    local definite = cg.matmul(a, adjoint(a)) + n * identity
    local lower, upper = la.cholesky(definite), la.cholesky(definite, true)
    assert_close(cg.matmul(lower, adjoint(lower)), definite)
    assert_close(upper, adjoint(lower), 1000)
    lu.assertFalse(lower:triu(1):any())
    local shuffled = definite:flip(-2)
    assert_close(cg.matmul(shuffled, la.solve(shuffled, a)), a, 2000)
    assert_close(cg.matmul(shuffled, la.inv(shuffled)), identity, 2000)
  end)
end

function T.test_a_failure_names_its_matrix_and_comes_at_once()
  for _, n in ipairs { 1, 3, 4, 5, 40, 200 } do
    for _, dtype in ipairs { "f32", "c128" } do
      local a = cg.eye(n, dtype):broadcast_to({ 2, 3, n, n }):copy()
      a[2][1][n] = n > 1 and a[2][1][1] or 0
      local culprit = "failed, since matrix [2, 1] of the batch "
      raises("'solve' " .. culprit .. "is singular", la.solve, a, cg.ones(n))
      raises("'inv' " .. culprit .. "is singular", la.inv, a)
      raises(
        "'matrix_power' " .. culprit .. "is singular",
        la.matrix_power,
        a,
        -2
      )
      raises(
        "'cholesky' " .. culprit .. "is not positive definite",
        la.cholesky,
        a
      )
      raises(
        "since the matrix is singular",
        la.solve,
        a[2][1],
        cg.ones { 4, n, 2 }
      )
      raises(
        "since matrix [1] of the batch is singular",
        la.solve,
        a[2],
        cg.ones { 4, 1, n, 2 }
      )
      cg.verify(la.det(a), { { 1, 1, 1 }, { 0, 1, 1 } })
    end
  end
end

function T.test_what_is_not_finite_gives_nan_or_an_error()
  for _, bad in ipairs { 0 / 0, math.huge } do
    for _, shape in ipairs { { 3, 3 }, { 2, 6, 6 }, { 2, 70, 70 }, { 150, 150 } } do
      local n = shape[#shape]
      local a = cg.eye(n):broadcast_to(shape):copy()
      local matrix = a.rank == 3 and a[2] or a
      matrix[n][1], matrix[n][n] = bad, bad
      for name in ("eigh eigvalsh svd svdvals pinv matrix_rank"):gmatch "%S+" do
        local culprit = a.rank == 3 and "matrix [2] of the batch"
          or "the matrix"
        raises(
          ("'%s' failed, since %s has a NaN or an infinity"):format(
            name,
            culprit
          ),
          la[name],
          a
        )
      end
      raises("has a NaN or an infinity", la.lstsq, a, cg.ones(n))
      for name in ("inv det cholesky qr"):gmatch "%S+" do
        local ok, result = pcall(la[name], a)
        local is_told = ok and not cg.isfinite(result):all()
          or not ok and result:find "failed, since"
        lu.assertTrue(is_told and true, name .. " " .. tostring(a.shape))
      end
    end
  end
end

-- The zeros around it let a library skip the element.
function T.test_one_nan_is_never_lost()
  for _, shape in ipairs { { 2, 3, 3 }, { 2, 6, 6 }, { 2, 70, 70 } } do
    local n = shape[2]
    for _, at in ipairs { { 1, 1 }, { n, 1 }, { 1, n }, { n, n } } do
      for _, dtype in ipairs { "f32", "c128" } do
        local a = cg.eye(n, dtype):broadcast_to(shape):copy()
        a[2][at[1]][at[2]] = 0 / 0
        for name, f in pairs {
          inv = function()
            return la.inv(a)
          end,
          solve = function()
            return la.solve(a, cg.zeros(n))
          end,
          det = function()
            return la.det(a):unsqueeze(2)
          end,
          qr = function()
            return (select(2, la.qr(a)))
          end,
          cholesky = function()
            return la.cholesky(a, at[1] < at[2])
          end,
        } do
          local ok, result = pcall(f)
          if ok then
            lu.assertFalse(cg.isnan(result[1]):any(), name)
            lu.assertTrue(cg.isnan(result[2]):any(), name .. " " .. n)
          else
            lu.assertStrContains(result, "since matrix [2] of the batch")
          end
        end
      end
    end
  end
end

function T.test_sizes_at_the_ends_of_the_range()
  local ROUGH, large = { rtol = 1e-4, atol = 0 }, cg.full({ 2, 2 }, 3e38)
  cg.verify(la.vector_norm(cg.full(3, 1e-20), 0.01), 3 ^ 100 * 1e-20, ROUGH)
  cg.verify(
    la.vector_norm(cg.array { 1e-30, 1e20 }, 0.05),
    (10 + 10 ^ -1.5) ^ 20,
    ROUGH
  )
  lu.assertEquals(la.vector_norm(cg.zeros(0), -2):get(), math.huge)
  local _, size = la.slogdet(cg.full({ 1, 1 }, cg.complex(3e38, 3e38), "c64"))
  cg.verify(size, math.log(3e38 * math.sqrt(2)))
  lu.assertEquals(la.matrix_rank(large):get(), 1)
  cg.verify(la.lstsq(large, cg.full(2, 6e30)), 1e-8, ROUGH)
  cg.verify(la.pinv(large), 1 / 12e38, ROUGH)
end

function T.test_in_checking_mode()
  cg.checking(true)
  local a = cases.normal({ 2, 6, 6 }, "c64")
  assert_close(la.pinv(a), la.inv(a), 2000)
  assert_close(
    cg.matmul(la.qr(a:narrow(-1, 1, 2), "complete")),
    a:narrow(-1, 1, 2)
  )
  lu.assertFalse(pcall(la.svd, cg.empty { 6, 6 }))
  pcall(cg.sync)
end

function T.test_in_a_fused_function_a_failure_comes_at_the_next_wait()
  local solve = cg.fuse(function(a, b)
    return la.solve(a * 2, b) + 1
  end)
  cg.verify(solve(cg.eye(6), cg.full(6, 4)), 3)
  support.raises_late(
    "'solve' failed, since the matrix is singular",
    solve,
    cg.ones { 6, 6 },
    cg.ones(6)
  )
end

function T.test_streams_take_turns_with_the_solver()
  local n, results = support.on_gpu() and 500 or 8, {}
  local a, b = cases.normal({ n, n }, "f64"), cases.normal({ n, 3 }, "f64", 2)
  local solve = cg.fuse(function(i)
    return la.solve(a, b * 2 ^ i)
  end)
  for i = 1, 6 do
    results[i] = support.using(cg.stream(), solve, i)
  end
  for i, x in ipairs(results) do
    assert_close(x, la.solve(a, b) * 2 ^ i)
  end
end

-- The child has not opened any library before it records.
function T.test_recording()
  local code = [[
    local la = cg.linalg
    for _, shape in ipairs { { 3, 3 }, { 4, 9, 9 }, { 150, 150 } } do
      local a, n = cg.zeros(shape, "f64"), shape[#shape]
      local function work()
        return la.solve(a, a * 2), la.cholesky(a), la.slogdet(a), cg.matmul(la.qr(a))
      end
      local graph, x, lower, sign, same = cg.record(work)
      a:copy_from(4 * cg.eye(n))
      graph()
      cg.verify(x, a / 2) cg.verify(lower, a / 2) cg.verify(sign, 1) cg.verify(same, a)
      a:fill(0)
      graph()
      try(cg.sync)
    end
    try(cg.record, function() la.eigh(cg.ones { 2, 2 }) end)
    try(cg.record, function() la.svdvals(cg.ones { 2, 2 }) end)]]
  local output = support.child(code)
  lu.assertEquals(select(2, output:gsub("is singular", "")), 3, output)
  lu.assertStrContains(output, "cannot find eigenvalues inside cg.record")
  lu.assertStrContains(output, "cannot find singular values inside cg.record")
end

function T.test_mistakes()
  local a = cg.ones { 2, 3 }
  for name in ("inv det slogdet cholesky eigh eigvalsh"):gmatch "%S+" do
    raises(
      ("'%s' takes a square matrix or a batch of them, got shape 2x3"):format(
        name
      ),
      la[name],
      a
    )
  end
  for name in
    ("qr svd svdvals pinv matrix_rank matrix_norm trace diagonal matrix_transpose"):gmatch "%S+"
  do
    raises(
      ("'%s' takes a matrix or a batch of them, got shape 3"):format(name),
      la[name],
      a[1]
    )
  end
  raises("upload it with cg.array", la.inv, { { 1 } })
  raises(
    "cannot take shape 3 as the right side for shape 2x2",
    la.solve,
    cg.eye(2),
    a[1]
  )
  raises(
    "for a batch of vectors, pass b:unsqueeze(-1)",
    la.solve,
    cg.ones { 2, 3, 3 },
    a
  )
  raises("cannot take shape scalar", la.lstsq, a, cg.ones {})
  raises("one of reduced complete", la.qr, a, "r")
  raises("the exponent must be a whole number", la.matrix_power, cg.eye(2), 0.5)
  raises("rtol must be a finite number of 0 or more", la.pinv, a, -1)
  raises("got an rtol of shape 3 for shape 2x3", la.matrix_rank, a, a[1])
  raises("ord must be", la.matrix_norm, a, 3)
  raises("ord must be a number", la.vector_norm, a, "fro")
  raises(
    "cannot pair the vectors of shapes 2x3 and 2x1",
    la.vecdot,
    a,
    cg.ones { 2, 1 }
  )
  raises(
    "fewer than 2^31 elements",
    la.qr,
    cg.ones(1):broadcast_to { 2 ^ 16, 2 ^ 16 }
  )
end

return T
