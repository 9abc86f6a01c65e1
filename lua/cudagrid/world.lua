-- cg.world, and its methods that move arrays. C moves only dense arrays, and reduces only
-- what NCCL and MPI both get right. The rest is composed here from those moves.
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"

local cg, World = core.public, core.world.members
local can_move, move = core.can_move, core.move

---@param words string
---@return table<string, true>
local function set_of(words)
  local set = {}
  for word in words:gmatch "%S+" do
    set[word] = true
  end
  return set
end

-- The libraries lack the other dtypes, round f16 at every step, and drop a NaN from a
-- minimum or a maximum.
local BY_LIBRARY = {
  sum = set_of "i32 u32 i64 u64 f32 f64 c64 c128",
  prod = set_of "i32 u32 i64 u64 f32 f64",
  max = set_of "i32 i64",
  min = set_of "i32 i64",
}

-- Up to so many bytes from all ranks together, each rank folds all of them itself.
local FEW_BYTES = 2 ^ 18

---Checks a reduction's options, and gives its op.
---@param a cudagrid.Array
---@param options any
---@return string
local function op_of(a, options, ...)
  core.options(options, "op")
  core.nothing_more(...)
  local op = options and options.op
  if op == nil then return "sum" end
  if not BY_LIBRARY[op] then
    core.refuse(op, "option 'op'", '"sum", "prod", "min" or "max"')
  elseif (op == "min" or op == "max") and a.dtype:find "^c" then
    argument.refuse_complex(op)
  end
  return op
end

---@param name string
---@param a cudagrid.Array
local function check_rows(name, a)
  if a.rank > 0 then return end
  argument.refuse(name, "works on rows, but the array has no axes")
end

---@param world cudagrid.World
---@param name string
---@param rank any
---@return integer
local function other_rank(world, name, rank, ...)
  rank = core.integer(rank, "the rank", 0, world.size - 1)
  core.nothing_more(...)
  if rank ~= world.rank then return rank end
  return argument.refuse(name, "needs another rank than this one, %s", rank)
end

---Combines the ranks' arrays, which follow each other in `parts`, as cudagrid's own
---reductions do. Gives a vector.
---@param world cudagrid.World
---@param parts cudagrid.Array
---@param op string
---@return cudagrid.Array
local function fold(world, parts, op)
  parts = parts:reshape(world.size, math.floor(parts.size / world.size))
  if parts.dtype == "bool" then
    return parts[(op == "sum" or op == "max") and "any" or "all"](parts, 1)
  end
  local widens = op == "sum" or op == "prod"
  return parts[op](parts, { axis = 1, dtype = widens and parts.dtype or nil })
end

---Makes a call that changes an array, by way of a dense copy if need be.
---@param world cudagrid.World
---@param name string
---@param a cudagrid.Array
---@param option string|integer
---@param copy fun(a: cudagrid.Array): cudagrid.Array
---@return cudagrid.Array a
local function in_place(world, name, a, option, copy)
  if can_move(world, name, a) then return move(world, name, a, option) end
  return a:copy_from(move(world, name, copy(a), option))
end

---Makes a call that only reads an array.
---@param world cudagrid.World
---@param name string
---@param a cudagrid.Array
---@param option? string|integer
---@param call? string The script's call, if this is only a part of it.
---@return cudagrid.Array
local function read(world, name, a, option, call)
  a = can_move(world, name, a) and a or a:copy()
  return move(world, name, a, option, false, call)
end

---@param a cudagrid.Array
function World:all_reduce(a, ...)
  can_move(self, "all_reduce", a)
  local op = op_of(a, ...)
  if BY_LIBRARY[op][a.dtype] or self.size == 1 then
    return (in_place(self, "all_reduce", a, op, a.copy))
  end
  core.agree(self, "all_reduce", a, op)
  local flat = (can_move(self, "all_reduce", a) and a or a:copy()):reshape(-1)
  local function part(name, array)
    return read(self, name, array, nil, "all_reduce")
  end
  local total = a.size * a.itemsize * self.size <= FEW_BYTES
      and fold(self, part("all_gather", flat), op)
    or part("all_gather", fold(self, part("all_to_all", flat), op))
  return (a:copy_from(total:reshape(a.shape)))
end

---@param a cudagrid.Array
function World:reduce_scatter(a, ...)
  can_move(self, "reduce_scatter", a)
  local op = op_of(a, ...)
  check_rows("reduce_scatter", a)
  if BY_LIBRARY[op][a.dtype] or self.size == 1 then
    return (read(self, "reduce_scatter", a, op))
  end
  core.agree(self, "reduce_scatter", a, op)
  local shape = a:narrow(1, self:share(#a)).shape
  local parts = read(self, "all_to_all", a, nil, "reduce_scatter")
  return (core.as_result(fold(self, parts, op):reshape(shape)))
end

---@param a cudagrid.Array
function World:broadcast(a, root, ...)
  can_move(self, "broadcast", a)
  root = core.integer(root, "the root", 0, self.size - 1)
  core.nothing_more(...)
  if root ~= self.rank then
    return (in_place(self, "broadcast", a, root, cg.empty_like))
  end
  read(self, "broadcast", a, root)
  return a
end

---@param a cudagrid.Array
function World:all_gather(a, ...)
  core.nothing_more(...)
  return (read(self, "all_gather", a))
end

---@param a cudagrid.Array
function World:all_to_all(a, ...)
  can_move(self, "all_to_all", a)
  check_rows("all_to_all", a)
  core.nothing_more(...)
  return (read(self, "all_to_all", a))
end

---@param a cudagrid.Array
function World:send(a, ...)
  can_move(self, "send", a)
  read(self, "send", a, other_rank(self, "send", ...))
end

---@param a cudagrid.Array
function World:receive(a, ...)
  can_move(self, "receive", a)
  local rank = other_rank(self, "receive", ...)
  return (in_place(self, "receive", a, rank, cg.empty_like))
end

---@param options any
---@return integer width, boolean periodic
local function halo_options(options, ...)
  core.options(options, "width periodic")
  core.nothing_more(...)
  local width, periodic =
    options and options.width, options and options.periodic
  if periodic ~= nil and type(periodic) ~= "boolean" then
    core.refuse(periodic, "option 'periodic'", "true or false")
  end
  return core.integer(width == nil and 1 or width, "option 'width'", 0, 2 ^ 51),
    periodic or false
end

---@param a cudagrid.Array
function World:exchange_halos(a, ...)
  local name = "exchange_halos"
  local is_dense = can_move(self, name, a)
  local width, periodic = halo_options(...)
  check_rows(name, a)
  local n = #a
  if n < 2 * width then
    local problem = "needs room for two halos of width %s, but got shape %s"
    argument.refuse(name, problem, width, a.shape)
  end
  if is_dense then return (move(self, name, a, width, periodic)) end
  -- No neighbour needs the rows in the middle, so the dense copy leaves them out.
  local upper = math.min(2 * width, n - width)
  local lower = math.max(upper + 1, n - 2 * width + 1)
  local edges = cg.concat { a:narrow(1, 1, upper), a:narrow(1, lower, n) }
  move(self, name, edges, width, periodic)
  a:narrow(1, 1, width):copy_from(edges:narrow(1, 1, width))
  a:narrow(1, n - width + 1, n)
    :copy_from(edges:narrow(1, #edges - width + 1, #edges))
  return a
end

local world

---@return cudagrid.World
return function(...)
  core.nothing_more(...)
  world = world or core.join()
  return world
end
