-- Counting elements into bins of one width.
local code = require "cudagrid.ops.code"
local copy = require "cudagrid.ops.copy"
local core = require "cudagrid.core"
local kit = require "cudagrid.ops.kit"
local view = require "cudagrid.ops.view"

local cg, BLOCK = core.public, code.BLOCK
local histogram = {}

local MOST_SHARED = 4096 -- bins that a block counts by itself first
local DEPTH, SHARE = 8, 256 -- elements for a thread, at once and in all

---@param SHARED boolean
---@param size integer
---@param a cudagrid.Array
---@param edges cudagrid.Array
---@param counts cudagrid.Array
local function kernel(SHARED, size, a, edges, counts)
  local bins, count, id = #counts, kit.count(size), cg.thread_idx.x
  local tally = SHARED and cg.shared(MOST_SHARED, "i32") or counts
  local low, high = edges[1], edges[bins + 1]
  local scale = bins / (high - low)
  local function add(x)
    if not (x >= low and x <= high) then return end
    local bin = math.max(math.min(cg.i32((x - low) * scale), bins - 1), 0) + 1
    -- The edges have the last word, whatever the rounding.
    while x < edges[bin] do
      bin = bin - 1
    end
    while bin < bins and x >= edges[bin + 1] do
      bin = bin + 1
    end
    cg.atomic_add(tally, bin, 1)
  end
  for bin = id + 1, SHARED and bins or 0, BLOCK do
    tally[bin] = 0
  end
  cg.barrier()
  local start = SHARE * BLOCK * cg.block_idx.x
  for first = start + id, math.min(start + SHARE * BLOCK, count) - 1, DEPTH * BLOCK do
    local function load(d)
      local n = math.min(first + d * BLOCK, kit.count(size - 1))
      return cg.f64(a:get(kit.unravel(n, a.shape, a.rank)))
    end
    for d, x in ipairs { kit.span(0, DEPTH - 1, load) } do
      if first + (d - 1) * BLOCK < count then add(x) end
    end
  end
  cg.barrier()
  for bin = id + 1, SHARED and bins or 0, BLOCK do
    if tally[bin] > 0 then cg.atomic_add(counts, bin, tally[bin]) end
  end
end

---@param plan cudagrid.Recipe
function histogram.count(plan)
  local a, edges = plan:array(1), plan:array(2)
  local bins, size = edges.shape[1] - 1, view.size(a.shape)
  local counts = copy.clear(plan, plan:give(plan:new({ bins }, "i64")))
  a = view.merge({ a }, view.by_stride(a, view.axes(#a.shape)))[1]
  local threads = BLOCK * math.ceil(size / (SHARE * BLOCK))
  plan:launch(
    code.bind(kernel, bins <= MOST_SHARED),
    threads,
    size,
    a,
    edges,
    counts
  )
end

return histogram
