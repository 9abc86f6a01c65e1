-- The types of tables and arrays, and of what is read from and written to them.
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local constant, refuse = Typer.constant, errors.refuse

local CANNOT_GROW = "a table cannot grow in a loop or a branch or once it is "
  .. "stored, so give it every item at once, or make it with cg.table(n, 0)"
local CLASS_FIELDS = { __index = true, __newindex = true }

---Strings, classes and captured functions can be fields, as long as they never change.
---@param node cudagrid.Node
---@return boolean
local function is_static(node)
  return node.type == types.string
    or node.type == types.func and (node.lasting or not node.context)
    or node.type.kind == "table" and node.op == "constant"
end

---@param syntax cudagrid.Syntax
---@param items cudagrid.Node[]
---@param fields? table<string, cudagrid.Node>
---@param level? integer Tells apart the kinds of table that one call makes.
---@param meta? cudagrid.Node A class.
---@return cudagrid.Node
function Typer:table(syntax, items, fields, level, meta)
  local at, keys, slots, statics, names = syntax.at, {}, {}, {}, {}
  if #items > types.MAX_ITEMS then
    refuse(at, "a table has at most %d items; use an array", types.MAX_ITEMS)
  end
  local identities = {}
  for key, value in pairs(fields or {}) do
    local is_class = value.type.kind == "table" and CLASS_FIELDS[key]
    if is_class or is_static(value) then
      value = is_class and self:as_class(value, at) or value
      local shown = value.value or value.name or value.func and value.func.name
      statics[key] = value
      names[#names + 1] = ("%s = %s"):format(key, shown or value.type.kind)
      identities[#identities + 1] = key
        .. tostring(value.identity or value.func)
    elseif value.type ~= types.none then
      keys[#keys + 1], names[#names + 1] = key, key
      slots[key] = { name = ("the field '%s'"):format(errors.plain(key)) }
    end
  end
  table.sort(keys)
  table.sort(names)
  table.sort(identities)
  if #items > 0 then table.insert(names, 1, #items .. " items") end
  local name = ("table {%s}"):format(table.concat(names, ", "))
  local whole = name
    .. table.concat(identities)
    .. tostring(meta and meta.identity)
  local type = types.find(self:memo(syntax, whole .. (level or ""), {
    kind = "table",
    name = meta and ("%s of class '%s'"):format(name, meta.name or "?") or name,
    key = whole,
    length = #items,
    item = { name = "the items of a table" },
    keys = keys,
    fields = slots,
    frozen = syntax.frozen,
  }))
  type.statics, type.meta = statics, meta -- These nodes belong to the present pass.
  local args = {}
  for i = 1, #items + #keys do
    local key = keys[i - #items]
    args[i] = items[i] or fields and fields[key]
    if args[i].type == types.none then
      refuse(at, "item %d of the table is nil", i)
    end
    self:widen(type.fields[key] or type.item, args[i], at)
  end
  local node = self:emit("table", type, at, args)
  node.loop = self.loop
  return node
end

---@param syntax cudagrid.Syntax
---@return cudagrid.Node
function Typer:constructor(syntax)
  local items, fields = {}, {}
  for i, item in ipairs(syntax.items) do
    local key = item.key and self:value(item.key)
    if key and key.type ~= types.string then
      refuse(key.at, "a table's keys are names; list its other items in order")
    elseif key then
      fields[key.value] = self:value(item.value)
    else
      for _, value in
        ipairs(self:values(item.value, i < #syntax.items and 1 or nil))
      do
        items[#items + 1] = value
      end
    end
  end
  local meta = syntax.meta and self:value(syntax.meta)
  local node = self:table(syntax, items, fields, nil, meta)
  node.lasting = self.block == self.prelude and not syntax.frozen
  node.snapshot = syntax.identity and syntax
  node.identity = syntax.identity
    or node.lasting and self:memo(syntax, "identity", {})
    or nil
  return node
end

---@param object cudagrid.Node
---@param at cudagrid.Token
---@return cudagrid.Node
function Typer:length(object, at)
  local type = object.type
  if type.kind == "table" then return constant(types.int, type.length, at) end
  if type.kind ~= "array" or type.rank == 0 then
    refuse(at, "%s has no length", types.describe(type))
  end
  return self:dimension("extents", object, 1, at)
end

---@param list "extents"|"strides"
---@param array cudagrid.Node
---@param axis integer
---@param at cudagrid.Token
---@return cudagrid.Node
function Typer:dimension(list, array, axis, at)
  local node = self:emit("dimension", types.int, at, { array })
  node.list, node.axis, node.size = list, axis, self:most()
  return node
end

---@param syntax cudagrid.Syntax
---@param array cudagrid.Node
---@param key string
---@return cudagrid.Node
function Typer:array_field(syntax, array, key)
  local at, type = syntax.at, array.type
  if key == "dtype" then return constant(types.string, type.dtype, at) end
  if key == "rank" then return constant(types.int, type.rank, at) end
  if key == "itemsize" then
    return constant(types.int, types.dtypes[type.dtype].size, at)
  elseif key ~= "shape" and key ~= "strides" and key ~= "size" then
    refuse(
      at,
      "an array has no field '%s' in a kernel; it has shape, strides, size, "
        .. "rank, dtype and itemsize",
      errors.plain(key)
    )
  end
  local list, size = {}, constant(types.int, 1, at)
  for axis = 1, type.rank do
    list[axis] =
      self:dimension(key == "strides" and key or "extents", array, axis, at)
    if key == "size" then
      size = self:emit("operation", types.int, at, { size, list[axis] })
      size.operator, size.size = "*", self:most()
    end
  end
  return key == "size" and size or self:table(syntax, list)
end

---The part of an array at one index of its first axis. An element has rank 0.
---@param array cudagrid.Node
---@param index cudagrid.Node
---@param at cudagrid.Token
---@return cudagrid.Node
function Typer:row(array, index, at)
  local type = array.type
  if type.rank == 0 then
    refuse(at, "an array of rank 0 has no axis; write a:get() or a:set(v)")
  end
  local row = types.array(type.dtype, type.rank - 1, type.space)
  return self:emit(
    "row",
    row,
    at,
    { array, self:position(index, at, "an index") }
  )
end

---@param place cudagrid.Node
---@return cudagrid.Node
function Typer:load(place)
  local dtype = assert(place.type.dtype)
  if types.dtypes[dtype].part then
    return self:loaded(self:emit("load_parts", nil, place.at, { place }), dtype)[1]
  end
  return self:emit("load", types.dtypes[dtype].type, place.at, { place })
end

---Checks that a value can be stored as this dtype, and gives what to store. For a
---complex dtype, that is two parts.
---@param value cudagrid.Node
---@param dtype string
---@param at cudagrid.Token
---@return cudagrid.Node, cudagrid.Node?
function Typer:element(value, dtype, at)
  local kind, what = types.dtypes[dtype].type.kind, "an element of " .. dtype
  local part = types.dtypes[dtype].part
  if part then
    local re, im = self:parts(value, at, what)
    return self:element(re, part, at), (self:element(im, part, at))
  end
  if kind == "integer" then return self:integer(value, at, what) end
  if kind == "float" then
    self:to_be_rounded(Typer.number(value, at, what))
    return value
  end
  if value.type ~= types.bool then
    local given = types.describe(value.type)
    local test = Typer.is_complex(value) and "cg.bool(z)" or "x ~= 0"
    refuse(at, "%s must be a boolean, got %s; write %s", what, given, test)
  end
  return value
end

---@param place cudagrid.Node
---@param value cudagrid.Node
function Typer:store(place, value)
  local args = { place, self:element(value, place.type.dtype, place.at) }
  self:emit("store", nil, place.at, args)
end

---@param object cudagrid.Node
---@param key cudagrid.Node
---@param at cudagrid.Token
---@return cudagrid.Slot? slot, cudagrid.Node key
function Typer:cell(object, key, at)
  local type = types.find(object.type)
  if type.kind ~= "table" then
    local advice = types.is_number(type) and "; is there an index too many?"
      or ""
    refuse(at, "%s cannot be indexed%s", types.describe(type), advice)
  end
  if key.type == types.string then return type.fields[key.value], key end
  key = self:position(key, at, "an index")
  if
    type.length == 0
    or key.value and (key.value < 1 or key.value > type.length)
  then
    refuse(
      at,
      "the index is outside a table of %d items; %s",
      type.length,
      CANNOT_GROW
    )
  end
  if not key.value then self.lookups = self.lookups + 1 end
  return type.item, key
end

---@param syntax cudagrid.Syntax
---@param object cudagrid.Node
---@param key cudagrid.Node
---@return cudagrid.Node
function Typer:index(syntax, object, key)
  local at = syntax.at
  local handler
  object, handler = self:follow("__index", syntax, object, key)
  if handler then return self:handle(syntax, handler, { object, key }) end
  if object.type.kind == "array" then
    if key.type == types.string then
      return self:array_field(syntax, object, key.value)
    end
    local row = self:row(object, key, at)
    return row.type.rank == 0 and self:load(row) or row
  elseif key.value == "dtype" and object.type.machine then
    return constant(types.string, types.dtype_of(object.type), at)
  end
  if object.type.kind == "tile" then
    return self:tile_field(syntax, object, key)
  end
  return self:raw_index(syntax, object, key)
end

---The value that a table was made with at a key, and whether it surely holds that still.
---@param object cudagrid.Node
---@param key cudagrid.Node
---@return cudagrid.Node?, boolean?
function Typer:first_value(object, key)
  local made, type = object.sample or object, types.find(object.type)
  local cell = key.value or 1
  for i, name in ipairs(type.keys) do
    if name == cell then cell = type.length + i end
  end
  local value = made.op == "table" and made.args[cell]
  if not value then return nil end
  -- A table from outside the present loop may yet be changed further down.
  local is_sure = key.value
    and (object.origin or object) == made
    and not type.mutable
    and (type.frozen or made.loop == self.loop)
  return value.origin or value, is_sure and true or false
end

---@param syntax cudagrid.Syntax
---@param object cudagrid.Node
---@param key cudagrid.Node
---@return cudagrid.Node
function Typer:raw_index(syntax, object, key)
  local at, type = syntax.at, types.find(object.type)
  if type.members and key.type ~= types.string then
    return constant(types.none, nil, at)
  end
  local slot, index = self:cell(object, key, at)
  if slot then
    local first, is_sure = self:first_value(object, index)
    local origin = is_sure and first or nil
    -- What was passed in a table is used just as if it had been passed by itself.
    local is_passed = type.frozen and origin and origin.op == "argument"
    if
      origin
      and is_passed
      and (slot ~= type.item or origin.type.kind == "array")
    then
      return origin
    end
    local item = self:fetch("read", slot, at, { object, index })
    item.origin, item.sample = origin, first
    item.is_term = object.is_term and origin and origin.type == item.type
    item.unspelled = not math.type and type.frozen ~= nil
    return item
  end
  local member = type.members and type.members[key.value]
  local static = member and self:value(member) or type.statics[key.value]
  if static and static.refusal then error(static.refusal) end
  return static or constant(types.none, nil, at)
end

---@param list cudagrid.Node
---@param call cudagrid.Call
---@return cudagrid.Node[]
function Typer:items(list, call)
  if list.type.kind == "array" and call.name:find("unpack") then
    return self:elements(list, call.at)
  elseif list.type.kind ~= "table" then
    refuse(
      call.at,
      "%s takes a table, got %s",
      call.name,
      types.describe(list.type)
    )
  end
  local items = {}
  self:check_list(list, call.name, call.syntax)
  for i = 1, list.type.length do
    items[i] =
      self:raw_index(call.syntax, list, constant(types.int, i, call.at))
  end
  return items
end

---@param syntax cudagrid.Syntax
---@param object cudagrid.Node
---@param key cudagrid.Node
---@param value cudagrid.Node
function Typer:assign_index(syntax, object, key, value)
  if object.is_element and syntax.object.op == "index" then
    refuse(
      syntax.at,
      "a complex element is a copy, so store it whole, as in a[i] = cg.complex(x, a[i].im)"
    )
  end
  local owner, handler = self:follow("__newindex", syntax, object, key)
  if handler then
    self:invoke(syntax, handler, { owner, key, value }, 0)
  elseif owner.type.kind == "array" then
    self:fill(syntax, self:row(owner, key, syntax.at), value)
  else
    self:raw_assign(syntax, owner, key, value)
  end
end

---@param syntax cudagrid.Syntax
---@param object cudagrid.Node
---@param key cudagrid.Node
---@param value cudagrid.Node
function Typer:raw_assign(syntax, object, key, value)
  local at, type = syntax.at, types.find(object.type)
  local added = key.type == types.string
      and not (type.fields or {})[key.value]
      and key.value
    or type.length and key.value == type.length + 1 and 1
  if added and self:remake(syntax, object, { [added] = value }, type.meta) then
    return
  end
  -- A constructor may well repeat `self.__index = self` at each call.
  local old = (type.members or type.statics and type.statics[key.value or 0])
    and value.identity
    and self:raw_index(syntax, object, key)
  if old and old.identity == value.identity then return end
  if type.frozen then
    refuse(
      at,
      "'%s' is a copy of the script's table; store into an array, as from cg.array",
      type.frozen
    )
  end
  local slot, index = self:cell(object, key, at)
  if not slot then
    refuse(
      at,
      "there is no field '%s' to set; %s",
      errors.plain(key.value),
      CANNOT_GROW
    )
  elseif value.type == types.none then
    refuse(at, "a table cannot shrink, so its items cannot be nil")
  end
  ---@cast slot cudagrid.Slot
  type.mutable = true
  self:assign(slot, value, at)
  self:emit("write", nil, at, { object, index, value }).slot = slot
end
