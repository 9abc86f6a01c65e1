-- The skeleton that reduces, or folds, some axes away. The elements behind one result
-- are called a row. Each thread folds a bounded number of them, as a tree, and further
-- passes fold the partial results. For floats, the order depends only on the dtypes,
-- the shape and the order of the axes in memory. So the bits are the same on every run
-- and device, and at any address.
local fold = require "cudagrid.ops.skeleton.fold"
local formula = require "cudagrid.ops.recipe.formula"
local passes = require "cudagrid.ops.skeleton.pass"
local view = require "cudagrid.ops.recipe.view"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

-- If there are so many rows, and all are computed from small arrays as pairwise forces
-- are, neighbouring threads take neighbouring rows. They then load the same elements.
local MANY = 2048

---A reducer says how to fold. It turns each element into a state, and combines states
---in pairs. A state is a number, a boolean, or a table with the fields x, y and perhaps z.
---@class cudagrid.Reducer
---@field dtypes string[] The dtypes of the state's fields.
---@field start cudagrid.Function Gives the state of no elements.
---@field read cudagrid.Function Makes a state from a position in the row, counted from 0, and the operands' elements.
---@field combine cudagrid.Function
---@field follow? cudagrid.Function A cheaper `combine`, for when the second state comes later in the row.
---@field finish? cudagrid.Function Makes the result from the last state and the row's length.
---@field ordered? boolean The positions that `read` gets must be row-major.
---@field survey? cudagrid.Survey
---@field costly? boolean The reducer sums several fields, and so its launches are tuned apart.
---@field weight? integer About how many instructions a fused `read` takes.
---@field repeats? boolean All the operands of a fused `read` are broadcast.
---@field pool? cudagrid.Function This and the next are for a state of several states; see tuple.lua.
---@field reload? cudagrid.Function Is like `read`, for the fields that an earlier pass has stored.

---A survey is a reducer that goes over each row before the main one does, as to find a
---mean. The main `read` gets the one or two fields of its result before the elements.
---@class cudagrid.Survey: cudagrid.Reducer
---@field results string[] The dtypes of those fields.

---Gives the operand with the most distinct elements. It is the lead: threads follow its
---layout.
---@param views cudagrid.View[]
---@return cudagrid.View
local function largest(views)
  local best, most = views[1], -1
  for _, v in ipairs(views) do
    local size = v.shape and 1 or -1
    for axis, n in ipairs(v.shape or {}) do
      if v.strides[axis] ~= 0 then size = size * n end
    end
    if formula.less(most, size) then
      best, most = v, size
    end
  end
  return best
end

---Puts the axes that stay before those that are folded, and merges each kind where it
---can.
---@param outs cudagrid.View[] These have an extent of 1 along the folded axes.
---@param operands cudagrid.View[]
---@param goes table<integer, any>
---@param ordered? boolean
---@return cudagrid.View[] outs, cudagrid.View[] operands, cudagrid.View lead
local function arrange(outs, operands, goes, ordered)
  local lead, staying, going = largest(operands), {}, {}
  for axis = 1, #lead.shape do
    table.insert(goes[axis] and going or staying, axis)
  end
  local views = { lead, unpack(operands) }
  local heads =
    view.merge(view.concat(views, outs), view.by_stride(lead, staying))
  local tails = view.merge(views, view.by_stride(lead, going, ordered))
  for i, tail in ipairs(tails) do
    if tail.shape then
      if #tail.shape == 0 then tail = view.select(tail, { 0 }) end
      local shape = view.concat(heads[i].shape, tail.shape)
      local strides = view.concat(heads[i].strides, tail.strides)
      views[i] = view.with(tail, shape, strides)
    end
  end
  return { unpack(heads, #tails + 1) }, { unpack(views, 2) }, views[1]
end

---@param recipe cudagrid.Recipe
---@param r cudagrid.Reducer
---@param outs cudagrid.View[] One for each field of the result.
---@param operands cudagrid.View[] These all have one shape.
---@param goes table<integer, any> Its keys are the axes to fold.
---@param count? integer A later pass gets the length that rows had in the first.
---@param surveyed? boolean The operands begin with what the survey has found.
local function reduce(recipe, r, outs, operands, goes, count, surveyed)
  local heads, views, lead = arrange(outs, operands, goes, r.ordered)
  local kept, strides = #heads[1].shape, lead.strides
  local rows, length =
    view.size(lead.shape, 1, kept), view.size(lead.shape, kept + 1)
  if rows == 0 then return end
  local step, row_step =
    formula.abs(strides[#strides]), formula.abs(strides[kept] or 0)
  -- Go across if neighbouring rows lie closer than a row's own elements. Long rows of a
  -- small array need not, since it stays in the cache however it is walked.
  -- A later pass finds its operands in the cache, so twice as much counts as small.
  local large = (count and 2 or 1) * passes.BUSY
  local is_across = row_step ~= 0
    and formula.less(row_step, step)
    and (formula.at_most(length, 32) or formula.at_most(large, rows * length))
  local shares = not count and r.repeats and formula.at_most(MANY, rows)
  for _, v in ipairs(views) do
    local across = v.shape
      and not view.is_constant(v, kept + 1)
      and v.strides[kept]
    shares = shares and (not across or across == 0 or across == 1)
  end
  local left, axis = ((is_across or shares) and passes.across or passes.along) {
    recipe = recipe,
    reducer = r,
    survey = not (count or surveyed) and r.survey or nil,
    read = count and (r.reload or fold.reload) or r.read,
    combine = not count and r.follow or r.combine,
    outs = heads,
    operands = views,
    lead = lead,
    kept = kept,
    rows = rows,
    length = length,
    count = count or length,
    shares = shares,
  }
  if not (left and axis) then -- The survey needs passes of its own.
    local found = passes.scratch(recipe, outs[1].shape, r.survey.results)
    reduce(recipe, r.survey, found, operands, goes)
    found = view.each(found, view.broadcast, largest(operands).shape)
    return reduce(
      recipe,
      r,
      outs,
      view.concat(found, operands),
      goes,
      nil,
      true
    )
  end
  if left[1].shape[axis] == 1 then return end
  local axes = view.axes(kept)
  table.insert(axes, axis, 0)
  heads = view.each(heads, view.select, axes)
  reduce(recipe, r, heads, left, { [axis] = true }, count or length)
end

return reduce
