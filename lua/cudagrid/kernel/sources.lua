-- cg.sources, and the search for the text of a chunk that need not be a file on disk.
local core = require "cudagrid.core"

local sources = {}

---@type (fun(chunk: string): string?)[]
local finders = {}

---@param finder fun(chunk: string): string?
function sources.add(finder, ...)
  if type(finder) ~= "function" then
    core.refuse(
      finder,
      "the argument",
      "a function from a chunk's name to its text"
    )
  end
  core.nothing_more(...)
  for _, known in ipairs(finders) do
    if known == finder then return end
  end
  finders[#finders + 1] = finder
end

---Asks the newest finder first. LÖVE comes last, whose files may lie in a zipped game.
---@param chunk string
---@param may_read_files boolean
---@return string?
local function ask(chunk, may_read_files)
  for i = #finders, 1, -1 do
    local text = finders[i](chunk)
    if type(text) == "string" then return text end
    if text then
      core.refuse(
        text,
        "the result of a function of cg.sources",
        "a string or nil"
      )
    end
  end
  local love, path = rawget(_G, "love"), chunk:match("^@(.*)")
  local files = may_read_files and type(love) == "table" and love.filesystem
  return path and files and files.read(path) or nil
end

---@param chunk string
---@return string? text, boolean? is_built_in
function sources.text_of(chunk)
  return core.source(chunk, ask)
end

return sources
