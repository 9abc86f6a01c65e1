-- Continues a text with GPT-2, from its published weights. The model is plain array code.
-- cg.fuse joins its operations into a few kernels for each layer, and cg.record makes a
-- graph of those. Each replay of the graph then chooses one more token.
local cg = require "cudagrid"

local USAGE = [[usage: gpt2.lua FOLDER [prompt] [new tokens]
The folder must hold model.safetensors and merges.txt, which you can download from
the model openai-community/gpt2 on the Hugging Face Hub]]

local function need(condition, problem)
  if condition then return condition end
  io.stderr:write(problem, "\n", USAGE, "\n")
  os.exit(1)
end

local folder, prompt = need(arg[1], "no folder"), arg[2] or "The moon is"
local count = tonumber(arg[3] or cg.device().kind == "gpu" and 60 or 3)
need(count and count >= 1 and count % 1 == 0, "no count of new tokens")
local merges = need(io.open(folder .. "/merges.txt"))
need(io.open(folder .. "/model.safetensors")):close()

-- The tokenizer. A token is a string of bytes, and is known by its place in `texts`, which is
-- its published id plus 1. Each byte is a token, and each line of merges.txt joins two into the
-- next. That file spells the 188 printable bytes as in Latin-1, and the others from 256 on.

local END = "<|endoftext|>"
local texts, spelled, joined, token_of = {}, {}, {}, {}

local function utf8_of(code)
  if code < 0x80 then return string.char(code) end
  return string.char(0xC0 + math.floor(code / 64), 0x80 + code % 64)
end

local function add_token(text, spelling)
  table.insert(texts, text)
  token_of[text], spelled[spelling] = #texts, #texts
end

for _, wanted in ipairs { true, false } do
  for byte = 0, 255 do
    local prints = byte > 32 and byte < 127 or byte > 160 and byte ~= 173
    if prints == wanted then
      add_token(
        string.char(byte),
        utf8_of(prints and byte or 256 + #texts - 188)
      )
    end
  end
end
for a, b in merges:read("*a"):gmatch("\n(%S+) (%S+)") do
  add_token(texts[spelled[a]] .. texts[spelled[b]], a .. b)
  joined[spelled[a] .. " " .. spelled[b]] = #texts
end
add_token(END, END)

-- Lua has no classes of Unicode. So these are the main ranges of spaces, digits and symbols,
-- and all else counts as a letter. That only shows if a rare symbol comes just before "'s".
local CLASSES = {
  { "\t", "85 A0 1680 2000-200A 2028-2029 202F 205F 3000" },
  { "0", "B2-B3 B9 BC-BE 660-669 2070-2089 2150-2189 2460-249B FF10-FF19" },
  { "a", "AA B5 BA 3005-3006" },
  { "!", "80-BF D7 F7 2D8-36F 2000-2BFF 3001-3030 30FB E000-F8FF FE00-FE6F" },
  { "!", "FEFF-FF20 FF3B-FF40 FF5B-FF65 FFE0-FFFF 1F000-1FFFF" },
}

-- Gives an ASCII character of the same class for each byte of a character. The later bytes
-- of a space become "\128", so that no pattern cuts it.
local function stand_in(character)
  local code = character:byte() % 2 ^ (7 - #character)
  for i = 2, #character do
    code = 64 * code + character:byte(i) % 64
  end
  for _, class in ipairs(CLASSES) do
    for first, last in class[2]:gmatch("(%x+)%-?(%x*)") do
      local high = tonumber(last ~= "" and last or first, 16)
      if tonumber(first, 16) <= code and code <= high then
        return class[1] .. class[1]:gsub("\t", "\128"):rep(#character - 1)
      end
    end
  end
  return ("a"):rep(#character)
end

-- A word is the first of these that matches. A run of spaces leaves its last to what follows.
-- stylua: ignore
local WORDS = { "^'[stmd]()", "^'[rv]e()", "^'ll()", "^ ?%a+()", "^ ?%d+()",
  "^ ?[^%s%w]+()", "^[%s\128]+()$", "^[%s\128]+()%s", "^.\128*()" }

-- Starts from a word's bytes, and joins the pair of the earliest merge until none is left.
local function add_word(tokens, word)
  local first = #tokens + 1
  for byte in word:gmatch(".") do
    table.insert(tokens, token_of[byte])
  end
  while true do
    local best, at = math.huge, nil
    for i = first, #tokens - 1 do
      local token = joined[tokens[i] .. " " .. tokens[i + 1]] or best
      if token < best then
        best, at = token, i
      end
    end
    if not at then return end
    tokens[at] = best
    table.remove(tokens, at + 1)
  end
end

local function encode(whole)
  local tokens = {}
  for text in (whole .. END):gmatch("(.-)" .. END) do
    local plain, at = text:gsub("[\192-\255][\128-\191]*", stand_in), 1
    while at <= #text do
      local after
      for _, pattern in ipairs(WORDS) do
        after = after or plain:match(pattern, at)
      end
      add_word(tokens, text:sub(at, after - 1))
      at = after
    end
    table.insert(tokens, token_of[END])
  end
  if whole ~= "" then table.remove(tokens) end -- An empty prompt begins a new text.
  return tokens
end

-- The model. A replay cannot ask Lua for anything, so the tokens and the position stay on
-- the device. Each layer keeps the keys and the values of all the positions so far.

local HEAD, w = 64, {} -- Each head of attention has so many numbers.
for name, array in pairs(cg.load_arrays(folder .. "/model.safetensors")) do
  w[name:gsub("^transformer%.", "")] = array
end
local given, embedding, context =
  encode(prompt), w["wte.weight"], #w["wpe.weight"]
local length, heads = #given + count, embedding.shape[2] / HEAD
local TOO_LONG = "%d tokens and %d new ones are more than the model's %d"
need(length <= context, TOO_LONG:format(#given, count, context))

local tokens, position = cg.zeros(length, "i64"), cg.ones({}, "i64")
tokens:narrow(1, 1, #given):copy_from(cg.array(given, "i64"))
local caches = {}
while w["h." .. #caches .. ".ln_1.weight"] do
  table.insert(caches, cg.zeros { 2, heads, length, HEAD })
end

local function linear(x, name)
  return cg.matmul(x, w[name .. ".weight"]) + w[name .. ".bias"]
end

local function layer_norm(x, name)
  local gaps = x - x:mean(1)
  local scale = cg.rsqrt((gaps * gaps):mean(1) + 1e-5)
  return gaps * scale * w[name .. ".weight"] + w[name .. ".bias"]
end

local function attention(x, name, cache)
  local new = linear(x, name .. ".c_attn"):reshape(3, heads, HEAD)
  cache:put(position, new:narrow(1, 2, 3), { axis = 3 })
  local query, keys, values = new[1]:unsqueeze(2), cache[1], cache[2]
  local scores = cg.matmul(query, keys:transpose(2, 3)) / math.sqrt(HEAD)
  local is_seen = cg.less_equal(cg.range(1, length, 1, "i64"), position)
  local shares = cg.where(is_seen, scores, -math.huge):softmax(-1)
  return linear(cg.matmul(shares, values):reshape(-1), name .. ".c_proj")
end

local function perceptron(x, name)
  local h = linear(x, name .. ".c_fc")
  local bend = cg.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h * h * h))
  return linear(0.5 * h * (1 + bend), name .. ".c_proj")
end

local step = cg.record(cg.fuse(function()
  local x = embedding[tokens[position]] + w["wpe.weight"][position]
  for i, cache in ipairs(caches) do
    local layer = "h." .. i - 1
    x = x + attention(layer_norm(x, layer .. ".ln_1"), layer .. ".attn", cache)
    x = x + perceptron(layer_norm(x, layer .. ".ln_2"), layer .. ".mlp")
  end
  local best = cg.matmul(embedding, layer_norm(x, "ln_f")):argmax(1)
  position:copy_from(position + 1)
  local known = tokens[position] -- It is 0 past the prompt.
  tokens:put(position, cg.where(cg.equal(known, 0), best, known))
end))

local start
for at = 1, length - 1 do
  if at == #given then start = cg.event() end
  step()
end
local seconds = cg.event():since(start)

local list = tokens:totable()
for _, token in ipairs(list) do
  io.write(texts[token])
end
print(("\n\ntokens: %s"):format(table.concat(list, " ")))
print(("%.1f us for each new token"):format(1e6 * seconds / count))
