-- cg.repl, which reads entries, runs them, and prints their results and errors.
local complete = require "cudagrid.host.complete"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local entry = require "cudagrid.host.entry"

local MOST_ITEMS = 100 -- A table shows no more than these, with those of its inner tables.

local luajit = rawget(_G, "jit")

-- An entry may assign to any global, which must not end the prompt.
local getmetatable, print, select, tostring, type =
  getmetatable, print, select, tostring, type
local concat = table.concat

---Prints an entry's results. Only a table that has no text of its own is spelled out.
local function show(...)
  local parts = {}
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    local is_plain = type(value) == "table" and getmetatable(value) == nil
    parts[i] = is_plain and display.text(value, MOST_ITEMS) or tostring(value)
  end
  if parts[1] then print(concat(parts, "\t")) end
end

rawset(entry.scope, "_show", show)

---@param chunk function
local function run(chunk)
  -- A loop that LuaJIT has compiled cannot be stopped by Ctrl-C.
  if luajit then luajit.off(chunk, true) end
  local ok, problem = core.run_entry(function()
    show(chunk())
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
    ("cudagrid %s on %s. Try cg.help(). The end of input, as by %s, leaves."):format(
      core.version,
      luajit and luajit.version or _VERSION,
      core.on_windows and "Ctrl-Z" or "Ctrl-D"
    )
  )
  -- The console of Windows edits lines by itself.
  if why_not and not core.on_windows then
    core.log("lines cannot be edited, as " .. why_not)
  end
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
      local chunk, problem = entry.compile(typed)
      if chunk or problem then typed = "" end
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
