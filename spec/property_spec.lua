-- Random programs give the same values compiled as interpreted. PROGRAMS=n tries
-- more of them, from FIRST_PROGRAM.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local programs = require "compiler.programs"
local shell = require "support.shell"

local T = {}
local FIRST = tonumber(os.getenv("FIRST_PROGRAM")) or 1
local LAST = FIRST + (tonumber(os.getenv("PROGRAMS")) or 60) - 1

local function references()
  if _VERSION >= "Lua 5.4" then return require "compiler.reference" end
  lu.skipIf(select(2, shell.run("command -v lua5.4")) ~= 0, "needs lua5.4")
  local command = ("lua5.4 spec/compiler/reference.lua %d %d"):format(
    FIRST,
    LAST
  )
  local cases = assert((loadstring or load)((shell.run(command))))()
  return function(seed)
    return cases[seed]
  end
end

local function upload(hex, dtype, ...)
  local bytes = hex:gsub("..", function(digits)
    return string.char(tonumber(digits, 16))
  end)
  return cg.from_bytes(bytes, nil, dtype):reshape { -1, ... }
end

local function check(seed, case)
  local ints = upload(case.ints, "i64", 3)
  local out, fout = cg.zeros({ #ints, 4 }, "i64"), cg.zeros({ #ints, 2 }, "f64")
  local floats, narrow =
    upload(case.floats, "f64", 3), upload(case.narrow, "i32")
  local kernel =
    cg.kernel(programs(seed), { unchecked = case.out and seed % 3 == 0 })
  harness.launcher(kernel, #ints)(
    ints,
    floats,
    narrow,
    upload(case.data, "i64"),
    out,
    fout,
    case.small,
    case.plain
  )
  local ok, problem = pcall(cg.sync)
  if not case.out then
    return lu.assertTrue(
      not ok
        and (problem:find("out of range") or problem:find("by zero")) ~= nil
    )
  end
  lu.assertTrue(ok, problem)
  cg.verify(out, upload(case.out, "i64", 4))
  cg.verify(fout, upload(case.fout, "f64", 2), { atol = 0 })
  lu.assertTrue(
    fout:bytes() == upload(case.fout, "f64"):bytes(),
    "the sign of a zero"
  )
end

function T.test_random_programs()
  local reference = references()
  for seed = FIRST, LAST do
    local ok, problem = pcall(check, seed, reference(seed))
    lu.assertTrue(
      ok,
      ("program %d: %s\n%s"):format(seed, tostring(problem), programs(seed))
    )
  end
end

return T
