-- A view describes an operand to a recipe writer: an array by its dtype and layout, or
-- a number by its class. It has no memory and no value, since one recipe serves many
-- calls. Its extents, strides and offset are sizes; see formula.lua.
local abi = require "cudagrid.abi"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"

---A view without a shape is a number. A plain number, as opposed to a typed scalar, has
---a class in place of a dtype.
---@class cudagrid.View
---@field source integer Where each call finds the array or the number; see src/ops/call.h.
---@field dtype string
---@field shape cudagrid.Size[]
---@field strides cudagrid.Size[] These count elements.
---@field offset cudagrid.Size The bytes from an address that is aligned for any access.
---@field role? "position"|"address"|"part" The first two are counters, which have no memory. A "part" is only in range where its function uses it.
---@field whole? cudagrid.View A vector that a function gets whole, to index by itself. Skeletons take it for a number.
---@field count? cudagrid.Size The operand is only this size.
---@field address? cudagrid.View The operand is only the address of this, which has `is_address` set.
---@field is_address? boolean
---@field is_array? boolean In a rule, this stands for the layout.
---@field is_first? boolean In a rule, the operand is only the first element of each row.
---@field overlap? "start"|"some" The operand shares memory with `out`; "start" means that both begin at one address.
---@field overlaps? table<integer, "start"|"some"> For an array that a piece writes, this tells the same of each source.
---@field class? "boolean"|"negative"|"zero"|"positive"|"huge"|"fraction"|"complex" Only u64 holds a "huge" number, and no integer dtype a "fraction".
---@field needs? string The dtype to pass a plain number in, where f32 would spoil it.
---@field beyond? integer This is 1 for a plain number above all 64-bit integers, and -1 for one below.
---@field exponent? integer The binary exponent of a plain number that is nearer to 0 than 2^-24.
---@field fits? string A dtype that a number must fit, if not its own.
---@field bound? integer This is 1 for an upper bound and -1 for a lower. Such a number is clamped to that end of its dtype.

local view = { WIDEST = abi.WIDEST_ACCESS } -- The bytes of the widest load or store.

---Gives the list of f(v, ...) for each v of a list.
---@param views any[]
---@param f function
---@return any[]
function view.each(views, f, ...)
  local list = {}
  for i, v in ipairs(views) do
    list[i] = f(v, ...)
  end
  return list
end

---Joins lists of views, extents or strides into a new list.
---@param ... any[]
---@return any[]
function view.concat(...)
  local all = {}
  for _, list in ipairs { ... } do
    for _, item in ipairs(list) do
      all[#all + 1] = item
    end
  end
  return all
end

---@param shape integer[]
---@param first? integer
---@param last? integer
---@return integer
function view.size(shape, first, last)
  local size = 1
  for axis = first or 1, last or #shape do
    size = size * shape[axis]
  end
  return size
end

---Gives the strides of a row-major array with no gaps.
---@param shape integer[]
---@return integer[]
function view.dense_strides(shape)
  local strides, stride = {}, 1
  for axis = #shape, 1, -1 do
    strides[axis] = stride
    if shape[axis] ~= 0 then stride = stride * shape[axis] end
  end
  return strides
end

---@param a integer[]
---@param b integer[]
---@return boolean
function view.same_shape(a, b)
  for axis = 1, #a == #b and #a or 0 do
    if not formula.equal(a[axis], b[axis]) then return false end
  end
  return #a == #b
end

---@param v cudagrid.View
---@param shape integer[]
---@param strides integer[]
---@param skipped? integer The new view starts this many elements later.
---@return cudagrid.View
function view.with(v, shape, strides, skipped)
  return {
    source = v.source,
    dtype = v.dtype,
    role = v.role,
    shape = shape,
    strides = strides,
    offset = skipped and v.offset + skipped * dtype.size[v.dtype] or v.offset,
  }
end

---Gives a size as an operand, which a function gets as an integer.
---@param size cudagrid.Size
---@return cudagrid.View
function view.count(size)
  return { count = size }
end

---Gives an array's address as an operand, which a function gets as a u64.
---@param v cudagrid.View
---@return cudagrid.View
function view.address(v)
  local first = view.select(v, {})
  first.is_address = true
  return { address = first }
end

---Gives a counter: an operand with no memory, each of whose elements is its own distance
---from the first, by these strides. An "address" is one with which a function indexes a
---whole vector, so that neighbouring threads should take neighbouring elements.
---@param shape cudagrid.Size[]
---@param strides cudagrid.Size[]
---@param role "position"|"address"
---@return cudagrid.View
function view.counter(shape, strides, role)
  return {
    source = abi.FROM_NOWHERE,
    dtype = "u8",
    role = role,
    shape = shape,
    strides = strides,
    offset = 0,
  }
end

---Gives an operand that a function gets whole, as the field `whole` of a table. It is
---the memory from an array's first element on, as a vector.
---@param v cudagrid.View
---@param reach cudagrid.Size The most that its indices go beyond what a counter gives.
---@param skipped? cudagrid.Size
---@return cudagrid.View
function view.whole(v, reach, skipped)
  return { whole = view.with(v, { reach }, { 1 }, skipped) }
end

---Gives a view of the same bytes, or of the same number, with another dtype.
---@param v cudagrid.View
---@param name string
---@return cudagrid.View
function view.as(v, name)
  local other = v.shape and view.with(v, v.shape, v.strides)
    or { source = v.source }
  other.dtype = name
  return other
end

---Gives the view of a number that comes from another source.
---@param v cudagrid.View
---@param source integer
---@return cudagrid.View
function view.from(v, source)
  local other = {}
  for key, value in pairs(v) do
    other[key] = value
  end
  other.source = source
  return other
end

---Gives a plain number this dtype, or bool if it is a boolean. Other views stay as they
---are.
---@param v cudagrid.View
---@param name string
---@param fits? string
---@return cudagrid.View
function view.settle(v, name, fits)
  if not v.class then return v end
  if v.class == "boolean" then return view.as(v, "bool") end
  return { source = v.source, dtype = name, fits = fits, bound = v.bound }
end

---Gives a view of the same bytes as unsigned integers, which move without conversion. No
---integer is as wide as a c128, which stays as it is.
---@param v cudagrid.View
---@return cudagrid.View
function view.bits(v)
  return view.as(
    v,
    v.dtype == "c128" and v.dtype or "u" .. 8 * dtype.size[v.dtype]
  )
end

---Gives views of the real parts and of the imaginary parts of a complex array.
---@param v cudagrid.View
---@return cudagrid.View[]
function view.parts(v)
  local strides = view.each(v.strides, function(stride)
    return 2 * stride
  end)
  local real = view.as(view.with(v, v.shape, strides), dtype.part(v.dtype))
  return { real, view.with(real, v.shape, strides, 1) }
end

---Gives a view with only these axes, in this order. A 0 adds a new axis of extent 1.
---@param v cudagrid.View
---@param axes integer[]
---@return cudagrid.View
function view.select(v, axes)
  local shape, strides = {}, {}
  for i, axis in ipairs(axes) do
    shape[i], strides[i] = v.shape[axis] or 1, v.strides[axis] or 0
  end
  return view.with(v, shape, strides)
end

---Lists the axes 1 to `rank`. The axis `from`, if given, moves to place `to` or the
---end.
---@param rank integer
---@param from? integer
---@param to? integer
---@return integer[]
function view.axes(rank, from, to)
  local axes = {}
  for axis = 1, rank do
    axes[axis] = axis
  end
  if from then table.insert(axes, to or rank, table.remove(axes, from)) end
  return axes
end

---Lists, for each axis of the result of `take`, the axis of the source and that of the
---indices, as `select` takes them.
---@param rank integer The source's.
---@param along integer
---@param count integer The rank of the indices.
---@param last? integer The indices are for all the axes from `along` to this.
---@return integer[] of_source, integer[] of_indices
function view.taking(rank, along, count, last)
  local of_source, of_indices, gone = {}, {}, (last or along) - along + 1
  for i = 1, rank - gone + count do
    local is_index = i >= along and i < along + count
    of_source[i] = is_index and 0 or i < along and i or i - count + gone
    of_indices[i] = is_index and i - along + 1 or 0
  end
  return of_source, of_indices
end

---Gives the shape that both broadcast to, or nil if there is none.
---@param a integer[]
---@param b integer[]
---@return integer[]?
function view.common_shape(a, b)
  local shape, rank = {}, math.max(#a, #b)
  for axis = 1, rank do
    local m, n = a[axis - rank + #a] or 1, b[axis - rank + #b] or 1
    if m ~= 1 and n ~= 1 and not formula.equal(m, n) then return nil end
    shape[axis] = m == 1 and n or m
  end
  return shape
end

---Broadcasts a view to a shape, or gives nil. Surplus axes of extent 1 are dropped.
---@param v cudagrid.View
---@param shape integer[]
---@return cudagrid.View?
function view.broadcast(v, shape)
  if not v.shape then return v end
  local strides, added = {}, #shape - #v.shape
  for axis = math.min(1, added + 1), #shape do
    local n = v.shape[axis - added] or 1
    if n ~= 1 and (axis < 1 or not formula.equal(n, shape[axis])) then
      return nil
    end
    if axis >= 1 then
      strides[axis] = n == 1 and 0 or v.strides[axis - added]
    end
  end
  return view.with(v, shape, strides)
end

---A stride of 0 counts as the largest, since such an axis is best walked outermost.
---@param stride integer
---@return number
local function reach(stride)
  return stride == 0 and math.huge or formula.abs(stride)
end

---Lists the axes whose extent is not 1, with the largest stride first.
---@param v cudagrid.View
---@param axes? integer[] The default is all the axes.
---@param keep_order? boolean Only leave out the axes of extent 1, and do not sort.
---@return integer[]
function view.by_stride(v, axes, keep_order)
  local sorted, strides = {}, v.strides
  for _, axis in ipairs(axes or view.axes(#v.shape)) do
    local at, counts = #sorted + 1, v.shape[axis] ~= 1
    while
      counts
      and not keep_order
      and at > 1
      and formula.less(reach(strides[sorted[at - 1]]), reach(strides[axis]))
    do
      at = at - 1
    end
    if counts then table.insert(sorted, at, axis) end
  end
  return sorted
end

---Whether a view's elements lie closest along its last axis, or along the last of these.
---@param v cudagrid.View
---@param axes? integer[]
---@return boolean
function view.is_in_order(v, axes)
  return table.remove(view.by_stride(v, axes))
    == table.remove(view.by_stride(v, axes, true))
end

---Whether an array of this shape stays in the cache, however it is walked.
---@param shape cudagrid.Size[]
---@return boolean
function view.is_small(shape)
  return formula.at_most(view.size(shape), 2 ^ 18)
end

---Takes views of one shape, and keeps only these axes. Each axis is merged into the one
---before it wherever the strides of all the views allow. Numbers pass through.
---@param views cudagrid.View[]
---@param axes integer[]
---@return cudagrid.View[]
function view.merge(views, axes)
  local arrays, shape, kept, merged = {}, {}, {}, {}
  for _, v in ipairs(views) do
    arrays[#arrays + 1] = v.shape and v or nil
  end
  for _, axis in ipairs(axes) do
    local n, outer = arrays[1].shape[axis], kept[#kept]
    local joins = outer ~= nil
    for _, v in ipairs(arrays) do
      joins = joins and formula.equal(v.strides[outer], n * v.strides[axis])
    end
    local at = joins and #kept or #kept + 1
    kept[at], shape[at] = axis, (shape[at] or 1) * n
  end
  for i, v in ipairs(views) do
    local strides = {}
    for k = 1, v.shape and #kept or 0 do
      strides[k] = v.strides[kept[k]]
    end
    merged[i] = v.shape and view.with(v, shape, strides) or v
  end
  return merged
end

---Merges the first `counts[1]` axes into one, then the next `counts[2]`, and so on.
---Gives nil if that would take a copy.
---@param v cudagrid.View
---@param counts integer[]
---@return cudagrid.View?
function view.group(v, counts)
  local is_empty = view.size(v.shape) == 0
  local shape, strides, done = {}, {}, 0
  for i, count in ipairs(counts) do
    shape[i], strides[i] = 1, 0
    for axis = done + 1, done + count do
      local n, stride = v.shape[axis], v.strides[axis]
      if n ~= 1 then
        local joins = is_empty
          or shape[i] == 1
          or formula.equal(strides[i], n * stride)
        if not joins then return nil end
        shape[i], strides[i] = shape[i] * n, stride
      end
    end
    done = done + count
  end
  return view.with(v, shape, strides)
end

---Tells whether a view repeats one element along all the axes from `first` on.
---@param v cudagrid.View
---@param first integer
---@return boolean
function view.is_constant(v, first)
  for axis = first, #v.shape do
    if v.strides[axis] ~= 0 then return false end
  end
  return true
end

---Counts the elements of the arrays' largest dtype that make up the widest access.
---@param views cudagrid.View[]
---@return integer
function view.full_width(views)
  local largest = 1
  for _, v in ipairs(views) do
    if v.shape then largest = math.max(largest, dtype.size[v.dtype]) end
  end
  return math.floor(view.WIDEST / largest)
end

---Whether each row of a view starts at a multiple of so many elements.
---@param v cudagrid.View
---@param width integer
---@return boolean
function view.is_aligned(v, width)
  for axis = 1, #v.shape - 1 do
    if not formula.divides(width, v.strides[axis]) then return false end
  end
  return formula.divides(width * dtype.size[v.dtype], v.offset)
end

---Counts the elements that one access can move along the last axis of all the views.
---That is the full width if their layouts allow it, and otherwise 1.
---@param views cudagrid.View[]
---@return integer
function view.width(views)
  local width = view.full_width(views)
  for _, v in ipairs(views) do
    local last = v.shape and v.strides[#v.shape] or 0
    if last ~= 0 and v.role ~= "position" then
      if v.role or last ~= 1 or not view.is_aligned(v, width) then return 1 end
    end
  end
  return width
end

return view
