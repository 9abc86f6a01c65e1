-- The constructors that start from other arrays, and the triangles of matrices.
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"
local dtypes = require "cudagrid.ops.recipe.dtype"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local making = {}

---Gives the shape and the dtype of a new array that is like `a`, which may be of any device.
---@param name string
---@param a any
---@param dtype any
---@return cudagrid.Shape, string
local function like(name, a, dtype, ...)
  if not core.is_array(a) then argument.array(name, a, 1) end
  core.nothing_more(...)
  return a.shape, core.dtype(dtype) or a.dtype
end

for _, word in ipairs { "empty", "zeros", "ones" } do
  making[word .. "_like"] = function(...)
    return (cg[word](like(word .. "_like", ...)))
  end
end

---@param a cudagrid.Array
---@param value number|boolean
---@return cudagrid.Array
function making.full_like(a, value, ...)
  local shape, dtype = like("full_like", a, ...)
  return (cg.full(shape, value, dtype))
end

---@param rows integer
---@param columns? integer|table The options may stand here.
---@param given? cudagrid.Dtype|{ k: integer?, dtype: cudagrid.Dtype? }
---@return cudagrid.Array
function making.eye(rows, columns, given, ...)
  if type(columns) ~= "number" and given == nil then
    columns, given = nil, columns
  end
  local options =
    option.lone(given, type(given) == "number" and "k dtype" or "dtype k", ...)
  rows = core.integer(rows, "the count of rows", 0, 2 ^ 53)
  columns = columns == nil and rows
    or core.integer(columns, "the count of columns", 0, 2 ^ 53)
  local matrix = cg.zeros({ rows, columns }, options.dtype)
  matrix:diagonal(options.k):fill(1)
  return matrix
end

---The binding calls this for a cg.linspace with a complex end.
making.complex_linspace = cg.fuse(function(first, last, count, given)
  local name = core.dtype(given) or "c64"
  if dtypes.kind[name] ~= "c" then
    core.refuse(name, "the dtype of a complex cg.linspace", "c64 or c128")
  end
  for what, x in pairs { first = first, last = last } do
    if type(x) ~= "number" and getmetatable(x) ~= core.complex then
      core.refuse(
        x,
        ("the %s value"):format(what),
        "a number or a complex value"
      )
    end
  end
  local a, b = first - cg.complex(0), last - cg.complex(0)
  return cg.complex(
    cg.linspace(a.re, b.re, count, dtypes.part(name)),
    cg.linspace(a.im, b.im, count, dtypes.part(name))
  )
end)

---@param name string
---@param a any
---@return boolean
local function is_complex(name, a, ...)
  if not core.is_array(a) then argument.array(name, a) end
  core.nothing_more(...)
  return dtypes.kind[a.dtype] == "c"
end

---@param a cudagrid.Array
---@return cudagrid.Array
function making.real(a, ...)
  return is_complex("real", a, ...) and core.part(a, false)
    or a:reshape(a.shape)
end

---@param a cudagrid.Array
---@return cudagrid.Array
function making.imag(a, ...)
  if is_complex("imag", a, ...) then return core.part(a, true) end
  return cg.zeros({}, argument.array("imag", a).dtype):broadcast_to(a.shape)
end

---@param name string
---@return cudagrid.Array[]
local function arrays_of(name, ...)
  local arrays = { ... }
  for i = 1, math.max(select("#", ...), 1) do
    argument.array(name, arrays[i], i)
  end
  return arrays
end

---@param ... cudagrid.Array
---@return cudagrid.Array ...
function making.broadcast_arrays(...)
  local arrays, shape = arrays_of("broadcast_arrays", ...), {}
  for _, a in ipairs(arrays) do
    shape = view.common_shape(shape, a.shape)
      or argument.refuse(
        "broadcast_arrays",
        "cannot broadcast shapes %s and %s together",
        shape,
        a.shape
      )
  end
  return unpack(view.each(arrays, core.array.members.broadcast_to, shape))
end

---@param ... cudagrid.Array|{ indexing: "xy"|"ij"? }
---@return cudagrid.Array ...
function making.meshgrid(...)
  local given, count = { ... }, select("#", ...)
  local kind = count > 1 and type(given[count])
  local has_options = kind == "table" or kind == "string"
  local options = option.lone(has_options and given[count] or nil, "indexing")
  local is_xy = option.word(options, "indexing", "xy ij") == "xy"
  local vectors =
    arrays_of("meshgrid", unpack(given, 1, has_options and count - 1 or count))
  local shape, axes, grids = {}, view.axes(#vectors), {}
  if is_xy and #vectors > 1 then
    axes[1], axes[2] = 2, 1
  end
  for i, vector in ipairs(vectors) do
    if vector.rank ~= 1 then
      argument.refuse("meshgrid", "takes vectors, got shape %s", vector.shape)
    end
    shape[axes[i]] = #vector
  end
  for i, vector in ipairs(vectors) do
    for _ = axes[i] + 1, #vectors do
      vector = vector:unsqueeze(-1)
    end
    grids[i] = vector:broadcast_to(shape):copy()
  end
  return unpack(grids)
end

for name, keeps in pairs { tril = "less_equal", triu = "greater_equal" } do
  making[name] = cg.fuse(function(a, given, ...)
    local shape, k =
      argument.array(name, a).shape, option.lone(given, "k", ...).k
    if #shape < 2 then
      argument.refuse(name, "needs two axes, got shape %s", shape)
    end
    local rows, columns = shape[#shape - 1], shape[#shape]
    k = k == nil and 0 or core.integer(k, "k", -2 ^ 53, 2 ^ 53)
    if a.size == 0 then return a:copy() end
    k = math.max(-rows, math.min(k, columns))
    local dtype = rows + columns < 2 ^ 31 and "i32" or "i64"
    local ends = cg.range(1 + k, rows + k, 1, dtype):unsqueeze(2)
    local is_kept = cg[keeps](cg.range(1, columns, 1, dtype), ends)
    return cg.where(is_kept, a, cg[a.dtype](0))
  end)
end

return making
