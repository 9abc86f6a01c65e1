-- The tree has the shape that docs/architecture.md gives it.
local lu = require "luaunit"
local shell = require "support.shell"

local T = {}

-- Each folder may use itself and those before it. A file belongs to the longest
-- of these that its path begins with, and to the last place if there is none.
local C_FOLDERS =
  [[base/ formats/ ptx/ driver/ cpu/ runtime/ memory/ kernel/ libs/ world/ files/ verify/
  ops/ fuse/ cudagrid bind/base/ bind/device/ bind/array/ bind/kernel/ bind/ops/ bind/host/]]
local LUA_FOLDERS =
  [[abi base/suggest base/hint compiler/ math/ core base/ kernel/ device/ tune/
  ops/recipe/ ops/skeleton/ ops/numeric/ ops/family/ ops/fusion/ ops/ world verify/ help/
  picture/ host/]]

local LONGEST_CYCLE, MOST_FILES = 4, 30

-- Maps each file's path below a folder to its text.
local function read_all(folder, conditions)
  local texts, command = {}, ("cd %s && find * %s"):format(folder, conditions)
  for path in shell.run(command):gmatch("[^\n]+") do
    texts[path] = shell.read(folder .. "/" .. path)
  end
  return texts
end

local C = read_all("src", "-name '*.[ch]'")
local LUA = read_all("lua/cudagrid", "-name '*.lua' ! -name '*.d.lua'")

-- A unit is a path without its extension. This maps each to the set of units that
-- it uses, which `unit_of` finds from each match of a pattern.
local function graph(texts, pattern, unit_of)
  local uses, count = {}, 0
  for path, text in pairs(texts) do
    local unit = path:match("(.*)%.")
    uses[unit] = uses[unit] or {}
    for name in text:gmatch(pattern) do
      local other = unit_of(name)
      if other and other ~= unit then
        uses[unit][other], count = true, count + 1
      end
    end
  end
  lu.assertTrue(count > 100, pattern)
  return uses
end

local function includes()
  return graph(C, '#include "(.-)%.h"', tostring)
end

local function requires()
  return graph(LUA, 'require[%s(]+"cudagrid%.([%w_.]*%w)"', function(name)
    return (name:gsub("%.", "/"))
  end)
end

-- Files that share a header can call each other in a ring that no include shows.
local function calls()
  local sources, home = {}, {}
  for path, text in pairs(C) do
    sources[path] = path:find("%.c$") and text:gsub("/%*.-%*/", "") or nil
    for type, name in (sources[path] or ""):gmatch("\n(%a[%w_ *]-)([%w_]+)%(") do
      if not type:find("^static") and name:find("_") then
        home[name] = path:match("(.*)%.")
      end
    end
  end
  return graph(sources, "[%w_]+", function(name)
    return home[name]
  end)
end

local function place_of(unit, folders)
  local place, longest, count = math.huge, 0, 0
  for folder in folders:gmatch("%S+") do
    count = count + 1
    if #folder > longest and unit:sub(1, #folder) == folder then
      place, longest = count, #folder
    end
  end
  return place
end

local function reach(uses, unit, seen)
  for other in pairs(uses[unit] or {}) do
    if not seen[other] then
      seen[other] = true
      reach(uses, other, seen)
    end
  end
  return seen
end

local function check(uses, folders)
  local reached = {}
  for unit, others in pairs(uses) do
    reached[unit] = reach(uses, unit, {})
    for other in pairs(others) do
      local upwards = place_of(other, folders) > place_of(unit, folders)
      lu.assertFalse(upwards, unit .. " uses " .. other)
    end
  end
  for unit, others in pairs(reached) do
    local cycle = {}
    for other in pairs(others) do
      cycle[#cycle + 1] = (reached[other] or {})[unit] and other
    end
    lu.assertTrue(#cycle <= LONGEST_CYCLE, table.concat(cycle, " "))
  end
end

function T.test_uses_run_one_way_with_no_long_cycle()
  check(includes(), C_FOLDERS)
  check(calls(), C_FOLDERS)
  check(requires(), LUA_FOLDERS)
end

-- Only files whose paths begin so may hold any of the patterns. The public header
-- names Lua's types, as a host needs.
local function confine(allowed, patterns)
  for path, text in pairs(C) do
    for pattern in patterns:gmatch("%S+") do
      local found = path:sub(1, #allowed) ~= allowed
        and path ~= "cudagrid.h"
        and text:match(pattern)
      lu.assertFalse(found or false, path)
    end
  end
end

function T.test_only_the_binding_sees_lua()
  confine("bind/", "<lua%w*%.h> <lauxlib%.h>")
end

function T.test_the_cpu_device_shows_only_one_header()
  confine("cpu/", '"cpu/[^c][^"]*"')
end

function T.test_only_os_calls_the_system()
  confine(
    "base/os",
    [[<sys/ <unistd <fcntl <pthread <sched <signal <dlfcn <link <time%. <threads
    <windows <winsock <io%.h <process <elf memmem%( ftell%( fseek%(
    pthread_ %f[%w]getenv%( fopen%( fdopen%( lockfile%( atexit%( %f[%w_]system%(]]
  )
end

function T.test_only_base_asks_the_compiler_about_the_system()
  confine("base/", "_WIN32 _WIN64 __MINGW __linux")
end

function T.test_no_folder_is_crowded()
  local counts = {}
  for folder in shell.run("find src lua spec -type f"):gmatch("([^\n]*)/") do
    counts[folder] = (counts[folder] or 0) + 1
    lu.assertTrue(counts[folder] <= MOST_FILES, folder)
  end
end

return T
