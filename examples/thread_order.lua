-- Shows orders in which threads can walk a matrix, and what the wrong one costs.
local cg = require "cudagrid"

local n = tonumber(arg[1] or cg.device().kind == "gpu" and 4096 or 512)
assert(n and n >= 1, "usage: thread_order.lua [side]")

-- Each order arranges the bits of the row and of the column into one number.
local number = cg.kernel [[function(linear, blocked, morton)
  local i, j = cg.index()
  local y, x, z = i - 1, j - 1, 0
  for bit = 0, 2 do
    z = z | (x >> bit & 1) << 2 * bit | (y >> bit & 1) << 2 * bit + 1
  end
  linear[i][j] = (y << 3 | x) + 1
  blocked[i][j] = (y >> 2 << 5 | x >> 2 << 4 | (y & 3) << 2 | x & 3) + 1
  morton[i][j] = z + 1
end]]

local kinds = { "linear", "blocked", "morton" }
local orders = cg.empty({ 3, 8, 8 }, "i32")
local launch = number:over({ 8, 8 }, { block = { 4, 4 } })
launch(orders[1], orders[2], orders[3])
cg.verify(orders, function(kind, i, j)
  return launch.plan:order(kinds[kind], i, j)
end)

print(("%-26s%-26s%s"):format("linear", "blocked, 4x4", "morton"))
for _, row in ipairs(orders:permute(2, 1, 3):totable()) do
  for kind, places in ipairs(row) do
    row[kind] = table.concat(places, " "):gsub("%f[%d]%d%f[%D]", " %0")
  end
  print(table.concat(row, "   "))
end

-- The threads of a warp differ in x. If x runs along a row, they share a few cache
-- lines. If x runs down a column, each thread needs a line of its own.
local double = cg.kernel(function(from, to)
  local i, j = cg.index()
  to[i][j] = 2 * from[i][j]
end)

local from = cg.range(1, n * n, 1, "i32"):reshape { n, n }
for _, way in ipairs { { "row-wise", "yx" }, { "column-wise", "xy" } } do
  local to = cg.zeros(from.shape, "i32")
  local walk = double:over(to, { axes = way[2], block = 256 })
  local seconds = cg.time(function()
    walk(from, to)
  end)
  cg.verify(to, function(i, j)
    return 2 * ((i - 1) * n + j)
  end)
  local summary = "%-11s  verified  %8.2f GB/s"
  print(summary:format(way[1], 8 * n * n / seconds / 1e9))
end
