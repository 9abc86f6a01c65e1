-- Prints the C for the files that are its arguments; see sources.h.

-- It shares the first line, so that line numbers stay as they are.
local PROLOGUE = "local require = ...; "

---@param path string
---@return string
local function bytes_of(path)
  local file = assert(io.open(path, "rb"))
  local text = (path:find("%.lua$") and PROLOGUE or "") .. file:read("*a")
  file:close()
  return (
    text:gsub(".", function(c)
      return c:byte() .. (c == "\n" and ",\n" or ",")
    end)
  )
end

print('#include "bind/sources.h"')
for i, path in ipairs(arg) do
  print(
    ("static const unsigned char s%d[] = {\n%s};"):format(i, bytes_of(path))
  )
end
print("const cgl_Source cgl_sources[] = {")
for i, path in ipairs(arg) do
  local module = path:match("^lua/(.*)%.lua$")
  local name = module and module:gsub("/", ".") or path
  print(('  {"%s", s%d, sizeof s%d},'):format(name, i, i))
end
print("  {NULL, NULL, 0}};")
