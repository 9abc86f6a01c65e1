-- Gaussian elimination in one thread's registers, for matrices of up to 4x4. A matrix is
-- a list of rows, which are lists of real or complex numbers. Each recursion is ended by
-- their lengths, so the compiler unrolls it completely.
local core = require "cudagrid.core"
local kit = require "cudagrid.ops.skeleton.kit"

local cg = core.public
local elimination = { LARGEST = 4 }

---This is the size by which LAPACK chooses a pivot.
---@param z any
---@return number
local function size_of(z)
  return math.abs(cg.real(z)) + math.abs(cg.imag(z))
end

---Gives the row with the largest first item among the first COUNT, the other rows, and
---whether they were exchanged an odd number of times. A NaN beats any number.
---@param rows any[][]
---@param COUNT integer
---@return any[] pivot, any[][] others, boolean is_odd
local function choose(rows, COUNT)
  if COUNT == 1 then return rows[1], {}, false end
  local best, others, is_odd = choose(rows, COUNT - 1)
  local row = rows[COUNT]
  local size, most = size_of(row[1]), size_of(best[1])
  local wins = size > most or size ~= size
  local function pick(test)
    return {
      kit.span(1, #row, function(j)
        return test and row[j] or best[j]
      end),
    }
  end
  return pick(wins),
    { kit.spread(others, COUNT - 2, pick(not wins)) },
    is_odd ~= wins
end

---Gives the rows of the upper triangle, each from its diagonal on. The product of their
---first items is the determinant, since an exchange of rows also negates one.
---@param rows any[][] They may have more items than there are rows.
---@return any[] ...
function elimination.triangle(rows)
  if #rows == 1 then return rows[1] end
  local pivot, others, is_odd = choose(rows, #rows)
  local function reduced(i)
    local row = others[i]
    local factor = cg.bool(pivot[1]) and row[1] / pivot[1] or pivot[1]
    return {
      kit.span(2, #row, function(j)
        return row[j] - factor * pivot[j]
      end),
    }
  end
  local function signed(j)
    return is_odd and -pivot[j] or pivot[j]
  end
  return { kit.span(1, #pivot, signed) },
    elimination.triangle { kit.span(1, #others, reduced) }
end

---Solves with such rows, each of which ends with its right side.
---@param row any[]
---@return any ...
function elimination.substitute(row, ...)
  if select("#", ...) == 0 then return row[2] / row[1] end
  local later = { elimination.substitute(...) }
  local function rest(j)
    if j == 0 then return row[#row] end
    return rest(j - 1) - row[1 + j] * later[j]
  end
  return rest(#later) / row[1], kit.spread(later, #later)
end

---Whether no such row begins with 0.
---@param row? any[]
---@return boolean
function elimination.is_regular(row, ...)
  return row == nil or cg.bool(row[1]) and elimination.is_regular(...)
end

return elimination
