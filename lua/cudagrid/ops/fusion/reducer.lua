-- Makes the reducer of a fused kernel that runs on skeleton/reduce.lua.
local code = require "cudagrid.ops.recipe.code"
local kit = require "cudagrid.ops.skeleton.kit"
local tuple = require "cudagrid.ops.skeleton.tuple"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

-- A `costly` reducer has limits on its registers that suit it alone. They are dropped if
-- the kernel takes more instructions than this for an element.
local LIGHT = 12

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
local function reducer(source, f)
  local kernel = source.kernel
  local r = reading(joint_reducer(source:each_sink(kit.same)), f, kernel.work)
  r.repeats = kernel.first.lead.repeats
  return r
end

return reducer
