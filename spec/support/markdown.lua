-- Reads as much of Markdown as the manual uses.
local words = require "support.words"

local markdown = {}

---@class markdown.Block
---@field line integer # Of its opening fence.
---@field section integer # The count of headings before it.
---@field kind string # The first word after the fence.
---@field marks string[] # The other words.
---@field text string

---@class markdown.Page
---@field blocks markdown.Block[]
---@field links string[]
---@field anchors table<string, true>

---Names a heading as GitHub does.
---@param anchors table<string, true>
---@param heading string
local function add_anchor(anchors, heading)
  local base = heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")
  local name, repeats = base, 0
  while anchors[name] do
    repeats = repeats + 1
    name = base .. "-" .. repeats
  end
  anchors[name] = true
end

---@param prose string
---@return string[]
local function find_links(prose)
  local links = {}
  prose = prose:gsub("`[^`]*`", "code")
  for _, pattern in ipairs { "%]%(([^%s)]*)", "\n%b[]: *(%S+)" } do
    for link in prose:gmatch(pattern) do
      links[#links + 1] = link
    end
  end
  return links
end

---@param info string What follows an opening fence.
---@param line integer
---@param section integer
---@return markdown.Block
local function new_block(info, line, section)
  local marks = words(info)
  local kind = table.remove(marks, 1) or ""
  return {
    line = line,
    section = section,
    kind = kind,
    marks = marks,
    text = "",
  }
end

---@param text string
---@return markdown.Page
function markdown.parse(text)
  local blocks, anchors, prose = {}, {}, {}
  local number, section, open, closing = 0, 0, nil, nil
  for line in (text:gsub("[^\n]$", "%0\n")):gmatch("(.-)\n") do
    number = number + 1
    local fence, info = line:match("^[%s>]*([`~][`~][`~]+)([^`]*)$")
    local heading = line:match("^#+ +(.-) *$")
    if open and fence == closing and info == "" then
      open = nil
    elseif open then
      open.text = open.text .. line .. "\n"
    elseif fence then
      open, closing = new_block(info, number, section), fence
      blocks[#blocks + 1] = open
    elseif heading then
      section = section + 1
      add_anchor(anchors, heading)
    else
      prose[#prose + 1] = line
    end
  end
  if open then error(("the block at line %d has no end"):format(open.line)) end
  local links = find_links(table.concat(prose, "\n"))
  return { blocks = blocks, links = links, anchors = anchors }
end

return markdown
