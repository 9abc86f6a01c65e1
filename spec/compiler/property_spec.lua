-- Random programs give the same values compiled as interpreted. PROGRAMS=n tries
-- more of them, from FIRST_PROGRAM.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local programs = require "compiler.programs"
local shell = require "support.shell"
local support = require "support.common"

local T = {}
local FIRST = tonumber(os.getenv("FIRST_PROGRAM")) or 1
local LAST = FIRST + (tonumber(os.getenv("PROGRAMS")) or 60) - 1

local function references()
  if _VERSION >= "Lua 5.4" then return require "compiler.reference" end
  shell.needs("lua5.4")
  local command = ("lua5.4 spec/compiler/reference.lua %d %d"):format(
    FIRST,
    LAST
  )
  local cases = assert((loadstring or load)(shell.must(command)))()
  return function(seed)
    return cases[seed]
  end
end

local function upload(hex, dtype, ...)
  return support.from_hex(hex, dtype):reshape { -1, ... }
end

-- Gives the failure, or else nil and the three results.
local function run(kernel, case, dtype)
  local ints, narrow = upload(case.ints, "i64", 3), upload(case.narrow, "i32")
  local out, fout = cg.zeros({ #ints, 4 }, "i64"), cg.zeros({ #ints, 2 }, "f64")
  local low = cg.zeros(#ints, "i32")
  local floats, data =
    upload(case.floats, "f64", 3):astype(dtype), upload(case.data, "i64")
  harness.launcher(kernel, #ints)(
    ints,
    floats,
    narrow,
    upload(case.bytes, "u8"),
    data,
    out,
    fout,
    low,
    case.small,
    case.plain,
    case.epoch
  )
  return select(2, pcall(cg.sync)), out, fout, low
end

local function against_lua(seed, case)
  local kernel =
    cg.kernel(programs(seed), { unchecked = case.out and seed % 3 == 0 })
  local problem, out, fout, low = run(kernel, case, "f64")
  if not case.out then
    return lu.assertNotNil(
      problem and (problem:find("out of range") or problem:find("by zero"))
    )
  end
  lu.assertNil(problem)
  cg.verify(out, upload(case.out, "i64", 4))
  cg.verify(low, upload(case.low, "i32"))
  cg.verify(fout, upload(case.fout, "f64", 2), { atol = 0 })
  lu.assertTrue(
    fout:bytes() == upload(case.fout, "f64"):bytes(),
    "the sign of a zero"
  )
end

local function against_the_cpu_device(seed, case)
  local kernel = cg.kernel(programs(seed))
  local function outcome()
    local problem, out, fout = run(kernel, case, "f32")
    return problem and "failed" or out:bytes() .. fout:bytes()
  end
  lu.assertTrue(outcome() == support.using("cpu", outcome))
end

local function for_each_program(check)
  local reference = references()
  for seed = FIRST, LAST do
    local ok, problem = pcall(check, seed, reference(seed))
    lu.assertTrue(
      ok,
      ("program %d: %s\n%s"):format(seed, tostring(problem), programs(seed))
    )
  end
end

function T.test_random_programs()
  for_each_program(against_lua)
end

function T.test_f32_has_the_same_bits_on_both_devices()
  support.needs_gpu()
  for_each_program(against_the_cpu_device)
end

return T
