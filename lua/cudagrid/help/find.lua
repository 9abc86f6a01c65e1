-- Finds the topics that a name or a value stands for.
local core = require "cudagrid.core"
local suggest = require "cudagrid.base.suggest"

-- The class of each kind of userdata, by the binding's name for it.
local USERDATA = {
  argument = "Argument",
  array = "Array",
  device = "Device",
  event = "Event",
  graph = "Graph",
  kernel = "Kernel",
  launcher = "Launcher",
  lua_kernel = "LuaKernel",
  module = "Module",
  stream = "Stream",
}

local find = {}

---Calls `visit` with each topic and each name that it answers to.
---@param api cudagrid.help.Api
---@param visit fun(topic: cudagrid.help.Topic, name: string)
local function each_name(api, visit)
  local function members(class)
    for _, member in ipairs(class.members) do
      visit(member, member.key)
      visit(member, member.name)
      visit(member, class.name .. "." .. member.key)
    end
    for _, group in ipairs(class.groups) do
      if group.name ~= "" then visit(group, group.name) end
    end
  end
  visit(api.cg, "cg")
  visit(api.cg, api.cg.name)
  members(api.cg)
  for _, class in ipairs(api.classes) do
    visit(class, class.name)
    if class.kind == "object" then members(class) end
  end
  for _, enumeration in ipairs(api.enumerations) do
    visit(enumeration, enumeration.name)
  end
end

---Calls `visit` with each class of options that a function takes, and its keys.
---@param api cudagrid.help.Api
---@param visit fun(topic: cudagrid.help.Topic, name: string)
local function each_option(api, visit)
  for _, class in ipairs(api.classes) do
    for _, option in ipairs(class.users[1] and class.members or {}) do
      visit(class, option.key)
    end
  end
end

---@param name string
---@return string
local function exact(name)
  return (name:gsub(":", "."))
end

---@param name string
---@return string
local function loose(name)
  return (exact(name):lower():gsub("^cudagrid%.", ""))
end

---@param api cudagrid.help.Api
---@param wanted string
---@param each function Either each_name or each_option.
---@param spelling fun(name: string): string
---@return cudagrid.help.Topic[]?
local function search(api, wanted, each, spelling)
  local topics = {}
  wanted = spelling(wanted)
  each(api, function(topic, name)
    if spelling(name) == wanted and topics[#topics] ~= topic then
      topics[#topics + 1] = topic
    end
  end)
  return topics[1] and topics
end

---All the topics that have a name: "sync" is a function and two methods.
---@param api cudagrid.help.Api
---@param name string
---@return cudagrid.help.Topic[]?
function find.by_name(api, name)
  return search(api, name, each_name, exact)
    or search(api, name, each_name, loose)
    or search(api, name, each_option, exact)
end

---The known name nearest to a mistyped one. The owner may be what is wrong, as
---in "cg.sum", so only the part after it is compared.
---@param api cudagrid.help.Api
---@param typed string
---@return string?
function find.nearest(api, typed)
  local names, full = {}, {}
  each_name(api, function(topic, name)
    if not (full[name] or name:find("[.:]")) then
      names[#names + 1], full[name] = name, topic.name
    end
  end)
  local after_owner = typed:match("^.*[.:]()") or 1
  return full[suggest(typed:sub(after_owner), names)]
end

---@param class cudagrid.help.Class
---@param holder table The table that has the values of its members.
---@param value any
---@return cudagrid.help.Member?
local function member_of(class, holder, value)
  for _, member in ipairs(class.members) do
    if rawequal(rawget(holder, member.key), value) then return member end
  end
end

---A report and its like are plain tables, so they are known by their fields.
---@param class cudagrid.help.Class
---@param t table
---@return boolean
local function has_fields(class, t)
  local count = 0
  for _, member in ipairs(class.members) do
    if not member.optional and #member.forms == 0 then
      if rawget(t, member.key) == nil then return false end
      count = count + 1
    end
  end
  return class.kind == "object" and count > 2
end

---The topic for a value. No field of a userdata is read, so a freed one works too.
---@param api cudagrid.help.Api
---@param value any Not nil.
---@return cudagrid.help.Topic?
function find.by_value(api, value)
  if rawequal(value, core.public) then return api.cg end
  local metatable = getmetatable(value)
  ---@type cudagrid.help.Topic|false|nil
  local topic = member_of(api.cg, core.public, value)
    or member_of(api.named.Plan, core.plan.__index, value)
    or member_of(api.named.Fft, core.public.fft, value)
    or member_of(api.named.Linalg, core.public.linalg, value)
    or rawequal(metatable, core.complex) and api.named.Complex
    or rawequal(metatable, core.shape) and api.named.Shape
  for name, class in pairs(USERDATA) do
    topic = topic
      or metatable == "cudagrid." .. name and api.named[class]
      or member_of(api.named[class], core[name].members, value)
  end
  for _, class in ipairs(type(value) == "table" and api.classes or {}) do
    topic = topic or has_fields(class, value) and class
  end
  return topic or nil
end

return find
