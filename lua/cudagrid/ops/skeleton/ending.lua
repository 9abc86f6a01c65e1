-- The ending of a kernel that computes a batch of matrices, as the product does. Such a
-- kernel hands each run of neighbouring elements of a row to a function, once, as in
-- finish(batch, i, j, values, ...). This file makes that function, which either stores
-- the run, or computes the results of a fused kernel from it.
local code = require "cudagrid.ops.recipe.code"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local view = require "cudagrid.ops.recipe.view"

---All its arrays have one shape. That may be any shape with as many elements as the
---matrices have, since elements are matched in row-major order.
---@class cudagrid.Ending
---@field outs cudagrid.View[] Without a `body` there is one, and it gets the values themselves.
---@field operands? cudagrid.View[]
---@field body? fun(width: integer, depth: integer): cudagrid.Function Gives the function for kit.batch, which takes the values before the operands.

---A run may lie past the edges of its matrix, in part or in whole. An element past the
---right edge repeats the run's first, so that it cannot fail a check by itself.
---@param compute function
---@param WHOLE boolean The run is one vector of each array.
---@param BY_ROWS boolean The arrays' rows are those of the matrices, which saves a division.
---@param OUTS integer
---@param batch integer This counts from 0, and so do i and j.
---@param i integer
---@param j integer It is a multiple of the run's length.
---@param values number[]
---@param rows integer
---@param columns integer
local function finish(
  compute,
  WHOLE,
  BY_ROWS,
  OUTS,
  batch,
  i,
  j,
  values,
  rows,
  columns,
  ...
)
  local shape, RANK = (...).shape, (...).rank
  local row, left =
    kit.count(batch * kit.count(rows) + i), kit.count(columns) - j
  if i >= kit.count(rows) or left <= 0 then return end
  local function place(k)
    local column = (k == 1 or k <= left) and j + k - 1 or j
    if BY_ROWS then return { kit.unravel(row, shape, RANK - 1, column + 1) } end
    local position = kit.count(row * kit.count(columns) + column)
    return { kit.unravel(position, shape, RANK) }
  end
  local function vector(k)
    if WHOLE then return values end
    return { k <= left and values[k] or values[1] }
  end
  local WIDTH, DEPTH = WHOLE and #values or 1, WHOLE and 1 or #values
  local function results(...)
    return compute({ kit.span(1, DEPTH, vector) }, ...)
  end
  local places = { kit.span(1, DEPTH, place) }
  kit.batch(results, WIDTH, OUTS, true, places, left, ...)
end

---Gives a kernel's `finish`, and the arguments that the kernel must pass on to it.
---@param ending cudagrid.Ending
---@param length integer That of a run, which is a power of two up to 16.
---@param rows cudagrid.Size Those of one matrix.
---@param columns cudagrid.Size
---@return cudagrid.Function, any[]
local function prepare(ending, length, rows, columns)
  local views = view.merge(
    view.concat(ending.outs, ending.operands or {}),
    view.by_stride(ending.outs[1], nil, true)
  )
  for i = #ending.outs + 1, #views do -- A body takes a lone element as a number.
    local v = views[i]
    if v.shape and view.is_constant(v, 1) then views[i] = view.select(v, {}) end
  end
  local last = views[1].shape[#views[1].shape]
  local whole = formula.divides(length, columns)
    and formula.divides(length, last)
  local compute = ending.body
      and ending.body(whole and length or 1, whole and 1 or length)
    or kit.same
  local by_rows = formula.equal(last, columns)
  return code.bind(finish, compute, whole, by_rows, #ending.outs),
    view.concat({ rows, columns }, views)
end

return prepare
