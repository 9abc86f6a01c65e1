-- The typer turns resolved syntax into a typed program, for one signature.
--
-- A slot, such as a local, has the join of all the types that it is assigned.
-- So the kernel is typed again until no slot has changed after it was read. All
-- that is done once more if a number taken for an integer turns out a float;
-- see guess.lua.
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
require "cudagrid.compiler.typer.access"
require "cudagrid.compiler.typer.expression"
require "cudagrid.compiler.typer.floats"
require "cudagrid.compiler.typer.growth"
require "cudagrid.compiler.typer.guess"
require "cudagrid.compiler.typer.locals"
require "cudagrid.compiler.typer.operator"
require "cudagrid.compiler.typer.row"
require "cudagrid.compiler.typer.statement"

---@class cudagrid.Facts What the binding knows of an argument; see src/kernel/variant.h.
---@field form "array"|"scalar"|"number"|"element" An element is typed as if it were loaded from an array.
---@field dtype string
---@field rank integer
---@field unit boolean The last stride is 1.
---@field flat? boolean The last stride is 0, as after broadcasting.
---@field turned? boolean The last stride is not 0 or 1, but the one before is 1, as in a transposed view.
---@field alignment integer Every row, or every column if it is turned, starts at a multiple of so many bytes.
---@field width integer The length of the rows, if it is at most 4 and they have no gaps; else 0.
---@field length? integer The length of the rows, if it is at most 4; else 0.
---@field bits? integer 32 or 64 for a plain number that is an integer, and else 0.
---@field large? boolean It is a plain number past 2^24.
---@field steady? boolean It is an array that nothing earlier in the graph writes.

---@class cudagrid.Signature
---@field [integer] cudagrid.Facts
---@field layout? integer Numbers the layout of the tables that were spread into these arguments.
---@field small boolean Every extent and offset is below abi.SMALL, so indices take 32 bits.
---@field sm integer The device's architecture, such as 90.
---@field warpgroups? boolean The device and its driver have wgmma.
---@field most_shared integer The bytes of shared memory that a block may have.
---@field overlaps? boolean The kernel may start before those ahead of it have ended; see overlap.lua.
---@field axes? string The CUDA axis of each axis of the launch's shape.
---@field any_launch? boolean There is no launch to go by, so the kernel chooses `axes`.
---@field block? integer[] The block's extents, if cg.kernel was given them.
---@field as_helper? boolean The function is typed for the sake of its results.

---@class cudagrid.Program
---@field body cudagrid.Node[]
---@field axes? string
---@field integers table<integer, true> The plain arguments that are integers.
---@field sizes table<integer, true> The arguments whose `bits` or `large` it relies on.
---@field lengths table<integer, true> The arguments whose `length` it relies on.
---@field results cudagrid.Node[]
---@field has_tiles? boolean

---@param facts cudagrid.Facts
---@return boolean
local function is_plain(facts)
  return facts.form == "number" and facts.dtype ~= "bool"
end

---@param position integer
---@param kernel cudagrid.Syntax
---@param integers? table<integer, true>
---@return cudagrid.Node
function Typer:argument(position, kernel, integers)
  local facts, decl = self.signature[position], kernel.params[position]
  local type = types.dtypes[facts.dtype].type
  local plain = is_plain(facts)
  if facts.form ~= "array" and types.dtypes[facts.dtype].part then
    local function part(offset)
      local node = self:emit("argument", type, kernel.at)
      node.position, node.offset = position, math.floor(offset)
      return node
    end
    local im = part(types.dtypes[facts.dtype].size / 2)
    return self:complex(kernel.at, part(0), im, position)
  end
  if facts.form == "array" then
    type = types.array(facts.dtype, facts.rank, "global")
  elseif
    facts.form == "scalar"
    and type.data == types.LONG
    and not type.unsigned
  then
    type = types.signed[type.bits][types.SCALAR]
  elseif plain then
    type = (not integers or integers[position]) and types.int or types.float
  end
  local node = self:emit("argument", type, kernel.at)
  node.position, node.name = position, decl and decl.name
  node.sources = plain and not integers and { [position] = true } or nil
  node.size, node.large = facts.bits == 32 and 2 ^ 31 or nil, facts.large
  return node
end

---@param kernel cudagrid.Syntax
---@param signature cudagrid.Signature
---@param library? fun(name: string): cudagrid.Syntax
---@param integers? table<integer, true>
---@param products? table<cudagrid.Token, true>
---@return cudagrid.Typer
local function settle(kernel, signature, library, integers, products)
  local call = { at = kernel.at, launch = not signature.as_helper }
  local memos, classes, pass = {}, {}, 0
  while true do
    pass = pass + 1
    local typer = setmetatable({
      signature = signature,
      library = library,
      axes = signature.axes,
      pass = pass,
      context = Typer.new_context(memos),
      classes = classes,
      reachable = true,
      stretch = 0,
      integers = {},
      rounded = {},
      products = products or {},
      frames = {},
      sizes = {},
      lengths = {},
      block = {},
      loop = call,
      assigned = {},
      nodes = 0,
      weight = 0,
      loops = 0,
      lookups = 0,
      meetings = 0,
    }, Typer)
    local args = {}
    for position = 1, #signature do
      args[position] = typer:argument(position, kernel, integers)
    end
    local callee = typer:value(kernel)
    local ok, result =
      pcall(typer.inline, typer, call, callee, args, call.launch and 0 or nil)
    if not ok then errors.blame(result, typer.context.site) end
    typer.returned = result
    if not typer.unsettled then return typer end
  end
end

---@param kernel cudagrid.Syntax
---@param signature cudagrid.Signature
---@param library? fun(name: string): cudagrid.Syntax Only complex values need it.
---@return cudagrid.Program
local function type_kernel(kernel, signature, library)
  local typer = settle(kernel, signature, library)
  local integers, sizes = typer.integers, typer.sizes
  local products = typer:float_products()
  local guessed_right = next(products) == nil
  for position, facts in ipairs(signature) do
    if is_plain(facts) and not integers[position] then guessed_right = false end
    -- Only where Lua has no integers does the binding tell small ones apart.
    if integers[position] and facts.bits == 32 then sizes[position] = true end
  end
  if not guessed_right then
    typer = settle(kernel, signature, library, integers, products)
  end
  if signature.any_launch then typer:choose_axes() end
  return {
    body = typer.block,
    axes = typer.axes,
    integers = integers,
    sizes = sizes,
    lengths = typer.lengths,
    results = typer.returned,
    has_tiles = typer.has_tiles,
  }
end

return type_kernel
