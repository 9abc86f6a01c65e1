-- cg.matmul: its shapes, and the choice of who multiplies.
local Plan = require "cudagrid.ops.plan"
local copy = require "cudagrid.ops.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.dtype"
local option = require "cudagrid.option"
local view = require "cudagrid.ops.view"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local matmul = {}

local THIN = 24 -- rows or columns, below which our tiles would be mostly empty
local MOST = 2 ^ 31 - 1 -- that cuBLAS can count

---A batch of matrices as cuBLAS takes it: one of the two strides is 1, and the
---other spans a whole row or column. Nil if it is not so.
---@param v cudagrid.View
---@param upright? boolean It may not be transposed.
---@return cudagrid.View?
local function for_cublas(v, upright)
  local rows, columns, batch = v.shape[2], v.shape[3], v.strides[1]
  for _, turned in ipairs { false, not upright or nil } do
    local outer, inner = turned and 3 or 2, turned and 2 or 3
    local pitch = v.shape[outer] == 1 and v.shape[inner] or v.strides[outer]
    local unit = v.shape[inner] == 1 or v.strides[inner] == 1
    local apart = not upright or v.shape[1] == 1 or batch >= rows * pitch
    if
      unit
      and apart
      and batch >= 0
      and pitch >= v.shape[inner]
      and pitch <= MOST
    then
      return view.with(
        v,
        { v.shape[1], rows, columns },
        turned and { batch, 1, pitch } or { batch, pitch, 1 }
      )
    end
  end
end

---@param plan cudagrid.Recipe
---@param a cudagrid.View
---@param b cudagrid.View
---@param c cudagrid.View
---@param tf32? boolean
local function by_cublas(plan, a, b, c, tf32)
  a = for_cublas(a) or assert(for_cublas(copy.dense(plan, a)))
  b = for_cublas(b) or assert(for_cublas(copy.dense(plan, b)))
  local direct = for_cublas(c, true)
  local result = direct or assert(for_cublas(plan:new(c.shape, c.dtype), true))
  table.insert(
    plan.steps,
    core.product_step(a, b, result, tf32 and c.dtype == "f32")
  )
  if not direct then copy.into(plan, c, result) end
end

---Each element is a dot product, which suits vectors and thin matrices.
---@param plan cudagrid.Recipe
---@param a cudagrid.View
---@param b cudagrid.View
---@param c cudagrid.View
local function by_reduction(plan, a, b, c)
  local shape = { c.shape[1], c.shape[2], c.shape[3], a.shape[3] }
  local r = require("cudagrid.ops.reducers").dot(
    c.dtype == "bool" and "i64" or dtype.computed(c.dtype)
  )
  require "cudagrid.ops.reduce"(plan, r, { view.select(c, { 1, 2, 3, 0 }) }, {
    view.broadcast(view.select(a, { 1, 2, 0, 3 }), shape),
    view.broadcast(view.select(b, { 1, 0, 3, 2 }), shape),
  }, { [4] = true })
end

---@param plan cudagrid.Recipe
---@param backend any
---@param name string
---@param sizes integer[] The batch, rows, columns and inner extent.
---@return boolean
local function uses_cublas(plan, backend, name, sizes)
  if backend ~= nil and backend ~= "own" and backend ~= "cublas" then
    plan:refuse(
      'takes the backend "own" or "cublas", got %s',
      core.describe(backend)
    )
  end
  local is_vector = sizes[2] == 1 or sizes[3] == 1 -- bound by memory, as ours is
  if backend == "own" or not backend and is_vector then return false end
  local suits = dtype.kind[name] == "f" and math.max(unpack(sizes)) <= MOST
  local path, problem
  if suits then
    path, problem = core.cublas()
  end
  if backend and not path then
    plan:refuse(
      "cannot use cuBLAS: %s",
      problem or "it takes only floats, and extents below 2^31"
    )
  end
  return path ~= nil and sizes[4] > 0
end

---@param v cudagrid.View
---@return integer[]
local function batch_of(v)
  return { unpack(v.shape, 1, #v.shape - 2) }
end

---@param plan cudagrid.Recipe
---@param given any
function matmul.matmul(plan, given, ...)
  local options = Plan.options(given, "out backend tf32", ...)
  local left, right, tf32 =
    plan:array(1), plan:array(2), option.flag(options, "tf32")
  local a = #left.shape == 1 and view.select(left, { 0, 1 }) or left
  local b = #right.shape == 1 and view.select(right, { 1, 0 }) or right
  local inner, batch =
    a.shape[#a.shape], view.common_shape(batch_of(a), batch_of(b))
  local problem = (#a.shape == 0 or #b.shape == 0) and "each needs an axis"
    or inner ~= b.shape[#b.shape - 1] and "the inner extents differ"
    or not batch and "the batches do not broadcast"
  if problem then
    plan:refuse(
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
  local out = plan:result(shape, name)
  local cublas = uses_cublas(
    plan,
    options.backend,
    name,
    { view.size(batch), rows, columns, inner }
  )
  if view.size(shape) == 0 then return end

  local function factor(v)
    local full = { unpack(batch) }
    full[#batch + 1], full[#batch + 2] = unpack(v.shape, #v.shape - 1)
    if v.dtype ~= name then v = copy.dense(plan, v, name) end
    return copy.grouped(plan, assert(view.broadcast(v, full)), { #batch, 1, 1 })
  end

  local function multiply(c)
    if cublas then return by_cublas(plan, factor(a), factor(b), c, tf32) end
    local thin = math.min(rows, columns) < THIN or inner == 0 or name == "bool"
    local own = thin and by_reduction or require "cudagrid.ops.product"
    own(plan, factor(a), factor(b), c)
  end

  local counts =
    { #batch, math.min(#left.shape - 1, 1), math.min(#right.shape - 1, 1) }
  copy.deliver(plan, out, function(result)
    copy.through(plan, result, name, counts, multiply)
  end)
end

return matmul
