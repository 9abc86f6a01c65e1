-- Makes an operation out of a recipe writer. The operation is a C function that keeps a
-- recipe for each kind of call, and runs the writer only for a new kind; see init.lua.
local core = require "cudagrid.core"

---@alias cudagrid.Writer fun(recipe: cudagrid.Recipe, ...: any)

---Copies a table of options without its metatable. Calls are told apart only by a
---table's own fields, so a writer must see no others.
---@param given any
---@return any
local function own_fields(given)
  if type(given) ~= "table" then return given end
  local copy = {}
  for key, value in next, given do
    copy[key] = value
  end
  return copy
end

---@param name string Errors show this name, and the writer gets it as recipe.name.
---@param operands integer The count of operands, or -1 for any count.
---@param writer cudagrid.Writer
---@param follows_out? boolean The operation runs on the device of its `out`, and not the current one.
---@return function
local function operation(name, operands, writer, follows_out)
  return core.operation(name, function(views, options, ...)
    local recipe = require("cudagrid.ops.recipe.init").begin(name, views)
    writer(recipe, own_fields(options), ...)
    return recipe
  end, operands, follows_out)
end

return operation
