-- Prints the C for the files that are its arguments; see base/import.h.

-- It shares the first line, so that line numbers stay as they are.
local PROLOGUE = "local require = ...; "

---Parsing the compiler would take a third of the time to a first kernel. But a
---module for Lua 5.1 must also load in LuaJIT, whose bytecode differs.
---@param module string
---@return boolean
local function is_precompiled(module)
  return module:find("^cudagrid%.compiler%.") ~= nil and _VERSION ~= "Lua 5.1"
end

---@param path string
---@return string name, string contents
local function embed(path)
  local file = assert(io.open(path)) -- As text, since Windows ends lines with CR LF.
  local text = file:read("*a")
  file:close()
  local module = path:match("/(cudagrid.*)%.lua$")
  if not module then return path:match("[^/]*$"), text end
  -- Definitions are not a module, and their comments are all that they hold.
  if module:find("%.d$") then return path, text end
  module = module:gsub("/", ".")
  text = ("\n" .. text):gsub("\n +", "\n"):gsub("\n%-%-[^\n]*", "\n")
  text = PROLOGUE .. text:sub(2)
  if not is_precompiled(module) then return module, text end
  return module, string.dump(assert(load(text, "=" .. module)))
end

local names = {}
print('#include "bind/base/import.h"')
for i, path in ipairs(arg) do
  local name, contents = embed(path)
  local bytes = contents:gsub(".", function(c)
    return c:byte() .. (c == "\n" and ",\n" or ",")
  end)
  print(("static const unsigned char s%d[] = {\n%s};"):format(i, bytes))
  names[i] = name
end
print("const cgl_Source cgl_sources[] = {")
for i, name in ipairs(names) do
  print(('  {"%s", s%d, sizeof s%d},'):format(name, i, i))
end
print("  {NULL, NULL, 0}};")
