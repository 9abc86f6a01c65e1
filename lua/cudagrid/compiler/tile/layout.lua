-- A layout tells which thread holds which elements of a tile.
--
-- Extents are powers of two, so each bit of a thread's number can stand for one bit of
-- a row or of a column. The bits that no thread stands for tell apart the *cells*, which
-- are the elements of one thread. A bit of a thread's number that stands for nothing
-- makes copies: threads that differ only there hold the same elements.
--
-- A *place* is a row and a column, both from 0, in one number. A *step* is a place with
-- one bit set, or 0 for none. An element's place is its thread's steps plus its cell's.

---@class cudagrid.TileLayout
---@field rows number
---@field columns number
---@field threads number[] The step for each bit of a thread's number.
---@field steps number[] The steps of the cells, in ascending order.
---@field has table<number, true> The same, as a set.
---@field places number[] The place of each cell, in ascending order.
---@field index table<number, integer> The cell at each place.

local layout = { ROW = 2 ^ 16, LANE_BITS = 5 }

local ROW = layout.ROW

---@param place number
---@return number row, number column
function layout.split(place)
  return math.floor(place / ROW), place % ROW
end

---The same place in the transposed tile.
---@param place number
---@return number
function layout.turn(place)
  local row, column = layout.split(place)
  return column * ROW + row
end

---@param list number[]
---@param f fun(step: number, bit: integer): number
---@return number[]
function layout.each(list, f)
  local changed = {}
  for bit, step in ipairs(list) do
    changed[bit] = f(step, bit)
  end
  return changed
end

---Gives a step, or 0 if it leads out of a tile of this shape.
---@param step number
---@param rows number
---@param columns number
---@return number
local function within(step, rows, columns)
  local row, column = layout.split(step)
  return row < rows and column < columns and step or 0
end

---How many cells a thread has of a tile of this shape.
---@param threads number[]
---@param rows number
---@param columns number
---@return number
function layout.count(threads, rows, columns)
  local count = rows * columns
  for _, step in ipairs(threads) do
    if within(step, rows, columns) > 0 then count = count / 2 end
  end
  return count
end

---@param threads number[]
---@param rows number
---@param columns number
---@return cudagrid.TileLayout
function layout.new(threads, rows, columns)
  local taken, steps, has, places, index = {}, {}, {}, { 0 }, { [0] = 1 }
  threads = layout.each(threads, function(step)
    taken[step] = true
    return within(step, rows, columns)
  end)
  for bit = 0, 31 do
    local step = 2 ^ bit
    if within(step, rows, columns) > 0 and not taken[step] then
      steps[#steps + 1], has[step] = step, true
      for i = 1, #places do
        places[#places + 1] = places[i] + step
        index[places[i] + step] = #places
      end
    end
  end
  return {
    rows = rows,
    columns = columns,
    threads = threads,
    steps = steps,
    has = has,
    places = places,
    index = index,
  }
end

---How many of a thread's cells are neighbours in one direction, up to `most`.
---@param held cudagrid.TileLayout
---@param step number 1 for along a row, or ROW for down a column.
---@param most number
---@return number
function layout.run(held, step, most)
  local count = 1
  while 2 * count <= most and held.has[count * step] do
    count = 2 * count
  end
  return count
end

---The steps of threads that each have `run` neighbours in a row, and that stand side by
---side for `width` columns before they start on the next row. Such threads read memory best.
---@param bits integer
---@param run number
---@param width number
---@return number[]
function layout.by_rows(bits, run, width)
  local threads, step = {}, run
  for bit = 1, bits do
    if step >= width and step < ROW then step = ROW end
    threads[bit], step = step, 2 * step
  end
  return threads
end

return layout
