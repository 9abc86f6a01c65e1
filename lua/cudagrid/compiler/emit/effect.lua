-- The instructions for statements that are kept for their effect.
local number = require "cudagrid.compiler.number"

---@class cudagrid.Emitter
local Emitter = require "cudagrid.compiler.emit.state"

local rules = Emitter.effects

---@param access cudagrid.Value
---@return string
function Emitter:address(access)
  local base =
    self:operand(access.args[1], access.space == "shared" and 32 or 64)
  return ("[%s%s]"):format(
    base,
    access.immediate == 0 and "" or "+" .. number.text(access.immediate)
  )
end

---The operands of a store or an atomic, after its address.
---@param access cudagrid.Value
---@return string
function Emitter:data_of(access)
  local operands = {}
  for i = 2, #access.args do
    operands[i - 1] =
      self:operand(access.args[i], access.form:find("64") and 64 or 32)
  end
  return table.concat(operands, ", ")
end

function rules.jump(out, jump, next)
  local test = jump.args[1]
  if next == jump.label then return end
  jump.label.used = true
  out:write(
    jump,
    "%sbra $L%d;",
    test and out:guard(test) .. " " or "",
    jump.label.id
  )
end

function rules.store(out, store)
  local count, data = #store.args - 1, out:data_of(store)
  if count > 1 then data = "{" .. data .. "}" end
  local vector = count > 1 and ".v" .. count or ""
  out:write(
    store,
    "st.%s%s.%s %s, %s;",
    store.space,
    vector,
    store.form,
    out:address(store),
    data
  )
end

function rules.atomic(out, atomic)
  local name, space, form, address =
    atomic.operation, atomic.space, atomic.form, out:address(atomic)
  if name == "store" then
    return out:write(
      atomic,
      "st.volatile.%s.%s %s, %s;",
      space,
      form,
      address,
      out:data_of(atomic)
    )
  elseif name == "load" then
    return out:write(
      atomic,
      "ld.volatile.%s.%s %s, %s;",
      space,
      form,
      out:operand(atomic),
      address
    )
  elseif name == "add" then
    form = form:gsub("s", "u")
  elseif name == "exchange" or name == "cas" then
    name, form = name:sub(1, 4), "b" .. form:sub(2)
  end
  local old, data = out:operand(atomic), out:data_of(atomic)
  out:write(
    atomic,
    "atom.%s.%s.%s %s, %s, %s;",
    space,
    name,
    form,
    old,
    address,
    data
  )
end

function rules.barrier(out, barrier)
  out:write(barrier, "bar.sync 0;")
end

function rules.fence(out, fence)
  out:write(fence, "membar.gl;")
end

function rules.ballot(out, v)
  out:write(
    v,
    "vote.sync.ballot.b32 %s, %s, -1;",
    out:operand(v),
    out:operand(v.args[1])
  )
end

function rules.shuffle(out, v)
  local value, lane = out:operand(v.args[1], 32), out:operand(v.args[2], 32)
  local edge = v.mode == "up" and 0 or 31
  out:write(
    v,
    "shfl.sync.%s.b32 %s, %s, %s, %d, -1;",
    v.mode,
    out:operand(v),
    value,
    lane,
    edge
  )
end
