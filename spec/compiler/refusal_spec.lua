-- What the kernel language lacks is refused, with the place and with advice.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local T = {}

local function compile(source, options)
  local a = cg.zeros(4)
  cg.kernel(source, options)
    :over(4, { block = 4 })(a, cg.zeros({ 4, 4 }, "i32"), 2)
end

-- An @ marks where the caret must stand. The kernel has a vector of f32, a
-- matrix of i32 and a plain number.
-- stylua: ignore
local CASES = {
  { "a[1] = @= 2", "expected an expression, found '='" },
  { "a[1] = @'oops", "this string has no end" },
  { "a[1] = @0x", "this is no number" },
  { "a[1] = @1ULL", "this is no number" },
  { "a[1] = @wat", "'wat' is unknown; declare it as a local, or give it in {env" },
  { "@total = 1", "outside the kernel, which cannot assign to it" },
  { "local x <const> = 1 @x = 2", "is <const>" },
  { "local @x <close> = nil", "only plain and <const> locals" },
  { "a[1] = math.@random()", "use cg.rng(seed, id), or pass an array of random numbers" },
  { "local z = cg.@zeros(3)", "a kernel has no cg.zeros; do that outside the kernel" },
  { "table.@insert({}, 1)", "a kernel has no table.insert" },
  { "a:@fill(1)", "only the methods a:get and a:set" },
  { "local f = @...", "outside a function that takes it" },
  { "@break", "outside a loop" },
  { "::top:: @goto top", "to go back, write a loop" },
  { "goto on local x = 1 ::on:: a[1] = @x", "skips the declaration of 'x'" },
  { "for _ in @pairs(a) do end", "only iterator is ipairs" },
  { "for _ in @a do end", "only iterator is ipairs" },
  { "for _ = 1, 2, @0 do end", "step of 'for' is zero" },
  { "@return 1", "store it in an array" },
  { "local s = n > 1 @and 'x' or 'y'", "cannot hold a string" },
  { "a@[1] = 'x'", "a string is no value in a kernel" },
  { "print('n' @.. n)", "give print its values one by one" },
  { "@assert(n > 0, n)", "must be a constant string" },
  { "local function f(k) return k > 1 and @f(k - 1) or 1 end f(n)",
    "recursive, and constants do not end that within 64 levels; use a loop" },
  { "local function make() @return function() return n end end make()", "closure cannot leave" },
  { "local t = @{ function() end }", "cannot hold a function" },
  { "@local f = math.sin if n > 1 then f = math.cos end", "cannot hold a function" },
  { "local t = {} for i = 1, 2 do t@[i] = 2 end",
    "cannot grow in a loop or a branch or once it is stored, so give it every item at "
      .. "once, or make it with cg.table" },
  { "local t = { 1 } if n > 1 then t@[#t + 1] = 2 end", "cannot grow" },
  { "local t = { x = 1 } local list = { t } t.@y = 2", "no field 'y' to set" },
  { "local t = {} if n > 1 then goto on end t.@y = 2 ::on::", "no field 'y' to set" },
  { "local t = {} t.@self = t", "no field 'self' to set" },
  { "local t = {} if n > 1 then @setmetatable(t, {}) end", "only on a new table" },
  { "@setmetatable({}, { k = n })", "must be known when compiling" },
  { "@setmetatable(a, {})", "setmetatable takes a table, got an f32 array" },
  { "@setmetatable({}, 1)", "must be a table or nil, got an integer" },
  { "@setmetatable(setmetatable({}, { __metatable = 'mine' }), nil)", "protected metatable" },
  { "local t = setmetatable({}, {}) @+ 1", "'+' needs __add in the metatable of" },
  { "local t = setmetatable({}, { __lt = math.max }) @>= 1", "'>=' needs __le" },
  { "local s, t = {}, {} if @rawequal(s, t) then end",
    "cannot tell whether two tables are the same" },
  { "for _ in @ipairs(setmetatable({}, { __len = type })) do end", "no table with __len" },
  { "local t = { 1 } t:@sum()", "a table {1 items} has no method 'sum'" },
  { "n:@abs()", "has no method 'abs'" },
  { "local t = { 1 } t@[1] = nil", "cannot shrink" },
  { "local t = { [@1] = 2 }", "keys are names" },
  { "local t = @{ 1, true }", "would be both an integer and a boolean" },
  { "local t = cg.@table(n, 0)", "takes a constant shape" },
  { "local t = cg.@table({ 100, 100 }, 0)", "of 1 to 1024 items" },
  { "local t = { 1 } for _ = 1, n do local old = @t t = { 2 } old[1] = 3 end",
    "both changed in place and replaced" },
  { "local t = { { x = 1 }, { x = 2 } } t@[n].x = 3", "only if it is a plain list" },
  { "local x if n > 1 then x = 1 end a[1] = @x", "'x' may be nil here; give it a value" },
  { "local x for i = 1, n do if @x then a[1] = x end x = i end", "'x' may be nil here" },
  { "local x = 1 @for _ = 1, n do cg.fence() a[1] = x x = nil end",
    "may be nil on this loop's next trip" },
  { "local x = 1 @x = a", "would be both an integer and an f32 array" },
  { "a[1] = n > 1 @and 2", "as in c and x or y" },
  { "local function f() if n > 1 then @return 1 end end a[1] = f()",
    "return as many on every path" },
  { "a[1] = m[1] @+ 1", "got an i32 array of rank 1; index it on every axis" },
  { "a[1] = a[1]@[2]", "is there an index too many?" },
  { "m@[1] = 0", "a whole row takes a list such as {x, y, z}, got" },
  { "m@[1] = m", "a row of rank 1 cannot take an i32 array of rank 2" },
  { "a[1] = table.@unpack(m)", "only a row of 1 to 4 elements" },
  { "m@[1] = { x = 1 }", "the fields of this table are named (x)" },
  { "a@[1] = n > 1", "write c and 1 or 0" },
  { "a@[1.5] = 1", "an index must be a whole number, got 1.5" },
  { "m[1]@[1] = 0.5", "an element of i32 must be a whole number" },
  { "a[1] = a.@length", "it has shape, strides" },
  { "if a @== m then end", "must be a number" },
  { "@n()", "cannot be called" },
  { "local i, j = cg.@index()", "which has 1, but 2 are taken here" },
  { "a[1] = math.@sin(1, 2)", "math.sin takes 1 argument, got 2" },
  { "local s = cg.@shared(cg.block_dim.x)", "when cg.kernel is given the block" },
  { "local s = cg.@shared(4, 'float')", "takes a constant dtype" },
  { "local s = cg.@shared(1e9)", "no device has 4000000000 bytes" },
  { "cg.@atomic_add(m, 1, 1)", "each of the array's 2 axes, and then 1 more; got 2" },
  { "local t = cg.@table(3, { 0, 0 })", "every item would be the same table" },
  { "local s = { 2 } s[1] = 4 local t = cg.@table(s, 0)", "takes a constant shape" },
  { "a[1] = table.@unpack({ 1, 2 }, 1, 3)", "constant positions within its table" },
  { "cg.@atomic_add(a[1], 1)", "takes an array and then its indices" },
  { "cg.@atomic_add(cg.shared(1, 'u8'), 1, 1)", "needs elements of 32 or 64 bits" },
  { "cg.@load_vector(a, 1, 3)", "a constant power of two of elements, at most 4" },
  { "a[1] = cg.@bitcast(a[1], 'u64')", "has 4 bytes, unlike u64" },
  { "cg.@ballot(1)", "takes a boolean" },
}

function T.test_each_refusal_has_its_place()
  for _, case in ipairs(CASES) do
    local body = case[1]:gsub("@", "")
    local message =
      support.raises(case[2], compile, "function(a, m, n)\n" .. body .. "\nend")
    local caret = (" "):rep(case[1]:find("@") - 1) .. "^"
    lu.assertStrContains(message, "[string]:2: ")
    lu.assertEquals(
      message:match("\n.*"),
      ("\n    2 | %s\n      | %s"):format(body, caret)
    )
  end
end

function T.test_a_source_must_be_a_function()
  for _, source in ipairs { "", "a[1] = 2", "return 1", "local x = 1" } do
    support.raises("must end with its function", cg.kernel, source)
  end
  for source, words in pairs {
    ["function(a)"] = "expected 'end', found the end of the text",
    ["function(a) end x()"] = "expected the end of the text, found 'x'",
  } do
    support.raises(words, cg.kernel, source)
  end
end

function T.test_what_free_names_cannot_hold()
  local cycle, long = {}, cg.zeros(2000):totable()
  cycle.self = cycle
  local function recursive(n)
    return n > 0 and recursive(n - 1) or 0
  end
  for words, value in pairs {
    ["pass an array as an argument"] = cg.zeros(1),
    ["is no Lua function"] = os.time,
    ["is not a small table"] = cycle,
    ["pass it as an array"] = long,
    ["that __metatable hides"] = setmetatable({}, { __metatable = {} }),
    ["its keys must all be names"] = setmetatable({}, { 1 }),
    ["in order or named"] = { [5] = 1 },
  } do
    support.raises(
      words,
      cg.kernel,
      "function(a) a[1] = x end",
      { env = { x = value } }
    )
  end
  local function refuses(words, body, env)
    support.raises(
      words,
      compile,
      "function(a, m, n) " .. body .. " end",
      { env = env }
    )
  end
  refuses("this call is recursive", "a[1] = f(n)", { f = recursive })
  refuses("is a copy of the script's table", "t[1] = 2", { t = { 1 } })
end

function T.test_limits_are_refused()
  support.raises(
    "nested more than 200 deep",
    cg.kernel,
    "function() return " .. ("("):rep(300)
  )
  local helpers = { "local function f0(x) return x * x + 1 end" }
  for i = 1, 40 do
    helpers[i + 1] = ("local function f%d(x) return f%d(f%d(x)) end"):format(
      i,
      i - 1,
      i - 1
    )
  end
  local source = table.concat(helpers, "\n")
    .. " function(a, m, n) a[1] = f40(n) end"
  support.raises("passes the limit of 100000 operations", compile, source)
end

return T
