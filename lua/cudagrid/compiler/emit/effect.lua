-- The instructions for statements that are kept for their effect.
local number = require "cudagrid.compiler.number"

---@class cudagrid.Emitter
local Emitter = require "cudagrid.compiler.emit.state"

---@type table<string, fun(self: cudagrid.Emitter, statement: cudagrid.Value, next: cudagrid.Value?)>
local rules = {}
Emitter.effects = rules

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

---What an access stores or combines.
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

---@param statement cudagrid.Value
---@param name string
---@param type string Of the arguments.
---@param args string[]
---@param result_type string
---@param result? string
function Emitter:call(statement, name, type, args, result_type, result)
  local names = {}
  self:write(statement, "{")
  for i, arg in ipairs(args) do
    names[i] = "$in" .. i
    self:write(statement, ".param .b%s %s;", type:sub(2), names[i])
    self:write(statement, "st.param.%s [%s], %s;", type, names[i], arg)
  end
  self:write(statement, ".param .b%s $out;", result_type:sub(2))
  self:write(
    statement,
    "call.uni ($out), %s, (%s);",
    name,
    table.concat(names, ", ")
  )
  if result then
    self:write(statement, "ld.param.%s %s, [$out];", result_type, result)
  end
  self:write(statement, "}")
end

function rules:jump(jump, next)
  local test = jump.args[1]
  if next == jump.label then return end
  jump.label.used = true
  self:write(
    jump,
    "%sbra $L%d;",
    test and self:guard(test) .. " " or "",
    jump.label.id
  )
end

function rules:store(store)
  local count, data = #store.args - 1, self:data_of(store)
  if count > 1 then data = "{" .. data .. "}" end
  local vector = count > 1 and ".v" .. count or ""
  self:write(
    store,
    "st.%s%s.%s %s, %s;",
    store.space,
    vector,
    store.form,
    self:address(store),
    data
  )
end

function rules:atomic(atomic)
  local name, space, form, address =
    atomic.operation, atomic.space, atomic.form, self:address(atomic)
  if name == "store" then
    return self:write(
      atomic,
      "st.volatile.%s.%s %s, %s;",
      space,
      form,
      address,
      self:data_of(atomic)
    )
  elseif name == "load" then
    return self:write(
      atomic,
      "ld.volatile.%s.%s %s, %s;",
      space,
      form,
      self:operand(atomic),
      address
    )
  elseif name == "add" then
    form = form:gsub("s", "u")
  elseif name == "exchange" or name == "cas" then
    name, form = name:sub(1, 4), "b" .. form:sub(2)
  end
  local old, data = self:operand(atomic), self:data_of(atomic)
  self:write(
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

function rules:barrier(barrier)
  self:write(barrier, "bar.sync 0;")
end

function rules:fence(fence)
  self:write(fence, "membar.gl;")
end

function rules:ballot(v)
  self:write(
    v,
    "vote.sync.ballot.b32 %s, %s, -1;",
    self:operand(v),
    self:operand(v.args[1])
  )
end

function rules:shuffle(v)
  local value, lane = self:operand(v.args[1], 32), self:operand(v.args[2], 32)
  local edge = v.mode == "up" and 0 or 31
  self:write(
    v,
    "shfl.sync.%s.b32 %s, %s, %s, %d, -1;",
    v.mode,
    self:operand(v),
    value,
    lane,
    edge
  )
end

---The generic address of a constant string, which goes as bytes so that no text
---of the user's can be taken for PTX.
---@param statement cudagrid.Value
---@param text string
---@return string
function Emitter:text(statement, text)
  if not self.texts[text] then
    self.texts[text] = "$text" .. #self.data
    local bytes = text:gsub(".", function(c)
      return c:byte() .. ","
    end)
    table.insert(
      self.data,
      (".global .b8 %s[%d] = {%s0};"):format(self.texts[text], #text + 1, bytes)
    )
  end
  local address = self:temporary(64)
  self:write(statement, "cvta.global.u64 %s, %s;", address, self.texts[text])
  return address
end

function rules:print(print)
  if not self.prints then
    table.insert(
      self.data,
      ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);"
    )
  end
  self.prints = math.max(self.prints or 1, #print.args)
  for i, arg in ipairs(print.args) do
    local value = self:operand(arg, 64)
    if arg.type == "bool" then
      local yes, no = self:text(print, "true"), self:text(print, "false")
      self:write(print, "selp.b64 %s, %s, %s, %s;", yes, yes, no, value)
      value = yes
    end
    self:write(
      print,
      "st.local.%s [$printed+%d], %s;",
      arg.type == "f64" and "f64" or "b64",
      8 * i - 8,
      value
    )
  end
  local values = self:temporary(64)
  self:write(print, "cvta.local.u64 %s, $printed;", values)
  self:call(
    print,
    "vprintf",
    "b64",
    { self:text(print, print.format), values },
    "b32"
  )
end
