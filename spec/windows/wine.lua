-- Gives the function with which support/shell.lua runs a script of sh from under Wine. Wine
-- can start a Unix program, but can neither wait for it nor give it a pipe. So the output
-- goes to a file, which gets its name when the script has ended.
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
  local path = os.tmpname()
  local file = assert(io.open(path, "wb"))
  -- With these two variables, Wine would take the next program for a child of this one.
  file:write("unset WINESERVERSOCKET WINELOADERNOEXEC\n")
  file:write(
    "(",
    script,
    '\n) </dev/null >"$0.part" 2>&1; mv "$0.part" "$0.out"\n'
  )
  file:close()
  windows.start("/bin/sh", "sh " .. path)
  repeat
    windows.nap()
    file = io.open(path .. ".out", "rb")
  until file
  local output = file:read("*a")
  file:close()
  os.remove(path)
  os.remove(path .. ".out")
  return (output:gsub("\r\n", "\n"))
end
