-- Measures the errors of the math library, in units in the last place. An error is
-- the distance from the true value, so even a correctly rounded result has up to 0.5.
local cg = require "cudagrid"
local shell = require "support.shell"

local errors = {}

-- Each has its name, its expression, and the most error in f32 and in f64. The
-- bound in f32 is 2, or 1 where CUDA documents that.
errors.FUNCTIONS = {
  { "exp", "math.exp(x)", f32 = 2, f64 = 1 },
  { "expm1", "cg.expm1(x)", f32 = 1, f64 = 2 },
  { "log", "math.log(x)", f32 = 1, f64 = 1 },
  { "log1p", "cg.log1p(x)", f32 = 1, f64 = 1 },
  { "log2", "math.log(x, 2)", f32 = 1, f64 = 1 },
  { "log10", "math.log10(x)", f32 = 2, f64 = 2, label = "math.log(x, 10)" },
  { "sin", "math.sin(x)", f32 = 2, f64 = 2 },
  { "cos", "math.cos(x)", f32 = 2, f64 = 2 },
  { "tan", "math.tan(x)", f32 = 2, f64 = 2 },
  { "asin", "math.asin(x)", f32 = 2, f64 = 2 },
  { "acos", "math.acos(x)", f32 = 2, f64 = 2 },
  { "atan", "math.atan(x)", f32 = 2, f64 = 2 },
  { "sinh", "math.sinh(x)", f32 = 2, f64 = 2 },
  { "cosh", "math.cosh(x)", f32 = 2, f64 = 2 },
  { "tanh", "math.tanh(x)", f32 = 2, f64 = 2 },
  { "erf", "cg.erf(x)", f32 = 2, f64 = 2 },
  {
    "atan2",
    "math.atan(x, y)",
    f32 = 2,
    f64 = 2,
    binary = true,
    label = "math.atan(y, x)",
  },
  { "hypot", "cg.hypot(x, y)", f32 = 1, f64 = 1, binary = true },
  { "pow", "x ^ y", f32 = 1, f64 = 1, binary = true },
  { "log_base", "math.log(x, y)", f32 = 1, f64 = 1, binary = true },
  { "fmod", "math.fmod(x, y)", f32 = 0, f64 = 0, binary = true },
}

-- Applies an expression of x and y to two arrays.
function errors.apply(expression, xs, ys)
  local f = cg.elementwise(("function(x, y) return %s end"):format(expression))
  return f(xs, ys or xs)
end

local SWEEP = [[
local function f(x) return %s end
local function error_at(x)
  local got, want = f(x), f(cg.f64(x))
  if want ~= want then return got ~= got and 0 or math.huge end
  if want == 0 or math.abs(cg.f32(want)) == math.huge then
    return cg.bitcast(got, "u32") == cg.bitcast(cg.f32(want), "u32") and 0 or math.huge
  end
  local power = cg.bitcast(cg.bitcast(want, "i64") & 0x7FF0000000000000, "f64")
  return got == got and math.abs(got - want) / math.max(power, 2 ^ -126) * 2 ^ 23 or math.huge
end
return function(worst, inputs, stride)
  local i = cg.index()
  for bits = (i - 1) * stride, 0xFFFFFFFF, #worst * stride do
    local x = cg.bitcast(cg.u32(bits), "f32")
    local found = error_at(x)
    if found > worst[i] then worst[i], inputs[i] = found, x end
  end
end]]

-- The worst error against f64 over every stride-th f32, and the input that has it.
function errors.sweep(expression, stride)
  local threads = stride == 1 and 2 ^ 20 or 2 ^ 10
  local worst, inputs = cg.zeros(threads, "f64"), cg.zeros(threads)
  cg.kernel(SWEEP:format(expression)):over(worst)(worst, inputs, stride)
  return worst:max(), inputs[worst:argmax()]
end

-- The cases of cases.py by dtype and name, each a matrix with a row for each case.
function errors.cases(samples, functions)
  local cases, names = { f32 = {}, f64 = {} }, ""
  for _, f in ipairs(functions or errors.FUNCTIONS) do
    names = names .. " " .. f[1]
  end
  local data = shell.with_file("", function(path)
    local command = "%s spec/math/cases.py %d %s" .. names
    shell.must(command:format(shell.python, samples, path))
    return shell.read(path)
  end)
  local at = 1
  while at <= #data do
    local dtype, name, count, first = data:match("(%w+) (%S+) (%d+)\n()", at)
    at = first + 40 * count
    cases[dtype][name] =
      cg.from_bytes(data:sub(first, at - 1), { tonumber(count), 5 }, "f64")
  end
  return cases
end

-- The worst error over such cases, and the operands that have it.
function errors.against(cases, expression, dtype)
  local columns = cases:transpose()
  local results =
    errors.apply(expression, columns[1]:astype(dtype), columns[2]:astype(dtype))
  local distance = cg.elementwise(function(got, nearest, unit, beyond)
    if got == nearest then return math.abs(beyond) end
    local found = math.abs((got - nearest) / unit - beyond)
    return found == found and found or math.huge
  end)(results, columns[3], columns[4], columns[5])
  local worst = distance:argmax()
  return distance[worst], cases[worst][1], cases[worst][2]
end

return errors
