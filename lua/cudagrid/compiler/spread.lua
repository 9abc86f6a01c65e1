-- Defines a kernel that takes tables anew, as a function of their numbers and arrays.
-- For the arguments `({ pos = p, dt = 0.1 }, n)`, that is
--   function(a, b, c) return kernel({ dt = a, pos = b }, c) end
-- See kernel/tables.lua for the launch's side.
local capture = require "cudagrid.compiler.capture"
local classes = require "cudagrid.compiler.classes"
local errors = require "cudagrid.compiler.errors"
local watch = require "cudagrid.compiler.watch"

---@param kernel cudagrid.Definition
---@param layout cudagrid.Layout
---@param captor cudagrid.Captor
---@return cudagrid.Syntax[] arguments, cudagrid.Declaration[] params, function? find_change
local function spread(kernel, layout, captor)
  local at, params, arguments = kernel.syntax.at, {}, {}

  ---@param part cudagrid.Part
  ---@return cudagrid.Syntax
  local function rebuild(part)
    local name, items = errors.plain(part.name), {}
    if part.kind == "passed" then
      params[#params + 1] = { name = name }
      return { op = "variable", at = at, decl = params[#params] }
    elseif part.kind == "left out" then
      local _, refusal = pcall(
        errors.refuse,
        at,
        "'%s' is no number, boolean, array or table, so a kernel cannot take it",
        name
      )
      if type(part.key) ~= "string" then error(refusal, 0) end
      return { op = "unusable", at = at, refusal = refusal }
    end
    for i, inner in ipairs(part) do
      local key = type(inner.key) == "string"
        and { op = "string", at = at, value = inner.key }
      items[i] = { key = key or nil, value = rebuild(inner) }
    end
    local meta = classes.metatable(captor, part.meta, name, at)
    return { op = "table", at = at, items = items, frozen = name, meta = meta }
  end

  capture.resume(captor, kernel.captured)
  for i, part in ipairs(layout) do
    arguments[i] = rebuild(part)
  end
  local names = classes.finish(captor, {})
  return arguments, params, watch.finder(names, captor.strings, captor.runtime)
end

return spread
