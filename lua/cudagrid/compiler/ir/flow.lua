-- The builder's jumps, branches and loops, and how variables are merged where
-- paths meet.
local variables = require "cudagrid.compiler.ir.variables"

---@class cudagrid.Builder
local Builder = require "cudagrid.compiler.ir.builder"

local child, ancestor = Builder.child, Builder.ancestor

---Makes one value, such as a phi, of the values that one part of a variable has
---on each path. If `lo` and `hi` are given, that part always lies between them.
---@alias cudagrid.Combine fun(leaves: cudagrid.Value[], lo: number?, hi: number?): cudagrid.Value

---Joins what a variable holds on several paths, or for a loop on all its trips.
---@alias cudagrid.Merge fun(variable: integer, held: any[], combine: cudagrid.Combine, carried: boolean?): any

---@class cudagrid.Edge
---@field jump cudagrid.Value
---@field region cudagrid.Region
---@field variables cudagrid.Variables

---@class cudagrid.Loop
---@field before cudagrid.Value The "group" statement that gets hoisted values.
---@field region cudagrid.Region The region of that group.
---@field entry cudagrid.Value The jump into the loop.
---@field back cudagrid.Value The jump to the next trip.
---@field head cudagrid.Value
---@field ready? cudagrid.Value The condition for entering; see `open_loop`.
---@field carried { variable: integer, [integer]: cudagrid.Value }[] The variables that it changes, with their phis.

-- Branches with no more work than this, none of it slow, become selects.
local MOST_SPECULATED = 10
local SLOW = { div = true, rem = true, sqrt = true, rcp = true }

---@return cudagrid.Value
function Builder:label()
  local label = self:make("label")
  label.edges = {}
  return label
end

---@param label cudagrid.Value
---@param test? cudagrid.Value
function Builder:jump(label, test)
  if not self.region or test and test.value == false then return end
  test = test and not test.value and test or nil
  local here, jump = self.region, self:effect("jump", nil, { test })
  jump.label = label
  local edge = { jump = jump, region = here, variables = self.variables }
  table.insert(label.edges, edge)
  self.region = nil
  if not test then return end
  self.region = child(here)
  self:learn(test, true)
  edge.region, self.region = self.region, child(here)
  self:learn(test, false)
end

---@param edges { variables: cudagrid.Variables }[]
---@param combine cudagrid.Combine
function Builder:join(edges, combine)
  local trees = {}
  for i, edge in ipairs(edges) do
    trees[i] = edge.variables
  end
  self.variables = variables.join(trees, function(variable, held)
    return self.merge(variable, held, combine)
  end)
end

---@param jumps cudagrid.Value[]
---@param leaves cudagrid.Value[]
---@return cudagrid.Value
function Builder:phi(jumps, leaves)
  local first = leaves[1]
  local phi = self:pin("phi", first.type, leaves, first.lo, first.hi)
  phi.jumps, phi.multiple = jumps, first.multiple
  for _, leaf in ipairs(leaves) do
    phi.lo, phi.hi = math.min(phi.lo, leaf.lo), math.max(phi.hi, leaf.hi)
    phi.multiple = math.min(phi.multiple, leaf.multiple)
  end
  return phi
end

---@param label cudagrid.Value
function Builder:bind(label)
  local edges, jumps = label.edges, {}
  if #edges == 0 then return end
  self:jump(label)
  local common = edges[1].region
  for i, edge in ipairs(edges) do
    local other = edge.region
    while other ~= common do
      local level = math.min(other.level, common.level)
      if other.level == common.level then level = level - 1 end
      other, common = ancestor(other, level), ancestor(common, level)
    end
    jumps[i] = edge.jump
  end
  self.code[#self.code + 1], self.region = label, child(common)
  self:join(edges, function(leaves)
    return self:phi(jumps, leaves)
  end)
  label.edges = nil
end

---Removes a branch's jumps and labels, if the rest is pure and cheap enough to
---run on both paths. Gives whether it did.
---@param first integer
---@param labels table<cudagrid.Value, boolean>
---@return boolean
function Builder:straighten(first, labels)
  local code, kept = self.code, {}
  for i = first, #code do
    local statement = code[i]
    if not labels[statement.label or statement] then
      if
        not statement.pure
        or SLOW[statement.op]
        or #kept == MOST_SPECULATED
      then
        return false
      end
      kept[#kept + 1] = statement
    end
  end
  for i = first, #code do
    code[i] = kept[i - first + 1]
  end
  return true
end

---@param test cudagrid.Value
---@param yes fun()
---@param no fun()
function Builder:branch(test, yes, no)
  test = self:decided(test)
  if test.op == "constant" then return (test.value and yes or no)() end
  local otherwise, done, skip = self:label(), self:label(), self:invert(test)
  local first, here = #self.code + 1, self.region
  self:jump(otherwise, skip)
  yes()
  self:jump(done)
  self:bind(otherwise)
  no()
  local both = self.region and done.edges[1]
  if
    not (both and self:straighten(first, { [otherwise] = true, [done] = true }))
  then
    return self:bind(done)
  end
  self.region = child(here)
  self:join({ both, { variables = self.variables } }, function(leaves)
    return self:select(test, leaves[1], leaves[2])
  end)
end

---Makes a variable, and gives its index.
---@param value any
---@return integer
function Builder:declare(value)
  self.declared = self.declared + 1
  self:assign(self.declared, value)
  return self.declared
end

---@param variable integer
---@param value any
function Builder:assign(variable, value)
  self.variables = variables.with(self.variables, variable, value)
end

---@param variable integer
---@return any held False if it holds nothing.
function Builder:read(variable)
  return variables.get(self.variables, variable)
end

---Reads a variable for the last time.
---@param variable integer
---@return any
function Builder:take(variable)
  local held = self:read(variable)
  self:assign(variable, false)
  return held
end

---A branch that gives a value.
---@param test cudagrid.Value
---@param yes fun(): cudagrid.Value
---@param no fun(): cudagrid.Value
---@return cudagrid.Value
function Builder:choose(test, yes, no)
  local variable = self:declare(false)
  self:branch(test, function()
    self:assign(variable, yes())
  end, function()
    self:assign(variable, no())
  end)
  return self:take(variable)
end

---Starts a loop. Hoisted values go right before it, after all that they may
---use. Given the label `skip`, it jumps there unless `loop.ready` holds. The
---caller may give that condition its argument after the body has been built.
---@param changed integer[] The variables that it may assign to.
---@param skip? cudagrid.Value
---@return cudagrid.Loop
function Builder:open_loop(changed, skip)
  local loop =
    { before = self:pin("group"), region = self.region, carried = {} }
  loop.before.code = {}
  if skip then
    loop.ready = self:pin("copy", "bool")
    self:jump(skip, self:invert(loop.ready))
  end
  loop.head, loop.entry, loop.back =
    self:label(), self:effect("jump"), self:make("jump")
  loop.entry.label, loop.back.label = loop.head, loop.head
  loop.back.effect, loop.back.parallel = true, true
  self.code[#self.code + 1], self.region = loop.head, child(self.region)
  table.insert(self.loops, loop)
  for _, variable in ipairs(changed) do
    local held, phis = self:read(variable), { variable = variable }
    local function carry(leaves, lo, hi)
      phis[#phis + 1] = self:carry(loop, leaves[1], lo, hi)
      return phis[#phis]
    end
    if held then
      self:assign(variable, self.merge(variable, { held }, carry, true))
    end
    if phis[1] then table.insert(loop.carried, phis) end
  end
  return loop
end

---A value that a loop changes. Its second argument is that of the next trip.
---@param loop cudagrid.Loop
---@param initial cudagrid.Value
---@param lo? number
---@param hi? number
---@return cudagrid.Value
function Builder:carry(loop, initial, lo, hi)
  local phi = self:pin("phi", initial.type, { initial }, lo, hi)
  phi.jumps = { loop.entry, loop.back }
  return phi
end

---Ends a loop with the jump back, if that is reachable. If a variable no longer
---holds anything that its phis can carry to the next trip, gives that variable.
---@param loop cudagrid.Loop
---@return integer?
function Builder:close_loop(loop)
  table.remove(self.loops)
  if not self.region then return nil end
  self.code[#self.code + 1], self.region = loop.back, nil
  for _, phis in ipairs(loop.carried) do
    local variable, n = phis.variable, 0
    self.merge(variable, { self:read(variable) }, function(leaves)
      n = n + 1
      if phis[n] then phis[n].args[2] = leaves[1] end
      return leaves[1]
    end, true)
    if n ~= #phis then return variable end
  end
end

return Builder
