-- The first pass of fusion. It turns the nodes that C has noted into one form, in which
-- every operation reads each operand by strides. It also finds what each result has
-- inherited from its operands, which guides the grouping.
local abi = require "cudagrid.abi"
local access = require "cudagrid.ops.fusion.access"
local columns = require "cudagrid.ops.skeleton.columns"
local formula = require "cudagrid.ops.recipe.formula"
local rows = require "cudagrid.ops.skeleton.rows"
local view = require "cudagrid.ops.recipe.view"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

---A node as src/bind/ops/piece.c describes it. An operand has the `source` of an array
---or a number. Or else it has the place of an earlier `node`, and the layout of a view
---of that node's result, with an offset in elements. That view may have only one `part`
---of complex elements.
---@class cudagrid.Noted
---@field [integer] table The operands.
---@field target? { source: integer } The array that it writes.
---@field shape? integer[] The result's, unless it writes or gives a Lua value.
---@field site? integer The source of its site.
---@field stored boolean Its result is needed outside the piece.
---@field rule cudagrid.Rule

---An operand that is a number has only `number`. A position, which a range and a `concat`
---need, has no `from`.
---@class cudagrid.Input
---@field number? cudagrid.View
---@field from? cudagrid.Origin An earlier node, or an array.
---@field strides cudagrid.Size[] There is one for each axis of the node's result.
---@field own table<cudagrid.Axis, cudagrid.Size> The strides along the node's own axes.
---@field offset cudagrid.Size
---@field part? ".re"|".im" It takes only this field of each element.
---@field in_order? boolean Its elements lie closest along its last axis, and so do those that it is computed from.
---@field repeats? boolean It is broadcast, or is computed only from arrays that are.

---@alias cudagrid.Origin cudagrid.Stage|cudagrid.View

---A node as the passes see it.
---@class cudagrid.Stage
---@field place integer
---@field rule cudagrid.Rule
---@field dtype string
---@field shape cudagrid.Size[] A fold's has only the axes that stay.
---@field size cudagrid.Size
---@field extents cudagrid.Size[] Its shape without the axes of one element.
---@field inputs cudagrid.Input[]
---@field axes cudagrid.Axis[] Its own: those that it folds, picks along, or joins.
---@field length? cudagrid.Size The count of elements behind each result of a fold.
---@field site? cudagrid.View
---@field whole_shape? cudagrid.Size[] The shape of its result as the script sees it.
---@field target? cudagrid.View The array that it writes.
---@field wanted boolean Its result is needed outside the piece.
---@field must_store? boolean A `take` or a `concat` uses it, and could not read its transposed operands by tiles.
---@field folds? boolean It is a fold that is too long for one thread to unroll.
---@field row? cudagrid.Size If it is a fold along rows that a block can hold, or is computed from one, this is their length.
---@field column? cudagrid.Size If it is a fold down columns that a block can hold, this is their length.
---@field lead cudagrid.Input A fold's first input that does not repeat, or else its first.
---@field ends_fold? boolean It is computed element for element from the results of folds that have a `row` or a `column`.
---@field spreads? boolean It is computed from the results of a fold along rows, which are broadcast.
---@field unrolls? boolean It is a fold that a thread unrolls, or is computed from one.
---@field narrow? integer If it broadcasts the result of such a fold along a short axis, this is that axis's extent.
---@field factors? cudagrid.View[] A product's operands. They are arrays, and the skeleton reads them, so they are not among its inputs.
---@field product? cudagrid.Stage The latest product whose kernel could compute it. For a product, that is itself.
---@field in_order boolean As for all its inputs.
---@field repeats boolean As for all its inputs.
---@field only_moves boolean Its elements come unchanged from arrays.
---@field risks table<integer, true> The places of the nodes that can fail, among it and those that it follows.
---@field uses table[] This and the rest are set by the later passes.
---@field kernel? cudagrid.Group The kernel that stores it.
---@field onto? table<cudagrid.Axis, cudagrid.Axis> The kernel's axis for each axis that it folds.
---@field memory? cudagrid.View

local graph = {}

-- A thread unrolls a fold of up to TINY elements, or of twice that many if its operands
-- repeat, since it then loads them from the cache.
local TINY = 4

---Gives the view of an operand, with the node or the array that it is a view of.
---@param recipe cudagrid.Recipe
---@param nodes cudagrid.Stage[]
---@param given table
---@return cudagrid.View, cudagrid.Origin
local function resolve(recipe, nodes, given)
  local array = given.source and recipe.operands[given.source + 1]
  if array then
    return { shape = array.shape, strides = array.strides, offset = 0 }, array
  end
  local function size(n)
    return recipe.sheet:input(n)
  end
  local v = { shape = view.each(given.shape, size) }
  v.strides, v.offset = view.each(given.strides, size), size(given.offset)
  return v, nodes[given.node]
end

---@param v cudagrid.View It has the shape that the node runs over.
---@param from cudagrid.Origin
---@return cudagrid.Input
local function input_of(v, from)
  local moving, repeats = {}, from.repeats
  for axis, n in ipairs(v.shape) do
    repeats = repeats or n ~= 1 and v.strides[axis] == 0
    moving[#moving + 1] = n ~= 1 and v.strides[axis] ~= 0 and axis or nil
  end
  local in_order = from.in_order ~= false and view.is_in_order(v, moving)
  return {
    from = from,
    strides = { unpack(v.strides) },
    own = {},
    offset = v.offset,
    in_order = in_order,
    repeats = repeats,
  }
end

---Each of these takes a node, and the views and origins of its array operands, by their
---places in its rule. It adds an input for each, and the node's own axes.
---@type table<string, fun(node: cudagrid.Stage, views: cudagrid.View[], origins: table[])>
local readers = {}

function readers.map(node, views, origins)
  for i, v in pairs(views) do
    node.inputs[i] = input_of(assert(view.broadcast(v, node.shape)), origins[i])
  end
end

---@param strides cudagrid.Size[]
---@return cudagrid.Input
local function position(strides)
  return { strides = strides, own = {}, offset = 0 }
end

function readers.range(node)
  table.insert(node.inputs, 1, position { 1 })
  table.insert(node.inputs, 2, { number = node.size })
end

---Finds whether a block can hold the elements behind each result of a fold along one axis.
---@param node cudagrid.Stage
---@param shape cudagrid.Size[] That of its operands.
---@param kept integer[] The axes that stay.
---@param closest? integer The axis that runs along memory. Without one, all its inputs repeat.
local function find_holding(node, shape, kept, closest)
  local whole = { shape = shape, strides = {} }
  local wide = view.by_stride(whole, kept, true)
  if not closest or node.rule.goes[closest] then
    node.row = rows.slots(node.length) and node.length or nil
  elseif closest == wide[#wide] then
    local results = view.select(whole, wide).shape
    node.column = columns.suit(results, node.length) and node.length or nil
  end
end

function readers.fold(node, views, origins)
  local rule, shape, kept, own = node.rule, {}, {}, {}
  for i = 1, #rule.operands do
    if rule.axes then views[i] = view.select(views[i], rule.axes[i]) end
    shape = views[i] and assert(view.common_shape(shape, views[i].shape))
      or shape
  end
  node.shape, node.length = {}, 1
  for axis, n in ipairs(shape) do
    if not rule.goes[axis] then
      node.shape[#kept + 1], kept[#kept + 1] = n, axis
    elseif n ~= 1 then
      own[axis], node.length = access.axis("loop", n), node.length * n
      table.insert(node.axes, own[axis])
    end
  end
  -- This is the axis along memory in all the inputs that do not repeat. It is 0 if they
  -- have no such axis in common, and nil if there are no such inputs.
  local closest
  for i = 1, #rule.operands do
    local v = views[i] and view.broadcast(views[i], shape)
    if v then
      local input = input_of(v, origins[i])
      node.inputs[i], input.strides = input, view.select(v, kept).strides
      for axis, folded in pairs(rule.operands[i].is_first and {} or own) do
        input.own[folded] = v.strides[axis]
      end
      if not node.lead or node.lead.repeats and not input.repeats then
        node.lead = input
      end
      if not input.repeats then
        local axis = origins[i].in_order ~= false
          and table.remove(view.by_stride(v))
        closest = (closest or axis) == axis and axis or 0
      end
    end
  end
  local most = node.lead.repeats and 2 * TINY or TINY
  if #node.axes <= 1 and formula.at_most(node.length, most) then
    node.length, node.unrolls = formula.fix(node.length), true
    for _, axis in ipairs(node.axes) do
      axis.kind, axis.extent = "unrolled", node.length
    end
  else
    node.folds = true
    if #node.axes == 1 then find_holding(node, shape, kept, closest) end
  end
  if not node.target then return end
  for i, axis in ipairs(kept) do
    kept[i] = rule.spread[axis]
  end
  local overlaps = node.target.overlaps
  node.target = view.select(node.target, kept)
  node.target.overlaps = overlaps
end

function readers.take(node, views, origins)
  local source, indices, along = views[1], views[2], node.rule.axis or 1
  if not node.rule.axis then
    source = assert(view.group(source, { #source.shape }))
  end
  local of_source, of_indices =
    view.taking(#source.shape, along, #indices.shape)
  if node.rule.is_aligned then
    of_source, of_indices = view.axes(#source.shape), view.axes(#source.shape)
    of_source[along] = 0
  end
  for i, axes in ipairs { of_source, of_indices } do
    local v = view.select(i == 1 and source or indices, axes)
    if node.rule.is_aligned then v = assert(view.broadcast(v, node.shape)) end
    v.shape = node.shape
    node.inputs[i] = input_of(v, origins[i])
  end
  local extent = source.shape[along]
  node.axes[1], node.inputs[1].repeats = access.axis("picked", extent), false
  node.inputs[1].own[node.axes[1]] = extent ~= 1 and source.strides[along] or 0
end

function readers.concat(node, views, origins)
  local along, unit = assert(node.rule.axis), {}
  for i, v in ipairs(views) do
    local input = input_of(view.broadcast(v, v.shape) or v, origins[i])
    node.inputs[i], node.axes[i] = input, access.axis("part", v.shape[along])
    input.own[node.axes[i]], input.strides[along] = input.strides[along], 0
  end
  for axis = 1, #node.shape do
    unit[axis] = axis == along and 1 or 0
  end
  table.insert(node.inputs, position(unit))
end

function readers.product(node, _, origins)
  node.factors, node.product = origins, node
end

---@param node cudagrid.Stage
---@param input cudagrid.Input
---@return integer?
local function narrow_axis(node, input)
  for axis, n in ipairs(node.shape) do
    if n ~= 1 and input.strides[axis] == 0 and formula.at_most(n, TINY) then
      return formula.fix(n)
    end
  end
end

---Whether a kernel's function finds by itself which element of an input it needs.
---@param node cudagrid.Stage
---@param input cudagrid.Input
---@return boolean
function graph.is_indexed(node, input)
  local kind = node.rule.kind
  return kind == "concat" or kind == "take" and input == node.inputs[1]
end

---Passes on to a node what an input has from the node that computes it.
---@param node cudagrid.Stage
---@param input cudagrid.Input
---@param from cudagrid.Stage
local function inherit_from(node, input, from)
  for place in pairs(from.risks) do
    node.risks[place] = true
  end
  if not node.folds then
    node.row, node.unrolls = node.row or from.row, node.unrolls or from.unrolls
    local is_result = from.ends_fold or from.folds and (from.row or from.column)
    node.spreads = node.spreads
      or from.spreads
      or is_result and from.row and input.repeats
    node.ends_fold = not node.spreads
      and (node.ends_fold or is_result and not input.repeats)
  end
  if not (from.folds or node.narrow) then
    node.narrow = from.narrow
      or from.unrolls and narrow_axis(node, input)
      or nil
  end
  local is_later = from.product
    and (not node.product or node.product.place < from.product.place)
  if is_later and formula.equal(from.size, node.size) then
    node.product = from.product
  end
  -- Such an input cannot be loaded by tiles.
  local is_indexed = graph.is_indexed(node, input)
  if is_indexed and not from.in_order and not view.is_small(from.shape) then
    from.must_store = true
  end
end

---@param node cudagrid.Stage
local function inherit(node)
  node.in_order, node.repeats = true, not (node.folds or node.factors)
  node.only_moves = node.rule.moves or false
  node.risks = node.rule.may_fail and { [node.place] = true } or {}
  for _, input in ipairs(node.inputs) do
    local from = input.from
    if from then
      local is_orderly = node.folds or input.in_order or input.repeats
      local is_index = node.rule.kind == "take" and input == node.inputs[2]
      local is_moved = from.dtype == node.dtype and from.only_moves ~= false
      if not is_orderly then node.in_order = false end
      if not input.repeats then node.repeats = false end
      if not (is_index or is_moved) then node.only_moves = false end
      if from.rule then
        inherit_from(node, input, from --[[@as cudagrid.Stage]])
      end
    end
  end
  -- A product's kernel has no tiles through which to turn a transposed array.
  local is_straight = node.product
    and node.in_order
    and (not node.target or view.is_in_order(node.target))
  if node.folds or not is_straight then node.product = nil end
end

---@param recipe cudagrid.Recipe
---@param nodes cudagrid.Stage[] Those before it.
---@param noted cudagrid.Noted
---@return cudagrid.Stage
local function read_node(recipe, nodes, noted)
  local rule, views, origins, parts = noted.rule, {}, {}, {}
  local target = noted.target and recipe.operands[noted.target.source + 1]
  local shape = noted.shape
    and view.each(noted.shape, function(n)
      return recipe.sheet:input(n)
    end)
  local node = {
    place = #nodes + 1,
    rule = rule,
    dtype = rule.dtype,
    shape = shape or target and target.shape,
    whole_shape = shape,
    target = target,
    wanted = noted.stored or not shape,
    site = noted.site and { source = noted.site, dtype = "u64" },
    inputs = {},
    axes = {},
    uses = {},
  }
  node.size = view.size(node.shape or {})
  for i, operand in ipairs(rule.operands) do
    local given = noted[operand.source + 1]
    if operand.source == abi.FROM_SITE then
      node.inputs[i] = { number = node.site }
    elseif operand.is_array then
      views[i], origins[i] = resolve(recipe, nodes, given)
      parts[i] = given.part
    else
      node.inputs[i] = { number = view.from(operand, given.source) }
    end
  end
  readers[rule.kind](node, views, origins)
  for i, part in pairs(parts) do
    node.inputs[i].part = part
  end
  node.size, node.extents = view.size(node.shape), {}
  for _, n in ipairs(node.shape) do
    node.extents[#node.extents + 1] = n ~= 1 and n or nil
  end
  inherit(node)
  return node
end

---@param recipe cudagrid.Recipe
---@param noted cudagrid.Noted[]
---@return cudagrid.Stage[]
function graph.read(recipe, noted)
  local nodes = {}
  for place, given in ipairs(noted) do
    nodes[place] = read_node(recipe, nodes, given)
  end
  return nodes
end

---@param from cudagrid.Origin
---@return string
function graph.name(from)
  return from.place and "node " .. from.place or "array " .. from.source
end

---Gives the access to an input that an access to the node's result needs, or nil if
---there is none.
---@param node cudagrid.Stage
---@param input cudagrid.Input
---@param a cudagrid.Access
---@param onto? table<cudagrid.Axis, cudagrid.Axis>
---@return cudagrid.Access?
function graph.follow(node, input, a, onto)
  local b = access.through(a, node.shape, input.strides)
  if not b then return nil end
  b.offset = b.offset + input.offset
  for _, axis in ipairs(node.axes) do
    access.add(b, onto and onto[axis] or axis, input.own[axis] or 0)
  end
  return b
end

return graph
