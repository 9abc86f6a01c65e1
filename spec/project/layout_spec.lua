-- Dependencies run one way, as in the table of docs/architecture.md.
local lu = require "luaunit"
local shell = require "support.shell"

local T = {}

-- A file has the first row that its path begins with. It may name that row's
-- words, of which one that ends in "/" or "." stands for a whole folder.
local INCLUDES = {
  { "src/ptx/", "ptx/" },
  { "src/driver/", "driver/" },
  { "src/cpu/", "cpu/ ptx/ driver/driver.h" },
  { "src/core/", "core/ driver/ ptx/ cpu/cpu.h" },
  { "src/bind/device/device.c", "bind/ core/ driver/" }, -- for cg.info
  { "src/bind/", "bind/ core/ cudagrid.h" },
  { "src/cudagrid.h", "" },
}

local HALF = "core await compile cuda_c display hint info kernel missing "
  .. "option plan slices suggest time verify"

local REQUIRES = {
  { "lua/cudagrid/compiler/errors.lua", "hint" },
  { "lua/cudagrid/compiler/", "compiler." },
  { "lua/cudagrid/base/hint.lua", "suggest" }, -- so that it needs no binding either
  { "lua/cudagrid/base/suggest.lua", "" },
  { "lua/cudagrid/math/", "math. compiler." },
  { "lua/cudagrid/ops/", "ops. core compile display option" },
  { "lua/cudagrid/help/", "help. core display suggest" },
  { "lua/cudagrid/picture/", "picture. core display option" },
  { "lua/cudagrid/kernel/compile.lua", "core compiler." },
  { "lua/cudagrid/init.lua", HALF .. " ops.init help.init picture." },
  { "lua/cudagrid/verify/init.lua", HALF .. " ops.screen" },
  { "lua/cudagrid/", HALF },
}

local function begins(text, start)
  return text:sub(1, #start) == start
end

local function allows(rows, path, name)
  for _, row in ipairs(rows) do
    if begins(path, row[1]) then
      for word in row[2]:gmatch("%S+") do
        if name == word or word:find("[/.]$") and begins(name, word) then
          return true
        end
      end
      return false
    end
  end
  return false
end

-- Lists what the pattern finds in the files, unless it is allowed there.
local function breaches(files, pattern, allowed)
  local found, count = {}, 0
  for path in shell.run("find " .. files):gmatch("[^\n]+") do
    for name in shell.read(path):gmatch(pattern) do
      count = count + 1
      if not allowed(path, name) then
        found[#found + 1] = path .. ": " .. name
      end
    end
  end
  lu.assertTrue(count > 0, "nothing matches " .. pattern)
  return found
end

local C_FILES = "src -name '*.[ch]'"

function T.test_includes()
  local found = breaches(C_FILES, '#include "(.-)"', function(path, name)
    return allows(INCLUDES, path, name)
  end)
  lu.assertEquals(found, {})
end

function T.test_only_the_binding_sees_lua()
  local found = breaches(C_FILES, "#include <(l[au][au]%w*%.h)>", function(path)
    return begins(path, "src/bind/") or path == "src/cudagrid.h"
  end)
  lu.assertEquals(found, {})
end

function T.test_requires()
  local files = "lua -name '*.lua' ! -name '*.d.lua'"
  local found = breaches(files, 'require[%s(]+"(.-)"', function(path, name)
    return allows(REQUIRES, path, name:match("^cudagrid%.(.+)") or "")
  end)
  lu.assertEquals(found, {})
end

return T
