-- Compiles what is typed at the prompt. It keeps each entry's text, so that its functions can
-- be kernels, and makes each entry's locals last for those after it.
local core = require "cudagrid.core"

-- An entry may assign to any global, which must not end the prompt.
local ipairs, rawget, rawset = ipairs, rawget, rawset

local entry = {}

---The text of each entry that may define a function, by the name of its chunk.
---@type table<string, string?>
local texts = {}
local count = 0

core.public.sources(function(chunk)
  return texts[chunk]
end)

local is_local = {} ---@type table<string, boolean>

---The globals of all entries. The locals of their outermost blocks are kept here, where
---they hide a global of their name without replacing it.
entry.scope = setmetatable({}, {
  __index = function(_, name)
    if not is_local[name] then return _G[name] end
  end,
  __newindex = function(scope, name, value)
    if is_local[name] then
      rawset(scope, name, value)
    else
      _G[name] = value
    end
  end,
})

---Reads a declaration, and gives what assigns to its names instead.
---@param text string It begins after the word "local".
---@param names string[] It gets the names.
---@return string? assignment It is missing where a variable must be closed.
local function as_assignment(text, names)
  local function_name = text:match("^%s*function%s+([%w_]+)")
  if function_name then
    names[#names + 1] = function_name
    return text
  end
  local head, rest, declared = "", text, {}
  repeat
    local spelled, name, after = rest:match("^(,?%s*([%w_]+))(.*)")
    if not name or after:find("^%s*<%s*close") then return nil end
    head, rest = head .. spelled, after:gsub("^%s*<%s*const%s*>", "")
    declared[#declared + 1] = name
    local gap, more = rest:match("^(%s*)(,.*)")
    if more then
      head, rest = head .. gap, more
    end
  until not more
  for _, name in ipairs(declared) do
    names[#names + 1] = name
  end
  return head .. (rest:find("^%s*=") and "" or " = nil") .. rest
end

---Turns the declarations of the outermost block into assignments. A "local" is in that block
---if the text before it compiles. If it also compiles with a stray ")", it ends in a comment.
---@param text string
---@return string text, string[] names
local function without_locals(text)
  local names, at = {}, 0 ---@type string[], integer?
  while true do
    at = text:find("%f[%w_]local%f[^%w_]", at + 1)
    if not at then return text, names end
    local before = text:sub(1, at - 1)
    local assignment = core.load(before)
      and not core.load(before .. ")")
      and as_assignment(text:sub(at + #"local"), names)
    if assignment then text = before .. "     " .. assignment end
  end
end

---Compiles the first of some texts that will, as the next entry.
---@param ... string
---@return function? chunk, string? problem
local function load_first(...)
  local name = ("=prompt[%d]"):format(count + 1)
  local chunk, problem
  for _, text in ipairs { ... } do
    chunk, problem = core.load(text, name, entry.scope)
    texts[name] = chunk and text:find("function", 1, true) and text or nil
    if chunk then break end
  end
  return chunk, problem
end

---@param typed string
---@return function? chunk, string? problem
local function compile(typed)
  local values = typed:gsub("^=", "")
  local is_expression, as_expression = load_first("return " .. values)
  if is_expression then
    -- After "return", a call would be a tail call and lose its line. The ")" stays on the
    -- last line, which Lua blames for an index, unless a comment or a ";" is in its way.
    local call = "_show(" .. values:gsub("%s+$", "")
    return load_first(call .. ")", call .. "\n)", "return " .. values)
  end
  local statements = " " .. typed -- The space keeps Lua from taking it for bytecode.
  local is_statement, problem = load_first(statements)
  if is_statement then
    local text, names = without_locals(statements)
    for _, name in ipairs(names) do -- `local x = x` reads the x from before.
      if not is_local[name] then rawset(entry.scope, name, rawget(_G, name)) end
      is_local[name] = true
    end
    return load_first(text, statements)
  end
  local both = ("%s\n%s\n"):format(as_expression, problem)
  return nil, not both:find("<eof>'?\n") and problem or nil
end

---Gives a chunk, which passes the values of an expression to `entry.scope._show`. It gives
---nothing at all if more lines could finish the entry.
---@param typed string
---@return function? chunk, string? problem
function entry.compile(typed)
  local chunk, problem = compile(typed)
  if chunk or problem then count = count + 1 end
  return chunk, problem
end

return entry
