-- The second pass of fusion, which gives every node to one kernel or more. It goes from
-- the last node to the first, so all the uses of a result are known when it is reached.
-- The result is then either computed in place at each use, or stored by one kernel.
--
-- A new kernel runs before all that exist so far. A stored result joins one of those if
-- it can, since results that share a kernel share their reads and their arithmetic.
local Group = require "cudagrid.ops.fusion.group"
local abi = require "cudagrid.abi"
local access = require "cudagrid.ops.fusion.access"
local cost = require "cudagrid.ops.fusion.cost"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local view = require "cudagrid.ops.recipe.view"

local MOST_FOLDS = 8

---Has each kernel that uses a node compute it, if all of them can.
---@param node cudagrid.Stage
---@return boolean
local function inline(node)
  local kernels, accesses, changes = {}, {}, {}
  for _, use in ipairs(node.uses) do
    kernels[#kernels + 1] = not accesses[use.kernel] and use.kernel or nil
    accesses[use.kernel] = accesses[use.kernel] or {}
    table.insert(accesses[use.kernel], use.access)
  end
  for i, kernel in ipairs(kernels) do
    changes[i] = kernel:try(node, accesses[kernel])
    if not changes[i] then return false end
    for _, a in ipairs(accesses[kernel]) do
      changes[i].arguments = changes[i].arguments - access.copies(a)
    end
    if not kernel:fits(changes[i]) then return false end
  end
  for i, kernel in ipairs(kernels) do
    kernel:add(changes[i])
  end
  return true
end

---A thread that fails stores nothing more. So results only share a kernel if they depend
---on the same checks, and a failure never spoils what it would not have spoiled unfused.
---@param a cudagrid.Stage
---@param b cudagrid.Stage
---@return boolean
local function share_risks(a, b)
  for _, pair in ipairs { { a, b }, { b, a } } do
    for place in pairs(pair[1].risks) do
      if not pair[2].risks[place] then return false end
    end
  end
  return true
end

---@param axes cudagrid.Axis[]
---@return cudagrid.Size[]
local function extents(axes)
  return view.each(axes, function(axis)
    return axis.extent
  end)
end

---Whether an access takes each element of a node once, as these axes run.
---@param a cudagrid.Access
---@param node cudagrid.Stage
---@param axes cudagrid.Axis[]
---@return boolean
local function covers(a, node, axes)
  for _, axis in ipairs(axes) do
    if access.stride(a, axis) == 0 then return false end
  end
  return #a == #axes and formula.equal(view.size(extents(axes)), node.size)
end

---Whether a use takes one element for each of its kernel's rows, of this length.
---@param use cudagrid.Use
---@param node cudagrid.Stage
---@param length? cudagrid.Size
---@return boolean
local function is_per_row(use, node, length)
  local row, others = use.kernel.row, view.concat(use.kernel.loops)
  if not (row and length) then return false end
  table.remove(others)
  return covers(use.access, node, others) and formula.equal(row.extent, length)
end

---Whether a kernel that runs over the results of a fold should run along its rows too.
---That saves only a launch, and reducing does better by many long rows that have small
---elements, or that are computed from small arrays.
---@param use cudagrid.Use
---@param node cudagrid.Stage
---@return boolean
local function should_gain_rows(use, node)
  local kernel, input = use.kernel, node.lead
  if not kernel:is_plain() or #kernel.loops == abi.MAX_RANK then
    return false
  end
  if not covers(use.access, node, kernel.loops) then return false end
  if node.column then
    return #kernel.loops + 2 <= abi.MAX_RANK
      and access.stride(use.access, kernel.loops[#kernel.loops]) == 1
  end
  local from = input.from
  local is_light = from and (input.repeats or dtype.size[from.dtype] < 4)
  if not is_light or formula.at_most(node.row, 128) then return true end
  return view.is_small { node.size, node.row }
end

---Whether a kernel runs over the rows of a fold already, in a way that suits the fold.
---@param use cudagrid.Use
---@param node cudagrid.Stage
---@param is_stored boolean
---@return boolean
local function has_rows(use, node, is_stored)
  local kernel, a = use.kernel, use.access
  if not kernel.across then return is_per_row(use, node, node.row) end
  if node.column then
    return access.stride(a, kernel.across) == 1
      and is_per_row(use, node, node.column)
  end
  -- A fold of what all the columns share, such as the mean of the vector that multiplies
  -- them, is repeated in each block. That takes less time than a launch.
  return not is_stored
    and access.stride(a, kernel.across) == 0
    and access.stride(a, kernel.row) == 0
    and not (access.has(a, "picked") or access.has(a, "part"))
    and formula.equal(kernel.row.extent, node.row)
end

---Tries to have the kernel that first uses a fold hold its rows. That kernel either runs
---over those rows already, or over the fold's results, and then gains an axis.
---@param node cudagrid.Stage
---@param use cudagrid.Use
---@param is_stored boolean
---@return boolean
local function hold(node, use, is_stored)
  local length = node.row or node.column
  if not length then return false end
  local kernel, gains = use.kernel, not has_rows(use, node, is_stored)
  if gains and not should_gain_rows(use, node) then return false end
  local row = gains and access.axis("loop", length) or assert(kernel.row)
  local change = kernel:try(node, { use.access }, { [node.axes[1]] = row })
  if not (change and kernel:fits(change, length, gains)) then return false end
  if gains then
    kernel.across = node.column and kernel.loops[#kernel.loops]
    kernel.spread = 0
    table.insert(kernel.loops, row)
  end
  kernel.row, kernel.holds = row, true
  kernel:add(change, is_stored)
  return true
end

---Whether a use takes all the elements of a node, in the order of its kernel's own.
---@param use cudagrid.Use
---@param node cudagrid.Stage
---@return boolean
local function takes_whole(use, node)
  local kernel, a = use.kernel, use.access
  local all = kernel.unrolled and kernel.axes or kernel.loops
  return covers(a, node, all) and access.same(a, access.dense(all))
end

---Tries to have the kernel that first uses a result store it too.
---@param node cudagrid.Stage
---@param use cudagrid.Use
---@return boolean
local function store_in_passing(node, use)
  local kernel, a, is_whole = use.kernel, use.access, takes_whole(use, node)
  local holds = kernel.folded[1] ~= nil or not is_whole
  if holds and not kernel.row or is_whole and kernel.across then
    return false
  end
  local length = kernel.holds and kernel.row.extent or node.row
  if not (is_whole or is_per_row(use, node, length)) then return false end
  local change = kernel:try(node, { a })
  length = holds and kernel.row.extent or nil
  if not (change and kernel:fits(change, length)) then return false end
  kernel.holds = kernel.holds or holds
  kernel:add(change, true)
  return true
end

---Tries to make the kernel that first uses a product the ending of the product's own kernel.
---@param node cudagrid.Stage
---@param use cudagrid.Use
---@param is_stored boolean
---@return boolean
local function multiply(node, use, is_stored)
  local kernel = use.kernel
  local change = kernel.first.product == node
    and kernel:is_plain()
    and takes_whole(use, node)
    and kernel:try(node, { use.access })
  if not (change and kernel:fits(change)) then return false end
  kernel:add(change, is_stored)
  return true
end

---Whether two folds can run as one.
---@param a cudagrid.Stage
---@param b cudagrid.Stage
---@return boolean
local function fold_alike(a, b)
  if a.rule.reducer.survey or b.rule.reducer.survey then return false end
  return a.row == b.row
    and a.column == b.column
    and a.lead.in_order == b.lead.in_order
    and view.same_shape(extents(a.axes), extents(b.axes))
end

---Whether two results would get the same kind of kernel, over the same axes.
---@param a cudagrid.Stage
---@param b cudagrid.Stage
---@return boolean
local function are_alike(a, b)
  if a.folds ~= b.folds or a.narrow ~= b.narrow then return false end
  if a.product ~= b.product then return false end
  if a.row and b.row and a.row ~= b.row then return false end
  return share_risks(a, b)
    and view.same_shape(a.extents, b.extents)
    and (not a.folds or fold_alike(a, b))
    and (not a.target or view.is_in_order(a.target))
    and (not b.target or view.is_in_order(b.target))
end

---Tries to have a kernel that does not need a result store it beside its own.
---@param node cudagrid.Stage
---@param kernel cudagrid.Group
---@return boolean
local function store_beside(node, kernel)
  if node.folds and #kernel.held >= MOST_FOLDS then return false end
  local change = are_alike(node, kernel.first) and kernel:try_whole(node)
  if not (change and kernel:fits(change)) then return false end
  kernel:add(change, true)
  return true
end

---Gives a node's use in the kernel that runs first, and whether it is the only one there.
---@param node cudagrid.Stage
---@return cudagrid.Use?, boolean
local function first_use(node)
  local first, count = nil, 0
  for _, use in ipairs(node.uses) do
    if not first or use.kernel.index > first.kernel.index then
      first, count = use, 0
    end
    count = count + (use.kernel == first.kernel and 1 or 0)
  end
  return first, count == 1
end

---Tries to have the kernel that first uses a node compute it there.
---@param node cudagrid.Stage
---@param use cudagrid.Use
---@return boolean
local function join_user(node, use)
  local is_stored = not (node.folds or node.factors)
    or node.wanted
    or #node.uses > 1
  if is_stored and not share_risks(node, use.kernel.first) then return false end
  if node.folds then return hold(node, use, is_stored) end
  if node.factors then return multiply(node, use, is_stored) end
  return store_in_passing(node, use)
end

---Tries to give a node to kernels that exist.
---@param kernels cudagrid.Group[]
---@param node cudagrid.Stage
---@return boolean
local function join(kernels, node)
  local must_store = node.wanted
    or node.folds
    or node.factors
    or node.must_store
  local may_inline = not (must_store or cost.prefers_storing(node))
  if may_inline and inline(node) then return true end
  local first, is_alone = first_use(node)
  if first and is_alone and join_user(node, first) then return true end
  if node.factors then return false end
  for index = first and first.kernel.index + 1 or 1, #kernels do
    if store_beside(node, kernels[index]) then return true end
  end
  return false
end

---Gives the kernels, the last to run first. The writes are placed before all else, so
---that they run as late as they can, after whatever reads their arrays.
---@param nodes cudagrid.Stage[]
---@param share number The part of its room for arguments that a kernel may use.
---@return cudagrid.Group[]
local function place(nodes, share)
  local kernels = {}
  for _, writes in ipairs { true, false } do
    for i = #nodes, 1, -1 do
      local node = nodes[i]
      local is_due = (node.target ~= nil) == writes
      if
        is_due
        and (node.wanted or node.uses[1])
        and not join(kernels, node)
      then
        table.insert(kernels, Group.new(node, #kernels + 1, share))
      end
    end
  end
  return kernels
end

return place
