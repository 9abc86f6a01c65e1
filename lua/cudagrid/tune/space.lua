-- Lists the settings of a space, which has a list of values for each name.
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"

local MOST = 2 ^ 16 -- More settings than this would take hours.

local space = {}

---Raises unless a table's keys are 1, 2, 3 and so on.
---@param list any
---@param what string
function space.check_list(list, what)
  if type(list) ~= "table" then core.refuse(list, what, "a list") end
  local count = 0
  for _ in next, list do
    count = count + 1
  end
  for i = 1, count do
    if rawget(list, i) == nil then
      core.refuse(list, what, "a list", " with names or gaps")
    end
  end
end

---Checks a space, and gives its names in alphabetical order.
---@param values any
---@return string[]
function space.names(values)
  if type(values) ~= "table" then
    core.refuse(values, "space", "a table such as {block = {64, 128}}")
  end
  local names, count = {}, 1
  for name, list in next, values do
    if type(name) ~= "string" then
      core.refuse(name, "a key of space", "a name, as in {block = {64, 128}}")
    end
    space.check_list(list, "space." .. name)
    if #list == 0 then core.raise(("space.%s has no values"):format(name)) end
    names[#names + 1], count = name, count * #list
    if count > MOST then
      core.raise(("space has more than %d settings"):format(MOST))
    end
  end
  if #names == 0 then core.raise("space has no names") end
  table.sort(names)
  return names
end

---Gives every choice of one value for each name. The last name varies fastest.
---@param values table<string, any[]>
---@return table<string, any>[]
function space.settings(values)
  local settings = { {} }
  for _, name in ipairs(space.names(values)) do
    local longer = {}
    for _, setting in ipairs(settings) do
      for _, value in ipairs(values[name]) do
        longer[#longer + 1] = space.copy(setting)
        longer[#longer][name] = value
      end
    end
    settings = longer
  end
  return settings
end

---@param setting table<string, any>
---@return table<string, any>
function space.copy(setting)
  local copy = {}
  for name, value in next, setting do
    copy[name] = value
  end
  return setmetatable(copy, display.Plain)
end

return space
