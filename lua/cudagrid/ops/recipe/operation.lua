-- Makes an operation out of a planner, which is only loaded when first needed.
local core = require "cudagrid.core"

---@alias cudagrid.Planner fun(plan: cudagrid.Recipe, ...: any)

---@param name string For its errors, and for the planner.
---@param operands integer How many, or -1 for any number.
---@param planner string|cudagrid.Planner Such as "scan.cumsum".
---@return function
local function operation(name, operands, planner, follows_out)
  return core.operation(name, function(views, ...)
    if type(planner) == "string" then
      local module, key = planner:match("^(.*)%.(.*)$")
      planner = require("cudagrid.ops.family." .. module)[key]
    end
    local plan = require("cudagrid.ops.recipe.init").begin(name, views)
    planner(plan, ...)
    return plan
  end, operands, follows_out)
end

return operation
