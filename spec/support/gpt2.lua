-- Saves a made-up GPT-2 in a folder, with the files and the names of the published one,
-- and gives its weights. The suite and the benchmark both use it.
local cg = require "cudagrid"

local BYTES = 256

---@param folder string
---@param size { layers: integer, width: integer, context: integer, vocabulary: integer, merges: string[]? }
return function(folder, size)
  local width, weights = size.width, {}
  local function norm(name)
    weights[name .. ".weight"] = cg.normal(width, { mean = 1, std = 0.1 })
    weights[name .. ".bias"] = cg.normal(width, { std = 0.1 })
  end
  local function linear(name, inputs, outputs)
    local spread = { std = 1.5 / math.sqrt(inputs) }
    weights[name .. ".weight"] = cg.normal({ inputs, outputs }, spread)
    weights[name .. ".bias"] = cg.normal(outputs, { std = 0.1 })
  end
  cg.seed(2)
  -- With larger embeddings of tokens, the model would only repeat its last token.
  weights["wte.weight"] = cg.normal({ size.vocabulary, width }, { std = 0.2 })
  weights["wpe.weight"] = cg.normal { size.context, width }
  for i = 0, size.layers - 1 do
    norm(("h.%d.ln_1"):format(i))
    linear(("h.%d.attn.c_attn"):format(i), width, 3 * width)
    linear(("h.%d.attn.c_proj"):format(i), width, width)
    norm(("h.%d.ln_2"):format(i))
    linear(("h.%d.mlp.c_fc"):format(i), width, 4 * width)
    linear(("h.%d.mlp.c_proj"):format(i), 4 * width, width)
  end
  norm "ln_f"
  cg.save_arrays(folder .. "/model.safetensors", weights)

  local file = assert(io.open(folder .. "/merges.txt", "w"))
  file:write "#version: 0.2\n"
  for i = 1, size.vocabulary - BYTES - 1 do
    file:write(size.merges and size.merges[i] or "~ ~", "\n")
  end
  file:close()
  return weights
end
