-- cg.concat and a:resized, which are made of copies, and the way in to a:histogram.
-- Only a short concat has a recipe of its own, so they all check their arrays here.
local Recipe = require "cudagrid.ops.recipe.init"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local COLON = "; write ':' before a method, not '.'"

local composite = {}

---@param value any
---@param device cudagrid.Device
---@return boolean
local function is_usable(value, device)
  return core.is_array(value) and core.is_live(value) and value.device == device
end

---@param value any
---@param what string
---@param advice? string Ends the message if the value is not an array at all.
---@return cudagrid.Array
local function operand(value, what, advice)
  local wanted = "a live array of the current device"
  if not core.is_array(value) then
    core.refuse(value, what, wanted, advice)
  elseif not is_usable(value, cg.device()) then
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
---@return integer count
local function check_list(list)
  if type(list) ~= "table" or next(list) == nil then
    core.refuse(
      list,
      "the list",
      "a table of one array or more",
      type(list) == "table" and "; it is empty" or nil
    )
  end
  local device, count = cg.device(), 0
  for _ in next, list do -- Count every key, to refuse a hole or a named item.
    count = count + 1
    local a = rawget(list, count)
    if not is_usable(a, device) then -- Naming each item would slow every call.
      operand(a, ("item %d of the list"):format(count))
    end
  end
  return count
end

---Gives the items of a list from the ith on, and then one more value.
---@param list any[]
---@param i integer
---@param last any
---@return any ...
local function spread(list, i, last)
  local item = rawget(list, i)
  if item == nil then return last end
  return item, spread(list, i + 1, last)
end

---Checks the parts of a `concat` and its options.
---@param recipe cudagrid.Recipe
---@param parts { shape: cudagrid.Size[] }[]
---@param given any
---@return cudagrid.Size[] shape, integer axis
local function join_shapes(recipe, parts, given)
  local first, options = parts[1].shape, option.lone(given, "axis")
  local axis = recipe:axis(options.axis == nil and 1 or options.axis, first)
  local shape, length = { unpack(first) }, 0
  for _, part in ipairs(parts) do
    local own = part.shape
    shape[axis] = own[axis] or 0
    if not view.same_shape(own, shape) then
      recipe:refuse(
        "cannot join shapes %s and %s along axis %d",
        first,
        own,
        axis
      )
    end
    length = length + own[axis]
  end
  shape[axis] = length
  return shape, axis
end

---@param recipe cudagrid.Recipe
---@param given any
local function write_join(recipe, given)
  local parts, first = { unpack(recipe.operands) }, 0
  local fuses = true -- A large transposed part needs tiles, which a fused concat lacks.
  local shape, axis = join_shapes(recipe, parts, given)
  local out = recipe:give(recipe:new(shape, dtype.common(parts)))
  for _, part in ipairs(parts) do
    local skipped = first * out.strides[axis]
    copy.into(recipe, view.with(out, part.shape, out.strides, skipped), part)
    first = first + part.shape[axis]
    fuses = fuses and (view.is_in_order(part) or view.is_small(part.shape))
  end
  recipe.unwatched = true
  if not fuses then return end
  recipe:fuses(
    out,
    { kind = "concat", operands = parts, axis = axis, moves = true }
  )
end

-- A short list is joined by an operation, which can fuse. There is one for each length.
local joins = {}
for count = 1, 8 do
  joins[count] = operation("concat", count, write_join)
end

---@param list cudagrid.Array[]
---@param given? integer|{ axis: integer? }
---@return cudagrid.Array
function composite.concat(list, given, ...)
  local count = check_list(list)
  core.nothing_more(...)
  if joins[count] then return (joins[count](spread(list, 1, given))) end
  local arrays, length, slices = {}, 0, {}
  for i = 1, count do
    arrays[i] = rawget(list, i)
  end
  local recipe = Recipe.begin("concat", { device = cg.device(), inputs = {} })
  local shape, axis = join_shapes(recipe, arrays, given)
  local result = cg.empty(
    shape,
    dtype.common(view.each(arrays, function(a)
      return { dtype = a.dtype }
    end))
  )
  for _, a in ipairs(arrays) do
    slices[axis], length =
      { length + 1, length + a.shape[axis] }, length + a.shape[axis]
    result:slice(unpack(slices, 1, axis)):copy_from(a)
  end
  return result
end

return composite
