-- The recipe writer of cg.fft's transforms. A library transforms up to three axes of a
-- batch in one job, so a transform is a few passes. A pass works on its arrays where they
-- lie if it can, and else on a copy in which its own axes come last.
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local option = require "cudagrid.base.option"
local reduction = require "cudagrid.ops.family.reduction"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local fourier = {}

local MOST_AXES = 3

---@param DTYPE string
---@param POWER "none"|"root"|"whole" The elements are divided by this power of the count.
---@param CONJUGATES boolean
---@param z any
---@param count integer
---@return any
local function adjusted(DTYPE, POWER, CONJUGATES, z, count)
  local x = cg.cast(CONJUGATES and cg.conj(z) or z, DTYPE)
  if POWER == "none" then return x end
  local n = cg.cast(count, cg.real(x).dtype)
  return x * (1 / (POWER == "root" and math.sqrt(n) or n))
end

---The planes of the frequency 0 and of the highest one are their own mirror images in the
---spectrum of real numbers. NumPy ignores what does not fit that, but cuFFT's result would
---be undefined. So a thread averages an element and the conjugate of its image.
---@param count integer
---@param planes cudagrid.Array Its axes are the batch, two of the plane, and the choice of plane.
local function mirror(count, planes)
  if kit.thread() >= count then return end
  local item, i, j, plane = kit.unravel(kit.thread(), planes.shape, 4)
  local k = i > 1 and planes.shape[2] + 2 - i or 1
  local l = j > 1 and planes.shape[3] + 2 - j or 1
  local own, image = planes[item][i][j], planes[item][k][l]
  if i == k and j == l then
    own[plane] = own[plane].re
  elseif i < k or i == k and j < l then
    local mean = own[plane] / 2 + image[plane]:conj() / 2
    own[plane], image[plane] = mean, mean:conj()
  end
end

---@param recipe cudagrid.Recipe
---@param batch cudagrid.View The half spectra, as the library takes them.
---@param length cudagrid.Size That of the result's last axis.
local function make_hermitian(recipe, batch, length)
  local rank = #batch.shape
  local planes =
    view.select(batch, { 1, rank > 2 and 2 or 0, rank > 3 and 3 or 0, rank })
  planes.strides[4] = planes.strides[4] * (planes.shape[4] - 1)
  planes.shape[4] = formula.divides(2, length) and 2 or 1
  local count = view.size(planes.shape)
  recipe:launch(mirror, count, count, planes)
end

---The axes of one pass.
---@class cudagrid.FourierPass
---@field order integer[] All the axes, with those of the pass last.
---@field count integer How many axes the pass has.

---Gives a view as the library takes it, with one axis for the batch and then those of
---the pass. Gives nil if its strides do not allow that.
---cuFFT reads real numbers in aligned pairs.
---@param v cudagrid.View
---@param pass cudagrid.FourierPass
---@return cudagrid.View?
local function as_batch(v, pass)
  local turned, others = view.select(v, pass.order), #pass.order - pass.count
  local flat = view.group(turned, { others, pass.count })
  if not flat then return nil end
  for axis = 1, 2 do
    if flat.shape[axis] ~= 1 and formula.less(flat.strides[axis], 1) then
      return nil
    end
  end
  if dtype.kind[v.dtype] ~= "c" then
    if not formula.divides(2 * dtype.size[v.dtype], v.offset) then
      return nil
    end
    local line = view.group(flat, { 2 })
    local is_dense = line and line.strides[1] == 1 or view.size(v.shape) == 1
    if not is_dense then return nil end
  end
  return view.group(turned, { others, unpack({ 1, 1, 1 }, 1, pass.count) })
end

---Gives a new array that suits a pass.
---@param recipe cudagrid.Recipe
---@param shape cudagrid.Size[]
---@param name string
---@param pass cudagrid.FourierPass
---@return cudagrid.View
local function new_for(recipe, shape, name, pass)
  local turned, back = {}, {}
  for place, axis in ipairs(pass.order) do
    turned[place], back[axis] = shape[axis], place
  end
  return view.select(recipe:new(turned, name), back)
end

---Divides the axes among passes. The last of the given axes stays last in the last pass,
---since it is the one that a real transform halves.
---@param axes integer[]
---@param rank integer
---@param is_real boolean
---@return cudagrid.FourierPass[]
local function passes_for(axes, rank, is_real)
  local sorted, passes = { unpack(axes, 1, #axes - (is_real and 1 or 0)) }, {}
  table.sort(sorted)
  sorted[#sorted + 1] = is_real and axes[#axes] or nil
  for last = #sorted, 1, -MOST_AXES do
    local own = { unpack(sorted, math.max(last - MOST_AXES + 1, 1), last) }
    local _, is_own = argument.axes("fft", own, view.axes(rank))
    local others = {}
    for axis = 1, rank do
      others[#others + 1] = not is_own[axis] and axis or nil
    end
    table.insert(passes, 1, { order = view.concat(others, own), count = #own })
  end
  return passes
end

---Gives the axes to transform, the length that was asked for along each, and the norm.
---@param recipe cudagrid.Recipe
---@param shape cudagrid.Size[]
---@return integer[] axes, (integer|nil)[] lengths, string norm
local function read_options(recipe, shape, given, ...)
  local is_many = recipe.name:find "n$"
  local options =
    option.lone(given, is_many and "s axes norm" or "n axis norm", ...)
  local norm = option.word(options, "norm", "backward ortho forward")
  if not is_many then
    local n = options.n ~= nil and core.integer(options.n, "n", 1, 2 ^ 53)
      or nil
    return { recipe:axis(options.axis, shape, -1) }, { n }, norm
  end
  local lengths = options.s ~= nil and argument.integers(options.s, "s", -1)
  local axes = argument.axes(recipe.name, options.axes, shape)
  if lengths and options.axes == nil then
    axes = { unpack(axes, math.max(#axes - #lengths + 1, 1)) }
  end
  if lengths and #lengths ~= #axes then
    recipe:refuse("got %d lengths for %d axes", #lengths, #axes)
  end
  lengths = lengths or {}
  for i, n in ipairs(lengths) do
    if n == -1 then lengths[i] = shape[axes[i]] end
  end
  return axes, lengths, norm
end

---@param recipe cudagrid.Recipe
function fourier.transform(recipe, ...)
  local name, x = recipe.name, recipe:array(1)
  local axes, lengths, norm = read_options(recipe, x.shape, ...)
  local from_real = name:find "^rfft" ~= nil or name == "ihfft"
  local to_real = name:find "^irfft" ~= nil or name == "hfft"
  local is_inverse, is_hermitian =
    name:find "^i" ~= nil, name:find "hfft" ~= nil
  local float = reduction.float({ x }, "f32")
  local complex, last = dtype.complex(float), axes[#axes]
  if from_real and dtype.kind[x.dtype] == "c" then
    recipe:refuse(
      "takes real numbers, got %s; use fft, or pass a:real()",
      x.dtype
    )
  elseif not last and (from_real or to_real) then
    recipe:refuse "needs an axis to transform"
  end

  -- The signal has the full lengths, and its spectrum has half the last one if it is real.
  local signal, count = { unpack(x.shape) }, 1
  for i, axis in ipairs(axes) do
    local own = to_real and axis == last and 2 * (x.shape[axis] - 1)
      or x.shape[axis]
    signal[axis] = lengths[i] or own
    if formula.less(signal[axis], 1) then
      recipe:refuse(
        "needs at least one point along axis %d, of shape %s",
        axis,
        x.shape
      )
    end
    count = count * signal[axis]
  end
  local spectrum = { unpack(signal) }
  if from_real or to_real then
    spectrum[last] = formula.floor(signal[last], 2) + 1
  end
  local out = recipe:give(
    to_real and recipe:new(signal, float) or recipe:new(spectrum, complex)
  )
  if view.size(out.shape) == 0 then return end

  local power = norm == "ortho" and "root"
    or (norm == "forward") ~= is_inverse and "whole"
    or "none"
  local function adjust(to, from)
    local f = code.bind(adjusted, to.dtype, power, is_hermitian)
    map(recipe, f, to, { from, view.count(count) })
  end

  local source = x
  ---Copies the source, cut or padded with zeros. A pass to real numbers destroys its input
  ---and so always needs this copy. The copy then scales too, which saves a kernel.
  local function stage(to, adjusts)
    local common = {}
    for axis, n in ipairs(to.shape) do
      common[axis] = formula.less(n, source.shape[axis]) and n
        or source.shape[axis]
    end
    if not view.same_shape(common, to.shape) then copy.clear(recipe, to) end
    local part, from =
      view.with(to, common, to.strides),
      view.with(source, common, source.strides)
    if adjusts then
      adjust(part, from)
    else
      copy.into(recipe, part, from)
    end
    return to
  end

  local passes = passes_for(axes, #signal, from_real or to_real)
  if from_real then table.insert(passes, 1, table.remove(passes)) end
  for i, pass in ipairs(passes) do
    -- A pass halves the last axis if it takes real numbers, and doubles it if it gives them.
    local halves, doubles = from_real and i == 1, to_real and i == #passes
    local shape, given =
      halves and signal or spectrum, halves and float or complex
    local target = i == #passes and as_batch(out, pass) and out
      or doubles and new_for(recipe, signal, float, pass)
      or new_for(recipe, spectrum, complex, pass)
    local a = not doubles
      and source.dtype == given
      and view.same_shape(source.shape, shape)
      and as_batch(source, pass)
    if not a then
      local room = (halves or doubles) and new_for(recipe, shape, given, pass)
        or target
      a = assert(as_batch(stage(room, doubles), pass))
    end
    if doubles then make_hermitian(recipe, a, signal[last]) end
    recipe:call("TRANSFORM", {
      a = a,
      b = assert(as_batch(target, pass)),
      option = doubles or is_inverse and not halves,
    })
    source = target
  end
  if not to_real and (power ~= "none" or is_hermitian) then
    adjust(out, source)
  elseif source ~= out then
    copy.into(recipe, out, source)
  end
end

return fourier
