-- a:nonzero, a:unique and the indexing by masks, in which the data decides a size. So
-- each has two recipes. The first marks and counts elements, and the second moves them.
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local compact = require "cudagrid.ops.skeleton.compact"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local selection = {}

local DEPTH = 4 -- A thread that moves rows takes this many vectors.

---Marks the elements of a vector that pass a test. The recipe then gives the two arrays
---of the marks, and their count as a Lua value.
---@param recipe cudagrid.Recipe
---@param test cudagrid.Function
---@param vector cudagrid.View
---@return cudagrid.View words, cudagrid.View sums
local function mark(recipe, test, vector)
  local size = vector.shape[1]
  local words, sums = compact.mark(recipe, { 1, size }, 1, test, vector)
  local total = recipe:value(sums.dtype)
  if size == 0 then
    copy.clear(recipe, total)
  else
    copy.into(recipe, total, view.with(sums, {}, {}, sums.shape[2] - 1))
  end
  return recipe:give(words), recipe:give(sums)
end

---Makes an operation of two recipes. The operands of the second are the words and the
---sums of the marks, an empty array whose length is their count, and the first's other
---results. The caller's own arguments follow those.
---@param name string
---@param operands integer How many of the caller's arguments are arrays.
---@param kept integer How many other results the first recipe has.
---@param first cudagrid.Writer
---@param second cudagrid.Writer
---@return function
local function in_two_steps(name, operands, kept, first, second)
  local count = operation(name, operands, first)
  local move = operation(name, 3 + kept + operands, second)
  local function finish(marks, ...)
    for i = 1, #marks - 1 do
      marks[i]:free()
    end
    return ...
  end
  return function(...)
    if core.is_recording() then
      local message = "'%s' cannot be recorded, since the data decides a size; "
        .. "cg.where keeps an array's shape"
      core.raise(message:format(name))
    end
    local marks = { count(...) }
    local arguments = { marks[1], marks[2], cg.empty { marks[#marks], 0 } }
    arguments = view.concat(arguments, { unpack(marks, 3, 2 + kept) }, { ... })
    return finish(marks, move(unpack(arguments)))
  end
end

---@param recipe cudagrid.Recipe
---@param visitor cudagrid.Visitor
local function visit(recipe, visitor, ...)
  local words, sums, counted = unpack(recipe.operands)
  compact.visit(recipe, visitor, words, sums, counted.shape[1], ...)
end

---@param i integer
---@param a cudagrid.Array
---@return boolean
local function is_nonzero(_, i, a)
  return cg.bool(a[i])
end

---@param recipe cudagrid.Recipe
---@param a cudagrid.View
local function mark_nonzero(recipe, a)
  local all = { #a.shape }
  local vector = view.group(a, all)
    or assert(view.group(copy.dense(recipe, a, "bool"), all))
  mark(recipe, is_nonzero, vector)
end

-- This visitor stores each marked element's indices along the axes of an array. It takes
-- that array, and a result for each of its axes.
local LOCATE = {
  read = function(_, i)
    return i
  end,
  write = function(i, _, _, j, a, ...)
    local indices = { kit.unravel(kit.count(i - 1), a.shape, a.rank) }
    kit.outputs(a.rank, function(out, axis)
      out[j] = indices[axis]
    end, ...)
  end,
}

-- These two take an array, and a vector with a place for each of its marked elements.
local GATHER = {
  read = function(_, i, _, a)
    return a:get(kit.unravel(kit.count(i - 1), a.shape, a.rank))
  end,
  write = function(x, _, _, j, _, packed)
    packed[j] = x
  end,
}
local SCATTER = {
  read = function(_, _, j, _, packed)
    return packed[j]
  end,
  write = function(x, _, i, _, a)
    local indices = { kit.unravel(kit.count(i - 1), a.shape, a.rank) }
    a:set(kit.spread(indices, a.rank, x))
  end,
}

---Lists the row-major positions of the marked elements.
---@param recipe cudagrid.Recipe
---@param size cudagrid.Size The count of all the elements.
---@return cudagrid.View
local function positions(recipe, size)
  local total = recipe.operands[3].shape[1]
  local found = recipe:new({ total }, dtype.index(size))
  visit(recipe, LOCATE, found, found)
  return found
end

---@param recipe cudagrid.Recipe
local function check_and_mark(recipe, ...)
  local a = recipe:array(1)
  core.nothing_more(...)
  if #a.shape == 0 then
    recipe:refuse("needs an array with an axis; reshape it to {1}")
  end
  mark_nonzero(recipe, a)
end

---@param recipe cudagrid.Recipe
local function locate(recipe)
  local _, _, counted, a = unpack(recipe.operands)
  local results = view.each(a.shape, function()
    return recipe:give(recipe:new({ counted.shape[1] }, "i64"))
  end)
  visit(recipe, LOCATE, view.bits(a), unpack(results))
end

selection.nonzero = in_two_steps("nonzero", 1, 0, check_and_mark, locate)

---Tells whether an element differs from the one before it. All NaNs are one value.
---@param i integer
---@param sorted cudagrid.Array
---@return boolean
local function is_new(_, i, sorted)
  local x, before = sorted[i], sorted[math.max(i - 1, 1)]
  local function is_number(z)
    if type(z) ~= "table" then return z == z end
    return z.re == z.re and z.im == z.im
  end
  return i == 1 or x ~= before and (is_number(x) or is_number(before))
end

---@param inverse cudagrid.Array
---@param order cudagrid.Array
---@param words cudagrid.Array
---@param sums cudagrid.Array
local function invert(inverse, order, words, sums)
  local i = kit.thread() + 1
  if i > #order then return end
  inverse[order[i]] = compact.count_to(words[1], sums[1], i)
end

---@param j integer Counts from 0.
---@param size integer
---@param starts { whole: cudagrid.Array }
---@return integer
local function run_length(j, size, starts)
  local all = starts.whole
  return (j + 1 < #all and all[j + 2] or size + 1) - all[j + 1]
end

---Tells which of its other results `unique` is to give.
---@param given any
---@return boolean? indices, boolean? inverse, boolean? counts
local function read_wishes(given, ...)
  local options = option.read(given, "indices inverse counts", ...)
  local indices = option.typed(options, "indices", "boolean")
  local inverse = option.typed(options, "inverse", "boolean")
  local counts = option.typed(options, "counts", "boolean")
  if inverse == nil then inverse = not (indices or counts) end
  return indices, inverse, counts
end

---@param recipe cudagrid.Recipe
local function sort_and_mark(recipe, ...)
  local a, indices, inverse = recipe:array(1), read_wishes(...)
  local size, is_ordered = view.size(a.shape), indices or inverse
  local sorted = recipe:new({ size }, a.dtype)
  local order = recipe:new({ is_ordered and size or 0 }, dtype.index(size))
  local how = dtype.kind[a.dtype] == "c" and "by_parts" or "rows"
  require("cudagrid.ops.family.sort")[how](
    recipe,
    copy.grouped(recipe, a, { 0, #a.shape }),
    view.select(sorted, { 0, 1 }),
    is_ordered and view.select(order, { 0, 1 }) or nil
  )
  mark(recipe, is_new, sorted)
  recipe:give(sorted)
  recipe:give(order)
end

---@param recipe cudagrid.Recipe
local function give_distinct(recipe, ...)
  local words, sums, counted, sorted, order, a = unpack(recipe.operands)
  local indices, inverse, counts = read_wishes(...)
  local shape, size = { counted.shape[1] }, sorted.shape[1]
  local values = recipe:give(recipe:new(shape, a.dtype))
  visit(recipe, GATHER, view.bits(sorted), view.bits(values))
  if indices then
    visit(recipe, GATHER, order, recipe:give(recipe:new(shape, "i64")))
  end
  if inverse then
    local out = recipe:give(recipe:new(a.shape, "i64"))
    out = assert(view.group(out, { #a.shape }))
    recipe:launch(invert, size, out, order, words, sums)
  end
  if counts then
    map(recipe, run_length, recipe:give(recipe:new(shape, "i64")), {
      view.counter(shape, { 1 }, "position"),
      view.count(size),
      view.whole(positions(recipe, size), shape[1]),
    })
  end
end

selection.unique = in_two_steps("unique", 1, 2, sort_and_mark, give_distinct)

---Copies the chosen rows of `a` to `packed`, or with WRITES the other way.
---@param WRITES boolean
---@param WIDTH integer
---@param size integer The count of the vectors in `packed`.
---@param chosen cudagrid.Array The rows' positions within the leading axes of `a`.
---@param a cudagrid.Array
---@param packed cudagrid.Array
local function move_rows(WRITES, WIDTH, size, chosen, a, packed)
  local first = DEPTH * BLOCK * cg.block_idx.x + cg.thread_idx.x
  local function in_a(j, ...)
    local LEADING = a.rank - packed.rank + 1
    return kit.unravel(kit.count(chosen[j] - 1), a.shape, LEADING, ...)
  end
  local function place(d, IN_A, last)
    local n = math.min(first + d * BLOCK, kit.count(size - 1)) * WIDTH
    local indices = { kit.unravel(n, packed.shape, packed.rank) }
    if not IN_A then return kit.spread(indices, packed.rank, last) end
    return in_a(kit.spread(indices, packed.rank, last))
  end
  local function load(d)
    return cg.load_vector(WRITES and packed or a, place(d, not WRITES, WIDTH))
  end
  for d, vector in ipairs { kit.span(0, DEPTH - 1, load) } do
    if first + (d - 1) * BLOCK < size then
      cg.store_vector(WRITES and a or packed, place(d - 1, WRITES, vector))
    end
  end
end

---Moves what a mask chooses between an array and `packed`, which has a row for each mark.
---@param recipe cudagrid.Recipe
---@param visitor cudagrid.Visitor GATHER or SCATTER.
---@param a cudagrid.View
---@param packed cudagrid.View
local function move(recipe, visitor, a, packed)
  local size, leading = view.size(packed.shape), #a.shape - #packed.shape + 1
  if size == 0 then return end
  a, packed = view.bits(a), view.bits(packed)
  if view.size(packed.shape, 2) == 1 then
    local merged = view.merge({ a }, view.by_stride(a, nil, true))[1]
    if #merged.shape == 0 then merged = view.select(merged, { 0 }) end
    return visit(recipe, visitor, merged, view.select(packed, { 1 }))
  end
  local chosen = positions(recipe, view.size(a.shape, 1, leading))
  local width = view.width { a, packed }
  if not formula.divides(width, a.shape[#a.shape]) then width = 1 end
  local f = code.bind(move_rows, visitor == SCATTER, width)
  local vectors = formula.floor(size, width)
  local threads = formula.ceil(vectors, DEPTH * BLOCK) * BLOCK
  recipe:launch(f, threads, vectors, chosen, a, packed)
end

---Gives the shape of what a mask chooses, for the second recipe of its operation.
---@param recipe cudagrid.Recipe
---@return cudagrid.Size[]
local function chosen_shape(recipe)
  local _, _, counted, a, mask = unpack(recipe.operands)
  return { counted.shape[1], unpack(a.shape, #mask.shape + 1) }
end

---@param recipe cudagrid.Recipe
local function mark_mask(recipe)
  mark_nonzero(recipe, recipe:array(2))
end

local read_masked = in_two_steps("a[mask]", 2, 0, mark_mask, function(recipe)
  local a = recipe.operands[4]
  move(
    recipe,
    GATHER,
    a,
    recipe:give(recipe:new(chosen_shape(recipe), a.dtype))
  )
end)

---Refuses values that do not fit the chosen places, and else broadcasts them.
---@param recipe cudagrid.Recipe
---@param x cudagrid.View
---@param shape cudagrid.Size[]
---@param places string
---@return cudagrid.View
local function fitted(recipe, x, shape, places)
  local name = recipe.operands.out.dtype
  if not x.shape then return view.as(x, name) end
  if dtype.promote(x.dtype, name) ~= name then
    local message = "cannot store %s in an array of %s; convert x with %s"
    recipe:refuse(message, x.dtype, name, dtype.converter(x.dtype, name))
  end
  local spread = view.broadcast(x, shape)
  if not spread then
    recipe:refuse("got values of shape %s for " .. places, x.shape, shape)
  end
  return spread --[[@as cudagrid.View]]
end

local SET = "a[mask] = x"

local write_masked = in_two_steps(SET, 3, 0, mark_mask, function(recipe)
  local out, x = recipe:give(recipe.operands.out), recipe.operands[6]
  local shape = chosen_shape(recipe)
  local packed = fitted(recipe, x, shape, "places of shape %s")
  if x.overlap or x.dtype ~= out.dtype then
    packed = assert(view.broadcast(copy.dense(recipe, x, out.dtype), shape))
  end
  move(recipe, SCATTER, out, packed)
end)

---@param COMPUTED string
---@param is_chosen boolean
---@param new any
---@param old any
---@return any
local function replaced(COMPUTED, is_chosen, new, old)
  return is_chosen and cg.cast(new, COMPUTED) or cg.cast(old, COMPUTED)
end

-- This gives every chosen row the same values, and so needs no count.
local fill_masked = operation(SET, 3, function(recipe, options)
  local mask, x, a = unpack(recipe.operands)
  local row = { unpack(a.shape, options.leading + 1) }
  local same = fitted(recipe, x, row, "rows of shape %s")
  recipe.unwatched = true -- It reads the other elements, which may be unset.
  require("cudagrid.ops.family.arithmetic").apply(
    recipe,
    code.bind(replaced, dtype.computed(a.dtype)),
    { mask, x.shape and x or same, a },
    a.dtype
  )
end)

---@param a cudagrid.Array
---@param mask cudagrid.Array
---@return integer[] shape The mask's, with an extent of 1 for each further axis of `a`.
local function check_mask(a, mask)
  local shape, own, padded = a.shape, mask.shape, {}
  for axis = 1, math.max(#shape, #own) do
    if own[axis] and own[axis] ~= shape[axis] then
      local message =
        "a mask of shape %s does not match the leading axes of shape %s"
      core.raise(message:format(display.shape(own), display.shape(shape)))
    end
    padded[axis] = own[axis] or 1
  end
  return padded
end

---@param a cudagrid.Array
---@param mask cudagrid.Array It holds bool.
---@return cudagrid.Array
function selection.masked(a, mask)
  check_mask(a, mask)
  return (read_masked(a, mask))
end

---@param a cudagrid.Array
---@param mask cudagrid.Array It holds bool.
---@param x cudagrid.Array|table|number|boolean
function selection.set_masked(a, mask, x)
  local padded, leading = check_mask(a, mask), mask.rank
  if argument.is_list(x) then
    x = core.constant(x --[[@as table]], a.dtype)
  end
  local shape = core.is_array(x) and x.shape or {}
  if view.size(shape, 1, #shape - (a.rank - leading)) ~= 1 then
    write_masked(a, mask, x, { out = a })
  else
    fill_masked(mask:reshape(padded), x, a, { out = a, leading = leading })
  end
end

return selection
