-- The compiler's stages, each alone and with no device.
local lu = require "luaunit"
local share = require "support.share"
local shell = require "support.shell"

local path = package.path
package.path = "lua/?.lua;" .. path
local Builder = require "cudagrid.compiler.ir.init"
local compiler = require "cudagrid.compiler.init"
local emit = require "cudagrid.compiler.emit.init"
local lex = require "cudagrid.compiler.lexer"
local lower = require "cudagrid.compiler.lower.init"
local number = require "cudagrid.compiler.number"
local parse = require "cudagrid.compiler.parser"
local new_captor = require "cudagrid.compiler.resolver"
local schedule = require "cudagrid.compiler.schedule"
local type_kernel = require "cudagrid.compiler.typer.init"
require "cudagrid.compiler.cover" -- The compiler asks for these only later.
require "cudagrid.compiler.index"
require "cudagrid.compiler.overlap"
require "cudagrid.compiler.widen"
package.path = path

local T = {}
local HOST = {
  cg = {},
  scalar = function() end,
  is_c = function(f)
    return debug.getinfo(f, "S").what ~= "Lua"
  end,
}
local VECTOR = {
  form = "array",
  dtype = "f32",
  rank = 1,
  unit = true,
  alignment = 16,
  width = 0,
}
local PLAIN = { form = "number", dtype = "f64" }

local function fields(list, key)
  local values = {}
  for _, item in ipairs(list) do
    values[#values + 1] = item[key]
  end
  return table.concat(values, " ")
end

function T.test_lexer()
  local tokens = lex(
    "t",
    "a//=b...0x1p-2 1e+5 --[=[\n]]]=] ~= [[\nx]] '\\65\\x42\\u{20AC}\\z  \\\n'"
  )
  lu.assertEquals(
    fields(tokens, "kind"),
    "name // = name ... number number ~= string string eof"
  )
  lu.assertEquals(fields(tokens, "value"), "x AB\226\130\172\n")
  lu.assertEquals(fields(tokens, "line"), "1 1 1 1 1 1 1 2 2 3 4")
  lu.assertEquals(fields(lex("t", "a\r\n\r\nb\rc\n\rd"), "line"), "1 3 4 5 5")
end

function T.test_numbers()
  for text, want in pairs {
    ["0xffffffffffffffff"] = { integer = true, value = -1 },
    ["9007199254740993"] = { integer = true, wide = "0x0020000000000001" },
    ["9223372036854775808"] = { integer = false, value = 2 ^ 63 },
  } do
    lu.assertEquals(number.read(text), want, text)
  end
  lu.assertEquals(
    { number.read("0x.8p1").value, number.read("5.").value },
    { 1, 5 }
  )
  lu.assertEquals(number.fold("&", -2, 2 ^ 40 + 7, true), 2 ^ 40 + 6)
  lu.assertEquals(number.fold("//", -7, 2, true), -4)
  lu.assertNil(number.fold("*", 2 ^ 30, 2 ^ 30, true))
  for literal, x in pairs {
    ["0f3DCCCCCD"] = 0.1,
    ["0f4B800000"] = 2 ^ 24 + 1,
    ["0f4B800002"] = 2 ^ 24 + 3,
    ["0f00000001"] = 1e-45,
    ["0f00800000"] = 2 ^ -126 - 2 ^ -151,
    ["0f7F800000"] = 2 ^ 128 - 2 ^ 102,
    ["0f80000000"] = -1e-60,
    ["0d3FB999999999999A"] = 0.1,
    ["0d0000000000000001"] = 5e-324,
    ["0dFFF0000000000000"] = -math.huge,
  } do
    lu.assertEquals(
      number.literal(x, literal:find("f") and "f32" or "f64"),
      literal
    )
  end
end

function T.test_parser_priorities()
  local function show(node)
    if not node.operator then return node.at.text end
    return ("(%s%s%s)"):format(
      node.left and show(node.left) or "",
      node.operator,
      show(node.right or node.value)
    )
  end
  local node =
    parse(lex("t", "return -a^b^c*d+e..f..g<<h&i~j|k<l"))[1].values[1]
  lu.assertEquals(
    show(node),
    "(((((((((-(a^(b^c)))*d)+e)..(f..g))<<h)&i)~j)|k)<l)"
  )
end

function T.test_parser_reads_every_dialect()
  local block = parse(
    lex(
      "t",
      "goto = global + 1ULL; global <const> *; global function f(...t) end local <const> a, b"
    )
  )
  lu.assertEquals(fields(block, "op"), "assign global global local")
  local count = 0
  for file in
    shell.run("find lua spec bench examples -name '*.lua'"):gmatch("%S+")
  do
    count = count + #select(2, parse(lex(file, shell.read(file))))
  end
  lu.assertTrue(count > 1000)
end

function T.test_resolver()
  local captor = new_captor({ N = 3 }, HOST)
  local kernel, named =
    captor:kernel "function(a) local x, a = a, N  x = cg.thread_idx.y end",
    captor.mentioned
  local declaration, assignment = kernel.body[1], kernel.body[2]
  lu.assertIs(declaration.values[1].decl, kernel.params[1])
  lu.assertIs(assignment.targets[1].decl, declaration.decls[1])
  lu.assertEquals(
    { declaration.decls[1].reassigned, declaration.decls[2].reassigned },
    { true }
  )
  lu.assertEquals(declaration.values[2].value, 3)
  lu.assertEquals(named, { ["cg.thread_idx.y"] = true })
end

function T.test_typer()
  local source =
    "function(a, k, n) local s = 0 for i = 1, n do s = s + k * a[i] end a[1] = s end"
  local program =
    type_kernel(new_captor({}, HOST):kernel(source), { VECTOR, PLAIN, PLAIN })
  lu.assertEquals(
    fields(program.body, "op"),
    "argument argument argument set for get row store"
  )
  lu.assertEquals(program.body[6].type.name, "f32")
  lu.assertEquals(fields(program.body[5].body, "operator"), "* +")
  local sum = program.body[5].body[#program.body[5].body - 1]
  lu.assertEquals(fields(sum.fma_args, "op"), "convert load get")
  lu.assertEquals(program.integers, { [3] = true })
end

function T.test_builder()
  local b = Builder.new(error)
  local x, y = b:pin("load", "int", {}, 0, 100), b:pin("load", "int")
  local sum = b:mul(b:add(b:offset(x, 1), b:int(2)), b:int(4))
  lu.assertEquals({ sum.lo, sum.hi, sum.multiple }, { 12, 412, 4 })
  lu.assertIs(b.split(sum), b:mul(x, b:int(4)))
  lu.assertNil(b:less(y, b:offset(y, 1)).value) -- it may wrap
  b:branch(b:less(x, b:int(10)), function()
    lu.assertTrue(b:less(b:offset(x, 5), b:int(15)).value)
  end, function() end)
  lu.assertNil(b:less(x, b:int(10)).value)
end

local function scheduled(body)
  local definition =
    compiler.define("function(a, b) " .. body .. " end", {}, HOST)
  local signature = { VECTOR, VECTOR, small = true, axes = "x", sm = 90 }
  local unit =
    lower(type_kernel(definition.syntax, signature), signature, definition)
  local code, kept = schedule(unit.code), {}
  for _, statement in ipairs(code) do
    local op = statement.op
    kept[#kept + 1] = op == "checks" and #statement.checks
      or (op == "load" or op == "store") and op
      or nil
  end
  return table.concat(kept, " "), code, signature, definition
end

local function schedules(cases)
  for body, want in pairs(cases) do
    lu.assertEquals(scheduled(body), want, body)
  end
end

function T.test_lowering_drops_the_checks_that_it_can_decide()
  schedules {
    ["local i = cg.index() if i < #a then a[i + 1] = a[i] end"] = "load store",
    ["local i = cg.index() if i <= #a then a[i + 1] = a[i] end"] = "1 load store",
    ["for i = 1, #a do b[i] = 0 end"] = "store store store store 1 store",
  }
end

function T.test_schedule()
  schedules {
    ["local i = cg.index() a[i] = b[i] + b[i + 1]"] = "3 load load store",
    ["a[1] = 0 b[1] = a[b[2]]"] = "1 store 1 load 2 load store",
  }
end

function T.test_emission()
  local _, code, signature, definition =
    scheduled "local i = cg.index() local unused = math.exp(b[i]) a[i] = i * 3"
  local ptx, messages = emit(code, {}, signature, { axes = "x" }, definition)
  lu.assertEquals(#messages, 2)
  lu.assertStrContains(ptx, "mul.lo.s32")
  lu.assertNotStrContains(ptx, "ld.global")
end

-- Gives the accesses of a kernel that overlaps others, in order. Only `a` is steady.
local function overlapping(body)
  local source = "function(a, b) local i = cg.thread_idx.x + 1 "
    .. body
    .. " end"
  local steady = setmetatable({ steady = true }, { __index = VECTOR })
  local variant = compiler.compile(
    compiler.define(source, { unchecked = true }, HOST),
    { steady, VECTOR, small = true, overlaps = true, block = { 32, 1, 1 } }
  )
  local words = {}
  for first, second in variant.ptx:gmatch("(%l+)%.([%l_]+)") do
    words[#words + 1] = second == "global" and first
      or first == "griddepcontrol" and second == "wait" and second
      or nil
  end
  return table.concat(words, " "), variant
end

function T.test_only_steady_loads_come_before_the_wait()
  for body, want in pairs {
    ["b[i] = b[i] + a[i]"] = "ld wait ld st",
    ["b[i] = a[cg.i32(b[i])]"] = "wait ld ld st",
    ["b[i] = 1 b[i + 32] = a[i]"] = "wait st ld st",
    ["if i > #a then return end b[i] = a[i]"] = "wait ld st",
  } do
    lu.assertEquals(overlapping(body), want, body)
  end
  lu.assertEquals(overlapping "", "wait")
  local words, variant =
    overlapping "local s = 0 for k = 0, 7 do s = s + a[i + 32 * k] end b[i] = s"
  lu.assertEquals(words, ("ld "):rep(8) .. "wait st")
  lu.assertEquals(variant.early, { true })
end

-- Counts the interpreter's instructions, which unlike time do not vary.
local function work_to_compile(statement, copies)
  local lines, work = {}, 0
  for i = 1, copies do
    lines[i] = statement:gsub("N", i)
  end
  local source = "function(a, n) local s = 0 %s a[1] = s end"
  debug.sethook(function()
    work = work + 1
  end, "", 1000)
  compiler.compile(
    compiler.define(source:format(table.concat(lines, "\n")), {}, HOST),
    { VECTOR, PLAIN, small = true, axes = "x", sm = 90 }
  )
  debug.sethook()
  return work
end

function T.test_the_work_of_compiling_is_linear()
  lu.skipIf(rawget(_G, "jit"), "LuaJIT's compiled code calls no hooks")
  local statements = {
    "for j = 1, n do s = s + a[j + N] end",
    "do local k = N while k < n do k = k + 1 s = s + a[k] end end",
    "if s > N then return end s = s + (s > 1 and a[N] or 0)",
    "do local t = { s, N } if s > 1 then t[2] = a[1] end s = t[1] + t[2] end",
    "do local t = { s, N } t[n] = a[1] s = t[1] end",
  }
  for i = share.first(#statements), #statements, share.step do
    local statement = statements[i]
    local growth = work_to_compile(statement, 320)
      / work_to_compile(statement, 40)
    lu.assertTrue(growth < 8 * 1.25, statement .. " grew by " .. growth)
  end
end

return T
