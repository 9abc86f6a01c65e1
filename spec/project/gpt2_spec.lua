-- examples/gpt2.lua on a tiny made-up model, beside the same model in plain Lua.
local lu = require "luaunit"
local made_up = require "support.gpt2"
local shell = require "support.shell"
local support = require "support.common"

local T = {}
local WIDTH, HEAD, LAYERS, CONTEXT = 128, 64, 2, 24

-- merges.txt spells a space as U+0120, a line feed as U+010A, and a byte from 161 as in Latin-1.
-- Each text here is one word if the prompt is cut rightly, and must not be one otherwise.
local MERGES = {
  { "\196\160 a", " a" },
  { "b c", "bc" },
  { "a b", "ab" },
  { "' s", "'s" },
  { "a 1", "a1" },
  { "1 2", "12" },
  { "\196\160 \196\160", "  " },
  { "\196\138 \196\138", "\n\n" },
  { "\195\131 \194\169", "\195\169" },
  { "a \195\131\194\169", "a\195\169" },
  { "a \195\131", "a\195" },
}

local function with_model(f)
  shell.with_folder(function(folder)
    local lines = {}
    for i, merge in ipairs(MERGES) do
      lines[i] = merge[1]
    end
    local weights = made_up(folder, {
      layers = LAYERS,
      width = WIDTH,
      context = CONTEXT,
      vocabulary = 256 + #MERGES + 1,
      merges = lines,
    })
    f(function(prompt, count)
      local command = "%s examples/gpt2.lua %s %s %s"
      return shell.run(
        command:format(
          shell.lua(),
          shell.quote(folder),
          shell.quote(prompt),
          count
        )
      )
    end, weights)
  end)
end

local function tokens_of(output)
  local tokens = {}
  for token in assert(output:match("\ntokens: ([%d ]+)"), output):gmatch("%d+") do
    tokens[#tokens + 1] = tonumber(token)
  end
  return tokens
end

local list = support.list

local function sum(count, f)
  local total = 0
  for i = 1, count do
    total = total + f(i)
  end
  return total
end

-- Gives a function from each token in turn to the likeliest next one.
local function in_lua(weights)
  local w, history, position = {}, {}, 0
  for name, array in pairs(weights) do
    w[name] = array:totable()
  end
  local function linear(x, name)
    local matrix, bias = w[name .. ".weight"], w[name .. ".bias"]
    return list(#bias, function(j)
      return bias[j]
        + sum(#x, function(i)
          return x[i] * matrix[i][j]
        end)
    end)
  end
  local function norm(x, name)
    local mean = sum(#x, function(i)
      return x[i]
    end) / #x
    local variance = sum(#x, function(i)
      return (x[i] - mean) ^ 2
    end) / #x
    return list(#x, function(i)
      local scaled = (x[i] - mean) / math.sqrt(variance + 1e-5)
      return scaled * w[name .. ".weight"][i] + w[name .. ".bias"][i]
    end)
  end
  local function attend(past) -- Each of those has a query, a key and a value.
    local mixed = {}
    for first = 0, WIDTH - 1, HEAD do
      local shares = list(#past, function(t)
        return math.exp(sum(HEAD, function(i)
          return past[#past][first + i]
            * past[t][WIDTH + first + i]
            / math.sqrt(HEAD)
        end))
      end)
      for i = first + 1, first + HEAD do
        mixed[i] = sum(#past, function(t)
          return shares[t] * past[t][2 * WIDTH + i]
        end) / sum(#past, function(t)
          return shares[t]
        end)
      end
    end
    return mixed
  end
  local function gelu(x)
    return list(#x, function(i)
      local bent = math.sqrt(2 / math.pi) * (x[i] + 0.044715 * x[i] ^ 3)
      return x[i] / (1 + math.exp(-2 * bent))
    end)
  end
  local function add(x, y)
    return list(#x, function(i)
      return x[i] + y[i]
    end)
  end
  return function(token)
    position = position + 1
    local x = add(w["wte.weight"][token], w["wpe.weight"][position])
    for layer = 0, LAYERS - 1 do
      local h, past = "h." .. layer, history[layer] or {}
      history[layer], past[position] =
        past, linear(norm(x, h .. ".ln_1"), h .. ".attn.c_attn")
      x = add(x, linear(attend(past), h .. ".attn.c_proj"))
      local hidden = gelu(linear(norm(x, h .. ".ln_2"), h .. ".mlp.c_fc"))
      x = add(x, linear(hidden, h .. ".mlp.c_proj"))
    end
    x = norm(x, "ln_f")
    local best, most = nil, -math.huge
    for candidate, row in ipairs(w["wte.weight"]) do
      local score = sum(WIDTH, function(i)
        return row[i] * x[i]
      end)
      if score > most then
        best, most = candidate, score
      end
    end
    return best
  end
end

function T.test_it_chooses_the_tokens_that_plain_lua_does()
  with_model(function(run, weights)
    local want, next_after = { 40, 73, 1 }, in_lua(weights) -- These are "Hi!".
    for i = 1, CONTEXT - 1 do
      local best = next_after(want[i])
      want[i + 1] = want[i + 1] or best
    end
    local output = run("Hi!", CONTEXT - 3)
    lu.assertStrContains(output, "Hi!")
    lu.assertEquals(tokens_of(output), want)
  end)
end

function T.test_the_prompt_is_cut_into_words_before_it_is_merged()
  shell.needs_unix "arguments in UTF-8 for lua.exe"
  local token = { [" "] = 221, ["\n"] = 199, ["\195"] = 128, ["\151"] = 246 }
  for byte = 33, 126 do
    token[string.char(byte)] = byte - 32
  end
  for i, merge in ipairs(MERGES) do
    token[merge[2]] = 256 + i
  end
  token["<|endoftext|>"] = 256 + #MERGES + 1
  -- stylua: ignore
  local parts = { "a", "bc", "'s", "  ", " a", "12", "!", "'", "s", "\n", "\n", "a\195\169",
    "<|endoftext|>", "a", "\195", "\151", "\n\n" }
  with_model(function(run)
    local got = tokens_of(run(table.concat(parts), 1))
    table.remove(got)
    lu.assertEquals(
      got,
      list(#parts, function(i)
        return token[parts[i]]
      end)
    )
  end)
end

function T.test_bad_arguments_are_explained()
  local example = shell.lua() .. " examples/gpt2.lua "
  for _, arguments in ipairs { "", "no/such/folder" } do
    lu.assertStrContains(
      shell.run(example .. arguments),
      "openai-community/gpt2"
    )
  end
  with_model(function(run)
    for _, count in ipairs { "many", -1, 1.5 } do
      lu.assertStrContains(run("a", count), "usage: gpt2")
    end
    lu.assertStrContains(run("a", CONTEXT), "more than the model's 24")
  end)
end

return T
