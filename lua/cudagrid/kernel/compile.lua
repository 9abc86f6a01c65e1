-- The only way in to the compiler. It asks the kernel cache first, and turns the
-- compiler's refusals into errors at the user's line.
local core = require "cudagrid.core"
local sources = require "cudagrid.kernel.sources"

---Something to compile, which the cache can know without the compiler.
---@class cudagrid.Subject
---@field identify fun(): any Gives plain data that differs wherever the code would.
---@field definition? cudagrid.Definition A user's function keeps its own, as its source may change.
---@field define fun(): cudagrid.Definition Any other is defined again when it is needed.
local Subject = {}

local compile = { count = 0 } -- This counts the kernels that were not in the cache.

---For each member of `cg` that is written in the kernel language, the function that loads it.
---@type table<function, fun(): function>
local loaders = {}

---Tells code that runs both on the host and in kernels where it is. In a kernel it is true.
---@return boolean
function core.in_kernel()
  return false
end

---Makes a member of `cg` from a Lua function that both the host and kernels can call.
---@param module string It returns a table of such functions, and is loaded at first need.
---@param name string
---@return function
function compile.member(module, name)
  local function load()
    return require(module)[name]
  end
  local function member(...)
    return load()(...)
  end
  loaders[member] = load
  return member
end

---@type cudagrid.Runtime
local RUNTIME = {
  cg = core.public,
  scalar = core.scalar,
  source = sources.text_of,
  inspect = core.inspect,
  upvalue = core.upvalue,
  is_c = core.is_c,
  dump = core.dump,
  load = core.load,
  own = { ["core.raise"] = core.raise, ["core.in_kernel"] = core.in_kernel },
  complex = {
    class = core.complex,
    library = function(name)
      return require("cudagrid.kernel.library.complex")[name]
        or require("cudagrid.kernel.library.analytic")[name]
    end,
  },
  is_plain = function(meta)
    return rawequal(meta, core.plain) or rawequal(meta, core.shape)
  end,
  member = function(value)
    return loaders[value] and loaders[value]()
  end,
  definition = function(value)
    return getmetatable(value) == Subject and compile.definition(value) or nil
  end,
}

---The compiler's modules and all that they have parsed take megabytes, which would slow
---every collection. So only a weak reference holds them, except while the compiler runs.
---@class cudagrid.Workspace
---@field require fun(name: string): any
---@field definitions table<cudagrid.Subject, cudagrid.Definition>

local weak = setmetatable({}, { __mode = "v" })

---@return cudagrid.Workspace
local function workspace()
  local held = weak.workspace
    or {
      require = core.importer(),
      definitions = setmetatable({}, { __mode = "k" }),
    }
  weak.workspace = held
  return held
end

---Calls a function of the compiler, which is loaded if need be.
---@param name string
---@return any
function compile.run(name, ...)
  local held = workspace()
  local ok, result = pcall(held.require("cudagrid.compiler.init")[name], ...)
  if ok then return result end
  if held.require("cudagrid.compiler.errors").is_refusal(result) then
    core.raise(tostring(result))
  elseif type(result) == "string" and result:find("stack overflow") then
    core.raise(
      "the kernel nests too deeply to compile; split its longest expression or chain"
    )
  end
  error(result, 0)
end

---@param identify fun(): any
---@param define fun(): cudagrid.Definition
---@return cudagrid.Subject
function compile.subject(identify, define)
  return setmetatable({ identify = identify, define = define }, Subject)
end

---Makes a subject of a user's function, which is already defined.
---@param definition cudagrid.Definition
---@return cudagrid.Subject
function compile.subject_of(definition)
  local function identify()
    return compile.run("fingerprint", definition)
  end
  return setmetatable({ identify = identify, definition = definition }, Subject)
end

---@param subject cudagrid.Subject
---@return cudagrid.Definition
function compile.definition(subject)
  if subject.definition then return subject.definition end
  local held = workspace()
  local definition = held.definitions[subject] or subject.define()
  held.definitions[subject] = definition
  return definition
end

---Gives the result of compiler.compile or compiler.results, from the cache if it is there.
---@param job "compile"|"results"
---@param subject cudagrid.Subject
---@param signature cudagrid.Signature
---@return any
function compile.ask(job, subject, signature)
  return require("cudagrid.kernel.cache").answer(function()
    return { job, subject.identify(), signature }
  end, function()
    local answer = compile.run(job, compile.definition(subject), signature)
    if job == "compile" then compile.count = compile.count + 1 end
    return answer
  end)
end

---@param f function|string
---@param settings table
---@return cudagrid.Definition
function compile.define(f, settings)
  return compile.run("define", f, settings, RUNTIME)
end

---Makes a subject of one of cudagrid's own functions, which is read only when a kernel
---needs it. One with bit operators is given as text, since not every Lua can load it.
---@param f function|string
---@param registers? integer
---@param inlines? boolean
---@return cudagrid.Subject
function compile.own(f, registers, inlines)
  local function identify()
    if type(f) == "string" then return { f, registers, inlines = inlines } end
    local place = core.inspect(f)
    return { place.source .. ":" .. place.linedefined, registers }
  end
  local function define()
    local settings = { unchecked = "built_in", registers = registers }
    local definition = compile.define(f, settings)
    definition.name, definition.syntax.at.chunk.built_in = "operation", true
    definition.inlines = inlines
    return definition
  end
  return compile.subject(identify, define)
end

---@param definition cudagrid.Definition
---@param layout cudagrid.Layout
---@return cudagrid.Definition
function compile.spread(definition, layout)
  return compile.run("spread", definition, layout, RUNTIME)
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
  local is_object = type(was) == "function"
    or type(was) == "table" and type(now) == "table"
  local how = is_object and "has been replaced"
    or ("has changed from %s to %s"):format(describe(was), describe(now))
  local advice = not is_object
      and type(was) ~= "string"
      and "pass it as an argument, or "
    or ""
  local text = "'%s' %s since '%s' was defined; %sdefine the kernel again"
  core.raise(text:format(name, how, definition.name, advice))
end

---Makes a kernel, which the binding has compiled for each new signature.
---@param subject cudagrid.Subject
---@param traits table What the binding reads of a definition.
---@param options table
---@return userdata
function compile.kernel(subject, traits, options)
  function traits.compile(signature)
    local layout = signature.layout and traits.layouts[signature.layout]
    if not layout then return compile.ask("compile", subject, signature) end
    signature.layout = 1 -- Another run may meet the layouts in another order.
    return compile.ask(
      "compile",
      compile.subject_of(layout.definition),
      signature
    )
  end
  return core.generic(traits, options)
end

return compile
