-- usage: command.lua INTERPRETER FOLDER EXTENSION OUTPUT
-- Writes bin/cudagrid as it is installed: for that interpreter, and for the module in that folder.
-- OUTPUT.bat starts it on Windows, whose own shell does not read a script's first line.
local interpreter, folder, extension, output = ...

---@param path string
---@param ... string
local function write(path, ...)
  local file = assert(io.open(path, "wb"))
  assert(file:write(...))
  assert(file:close())
end

io.input("bin/cudagrid")
assert(io.read("*l"):find("^#!"))
local modules = ("%s/?.%s;"):format(folder, extension)
write(
  output,
  ("#!%s\npackage.cpath = %q .. package.cpath\n"):format(interpreter, modules),
  io.read("*a")
)
write(
  output .. ".bat",
  ('@"%s" "%%~dp0cudagrid" %%*\r\n'):format((interpreter:gsub("/", "\\")))
)
