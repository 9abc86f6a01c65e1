-- An access tells which element of an array a kernel wants, as a distance from the
-- array's first element: an offset, plus the index along each of some axes times a
-- stride. A view of a result that is never stored is thereby passed on to the arrays
-- that the result is computed from.
local formula = require "cudagrid.ops.recipe.formula"
local view = require "cudagrid.ops.recipe.view"

---The threads of a kernel run over its "loop" axes. A thread goes over an "unrolled"
---axis by itself. The index along a "picked" axis is data, as for `take`, and that along
---a "part" is a position within one array of a `concat`.
---@class cudagrid.Axis
---@field id integer
---@field kind "loop"|"unrolled"|"picked"|"part"
---@field extent cudagrid.Size
---@field text? string The variable that holds the index, once a picked axis has one.

---@class cudagrid.Access
---@field [integer] { axis: cudagrid.Axis, stride: cudagrid.Size } These are in the order of the ids, and no stride is 0.
---@field offset cudagrid.Size
---@field assumed? boolean It is only in range where a `concat` takes this part.
---@field guarded? boolean It is so, and only a branch around the load makes sure of that.
---@field scope? table While nodes are placed, this tells apart the branches of each `concat`, and the picks of each `take`.

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local access = {}

local axes = 0

---@param kind string
---@param extent cudagrid.Size
---@return cudagrid.Axis
function access.axis(kind, extent)
  axes = axes + 1
  return { id = axes, kind = kind, extent = extent }
end

---@param a cudagrid.Access
---@param axis cudagrid.Axis
---@return cudagrid.Size
function access.stride(a, axis)
  for _, term in ipairs(a) do
    if term.axis == axis then return term.stride end
  end
  return 0
end

---@param a cudagrid.Access
---@param kind string
---@return boolean
function access.has(a, kind)
  for _, term in ipairs(a) do
    if term.axis.kind == kind then return true end
  end
  return false
end

---Adds to the stride along an axis, in place.
---@param a cudagrid.Access
---@param axis cudagrid.Axis
---@param stride cudagrid.Size
---@return cudagrid.Access a
function access.add(a, axis, stride)
  local at = 1
  while a[at] and a[at].axis.id < axis.id do
    at = at + 1
  end
  if a[at] and a[at].axis == axis then
    stride = stride + table.remove(a, at).stride
  end
  if stride ~= 0 then table.insert(a, at, { axis = axis, stride = stride }) end
  return a
end

---Adds another access times a factor, in place.
---@param a cudagrid.Access
---@param other cudagrid.Access
---@param factor cudagrid.Size
---@return cudagrid.Access a
local function add_times(a, other, factor)
  a.offset = a.offset + other.offset * factor
  a.guarded, a.assumed = a.guarded or other.guarded, a.assumed or other.assumed
  for _, term in ipairs(other) do
    access.add(a, term.axis, term.stride * factor)
  end
  return a
end

---Gives the access that runs through a dense array with these axes.
---@param list cudagrid.Axis[]
---@return cudagrid.Access
function access.dense(list)
  local a, stride = { offset = 0 }, 1
  for i = #list, 1, -1 do
    access.add(a, list[i], stride)
    stride = stride * list[i].extent
  end
  return a
end

---Replaces each axis that has a binding by that access, which gives its index.
---@param a cudagrid.Access
---@param bindings table<cudagrid.Axis, cudagrid.Access>
---@return cudagrid.Access
function access.bind(a, bindings)
  local bound = { offset = a.offset }
  for _, term in ipairs(a) do
    if bindings[term.axis] then
      add_times(bound, bindings[term.axis], term.stride)
    else
      access.add(bound, term.axis, term.stride)
    end
  end
  return bound
end

---@param n cudagrid.Size
---@param divisor cudagrid.Size
---@return cudagrid.Size
local function quotient(n, divisor)
  if n == 0 or divisor == 1 then return n end
  return n == divisor and 1 or formula.floor(n, divisor)
end

---Takes an access to a dense array, and gives the access to the same element of a view
---that has the array's shape and these strides. Gives nil if strides cannot express that,
---as when a reshape has joined two axes that do not join in the view.
---@param a cudagrid.Access
---@param shape cudagrid.Size[]
---@param strides cudagrid.Size[]
---@return cudagrid.Access?
function access.through(a, shape, strides)
  local dense = { shape = shape, strides = view.dense_strides(shape) }
  local other = { shape = shape, strides = strides }
  local merged = view.merge({ dense, other }, view.by_stride(dense, nil, true))
  local extents, from, to =
    merged[1].shape, merged[1].strides, merged[2].strides
  local result = { offset = 0 }
  if #extents <= 1 then return add_times(result, a, to[1] or 0) end
  local rest, low, high = a.offset, {}, {}
  for k = 1, #extents do
    low[k] = quotient(rest, from[k])
    high[k], rest = low[k], rest - low[k] * from[k]
    result.offset = result.offset + low[k] * to[k]
  end
  for _, term in ipairs(a) do
    local size, k = formula.abs(term.stride), 1
    while formula.less(size, from[k]) do
      k = k + 1
    end
    local steps = quotient(size, from[k])
    if not formula.equal(steps * from[k], size) then return nil end
    local ends = high
    if formula.less(term.stride, 0) then
      steps, ends = -1 * steps, low
    end
    ends[k] = ends[k] + steps * (term.axis.extent - 1)
    if formula.less(low[k], 0) or formula.at_most(extents[k], high[k]) then
      return nil
    end
    access.add(result, term.axis, steps * to[k])
  end
  return result
end

---Gives a string that is equal for accesses that are equal in the present call.
---@param a cudagrid.Access
---@return string
function access.key(a)
  local words = formula.values { a.offset }
  for _, term in ipairs(a) do
    words[#words + 1] = term.axis.id
    words[#words + 1] = formula.values({ term.stride })[1]
  end
  return (("%.0f "):rep(#words)):format(unpack(words))
end

---Tells whether two accesses are equal, and notes that in the recipe.
---@param a cudagrid.Access
---@param b cudagrid.Access
---@return boolean
function access.same(a, b)
  for i = 1, #a == #b and #a or 0 do
    if
      a[i].axis ~= b[i].axis or not formula.equal(a[i].stride, b[i].stride)
    then
      return false
    end
  end
  return #a == #b and formula.equal(a.offset, b.offset)
end

---Counts the elements that an access takes for each place along a kernel's loops.
---@param a cudagrid.Access
---@return integer
function access.copies(a)
  local count = 1
  for _, term in ipairs(a) do
    if term.axis.kind == "unrolled" then count = count * term.axis.extent end
  end
  return count
end

return access
