-- Promotion and edge values against NumPy, which $PYTHON or python3 must have.
local cg = require "cudagrid"
local lu = require "luaunit"
local share = require "support.share"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

local PYTHON = os.getenv("PYTHON")
local ROUNDED = " exp expm1 log log2 log10 log1p sin cos tan asin acos atan "
  .. "sinh cosh tanh atan2 hypot pow mean std "
local ULP = { f16 = 2 ^ -10, f32 = 2 ^ -23, f64 = 2 ^ -52 }

local LARGEST = 2 ^ 1023 * (2 - ULP.f64)

local function read(word)
  local dtype, hex = word:match("^(%w+):(%x*)$")
  if not dtype then return tonumber(word) or word end
  return support.from_hex(hex, dtype)
end

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = read(word)
  end
  return list
end

local function difference(name, got, want)
  if got.dtype ~= want.dtype then return got.dtype .. ", not " .. want.dtype end
  if got:bytes() == want:bytes() then return nil end
  if not ULP[got.dtype] or got.size ~= want.size then
    return "other elements"
  end
  local slack = ROUNDED:find(" " .. name .. " ") and 4 * ULP[got.dtype] or 0
  local xs, ys = got:reshape(-1):totable(), want:totable()
  for i, y in ipairs(ys) do
    local x = xs[i]
    if slack > 0 and x == math.huge and y == LARGEST then x = y end -- one ulp off
    local close = y ~= 0
      and y - y == 0
      and math.abs(x - y) <= slack * math.abs(y)
    if not (close or x == y and 1 / x == 1 / y or x ~= x and y ~= y) then
      return ("element %d is %.17g, not %.17g"):format(i, x, y)
    end
  end
end

local function check(name, operands, results)
  local got = { pcall(cg[name] or operands[1][name], support.unpack(operands)) }
  if got[1] then
    got[1], got.late = pcall(cg.sync)
  end
  if results[1] == "error" then return got[1] and "no error" or nil end
  if not got[1] then return got.late or got[2] end
  for i, want in ipairs(results) do
    local problem = difference(name, got[1 + i], want)
    if problem then return problem end
  end
end

function T.test_numpy_agrees()
  local output, status =
    shell.run(shell.python .. " -W ignore spec/ops/numpy_cases.py")
  lu.skipIf(
    status ~= 0 and not PYTHON and not output:find("=.*:"),
    "needs NumPy 2"
  )
  lu.assertEquals(status, 0, output:sub(-2000))
  local problems, cases = {}, {}
  for name, operands, results in output:gmatch("(%S+) ([^=]*)= ([^\n]*)") do
    cases[#cases + 1] = { name, operands, results }
  end
  for i = share.first(#cases), #cases, share.step do
    local name, operands, results = support.unpack(cases[i])
    local problem = check(name, words(operands), words(results))
    problems[#problems + 1] = problem
      and ("%s %s: %s"):format(name, operands:gsub(":%x*", ""), problem)
  end
  lu.assertEquals(table.concat(problems, "\n"), "")
  lu.assertTrue(#cases > 5000)
end

-- What NumPy lacks or leaves open.
function T.test_beyond_numpy()
  local function dtype(a, b)
    return (cg.empty(0, a) + cg.empty(0, b)).dtype
  end
  lu.assertEquals({
    dtype("bf16", "u8"),
    dtype("bf16", "f16"),
    dtype("i16", "bf16"),
    dtype("bf16", "i32"),
  }, { "bf16", "f32", "f32", "f64" })
  local wild = cg.array { 0 / 0, 1 / 0, -1e20, -1.9 }
  lu.assertEquals(wild:astype("i32"):totable(), { 0, 2 ^ 31 - 1, -2 ^ 31, -1 })
  lu.assertEquals(wild:astype("i64")[1], 0)
  cg.verify(cg.erf(cg.array { 0, 1, -1 / 0 }), { 0, 0.8427007929497149, -1 })
  cg.verify(cg.rsqrt(cg.array({ 4, 0 }, "u8")), { 0.5, 1 / 0 })
end

return T
