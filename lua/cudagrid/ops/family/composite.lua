-- cg.concat and a:resized, which are made of copies, and the way in to a:histogram.
-- They have no recipe of their own to check their arrays, and so check them here.
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local dtype = require "cudagrid.ops.recipe.dtype"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local COLON = "; write ':' before a method, not '.'"

local composite = {}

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
    core.refuse(
      list,
      "the list",
      "a table of one array or more",
      type(list) == "table" and "; it is empty" or nil
    )
  end
  for _ in next, list do -- Count every key, to refuse a hole or a named item.
    local i = #arrays + 1
    arrays[i] = operand(rawget(list, i), ("item %d of the list"):format(i))
  end
  return arrays
end

-- Inside a fused function, a short list is joined by this operation, so that it can fuse.
local MOST_JOINED = 8
local join = operation("concat", -1, function(recipe, options)
  local parts, axis, first = recipe.operands, options.axis, 0
  local shape = { unpack(parts[1].shape) }
  for i = 2, #parts do
    shape[axis] = shape[axis] + parts[i].shape[axis]
  end
  local out = recipe:give(recipe:new(shape, dtype.common(parts)))
  for _, part in ipairs(parts) do
    local skipped = first * out.strides[axis]
    copy.into(recipe, view.with(out, part.shape, out.strides, skipped), part)
    first = first + part.shape[axis]
  end
  recipe.unwatched = true
  recipe:fuses(out, { kind = "concat", operands = { unpack(parts) }, axis = axis, moves = true })
end)

---@param list cudagrid.Array[]
---@param given? integer|{ axis: integer? }
---@return cudagrid.Array
function composite.concat(list, given, ...)
  local arrays, options = read_list(list), option.lone(given, "axis", ...)
  local shape, dtypes = arrays[1].shape, {}
  local axis = require("cudagrid.ops.recipe.init")
    .begin("concat", { device = cg.device(), inputs = {} })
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
  if #arrays <= MOST_JOINED and core.is_noting() then
    return (join(unpack(view.concat(arrays, { { axis = axis } }))))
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
