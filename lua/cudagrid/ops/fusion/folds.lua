-- Prepares the kernels that run on skeleton/reduce.lua: their reducer, and the direction
-- in which they fold.
local access = require "cudagrid.ops.fusion.access"
local code = require "cudagrid.ops.recipe.code"
local kit = require "cudagrid.ops.skeleton.kit"
local tuple = require "cudagrid.ops.skeleton.tuple"
local view = require "cudagrid.ops.recipe.view"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

-- A reduction that does more than this for an element is no longer tuned as its reducer
-- is by itself.
local LIGHT = 12

local folds = {}

---Calls a reducer's `read` with what `compute` makes of the operands.
---@param read function
---@param compute function
---@param FOUND integer How many of the operands are what a survey has found.
---@param position integer
---@return any
local function computed(read, compute, FOUND, position, ...)
  local x, y = kit.first(FOUND, ...)
  if FOUND == 0 then return read(position, compute(...)) end
  if FOUND == 1 then return read(position, x, compute(select(2, ...))) end
  return read(position, x, y, compute(select(3, ...)))
end

---@param r cudagrid.Reducer
---@param compute cudagrid.Function
---@param weight integer
---@return cudagrid.Reducer
local function reading(r, compute, weight)
  local fused = {}
  for key, value in pairs(r) do
    fused[key] = value
  end
  fused.survey = r.survey and reading(r.survey, compute, weight)
  fused.read =
    code.bind(computed, r.read, compute, r.survey and #r.survey.results or 0)
  fused.costly, fused.weight = weight <= LIGHT and r.costly or nil, weight
  return fused
end

---@param nodes cudagrid.Stage[]
---@return cudagrid.Reducer, integer operands
local function joint_reducer(nodes)
  if #nodes == 1 then return nodes[1].rule.reducer, #nodes[1].inputs end
  local half = math.ceil(#nodes / 2)
  local a, first = joint_reducer { unpack(nodes, 1, half) }
  local b, second = joint_reducer { unpack(nodes, half + 1) }
  return tuple(a, b, first), first + second
end

---Gives one reducer for all the folds of a kernel.
---@param source cudagrid.FusedSource
---@param f cudagrid.Function Computes their operands.
---@return cudagrid.Reducer
function folds.reducer(source, f)
  local kernel = source.kernel
  local r = reading(joint_reducer(source:each_sink(kit.same)), f, kernel.work)
  r.repeats = kernel.first.inputs[1].repeats
  return r
end

---Gives the array that a kernel folds down its columns, if it may do so from the bottom up.
---@param source cudagrid.FusedSource
---@return cudagrid.Origin?
local function reversible(source)
  local kernel, found = source.kernel, nil
  if #kernel.folded ~= 1 or kernel.holds or #kernel.loops ~= 2 then
    return nil
  end
  for _, sink in ipairs(kernel.sinks) do
    if sink.node.rule.reducer.ordered then return nil end
  end
  for _, wanted in ipairs(source.operands) do
    local a = wanted.access
    if wanted.role then return nil end
    if a and #a == 2 and access.stride(a, kernel.loops[1]) == 1 then
      found = wanted.from
    end
  end
  return found
end

---A kernel leaves the last part of its arrays in the cache. So a fold goes backwards if
---the next kernel to read its array starts at the front.
---@param sources cudagrid.FusedSource[]
function folds.choose_directions(sources)
  local goes_forwards = {}
  for _, source in ipairs(sources) do
    source.is_backwards = goes_forwards[reversible(source)]
    for _, wanted in ipairs(source.operands) do
      if wanted.from then
        goes_forwards[wanted.from] = not source.is_backwards
      end
    end
  end
end

---@param v cudagrid.View
---@return cudagrid.View
function folds.reversed(v)
  if not v.shape or v.strides[2] == 0 then return v end
  local skipped = (v.shape[2] - 1) * v.strides[2]
  return view.with(v, v.shape, { v.strides[1], -1 * v.strides[2] }, skipped)
end

return folds
