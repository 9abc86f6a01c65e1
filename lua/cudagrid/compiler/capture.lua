-- Captures the script's values that a kernel names from outside itself. Each is
-- copied into a syntax node, a snapshot, whose op gives its fields:
--   number   integer, and value or wide     nil true false string   as parsed
--   scalar   dtype, high, low               builtin  name
--   unusable refusal, for a field that may never be read
--   helper   func                           class    class
--   table    items, frozen (its name), identity, meta
local builtins = require "cudagrid.compiler.typer.builtin"
local classes = require "cudagrid.compiler.classes"
local errors = require "cudagrid.compiler.errors"
local number = require "cudagrid.compiler.number"
local source = require "cudagrid.compiler.source"
local types = require "cudagrid.compiler.types"
local watch = require "cudagrid.compiler.watch"

local refuse = errors.refuse

local capture = {}

---What the compiler needs of the running Lua.
---@class cudagrid.Runtime
---@field cg table
---@field source fun(chunk: string): string?, boolean? Gives a chunk's text, and whether that is built in.
---@field inspect fun(f: function): cudagrid.Inspection
---@field upvalue fun(f: function, index: integer): any
---@field is_c fun(f: function): boolean
---@field dump fun(f: function): string
---@field load fun(text: string, chunk: string?): function?
---@field scalar fun(value: any): string?, string? Gives a typed scalar's dtype and bytes.
---@field definition? fun(value: table): cudagrid.Definition? Gives the function that a table stands for, if any.
---@field member? fun(value: any): function? Gives the code of a member of `cg` that is written in Lua.
---@field is_plain? fun(meta: table): boolean Whether a metatable only makes cudagrid's own tables print and compare.
---@field complex? { class: table, library: fun(name: string): function } The class of complex values, and their functions.
---@field own? table<string, function> The builtins that only cudagrid's own code can name.

---A free name, which the kernel does not declare, or a field of its value.
---@class cudagrid.Free
---@field name string
---@field value any
---@field spelling? string The text of the constant that its `local` starts as.
---@field watch? cudagrid.Watch Nil for a member of a library.
---@field builtin? string
---@field is_class? boolean It is the __index or __newindex of a class.

---Captures values for one kernel and all its helpers.
---@class cudagrid.Captor
---@field runtime cudagrid.Runtime
---@field env table
---@field resolve fun(node: cudagrid.Syntax, lookup: cudagrid.Lookup, captor: cudagrid.Captor, before: cudagrid.Syntax[]?): cudagrid.Syntax
---@field libraries table<string, table>
---@field names table<any, string> The name of each builtin and library, by its value.
---@field helpers table<function, cudagrid.Syntax> An entry is empty until it is resolved.
---@field standard table<string, any> The libraries, and each builtin's value in the running Lua.
---@field size integer The items so far in the table being copied, with nested ones.
---@field parsed table Held, so that no file is parsed again for each helper.
---@field mentioned table<string, boolean> The builtins that the source names.
---@field strings string[] The strings that were met, both as a list and as a set.
---@field events string[] Likewise, the metamethods that the kernel may call.
---@field joins? boolean The user's code joins strings, and so may make any key.
---@field classes table<table|integer, cudagrid.OpenClass> The classes, by their value and as a list.
---@field identities table<table, table> What stands for each of the script's tables in the syntax.
local Captor = {}
Captor.__index = Captor

local MAX_DEPTH = 8 -- The limit on nested tables also ends a cycle.

-- Older versions of Lua lack these.
local LIMITS = {
  maxinteger = { 0x7FFFFFFF, 0xFFFFFFFF },
  mininteger = { 0x80000000, 0 },
}

---A builtin's value in the running Lua. A script may have a global `error` or
---`select` of its own, so of Lua's functions only a replaced `print` counts.
---@param path string
---@param libraries table<string, table>
---@param runtime cudagrid.Runtime
---@return any
local function lua_value(path, libraries, runtime)
  local library, name = path:match("^(%w+)%.([%w_]+)$")
  local value = library and (libraries[library] or {})[name] or rawget(_G, path)
  if library == "cg" then return value end
  if type(value) ~= "function" then return nil end
  return (path == "print" or runtime.is_c(value)) and value or nil
end

---The advice that ends a refusal, where a kernel's library has no such member.
---@param library string
---@param key string
---@return string
function Captor:advice(library, key)
  if library == "math" and key == "random" then
    return "; use cg.rng(seed, id), or pass an array of random numbers"
  elseif builtins["math." .. key] or key == "pi" or key == "huge" then
    return "; write math." .. key
  elseif library == "cg" and builtins["t:" .. key] then
    return ("; a tile has t:%s, and for an array do that outside the kernel"):format(
      key
    )
  elseif library == "cg" and key == "where" then
    return "; write c and x or y, which for a tile goes in t:map"
  end
  local in_lua = self.libraries[library]
  local members = library == "math" and "pi huge maxinteger mininteger" or ""
  for path in pairs(builtins) do
    local owner, member = path:match("^(.*)%.(.*)$")
    if owner == library then members = members .. " " .. member end
  end
  local hint = in_lua and in_lua[key] ~= nil and ""
    or errors.hint(key, members, builtins)
  return hint ~= "" and hint
    or in_lua and "; do that outside the kernel"
    or builtins[library .. ".x"] and "; it has x, y and z"
    or "; it is a function"
end

---@param text string
function Captor:note_string(text)
  if self.strings[text] then return end
  self.strings[#self.strings + 1], self.strings[text] = text, text
  if text ~= "dtype" then return end
  -- An array's `dtype` gives one of these names, which the kernel may use as a key.
  for dtype in pairs(types.dtypes) do
    self:note_string(dtype)
  end
end

---@param event? string
function Captor:note_event(event)
  if not event or self.events[event] then return end
  self.events[#self.events + 1], self.events[event] = event, event
end

---@param owner cudagrid.Free
---@param key string
---@param at cudagrid.Token
---@return cudagrid.Free?
function Captor:field(owner, key, at)
  local library = owner.builtin or self.names[owner.value]
  local name = owner.name .. "." .. errors.plain(key)
  if library == "math" and LIMITS[key] then
    return { name = name, value = LIMITS[key], builtin = "limit" }
  elseif library and builtins[library .. "." .. key] then
    return { name = name, builtin = library .. "." .. key }
  elseif library == "cg" and self:member(rawget(self.runtime.cg, key)) then
    return { name = name, value = self.runtime.cg[key] }
  elseif
    library and not (library == "math" and type(math[key]) == "number")
  then
    refuse(at, "a kernel has no %s%s", name, self:advice(library, key))
  end
  if type(owner.value) ~= "table" then return nil end
  local field = not library and owner.watch and watch.field(owner.watch, key)
  if field then field.named = true end
  return { name = name, value = owner.value[key], watch = field or nil }
end

---@param value any
---@return function?
function Captor:member(value)
  return self.runtime.member and self.runtime.member(value)
end

---@param f function
---@param name string
---@param at? cudagrid.Token
---@return cudagrid.Syntax
function Captor:helper(f, name, at)
  if self.runtime.inspect(f).what ~= "Lua" then
    refuse(at, "'%s' is no Lua function, so a kernel cannot call it", name)
  elseif not self.helpers[f] then
    local syntax = {} -- which a call from within can already refer to
    self.helpers[f] = syntax
    local ok, result = pcall(function()
      local node, lookup =
        source.of_function(f, self.env, self.standard, self.runtime)
      return self.resolve(node, lookup, self)
    end)
    if not ok then
      self.helpers[f], syntax.refusal = nil, result
      error(result, 0)
    end
    for key, value in pairs(result) do
      syntax[key] = value
    end
  end
  return self.helpers[f]
end

---@param value table
---@return table
function Captor:identity(value)
  self.identities[value] = self.identities[value] or {}
  return self.identities[value]
end

---@param free cudagrid.Free
---@param at cudagrid.Token
---@param depth integer
---@return table
function Captor:table(free, at, depth)
  local list, fields, items = free.value, {}, {}
  local length, count = 0, 0
  while rawget(list, length + 1) ~= nil do
    length = length + 1
  end
  for key in next, list do
    count = count + 1
    if type(key) == "string" then fields[#fields + 1] = key end
  end
  self.size = (depth > 0 and self.size or 0) + count
  if
    count > length + #fields
    or depth >= MAX_DEPTH
    or self.size > types.MAX_ITEMS
  then
    refuse(
      at,
      "'%s' is not a small table (up to %d items, in order or named); pass it "
        .. "as an array",
      free.name,
      types.MAX_ITEMS
    )
  end
  local meta = classes.metatable_of(self, free, at)
  local is_complex = meta and meta.op == "builtin" -- No other class is built in.
  table.sort(fields)
  for i = 1, count do
    local field = fields[i - length] -- The items of the list come first.
    local name = field and free.name .. "." .. errors.plain(field)
    local item = { name = name or free.name, value = rawget(list, field or i) }
    item.watch = watch.field(free.watch, field or i)
    -- The class reads the parts, even if the kernel's own text names neither.
    if is_complex then item.watch.named = true end
    local ok, value = pcall(self.snapshot, self, item, at, depth + 1)
    -- A field that cannot be captured is refused only if the kernel reads it.
    local can_wait = field and type(item.value) ~= "table"
    if not (ok or can_wait and errors.is_refusal(value)) then
      error(value, 0)
    end
    -- The parts of a complex value are floats, even on a Lua that has no integers.
    if is_complex and type(item.value) == "number" then
      ok, value = true, { op = "number", at = at, value = item.value }
    end
    items[i] = {
      key = field and { op = "string", at = at, value = field },
      value = ok and value or { op = "unusable", at = at, refusal = value },
    }
  end
  watch.field(free.watch, length + 1).copied = true
  return {
    op = "table",
    items = items,
    frozen = free.name,
    identity = self:identity(list),
    meta = meta,
  }
end

---@param free cudagrid.Free
---@param runtime cudagrid.Runtime
---@return table
local function capture_number(free, runtime)
  local n = free.value
  local integer = math.type and math.type(n) == "integer"
    or not math.type
      and not source.spells_float(free.spelling, n, runtime)
      and n % 1 == 0
      and math.abs(n) < number.EXACT
  if not integer then return { op = "number", value = n } end
  local value, wide = number.from_lua(n)
  return {
    op = "number",
    integer = true,
    value = value,
    wide = wide,
    unspelled = not math.type,
  }
end

---@param bytes string
---@param first integer
---@return number
local function word(bytes, first)
  local a, b, c, d = (bytes .. ("\0"):rep(8)):byte(first, first + 3)
  return a + b * 2 ^ 8 + c * 2 ^ 16 + d * 2 ^ 24
end

---@param dtype any
---@param bytes string
---@param at cudagrid.Token
---@return table
local function scalar(dtype, bytes, at)
  local high, low = word(bytes, 5), word(bytes, 1)
  return { op = "scalar", at = at, dtype = dtype, high = high, low = low }
end

---@param free cudagrid.Free
---@param at cudagrid.Token
---@param depth integer
---@return table
function Captor:value(free, at, depth)
  local value, kind = free.value, type(free.value)
  local builtin = free.builtin or value == value and self.names[value]
  value = self:member(value) or value
  if builtin == "limit" then
    local _, wide = number.from_halves(value[1], value[2])
    local float = at.chunk.floats and (value[2] > 0 and 1 or -1) * 2 ^ 63
    return { op = "number", integer = true, wide = wide, float = float }
  elseif builtin and builtins[builtin] then
    self.mentioned[builtin] = true
    return { op = "builtin", name = builtin }
  elseif builtin then
    refuse(
      at,
      "'%s' is no value in a kernel; name one of its members",
      free.name
    )
  end
  if kind == "number" then return capture_number(free, self.runtime) end
  if kind == "string" then return { op = "string", value = value } end
  if kind == "nil" or kind == "boolean" then return { op = tostring(value) } end
  local defined = kind == "table"
    and self.runtime.definition
    and self.runtime.definition(value)
  if defined then
    for name in pairs(defined.named) do
      self.mentioned[name] = true
    end
    return { op = "helper", func = defined.syntax }
  end
  if kind == "table" then
    return classes.is_class(free)
        and classes.capture(self, value, free.name, at)
      or self:table(free, at, depth)
  elseif kind == "function" then
    -- cudagrid's own code may name a function that it calls only on the host.
    local ok, func = pcall(self.helper, self, value, free.name, at)
    local can_wait = ok or at.chunk.built_in and errors.is_refusal(func)
    if not can_wait then error(func, 0) end
    return { op = "helper", func = ok and func or { refusal = func } }
  end
  local dtype, bytes = self.runtime.scalar(value)
  if not bytes then
    local advice = "pass an array as an argument"
    refuse(at, "a kernel cannot hold '%s', a %s; " .. advice, free.name, kind)
  end
  ---@cast bytes string
  local part = types.dtypes[dtype].part
  if not part then return scalar(dtype, bytes, at) end
  local half = math.floor(#bytes / 2)
  return {
    op = "call",
    callee = { op = "builtin", at = at, name = "cg.complex" },
    args = {
      scalar(part, bytes:sub(1, half), at),
      scalar(part, bytes:sub(half + 1), at),
    },
  }
end

---@param free cudagrid.Free
---@param at cudagrid.Token
---@param depth? integer
---@return cudagrid.Syntax
function Captor:snapshot(free, at, depth)
  local node = self:value(free, at, depth or 0)
  node.at = at
  if node.op == "string" then self:note_string(node.value) end
  local is_own_name = node.op == "builtin" and node.name == free.name
  if free.watch and node.op ~= "table" and not is_own_name then
    free.watch.copied, free.watch.value = true, free.value
    local is_own = node.func and node.func.at and node.func.at.chunk.built_in
    free.watch.inner = node.func and not is_own and node.func.free_names or nil
  end
  return node
end

---@param f function|string
---@return cudagrid.Syntax
function Captor:kernel(f)
  if type(f) == "function" then return self:helper(f, "the kernel") end
  local node, before = source.of_string(f --[[@as string]])
  local named = source.lookup_in { self.env, self.libraries }
  return self.resolve(node, function(name)
    local known, value = named(name)
    if known or not builtins[name] then return known, value end
    return true, self.standard[name]
  end, self, before)
end

---@param runtime cudagrid.Runtime
---@param env table
---@param resolve function
---@return cudagrid.Captor
function capture.new(runtime, env, resolve)
  local libraries = { cg = runtime.cg, math = math, table = table }
  local names, standard = {}, {}
  for name, library in pairs(libraries) do
    names[library], standard[name] = name, library
  end
  for name in pairs(builtins) do
    standard[name] = (runtime.own or {})[name]
      or lua_value(name, libraries, runtime)
      or {}
    local twin = names[standard[name]]
    names[standard[name]] = twin and twin < name and twin or name
  end
  local captor = setmetatable({
    runtime = runtime,
    env = env,
    resolve = resolve,
    libraries = libraries,
    names = names,
    standard = standard,
    helpers = {},
    parsed = source.parsed(),
    mentioned = {},
    strings = {},
    events = {},
    classes = {},
    identities = {},
  }, Captor)
  for event in ("__index __newindex __call __metatable"):gmatch("%S+") do
    captor:note_event(event)
  end
  return captor
end

---What a captor needs to go on where another has ended. It is plain data, since a
---captor itself would keep the whole compiler in memory.
---@param captor cudagrid.Captor
---@return table
function capture.suspend(captor)
  return {
    env = captor.env,
    identities = captor.identities,
    strings = captor.strings,
    events = captor.events,
    joins = captor.joins,
  }
end

---@param captor cudagrid.Captor A new one.
---@param state table
function capture.resume(captor, state)
  captor.identities = setmetatable({}, { __index = state.identities })
  captor.joins = state.joins
  for _, text in ipairs(state.strings) do
    captor:note_string(text)
  end
  for _, event in ipairs(state.events) do
    captor:note_event(event)
  end
end

return capture
