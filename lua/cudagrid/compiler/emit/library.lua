-- Calls into the math library, whose PTX math/build.lua writes.
--
-- The JIT never inlines a function, and a call costs about as much as an
-- exponential. But each copy of a function takes its time to compile. So a function
-- is written out in place if it is short, if it is used only once, or if a loop
-- needs a few copies of it. Otherwise the module gets one copy, which all calls share.

---@class cudagrid.Emitter
local Emitter = require "cudagrid.compiler.emit.state"

-- These count instructions: of a short function, and of all copies of another.
local SHORT, MOST_WRITTEN = 16, 250

-- A fused kernel is often limited by its arithmetic, and so gets more copies. A kernel
-- with tiles needs one for each element that a thread holds.
local MOST_FUSED, MOST_WITH_TILES = 1000, 4000

-- A function takes %in1 and %in2 and gives %out, whether or not it is called.
function Emitter.values.call(out, v, to)
  out:write(v, "{ .reg .%s %%out;", Emitter.bits(v))
  for i, arg in ipairs(v.args) do
    out:write(v, ".reg .%s %%in%d;", Emitter.bits(arg), i)
    out:write(v, "mov.%s %%in%d, %s;", Emitter.bits(arg), i, out:operand(arg))
  end
  local inputs = v.args[2] and "%in1, %in2" or "%in1"
  out:write(v, "call.uni (%%out), %s, (%s);", v.name, inputs)
  out:write(v, "mov.%s %s, %%out; }", Emitter.bits(v), to)
  out.calls[#out.calls + 1] = v
end

---@param library string
---@param name string
---@return string needs The names of the functions and tables that it uses.
---@return string text
local function entry(library, name)
  local _, colon = library:find("// " .. name .. ":", 1, true)
  local needs, first = library:match("^(.-)\n()", colon + 1)
  return needs, library:sub(first, (library:find("\n\n", first, true)))
end

---@param text string
---@param use { copies: integer, in_loops: integer }
---@param most integer How many instructions all its copies may have, even outside loops.
---@return boolean
local function goes_in_place(text, use, most)
  -- Declarations, labels and loads of constants are not counted.
  local size = select(2, text:gsub("\n  [^.$l]", ""))
  return size <= SHORT
    or use.copies == 1
    or use.copies * size <= most
    or 2 * use.in_loops > use.copies and use.copies * size <= MOST_WRITTEN
end

---Gives every call its function, in place or ahead of the kernel.
---@param has_tiles? boolean
function Emitter:link(has_tiles)
  local most = self.definition.inlines and MOST_FUSED
    or has_tiles and MOST_WITH_TILES
    or 0
  local library, uses, seen = self.definition.library(), {}, {}
  local function define(names)
    for name in names:gmatch("%S+") do
      if not seen[name] then
        local needs, text = entry(library, name)
        seen[name] = true
        define(needs)
        table.insert(self.heads, text)
      end
    end
  end
  for _, call in ipairs(self.calls) do
    local use = uses[call.name] or { copies = 0, in_loops = 0 }
    use.copies = use.copies + 1
    use.in_loops = use.in_loops + math.min(call.depth, 1)
    uses[call.name] = use
  end
  for _, call in ipairs(self.calls) do
    local use, lines = uses[call.name], self.lines[call]
    if use.body == nil then
      local needs, text = entry(library, call.name)
      use.body = goes_in_place(text, use, most)
        and ("// " .. call.name .. text:match("\n{.*}"))
      define(use.body and needs or call.name)
    end
    -- The call itself is the last line but one.
    lines[#lines - 1] = use.body or lines[#lines - 1]
  end
end
