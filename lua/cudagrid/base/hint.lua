-- Writes the "; did you mean ...?" that ends an error about a mistyped name.
local suggest = require "cudagrid.base.suggest"

---@alias cudagrid.Names string|table Names with spaces between them, or a table with names as its keys.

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

---Maps "sqrt" to "math.sqrt", and so on. Of two paths to one name, Lua's own is chosen.
---@param paths cudagrid.Names
---@return table<string, string>
local function by_name(paths)
  local map = {}
  for _, path in ipairs(list(paths)) do
    local name = path:match("^%w+[.:]([%w_]+)$") or path:match("^[%w_]+$")
    local known = map[name]
    local is_first = not known or path < known and not known:find("^math%.")
    if name and (is_first or path:find("^math%.")) then map[name] = path end
  end
  return map
end

---@param typed any
---@param names cudagrid.Names The names that would have been right.
---@param elsewhere? cudagrid.Names Paths such as "math.sqrt", for a name that was sought in the wrong table.
---@return string hint It is empty if no name is near.
return function(typed, names, elsewhere)
  if type(typed) ~= "string" then return "" end
  local paths = by_name(elsewhere or "")
  local meant = paths[typed]
    or suggest(typed, list(names))
    or paths[suggest(typed, list(paths))]
  if not meant or meant == typed then return "" end
  return ("; did you mean '%s'?"):format(meant)
end
