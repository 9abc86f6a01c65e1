-- cg.einsum, which multiplies its operands in pairs, and so mostly by cg.matmul.
local argument = require "cudagrid.ops.recipe.argument"
local contraction = require "cudagrid.ops.family.contraction"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public

---A term is an array with a label for each axis. A label is a letter, or a digit for an
---axis that "..." stands for. The digits count from the last such axis.
---@class cudagrid.Term
---@field array cudagrid.Array
---@field labels string

local DIGITS = "87654321"

---@param format string
---@return any
local function refuse(format, ...)
  return argument.refuse("einsum", format, ...)
end

---@param labels string
---@param label string
---@return integer?
local function place_of(labels, label)
  return (labels:find(label, 1, true))
end

---Replaces the "..." in some subscripts by digits, so that there are `rank` labels.
---@param subscripts string
---@param rank? integer
---@param dots? integer The count of digits, if the rank is not known.
---@return string? labels It is nil if there cannot be that many.
local function expand(subscripts, rank, dots)
  local before, ellipsis, after =
    subscripts:match "^([a-zA-Z]*)(%.*)([a-zA-Z]*)$"
  if ellipsis ~= "" and ellipsis ~= "..." then
    refuse(
      "takes letters and one '...' for each array, got %s",
      core.describe(subscripts)
    )
  end
  local count = ellipsis == "" and 0
    or dots
    or math.max(rank - #before - #after, 0)
  local labels = before .. DIGITS:sub(#DIGITS + 1 - count) .. after
  return #labels == (rank or #labels) and labels or nil
end

---Takes the diagonal wherever a label stands twice.
---@param array cudagrid.Array
---@param labels string
---@return cudagrid.Term
local function without_repeats(array, labels)
  local i, j, label = labels:find "(.).-%1"
  if not (i and j) then return { array = array, labels = labels } end
  if array.shape[i] ~= array.shape[j] then
    refuse(
      "got the label %s for extents of both %d and %d",
      label,
      array.shape[i],
      array.shape[j]
    )
  end
  local rest = labels:sub(1, i - 1)
    .. labels:sub(i + 1, j - 1)
    .. labels:sub(j + 1)
  return without_repeats(
    array:moveaxis({ i, j }, { -2, -1 }):diagonal(),
    rest .. label
  )
end

---Without "->", the result has the axes of "..." and then the letters that stand once, sorted.
---@param inputs string
---@return string
local function implied_result(inputs)
  local once = {}
  for letter in inputs:gmatch "%a" do
    if select(2, inputs:gsub(letter, "")) == 1 then
      once[#once + 1] = letter:byte()
    end
  end
  table.sort(once)
  return "..." .. table.concat(view.each(once, string.char))
end

---@param text any
---@return cudagrid.Term[] terms, string result, table<string, integer> extents
local function read(text, ...)
  if type(text) ~= "string" then
    core.refuse(text, "the subscripts", 'a string such as "ij,jk->ik"')
  end
  text = text:gsub(" ", "")
  local inputs, output = text:match "^(.-)%->(.*)$"
  local arrays, count, terms, extents, dots =
    { ... }, select("#", ...), {}, {}, 0
  inputs = inputs or text
  local named = select(2, inputs:gsub(",", "")) + 1
  if named ~= count then
    refuse("got subscripts for %d arrays, but %d arrays", named, count)
  end
  for subscripts in (inputs .. ","):gmatch "([^,]*)," do
    local a = argument.array("einsum", arrays[#terms + 1], #terms + 2)
    local labels = expand(subscripts, a.rank)
      or refuse(
        "got the subscripts %s for shape %s",
        core.describe(subscripts),
        a.shape
      )
    local term = without_repeats(a, labels)
    for axis, n in ipairs(term.array.shape) do
      local label = term.labels:sub(axis, axis)
      local known = extents[label] or 1
      if n ~= known and n ~= 1 and known ~= 1 then
        refuse(
          "got the label %s for extents of both %d and %d",
          tonumber(label) and "..." or label,
          known,
          n
        )
      end
      extents[label], dots =
        known == 1 and n or known, math.max(dots, tonumber(label) or 0)
    end
    terms[#terms + 1] = term
  end
  local result = assert(expand(output or implied_result(inputs), nil, dots))
  for label in result:gmatch "." do
    if not extents[label] or result:find(label .. ".*" .. label) then
      refuse(
        "needs each label of the result once, and in an operand; %s is not",
        label
      )
    end
  end
  if dots > 0 and not place_of(result, "1") then
    refuse("needs '...' in the result, as an operand has it")
  end
  return terms, result, extents
end

---Gives the labels that the result or a term other than these two has.
---@param terms cudagrid.Term[]
---@param result string
---@param i integer
---@param j? integer
---@return string
local function needed(terms, result, i, j)
  for k, term in ipairs(terms) do
    if k ~= i and k ~= j then result = result .. term.labels end
  end
  return result
end

---Sums over the axes whose labels are not among `kept`.
---@param term cudagrid.Term
---@param kept string
---@param name string The dtype to sum in.
---@return cudagrid.Term
local function summed(term, kept, name)
  local axes = {}
  local labels = term.labels:gsub("()(.)", function(axis, label)
    if place_of(kept, label) then return label end
    axes[#axes + 1] = axis
    return ""
  end)
  if not axes[1] then return term end
  local a = term.array
  return {
    array = name == "bool" and a:any(axes) or a:sum(axes, { dtype = name }),
    labels = labels,
  }
end

---@param a cudagrid.Term
---@param b cudagrid.Term
---@param kept string
---@return cudagrid.Term
local function multiplied(a, b, kept)
  local batch, inner, shared = { {}, {} }, { {}, {} }, ""
  local own = a.labels:gsub("()(.)", function(i, label)
    local j = place_of(b.labels, label)
    if not j then return label end
    local axes = place_of(kept, label) and batch or inner
    table.insert(axes[1], i)
    table.insert(axes[2], j)
    shared = axes == batch and shared .. label or shared
    return ""
  end)
  local others = b.labels:gsub(".", function(label)
    return place_of(a.labels, label) and ""
  end)
  return {
    array = contraction.pair(a.array, b.array, batch, inner),
    labels = shared .. own .. others,
  }
end

---Finds the two terms whose product has the fewest elements.
---@param terms cudagrid.Term[]
---@param result string
---@param extents table<string, integer>
---@return integer, integer
local function best_pair(terms, result, extents)
  local first, second, least = 1, 2, math.huge
  for j = 2, #terms do
    for i = 1, j - 1 do
      local kept, both, size =
        needed(terms, result, i, j), terms[i].labels .. terms[j].labels, 1.0
      for label, n in pairs(extents) do
        if place_of(both, label) and place_of(kept, label) then
          size = size * n
        end
      end
      if size < least then
        first, second, least = i, j, size
      end
    end
  end
  return first, second
end

---Whether the work takes several steps. Two terms need them if one has a label that must
---be summed over before their product.
---@param terms cudagrid.Term[]
---@param result string
---@return boolean
local function takes_steps(terms, result)
  if #terms ~= 2 then return #terms > 2 end
  for i, term in ipairs(terms) do
    if term.labels:find("[^ " .. needed(terms, result, i) .. "]") then
      return true
    end
  end
  return false
end

local einsum = cg.fuse(function(text, ...)
  if select("#", ...) > 32 then refuse("takes at most 32 arrays") end
  local terms, result, extents = read(text, ...)
  local name = cg.result_type(...)
  -- Floats of 16 bits would be rounded at each step, and could overflow on the way. So where
  -- there are several steps, they are made in f32. Narrow integers would wrap too soon.
  local has_steps = takes_steps(terms, result)
  local wide = has_steps and dtype.is_inexact(name) and dtype.computed(name)
    or name
  for i, term in ipairs(terms) do
    local shape = {}
    for label in term.labels:gmatch "." do
      shape[#shape + 1] = extents[label]
    end
    if has_steps and term.array.dtype ~= wide then
      term.array = term.array:astype(wide)
    end
    term.array = term.array:broadcast_to(shape)
    terms[i] = summed(term, needed(terms, result, i), wide)
  end
  while #terms > 1 do
    local i, j = best_pair(terms, result, extents)
    terms[i] = multiplied(terms[i], terms[j], needed(terms, result, i, j))
    table.remove(terms, j)
  end
  local a, labels, order = terms[1].array, terms[1].labels, {}
  for label in result:gmatch "." do
    order[#order + 1] = place_of(labels, label)
  end
  if wide ~= name then return a:permute(order):astype(name) end
  -- Only an operand that nothing was done to is still a read-only view.
  return labels == result and not a.read_only and a or a:permute(order):copy()
end)

return { einsum = einsum }
