-- The types of tiles, and the builtins that make and use them.
--
-- Whatever acts on a tile element by element is typed once, for one element, by the
-- rules for numbers. That code becomes the `body` of a "tile_map", which tile/ lowers
-- again for each element that a thread holds.
local errors = require "cudagrid.compiler.errors"
local functions = require "cudagrid.compiler.typer.math"
local set_of = require "cudagrid.compiler.set"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local constant, refuse = Typer.constant, errors.refuse

---@type table<string, cudagrid.Builtin>
local builtins = Typer.builtins

local MOST_EXTENT = 2 ^ 15
local CELLS = 32 -- A thread typically holds so many elements, by which loops are weighed.

---@param node cudagrid.Node
---@return boolean
local function is_tile(node)
  return node.type.kind == "tile"
end

---@param type cudagrid.Type
---@return string
local function shape_text(type)
  return ("%dx%d"):format(type.rows, type.columns)
end

---@param typer cudagrid.Typer
---@param op string
---@param type cudagrid.Type?
---@param at cudagrid.Token
---@param args cudagrid.Node[]
---@return cudagrid.Node
local function emit(typer, op, type, at, args)
  if typer.in_element then
    refuse(at, "a function that t:map calls works on numbers, not on tiles")
  end
  typer.meetings, typer.weight = typer.meetings + 1, typer.weight + CELLS ^ 2
  typer.has_tiles = true
  return typer:emit(op, type, at, args)
end

---@param type cudagrid.Type
---@param at cudagrid.Token
---@return cudagrid.Node
local function stand_in(type, at)
  return { op = "element", type = type, at = at, args = {} }
end

---The dtype of a tile whose elements are computed in this type.
---@param type cudagrid.Type
---@return string
local function dtype_for(type)
  if type == types.bool then return "bool" end
  if not type.weak then return type.name end
  if type.kind == "integer" then return "i64" end
  return type == types.of_long and "f64" or "f32"
end

---@param typer cudagrid.Typer
---@param at cudagrid.Token
---@param x cudagrid.Node
---@param dtype string
---@return cudagrid.Node
local function cast(typer, at, x, dtype)
  local call = { name = "a tile", at = at, syntax = {} }
  return builtins["cg." .. dtype](typer, call, { x }) --[[@as cudagrid.Node]]
end

---@param at cudagrid.Token
---@param operands cudagrid.Node[]
---@return number[] shape
local function broadcast(at, operands)
  local rows, columns, shapes, fits = 1, 1, {}, true
  for _, operand in ipairs(operands) do
    if is_tile(operand) then
      local r, c = assert(operand.type.rows), assert(operand.type.columns)
      fits = fits
        and (r == rows or math.min(r, rows) == 1)
        and (c == columns or math.min(c, columns) == 1)
      rows, columns = math.max(rows, r), math.max(columns, c)
      shapes[#shapes + 1] = shape_text(operand.type)
    end
  end
  if not fits then
    refuse(at, "tiles of %s do not broadcast", table.concat(shapes, " and "))
  end
  return { rows, columns }
end

---Types a tile whose elements `write` computes. It is given an element of each operand
---that is a tile, the other operands as they are, and then the row and the column.
---@param at cudagrid.Token
---@param operands cudagrid.Node[]
---@param write fun(given: cudagrid.Node[], row: cudagrid.Node, column: cudagrid.Node): cudagrid.Node
---@param dtype? string By default, that of the result.
---@param shape? number[] By default, that of the operands.
---@return cudagrid.Node
function Typer:each(at, operands, write, dtype, shape)
  local node, given = emit(self, "tile_map", nil, at, {}), {}
  shape, node.elements = shape or broadcast(at, operands), {}
  for i, operand in ipairs(operands) do
    given[i] = operand
    if is_tile(operand) then
      given[i] = stand_in(types.dtypes[operand.type.dtype].type, at)
      table.insert(node.args, operand)
      table.insert(node.elements, given[i])
    end
  end
  node.row, node.column = stand_in(types.int, at), stand_in(types.int, at)
  node.row.size, node.column.size = MOST_EXTENT, MOST_EXTENT
  self.in_element = true
  node.body = self:nested(function()
    local result = write(given, node.row, node.column)
    if not self.reachable then refuse(at, "this never gives an element") end
    if result.type ~= types.bool then Typer.number(result, at, "an element") end
    dtype = dtype or dtype_for(result.type)
    node.result = cast(self, at, result, dtype)
  end)
  self.in_element = false
  node.type = types.tile(dtype --[[@as string]], shape[1], shape[2])
  return node
end

---@param typer cudagrid.Typer
---@param at cudagrid.Token
---@param tile cudagrid.Node
---@param dtype string
---@return cudagrid.Node
local function converted(typer, at, tile, dtype)
  if tile.type.dtype == dtype then return tile end
  return typer:each(at, { tile }, function(given)
    return given[1]
  end, dtype)
end

local COMPARES = set_of "< <= > >= == ~="

---Types an operator of which one operand at least is a tile.
---@param syntax cudagrid.Syntax
---@param a cudagrid.Node
---@param b cudagrid.Node
---@return cudagrid.Node
function Typer:tile_operator(syntax, a, b)
  if COMPARES[syntax.operator] then
    refuse(syntax.at, "tiles cannot be compared; compare elements in t:map")
  elseif a.type.kind == "array" or b.type.kind == "array" then
    refuse(
      syntax.at,
      "a tile cannot meet an array; load that with cg.load_tile"
    )
  end
  -- A product that is written as a term is computed with the sum, so as to be one fma.
  local operands, terms = {}, {}
  for side, node in ipairs { a, b } do
    local written = side == 1 and syntax.left or syntax.right
    while written and written.op == "paren" do
      written = written.value
    end
    local joins = syntax.operator:find("^[-+]$")
      and node.factors
      and node.result.args[1].type == types.f32
      and written
      and node.at == written.at
    terms[side] = { first = #operands + 1, product = joins and written }
    for _, operand in ipairs(joins and node.factors or { node }) do
      operands[#operands + 1] = operand
    end
  end
  local node = self:each(syntax.at, operands, function(given)
    local function term(t)
      local x = given[t.first]
      return t.product and self:binary(t.product, x, given[t.first + 1]) or x
    end
    return self:binary(syntax, term(terms[1]), term(terms[2]))
  end)
  node.factors = syntax.operator == "*" and operands or nil
  return node
end

---@param syntax cudagrid.Syntax
---@param tile cudagrid.Node
---@param key cudagrid.Node
---@return cudagrid.Node
function Typer:tile_field(syntax, tile, key)
  local at, type = syntax.at, tile.type
  if key.value == "dtype" then return constant(types.string, type.dtype, at) end
  if key.value ~= "shape" then
    refuse(
      at,
      "a tile has the fields shape and dtype, and no thread holds all of its "
        .. "elements; reach those with t:map, or store the tile"
    )
  end
  local rows = constant(types.int, type.rows, at)
  local node =
    self:table(syntax, { rows, constant(types.int, type.columns, at) })
  node.type.frozen = "shape"
  return node
end

---@param typer cudagrid.Typer
---@param node cudagrid.Node
---@param call cudagrid.Call
---@return number[]
local function shape_of(typer, node, call)
  local type, shape = types.find(node.type), {}
  local is_constant = (type.length == 1 or type.length == 2)
    and not type.keys[1]
  if is_constant then type.frozen = type.frozen or "shape" end -- Nothing may change it now.
  for i, item in ipairs(is_constant and typer:items(node, call) or {}) do
    shape[i] = item.origin or item
    is_constant = is_constant and shape[i].value and types.is_number(item.type)
  end
  if not is_constant then
    refuse(call.at, "%s takes a constant shape, such as {64, 32}", call.name)
  end
  for _, extent in ipairs(shape) do
    local n = extent.value
    if n < 1 or n > MOST_EXTENT or MOST_EXTENT % n ~= 0 or n % 1 ~= 0 then
      refuse(
        call.at,
        "the extents of a tile are powers of two up to %d, got %.14g; round up, "
          .. "since a tile may pass the edges of an array",
        MOST_EXTENT,
        n
      )
    end
  end
  return { shape[2] and shape[1].value or 1, shape[#shape].value }
end

---@param node cudagrid.Node
---@param call cudagrid.Call
---@return cudagrid.Type
local function tile_type(node, call)
  if is_tile(node) then return node.type end
  refuse(
    call.at,
    "%s takes a tile, got %s",
    call.name,
    types.describe(node.type)
  )
  return types.none
end

builtins["cg.tile"] = function(typer, call, args)
  Typer.arity(call, args, 2, 3)
  local shape, dtype =
    shape_of(typer, args[1], call), Typer.real_dtype(args[3], call)
  return typer:each(call.at, {}, function()
    return typer:element(args[2], dtype, call.at)
  end, dtype, shape)
end

---Gives the matrix or the vector that a tile is part of, and the indices in that of the
---tile's first element.
---@param typer cudagrid.Typer
---@param call cudagrid.Call
---@param args cudagrid.Node[]
---@param shape number[]
---@return cudagrid.Node[]
local function corner(typer, call, args, shape)
  local array, rank = args[1], args[1].type.rank
  if array.type.kind ~= "array" or rank == 0 then
    local given = types.describe(array.type)
    refuse(call.at, "%s takes an array with axes, got %s", call.name, given)
  elseif types.dtypes[array.type.dtype].part then
    refuse(call.at, "a tile holds real numbers; pass a:real() and a:imag()")
  elseif args[2].type.length ~= rank then
    refuse(
      call.at,
      "%s takes a list such as {i, j}, with an index for each of the array's %d axes",
      call.name,
      rank
    )
  elseif rank == 1 and math.min(shape[1], shape[2]) > 1 then
    local text =
      "an array of rank 1 has no tile of %dx%d; use a row or a column"
    refuse(call.at, text, shape[1], shape[2])
  end
  local place = { array }
  for axis, index in ipairs(typer:items(args[2], call)) do
    if axis <= rank - 2 then
      place[1] = typer:row(place[1], index, call.at)
    else
      place[#place + 1] = typer:position(index, call.at, "an index")
    end
  end
  return place
end

builtins["cg.load_tile"] = function(typer, call, args)
  Typer.arity(call, args, 3, 3)
  local shape = shape_of(typer, args[3], call)
  local place = corner(typer, call, args, shape)
  local type = types.tile(args[1].type.dtype, shape[1], shape[2])
  return emit(typer, "tile_load", type, call.at, place)
end

builtins["cg.store_tile"] = function(typer, call, args)
  Typer.arity(call, args, 3, 3)
  local tile, type = args[3], tile_type(args[3], call)
  local place = corner(typer, call, args, { type.rows, type.columns })
  local dtype = args[1].type.dtype --[[@as string]]
  if type.dtype ~= dtype then
    local can_fail = types.dtypes[type.dtype].type.kind == "float"
      and types.dtypes[dtype].type.kind == "integer"
    if can_fail then -- What is not stored need not be whole.
      local clip = { tile, place[1], place[2], place[3] }
      tile = emit(typer, "tile_clip", type, call.at, clip)
    end
    tile = typer:each(call.at, { tile }, function(given)
      return typer:element(given[1], dtype, call.at)
    end, dtype)
  end
  table.insert(place, 1, tile)
  emit(typer, "tile_store", nil, call.at, place)
end

---@param node? cudagrid.Node
---@param call cudagrid.Call
---@return boolean
local function wants_tf32(node, call)
  if not node or node.type == types.none then return false end
  local is_known = node.op == "table" and node.type.name == "table {tf32}"
  if not is_known or type(node.args[1].value) ~= "boolean" then
    refuse(call.at, "the only option of cg.matmul is {tf32 = true}, a constant")
  end
  return node.args[1].value
end

builtins["cg.matmul"] = function(typer, call, args)
  Typer.arity(call, args, 2, 4)
  local at, a, b = call.at, tile_type(args[1], call), tile_type(args[2], call)
  if a.columns ~= b.rows then
    local text = "cannot multiply tiles of %s and %s: the inner extents differ"
    refuse(at, text, shape_text(a), shape_text(b))
  end
  local x, y = types.dtypes[a.dtype].type, types.dtypes[b.dtype].type
  if x == types.bool or y == types.bool then
    refuse(at, "cannot multiply tiles of bool; give them numbers with t:astype")
  end
  local joined, sum = types.join(x, y), args[3]
  if sum and sum.type.kind == "table" then
    refuse(at, "the options of cg.matmul come after the sum, which may be nil")
  elseif not sum or sum.type == types.none then
    sum = typer:each(at, {}, function()
      return constant(types.int, 0, at)
    end, joined.name, { a.rows, b.columns })
  end
  local type = tile_type(sum, call)
  local held = types.dtypes[type.dtype]
  if type.rows ~= a.rows or type.columns ~= b.columns then
    local text = "the product is %dx%d, but the sum that it is added to is %s"
    refuse(at, text, a.rows, b.columns, shape_text(type))
  elseif
    held.size < 4
    or types.join(held.type, joined).machine ~= held.type.machine
  then
    local text = "a sum of %s cannot hold products of %s and %s; make it %s"
    refuse(at, text, type.dtype, a.dtype, b.dtype, joined.name)
  end
  local node = emit(typer, "tile_product", type, at, { args[1], args[2], sum })
  node.tf32 = wants_tf32(args[4], call)
  return node
end

---The methods of tiles, whose first argument is the tile.
---@type table<string, cudagrid.Builtin>
local methods = {}

---@param at cudagrid.Token The method's name.
---@return cudagrid.Node
function Typer:tile_method(at)
  if not methods[at.text] then
    refuse(
      at,
      "a tile has no method '%s'%s",
      at.text,
      errors.hint(at.text, methods, functions)
    )
  end
  return self:value { op = "builtin", at = at, name = "t:" .. at.text }
end

function methods.transpose(typer, call, args)
  local tile = table.remove(args, 1)
  Typer.arity(call, args, 0, 0)
  local type = tile.type
  local turned = types.tile(type.dtype, type.columns, type.rows)
  return emit(typer, "tile_transpose", turned, call.at, { tile })
end

function methods.astype(typer, call, args)
  local tile = table.remove(args, 1)
  Typer.arity(call, args, 1, 1)
  return converted(typer, call.at, tile, Typer.real_dtype(args[1], call))
end

function methods.map(typer, call, args)
  local f = args[2] and table.remove(args, 2)
  if not f or f.type ~= types.func then
    refuse(
      call.at,
      "t:map takes a function, as in t:map(function(x, i, j) ... end)"
    )
  end
  return typer:each(call.at, args, function(given, row, column)
    if f.func then -- A builtin such as math.max would take these for more numbers.
      given[#given + 1], given[#given + 2] = row, column
    end
    return typer:handle(call.syntax, f, given)
  end)
end

---@type cudagrid.Builtin
local function add(typer, call, args)
  return typer:apply("+", call.at, args)
end

for name, combine in pairs {
  sum = add,
  max = functions["cg.maximum"],
  min = functions["cg.minimum"],
} do
  methods[name] = function(typer, call, args)
    local at, tile = call.at, table.remove(args, 1)
    Typer.arity(call, args, 0, 1)
    local axis = args[1] and (args[1].value or args[1].type ~= types.none and 0)
    if axis and axis ~= 1 and axis ~= 2 then
      refuse(
        at,
        "the axis of t:%s is the constant 1 or 2, or none for all",
        name
      )
    end
    local dtype = tile.type.dtype
    local type = types.dtypes[dtype].type
    if name == "sum" then
      dtype = (type.kind == "float" or type == types.u64) and type.name or "i64"
    elseif type == types.bool then
      refuse(at, "a tile of bool has no %s; take its sum", name)
    end
    tile, type = converted(typer, at, tile, dtype), types.dtypes[dtype].type
    for _, along in ipairs(axis and { axis } or { 2, 1 }) do
      local rows, columns = tile.type.rows, tile.type.columns
      local left =
        types.tile(dtype, along == 1 and 1 or rows, along == 2 and 1 or columns)
      tile = emit(typer, "tile_fold", left, at, { tile })
      tile.axis, tile.elements =
        along, { stand_in(type, at), stand_in(type, at) }
      tile.body = typer:nested(function()
        tile.result = combine(typer, call, tile.elements)
      end)
    end
    return axis and tile or emit(typer, "tile_item", type, at, { tile })
  end
end

for name, method in pairs(methods) do
  builtins["t:" .. name] = method
end

-- The functions of numbers take tiles too, and apply to each element.
for path, of_numbers in pairs(functions) do
  builtins[path] = function(typer, call, args)
    for _, arg in ipairs(args) do
      if is_tile(arg) then
        return typer:each(call.at, args, function(given)
          return (of_numbers(typer, call, given)) --[[@as cudagrid.Node]]
        end)
      end
    end
    return of_numbers(typer, call, args)
  end
end
