-- The recipe writers that rest on LU factors: solving, inverting, and the pivots behind a
-- determinant. A library factors the matrices, unless a thread can hold one.
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local elimination = require "cudagrid.ops.numeric.elimination"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local matrices = require "cudagrid.ops.family.linalg.matrices"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local lu = {}

local SINGULAR = "is singular"

---Gives the upper triangle of a small matrix, whose row i ends with what `after(i)` gives.
---@param DTYPE string
---@param N integer
---@param matrix cudagrid.Array
---@param after fun(i: integer): any
---@return any[] ...
local function triangle_of(DTYPE, N, matrix, after)
  local function row(i)
    local items = {
      kit.span(1, N, function(j)
        return cg.cast(matrix[i][j], DTYPE)
      end),
    }
    return { kit.spread(items, N, after(i)) }
  end
  return elimination.triangle { kit.span(1, N, row) }
end

---A thread solves for one column of one matrix.
---@param insist function
---@param N integer
---@param count integer
---@param out cudagrid.Array
---@param a cudagrid.Array
---@param b cudagrid.Array|integer A number stands for the identity.
local function solve_small(insist, N, count, out, a, b, ...)
  if kit.thread() >= count then return end
  local position, column = kit.divide(kit.thread(), out.shape[3])
  local function right_side(i)
    if type(b) == "number" then return cg.cast(i == column + 1, out.dtype) end
    return cg.cast(b[position + 1][i][column + 1], out.dtype)
  end
  local function finish(...)
    for i, x in ipairs { elimination.substitute(...) } do
      out[position + 1][i][column + 1] = x
    end
    return elimination.is_regular(...)
  end
  local is_regular =
    finish(triangle_of(out.dtype, N, a[position + 1], right_side))
  insist(is_regular or column > 0, position, ...)
end

---@param N integer
---@param out cudagrid.Array
---@param a cudagrid.Array
local function pivots_small(N, out, a)
  local item = kit.thread() + 1
  if item > #out then return end
  local function first(row)
    return row[1]
  end
  local function nothing() end
  out[item] = { kit.each(first, triangle_of(out.dtype, N, a[item], nothing)) }
end

---@param recipe cudagrid.Recipe
---@param v cudagrid.View
---@return cudagrid.View
local function as_batch(recipe, v)
  return copy.grouped(recipe, v, { #v.shape - 2, 1, 1 })
end

---@param recipe cudagrid.Recipe
---@param a cudagrid.View
---@param name string
---@return cudagrid.View factors, cudagrid.View pivots, cudagrid.View info, cudagrid.View sizes
local function factor(recipe, a, name)
  local batch, n = matrices.shape(a)
  local factors = matrices.copy(recipe, a, name)
  local pivots = recipe:new(view.concat(batch, { n }), "i32")
  local sizes = matrices.sizes(recipe, factors)
  local info = matrices.call(recipe, "GETRF", { a = factors, vector = pivots })
  return factors, pivots, info, sizes
end

---Solves for the second operand, which has an axis for its columns, or else inverts.
---@param recipe cudagrid.Recipe
function lu.solve(recipe)
  local a, b = recipe.operands[1], recipe.operands[2]
  local own, n = matrices.shape(a)
  local batch, _, columns = matrices.shape(b or a)
  batch = assert(view.common_shape(own, batch))
  local name, shape =
    matrices.dtype(recipe.operands), view.concat(batch, { n, columns })
  local out = recipe:give(recipe:new(shape, name))
  if view.size(shape) == 0 then return end
  local is_small, is_shared =
    formula.at_most(n, elimination.LARGEST), view.size(own) == 1
  b = b and assert(view.broadcast(b, shape))
  if is_small or not is_shared then
    a = assert(view.broadcast(a, view.concat(batch, { n, n })))
  end
  if is_small then
    local insist, site, layout = matrices.insisting(recipe, batch, SINGULAR)
    local count, f =
      view.size(batch) * columns, code.bind(solve_small, insist, formula.fix(n))
    local right = b and as_batch(recipe, b) or 0
    return recipe:launch(
      f,
      count,
      count,
      as_batch(recipe, out),
      as_batch(recipe, a),
      right,
      site,
      layout
    )
  end
  local factors, pivots, info, sizes = factor(recipe, a, name)
  local x = b and matrices.copy(recipe, b, name)
    or matrices.set_identity(recipe, matrices.new(recipe, batch, n, n, name))
  local sides = x
  if is_shared then -- All the right sides are then columns of one matrix.
    local all = view.size(batch) * columns
    matrices.check_size(recipe, own, n, all)
    sides = assert(
      view.broadcast(
        view.with(x, { n, all }, { 1, n }),
        view.concat(own, { n, all })
      )
    )
  end
  matrices.call(recipe, "GETRS", { a = factors, b = sides, vector = pivots })
  map(recipe, matrices.spoiled, out, { x, sizes })
  matrices.check(recipe, info, SINGULAR)
end

---@param x any
---@param size number
---@param pivot integer
---@param position integer
---@return any
local function signed(x, size, pivot, position)
  return matrices.spoiled(pivot == position + 1 and x or -x, size)
end

---Gives for each matrix a row of numbers whose product is its determinant.
---@param recipe cudagrid.Recipe
function lu.pivots(recipe)
  local a, name = recipe.operands[1], matrices.dtype(recipe.operands)
  local batch, n = matrices.shape(a)
  local out = recipe:give(recipe:new(view.concat(batch, { n }), name))
  if view.size(out.shape) == 0 then return end
  if formula.at_most(n, elimination.LARGEST) then
    local rows = assert(view.group(out, { #batch, 1 }))
    local f = code.bind(pivots_small, formula.fix(n))
    return recipe:launch(f, rows.shape[1], rows, as_batch(recipe, a))
  end
  local factors, pivots, _, sizes = factor(recipe, a, name)
  local strides =
    view.concat(matrices.shape { shape = factors.strides }, { n + 1 })
  map(recipe, signed, out, {
    view.with(factors, out.shape, strides),
    view.select(sizes, view.axes(#batch + 1)),
    pivots,
    view.counter({ n }, { 1 }, "position"),
  })
end

return lu
