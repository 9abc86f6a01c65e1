-- Prints the seconds from source to result for three Lua kernels: the first of
-- the process, which also loads the compiler, a second, and one with a sine.
local cg = require "cudagrid"

local a, c = cg.ones { 100, 100 }, cg.empty { 100, 100 }
cg.load("ptx/matrix.ptx"):kernel("add_matrix"):over(c)(a, a, c, 100, 100)
cg.sync()

---@param f function
---@param want number
local function time(f, want)
  local start = cg.clock()
  cg.kernel(f):over(c)(a, c, 3)
  assert(c:get(100, 100) == want)
  print(cg.clock() - start)
end

time(function(x, y, k)
  local i, j = cg.index()
  y[i][j] = k * x[i][j] + y[i][j]
end, 5)

time(function(x, y, k)
  local i, j = cg.index()
  y[i][j] = math.max(y[i][j] - k, x[i][j])
end, 2)

time(function(x, y, k)
  local i, j = cg.index()
  y[i][j] = k + math.sin(x[i][j] - 1)
end, 3)
