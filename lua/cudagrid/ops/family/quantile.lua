-- a:median and a:quantile. Short rows are sorted, and in long ones skeleton/rank.lua finds
-- only the elements that are needed.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local find_ranks = require "cudagrid.ops.skeleton.rank"
local formula = require "cudagrid.ops.recipe.formula"
local key = require "cudagrid.ops.numeric.key"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local merge = require "cudagrid.ops.skeleton.merge"
local operation = require "cudagrid.ops.recipe.operation"
local reduction = require "cudagrid.ops.family.reduction"
local sort = require "cudagrid.ops.family.sort"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local quantile = {}

local MOST_SELECTED = 10 -- For more quantiles than this, a sort costs less.

---Gives the ranks of the two elements that quantile j lies between, and its share of the
---way from one to the other.
---@param q number|cudagrid.Array
---@param j integer
---@param length integer
---@return integer, integer, number
local function bracket(q, j, length)
  local place = cg.f64(kit.descend(q, j)) * (length - 1)
  local below = math.min(kit.count(place), length - 1)
  return below + 1, math.min(below + 2, length), place - below
end

---Gives the ranks that the quantiles need, in pairs, and then that of any NaN.
---@param t integer
---@param q number|cudagrid.Array
---@param count integer
---@param length integer
---@return integer
local function needed_rank(t, q, count, length)
  if t > 2 * count then return length end
  local low, high = bracket(q, cg.idiv(t + 1, 2), length)
  return t % 2 == 1 and low or high
end

---Interpolates between two elements without their difference, which could overflow or be infinite.
---@param low number
---@param high number
---@param share number
---@return number
local function between(low, high, share)
  local x, y = cg.f64(low), cg.f64(high)
  if share == 0 or x == y then return x end
  local mixed = cg.fma(y, share, x * (1 - share))
  return mixed ~= mixed and mixed
    or math.max(math.min(x, y), math.min(mixed, math.max(x, y)))
end

---Sets out[j][row] to quantile j of a row. `found` has the sorted rows, or with SELECTED
---only their elements of the ranks that are needed.
---@param SELECTED boolean
---@param MESSAGE string
---@param site integer|cudagrid.Array
---@param q number|cudagrid.Array
---@param length integer
---@param found cudagrid.Array
---@param out cudagrid.Array
local function interpolate(SELECTED, MESSAGE, site, q, length, found, out)
  local j, row = kit.unravel(kit.thread(), out.shape, 2)
  if j > #out then return end
  if type(q) ~= "number" then
    local own = cg.f64(kit.descend(q, j))
    assert(own >= 0 and own <= 1, MESSAGE, site, j)
  end
  local low, high, share = bracket(q, j, length)
  if SELECTED then
    low, high = 2 * j - 1, 2 * j
  end
  local x, y, last =
    found[row][low], found[row][high], found[row][found.shape[2]]
  local result = between(x, y, share)
  if
    found.itemsize == 8
    and math.type(x) == "integer"
    and (cg.f64(x) ~= x or cg.f64(y) ~= y)
  then
    local u, v = x % 2048, y % 2048 -- These and x - u and y - v are exact in f64.
    result = between(x - u, y - v, share) + between(u, v, share)
  end
  out[j][row] = last ~= last and 0 / 0 or result
end

---@return number
local function not_a_number()
  return 0 / 0
end

---Sets each row of `out` to one quantile of all the rows of `source`.
---@param recipe cudagrid.Recipe
---@param source cudagrid.View
---@param q cudagrid.View
---@param out cudagrid.View
local function find_quantiles(recipe, source, q, out)
  local name, count, length = source.dtype, out.shape[1], source.shape[2]
  if view.size(out.shape) == 0 then return end
  if length == 0 then return map(recipe, not_a_number, out, {}) end
  local selects = formula.less(merge.LONGEST, length)
    and formula.at_most(count, MOST_SELECTED)
  local found
  if selects then
    local sought = 2 * formula.fix(count) + (dtype.kind[name] == "f" and 1 or 0)
    local encode, bits = key.encoder(name), view.bits(source)
    local keys =
      find_ranks(recipe, encode, bits, sought, needed_rank, q, count, length)
    found = recipe:new(keys.shape, name)
    map(recipe, key.decoder(name), view.bits(found), { keys })
  else
    found = recipe:new(source.shape, name)
    sort.rows(recipe, source, found)
  end
  local message =
    "%s'quantile' needs each q to be from 0 to 1, but q[%s] is not"
  local f = code.bind(
    interpolate,
    selects,
    message:format(abi.holes.site, abi.holes.signed)
  )
  local site = q.shape and recipe:site() or 0
  recipe:launch(f, view.size(out.shape), site, q, length, found, out)
end

---Gives a matrix with a row for each result, of the elements that the result is made of.
---@param recipe cudagrid.Recipe
---@param a cudagrid.View
---@param goes table<integer, true>
---@return cudagrid.View
local function as_rows(recipe, a, goes)
  local kept, folded = {}, {}
  for axis = 1, #a.shape do
    table.insert(goes[axis] and folded or kept, axis)
  end
  folded = view.by_stride(a, folded) -- The order within a row does not matter.
  local moved = view.select(a, view.concat(kept, folded))
  return copy.grouped(recipe, copy.in_order(recipe, moved), { #kept, #folded })
end

---Gives the dtype of a quantile that goes to Lua, which is that of such a mean.
---@param name string
---@return string
local function lua_dtype(name)
  return dtype.kind[name] == "f" and dtype.computed(name) or "f64"
end

---@param recipe cudagrid.Recipe
local function write_quantile(recipe, ...)
  local a, q = recipe:array(1), recipe.operands[2]
  recipe:refuse_complex()
  local folding = reduction.folding(recipe.name, a.shape, "", ...)
  local own, rest = q.shape or {}, folding.result or {}
  if #own > 1 then
    recipe:refuse("takes a vector of quantiles, but got shape %s", own)
  end
  local function compute(to)
    copy.through(recipe, to, to.dtype, { #own, #rest }, function(out)
      local rows = as_rows(recipe, a, folding.goes)
      find_quantiles(recipe, rows, view.settle(q, "f64"), out)
    end)
  end
  if not (q.shape or folding.result) then
    return compute(recipe:value(lua_dtype(a.dtype)))
  end
  local out = recipe:result(view.concat(own, rest), dtype.float(a.dtype))
  copy.deliver(recipe, out, compute)
end

local median = operation("median", 2, write_quantile)
local quantiles = operation("quantile", 2, write_quantile)

---@param a cudagrid.Array
---@return cudagrid.Array|number
function quantile.median(a, ...)
  return (median(a, 0.5, ...))
end

---@param q any
---@param what string
---@param wanted string
local function check_share(q, what, wanted)
  if type(q) == "number" and q >= 0 and q <= 1 then return end
  local is_percent = type(q) == "number" and q > 1 and q <= 100
  core.refuse(
    q,
    what,
    wanted,
    is_percent and "; divide a percentile by 100" or nil
  )
end

---@param list any[]
---@return cudagrid.Array
local function upload_shares(list)
  local count = 0
  for _ in next, list do -- Count every key, to refuse a hole or a named item.
    count = count + 1
    check_share(
      rawget(list, count),
      ("q[%d]"):format(count),
      "a number from 0 to 1"
    )
  end
  return core.constant(list, "f64")
end

---@param a cudagrid.Array
---@param q number|number[]|cudagrid.Array
---@param given any An axis, or options.
---@return cudagrid.Array|number|number[]
function quantile.quantile(a, q, given, ...)
  if core.is_array(a) and type(q) == "table" then
    q = upload_shares(q)
    local is_bare = given == nil or type(given) == "table" and not next(given)
    if is_bare and ... == nil then
      local out = cg.empty(#q, lua_dtype(a.dtype))
      return setmetatable(quantiles(a, q, { out = out }):totable(), core.plain)
    end
  elseif core.is_array(a) and not core.is_array(q) then
    check_share(q, "q", "a number from 0 to 1, or a list of such numbers")
  end
  return (quantiles(a, q, given, ...))
end

return quantile
