-- cg.rng, a stream of random numbers. The same code runs on the host and in kernels. Its
-- integers stay below 2^53, so that it is exact on a Lua that has only floats.
local core = require "cudagrid.core"
local generator = require "cudagrid.kernel.library.generator"

local cg = core.public

---@class cudagrid.RngState: cudagrid.Rng
---@field seed any
---@field id any
---@field drawn integer The count of the words that were used.
---@field words integer[] What is left of Philox's last four words, with the next one first.
---@field spare table<string, number> For each dtype, the second of the last two normal numbers.
---@field has_spare table<string, boolean>
local Rng = { __name = "cg.rng" }
Rng.__index = Rng

local MOST_32, MOST_53 = 4294967295, 9007199254740991 -- These are the largest of so many bits.

---@param x number
---@param DTYPE string
---@return number
local function cast(x, DTYPE)
  return core.in_kernel() and cg.cast(x, DTYPE) or x
end

---@param x any
---@param WHAT string
---@return integer
local function whole(x, WHAT)
  if not core.in_kernel() then return core.integer(x, WHAT, -2 ^ 53, 2 ^ 53) end
  if type(x) ~= "number" then core.raise(WHAT .. " must be a whole number") end
  return cg.i64(math.tointeger(x))
end

---A stream from the host is known in a kernel by its count, which is a plain number.
---@param self any
local function check_self(self)
  if getmetatable(self) ~= Rng then
    core.raise("call a method of cg.rng with a colon, as in rng:uniform()")
  elseif core.in_kernel() and self.drawn.dtype ~= "u64" then
    core.raise(
      "all threads would share this cg.rng; make one in the kernel for each"
    )
  end
end

---Checks the arguments of `uniform` or `normal`, and gives the dtype of the result.
---@param self any
---@param DTYPE any
---@return string
local function float_dtype(self, DTYPE, ...)
  check_self(self)
  local NAME = DTYPE == nil and "f32" or type(DTYPE) == "string" and DTYPE or ""
  if NAME ~= "f32" and NAME ~= "f64" or select("#", ...) > 0 then
    core.raise(
      'rng:uniform and rng:normal take only a dtype, "f32" or "f64"; for another '
        .. "range, scale the result"
    )
  end
  return NAME
end

---Gives 32 random bits. The words move up in their list, since an index that is not
---constant would put the list in local memory.
---@param self cudagrid.RngState
---@return integer
local function next_word(self)
  local words, drawn = self.words, self.drawn
  if drawn % 4 == 0 then
    local make = core.in_kernel() and generator.words or core.philox
    local new = make(self.seed, self.id, cg.idiv(drawn, 4))
    words[1], words[2], words[3], words[4] = new[1], new[2], new[3], new[4]
  end
  local word = words[1]
  words[1], words[2], words[3] = words[2], words[3], words[4]
  self.drawn = drawn + 1
  return word
end

---Gives 53 random bits, of which the first 32 are a word that was already drawn.
---@param self cudagrid.RngState
---@param word integer
---@return integer
local function lengthen(self, word)
  return cast(word, "i64") * 2097152 + cg.idiv(next_word(self), 2048)
end

---Gives a fraction from 0 to 1. As an f32 it is a whole word, which may round up to 1.
---@param self cudagrid.RngState
---@param FLOAT string
---@return number
local function fraction(self, FLOAT)
  local word = next_word(self)
  if FLOAT == "f32" then return cast(word, FLOAT) * 2 ^ -32 end
  return cast(lengthen(self, word), FLOAT) * 2 ^ -53
end

---@return number
function Rng:uniform(...)
  if float_dtype(self, ...) == "f64" then return fraction(self, "f64") end
  return cast(cg.idiv(next_word(self), 256), "f32") * 2 ^ -24
end

---Uses the method of Box and Muller, as cg.normal does.
---@param self cudagrid.RngState
---@param FLOAT string
---@return number, number
local function two_normals(self, FLOAT)
  local HALF_STEP = FLOAT == "f32" and 2 ^ -33 or 2 ^ -54 -- The logarithm must be finite.
  local radius = math.sqrt(-2 * math.log(fraction(self, FLOAT) + HALF_STEP))
  local angle = 2 * math.pi * fraction(self, FLOAT)
  if not core.in_kernel() then
    return radius * math.cos(angle), radius * math.sin(angle)
  end
  local x, y, is_opposite = generator.direction(FLOAT, angle)
  local scale = is_opposite and -radius or radius
  return scale * x, scale * y
end

---@return number
function Rng:normal(...)
  local FLOAT = float_dtype(self, ...)
  local x, had_spare = self.spare[FLOAT], self.has_spare[FLOAT]
  if not had_spare then
    x, self.spare[FLOAT] = two_normals(self, FLOAT)
  end
  self.has_spare[FLOAT] = not had_spare
  return x
end

---Takes the remainder of some random bits. They are drawn again if they fall in the last,
---partial run of the remainders, which would favour the low ones.
---@param first integer
---@param last integer
---@return integer
function Rng:integer(first, last, ...)
  check_self(self)
  if select("#", ...) > 0 then core.raise("rng:integer takes two bounds") end
  local low = whole(first, "the first bound of rng:integer")
  local high = whole(last, "the last bound of rng:integer")
  local span = high - low -- In a kernel, this may wrap.
  if not (low <= high and span >= 0 and span <= MOST_53) then
    local MESSAGE =
      "rng:integer needs first <= last, and less than 2^53 between them"
    if core.in_kernel() then
      error(MESSAGE)
    else
      core.raise(MESSAGE)
    end
  end
  local is_wide = span > MOST_32
  local last_run = (is_wide and MOST_53 or MOST_32) - span
  while true do
    local bits = cast(next_word(self), "i64")
    if is_wide then bits = lengthen(self, bits) end
    local remainder = math.fmod(bits, span + 1)
    if bits - remainder <= last_run then return low + remainder end
  end
end

---@param seed any
---@param id any
---@return cudagrid.Rng
local function rng(seed, id, ...)
  if id == nil or select("#", ...) > 0 then
    core.raise("cg.rng takes a seed and an id, such as the thread's index")
  end
  if not core.in_kernel() then core.philox(seed, id, 0) end -- This checks them.
  local zero = cast(0, "u32")
  return setmetatable({
    seed = core.in_kernel() and whole(seed, "the seed") or seed,
    id = core.in_kernel() and whole(id, "the id") or id,
    drawn = cast(0, "u64"),
    words = { zero, zero, zero, zero },
    spare = { f32 = cast(0, "f32"), f64 = cast(0, "f64") },
    has_spare = { f32 = false, f64 = false },
  }, Rng)
end

return { rng = rng }
