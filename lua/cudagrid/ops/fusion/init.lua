-- Writes the recipe of a piece: a run of operations that a fused function has noted, and
-- that src/fuse/ has found no recipe for. These are the passes, each in its own file:
--
--   graph    reads the nodes, and says how each indexes its operands
--   place    decides which results are stored, and gives every node to a kernel
--   body     writes the function that a kernel computes, in the kernel language
--   launch   finds memory for the stored results, and hands the functions to skeletons
local Recipe = require "cudagrid.ops.recipe.init"
local abi = require "cudagrid.abi"
local formula = require "cudagrid.ops.recipe.formula"
local graph = require "cudagrid.ops.fusion.graph"
local launch = require "cudagrid.ops.fusion.launch"
local place = require "cudagrid.ops.fusion.place"

-- Placing only estimates a kernel's arguments, so it may be repeated with less room.
local SHARES = { 1, 0.7, 0.4 }

---@param recipe cudagrid.Recipe
---@param noted cudagrid.Noted[]
---@return boolean
local function fuse(recipe, noted)
  for _, share in ipairs(SHARES) do
    local nodes = graph.read(recipe, noted)
    if launch(recipe, nodes, place(nodes, share)) then
      return #recipe.steps <= abi.MAX_STEPS
        and #recipe.arrays <= abi.MAX_SOURCES - abi.FROM_NEW
    end
  end
  return false
end

---A piece that is past the limits of a recipe gets one with no steps, which serves
---for all sizes. C then cuts a shorter piece.
---@param operands cudagrid.Operands
---@param noted cudagrid.Noted[]
---@return cudagrid.Recipe
local function write_piece(operands, noted)
  local recipe = Recipe.begin("fused", operands)
  recipe.kernels, recipe.unwatched = {}, true
  for _, node in ipairs(noted) do
    recipe.unwatched = recipe.unwatched and node.rule.unwatched
    recipe.has_checks = recipe.has_checks or node.rule.may_fail
  end
  local ok, fits = pcall(fuse, recipe, noted)
  if not ok and fits ~= formula.TOO_MANY then error(fits, 0) end
  if ok and fits then return recipe end
  recipe:clear()
  recipe.terms = {}
  return recipe
end

return write_piece
