-- Types statements. A branch that constants rule out is left out, and not typed.
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"
local unrolling = require "cudagrid.compiler.unrolling"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local constant, refuse = Typer.constant, errors.refuse

---@type table<string, fun(typer: cudagrid.Typer, syntax: cudagrid.Syntax)>
local rules = {}

---@param block cudagrid.Syntax[]
function Typer:statements(block)
  local frame = { block = block, context = self.context }
  table.insert(self.frames, frame)
  for _, syntax in ipairs(block) do
    if self.reachable or syntax.op == "label" then
      self:begin(frame, syntax)
      rules[syntax.op](self, syntax)
    end
  end
  table.remove(self.frames)
end

---@param at cudagrid.Token
---@param test cudagrid.Node
---@param yes fun()
---@param no fun()
function Typer:branch(at, test, yes, no)
  if test.op == "constant" then return (test.value and yes or no)() end
  local node = self:emit("if", nil, at, { test })
  local after_yes, after_no
  node.yes, after_yes = self:nested(yes)
  node.no, after_no = self:nested(no)
  self.reachable = after_yes or after_no
end

---@param values cudagrid.Node[]
---@param at cudagrid.Token
function Typer:leave(values, at)
  for _, value in ipairs(values) do
    if value.context and not value.lasting then
      refuse(
        at,
        "a closure cannot leave the function that made it; pass what it needs "
          .. "as arguments to a plain helper"
      )
    end
  end
  if not self.reachable then return end
  table.insert(self.context.returns, self:emit("jump", nil, at, values))
  self.reachable = false
end

rules["return"] = function(typer, syntax)
  typer:leave(typer:list(syntax.values), syntax.at)
end

rules["goto"] = function(typer, syntax)
  local labels, target = typer.context.labels, syntax.target
  labels[target] = labels[target] or { op = "label", at = syntax.at, args = {} }
  typer:emit("jump", nil, syntax.at).label = labels[target]
  typer.reachable = false
end

function rules.label(typer, syntax)
  local label = typer.context.labels[syntax]
  if label then
    typer.block[#typer.block + 1], typer.reachable = label, true
    typer.stretch = typer.stretch + 1
  end
end

function rules.call(typer, syntax)
  typer:call(syntax, 0)
end

rules["do"] = function(typer, syntax)
  typer:statements(syntax.body)
end

rules["local"] = function(typer, syntax)
  local values = typer:list(syntax.values, #syntax.decls)
  for i, decl in ipairs(syntax.decls) do
    typer:bind(decl, values[i], syntax.at, true)
  end
end

function rules.assign(typer, syntax)
  local objects, keys = {}, {}
  for i, target in ipairs(syntax.targets) do
    if target.op == "index" then
      objects[i] = typer:value(target.object)
      keys[i] = typer:value(target.key)
    end
  end
  local values = typer:list(syntax.values, #syntax.targets)
  for i = #syntax.targets, 1, -1 do -- in Lua's own order
    local target = syntax.targets[i]
    if objects[i] then
      typer:assign_index(target, objects[i], keys[i], values[i])
    else
      typer:set(typer:slot_for(target.decl, values[i]), values[i], target.at)
    end
  end
end

rules["if"] = function(typer, syntax)
  typer:branch(syntax.at, typer:condition(syntax.test), function()
    typer:statements(syntax.yes)
  end, function()
    typer:statements(syntax.no)
  end)
end

---Types a loop by calling `write`, and notes in its node the weight and
---contents that decide how it is unrolled.
---@param node cudagrid.Node
---@param trips? number
---@param write fun()
function Typer:measure(node, trips, write)
  local weight, loops, lookups = self.weight, self.loops, self.lookups
  local meetings, first = self.meetings, #self.assigned + 1
  local outer = self.loop
  self.loop = node
  write()
  self.loop = outer
  node.weight, node.assigned = self.weight - weight, {}
  node.has_loops, node.has_lookups = self.loops > loops, self.lookups > lookups
  node.meets = self.meetings > meetings
  for i = first, #self.assigned do
    local slot = self.assigned[i]
    if (slot.declared or 0) < first then table.insert(node.assigned, slot) end
  end
  local unrolls = unrolling.is_whole(node, trips or unrolling.GUESS)
  if unrolls then
    self.weight = weight + node.weight * (trips or unrolling.GUESS)
  end
  if not (trips and unrolls) then self.loops = self.loops + 1 end
end

rules["while"] = function(typer, syntax)
  local node = typer:emit("loop", nil, syntax.at)
  typer:measure(node, nil, function()
    local head, _, test = typer:nested(function()
      return typer:condition(syntax.test)
    end)
    node.head, node.test, node.tests_first = head, test, true
    node.body = typer:nested(function()
      if test.value ~= false then typer:statements(syntax.body) end
    end)
  end)
  typer.reachable = not node.test.value
  rules.label(typer, syntax)
end

rules["repeat"] = function(typer, syntax)
  local node, reaches_end = typer:emit("loop", nil, syntax.at), false
  typer:measure(node, nil, function()
    node.head = {}
    node.body, reaches_end, node.test = typer:nested(function()
      typer:statements(syntax.body)
      if not typer.reachable then
        return constant(types.bool, true, syntax.at)
      end
      return typer:unary("not", syntax.at, typer:condition(syntax.test))
    end)
  end)
  typer.reachable = reaches_end and not node.test.value
  rules.label(typer, syntax)
end

---@param syntax cudagrid.Syntax
---@param type cudagrid.Type
---@param bounds cudagrid.Node[] First, last and step.
---@param declare fun(counter: cudagrid.Node)
function Typer:count(syntax, type, bounds, declare)
  local node = self:emit("for", nil, syntax.at, bounds)
  local first, last, step = bounds[1].value, bounds[2].value, bounds[3].value
  if step == 0 then refuse(bounds[3].at, "the step of 'for' is zero") end
  node.counter = { op = "counter", type = type, at = syntax.at, args = {} }
  node.counter.size = Typer.counter_size(bounds)
  self:measure(
    node,
    type.kind == "integer" and unrolling.trips(first, last, step) or nil,
    function()
      node.body = self:nested(function()
        declare(node.counter)
        self:statements(syntax.body)
      end)
    end
  )
  rules.label(self, syntax)
end

rules["for"] = function(typer, syntax)
  local bounds, type = {}, types.float
  for i, what in ipairs { "start", "limit", "step" } do
    local given = syntax.values[i]
    bounds[i] = given and typer:value(given)
      or constant(types.int, 1, syntax.at)
    Typer.number(
      bounds[i],
      (given or syntax).at,
      ("the %s of 'for'"):format(what)
    )
    if bounds[i].type.kind == "float" then
      type = types.join(type, bounds[i].type)
    end
  end
  if type == types.of_short then type = types.of_long end -- it counts in f64
  if bounds[1].type.kind == "integer" and bounds[3].type.kind == "integer" then
    -- Where Lua has only floats, a count over 64-bit keys must stay exact.
    local keys = syntax.at.chunk.floats
      and bounds[1].type.bits == 64
      and not bounds[1].type.weak
    type = keys and types.i64 or types.int
  end
  local sources -- a plain step is whole only if the counter must be
  for i, bound in ipairs(bounds) do
    if type.kind == "float" then
      bounds[i] = typer:convert(bound, type)
    elseif bounds[3].sources and bound.sources then
      sources = Typer.union(sources, bound.sources)
    elseif
      bound.type.kind == "integer" or bound.value and bound.value % 1 == 0
    then
      bounds[i] = typer:position(bound, bound.at, "a bound")
    end
  end
  typer:count(syntax, type, bounds, function(counter)
    counter.sources = sources
    typer:bind(syntax.decls[1], counter, syntax.at)
  end)
end

function rules.ipairs(typer, syntax)
  local call = syntax.values[1]
  local callee = call.op == "call" and typer:value(call.callee)
  if
    not callee
    or callee.name ~= "ipairs"
    or #call.args ~= 1
    or syntax.values[2]
  then
    refuse(
      call.at,
      "a kernel's only iterator is ipairs(t); or write for i = 1, n"
    )
  end
  local object, one = typer:value(call.args[1]), constant(types.int, 1, call.at)
  local length = typer:length(object, call.at)
  typer:check_list(object, "ipairs", call)
  if length.value == 0 then return end
  typer:count(syntax, types.int, { one, length, one }, function(counter)
    local values = { counter, typer:index(call, object, counter) }
    for i, decl in ipairs(syntax.decls) do
      typer:bind(decl, values[i], syntax.at)
    end
  end)
end
