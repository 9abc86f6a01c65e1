-- Types expressions and calls. Every call is inlined.
local builtins = require "cudagrid.compiler.typer.builtin"
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local constant, refuse = Typer.constant, errors.refuse

---@type table<string, fun(typer: cudagrid.Typer, syntax: cudagrid.Syntax): cudagrid.Node>
local rules = {}

local MAX_RECURSION = 64

---All of an expression's values, or else exactly `count`.
---@param syntax cudagrid.Syntax
---@param count? integer
---@return cudagrid.Node[]
function Typer:values(syntax, count)
  local given, values = self.context.varargs, {}
  if syntax.op == "call" then
    given = self:call(syntax, count)
  elseif syntax.op ~= "..." then
    given = { rules[syntax.op](self, syntax) }
  end
  for i = 1, count or #given do
    values[i] = given[i] or constant(types.none, nil, syntax.at)
  end
  return values
end

---@param syntax cudagrid.Syntax
---@return cudagrid.Node
function Typer:value(syntax)
  local rule = rules[syntax.op]
  return rule and rule(self, syntax) or self:values(syntax, 1)[1]
end

---@param list cudagrid.Syntax[]
---@param count? integer How many values are wanted; only the last expression is adjusted.
---@return cudagrid.Node[]
function Typer:list(list, count)
  local values = {}
  for i, syntax in ipairs(list) do
    local wanted = i < #list and 1 or count and math.max(count - #values, 0)
    for _, value in ipairs(self:values(syntax, wanted)) do
      values[#values + 1] = value
    end
  end
  return values
end

---@param decl cudagrid.Declaration
---@param value cudagrid.Node?
---@param at cudagrid.Token
---@param is_local? boolean False for a parameter or a loop's variable, which is the next block's.
function Typer:bind(decl, value, at, is_local)
  value = value or constant(types.none, nil, at)
  if value.op == "shared" or value.lasting then
    value.name = value.name or decl.name
  end
  self.context.bindings[decl] = value
  if decl.reassigned then
    local slot = self:memo(decl, "slot", { name = ("'%s'"):format(decl.name) })
    self.context.bindings[decl] = slot
    self:set(slot, value, at)
    slot.declared, slot.level =
      #self.assigned, #self.frames + (is_local and 0 or 1)
    slot.nil_in = value.type == types.none and self.loop or nil
  end
end

---@param decl cudagrid.Declaration
---@return any
function Typer:binding(decl)
  local context = self.context
  while not context.bindings[decl] do
    context = context.outer --[[@as cudagrid.Context]]
  end
  return context.bindings[decl]
end

---@param returns cudagrid.Node[] Jumps, with the values that each gives.
---@param syntax cudagrid.Syntax
---@param count? integer
---@return cudagrid.Node[]
function Typer:results(returns, syntax, count)
  local last = returns[#returns]
  if #returns == 1 and self.block[#self.block] == last then
    self.block[#self.block], self.reachable = nil, true
    return last.args
  end
  local label = self:emit("label", nil, syntax.at)
  local slots, values = {}, {}
  self.stretch = self.stretch + 1
  for i = 1, last and math.min(count or math.huge, #last.args) or 0 do
    slots[i] = self:memo(syntax, i, { name = "the result", temporary = true })
  end
  for _, jump in ipairs(returns) do
    if #jump.args ~= #last.args and count ~= 0 then
      refuse(
        jump.at,
        "this gives %d values, where the function's last exit gives %d; return "
          .. "as many on every path",
        #jump.args,
        #last.args
      )
    end
    jump.label, jump.slots = label, slots
    for i, slot in ipairs(slots) do
      self:assign(slot, jump.args[i], jump.at)
    end
  end
  self.reachable = last ~= nil
  for i = 1, not last and (count or 1) or 0 do
    values[i] = constant(types.int, 0, syntax.at) -- for code that never runs
  end
  for i, slot in ipairs(slots) do
    values[i] = self:fetch("get", slot, syntax.at)
  end
  return values
end

---@param syntax cudagrid.Syntax
---@param callee cudagrid.Node
---@param args cudagrid.Node[]
---@param count? integer
---@return cudagrid.Node[]
function Typer:inline(syntax, callee, args, count)
  local func, caller = callee.func, self.context
  if func.refusal then error(func.refusal, 0) end
  local running, depth = caller, 0
  while running do
    if running.call == syntax and running.func == func then
      depth = depth + 1
    end
    running = running.caller
  end
  if depth > MAX_RECURSION then
    refuse(
      syntax.at,
      "this call is recursive, and constants do not end that within %d levels; "
        .. "use a loop",
      MAX_RECURSION
    )
  end
  local context =
    Typer.new_context(self:memo(syntax, "memos", {}), callee.context)
  context.caller, context.call, context.func = caller, syntax, func
  context.site = func.at.chunk.built_in
      and (caller.site or not syntax.at.chunk.built_in and syntax.at)
    or nil
  context.in_class = caller.in_class or context.site ~= nil
  for _, arg in ipairs(args) do
    context.in_class = context.in_class or types.find(arg.type).meta ~= nil
  end
  self.context = context
  local prelude = self.prelude
  self.prelude = self.block
  self:statements(func.before or {})
  self.prelude = prelude
  if context.returns[1] then
    refuse(context.returns[1].at, "this returns before the kernel")
  end
  for i, decl in ipairs(func.params) do
    self:bind(decl, args[i], syntax.at)
  end
  for i = #func.params + 1, #args do
    context.varargs[i - #func.params] = args[i]
  end
  self:statements(func.body)
  if self.reachable then self:leave({}, func.at) end
  self.context = caller
  for _, jump in ipairs(syntax.launch and context.returns or {}) do
    if jump.args[1] and jump.args[1].type ~= types.none then
      refuse(jump.at, "a kernel cannot return a value; store it in an array")
    end
  end
  return self:results(context.returns, syntax, count)
end

---@param memos table
---@param outer? cudagrid.Context
---@return cudagrid.Context
function Typer.new_context(memos, outer)
  return {
    memos = memos,
    outer = outer,
    bindings = {},
    labels = {},
    returns = {},
    varargs = {},
  }
end

---@param syntax cudagrid.Syntax
---@param count? integer
---@return cudagrid.Node[]
function Typer:call(syntax, count)
  local object = syntax.object and self:value(syntax.object)
  local callee = object and self:method(syntax.callee, object)
    or self:value(syntax.callee)
  local args = self:list(syntax.args)
  if object then table.insert(args, 1, object) end
  return self:invoke(syntax, callee, args, count)
end

---@param syntax cudagrid.Syntax
---@param callee cudagrid.Node
---@param args cudagrid.Node[]
---@param count? integer
---@return cudagrid.Node[]
function Typer:invoke(syntax, callee, args, count)
  local handler = self:metamethod(callee, "__call", syntax)
  if handler then table.insert(args, 1, callee) end
  callee = handler or callee
  if callee.type ~= types.func then
    refuse(syntax.at, "%s cannot be called", types.describe(callee.type))
  end
  if callee.func then return self:inline(syntax, callee, args, count) end
  local call =
    { name = callee.name, at = syntax.at, syntax = syntax, count = count }
  return { builtins[callee.name](self, call, args) }
end

---Chooses between two expressions. If `test` is constant, only one is typed.
---@param syntax cudagrid.Syntax
---@param test cudagrid.Node
---@param yes fun(): cudagrid.Node
---@param no fun(): cudagrid.Node
---@return cudagrid.Node
function Typer:choose(syntax, test, yes, no)
  if test.op == "constant" then return (test.value and yes or no)() end
  local name = "the value of 'and' or 'or', as in c and x or y,"
  local slot = self:memo(syntax, "choice", { name = name, temporary = true })
  local function setter(expression)
    return function()
      local value = expression()
      if self.reachable then self:set(slot, value, syntax.at) end
    end
  end
  self:branch(syntax.at, test, setter(yes), setter(no))
  return self:fetch("get", slot, syntax.at)
end

---@param node cudagrid.Node
---@return fun(): cudagrid.Node
local function just(node)
  return function()
    return node
  end
end

---An expression of which only the truth matters.
---@param syntax cudagrid.Syntax
---@return cudagrid.Node
function Typer:condition(syntax)
  local operator = syntax.operator
  if syntax.op == "paren" then return self:condition(syntax.value) end
  if operator ~= "and" and operator ~= "or" then
    return Typer.truth(self:value(syntax))
  end
  local function right()
    return self:condition(syntax.right)
  end
  local left = self:condition(syntax.left)
  local decided = just(constant(types.bool, operator == "or", syntax.at))
  if operator == "or" then return self:choose(syntax, left, decided, right) end
  return self:choose(syntax, left, right, decided)
end

---Types `left or otherwise`. Only there may a `c and x` that is decided at run
---time have an x that is no boolean.
---@param syntax cudagrid.Syntax
---@param left cudagrid.Syntax
---@param otherwise fun(): cudagrid.Node
---@return cudagrid.Node
function Typer:either(syntax, left, otherwise)
  local value
  if left.op == "paren" then
    return self:either(syntax, left.value, otherwise)
  elseif left.operator == "or" then
    return self:either(left, left.left, function()
      return self:either(syntax, left.right, otherwise)
    end)
  elseif left.operator == "and" then
    local test = self:condition(left.left)
    if test.value == false then return otherwise() end
    local block, reaches_end, right = self:nested(function()
      return self:value(left.right)
    end)
    local function yes()
      for _, node in ipairs(block) do
        self.block[#self.block + 1] = node
      end
      self.reachable = reaches_end
      return right.type == types.none and Typer.truth(right) or right
    end
    if
      Typer.truth(right).value and right.type ~= types.bool or not reaches_end
    then
      return self:choose(left, test, yes, otherwise)
    end
    value =
      self:choose(left, test, yes, just(constant(types.bool, false, left.at)))
  else
    value = self:value(left)
  end
  if value.type ~= types.bool then
    return value.type == types.none and otherwise() or value
  end
  return self:choose(
    syntax,
    value,
    just(constant(types.bool, true, left.at)),
    otherwise
  )
end

function rules.binary(typer, syntax)
  local function right()
    return typer:value(syntax.right)
  end
  if syntax.operator == "or" then
    return typer:either(syntax, syntax.left, right)
  end
  local left = typer:value(syntax.left)
  if syntax.operator ~= "and" then
    local other = right()
    return typer:overloaded(syntax, left, other)
      or typer:binary(syntax, left, other)
  end
  local falsy = left.type == types.none and left
    or constant(types.bool, false, syntax.at)
  return typer:choose(syntax, Typer.truth(left), right, just(falsy))
end

function rules.unary(typer, syntax)
  local operand = syntax.operator == "not" and typer:condition(syntax.value)
    or typer:value(syntax.value)
  return typer:overloaded(syntax, operand)
    or typer:unary(syntax.operator, syntax.at, operand)
end

function rules.paren(typer, syntax)
  return typer:value(syntax.value)
end

function rules.number(typer, syntax)
  if syntax.value then
    local type = syntax.integer and types.int or types.float
    local node = constant(type, syntax.value, syntax.at)
    node.unspelled = syntax.unspelled
    return node
  end
  local node =
    typer:emit("wide", syntax.float and types.big or types.int, syntax.at)
  node.digits, node.float = syntax.wide, syntax.float
  return node
end

function rules.scalar(typer, syntax)
  local node = typer:emit("scalar", types.dtypes[syntax.dtype].type, syntax.at)
  node.dtype, node.high, node.low = syntax.dtype, syntax.high, syntax.low
  return node
end

function rules.string(_, syntax)
  return constant(types.string, syntax.value, syntax.at)
end

rules["nil"] = function(_, syntax)
  return constant(types.none, nil, syntax.at)
end

rules["true"] = function(_, syntax)
  return constant(types.bool, syntax.op == "true", syntax.at)
end
rules["false"] = rules["true"]

function rules.variable(typer, syntax)
  local binding = typer:binding(syntax.decl)
  if not syntax.decl.reassigned then return binding end
  if binding.nil_in == typer.loop then
    return constant(types.none, nil, syntax.at)
  end
  return typer:read(binding, syntax.at)
end

function rules.builtin(typer, syntax)
  local builtin = builtins[syntax.name]
  if type(builtin) == "table" then return builtin.value(typer, syntax) end
  local node = constant(types.func, nil, syntax.at)
  node.name = syntax.name
  return node
end

function rules.helper(_, syntax)
  local node = constant(types.func, nil, syntax.at)
  node.func, node.refusal = syntax.func, syntax.refusal
  return node
end
rules.unusable = rules.helper

rules["function"] = function(typer, syntax)
  local node = constant(types.func, nil, syntax.at)
  node.func, node.context = syntax, typer.context
  node.lasting = typer.block == typer.prelude
  node.identity = node.lasting and typer:memo(syntax, "identity", {}) or nil
  return node
end

function rules.index(typer, syntax)
  local object = typer:value(syntax.object)
  return typer:index(syntax, object, typer:value(syntax.key))
end

function rules.class(typer, syntax)
  return typer:class(syntax.class, syntax.at)
end

rules.table = Typer.constructor
