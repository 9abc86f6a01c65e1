-- cg.repl, a prompt that keeps what was typed, so that its functions can be kernels.
local complete = require "cudagrid.host.complete"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"

local MOST_ITEMS = 100 -- A table shows no more than these, with those of its inner tables.

local luajit = rawget(_G, "jit")

---The text of each entry that may define a function, by the name of its chunk.
---@type table<string, string|false|nil>
local texts = {}
local entries = 0

core.public.sources(function(chunk)
  return texts[chunk] or nil
end)

---Compiles the first of some texts that will, as the next entry.
---@param ... string
---@return function? chunk, string? problem
local function load_entry(...)
  local name = ("=prompt[%d]"):format(entries + 1)
  local chunk, problem
  for _, text in ipairs { ... } do
    chunk, problem = core.load(text, name)
    texts[name] = chunk and text:find("function", 1, true) and text
    if chunk then break end
  end
  return chunk, problem
end

---Gives a chunk, which takes the function that prints values. It gives nothing at all if
---more lines could finish the entry.
---@param typed string
---@return function? chunk, string? problem
local function compile(typed)
  local values = typed:gsub("^=", "")
  local is_expression, as_expression = load_entry("return " .. values)
  if is_expression then
    -- After "return", a call would be a tail call and lose its line. The ")" stays on the
    -- last line, which Lua blames for an index, unless a comment or a ";" is in its way.
    local call = "(...)(" .. values:gsub("%s+$", "")
    return load_entry(call .. ")", call .. "\n)", "return " .. values)
  end
  local statements = " " .. typed -- The space keeps Lua from taking it for bytecode.
  local is_statement, problem = load_entry(statements)
  if is_statement then -- A local would end with its entry, so it becomes a global.
    return load_entry(
      statements:match("^%s*local(%s.*)") or statements,
      statements
    )
  end
  local both = ("%s\n%s\n"):format(as_expression, problem)
  return nil, not both:find("<eof>'?\n") and problem or nil
end

---Prints an entry's results. Only a table that has no text of its own is spelled out.
local function show(...)
  local parts = {}
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    local is_plain = type(value) == "table" and getmetatable(value) == nil
    parts[i] = is_plain and display.text(value, MOST_ITEMS) or tostring(value)
  end
  if parts[1] then print(table.concat(parts, "\t")) end
end

---@param chunk function
local function run(chunk)
  -- A loop that LuaJIT has compiled cannot be stopped by Ctrl-C.
  if luajit then luajit.off(chunk, true) end
  local ok, problem = core.run_entry(function()
    show(chunk(show))
  end)
  if ok then return end
  -- An error may be any value, and even its __tostring may fail.
  core.run_entry(function()
    problem = type(problem) == "table" and display.text(problem, MOST_ITEMS)
      or tostring(problem)
  end)
  core.complain(
    type(problem) == "string" and problem or "an error with no text"
  )
end

---@return string?
local function history_file()
  local chosen, home = core.variable "CUDAGRID_HISTORY", core.variable "HOME"
  if chosen then return chosen ~= "0" and chosen or nil end
  return home and home .. "/.cudagrid_history"
end

---Greets a person, and gives the function that reads their lines.
---@return fun(prompt: string): string|false|nil
local function open_terminal()
  local can_edit, why_not = core.editor()
  print(
    ("cudagrid %s on %s. Try cg.help(). The end of input, as by Ctrl-D, leaves."):format(
      core.version,
      luajit and luajit.version or _VERSION
    )
  )
  if why_not then core.log("lines cannot be edited, as " .. why_not) end
  return function(prompt)
    local line =
      core.read_line(prompt, history_file(), can_edit and complete or nil)
    if not line then print() end
    return line
  end
end

---@return string|false|nil
local function read_unprompted()
  return core.read_line ""
end

---@param is_typed boolean
local function converse(is_typed)
  local read = is_typed and open_terminal() or read_unprompted
  if rawget(_G, "cg") == nil then rawset(_G, "cg", core.public) end
  local typed = ""
  repeat
    local line = read(typed == "" and "> " or ">> ")
    if line then
      typed = typed .. line:gsub("\r?\n$", "") .. "\n"
      local chunk, problem = compile(typed)
      if chunk or problem then
        entries, typed = entries + 1, ""
      end
      if chunk then run(chunk) end
      if problem then core.complain(problem) end
    elseif line == false then
      typed = ""
    elseif typed ~= "" then
      core.complain("the input ended before the last entry was finished")
    end
  until line == nil
end

local function repl(...)
  core.nothing_more(...)
  core.with_prompt(converse)
end

return repl
