-- Gives each name its meaning, in a copy of a function's syntax. A local
-- becomes a "variable" node, whose `decl` all its uses share. A free name,
-- which is declared outside the function, becomes a snapshot of its value; see
-- capture.lua.
local builtins = require "cudagrid.compiler.typer.builtin"
local capture = require "cudagrid.compiler.capture"
local errors = require "cudagrid.compiler.errors"
local events = require "cudagrid.compiler.events"
local number = require "cudagrid.compiler.number"

local refuse = errors.refuse

---@class cudagrid.Declaration
---@field name string
---@field constant? boolean
---@field reassigned? boolean
---@field skipped? boolean A goto jumps over it.

---@class cudagrid.Scope
---@field names table<string, cudagrid.Declaration>
---@field decls cudagrid.Declaration[]
---@field labels table<string, cudagrid.Syntax> The labels that are still ahead.
---@field outer? cudagrid.Scope
---@field owner cudagrid.Syntax Its function.
---@field loop? cudagrid.Syntax

---@class cudagrid.Resolver
---@field scope cudagrid.Scope
---@field lookup cudagrid.Lookup
---@field captor cudagrid.Captor
---@field free_names table<string|integer, cudagrid.Watch> Both by name and as a list.
---@field owners table<cudagrid.Declaration, cudagrid.Syntax> The function of each local that no closure has named.
local Resolver = {}
Resolver.__index = Resolver

---@param owner? cudagrid.Syntax
---@param loop? cudagrid.Syntax
function Resolver:enter(owner, loop)
  local outer = self.scope
  self.scope = {
    names = {},
    decls = {},
    labels = {},
    outer = outer,
    owner = owner or outer.owner,
    loop = loop or not owner and outer.loop or nil,
  }
end

function Resolver:leave()
  self.scope = self.scope.outer
end

---@param names cudagrid.Token[]
---@param attributes? table<cudagrid.Token, string>
---@return cudagrid.Declaration[]
function Resolver:declare(names, attributes)
  local decls = {}
  for i, name in ipairs(names) do
    local attribute = attributes and attributes[name]
    if attribute and attribute ~= "const" or name.text == "_ENV" then
      refuse(name, "a kernel has only plain and <const> locals")
    end
    decls[i] = { name = name.text, constant = attribute ~= nil }
    self.scope.names[name.text], self.owners[decls[i]] =
      decls[i], self.scope.owner
    table.insert(self.scope.decls, decls[i])
  end
  return decls
end

---@param name string
---@return cudagrid.Declaration?
function Resolver:find(name)
  local scope = self.scope
  while scope and not scope.names[name] do
    scope = scope.outer
  end
  return scope and scope.names[name]
end

---@param at cudagrid.Token
---@param searched table[] The tables in which the lookup did not find the name.
function Resolver:refuse_unknown(at, searched)
  local names, scope = {}, self.scope
  local function add(known)
    for name in next, type(known) == "table" and known or {} do
      names[name] = true
    end
  end
  for _, known in ipairs(searched) do
    add(known)
  end
  while scope do
    add(scope.names)
    scope = scope.outer
  end
  refuse(
    at,
    "'%s' is unknown; declare it as a local, or give it in {env = {%s = ...}}%s",
    at.text,
    at.text,
    errors.hint(at.text, names, builtins)
  )
end

---Follows a path such as `config.grid.size` from a free name to the script's value.
---@param node cudagrid.Syntax
---@return cudagrid.Free?
function Resolver:free(node)
  if node.op == "name" and not self:find(node.at.text) then
    local name, names = node.at.text, self.free_names
    local known, value, spelling = self.lookup(name)
    if not known then self:refuse_unknown(node.at, value) end
    if not names[name] then
      names[name] = { name = name, lookup = self.lookup, fields = {} }
      names[#names + 1] = names[name]
    end
    return {
      value = value,
      spelling = spelling,
      name = name,
      watch = names[name],
    }
  elseif node.op == "index" and node.key.op == "string" then
    local owner = self:free(node.object)
    return owner and self.captor:field(owner, node.key.value, node.at)
  end
end

---@type table<string, fun(resolver: cudagrid.Resolver, node: cudagrid.Syntax): table>
local rules = {}

---@param node cudagrid.Syntax
---@return cudagrid.Syntax
function Resolver:node(node)
  local free = self:free(node)
  local copy = free and self.captor:snapshot(free, node.at)
    or rules[node.op](self, node)
  copy.op, copy.at = copy.op or node.op, copy.at or node.at
  return copy
end

---@param nodes cudagrid.Syntax[]
---@return cudagrid.Syntax[]
function Resolver:all(nodes)
  local copies = {}
  for i, node in ipairs(nodes) do
    copies[i] = self:node(node)
  end
  return copies
end

---@param block cudagrid.Syntax[]
---@return cudagrid.Syntax[]
function Resolver:statements(block)
  for _, node in ipairs(block) do
    if node.op == "label" then
      self.scope.labels[node.name] = { op = "label", at = node.at }
    end
  end
  return self:all(block)
end

---@param block cudagrid.Syntax[]
---@param loop? cudagrid.Syntax
---@return cudagrid.Syntax[]
function Resolver:block(block, loop)
  self:enter(nil, loop)
  block = self:statements(block)
  self:leave()
  return block
end

function rules.name(resolver, node)
  local decl = resolver:find(node.at.text)
  if decl and decl.skipped then
    refuse(
      node.at,
      "a goto skips the declaration of '%s'; move it up",
      decl.name
    )
  end
  if decl and resolver.owners[decl] ~= resolver.scope.owner then
    resolver.owners[decl] = nil
  end
  return { op = "variable", decl = decl }
end

function rules.number(_, node)
  local numeral = number.read(node.at.text, node.at.chunk.floats)
  if not numeral then refuse(node.at, "this is no number of Lua 5.4") end
  return numeral --[[@as table]]
end

function rules.string(resolver, node)
  -- Each launch would look for a noted string in the captured tables.
  local is_message = node.at.chunk.built_in and node.at.text:find(" ")
  if node.op == "string" and not is_message then
    resolver.captor:note_string(node.value)
  end
  return { value = node.value }
end

rules["nil"], rules["true"], rules["false"] =
  rules.string, rules.string, rules.string

rules["..."] = function(resolver, node)
  if not resolver.scope.owner.vararg then
    refuse(node.at, "'...' is outside a function that takes it")
  end
  return {}
end

rules["function"] = function(resolver, node)
  local copy = { vararg = node.vararg, name = node.name }
  if node.vararg_name then
    refuse(node.vararg_name, "a kernel's '...' has no name; write {...}")
  end
  resolver:enter(copy)
  copy.params = resolver:declare(node.params)
  copy.body = resolver:statements(node.body)
  resolver:leave()
  return copy
end

function rules.table(resolver, node)
  local items = {}
  for i, item in ipairs(node.items) do
    items[i] = { key = item.key and resolver:node(item.key) }
    items[i].value = resolver:node(item.value)
  end
  return { items = items }
end

function rules.unary(resolver, node)
  resolver.captor:note_event(events.unary[node.operator])
  return { operator = node.operator, value = resolver:node(node.value) }
end

rules.paren = rules.unary

function rules.binary(resolver, node)
  resolver.captor:note_event(events.binary[node.operator])
  if node.operator == ".." and not node.at.chunk.built_in then
    resolver.captor.joins = true
  end
  local left = resolver:node(node.left)
  return {
    operator = node.operator,
    left = left,
    right = resolver:node(node.right),
  }
end

function rules.index(resolver, node)
  return { object = resolver:node(node.object), key = resolver:node(node.key) }
end

function rules.call(resolver, node)
  return { callee = resolver:node(node.callee), args = resolver:all(node.args) }
end

function rules.method(resolver, node)
  resolver.captor:note_string(node.at.text)
  return {
    op = "call",
    object = resolver:node(node.object),
    callee = { op = "method", at = node.at },
    args = resolver:all(node.args),
  }
end

function rules.global(_, node)
  refuse(node.at, "a kernel has no globals; declare a local")
  return {}
end

rules["local"] = function(resolver, node)
  local decls = node.recursive and resolver:declare(node.names)
  local values = resolver:all(node.values)
  decls = decls or resolver:declare(node.names, node.attributes)
  return { decls = decls, values = values }
end

---Whether a statement is `o = o or {...}`, and may declare a new `o` instead. A table
---that is in no reassigned local can still be given fields; see typer/growth.lua.
---@param node cudagrid.Syntax
---@return boolean?
function Resolver:gives_default(node)
  local target, value = node.targets[1], node.values[1]
  local decl = target.op == "name" and self.scope.names[target.at.text]
  return #node.targets + #node.values == 2
    and decl
    and self.owners[decl] ~= nil
    and not (decl.constant or next(self.scope.labels))
    and value.operator == "or"
    and value.right.op == "table"
end

function rules.assign(resolver, node)
  if resolver:gives_default(node) then
    local values, name = resolver:all(node.values), node.targets[1].at
    return { op = "local", values = values, decls = resolver:declare { name } }
  end
  local targets = {}
  for i, target in ipairs(node.targets) do
    local name = target.at.text
    local decl = target.op == "name" and resolver:find(name)
    if target.op == "name" and not decl then
      refuse(
        target.at,
        "'%s' is outside the kernel, which cannot assign to it; declare it as "
          .. "a local, or store into an array",
        name
      )
    elseif decl and decl.constant then
      refuse(target.at, "'%s' is <const>, and cannot be assigned to", name)
    elseif decl then
      decl.reassigned = true
    end
    targets[i] = rules[target.op](resolver, target)
    targets[i].op, targets[i].at = targets[i].op or "index", target.at
  end
  return { targets = targets, values = resolver:all(node.values) }
end

rules["return"] = function(resolver, node)
  return { values = resolver:all(node.values) }
end

rules["if"] = function(resolver, node)
  local test, yes = resolver:node(node.test), resolver:block(node.yes)
  return { test = test, yes = yes, no = resolver:block(node.no) }
end

rules["do"] = function(resolver, node)
  return { body = resolver:block(node.body) }
end

rules["while"] = function(resolver, node)
  local copy = { test = resolver:node(node.test) }
  copy.body = resolver:block(node.body, copy)
  return copy
end

rules["repeat"] = function(resolver, node)
  local copy = {}
  resolver:enter(nil, copy)
  copy.body = resolver:statements(node.body)
  copy.test = resolver:node(node.test)
  resolver:leave()
  return copy
end

rules["for"] = function(resolver, node)
  local copy = { op = node.numeric and "for" or "ipairs" }
  copy.values = resolver:all(node.values)
  resolver:enter(nil, copy)
  copy.decls = resolver:declare(node.names)
  copy.body = resolver:statements(node.body)
  resolver:leave()
  return copy
end

rules["break"] = function(resolver, node)
  if not resolver.scope.loop then
    refuse(node.at, "'break' is outside a loop")
  end
  return { op = "goto", target = resolver.scope.loop }
end

rules["goto"] = function(resolver, node)
  local scope = resolver.scope
  while scope and scope.owner == resolver.scope.owner do
    local label = scope.labels[node.name]
    if label then
      label.declared = label.declared or #scope.decls
      return { target = label }
    end
    scope = scope.outer
  end
  refuse(
    node.at,
    "there is no label '%s' ahead; to go back, write a loop",
    node.name
  )
  return {}
end

function rules.label(resolver, node)
  local label = resolver.scope.labels[node.name]
  if not label then refuse(node.at, "there is another label of this name") end
  ---@cast label cudagrid.Syntax
  local decls = resolver.scope.decls
  for i = (label.declared or #decls) + 1, #decls do
    decls[i].skipped = true
  end
  resolver.scope.labels[node.name] = nil
  return label
end

---@param node cudagrid.Syntax A function.
---@param lookup cudagrid.Lookup
---@param captor cudagrid.Captor
---@param before? cudagrid.Syntax[] Statements that run before it.
---@return cudagrid.Syntax
local function resolve_function(node, lookup, captor, before)
  local resolver = setmetatable(
    { lookup = lookup, captor = captor, free_names = {}, owners = {} },
    Resolver
  )
  resolver:enter({ op = "function", at = node.at })
  before = resolver:statements(before or {})
  local copy = resolver:node(node)
  copy.before, copy.free_names = before, resolver.free_names
  return copy
end

---Makes a captor that resolves the functions that it meets.
---@param env table
---@param runtime cudagrid.Runtime
---@return cudagrid.Captor
local function new_captor(env, runtime)
  return capture.new(runtime, env, resolve_function)
end

return new_captor
