-- Reads the types of the Lua language server, as far as the definitions use
-- them. They come without the prefix "cudagrid.".
local types = {}

---@class cudagrid.help.Alias
---@field type string
---@field text string

---@class cudagrid.help.Parameter
---@field name string
---@field type string With its aliases expanded.
---@field text string What its alias says, if anything.

---@class cudagrid.help.Form One way to call a function.
---@field [integer] cudagrid.help.Parameter
---@field required integer How many parameters must be given.
---@field results string Their names where they have any, and else their types.

---@param text string
---@return string
local function blank(text)
  return ("_"):rep(#text)
end

---Splits at a character, but not within brackets.
---@param text string
---@param separator string
---@return string[]
local function split(text, separator)
  local outline = text:gsub("%b()", blank):gsub("%b{}", blank)
  local parts = {}
  local part = ("()[^ %s][^%s]*()"):format(separator, separator)
  for first, after in outline:gmatch(part) do
    parts[#parts + 1] = text:sub(first --[[@as integer]], after - 1)
  end
  return parts
end

---@param alias cudagrid.help.Alias
---@return boolean
function types.is_enumeration(alias)
  return alias.type:sub(1, 1) == '"'
end

---Expands aliases, except enumerations, which are long and have good names.
---@param type string
---@param aliases table<string, cudagrid.help.Alias>
---@return string
local function expand(type, aliases)
  return (
    type:gsub("%u%w*", function(name)
      local alias = aliases[name]
      return alias
        and not types.is_enumeration(alias)
        and expand(alias.type, aliases)
    end)
  )
end

---@param type string
---@param aliases table<string, cudagrid.help.Alias>
---@return string
function types.readable(type, aliases)
  local plain = expand(type, aliases):gsub("fun%b()", "function")
  return (plain:gsub("|", " | "))
end

---@param text string Such as "Graph, why: string, ...: any".
---@return string
local function read_results(text)
  local results = split(text, ",")
  for i, result in ipairs(results) do
    local rest = result:match("^%.%.%.: (.*)")
    results[i] = rest and (rest == "any" and "" or rest) .. "..."
      or result:match("^([%w_]+):")
      or result:find("^%(fun") and "function"
      or result:gsub("%?$", " or nil")
  end
  return table.concat(results, ", ")
end

---@param type string Such as "fun(self, n?: integer): Array".
---@param aliases table<string, cudagrid.help.Alias>
---@return cudagrid.help.Form
local function read_form(type, aliases)
  local list, results = type:match("^fun(%b()):? ?(.*)")
  local form = { required = 0, results = read_results(results) }
  for _, parameter in ipairs(split(list:sub(2, -2), ",")) do
    local name, optional, its_type = parameter:match("^([%w_.]+)(%??):? ?(.*)")
    if name ~= "self" then
      local alias = aliases[its_type:match("^%w*")]
      form[#form + 1] = {
        name = name,
        type = types.readable(its_type, aliases),
        text = alias and alias.text or "",
      }
      if optional == "" then form.required = #form end
    end
  end
  return form
end

---The ways to call something of this type; none, unless it is a function.
---@param type string
---@param aliases table<string, cudagrid.help.Alias>
---@return cudagrid.help.Form[]
function types.forms(type, aliases)
  type = aliases[type] and aliases[type].type or type
  if type:find("^fun%(") then return { read_form(type, aliases) } end
  local forms = {}
  for alternative in type:gmatch("%b()") do
    if alternative:find("^%(fun%(") then
      forms[#forms + 1] = read_form(alternative:sub(2, -2), aliases)
    end
  end
  return forms
end

return types
