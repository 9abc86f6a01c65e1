-- The last pass of fusion. It finds memory for the stored results, and has a skeleton add
-- the steps of each kernel.
local Source = require "cudagrid.ops.fusion.body"
local abi = require "cudagrid.abi"
local access = require "cudagrid.ops.fusion.access"
local columns = require "cudagrid.ops.skeleton.columns"
local copy = require "cudagrid.ops.skeleton.copy"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local map = require "cudagrid.ops.skeleton.map"
local reduce = require "cudagrid.ops.skeleton.reduce"
local reducer = require "cudagrid.ops.fusion.reducer"
local rows = require "cudagrid.ops.skeleton.rows"
local view = require "cudagrid.ops.recipe.view"

local LEAN = 10 -- A kernel with more nodes than this needs many registers.

---Gives a view whose shape is that of a kernel's loops.
---@param kernel cudagrid.Group
---@param array? cudagrid.View It is nil for a counter.
---@param a cudagrid.Access
---@param role? "position"|"address"
---@return cudagrid.View
local function along_loops(kernel, array, a, role)
  local shape, strides = {}, {}
  for i, axis in ipairs(kernel.loops) do
    shape[i], strides[i] = axis.extent, access.stride(a, axis)
  end
  return array and view.with(array, shape, strides, a.offset)
    or view.counter(shape, strides, role or "position")
end

---@param wanted cudagrid.Wanted
---@param kernel cudagrid.Group
---@return cudagrid.View
local function operand_view(wanted, kernel)
  local a, from = wanted.access, wanted.from
  if not from then
    return wanted.number or along_loops(kernel, nil, a, wanted.role)
  end
  local array = from.memory or from --[[@as cudagrid.View]]
  if wanted.raw then array = view.bits(array) end
  if wanted.reach then return view.whole(array, wanted.reach, a.offset) end
  local v = along_loops(kernel, array, a)
  v.role = a.assumed and "part" or nil
  return v
end

---Gives the access to the array that a node writes or is stored in.
---@param source cudagrid.FusedSource
---@param node cudagrid.Stage
---@param a cudagrid.Access
---@return cudagrid.Access
local function destination(source, node, a)
  local is_direct = node.target and (node.memory or node.target) == node.target
  return access.bind(
    is_direct and assert(access.through(a, node.shape, node.target.strides))
      or a,
    source.bindings
  )
end

---Whether a write could change an element before some thread has read it. It cannot if
---each thread only reads what it then writes itself.
---@param sources cudagrid.FusedSource[] Those of the write's kernel and of all that run later.
---@param node cudagrid.Stage
---@return boolean clashes, boolean is_in_place
local function find_clash(sources, node)
  local own, overlaps, is_in_place =
    sources[node.kernel.index], node.target.overlaps or {}, false
  local written = own:each_sink(function(sink, a)
    return sink == node and destination(own, node, a) or nil
  end)
  local function is_written(wanted)
    for _, a in ipairs(not wanted.reach and written or {}) do
      if access.same(a, wanted.access) then return true end
    end
  end
  for index = 1, node.kernel.index do
    local product = sources[index].kernel.product
    for _, factor in ipairs(product and product.factors or {}) do
      if overlaps[factor.source] then return true, false end
    end
    for _, wanted in ipairs(sources[index].operands) do
      local overlap = wanted.from and overlaps[wanted.from.source]
      if overlap then
        local may_be = sources[index] == own
          and overlap == "start"
          and (own.kernel.holds or not node.folds)
        if not (may_be and is_written(wanted)) then return true, false end
        is_in_place = true
      end
    end
  end
  return false, is_in_place
end

---@param recipe cudagrid.Recipe
---@param source cudagrid.FusedSource
---@param f cudagrid.Function
---@param outs cudagrid.View[]
---@param operands cudagrid.View[]
local function add_reduction(recipe, source, f, outs, operands)
  local kernel, goes, has_array = source.kernel, {}, false
  local axes = view.axes(#kernel.loops)
  for axis = #axes - #kernel.folded + 1, #axes do
    axes[axis], goes[axis] = 0, true
  end
  for _, v in ipairs(operands) do
    has_array = has_array or v.shape ~= nil
  end
  if not has_array then -- The threads need a layout to follow.
    table.insert(operands, along_loops(kernel, nil, access.dense(kernel.loops)))
  end
  local r = reducer(source, f)
  reduce(recipe, r, view.each(outs, view.select, axes), operands, goes)
end

---Whether a kernel needs few registers beside those of its operands. A division does
---not, as the JIT's code for it has a call.
---@param kernel cudagrid.Group
---@return boolean
local function is_lean(kernel)
  for _, node in ipairs(kernel.nodes) do
    local r = node.rule.reducer
    if node.rule.quick or node.dtype ~= "f32" or r and r.finish then
      return false
    end
  end
  return #kernel.nodes <= LEAN
end

---@param recipe cudagrid.Recipe
---@param source cudagrid.FusedSource
---@param f cudagrid.Function
---@param in_place boolean
local function add_kernel(recipe, source, f, in_place)
  local kernel = source.kernel
  local operands = view.each(source.operands, operand_view, kernel)
  local outs = source:each_sink(function(node, a)
    local array = Source.is_raw(node) and view.bits(node.memory) or node.memory
    return along_loops(kernel, array, destination(source, node, a))
  end)
  if kernel.product then
    local rule, factors = kernel.product.rule, assert(kernel.product.factors)
    rule.multiply(recipe, rule.how, factors[1], factors[2], {
      outs = outs,
      operands = operands,
      body = function(width, depth)
        return source:ending(width, depth)
      end,
    })
  elseif kernel.across then
    columns.launch(recipe, {
      shape = outs[1].shape,
      outs = outs,
      operands = operands,
      is_light = kernel.spread < 2
        and not kernel.held[1].node.rule.reducer.finish,
      body = function(width, depth)
        return source:columns(width, depth)
      end,
    })
  elseif kernel.holds then
    rows.launch(recipe, {
      shape = outs[1].shape,
      outs = outs,
      operands = operands,
      in_place = in_place,
      is_lean = is_lean(kernel),
      body = function(width, depth)
        return source:rows(width, depth)
      end,
    })
  elseif kernel.folded[1] then
    add_reduction(recipe, source, f, outs, operands)
  else
    local out = table.remove(outs, 1)
    map(recipe, f, out, operands, {
      others = outs,
      weight = kernel.work,
      together = function(width, depth)
        return source:together(width, depth, source.assumes)
      end,
    })
  end
end

---Whether a launch can take a kernel's operands and results, and six arguments of its
---skeleton's. Unlike Group:fits, this counts the operands that were really written.
---@param source cudagrid.FusedSource
---@return boolean
local function fits(source)
  local kernel, count = source.kernel, #source.operands + 6
  source:each_sink(function(node)
    count = count
      + (node.folds and not kernel.holds and #node.rule.reducer.dtypes or 1)
  end)
  return count <= abi.MAX_ARGUMENTS and count * kernel:argument_bytes() <= 3900
end

---Writes a kernel's function for one element, which finds all its operands.
---@param kernel cudagrid.Group
---@param assumes boolean See Source:together. It takes more operands.
---@return cudagrid.FusedSource, cudagrid.Function
local function write(kernel, assumes)
  local source = Source.new(kernel)
  if kernel.product then return source, source:ending(1, 1) end
  if kernel.across then return source, source:columns(1, 1) end
  if kernel.holds then return source, source:rows(1, 1) end
  if kernel.folded[1] then return source, source:reduce() end
  source.assumes = assumes
  source:together(1, 1, assumes)
  return source, source:map()
end

---Gives scratch for a result. It takes that of one which no later kernel reads, so a long
---chain of kernels needs only a few arrays.
---@param recipe cudagrid.Recipe
---@param temporaries cudagrid.Stage[] The nodes that have scratch.
---@param node cudagrid.Stage
---@return cudagrid.View
local function scratch_for(recipe, temporaries, node)
  for i, other in ipairs(temporaries) do
    local is_free = dtype.size[other.dtype] == dtype.size[node.dtype]
    for _, use in ipairs(other.uses) do
      is_free = is_free and use.kernel.index > node.kernel.index
    end
    if is_free and formula.equal(other.size, node.size) then
      temporaries[i] = node
      return view.as(other.memory, node.dtype)
    end
  end
  table.insert(temporaries, node)
  return recipe:new({ node.size }, node.dtype)
end

---Tells a profile which nodes the steps since `before` compute.
---@param recipe cudagrid.Recipe
---@param nodes cudagrid.Stage[]
---@param before integer
local function describe(recipe, nodes, before)
  local places = { steps = #recipe.steps - before }
  for i, node in ipairs(nodes) do
    places[i] = node.place
  end
  table.sort(places)
  table.insert(recipe.kernels, places)
end

---@param recipe cudagrid.Recipe
---@param nodes cudagrid.Stage[]
---@param kernels cudagrid.Group[]
---@return boolean done It is false, with nothing added, if a kernel has too many arguments.
local function launch(recipe, nodes, kernels)
  local sources, functions, in_place, delayed, temporaries = {}, {}, {}, {}, {}
  for i, kernel in ipairs(kernels) do
    sources[i], functions[i] = write(kernel, true)
    if not fits(sources[i]) then
      sources[i], functions[i] = write(kernel, false)
    end
    if not fits(sources[i]) then return false end
  end
  for _, node in ipairs(nodes) do -- C expects the wanted results first, in order.
    if node.wanted and not node.target then
      node.memory = node.whole_shape
          and recipe:new(node.whole_shape, node.dtype)
        or recipe:value(node.dtype)
    end
  end
  for _, node in ipairs(nodes) do
    if node.target then
      local clashes, is_in_place = find_clash(sources, node)
      in_place[node.kernel] = in_place[node.kernel] or is_in_place
      node.memory = clashes and recipe:new(node.shape, node.dtype)
        or node.target
      delayed[#delayed + 1] = clashes and node or nil
    end
  end
  for i = #kernels, 1, -1 do
    local before = #recipe.steps
    for _, sink in ipairs(kernels[i].sinks) do
      sink.node.memory = sink.node.memory
        or scratch_for(recipe, temporaries, sink.node)
    end
    add_kernel(recipe, sources[i], functions[i], in_place[kernels[i]] or false)
    describe(recipe, kernels[i].nodes, before)
  end
  for _, node in ipairs(delayed) do
    local before = #recipe.steps
    copy.into(recipe, node.target, node.memory)
    describe(recipe, { node }, before)
  end
  return true
end

return launch
