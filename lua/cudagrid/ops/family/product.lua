-- cudagrid's own kernel for matrix products. A block computes a 128x128 tile of the
-- result, and a thread 8x8 of that. The block multiplies thin slices of the two factors
-- in shared memory, while the next slices wait in registers.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local prepare_ending = require "cudagrid.ops.skeleton.ending"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local abs, ceil, divides = formula.abs, formula.ceil, formula.divides

local SIDE, DEPTH = 128, 8 -- A slice of a factor has SIDE x DEPTH elements.
local REGISTERS = 128 -- With no more than this, two blocks share a multiprocessor.

---@param row cudagrid.Array
---@param at integer This counts from 0.
---@return number[]
local function load_four(row, at)
  if row.itemsize < 8 then return cg.load_vector(row, at + 1, 4) end
  local u, v = cg.load_vector(row, at + 1), cg.load_vector(row, at + 3)
  return { u[1], u[2], v[1], v[2] }
end

---@param row cudagrid.Array
---@param at integer
---@param four number[]
local function store_four(row, at, four)
  if row.itemsize < 8 then return cg.store_vector(row, at + 1, four) end
  cg.store_vector(row, at + 1, { four[1], four[2] })
  cg.store_vector(row, at + 3, { four[3], four[4] })
end

---Gives the place of a thread's four elements in a slice of a factor. INWARD means that
---the factor's rows run along the axis that is summed over.
---@param INWARD boolean
---@return integer row, integer column
local function own_part(INWARD)
  local row, column =
    kit.divide(cg.thread_idx.x, cg.idiv(INWARD and DEPTH or SIDE, 4))
  return row, 4 * column
end

---@param SUM string
---@param WHOLE boolean No tile crosses an edge.
---@param INWARD boolean
---@param matrix cudagrid.Array
---@param origin integer
---@param inner integer
---@return number[]
local function fetch(SUM, WHOLE, INWARD, matrix, origin, inner)
  local down, across = own_part(INWARD)
  local i, j =
    down + (INWARD and origin or inner), across + (INWARD and inner or origin)
  local four = WHOLE and load_four(matrix[i + 1], j) or {}
  local function element(k)
    if WHOLE then return cg.cast(four[k], SUM) end
    return i < #matrix
        and j + k <= matrix.shape[2]
        and cg.cast(matrix[i + 1][j + k], SUM)
      or 0
  end
  return { kit.span(1, 4, element) }
end

---@param INWARD boolean
---@param slice cudagrid.Array
---@param four number[]
local function stage(INWARD, slice, four)
  local down, across = own_part(INWARD)
  if not INWARD then return store_four(slice[down + 1], across, four) end
  for k = 1, 4 do
    slice[across + k][down + 1] = four[k]
  end
end

---@param SUM string
---@param WHOLE boolean
---@param A_INWARD boolean
---@param B_INWARD boolean
---@param finish function It takes each run of four sums; see skeleton/ending.lua.
---@param a cudagrid.Array
---@param b cudagrid.Array
local function kernel(SUM, WHOLE, A_INWARD, B_INWARD, finish, a, b, ...)
  local rows, columns =
    a.shape[A_INWARD and 2 or 3], b.shape[B_INWARD and 2 or 3]
  local rest, across =
    kit.divide(cg.block_idx.x, cg.idiv(columns + SIDE - 1, SIDE))
  local batch, down = kit.divide(rest, cg.idiv(rows + SIDE - 1, SIDE))
  local top, edge, id = SIDE * down, SIDE * across, cg.thread_idx.x
  local left, right =
    cg.shared({ 2, DEPTH, SIDE + 4 }, SUM),
    cg.shared({ 2, DEPTH, SIDE + 4 }, SUM)
  local y = cg.idiv(id, 64) * 16 + cg.idiv(id % 32, 8) * 4
  local x = cg.idiv(id, 32) % 2 * 32 + id % 8 * 4
  local steps = cg.idiv(a.shape[A_INWARD and 3 or 2] + DEPTH - 1, DEPTH)
  local sums = cg.table({ 8, 2, 4 }, cg.cast(0, SUM))

  local function slices(step)
    return fetch(SUM, WHOLE, A_INWARD, a[batch + 1], top, step * DEPTH),
      fetch(SUM, WHOLE, B_INWARD, b[batch + 1], edge, step * DEPTH)
  end

  local function put(side, u, v)
    stage(A_INWARD, left[side], u)
    stage(B_INWARD, right[side], v)
    cg.barrier()
  end

  local function halves(row, at)
    return { load_four(row, at), load_four(row, at + 64) }
  end

  put(1, slices(0))
  for step = 1, steps do
    local u, v = slices(math.min(step, steps - 1))
    local side = step % 2
    for k = 1, DEPTH do
      local p, q = halves(left[2 - side][k], y), halves(right[2 - side][k], x)
      for i = 0, 7 do
        local factor = p[cg.idiv(i, 4) + 1][i % 4 + 1]
        for half, four in ipairs(sums[i + 1]) do
          for j = 1, 4 do
            four[j] = SUM == "f64" and cg.fma(factor, q[half][j], four[j])
              or cg.cast(four[j] + factor * q[half][j], SUM)
          end
        end
      end
    end
    put(side + 1, u, v)
  end
  -- The loop over the runs stays rolled, so that the code of `finish` appears once. It
  -- indexes a copy of the sums, which leaves the sums themselves in registers.
  local runs, run = cg.table(64, cg.cast(0, SUM)), 0
  for n = 0, 63 do
    runs[n + 1] = sums[cg.idiv(n, 8) + 1][cg.idiv(n, 4) % 2 + 1][n % 4 + 1]
  end
  while run < 16 do
    local i, half = kit.divide(run, 2)
    local row = top + cg.idiv(i, 4) * 64 + y + i % 4
    local n = 4 * run
    local four = { runs[n + 1], runs[n + 2], runs[n + 3], runs[n + 4] }
    finish(batch, row, edge + 64 * half + x, four, ...)
    run = run + 1
  end
end

---@param recipe cudagrid.Recipe
---@param sum string The dtype to compute in.
---@param a cudagrid.View Both a and b are batches of matrices.
---@param b cudagrid.View
---@param ending cudagrid.Ending What becomes of the sums.
local function product(recipe, sum, a, b, ending)
  local rows, inner, columns = a.shape[2], a.shape[3], b.shape[3]
  local finish, arguments = prepare_ending(ending, 4, rows, columns)
  local a_inward = formula.at_most(abs(a.strides[3]), abs(a.strides[2]))
  local b_inward = formula.less(abs(b.strides[2]), abs(b.strides[3]))
  if not a_inward then a = view.select(a, { 1, 3, 2 }) end
  if b_inward then b = view.select(b, { 1, 3, 2 }) end
  local whole = divides(SIDE, rows)
    and divides(SIDE, columns)
    and divides(DEPTH, inner)
  local limited = code.own(kernel, dtype.size[sum] < 8 and REGISTERS or nil)
  local f = code.bind(limited, sum, whole, a_inward, b_inward, finish)
  recipe:launch(
    f,
    BLOCK * a.shape[1] * ceil(rows, SIDE) * ceil(columns, SIDE),
    a,
    b,
    unpack(arguments)
  )
end

return product
