-- Moves tiles from and to arrays. Each access has a guard, so that what lies past an
-- array's edges is read as 0 and never written.
local layout = require "cudagrid.compiler.tile.layout"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Tiles
local Tiles = require "cudagrid.compiler.tile.state"

---The part of an array that a tile covers. If the array's columns are contiguous, as in
---a transposed view, this describes the transpose, so that its rows are.
---@class cudagrid.Window
---@field array cudagrid.Held
---@field corner cudagrid.Value[] The row and the column of the first element, from 0.
---@field extents cudagrid.Value[]
---@field strides cudagrid.Value[]
---@field run number How many neighbours in a row are aligned for one access.
---@field turned? boolean

---Whether a tile is best moved by the columns of its array.
---@param array cudagrid.Held
---@return boolean?
function Tiles:is_turned(array)
  local position = #array.extents == 2 and array.argument
  if not position then return false end
  self.low.findings.alignments[position] = true
  return self.low.signature[position].turned
end

---@param type cudagrid.Type
---@param source cudagrid.Node An array.
---@param i cudagrid.Node
---@param j? cudagrid.Node
---@return cudagrid.Window
function Tiles:window(type, source, i, j)
  local array = self.low:value(source)
  local low, b, one, zero = self.low, self.b, self.b:int(1), self.b:int(0)
  local extents, strides = array.extents, array.strides
  local corner =
    { b:offset(low:value(i), -1), j and b:offset(low:value(j), -1) }
  local turned = self:is_turned(array)
  local alignment
  if not j then -- A vector is a matrix of one row, and a column of it is turned.
    extents, strides = { one, extents[1] }, { zero, strides[1] }
    corner, turned = { zero, corner[1] }, type.rows > 1
    alignment = low:alignment(array)
  elseif turned then
    extents, strides = { extents[2], extents[1] }, { strides[2], one }
    corner = { corner[2], corner[1] }
    alignment = low.signature[array.argument].alignment
  else -- Any row will do that is not known to be a special one.
    alignment = low:alignment(low:advance(array, self:thread()))
  end
  local size = types.dtypes[array.dtype].size
  return {
    array = array,
    corner = corner,
    extents = extents,
    strides = strides,
    run = math.max(1, math.min(alignment / size, corner[2].multiple)),
    turned = turned,
  }
end

---Gives a function for the element at each of a thread's places in a window. That also
---gives whether the element's row is within the array, and the element's column.
---@param window cudagrid.Window
---@param held cudagrid.TileLayout
---@return fun(place: number): cudagrid.Held, cudagrid.Value, cudagrid.Value
function Tiles:elements(window, held)
  local b, array, strides = self.b, window.array, window.strides
  local down, across = self:origin(held)
  local function offset(row, column)
    return b:add(b:mul(row, strides[1]), b:mul(column, strides[2]))
  end
  local corner = b:add(array.offset, offset(window.corner[1], window.corner[2]))
  local first = b:add(corner, offset(down, across))
  down, across = b:add(window.corner[1], down), b:add(window.corner[2], across)
  return function(place)
    local row, column = layout.split(place)
    local element = setmetatable({
      offset = b:add(first, offset(b:int(row), b:int(column))),
    }, { __index = array })
    local has_row = b:below(b:offset(down, row), window.extents[1])
    return element, has_row, b:offset(across, column)
  end
end

---Calls `move` for each vector of a thread's cells, with the cells' indices. Vectors may
---be cut by the right edge, so a tile that crosses it moves element by element.
---@param window cudagrid.Window
---@param held cudagrid.TileLayout The layout of the tile, which the window may turn.
---@param guard cudagrid.Value
---@param move fun(element: cudagrid.Held, guard: cudagrid.Value, cells: integer[], moved: cudagrid.Value[])
---@return cudagrid.Value[] moved
function Tiles:traverse(window, held, guard, move)
  local b, width, flat = self.b, window.extents[2], held
  local function turn(place)
    return window.turned and layout.turn(place) or place
  end
  if window.turned then
    flat = layout.new(layout.each(held.threads, turn), held.columns, held.rows)
  end
  local function by(count)
    local element, moved = self:elements(window, flat), {}
    for _, place in ipairs(flat.places) do
      if place % count == 0 then
        local first, has_row, column = element(place)
        local inside, cells =
          b:connect("and", has_row, b:below(column, width)), {}
        for i = 0, count - 1 do
          cells[#cells + 1] = held.index[turn(place + i)]
        end
        move(first, b:connect("and", guard, inside), cells, moved)
      end
    end
    return { kind = "tile", cells = moved }
  end
  local count = layout.run(flat, 1, window.run)
  if count == 1 then return by(1).cells end
  local rest = b:bitwise("and", width, b:int(count - 1))
  local ends_inside = b:at_most(b:offset(window.corner[2], flat.columns), width)
  local is_whole = b:connect("or", b:equal(rest, b:int(0)), ends_inside)
  return b:choose(is_whole, function()
    return by(count)
  end, function()
    return by(1)
  end).cells
end

---@param window cudagrid.Window
---@param held cudagrid.TileLayout
---@param dtype string
---@param guard cudagrid.Value
---@return cudagrid.Value[]
function Tiles:load(window, held, dtype, guard)
  return self:traverse(window, held, guard, function(element, ok, cells, moved)
    for i, item in ipairs(self.low:load_piece(element, dtype, #cells, ok)) do
      moved[cells[i]] = item
    end
  end)
end

---@param window cudagrid.Window
---@param held cudagrid.TileLayout
---@param values cudagrid.Value[]
function Tiles:store(window, held, values)
  local dtype = window.array.dtype
  self:traverse(window, held, self:is_first(held), function(element, ok, cells)
    local nodes = {}
    for i, cell in ipairs(cells) do
      nodes[i] = self:node(values[cell], dtype)
    end
    self.low:store_piece(element, dtype, nodes, ok)
  end)
end
