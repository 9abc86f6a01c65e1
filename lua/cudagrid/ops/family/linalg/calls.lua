-- The functions of cg.linalg that need a solver. They check their arguments, and then call
-- the operations that lu.lua and factors.lua write.
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local factors = require "cudagrid.ops.family.linalg.factors"
local lu = require "cudagrid.ops.family.linalg.lu"
local matrices = require "cudagrid.ops.family.linalg.matrices"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local linalg = {}

local SQUARE = true

---A failure on the device is raised by the next wait. A caller who tests a matrix with
---pcall needs that to come at once, so this waits wherever a wait is allowed.
---@return any ...
local function checked(...)
  core.wait_if_alone()
  return ...
end

---@param a cudagrid.Array
---@return cudagrid.Array
local function adjoint(a)
  return (dtype.kind[a.dtype] == "c" and cg.conj(a) or a):swap_axes(-1, -2)
end

---Checks the right side of a system, and gives it with an axis for its columns.
---@param name string
---@param a cudagrid.Array
---@param b any
---@return cudagrid.Array
local function right_side(name, a, b)
  local columns = argument.array(name, b, 2).rank == 1 and b:unsqueeze(2) or b
  local own, rows = matrices.shape(a)
  local batch, height = matrices.shape(columns)
  if height ~= rows or not view.common_shape(own, batch) then
    argument.refuse(
      name,
      "cannot take shape %s as the right side for shape %s%s",
      b.shape,
      a.shape,
      b.rank > 1
          and b.shape[b.rank] == rows
          and "; for a batch of vectors, pass b:unsqueeze(-1)"
        or ""
    )
  end
  return columns
end

---@param x cudagrid.Array
---@param b cudagrid.Array
---@return cudagrid.Array
local function shaped_as(x, b)
  return b.rank == 1 and core.as_result(x:squeeze(-1)) or x
end

local solve = operation("solve", 2, lu.solve)

---@param a cudagrid.Array
---@param b cudagrid.Array
---@return cudagrid.Array
function linalg.solve(a, b, ...)
  core.nothing_more(...)
  local columns = right_side("solve", argument.matrices("solve", a, SQUARE), b)
  return checked(shaped_as(solve(a, columns), b))
end

for name, writer in pairs {
  inv = lu.solve,
  eigh = factors.eigh,
  eigvalsh = factors.eigh,
} do
  local run = operation(name, 1, writer)
  linalg[name] = function(a, ...)
    core.nothing_more(...)
    return checked(run(argument.matrices(name, a, SQUARE)))
  end
end

local pivots = operation("det", 1, lu.pivots)

-- Adding 0 turns the -0 that a singular matrix may give into 0.
linalg.det = cg.fuse(function(a, ...)
  core.nothing_more(...)
  return pivots(argument.matrices("det", a, SQUARE)):prod(-1) + 0
end)

linalg.slogdet = cg.fuse(function(a, ...)
  core.nothing_more(...)
  local each = pivots(argument.matrices("slogdet", a, SQUARE))
  return cg.sign(each):prod(-1) + 0,
    cg.log(dtype.kind[a.dtype] == "c" and each or cg.abs(each)):real():sum(-1)
end)

local cholesky = operation("cholesky", 1, factors.cholesky)

---@param a cudagrid.Array
---@param given? boolean|{ upper: boolean? }
---@return cudagrid.Array
function linalg.cholesky(a, given, ...)
  local upper =
    option.typed(option.lone(given, "upper", ...), "upper", "boolean")
  return checked(
    cholesky(argument.matrices("cholesky", a, SQUARE), { upper = upper })
  )
end

local qr = operation("qr", 1, factors.qr)

---@param a cudagrid.Array
---@param given? string|{ mode: string? }
---@return cudagrid.Array, cudagrid.Array
function linalg.qr(a, given, ...)
  local mode =
    option.word(option.lone(given, "mode", ...), "mode", "reduced complete")
  return qr(argument.matrices("qr", a), { complete = mode == "complete" })
end

---Gives an SVD whose errors have the name of the function that it serves.
---@param name string
---@return fun(a: any, options: table): ...
local function svd_for(name)
  local run = operation(name, 1, factors.svd)
  return function(a, options)
    return run(argument.matrices(name, a), options)
  end
end

local svd, svdvals = svd_for "svd", svd_for "svdvals"

---@param a cudagrid.Array
---@param given? boolean|{ full_matrices: boolean? }
---@return cudagrid.Array, cudagrid.Array, cudagrid.Array
function linalg.svd(a, given, ...)
  local options = option.lone(given, "full_matrices", ...)
  local is_full = option.typed(options, "full_matrices", "boolean") ~= false
  return checked(svd(a, { vectors = true, full = is_full }))
end

---@param a cudagrid.Array
---@return cudagrid.Array
function linalg.svdvals(a, ...)
  core.nothing_more(...)
  return checked(svdvals(a, {}))
end

---Tells which singular values count, by the option `rtol`.
---@param name string
---@param a cudagrid.Array
---@param values cudagrid.Array
---@return cudagrid.Array
local function counting(name, a, values, given, ...)
  local options = core.is_array(given) and { rtol = given, ... }
    or option.lone(given, "rtol", ...)
  local batch, rows, columns = matrices.shape(a)
  local rtol = options.rtol
  if not core.is_array(rtol) then
    rtol = option.finite(options, "rtol", 0)
      or math.max(rows, columns) * cg.finfo(matrices.dtype { a }).eps
  elseif
    view.same_shape(view.common_shape(batch, rtol.shape) or { -1 }, batch)
  then
    rtol = rtol:unsqueeze(-1)
  else
    argument.refuse(
      name,
      "got an rtol of shape %s for shape %s",
      rtol.shape,
      a.shape
    )
  end
  local largest = values:narrow(-1, 1, math.min(rows, columns, 1))
  return cg.greater(values, largest * rtol)
end

---Defines a function that is built on the SVD. It is fused, which frees its temporaries.
---Each such function keeps the singular values in double precision, since the largest may not fit f32.
---@param name string
---@param f fun(decompose: function, ...: any): ...
local function compose(name, f)
  local fused, decompose = cg.fuse(f), svd_for(name)
  linalg[name] = function(...)
    return checked(fused(decompose, ...))
  end
end

compose("matrix_rank", function(decompose, a, ...)
  local values = decompose(a, { double = true })
  return counting("matrix_rank", a, values, ...):count_nonzero(-1)
end)

compose("pinv", function(decompose, a, ...)
  local u, values, vh = decompose(a, { vectors = true, double = true })
  local counts = counting("pinv", a, values, ...):unsqueeze(-2)
  local scaled = cg.where(counts, adjoint(vh) / values:unsqueeze(-2), 0)
  return cg.matmul(scaled:astype(u.dtype), adjoint(u))
end)

compose("lstsq", function(decompose, a, b, ...)
  local columns = right_side("lstsq", argument.matrices("lstsq", a), b)
  local name = matrices.dtype { a, b }
  if dtype.part(name) ~= dtype.part(matrices.dtype { a }) then
    a = a:astype(dtype.promote(a.dtype, "f64"))
  end
  local u, values, vh = decompose(a, { vectors = true, double = true })
  local counts = counting("lstsq", a, values, ...)
  local shares = cg.matmul(adjoint(u), columns) / values:unsqueeze(-1)
  local kept = cg.where(counts:unsqueeze(-1), shares, 0):astype(name)
  local x = cg.matmul(adjoint(vh), kept)
  local misfit = (cg.matmul(a, x) - columns):norm(-2)
  return shaped_as(x, b),
    shaped_as(misfit * misfit, b),
    counts:count_nonzero(-1),
    values:astype(dtype.part(name))
end)

local invert = operation("matrix_power", 1, lu.solve)

local power = cg.fuse(function(a, n)
  if n == 0 then
    return cg.eye(a.shape[a.rank], a.dtype):broadcast_to(a.shape):copy()
  end
  if n == 1 then return a:copy() end
  local square, left, product = n < 0 and invert(a) or a, math.abs(n), nil
  while left > 0 do
    if left % 2 == 1 then
      product = product and cg.matmul(product, square) or square
    end
    left = math.floor(left / 2)
    if left > 0 then square = cg.matmul(square, square) end
  end
  return product
end)

---@param a cudagrid.Array
---@param exponent integer
---@return cudagrid.Array
function linalg.matrix_power(a, exponent, ...)
  core.nothing_more(...)
  argument.matrices("matrix_power", a, SQUARE)
  local n = core.integer(exponent, "the exponent", -2 ^ 53, 2 ^ 53)
  return n < 0 and checked(power(a, n)) or power(a, n)
end

return linalg
