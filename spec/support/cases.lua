-- Runs the cases that a script writes with cases.py, which needs NumPy 2 in $PYTHON or
-- python3. Each runs on dense arrays and on views with gaps, alone and fused.
local cg = require "cudagrid"
local lu = require "luaunit"
local share = require "support.share"
local shell = require "support.shell"
local support = require "support.common"

local cases = {}

local function array(hex, dtype, shape)
  return support.from_hex(hex, dtype):reshape(shape)
end

local function evaluate(text, ...)
  return assert((loadstring or load)(text))(...)
end

-- Gives an equal array whose axes lie in memory the other way round, with gaps, from an
-- odd offset. Its last axis runs backwards.
function cases.scattered(a)
  if a.rank == 0 or a.rank > 6 or a.size == 0 then return a end
  local shape = { 3 }
  for axis, n in ipairs(a.shape) do
    shape[a.rank + 2 - axis] = n + 1
  end
  local view = cg.zeros(shape, a.dtype)[2]:transpose()
  for axis, n in ipairs(a.shape) do
    view = view:narrow(axis, 2, n + 1)
  end
  return view:flip(a.rank):copy_from(a)
end

-- Gives normal random numbers of any float dtype, real or complex.
function cases.normal(shape, dtype, seed)
  local float = cg.finfo(dtype).dtype
  local re = cg.normal(shape, { dtype = float, seed = seed or 1 })
  if float == dtype then return re end
  return cg.complex(
    re,
    cg.normal(shape, { dtype = float, seed = -(seed or 1) })
  )
end

local function difference(got, want, units, of_largest)
  if type(got) ~= "userdata" then
    got = cg.array(got, want.dtype)
  elseif got.dtype ~= want.dtype or got.shape ~= want.shape then
    return ("got %s %s"):format(got.dtype, tostring(got.shape))
  end
  local is_float = cg.isdtype(want, { "real floating", "complex floating" })
  local options = { rtol = 0, atol = 0, equal_nan = true }
  if is_float and want.size > 0 and of_largest then
    local largest = 0
    for _, x in ipairs(want:reshape({ want.size }):totable()) do
      largest = math.max(largest, (x + cg.complex(0)):abs())
    end
    options.atol = units * cg.finfo(want).eps * largest
  elseif is_float then
    local info = cg.finfo(want)
    options.rtol, options.atol =
      units * info.eps, units * info.eps * info.smallest_normal
  end
  local agrees, report = cg.compare(got, want, options)
  return not agrees and tostring(report)
end

local function run(expression, arrays, want, units, of_largest, way)
  local names, values, before = { "cg" }, { cg }, {}
  for name, a in pairs(arrays) do
    names[#names + 1] = name
    values[#names] = way % 2 == 1 and cases.scattered(a) or a
    before[#names] = a:bytes()
  end
  local text = "return function(%s) return (%s) end"
  local f = evaluate(text:format(table.concat(names, ", "), expression))
  local ok, got = pcall(way >= 2 and cg.fuse(f) or f, support.unpack(values))
  if not ok then return got end
  for i = 2, expression:find "out =" and 0 or #names do
    if values[i]:bytes() ~= before[i] then return names[i] .. " has changed" end
  end
  return difference(got, want, units, of_largest)
end

-- Takes the script's path in spec/, and its argument. The four ways take turns, unless
-- $WAYS asks for all of them.
function cases.check(script, group)
  shell.needs("NumPy 2", shell.python .. " -c 'import numpy; numpy.vecdot'")
  local command = "PYTHONPATH=spec/support %s -B -W ignore spec/%s %s"
  local lines, problems = {}, {}
  for line in
    shell.must(command:format(shell.python, script, group)):gmatch "[^\n]+"
  do
    lines[#lines + 1] = line
  end
  for i = share.first(#lines), #lines, share.step do
    local function case(expression, arrays, want, units, of_largest)
      local turn = math.floor(i * 0.618034 % 1 * 4)
      local ways = os.getenv "WAYS" and { 0, 1, 2, 3 } or { turn }
      for _, way in ipairs(ways) do
        local problem = run(expression, arrays, want, units, of_largest, way)
        local first = arrays.a or want
        problems[#problems + 1] = problem
            and ("%s on %s %s, way %d: %s"):format(
              expression,
              first.dtype,
              tostring(first.shape),
              way,
              problem
            )
          or nil
      end
    end
    evaluate("local case, array = ...; " .. lines[i], case, array)
  end
  lu.assertEquals(table.concat(problems, "\n"), "")
  lu.assertTrue(#lines >= 20)
end

return cases
