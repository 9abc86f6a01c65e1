-- Turns the text of lua/cudagrid.d.lua into topics. It needs only Lua, so that
-- docs/reference.lua can use it without the module.
local types = require "cudagrid.help.types"

---@class cudagrid.help.Topic
---@field kind "member"|"group"|"object"|"options"|"enumeration"
---@field name string As a user writes it: "cg.zeros", "a:sum", "Array".
---@field text string
---@field example? string[] Its lines.
---@field page? string The page of the manual that covers it.

---@class cudagrid.help.Member: cudagrid.help.Topic A field, function or option.
---@field key string
---@field class cudagrid.help.Class
---@field type string
---@field optional boolean
---@field forms cudagrid.help.Form[]
---@field options? cudagrid.help.Class The options that it takes.

---@class cudagrid.help.Group: cudagrid.help.Topic The members under a heading.
---@field members cudagrid.help.Member[]

---@class cudagrid.help.Class: cudagrid.help.Group
---@field variable string What stands for an instance in a member's name, as "a" in "a:sum".
---@field groups cudagrid.help.Group[] The groups of its own members. The first has no name.
---@field users cudagrid.help.Member[] The functions that take it as options.

---@class cudagrid.help.Enumeration: cudagrid.help.Topic
---@field values string

---@class cudagrid.help.Api
---@field cg cudagrid.help.Class The module's table.
---@field classes cudagrid.help.Class[] All the other classes.
---@field named table<string, cudagrid.help.Class>
---@field enumerations cudagrid.help.Enumeration[]
---@field aliases table<string, cudagrid.help.Alias>

local VARIABLES = {
  cudagrid = "cg",
  Array = "a",
  LuaKernel = "kernel",
  Complex = "z",
  Fft = "cg.fft",
  Linalg = "cg.linalg",
}

---@param kind string
---@param name string
---@param comment string Prose, then perhaps a page, then perhaps an example.
---@return table
local function new_topic(kind, name, comment)
  local prose, code = comment:match("^(.*)```lua\n(.*)```")
  prose = (prose or comment):gsub("%s+", " "):gsub(" $", "")
  local text, page = prose:match("^(.*) See docs/(%S+)%.$")
  local example = code and {}
  for line in (code or ""):gmatch("(.-)\n") do
    table.insert(example, line)
  end
  return {
    kind = kind,
    name = name,
    text = text or prose,
    page = page,
    example = example,
  }
end

---@param class cudagrid.help.Class
---@param heading string Such as "Math (docs/operations.md)".
local function add_group(class, heading)
  local name, page = heading:match("^(.*) %(docs/(.*)%)$")
  local group = new_topic("group", name or heading, "")
  group.page, group.members = page or class.page, {}
  table.insert(class.groups, group)
end

---@param api cudagrid.help.Api
---@param kind string
---@param declaration string Such as "PngOptions: ScaleOptions".
---@param comment string
---@return cudagrid.help.Class
local function add_class(api, kind, declaration, comment)
  local name, parents = declaration:match("^(%w+)(.*)")
  local class = new_topic(kind, name, comment)
  class.variable = VARIABLES[name] or name:lower()
  class.members, class.groups, class.users = {}, {}, {}
  add_group(class, "")
  for parent in parents:gmatch("%w+") do
    for _, member in ipairs(api.named[parent].members) do
      table.insert(class.members, member)
    end
  end
  api.named[name] = class
  if name == "cudagrid" then
    api.cg = class
  else
    table.insert(api.classes, class)
  end
  return class
end

---@param member cudagrid.help.Member
---@return string
local function name_of(member)
  local variable, key = member.class.variable, member.key
  if member.class.kind == "options" then return key end
  if key == "[integer]" then return variable .. "[i]" end
  local is_method = #member.forms > 0 and not variable:find "^cg"
  return variable .. (is_method and ":" or ".") .. key
end

---@param api cudagrid.help.Api
---@param member cudagrid.help.Member
local function link_options(api, member)
  for _, form in ipairs(member.forms) do
    for name in (form[1] and form[#form].type or ""):gmatch("%u%w*") do
      local class = api.named[name]
      if class and class.kind == "options" then member.options = class end
    end
  end
  if member.options then table.insert(member.options.users, member) end
end

---@param api cudagrid.help.Api
---@param class cudagrid.help.Class
---@param declaration string Such as "seed? integer".
---@param comment string
local function add_member(api, class, declaration, comment)
  local key, optional, type = declaration:match("^([^ ?]+)(%??) (.*)")
  local member, group =
    new_topic("member", key, comment), class.groups[#class.groups]
  member.key, member.class, member.optional = key, class, optional == "?"
  member.type, member.forms =
    types.readable(type, api.aliases), types.forms(type, api.aliases)
  member.name, member.page = name_of(member), member.page or group.page
  table.insert(class.members, member)
  table.insert(group.members, member)
  link_options(api, member)
end

---@param api cudagrid.help.Api
---@param declaration string Such as "Triple integer[]|integer".
---@param comment string
local function add_alias(api, declaration, comment)
  local name, type = declaration:match("^(%w+) |?(.*)")
  local topic = new_topic("enumeration", name, comment)
  api.aliases[name] = { type = type, text = topic.text }
  if types.is_enumeration(api.aliases[name]) then
    topic.values = type:gsub("|", ", ")
    table.insert(api.enumerations, topic)
  end
end

---A plain comment is a heading: of a group inside a class, or else of classes.
---@param source string
---@return cudagrid.help.Api
local function parse(source)
  local api = { classes = {}, named = {}, enumerations = {}, aliases = {} }
  local section, class, above = nil, nil, ""
  source = source:gsub("\r", ""):gsub("\n%-%-%-| ([^\n]*)", " |(%1)")
  for line in source:gmatch("(.-)\n") do
    local tag, rest = line:match("^%-%-%-@(%a+) (.*)")
    if tag then
      local declaration, beside = rest:match("^(.-) # (.*)")
      declaration = (declaration or rest):gsub("cudagrid%.", "")
      local comment = beside or above
      if tag == "alias" then
        add_alias(api, declaration, comment)
      elseif tag == "class" then
        local kind = section == "Options" and "options" or "object"
        class = add_class(api, kind, declaration, comment)
      elseif tag == "field" then
        add_member(api, assert(class), declaration, comment)
      end
      above = ""
    elseif line:find("^%-%-%-") then
      above = above .. line:sub(4) .. "\n"
    elseif not line:find("^%-%-") then
      class = nil
    elseif class then
      add_group(class, line:sub(4))
    else
      section = line:sub(4)
    end
  end
  return api
end

return parse
