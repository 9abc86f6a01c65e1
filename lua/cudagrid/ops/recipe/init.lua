-- A recipe is what an operation does for one kind of call: for arrays of certain
-- dtypes and kinds of layout, and certain options. A recipe writer fills one in
-- through these methods, and src/ops/recipe.h runs it.
local abi = require "cudagrid.abi"
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local view = require "cudagrid.ops.recipe.view"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

---@class cudagrid.Operands
---@field [integer] cudagrid.View
---@field out? cudagrid.View
---@field device cudagrid.Device The device that the operation runs on.
---@field inputs integer[] The distinct extents and strides; see src/ops/key.h.

---A rule tells fusion/ how an operation computes one element of its result.
---@class cudagrid.Rule
---@field kind "map"|"range"|"fold"|"take"|"concat"|"product"
---@field dtype string The result's.
---@field operands cudagrid.View[] Their sources are the operation's. Only a number keeps its other fields.
---@field f? cudagrid.Function A map's function, which for a range first gets the position and the size; or take's check of an index.
---@field quick? cudagrid.Function Gives what `f` does, and whether that is sure; see numeric/quick.lua.
---@field is_exact? boolean `f` gives an f32 that its dtype holds.
---@field weight? integer About how many instructions it takes for one element, if not 1.
---@field moves? boolean It only moves elements, and changes none.
---@field reducer? cudagrid.Reducer
---@field goes? table<integer, true> Its keys are the axes that a fold removes.
---@field axes? integer[][] For each operand of a fold, the axes to select before it is broadcast.
---@field spread? integer[] As in cudagrid.Folding.
---@field axis? integer The axis to take along or to join.
---@field is_aligned? boolean The indices have the source's axes, as for take_along.
---@field how? cudagrid.Multiplying How a product adds and rounds.
---Adds the steps of a product.
---@field multiply? fun(recipe: cudagrid.Recipe, how: cudagrid.Multiplying, a: cudagrid.View, b: cudagrid.View, ending: cudagrid.Ending)
---@field may_fail? boolean This and the next are copied from the recipe.
---@field unwatched? boolean

---@class cudagrid.Recipe
---@field name string
---@field operands cudagrid.Operands
---@field sheet cudagrid.Sheet The formulas of its sizes.
---@field terms table The sheet's terms, for C to read.
---@field arrays table[] The blanks of the new arrays that each call makes.
---@field steps userdata[] The launches and libraries' jobs, in order.
---@field results integer[] The sources of the arrays that the operation returns.
---@field values string[] The dtypes of the Lua values that it returns after those arrays.
---@field fallible? boolean Whether a step can fail on the device, if the writer knows.
---@field claims? boolean A step uses the counts that `claim` gives.
---@field cites? boolean A step takes the caller's line, from `site`.
---@field unwatched? boolean The steps, like transfers, may read unset elements and have no time limit.
---@field rule? cudagrid.Rule What the operation does, if it can fuse with others.
---@field multiplies? boolean Its rule is that of a product, whose operands must be in memory.
---@field custom? boolean It runs a user's function, which may fail.
---@field has_checks? boolean It is a fused piece, and one of its nodes may fail.
---@field at_once? boolean A fused function must not put it off, as its steps may refuse a number.
---@field tests_numbers? boolean A plain number may not fit its dtype.
---@field kernels? table[] What a profile shows of a fused piece; see src/bind/ops/piece.c.
local Recipe = {}
Recipe.__index = Recipe

---@param name string
---@param operands cudagrid.Operands
---@return cudagrid.Recipe
function Recipe.begin(name, operands)
  local sheet = formula.sheet(operands.inputs)
  for _, v in ipairs(view.concat(operands, { operands.out })) do
    for axis = 1, v.shape and #v.shape or 0 do
      v.shape[axis] = sheet:input(v.shape[axis])
      v.strides[axis] = sheet:input(v.strides[axis])
    end
  end
  return setmetatable({
    name = name,
    operands = operands,
    sheet = sheet,
    terms = sheet.terms,
    arrays = {},
    steps = {},
    results = {},
    values = {},
  }, Recipe)
end

function Recipe:clear()
  self.arrays, self.steps, self.results, self.values = {}, {}, {}, {}
end

---Raises an error whose message begins with the operation's name.
---@param format string
---@param ... any Lists are shown as shapes.
function Recipe:refuse(format, ...)
  argument.refuse(self.name, format, ...)
end

---Refuses any complex operand, for an operation that has no meaning for one.
function Recipe:refuse_complex()
  for _, v in ipairs(self.operands) do
    if v.class == "complex" or dtype.kind[v.dtype] == "c" then
      argument.refuse_complex(self.name)
    end
  end
end

---Does what core.refuse does, for an operand that is only known by its view.
---@param position integer
---@param wanted string
---@param got string
---@param advice? string Ends the message, and begins with "; ".
function Recipe:refuse_argument(position, wanted, got, advice)
  local message = "argument #%d of '%s' must be %s, got %s%s"
  core.raise(message:format(position, self.name, wanted, got, advice or ""))
end

---@param source integer
---@param shape integer[]
---@param name string
---@param offset? integer
---@return cudagrid.View
local function dense(source, shape, name, offset)
  local strides = view.dense_strides(shape)
  return {
    source = source,
    dtype = name,
    shape = shape,
    strides = strides,
    offset = offset or 0,
  }
end

---Refuses a shape with too many elements. Computing the strides notes the product of the
---extents, so a later call for which that is too large gets no recipe and comes here too.
---@param shape integer[]
---@return integer[] shape
local function checked(shape)
  core.to_shape(formula.values(shape))
  view.dense_strides(shape)
  return shape
end

---Gives a view or a count as C reads it, with each size replaced by its position.
---@param v cudagrid.View|cudagrid.Size
---@param sheet cudagrid.Sheet
---@return any
local function blank(v, sheet)
  local inner = type(v) == "table" and (v.whole or v.count or v.address)
  if inner then return blank(inner, sheet) end
  if type(v) == "number" or not v.source then return sheet:position(v) end
  if not v.shape then return v end
  ---@cast v cudagrid.View
  local array = view.with(
    v,
    view.each(v.shape, blank, sheet),
    view.each(v.strides, blank, sheet)
  )
  array.offset, array.is_address = sheet:position(v.offset), v.is_address
  return array
end

---@param shape cudagrid.Size[]
function Recipe:check_rank(shape)
  if #shape <= abi.MAX_RANK then return end
  self:refuse(
    "would give shape %s, past the limit of %s axes",
    shape,
    abi.MAX_RANK
  )
end

---Adds a new array, with unset elements. It is scratch, unless it is passed to `give`.
---@param shape integer[]
---@param name string
---@return cudagrid.View
function Recipe:new(shape, name)
  self:check_rank(shape)
  local array = dense(abi.FROM_NEW + #self.arrays, checked(shape), name)
  table.insert(self.arrays, blank(array, self.sheet))
  return array
end

---Makes an array the operation's next result.
---@param array cudagrid.View
---@return cudagrid.View
function Recipe:give(array)
  table.insert(self.results, array.source)
  return array
end

---Adds an element that the operation waits for, and returns as a Lua value after its
---arrays.
---@param name string
---@return cudagrid.View
function Recipe:value(name)
  table.insert(self.values, name)
  return dense(abi.FROM_MAILBOX, {}, name, abi.CELL * (#self.values - 1))
end

---Gives the device's count of failed threads, and a cell in which to keep an earlier
---count. The cell is not a new array, since a host's graph capture would forbid
---allocating one.
---@return cudagrid.View count, cudagrid.View before
function Recipe:claim()
  self.claims = true
  return dense(abi.FROM_CLAIM, {}, "u64", abi.claim.count),
    dense(abi.FROM_CLAIM, {}, "u64", abi.claim.before)
end

---Gives the site: a number that stands for the caller's line in a failure's message.
---@return cudagrid.View
function Recipe:site()
  self.cites = true
  return { source = abi.FROM_SITE, dtype = "u64" }
end

---@param f cudagrid.Function
---@param threads cudagrid.Size This is rounded up to whole blocks, so a kernel must test its own bounds.
---@param ... any Views and counts.
function Recipe:launch(f, threads, ...)
  if threads == 0 then return end
  local blanks = view.each({ threads, ... }, blank, self.sheet)
  for _, v in ipairs { ... } do
    local source = type(v) == "table" and v.source
    local given = source and self.operands[source + 1]
    if given and given.class then
      local fits = v.fits or v.dtype
      local is_float = fits == "f32" or fits == "f64" or fits == "c128"
      if given.beyond or not is_float then self.tests_numbers = true end
    end
  end
  f = code.marking(f, { ... }, self.kernels and true)
  local step =
    core.launch_step(code.kernel(f), self.operands.device, unpack(blanks))
  table.insert(self.steps, step)
end

---The arrays of a library's job, which src/libs/jobs/job.h explains.
---@class cudagrid.Job
---@field [string] cudagrid.View
---@field option? boolean

---Adds a library's job, with the scratch that it asks for. That depends on the exact
---sizes, so the recipe then serves only those. A product has its scratch elsewhere.
---@param routine string
---@param job cudagrid.Job
function Recipe:call(routine, job)
  local blanks, is_product = {}, routine == "MULTIPLY"
  for key in ("a b c vector info addresses"):gmatch "%S+" do
    local v = job[key]
    if v and not is_product then
      view.each(view.concat(v.shape, v.strides), formula.fix)
    end
    blanks[#blanks + 1] = blank(v or 0, self.sheet)
  end
  local function step()
    return core.job_step(
      abi[routine],
      job.option,
      self.operands.device,
      unpack(blanks)
    )
  end
  local bytes = is_product and 0 or core.scratch_for(step(), self.sheet.values)
  blanks[#blanks + 1] = bytes > 0
      and blank(self:new({ bytes }, "u8"), self.sheet)
    or nil
  table.insert(self.steps, step())
end

---Lets the operation fuse with others, once its steps have been added. It cannot if an
---array is empty, or if it must leave `out` alone after a failure.
---@param result cudagrid.View
---@param rule table A cudagrid.Rule, without the fields that this adds.
function Recipe:fuses(result, rule)
  for _, v in ipairs(view.concat(self.operands, { result })) do
    if v.shape and view.size(v.shape) == 0 then return end
  end
  rule.operands = view.each(rule.operands, function(v)
    return v.shape
        and { source = v.source, is_array = true, is_first = v.is_first }
      or v
  end)
  rule.dtype, rule.unwatched = result.dtype, self.unwatched
  rule.may_fail = self.cites or self.custom
  self.rule = not self.claims and rule or nil
  self.multiplies = self.rule and rule.kind == "product"
end

---Tells whether a step can fail on the device. Unless the writer has said so, only the
---steps' code can tell, and so this compiles it.
---@return boolean
function Recipe:can_fail()
  if self.fallible ~= nil then return self.fallible end
  for _, step in ipairs(self.steps) do
    if core.can_fail(step, self.sheet.values) then return true end
  end
  return false
end

---Gives the shape that the operands broadcast to.
---@return integer[]
function Recipe:shape()
  local shape
  for _, v in ipairs(self.operands) do
    local common = v.shape and view.common_shape(shape or {}, v.shape)
    if v.shape and not common then
      self:refuse("cannot broadcast shapes %s and %s together", shape, v.shape)
    end
    shape = common or shape
  end
  if not shape then self:refuse("needs an array among its operands") end
  return checked(shape)
end

---Gives an operand, which must be an array.
---@param position integer
---@return cudagrid.View
function Recipe:array(position)
  local v = self.operands[position]
  if not v.shape then
    local is_method = position == 1 and core.array.members[self.name]
    local advice = is_method and "; write ':' before a method, not '.'" or nil
    self:refuse_argument(position, "an array", "a number", advice)
  end
  return v
end

---Checks an axis, and gives it counted from 1. A negative axis counts from the end.
---@param given any
---@param shape integer[]
---@param default? integer The axis to take if none is given.
---@return integer
function Recipe:axis(given, shape, default)
  return argument.axis(self.name, given, shape, default)
end

---Adds the result: `out`, which must be able to hold it, or without `out` a new array.
---@param shape integer[]
---@param name string
---@return cudagrid.View
function Recipe:result(shape, name)
  local out = self.operands.out
  if not out then return self:give(self:new(shape, name)) end
  if not view.same_shape(out.shape, shape) then
    self:refuse("gives shape %s, but 'out' has shape %s", shape, out.shape)
  elseif dtype.promote(name, out.dtype) ~= out.dtype then
    self:refuse(
      "gives %s, which 'out' of %s cannot hold; convert with %s",
      name,
      out.dtype,
      dtype.converter(name, out.dtype)
    )
  elseif dtype.kind[out.dtype] == "c" and dtype.kind[name] ~= "c" then
    self:refuse(
      "gives %s, but 'out' is complex; pass its real(), or use copy_from",
      name
    )
  end
  return self:give(out)
end

return Recipe
