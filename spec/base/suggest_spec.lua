-- A mistyped name suggests the right one, and a probe still gives nil.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local suggest = dofile("lua/cudagrid/base/suggest.lua")
local field = support.get
local T = {}

-- The call must raise with that hint, or with none.
local function means(name, f, ...)
  local message = support.raises("", f, ...)
  lu.assertEquals(message:match("; did you mean '(.-)'%?"), name, message)
end

function T.test_the_nearest_name()
  local names = { "zeros", "ones", "sum", "sin", "thread_idx", "x", "range" }
  for typed, meant in pairs {
    zeroes = "zeros",
    zreos = "zeros",
    ZEROS = "zeros",
    one = "ones",
    threadIdx = "thread_idx",
    sun = "sin", -- of two, the first in the alphabet
    X = "x",
    sum = "sum",
    arange = "range",
    cat = false, -- as "concat" is not among them
    y = false,
    solve = false,
    [""] = false,
  } do
    lu.assertEquals(suggest(typed, names) or false, meant, typed)
  end
  lu.assertNil(suggest("zeros", {}))
  lu.assertEquals(suggest("dim", { "dims", "rank" }), "rank")
end

-- A hook counts Lua's instructions, of which a loop over the name would take millions.
function T.test_a_long_name_is_answered_at_once()
  local long, a, steps = ("a"):rep(2 ^ 24), cg.zeros(1), 0
  debug.sethook(function()
    steps = steps + 1000
  end, "", 1000)
  local nearest = suggest(long, { long .. "b" })
  pcall(field, a, long)
  pcall(cg.zeros, 1, long)
  debug.sethook()
  lu.assertTrue(steps < 2 ^ 20, steps)
  lu.assertNil(nearest)
  means(nil, field, a, long)
  means(nil, cg.zeros, 1, long)
  lu.assertNil(cg[long])
end

function T.test_members_of_objects()
  local a = cg.zeros(2)
  means("shape", field, a, "shap")
  means("transpose", field, a, "T")
  means("totable", field, a, "tolist")
  means("cg.sqrt", field, a, "sqrt")
  means("sync", field, cg.stream(), "synchronize")
  means("limits", field, a.device, "limit")
  means(nil, field, a, "unheard_of")
  means(nil, field, a.device, 1)
  lu.assertNil(cg.grid(4).shap)
end

function T.test_options_and_dtypes()
  local a, plan = cg.zeros(2), cg.grid(4)
  means("keepdims", a.sum, a, { keepdim = true })
  means("axis", a.sum, a, { dim = 1 })
  means("block", cg.grid, 4, { blocks = 1 })
  means(nil, cg.grid, 4, { 1 })
  means("f32", cg.zeros, 1, "float32")
  means("i64", a.astype, a, { dtype = "long" })
  means(nil, cg.zeros, 1, 2)
  means("morton", plan.order, plan, "mortn", 1)
end

function T.test_names_in_a_module()
  local module = cg.load_string(
    support.header
      .. ".global .u32 counter;\n"
      .. support.entry("scale", "", "")
      .. support.entry("_ZN4rows5totalIfEEvv", "", "")
  )
  means("scale", module.kernel, module, "scael")
  means("total", module.kernel, module, "totl")
  means("rows::total<float>", module.kernel, module, "row::total<float>")
  means(nil, module.kernel, module, "scale", "f32")
  means("counter", module.global, module, "countr")
  means(nil, module.global, module, "scael")
end

function T.test_names_in_a_kernel()
  local a = cg.zeros(1)
  local function compile(body)
    cg.kernel(("function(a) %s end"):format(body), { env = { length = 1 } })
      :over(1, { block = 1 })(a)
  end
  for body, meant in pairs {
    ["cg.indx()"] = "index",
    ["cg.syncthreads()"] = "barrier",
    ["math.sqr(2)"] = "sqrt",
    ["math.rsqrt(2)"] = "cg.rsqrt",
    ["a[1] = math.PI"] = "pi",
    ["a[1] = cg.thread_idx.X"] = "x",
    ["sqrt(2)"] = "math.sqrt",
    ["a[1] = threadIdx.x"] = "cg.thread_idx",
    ["pritn(1)"] = "print",
    ["local total = 1 do a[1] = totl end"] = "total",
    ["do local total = 1 end a[1] = totl"] = false,
    ["a[1] = lenght"] = "length",
    ["a:sett(1, 1)"] = "set",
    ["cg.shared(4, 'float32')"] = "f32",
    ["cg.range(1, 2)"] = false, -- which is no mistake outside a kernel
  } do
    means(meant or nil, compile, body)
  end
  support.raises("write math.pi", compile, "a[1] = cg.pi")
  support.raises("it has x, y and z", compile, "a[1] = cg.block_idx.w")
  local factor = math.random()
  means("factor", cg.kernel, function(b)
    b[1] = factor * factr -- luacheck: ignore 113
  end)
end

function T.test_a_dot_for_a_colon_and_back()
  local a = cg.zeros(2)
  for _, name in ipairs { "sum", "argmax", "sort", "histogram", "resized" } do
    support.raises("write ':' before a method", a[name])
    support.raises("write ':' before a method", a[name], 1)
  end
  support.raises("write '.' after it", cg.zeros, cg, 3)
  support.raises("write '.' after it", cg.load, cg, "ptx/vector.ptx")
  local own = cg.elementwise "local function sum(x) return x end return sum"
  support.raises("upload it with cg.array", own, { 1 }, a)
end

function T.test_in_a_script_what_cg_lacks_is_nil_and_nothing_is_said()
  local output = support.child [[
    assert(cg.zeroes == nil and cg[1] == nil and cg[0 / 0] == nil)
    assert(cg.grid(1).locat == nil)
    cg.zeroes = cg.zeroes or cg.ones
    assert(cg.zeroes == cg.ones)
  ]]
  lu.assertEquals(output, "")
end

function T.test_a_prompt_gets_the_hint_on_stderr_every_time()
  local code = "cg = require 'cudagrid'; print(cg.zeroes, cg.unheard_of, cg[1], "
    .. "cg.zeroes, cg.summ, cg.shape, cg.grid(1).locat)"
  local command = shell.inline(code)
  lu.assertEquals(
    shell.run(command .. " 2>/dev/null"),
    ("nil\t"):rep(6) .. "nil\n"
  )
  lu.assertEquals(
    shell.run(command .. " >/dev/null"),
    [[
cudagrid: there is no 'zeroes'; did you mean 'zeros'?
cudagrid: there is no 'zeroes'; did you mean 'zeros'?
cudagrid: there is no 'summ'; did you mean 'a:sum'?
cudagrid: there is no 'shape'; did you mean 'a.shape'?
cudagrid: there is no 'locat'; did you mean 'locate'?
]]
  )
end

return T
