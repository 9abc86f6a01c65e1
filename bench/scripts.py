"""The peers' side of scripts.lua.

usage: scripts.py cupy|torch shapes|garbage|five_lines
The first two print the name and the value of each figure.
"""

import importlib
import statistics
import sys
import time

BATCH, ROUNDS, MIB = 200, 41, 2**20
PEER, JOB = sys.argv[1:]
xp = importlib.import_module(PEER)

if PEER == "cupy":
    wait, pool = xp.cuda.runtime.deviceSynchronize, xp.get_default_memory_pool()
    trim, held = pool.free_all_blocks, pool.total_bytes
    ON_GPU, half = {}, lambda x: x.astype("f2")

    def normal(*shape):
        return xp.random.standard_normal(shape, "f4")
else:
    wait, trim, held = xp.cuda.synchronize, xp.cuda.empty_cache, xp.cuda.memory_reserved
    ON_GPU, half = {"device": "cuda"}, xp.Tensor.half

    def normal(*shape):
        return xp.randn(shape, **ON_GPU)


def seconds(work, *args):
    start = time.perf_counter()
    work(*args)
    wait()
    return time.perf_counter() - start


def shapes():
    most = 1000 + (ROUNDS + 1) * BATCH
    vector, matrix, weights = normal(most), normal(most, 16), normal(16, 32)
    halves, half_weights = half(normal(most, 64)), half(normal(64, 64))
    indices = xp.arange(most, **ON_GPU) * 7919 % most

    def batch(work, parts):
        for part in parts:
            work(part)

    for name, whole, work in [
        ("add", vector, lambda x: x + x),
        ("sum", vector, lambda x: x.sum()),
        ("sum_axis_2", matrix, lambda x: x.sum(1)),
        ("cumsum", vector, lambda x: x.cumsum(0)),
        ("take", indices, vector.take),
        ("matmul", matrix, lambda x: x @ weights),
        ("matmul_f16", halves, lambda x: x @ half_weights),
        ("filter", vector, lambda x: (x * x + x).sum().item()),
    ]:
        times = [
            seconds(batch, work, [whole[: start + i + 1] for i in range(BATCH)])
            for start in range(1000, most, BATCH)
        ]
        print(name, statistics.median(times[1:]) / BATCH)


def garbage():
    def loop(x, trips):
        y = x + 0
        for _ in range(trips):
            y = xp.sqrt(x * y + x)

    for mebibytes in (4, 16, 256):
        x, trips = abs(normal(mebibytes * MIB // 4)), max(100, 4096 // mebibytes)
        trim()
        times = [seconds(loop, x, trips) for _ in range(6)]
        print(f"peak{mebibytes}", held())
        print(f"trip{mebibytes}", statistics.median(times[1:]) / trips)


def five_lines():
    x = normal(10000, 16)
    z = (x - x.mean(0)) / x.std(0)
    distance = xp.sqrt((z * z).sum(1))
    running = distance.take(distance.argsort()).cumsum(0)
    over = running > running.max() / 2
    print(int((over if PEER == "cupy" else over.byte()).argmax()))


{job.__name__: job for job in (shapes, garbage, five_lines)}[JOB]()
