-- Decides whether a result that several places need is stored, or computed again at each
-- of them. Costs are counted in instructions, of which a large GPU runs about seven in
-- the time that its memory takes to move a byte.
local access = require "cudagrid.ops.fusion.access"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local view = require "cudagrid.ops.recipe.view"

local BYTE = 7
local LAUNCH = 2 ^ 26
local LOAD = 3 -- A load that hits the cache costs this, with its address.
local SPARE = 8 -- A kernel that waits for memory runs so many more for free.

-- No array has this many elements. Below it, no cost passes the limit of a formula.
local VAST = 2 ^ 38
local MOST_WORK = 2 ^ 12

local cost = {}

---Gives the instructions that a node itself takes for one element.
---@param node cudagrid.Stage
---@return integer
function cost.work(node)
  local weight = node.rule.weight or 1
  return node.dtype == "f64" and weight > 4 and 3 * weight or weight
end

---Adds up the instructions for one element of a node, and the bytes that it reads, as far
---back as results that are sure to be stored.
---@param node cudagrid.Stage
---@param seen table
---@return number work, number bytes
local function measure(node, seen)
  local work, bytes = cost.work(node), 0
  for _, input in ipairs(node.inputs) do
    local from = input.from
    if from and not seen[from] then
      local more, read = LOAD, dtype.size[from.dtype]
      if from.rule and not (from.wanted or from.folds or from.factors) then
        more, read = measure(from --[[@as cudagrid.Stage]], seen)
      end
      seen[from], work = true, work + more
      bytes = bytes + (input.repeats and 0 or read)
    end
  end
  local times = node.length or 1
  return work * times, bytes * times
end

---Counts the times that a kernel computes elements for one use. It does so for each place
---along its loops, even where the element is the same. But the lanes of a row compute
---little twice, nor do the columns that share a fold. And a part of a `concat` is only
---computed where it lies.
---@param node cudagrid.Stage
---@param use cudagrid.Use
---@return cudagrid.Size? count It is nil if no element is computed twice.
local function evaluations(node, use)
  local kernel, count, repeats = use.kernel, 1, false
  local is_held = node.row
    and kernel.across
    and access.stride(use.access, kernel.row) == 0
  for _, axis in ipairs(kernel.loops) do
    local is_shared = axis == kernel.row and (kernel.holds or node.row ~= nil)
      or axis == kernel.across and is_held
    local moves = access.stride(use.access, axis) ~= 0
    repeats = repeats or not (moves or is_shared)
    count = count * ((moves or not is_shared) and axis.extent or 1)
  end
  repeats = repeats and not access.has(use.access, "part")
  if repeats or access.has(use.access, "picked") then
    return count * access.copies(use.access)
  end
end

---Whether storing a node costs less than computing it for each use. Storing one that
---`spreads` a fold's results adds no launch, since the fold needs a kernel anyway. It does
---add one if a kernel that holds columns uses the node, as that may take in the fold too.
---@param node cudagrid.Stage
---@return boolean
function cost.prefers_storing(node)
  local total, kernels, count = 0, {}, 0
  local launch = node.spreads and 0 or LAUNCH
  for _, use in ipairs(node.uses) do
    total = total + (evaluations(node, use) or node.size)
    count = count + (kernels[use.kernel] and 0 or 1)
    kernels[use.kernel] = true
    if use.kernel.across then launch = LAUNCH end
  end
  if total == node.size then return false end
  if node.ends_fold and view.is_small(node.shape) then return true end
  local work, bytes = measure(node, {})
  local excess = math.min(math.max(work - SPARE, 0), MOST_WORK)
  local reread = math.min((count - 1) * bytes * BYTE, MOST_WORK)
  if excess + reread == 0 or formula.less(VAST, node.size) then return false end
  if formula.less(VAST, total) then return true end
  local storing = (1 + count) * dtype.size[node.dtype] * BYTE
  return formula.less(
    launch + node.size * (storing + excess),
    total * excess + node.size * reread
  )
end

return cost
