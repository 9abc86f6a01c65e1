-- Lowers products to wgmma, which sm_90 alone has. Four warps issue it together. It reads
-- its factors straight from shared memory, and runs while the threads go on.
local layout = require "cudagrid.compiler.tile.layout"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Tiles
local Tiles = require "cudagrid.compiler.tile.state"

local ROW = layout.ROW
local ROWS, DEPTH, MOST_COLUMNS = 64, 16, 256 -- These are the extents of one instruction.
local GROUP_BITS = layout.LANE_BITS + 2
local SWIZZLE_MODES = { [128] = 1, [64] = 2, [32] = 3 } -- by the width of a panel

---Gives a function for the descriptor of the part of a factor that starts at a place. A
---descriptor counts in units of 16 bytes. It has the address at bit 0, the distance between
---panels at bit 16, that between groups of 8 rows at bit 32, and the swizzle at bit 62.
---@param product cudagrid.Node
---@param side 1|2
---@return fun(place: number): cudagrid.Value descriptor, integer is_transposed
function Tiles:descriptors(product, side)
  local b, view = self.b, self:factor(product, side)
  local _, width = Tiles.straight(view, 0)
  local group =
    self:spread(layout.each(self:outer_steps(product, side), function(step, bit)
      return bit > GROUP_BITS and Tiles.straight(view, step) or 0
    end))
  local address =
    b:shift("shr", b:add(view.base, self:uniform(group)), b:int(4))
  local start = b:bitwise("and", address, b:int(2 ^ 14 - 1))
  local panels = view.turned and view.rows * width / 16 or 1
  local high = b:int(SWIZZLE_MODES[width] * 2 ^ 30 + 8 * width / 16)
  return function(place)
    local low =
      b:offset(start, Tiles.straight(view, place) / 16 + panels * 2 ^ 16)
    return b:pure("halves", "int", { low, high })
  end,
    view.turned and 1 or 0
end

---Passes a value that all lanes share through a shuffle. That shows ptxas that it may keep
---the value in one of the warp's own registers, which is where wgmma takes it from.
---@param value cudagrid.Value
---@return cudagrid.Value
function Tiles:uniform(value)
  if value.value then return value end
  local text = "shfl.sync.idx.b32 #1, $1, 0, 31, -1;"
  return self.b:instruction(60, text, "int", { value }, value.lo, value.hi)
end

---Waits until no more than so many products are under way.
---@param count integer
function Tiles:await_products(count)
  local text = ("wgmma.wait_group.sync.aligned %d;"):format(count)
  self:instruction(Tiles.SM_90A, text)
end

---Copies sums to new registers, at this very point of the code.
---@param sums cudagrid.Value[]
---@return cudagrid.Value[]
function Tiles:moved(sums)
  local lines = {}
  for i = 1, #sums do
    lines[i] = ("mov.f32 #%d, $%d;"):format(i, i)
  end
  local copies, statement =
    self:instruction(60, table.concat(lines, "\n"), sums, #sums, types.f32)
  statement.effect = true
  return copies
end

---The registers of a product that runs on into its loop's next trip; nil for any other.
---@param product cudagrid.Node
---@return cudagrid.Value[]?
function Tiles:running_sums(product)
  local ring = self.rings[self.plan.pipelines[product]]
  return ring and ring.sums[product]
end

---The instructions add to their registers in place.
---@param product cudagrid.Node
---@param given cudagrid.Value[]
---@return cudagrid.Value[]
function Tiles:multiply_by_warpgroups(product, given)
  local held, dtype = self:layout(product.type), product.args[1].type.dtype
  local running, args, widths, lines = self:running_sums(product), {}, {}, {}
  local function argument(value, width)
    args[#args + 1], widths[#args + 1] = value, width
    return "$" .. #args
  end
  local is_zero = not running
  for _, sum in ipairs(given) do
    is_zero = is_zero and sum.value == 0
  end
  local words, left, left_turned
  if self:is_in_place(product) then
    words = self:words(product, 1)
  else
    left, left_turned = self:descriptors(product, 1)
  end
  local right, right_turned = self:descriptors(product, 2)
  local flags = (words and "" or left_turned .. ", ") .. right_turned
  local width = 8 * layout.run(held, 8, MOST_COLUMNS / 8)
  local sums = running
    or is_zero and self:instruction(60, "", {}, #given, types.f32)
    or self:moved(given)

  local function multiply(place, k)
    local row, column = layout.split(place)
    local results, first = {}, {}
    for i = 0, width / 2 - 1 do
      local offset = i % 2
        + math.floor(i / 2) % 2 * 8 * ROW
        + math.floor(i / 4) * 8
      results[#results + 1] = argument(sums[held.index[place + offset]])
    end
    for i = 0, words and 3 or -1 do
      first[i + 1] =
        argument(words((row + i % 2 * 8) * ROW + k + math.floor(i / 2) * 8))
    end
    return ("wgmma.mma_async.sync.aligned.m64n%dk16.f32.%s.%s {%s}, %s, %s, %d, 1, 1, %s;"):format(
      width,
      dtype,
      dtype,
      table.concat(results, ", "),
      words and "{" .. table.concat(first, ", ") .. "}"
        or argument(left(row * ROW + k), 64),
      argument(right(column * ROW + k), 64),
      is_zero and k == 0 and 0 or 1, -- With 0 here, the old sums are ignored.
      flags
    )
  end

  lines[#lines + 1] = "wgmma.fence.sync.aligned;"
  for k = 0, product.args[1].type.columns - 1, DEPTH do
    for _, place in ipairs(held.places) do
      local row, column = layout.split(place)
      if row % ROWS == 0 and column % width == 0 then
        lines[#lines + 1] = multiply(place, k)
      end
    end
  end
  lines[#lines + 1] = "wgmma.commit_group.sync.aligned;"
  local text = table.concat(lines, "\n")
  local _, statement = self:instruction(Tiles.SM_90A, text, args)
  statement.widths = widths
  return running and given or sums
end

-- This follows each such product. Nothing reads the sums in between.
function Tiles.rules.tile_await(tiles, node)
  if not tiles:running_sums(node.beside) then tiles:await_products(0) end
end
