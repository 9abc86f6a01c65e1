-- Writes a definition out as a string, which is equal for two definitions only if they
-- compile to the same code. It takes the whole resolved syntax, which includes the
-- helpers and the captured values. Of the definition and of each token it takes only the
-- fields that are named here, so add any other field that a later stage comes to read.
local errors = require "cudagrid.compiler.errors"

---Gives what the later stages read of a token. It leaves out the rest of the file, so
---that an edit further down changes nothing.
---@param token cudagrid.Token
---@return table
local function outline(token)
  local chunk, line, caret =
    token.chunk, errors.excerpt(token):match("^(.*)\n(.*)$")
  return {
    token.text,
    line,
    #caret,
    chunk.name,
    chunk.floats or false,
    chunk.built_in or false,
  }
end

---@param node table
---@return any[]
local function keys_of(node)
  local keys = {}
  for key in pairs(node) do
    -- The free names only serve to find a captured value that has changed.
    if type(key) == "string" and key ~= "free_names" then
      keys[#keys + 1] = key
    end
  end
  table.sort(keys)
  for i = 1, #node do
    keys[#keys + 1] = i
  end
  return keys
end

---@param definition cudagrid.Definition
---@return string
local function fingerprint(definition)
  local words, numbers, count = {}, {}, 0
  local queue = {
    {
      name = definition.name,
      syntax = definition.syntax,
      unchecked = definition.unchecked,
      registers = definition.registers,
      stages = definition.stages,
      collective = definition.collective,
    },
  }

  -- A table or a string that comes again is written as the number of its first place.
  local function write(value)
    local kind = type(value)
    if kind == "number" then return ("%.17g"):format(value) end
    if kind == "boolean" then return tostring(value) end
    if numbers[value] then return numbers[value] end
    count = count + 1
    numbers[value] = "@" .. count
    if kind == "string" then return ("%q"):format(value) end
    queue[#queue + 1] = value
    return "{}"
  end

  for _, node in ipairs(queue) do
    if node.chunk then node = outline(node) end
    for _, key in ipairs(keys_of(node)) do
      if type(key) == "string" then words[#words + 1] = write(key) .. " =" end
      words[#words + 1] = write(node[key])
    end
    words[#words + 1] = ";"
  end
  return table.concat(words, " ")
end

return fingerprint
