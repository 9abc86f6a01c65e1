-- Reads a source and the user's headers into one list of tokens. Conditions are not
-- evaluated and macros are not expanded: both stay in the text, for NVRTC.
local core = require "cudagrid.core"
local lex = require "cudagrid.kernel.cuda_c.lexer"
local library = require "cudagrid.kernel.cuda_c.library"

---@class cudagrid.CFile
---@field name string
---@field text string
---@field tokens cudagrid.CToken[]

---@class cudagrid.CMacro
---@field body cudagrid.CToken[] The tokens of all its definitions.
---@field has_params? boolean

---@class cudagrid.CUnit
---@field files cudagrid.CFile[] The source, and then the user's headers.
---@field by_name table<string, cudagrid.CFile|false>
---@field folders string[]
---@field tokens cudagrid.CToken[] Those outside directives, in the compiler's order.
---@field macros table<string, cudagrid.CMacro>
---@field includes { directive: cudagrid.CToken, header: string, file: cudagrid.CFile? }[]
---@field open integer[] The indices of the brackets that are still open.
local Unit = {}
Unit.__index = Unit

local DEEPEST_INCLUDE, NONE = 200, {}
local CLOSERS = { ["("] = ")", ["["] = "]", ["{"] = "}" }
local LOOP_PRAGMAS = { unroll = true, nounroll = true, omp = true, acc = true }

---To NVRTC a lone CR ends no line, and a byte-order mark is an error.
---@param text string
---@param name string
---@return string
function Unit.tidy(text, name)
  if text:find("^\255\254") or text:find("^\254\255") then
    core.raise(name .. " is in UTF-16; save it as UTF-8")
  elseif text:find("\0", 1, true) then
    core.raise(name .. " holds a zero byte")
  end
  return (text:gsub("^\239\187\191", ""):gsub("\r\n?", "\n"))
end

---@param path string
---@return string root It is "" for a relative path. On Windows it may be a drive, or the "//" before a server.
---@return string rest It has "/" between its parts.
local function split(path)
  if not core.on_windows then return path:match("^(/?)(.*)") end
  path = path:gsub("\\", "/")
  local root = path:match("^%a:/?") or path:match("^/?/?")
  return root, path:sub(#root + 1)
end

---@param path string
---@return string
function Unit.folder_of(path)
  local root, rest = split(path)
  local folder = root .. (rest:match("^.*/") or "")
  return folder == "" and "./" or folder
end

---Gives a file one name, however headers reach it.
---@param path string
---@return string
local function shortest(path)
  local parts, root, rest = {}, split(path)
  for part in rest:gmatch("[^/]+") do
    if part == ".." and parts[1] and parts[#parts] ~= ".." then
      parts[#parts] = nil
    elseif part ~= "." then
      parts[#parts + 1] = part
    end
  end
  return (root == "" and "./" or root) .. table.concat(parts, "/")
end

---@param spelling string With its quotes or angle brackets.
---@param from cudagrid.CFile
---@return cudagrid.CFile?
function Unit:find(spelling, from)
  local header, is_quoted = spelling:sub(2, -2), spelling:find('^"')
  if not is_quoted and library.stands_in(header) then return nil end
  local is_relative = split(header) == ""
  for i = is_quoted and 0 or 1, #self.folders do
    local folder = self.folders[i] or Unit.folder_of(from.name)
    local path = shortest(is_relative and folder .. "/" .. header or header)
    local key = core.on_windows and path:lower() or path
    if self.by_name[key] == nil then
      local text = core.read_source(path, true)
      self.by_name[key] = text and { name = path, text = Unit.tidy(text, path) }
        or false
    end
    if self.by_name[key] then return self.by_name[key] or nil end
  end
end

---@param directive cudagrid.CToken
---@param depth integer
function Unit:include(directive, depth)
  local spelling = directive.rest[2].text
  if not spelling:find('^["<].+[">]$') then return end
  local file = self:find(spelling, directive.file)
  self.includes[#self.includes + 1] =
    { directive = directive, header = spelling:sub(2, -2), file = file }
  if not file or file.tokens then return end
  if depth == DEEPEST_INCLUDE then
    core.raise(("%s is included %d deep"):format(file.name, depth))
  end
  self:add_file(file, depth + 1)
end

---@param rest cudagrid.CToken[] The tokens of a #define, after its '#'.
function Unit:define(rest)
  local name, at, params = rest[2], 3, {}
  local macro = self.macros[name.text] or { body = {} }
  self.macros[name.text] = macro
  if
    rest[3]
    and rest[3].text == "("
    and rest[3].first == name.first + #name.text
  then
    macro.has_params = true
    repeat
      params[rest[at].text], at = rest[at].is_word, at + 1
    until not rest[at] or rest[at - 1].text == ")"
  end
  for i = at, #rest do
    if not params[rest[i].text] then macro.body[#macro.body + 1] = rest[i] end
  end
end

---@param token cudagrid.CToken
function Unit:add_token(token)
  local tokens, open = self.tokens, self.open
  local opener = tokens[open[#open]]
  tokens[#tokens + 1] = token
  if CLOSERS[token.text] then
    open[#open + 1] = #tokens
  elseif opener and CLOSERS[opener.text] == token.text then
    opener.partner, open[#open] = #tokens, nil
  end
end

---@param token cudagrid.CToken
function Unit:add_rider(token)
  local carrier = self.tokens[#self.tokens]
  if not carrier then return end
  carrier.riders = carrier.riders or {}
  carrier.riders[#carrier.riders + 1] = token
end

---Follows the branches of conditions. All are read, except that of "#if 0". Where one
---leaves a bracket open or closes one, the later ones do the same over again, and so
---their tokens only ride along.
---@param branch table The innermost branch, which has the `outer` one.
---@param rest cudagrid.CToken[]
---@return table branch
function Unit:follow(branch, rest)
  local verb, outer = rest[1].text, branch.outer
  if verb == "if" or verb == "ifdef" or verb == "ifndef" then
    return {
      outer = branch,
      depth = #self.open,
      rides = branch.rides,
      is_dead = branch.is_dead or #rest == 2 and rest[2].text == "0",
    }
  elseif outer and verb:find("^el") then
    branch.is_dead = outer.is_dead
    branch.rides = branch.rides or #self.open ~= branch.depth
  end
  return verb == "endif" and outer or branch
end

---@param file cudagrid.CFile
---@param depth integer
function Unit:add_file(file, depth)
  file.tokens = lex(file)
  self.files[#self.files + 1] = file
  local branch = {}
  for _, token in ipairs(file.tokens) do
    local rest = token.rest or NONE
    if rest[1] then branch = self:follow(branch, rest) end
    local verb = not branch.is_dead and rest[2] and rest[1].text
    if verb == "include" then
      self:include(token, depth)
    elseif verb == "define" then
      self:define(rest)
    elseif verb == "pragma" and LOOP_PRAGMAS[rest[2].text] then
      self:add_rider(token)
      for _, word in ipairs(rest) do
        self:add_rider(word)
      end
    elseif not token.rest and not branch.is_dead then
      (branch.rides and self.add_rider or self.add_token)(self, token)
    end
  end
end

---@param source string
---@param name string
---@param flags string[] NVRTC's flags, whose folders and macros count too.
---@return cudagrid.CUnit
function Unit.read(source, name, flags)
  local unit = { files = {}, by_name = {}, folders = {}, tokens = {} }
  unit.macros, unit.includes, unit.open = {}, {}, {}
  setmetatable(unit, Unit)
  for i, flag in ipairs(flags) do
    if flag:find("^%s*%-[%a-]+$") then
      flag = flag .. " " .. (flags[i + 1] or "")
    end
    local folder = flag:match("^%s*%-I[= ]?(.+)")
      or flag:match("^%s*%-%-include%-path[= ](.+)")
    local macro = flag:match("^%s*%-D[= ]?(.+)")
      or flag:match("^%s*%-%-define%-macro[= ](.+)")
    if folder and not library.is_toolkit(folder) then
      unit.folders[#unit.folders + 1] = folder
    elseif macro then
      local text = "#define " .. macro:gsub("=", " ", 1)
      local rest = lex({ name = name, text = text, tokens = {} })[1].rest or {}
      if rest[2] then unit:define(rest) end
    end
  end
  unit:add_file({ name = name, text = source, tokens = {} }, 0)
  return unit
end

return Unit
