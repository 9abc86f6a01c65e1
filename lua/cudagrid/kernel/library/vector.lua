-- cg.vec, a vector of 2 to 4 floats. The same code runs on the host and in kernels,
-- where all the tests on types and lengths are made when compiling.
local core = require "cudagrid.core"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local TINY = 1e-30 -- A smaller sum of squares may have lost digits in an f32.

-- The components are the table's items, so `#v`, `v[1]` and `unpack` need no help.
---@type table<string, any>
local Vec = { __name = "cg.vec" }

---@param value any
---@return boolean
local function is_vec(value)
  return rawequal(getmetatable(value), Vec)
end

---Checks a component and makes it a float. A kernel needs that for reading one too,
---since before Lua 5.3 it takes the whole components of a captured vector for integers.
---@param x any
---@return number
local function float(x)
  if type(x) ~= "number" then
    core.raise(
      "a component of a cg.vec must be a number, got a value of type "
        .. type(x)
    )
  end
  if core.in_kernel() and math.type(x) == "float" then return x end
  return x * 1.0
end

---@return number ...
local function floats(x, ...)
  if select("#", ...) == 0 then return float(x) end
  return float(x), floats(...)
end

---@return cudagrid.Vec
local function of_numbers(...)
  if select("#", ...) < 2 or select("#", ...) > 4 then
    core.raise("cg.vec takes 2 to 4 numbers, or a row or a list of that many")
  end
  return setmetatable({ floats(...) }, Vec)
end

---@param row any
---@return number[]
local function download(row)
  if not (core.is_array(row) and row.rank == 1 and #row <= 4) then
    core.refuse(row, "the argument of cg.vec", "a row of 2 to 4 numbers")
  end
  return row:totable()
end

---@return cudagrid.Vec
local function vec(...)
  local first = ...
  if select("#", ...) ~= 1 or type(first) == "number" then
    return of_numbers(...)
  elseif core.in_kernel() or type(first) == "table" and #first <= 4 then
    return of_numbers(unpack(first))
  end
  return of_numbers(unpack(download(first)))
end

---@param a any
---@param b any
local function check_pair(a, b)
  if not (is_vec(a) and is_vec(b)) then
    core.raise(
      "a cg.vec is needed here; make one with cg.vec(x, y, z) or cg.vec(row)"
    )
  elseif #a ~= #b then
    core.raise("these two cg.vec differ in length")
  end
end

---Gives f of each pair of components from the i-th on. A number stands for each component.
---@param f fun(x: number, y: number): number
---@param a cudagrid.Vec|number
---@param b cudagrid.Vec|number
---@param i integer
---@param n integer
---@return number ...
local function each(f, a, b, i, n)
  local x = f(
    type(a) == "number" and a or float(a[i]),
    type(b) == "number" and b or float(b[i])
  )
  if i == n then return x end
  return x, each(f, a, b, i + 1, n)
end

---@param f fun(x: number, y: number): number
---@param a cudagrid.Vec|number
---@param b cudagrid.Vec|number
---@return cudagrid.Vec
local function combine(f, a, b)
  if type(a) ~= "number" and type(b) ~= "number" then check_pair(a, b) end
  return setmetatable({ each(f, a, b, 1, #(is_vec(a) and a or b)) }, Vec)
end

-- stylua: ignore
for event, f in pairs {
  __add = function(x, y) return x + y end,
  __sub = function(x, y) return x - y end,
  __mul = function(x, y) return x * y end,
  __div = function(x, y) return x / y end,
  __mod = function(x, y) return x % y end,
  __pow = function(x, y) return x ^ y end,
  __idiv = function(x, y) return core.public.idiv(x, y) end,
  __unm = function(x) return -x end,
} do
  Vec[event] = function(a, b) return combine(f, a, b) end
end

function Vec.__eq(a, b)
  if not (is_vec(a) and is_vec(b)) or #a ~= #b then return false end
  return a[1] == b[1] and a[2] == b[2] and a[3] == b[3] and a[4] == b[4]
end

---@param v cudagrid.Vec
---@param key any
---@return integer|false|nil
local function axis_of(v, key)
  if type(key) ~= "string" then return nil end
  local axis = key == "x" and 1
    or key == "y" and 2
    or key == "z" and 3
    or key == "w" and 4
  if axis and axis > #v then
    core.raise("this cg.vec is too short to have a component " .. key)
  end
  return axis
end

function Vec.__index(v, key)
  local axis = axis_of(v, key)
  return axis and v[axis] or rawget(Vec, key)
end

function Vec.__newindex(v, key, x)
  local axis = axis_of(v, key)
  v[axis or core.raise("a cg.vec has only its components to set")] = float(x)
end

function Vec.__tostring(v)
  return ("vec(%.14g" .. (", %.14g"):rep(#v - 1) .. ")"):format(unpack(v))
end

function Vec.dot(a, b)
  check_pair(a, b)
  local x, y, z, w = floats(unpack(a))
  local sum = x * b[1] + y * b[2]
  if z then sum = sum + z * b[3] end
  if w then sum = sum + w * b[4] end
  return sum
end

function Vec.cross(a, b)
  check_pair(a, b)
  if #a ~= 3 then core.raise("a cross product needs two cg.vec of 3") end
  local x, y, z = floats(unpack(a))
  return of_numbers(
    y * b[3] - z * b[2],
    z * b[1] - x * b[3],
    x * b[2] - y * b[1]
  )
end

---@param x number
---@return number
local function magnitude(x)
  return math.abs(x)
end

function Vec.norm(v)
  local square = Vec.dot(v, v)
  if not (square < TINY or square == math.huge) then
    return math.sqrt(square)
  end
  -- The squares have left the range of floats, so the vector is scaled first.
  local largest = math.max(each(magnitude, v, v, 1, #v))
  if largest == 0 or largest == math.huge then return largest end
  local scaled = v / largest
  return largest * math.sqrt(scaled:dot(scaled))
end

function Vec.normalized(v)
  return v / Vec.norm(v)
end

return { vec = vec }
