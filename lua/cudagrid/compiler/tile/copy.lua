-- Copies tiles from arrays to buffers. From sm_80 the copy engine does that, by cp.async,
-- while the threads go on. It moves 4, 8 or 16 aligned bytes at a time, so narrower
-- pieces pass through registers, as all do on an older GPU.
local abi = require "cudagrid.abi"
local layout = require "cudagrid.compiler.tile.layout"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Tiles
local Tiles = require "cudagrid.compiler.tile.state"

local WORD = 4

---@class cudagrid.TileCopy
---@field window cudagrid.Window
---@field view cudagrid.TileView The buffer, turned so that it has the window's rows.
---@field held cudagrid.TileLayout Which thread copies what.
---@field run number How many elements move together.
---@field is_async boolean

---Plans the copy for a load.
---@param load cudagrid.Node
---@param base cudagrid.Value The buffer's address.
---@return cudagrid.TileCopy copy, cudagrid.TileView tile
function Tiles:prepare_copy(load, base)
  local type, signature = load.type, self.low.signature
  local window = self:window(type, load.args[1], load.args[2], load.args[3])
  local size, turned = types.dtypes[type.dtype].size, window.turned or false
  local wanted = self.plan:turns(load)
  if wanted == nil or size < WORD then wanted = turned end
  local tile = Tiles.view(type, base, wanted)
  local view = turned and Tiles.transposed(tile) or tile
  local rows = assert(turned and type.columns or type.rows)
  local columns = type.rows * type.columns / rows
  local run = view.turned and 1 or math.min(window.run, columns)
  local threads = layout.by_rows(#self.plan.threads, run, columns)
  window.turned = false
  return {
    window = window,
    view = view,
    held = self:checked_layout(threads, rows, columns),
    run = run,
    is_async = signature.sm >= 80
      and run * size >= WORD
      and window.array.space == "global",
  },
    tile
end

---@param copy cudagrid.TileCopy
---@param guard? cudagrid.Value Without one, the whole tile is known to be within its array.
function Tiles:copy_async(copy, guard)
  local b, low, held, run = self.b, self.low, copy.held, copy.run
  local element, target =
    self:elements(copy.window, held), self:addresses(copy.view, held.threads)
  local size, is_first = types.dtypes[copy.view.dtype].size, self:is_first(held)
  local text = ("%scp.async.%s.shared.global [$1+%%d], [$2+%%d], %d%s;"):format(
    is_first.value and "" or "@$3 ",
    run * size == abi.WIDEST_ACCESS and "cg" or "ca",
    run * size,
    guard and ", $4" or "" -- Past so many bytes of the source, the copy fills in zeros.
  )
  low:note_access(copy.window.array, low.findings.read)
  for _, place in ipairs(held.places) do
    if place % run == 0 then
      local source, has_row, column = element(place)
      local to, to_offset = low:address(target(place))
      local from, from_offset = low:address(source)
      local args, width = { to, from, is_first }, copy.window.extents[2]
      if guard then
        local left = b:extreme("min", b:sub(width, column), b:int(run))
        local has_any = b:connect("and", guard, b:below(column, width))
        local bytes = b:select(has_any, b:mul(left, b:int(size)), b:int(0))
        args[4] = b:select(has_row, bytes, b:int(0))
      end
      local _, statement =
        self:instruction(80, text:format(to_offset, from_offset), args)
      statement.widths = { [2] = 64 }
    end
  end
end

---@param copy cudagrid.TileCopy
---@return cudagrid.Value
function Tiles:is_inside(copy)
  local b, window, inside = self.b, copy.window, self.b:bool(true)
  for axis, extent in ipairs { copy.held.rows, copy.held.columns } do
    local first, last =
      window.corner[axis], b:offset(window.extents[axis], -extent)
    inside = b:connect("and", inside, b:at_most(b:int(0), first))
    inside = b:connect("and", inside, b:at_most(first, last))
  end
  return inside
end

---Starts some copies, as one group of the copy engine's. Those that pass through registers
---are only loaded, and the caller must call the function that stores them.
---@param copies cudagrid.TileCopy[]
---@param guard cudagrid.Value If it does not hold, the buffers get zeros.
---@return fun() finish, number registers How many registers the loaded elements take.
function Tiles:start_copies(copies, guard)
  local b, inside, async, loaded, registers = self.b, guard, {}, {}, 0
  for _, copy in ipairs(copies) do
    if copy.is_async then
      async[#async + 1], inside =
        copy, b:connect("and", inside, self:is_inside(copy))
    end
  end
  local function start(limit)
    return function()
      for _, copy in ipairs(async) do
        self:copy_async(copy, limit)
      end
    end
  end
  -- Most tiles lie inside their arrays, and guards would cost those a sixth of their speed.
  if async[1] then b:branch(inside, start(), start(guard)) end
  self:copy_engine("commit_group")
  for _, copy in ipairs(copies) do
    if not copy.is_async then
      local size = types.dtypes[copy.view.dtype].size
      copy.view = setmetatable(
        { dtype = "u" .. 8 * size },
        { __index = copy.view }
      )
      loaded[copy] = self:load(copy.window, copy.held, copy.view.dtype, guard)
      registers = registers + #loaded[copy] * math.ceil(size / WORD)
    end
  end
  return function()
    for _, copy in ipairs(copies) do
      if loaded[copy] then self:write(copy.view, copy.held, loaded[copy]) end
    end
  end,
    registers
end

---@param command string
function Tiles:copy_engine(command)
  if self.low.signature.sm >= 80 then
    self:instruction(80, "cp.async." .. command .. ";")
  end
end
