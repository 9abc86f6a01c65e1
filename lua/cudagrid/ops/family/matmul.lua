-- The recipe writer of cg.matmul. It checks the shapes, and chooses between cuBLAS, the
-- kernel of product.lua, and a reduction. A product with a vector fuses as a reduction,
-- and the kernel of product.lua takes in the element-wise work that follows it.
local abi = require "cudagrid.abi"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local map = require "cudagrid.ops.skeleton.map"
local option = require "cudagrid.base.option"
local reduce = require "cudagrid.ops.skeleton.reduce"
local reduction = require "cudagrid.ops.family.reduction"
local strips = require "cudagrid.ops.skeleton.columns"
local view = require "cudagrid.ops.recipe.view"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local cg, at_most = core.public, formula.at_most
local matmul = {}

local THIN = 24 -- With fewer rows or columns, product.lua's tiles are mostly empty.
local MOST = 2 ^ 31 - 1 -- This is the largest extent or stride that cuBLAS takes.

---Gives a batch of matrices as cuBLAS takes it: one of the two strides is 1, and the
---other spans a whole row or column. Gives nil for any other layout, and for an
---unaligned address, at which cuBLAS would add in another order.
---@param v cudagrid.View
---@param upright? boolean The view must not be transposed, as for a result.
---@return cudagrid.View?
local function for_cublas(v, upright)
  local rows, batch = v.shape[2], v.strides[1]
  if not formula.divides(view.WIDEST, v.offset) then return nil end
  for _, turned in ipairs { false, not upright or nil } do
    local outer, inner = turned and 3 or 2, turned and 2 or 3
    local pitch = v.shape[outer] == 1 and v.shape[inner] or v.strides[outer]
    local unit = v.shape[inner] == 1 or v.strides[inner] == 1
    local apart = not upright or v.shape[1] == 1 or at_most(rows * pitch, batch)
    if
      unit
      and apart
      and at_most(0, batch)
      and at_most(v.shape[inner], pitch)
      and at_most(pitch, MOST)
    then
      local strides = turned and { batch, 1, pitch } or { batch, pitch, 1 }
      return view.with(v, v.shape, strides)
    end
  end
end

---The factors must have one dtype. The result has it too, or is f32 for factors of 16
---bits.
---@param recipe cudagrid.Recipe
---@param a cudagrid.View
---@param b cudagrid.View
---@param c cudagrid.View
---@param tf32? boolean
local function by_cublas(recipe, a, b, c, tf32)
  local name = dtype.part(a.dtype) == "f64" and a.dtype or c.dtype
  a = for_cublas(a) or assert(for_cublas(copy.dense(recipe, a)))
  b = for_cublas(b) or assert(for_cublas(copy.dense(recipe, b)))
  local direct = c.dtype == name and for_cublas(c, true)
  local result = direct or assert(for_cublas(recipe:new(c.shape, name), true))
  recipe:call(
    "MULTIPLY",
    { a = a, b = b, c = result, option = tf32 and a.dtype == "f32" }
  )
  if not direct then copy.into(recipe, c, result) end
end

---Computes each element as a dot product, which suits vectors and thin matrices.
---@param recipe cudagrid.Recipe
---@param a cudagrid.View
---@param b cudagrid.View
---@param c cudagrid.View
local function by_reduction(recipe, a, b, c)
  local shape = { c.shape[1], c.shape[2], c.shape[3], a.shape[3] }
  local r = reduction.total("dot", { a, b }, c.dtype, shape[4])
  local rows = view.broadcast(view.select(a, { 1, 2, 0, 3 }), shape)
  local columns = view.broadcast(view.select(b, { 1, 0, 3, 2 }), shape)
  local out = view.select(c, { 1, 2, 3, 0 })
  -- If the result is a vector, it runs along this axis.
  local long = shape[2] == 1 and 3 or shape[3] == 1 and 2
  local matrix = assert(long == 3 and columns or rows)
  local goes_down = table.remove(view.by_stride(matrix)) == long
  if
    goes_down
    and not r.finish
    and strips.suit({ shape[1], shape[long] }, shape[4])
  then
    local axes = { 1, long, 4 }
    return strips.fold(
      recipe,
      r,
      view.select(out, axes),
      view.each({ rows, columns }, view.select, axes)
    )
  end
  reduce(recipe, r, { out }, { rows, columns }, { [4] = true })
end

---Lets a product with a vector fuse, as a fold. The fold's axes are those of the batch,
---and then the rows, the columns and the inner axis.
---@param recipe cudagrid.Recipe
---@param out cudagrid.View
---@param count integer How many axes the batch has.
---@param inner integer
local function fuse_as_fold(recipe, out, count, inner)
  local left, right = recipe.operands[1], recipe.operands[2]
  local m, n = #left.shape, #right.shape
  recipe:fuses(out, {
    kind = "fold",
    reducer = reduction.total("dot", { left, right }, out.dtype, inner),
    operands = { left, right },
    axes = {
      view.concat(view.axes(m - 2), { m - 1, 0, m }),
      view.concat(
        view.axes(n - 2),
        { 0, n > 1 and n or 0, math.max(n - 1, 1) }
      ),
    },
    goes = { [count + 3] = true },
    spread = view.concat(
      view.axes(count),
      { m > 1 and count + 1 or 0, n > 1 and #out.shape or 0, 0 }
    ),
    weight = 2,
  })
end

---Gives the dtype in which tiles add up their products, so that only the result is
---rounded. Gives nil if integers could wrap on their way to a float result.
---@param factors cudagrid.View[]
---@param result string
---@param inner integer
---@return string?
local function sum_for(factors, result, inner)
  if not dtype.is_inexact(result) then return dtype.computed(result) end
  if dtype.kinds(factors) then return reduction.computed(factors, result) end
  return dtype.sums_below(factors, inner, 2 ^ 31) and "i32"
    or dtype.sums_below(factors, inner, 2 ^ 63) and "i64"
    or nil
end

---An f64 cannot hold every 64-bit integer, so the part of such a factor that rounding
---loses is multiplied separately.
---@param recipe cudagrid.Recipe
---@param multiply fun(a: cudagrid.View, b: cudagrid.View, c: cudagrid.View)
---@param a cudagrid.View
---@param b cudagrid.View
---@param c cudagrid.View
local function in_two_parts(recipe, multiply, a, b, c)
  local totals = require "cudagrid.ops.numeric.totals"
  local function rest(v)
    if dtype.kind[v.dtype] == "f" then return v end
    local lacking = recipe:new(v.shape, "f64")
    map(recipe, totals.rest, lacking, { v })
    return lacking
  end
  local most, little = recipe:new(c.shape, "f64"), recipe:new(c.shape, "f64")
  multiply(a, b, most)
  multiply(rest(a), rest(b), little)
  map(recipe, totals.join, c, { most, little })
end

---@param recipe cudagrid.Recipe
---@param backend any
---@param floats boolean At least one factor is a float.
---@param sizes integer[] The batch, rows, columns and inner extent.
---@return boolean
local function uses_cublas(recipe, backend, floats, sizes)
  if backend ~= nil and backend ~= "own" and backend ~= "cublas" then
    core.refuse(backend, "the backend", '"own" or "cublas"')
  end
  local is_vector = sizes[2] == 1 or sizes[3] == 1 -- Memory limits these, so cuBLAS is no faster.
  if backend == "own" or not backend and is_vector then return false end
  local suits = floats
  for _, size in ipairs(sizes) do
    suits = suits and at_most(size, MOST)
  end
  local path, problem
  if suits then
    path, problem = core.cublas()
  end
  if backend and not path then
    recipe:refuse(
      "cannot use cuBLAS: %s",
      problem or "it takes only floats, and extents below 2^31"
    )
  end
  return path ~= nil and sizes[4] ~= 0
end

---@param v cudagrid.View
---@return integer[]
local function batch_of(v)
  return { unpack(v.shape, 1, #v.shape - 2) }
end

---Gives a factor with one axis for the whole batch, by way of a copy if need be.
---@param recipe cudagrid.Recipe
---@param v cudagrid.View
---@param batch integer[]
---@return cudagrid.View
local function as_batch(recipe, v, batch)
  local full = view.concat(batch, { unpack(v.shape, #v.shape - 1) })
  return copy.grouped(recipe, assert(view.broadcast(v, full)), { #batch, 1, 1 })
end

---Runs the kernel of product.lua, for the operation itself or for a fused piece.
---@param recipe cudagrid.Recipe
---@param how cudagrid.Multiplying
---@param a cudagrid.View
---@param b cudagrid.View
---@param ending cudagrid.Ending
local function by_own_kernel(recipe, how, a, b, ending)
  local batch = assert(view.common_shape(batch_of(a), batch_of(b)))
  a, b = as_batch(recipe, a, batch), as_batch(recipe, b, batch)
  require "cudagrid.ops.family.product"(recipe, how, a, b, ending)
end

---@param z cudagrid.Complex
---@return cudagrid.Complex
local function times_i(z)
  return cg.complex(-z.im, z.re)
end

---Multiplies complex batches as real ones. A row of `a` is taken as twice as many floats,
---and each row of `b` is followed by itself times i.
---@param recipe cudagrid.Recipe
---@param a cudagrid.View
---@param b cudagrid.View
---@param c cudagrid.View
---@param name string The complex dtype to compute in.
local function as_floats(recipe, a, b, c, name)
  local function floats(v, rows) -- The array is dense.
    local shape = { v.shape[1], rows, 2 * v.shape[#v.shape] }
    return view.as(
      view.with(v, shape, view.dense_strides(shape)),
      dtype.part(name)
    )
  end
  local wide = recipe:new({ b.shape[1], b.shape[2], 2, b.shape[3] }, name)
  local rows = view.select(wide, { 1, 2, 4 })
  copy.into(recipe, rows, b)
  map(
    recipe,
    times_i,
    view.with(rows, rows.shape, rows.strides, b.shape[3]),
    { rows }
  )
  local result, float = recipe:new(c.shape, name), dtype.part(name)
  by_own_kernel(
    recipe,
    { sum = float, result = float, tf32 = false },
    floats(copy.dense(recipe, a, name), a.shape[2]),
    floats(wide, 2 * b.shape[2]),
    { outs = { floats(result, c.shape[2]) } }
  )
  copy.into(recipe, c, result)
end

---@param recipe cudagrid.Recipe
---@param given any
function matmul.matmul(recipe, given, ...)
  local options = option.read(given, "out backend tf32", ...)
  local left, right, tf32 =
    recipe:array(1), recipe:array(2), option.typed(options, "tf32", "boolean")
  local a = #left.shape == 1 and view.select(left, { 0, 1 }) or left
  local b = #right.shape == 1 and view.select(right, { 1, 0 }) or right
  local inner, batch =
    a.shape[#a.shape], view.common_shape(batch_of(a), batch_of(b))
  local problem = (#a.shape == 0 or #b.shape == 0) and "each needs an axis"
    or not formula.equal(inner, b.shape[#b.shape - 1]) and "the inner extents differ"
    or not batch and "the batches do not broadcast"
  if problem then
    recipe:refuse(
      "cannot multiply shapes %s and %s: %s",
      left.shape,
      right.shape,
      problem
    )
  end
  ---@cast batch integer[]
  local rows, columns = a.shape[#a.shape - 1], b.shape[#b.shape]
  local name, shape = dtype.promote(a.dtype, b.dtype), { unpack(batch) }
  shape[#shape + 1] = #left.shape > 1 and rows or nil
  shape[#shape + 1] = #right.shape > 1 and columns or nil
  local out = recipe:result(shape, name)
  local floats, longs = dtype.kinds { a, b }
  local cublas = uses_cublas(
    recipe,
    options.backend,
    floats,
    { view.size(batch), rows, columns, inner }
  )
  if view.size(shape) == 0 then return end
  local target, is_complex = out.dtype, dtype.kind[name] == "c"
  local sum = sum_for({ a, b }, target, inner)

  local how = {
    sum = sum,
    result = floats and longs and "f64" or target,
    tf32 = tf32 == true and name == "f32",
  }

  local function factor(v)
    local wanted = sum and dtype.part(sum) == "f64" and sum or name
    if
      cublas
      and (v.dtype ~= wanted or not formula.divides(view.WIDEST, v.offset))
    then
      v = copy.dense(recipe, v, wanted)
    end
    return as_batch(recipe, v, batch)
  end

  local function by_tiles(u, v, c)
    if cublas then return by_cublas(recipe, factor(u), factor(v), c, tf32) end
    by_own_kernel(recipe, how, u, v, { outs = { c } })
  end

  local by_dots = not cublas
    and (
      not sum
      or inner == 0
      or target == "bool"
      or formula.less(rows, THIN)
      or formula.less(columns, THIN)
    )

  local function multiply(c)
    if by_dots then
      by_reduction(recipe, factor(a), factor(b), c)
    elseif is_complex and not cublas then
      as_floats(recipe, factor(a), factor(b), c, assert(sum))
    elseif floats and longs and not is_complex then
      in_two_parts(recipe, by_tiles, a, b, c)
    else
      by_tiles(a, b, c)
    end
  end

  local counts =
    { #batch, math.min(#left.shape - 1, 1), math.min(#right.shape - 1, 1) }
  copy.deliver(recipe, out, function(result)
    copy.through(recipe, result, target, counts, multiply)
  end)
  if
    (rows == 1 or columns == 1)
    and not cublas
    and #batch + 3 <= abi.MAX_RANK
  then
    fuse_as_fold(recipe, out, #batch, inner)
  elseif not (cublas or by_dots or is_complex or floats and longs) then
    recipe:fuses(out, {
      kind = "product",
      operands = { left, right },
      how = how,
      multiply = by_own_kernel,
    })
  end
end

return matmul
