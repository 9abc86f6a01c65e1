-- The only way in to the compiler. It turns the compiler's refusals into errors at the
-- user's line.
local core = require "cudagrid.core"

---@type cudagrid.Runtime
local RUNTIME = {
  cg = core.public,
  scalar = core.scalar,
  source = core.source,
  inspect = core.inspect,
  upvalue = core.upvalue,
  is_c = core.is_c,
  dump = core.dump,
  load = core.load,
}

local compile = {}

---Calls a function of the compiler, which is only loaded when first needed.
---@param name string
---@return any
function compile.run(name, ...)
  local ok, result = pcall(require("cudagrid.compiler.init")[name], ...)
  if ok then return result end
  if require("cudagrid.compiler.errors").is_refusal(result) then
    core.raise(tostring(result))
  elseif type(result) == "string" and result:find("stack overflow") then
    core.raise(
      "the kernel nests too deeply to compile; split its longest expression or chain"
    )
  end
  error(result, 0)
end

---@param f function|string
---@param settings table
---@return cudagrid.Definition
function compile.define(f, settings)
  return compile.run("define", f, settings, RUNTIME)
end

---@param value any
---@return string
local function describe(value)
  return core.scalar(value) and tostring(value) or core.describe(value)
end

---Raises if a captured value has changed since the definition copied it.
---@param definition cudagrid.Definition
function compile.check(definition)
  if not definition.find_change then return end
  local changed, now = definition.find_change()
  if not changed then return end
  local name, was = changed.name, changed.value
  local how = type(was) == "function" and "has been replaced"
    or ("has changed from %s to %s"):format(describe(was), describe(now))
  local advice = type(was) ~= "function"
      and type(was) ~= "string"
      and "pass it as an argument, or "
    or ""
  local text = "'%s' %s since '%s' was defined; %sdefine the kernel again"
  core.raise(text:format(name, how, definition.name, advice))
end

---Makes a kernel of a definition. The binding has it compiled for each new signature.
---@param definition cudagrid.Definition
---@param options table
---@return userdata
function compile.kernel(definition, options)
  function definition.compile(signature)
    return compile.run("compile", definition, signature)
  end
  return core.generic(definition, options)
end

return compile
