-- The reducer behind logsumexp and softmax, which sums powers of e in one pass. Its state
-- has the greatest element so far as x, and the sum of e^(element - x) as y, so no power
-- overflows.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"

local cg, bind = core.public, code.bind
local powers = {}

-- These functions run on the device.
---@type table<string, cudagrid.Function>
local on = {}

function on.start(FLOAT)
  return { x = cg.cast(-math.huge, FLOAT), y = cg.cast(0, FLOAT) }
end

function on.read(FLOAT, _, x)
  return { x = cg.cast(x, FLOAT), y = cg.cast(1, FLOAT) }
end

function on.combine(a, b)
  local gap = a.x == b.x and 0 or math.abs(a.x - b.x) -- Equal infinities have no gap.
  local is_first = a.x > b.x
  local sum =
    cg.fma(is_first and b.y or a.y, math.exp(-gap), is_first and a.y or b.y)
  return { x = is_first and a.x or b.x, y = sum }
end

function on.logarithm(state)
  return state.x + math.log(state.y)
end

-- A reduction has one result, so the two f32 that a softmax needs share a u64.
on.pack = code.own [[function(state)
  local share = math.abs(state.x) < math.huge and 1 / state.y or 0 / 0
  return cg.u64(cg.bitcast(state.x, "u32")) << 32 | cg.bitcast(cg.f32(share), "u32")
end]]

---Gives an element's softmax, from what `packed` has found for its row.
powers.share = code.own [[function(x, found)
  local most = cg.bitcast(cg.u32(found >> 32), "f32")
  return math.exp(x - most) * cg.bitcast(cg.u32(found), "f32")
end]]

---@param float string The dtype to compute in.
---@param finish? cudagrid.Function
---@return cudagrid.Reducer
function powers.logsumexp(float, finish)
  return {
    dtypes = { float, float },
    start = bind(on.start, float),
    read = bind(on.read, float),
    combine = on.combine,
    finish = finish or on.logarithm,
  }
end

powers.packed = powers.logsumexp("f32", on.pack)

return powers
