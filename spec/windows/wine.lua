-- Gives the function with which support/shell.lua runs a script of sh from under Wine. Wine
-- can start a Unix program, but can neither wait for it nor give it a pipe. So the output
-- goes to a file, and another file grows when the script has ended.
local windows = require "windows"

local count = 0

-- The C library's own names lie in the root of the drive, and mean nothing to sh.
function os.tmpname() -- luacheck: ignore 122
  count = count + 1
  local path = ("/tmp/lua_%s_%d"):format(windows.unique, count)
  assert(io.open(path, "wb")):close()
  return path
end

return function(script)
  local path, output, done = os.tmpname(), os.tmpname(), os.tmpname()
  local file = assert(io.open(path, "wb"))
  -- With these two variables, Wine would take the next program for a child of this one.
  file:write("unset WINESERVERSOCKET WINELOADERNOEXEC\n")
  file:write(
    ("(%s\n) </dev/null >%s 2>&1; echo >>%s\n"):format(script, output, done)
  )
  file:close()
  windows.start("/bin/sh", "sh " .. path)
  file = assert(io.open(done, "rb"))
  while file:seek("end") == 0 do
    windows.nap()
  end
  file:close()
  file = assert(io.open(output, "rb"))
  local text = file:read("*a")
  file:close()
  for _, each in ipairs { path, output, done } do
    os.remove(each)
  end
  return (text:gsub("\r\n", "\n"))
end
