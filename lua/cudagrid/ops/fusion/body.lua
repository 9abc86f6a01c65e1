-- The third pass of fusion, which writes the function that each skeleton takes, in the
-- kernel language.
local kit = require "cudagrid.ops.skeleton.kit"

---@class cudagrid.FusedSource
local Source = require "cudagrid.ops.fusion.source"
require "cudagrid.ops.fusion.element"

local TRIED = 4 -- The quick results of so many slots share a test.

---Calls f for each result that the kernel stores, and for each place along its unrolled
---axis. Gives the list of what f gives.
---@param f fun(node: cudagrid.Stage, a: cudagrid.Access): any
---@return any[]
function Source:each_sink(f)
  local unrolled, list = self.kernel.unrolled, {}
  for _, sink in ipairs(self.kernel.sinks) do
    for index = 0, unrolled and unrolled.extent - 1 or 0 do
      if unrolled then self.bindings[unrolled] = { offset = index } end
      list[#list + 1] = f(sink.node, sink.access)
    end
  end
  return list
end

---Whether a stored result is moved as bits, which keeps even those of a NaN.
---@param node cudagrid.Stage
---@return true?
function Source.is_raw(node)
  local is_half = node.dtype == "f16" or node.dtype == "bf16"
  return is_half and node.only_moves or nil
end

---Gives the record of the present slot's results, each ready for its store.
---@return string
function Source:record()
  local values = self:each_sink(function(node, a)
    self.raw = Source.is_raw(node)
    local _, exact = self:compute(node, a)
    local name = self.raw and "u16" or node.dtype
    self.raw = nil
    return self:call(kit.convert, exact, ("%q"):format(name))
  end)
  return Source.tree(values, "{x = %s, y = %s}")
end

---@param width integer
---@param depth integer
function Source:set_slots(width, depth)
  self.slots = {}
  for d = 1, depth do
    self.slots[d] = {}
    for k = 1, width do
      self.slots[d][k] = ("[%d][%d]"):format(d, k)
    end
  end
end

---Gives the records of all the slots, as a list of vectors.
---@param is_quick? boolean
---@return string
function Source:records(is_quick)
  local vectors, count = {}, 0
  self:interleave(function()
    for d, slots in ipairs(self.slots) do
      local records = {}
      for k, slot in ipairs(slots) do
        self.tries = is_quick and math.floor(count / TRIED) / 64 or nil
        self.slot, count = slot, count + 1
        records[k] = self:record()
      end
      vectors[d] = "{" .. table.concat(records, ", ") .. "}"
    end
  end)
  self.tries = nil
  return "{" .. table.concat(vectors, ", ") .. "}"
end

---Gives the function of one element for skeleton/map.lua.
---@return cudagrid.Function
function Source:map()
  return self:finish({}, function()
    return self:record()
  end)
end

---Gives the function for skeleton/map.lua that computes a thread's elements together. If
---that assumes the main part of each `concat`, the test for it comes second.
---@param width integer
---@param depth integer
---@param assumes boolean
---@return cudagrid.Function, cudagrid.Function?
function Source:together(width, depth, assumes)
  local tests = {}
  self:set_slots(width, depth)
  self.tests = assumes and tests or nil
  local f = self:finish({}, function()
    return self:records(true)
  end)
  self.tests = nil
  if not tests[1] then return f end
  return f,
    self:finish({}, function()
      return Source.tree(tests, "(%s and %s)")
    end)
end

---Gives the body for skeleton/ending.lua.
---@param width integer
---@param depth integer
---@return cudagrid.Function
function Source:ending(width, depth)
  self:set_slots(width, depth)
  return self:finish({ "sums" }, function()
    return self:records(true)
  end)
end

---Gives the function that computes the operands of all the kernel's folds, in turn.
---@return cudagrid.Function
function Source:reduce()
  return self:finish({}, function()
    local lists = self:each_sink(function(node, a)
      return table.concat(self:inputs(node, a), ", ")
    end)
    return table.concat(lists, ", ")
  end)
end

---Has the lanes of a row load some operands, just before a statement.
---@param names string
---@param statement cudagrid.Statement
function Source:gather(names, statement)
  local loads =
    self:call(kit.gather, "columns", tostring(#self.slots[1]), names)
  statement.text = ("local %s = %s\n%s"):format(names, loads, statement.text)
end

---Finds where an operand may be loaded late, which saves registers. That is worth it for
---one that all the rows share, and that is therefore in the cache.
---@param wanted cudagrid.Wanted
---@param folded integer How many statements the folds have.
---@return cudagrid.Statement?
function Source:late_use(wanted, folded)
  local a = wanted.access
  if self.is_fixed or not (a and #a == 1 and a[1].axis == self.kernel.row) then
    return nil
  end
  for i, statement in ipairs(self.statements) do
    if statement.text:find(wanted.name .. "[", 1, true) then
      return i > folded and statement or nil
    end
  end
end

---Computes the folds that lanes hold. They come first, so that no branch is around one, and
---all the lanes take part.
function Source:fold_held()
  local held = self.kernel.held
  self.slot = self.slots[1][1]
  for i = #held, 1, -1 do
    self:compute(held[i].node, held[i].access)
  end
end

---Gives the body for skeleton/columns.lua.
---@param width integer
---@param depth integer
---@return cudagrid.Function
function Source:columns(width, depth)
  local function write()
    self:fold_held()
    self:say "if not is_first then return end"
    self:set_slots(width, 1)
    return ("store((%s)[1])"):format(self:records())
  end
  self:set_slots(width, depth)
  return self:finish(
    { "SIDE", "length", "columns", "own", "is_first", "store" },
    write
  )
end

---Gives the body for skeleton/rows.lua.
---@param width integer
---@param depth integer
---@return cudagrid.Function
function Source:rows(width, depth)
  local function write()
    local first = self:say ""
    self:fold_held()
    local folded, records, early = #self.statements, self:records(), {}
    for _, wanted in ipairs(self.operands) do
      local late = self:late_use(wanted, folded)
      if late then self:gather(wanted.name, late) end
      early[#early + 1] = not late and wanted.name or nil
    end
    if early[1] then self:gather(table.concat(early, ", "), first) end
    return records
  end
  self:set_slots(width, depth)
  return self:finish(
    { "LEAST", "MOST", "lanes", "length", "columns", "own" },
    write
  )
end

return Source
