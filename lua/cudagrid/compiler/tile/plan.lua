-- Looks over a typed program with tiles before it is lowered. It finds the tiles that go
-- to shared memory and how long they stay, the pattern of the threads, and the loops
-- whose loads can start ahead of time. It adds the nodes that those loops need.
local errors = require "cudagrid.compiler.errors"
local layout = require "cudagrid.compiler.tile.layout"
local pattern = require "cudagrid.compiler.tile.pattern"
local set_of = require "cudagrid.compiler.set"
local types = require "cudagrid.compiler.types"
local uniform = require "cudagrid.compiler.tile.uniform"

local find = types.find

---@class cudagrid.TilePlan
---@field signature cudagrid.Signature
---@field nodes cudagrid.Node[] All nodes, in the order of their positions.
---@field first table<cudagrid.Node, integer> The position of each node,
---@field last table<cudagrid.Node, integer> and of the last one within it.
---@field block table<cudagrid.Node, cudagrid.Node[]> The list that has each node.
---@field parent table<cudagrid.Node, cudagrid.Node> The branch, loop or map around each node.
---@field uses table<cudagrid.Node, cudagrid.Node[]> The nodes that take each tile.
---@field buffered table<cudagrid.Node, number> The tiles in buffers, and the last position that reads each.
---@field in_cells table<cudagrid.Node, true> The tiles that are needed as cells.
---@field held cudagrid.Type[] Their types.
---@field products cudagrid.Node[]
---@field divided table<cudagrid.Node, true> The nodes at which a check could end some threads only.
---@field pipelines table<cudagrid.Node, cudagrid.Pipeline> The pipeline of each load or product that has one.
---@field style "wgmma"|"mma"|"plain"|"rows"
---@field threads number[] The pattern; see layout.lua.
local Plan = {}
Plan.__index = Plan

---@class cudagrid.Pipeline
---@field loop cudagrid.Node
---@field loads cudagrid.Node[]
---@field indices cudagrid.Node[] The nodes of the loop from which the loads' places come.
---@field running cudagrid.Node[] The products that may still run when a trip ends.
---@field slot cudagrid.Slot It holds the stage of the present trip.

local LOOPS = set_of "for loop"
local WRITES = set_of "store store_vector atomic tile_store"

-- These give the same value whenever they are given the same arguments.
local REPEATABLE =
  set_of [[operation convert cast whole rounded compare not wide scalar
  row dimension register index table read get]]

---@param block? cudagrid.Node[]
---@param parent? cudagrid.Node
function Plan:walk(block, parent)
  for _, node in ipairs(block or {}) do
    table.insert(self.nodes, node)
    self.first[node], self.block[node], self.parent[node] =
      #self.nodes, block, parent
    if node.counter then self.first[node.counter] = #self.nodes end
    if node.type and node.type.kind == "tile" then self.uses[node] = {} end
    if node.op == "tile_product" then table.insert(self.products, node) end
    for _, arg in ipairs(node.args) do
      if self.uses[arg] then table.insert(self.uses[arg], node) end
    end
    for _, part in ipairs { "head", "body", "yes", "no" } do
      self:walk(node[part], node)
    end
    self.last[node] = #self.nodes
  end
end

---@param node cudagrid.Node
---@param outer cudagrid.Node
---@return boolean
function Plan:is_within(node, outer)
  local position = self.first[node] or 0
  return self.first[outer] < position and position <= self.last[outer]
end

---The first position that can run after a node: its own, or that of a loop around it.
---@param node cudagrid.Node
---@return integer
function Plan:earliest_after(node)
  local position = self.first[node]
  while node do
    position, node =
      LOOPS[node.op] and self.first[node] or position, self.parent[node]
  end
  return position
end

---Decides whether a tile is held in a buffer, as cells, or both.
---@param node cudagrid.Node
function Plan:place(node)
  local last = 0
  for _, use in ipairs(self.uses[node]) do
    local is_product = use.op == "tile_product"
    local is_read = use.op == "tile_transpose"
      or is_product and (use.args[1] == node or use.args[2] == node)
    if not is_read or use.args[3] == node then self.in_cells[node] = true end
    if is_read then
      last = math.max(last, self.first[use], self.buffered[use] or 0)
      while use and not self:is_within(node, use) do -- A loop reads it on every trip.
        if LOOPS[use.op] then last = math.max(last, self.last[use]) end
        use = self.parent[use]
      end
    end
  end
  if node.op == "tile_transpose" or node.op == "tile_load" and last > 0 then
    self.buffered[node] = math.max(last, self.first[node])
  else
    self.in_cells[node] = true
  end
  if self.in_cells[node] then table.insert(self.held, node.type) end
end

---@param product cudagrid.Node
---@return boolean?
function Plan:uses_warpgroups(product)
  local mma = self.style == "wgmma" and pattern.mma(product, self.signature.sm)
  return pattern.suits_warpgroups(product, mma or nil)
end

---Whether a tile's buffer should hold its transpose; nil if it makes no difference. Plain
---arithmetic wants a row of the buffer for each term of the sum: vectors of terms would put
---the operands of its instructions in the same banks of registers, and cost it a sixth.
---@param node cudagrid.Node
---@return boolean?
function Plan:turns(node)
  local use = self.style == "plain" and self.uses[node][1] or {}
  if use.op == "tile_product" then return use.args[1] == node end
  if use.op == "tile_transpose" and self:turns(use) ~= nil then
    return not self:turns(use)
  end
end

---Adds to `needed` the nodes of a loop that a node is computed from. Gives false if they
---cannot run a few trips early.
---@param node cudagrid.Node
---@param loop cudagrid.Node
---@param needed table<cudagrid.Node, true>
---@return boolean
function Plan:can_precede(node, loop, needed)
  for _, arg in ipairs(node.args) do
    if self:is_within(arg, loop) and not needed[arg] then
      local changes = arg.op == "table" and find(arg.type).mutable
      for _, slot in ipairs(arg.slot and loop.assigned or {}) do
        changes = changes or find(slot) == find(arg.slot)
      end
      local is_local = arg.op == "get" and arg.slot.temporary
      for i = self.first[loop], arg.op == "get" and self.last[loop] or 0 do
        is_local = is_local
          or self.nodes[i].op == "set" and self.nodes[i].slot == arg.slot
      end
      if
        changes
        or is_local
        or not REPEATABLE[arg.op]
        or not self:can_precede(arg, loop, needed)
      then
        return false
      end
      needed[arg] = true
    end
  end
  return true
end

---Whether a factor stays in its buffer during the next trip of a loop: it was put there
---before the loop, or it has a ring of buffers.
---@param factor cudagrid.Node
---@param loop cudagrid.Node
---@return boolean
function Plan:outlasts_trip(factor, loop)
  if not self.buffered[factor] then return false end
  if not self:is_within(factor, loop) or self.pipelines[factor] then
    return true
  end
  return factor.op == "tile_transpose"
    and self:outlasts_trip(factor.args[1], loop)
end

---Whether a product's only effect in its loop is to add to a variable that nothing else
---there touches. It may then run on into the next trip.
---@param product cudagrid.Node
---@param loop cudagrid.Node
---@return boolean
function Plan:only_accumulates(product, loop)
  local sum, uses, touches = product.args[3], self.uses[product], 0
  for i = self.first[loop], self.last[loop] do
    local slot = self.nodes[i].slot
    if slot and slot == sum.slot then touches = touches + 1 end
  end
  return self.parent[product] == loop
    and self.parent[sum] == loop
    and sum.op == "get"
    and touches == 2
    and #self.uses[sum] == 1
    and #uses == 1
    and uses[1].op == "set"
    and uses[1].slot == sum.slot
    and self.parent[uses[1]] == loop
    and self:outlasts_trip(product.args[1], loop)
    and self:outlasts_trip(product.args[2], loop)
    and self:uses_warpgroups(product) == true
end

---Puts a new node into the program, before another or after it.
---@param op string
---@param beside cudagrid.Node
---@param after 0|1
---@param pipeline? cudagrid.Pipeline
function Plan:insert(op, beside, after, pipeline)
  local block = self.block[beside]
  for i, node in ipairs(block) do
    if node == beside then
      local new = { op = op, at = node.at, site = node.site, args = {} }
      new.pipeline, new.beside = pipeline, beside
      return table.insert(block, i + after, new)
    end
  end
end

---A loop's loads may start early if it runs to its end, writes no array that they might
---read, and computes their places from its counter alone.
---@param loop cudagrid.Node
function Plan:pipeline(loop)
  local limit, loads, needed, products = loop.args[2].type, {}, {}, {}
  if
    loop.counter.type.kind ~= "integer"
    or limit.kind ~= "integer"
    or limit == types.u64
  then
    return
  end
  for i = self.first[loop] + 1, self.last[loop] do
    local node = self.nodes[i]
    local target = WRITES[node.op]
      and node.args[node.op == "tile_store" and 2 or 1]
    local leaves = node.op == "jump" and not self:is_within(node.label, loop)
    -- A jump at the top of the body would pass over the end of the trip.
    local skips = node.op == "label"
      and self.parent[node] == loop
      and not node.type
    if leaves or skips or target and target.type.space == "global" then
      return
    end
    if node.op == "tile_product" then products[#products + 1] = node end
    local is_early = node.op == "tile_load"
      and self.buffered[node]
      and self.parent[node] == loop
      and node.args[1].type.space == "global"
      and self:can_precede(node, loop, setmetatable({}, { __index = needed }))
    if is_early and self:can_precede(node, loop, needed) then
      loads[#loads + 1] = node
    end
  end
  if not loads[1] then return end
  local slot = { name = "the stage", type = types.int }
  local pipeline = {
    loop = loop,
    loads = loads,
    indices = {},
    running = products,
    slot = slot,
  }
  for _, node in ipairs(loop.body) do
    pipeline.indices[#pipeline.indices + 1] = needed[node] and node or nil
  end
  for _, node in ipairs(loads) do
    self.pipelines[node] = pipeline
  end
  for _, product in ipairs(products) do
    if not self:only_accumulates(product, loop) then pipeline.running = {} end
  end
  for _, product in ipairs(pipeline.running) do
    self.pipelines[product] = pipeline
  end
  table.insert(loop.assigned, slot)
  local top, bottom = loop.body[1], loop.body[#loop.body]
  self:insert("tile_prime", loop, 0, pipeline)
  self:insert("tile_drain", loop, 1, pipeline)
  self:insert("tile_advance", top, 0, pipeline)
  self:insert("tile_land", bottom, 1, pipeline)
end

---@param program cudagrid.Program
---@param signature cudagrid.Signature
---@param at cudagrid.Token
---@return cudagrid.TilePlan
local function plan(program, signature, at)
  local block = assert(signature.block)
  local threads, bits = block[1] * block[2] * block[3], layout.LANE_BITS
  while 2 ^ bits < threads do
    bits = bits + 1
  end
  if 2 ^ bits ~= threads then
    local text =
      "a kernel with tiles needs a block of 32, 64, 128, 256, 512 or 1024 threads, got %d"
    errors.refuse(at, text, threads)
  end
  -- stylua: ignore
  local self = setmetatable({
    signature = signature, nodes = {}, first = {}, last = {}, block = {}, parent = {},
    uses = {}, buffered = {}, in_cells = {}, held = {}, products = {}, pipelines = {},
  }, Plan)
  self:walk(program.body)
  self.divided = uniform(self)
  for i = #self.nodes, 1, -1 do
    if self.uses[self.nodes[i]] then self:place(self.nodes[i]) end
  end
  self.style, self.threads = pattern.choose(self, signature, bits)
  for _, product in ipairs(self.products) do
    if self:uses_warpgroups(product) then
      self:insert("tile_await", product, 1)
    end
  end
  local is_past = false
  for _, node in ipairs(self.nodes) do
    if node.op == "for" then self:pipeline(node) end
    local is_common = not self.parent[node] and not self.divided[node]
    if node.op == "shared" and is_past and is_common then
      node.op = "tile_shared"
    end
    is_past = is_past or node.op == "tile_product"
  end
  return self
end

return plan
