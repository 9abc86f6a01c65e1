-- A small kernel around one line of forms.lua. Each thread loads its sources
-- from 8-byte cells, runs the line and stores its results.
local cg = require "cudagrid"
local generator = require "support.generator"
local values = require "cpu.isa.values"

local program = { BLOCK = 64 }
local WARPGROUP = 128

local KERNEL = [[
.visible .entry %s(.param .u64 from, .param .u64 to, .param .u64 cells, .param .u64 bytes)
{
  .reg .b64 %%from, %%to, %%cell, %%bytes, %%wide; .reg .b32 %%i, %%n, %%near;
  .reg .pred %%nan; .shared .align 16 .b8 near[2048]; .local .align 16 .b8 own[16];
  ld.param.u64 %%from, [from]; ld.param.u64 %%to, [to];
  ld.param.u64 %%cell, [cells]; ld.param.u64 %%bytes, [bytes];
  mov.u32 %%i, %%tid.x; mov.u32 %%near, near; mad.lo.u32 %%near, %%i, 16, %%near;
  mov.u32 %%n, %%ctaid.x; mad.lo.u32 %%i, %%n, %d, %%i;
  mad.wide.u32 %%from, %%i, 8, %%from; mad.wide.u32 %%to, %%i, 8, %%to;
  mad.wide.u32 %%cell, %%i, 16, %%cell;
%s
}
]]

local PLACES = { ["[]"] = "[%cell]", ["[s]"] = "[%near]", ["[l]"] = "[own]" }

local function register(type)
  local bits = values.types[type].bits
  return bits == 1 and "pred" or "b" .. bits
end

local function load(name, type)
  local text = register(type) == "pred"
      and "ld.global.b32 %n, [%from]; setp.ne.b32 NAME, %n, 0;"
    or "ld.global." .. register(type) .. " NAME, [%from];"
  return text:gsub("NAME", name) .. " add.u64 %from, %from, %bytes;"
end

local function store(name, type)
  local text = "st.global." .. register(type) .. " [%to], NAME;"
  if type == "pred" then
    text = "selp.b32 %n, 1, 0, NAME; st.global.b32 [%to], %n;"
  elseif type == "f64" then
    text = "setp.nan.f64 %nan, NAME, NAME; selp.b64 NAME, -1, NAME, %nan; "
      .. text
  end
  return text:gsub("NAME", name) .. " add.u64 %to, %to, %bytes;"
end

-- With `some`, a third of the threads branch around the line, so that the rest
-- run it as part of a warp.
function program.new(text, some)
  local p = { text = text, sources = {}, results = {} }
  p.block = text:find("wgmma") and WARPGROUP or program.BLOCK
  local before, after = {}, {}
  local line = text:gsub("([<>=]%w+)%*(%d+)", function(operand, count)
    return operand .. (", " .. operand):rep(count - 1)
  end)
  line = line:gsub("([<>=])(%w+)", function(arrow, type)
    local name = ("a%d_%d"):format(#p.sources, #p.results)
    before[#before + 1] = (".reg .%s %s;"):format(register(type), name)
    if arrow ~= ">" then
      p.sources[#p.sources + 1], before[#before + 1] = type, load(name, type)
    end
    if arrow ~= "<" then
      p.results[#p.results + 1], after[#after + 1] = type, store(name, type)
    end
    return name
  end)
  if some then
    before[#before + 1] =
      "rem.u32 %n, %i, 3; setp.eq.u32 %nan, %n, 1; @%nan bra done;"
  end
  p.body = ("%s\n%s%s\n%s\ndone: ret;"):format(
    table.concat(before, "\n"),
    line:gsub("%[%a?%]", PLACES),
    line:find("; }$") and "" or ";",
    table.concat(after, "\n")
  )
  return p
end

function program.all(form, some)
  local list = {}
  for i, text in ipairs(form.texts) do
    list[i] = program.new(text, some)
  end
  return list
end

-- One module for many programs, as the JIT is slow to start.
function program.module(list)
  local target = list[1].block == WARPGROUP and "sm_90a" or "sm_90"
  local text = { ".version 8.3\n.target " .. target .. "\n.address_size 64\n" }
  for i, p in ipairs(list) do
    text[i + 1] = KERNEL:format("k" .. i, p.block, p.body)
  end
  return table.concat(text)
end

-- `input` has all the first sources, then all the second, and so on; the output
-- is laid out alike.
function program.run(module, i, p, input, count)
  local output = cg.zeros(count * #p.results, "u64")
  module:kernel("k" .. i):with { grid = count / p.block, block = p.block }(
    cg.from_bytes(input, nil, "u64"),
    output,
    cg.zeros(2 * count, "u64"),
    8 * count
  )
  return output:bytes()
end

-- Gives a function from a program to its input. A type's values in one position
-- are made once.
function program.inputs(seed, count)
  local made = {}
  return function(p)
    local parts = {}
    for i, type in ipairs(p.sources) do
      local key, hash = type .. i, seed
      for c in key:gmatch(".") do
        hash = (hash * 131 + c:byte()) % 2147483646 + 1
      end
      made[key] = made[key] or values.list(type, count, generator(hash))
      parts[i] = made[key]
    end
    return table.concat(parts)
  end
end

-- The sources or results of one thread, in hexadecimal.
function program.row(data, thread, count)
  local list = {}
  for at = 8 * thread - 7, #data, 8 * count do
    list[#list + 1] = values.hex(data:sub(at, at + 7))
  end
  return table.concat(list, " ")
end

local function is_close(form, dtype, got, want)
  local x = cg.from_bytes(got, nil, dtype):totable()
  for i, y in ipairs(cg.from_bytes(want, nil, dtype):totable()) do
    local bound = form.absolute + form.relative * math.abs(y)
    local same = x[i] == y or (x[i] ~= x[i] and y ~= y)
    if not (same or (bound < math.huge and math.abs(x[i] - y) <= bound)) then
      return false
    end
  end
  return true
end

-- The threads whose results differ by more than the form allows.
function program.differences(form, p, got, want, count)
  local list = {}
  for cell = 1, got == want and 0 or #want / 8 do
    local x, y =
      got:sub(8 * cell - 7, 8 * cell), want:sub(8 * cell - 7, 8 * cell)
    local dtype = form.relative and values.types[p.results[1]].float
    if x ~= y and not (dtype and is_close(form, dtype, x, y)) then
      list[#list + 1] = (cell - 1) % count + 1
    end
  end
  return list
end

return program
