-- Makes one reducer out of two, so that several reductions share a pass. Its state has
-- the first one's state as x, and the second one's as y.
local code = require "cudagrid.ops.recipe.code"
local fold = require "cudagrid.ops.skeleton.fold"
local kit = require "cudagrid.ops.skeleton.kit"
local passes = require "cudagrid.ops.skeleton.pass"
local view = require "cudagrid.ops.recipe.view"

local bind = code.bind

-- These functions run on the device. Each takes the two reducers' functions as a and b.
---@type table<string, function>
local on = {}

function on.start(a, b)
  return { x = a(), y = b() }
end

function on.read(a, b, COUNT, position, ...)
  return {
    x = a(position, kit.first(COUNT, ...)),
    y = b(position, select(COUNT + 1, ...)),
  }
end

function on.combine(a, b, first, second)
  return { x = a(first.x, second.x), y = b(first.y, second.y) }
end

function on.finish(a, b, state, count)
  return { x = a(state.x, count), y = b(state.y, count) }
end

function on.pool(a, b, LEAST, MOST, lanes, state)
  return {
    x = a(LEAST, MOST, lanes, state.x),
    y = b(LEAST, MOST, lanes, state.y),
  }
end

---@param a cudagrid.Reducer Neither may have a survey.
---@param b cudagrid.Reducer
---@param operands integer How many of the operands are the first one's.
---@return cudagrid.Reducer
local function tuple(a, b, operands)
  return {
    dtypes = view.concat(a.dtypes, b.dtypes),
    start = bind(on.start, a.start, b.start),
    read = bind(on.read, a.read, b.read, operands),
    reload = bind(
      on.read,
      a.reload or fold.reload,
      b.reload or fold.reload,
      #a.dtypes
    ),
    combine = bind(on.combine, a.combine, b.combine),
    follow = bind(on.combine, a.follow or a.combine, b.follow or b.combine),
    finish = bind(on.finish, a.finish or kit.same, b.finish or kit.same),
    pool = bind(on.pool, a.pool or passes.pool(a), b.pool or passes.pool(b)),
    ordered = a.ordered or b.ordered,
  }
end

return tuple
