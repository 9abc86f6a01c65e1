-- cg.help, which answers from the definitions that are built into the module.
local core = require "cudagrid.core"
local find = require "cudagrid.help.find"
local parse = require "cudagrid.help.parser"
local render = require "cudagrid.help.render"

local api = parse((assert(core.source("=lua/cudagrid.d.lua"))))

---@param thing any
local function refuse(thing)
  local why = "cg.help takes a function or an object of cudagrid, or a name"
  if thing == nil then
    why = 'if that is a misspelt name, put it in quotes: cg.help "zeroes"'
  elseif type(thing) == "string" then
    local nearest = find.nearest(api, thing)
    why = nearest and ("did you mean '%s'?"):format(nearest)
      or "cg.help() lists the names"
  end
  core.raise(("there is no help for %s; %s"):format(core.describe(thing), why))
end

---@param thing any
---@return cudagrid.help.Topic[]?
local function topics_of(thing)
  if type(thing) == "string" then return find.by_name(api, thing) end
  local topic = thing ~= nil and find.by_value(api, thing)
  return topic and { topic } or nil
end

---@param ... any One thing, or nothing at all, which is not the same as nil.
local function help(...)
  core.nothing_more(select(2, ...))
  local topics = select("#", ...) == 0 and { api.cg } or topics_of((...))
  if not topics then return refuse((...)) end
  local texts = {}
  for i, topic in ipairs(topics) do
    texts[i] = topic == api.cg and render.overview(api)
      or render[topic.kind](topic, api)
  end
  if not print then core.raise("cg.help needs the global function 'print'") end
  print(table.concat(texts, "\n\n" .. ("-"):rep(40) .. "\n\n"))
end

return help
