-- One pass of the typer: the program that it is writing, and the slots whose
-- types it carries from pass to pass.
local errors = require "cudagrid.compiler.errors"
local number = require "cudagrid.compiler.number"
local types = require "cudagrid.compiler.types"
local unrolling = require "cudagrid.compiler.unrolling"

local find, refuse = types.find, errors.refuse

---A typed program is a list of nodes in the order that they run. A node's `args`
---are earlier nodes, or constants, which are in no list. Helpers are inlined,
---and a local that is never assigned to again is just its value's node.
---@class cudagrid.Node
---@field op string
---@field at cudagrid.Token
---@field type cudagrid.Type
---@field args cudagrid.Node[]
---@field value? any A constant's value.
---@field is_element? boolean It is a complex value that has just been loaded from an array.
---@field sources? table<any, true> The undecided numbers that it was computed from; see guess.lua.
---@field size? number A bound on a weak integer's magnitude; see floats.lua.
---@field origin? cudagrid.Node For a read of a table, the node whose value it is sure to give.
---@field sample? cudagrid.Node Likewise, a node whose value it may give.
---@field is_term? boolean It is, or is from, a product that a class's + or - was given.
---@field stored? boolean It is a table that a slot holds; see growth.lua.
---@field lasting? boolean It is a table or a closure from the statements before a string's function.
---@field identity? any Tells a table or a closure that is known when compiling from all others.
---@field site? cudagrid.Token As in a context.
---@field [string] any

---A slot holds different values in turn: a local, a table's field or a result.
---@class cudagrid.Slot
---@field name string
---@field type? cudagrid.Type
---@field sources? table<integer, true>
---@field size? number
---@field temporary? boolean It is read once, right after it is set.
---@field declared? integer The length of the typer's `assigned` when this local was declared.
---@field nil_in? table The loop in which it began as nil, until it is assigned.
---@field pass? integer The last pass that read it.
---@field may_be_nil? boolean
---@field rounded? boolean What it holds is only wanted as a float.
---@field level? integer The index in `frames` of the block that a local belongs to.
---@field decl? cudagrid.Declaration The local whose second slot this is; see locals.lua.
---@field statement? cudagrid.Syntax The statement at which that second slot takes over.
---@field setter? cudagrid.Node The latest "set" of it.
---@field same? cudagrid.Slot The slot that it was merged into; see types.find.

---One inlined call.
---@class cudagrid.Context
---@field memos table<any, table> What outlasts a pass, by syntax and key.
---@field bindings table<cudagrid.Declaration, cudagrid.Node|cudagrid.Slot>
---@field labels table<cudagrid.Syntax, cudagrid.Node>
---@field returns cudagrid.Node[]
---@field varargs cudagrid.Node[]
---@field caller? cudagrid.Context
---@field call? cudagrid.Syntax
---@field func? cudagrid.Syntax
---@field outer? cudagrid.Context The context in which its function was defined.
---@field in_class? boolean It was given an instance, or is within such a call or has a `site`.
---@field site? cudagrid.Token In cudagrid's own code, the user's call that led there.

---@class cudagrid.Typer
---@field signature cudagrid.Signature
---@field axes? string As in a signature, once they are known.
---@field pass integer
---@field unsettled boolean A slot has changed since this pass read it.
---@field integers table<any, true> The sources that are wanted as integers; see guess.lua.
---@field rounded table<any, true> The sources that are rounded to floats.
---@field products table<cudagrid.Token, true> The products that are computed in floats.
---@field frames cudagrid.Frame[]
---@field sizes table<integer, true> The arguments whose `bits` are relied on.
---@field lengths table<integer, true> The arguments whose `length` is relied on.
---@field block cudagrid.Node[]
---@field reachable boolean
---@field stretch integer Counts the places where paths part or meet.
---@field context cudagrid.Context
---@field loop table The innermost loop's node, or a placeholder outside all loops.
---@field assigned cudagrid.Slot[] The slot of every assignment so far, in order.
---@field nodes integer This and the next four are running totals, by which loops are measured.
---@field weight number Counts nodes as unrolling is likely to multiply them.
---@field loops integer Counts loops that may stay loops, and long math functions.
---@field lookups integer Counts indices into tables that are not constant.
---@field meetings integer Counts barriers, fences, warp operations and atomics.
---@field returned cudagrid.Node[]
---@field has_tiles? boolean
---@field in_element? boolean The code for one element of a tile is being typed.
---@field classes table<table, cudagrid.Type> The type of each captured class, by its identity.
---@field library fun(name: string): cudagrid.Syntax Gives "class", which is that of complex values, or a function of them.
---@field prelude? cudagrid.Node[] The block, while the statements before a string's function are typed.
local Typer = {}
Typer.__index = Typer

---Everything that a kernel can name without defining it; see builtin.lua.
---@type table<string, any>
Typer.builtins = {}

local MAX_NODES = 100000

---@param type cudagrid.Type
---@param value any
---@param at cudagrid.Token
---@return cudagrid.Node
function Typer.constant(type, value, at)
  if type.kind == "integer" then -- It is held as a float, and is never -0.
    type, value = types.of_literal(value), value + 0.0
  end
  return { op = "constant", type = type, value = value, at = at, args = {} }
end

---@param op string
---@param type cudagrid.Type?
---@param at cudagrid.Token
---@param args? cudagrid.Node[]
---@return cudagrid.Node
function Typer:emit(op, type, at, args)
  local node =
    { op = op, type = type or types.none, at = at, args = args or {} }
  self.block[#self.block + 1], node.site = node, self.context.site
  local is_free = self.context.in_class and unrolling.is_plumbing(node)
  self.nodes, self.weight = self.nodes + 1, self.weight + (is_free and 0 or 1)
  if self.nodes > MAX_NODES then
    refuse(
      at,
      "with its helpers written out, the kernel passes the limit of %d "
        .. "operations; call them from loops",
      MAX_NODES
    )
  end
  return node
end

---Calls `write`, and collects the nodes that it emits in a new block.
---@param write fun(): any
---@return cudagrid.Node[] block, boolean reaches_end, any result
function Typer:nested(write)
  local outer, block, reachable = self.block, {}, self.reachable
  self.block, self.stretch = block, self.stretch + 1
  local result = write()
  local reaches_end = self.reachable
  self.block, self.reachable, self.stretch = outer, reachable, self.stretch + 1
  return block, reaches_end, result
end

---A table that is the same in each pass, for this syntax in this call.
---@param syntax table
---@param key any
---@param initial table
---@return any
function Typer:memo(syntax, key, initial)
  local memos = self.context.memos
  memos[syntax] = memos[syntax] or {}
  memos[syntax][key] = memos[syntax][key] or initial
  return memos[syntax][key]
end

---@param a? table<integer, true>
---@param b? table<integer, true>
---@return table<integer, true>? both `a` itself, if that has them all.
function Typer.union(a, b)
  if not (a and b) then return a or b end
  local both, grown = {}, false
  for position in pairs(a) do
    both[position] = true
  end
  for position in pairs(b) do
    both[position], grown = true, grown or not a[position]
  end
  return grown and both or a
end

---@param a cudagrid.Slot
---@param b cudagrid.Slot
---@param at cudagrid.Token
function Typer:link(a, b, at)
  a, b = find(a), find(b)
  if a == b then return end
  if b.type then self:widen(a, b, at) end
  if a.type then self:widen(b, a, at) end
  a.pass, b.same = math.max(a.pass or 0, b.pass or 0), a
end

---Tables that may stand for one another get one type.
---@param a cudagrid.Type
---@param b cudagrid.Type
---@param at cudagrid.Token
---@return cudagrid.Type?
function Typer:unify(a, b, at)
  a, b = find(a), find(b)
  if a == b then return a end
  if a.class or b.class or a.key ~= b.key then return nil end
  a.statics, a.meta = b.statics, b.meta
  a.mutable, a.frozen, b.same = a.mutable or b.mutable, a.frozen or b.frozen, a
  self:link(a.item, b.item, at)
  for _, key in ipairs(a.keys) do
    self:link(a.fields[key], b.fields[key], at)
  end
  return a
end

---@param slot cudagrid.Slot
---@param value cudagrid.Node|cudagrid.Slot
---@param at cudagrid.Token
function Typer:widen(slot, value, at)
  slot = find(slot)
  local type = value.type --[[@as cudagrid.Type]]
  local old = slot.type and find(slot.type)
  local new = not old and type or old == type and old or nil
  if type.kind == "table" then value.stored = true end
  if type.kind == "string" then
    refuse(
      at,
      "%s cannot hold a string, which is no value in a kernel; use a number",
      slot.name
    )
  elseif type.kind == "function" then
    refuse(
      at,
      "%s cannot hold a function; define it once as a local, and call it or "
        .. "pass it to a helper",
      slot.name
    )
  elseif old and types.is_number(old) and types.is_number(type) then
    new = types.join(old, type)
  elseif old and old.kind == "table" and type.kind == "table" then
    new = self:unify(old, type, at)
  end
  if not new then
    local a, b = types.describe(old or type), types.describe(type)
    refuse(
      at,
      "%s would be both %s and %s; it must keep to one kind",
      slot.name,
      a,
      b
    )
  end
  new = Typer.resized(slot, new --[[@as cudagrid.Type]], value, at)
  local sources = Typer.union(slot.sources, value.sources)
  if slot.pass == self.pass and (new ~= old or sources ~= slot.sources) then
    self.unsettled = true
  end
  slot.type, slot.sources = new, sources
end

---@param slot cudagrid.Slot
---@param value cudagrid.Node
---@param at cudagrid.Token
function Typer:assign(slot, value, at)
  if value.type ~= types.none then self:widen(slot, value, at) end
  slot.may_be_nil = slot.may_be_nil or value.type == types.none
  slot.nil_in = nil
  if not slot.temporary then self.assigned[#self.assigned + 1] = slot end
end

---@param slot cudagrid.Slot
---@param value cudagrid.Node
---@param at cudagrid.Token
function Typer:set(slot, value, at)
  self:assign(slot, value, at)
  if self:latest(slot) then slot.setter.overwritten = true end
  local setter = self:emit("set", nil, at, { value })
  setter.slot, setter.pass, setter.stretch = slot, self.pass, self.stretch
  slot.setter = setter
end

---A node that gives what a slot holds.
---@param op string
---@param slot cudagrid.Slot
---@param at cudagrid.Token
---@param args? cudagrid.Node[]
---@return cudagrid.Node
function Typer:fetch(op, slot, at, args)
  local root = find(slot)
  root.pass = self.pass
  if not root.type then return Typer.constant(types.none, nil, at) end
  local node = self:emit(op, root.type, at, args)
  node.slot, node.sources = slot, root.sources
  if root.type ~= types.big then
    node.size = root.type.literal and 2 ^ 32 or root.size
  end
  return node
end

---@param node cudagrid.Node
---@param at cudagrid.Token
---@param what string
---@return cudagrid.Node
function Typer.number(node, at, what)
  if not types.is_number(node.type) then
    local advice = node.type.kind == "array" and "; index it on every axis"
      or node.type == types.bool and "; write c and 1 or 0"
      or Typer.is_complex(node) and "; take its .re, or call a function of cg, as in cg.abs(z)"
      or node.type == types.string and "; a string is no value in a kernel"
      or ""
    refuse(
      at,
      "%s must be a number, got %s%s",
      what,
      types.describe(node.type),
      advice
    )
  end
  return node
end

---@param call cudagrid.Call
---@param args cudagrid.Node[]
---@param fewest integer
---@param most number
function Typer.arity(call, args, fewest, most)
  if #args >= fewest and #args <= most then return end
  local more = most == fewest and ""
    or most == fewest + 1 and " or " .. most
    or " or more"
  local plural = most == 1 and "" or "s"
  refuse(
    call.at,
    "%s takes %d%s argument%s, got %d",
    call.name,
    fewest,
    more,
    plural,
    #args
  )
end

---@param node cudagrid.Node? A name or {dtype = name}; f32 if there is none.
---@param call cudagrid.Call
---@return string
function Typer.dtype(node, call)
  if not node or node.type == types.none then return "f32" end
  local name = (node.type.statics and node.type.statics.dtype or node).value
  if not types.dtypes[name] then
    refuse(
      call.at,
      '%s takes a constant dtype, such as "f32" or a.dtype%s',
      call.name,
      errors.hint(name, types.dtypes)
    )
  end
  return name
end

---@param node cudagrid.Node?
---@param call cudagrid.Call
---@return string
function Typer.real_dtype(node, call)
  local name = Typer.dtype(node, call)
  if types.dtypes[name].part then
    refuse(call.at, "%s takes a real dtype, got %s", call.name, name)
  end
  return name
end

---@param node cudagrid.Node
---@param type cudagrid.Type
---@return cudagrid.Node
function Typer:convert(node, type)
  if node.type == type then return node end
  if type.kind == "float" and node.type.kind == "integer" then
    self:to_be_rounded(node)
  end
  if node.value and types.is_weak_float(type) then
    return Typer.constant(types.float, node.value, node.at)
  end
  if node.type.weak and type.weak and type.kind == node.type.kind then
    return node
  end
  local converted = self:emit("convert", type, node.at, { node })
  converted.sources = type.kind == "integer" and node.sources or nil
  return converted
end

---Makes a number an integer. As in Lua, 4.0 will do and 4.5 will not.
---@param node cudagrid.Node
---@param at cudagrid.Token
---@param what string
---@return cudagrid.Node
function Typer:integer(node, at, what)
  if Typer.number(node, at, what).type.kind == "integer" then
    for source in pairs(node.sources or {}) do
      self.integers[source] = true
    end
    return node
  elseif node.value and node.value % 1 ~= 0 then
    refuse(at, "%s must be a whole number, got %.14g", what, node.value)
  elseif node.value and math.abs(node.value) < number.EXACT then
    return Typer.constant(types.int, node.value, at)
  end
  local whole = self:emit("whole", types.int, at, { node })
  whole.what = what
  return whole
end

---A value's truth. It is constant unless the value is a boolean.
---@param node cudagrid.Node
---@return cudagrid.Node
function Typer.truth(node)
  if node.type == types.bool then return node end
  return Typer.constant(types.bool, node.type ~= types.none, node.at)
end

return Typer
