"""The peers' side of fusion.lua: the programs of programs.lua, under torch.compile or jax.jit.

usage: programs.py torch|jax time|first NAME...
It prints the name of each program, and the seconds of a call or of the first call.
"""

import math
import os
import statistics
import sys
import tempfile
import time

PEER, JOB, *NAMES = sys.argv[1:]
ROUNDS, BATCH, SMALL_BATCH = 15, 20, 500

if JOB == "first":
    empty = tempfile.TemporaryDirectory()
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=empty.name, TRITON_CACHE_DIR=empty.name, CUDA_CACHE_DISABLE="1")

if PEER == "torch":
    import torch as xp

    erf, rsqrt, largest = xp.erf, xp.rsqrt, xp.amax
    DTYPES = {"f32": xp.float32, "f64": xp.float64, "bf16": xp.bfloat16}

    def compiled(f):
        return xp.compile(f, dynamic=False)

    def random(shape, dtype):
        return (0.5 + 1.5 * xp.rand(shape, device="cuda")).to(DTYPES[dtype])

    def wait(_):
        xp.cuda.synchronize()
else:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import jax.numpy as xp

    jax.config.update("jax_enable_x64", True)
    erf, rsqrt, largest = jax.lax.erf, jax.lax.rsqrt, xp.max
    compiled, wait = jax.jit, jax.block_until_ready
    DTYPES = {"f32": xp.float32, "f64": xp.float64, "bf16": xp.bfloat16}

    def random(shape, dtype):
        return jax.random.uniform(jax.random.key(len(shape)), shape, DTYPES[dtype], 0.5, 2)


ROWS = {"axis": -1, "keepdims": True}


def black_scholes(price, strike, years):
    rate, volatility = 0.02, 0.3

    def normal(x):
        return 0.5 * (1 + erf(x / math.sqrt(2)))

    spread = volatility * xp.sqrt(years)
    drift = (rate + 0.5 * volatility**2) * years
    d = (xp.log(price / strike) + drift) / spread
    return price * normal(d) - strike * xp.exp(-rate * years) * normal(d - spread)


def softmax(x):
    e = xp.exp(x - largest(x, **ROWS))
    return e / e.sum(**ROWS)


def layer_norm(x, gain, bias):
    centred = x - x.mean(**ROWS)
    return centred / xp.sqrt((centred * centred).mean(**ROWS) + 1e-5) * gain + bias


def jacobi(u):
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def nearest(points, centres):
    gaps = points[:, None, :] - centres
    return (gaps * gaps).sum(2).argmin(1)


def squared_error(a, b):
    gaps = a - b
    return (gaps * gaps).sum()


def lorenz(x, y, z):
    def slope(a, b, c):
        return 10 * (b - a), a * (28 - c) - b, a * b - 8 / 3 * c

    dx, dy, dz = slope(x, y, z)
    dx, dy, dz = slope(x + 0.005 * dx, y + 0.005 * dy, z + 0.005 * dz)
    return x + 0.01 * dx, y + 0.01 * dy, z + 0.01 * dz


def gated(a, b):
    return a / (1 + xp.exp(-a)) * b


def symmetric(a, b):
    return 0.5 * (a + a.T) * b


def log_softmax(x):
    shifted = x - largest(x, **ROWS)
    return shifted - xp.log(xp.exp(shifted).sum(**ROWS))


def standardise(x):
    centred = x - x.mean(0)
    return centred / xp.sqrt((centred * centred).mean(0))


def gravity(places, masses):
    gaps = places - places[:, None, :]
    near = rsqrt((gaps * gaps).sum(**ROWS) + 0.01)
    return (gaps * (near * near * near * masses[:, None])).sum(1)


def waves(x):
    for _ in range(4):
        x = xp.tanh(xp.sin(x) + xp.log(1 + xp.exp(-x)))
    return x


def gray_scott(u, v):
    def laplacian(a):
        up, down = xp.concatenate([a[-1:], a[:-1]], 0), xp.concatenate([a[1:], a[:1]], 0)
        left, right = xp.concatenate([a[:, -1:], a[:, :-1]], 1), xp.concatenate([a[:, 1:], a[:, :1]], 1)
        return up + down + left + right - 4 * a

    reaction = u * v * v
    return u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u), v + 0.08 * laplacian(v) + reaction - 0.1 * v


LONG, SQUARE = (2**26,), (8192, 8192)
PROGRAMS = {
    "black_scholes": (black_scholes, "f32", [LONG] * 3),
    "softmax": (softmax, "f32", [(16384, 4096)]),
    "layer_norm": (layer_norm, "f32", [(65536, 1024), (1024,), (1024,)]),
    "jacobi": (jacobi, "f32", [SQUARE]),
    "nearest": (nearest, "f32", [(2**20, 8), (32, 8)]),
    "squared_error": (squared_error, "f32", [LONG] * 2),
    "lorenz_f64": (lorenz, "f64", [(2**24,)] * 3),
    "gated_bf16": (gated, "bf16", [LONG] * 2),
    "symmetric": (symmetric, "f32", [SQUARE] * 2),
    "log_softmax_odd": (log_softmax, "f32", [(20011, 3001)]),
    "standardise": (standardise, "f32", [(65536, 1024)]),
    "gravity": (gravity, "f32", [(16384, 3), (16384,)]),
    "waves": (waves, "f32", [(2**24,)]),
    "gray_scott": (gray_scott, "f32", [(4096, 4096)] * 2),
    "black_scholes_1024": (black_scholes, "f32", [(1024,)] * 3),
    "softmax_32x128": (softmax, "f32", [(32, 128)]),
}


def seconds(f, arguments, calls):
    start = time.perf_counter()
    for _ in range(calls):
        result = f(*arguments)
    wait(result)
    return (time.perf_counter() - start) / calls


for name in NAMES:
    program, dtype, shapes = PROGRAMS[name]
    arguments = [random(shape, dtype) for shape in shapes]
    wait(arguments)
    f = compiled(program)
    figure = seconds(f, arguments, 1)
    if JOB == "time":
        calls = SMALL_BATCH if math.prod(shapes[0]) <= 4096 else BATCH
        figure = statistics.median(seconds(f, arguments, calls) for _ in range(ROUNDS))
    print(name, figure, flush=True)
