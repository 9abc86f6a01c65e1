-- The two kernels that pass.lua launches for a reduction; reduce.lua explains reducers.
-- The threads that share a row are its members, and they take its elements in turn. The
-- first OUTS arrays after the lead each receive one field of the resulting states.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local kit = require "cudagrid.ops.skeleton.kit"
local lanewise = require "cudagrid.kernel.library.lanewise"

local cg = core.public
local fold = {}

local WARP = 32
local WARPS = math.floor(code.BLOCK / WARP)

---Makes a new state of g(x, a), g(y, b) and g(z, c), for the fields that a state has.
---@param g function
---@param state any
---@return any
local function fields(g, state, a, b, c)
  if not kit.is_table(state) then return g(state, a) end
  if state.z == nil then return { x = g(state.x, a), y = g(state.y, b) } end
  return { x = g(state.x, a), y = g(state.y, b), z = g(state.z, c) }
end

---Gives the one or two fields of a survey's result, and then the other arguments.
---@param found any
---@return any ...
local function prefix(found, ...)
  if type(found) ~= "table" then return found, ... end
  return found.x, found.y, ...
end

---Reads a state that an earlier pass has stored.
---@return any
function fold.reload(_, x, y, z)
  if y == nil then return x end
  return { x = x, y = y, z = z }
end

---Combines leaf(first, ...) to leaf(last, ...) as a balanced tree.
---@param combine function
---@param first integer
---@param last integer
---@param leaf function
---@return any
local function tree(combine, first, last, leaf, ...)
  if first == last then return leaf(first, ...) end
  local middle = cg.idiv(first + last, 2)
  return combine(
    tree(combine, first, middle, leaf, ...),
    (tree(combine, middle + 1, last, leaf, ...))
  )
end

fold.fields, fold.tree = fields, tree

---Gives the state, or that of no elements if it only repeats another.
---@param start function
---@param is_own boolean
---@param state any
---@return any
function fold.masked(start, is_own, state)
  if is_own then return state end
  return (start())
end

---Folds one member's share of a row, which is one vector in every `members`.
---@param start function
---@param read function
---@param combine function
---@param WIDTH integer
---@param DEPTH integer
---@param BROKEN boolean A vector may run past the end of the last axis.
---@param FEW integer|false The row's length, if one member folds the whole row at once.
---@param member integer
---@param members integer
---@param length integer
---@param row cudagrid.Array Only its shape is used.
---@return any
function fold.share(
  start,
  read,
  combine,
  WIDTH,
  DEPTH,
  BROKEN,
  FEW,
  member,
  members,
  length,
  row,
  ...
)
  local step = WIDTH * members
  local function batch(first, COLUMNS, ROWS, ...)
    local COUNT, PIECE =
      COLUMNS * ROWS, BROKEN and 1 or math.min(COLUMNS, WIDTH)
    local function position(n)
      return first + cg.idiv(n, COLUMNS) * step + n % COLUMNS
    end
    local function place(d)
      return { kit.unravel(position((d - 1) * PIECE), row.shape, row.rank) }
    end
    local function leaf(n, ...)
      local d, k = cg.idiv(n, PIECE), n % PIECE
      return read(position(n), kit.pick(d + 1, k + 1, ...))
    end
    local places = { kit.span(1, cg.idiv(COUNT, PIECE), place) }
    return tree(combine, 0, COUNT - 1, leaf, kit.gather(places, PIECE, ...))
  end
  if FEW then return combine(start(), batch(0, FEW, 1, ...)) end
  local state, n = start(), WIDTH * member
  local function advance(COLUMNS, ROWS, stride, ...)
    while n + (ROWS - 1) * step + COLUMNS <= length do
      state = combine(
        state,
        batch(math.min(kit.count(n), length), COLUMNS, ROWS, ...)
      )
      n = n + stride
    end
  end
  if DEPTH > 1 then advance(WIDTH, DEPTH, DEPTH * step, ...) end
  advance(WIDTH, 1, step, ...)
  if WIDTH > 1 then advance(1, 1, 1, ...) end -- One member has the last, partial vector.
  return state
end

---@param test boolean
---@param yes any
---@param no any
---@return any
local function either(test, yes, no)
  if test then return yes end
  return no
end

---Folds the states within each group of `lanes` lanes, or within the warp if that is less.
---A choice after each shuffle costs less than a branch before.
---@param combine function
---@param LEAST integer This and MOST bound `lanes`.
---@param MOST integer
---@param lanes integer
---@param state any
---@return any
local function in_groups(combine, LEAST, MOST, lanes, state)
  local function meet(own, HALF)
    if HALF >= MOST then return own end
    local both = combine(own, (fields(cg.shuffle_xor, own, HALF, HALF, HALF)))
    if HALF < LEAST then return both end
    return either(HALF < lanes, both, own)
  end
  return lanewise.butterfly(meet, 1, state)
end

---Folds the states of neighbouring threads into one, which they all get.
---@param combine function
---@param X string The dtypes of the state's fields.
---@param Y string|false
---@param Z string|false
---@param LEAST integer This and MOST bound `lanes`.
---@param MOST integer
---@param lanes integer A power of two, which is the same in the whole block.
---@param state any
---@return any
function fold.pool(combine, X, Y, Z, LEAST, MOST, lanes, state)
  local of_warp = in_groups(combine, LEAST, MOST, lanes, state)
  if MOST <= WARP or lanes <= WARP then return of_warp end
  local warp, lane = kit.divide(cg.thread_idx.x, WARP)
  local warps = cg.idiv(lanes, WARP)
  local xs = cg.shared(WARPS, X)
  local ys, zs = Y and cg.shared(WARPS, Y), Z and cg.shared(WARPS, Z)
  local function put(value, totals)
    if lane == 0 then totals[warp + 1] = value end
    return value
  end
  local function get(_, totals)
    return totals[warp - kit.low_bits(warp, warps) + kit.low_bits(lane, warps) + 1]
  end
  fields(put, of_warp, xs, ys, zs)
  cg.barrier()
  local FEWEST = LEAST > WARP and cg.idiv(LEAST, WARP) or 2
  local own = fields(get, state, xs, ys, zs)
  return (in_groups(combine, FEWEST, cg.idiv(MOST, WARP), warps, own))
end

---Replaces `share` for a reducer with a survey, if the lanes have a whole row between
---them.
---@param survey function The survey's `share`. The next two are the survey's too.
---@param pool function
---@param finish function
---@param share function
---@param member integer
---@param members integer
---@param length integer
---@param row cudagrid.Array
---@return any
function fold.share_twice(
  survey,
  pool,
  finish,
  share,
  member,
  members,
  length,
  row,
  ...
)
  local found = finish(pool(survey(member, members, length, row, ...)), length)
  return share(member, members, length, row, prefix(found, ...))
end

---The kernel in which neighbouring threads share a row. The operands have KEPT axes
---that stay, and then the folded axes. In place of those, the results have an axis for
---the parts.
---@param share function
---@param pool function
---@param finish function
---@param KEPT integer
---@param LANES integer
---@param SPLIT boolean Each row is split into parts, with LANES threads for each.
---@param OUTS integer
---@param rows integer
---@param length integer
---@param count integer The length in the first pass.
---@param lead cudagrid.Array Only its shape is used.
function fold.along(
  share,
  pool,
  finish,
  KEPT,
  LANES,
  SPLIT,
  OUTS,
  rows,
  length,
  count,
  lead,
  ...
)
  local members = SPLIT and LANES * math.max((...).shape[KEPT + 1], 1) or LANES
  local row, member = kit.divide(kit.thread(), members)
  local place =
    { kit.unravel(math.min(row, kit.count(rows - 1)), lead.shape, KEPT) }
  local function enter(operand)
    return kit.descend(operand, kit.spread(place, KEPT))
  end
  local own = row < rows and kit.count(length) or 0
  local state = pool(
    share(member, members, own, kit.each(enter, lead, select(OUTS + 1, ...)))
  )
  local part, lane = kit.divide(member, LANES)
  if row >= rows or lane ~= 0 then return end
  local result = finish(state, count)
  kit.outputs(OUTS, function(array, n)
    local value = kit.convert(kit.field(n, result), array.dtype)
    array:set(kit.spread(place, KEPT, part + 1, value))
  end, ...)
end

---Folds one member's share of WIDTH neighbouring rows, and gives a state for each row.
---It loads DEPTH vectors at once, but always folds them in fours, so that the order
---does not depend on the width of vector that the array's address allows.
---@param start function
---@param read function
---@param combine function
---@param WIDTH integer
---@param DEPTH integer
---@param found any[]|false What a survey has found in each row.
---@param length integer
---@param member integer
---@param members integer
---@param column integer
---@param block cudagrid.Array Only its shape is used.
---@return any[]
function fold.sweep(
  start,
  read,
  combine,
  WIDTH,
  DEPTH,
  found,
  length,
  member,
  members,
  column,
  block,
  ...
)
  local states, n = { kit.span(1, WIDTH, start) }, member
  local function advance(ROWS, ...)
    while n + (ROWS - 1) * members < length do
      local first = math.min(kit.count(n), length)
      local function locate(d)
        return {
          kit.unravel(
            first + (d - 1) * members,
            block.shape,
            block.rank - 1,
            column
          ),
        }
      end
      local function update(k, ...)
        local function leaf(d, ...)
          local position = first + (d - 1) * members
          if not found then return read(position, kit.pick(d, k, ...)) end
          return read(position, prefix(found[k], kit.pick(d, k, ...)))
        end
        local state =
          combine(states[k], (tree(combine, 1, math.min(ROWS, 4), leaf, ...)))
        if ROWS <= 4 then return state end
        return combine(state, (tree(combine, 5, ROWS, leaf, ...)))
      end
      states = {
        kit.span(
          1,
          WIDTH,
          update,
          kit.gather({ kit.span(1, ROWS, locate) }, WIDTH, ...)
        ),
      }
      n = n + ROWS * members
    end
  end
  if DEPTH > 4 then advance(DEPTH, ...) end
  advance(4, ...)
  advance(1, ...)
  return states
end

---Replaces `sweep` for a reducer with a survey, if a thread has whole rows.
---@param survey function The survey's `sweep`. `finish` is the survey's too.
---@param finish function
---@param sweep function
---@param length integer
---@return any[]
function fold.sweep_twice(survey, finish, sweep, _, length, ...)
  local states = survey(false, length, ...)
  local function conclude(k)
    return finish(states[k], length)
  end
  return sweep({ kit.span(1, #states, conclude) }, length, ...)
end

---The kernel in which neighbouring threads take neighbouring rows, WIDTH each. The
---arrays are as for `along`, but the last axis that stays is moved to the very end,
---which leaves OUTER in front. An operand that is constant along each row lacks the
---folded axes.
---@param sweep function
---@param finish function
---@param OUTER integer
---@param WIDTH integer
---@param DEPTH integer
---@param OUTS integer
---@param threads integer
---@param length integer
---@param count integer
---@param lead cudagrid.Array
function fold.across(
  sweep,
  finish,
  OUTER,
  WIDTH,
  DEPTH,
  OUTS,
  threads,
  length,
  count,
  lead,
  ...
)
  if kit.thread() >= threads then return end
  local members = (...).shape[OUTER + 1]
  local rest, vector =
    kit.divide(kit.thread(), cg.idiv(lead.shape[lead.rank], WIDTH))
  local outer, member = kit.divide(rest, members)
  local place, column =
    { kit.unravel(outer, lead.shape, OUTER) }, WIDTH * vector + 1
  local function enter(operand)
    return kit.descend(operand, kit.spread(place, OUTER))
  end
  local function hold(operand) -- An operand that is constant along rows is loaded once.
    local inner = enter(operand)
    if kit.rank(inner) ~= 1 then return inner end
    local held = kit.gather({ { column } }, WIDTH, inner)[1]
    return { kit.span(1, DEPTH, function()
      return held
    end) }
  end
  local states = sweep(
    false,
    kit.count(length),
    member,
    members,
    column,
    enter(lead),
    kit.each(hold, select(OUTS + 1, ...))
  )

  local function conclude(k)
    return finish(states[k], count)
  end
  local results = { kit.span(1, WIDTH, conclude) }
  kit.outputs(OUTS, function(array, n)
    local function result(k)
      return kit.convert(kit.field(n, results[k]), array.dtype)
    end
    local elements = { kit.span(1, WIDTH, result) }
    cg.store_vector(enter(array), member + 1, column, elements)
  end, ...)
end

return fold
