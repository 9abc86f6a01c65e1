-- Prints the math library as PTX, which is then built into the module. So a kernel
-- pays nothing to compile the Lua of this folder. emit/library.lua reads the
-- result: each entry begins with a line of its name and the names that it needs.
-- The one argument is the build folder, which has cudagrid/abi.lua.
package.path = "lua/?.lua;" .. arg[1] .. "/?.lua"
local compiler = require "cudagrid.compiler.init"
local cg = require "cudagrid.math.extension"
local constants = require "cudagrid.math.constants"
local format = require "cudagrid.math.format"
local lower = require "cudagrid.compiler.lower.init"
local schedule = require "cudagrid.compiler.schedule"
local sorted_keys = require "cudagrid.compiler.keys"
local type_kernel = require "cudagrid.compiler.typer.init"

local Emitter = require "cudagrid.compiler.emit.state"
require "cudagrid.compiler.emit.init" -- It completes the Emitter.

local FAMILIES = "logarithm exponential power circular inverse scaling"

-- The module does all this in C, but it is not built yet when this script runs.
---@type cudagrid.Runtime
local RUNTIME = {
  cg = cg,
  dump = string.dump,
  load = loadstring or load, ---@diagnostic disable-line: deprecated
  scalar = function() end,
  source = function(chunk)
    local file = assert(io.open(chunk:sub(2)))
    local text = file:read("*a")
    file:close()
    return text, true
  end,
  inspect = function(f)
    local info = debug.getinfo(f, "Su") ---@type any
    for i = 1, info.nups do
      info[i] = debug.getupvalue(f, i)
    end
    info.globals = _G
    return info
  end,
  upvalue = function(f, index)
    return (select(2, debug.getupvalue(f, index)))
  end,
  is_c = function(f)
    return debug.getinfo(f, "S").what == "C"
  end,
}

---@param syntax cudagrid.Syntax
---@param signature cudagrid.Signature
---@return string body, string[] needs, string result_type
local function compile(syntax, signature)
  local definition = { syntax = syntax, unchecked = true } ---@type any
  local program = type_kernel(syntax, signature)
  table.insert(program.body, {
    op = "result",
    type = program.results[1].type,
    at = syntax.at,
    args = program.results,
  })
  local code = schedule(lower(program, signature, definition).code)
  local out, lines, needs = Emitter.new(definition), {}, {}
  out:write_all(code)
  assert(
    not out.can_fail,
    "a function of the library has a check that can fail"
  )
  out:declare_registers(lines)
  out:collect(code, lines)
  -- Without lines of its own, a function is cited by the line that calls it.
  local body = table.concat(lines, "\n  "):gsub("\n  %.loc [^\n]*", "")
  for _, call in ipairs(out.calls) do
    needs[call.name] = true
  end
  needs.two_over_pi = body:find("$two_over_pi", 1, true)
  local type = program.results[1].type.machine --[[@as string]]
  return body, sorted_keys(needs), type == "int" and "b32" or type
end

---An instruction holds only the upper half of an f64. The JIT spends two more on any
---longer literal, but at most one on reading it from constant memory.
---@param name string
---@param body string
---@return string body, string? declaration
local function pool_literals(name, body)
  local literals, places = {}, {}
  body = body:gsub("[^\n]+", function(line)
    local loads = ""
    line = line:gsub("0d%x+", function(literal)
      if literal:find("00000000$") then return nil end
      if not places[literal] then
        places[literal], literals[#literals + 1] = #literals, literal
      end
      local place = places[literal]
      loads = loads
        .. ("  ld.const.f64 %%k%d, [$%s+%d];\n"):format(place, name, 8 * place)
      return "%k" .. place
    end)
    return loads .. line
  end)
  if not literals[1] then return body end
  return (".reg .f64 %%k<%d>;\n  %s"):format(#literals, body),
    (".const .f64 $%s[] = {%s};"):format(name, table.concat(literals, ", "))
end

local ENTRY = "// %s: %s\n.func (.reg .%s %%out) %s(%s)\n{\n  %s\n}\n"
local written = {}

---Prints a function, and those that it calls rarely.
---@param name string
---@param syntax cudagrid.Syntax
local function write(name, syntax)
  local dtype = format.dtype
  name = name .. "_" .. dtype
  if written[name] then return end
  written[name] = true
  local signature, params =
    { as_helper = true, small = true, sm = 60, rare = {} }, {}
  for i in ipairs(syntax.params) do
    local is_integer = i == 2 and name == "ldexp_" .. dtype
    signature[i] = { form = "element", dtype = is_integer and "i32" or dtype }
    params[i] = (".reg .%s %%in%d"):format(is_integer and "b32" or dtype, i)
  end
  local body, needs, result = compile(syntax, signature)
  for _, callee in ipairs(sorted_keys(signature.rare)) do
    write(callee, signature.rare[callee])
  end
  local pool
  body, pool = pool_literals(name, body)
  if pool then
    print(("// $%s:\n%s\n"):format(name, pool))
    needs[#needs + 1] = "$" .. name
  end
  print(
    ENTRY:format(
      name,
      table.concat(needs, " "),
      result,
      name,
      table.concat(params, ", "),
      body
    )
  )
end

-- With this head, the library is a module that ptxas can check as a whole.
print(Emitter.header(60) .. "\n")

-- A word of 2 / pi begins at each of its bytes, so that no reader needs to shift.
local words, bytes = {}, constants.two_over_pi
for i = 1, #bytes - 3 do
  words[i] = ("0x%02X%02X%02X%02X"):format(
    bytes[i],
    bytes[i + 1],
    bytes[i + 2],
    bytes[i + 3]
  )
end
print("// two_over_pi:")
print(
  (".const .u32 $two_over_pi[] = {%s};\n"):format(table.concat(words, ", "))
)

for _, dtype in ipairs { "f32", "f64" } do
  format.choose(dtype)
  for family in FAMILIES:gmatch("%S+") do
    local functions = require("cudagrid.math." .. family)
    for _, name in ipairs(sorted_keys(functions)) do
      write(name, compiler.define(functions[name], {}, RUNTIME).syntax)
    end
  end
end
