-- A short script of the kind that people write, which scripts.lua times from the
-- start of its process. It finds how many points make up half of all the distance.
local cg = require "cudagrid"

local x = cg.normal({ 10000, 16 }, { seed = 1 })
local z = (x - x:mean(1)) / x:std(1)
local distance = cg.sqrt((z * z):sum(2))
local running = distance:take(distance:argsort()):cumsum()
print(cg.greater(running, running:max() / 2):argmax())
