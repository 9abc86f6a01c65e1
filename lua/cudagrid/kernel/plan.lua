-- The methods of a plan, which is a grid and a block chosen for a shape. They tell
-- which thread has an element, and where the element comes in an order of walking the
-- shape.
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"

local floor, min, max = math.floor, math.min, math.max
local AXIS = { x = 1, y = 2, z = 3 }

local Plan = {}
local metatable = { __index = Plan }

---Checks an element's indices, and gives them counted from 0, with the plan's shape.
---@param plan cudagrid.Plan
---@return integer[] index, integer[] shape
local function element(plan, ...)
  if getmetatable(plan) ~= metatable then
    core.raise("write ':' before a method of a plan, not '.'")
  end
  local shape, index, count = plan.shape, { ... }, select("#", ...)
  if not shape then core.raise("a plan made by kernel:with has no elements") end
  ---@cast shape integer[]
  if count ~= #shape then
    local message = "a plan of shape %s takes %d indices, got %d"
    core.raise(message:format(tostring(shape), #shape, count))
  end
  for i, extent in ipairs(shape) do
    index[i] = core.integer(index[i], "index " .. i, 1, extent) - 1
  end
  return index, shape
end

---Gives an element's position along the grid's x, y and z, and the shape's extents
---there.
---@param plan cudagrid.Plan
---@param index integer[]
---@return integer[] place, integer[] extent
local function spread(plan, index)
  local place, extent = { 0, 0, 0 }, { 1, 1, 1 }
  for i, n in ipairs(plan.shape) do
    local a = AXIS[plan.axes:sub(i, i)]
    place[a], extent[a] = place[a] * n + index[i], extent[a] * n
  end
  return place, extent
end

---@param self cudagrid.Plan
---@return integer[] block, integer[] thread
function Plan:locate(...)
  local place, block, thread = spread(self, (element(self, ...))), {}, {}
  for a = 1, 3 do
    block[a], thread[a] =
      floor(place[a] / self.block[a]), place[a] % self.block[a]
  end
  return display.plain(block), display.plain(thread)
end

---Each order counts the elements that come before a given one.
---@type table<string, fun(index: integer[], shape: integer[], plan: cudagrid.Plan): integer>
local orders = {}

function orders.linear(index, shape)
  local before = 0
  for i, extent in ipairs(shape) do
    before = before * extent + index[i]
  end
  return before
end

-- Counts the whole slabs of blocks before the element along z, then y, then x, and then
-- does the same with the threads of the element's own block.
function orders.blocked(index, _, plan)
  local place, extent = spread(plan, index)
  local before = 0
  for _, tile in ipairs { plan.block, { 1, 1, 1 } } do
    for a = 3, 1, -1 do
      local passed = place[a] - place[a] % tile[a]
      before = before + passed * extent[a % 3 + 1] * extent[(a + 1) % 3 + 1]
      place[a], extent[a] = place[a] - passed, min(tile[a], extent[a] - passed)
    end
  end
  return before
end

-- Halves a cube around the shape along each axis in turn, and counts what lies
-- in each lower half that the element is not in.
function orders.morton(index, shape)
  local extent, half, before = {}, 1, 0
  for i, n in ipairs(shape) do
    extent[i] = n
    while 2 * half < n do
      half = 2 * half
    end
  end
  while half >= 1 do
    for i = 1, #extent do
      local upper = max(0, extent[i] - half)
      extent[i] = extent[i] - upper
      if index[i] >= half then
        local lower = 1
        for _, n in ipairs(extent) do
          lower = lower * n
        end
        before, index[i], extent[i] = before + lower, index[i] - half, upper
      end
    end
    half = floor(half / 2)
  end
  return before
end

---@param self cudagrid.Plan
---@param kind "linear"|"blocked"|"morton"
---@return integer
function Plan:order(kind, ...)
  if getmetatable(self) == metatable and not orders[kind] then
    core.refuse(
      kind,
      "the order",
      "'linear', 'blocked' or 'morton'",
      core.hint(kind, orders)
    )
  end
  local index, shape = element(self, ...)
  return orders[kind](index, shape, self) + 1
end

---@param plan cudagrid.Plan
---@return string
function metatable.__tostring(plan)
  local text = ("%s blocks of %s threads: %s threads"):format(
    display.shape(plan.grid),
    display.shape(plan.block),
    display.count(plan.threads)
  )
  if plan.shared > 0 then
    text = ("%s, %d bytes shared"):format(text, plan.shared)
  end
  if not plan.shape then return text end
  local along = plan.axes:match("^xx") and " flattened along x"
    or plan.axes:gsub(".", ", %0"):gsub("^,", " along")
  return ("%s%s in %s, %s idle (%.1f%%)"):format(
    tostring(plan.shape),
    along,
    text,
    display.count(plan.idle),
    100 * plan.idle / max(1, plan.threads)
  )
end

return metatable
