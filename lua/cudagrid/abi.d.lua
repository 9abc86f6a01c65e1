---@meta cudagrid.abi
-- The dtypes, limits and offsets that Lua shares with C. src/abi.c prints this
-- module from the C headers, which explain each CG_ constant and each struct.

---@class cudagrid.abi
---@field dtypes table<string, { size: integer, kind: "bool"|"i"|"u"|"f"|"c", fraction: integer }>
---@field holes table<string, string> The characters that stand for values in a failure's message.
---@field place table<string, integer> The offsets of the fields of cg_Place, in bytes.
---@field slot table<string, integer> The offsets in cg_FailureSlot.
---@field claim table<string, integer> The offsets in cg_Claim.
---@field ring table<string, integer> The offsets in cg_Ring.
---@field [string] integer A constant, such as MAX_RANK for CG_MAX_RANK.
local abi = {}

return abi
