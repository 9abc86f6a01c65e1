-- Small functions that the kernels of the operations share. All run on the device. Each
-- recursion is ended by a constant, so the compiler unrolls it completely.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"

local cg, BLOCK = core.public, code.BLOCK
local kit = {}

---Whether a value is a table, other than a complex value.
---@param x any
---@return boolean
function kit.is_table(x)
  return type(x) == "table" and x.im == nil
end

---Gives g(x) for each argument x, up to the first nil.
---@param g fun(x: any): any
---@return any ...
function kit.each(g, x, ...)
  if x ~= nil then return g(x), kit.each(g, ...) end
end

---Gives g(k, ...) for each k from `first` to `last`.
---@param first integer
---@param last integer
---@param g function
---@return any ...
function kit.span(first, last, g, ...)
  if first <= last then
    return g(first, ...), kit.span(first + 1, last, g, ...)
  end
end

---Gives the first n items of a list, and then the other arguments.
---@param list any[]
---@param n integer
---@return any ...
function kit.spread(list, n, ...)
  if n == 0 then return ... end
  return kit.spread(list, n - 1, list[n], ...)
end

---Gives a count unchanged, but shows the compiler that it is not negative.
---@param n integer
---@return integer
function kit.count(n)
  return math.max(cg.i64(n), 0)
end

---Gives the quotient and the remainder. The divisor must be positive.
---@param n integer
---@param divisor integer
---@return integer, integer
function kit.divide(n, divisor)
  local positive = math.max(cg.i64(divisor), 1)
  return cg.idiv(n, positive), n % positive
end

---These give n % power and n // 2^shift, in one instruction.
kit.low_bits = code.own "function(n, power) return n & power - 1 end"
kit.high_bits = code.own "function(n, shift) return n >> (shift & 31) end"

---Gives the thread's number in the grid, from 0.
---@return integer
function kit.thread()
  return BLOCK * cg.block_idx.x + cg.thread_idx.x
end

---Turns a row-major position n, counted from 0, into indices along the first `rank`
---axes. The other arguments follow the indices.
---@param n integer
---@param shape integer[]
---@param rank integer
---@return integer ...
function kit.unravel(n, shape, rank, ...)
  if rank == 0 then return ... end
  if rank == 1 then return n + 1, ... end
  local outer, inner = kit.divide(n, shape[rank])
  return kit.unravel(outer, shape, rank - 1, inner + 1, ...)
end

---Gives the rank of an array or a counter, and 0 for anything else. A counter is a table
---with an array as its `layout`, and with the `sum` of the steps that were taken into it.
---@param x any
---@return integer
function kit.rank(x)
  if type(x) == "table" and x.layout ~= nil then return x.layout.rank end
  if type(x) == "userdata" then return x.rank end
  return 0
end

---Gives x[i][j]... for an array or a counter, the only element of one of rank 0, or
---anything else itself.
---@param x any
---@param i? integer
---@return any
function kit.descend(x, i, ...)
  if type(x) == "table" and x.layout ~= nil then
    if x.layout.rank == 0 then return x.sum end
    if i == nil then return x end
    local sum = x.sum + (i - 1) * x.layout.strides[1]
    if x.layout.rank == 1 then return sum end
    return kit.descend({ layout = x.layout[i], sum = sum }, ...)
  end
  if type(x) ~= "userdata" then return x end
  if x.rank == 0 then return x:get() end
  if i == nil then return x end
  return kit.descend(x[i], ...)
end

---Loads a vector of WIDTH elements from each place of each operand; a place is a list
---of indices. All the loads start before any is used, which keeps the memory busy.
---@param places integer[][]
---@param WIDTH integer
---@return any ...
function kit.gather(places, WIDTH, ...)
  return kit.each(function(x)
    local RANK = kit.rank(x)
    if RANK == 0 then return kit.descend(x) end
    local function vector(d)
      if type(x) == "userdata" then
        return cg.load_vector(x, kit.spread(places[d], RANK, WIDTH))
      end
      local first = kit.descend(x, kit.spread(places[d], RANK))
      local function count(k)
        return first + k * x.layout.strides[RANK]
      end
      return { kit.span(0, WIDTH - 1, count) }
    end
    return { kit.span(1, #places, vector) }
  end, ...)
end

---Gives element k of vector d of each operand, from the results of `gather`.
---@param d integer
---@param k integer
---@return any ...
function kit.pick(d, k, ...)
  return kit.each(function(x)
    if kit.is_table(x) and x.whole == nil then return x[d][k] end
    return x
  end, ...)
end

---Gives the first COUNT of the other arguments.
---@param COUNT integer
---@return any ...
function kit.first(COUNT, x, ...)
  if COUNT > 0 then return x, kit.first(COUNT - 1, ...) end
end

---Gives the values in a record, and then the other arguments. A record is one value, or
---a table with a record in each of its fields x, y and perhaps z.
---@param record any
---@return any ...
function kit.flatten(record, ...)
  if record == nil then return ... end
  if not kit.is_table(record) then return record, ... end
  return kit.flatten(
    record.x,
    kit.flatten(record.y, kit.flatten(record.z, ...))
  )
end

---Gives value N of a record.
---@param N integer
---@param record any
---@return any
function kit.field(N, record)
  return (select(N, kit.flatten(record)))
end

---Calls g(array, n) for each of the first COUNT other arguments, with n from 1.
---@param COUNT integer
---@param g fun(array: cudagrid.Array, n: integer)
function kit.outputs(COUNT, g, ...)
  if COUNT == 0 then return end
  kit.outputs(COUNT - 1, g, ...)
  g((select(COUNT, ...)), COUNT)
end

---Loads a vector of each operand from each place, and then stores the results for each.
---All loads come first, since an operand may also be one of the OUTS arrays before them.
---@param compute function Gives a record for each element, with a value for each of those arrays.
---@param WIDTH integer
---@param OUTS integer
---@param STORES boolean
---@param places integer[][]
---@param count integer Only so many of the places are stored to.
function kit.batch(compute, WIDTH, OUTS, STORES, places, count, ...)
  local results = compute(kit.gather(places, WIDTH, select(OUTS + 1, ...)))
  local function store(out, n)
    kit.span(1, #places, function(d)
      local function element(k)
        return kit.field(n, results[d][k])
      end
      local vector = { kit.span(1, WIDTH, element) }
      if d == 1 or d <= count then
        cg.store_vector(out, kit.spread(places[d], out.rank, vector))
      end
    end)
  end
  if STORES then kit.outputs(OUTS, store, ...) end
end

---Prepares x for a store as this dtype. A store to f16 or bf16 does its own rounding,
---and the values in a table must be prepared already.
---@param x any
---@param DTYPE string
---@return any
function kit.convert(x, DTYPE)
  local half = DTYPE == "f16" or DTYPE == "bf16"
  if half and type(x) == "number" or kit.is_table(x) then return x end
  return cg.cast(x, DTYPE)
end

---Calls f, and casts its result to this dtype.
---@param f function
---@param DTYPE string
---@return any
function kit.cast(f, DTYPE, ...)
  return cg.cast(f(...), DTYPE)
end

---Calls f with each operand cast to this dtype.
---@param f function
---@param DTYPE string
---@return any
function kit.typed(f, DTYPE, ...)
  return f(kit.each(function(x)
    return cg.cast(x, DTYPE)
  end, ...))
end

---@generic T
---@param x T
---@return T
function kit.same(x)
  return x
end

return kit
