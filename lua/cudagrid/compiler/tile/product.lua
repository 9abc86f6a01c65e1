-- Lowers products of tiles, by plain arithmetic or by mma.sync; warpgroup.lua has wgmma.
--
-- The right factor is handled as its transpose, so that both factors have a row for each
-- row or column of the result, and a column for each term of the sum.
local layout = require "cudagrid.compiler.tile.layout"
local pattern = require "cudagrid.compiler.tile.pattern"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Tiles
local Tiles = require "cudagrid.compiler.tile.state"

local ROW, vector = layout.ROW, Tiles.vector

---Gives a factor in shared memory, where it is put now if it is in registers.
---@param product cudagrid.Node
---@param side 1|2
---@return cudagrid.TileView
function Tiles:factor(product, side)
  local node = product.args[side]
  local held, type = self.low:value(node), node.type
  local view = self:buffer(node)
    or self:stage(
      product,
      side,
      self.plan.first[product],
      type,
      self:layout(type),
      held.cells
    )
  return side == 2 and Tiles.transposed(view) or view
end

---The steps with which the threads of a product go down the rows of a factor.
---@param product cudagrid.Node
---@param side 1|2
---@return number[]
function Tiles:outer_steps(product, side)
  return layout.each(self:layout(product.type).threads, function(step)
    step = side == 2 and layout.turn(step) or step
    return step >= ROW and step or 0
  end)
end

---@param product cudagrid.Node
---@param side 1|2
---@param threads number[]
---@return cudagrid.TileLayout
local function factor_layout(product, side, threads)
  local type = product.type
  local rows = assert(side == 1 and type.rows or type.columns)
  return layout.new(threads, rows, product.args[1].type.columns)
end

---Each cell takes its terms in order, and a float with one rounding for each.
---@param product cudagrid.Node
---@param sums cudagrid.Value[]
function Tiles:multiply_plainly(product, sums)
  local b, low, dtype, readers =
    self.b, self.low, assert(product.type.dtype), {}
  for side = 1, 2 do
    local view = self:factor(product, side)
    local held = factor_layout(product, side, self:outer_steps(product, side))
    local read, known = self:reader(view, held), {}
    readers[side] = function(place)
      known[place] = known[place] or self:cast(read(place), view.dtype, dtype)
      return known[place]
    end
  end
  local places = self:layout(product.type).places
  for k = 0, product.args[1].type.columns - 1 do
    for i, place in ipairs(places) do
      local row, column = layout.split(place)
      local x, y = readers[1](row * ROW + k), readers[2](column * ROW + k)
      sums[i] = x.type == "int" and b:add(sums[i], b:mul(x, y))
        or low:float_operation("fma", x, y, sums[i])
    end
    low:block {} -- This refuses a kernel that has grown too long.
  end
  for i, sum in ipairs(sums) do
    sums[i] = low:decode(sum, dtype)
  end
end

---@param value cudagrid.Value
---@param from string
---@param dtype string
---@return cudagrid.Value
function Tiles:cast(value, from, dtype)
  local cast = {
    args = { self:node(value, from) },
    type = types.dtypes[dtype].type,
    dtype = dtype,
  }
  return self.low.rules.cast(self.low, cast)
end

---Gives a function for the registers of a factor as ldmatrix reads them. One instruction
---reads up to four squares of 8 rows, and each lane gives the address of one row.
---@param view cudagrid.TileView
---@param held cudagrid.TileLayout
---@param firsts number[] The steps between the registers that one mma takes.
---@return fun(place: number): cudagrid.Value
function Tiles:matrix_reader(view, held, firsts)
  local lanes, steps, known = held.threads, {}, {}
  for _, list in ipairs { firsts, held.steps } do
    for _, step in ipairs(list) do
      local is_free = held.has[step] and step >= lanes[1] and step ~= steps[1]
      if is_free and #steps < 2 then steps[#steps + 1] = step end
    end
  end
  local rows = view.turned and { 1, 2, 4 } or { lanes[3], lanes[4], lanes[5] }
  local address = self:addresses(
    view,
    layout.each(lanes, function(step, bit)
      return rows[bit]
        or bit <= layout.LANE_BITS and (steps[bit - 3] or 0)
        or step
    end)
  )
  local offsets = { 0, steps[1], steps[2], steps[2] and steps[1] + steps[2] }
  local text = ("ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s, [$1+%%d];"):format(
    #offsets,
    view.turned and ".trans" or "",
    vector("#", 1, #offsets)
  )
  return function(place)
    if not known[place] then
      local first = place
      for _, step in ipairs(steps) do
        first = first - math.floor(place / step) % 2 * step
      end
      local base, immediate = self.low:address(address(first))
      local words = self:instruction(
        75,
        text:format(immediate),
        { base },
        #offsets,
        types.u32
      )
      for i, word in ipairs(words) do
        known[first + offsets[i]] = word
      end
    end
    return known[place]
  end
end

---Whether the left factor's cells are already what the tensor cores take: a warp holds
---whole rows, in pairs of neighbours. Bytes go in fours, and f64 keeps its terms in order.
---@param product cudagrid.Node
---@return boolean
function Tiles:is_in_place(product)
  local node = product.args[1]
  local size = types.dtypes[node.type.dtype].size
  if self:buffer(node) or size == 1 or size == 8 then return false end
  for bit, step in ipairs(self:layout(node.type).threads) do
    if bit > layout.LANE_BITS and step % ROW > 0 then return false end
  end
  return true
end

---Gives a function for the register at each of a thread's places in a factor.
---@param product cudagrid.Node
---@param side 1|2
---@param held cudagrid.TileLayout
---@return fun(place: number): cudagrid.Value
function Tiles:word_reader(product, side, held)
  local node = product.args[side]
  local dtype = assert(node.type.dtype)
  local size = types.dtypes[dtype].size
  local per_word, cells = math.ceil(4 / size), self.low:value(node).cells
  local function read(place)
    return cells[self:layout(node.type).index[place]]
  end
  if side == 2 or not self:is_in_place(product) then
    local view = self:factor(product, side)
    local has_words = size <= 4 and held.threads[1] == per_word
    if size == 2 or has_words and not view.turned then
      local firsts = { 4 * per_word }
      if side == 1 then table.insert(firsts, 1, 8 * ROW) end
      return self:matrix_reader(view, held, firsts)
    end
    read = self:reader(view, held)
  end
  return function(place)
    local nodes = {}
    for i = 1, per_word do
      nodes[i] = self:node(read(place + i - 1), dtype)
    end
    return self.low:pack(nodes, dtype)
  end
end

---Gives a function for the registers in which the tensor cores take a factor, and the
---columns at which a thread's registers start.
---
---Four lanes share a row, and take turns at each register. But cells come in pairs, even
---those of f32. A left factor that is in place keeps its pairs, since the order
---of the terms is free if both factors agree on it.
---@param product cudagrid.Node
---@param side 1|2
---@return fun(place: number): cudagrid.Value word, number[] columns
function Tiles:words(product, side)
  local dtype, threads =
    product.args[side].type.dtype, self:outer_steps(product, side)
  local per_word, columns = math.ceil(4 / types.dtypes[dtype].size), {}
  threads[1] = self:is_in_place(product) and 2 or per_word
  threads[2], threads[3], threads[4], threads[5] =
    2 * threads[1], ROW, 2 * ROW, 4 * ROW
  local held = factor_layout(product, side, threads)
  for _, place in ipairs(held.places) do
    if place < ROW and place % per_word == 0 then
      columns[#columns + 1] = place
    end
  end
  local word = self:word_reader(product, side, held)
  local function rounded(place)
    local text = "cvt.rna.tf32.f32 #1, $1;"
    return self.b:instruction(80, text, "int", { word(place) }, 0, 2 ^ 32 - 1)
  end
  return dtype == "f32" and rounded or word, columns
end

local BYTES = { i8 = "s8", u8 = "u8" }

---@param product cudagrid.Node
---@param sums cudagrid.Value[]
---@param mma cudagrid.Mma
function Tiles:multiply_by_warps(product, sums, mma)
  local held, type =
    self:layout(product.type), types.dtypes[product.type.dtype].type
  local left, columns = self:words(product, 1)
  local right, halves = self:words(product, 2), math.floor(mma.rows / 8)
  local form = mma.form:gsub("[AB]", {
    A = BYTES[product.args[1].type.dtype],
    B = BYTES[product.args[2].type.dtype],
  })
  local text = ("mma.sync.aligned.%s %s, %s, %s, %s;"):format(
    form,
    vector("#", 1, 2 * halves),
    vector("$", 1, halves * mma.words),
    vector("$", halves * mma.words + 1, mma.words),
    vector("$", (halves + 1) * mma.words + 1, 2 * halves)
  )
  local function step(place, first)
    local row, column = layout.split(place)
    local args, cells = {}, {}
    for i = 0, halves * mma.words - 1 do
      local k = columns[first + math.floor(i / halves)]
      args[#args + 1] = left((row + i % halves * 8) * ROW + k)
    end
    for i = 0, mma.words - 1 do
      args[#args + 1] = right(column * ROW + columns[first + i])
    end
    for i = 0, 2 * halves - 1 do
      cells[i + 1] = held.index[place + math.floor(i / 2) * 8 * ROW + i % 2]
      args[#args + 1] = sums[cells[i + 1]]
    end
    for i, sum in ipairs((self:instruction(mma.sm, text, args, #cells, type))) do
      sums[cells[i]] = sum
    end
  end
  for first = 1, #columns, mma.words do
    for _, place in ipairs(held.places) do
      local row, column = layout.split(place)
      if row % mma.rows == 0 and column % 2 == 0 then step(place, first) end
    end
  end
end

---A thread that fails a check ends, but the tensor cores need whole warps. So this notes
---where that may happen, and lowers the kernel again if a product is already past.
---@param node cudagrid.Node
function Tiles:note_check(node)
  local findings = self.low.findings
  local position = self.plan.divided[node] and self.plan:earliest_after(node)
  if position and position < (findings.first_loss or math.huge) then
    findings.first_loss = position
    if position < self.last_product then error(self.low.AGAIN) end
  end
end

---Ends all threads of the block if some have ended.
function Tiles:count_threads()
  local text = [[{ .reg .pred %%all; .reg .b32 %%count;
setp.eq.u32 %%all, 0, 0;
bar.red.popc.u32 %%count, 0, %%all;
setp.eq.u32 %%all, %%count, %d;
@!%%all exit; }]]
  self:instruction(60, text:format(2 ^ #self.plan.threads))
end

---@param product cudagrid.Node
---@return cudagrid.Value[]
function Tiles:multiply(product)
  local plan, sums = self.plan, {}
  for i, cell in ipairs(self.low:value(product.args[3]).cells) do
    sums[i] = cell
  end
  local mma = plan.style ~= "plain"
    and pattern.mma(product, self.low.signature.sm)
  self.last_product = plan.first[product]
  if
    mma and self.last_product > (self.low.findings.first_loss or math.huge)
  then
    self:count_threads()
  end
  if plan:uses_warpgroups(product) then
    return self:multiply_by_warpgroups(product, sums)
  elseif mma then
    self:multiply_by_warps(product, sums, mma)
  else
    self:multiply_plainly(product, sums)
  end
  return sums
end
