-- Jumps, branches and loops, and the caller's variables across them.

---@class cudagrid.Builder
local Builder = require "cudagrid.compiler.ir.builder"

local child, ancestor = Builder.child, Builder.ancestor

---Makes one value of a leaf's, which lie from `lo` to `hi` whatever happens.
---@alias cudagrid.Combine fun(leaves: cudagrid.Value[], lo: number?, hi: number?): cudagrid.Value

---Joins what a variable holds on several paths, or for a loop on all its trips.
---@alias cudagrid.Merge fun(variable: integer, held: any[], combine: cudagrid.Combine, carried: boolean?): any

---@class cudagrid.Edge
---@field jump cudagrid.Value
---@field region cudagrid.Region
---@field variables any[]

---@class cudagrid.Loop
---@field before cudagrid.Value A group, for what rises out of the loop.
---@field region cudagrid.Region Of that.
---@field entry cudagrid.Value The jumps to its head...
---@field back cudagrid.Value
---@field head cudagrid.Value
---@field ready? cudagrid.Value
---@field phis table<integer, cudagrid.Value[]> Of each variable that it carries.

-- Branches with no more work than this, none of it slow, become selects.
local MOST_SPECULATED = 10
local SLOW = { div = true, rem = true, sqrt = true, rcp = true }

---@param list any[]
---@return any[]
local function copy(list)
  local same = {}
  for i = 1, #list do
    same[i] = list[i]
  end
  return same
end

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
  local edge = { jump = jump, region = here, variables = copy(self.variables) }
  table.insert(label.edges, edge)
  self.region = nil
  if not test then return end
  self.region = child(here)
  self:learn(test, true)
  edge.region, self.region = self.region, child(here)
  self:learn(test, false)
end

---@param edges { variables: any[] }[]
---@param combine cudagrid.Combine
function Builder:join(edges, combine)
  local variables, count = {}, 0
  for _, edge in ipairs(edges) do
    count = math.max(count, #edge.variables)
  end
  for variable = 1, count do
    local first = edges[1].variables[variable] or false
    local held, same, everywhere = { first }, true, first
    for i = 2, #edges do
      held[i] = edges[i].variables[variable]
      same, everywhere = same and held[i] == first, everywhere and held[i]
    end
    variables[variable] = same and first
      or everywhere and self.merge(variable, held, combine)
      or false
  end
  self.variables = variables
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

---Takes a branch's own jumps and label out, if all else may run on both paths.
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

---Gives the variable's index.
---@param value any
---@return integer
function Builder:declare(value)
  self.declared = (self.declared or 0) + 1
  self:assign(self.declared, value)
  return self.declared
end

---@param variable integer
---@param value any
function Builder:assign(variable, value)
  local variables = self.variables
  for i = #variables + 1, variable - 1 do
    variables[i] = false
  end
  variables[variable] = value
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
  local value = self.variables[variable]
  self.variables[variable] = false
  return value
end

---What rises out of a loop goes right before it, after all else that it may use.
---Given `skip`, the loop is only entered if its `ready` holds, a condition that
---can wait for its argument until the body has been built.
---@param changes fun(variable: integer): boolean
---@param skip? cudagrid.Value
---@return cudagrid.Loop
function Builder:open_loop(changes, skip)
  local loop = { before = self:pin("group"), region = self.region, phis = {} }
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
  for variable, held in ipairs(self.variables) do
    if held and changes(variable) then
      local phis = {}
      self.variables[variable] = self.merge(
        variable,
        { held },
        function(leaves, lo, hi)
          phis[#phis + 1] = self:carry(loop, leaves[1], lo, hi)
          return phis[#phis]
        end,
        true
      )
      loop.phis[variable] = phis
    end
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

---Goes round again, if anything arrives. Gives a variable that cannot.
---@param loop cudagrid.Loop
---@return integer?
function Builder:close_loop(loop)
  table.remove(self.loops)
  if not self.region then return nil end
  self.code[#self.code + 1], self.region = loop.back, nil
  for variable = 1, #self.variables do
    local phis, n = loop.phis[variable], 0
    if phis and phis[1] then
      self.merge(variable, { self.variables[variable] }, function(leaves)
        n = n + 1
        if phis[n] then phis[n].args[2] = leaves[1] end
        return leaves[1]
      end, true)
      if n ~= #phis then return variable end
    end
  end
end

return Builder
