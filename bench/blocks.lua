-- The block that `over` picks, beside every block of 32 to 1024 threads whose
-- sides are powers of two, and some whose sides are not.
local cg = require "cudagrid"
local measure = require "measure"

---@param kernel cudagrid.Kernel
---@param shape integer[]
local function blocks(kernel, shape)
  local chosen = kernel:over(shape)
  local size, block = table.concat(shape, "x"), chosen.plan.block
  local name = ("%s %s in %dx%d, us"):format(
    kernel.name,
    size,
    block[1],
    block[2]
  )
  measure.row(name, function()
    local a, b, c = cg.full(shape, 1.25), cg.full(shape, 2.5), cg.empty(shape)
    local args = { a, b, c, shape[1], shape[2] }
    local contestants = { chosen = measure.timer(chosen, args) }
    for _, threads in ipairs { 32, 64, 128, 192, 256, 384, 512, 1024 } do
      for _, y in ipairs(#shape == 1 and { 1 } or { 1, 2, 4, 8, 16, 32 }) do
        local x = threads / y
        local fits, launch = pcall(kernel.over, kernel, c, { block = { x, y } })
        contestants[("%gx%d"):format(x, y)] = fits
            and measure.timer(launch, args)
          or nil
      end
    end
    local t = measure.in_turn(1, contestants)
    local row = { scale = 1e6, ours = t.chosen, most = 1.05 }
    for rival, seconds in pairs(t) do
      if rival ~= "chosen" and seconds < (row.against or math.huge) then
        row.against, row.of = seconds, "the best, " .. rival
      end
    end
    cg.verify(c:reshape(-1):slice { -1000, -1 }, 3.75)
    return row
  end)
end

local add_matrix = cg.load("ptx/matrix.ptx"):kernel("add_matrix")
blocks(cg.load("ptx/vector.ptx"):kernel("add_vector"), { 100000007 })
blocks(add_matrix, { 8192, 8192 })
blocks(add_matrix, { 10007, 7777 })
blocks(add_matrix, { 100003, 777 })
