-- Metatables. A table's metatable is part of its type, so every method and
-- metamethod is found when compiling, and is inlined as any other call is.
--
-- A *class* is a table that a type can refer to, since its node is valid anywhere
-- in the kernel. It is a captured table, a table with only static fields, or a
-- table from the statements before the function in a string.
local errors = require "cudagrid.compiler.errors"
local events = require "cudagrid.compiler.events"
local set_of = require "cudagrid.compiler.set"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local builtins, constant = Typer.builtins, Typer.constant
local find, refuse = types.find, errors.refuse

local MAX_CHAIN = 100
local ORDERS, SWAPPED = set_of "__eq __lt __le", set_of "> >="

---@return boolean
local function yes()
  return true
end

-- Lua 5.1 ignores a table's __len, and before 5.3 both sides must have the same __eq.
local PROBE = setmetatable({}, { __len = yes, __eq = yes })
local CALLS_LEN, CALLS_ANY_EQ = #PROBE ~= 0, PROBE == {}

---The node of a captured class. Its members are typed where they are read.
---@param class cudagrid.CapturedClass
---@param at cudagrid.Token
---@return cudagrid.Node
function Typer:class(class, at)
  local type = self.classes[class.identity]
    or {
      kind = "table",
      name = ("class '%s'"):format(class.name),
      length = 0,
      item = { name = "the items of a table" },
      keys = {},
      fields = {},
      statics = {},
      members = {},
      frozen = class.name,
      class = class,
    }
  self.classes[class.identity] = type
  -- The class of an argument is captured again, perhaps with more members.
  for _, item in ipairs(class.items) do
    type.members[item.key.value] = type.members[item.key.value] or item.value
  end
  local node = constant(type, nil, at)
  node.identity, node.name = class.identity, class.name
  if class.meta and not type.meta then
    type.meta = node -- This ends the recursion for a class that is its own metatable.
    type.meta = self:value(class.meta)
  end
  return node
end

---Gives a table as a class, or refuses it.
---@param node cudagrid.Node
---@param at cudagrid.Token
---@return cudagrid.Node
function Typer:as_class(node, at)
  local type, copied = find(node.type), node.snapshot
  if type.class then
    return self:class(type.class, at)
  elseif copied and type.length == 0 then
    local class = { name = copied.frozen, identity = copied.identity }
    class.items, class.meta = copied.items, copied.meta
    return self:class(class, at)
  elseif node.lasting then
    return node
  elseif type.length > 0 or type.keys[1] then
    refuse(
      at,
      "a metatable or its __index must be known when compiling, but this is %s; "
        .. "define it outside the kernel",
      types.describe(type)
    )
  end
  local class = constant(type, nil, at)
  node.stored, class.identity = true, type.key
  return class
end

---What a value's metatable has under this name.
---@param object cudagrid.Node
---@param event string
---@param syntax cudagrid.Syntax
---@return cudagrid.Node?
function Typer:metamethod(object, event, syntax)
  local meta = find(object.type).meta
  local found = meta
    and self:raw_index(syntax, meta, constant(types.string, event, syntax.at))
  return found and found.type ~= types.none and found or nil
end

---Whether a table has this key itself. An index that is not constant is taken to
---be among the table's items, if there are any, and is then checked.
---@param object cudagrid.Node
---@param key cudagrid.Node
---@return boolean
local function holds(object, key)
  local type, n = find(object.type), key.value
  if key.type == types.string then
    local members = type.members or type.statics
    return (type.fields[n] or members[n]) ~= nil
  end
  if not (n and types.is_number(key.type)) then return type.length > 0 end
  return n >= 1 and n <= type.length
end

---Follows __index or __newindex to the table that decides about a key. The second
---result is the function, if any, to call with that table.
---@param event "__index"|"__newindex"
---@param syntax cudagrid.Syntax
---@param object cudagrid.Node
---@param key cudagrid.Node
---@return cudagrid.Node, cudagrid.Node?
function Typer:follow(event, syntax, object, key)
  for _ = 1, MAX_CHAIN do
    local handler = find(object.type).meta
      and not holds(object, key)
      and self:metamethod(object, event, syntax)
    if not handler then return object end
    if handler.type == types.func then return object, handler end
    object = handler
  end
  refuse(syntax.at, "the chain of %s is a loop", event)
  return object
end

---Refuses a table whose metamethods would show Lua other items than its own.
---@param object cudagrid.Node
---@param name string What is about to take its items.
---@param syntax cudagrid.Syntax
function Typer:check_list(object, name, syntax)
  local type = find(object.type)
  if not type.meta then return end
  local after = constant(types.int, type.length + 1, syntax.at)
  local owner, handler = self:follow("__index", syntax, object, after)
  local _, returns, beyond = self:nested(function()
    return name == "ipairs"
      and handler
      and self:handle(syntax, handler, { owner, after }).type ~= types.none
  end)
  if returns and beyond or self:metamethod(object, "__len", syntax) then
    refuse(
      syntax.at,
      "in a kernel, %s takes no table with __len or with items from __index; "
        .. "write for i = 1, #t",
      name
    )
  end
end

---Calls a metamethod, and gives its first result.
---@param syntax cudagrid.Syntax
---@param handler cudagrid.Node
---@param args cudagrid.Node[]
---@return cudagrid.Node
function Typer:handle(syntax, handler, args)
  return self:invoke(syntax, handler, args, 1)[1]
    or constant(types.none, nil, syntax.at)
end

---The function that `object:name()` calls.
---@param syntax cudagrid.Syntax
---@param object cudagrid.Node
---@return cudagrid.Node
function Typer:method(syntax, object)
  local at, name = syntax.at, syntax.at.text
  if object.type.kind == "array" then
    if name ~= "get" and name ~= "set" then
      refuse(
        at,
        "an array in a kernel has only the methods a:get and a:set; call a "
          .. "function as f(x), and make views outside the kernel%s",
        errors.hint(name, "get set")
      )
    end
    return self:value { op = "builtin", at = at, name = ":" .. name }
  elseif object.type.kind == "tile" then
    return self:tile_method(at)
  end
  local method = object.type.kind == "table"
    and self:index(syntax, object, constant(types.string, name, at))
  if not method or method.type == types.none then
    local meta = find(object.type).meta
    local class = meta and find(meta.type).class
    refuse(
      at,
      "%s has no method '%s'%s",
      types.describe(object.type),
      name,
      class and errors.hint(name, class.names or "") or ""
    )
  end
  return method --[[@as cudagrid.Node]]
end

---Whether two values, of which one is a table, are the same. Nil if that is not known.
---@param a cudagrid.Node
---@param b cudagrid.Node
---@return boolean?
local function is_same(a, b)
  if a == b then return true end
  if a.type.kind ~= b.type.kind then return false end
  -- The identity of a table with only static fields is a string, which its like share.
  if type(a.identity) == "table" and type(b.identity) == "table" then
    return a.identity == b.identity
  end
  local x, y = find(a.type), find(b.type)
  if x.class and y.class then return x == y end
  if x.key ~= y.key then return false end
end

---@param syntax cudagrid.Syntax
---@param a cudagrid.Node
---@param b cudagrid.Node
---@param handler? cudagrid.Node
---@return cudagrid.Node
function Typer:equality(syntax, a, b, handler)
  local same = is_same(a, b)
  if handler and not same and a.type.kind == b.type.kind then
    return Typer.truth(self:handle(syntax, handler, { a, b }))
  elseif same == nil then
    refuse(
      syntax.at,
      "a kernel cannot tell whether two tables are the same one; compare their "
        .. "items, or give them a metatable with __eq"
    )
  end
  return constant(types.bool, same, syntax.at)
end

---A product that is written as a term is added with one rounding, in a class too.
---@param syntax cudagrid.Syntax
---@return boolean
local function is_product(syntax)
  return syntax.op == "paren" and is_product(syntax.value)
    or syntax.operator == "*"
end

---Types a unary or binary operator by its metamethod. Gives nil if Lua would not
---look for one.
---@param syntax cudagrid.Syntax
---@param a cudagrid.Node
---@param b? cudagrid.Node
---@return cudagrid.Node?
function Typer:overloaded(syntax, a, b)
  local at, operator = syntax.at, syntax.operator
  local event = events[syntax.op][operator]
  b = b or a
  -- A method such as __index may be given keys of either kind.
  local is_mixed = (a.type == types.string) ~= (b.type == types.string)
  if event == "__eq" and is_mixed and self.context.in_class then
    return constant(types.bool, operator ~= "==", at)
  elseif not event or a.type.kind ~= "table" and b.type.kind ~= "table" then
    return nil
  end
  if SWAPPED[operator] then
    a, b = b, a
  end
  local left = self:metamethod(a, event, syntax)
  local right = a ~= b and self:metamethod(b, event, syntax) or nil
  local handler, is_old = left or right, at.chunk.floats
  local classed = find(a.type).meta and a or find(b.type).meta and b
  if event == "__eq" then
    Typer.check_equality(a, b, at)
    if not (classed or a.identity or b.identity) then return nil end
    local shared = left and right and left.func == right.func
    handler = (shared or CALLS_ANY_EQ or not is_old) and handler or nil
    local equal = self:equality(syntax, a, b, handler)
    return operator == "==" and equal or self:unary("not", at, equal)
  elseif event == "__len" and (not handler or is_old and not CALLS_LEN) then
    return nil
  elseif not handler then
    if not classed then return nil end
    local what = types.describe(classed.type)
    refuse(at, "'%s' needs %s in the metatable of %s", operator, event, what)
  end
  if event == "__add" or event == "__sub" then
    a.is_term = a.is_term or is_product(syntax.left)
    b.is_term = b.is_term or is_product(syntax.right)
  end
  local result = self:handle(syntax, assert(handler), { a, b })
  return ORDERS[event] and Typer.truth(result) or result
end

---@param call cudagrid.Call
---@param args cudagrid.Node[]
---@param count integer
---@return cudagrid.Node
local function table_first(call, args, count)
  Typer.arity(call, args, count, count)
  if args[1].type.kind ~= "table" then
    local given = types.describe(args[1].type)
    refuse(call.at, "%s takes a table, got %s", call.name, given)
  end
  return args[1]
end

---@type cudagrid.Builtin
function builtins.setmetatable(typer, call, args)
  local object, meta = table_first(call, args, 2), args[2]
  if meta.type.kind ~= "table" and meta.type ~= types.none then
    local given = types.describe(meta.type)
    refuse(call.at, "a metatable must be a table or nil, got %s", given)
  elseif typer:metamethod(object, "__metatable", call.syntax) then
    refuse(call.at, "cannot change a protected metatable")
  end
  local old = find(object.type).meta
  local new = meta.type ~= types.none and typer:as_class(meta, call.at) or nil
  if (old and old.identity) == (new and new.identity) then return object end
  if not typer:remake(call.syntax, object, {}, new) then
    refuse(
      call.at,
      "a metatable can be set only on a new table, before the table is stored or "
        .. "a branch or loop begins; write setmetatable({...}, Class)"
    )
  end
  return object
end

---@type cudagrid.Builtin
function builtins.getmetatable(typer, call, args)
  Typer.arity(call, args, 1, 1)
  return typer:metamethod(args[1], "__metatable", call.syntax)
    or find(args[1].type).meta
    or constant(types.none, nil, call.at)
end

---@type cudagrid.Builtin
function builtins.rawequal(typer, call, args)
  Typer.arity(call, args, 2, 2)
  local a, b = args[1], args[2]
  if a.type.kind == "table" or b.type.kind == "table" then
    return typer:equality(call.syntax, a, b)
  end
  return typer:compare("==", call.at, a, b)
end

---@type cudagrid.Builtin
function builtins.rawget(typer, call, args)
  local object = table_first(call, args, 2)
  return holds(object, args[2])
      and typer:raw_index(call.syntax, object, args[2])
    or constant(types.none, nil, call.at)
end

---@type cudagrid.Builtin
function builtins.rawset(typer, call, args)
  typer:raw_assign(call.syntax, table_first(call, args, 3), args[2], args[3])
  return args[1]
end
