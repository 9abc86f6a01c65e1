-- Writes the statements that compute one element of a node. They only call the functions
-- that the operations run by themselves, and round each result to its dtype. So the
-- elements have the bits that they would have unfused.
local access = require "cudagrid.ops.fusion.access"
local code = require "cudagrid.ops.recipe.code"
local columns = require "cudagrid.ops.skeleton.columns"
local dtype = require "cudagrid.ops.recipe.dtype"
local fold = require "cudagrid.ops.skeleton.fold"
local formula = require "cudagrid.ops.recipe.formula"
local graph = require "cudagrid.ops.fusion.graph"
local kit = require "cudagrid.ops.skeleton.kit"
local passes = require "cudagrid.ops.skeleton.pass"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

---@class cudagrid.FusedSource
---@field tries? number If set, a node's quick function is tried first. The slots that share a test have one value here, which is below 1/2.
---@field tests? string[] If set, a `concat` may assume its main part, and then adds the tests for that here.
local Source = require "cudagrid.ops.fusion.source"

local LONG = 1024 -- In rows of this length, few warps have an element of an edge.

---Gives a node's element, and also gives it as it is before it is rounded. That comes from
---the method for the node's kind.
---@param node cudagrid.Stage
---@param a cudagrid.Access
---@return string, string
function Source:compute(node, a)
  local bound = access.bind(a, self.bindings)
  local key = table.concat(
    { node.place, tostring(self.raw), access.key(bound), self:slot_of(bound) },
    " "
  )
  local known, outer = self.known[key], self.order
  if known then
    access.same(bound, known.access)
    return known[1], known[2]
  end
  self.order = node.place
  local exact = self["compute_" .. node.rule.kind](self, node, a)
  self.order = node.place + 0.5
  local rounded = (self.raw or node.rule.is_exact) and exact
    or self:let(("cg.cast(%s, %q)"):format(exact, node.dtype))
  self.known[key], self.order = { rounded, exact, access = bound }, outer
  return rounded, exact
end

---@param node cudagrid.Stage
---@param input cudagrid.Input
---@param a cudagrid.Access An access to the node's result.
---@return string
function Source:input(node, input, a)
  if input.number then return self:number(input.number) end
  local b, from = assert(graph.follow(node, input, a, node.onto)), input.from
  if from and from.rule and (from.kernel or self.kernel) == self.kernel then
    return self:compute(from --[[@as cudagrid.Stage]], b) .. (input.part or "")
  end
  b = access.bind(b, self.bindings)
  if from then return self:load(from, b) .. (input.part or "") end
  return self:distance(b, "position") .. " + " .. self:number(b.offset)
end

---@param node cudagrid.Stage
---@param a cudagrid.Access
---@return string[]
function Source:inputs(node, a)
  local values = {}
  for i, input in ipairs(node.inputs) do
    values[i] = self:input(node, input, a)
  end
  return values
end

---@param node cudagrid.Stage
---@param a cudagrid.Access
---@return string
function Source:compute_map(node, a)
  local values = self:inputs(node, a)
  local usual = self:call(node.rule.f, unpack(values))
  if not (self.tries and node.rule.quick) then return self:let(usual) end
  local name, quick =
    self:next_name(), self:call(node.rule.quick, unpack(values))
  local try = self:say(("local %s, %s_is_sure = %s"):format(name, name, quick))
  local again = self:say(name .. " = " .. usual)
  try.order, again.unless = node.place + self.tries, name .. "_is_sure"
  again.order = try.order + 2 ^ -10
  return name
end
Source.compute_range = Source.compute_map

---@param node cudagrid.Stage
---@param a cudagrid.Access
---@return string
function Source:compute_take(node, a)
  local axis, raw = node.axes[1], self.raw
  self.raw = nil
  local index = self:input(node, node.inputs[2], a)
  self.raw, self.is_fixed = raw, true
  local site, extent = self:number(node.site), self:number(axis.extent)
  local picked = access.axis("picked", axis.extent)
  picked.text = self:let(self:call(node.rule.f, site, index, extent))
  self.bindings[axis] = access.add({ offset = 0 }, picked, 1)
  return self:input(node, node.inputs[1], a)
end

---@return string
function Source:compute_product()
  return "sums" .. self.slot
end

---Finds a part that is nearly all of a `concat`, as in a roll.
---@param kernel cudagrid.Group
---@param node cudagrid.Stage
---@param position cudagrid.Access
---@return integer?
local function main_part(kernel, node, position)
  local total = node.shape[node.rule.axis]
  local is_along_rows = access.stride(position, kernel.loops[#kernel.loops])
    ~= 0
  if
    access.has(position, "picked")
    or is_along_rows and formula.less(total, LONG)
  then
    return nil
  end
  for i, axis in ipairs(node.axes) do
    if formula.at_most(7 * total, 8 * axis.extent) then return i end
  end
end

---@param node cudagrid.Stage
---@param a cudagrid.Access
---@return string
function Source:compute_concat(node, a)
  local position = assert(graph.follow(node, node.inputs[#node.inputs], a))
  position = access.bind(position, self.bindings)
  local ends, tests = { [0] = -1 * position.offset }, self.tests
  for i, axis in ipairs(node.axes) do
    ends[i] = ends[i - 1] + axis.extent
  end
  local index = dtype.index(node.shape[node.rule.axis])
  local distance = ("cg.%s(%s)"):format(
    index,
    (self:distance(position, "position"))
  )
  local function is_within(i) -- The element lies in one of the parts up to this.
    return i < #node.axes and distance .. " < " .. self:number(ends[i])
      or "true"
  end
  local function part(i, guarded)
    local within = access.bind(position, {})
    within.offset, within.guarded, within.assumed =
      -1 * ends[i - 1], guarded, true
    self.bindings[node.axes[i]] = within
    local value = self:input(node, node.inputs[i], a)
    return self.raw and value or ("cg.cast(%s, %q)"):format(value, node.dtype)
  end
  local main = tests and main_part(self.kernel, node, position)
  if tests and main then
    tests[#tests + 1] = is_within(main)
    tests[#tests + 1] = main > 1 and ("not (%s)"):format(is_within(main - 1))
      or nil
    return self:let(part(main, position.guarded))
  end
  local result, outer = self:let "nil", self.known
  self.tests, self.is_fixed = nil, true
  for i in ipairs(node.axes) do
    self:say((i == 1 and "if " or "elseif ") .. is_within(i) .. " then")
    self.known = setmetatable({}, { __index = outer })
    self:say(result .. " = " .. part(i, true))
  end
  self:say "end"
  self.known, self.tests = outer, tests
  return result
end

---@alias cudagrid.Share { position: string, operands: string }[][] A thread's elements of one row, by vectors.

---Folds a thread's share of a row into a state.
---@param node cudagrid.Stage
---@param r cudagrid.Reducer
---@param share cudagrid.Share
---@param surveyed? string What the reducer's survey has found.
---@return string
function Source:fold_share(node, r, share, surveyed)
  local combine, states = self:call(r.follow or r.combine, "%s", "%s"), {}
  local found = not surveyed and ""
    or (r.survey.results[2] and "%s.x, %s.y, " or "%s, "):format(
      surveyed,
      surveyed
    )
  for d, vector in ipairs(share) do
    local leaves = {}
    for k, element in ipairs(vector) do
      leaves[k] = self:call(r.read, element.position, found .. element.operands)
    end
    states[d] = self:let(Source.tree(leaves, combine))
    if node.folds then
      local masked = code.bind(fold.masked, r.start)
      states[d] = self:call(masked, ("own[%d]"):format(d), states[d])
    end
  end
  return self:let(
    combine:format(self:call(r.start), Source.tree(states, combine))
  )
end

---Gives the result for each of a thread's rows. It pools the states if lanes share a row.
---@param node cudagrid.Stage
---@param r cudagrid.Reducer
---@param shares cudagrid.Share[]
---@return string[]
function Source:fold(node, r, shares)
  local found, states = r.survey and self:fold(node, r.survey, shares) or {}, {}
  for k, share in ipairs(shares) do
    states[k] = self:fold_share(node, r, share, found[k])
  end
  if node.folds and self.kernel.across then
    local list = "{" .. table.concat(states, ", ") .. "}"
    local pooled = self:let(self:call(columns.pool(r), "SIDE", list))
    for k in ipairs(states) do
      states[k] = ("%s[%d]"):format(pooled, k)
    end
  elseif node.folds then
    states[1] = self:call(passes.pool(r), "LEAST, MOST, lanes", states[1])
  end
  local length = node.folds and "length" or self:number(node.length)
  for k, state in ipairs(states) do
    states[k] = self:let(self:call(r.finish or kit.same, state, length))
  end
  return states
end

---@param node cudagrid.Stage
---@param a cudagrid.Access
---@param position string
---@return { position: string, operands: string }
function Source:element(node, a, position)
  return {
    position = position,
    operands = table.concat(self:inputs(node, a), ", "),
  }
end

---Gives a thread's shares of a fold that lanes hold. The slots of a vector lie along one
---row, or else across several columns.
---@param node cudagrid.Stage
---@param a cudagrid.Access
---@return cudagrid.Share[]
function Source:shares(node, a)
  local across, slot, shares = self.kernel.across, self.slot, {}
  local count = across and access.stride(a, across) == 0 and 1 or #self.slots[1]
  for d, slots in ipairs(self.slots) do
    for k = 1, count do
      local row, along = across and k or 1, across and 1 or k
      shares[row] = shares[row] or {}
      shares[row][d], self.slot = shares[row][d] or {}, slots[k]
      shares[row][d][along] =
        self:element(node, a, ("columns[%d][1] + %d"):format(d, along - 2))
    end
  end
  self.slot = slot
  return shares
end

---A fold is computed here if a thread unrolls it, or if the lanes of a row hold it.
---@param node cudagrid.Stage
---@param a cudagrid.Access
---@return string
function Source:compute_fold(node, a)
  local r, vector = assert(node.rule.reducer), {}
  if node.folds then -- All of a thread's columns are folded together.
    local results = self.known[node] or self:fold(node, r, self:shares(node, a))
    self.known[node] = results
    return results[results[2] and tonumber(self.slot:match("(%d+)]$")) or 1]
  end
  for k = 1, node.length do
    if node.axes[1] then self.bindings[node.axes[1]] = { offset = k - 1 } end
    vector[k] = self:element(node, a, self:number(k - 1))
  end
  return self:fold(node, r, { { vector } })[1]
end
