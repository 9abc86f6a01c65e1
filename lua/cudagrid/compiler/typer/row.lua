-- Whole rows of arrays: taking a short one apart, and assigning to one.
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local constant, refuse = Typer.constant, errors.refuse

local LONGEST = 4 -- A signature has the length of rows up to this.

---The length of an array's last axis, if that is short and known when compiling.
---@param array cudagrid.Node
---@param guess? boolean Goes by what a local or a table was last given.
---@return integer?
function Typer:row_length(array, guess)
  local setter = array.op == "get" and array.slot.setter
  local earlier = array.op == "row" and array.args[1]
    or guess and (array.sample or setter and setter.args[1])
  if earlier then return self:row_length(earlier, guess) end
  local extent = array.op == "shared" and array.args[#array.args]
  local length = extent and (extent.origin or extent).value
  if array.op == "argument" then
    self.lengths[array.position] = true
    length = self.signature[array.position].length
  end
  return length and length > 0 and length <= LONGEST and math.floor(length)
    or nil
end

---The elements of a short row.
---@param row cudagrid.Node
---@param at cudagrid.Token
---@return cudagrid.Node[]
function Typer:elements(row, at)
  local length, elements = row.type.rank == 1 and self:row_length(row, true), {}
  if not length then
    refuse(
      at,
      "only a row of 1 to %d elements can be taken apart, but this %s is not known "
        .. "to be one; index its elements one by one",
      LONGEST,
      row.type.name
    )
  end
  local count = constant(types.int, length, at)
  local same = self:compare("==", at, self:length(row, at), count)
  self:emit("assert", nil, at, { same }).message =
    "the rows that are taken apart here differ in length"
  for i = 1, length --[[@as integer]] do
    elements[i] = self:load(self:row(row, constant(types.int, i, at), at))
  end
  return elements
end

---Assigns the elements of one row to another. A short row is read before any store.
---@param syntax cudagrid.Syntax
---@param place cudagrid.Node
---@param row cudagrid.Node
function Typer:copy_row(syntax, place, row)
  local at, one = syntax.at, constant(types.int, 1, syntax.at)
  if row.type.rank ~= place.type.rank then
    local given = types.describe(row.type)
    refuse(at, "a row of rank %d cannot take %s", place.type.rank, given)
  elseif row.type.rank == 1 and self:row_length(row) then
    return self:fill_row(syntax, place, self:elements(row, at), "row")
  end
  local length = self:length(row, at)
  self:emit("has_length", nil, at, { place, length }).what = "row"
  self:count(
    { op = "for", at = at, body = {} },
    types.int,
    { one, length, one },
    function(i)
      self:fill(syntax, self:row(place, i, at), self:index(syntax, row, i))
    end
  )
end

---@param syntax cudagrid.Syntax
---@param place cudagrid.Node
---@param values cudagrid.Node[]
---@param what string What they came from.
function Typer:fill_row(syntax, place, values, what)
  local at = syntax.at
  local length = constant(types.int, #values, at)
  self:emit("has_length", nil, at, { place, length }).what = what
  for i, value in ipairs(values) do
    self:fill(syntax, self:row(place, constant(types.int, i, at), at), value)
  end
end

---Assigns a value to an element, or a list or a row of the right length to a whole row.
---@param syntax cudagrid.Syntax
---@param place cudagrid.Node
---@param value cudagrid.Node
function Typer:fill(syntax, place, value)
  local at, given = syntax.at, types.find(value.type)
  if place.type.rank == 0 then return self:store(place, value) end
  if given.kind == "array" then return self:copy_row(syntax, place, value) end
  if given.kind ~= "table" then
    refuse(
      at,
      "a whole row takes a list such as {x, y, z}, got %s; is an index missing?",
      types.describe(given)
    )
  elseif #given.keys > 0 then
    refuse(
      at,
      "a whole row takes a list, but the fields of this table are named (%s); "
        .. "give the values in order, without names",
      errors.plain(table.concat(given.keys, ", "))
    )
  end
  local call = { name = "a whole row", at = at, syntax = syntax }
  self:fill_row(syntax, place, self:items(value, call), "list")
end
