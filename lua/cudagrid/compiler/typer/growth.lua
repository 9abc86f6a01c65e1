-- New tables that are still being built. A constructor in Lua often starts from `{}`,
-- and then adds fields and a metatable. A table's type is fixed, so each such step
-- makes another table, which takes over the node of the first.
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local constant = Typer.constant

---Visits the nodes of a block from `first` on, and all that are nested in them.
---@param block? cudagrid.Node[]
---@param first integer
---@param visit fun(node: cudagrid.Node)
local function walk(block, first, visit)
  for i = first, block and #block or 0 do
    local node = block --[[@as cudagrid.Node[] ]][i]
    visit(node)
    for _, part in ipairs { "head", "body", "yes", "no" } do
      walk(node[part], 1, visit)
    end
  end
end

---The place of a node in a block, if every path from there reaches the block's end.
---@param block cudagrid.Node[]
---@param node cudagrid.Node
---@return integer?
local function place_before_end(block, node)
  local place, ahead = #block, {}
  while place > 0 and block[place] ~= node do
    place = place - 1
  end
  if place == 0 then return nil end
  walk(block, place, function(later)
    if later.op == "jump" then ahead[later.label or later] = true end
    ahead[later] = later.op == "jump" and ahead[later] or nil
  end)
  return next(ahead) == nil and place or nil
end

---Gives a new table more fields, or one more item, and this metatable. It returns
---false if the table is no longer new: something holds it, or paths have parted.
---@param syntax cudagrid.Syntax
---@param object cudagrid.Node
---@param more table<string|integer, cudagrid.Node> Its item, if any, is at 1.
---@param meta? cudagrid.Node
---@return boolean
function Typer:remake(syntax, object, more, meta)
  local block, type, at = self.block, types.find(object.type), syntax.at
  local is_new = object.op == "table" and not (object.stored or type.frozen)
  for key, value in pairs(more) do -- Only a class can hold itself.
    is_new = is_new and (value ~= object or key == "__index")
  end
  local place = is_new and place_before_end(block, object)
  if not place then return false end
  local items, fields = {}, {}
  for i = 1, type.length do
    items[i] = self:raw_index(syntax, object, constant(types.int, i, at))
  end
  for _, key in ipairs(type.keys) do
    fields[key] =
      self:raw_index(syntax, object, constant(types.string, key, at))
  end
  for key, value in pairs(type.statics) do
    fields[key] = value
  end
  for key, value in pairs(more) do
    if key == 1 then
      items[#items + 1] = value
    else
      fields[key] = value
    end
  end
  local old = { op = "table", type = type, at = object.at, args = object.args }
  block[place] = old
  walk(block, place, function(later)
    if later.args[1] == object then later.args[1] = old end
  end)
  local new = self:table(syntax, items, fields, nil, meta)
  object.type, object.args, block[#block] = new.type, new.args, object
  return true
end
