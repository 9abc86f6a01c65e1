-- Operations that are made of several others, because they must look at a result on the
-- way, or take any number of arrays.
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local dtype = require "cudagrid.ops.recipe.dtype"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local COLON = "; write ':' before a method, not '.'"

local composite = {}

local take = operation("take", 2, "selection.take")
local mark_nonzero = operation("nonzero", 1, "selection.mark_nonzero")
local collect_indices = operation("nonzero", 2, "selection.collect_indices")
local mark_unique = operation("unique", 1, "selection.mark_unique")
local collect_values = operation("unique", 2, "selection.collect_values")

---@param value any
---@param what string
---@param advice? string Ends the message if the value is not an array at all.
---@return cudagrid.Array
local function operand(value, what, advice)
  local wanted = "a live array of the current device"
  if not core.is_array(value) then
    core.refuse(value, what, wanted, advice)
  elseif not core.is_live(value) or value.device ~= cg.device() then
    core.refuse(value, what, wanted)
  end
  return value
end

for _, name in ipairs { "argmin", "argmax" } do
  local find = operation(name, 1, "reduction.reduce")
  composite[name] = function(a, ...)
    local found = find(a, ...)
    if type(found) ~= "number" or a.rank == 1 then return found end
    return core.unravel(found, a.shape)
  end
end

---@param a cudagrid.Array
---@param indices cudagrid.Array|table|integer
---@return cudagrid.Array
function composite.take(a, indices, ...)
  local plain = type(indices) == "table" or type(indices) == "number"
  return take(a, plain and cg.array(indices, "i64") or indices, ...)
end

---@param a cudagrid.Array
---@return cudagrid.Array ...
function composite.nonzero(a, ...)
  local counts, total = mark_nonzero(a, ...)
  local indices = { collect_indices(counts, a, total) }
  counts:free()
  return unpack(indices)
end

---@param a cudagrid.Array
---@return cudagrid.Array values, cudagrid.Array? inverse
function composite.unique(a, ...)
  local sorted, counts, inverse, total = mark_unique(a, ...)
  local values = collect_values(counts, sorted, total or inverse)
  counts:free()
  sorted:free()
  if total then return values, inverse end
  return values
end

---@param a cudagrid.Array
---@return cudagrid.Array counts, cudagrid.Array edges
function composite.histogram(a, ...)
  operand(a, "a histogram's data", COLON)
  return require("cudagrid.ops.family.histogram").count(a, ...)
end

---@param a cudagrid.Array
---@param rows integer
---@return cudagrid.Array
function composite.resized(a, rows, ...)
  local shape, kept = operand(a, "what is resized", COLON).shape, #a
  core.nothing_more(...)
  shape[1] = core.integer(rows, "the count of rows", 0, 2 ^ 53)
  kept = math.min(kept, shape[1])
  local result = cg.empty(shape, a.dtype)
  result:slice({ 1, kept }):copy_from(a:slice { 1, kept })
  result:slice({ kept + 1, shape[1] }):fill(0)
  return result
end

---@param list any
---@return cudagrid.Array[]
local function read_list(list)
  local arrays = {}
  if type(list) ~= "table" or next(list) == nil then
    core.refuse(list, "the list", "a table of one array or more")
  end
  for _ in next, list do -- Count every key, to refuse a hole or a named item.
    local i = #arrays + 1
    arrays[i] = operand(rawget(list, i), ("item %d of the list"):format(i))
  end
  return arrays
end

---@param list cudagrid.Array[]
---@param given? integer|{ axis: integer? }
---@return cudagrid.Array
function composite.concat(list, given, ...)
  local arrays, options = read_list(list), option.lone(given, "axis", ...)
  local shape, dtypes = arrays[1].shape, {}
  local axis = require("cudagrid.ops.recipe.init")
    .begin("concat", {})
    :axis(options.axis == nil and 1 or options.axis, shape)
  local length, slices = 0, {}
  for _, a in ipairs(arrays) do
    local own = a.shape
    local extent = own[axis]
    own[axis] = extent and shape[axis]
    if own ~= shape then
      local message = "'concat' cannot join shapes %s and %s along axis %d"
      core.raise(
        message:format(display.shape(shape), display.shape(a.shape), axis)
      )
    end
    length, dtypes[#dtypes + 1] = length + extent, { dtype = a.dtype }
  end
  shape[axis], length = length, 0
  local result = cg.empty(shape, dtype.common(dtypes))
  for _, a in ipairs(arrays) do
    slices[axis], length =
      { length + 1, length + a.shape[axis] }, length + a.shape[axis]
    result:slice(unpack(slices, 1, axis)):copy_from(a)
  end
  return result
end

return composite
