-- The builtins for threads and their memory.
local abi = require "cudagrid.abi"
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local constant, refuse = Typer.constant, errors.refuse

---@diagnostic disable-next-line: deprecated
local unpack = table.unpack or unpack

local MAX_RANK, WIDEST_ACCESS, MOST_THREADS =
  abi.MAX_RANK, abi.WIDEST_ACCESS, 1024

---@type table<string, cudagrid.Builtin|table>
local builtins = Typer.builtins

---Sets `axes`, unless a launch has. The shape then has as many axes as are
---taken from cg.index(), or else as the first array has.
---@param rank? integer
function Typer:choose_axes(rank)
  for _, facts in ipairs(self.signature) do
    rank = rank or facts.form == "array" and facts.rank or nil
  end
  rank = math.min(rank or 1, MAX_RANK)
  self.axes = self.axes or rank == 0 and "" or ("zzzzzzyx"):sub(-rank)
end

builtins["cg.index"] = function(typer, call, args)
  Typer.arity(call, args, 0, 0)
  local count, indices = call.count ~= 0 and call.count or nil, {}
  typer:choose_axes(count)
  if count and count ~= #typer.axes then
    refuse(
      call.at,
      "cg.index() gives a value for each axis of the launch's shape, which has "
        .. "%d, but %d %s taken here",
      #typer.axes,
      count,
      count == 1 and "is" or "are"
    )
  end
  for axis = 1, #typer.axes do
    indices[axis] = typer:emit("index", types.int, call.at)
    indices[axis].axis, indices[axis].size = axis, typer:most()
  end
  return unpack(indices)
end

builtins["cg.inside"] = function(typer, call, args)
  Typer.arity(call, args, 0, 0)
  return typer:emit("inside", types.bool, call.at)
end

for name in ("thread_idx block_idx block_dim grid_dim"):gmatch("%S+") do
  local function along(typer, syntax, axis)
    local block = name == "block_dim" and typer.signature.block
    if block then return constant(types.int, block[axis], syntax.at) end
    local node = typer:emit("register", types.int, syntax.at)
    node.register, node.axis = name, axis
    node.size = (name == "thread_idx" or name == "block_dim") and MOST_THREADS
      or typer:most()
    return node
  end
  for axis, letter in ipairs { "x", "y", "z" } do
    builtins["cg." .. name .. "." .. letter] = {
      value = function(typer, syntax)
        return along(typer, syntax, axis)
      end,
    }
  end
  builtins["cg." .. name] = {
    value = function(typer, syntax)
      local x, y = along(typer, syntax, 1), along(typer, syntax, 2)
      return typer:table(
        syntax,
        {},
        { x = x, y = y, z = along(typer, syntax, 3) }
      )
    end,
  }
end

builtins["cg.shared"] = function(typer, call, args)
  Typer.arity(call, args, 1, 2)
  local shape = args[1].type.kind == "table" and typer:items(args[1], call)
    or { args[1] }
  if #shape > MAX_RANK then
    refuse(call.at, "an array has at most %d axes", MAX_RANK)
  end
  for i, extent in ipairs(shape) do
    shape[i] = typer:integer(extent, call.at, "an extent")
  end
  local type = types.array(Typer.dtype(args[2], call), #shape, "shared")
  return typer:emit("shared", type, call.at, shape)
end

builtins["cg.table"] = function(typer, call, args)
  Typer.arity(call, args, 2, 2)
  if Typer.is_complex(args[2]) then
    refuse(
      call.at,
      "cg.table holds no complex values; make a table for each part"
    )
  elseif args[2].type.kind == "table" then
    refuse(
      call.at,
      "every item would be the same table; give cg.table a shape such as {3, 2}"
    )
  end
  local written = args[1].op == "table"
    and (call.syntax.args or {})[1]
    and call.syntax.args[1].op == "table"
    and #args[1].type.keys == 0
  local shape, size = written and args[1].args or { args[1] }, 1
  for i = 1, math.max(1, #shape) do
    local n = shape[i] and types.is_number(shape[i].type) and shape[i].value
    if not n or n < 1 or n % 1 ~= 0 or size * n > types.MAX_ITEMS then
      refuse(
        call.at,
        "cg.table takes a constant shape, such as 4 or {8, 8}, of 1 to %d items",
        types.MAX_ITEMS
      )
    end
    size = size * n
  end
  local function fill(axis)
    if axis > #shape then return args[2] end
    local items = {}
    for i = 1, math.floor(shape[axis].value) do
      items[i] = fill(axis + 1)
    end
    return typer:table(call.syntax, items, nil, axis)
  end
  return fill(1)
end

for name, op in pairs { ["cg.barrier"] = "barrier", ["cg.fence"] = "fence" } do
  builtins[name] = function(typer, call, args)
    Typer.arity(call, args, 0, 0)
    typer.meetings = typer.meetings + 1
    typer:emit(op, nil, call.at)
  end
end

for suffix, mode in pairs {
  [""] = "idx",
  _up = "up",
  _down = "down",
  _xor = "bfly",
} do
  builtins["cg.shuffle" .. suffix] = function(typer, call, args)
    Typer.arity(call, args, 2, 2)
    local value, lane = args[1], typer:integer(args[2], call.at, "a lane")
    if value.type ~= types.bool then
      Typer.number(value, call.at, "the value")
    end
    local node = typer:emit("shuffle", value.type, call.at, { value, lane })
    node.mode, node.sources, node.size = mode, value.sources, value.size
    typer.meetings = typer.meetings + 1
    return node
  end
end

builtins["cg.ballot"] = function(typer, call, args)
  Typer.arity(call, args, 1, 1)
  if args[1].type ~= types.bool then
    refuse(
      call.at,
      "cg.ballot takes a boolean, got %s",
      types.describe(args[1].type)
    )
  end
  typer.meetings = typer.meetings + 1
  return typer:emit("ballot", types.u32, call.at, args)
end

---Checks for an array, an index for each of its axes, and then some values.
---@param call cudagrid.Call
---@param args cudagrid.Node[]
---@param fewest integer
---@param most? integer
---@return cudagrid.Type
local function array_first(call, args, fewest, most)
  local type = args[1] and args[1].type or types.none
  if type.kind ~= "array" then
    refuse(
      call.at,
      "%s takes an array and then its indices, as in (a, i, j), but got %s",
      call.name,
      types.describe(type)
    )
  end
  local given = #args - 1 - type.rank
  if given < fewest or given > (most or fewest) then
    refuse(
      call.at,
      "%s takes an index for each of the array's %d axes, and then %d more; got %d in all",
      call.name,
      type.rank,
      fewest,
      #args - 1
    )
  end
  return type
end

---@param typer cudagrid.Typer
---@param call cudagrid.Call
---@param args cudagrid.Node[]
---@param axes integer
---@return cudagrid.Node
local function descend(typer, call, args, axes)
  local place = args[1]
  for axis = 1, axes do
    place = typer:row(place, args[1 + axis], call.at)
  end
  return place
end

builtins[":get"] = function(typer, call, args)
  return typer:load(descend(typer, call, args, array_first(call, args, 0).rank))
end

builtins[":set"] = function(typer, call, args)
  typer:store(
    descend(typer, call, args, array_first(call, args, 1).rank),
    args[#args]
  )
end

for name, count in pairs {
  load = 0,
  store = 1,
  add = 1,
  min = 1,
  max = 1,
  exchange = 1,
  cas = 2,
} do
  builtins["cg.atomic_" .. name] = function(typer, call, args)
    local type = array_first(call, args, count)
    local dtype = types.dtypes[type.dtype]
    if dtype.part and name == "add" then
      local place = descend(typer, call, args, type.rank)
      local re, im = typer:element(args[#args], type.dtype, call.at)
      typer.meetings = typer.meetings + 1
      local sum = typer:emit("add_parts", nil, call.at, { place, re, im })
      return typer:loaded(sum, type.dtype)[1]
    elseif dtype.part then
      refuse(
        call.at,
        "of the atomics, complex elements have only cg.atomic_add"
      )
    elseif
      dtype.size < 4 and not (name == "add" and dtype.type.kind == "float")
    then
      refuse(
        call.at,
        "%s needs elements of 32 or 64 bits, not %s",
        call.name,
        type.dtype
      )
    end
    local operands = { descend(typer, call, args, type.rank) }
    for i = 1, count do
      operands[1 + i] =
        typer:element(args[1 + type.rank + i], type.dtype, call.at)
    end
    local node = typer:emit("atomic", dtype.type, call.at, operands)
    node.operation, typer.meetings = name, typer.meetings + 1
    return name ~= "store" and node or nil
  end
end

---Gives the row and the index at which a vector load or store begins.
---@param typer cudagrid.Typer
---@param call cudagrid.Call
---@param args cudagrid.Node[]
---@param count any
---@return cudagrid.Node[]
local function vector_place(typer, call, args, count)
  local type = args[1].type
  local most = WIDEST_ACCESS / types.dtypes[type.dtype].size
  local fits = false
  for power = 0, 4 do -- The operations may move a longer vector, in pieces.
    fits = fits
      or count == 2 ^ power
        and (count <= most or call.at.chunk.built_in == true)
  end
  if not fits or type.rank == 0 then
    refuse(
      call.at,
      "%s moves a constant power of two of elements, at most %d of %s, along a last axis",
      call.name,
      most,
      type.dtype
    )
  end
  local row = descend(typer, call, args, type.rank - 1)
  return { row, typer:position(args[1 + type.rank], call.at, "an index") }
end

builtins["cg.load_vector"] = function(typer, call, args)
  local type = array_first(call, args, 0, 1)
  local dtype, given = types.dtypes[type.dtype], args[2 + type.rank]
  local count = not given and WIDEST_ACCESS / dtype.size
    or given and given.value
  local node = typer:emit(
    "load_vector",
    nil,
    call.at,
    vector_place(typer, call, args, count)
  )
  node.count = math.floor(count)
  return typer:table(call.syntax, typer:loaded(node, type.dtype))
end

builtins["cg.store_vector"] = function(typer, call, args)
  local type = array_first(call, args, 1)
  local items = typer:items(args[#args], call)
  local operands = vector_place(typer, call, args, #items)
  for _, item in ipairs(items) do
    for _, part in ipairs { typer:element(item, type.dtype, call.at) } do
      operands[#operands + 1] = part
    end
  end
  typer:emit("store_vector", nil, call.at, operands).count = #items
end
