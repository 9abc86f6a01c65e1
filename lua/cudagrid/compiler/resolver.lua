-- Gives each name its meaning, in a copy of a function's syntax. A name becomes
--   variable  decl, which all the uses of one local share
-- or, if it is free, a snapshot of its value as capture.lua makes one.
local capture = require "cudagrid.compiler.capture"
local errors = require "cudagrid.compiler.errors"
local number = require "cudagrid.compiler.number"

local refuse = errors.refuse

---@class cudagrid.Declaration
---@field name string
---@field constant? boolean
---@field reassigned? boolean
---@field skipped? boolean By a goto.

---@class cudagrid.Scope
---@field names table<string, cudagrid.Declaration>
---@field decls cudagrid.Declaration[]
---@field labels table<string, cudagrid.Syntax> Those that are yet to come.
---@field outer? cudagrid.Scope
---@field owner cudagrid.Syntax Its function.
---@field loop? cudagrid.Syntax

---@class cudagrid.Resolver
---@field scope cudagrid.Scope
---@field lookup cudagrid.Lookup
---@field captor cudagrid.Captor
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
    self.scope.names[name.text] = decls[i]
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

---Follows a path such as `config.grid.size` on the host, as far as it is free.
---@param node cudagrid.Syntax
---@return cudagrid.Free?
function Resolver:free(node)
  if node.op == "name" and not self:find(node.at.text) then
    local known, value, float = self.lookup(node.at.text)
    if not known then
      local advice = "declare it as a local, or give it in {env = {%s = ...}}"
      refuse(node.at, "'%s' is unknown; " .. advice, node.at.text, node.at.text)
    end
    return { value = value, float = float, name = node.at.text }
  elseif node.op == "index" and node.key.op == "string" then
    local owner = self:free(node.object)
    return owner and self.captor:field(owner, node.key.value, node.at)
  end
end

---@type table<string, fun(self: cudagrid.Resolver, node: cudagrid.Syntax): table>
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

function rules:name(node)
  local decl = self:find(node.at.text)
  if decl and decl.skipped then
    refuse(
      node.at,
      "a goto skips the declaration of '%s'; move it up",
      decl.name
    )
  end
  return { op = "variable", decl = decl }
end

function rules.number(_, node)
  local numeral = number.read(node.at.text)
  if not numeral then refuse(node.at, "this is no number of Lua 5.4") end
  return numeral --[[@as table]]
end

function rules.string(_, node)
  return { value = node.value }
end

rules["nil"], rules["true"], rules["false"] =
  rules.string, rules.string, rules.string

rules["..."] = function(self, node)
  if not self.scope.owner.vararg then
    refuse(node.at, "'...' is outside a function that takes it")
  end
  return {}
end

rules["function"] = function(self, node)
  local copy = { vararg = node.vararg, name = node.name }
  if node.vararg_name then
    refuse(node.vararg_name, "a kernel's '...' has no name; write {...}")
  end
  self:enter(copy)
  copy.params = self:declare(node.params)
  copy.body = self:statements(node.body)
  self:leave()
  return copy
end

function rules:table(node)
  local items = {}
  for i, item in ipairs(node.items) do
    items[i] = { key = item.key and self:node(item.key) }
    items[i].value = self:node(item.value)
  end
  return { items = items }
end

function rules:unary(node)
  return { operator = node.operator, value = self:node(node.value) }
end

rules.paren = rules.unary

function rules:binary(node)
  local left = self:node(node.left)
  return { operator = node.operator, left = left, right = self:node(node.right) }
end

function rules:index(node)
  return { object = self:node(node.object), key = self:node(node.key) }
end

function rules:call(node)
  return { callee = self:node(node.callee), args = self:all(node.args) }
end

function rules:method(node)
  if node.at.text ~= "get" and node.at.text ~= "set" then
    refuse(
      node.at,
      "a kernel has only the methods a:get and a:set; call a function as f(x), "
        .. "and make views on the host"
    )
  end
  local callee = { op = "builtin", at = node.at, name = ":" .. node.at.text }
  local args = self:all(node.args)
  table.insert(
    args,
    1,
    { op = "paren", at = node.at, value = self:node(node.object) }
  )
  return { op = "call", callee = callee, args = args }
end

function rules.global(_, node)
  refuse(node.at, "a kernel has no globals; declare a local")
  return {}
end

rules["local"] = function(self, node)
  local decls = node.recursive and self:declare(node.names)
  local values = self:all(node.values)
  decls = decls or self:declare(node.names, node.attributes)
  return { decls = decls, values = values }
end

function rules:assign(node)
  local targets = {}
  for i, target in ipairs(node.targets) do
    local name = target.at.text
    local decl = target.op == "name" and self:find(name)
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
    targets[i] = rules[target.op](self, target)
    targets[i].op, targets[i].at = targets[i].op or "index", target.at
  end
  return { targets = targets, values = self:all(node.values) }
end

rules["return"] = function(self, node)
  return { values = self:all(node.values) }
end

rules["if"] = function(self, node)
  local test, yes = self:node(node.test), self:block(node.yes)
  return { test = test, yes = yes, no = self:block(node.no) }
end

rules["do"] = function(self, node)
  return { body = self:block(node.body) }
end

rules["while"] = function(self, node)
  local copy = { test = self:node(node.test) }
  copy.body = self:block(node.body, copy)
  return copy
end

rules["repeat"] = function(self, node)
  local copy = {}
  self:enter(nil, copy)
  copy.body = self:statements(node.body)
  copy.test = self:node(node.test)
  self:leave()
  return copy
end

rules["for"] = function(self, node)
  local copy = { op = node.numeric and "for" or "ipairs" }
  copy.values = self:all(node.values)
  self:enter(nil, copy)
  copy.decls = self:declare(node.names)
  copy.body = self:statements(node.body)
  self:leave()
  return copy
end

rules["break"] = function(self, node)
  if not self.scope.loop then refuse(node.at, "'break' is outside a loop") end
  return { op = "goto", target = self.scope.loop }
end

rules["goto"] = function(self, node)
  local scope = self.scope
  while scope and scope.owner == self.scope.owner do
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

function rules:label(node)
  local label = self.scope.labels[node.name]
  if not label then refuse(node.at, "there is another label of this name") end
  ---@cast label cudagrid.Syntax
  local decls = self.scope.decls
  for i = (label.declared or #decls) + 1, #decls do
    decls[i].skipped = true
  end
  self.scope.labels[node.name] = nil
  return label
end

---@param node cudagrid.Syntax A function.
---@param lookup cudagrid.Lookup
---@param captor cudagrid.Captor
---@param before? cudagrid.Syntax[] Statements that run before it.
---@return cudagrid.Syntax
local function resolve_function(node, lookup, captor, before)
  local resolver = setmetatable({ lookup = lookup, captor = captor }, Resolver)
  resolver:enter({ op = "function", at = node.at })
  before = resolver:statements(before or {})
  local copy = resolver:node(node)
  copy.before = before
  return copy
end

---@param f function|string
---@param env table
---@param host cudagrid.Host
---@return cudagrid.Syntax kernel, table<string, boolean> builtins Those it names.
local function resolve(f, env, host)
  local captor = capture.new(host, env, resolve_function)
  return captor:kernel(f), captor.mentioned
end

return resolve
