-- Takes functions, and all that they need, out of ptx/math.ptx.

---@param library string
---@param name string
---@return string
local function definition(library, name)
  local at = library:find(" " .. name .. "(", 1, true)
  local ending = at and "\n}\n" or "};\n"
  at = at or library:find(" " .. name .. "[", 1, true)
  local first = at - library:sub(at - 80, at):reverse():find("\n") + 2
  return library:sub(first, (select(2, library:find(ending, at, true))))
end

---@param library string
---@param names string[]
---@return string
local function splice(library, names)
  local parts, seen = {}, {}
  local function take(name)
    if seen[name] then return end
    seen[name] = true
    local text = definition(library, name)
    for needed in text:gmatch("[ \t](__[%w_]+)[,;]") do
      if not needed:find("_param_") and not needed:find("_depot") then
        take(needed)
      end
    end
    parts[#parts + 1] = text
  end
  for _, name in ipairs(names) do
    take(name)
  end
  return table.concat(parts)
end

return splice
