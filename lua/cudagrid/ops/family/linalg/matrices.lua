-- What the solvers' recipes share: batches of matrices as the libraries take them, and the
-- check that names a matrix on which a solver has failed.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local reduce = require "cudagrid.ops.skeleton.reduce"
local reducers = require "cudagrid.ops.numeric.reducers"
local reduction = require "cudagrid.ops.family.reduction"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local matrices = {}

local MOST = 2 ^ 31 - 1 -- The libraries count in 32 bits.

---Gives the dtype of a solver's results for these operands.
---@param operands { dtype: string }[]
---@return string
function matrices.dtype(operands)
  local name = reduction.float(operands, "f32")
  for _, v in ipairs(operands) do
    name = dtype.promote(name, v.dtype)
  end
  return name
end

---Gives the extents of a view's batch, and its counts of rows and columns.
---@param v { shape: cudagrid.Size[] }
---@return cudagrid.Size[], cudagrid.Size, cudagrid.Size
function matrices.shape(v)
  local rank = #v.shape
  return { unpack(v.shape, 1, rank - 2) }, v.shape[rank - 1], v.shape[rank]
end

---@param v cudagrid.View
---@return cudagrid.View
function matrices.transposed(v)
  return view.select(v, view.axes(#v.shape, #v.shape - 1))
end

---Gives the first so many rows and columns of each matrix.
---@param v cudagrid.View
---@param rows cudagrid.Size
---@param columns cudagrid.Size
---@return cudagrid.View
function matrices.corner(v, rows, columns)
  return view.with(
    v,
    view.concat(matrices.shape(v), { rows, columns }),
    v.strides
  )
end

---Gives counters of each element's row and column, from 0.
---@param v cudagrid.View
---@return cudagrid.View, cudagrid.View
function matrices.places(v)
  local _, rows, columns = matrices.shape(v)
  return view.counter({ rows, columns }, { 1, 0 }, "position"),
    view.counter({ rows, columns }, { 0, 1 }, "position")
end

---@param i integer
---@param j integer
---@return integer
local function identity(i, j)
  return i == j and 1 or 0
end

---@param recipe cudagrid.Recipe
---@param v cudagrid.View
---@return cudagrid.View v
function matrices.set_identity(recipe, v)
  map(recipe, identity, v, { matrices.places(v) })
  return v
end

---@param recipe cudagrid.Recipe
---@param batch cudagrid.Size[]
---@param rows cudagrid.Size
---@param columns cudagrid.Size
function matrices.check_size(recipe, batch, rows, columns)
  if
    formula.less(MOST, rows * columns) or formula.less(MOST, view.size(batch))
  then
    recipe:refuse(
      "takes fewer than 2^31 matrices of fewer than 2^31 elements, but needs %s",
      view.concat(batch, { rows, columns })
    )
  end
end

---Gives new matrices that lie column by column.
---@param recipe cudagrid.Recipe
---@param batch cudagrid.Size[]
---@param rows cudagrid.Size
---@param columns cudagrid.Size
---@param name string
---@return cudagrid.View
function matrices.new(recipe, batch, rows, columns, name)
  matrices.check_size(recipe, batch, rows, columns)
  return matrices.transposed(
    recipe:new(view.concat(batch, { columns, rows }), name)
  )
end

---Gives a copy of some matrices, column by column.
---@param recipe cudagrid.Recipe
---@param v cudagrid.View
---@param name string
---@return cudagrid.View
function matrices.copy(recipe, v, name)
  local batch, rows, columns = matrices.shape(v)
  return copy.into(recipe, matrices.new(recipe, batch, rows, columns, name), v)
end

---Unlike the modulus, this is finite for any finite element.
---@param z any
---@return number
local function size_of(_, z)
  return cg.maximum(math.abs(cg.real(z)), math.abs(cg.imag(z)))
end

---Gives the largest magnitude among each matrix's real and imaginary parts, as a matrix
---of 1x1. It is NaN if the matrix has one.
---@param recipe cudagrid.Recipe
---@param a cudagrid.View
---@return cudagrid.View
function matrices.sizes(recipe, a)
  local batch, float = matrices.shape(a), dtype.part(a.dtype)
  local sizes = recipe:new(view.concat(batch, { 1, 1 }), float)
  local r = reducers.max(float)
  r.read = size_of
  reduce(
    recipe,
    r,
    { sizes },
    { a },
    { [#batch + 1] = true, [#batch + 2] = true }
  )
  return sizes
end

---Gives an element of a result, or NaN if its matrix was not finite. The libraries skip
---products with 0 and pass over NaN when they compare, so they can lose one.
---@param z any
---@param size number
---@return any
function matrices.spoiled(z, size)
  return size < math.huge and z or z * (0 * size)
end

---@param first integer
---@param step integer
---@param position integer
---@return integer
local function address(first, step, position)
  return first + step * position
end

---Lists the address of each matrix of `a`, and then of `b`, if a GPU does better to take
---them all at once. Each matrix then gets one block of threads, so they must be many and small.
---@param recipe cudagrid.Recipe
---@param job cudagrid.Job
---@return cudagrid.View?
local function addresses_of(recipe, job)
  local count, n = job.a.shape[1], job.a.shape[2]
  if count == 1 or formula.less(32 * count, n) or formula.less(512, n) then
    return nil
  end
  local all = recipe:new({ job.b and 2 or 1, count }, "u64")
  for i, v in ipairs { job.a, job.b } do
    map(recipe, address, view.with(all, { count }, { 1 }, (i - 1) * count), {
      view.address(v),
      view.count(v.strides[1] * dtype.size[v.dtype]),
      view.counter({ count }, { 1 }, "position"),
    })
  end
  return all
end

local TAKES_ADDRESSES = { GETRF = true, GETRS = true, POTRF = true }

---Adds a solver's job, for matrices from `new`. It gives the job's `info`.
---@param recipe cudagrid.Recipe
---@param routine string
---@param given cudagrid.Job
---@return cudagrid.View
function matrices.call(recipe, routine, given)
  local batch = matrices.shape(given.a)
  local job = { option = given.option } ---@type table<string, any>
  for _, key in ipairs { "a", "b", "c" } do
    job[key] = given[key]
      and view.group(matrices.transposed(given[key]), { #batch, 1, 1 })
  end
  local info = recipe:new(batch, "i32")
  job.vector = given.vector and view.group(given.vector, { #batch, 1 })
  job.info = view.group(info, { #batch })
  job.addresses = TAKES_ADDRESSES[routine] and addresses_of(recipe, job) or nil
  recipe:call(routine, job)
  return info
end

---Fails unless a matrix is fine, and names it by its indices in the array that it is from.
---@param MESSAGE string
---@param RANK integer How many axes the batch has in that array.
---@param is_fine boolean
---@param position integer The matrix's place in the broadcast batch, from 0.
---@param site integer
---@param batch cudagrid.Array It has no memory, and a stride of 0 where it is broadcast.
local function insist(MESSAGE, RANK, is_fine, position, site, batch)
  local indices = { kit.unravel(position, batch.shape, batch.rank) }
  local function index(axis)
    return batch.strides[axis] == 0 and 1 or indices[axis]
  end
  assert(
    is_fine,
    MESSAGE,
    site,
    kit.span(batch.rank - RANK + 1, batch.rank, index)
  )
end

---Gives `insist` with its constants, and its last two operands.
---@param recipe cudagrid.Recipe
---@param batch cudagrid.Size[] What the batch of the first operand is broadcast to.
---@param problem string Such as "is singular".
---@return cudagrid.Function, cudagrid.View, cudagrid.View
function matrices.insisting(recipe, batch, problem)
  local own = matrices.shape(recipe.operands[1])
  local indices = (", " .. abi.holes.signed):rep(#own):sub(3)
  local message = ("%s'%s' failed, since %s %s"):format(
    abi.holes.site,
    recipe.name,
    #own == 0 and "the matrix" or ("matrix [%s] of the batch"):format(indices),
    problem
  )
  local layout = view.counter(own, view.dense_strides(own), "position")
  layout = assert(view.broadcast(layout, batch))
  layout.role = nil
  return code.bind(insist, message, #own), recipe:site(), layout
end

---@param insisting function
---@param is_fine function
---@param values cudagrid.Array
local function check(insisting, is_fine, values, ...)
  local position = kit.thread()
  if position < #values then
    insisting(is_fine(values[position + 1]), position, ...)
  end
end

---@param info integer
---@return boolean
local function is_zero(info)
  return info == 0
end

---Adds a step that fails for a matrix whose value is not fine. By default, only 0 is.
---@param recipe cudagrid.Recipe
---@param values cudagrid.View There is one for each matrix.
---@param problem string
---@param is_fine? function
function matrices.check(recipe, values, problem, is_fine)
  local insisting, site, layout =
    matrices.insisting(recipe, values.shape, problem)
  local all = assert(view.group(values, { #values.shape }))
  recipe:launch(
    code.bind(check, insisting, is_fine or is_zero),
    all.shape[1],
    all,
    site,
    layout
  )
end

return matrices
