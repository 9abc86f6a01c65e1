-- From sm_90, the kernels of a graph start before those ahead of them have ended. Each must
-- still see all that those write, and nothing that later ones do.
local cg = require "cudagrid"
local lu = require "luaunit"
local slow = require "support.slow"
local support = require "support.common"

local T = support.suite(nil, false)
local SIDE = 32

local product = cg.fuse(function(x, w)
  return cg.matmul(x, w) + 0
end)

-- `write` must set all of a matrix to a number. It is recorded before a product.
local function is_seen(write)
  local x, w = cg.ones(SIDE), cg.zeros { SIDE, SIDE }
  local graph, before, after = cg.record(function()
    local first = product(x, w)
    write(w:reshape(-1), 3)
    return first, product(x, w)
  end)
  for old = 1, 2 do
    w:fill(old)
    graph()
    cg.verify(before, cg.full(SIDE, SIDE * old))
    cg.verify(after, cg.full(SIDE, SIDE * 3))
  end
end

function T.test_a_matrix_that_the_graph_writes_is_not_loaded_early()
  is_seen(function(w, x)
    slow.fill(w, x, 1)
  end)
end

function T.test_a_kernel_with_nothing_to_do_passes_the_wait_on()
  local idle = cg.kernel "function(a) if #a == 0 then a[cg.index()] = 0 end end"
  local other = cg.zeros(1)
  is_seen(function(w, x)
    slow.fill(w, x, 1)
    idle:over(1)(other)
    cg.kernel("function() end"):over(1)()
  end)
end

function T.test_copies_and_fills_keep_their_places()
  local spare = cg.empty(SIDE * SIDE)
  is_seen(function(w, x)
    slow.fill(spare, x, 1)
    w:copy_from(spare)
  end)
  is_seen(function(w, x)
    slow.fill(spare, 0, 1)
    w:fill(x)
  end)
end

function T.test_kernels_from_modules_keep_their_places()
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector")
  local spare, ones = cg.empty(SIDE * SIDE), cg.ones(SIDE * SIDE)
  is_seen(function(w, x)
    slow.fill(spare, x - 1, 1)
    add:over(w)(spare, ones, w, #w)
  end)
end

function T.test_a_long_chain_gives_the_bits_of_its_kernels_by_themselves()
  local count = support.on_gpu() and 200 or 3
  local w, x = cg.normal({ 256, 256 }, { std = 0.1 }), cg.normal(256)
  local layer = cg.fuse(function(v)
    return cg.tanh(cg.matmul(v, w))
  end)
  local function chain()
    local v = x
    for _ = 1, count do
      v = layer(v) * 1.5
    end
    return x:copy_from(v)
  end
  local start, graph = x:copy(), cg.record(chain)
  for _ = 1, count do
    graph()
  end
  local got = x:bytes()
  x:copy_from(start)
  for _ = 1, count do
    chain()
  end
  lu.assertEquals(got, x:bytes())
end

return T
