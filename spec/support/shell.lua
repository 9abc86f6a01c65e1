-- Child processes and temporary files.
local shell = { build = nil, device = nil, spec = nil } -- run.lua sets these.

shell.python = os.getenv("PYTHON") or "python3"

shell.on_windows = package.config:sub(1, 1) == "\\"

-- What differs between the systems: the file of a module, a library that is none of
-- cudagrid's, code that gives the names of all loaded libraries, and the words for a write
-- past `ulimit -f`, which Wine has no better code for.
if shell.on_windows then
  shell.module, shell.other_library = "cudagrid.dll", "kernel32.dll"
  shell.loaded_libraries = 'require("windows").modules()'
  shell.too_large = "Invalid argument"
else
  shell.module, shell.other_library = "cudagrid.so", "libm.so.6"
  shell.loaded_libraries = 'io.open("/proc/self/maps"):read("*a")'
  shell.too_large = "File too large"
end

function shell.quote(text)
  return "'" .. text:gsub("'", "'\\''") .. "'"
end

local function output_of(script)
  local pipe = assert(io.popen(script))
  local output = pipe:read("*a")
  pipe:close()
  return output
end

-- On Windows the suite runs under Wine, and hands its commands to the shell outside.
if shell.on_windows then output_of = require "windows.wine" end

-- Gives what a command printed on both streams, and its exit status.
function shell.run(command)
  local script = "unset LD_PRELOAD; (" .. command .. ") 2>&1; echo :$?"
  local output, status = output_of(script):match("^(.*):(%d+)\n$")
  return output, tonumber(status)
end

-- Gives the output of a command that must succeed.
function shell.must(command)
  local output, status = shell.run(command)
  if status ~= 0 then error(command .. "\n" .. output:sub(-4000), 2) end
  return output
end

-- Skips the test unless a command succeeds, by default one that finds that program.
function shell.needs(what, command)
  local _, status = shell.run(command or "command -v " .. what)
  require("luaunit").skipIf(status ~= 0, "needs " .. what)
end

-- Skips the test on Windows, which lacks its subject.
function shell.needs_unix(what)
  require("luaunit").skipIf(shell.on_windows, "Windows has no " .. what)
end

function shell.read(path)
  local file = assert(io.open(path, "rb"))
  local data = file:read("*a")
  file:close()
  return data
end

function shell.write(path, data)
  if shell.on_windows and path:find("[\128-\255]") then -- There, Lua's paths are not UTF-8.
    shell.must(
      ("mv %s %s"):format(shell.write(os.tmpname(), data), shell.quote(path))
    )
    return path
  end
  local file = assert(io.open(path, "wb"))
  assert(file:write(data))
  assert(file:close())
  return path
end

-- The command that runs a program from the build folder.
function shell.program(name)
  local path = shell.build .. "/" .. name
  return shell.on_windows and "wine " .. shell.quote(path .. ".exe")
    or shell.quote(path)
end

-- Gives the path by which sh knows a file that cudagrid has named.
function shell.unix_path(path)
  return shell.on_windows and (path:gsub("^Z:", ""):gsub("\\", "/")) or path
end

function shell.new_folder()
  return shell.run("mktemp -d"):match("[^\n]+")
end

-- Calls f with the path of a file that holds the data.
function shell.with_file(data, f)
  local path = shell.write(os.tmpname(), data)
  local ok, a, b = pcall(f, path)
  os.remove(path)
  if not ok then error(a, 0) end
  return a, b
end

-- Calls f with the path of an empty folder.
function shell.with_folder(f)
  local folder = shell.new_folder()
  local ok, a, b = pcall(f, folder)
  shell.must("rm -rf " .. shell.quote(folder))
  if not ok then error(a, 0) end
  return a, b
end

-- An environment that puts cudagrid on the stand-in driver.
function shell.fake(env)
  env = env or {}
  env.CUDAGRID_DRIVER = env.CUDAGRID_DRIVER or shell.build .. "/fake_cuda.so"
  env.CUDAGRID_DEVICE = env.CUDAGRID_DEVICE or "gpu"
  return env
end

function shell.lua(env)
  local words = { "env", shell.device and "CUDAGRID_DEVICE=" .. shell.device }
  for name, value in pairs(env or {}) do
    words[#words + 1] = shell.quote(name .. "=" .. value)
  end
  return table.concat(words, " ") .. " " .. shell.quote(shell.build .. "/lua")
end

-- The command that runs code as it stands.
function shell.inline(code, env)
  return shell.lua(env) .. " -e " .. shell.quote(code)
end

-- Runs code in a new process, where `cg` is the module, the specs' helpers can be
-- required, and `try(f, ...)` prints the error of a call that must fail.
function shell.child(code, env, seconds)
  local prelude = "local cg = require 'cudagrid'; local function try(...) "
    .. "local ok, why = pcall(...); assert(not ok, 'no error'); print(why) end; "
    .. ("package.path = %q; "):format(package.path)
  return shell.with_file(prelude .. code, function(path)
    local limit = seconds and ("timeout %d "):format(seconds) or ""
    return shell.run(limit .. shell.lua(env) .. " " .. path)
  end)
end

-- Runs code with a terminal as its stdin, stdout and stderr. With `typed`, that
-- goes to the interpreter's prompt instead.
function shell.in_terminal(code, env, typed)
  shell.needs("util-linux's script", "command -v script")
  if shell.on_windows and typed then -- Wine's console drops what was typed before it began.
    code = ("require('windows').type(%q) "):format((typed:gsub("\n", "\r")))
      .. code
  end
  return shell.with_file("cg = require 'cudagrid'; " .. code, function(path)
    local lua = shell.lua(env) .. (typed and " -i " or " ") .. path
    local output = shell.run(
      ("printf %%s %s | env -u NO_COLOR TERM=xterm timeout 60 script -qc %s /dev/null"):format(
        shell.quote(not shell.on_windows and typed or ""),
        shell.quote(lua)
      )
    )
    if shell.on_windows then -- That console draws with escapes of its own.
      output = output:gsub("\27%[K\27%[1C", " "):gsub("\27%[%??%d*[hlK]", "")
    end
    return (output:gsub("\r\n", "\n"))
  end)
end

return shell
