"""The peer's side of tiles.lua: the same kernels in Triton, each at the best of a few settings.

usage: tiles.py torch KEY...
It times the work that each key names, and prints the key and the seconds.
"""

import math

import torch
import triton
import triton.language as tl

from timing import WANTED, device_time, seconds

SIDE, HEADS = 4096, 32

# Each setting has the extents of its tiles, its warps and its stages. A search would take minutes.
# Rows of an odd length cannot be copied asynchronously, so they do better with smaller tiles.
ALIGNED = [(128, 256, 64, 8, 3), (256, 128, 64, 8, 4), (128, 128, 64, 4, 3)]
ODD = [(128, 256, 64, 8, 3), (128, 128, 64, 8, 3), (128, 128, 32, 4, 4)]
ATTENTION = [(128, 128, 8, 3), (128, 64, 8, 3), (64, 64, 4, 3)]


@triton.jit
def multiply(a, b, c, n, a_row, a_column, b_row, b_column, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    # Blocks walk down bands of 8 tiles, so that those which run together share their factors in the cache.
    block, across = tl.program_id(0), tl.cdiv(n, N)
    top = block // (8 * across) * 8
    height = tl.minimum(tl.cdiv(n, M) - top, 8)
    place = block % (8 * across)
    i = (top + place % height) * M + tl.arange(0, M)
    j = place // height * N + tl.arange(0, N)
    k = tl.arange(0, K)
    left = a + (i % n)[:, None] * a_row + k[None, :] * a_column
    right = b + k[:, None] * b_row + (j % n)[None, :] * b_column
    total = tl.zeros((M, N), tl.float32)
    for step in range(0, tl.cdiv(n, K)):
        inside = k < n - step * K
        total = tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0), total)
        left += K * a_column
        right += K * b_row
    tl.store(c + i[:, None] * n + j[None, :], total.to(tl.bfloat16), (i[:, None] < n) & (j[None, :] < n))


@triton.jit
def attend(q, k, v, out, n, scale, D: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    i = tl.program_id(0) * M + tl.arange(0, M)
    columns = tl.program_id(1) * n * D + tl.arange(0, D)[None, :]
    queries = tl.load(q + i[:, None] * D + columns, i[:, None] < n, 0.0)
    largest = tl.full((M,), float("-inf"), tl.float32)
    weight = tl.zeros((M,), tl.float32)
    total = tl.zeros((M, D), tl.float32)
    for first in range(0, n, N):
        j = first + tl.arange(0, N)
        keys = tl.load(k + j[:, None] * D + columns, j[:, None] < n, 0.0)
        scores = tl.where(j[None, :] < n, tl.dot(queries, tl.trans(keys)) * scale, float("-inf"))
        new = tl.maximum(largest, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - new[:, None]), tl.exp2(largest - new)
        weight = weight * decay + tl.sum(shares, 1)
        values = tl.load(v + j[:, None] * D + columns, j[:, None] < n, 0.0)
        total = tl.dot(shares.to(tl.bfloat16), values, total * decay[:, None])
        largest = new
    tl.store(out + i[:, None] * D + columns, (total / weight[:, None]).to(tl.bfloat16), i[:, None] < n)


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device="cuda")


def best(key, launch, settings, out, want, atol):
    """Prints the time of the quickest setting. Every setting must give the right result."""
    times = []
    for setting in settings:
        out.fill_(math.nan)
        launch(*setting)
        torch.testing.assert_close(out.float(), want, rtol=1.6e-2, atol=atol)
        times.append(seconds(lambda: launch(*setting)))
    print(key, min(times))


def product(key, n, settings, arrange=lambda a, b: (a, b)):
    if key not in WANTED:
        return
    a, b = arrange(normal(n, n), normal(n, n))
    c = normal(n, n)

    def launch(rows, columns, depth, warps, stages):
        grid = (triton.cdiv(n, rows) * triton.cdiv(n, columns),)
        multiply[grid](a, b, c, n, *a.stride(), *b.stride(), rows, columns, depth, num_warps=warps, num_stages=stages)

    best(key, launch, settings, c, a.float() @ b.float(), 0.05)


def attention(key, size):
    if key not in WANTED:
        return
    q, k, v, out = (normal(HEADS, SIDE, size) for _ in range(4))
    scale = math.log2(math.e) / math.sqrt(size)

    def launch(queries, keys, warps, stages):
        grid = (triton.cdiv(SIDE, queries), HEADS)
        attend[grid](q, k, v, out, SIDE, scale, size, queries, keys, num_warps=warps, num_stages=stages)

    want = (q.float() @ k.float().mT / math.sqrt(size)).softmax(-1) @ v.float()
    best(key, launch, ATTENTION, out, want, 3e-3)


product("odd", 4001, ODD)
product("left", SIDE, ALIGNED, lambda a, b: (a.T, b))
product("right", SIDE, ALIGNED, lambda a, b: (a, b.T))
attention("attention.128", 128)
attention("attention.64", 64)
x, y = (normal(SIDE, SIDE, dtype=torch.float) for _ in range(2))
device_time("matmul.f32", lambda: x @ y)
