-- Prints docs/reference.md, from the same topics as cg.help. See `make docs`.
package.path = "lua/?.lua;" .. package.path
local parse = require "cudagrid.help.parser"
local signature = require "cudagrid.help.signature"

local file = assert(io.open("lua/cudagrid.d.lua"))
local api = parse(file:read("*a"))
file:close()

---@param text string
local function paragraph(text)
  if text ~= "" then io.write("\n", text, "\n") end
end

---@param name string
---@return string
local function link(name)
  return ("[%s](#%s)"):format(name, (name:lower():gsub(" ", "-")))
end

---@param topic cudagrid.help.Topic
---@param known? string A page that has just been named.
---@return string
local function described(topic, known)
  local page = topic.page ~= known and topic.page
  local see = page and (" See [%s](%s)."):format(page, page) or ""
  return ((topic.text .. see):gsub("^ ", ""))
end

---@param members cudagrid.help.Member[]
---@param page? string
local function list(members, page)
  if not members[1] then return end
  io.write("\n| Name | Meaning |\n|---|---|\n")
  for _, member in ipairs(members) do
    local forms = table.concat(signature.full(member), "`<br>`")
    local text, options = described(member, page), member.options
    if options then text = ("%s Takes %s."):format(text, link(options.name)) end
    local row = ("`%s`\t%s"):format(forms, text):gsub("|", "\\|")
    io.write("| ", row:gsub("\t", " | "), " |\n")
  end
  for _, member in ipairs(members) do
    if member.example then
      paragraph("```lua\n" .. table.concat(member.example, "\n") .. "\n```")
    end
  end
end

---@param kind string
---@return cudagrid.help.Class[]
local function classes(kind)
  local found = {}
  for _, class in ipairs(api.classes) do
    local is_used = kind == "object" or class.users[1]
    if class.kind == kind and is_used then found[#found + 1] = class end
  end
  return found
end

---@param topics cudagrid.help.Topic[]
local function contents(topics)
  local links = {}
  for _, topic in ipairs(topics) do
    links[#links + 1] = topic.name ~= "" and link(topic.name) or nil
  end
  paragraph(table.concat(links, ", "))
end

io.write("# Reference\n")
paragraph("<!-- `make docs` writes this page from lua/cudagrid.d.lua. -->")
paragraph(api.cg.text .. " `cg.help` gives the same at the prompt.")
for _, enumeration in ipairs(api.enumerations) do
  paragraph(("A %s is one of %s."):format(enumeration.name, enumeration.values))
end

paragraph("## Functions")
contents(api.cg.groups)
for _, group in ipairs(api.cg.groups) do
  if group.members[1] then
    paragraph("### " .. group.name)
    paragraph(described(group))
    list(group.members, group.page)
  end
end

paragraph("## Objects")
contents(classes("object"))
for _, class in ipairs(classes("object")) do
  paragraph("### " .. class.name)
  paragraph(described(class))
  for _, group in ipairs(class.groups) do
    if group.name ~= "" then paragraph("#### " .. group.name) end
    paragraph(described(group, class.page))
    list(group.members, group.page)
  end
end

paragraph("## Options")
paragraph(
  "Each is a table, as the last argument. A key that may be nil is optional."
)
for _, class in ipairs(classes("options")) do
  paragraph("### " .. class.name)
  list(class.members)
end
