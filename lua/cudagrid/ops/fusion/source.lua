-- The third pass of fusion, which writes a kernel's function in the kernel language. The
-- text only calls the functions that the operations run by themselves, and rounds each
-- result to its dtype. So the elements have the bits that they would have unfused.
--
-- A skeleton loads the operands whose accesses run along the kernel's loops. The function
-- loads the rest by itself, from a whole array and a counter.
local access = require "cudagrid.ops.fusion.access"
local code = require "cudagrid.ops.recipe.code"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local graph = require "cudagrid.ops.fusion.graph"
local kit = require "cudagrid.ops.skeleton.kit"
local passes = require "cudagrid.ops.skeleton.pass"
local view = require "cudagrid.ops.recipe.view"

local LONG = 1024
local TRIED = 4 -- So many quick results share a test.

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

---An operand of the function. It is a number, a counter if it has a `role`, a whole array
---if it has a `reach`, and otherwise an array that the skeleton loads from.
---@class cudagrid.Wanted
---@field name string
---@field number? cudagrid.View|cudagrid.Size
---@field role? "position"|"address"
---@field reach? cudagrid.Size
---@field from? cudagrid.Value|cudagrid.View
---@field access? cudagrid.Access
---@field raw? boolean Its elements are taken as bits.
---@field assumed? boolean See cudagrid.Access.

---@class cudagrid.Source
---@field kernel cudagrid.Group
---@field operands cudagrid.Wanted[] They are also found here by their keys.
---@field functions cudagrid.Function[] The text names these, which are found here by themselves too.
---@field lines string[]
---@field places integer[] The place of the node that each line computes.
---@field place integer That of the present node.
---@field assumes? boolean The operands include those that assuming needs.
---@field doubts? table<integer, string> The lines that only run unless this variable is true; see rules.map.
---@field count integer How many slots have been written before the present one.
---@field is_fixed? boolean See `interleave`.
---@field tests? table[] If set, a `concat` may assume its main part, and then adds a test here.
---@field known table<string, table> The values that the present scope has, by their keys.
---@field bindings table<cudagrid.Axis, cudagrid.Access> The present index along each axis that is not a loop.
---@field slot string If a thread computes several elements together, this picks the present one from an operand.
---@field slots string[][] All of those, by vector and element.
---@field raw? boolean Elements are being moved as bits.
local Source = {}
Source.__index = Source

---@param kernel cudagrid.Group
---@return cudagrid.Source
function Source.new(kernel)
  return setmetatable({ kernel = kernel, operands = {} }, Source)
end

---Adds a statement that declares a local, and gives the local's name.
---@param format string
---@param ... any
---@return string
function Source:let(format, ...)
  local name = "v" .. #self.lines + 1
  self:say("local " .. name .. (format == "" and "" or " = ") .. format, ...)
  return name
end

---@param format string
---@param ... any
function Source:say(format, ...)
  table.insert(self.lines, format:format(...))
  self.places[#self.lines] = self.place
end

---Has `write` add statements for several elements, and then puts those of each node
---together. The JIT keeps that order, and so loads a node's constants only once and
---overlaps the elements' instructions. A branch or a picked index fixes the order.
---@param write function
function Source:interleave(write)
  local first, order = #self.lines + 1, {}
  self.is_fixed, self.doubts = false, {}
  write()
  local lines, places =
    { unpack(self.lines, first) }, { unpack(self.places, first) }
  for i in ipairs(lines) do
    order[i] = i
  end
  table.sort(order, function(i, j)
    if self.is_fixed or places[i] == places[j] then return i < j end
    return places[i] < places[j]
  end)
  local sure, again = {}, {}
  for i, at in ipairs(order) do
    local line, doubt = lines[at], self.doubts[first + at - 1]
    if doubt then
      sure[#sure + 1], again[#again + 1], line = doubt, line, ""
      if self.is_fixed or places[order[i + 1] or 0] ~= places[at] then
        line = ("if not (%s) then %s end"):format(
          table.concat(sure, " and "),
          table.concat(again, " ")
        )
        sure, again = {}, {}
      end
    end
    self.lines[first + i - 1] = line
  end
  self.doubts = nil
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

---Gives what the text says for an operand, which is added unless an equal one has been.
---@param key any
---@param wanted table
---@return string
function Source:operand(key, wanted)
  local a = wanted.access
  key = a and key .. ":" .. access.key(a) or key
  local found = self.operands[key]
  if found and a then access.same(a, found.access) end
  if not found then
    wanted.name = "a" .. #self.operands + 1
    self.operands[key], self.operands[#self.operands + 1] = wanted, wanted
  end
  return self.operands[key].name
    .. (a and not wanted.reach and self:slot_of(a) or "")
end

---@param a cudagrid.Access
---@return string
function Source:slot_of(a)
  local kernel, moves = self.kernel, false
  for _, term in ipairs(a) do
    moves = moves or not kernel.holds or term.axis == kernel.row
  end
  return moves and self.slot or ""
end

---@param n cudagrid.View|cudagrid.Size
---@return string
function Source:number(n)
  if type(n) == "number" then return ("(%.0f)"):format(n) end
  return self:operand(n, { number = n.source and n or view.count(n) })
end

---Gives the text of a bound access without its offset, and how far that goes beyond its
---counter.
---@param a cudagrid.Access
---@param role "position"|"address"
---@return string, cudagrid.Size
function Source:distance(a, role)
  local steps, terms, reach = { offset = 0 }, {}, 2
  for _, term in ipairs(a) do
    if term.axis.text then
      terms[#terms + 1] = term.axis.text .. " * " .. self:number(term.stride)
      reach = reach + term.axis.extent * formula.abs(term.stride)
    else
      steps[#steps + 1] = term
    end
  end
  terms[#terms + 1] = steps[1]
      and self:operand(role, { role = role, access = steps })
    or "0"
  return table.concat(terms, " + "), reach
end

---Gives an element of an array in memory.
---@param from cudagrid.Value|cudagrid.View
---@param a cudagrid.Access It is bound.
---@return string
function Source:load(from, a)
  local key = ("%s %s"):format(
    from.place or "array " .. from.source,
    tostring(self.raw)
  )
  local is_plain = not a.guarded
  for _, term in ipairs(a) do
    is_plain = is_plain and not term.axis.text
  end
  if is_plain then
    local wanted =
      { from = from, access = a, raw = self.raw, assumed = a.assumed }
    return self:operand(key .. tostring(a.assumed), wanted)
  end
  local distance, reach = self:distance(a, "address")
  key = ("whole %s %.0f"):format(key, formula.values({ reach })[1])
  local start = { offset = a.offset }
  local whole = self:operand(
    key,
    { from = from, access = start, reach = reach, raw = self.raw }
  )
  return self:let("%s.whole[1 + %s]", whole, distance)
end

---Each of these computes a node for an access, and gives the result before it is rounded.
---@type table<string, fun(self: cudagrid.Source, node: cudagrid.Value, a: cudagrid.Access): string>
local rules = {}

---Gives a node's element, and also gives it as it is before it is rounded.
---@param node cudagrid.Value
---@param a cudagrid.Access
---@return string, string
function Source:compute(node, a)
  local bound = access.bind(a, self.bindings)
  local key = ("%d %s %s%s"):format(
    node.place,
    tostring(self.raw),
    access.key(bound),
    self:slot_of(bound)
  )
  local known = self.known[key]
  if known then
    access.same(bound, known.access)
  else
    local outer = self.place
    self.place = node.place
    local exact = rules[node.rule.kind](self, node, a)
    local rounded = (self.raw or node.rule.is_exact) and exact
      or self:let("cg.cast(%s, %q)", exact, node.dtype)
    known = { rounded, exact, access = bound }
    self.known[key], self.place = known, outer
  end
  return known[1], known[2]
end

---@param node cudagrid.Value
---@param input cudagrid.Input
---@param a cudagrid.Access An access to the node's result.
---@return string
function Source:input(node, input, a)
  if input.number then return self:number(input.number) end
  local b, from = assert(graph.follow(node, input, a, node.onto)), input.from
  if from and from.rule and (from.kernel or self.kernel) == self.kernel then
    return (self:compute(from, b))
  end
  b = access.bind(b, self.bindings)
  if from then return self:load(from, b) end
  return self:distance(b, "position") .. " + " .. self:number(b.offset)
end

---@param node cudagrid.Value
---@param a cudagrid.Access
---@return string[]
function Source:inputs(node, a)
  local values = {}
  for i, input in ipairs(node.inputs) do
    values[i] = self:input(node, input, a)
  end
  return values
end

function rules.map(self, node, a)
  local values, quick =
    self:inputs(node, a),
    self.doubts and not self.kernel.holds and node.rule.quick
  if not quick then
    return self:let("%s", self:call(node.rule.f, unpack(values)))
  end
  local name, place = "v" .. #self.lines + 1, self.place
  self:say(
    "local %s, %s_is_sure = %s",
    name,
    name,
    self:call(quick, unpack(values))
  )
  -- The elements of one vector sort together, as all the tries and then all the tests.
  local vector = math.floor(self.count / TRIED)
  self.places[#self.lines] = place + vector / 64
  self:say("%s = %s", name, self:call(node.rule.f, unpack(values)))
  self.places[#self.lines], self.doubts[#self.lines] =
    place + (vector + 0.5) / 64, name .. "_is_sure"
  self.place = place + 0.9
  return name
end
rules.range = rules.map

function rules.take(self, node, a)
  local axis, raw = node.axes[1], self.raw
  self.raw = nil
  local index = self:input(node, node.inputs[2], a)
  self.raw, self.is_fixed = raw, true
  local picked = access.axis("picked", axis.extent)
  local check = self:call(
    node.rule.f,
    self:number(node.site),
    index,
    self:number(axis.extent)
  )
  picked.text = self:let("%s", check)
  self.bindings[axis] = access.add({ offset = 0 }, picked, 1)
  return self:input(node, node.inputs[1], a)
end

---Finds a part that is nearly all of a `concat`, as in a roll. Along the last axis it must
---also be so long that few warps have an element of any other part.
---@param self cudagrid.Source
---@param node cudagrid.Value
---@param position cudagrid.Access
---@return integer?
local function main_part(self, node, position)
  local loops, total = self.kernel.loops, node.shape[node.rule.axis]
  for _, term in ipairs(position) do
    if term.axis.text then return nil end
  end
  if
    access.stride(position, loops[#loops]) ~= 0 and formula.less(total, LONG)
  then
    return nil
  end
  for i, axis in ipairs(node.axes) do
    if formula.at_most(7 * total, 8 * axis.extent) then return i end
  end
end

function rules.concat(self, node, a)
  local position = assert(graph.follow(node, node.inputs[#node.inputs], a))
  position = access.bind(position, self.bindings)
  local ends, tests = { [0] = -1 * position.offset }, self.tests
  for i, axis in ipairs(node.axes) do
    ends[i] = ends[i - 1] + axis.extent
  end
  local function part(i, guarded)
    local within = access.bind(position, {})
    within.offset, within.guarded, within.assumed =
      -1 * ends[i - 1], guarded, true
    self.bindings[node.axes[i]] = within
    local value = self:input(node, node.inputs[i], a)
    return self.raw and value or ("cg.cast(%s, %q)"):format(value, node.dtype)
  end
  local index = dtype.index(node.shape[node.rule.axis])
  local distance = ("cg.%s(%s)"):format(
    index,
    (self:distance(position, "position"))
  )
  local main = tests and main_part(self, node, position)
  if main then
    tests[#tests + 1] = main > 1
        and distance .. " >= " .. self:number(ends[main - 1])
      or nil
    tests[#tests + 1] = main < #node.axes
        and distance .. " < " .. self:number(ends[main])
      or nil
    return self:let("%s", part(main, position.guarded))
  end
  local result, outer = self:let "", self.known
  self.tests, self.is_fixed = nil, true
  for i in ipairs(node.axes) do
    local test = i < #node.axes and distance .. " < " .. self:number(ends[i])
      or "true"
    self:say("%s %s then", i == 1 and "if" or "elseif", test)
    self.known = setmetatable({}, { __index = outer })
    self:say("%s = %s", result, part(i, true))
  end
  self:say "end"
  self.known, self.tests = outer, tests
  return result
end

---Joins texts in pairs, as a balanced tree.
---@param texts string[]
---@param join fun(a: string, b: string): string
---@return string
local function tree(texts, join)
  if #texts == 1 then return texts[1] end
  local half = math.ceil(#texts / 2)
  return join(
    tree({ unpack(texts, 1, half) }, join),
    tree({ unpack(texts, half + 1) }, join)
  )
end

---@param start function
---@param is_inside boolean
---@param state any
---@return any
local function masked(start, is_inside, state)
  if is_inside then return state end
  return (start())
end

---Folds a thread's elements of a row, and pools the states if lanes share the row.
---@param r cudagrid.Reducer
---@param vectors table[] Each lists its elements, each of which has its `position` and its operands.
---@param found string[] What a survey has found.
---@param length string
---@param is_held boolean?
---@return string
function Source:fold(r, vectors, found, length, is_held)
  local function combine(a, b)
    return self:call(r.follow or r.combine, a, b)
  end
  local states = {}
  for d, vector in ipairs(vectors) do
    local leaves = {}
    for k, element in ipairs(vector) do
      local operands = table.concat(found) .. table.concat(element, ", ")
      leaves[k] = self:call(r.read, element.position, operands)
    end
    states[d] = self:let("%s", tree(leaves, combine))
    if is_held then
      local is_inside = ("own[%d]"):format(d)
      states[d] = self:call(code.bind(masked, r.start), is_inside, states[d])
    end
  end
  local state =
    self:let("%s", combine(self:call(r.start), tree(states, combine)))
  if is_held then
    state = self:call(passes.pool(r), "LEAST, MOST, lanes", state)
  end
  return self:let("%s", self:call(r.finish or kit.same, state, length))
end

function rules.fold(self, node, a)
  local r, vectors, slot = node.rule.reducer, {}, self.slot
  if node.folds then
    for d, slots in ipairs(self.slots) do
      vectors[d] = {}
      for k, own in ipairs(slots) do
        self.slot = own
        vectors[d][k] = self:inputs(node, a)
        vectors[d][k].position = ("columns[%d][1] + %d"):format(d, k - 2)
      end
    end
  else
    vectors[1] = {}
    for k = 1, node.length do
      if node.axes[1] then self.bindings[node.axes[1]] = { offset = k - 1 } end
      vectors[1][k] = self:inputs(node, a)
      vectors[1][k].position = self:number(k - 1)
    end
  end
  self.slot = slot
  local length, found = node.folds and "length" or self:number(node.length), {}
  if r.survey then
    local name = self:fold(r.survey, vectors, {}, length, node.folds)
    found = r.survey.results[2] and { name, ".x, ", name, ".y, " }
      or { name, ", " }
  end
  return self:fold(r, vectors, found, length, node.folds)
end

---Calls f for each result that the kernel stores, and for each place along its unrolled
---axis. Gives the list of what f gives.
---@param f fun(node: cudagrid.Value, a: cudagrid.Access): any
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
---@param node cudagrid.Value
---@return true?
function Source.is_raw(node)
  return node.only_moves and (node.dtype == "f16" or node.dtype == "bf16")
    or nil
end

---Gives the record of the results for one element, each ready for its store.
---@return string
function Source:record()
  local values = self:each_sink(function(node, a)
    self.raw = Source.is_raw(node)
    local _, exact = self:compute(node, a)
    local value = self:call(
      kit.convert,
      exact,
      ("%q"):format(self.raw and "u16" or node.dtype)
    )
    self.raw = nil
    return value
  end)
  return tree(values, function(a, b)
    return ("{x = %s, y = %s}"):format(a, b)
  end)
end

---Writes the function. It takes the functions that it calls, which are bound here, then
---the parameters in `own`, and then the operands.
---@param own string[]
---@param write fun(): string Adds the statements, and gives what to return.
---@return cudagrid.Function
function Source:finish(own, write)
  self.functions, self.lines, self.places, self.known, self.bindings =
    {}, {}, {}, {}, {}
  self.slot, self.place = "", 0
  local result, names = write(), {}
  for i in ipairs(self.functions) do
    names[i] = "f" .. i
  end
  names[#names + 1] = own[1] and table.concat(own, ", ")
  for _, operand in ipairs(self.operands) do
    names[#names + 1] = operand.name
  end
  local text = "function(%s)\n%s\nreturn %s\nend"
  text = text:format(
    table.concat(names, ", "),
    table.concat(self.lines, "\n"),
    result
  )
  return code.bind(code.written(text), unpack(self.functions))
end

---Gives the function for skeleton/map.lua.
---@return cudagrid.Function
function Source:map()
  return self:finish({}, function()
    return self:record()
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

---Gives the records for all the slots, as a list of vectors.
---@return string
function Source:records()
  local vectors = {}
  self:interleave(function()
    for d, slots in ipairs(self.slots) do
      local records = {}
      for k, slot in ipairs(slots) do
        self.slot, self.count = slot, (d - 1) * #slots + k - 1
        records[k] = self:record()
      end
      vectors[d] = "{" .. table.concat(records, ", ") .. "}"
    end
  end)
  return "{" .. table.concat(vectors, ", ") .. "}"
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
    return self:records()
  end)
  self.tests = nil
  return f,
    tests[1] and self:finish({}, function()
      return tree(tests, function(a, b)
        return ("(%s and %s)"):format(a, b)
      end)
    end)
end

---Gives the statement with which the lanes of a row load some operands.
---@param names string
---@return string
function Source:gather(names)
  return "local "
    .. names
    .. " = "
    .. self:call(kit.gather, "columns", #self.slots[1], names)
    .. "\n"
end

---Gives the body for skeleton/rows.lua. The folds come first, so that no branch is around
---one, and all the lanes take part.
---@param width integer
---@param depth integer
---@return cudagrid.Function
function Source:rows(width, depth)
  self:set_slots(width, depth)
  return self:finish(
    { "LEAST", "MOST", "lanes", "length", "columns", "own" },
    function()
      local held, row = self.kernel.held, self.kernel.row
      self:say ""
      for i = #held, 1, -1 do
        self:compute(held[i].node, held[i].access)
      end
      local folded, records, early = #self.lines, self:records(), {}
      for _, wanted in ipairs(self.operands) do
        -- An operand that all the rows share is in the cache. If no fold needs it, it is
        -- loaded just before its first use, which saves registers.
        local a, first = wanted.access, 1
        while
          self.lines[first]
          and not self.lines[first]:find(wanted.name .. "[", 1, true)
        do
          first = first + 1
        end
        local is_shared = a and #a == 1 and a[1].axis == row
        if
          is_shared
          and first > folded
          and self.lines[first]
          and not self.is_fixed
        then
          self.lines[first] = self:gather(wanted.name) .. self.lines[first]
        else
          early[#early + 1] = wanted.name
        end
      end
      self.lines[1] = self:gather(table.concat(early, ", "))
      return records
    end
  )
end

return Source
