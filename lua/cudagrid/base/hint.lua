-- Words a suggestion, as the end of an error's message.
local suggest = require "cudagrid.base.suggest"

---@alias cudagrid.Names string|table Words, or a table with them as its keys.

---@param names cudagrid.Names
---@return string[]
local function list(names)
  local all = {}
  if type(names) == "string" then
    for name in names:gmatch("%S+") do
      all[#all + 1] = name
    end
  else
    for name in next, names do
      if type(name) == "string" then all[#all + 1] = name end
    end
  end
  return all
end

---Maps "sqrt" to "math.sqrt", and so on.
---@param paths cudagrid.Names
---@return table<string, string>
local function by_name(paths)
  local map = {}
  for _, path in ipairs(list(paths)) do
    local name = path:match("^%w+[.:]([%w_]+)$") or path:match("^[%w_]+$")
    if name and not (map[name] and map[name] < path) then map[name] = path end
  end
  return map
end

---@param typed any
---@param names cudagrid.Names Those that would have been right.
---@param elsewhere? cudagrid.Names Such as "math.sqrt", in case of a wrong place.
---@return string hint Empty, if there is none.
return function(typed, names, elsewhere)
  if type(typed) ~= "string" then return "" end
  local paths = by_name(elsewhere or "")
  local meant = paths[typed]
    or suggest(typed, list(names))
    or paths[suggest(typed, list(paths))]
  if not meant or meant == typed then return "" end
  return ("; did you mean '%s'?"):format(meant)
end
