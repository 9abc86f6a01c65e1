-- examples/gpt2.lua beside PyTorch, with made-up weights of the size of GPT-2 small. Both
-- load one file, fill the model's whole context, and must choose the same tokens.
local made_up = dofile "spec/support/gpt2.lua"
local measure = require "measure"

local unpack = table.unpack or unpack
local SMALL = { layers = 12, width = 768, context = 1024, vocabulary = 50257 }
local ROUNDS = 3
local GIVEN = 256 -- The prompt has so many tokens, which are not timed.
local COMPARED = GIVEN + 100 -- Sooner or later a near tie would part the two texts.

measure.row("GPT-2 small, tokens/s", function()
  local folder, tokens = measure.build .. "/gpt2", {}
  measure.output("mkdir -p " .. folder)
  made_up(folder, SMALL)
  local function generate()
    local command = "%sexamples/gpt2.lua %s %s %d"
    local text = measure.output(
      command:format(
        measure.lua,
        folder,
        ("text"):rep(GIVEN / 4),
        SMALL.context - GIVEN
      )
    )
    tokens = {}
    for token in text:match("\ntokens: ([%d ]+)"):gmatch("%d+") do
      tokens[#tokens + 1] = token
    end
    return 1e6 / tonumber(text:match("(%S+) us for each new token"))
  end
  local row = measure.in_turn(ROUNDS, { ours = generate })
  local first = table.concat({ unpack(tokens, 1, COMPARED) }, " ")
  for _, way in ipairs { "graphs", "compiled", "tuned" } do
    local command = ("gpt2.py %s %s %d %d %s"):format(
      folder,
      way,
      SMALL.context,
      GIVEN,
      first
    )
    local seconds = measure.figures("torch", command)[way]
    if seconds then row.torch = math.max(row.torch or 0, 1 / seconds) end
  end
  os.remove(folder .. "/model.safetensors")
  row.against, row.least, row.of = row.torch, 1.3, "PyTorch's best"
  return row
end)
