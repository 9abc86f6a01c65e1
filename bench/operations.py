"""The peers' side of operations.lua.

usage: operations.py cupy|torch KEY...
It times the work that each key names, and prints the key and the seconds.
"""

import statistics
import time

from timing import FLOATS, PEER, WANTED, dense, device_time, random, wait, xp

N, KEYS, SIDE = 16384, 2**26, 4096


def wall_time(key, work):
    def batch():
        start = time.perf_counter()
        for _ in range(500):
            work()
        wait()
        return (time.perf_counter() - start) / 500

    if key in WANTED:
        print(key, statistics.median(batch() for _ in range(101)))


def length(a, b):
    return xp.sqrt(a * a + b * b)


def streaming(label, rows, columns, dtype, skipped):
    if not any(key.startswith(label) for key in WANTED):
        return
    a, b = (
        random(rows * columns + skipped, dtype)[skipped:].reshape(rows, columns)
        for _ in range(2)
    )
    row, twin = b[0] + 0, a + 0
    fours = (a[:, : columns - columns % 4] + 0).reshape(-1, 4)
    jobs = {
        "add": lambda: a + b,
        "add_row": lambda: a + row,
        "hypot": lambda: length(a, b),
        "transpose": lambda: dense(a.T),
        "sum": a.sum,
        "argmax": a.argmax,
        "matvec": lambda: a @ row,
        "sum_axis_1": lambda: a.sum(0),
        "sum_axis_2": lambda: a.sum(1),
        "sum_fours": lambda: fours.sum(1),
        "cumsum": lambda: a.reshape(-1).cumsum(0),
        "cumsum_axis_1": lambda: a.cumsum(0),
        "cumsum_axis_2": lambda: a.cumsum(1),
        "compare": lambda: bool(xp.allclose(a, twin)),
    }
    for name, work in jobs.items():
        device_time(f"{label}.{name}", work)
    if PEER == "cupy":
        fused = xp.fuse(length)
        device_time(f"{label}.hypot", lambda: fused(a, b), "fuse.")


def product(dtype):
    a, b = (random((SIDE, SIDE), dtype) for _ in range(2))
    device_time(f"matmul.{dtype}", lambda: a @ b)


streaming("plain", N, N, "f32", 0)
streaming("odd", 16381, 16383, "f32", 0)
streaming("unaligned", N, N, "f32", 1)
streaming("f64", N, N // 2, "f64", 0)
for name in FLOATS:
    product(name)
keys, x, y = random(KEYS), random(1024), random(1024)
device_time("sort", lambda: xp.sort(keys))
device_time("argsort", lambda: xp.argsort(keys))
device_time("random", lambda: random((N, N)))
wall_time("small_add", lambda: x + y)
wall_time("small_sum", lambda: x.sum().item())
