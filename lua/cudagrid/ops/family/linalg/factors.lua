-- The recipe writers of the Cholesky, QR, eigenvalue and singular value decompositions.
-- Each copies its matrices for a library to work on, and copies the results back to rows.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local map = require "cudagrid.ops.skeleton.map"
local matrices = require "cudagrid.ops.family.linalg.matrices"
local view = require "cudagrid.ops.recipe.view"

local cg, bind, transposed = core.public, code.bind, matrices.transposed
local factors = {}

local DIVERGES = "did not let the iteration converge"

-- These functions run on the device.
---@type table<string, function>
local on = {}

-- Gives an element of the lower triangle of a Hermitian matrix, and 0 above that.
function on.hermitian(DTYPE, z, i, j)
  local x = cg.cast(z, DTYPE)
  return i > j and x or cg.cast(i == j and cg.real(x) or 0, DTYPE)
end

function on.upper(DTYPE, z, size, i, j)
  return i <= j and matrices.spoiled(z, size) or cg.cast(0, DTYPE)
end

function on.conjugate(z)
  return cg.conj(z)
end

function on.is_finite(x)
  return x < math.huge
end

function on.exponent(size)
  local _, n = math.frexp(size) ---@diagnostic disable-line: deprecated
  return n
end

function on.scaled_down(z, size)
  local function part(x)
    return size < math.huge and math.ldexp(x, -on.exponent(size)) or 0 ---@diagnostic disable-line: deprecated
  end
  if type(z) == "number" then return part(z) end
  return cg.complex(part(z.re), part(z.im))
end

function on.scaled_up(x, size)
  return math.ldexp(x, on.exponent(size)) ---@diagnostic disable-line: deprecated
end

---@param recipe cudagrid.Recipe
---@param batch cudagrid.Size[]
---@param extents cudagrid.Size[]
---@param name string
---@return cudagrid.View
local function result(recipe, batch, extents, name)
  return recipe:give(recipe:new(view.concat(batch, extents), name))
end

---@param recipe cudagrid.Recipe
---@param a cudagrid.View
---@param name string
---@return cudagrid.View
local function copy_lower(recipe, a, name)
  local batch, n = matrices.shape(a)
  local lower = matrices.new(recipe, batch, n, n, name)
  map(recipe, bind(on.hermitian, name), lower, { a, matrices.places(a) })
  return lower
end

---The upper factor of a matrix is the transpose of the lower factor of its transpose.
---@param recipe cudagrid.Recipe
---@param options { upper: boolean? }
function factors.cholesky(recipe, options)
  local a, name = recipe.operands[1], matrices.dtype(recipe.operands)
  local out = recipe:give(recipe:new(a.shape, name))
  if view.size(a.shape) == 0 then return end
  if options.upper then
    a, out = transposed(a), transposed(out)
  end
  local lower = matrices.copy(recipe, a, name)
  local info = matrices.call(recipe, "POTRF", { a = lower })
  map(recipe, bind(on.hermitian, name), out, { lower, matrices.places(a) })
  matrices.check(recipe, info, "is not positive definite")
end

---@param recipe cudagrid.Recipe
---@param options { complete: boolean }
function factors.qr(recipe, options)
  local a, name = recipe.operands[1], matrices.dtype(recipe.operands)
  local batch, m, n = matrices.shape(a)
  local k = formula.less(m, n) and m or n
  local width = options.complete and m or k
  local q, r =
    result(recipe, batch, { m, width }, name),
    result(recipe, batch, { width, n }, name)
  if view.size(a.shape) == 0 then return matrices.set_identity(recipe, q) end
  local is_wider = formula.less(n, width)
  local room = matrices.new(recipe, batch, m, is_wider and width or n, name)
  if is_wider then copy.clear(recipe, room) end
  local both = copy.into(recipe, matrices.corner(room, m, n), a)
  local sizes = matrices.sizes(recipe, both)
  local scales = recipe:new(view.concat(batch, { k }), name)
  matrices.call(recipe, "GEQRF", { a = both, vector = scales })
  local upper = matrices.corner(room, width, n)
  map(recipe, bind(on.upper, name), r, { upper, sizes, matrices.places(r) })
  local basis = matrices.corner(room, m, width)
  matrices.call(recipe, "ORGQR", { a = basis, vector = scales })
  copy.into(recipe, q, basis)
end

---Scales each matrix in place by a power of two, so that its largest element is near 1.
---A matrix that is not finite fails, and becomes 0, so that no library iterates on it.
---@param recipe cudagrid.Recipe
---@param a cudagrid.View
---@return cudagrid.View sizes They broadcast to the values of the matrices, for on.scaled_up.
local function normalise(recipe, a)
  local sizes, rank = matrices.sizes(recipe, a), #a.shape
  local each = view.select(sizes, view.axes(rank - 2))
  matrices.check(recipe, each, "has a NaN or an infinity", on.is_finite)
  map(recipe, on.scaled_down, a, { a, sizes })
  return view.select(sizes, view.axes(rank - 1))
end

---@param recipe cudagrid.Recipe
function factors.eigh(recipe)
  local a, name = recipe.operands[1], matrices.dtype(recipe.operands)
  local batch, n = matrices.shape(a)
  local values = result(recipe, batch, { n }, dtype.part(name))
  local vectors = recipe.name == "eigh"
    and result(recipe, batch, { n, n }, name)
  if view.size(a.shape) == 0 then return end
  -- A GPU takes a batch of small matrices by Jacobi's method, which loses more digits.
  local by_jacobi = view.size(batch) ~= 1
    and formula.at_most(n, abi.SMALL_SYEVD)
  local lower =
    copy_lower(recipe, a, by_jacobi and dtype.promote(name, "f64") or name)
  local found = recipe:new(values.shape, dtype.part(lower.dtype))
  local sizes = normalise(recipe, lower)
  local info = matrices.call(
    recipe,
    "SYEVD",
    { a = lower, vector = found, option = vectors and true }
  )
  map(recipe, on.scaled_up, values, { found, sizes })
  if vectors then copy.into(recipe, vectors, lower) end
  matrices.check(recipe, info, DIVERGES)
end

---The work is in double precision, since cuSOLVER's fastest method is wrong in single.
---A wide matrix is decomposed as its transpose, which exchanges the two factors.
---@param recipe cudagrid.Recipe
---@param options { vectors: boolean?, full: boolean?, double: boolean? }
function factors.svd(recipe, options)
  local a, name = recipe.operands[1], matrices.dtype(recipe.operands)
  local batch, rows, columns = matrices.shape(a)
  local is_wide = formula.less(rows, columns)
  local m, n = is_wide and columns or rows, is_wide and rows or columns
  local u = options.vectors
    and result(recipe, batch, { rows, options.full and rows or n }, name)
  local values =
    result(recipe, batch, { n }, options.double and "f64" or dtype.part(name))
  local vh = options.vectors
    and result(recipe, batch, { options.full and columns or n, columns }, name)
  if view.size(a.shape) == 0 then
    for _, square in ipairs { u or nil, vh or nil } do
      matrices.set_identity(recipe, square)
    end
    return
  end
  local wide, is_small =
    dtype.promote(name, "f64"), formula.at_most(m, abi.SMALL_SVD)
  local job = { option = options.vectors }
  job.a = matrices.copy(recipe, is_wide and transposed(a) or a, wide)
  job.vector = recipe:new(values.shape, "f64")
  job.b =
    matrices.new(recipe, batch, m, (options.full or is_small) and m or n, wide)
  job.c = matrices.new(recipe, batch, n, n, wide)
  local sizes = normalise(recipe, job.a)
  local info = matrices.call(recipe, "GESVD", job)
  map(recipe, on.scaled_up, values, { job.vector, sizes })
  if u and vh then
    local left, right =
      is_wide and transposed(vh) or u, is_wide and u or transposed(vh)
    copy.into(recipe, left, view.with(job.b, left.shape, job.b.strides))
    map(recipe, on.conjugate, right, { job.c })
  end
  matrices.check(recipe, info, DIVERGES)
end

return factors
