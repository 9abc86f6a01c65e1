-- The edges of operations that take more than vectors and numbers, against NumPy, which
-- $PYTHON or python3 must have.
local cg = require "cudagrid"
local lu = require "luaunit"
local share = require "support.share"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

-- These round by up to so many units in the last place, or choose the bits of a NaN.
-- All others must give NumPy's own bytes.
-- stylua: ignore
local COMPUTED = {
  asinh = 3, acosh = 3, atanh = 3, logaddexp = 4, logsumexp = 4, softmax = 4, var = 4,
  diff = 0, outer = 0, square = 0, reciprocal = 0, copysign = 0, nextafter = 0, tril = 0,
  triu = 0, pad = 0, correlate = 0, einsum = 0, median = 2, quantile = 2, cumprod = 2,
}

local function array(hex, dtype, shape)
  return support.from_hex(hex, dtype):reshape(shape)
end

local function difference(name, got, want)
  if type(want) ~= "userdata" then
    return not pcall(lu.assertEquals, got, want) and tostring(got)
  elseif got.dtype ~= want.dtype or got.shape ~= want.shape then
    return ("%s %s"):format(got.dtype, tostring(got.shape))
  elseif not (COMPUTED[name] and cg.isdtype(got, "real floating")) then
    return got:bytes() ~= want:bytes() and tostring(got)
  end
  local units = want.dtype == "f16" and math.min(COMPUTED[name], 1)
    or COMPUTED[name]
  local options =
    { rtol = units * cg.finfo(want).eps, atol = 0, equal_nan = true }
  local agrees, report = cg.compare(got, want, options)
  return not agrees and tostring(report)
end

local function check(script)
  shell.needs(
    "NumPy 2",
    shell.python .. " -c 'import numpy; numpy.bitwise_count'"
  )
  local text = shell.must(shell.python .. " -B -W ignore spec/ops/" .. script)
  local lines, problems = {}, {}
  for line in text:gmatch "[^\n]+" do
    lines[#lines + 1] = line
  end
  for i = share.first(#lines), #lines, share.step do
    local function case(name, arguments, results)
      local got = { cg[name](support.unpack(arguments)) }
      lu.assertEquals(#got, #results, name)
      for k, want in ipairs(results) do
        local problem = difference(name, got[k], want)
        problems[#problems + 1] = problem
            and lines[i]:gsub('"%x*", ', "") .. ": " .. problem
          or nil
      end
    end
    assert((loadstring or load)("local case, array = ...; " .. lines[i]))(
      case,
      array
    )
  end
  lu.assertEquals(table.concat(problems, "\n"), "")
  lu.assertTrue(#lines > 100)
end

function T.test_families()
  check "calls_cases.py"
end

function T.test_order()
  check "order_cases.py"
end

return T
