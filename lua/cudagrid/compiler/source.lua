-- Finds a function's syntax in its file, and what its free names stand for.
--
-- The file may have changed since it was loaded, and a line may hold several
-- functions. So each candidate is compiled again, by itself, and must give the
-- function's own bytecode.
local errors = require "cudagrid.compiler.errors"
local lex = require "cudagrid.compiler.lexer"
local parse = require "cudagrid.compiler.parser"
local set_of = require "cudagrid.compiler.set"

local source = {}

local LITERALS = set_of "nil true false number"
local weak = setmetatable({}, { __mode = "v" })
local built_in_files = {} -- These are few, and so last as long as this module.

---The user's files that have been parsed. They are large, so they last only until
---the next collection, or for as long as a caller holds this table.
---@return table<string, { text: string, functions: cudagrid.Syntax[] }>
function source.parsed()
  local parsed = weak.parsed or {}
  weak.parsed = parsed
  return parsed
end

---@param info cudagrid.Inspection
---@param problem string
local function refuse(info, problem)
  errors.refuse(
    nil,
    "the source of the function at %s:%d %s; give it as a string instead, as "
      .. "in cg.kernel [[function(a) ... end]], or see cg.sources and cg.repl",
    errors.plain(info.short_src),
    info.linedefined,
    problem
  )
end

---Some hosts give a chunk a plain name, which then only looks like its text.
---@param info cudagrid.Inspection
local function refuse_as_changed(info)
  local has_name = info.source:find("^[@=]")
  refuse(
    info,
    has_name and "has changed since it was loaded" or "cannot be read"
  )
end

---@param info cudagrid.Inspection
---@param runtime cudagrid.Runtime
---@return cudagrid.Syntax[]
local function functions_beside(info, runtime)
  local text, built_in = runtime.source(info.source)
  if not text then refuse(info, "cannot be read") end
  ---@cast text string
  local parsed = built_in and built_in_files or source.parsed()
  local file = parsed[info.source]
  if not file or file.text ~= text then
    local ok, problem, functions = pcall(function()
      local tokens = lex(info.source:match("^@(.*)") or info.short_src, text)
      tokens[1].chunk.built_in = built_in
      tokens[1].chunk.floats = not (math.type or built_in)
      return parse(tokens)
    end)
    if not ok and not errors.is_refusal(problem) then error(problem, 0) end
    if not ok then refuse_as_changed(info) end
    file = { text = text, functions = functions }
    parsed[info.source] = file
  end
  return file.functions
end

---The text of an expression of literals, operators and known names.
---@param node cudagrid.Syntax?
---@param known table<string, string>
---@return string?
local function constant_text(node, known)
  if not node then return nil end
  if node.op == "name" then return known[node.at.text] end
  if node.op == "paren" then return constant_text(node.value, known) end
  if node.op == "string" then
    return (("%q"):format(node.value):gsub("\n", "n"))
  end
  if node.op == "unary" or node.op == "binary" then
    local left = node.op == "unary" and "" or constant_text(node.left, known)
    local right = constant_text(node.right or node.value, known)
    if not (left and right) or #left + #right > 4096 then return nil end
    return ("(%s %s %s)"):format(left, node.operator, right)
  end
  return LITERALS[node.op] and node.at.text or nil
end

---The locals in scope that start as a constant, and those that are <const>.
---@param node cudagrid.Syntax
---@return table<string, string> initial, table<string, string> constants
local function outer_constants(node)
  local statements, initial, constants = {}, {}, {}
  local scope = node.locals
  while scope do
    statements[#statements + 1], scope = scope.statement, scope.outer
  end
  for i = #statements, 1, -1 do
    local statement, texts = statements[i], {}
    for k, value in ipairs(statement.values) do
      texts[k] = constant_text(value, initial)
    end
    for k, name in ipairs(statement.names) do
      initial[name.text] = texts[k]
      constants[name.text] = statement.attributes[name] == "const" and texts[k]
        or nil
    end
  end
  return initial, constants
end

---@param node cudagrid.Syntax
---@return string
local function text_of(node)
  return node.open.chunk.text:sub(node.open.first + 1, node.close.first + 2)
end

---Compiles a candidate by itself, on the same lines and with the same upvalues.
---@param node cudagrid.Syntax
---@param info cudagrid.Inspection
---@param runtime cudagrid.Runtime
---@param shifted? boolean Whether another local comes before the upvalues.
---@return string? bytecode
local function recompile(node, info, runtime, shifted)
  local text, prelude = text_of(node), {}
  local _, constants = outer_constants(node)
  for name, value in pairs(constants) do
    if text:find(name, 1, true) then
      prelude[#prelude + 1] = ("local %s <const> = %s;"):format(name, value)
    end
  end
  if shifted then prelude[#prelude + 1] = "local _unused_by_any_kernel;" end
  for _, name in ipairs(info) do
    prelude[#prelude + 1] = ("local %s;"):format(name)
  end
  local more = node.params[2] or node.vararg
  local stub = ("%s%sreturn function(%s%s"):format(
    table.concat(prelude),
    ("\n"):rep(info.linedefined - 1),
    ("\n"):rep(node.open.line - info.linedefined),
    not node.method and "" or more and "self," or "self"
  ) .. text
  local chunk = runtime.load(stub, info.source)
  if not chunk then return nil end
  local ok, copy = pcall(chunk)
  return ok and runtime.dump(copy) or nil
end

---Whether a candidate compiles to f's bytecode. The bytes that say where each
---upvalue is in the enclosing function may differ. They are found by compiling
---again with the upvalues shifted; the bytes next to them may differ too.
---@param f function
---@param node cudagrid.Syntax
---@param info cudagrid.Inspection
---@param runtime cudagrid.Runtime
---@return boolean
local function is_source_of(f, node, info, runtime)
  local own, copy = runtime.dump(f), recompile(node, info, runtime)
  if not copy or #copy ~= #own then return false end
  if copy == own then return true end
  local moved = recompile(node, info, runtime, true) or copy
  for i = 1, #own do
    local differs = own:byte(i) ~= copy:byte(i)
    if differs and copy:sub(i - 1, i + 1) == moved:sub(i - 1, i + 1) then
      return false
    end
  end
  return true
end

---@param f function
---@param info cudagrid.Inspection
---@param runtime cudagrid.Runtime
---@return cudagrid.Syntax
local function find_syntax(f, info, runtime)
  local found
  for _, node in ipairs(functions_beside(info, runtime)) do
    if
      node.close.line == info.lastlinedefined
      and node.at.line <= info.linedefined
      and node.open.line >= info.linedefined
      and is_source_of(f, node, info, runtime)
    then
      if found and text_of(found) ~= text_of(node) then
        refuse(info, "cannot be told from another on its line")
      end
      found = found or node
    end
  end
  if not found then refuse_as_changed(info) end
  return found
end

---Before Lua 5.3 only its declaration can show that a whole number is a float.
---@param text string?
---@param value number
---@param runtime cudagrid.Runtime
---@return boolean
function source.spells_float(text, value, runtime)
  if not text then return false end
  local chunk = text:gsub("0[xX]%x+", ""):find("[.eE/^]")
    and runtime.load("return " .. text)
  if not chunk then return false end
  local _, spelled = pcall(chunk)
  return spelled == value
end

---Gives whether a name is known, its value now, and the text of the constant
---that it started as. For an unknown name, the value is the list of tables searched.
---@alias cudagrid.Lookup fun(name: string): boolean, any, string?

---@param globals table
---@param name string
---@return any
local function get(globals, name)
  return globals[name]
end

---@param tables table[]
---@return cudagrid.Lookup
function source.lookup_in(tables)
  return function(name)
    for _, globals in ipairs(tables) do
      local ok, value = pcall(get, globals, name) -- a strict environment raises
      if ok and value ~= nil then return true, value end
    end
    return false, tables
  end
end

---@param f function A Lua function.
---@param env table Is searched before the function's own globals.
---@param standard table Takes the place of both for one of cudagrid's own functions, which must
---compile alike whatever globals a script has, since all scripts share the kernel cache.
---@param runtime cudagrid.Runtime
---@return cudagrid.Syntax, cudagrid.Lookup
function source.of_function(f, env, standard, runtime)
  local info, upvalues = runtime.inspect(f), {}
  for i, name in ipairs(info) do
    upvalues[name] = i
  end
  local node = find_syntax(f, info, runtime)
  local initial, constants = outer_constants(node)
  local globals = upvalues._ENV and runtime.upvalue(f, upvalues._ENV)
    or info.globals
  if node.at.chunk.built_in then
    env, globals = standard, nil
  end
  local global, values = source.lookup_in { env, globals or nil }, {}
  return node,
    function(name)
      if upvalues[name] then
        return true, runtime.upvalue(f, upvalues[name]), initial[name]
      elseif constants[name] then
        values[name] = values[name]
          or assert(runtime.load("return " .. constants[name]))
        return true, values[name]()
      end
      local known, value = global(name)
      return known, not known and { upvalues, constants, env, globals } or value
    end
end

---Parses a kernel's text: a function, perhaps after statements and "return".
---@param text string
---@return cudagrid.Syntax kernel, cudagrid.Syntax[] before
function source.of_string(text)
  local tokens = lex("[string]", text)
  local block = parse(tokens)
  local last = table.remove(block)
  local node = last and last.values and #last.values == 1 and last.values[1]
    or nil
  if last and last.op == "return" and node and node.op == "name" then
    local declared = block[#block]
    if
      declared
      and declared.names
      and declared.names[1].text == node.at.text
    then
      node = table.remove(block).values[1]
    end
  end
  if not node or node.op ~= "function" then
    errors.refuse(
      last and last.at or tokens[1],
      "a kernel's source must end with its function, as in function(a) ... end"
    )
  end
  return assert(node), block
end

return source
