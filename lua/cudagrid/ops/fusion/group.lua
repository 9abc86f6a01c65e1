-- A group is the nodes that one kernel computes. This file keeps a group's axes and its
-- tally of reads and arguments, and place.lua chooses its nodes.
local abi = require "cudagrid.abi"
local access = require "cudagrid.ops.fusion.access"
local columns = require "cudagrid.ops.skeleton.columns"
local cost = require "cudagrid.ops.fusion.cost"
local formula = require "cudagrid.ops.recipe.formula"
local graph = require "cudagrid.ops.fusion.graph"
local rows = require "cudagrid.ops.skeleton.rows"
local view = require "cudagrid.ops.recipe.view"

---A kernel needs a node's result by some access.
---@class cudagrid.Use
---@field kernel cudagrid.Group
---@field access cudagrid.Access

---@class cudagrid.Group
---@field index integer The kernel with the highest runs first.
---@field axes cudagrid.Axis[] Those of the results that it was made for.
---@field folded cudagrid.Axis[] The further axes that it folds.
---@field loops cudagrid.Axis[] Both of those, without the unrolled axis.
---@field unrolled? cudagrid.Axis A thread computes the results all along this axis.
---@field row? cudagrid.Axis The axis along which it holds rows, or could.
---@field holds? boolean It holds rows, and so runs on skeleton/rows.lua or skeleton/columns.lua.
---@field across? cudagrid.Axis If set, its rows are columns that lie side by side along this axis.
---@field product? cudagrid.Stage The product whose own kernel it is. Its other nodes are that kernel's ending.
---@field sinks { node: cudagrid.Stage, access: cudagrid.Access }[] The results that it stores.
---@field held { node: cudagrid.Stage, access: cudagrid.Access }[] The folds along `folded`, latest first.
---@field first cudagrid.Stage The node that it was made for.
---@field nodes cudagrid.Stage[] All those that it computes, latest first.
---@field reads table<string, true> Its accesses to arrays and to nodes, by their keys.
---@field arguments number An estimate, which counts each use of a node as an array.
---@field room number The most arguments that it should have.
---@field copies integer How often its function computes some node.
---@field spread number How many of the copies it computes all along its rows, as `spread_of` counts them.
---@field work integer The instructions of its function.
local Group = {}
Group.__index = Group

---What adding a node to a kernel would change.
---@class cudagrid.Change
---@field node cudagrid.Stage
---@field accesses cudagrid.Access[] Those for which the kernel would compute it.
---@field onto? table<cudagrid.Axis, cudagrid.Axis> The kernel's axis for each that the node folds.
---@field reads table[] The new accesses to arrays and to nodes.
---@field arguments number
---@field copies integer

-- A kernel's function has at most so many copies of nodes, and those of all the elements
-- that a lane of a row holds add up to at most MOST_HELD. Compiling takes time for each.
local MOST_COPIES, MOST_HELD = 256, 1024
local RUN = 8 -- The ending of a product usually computes up to so many elements together.
local OWN_ARGUMENTS = 10 -- A skeleton takes at most so many for itself.

---Makes the kernel that stores a node.
---@param node cudagrid.Stage
---@param index integer
---@param share number The part of its room for arguments that the kernel may use.
---@return cudagrid.Group
function Group.new(node, index, share)
  local self = setmetatable({ index = index, first = node }, Group)
  self.axes, self.folded, self.loops = {}, {}, {}
  self.sinks, self.held, self.nodes, self.reads = {}, {}, {}, {}
  self.arguments, self.copies, self.spread, self.work = 0, 0, 0, 0
  local has_survey = node.folds and node.rule.reducer.survey
  local narrow = not has_survey and node.narrow or nil
  for i, n in ipairs(node.extents) do
    self.axes[i] = access.axis("loop", n)
    if narrow and formula.equal(n, narrow) then self.unrolled = self.axes[i] end
  end
  for i, axis in ipairs(node.folds and node.axes or {}) do
    self.folded[i] = access.axis("loop", axis.extent)
  end
  for _, axis in ipairs(view.concat(self.axes, self.folded)) do
    if axis == self.unrolled then
      axis.kind, axis.extent = "unrolled", narrow
    else
      table.insert(self.loops, axis)
    end
  end
  if not self.unrolled and (node.row or node.column or not node.folds) then
    self.row = self.loops[#self.loops]
    if node.column then
      self.holds, self.across = true, self.axes[#self.axes]
    end
  end
  local by_bytes = 4000 / self:argument_bytes()
  self.room = share * (math.min(abi.MAX_ARGUMENTS, by_bytes) - OWN_ARGUMENTS)
  self:add(assert(self:try_whole(node)), true)
  return self
end

---Gives the most bytes that one argument takes, of the 4 KiB that a launch has for all.
---An array is its address, and an extent and a stride for each axis. A skeleton may add
---one axis.
---@return integer
function Group:argument_bytes()
  return 8 + 16 * (#self.loops + 1)
end

---Whether the kernel only computes its results one by one, as skeleton/map.lua does.
---@return boolean
function Group:is_plain()
  return not (self.holds or self.folded[1] or self.unrolled or self.product)
end

---Finds the reads that the kernel needs to compute a node for some accesses. Gives nil if
---one cannot be expressed.
---@param node cudagrid.Stage
---@param accesses cudagrid.Access[]
---@param onto? table<cudagrid.Axis, cudagrid.Axis>
---@return cudagrid.Change?
function Group:try(node, accesses, onto)
  local change = { node = node, accesses = accesses, onto = onto, reads = {} }
  local arguments, copies, times = 0, 0, not node.folds and node.length or 1
  -- A concat's branches make it much longer than other nodes.
  if node.rule.kind == "concat" then times = #node.inputs end
  for _, input in ipairs(node.inputs) do
    local from = input.from
    if not from then arguments = arguments + 1 end
    for _, a in ipairs(input.number and {} or accesses) do
      local b = graph.follow(node, input, a, onto)
      if not b then return nil end
      b.scope = graph.is_indexed(node, input) and b or a.scope
      local key = from
        and table.concat(
          { graph.name(from), access.key(b), tostring(b.scope) },
          ":"
        )
      if key and not (self.reads[key] or change.reads[key]) then
        change.reads[key], arguments = true, arguments + access.copies(b)
        table.insert(change.reads, { key = key, from = from, access = b })
      end
    end
  end
  for _, a in ipairs(accesses) do
    copies = copies + times * access.copies(a)
  end
  change.arguments, change.copies = arguments, copies
  return change
end

---Tries a node that has the axes of the one that the kernel was made for.
---@param node cudagrid.Stage
---@return cudagrid.Change?
function Group:try_whole(node)
  local onto = {}
  for i, axis in ipairs(node.axes) do
    onto[axis] = self.folded[i]
  end
  return self:try(node, { access.dense(self.axes) }, node.folds and onto or nil)
end

---Counts a change's copies. One that is the same for all of a thread's columns is computed
---only once for them, and so counts for less.
---@param change cudagrid.Change
---@return number
function Group:spread_of(change)
  local is_shared = self.across
    and access.stride(change.accesses[1], self.across) == 0
  return change.copies / (is_shared and columns.WIDTH or 1)
end

---@param change cudagrid.Change
---@param length? cudagrid.Size The length of the rows that the kernel is to hold.
---@param gains? boolean The kernel is to gain an axis for those rows.
---@return boolean
function Group:fits(change, length, gains)
  local slots = (self.product or change.node.factors) and RUN or 1 ---@type integer?
  length = length or self.holds and self.row.extent or nil
  if length and (self.across or gains and change.node.column) then
    slots = columns.slots(self.first.size, length)
  elseif length then
    slots = rows.slots(length)
  end
  if not slots or self.arguments + change.arguments > self.room then
    return false
  end
  local spread = (gains and 0 or self.spread) + self:spread_of(change)
  return self.copies + change.copies <= MOST_COPIES
    and spread <= MOST_HELD / slots
end

---Adds a node. One that folds or is stored has only one access.
---@param change cudagrid.Change
---@param is_stored? boolean
function Group:add(change, is_stored)
  local node, a = change.node, change.accesses[1]
  table.insert(self.nodes, node)
  self.arguments = self.arguments + change.arguments
  self.copies = self.copies + change.copies
  self.spread = self.spread + self:spread_of(change)
  self.work = self.work + change.copies * cost.work(node)
  for _, read in ipairs(change.reads) do
    self.reads[read.key] = true
    if read.from.rule then
      table.insert(read.from.uses, { kernel = self, access = read.access })
    end
  end
  node.onto = change.onto
  if node.factors then
    self.product, self.row = node, nil
  end
  if node.folds then table.insert(self.held, { node = node, access = a }) end
  if not is_stored then return end
  node.kernel = self
  table.insert(self.sinks, { node = node, access = a })
  local fields = node.folds and #node.rule.reducer.dtypes or 1
  self.arguments = self.arguments + fields * access.copies(a)
end

return Group
