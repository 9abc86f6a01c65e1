-- Writes a random program of classes, in syntax that every Lua has. It returns a
-- function(x, out, n) that reads x[1] to x[3] and sets out[1] to out[8].

-- @ stands for a random constant, and ? for a random operator.
local CLASSES = [[
local Pair = { weight = @ }
Pair.__index = Pair
local function pair(a, b) return setmetatable({ a = a, b = b }, Pair) end
local function lift(v)
  if getmetatable(v) == Pair then return v end
  return pair(v, @)
end
function Pair.__add(p, q) p, q = lift(p), lift(q) return pair(p.a ? q.a, p.b + q.b) end
function Pair.__sub(p, q) return pair(lift(p).a - lift(q).b, lift(p).b ? lift(q).a) end
function Pair.__mul(p, q) return pair(lift(p).a * 0.25, lift(q).b ? Pair.weight) end
function Pair.__div(p, q) return pair(lift(q).a / 4, lift(p).b / (1 + math.abs(lift(q).b))) end
function Pair.__unm(p) return pair(p.b, -p.a) end
function Pair.__lt(p, q) return p:size() < q:size() end
function Pair.__le(p, q) return p.a <= q.b end
function Pair.__eq(p, q) return (p.a < 0) == (q.a < 0) end
function Pair.__call(p, t, u) return p.a ? t, p.b ? (u or @) end
function Pair:size() return math.abs(self.a) + math.abs(self.b) * self.weight end
function Pair:least(other) if other < self then return other end return self end

local Tally = {}
Tally.__index = Tally
function Tally.new(start)
  local self = setmetatable({}, Tally)
  self.sum, self.count = start, 0
  return self
end
function Tally:worth(v) return v ? @ end
function Tally:add(v)
  self.sum, self.count = self.sum / 2 + self:worth(v), self.count + 1
  return self.sum
end

local Peak = setmetatable({}, { __index = Tally })
Peak.__index = Peak
function Peak.new(start)
  local self = Tally.new(start)
  self.most = start
  return setmetatable(self, Peak)
end
function Peak:worth(v)
  if v > self.most then self.most = v end
  return Tally.worth(self, v) ? self.most
end

local Gauge = {}
function Gauge.__index(g, key)
  if key == "twice" then return 2 * g.level end
end
function Gauge.__newindex(g, key, v) rawset(g, "level", key == "twice" and v / 2 or v ? @) end
local origin = pair(@, @)
]]

local KERNEL = [[
return function(x, out, n)
  local p, q = pair(x[1], x[2]), pair(x[3], 0.5)
  local list, tally, peak = { p, q, origin }, Tally.new(x[1]), Peak.new(x[2])
  local gauge = setmetatable({ level = x[3] }, Gauge)
  %s
  out[1], out[2] = p(1.5)
  out[3], out[4], out[5], out[6] = q:size(), tally.sum, peak.sum + peak.most, gauge.twice
  out[7], out[8] = tally.count, peak.count
end]]

-- P is a pair, N a number, C a condition and S a statement. The first two forms of
-- each hold no other.
-- stylua: ignore
local FORMS = {
  P = { "p", "q", "origin", "list[n - 1]", "pair(N, N)", "(P + P)", "(P - N)", "(N * P)",
    "(P / P)", "(- P)", "(P):least(P)", "(C and P or P)" },
  N = { "x[2]", "@", "(P).a", "(P):size()", "((P)(N, N))", "gauge.twice", "(0.5 * tally:add(N))",
    "(0.5 * peak:add(N))" },
  C = { "n > 2", "x[1] < 0", "P < P", "P >= P", "P == P", "P ~= P", "N < N" },
  S = { "p = q", "tally:add(0.5)", "p = P", "q = P", "p, q = P, P", "peak:add(N)",
    "gauge.twice = N", "gauge.other = N", "if C then S else S end", "for _ = 1, n do S S end",
    "for _, r in ipairs(list) do p = p + r S end", "for _ = 1, n do S if C then break end end" },
}

return function(seed)
  local state = seed * 7919 + 1
  local function pick(count)
    state = state * 16807 % 2147483647
    return state % count + 1
  end
  local function fill(text)
    return (
      text:gsub("[@?]", function(hole)
        if hole == "?" then return ({ "+", "-" })[pick(2)] end
        return ("%.3f"):format(pick(24) / 8)
      end)
    )
  end
  local function expand(symbol, depth)
    local forms = FORMS[symbol]
    return (
      forms[pick(depth > 3 and 2 or #forms)]:gsub("%u", function(inner)
        return expand(inner, depth + 1)
      end)
    )
  end
  local statements = {}
  for i = 1, 6 do
    statements[i] = expand("S", 0)
  end
  return fill(CLASSES .. KERNEL:format(table.concat(statements, "\n  ")))
end
