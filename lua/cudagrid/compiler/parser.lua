-- Parses tokens into a syntax tree. Each function has its grammar rule above it.
local errors = require "cudagrid.compiler.errors"
local set_of = require "cudagrid.compiler.set"

---A node has `op` and the token `at`, and by its op:
---  nil true false ... number string name break global    nothing more
---  function  params (tokens), vararg, body, name, locals, open, close
---  table     items, each with a value and perhaps a key
---  unary     operator, value         binary  operator, left, right
---  paren     value                   index   object, key
---  call      callee, args            method  object, args
---  local     names, attributes, values, recursive
---  assign    targets, values         return  values
---  if        test, yes, no           do      body
---  while repeat  test, body          for     names, values, body, numeric
---  goto label    name
---@class cudagrid.Syntax
---@field op string
---@field at cudagrid.Token
---@field [string] any

---@class cudagrid.Parser
---@field tokens cudagrid.Token[]
---@field next integer
---@field token cudagrid.Token
---@field depth integer
---@field functions cudagrid.Syntax[]
---@field locals? { statement: cudagrid.Syntax, outer: any } The `local` statements in scope, innermost first.
---@field naming? string The name that the present statement assigns to.
local Parser = {}
Parser.__index = Parser

local MAX_DEPTH = 200 -- as in Lua itself

local PRIORITY = {} ---@type table<string, integer>
-- stylua: ignore
for priority, operators in ipairs {
  "or", "and", "< > <= >= ~= ==", "|", "~", "&", "<< >>", "..", "+ -",
  "* / // %", "unary", "^",
} do
  for operator in operators:gmatch("%S+") do
    PRIORITY[operator] = priority
  end
end

local UNARY, FROM_THE_RIGHT = set_of "not - ~ #", set_of ".. ^"
local ATOMS = set_of "nil true false ... number string"
local ENDS_BLOCK = set_of "end else elseif until eof"

---@return cudagrid.Token
function Parser:take()
  local token = self.token
  self.token, self.next = self.tokens[self.next] or token, self.next + 1
  return token
end

---@param kind string
---@return cudagrid.Token?
function Parser:accept(kind)
  return self.token.kind == kind and self:take() or nil
end

---@return string?
function Parser:peek()
  return self.tokens[self.next] and self.tokens[self.next].kind
end

---@param wanted string
function Parser:refuse(wanted)
  local token = self.token
  local found = token.kind == "eof" and "the end of the text"
    or "'" .. errors.plain(token.text:sub(1, 40)) .. "'"
  errors.refuse(token, "expected %s, found %s", wanted, found)
end

---@param kind string
---@return cudagrid.Token
function Parser:expect(kind)
  if self.token.kind ~= kind then
    self:refuse(kind == "name" and "a name" or "'" .. kind .. "'")
  end
  return self:take()
end

---@param step integer
function Parser:nest(step)
  self.depth = self.depth + step
  if self.depth > MAX_DEPTH then
    errors.refuse(self.token, "this is nested more than %d deep", MAX_DEPTH)
  end
end

---list: item {',' item}
---@param item fun(parser: cudagrid.Parser): any
---@return any[]
function Parser:list(item)
  local items = { item(self) }
  while self:accept(",") do
    items[#items + 1] = item(self)
  end
  return items
end

---@return cudagrid.Token
function Parser:name()
  return self:expect("name")
end

---A name that serves as a key.
---@return cudagrid.Syntax
function Parser:key()
  local at = self:name()
  return { op = "string", at = at, value = at.text }
end

---body: '(' [name {',' name}] [','] ['...' [name]] ')' block 'end'
---@param at cudagrid.Token
---@param method? boolean
---@return cudagrid.Syntax
function Parser:body(at, method)
  local node = { op = "function", at = at, params = {}, method = method }
  node.name, node.locals, node.open = self.naming, self.locals, self:expect("(")
  if method then node.params[1] = { text = "self" } end
  if self.token.kind ~= ")" then
    repeat
      node.vararg = self:accept("...")
      node.params[#node.params + 1] = not node.vararg and self:name() or nil
    until node.vararg or not self:accept(",")
    node.vararg_name = node.vararg and self:accept("name")
  end
  self:expect(")")
  node.body, node.close = self:block(), self:expect("end")
  self.functions[#self.functions + 1] = node
  return node
end

---table: '{' {(['[' exp ']' '='] | [name '=']) exp (',' | ';')} '}'
---@return cudagrid.Syntax
function Parser:table()
  local node = { op = "table", at = self:expect("{"), items = {} }
  while self.token.kind ~= "}" do
    local key
    if self:accept("[") then
      key = self:expression()
      self:expect("]")
    elseif self.token.kind == "name" and self:peek() == "=" then
      key = self:key()
    end
    if key then self:expect("=") end
    node.items[#node.items + 1] = { key = key, value = self:expression() }
    if not (self:accept(",") or self:accept(";")) then break end
  end
  self:expect("}")
  return node
end

---arguments: '(' [exp {',' exp}] ')' | table | string
---@return cudagrid.Syntax[]
function Parser:arguments()
  if self.token.kind == "{" or self.token.kind == "string" then
    return { self:simple() }
  end
  self:expect("(")
  local args = self.token.kind == ")" and {} or self:list(self.expression)
  self:expect(")")
  return args
end

---suffixed: (name | '(' exp ')') {'.' name | '[' exp ']' | [':' name] arguments}
---@return cudagrid.Syntax
function Parser:suffixed()
  local node = { op = "name", at = self.token }
  if self:accept("(") then
    node.op, node.value = "paren", self:expression()
    self:expect(")")
  elseif not self:accept("name") then
    self:refuse("an expression")
  end
  while true do
    local at, kind = self.token, self.token.kind
    if self:accept(".") then
      node = { op = "index", at = self.token, object = node, key = self:key() }
    elseif self:accept("[") then
      node = { op = "index", at = at, object = node, key = self:expression() }
      self:expect("]")
    elseif self:accept(":") then
      node = { op = "method", at = self:name(), object = node }
      node.args = self:arguments()
    elseif kind == "(" or kind == "{" or kind == "string" then
      if node.op == "index" or node.op == "name" then at = node.at end
      node = { op = "call", at = at, callee = node, args = self:arguments() }
    else
      return node
    end
  end
end

---simple: atom | table | 'function' body | suffixed
---@return cudagrid.Syntax
function Parser:simple()
  local kind = self.token.kind
  if ATOMS[kind] then
    local at = self:take()
    return { op = kind, at = at, value = at.value }
  end
  if kind == "{" then return self:table() end
  if kind == "function" then return self:body(self:take()) end
  return self:suffixed()
end

---exp: (unary exp | simple) {binary exp}
---@param limit? integer Only operators of a higher priority are taken.
---@return cudagrid.Syntax
function Parser:expression(limit)
  local node
  self:nest(1)
  if UNARY[self.token.kind] then
    local at = self:take()
    node = { op = "unary", at = at, operator = at.kind }
    node.value = self:expression(PRIORITY.unary)
  else
    node = self:simple()
  end
  while (PRIORITY[self.token.kind] or 0) > (limit or 0) do
    local at = self:take()
    node = { op = "binary", at = at, operator = at.kind, left = node }
    node.right =
      self:expression(PRIORITY[at.kind] - (FROM_THE_RIGHT[at.kind] and 1 or 0))
  end
  self:nest(-1)
  return node
end

---attribute: ['<' name '>']
---@return string?
function Parser:attribute()
  if not self:accept("<") then return nil end
  local name = self:name().text
  self:expect(">")
  return name
end

---declaration: 'function' name body | attribute name attribute {',' ...} ['=' list]
---@param at cudagrid.Token
---@return cudagrid.Syntax
function Parser:declaration(at)
  local node = { op = "local", at = at, attributes = {}, values = {} }
  node.recursive = self:accept("function")
  local common = self:attribute()
  node.names = self:list(function()
    local name = self:accept("*") or self:name() -- "global *" in Lua 5.5
    node.attributes[name] = self:attribute() or common
    return name
  end)
  self.naming = node.names[1].text
  if node.recursive then
    node.values = { self:body(node.recursive) }
  elseif self:accept("=") then
    node.values = self:list(self.expression)
  end
  return node
end

---@type table<string, fun(parser: cudagrid.Parser, at: cudagrid.Token): cudagrid.Syntax>
local statements = {}

statements["local"] = function(parser, at)
  local node = parser:declaration(at)
  parser.locals = { statement = node, outer = parser.locals }
  return node
end

---'if' exp 'then' block {'elseif' exp 'then' block} ['else' block] 'end'
statements["if"] = function(parser, at)
  local node = { op = "if", at = at, test = parser:expression() }
  parser:expect("then")
  node.yes = parser:block()
  if parser.token.kind == "elseif" then
    node.no = { statements["if"](parser, parser:take()) }
  else
    node.no = parser:accept("else") and parser:block() or {}
    parser:expect("end")
  end
  return node
end

statements["do"] = function(parser, at)
  local node = { op = "do", at = at, body = parser:block() }
  parser:expect("end")
  return node
end

statements["while"] = function(parser, at)
  local node = { op = "while", at = at, test = parser:expression() }
  node.body = statements["do"](parser, parser:expect("do")).body
  return node
end

statements["repeat"] = function(parser, at)
  local node = { op = "repeat", at = at }
  node.body = parser:block(function()
    parser:expect("until")
    node.test = parser:expression()
  end)
  return node
end

---'for' (name '=' | name {',' name} 'in') list 'do' block 'end'
statements["for"] = function(parser, at)
  local node = { op = "for", at = at, names = parser:list(parser.name) }
  node.numeric = #node.names == 1 and parser:accept("=")
  if not node.numeric then parser:expect("in") end
  node.values = parser:list(parser.expression)
  if node.numeric and #node.values == 1 then parser:refuse("','") end
  if node.numeric and #node.values > 3 then parser:refuse("at most a step") end
  node.body = statements["do"](parser, parser:expect("do")).body
  return node
end

---'function' name {'.' name} [':' name] body
statements["function"] = function(parser, at)
  -- A kernel's source may end with a bare function, as if it returned that.
  if parser.depth == 1 and parser.token.kind == "(" then
    local values = { parser:body(at) }
    if parser.token.kind ~= "eof" then parser:refuse("the end of the text") end
    return { op = "return", at = at, values = values }
  end
  local target, method = { op = "name", at = parser:name() }, false
  while not method and (parser.token.kind == "." or parser.token.kind == ":") do
    method = parser:take().kind == ":"
    target =
      { op = "index", at = parser.token, object = target, key = parser:key() }
  end
  parser.naming = target.at.text
  local values = { parser:body(at, method) }
  return { op = "assign", at = at, targets = { target }, values = values }
end

statements["return"] = function(parser, at)
  local bare = ENDS_BLOCK[parser.token.kind] or parser.token.kind == ";"
  local values = bare and {} or parser:list(parser.expression)
  parser:accept(";")
  if not ENDS_BLOCK[parser.token.kind] then parser:refuse("'end'") end
  return { op = "return", at = at, values = values }
end

statements["break"] = function(_, at)
  return { op = "break", at = at }
end

statements["::"] = function(parser, at)
  local node = { op = "label", at = at, name = parser:name().text }
  parser:expect("::")
  return node
end

---call | suffixed {',' suffixed} '=' list
---@return cudagrid.Syntax
function Parser:call_or_assignment()
  local targets = self:list(self.suffixed)
  local first = targets[1]
  if #targets == 1 and (first.op == "call" or first.op == "method") then
    return first
  end
  for _, target in ipairs(targets) do
    if target.op ~= "name" and target.op ~= "index" then
      errors.refuse(target.at, "this cannot be assigned to")
    end
  end
  local at = self:expect("=")
  self.naming = first.at.kind == "name" and first.at.text or nil
  local values = self:list(self.expression)
  return { op = "assign", at = at, targets = targets, values = values }
end

local AFTER_GLOBAL = set_of "name function * <"

---"goto" and "global" are plain names in some versions of Lua.
---@return cudagrid.Syntax
function Parser:statement()
  local at = self.token
  self.naming = nil
  if statements[at.kind] then return statements[at.kind](self, self:take()) end
  if at.text == "goto" and self:peek() == "name" then
    return { op = "goto", at = self:take(), name = self:name().text }
  elseif at.text == "global" and AFTER_GLOBAL[self:peek()] then
    self:declaration(self:take())
    return { op = "global", at = at }
  end
  return self:call_or_assignment()
end

---block: {statement | ';'}
---@param tail? fun() Parses an `until` test, which sees the block's locals.
---@return cudagrid.Syntax[]
function Parser:block(tail)
  local block, locals = {}, self.locals
  self:nest(1)
  while not ENDS_BLOCK[self.token.kind] do
    if not self:accept(";") then block[#block + 1] = self:statement() end
  end
  if tail then tail() end
  self:nest(-1)
  self.locals = locals
  return block
end

---@param tokens cudagrid.Token[]
---@return cudagrid.Syntax[] block, cudagrid.Syntax[] functions
local function parse(tokens)
  local parser = setmetatable(
    { tokens = tokens, token = tokens[1], next = 2, depth = 0, functions = {} },
    Parser
  )
  local block = parser:block()
  if parser.token.kind ~= "eof" then parser:refuse("the end of the text") end
  return block, parser.functions
end

return parse
