"""PyTorch embeds Lua, and passes tensors to a script and back by DLPack, with no copy.

usage: torch_host.py CUDAGRID_SO, the path of a cudagrid.so built for Lua 5.4
"""
import ctypes as C
import sys

import torch

SCRIPT = b"""
local cg = require "cudagrid"
local double = cg.kernel "function(m) local i, j = cg.index(); m[i][j] = 2 * m[i][j] end"
return function(m)
  double:over(m)(m)  -- This writes the tensor's own memory.
  cg.use(cg.stream())
  return m:sum(2), m -- The sums are a new array, made on another stream.
end
"""

lua = C.CDLL("liblua5.4.so.0", C.RTLD_GLOBAL)
cg = C.CDLL(sys.argv[1])
python = C.pythonapi
lua.luaL_newstate.restype = python.PyCapsule_GetPointer.restype = C.c_void_p
lua.lua_tolstring.restype = C.c_char_p
python.PyCapsule_New.restype = C.py_object

# A capsule keeps the address of its name, so these names must stay alive.
FRESH, USED = C.c_char_p(b"dltensor"), C.c_char_p(b"used_dltensor")


class Options(C.Structure):
    _fields_ = [("size", C.c_size_t), ("device", C.c_char_p), ("context", C.c_void_p),
                ("stream", C.c_void_p), ("quota", C.c_size_t), ("deny", C.c_uint64),
                ("user", C.c_void_p), ("log", C.c_void_p), ("source", C.c_void_p)]


class State:
    def __init__(self, stream):
        self.L = C.c_void_p(lua.luaL_newstate())
        lua.luaL_openlibs(self.L)
        options = Options(size=C.sizeof(Options), device=b"gpu", stream=stream.cuda_stream)
        self.check(cg.cudagrid_open(self.L, C.byref(options)))
        self.check(lua.luaL_loadstring(self.L, SCRIPT))
        self.call(0, 1)

    def check(self, status):
        if status:
            raise RuntimeError(lua.lua_tolstring(self.L, -1, None).decode())

    def call(self, arguments, results):
        self.check(lua.lua_pcallk(self.L, arguments, results, 0, None, None))

    def push(self, tensor):
        capsule = C.py_object(torch.utils.dlpack.to_dlpack(tensor))
        managed = C.c_void_p(python.PyCapsule_GetPointer(capsule, FRESH))
        python.PyCapsule_SetName(capsule, USED)
        self.check(cg.cudagrid_from_dlpack_legacy(self.L, managed, None))

    def take(self, index):
        managed = C.c_void_p()
        self.check(cg.cudagrid_to_dlpack_legacy(self.L, index, C.byref(managed)))
        return torch.from_dlpack(python.PyCapsule_New(managed, FRESH, None))


def surroundings():
    context = C.c_void_p()
    assert C.CDLL("libcuda.so.1").cuCtxGetCurrent(C.byref(context)) == 0
    return context.value, torch.cuda.current_stream(), torch.cuda.memory_allocated()


def exchange(stream):
    with torch.cuda.stream(stream):
        state = State(stream)
        for _ in range(2):  # Compiling could hide a race, but only the first time.
            torch.cuda._sleep(10**8)
            m = torch.arange(12.0, device="cuda").reshape(4, 3).T
            before = surroundings()[:2]
            lua.lua_settop(state.L, 2)
            lua.lua_pushvalue(state.L, -1)
            state.push(m)
            state.call(1, 2)
            sums, same = state.take(-2), state.take(-1)
            assert surroundings()[:2] == before
            assert sums.tolist() == [36, 44, 52] and m[2, 3] == 22
            assert (same.data_ptr(), same.stride()) == (m.data_ptr(), m.stride())
        lua.lua_close(state.L)
        assert sums.tolist() == [36, 44, 52] and same[2, 3] == 22  # Both outlive the Lua state.


torch.zeros(1, device="cuda")
start = surroundings()
for each in torch.cuda.default_stream(), torch.cuda.Stream():
    exchange(each)
assert surroundings() == start
print("verified")
