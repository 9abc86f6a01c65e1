-- The order of edge values against NumPy, which $PYTHON or python3 must have.
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"
local cg = require "cudagrid"

local T = {}

-- These round, or choose the bits of a NaN. All others must give NumPy's own bytes.
local COMPUTED = { median = true, quantile = true, cumprod = true }

local function case(name, arguments, results)
  local got = { arguments[1][name](support.unpack(arguments)) }
  local label = ("%s of %d %s"):format(name, #arguments[1], arguments[1].dtype)
  lu.assertEquals(#got, #results, label)
  for i, want in ipairs(results) do
    lu.assertEquals(got[i].dtype, want.dtype, label)
    if COMPUTED[name] then
      local options = { rtol = 2 ^ -51, atol = 0, equal_nan = true }
      local agrees, report = cg.compare(got[i]:reshape(-1), want, options)
      lu.assertTrue(agrees, label .. ": " .. tostring(report))
    else
      lu.assertEquals(got[i]:bytes(), want:bytes(), label)
    end
  end
end

function T.test_numpy_agrees()
  shell.needs(
    "NumPy 2",
    shell.python .. " -c 'import numpy; numpy.bitwise_count'"
  )
  local chunk =
    shell.must(shell.python .. " -B -W ignore spec/ops/order_cases.py")
  local run = assert((loadstring or load)("local case, array = ...\n" .. chunk))
  run(case, support.from_hex)
  lu.assertStrContains(chunk, 'case("cumprod"')
end

return T
