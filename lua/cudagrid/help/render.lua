-- Lays out the topics of cg.help as text for a terminal.
local signature = require "cudagrid.help.signature"

local WIDTH = 80
local WIDEST_LABEL = 26 -- a longer one gets a line of its own

local render = {}

---Fills lines with words, and keeps `code` in one piece.
---@param text string
---@param first string What the first line begins with.
---@param indent? integer The indentation of later lines; by default the length of `first`.
---@return string
local function wrap(text, first, indent)
  local lines, line, gap = {}, first, ""
  text = text:gsub("%b``", function(code)
    return (code:gsub(" ", "\t"))
  end)
  for word in text:gmatch("[^ ]+") do
    if gap ~= "" and #line + #gap + #word > WIDTH then
      lines[#lines + 1], line, gap = line, (" "):rep(indent or #first), ""
    end
    line, gap = line .. gap .. word:gsub("\t", " "), " "
  end
  lines[#lines + 1] = line
  return table.concat(lines, "\n")
end

---@param rows string[][] Each is a label and a text.
---@param margin string
---@return string
local function columns(rows, margin)
  local width, lines = 0, {}
  for _, row in ipairs(rows) do
    if #row[1] <= WIDEST_LABEL then width = math.max(width, #row[1]) end
  end
  for _, row in ipairs(rows) do
    local label = row[1]
    if #label > width then
      lines[#lines + 1], label = margin .. label, ""
    end
    lines[#lines + 1] =
      wrap(row[2], margin .. label .. (" "):rep(width + 2 - #label))
  end
  return table.concat(lines, "\n")
end

---@generic T
---@param list T[]
---@param f fun(item: T): any
---@return any[]
local function map(list, f)
  local results = {}
  for _, item in ipairs(list) do
    results[#results + 1] = f(item)
  end
  return results
end

---@param parts string[] The empty ones are left out.
---@return string
local function paragraphs(parts)
  return table.concat(
    map(parts, function(part)
      return part ~= "" and part or nil
    end),
    "\n\n"
  )
end

---@param topic cudagrid.help.Topic
---@return string
local function see(topic)
  return topic.page and ("See docs/%s."):format(topic.page) or ""
end

---@param members cudagrid.help.Member[]
---@return string
local function summaries(members)
  return columns(
    map(members, function(member)
      local first_sentence = member.text:match("^(.-%.) [%u%d`]")
      return { signature.brief(member), first_sentence or member.text }
    end),
    "  "
  )
end

---@param class cudagrid.help.Class
---@return string
local function options(class)
  return "Options:\n"
    .. columns(
      map(class.members, function(option)
        local needed = option.optional and "" or ", required"
        return {
          option.key,
          ("%s%s. %s"):format(option.type, needed, option.text),
        }
      end),
      "  "
    )
end

---@param member cudagrid.help.Member
---@return string
local function parameters(member)
  local rows = map(member.forms[#member.forms] or {}, function(parameter)
    local type = parameter.type:gsub(
      member.options and member.options.name or "^$",
      "options"
    )
    if type == parameter.name then return nil end
    return {
      parameter.name,
      parameter.text == "" and type or type .. ". " .. parameter.text,
    }
  end)
  return #rows > 0 and "Arguments:\n" .. columns(rows, "  ") or ""
end

---Lists the values of each enumeration that a text mentions.
---@param text string
---@param api cudagrid.help.Api
---@return string
local function enumerations(text, api)
  return paragraphs(map(api.enumerations, function(enumeration)
    return text:find(enumeration.name, 1, true)
      and render.enumeration(enumeration)
  end))
end

---@param enumeration cudagrid.help.Enumeration
---@return string
function render.enumeration(enumeration)
  return wrap(
    ("%s is one of %s."):format(enumeration.name, enumeration.values),
    "",
    2
  )
end

---@param member cudagrid.help.Member
---@param api cudagrid.help.Api
---@return string
function render.member(member, api)
  local head = map(signature.full(member), function(line)
    return wrap(line, "", 4)
  end)
  head[#head + 1] = wrap(member.text, "  ")
  local body = paragraphs {
    table.concat(head, "\n"),
    parameters(member),
    member.options and options(member.options) or "",
  }
  local owner = member.class ~= api.cg
    and ("A member of %s. "):format(member.class.name)
  return paragraphs {
    body,
    enumerations(body, api),
    member.example and "Example:\n  " .. table.concat(member.example, "\n  ")
      or "",
    (owner or "") .. see(member),
  }
end

---@param group cudagrid.help.Group
---@return string
function render.group(group)
  return paragraphs {
    group.name .. ":\n" .. summaries(group.members),
    see(group),
  }
end

---@param class cudagrid.help.Class
---@return string
function render.object(class)
  local parts = { class.name .. "\n" .. wrap(class.text, "  ") }
  for _, group in ipairs(class.groups) do
    local heading = group.name ~= "" and group.name .. ":\n" or ""
    parts[#parts + 1] = heading .. summaries(group.members)
  end
  parts[#parts + 1] = see(class)
  return paragraphs(parts)
end

---@param class cudagrid.help.Class
---@param api cudagrid.help.Api
---@return string
function render.options(class, api)
  local body, users =
    options(class), map(class.users, function(user)
      return user.name
    end)
  return paragraphs {
    body,
    enumerations(body, api),
    #users > 0 and wrap("For " .. table.concat(users, ", ") .. ".", "", 2)
      or "",
  }
end

---@param api cudagrid.help.Api
---@return string
function render.overview(api)
  local rows = map(api.cg.groups, function(group)
    local keys = map(group.members, function(member)
      return member.key
    end)
    return keys[1] and { group.name, table.concat(keys, " ") }
  end)
  local with_methods = map(api.classes, function(class)
    local last = class.members[#class.members]
    return last and last.forms[1] and class.name
  end)
  rows[#rows + 1] = { "Objects", table.concat(with_methods, " ") }
  return paragraphs {
    columns(rows, ""),
    'For more: cg.help(cg.zeros), cg.help(an_array), cg.help "sum", cg.help "Math".',
  }
end

return render
