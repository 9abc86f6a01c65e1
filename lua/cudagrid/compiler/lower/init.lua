-- Lowering turns a typed program into the straight code with jumps of ir/. A
-- pass that learns something too late to use raises Lowering.AGAIN, and starts over.
local Builder = require "cudagrid.compiler.ir.init"
local errors = require "cudagrid.compiler.errors"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"
require "cudagrid.compiler.lower.array"
require "cudagrid.compiler.lower.compare"
require "cudagrid.compiler.lower.convert"
require "cudagrid.compiler.lower.count"
require "cudagrid.compiler.lower.fast"
require "cudagrid.compiler.lower.loop"
require "cudagrid.compiler.lower.merge"
require "cudagrid.compiler.lower.operator"
require "cudagrid.compiler.lower.table"
require "cudagrid.compiler.lower.thread"
require "cudagrid.compiler.lower.twin"
require "cudagrid.compiler.lower.vector"

---@class cudagrid.Unit
---@field code cudagrid.Value[]
---@field memory { space: string, bytes: number, symbol: string }[]
---@field findings cudagrid.Findings

---@param low cudagrid.Lowering
local function run(low)
  local b = Builder.new(function(variable, held, combine, carried)
    return low:merge(held, low.slots[variable], combine, carried)
  end)
  local finish = b:label()
  low.b, b.at = b, low.definition.syntax.at
  low:locate()
  if not low.definition.collective then b:jump(finish, b:invert(low.inside)) end
  low.tiles = low.program.has_tiles
      and require("cudagrid.compiler.tile.init").begin(low)
    or nil
  low:block(low.program.body)
  b:bind(finish)
  if low.tiles then low.tiles:finish() end
  for slot in pairs(low.narrow) do
    if low.findings.grown[slot] then
      low.findings.guesses = low.findings.guesses + 1
      error(Lowering.AGAIN)
    end
  end
end

---@param program cudagrid.Program
---@param signature cudagrid.Signature
---@param definition cudagrid.Definition
---@return cudagrid.Unit
local function lower(program, signature, definition)
  local findings = {
    spilled = {},
    grown = {},
    guesses = 0,
    widths = {},
    alignments = {},
    early = {},
    read = {},
    written = {},
  }
  while true do
    local lowering = setmetatable({
      program = program,
      signature = signature,
      definition = definition,
      findings = findings,
      held = {},
      labels = {},
      variables = {},
      slots = {},
      instances = {},
      narrow = {},
      spills = {},
      memory = {},
      branches = 0,
    }, Lowering)
    local ok, problem = pcall(run, lowering)
    for type in pairs(lowering.spills) do
      findings.spilled[type], ok, problem = true, false, Lowering.AGAIN
    end
    if ok then
      return {
        code = lowering.b.code,
        memory = lowering.memory,
        findings = findings,
      }
    end
    if problem ~= Lowering.AGAIN then errors.blame(problem, lowering.site) end
  end
end

return lower
