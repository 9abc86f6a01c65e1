-- The text of a kernel's function while it is being written: its statements, the functions
-- that it calls, and its operands. element.lua and body.lua add to this class.
--
-- A skeleton loads the operands whose accesses run along the kernel's loops. The function
-- loads the rest by itself, from a whole array and a counter.
local access = require "cudagrid.ops.fusion.access"
local code = require "cudagrid.ops.recipe.code"
local formula = require "cudagrid.ops.recipe.formula"
local graph = require "cudagrid.ops.fusion.graph"
local view = require "cudagrid.ops.recipe.view"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

---An operand of the function. It is a number, a counter if it has a `role`, a whole array
---if it has a `reach`, and otherwise an array that the skeleton loads from.
---@class cudagrid.Wanted
---@field name string
---@field number? cudagrid.View
---@field role? "position"|"address"
---@field reach? cudagrid.Size
---@field from? cudagrid.Origin
---@field access cudagrid.Access A number has none.
---@field raw? boolean Its elements are taken as bits.

---@class cudagrid.Statement
---@field text string
---@field order number Where `interleave` puts it.
---@field unless? string It only runs if this variable is false.

---A thread may compute several elements together, each of which has a slot.
---@class cudagrid.FusedSource
---@field kernel cudagrid.Group
---@field operands cudagrid.Wanted[] They are also found here by their keys.
---@field functions table<any, any> It lists the functions that the text calls, and maps each to its name.
---@field statements cudagrid.Statement[]
---@field order number That of the next statement.
---@field is_fixed? boolean The statements must stay in their order.
---@field slots string[][] The text that picks each slot from an operand, by vector and element.
---@field slot string The present slot's, or "" if the function has only one element.
---@field known table<any, table> The elements that the present scope has, by their keys, and the results of each fold.
---@field bindings table<cudagrid.Axis, cudagrid.Access> The present index along each axis that is not a loop.
---@field raw? boolean Elements are being moved as bits.
---@field assumes? boolean It has the operands for assuming the main part of each `concat`.
local Source = {}
Source.__index = Source

---@param kernel cudagrid.Group
---@return cudagrid.FusedSource
function Source.new(kernel)
  return setmetatable({ kernel = kernel, operands = {} }, Source)
end

---Joins texts in pairs, as a balanced tree.
---@param texts string[]
---@param format string
---@return string
function Source.tree(texts, format)
  if #texts == 1 then return texts[1] end
  local half = math.ceil(#texts / 2)
  return format:format(
    Source.tree({ unpack(texts, 1, half) }, format),
    Source.tree({ unpack(texts, half + 1) }, format)
  )
end

---@param text string
---@return cudagrid.Statement
function Source:say(text)
  table.insert(self.statements, { text = text, order = self.order })
  return self.statements[#self.statements]
end

---Gives a name for the local that the next statement declares.
---@return string
function Source:next_name()
  return "v" .. #self.statements + 1
end

---Declares a local with this value, and gives its name.
---@param value string
---@return string
function Source:let(value)
  local name = self:next_name()
  self:say(("local %s = %s"):format(name, value))
  return name
end

---@param f cudagrid.Function
---@param ... string
---@return string
function Source:call(f, ...)
  if not self.functions[f] then
    table.insert(self.functions, f)
    self.functions[f] = "f" .. #self.functions
  end
  return ("%s(%s)"):format(self.functions[f], table.concat({ ... }, ", "))
end

---Gives the text of the first slot in which an access is what it is in the present slot.
---Gives "" if the access is the same in all slots.
---@param a cudagrid.Access
---@return string
function Source:slot_of(a)
  local kernel = self.kernel
  local varies = a[1] ~= nil
  if kernel.holds then varies = access.stride(a, kernel.row) ~= 0 end
  if kernel.across and access.stride(a, kernel.across) ~= 0 then
    return varies and self.slot or (self.slot:gsub("^%b[]", "[1]"))
  elseif kernel.across and varies then
    return (self.slot:gsub("%b[]$", "[1]"))
  end
  return varies and self.slot or ""
end

---Gives the name of an operand, which is added unless an equal one has been.
---@param key any
---@param wanted table
---@return string
function Source:operand(key, wanted)
  key = wanted.access and key .. ":" .. access.key(wanted.access) or key
  local found = self.operands[key]
  if found then -- The recipe must only serve calls in which the two are equal too.
    if wanted.access then access.same(wanted.access, found.access) end
    if wanted.reach then formula.equal(wanted.reach, found.reach) end
    return found.name
  end
  wanted.name = "a" .. #self.operands + 1
  self.operands[key], self.operands[#self.operands + 1] = wanted, wanted
  return wanted.name
end

---@param n any The view of a number, or a size.
---@return string
function Source:number(n)
  if type(n) == "number" then return ("(%.0f)"):format(n) end
  return self:operand(n, { number = n.source and n or view.count(n) })
end

---Gives the text of a bound access without its offset, and how far that can go beyond its
---counter.
---@param a cudagrid.Access
---@param role "position"|"address"
---@return string, cudagrid.Size
function Source:distance(a, role)
  local steps, terms, reach = { offset = 0 }, { "0" }, 2
  for _, term in ipairs(a) do
    if term.axis.text then
      terms[#terms + 1] = term.axis.text .. " * " .. self:number(term.stride)
      reach = reach + term.axis.extent * formula.abs(term.stride)
    else
      steps[#steps + 1] = term
    end
  end
  if steps[1] then
    terms[1] = self:operand(role, { role = role, access = steps })
      .. self:slot_of(steps)
  end
  return table.concat(terms, " + "), reach
end

---Gives an element of an array in memory.
---@param from cudagrid.Origin
---@param a cudagrid.Access It is bound.
---@return string
function Source:load(from, a)
  local key = ("%s %s "):format(graph.name(from), tostring(self.raw))
  local wanted = { from = from, access = a, raw = self.raw }
  if not (a.guarded or access.has(a, "picked")) then
    return self:operand(key .. tostring(a.assumed), wanted) .. self:slot_of(a)
  end
  local distance, reach = self:distance(a, "address")
  wanted.access, wanted.reach = { offset = a.offset }, reach
  local whole = self:operand(key .. formula.values({ reach })[1], wanted)
  return self:let(("%s.whole[1 + %s]"):format(whole, distance))
end

---Has `write` add statements for several slots, and then puts those of each node together.
---The JIT keeps that order, and so loads a node's constants only once, and overlaps the
---slots' instructions. Neighbours that run only `unless` something is sure share one test.
---@param write function
function Source:interleave(write)
  local all, added, index = self.statements, {}, {}
  local before = #all
  self.is_fixed = false
  write()
  for i = #all, before + 1, -1 do
    added[i - before], index[all[i]], all[i] = all[i], i, nil
  end
  table.sort(added, function(a, b)
    if self.is_fixed or a.order == b.order then return index[a] < index[b] end
    return a.order < b.order
  end)
  for _, statement in ipairs(added) do
    local last = all[#all]
    if statement.unless and last.unless then
      last.unless = last.unless .. " and " .. statement.unless
      last.text = last.text .. " " .. statement.text
    else
      all[#all + 1] = statement
    end
  end
end

---Writes a function. It takes the functions that it calls, which are bound here, then the
---parameters in `own`, and then the operands.
---@param own string[]
---@param write fun(): string Adds the statements, and gives what to return.
---@return cudagrid.Function
function Source:finish(own, write)
  self.functions, self.statements, self.known, self.bindings = {}, {}, {}, {}
  self.slot, self.order = "", 0
  local result, names, lines = write(), {}, {}
  for i, f in ipairs(self.functions) do
    names[i] = self.functions[f]
  end
  names = view.concat(names, own)
  for _, operand in ipairs(self.operands) do
    names[#names + 1] = operand.name
  end
  for i, s in ipairs(self.statements) do
    lines[i] = s.unless and ("if not (%s) then %s end"):format(s.unless, s.text)
      or s.text
  end
  local text = ("function(%s)\n%s\nreturn %s\nend"):format(
    table.concat(names, ", "),
    table.concat(lines, "\n"),
    result
  )
  return code.bind(code.written(text), unpack(self.functions))
end

return Source
