-- Finds the arrays that a kernel covers: on every path, a thread stores to the element
-- at its own cg.index(). A launch over such an array's shape sets all of it, and so a
-- recording may give the array the memory of a temporary.

---If a place is the thread's own element of an argument, gives that argument's position.
---@param place cudagrid.Node
---@return integer?
local function owner_of(place)
  local indices = {}
  while place.op == "row" do
    table.insert(indices, 1, place.args[2])
    place = place.args[1]
  end
  for axis, index in ipairs(indices) do
    if index.op ~= "index" or index.axis ~= axis then return nil end
  end
  return indices[1] and place.op == "argument" and place.position or nil
end

---@param block? cudagrid.Node[]
---@param ahead table<cudagrid.Node, true?> The labels still to come, to which a thread may have jumped.
---@return table<integer, true> covered
local function cover(block, ahead)
  local covered = {}
  for _, node in ipairs(block or {}) do
    local position = node.op == "store" and owner_of(node.args[1])
    if position and next(ahead) == nil then covered[position] = true end
    if node.op == "jump" then ahead[node.label] = true end
    ahead[node] = nil
    cover(node.head, ahead) -- A loop may have no trips, so only its jumps count.
    cover(node.body, ahead)
    local if_so, if_not = cover(node.yes, ahead), cover(node.no, ahead)
    for both in pairs(if_so) do
      covered[both] = covered[both] or if_not[both]
    end
  end
  return covered
end

return cover
