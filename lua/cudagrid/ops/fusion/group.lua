-- The second pass of fusion, which gives every node to one kernel or more. It goes from
-- the last node to the first, so all the uses of a result are known when it is reached.
-- The result is then either computed in place at each use, or stored by one kernel.
--
-- A new kernel runs before all that exist so far. A stored result joins one of those if
-- it can, since results that share a kernel share their reads and their arithmetic.
local abi = require "cudagrid.abi"
local access = require "cudagrid.ops.fusion.access"
local cost = require "cudagrid.ops.fusion.cost"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local graph = require "cudagrid.ops.fusion.graph"
local rows = require "cudagrid.ops.skeleton.rows"
local view = require "cudagrid.ops.recipe.view"

---A kernel needs a node's result by some access.
---@class cudagrid.Use
---@field kernel cudagrid.Group
---@field access cudagrid.Access

---@class cudagrid.Group
---@field index integer The kernel with the highest runs first.
---@field axes cudagrid.Axis[] Those of the results that it was made for.
---@field folded cudagrid.Axis[] The further axes that it folds.
---@field loops cudagrid.Axis[] Both of those, without the unrolled axis.
---@field unrolled? cudagrid.Axis A thread computes the results all along this axis.
---@field row? cudagrid.Axis The axis along which it holds rows, or could.
---@field holds? boolean It holds rows, and so runs on skeleton/rows.lua.
---@field sinks { node: cudagrid.Value, access: cudagrid.Access }[] The results that it stores.
---@field held { node: cudagrid.Value, access: cudagrid.Access }[] The folds along `folded`, latest first.
---@field first cudagrid.Value The node that it was made for.
---@field nodes cudagrid.Value[] All those that it computes, latest first.
---@field reads table<string, true> Its accesses to arrays and to nodes, by their keys.
---@field arguments number An estimate, which counts each use of a node as an array.
---@field room number The most arguments that it should have.
---@field copies integer How often its function computes some node.
---@field work integer The instructions of its function.

-- A kernel's function has at most so many copies of nodes, and those of all the elements
-- that a lane of a row holds add up to at most MOST_HELD. Compiling takes time for each.
local MOST_COPIES, MOST_HELD = 256, 1024
local MOST_FOLDS = 8
local OWN_ARGUMENTS = 10 -- A skeleton takes at most so many for itself.

---What adding a node to a kernel would change.
---@class cudagrid.Change
---@field kernel cudagrid.Group
---@field reads table[] The new accesses to arrays and to nodes.
---@field arguments number
---@field copies integer

---Finds the reads that a kernel needs to compute a node for some accesses. Gives nil if
---one cannot be expressed.
---@param kernel cudagrid.Group
---@param node cudagrid.Value
---@param accesses cudagrid.Access[]
---@param onto? table<cudagrid.Axis, cudagrid.Axis>
---@return cudagrid.Change?
local function try(kernel, node, accesses, onto)
  local change = { kernel = kernel, reads = {}, arguments = 0, copies = 0 }
  local times = not node.folds and node.length or 1
  for _, input in ipairs(node.inputs) do
    if not input.from then change.arguments = change.arguments + 1 end
    for _, a in ipairs(input.number and {} or accesses) do
      local b = graph.follow(node, input, a, onto)
      if not b then return nil end
      local from = input.from
      local key = from
        and (from.place or "array " .. from.source) .. ":" .. access.key(b)
      if key and not (kernel.reads[key] or change.reads[key]) then
        change.reads[key], change.arguments =
          true, change.arguments + access.copies(b)
        table.insert(change.reads, { key = key, from = from, access = b })
      end
    end
  end
  for _, a in ipairs(accesses) do
    change.copies = change.copies + times * access.copies(a)
  end
  return change
end

---@param change cudagrid.Change?
---@param length? cudagrid.Size The length of the rows that the kernel is to hold.
---@return boolean?
local function fits(change, length)
  if not change then return false end
  local kernel = change.kernel
  length = length or kernel.holds and kernel.row.extent or nil
  local slots = length and rows.slots(length) or not length and 1
  return slots
    and kernel.arguments + change.arguments <= kernel.room
    and kernel.copies + change.copies
      <= math.min(MOST_COPIES, MOST_HELD / slots)
end

---@param node cudagrid.Value
---@param change cudagrid.Change
local function apply(node, change)
  local kernel = change.kernel
  table.insert(kernel.nodes, node)
  kernel.arguments = kernel.arguments + change.arguments
  kernel.copies = kernel.copies + change.copies
  kernel.work = kernel.work + change.copies * cost.work(node)
  for _, read in ipairs(change.reads) do
    kernel.reads[read.key] = true
    if read.from.rule then
      table.insert(read.from.uses, { kernel = kernel, access = read.access })
    end
  end
end

---Has each kernel that uses a node compute it, if all of them can.
---@param node cudagrid.Value
---@return boolean
local function inline(node)
  local changes, accesses = {}, {}
  for _, use in ipairs(node.uses) do
    changes[#changes + 1] = not accesses[use.kernel] and use.kernel or nil
    accesses[use.kernel] =
      view.concat(accesses[use.kernel] or {}, { use.access })
  end
  for i, kernel in ipairs(changes) do
    local change = try(kernel, node, accesses[kernel])
    for _, a in ipairs(change and accesses[kernel] or {}) do
      change.arguments = change.arguments - access.copies(a)
    end
    if not fits(change) then return false end
    changes[i] = change
  end
  for _, change in ipairs(changes) do
    apply(node, change)
  end
  return true
end

---Adds a node to a kernel, for one access.
---@param node cudagrid.Value
---@param change cudagrid.Change
---@param a cudagrid.Access
---@param onto? table<cudagrid.Axis, cudagrid.Axis>
---@param is_stored boolean
local function add(node, change, a, onto, is_stored)
  local kernel, entry = change.kernel, { node = node, access = a }
  apply(node, change)
  node.onto = onto
  if node.folds then table.insert(kernel.held, entry) end
  if not is_stored then return end
  node.kernel = kernel
  table.insert(kernel.sinks, entry)
  local fields = node.folds and #node.rule.reducer.dtypes or 1
  kernel.arguments = kernel.arguments + fields * access.copies(a)
end

---@param shape cudagrid.Size[]
---@return cudagrid.Size[]
local function squeezed(shape)
  local extents = {}
  for _, n in ipairs(shape) do
    extents[#extents + 1] = n ~= 1 and n or nil
  end
  return extents
end

---@param axis cudagrid.Axis
---@return cudagrid.Size
local function extent_of(axis)
  return axis.extent
end

---@param node cudagrid.Value
---@param kernel cudagrid.Group
---@return table<cudagrid.Axis, cudagrid.Axis>?
local function fold_onto(node, kernel)
  local onto = {}
  for i, axis in ipairs(node.axes) do
    onto[axis] = kernel.folded[i]
  end
  return node.folds and onto or nil
end

---@param kernels cudagrid.Group[]
---@param node cudagrid.Value
---@param share number
local function start_kernel(kernels, node, share)
  local kernel =
    { index = #kernels + 1, first = node, arguments = 0, copies = 0, work = 0 }
  for _, list in ipairs {
    "axes",
    "folded",
    "loops",
    "sinks",
    "held",
    "nodes",
    "reads",
  } do
    kernel[list] = {}
  end
  local has_survey = node.folds and node.rule.reducer.survey
  for i, n in ipairs(squeezed(node.shape)) do
    kernel.axes[i] = access.axis("loop", n)
    local unrolls = node.narrow
      and not has_survey
      and formula.equal(n, node.narrow)
    kernel.unrolled = unrolls and kernel.axes[i] or kernel.unrolled
  end
  for i, axis in ipairs(node.folds and node.axes or {}) do
    kernel.folded[i] = access.axis("loop", axis.extent)
  end
  for _, axis in ipairs(view.concat(kernel.axes, kernel.folded)) do
    if axis == kernel.unrolled then
      axis.kind, axis.extent = "unrolled", node.narrow
    else
      table.insert(kernel.loops, axis)
    end
  end
  if not kernel.unrolled and (node.row or not node.folds) then
    kernel.row = kernel.loops[#kernel.loops]
  end
  local most =
    math.min(abi.MAX_ARGUMENTS, 4000 / (8 + 16 * (#kernel.loops + 1)))
  kernel.room, kernels[kernel.index] = share * (most - OWN_ARGUMENTS), kernel
  local a, onto = access.dense(kernel.axes), fold_onto(node, kernel)
  add(node, assert(try(kernel, node, { a }, onto)), a, onto, true)
end

---A thread that fails stores nothing more. So results only share a kernel if they depend
---on the same checks, and a failure never spoils what it would not have spoiled unfused.
---@param a cudagrid.Value
---@param b cudagrid.Value
---@return boolean
local function share_risks(a, b)
  for _, pair in ipairs { { a, b }, { b, a } } do
    for place in pairs(pair[1].risks) do
      if not pair[2].risks[place] then return false end
    end
  end
  return true
end

---Whether an access takes each element of a node once, as these axes run.
---@param a cudagrid.Access
---@param node cudagrid.Value
---@param axes cudagrid.Axis[]
---@return boolean
local function covers(a, node, axes)
  for _, axis in ipairs(axes) do
    if access.stride(a, axis) == 0 then return false end
  end
  return #a == #axes
    and formula.equal(view.size(view.each(axes, extent_of)), node.size)
end

---Whether an access takes one element for each of a kernel's rows, of this length.
---@param kernel cudagrid.Group
---@param a cudagrid.Access
---@param node cudagrid.Value
---@param length? cudagrid.Size
---@return boolean?
local function is_per_row(kernel, a, node, length)
  local others = view.concat(kernel.loops)
  return kernel.row
    and length
    and table.remove(others)
    and covers(a, node, others)
    and formula.equal(kernel.row.extent, length)
end

---Tries to have the kernel that first uses a fold hold its rows. That kernel either runs
---over those rows already, or over the fold's results, and then gains an axis.
---@param node cudagrid.Value
---@param use cudagrid.Use
---@param is_stored boolean
---@return boolean
local function hold(node, use, is_stored)
  local kernel, a = use.kernel, use.access
  local gains = not is_per_row(kernel, a, node, node.row)
  if gains then
    local is_free = node.row
      and not (kernel.holds or kernel.folded[1] or kernel.unrolled)
    if
      not is_free
      or #kernel.loops == abi.MAX_RANK
      or not covers(a, node, kernel.loops)
    then
      return false
    end
    -- This saves only a launch, and reducing does better by many long rows that have
    -- small elements, or that are computed from small arrays.
    local input = node.inputs[1]
    local is_light = input.from
      and (input.repeats or dtype.size[input.from.dtype] < 4)
    if
      is_light
      and formula.less(128, node.row)
      and not view.is_small { node.size, node.row }
    then
      return false
    end
  end
  local row = gains and access.axis("loop", node.row) or kernel.row
  local onto = { [node.axes[1]] = row }
  local change = try(kernel, node, { a }, onto)
  if not fits(change, node.row) then return false end
  if gains then table.insert(kernel.loops, row) end
  kernel.row, kernel.holds = row, true
  add(node, change, a, onto, is_stored)
  return true
end

---Tries to have the kernel that first uses a result store it too.
---@param node cudagrid.Value
---@param use cudagrid.Use
---@return boolean
local function store_in_passing(node, use)
  local kernel, a = use.kernel, use.access
  local all = kernel.unrolled and kernel.axes or kernel.loops
  local is_whole = covers(a, node, all) and access.same(a, access.dense(all))
  local holds = kernel.folded[1] ~= nil or not is_whole
  if holds and not kernel.row then return false end
  local length = kernel.holds and kernel.row.extent or node.row
  if not (is_whole or is_per_row(kernel, a, node, length)) then return false end
  local change = try(kernel, node, { a })
  if not fits(change, holds and kernel.row.extent or nil) then return false end
  kernel.holds = kernel.holds or holds
  add(node, change, a, nil, true)
  return true
end

---@param node cudagrid.Value
---@return boolean
local function is_dense_enough(node)
  local target = node.target
  return not target or view.is_in_order(target)
end

---Whether two results would get the same kind of kernel, over the same axes.
---@param a cudagrid.Value
---@param b cudagrid.Value
---@return boolean
local function are_alike(a, b)
  local has_survey = a.folds
    and b.folds
    and (a.rule.reducer.survey or b.rule.reducer.survey)
  return a.folds == b.folds
    and not has_survey
    and a.narrow == b.narrow
    and (a.row == b.row or not a.folds and not (a.row and b.row))
    and share_risks(a, b)
    and view.same_shape(squeezed(a.shape), squeezed(b.shape))
    and (not a.folds or view.same_shape(
      view.each(a.axes, extent_of),
      view.each(b.axes, extent_of)
    ) and a.inputs[1].in_order == b.inputs[1].in_order)
    and is_dense_enough(a)
    and is_dense_enough(b)
end

---Tries to have a kernel that does not need a result store it beside its own.
---@param node cudagrid.Value
---@param kernel cudagrid.Group
---@return boolean
local function store_beside(node, kernel)
  if
    node.folds and #kernel.held >= MOST_FOLDS
    or not are_alike(node, kernel.first)
  then
    return false
  end
  local a, onto = access.dense(kernel.axes), fold_onto(node, kernel)
  local change = try(kernel, node, { a }, onto)
  if not fits(change) then return false end
  add(node, change, a, onto, true)
  return true
end

---@param kernels cudagrid.Group[]
---@param node cudagrid.Value
---@param share number
local function place(kernels, node, share)
  local must_store = node.wanted or node.folds or node.must_store
  if not (must_store or cost.prefers_storing(node)) and inline(node) then
    return
  end
  local first, count = nil, 0 -- These are the uses in the kernel that runs first.
  for _, use in ipairs(node.uses) do
    if not first or use.kernel.index > first.kernel.index then
      first, count = use, 0
    end
    count = count + (use.kernel == first.kernel and 1 or 0)
  end
  if first and count == 1 then
    local is_stored = node.wanted or #node.uses > 1
    local may_store = share_risks(node, first.kernel.first)
    if node.folds then
      if (may_store or not is_stored) and hold(node, first, is_stored) then
        return
      end
    elseif may_store and store_in_passing(node, first) then
      return
    end
  end
  for index = first and first.kernel.index + 1 or 1, #kernels do
    if store_beside(node, kernels[index]) then return end
  end
  start_kernel(kernels, node, share)
end

---Gives the kernels, the last to run first. The writes are placed before all else, so
---that they run as late as they can, after whatever reads their arrays.
---@param nodes cudagrid.Value[]
---@param share number The part of its room for arguments that a kernel may use.
---@return cudagrid.Group[]
local function group(nodes, share)
  local kernels = {}
  for _, writes in ipairs { true, false } do
    for i = #nodes, 1, -1 do
      local node = nodes[i]
      if (node.target ~= nil) == writes and (node.wanted or node.uses[1]) then
        place(kernels, node, share)
      end
    end
  end
  return kernels
end

return group
