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

---Writes a load or a store. Several operands move as one vector. Where its `guard`
---does not hold, a load gives zeros and a store does nothing.
---@param access cudagrid.Value
---@param verb "ld"|"st"|"ld.volatile"|"st.volatile"
---@param operands string[]
function Emitter:transfer(access, verb, operands)
  local opcode, data = verb .. "." .. access.space, table.concat(operands, ", ")
  if operands[2] then
    opcode, data = opcode .. ".v" .. #operands, "{" .. data .. "}"
  end
  local address, stores = self:address(access), verb:find("^st")
  local to, from = stores and address or data, stores and data or address
  if access.guard then
    for _, name in ipairs(stores and {} or operands) do
      local zero = name:find("^%%f") and "f32 %s, 0f00000000;"
        or name:find("^%%x") and "f64 %s, 0d0000000000000000;"
        or name:find("^%%d") and "b64 %s, 0;"
        or "b32 %s, 0;"
      self:write(access, "mov." .. zero, name)
    end
    opcode = self:guard(access.guard) .. " " .. opcode
  end
  self:write(access, "%s.%s %s, %s;", opcode, access.form, to, from)
end

---The operands of a store or an atomic, after its address.
---@param access cudagrid.Value
---@return string[]
function Emitter:data_of(access)
  local operands = {}
  for i = 2, #access.args do
    operands[i - 1] =
      self:operand(access.args[i], access.form:find("64") and 64 or 32)
  end
  return operands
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
  out:transfer(store, "st", out:data_of(store))
end

function rules.atomic(out, atomic)
  local name, form, address = atomic.operation, atomic.form, out:address(atomic)
  if atomic.half then
    return out:add_to_half(atomic)
  elseif name == "store" then
    return out:transfer(atomic, "st.volatile", out:data_of(atomic))
  elseif name == "load" then
    return out:transfer(atomic, "ld.volatile", { out:operand(atomic) })
  elseif name == "add" then
    form = form:gsub("s", "u")
  elseif name == "exchange" or name == "cas" then
    name, form = name:sub(1, 4), "b" .. form:sub(2)
  end
  local opcode = ("atom.%s.%s.%s"):format(atomic.space, name, form)
  local old, data = out:operand(atomic), table.concat(out:data_of(atomic), ", ")
  out:write(atomic, "%s %s, %s, %s;", opcode, old, address, data)
end

function rules.barrier(out, barrier)
  out:write(barrier, "bar.sync 0;")
end

function rules.fence(out, fence)
  out:write(fence, "membar.gl;")
end

-- The next kernel may start once this one's early loads are on their way. If it started
-- sooner, its own loads would hold those up.
function rules.wait(out, wait)
  out:write(wait, "griddepcontrol.launch_dependents;")
  out:write(wait, "griddepcontrol.wait;")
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

-- The shuffle of a high word is no effect, and is written only if that word is used.
Emitter.values.shuffle = rules.shuffle
