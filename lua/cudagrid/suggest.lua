-- Finds the name that a mistyped one was meant to be.

---The edits that turn `a` into `b`, where swapping neighbours is one.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local before, last = {}, {}
  for j = 0, #b do
    last[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local change = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(last[j] + 1, row[j - 1] + 1, last[j - 1] + change)
      if i > 1 and j > 1 and a:sub(i - 1, i) == b:sub(j - 1, j):reverse() then
        row[j] = math.min(row[j], before[j - 2] + 1)
      end
    end
    before, last = last, row
  end
  return last[#b]
end

---@param typed string
---@param names string[]
---@return string? nearest Unless none is near.
return function(typed, names)
  local best, least = nil, math.floor((#typed + 2) / 3) + 1
  for _, name in ipairs(names) do
    if math.abs(#name - #typed) <= least then
      local edits = distance(typed:lower(), name:lower())
      if edits < least or edits == least and best and name < best then
        best, least = name, edits
      end
    end
  end
  return best
end
